// Expressions and statements that only tiles have.

#include "generator.h"

#include "ir/tile.h"

static uint32_t some_extent(Generator *generator) { return PICK(generator, generator->extents); }

// Mostly the shape of the loop's steps, which an iteration may store.
Sort some_tile(Generator *generator, Type type) {
    Sort sort = {type, 2, generator->extents[0], generator->extents[1]};
    if (STRAYS(generator, 20))
        sort.rows = some_extent(generator);
    if (STRAYS(generator, 20))
        sort.columns = some_extent(generator);
    return STRAYS(generator, 12) ? (Sort){type, 1, 1, sort.columns} : sort;
}

Sort broadcast_from(Generator *generator, Sort sort) {
    if (!sort.rank || CHANCE(generator, 55))
        return sort;
    Sort smaller[] = {SCALAR_SORT(sort.type),
                      SCALAR_SORT(sort.type),
                      {sort.type, 1, 1, sort.columns},
                      {sort.type, sort.rank, 1, sort.columns},
                      {sort.type, sort.rank, sort.rows, 1}};
    return PICK(generator, smaller);
}

static Sort transposed(Sort sort) { return (Sort){sort.type, 2, sort.columns, sort.rows}; }

static Phrase *tile_load(Generator *generator, Sort sort) {
    Operand *operand = find_operand(generator, (Need){ROLE_READ, 0, ALL_TYPES, sort.type, sort});
    if (!operand)
        return literal_phrase(generator->arena, sort, convert_bits(sort.type, AJ_U1, 1));
    Sort loaded = sort;
    loaded.type = operand->type;
    Phrase *corner = corner_in(generator, operand, sort);
    Phrase *fill =
        STRAYS(generator, 15) ? expression(generator, SCALAR_SORT(loaded.type), 0) : NULL;
    const char *pattern = fill ? "aj.tile.load($0, $S, fill=$1)" : "aj.tile.load($0, $S)";
    return converted(generator, sort.type, PHRASE(generator, loaded, pattern, corner, fill));
}

Phrase *tile_leaf(Generator *generator, Sort sort) {
    if (CHANCE(generator, 90))
        return tile_load(generator, sort);
    return PHRASE(generator, sort, "aj.tile.full($S, $0)",
                  expression(generator, SCALAR_SORT(sort.type), 0));
}

static Phrase *span(Generator *generator, Sort sort) {
    if (!sort.rank || (sort.rows > 1 && sort.columns > 1))
        return NULL;
    int start = BETWEEN(generator, -3, 3), count = (int)(sort.rows * sort.columns);
    const char *turn = sort.rank == 1 ? "" : sort.rows > 1 ? "[:, None]" : "[None, :]";
    return PHRASE(generator, sort,
                  SPELL(generator, "aj.tile.arange(%d, %d, $T)%s", start, start + count, turn));
}

// The sum of a narrow type is wider than the type.
static Phrase *reduction(Generator *generator, Op op, Sort sort, int depth) {
    if ((sort.rows > 1 && sort.columns > 1) || (op == OP_SUM && type_width(sort.type) < 32))
        return NULL;
    Sort whole = {sort.type, 2, sort.rows, sort.columns};
    if (op == OP_SUM && (sort.type == AJ_F32 || sort.type == AJ_I32))
        whole.type = some_type(
            generator,
            TYPE_BIT(sort.type) |
                (sort.type == AJ_F32 ? HALVES : BOOLEANS | TYPE_BIT(AJ_I8) | TYPE_BIT(AJ_U16)));
    bool is_across = sort.rank == 2 ? sort.rows > 1 : CHANCE(generator, 50);
    whole = is_across && sort.rank == 1 ? transposed(whole) : whole;
    *(is_across ? &whole.columns : &whole.rows) = some_extent(generator);
    const char *axis =
        SPELL(generator, "axis=%d%s", is_across, sort.rank == 2 ? ", keepdims=True" : "");
    if (!sort.rank)
        whole = some_tile(generator, whole.type);
    const char *method = op == OP_SUM ? "sum" : CHANCE(generator, 50) ? "max" : "min";
    return PHRASE(generator, sort, SPELL(generator, "$0.%s(%s)", method, sort.rank ? axis : ""),
                  expression(generator, whole, depth - 1));
}

