// Array parameters, their memory, and the indices that keep an access in bounds and within its
// role.

#include "generator.h"

enum { LARGEST_ARRAY = 12000 };

static int64_t some_extent(Generator *generator, Sort box, int axis_from_end) {
    static const int extents[] = {1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33};
    if (axis_from_end >= box.rank)
        return box.rank ? BETWEEN(generator, 1, 3) : PICK(generator, extents);
    if (generator->has[FEATURE_ALIGNED] && CHANCE(generator, 90))
        return 16 * BETWEEN(generator, 1, 6);
    return BETWEEN(generator, 1, 2 * (int)MAX(box.rows, box.columns) + 3);
}

static Window some_shape(Generator *generator, Need need) {
    Stride strides[MOST_AXES];
    bool is_own = need.role == ROLE_OWN && generator->scope.loop;
    bool mirrors = !need.box.rank && generator->scope.loop &&
                   (is_own || generator->has[FEATURE_STENCILS] || CHANCE(generator, 60));
    int count = mirrors ? (int)list_strides(generator, CHANCE(generator, 20), strides) : 0;
    int least = need.role == ROLE_BOXES ? (int)generator->scope.axis_count : count;
    least = MAX(least, need.box.rank);
    Window window = {.rank = least + (CHANCE(generator, least ? 25 : 90) && least < 3)};
    window.rank += !least && CHANCE(generator, 30);
    int first = CHANCE(generator, 60) ? window.rank - count : 0;
    int64_t size = 1;
    for (int axis = window.rank; axis-- > 0; size *= window.shape[axis]) {
        int64_t *extent = &window.shape[axis];
        if (axis >= first && axis < first + count) {
            *extent = MAX(strides[axis - first].trips, 1) * (1 + CHANCE(generator, 10));
            *extent += generator->has[FEATURE_STENCILS] || CHANCE(generator, 50)
                           ? BETWEEN(generator, 0, 4)
                           : 0;
        } else {
            *extent = some_extent(generator, need.box, window.rank - 1 - axis);
            *extent = count ? MIN(*extent, 4) : MIN(*extent, MAX(LARGEST_ARRAY / size, 1));
        }
    }
    return window;
}

// Axes may be swapped, reversed or spread out. The last `fixed` stay together.
static void lay_out(Generator *generator, Window *window, int fixed) {
    int free = window->rank - fixed;
    bool is_odd = generator->has[FEATURE_VIEWS] && free && STRAYS(generator, 40);
    int a = is_odd ? (int)BELOW(generator, (uint32_t)free) : 0;
    int b = is_odd && CHANCE(generator, 50) ? (int)BELOW(generator, (uint32_t)free) : a;
    Window stored = *window;
    stored.shape[a] = window->shape[b];
    stored.shape[b] = window->shape[a];
    if (is_odd && CHANCE(generator, 30))
        stored.shape[free - 1] += generator->has[FEATURE_ALIGNED] ? 16 : BETWEEN(generator, 1, 3);
    make_contiguous(&stored);
    int spread = is_odd && CHANCE(generator, 25) ? BETWEEN(generator, 2, 3) : 1;
    for (int axis = 0; axis < window->rank; axis++) {
        int64_t stride = stored.strides[axis == a ? b : axis == b ? a : axis];
        bool is_reversed = is_odd && axis < free && CHANCE(generator, 20);
        window->strides[axis] = stride * (axis < free ? spread : 1) * (is_reversed ? -1 : 1);
    }
    int64_t lowest = 0, highest = 0;
    window->offset = 0;
    window_reach(window, &lowest, &highest);
    bool is_shifted = generator->has[FEATURE_VIEWS] && STRAYS(generator, 30);
    window->offset = (is_shifted ? BETWEEN(generator, 1, 9) : 0) - lowest;
}

static Type stored_type(const Operand *operand) {
    return operand->format ? format_table[operand->format].raw : operand->type;
}

// An earlier array whose block this one could share, or NULL.
static const Operand *some_neighbour(Generator *generator, const Operand *operand) {
    for (uint32_t i = 0; generator->has[FEATURE_VIEWS] && i < generator->operands.count; i++) {
        const Operand *other = generator->operands.items[i];
        const Block *block = other->declaration.argument.block;
        bool is_alike =
            other->format == operand->format || (!block->has_derivative && block->type != AJ_U32);
        if (block->type == stored_type(operand) && is_alike && STRAYS(generator, 35))
            return other;
    }
    return NULL;
}

