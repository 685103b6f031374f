// The first lines of loops: bounds of every type, near the ends of its range too, and any step.

#include "generator.h"

#include <inttypes.h>

__extension__ typedef __int128 Wide;

static Wide wide_of(Type type, Bits bits) {
    return type == AJ_U64 ? (Wide)bits : integer_of_bits(type, bits);
}

static const char *constant_bound(Generator *generator, Type type, Wide value) {
    const char *digits =
        spell_number(generator->arena, type, bits_of_integer(type, (int64_t)value));
    return type == AJ_I32 ? digits : SPELL(generator, "aj.%s(%s)", type_name(type), digits);
}

static const char *bound(Generator *generator, Type type, Wide value) {
    if (generator->scope.returns || CHANCE(generator, 50))
        return constant_bound(generator, type, value);
    return add_number(generator, type, bits_of_integer(type, (int64_t)value));
}

static Variable *add_counter(Generator *generator, Type type, Wide first, Wide last) {
    Variable *counter = bring_variable(generator, 'i', SCALAR_SORT(type));
    counter->is_fixed = true;
    counter->has_range = type != AJ_U64 && MIN(first, last) > -10000 && MAX(first, last) < 10000;
    counter->low = (int64_t)MIN(first, last);
    counter->high = (int64_t)MAX(first, last);
    return counter;
}

static void enter_loop(Generator *generator, LoopKind kind) {
    Scope *scope = &generator->scope;
    scope->depth++;
    scope->can_break = kind != LOOP_PARALLEL;
    scope->can_continue = true;
    if (kind == LOOP_PARALLEL)
        scope->loop = ++generator->loops;
}

static void add_axis(Generator *generator, Stride axis) {
    generator->scope.axes[generator->scope.axis_count++] = axis;
    generator->scope.repeats *= MAX(axis.trips, 1);
}

// Around the widths of vectors, subgroups and workgroups.
static uint32_t some_trips(Generator *generator, LoopKind kind) {
    static const uint32_t many[] = {0,  1,  2,  3,  4,  5,  7,  8,  9,  12,
                                    15, 16, 17, 24, 31, 32, 33, 40, 64, 67};
    if (kind != LOOP_PARALLEL)
        return BELOW(generator, generator->scope.repeats > 300 ? 3
                                : CHANCE(generator, 10)        ? 20
                                                               : 7);
    return CHANCE(generator, 4) ? (uint32_t)BETWEEN(generator, 250, 1100) : PICK(generator, many);
}

typedef struct Bounds {
    Type type, counter; // of the start and the stop, and of the loop's variable
    Wide start, stop, step;
} Bounds;

// A parallel loop's variable is turned back into a position, so its span must not overflow.
static Bounds some_bounds(Generator *generator, LoopKind kind, uint32_t trips) {
    static const int steps[] = {1, 1, 1, -1, 2, 3, -2, -3};
    bool is_wild = generator->has[FEATURE_WILD_BOUNDS] && CHANCE(generator, 60);
    Bounds bounds = {.type = is_wild ? roll_type(&generator->dice, INTEGERS) : AJ_I32};
    Type type = bounds.type;
    bounds.counter = type == AJ_U32 ? AJ_I64 : type_width(type) == 64 ? type : AJ_I32;
    Wide lowest = wide_of(type, type_lowest(type)), highest = wide_of(type, type_highest(type));
    Wide room = (highest - lowest) >> (kind == LOOP_PARALLEL ? 2 : 0);
    Wide size = PICK(generator, steps);
    int sign = size < 0 ? -1 : 1;
    size *= sign;
    if (kind == LOOP_PIPELINE && CHANCE(generator, 60))
        size = PICK(generator, generator->extents);
    else if (is_wild && CHANCE(generator, 40))
        size = ((Wide)1 << BELOW(generator, type_width(type) - 1)) + BELOW(generator, 2);
    while (size > 1 && size * trips > room)
        size /= 2;
    if (size * trips > room)
        return some_bounds(generator, kind, trips);
    Wide span = trips ? size * trips -
                            (Wide)(roll(&generator->dice) % (uint64_t)size) * CHANCE(generator, 40)
                      : -BETWEEN(generator, 0, 2);
    bounds.step = sign * size;
    Wide low = !is_wild || CHANCE(generator, 20)
                   ? BETWEEN(generator, -5, 5) * (kind == LOOP_PIPELINE ? size : 1)
               : CHANCE(generator, 50) ? lowest + BETWEEN(generator, 0, 2)
                                       : highest - span - BETWEEN(generator, 0, 2);
    low = MAX(MIN(low, highest - MAX(span, 0)), lowest - MIN(span, 0));
    bounds.start = sign > 0 ? low : low + span;
    bounds.stop = sign > 0 ? low + span : low;
    return bounds;
}

static const char *position_in(Generator *generator, Bounds bounds, const char *counter) {
    const char *start = constant_bound(generator, bounds.counter, bounds.start);
    const char *distance = bounds.step > 0 ? SPELL(generator, "(%s - %s)", counter, start)
                                           : SPELL(generator, "(%s - %s)", start, counter);
    Wide size = bounds.step > 0 ? bounds.step : -bounds.step;
    if (size > 1)
        distance =
            SPELL(generator, "%s // %s", distance, constant_bound(generator, bounds.counter, size));
    return bounds.counter == AJ_U64 ? SPELL(generator, "aj.i32(%s)", distance) : distance;
}