static Phrase *factor(Generator *generator, Sort sort, int depth) {
    if (depth > 0 && STRAYS(generator, 35))
        return expression(generator, sort, depth);
    if (sort.rank == 2 && CHANCE(generator, 25))
        return PHRASE(generator, sort, "$0.T", tile_load(generator, transposed(sort)));
    return tile_load(generator, sort);
}

static Phrase *product(Generator *generator, Sort sort, Type type, int depth) {
    uint32_t inner = generator->extents[2];
    Sort left = {type, sort.rank, sort.rows, inner}, right = {type, 2, inner, sort.columns};
    if (sort.rank == 1 && CHANCE(generator, 50)) {
        left = transposed(right);
        right = (Sort){type, 1, 1, inner};
    }
    Phrase *first = factor(generator, left, depth - 1);
    sort.type = product_type(type);
    return PHRASE(generator, sort, "$0 @ $1", first, factor(generator, right, depth - 1));
}

static Type some_factor_type(Generator *generator) {
    Types small = HALVES | TYPE_BIT(AJ_I8);
    bool is_small = generator->has[FEATURE_ALIGNED] && CHANCE(generator, 85);
    return some_type(generator, is_small ? small : types_in_source(OP_PRODUCT));
}

Phrase *tile_operation(Generator *generator, Op op, Sort sort, int depth) {
    if (op == OP_SPAN)
        return span(generator, sort);
    if (op == OP_SUM || op == OP_GREATEST)
        return reduction(generator, op, sort, depth);
    if (op == OP_PRODUCT && sort.rank)
        return converted(generator, sort.type,
                         product(generator, sort, some_factor_type(generator), depth));
    if (op == OP_TRANSPOSE && sort.rank == 2)
        return PHRASE(generator, sort, "$0.T", expression(generator, transposed(sort), depth - 1));
    return NULL;
}

// `source`, if it is given, is what must be written.
Phrase *tile_write(Generator *generator, Variable *source) {
    Sort sort = source ? source->sort : some_tile(generator, some_type(generator, ALL_TYPES));
    Need store = {ROLE_BOXES, 0, ALL_TYPES, CHANCE(generator, 80) ? sort.type : AJ_NO_TYPE, sort};
    Need add = {CHANCE(generator, 70) ? ROLE_UPDATE : ROLE_BOXES, OP_ATOMIC_ADD, NUMBERS,
                store.wish, sort};
    Operand *operand = CHANCE(generator, 85) ? find_operand(generator, store) : NULL;
    bool adds = !operand;
    if (adds && !(operand = find_operand(generator, add)))
        return NULL;
    Phrase *corner = corner_in(generator, operand, sort);
    Phrase *value = source ? PHRASE(generator, sort, source->name) : expression(generator, sort, 3);
    return PHRASE(generator, NO_SORT, adds ? "aj.tile.atomic_add($0, $1)" : "aj.tile.store($0, $1)",
                  corner, converted(generator, operand->type, value));
}

// Pipelines and matrix units apply only to a loop of this form, which chance would seldom build.
void add_accumulation(Generator *generator, Phrases *block) {
    Type type = some_factor_type(generator);
    Sort sort = some_tile(generator, product_type(type));
    Phrase *start = CHANCE(generator, 70) ? literal_phrase(generator->arena, sort, 0)
                                          : expression(generator, sort, 1);
    const char *name = bring_variable(generator, 't', sort)->name;
    PUSH(generator->arena, block,
         PHRASE(generator, NO_SORT, SPELL(generator, "%s = $0", name), start));

    Scope outer = generator->scope;
    uint32_t variables = generator->variables.count;
    Phrase *loop = open_range(generator, STRAYS(generator, 20) ? LOOP_SERIAL : LOOP_PIPELINE);
    Phrase *term = product(generator, sort, type, 2);
    PUSH(generator->arena, &loop->body,
         PHRASE(generator, NO_SORT, SPELL(generator, "%s += $0", name), term));
    if (CHANCE(generator, 25))
        fill_body(generator, &loop->body, 1);
    restore_scope(generator, outer, variables);
    PUSH(generator->arena, block, loop);
}