static Block *new_block(Generator *generator, const Operand *operand) {
    Block *block = NEW(generator->arena, Block);
    *block =
        (Block){fresh_name(generator, 'm'), stored_type(operand), .flavour = generator->flavour};
    block->seed = BELOW(generator, 10000);
    // Most codes would otherwise be near zero.
    if (operand->format && block->type != AJ_F16 && CHANCE(generator, 70))
        block->flavour = FLAVOUR_WILD;
    block->has_derivative = generator->has[FEATURE_GRADIENTS] && type_in(operand->type, FLOATS) &&
                            CHANCE(generator, 90);
    PUSH(generator->arena, &generator->draft->blocks, block);
    return block;
}

// The array gets a new block, or the unused end of another's, or that one's very cells. Only the
// last territory of a block may grow, or it would run into the next.
static void give_memory(Generator *generator, Operand *operand) {
    Argument *argument = &operand->declaration.argument;
    const Operand *other = some_neighbour(generator, operand);
    argument->block = other ? other->declaration.argument.block : new_block(generator, operand);
    Territory *territory = other ? other->territory : NULL;
    int64_t lowest = 0, highest = 0;
    window_reach(&argument->window, &lowest, &highest);
    bool can_overlap = other && (territory->end == argument->block->count ||
                                 territory->start + highest < territory->end);
    if (!can_overlap || CHANCE(generator, 25)) {
        territory = NEW(generator->arena, Territory);
        territory->start = territory->end = argument->block->count;
    }
    operand->territory = territory;
    argument->window.offset += territory->start;
    if (territory->start + highest >= territory->end) {
        int margin = CHANCE(generator, 50) ? BETWEEN(generator, 1, 5) : 0;
        territory->end = argument->block->count =
            (uint32_t)(territory->start + highest + 1 + margin);
    }
}

static const char *annotate(Generator *generator, const Operand *operand) {
    const char *type = SPELL(generator, "aj.%s", type_name(operand->type));
    const char *boundary = operand->clamps ? ", boundary='clamp'" : "";
    if (operand->format)
        return SPELL(generator, "aj.types.formatted('%s', %s, %d%s)",
                     format_table[operand->format].name, type, operand->rank, boundary);
    if (operand->channels)
        type = SPELL(generator, "aj.types.vector(%u, %s)", operand->channels, type);
    else if (!operand->clamps && CHANCE(generator, 25))
        return "aj.template()";
    return SPELL(generator, "aj.types.ndarray(%s, %d%s)", type, operand->rank, boundary);
}

Operand *add_operand(Generator *generator, Operand model) {
    Operand *operand = arena_copy(generator->arena, &model, sizeof model);
    operand->twin = operand->twin ? operand->twin : operand;
    operand->declaration.argument.name = fresh_name(generator, 'x');
    operand->declaration.annotation = annotate(generator, operand);
    PUSH(generator->arena, &generator->operands, operand);
    PUSH(generator->arena, &generator->draft->parameters, &operand->declaration);
    return operand;
}

// A format converts whatever is stored, so few atomics suit it.
bool suits_format(Need need) {
    bool is_exact = need.update == OP_ATOMIC_MIN || need.update == OP_ATOMIC_MAX;
    bool is_bitwise = need.update == OP_ATOMIC_CAS ||
                      (need.update && !type_in(AJ_F32, op_table[need.update].types));
    return !need.box.rank && !is_bitwise && need.role != ROLE_TICKETS &&
           (need.role != ROLE_UPDATE || is_exact);
}

Operand *new_operand(Generator *generator, Need need) {
    Window window = some_shape(generator, need);
    Operand operand = {.type = need.wish, .rank = window.rank};
    operand.type = type_in(need.wish, need.types) ? need.wish : some_type(generator, need.types);
    if (generator->has[FEATURE_FORMATS] && suits_format(need) && CHANCE(generator, 60)) {
        operand.format = (TexelFormat)BETWEEN(generator, NO_FORMAT + 1, FORMAT_COUNT - 1);
        operand.channels = format_table[operand.format].channels;
        operand.channels *= operand.channels > 1;
    } else if (generator->has[FEATURE_VECTORS] && !need.box.rank && CHANCE(generator, 60)) {
        operand.channels = (uint32_t)BETWEEN(generator, 2, 4);
    }
    operand.clamps = !need.box.rank && CHANCE(generator, 8);
    operand.declaration.fixed_axes = operand.channels && !format_is_packed(operand.format);
    if (operand.declaration.fixed_axes)
        window.shape[window.rank++] = operand.channels;
    lay_out(generator, &window, operand.declaration.fixed_axes);
    operand.declaration.argument.window = window;
    give_memory(generator, &operand);
    return add_operand(generator, operand);
}