static Phrase *count_up_to(Generator *generator, LoopKind kind, uint32_t trips, uint32_t step) {
    Phrase *stop = PHRASE(generator, NO_SORT, "$N");
    stop->number = trips * step - (trips ? BELOW(generator, step) : 0);
    if (kind != LOOP_PARALLEL && CHANCE(generator, 45)) {
        stop->number++;
        Phrase *any = converted(generator, AJ_I32, any_integer(generator, 1));
        return PHRASE(generator, SCALAR_SORT(AJ_I32), "$0 % $1", any, stop);
    }
    if (generator->scope.returns || CHANCE(generator, 50))
        return stop;
    return PHRASE(generator, SCALAR_SORT(AJ_I32), add_number(generator, AJ_I32, stop->number));
}

Phrase *open_range(Generator *generator, LoopKind kind) {
    uint32_t trips = some_trips(generator, kind);
    Bounds bounds = {AJ_I32, AJ_I32, 0, trips, 1};
    Phrase *stop = NULL;
    const char *arguments = "$0";
    if (!STRAYS(generator, 45)) {
        bounds.step = kind == LOOP_PIPELINE ? PICK(generator, generator->extents) : 1;
        stop = count_up_to(generator, kind, trips, (uint32_t)bounds.step);
        if (bounds.step > 1)
            arguments = SPELL(generator, "0, $0, %d", (int)bounds.step);
    } else {
        bounds = some_bounds(generator, kind, trips);
        const char *start = bound(generator, bounds.type, bounds.start);
        const char *end = bound(generator, bounds.type, bounds.stop);
        arguments =
            SPELL(generator, "%s, %s, %s", start, end,
                  bound(generator, bounds.counter == AJ_I32 ? AJ_I32 : AJ_I64, bounds.step));
    }
    bool is_top = kind == LOOP_SERIAL && !generator->scope.depth;
    enter_loop(generator, kind);
    const char *name = add_counter(generator, bounds.counter, bounds.start,
                                   bounds.start + bounds.step * (trips ? trips - 1 : 0))
                           ->name;
    if (kind == LOOP_PARALLEL)
        add_axis(generator, (Stride){stop ? name : position_in(generator, bounds, name), trips, 0});
    else
        generator->scope.repeats *= MAX(trips, 1);
    const char *line =
        kind == LOOP_PIPELINE
            ? SPELL(generator, "for %s in aj.pipeline(%s, stage=%d):", name, arguments,
                    BETWEEN(generator, 1, 4))
            : SPELL(generator,
                    "%sfor %s in range(%s):", is_top ? "aj.loop_config(serialize=True)\n" : "",
                    name, arguments);
    return PHRASE(generator, NO_SORT, line, stop);
}

Phrase *open_parallel_loop(Generator *generator) {
    uint32_t count = generator->operands.count;
    const Operand *array = count ? generator->operands.items[BELOW(generator, count)] : NULL;
    const int64_t *shape = array ? array->declaration.argument.window.shape : NULL;
    if (!array || !array->rank || array->rank > 3 || shape[0] * MAX(shape[1], 1) > 400 ||
        CHANCE(generator, 60))
        array = NULL;
    if (!array && CHANCE(generator, 70))
        return open_range(generator, LOOP_PARALLEL);
    enter_loop(generator, LOOP_PARALLEL);
    Text names = {.arena = generator->arena}, ranges = names;
    for (int axis = 0, rank = array ? array->rank : 2 + CHANCE(generator, 20); axis < rank;
         axis++) {
        int trips = array ? (int)shape[axis] : BETWEEN(generator, 1, axis + 1 == rank ? 20 : 5);
        int start = array || CHANCE(generator, 60) ? 0 : BETWEEN(generator, -3, 3);
        const char *name = add_counter(generator, AJ_I32, start, start + trips - 1)->name;
        const char *position = start ? SPELL(generator, "(%s - %d)", name, start) : name;
        add_axis(generator, (Stride){position, (uint32_t)trips, 0});
        text_format(&names, "%s%s", axis ? ", " : "", name);
        if (!array)
            text_format(&ranges, "%s(%d, %s)", axis ? ", " : "", start,
                        bound(generator, AJ_I32, start + trips));
    }
    return PHRASE(
        generator, NO_SORT,
        array ? SPELL(generator, "for %s in %s:", names.data, array->declaration.argument.name)
              : SPELL(generator, "for %s in aj.ndrange(%s):", names.data, ranges.data));
}

Phrase *open_tile_loop(Generator *generator) {
    int tiled = 1 + CHANCE(generator, 80), batches = CHANCE(generator, 15);
    Phrase *loop = PHRASE(generator, NO_SORT, "");
    Text names = {.arena = generator->arena}, sizes = names, steps = names;
    enter_loop(generator, LOOP_PARALLEL);
    generator->scope.has_tiles = true;
    for (int axis = 0; axis < batches + tiled; axis++) {
        uint32_t step = axis < batches ? 1 : generator->extents[2 - tiled + axis - batches];
        uint32_t trips = (uint32_t)BETWEEN(generator, 1, step > 16 ? 2 : 3);
        Phrase *size = count_up_to(generator, LOOP_PARALLEL, trips, step);
        PUSH(generator->arena, &loop->operands, size);
        const char *name = add_counter(generator, AJ_I32, 0, (trips - 1) * step)->name;
        add_axis(generator, (Stride){name, trips, step});
        text_format(&names, "%s%s", axis ? ", " : "", name);
        text_format(&sizes, "%s$%d", axis ? ", " : "", axis);
        if (axis >= batches)
            text_format(&steps, "%s%u", axis > batches ? ", " : "", step);
    }
    generator->scope.repeats *= 16;
    loop->pattern =
        SPELL(generator, "for %s in aj.tiles((%s), (%s)):", names.data, sizes.data, steps.data);
    return loop;
}
