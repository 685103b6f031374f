// Indices that keep an access in bounds, and within its array's role.

#include "generator.h"

#include <inttypes.h>

static const char *name_of(const Operand *operand) { return operand->declaration.argument.name; }

static bool has_range(const Variable *variable, Sort sort) {
    (void)sort;
    return variable->has_range;
}

static bool is_counter(const Variable *variable, Sort sort) {
    (void)sort;
    return variable->is_fixed;
}

// A sum that is an index must not overflow unless `%` reduces it, so only that takes any integer.
Phrase *index_below(Generator *generator, int64_t extent, const char *spelling) {
    const Variable *counter = some_variable(generator, has_range, NO_SORT);
    if (extent == 1 && CHANCE(generator, 80))
        return PHRASE(generator, NO_SORT, "0");
    if (counter && counter->high - counter->low < extent && CHANCE(generator, 70)) {
        int64_t spare = extent - 1 - (counter->high - counter->low);
        int64_t offset = CHANCE(generator, 50) ? BELOW(generator, (uint32_t)spare + 1) : 0;
        return PHRASE(generator, counter->sort,
                      plus(generator, counter->name, offset - counter->low));
    }
    if (generator->budget < -20 || CHANCE(generator, 25)) {
        Phrase *constant = PHRASE(generator, NO_SORT, "$N");
        constant->number = BELOW(generator, (uint32_t)extent);
        return constant;
    }
    spelling = spelling && CHANCE(generator, 60) ? spelling : SPELL(generator, "%" PRId64, extent);
    if (counter && CHANCE(generator, 30))
        return PHRASE(generator, SCALAR_SORT(AJ_I32),
                      SPELL(generator, "aj.max(0, aj.min(%s, %s - 1))",
                            plus(generator, counter->name, BETWEEN(generator, -2, 2)), spelling));
    counter = CHANCE(generator, 45) ? some_variable(generator, is_counter, NO_SORT) : NULL;
    Phrase *any = counter ? PHRASE(generator, counter->sort, counter->name)
                          : any_integer(generator, BETWEEN(generator, 0, 1));
    return PHRASE(generator, SCALAR_SORT(AJ_I32), SPELL(generator, "$0 %% %s", spelling), any);
}

// For an array that is clamped or clipped: it may be outside.
static Phrase *index_near(Generator *generator, int64_t extent, int64_t margin) {
    const Variable *counter = some_variable(generator, has_range, NO_SORT);
    if (counter && !STRAYS(generator, 30)) {
        bool is_outside = counter->high < 0 || counter->low >= extent;
        int64_t offset = STRAYS(generator, 25) ? BETWEEN(generator, -4, 4) : 0;
        return PHRASE(generator, counter->sort,
                      plus(generator, counter->name, offset - is_outside * counter->low));
    }
    Phrase *index = index_below(generator, extent, NULL);
    if (CHANCE(generator, 60))
        return index;
    return PHRASE(
        generator, SCALAR_SORT(AJ_I32),
        plus(generator, "aj.cast($0, aj.i32)", BETWEEN(generator, (int)-margin, (int)margin)),
        index);
}

static const Role *own_role(const Generator *generator, const Operand *operand) {
    const Role *role = &operand->territory->role;
    bool is_own = role->kind == ROLE_OWN || role->kind == ROLE_BOXES;
    return is_own && role->loop == generator->scope.loop ? role : NULL;
}

static void add_index(Generator *generator, Phrase *phrase, Text *pattern, Phrase *index) {
    text_format(pattern, "%s$%u", phrase->operands.count ? ", " : "", phrase->operands.count);
    PUSH(generator->arena, &phrase->operands, index);
}

Phrase *element_of(Generator *generator, const Operand *operand, bool is_load, bool is_whole) {
    const Role *role = own_role(generator, operand);
    Role nearby = {0};
    if (!role && generator->scope.loop &&
        CHANCE(generator, generator->has[FEATURE_STENCILS] ? 97 : 25) &&
        claim_cells(generator, operand, &nearby))
        role = &nearby;
    bool leaves_slab = role && role->kind && role->slab_axis && is_load && CHANCE(generator, 60);
    Phrase *phrase = PHRASE(generator, is_load ? SCALAR_SORT(operand->type) : NO_SORT, "");
    Text pattern = {.arena = generator->arena};
    text_format(&pattern, "%s[%s", name_of(operand), operand->rank ? "" : "None");
    generator->budget--;
    for (int axis = 0; axis < operand->rank; axis++) {
        int64_t extent = window_of(operand)->shape[axis];
        Phrase *index = NULL;
        if (leaves_slab && axis + 1 == role->slab_axis)
            index = PHRASE(
                generator, NO_SORT,
                plus(generator, role->own[axis],
                     (role->slab + BETWEEN(generator, 1, (int)extent - 1)) % extent - role->slab));
        else if (role && role->own[axis] && !leaves_slab)
            index = PHRASE(generator, SCALAR_SORT(AJ_I32), role->own[axis]);
        else if (operand->clamps)
            index = index_near(generator, extent, 3);
        else
            index = index_below(generator, extent,
                                SPELL(generator, "%s.shape[%d]", name_of(operand), axis));
        add_index(generator, phrase, &pattern, index);
    }
    text_add(&pattern, "]");
    if (operand->channels && !is_whole) {
        Phrase *channel = index_below(generator, operand->channels, NULL);
        text_format(&pattern, "[$%u]", phrase->operands.count);
        PUSH(generator->arena, &phrase->operands, channel);
    }
    phrase->pattern = text_string(&pattern);
    return phrase;
}

Phrase *corner_in(Generator *generator, const Operand *operand, Sort box) {
    const Role *role = own_role(generator, operand);
    Phrase *phrase = PHRASE(generator, NO_SORT, "");
    Text pattern = {.arena = generator->arena};
    text_format(&pattern, "%s, (", name_of(operand));
    for (int axis = 0; axis < operand->rank; axis++) {
        int64_t extent = window_of(operand)->shape[axis];
        add_index(generator, phrase, &pattern,
                  role && role->own[axis] ? PHRASE(generator, SCALAR_SORT(AJ_I32), role->own[axis])
                  : (axis < operand->rank - box.rank && CHANCE(generator, 90)) || extent < 3
                      ? index_below(generator, extent, NULL)
                      : index_near(generator, extent, MAX(box.rows, box.columns)));
    }
    text_add(&pattern, operand->rank == 1 ? ",)" : ")");
    phrase->pattern = text_string(&pattern);
    return phrase;
}
