// Finds an array for an access, and gives it a role that keeps the loop free of races.

#include "generator.h"

#include <inttypes.h>

enum { MOST_LOADED = 6, MOST_OPERANDS = 16 };

bool take_role(Generator *generator, Role *role, RoleKind kind, Op update) {
    if (!generator->scope.loop)
        return true;
    if (role->loop != generator->scope.loop)
        *role = (Role){kind, generator->scope.loop, .update = update};
    return role->kind == kind && role->update == update;
}

// The axes of the loop as an array takes them: each along its own, or all along one.
uint32_t list_strides(Generator *generator, bool is_flat, Stride *strides) {
    const Scope *scope = &generator->scope;
    for (uint32_t i = 0; i < scope->axis_count; i++) {
        Stride axis = scope->axes[i];
        if (axis.step > 1)
            axis.position = SPELL(generator, "%s // %u", axis.position, axis.step);
        if (is_flat && i)
            axis = (Stride){
                SPELL(generator, "(%s) * %u + %s", strides->position, axis.trips, axis.position),
                strides->trips * axis.trips, 0};
        strides[is_flat ? 0 : i] = axis;
    }
    return is_flat ? 1 : scope->axis_count;
}

static void shuffle_axes(Generator *generator, int rank, int *order) {
    int turn = CHANCE(generator, 70) ? 0 : (int)BELOW(generator, (uint32_t)MAX(rank, 1));
    bool is_reversed = CHANCE(generator, 15);
    for (int i = 0; i < rank; i++)
        order[i] = ((is_reversed ? rank - 1 - i : i) + turn) % rank;
}

const char *plus(Generator *generator, const char *index, int64_t offset) {
    return offset ? SPELL(generator, "%s %c %" PRId64, index, offset < 0 ? '-' : '+',
                          offset < 0 ? -offset : offset)
                  : index;
}

// Maps the loop's iterations to distinct cells of the array, if they fit.
bool claim_cells(Generator *generator, const Operand *operand, Role *role) {
    Stride strides[MOST_AXES];
    int count = (int)list_strides(
        generator, operand->rank < (int)generator->scope.axis_count || CHANCE(generator, 15),
        strides);
    int order[MOST_AXES];
    shuffle_axes(generator, operand->rank, order);
    int first = CHANCE(generator, 50) ? operand->rank - count : 0;
    for (int i = 0; i < count; i++) {
        int64_t last = MAX((int64_t)strides[i].trips - 1, 0);
        if (operand->rank < count || window_of(operand)->shape[order[first + i]] <= last)
            return false;
        int64_t spare = window_of(operand)->shape[order[first + i]] - 1 - last;
        const char *index = strides[i].position;
        bool is_odd = !generator->has[FEATURE_STENCILS] || CHANCE(generator, 20);
        if (is_odd && spare >= last && CHANCE(generator, 30)) {
            index = SPELL(generator, "2 * (%s)", index);
            spare -= last;
        } else if (is_odd && CHANCE(generator, 10)) {
            index = SPELL(generator, "%" PRId64 " - (%s)", last, index);
        }
        role->own[order[first + i]] = plus(
            generator, index, CHANCE(generator, 50) ? BELOW(generator, (uint32_t)spare + 1) : 0);
    }
    for (int axis = 0; axis < operand->rank && !role->slab_axis; axis++) {
        int64_t extent = window_of(operand)->shape[axis];
        if (role->own[axis] || extent < 2 || !CHANCE(generator, 50))
            continue;
        role->slab_axis = axis + 1;
        role->slab = BELOW(generator, (uint32_t)extent);
        role->own[axis] = CHANCE(generator, 50) ? SPELL(generator, "%" PRId64, role->slab)
                                                : add_number(generator, AJ_I32, (Bits)role->slab);
    }
    return true;
}

// Tiles are clipped, so any extents will do.
static bool claim_boxes(Generator *generator, const Operand *operand, Role *role) {
    const Scope *scope = &generator->scope;
    int count = (int)scope->axis_count;
    for (int i = 0; i < count && count <= operand->rank; i++) {
        int axis = operand->rank - count + i;
        int offset = STRAYS(generator, 25) ? BETWEEN(generator, -3, 3) : 0;
        role->own[axis] = plus(generator, scope->axes[i].position, offset);
        role->room[axis] = scope->axes[i].step;
    }
    return count <= operand->rank;
}

static bool has_room(const Operand *operand, const Role *role, Sort box) {
    for (int i = 0; i < box.rank; i++) {
        uint32_t room = role->room[operand->rank - 1 - i];
        if (room && room < (i ? box.rows : box.columns))
            return false;
    }
    return true;
}

static bool can_serve(Generator *generator, const Operand *operand, Need need) {
    if (!type_in(operand->type, need.types) || (operand->format && !suits_format(need)) ||
        (need.box.rank && (operand->channels || operand->clamps || operand->rank < need.box.rank)))
        return false;
    Role *role = &operand->territory->role;
    RoleKind own = need.box.rank ? ROLE_BOXES : ROLE_OWN;
    if (!generator->scope.loop)
        return true;
    if (role->loop == generator->scope.loop && role->kind == own)
        return (need.role == own || need.role == ROLE_READ) && role->holder == operand->twin &&
               has_room(operand, role, need.box);
    if (need.role != own) {
        // Views in different formats would round one another's updates.
        bool is_first = role->loop != generator->scope.loop;
        if (!take_role(generator, role, need.role, need.update))
            return false;
        role->holder = is_first ? operand->twin : role->holder;
        return need.role == ROLE_READ || is_first ||
               (need.role == ROLE_UPDATE && !operand->format && !role->holder->format);
    }
    Role claim = {own, generator->scope.loop, .holder = operand->twin};
    if (role->loop == generator->scope.loop ||
        !(need.box.rank ? claim_boxes : claim_cells)(generator, operand, &claim) ||
        !has_room(operand, &claim, need.box))
        return false;
    *role = claim;
    return true;
}

Operand *find_operand(Generator *generator, Need need) {
    uint32_t count = generator->operands.count;
    bool has_space =
        count < (need.role == ROLE_READ && !need.box.rank ? MOST_LOADED : MOST_OPERANDS);
    uint32_t tries = has_space && CHANCE(generator, 20) ? 0 : 3 * count;
    for (uint32_t i = 0; i < tries; i++) {
        Operand *operand = generator->operands.items[BELOW(generator, count)];
        bool is_picky = need.wish && (has_space || i < 2 * count);
        if ((is_picky && operand->type != need.wish) || !can_serve(generator, operand, need))
            continue;
        bool is_doubled = has_space && generator->has[FEATURE_VIEWS] && CHANCE(generator, 6);
        return is_doubled && need.role != ROLE_TICKETS ? add_operand(generator, *operand) : operand;
    }
    Operand *operand = has_space ? new_operand(generator, need) : NULL;
    for (int i = 0; operand && i < 8; i++)
        if (can_serve(generator, operand, need))
            return operand;
    return NULL;
}
