// Expressions. The op table says which types an op takes and gives; the table here only spells it.

#include "generator.h"

#include <string.h>

typedef enum Limit {
    ANYWHERE,
    ONLY_SCALARS,
} Limit;

typedef struct Spelling {
    const char *pattern;
    Op op;
    Types types; // within the op's own
    Limit limit;
} Spelling;

// Where most random operands would give NaN or zero, a second spelling keeps them in the domain.
// The language makes some operators of several ops, and they stand under the chief one.
static const Spelling spellings[] = {
    {"-$0", OP_NEG, NUMBERS, ANYWHERE},
    {"abs($0)", OP_ABS, SIGNED | FLOATS, ANYWHERE},
    {"~$0", OP_NOT, LOGICAL, ANYWHERE},
    {"not $0", OP_NOT, BOOLEANS, ONLY_SCALARS},
    {"aj.floor($0)", OP_FLOOR, FLOATS, ANYWHERE},
    {"aj.round($0)", OP_FLOOR, FLOATS, ANYWHERE},
    {"aj.ceil($0)", OP_CEIL, FLOATS, ANYWHERE},
    {"aj.sqrt($0)", OP_SQRT, FLOATS, ANYWHERE},
    {"aj.sqrt(abs($0))", OP_SQRT, FLOATS, ANYWHERE},
    {"aj.detach($0)", OP_DETACH, FLOATS, ANYWHERE},
    {"$0 + $1", OP_ADD, NUMBERS, ANYWHERE},
    {"$0 + $1 * $2", OP_ADD, NUMBERS, ANYWHERE},
    {"$0 - $1", OP_SUB, NUMBERS, ANYWHERE},
    {"$0 * $1 - $2", OP_SUB, NUMBERS, ANYWHERE},
    {"$0 * $1", OP_MUL, NUMBERS, ANYWHERE},
    {"$0 ** 3", OP_MUL, NUMBERS, ANYWHERE},
    {"$0 / $1", OP_DIV, FLOATS, ANYWHERE},
    {"aj.raw_div($0, $1)", OP_DIV, INTEGERS, ANYWHERE},
    {"$0 // $1", OP_DIV, INTEGERS, ANYWHERE},
    {"aj.raw_mod($0, $1)", OP_REM, INTEGERS, ANYWHERE},
    {"$0 % $1", OP_REM, INTEGERS, ANYWHERE},
    {"aj.min($0, $1)", OP_MIN, NUMBERS, ANYWHERE},
    {"aj.max($0, $1)", OP_MAX, NUMBERS, ANYWHERE},
    {"$0 & $1", OP_AND, LOGICAL, ANYWHERE},
    {"$0 and $1", OP_AND, LOGICAL, ONLY_SCALARS},
    {"$0 | $1", OP_OR, LOGICAL, ANYWHERE},
    {"$0 or $1", OP_OR, LOGICAL, ONLY_SCALARS},
    {"$0 ^ $1", OP_XOR, LOGICAL, ANYWHERE},
    {"$0 << $1", OP_SHL, INTEGERS, ANYWHERE},
    {"$0 << ($1 & 15)", OP_SHL, INTEGERS, ANYWHERE},
    {"$0 >> $1", OP_SHR, INTEGERS, ANYWHERE},
    {"$0 >> ($1 & 7)", OP_SHR, INTEGERS, ANYWHERE},
    {"aj.bit_shr($0, $1 & 63)", OP_SHR, INTEGERS, ANYWHERE},
    {"$0 == $1", OP_EQ, ALL_TYPES, ANYWHERE},
    {"$0 != $1", OP_NE, ALL_TYPES, ANYWHERE},
    {"$0 < $1", OP_LT, NUMBERS, ANYWHERE},
    {"$0 > $1", OP_LT, NUMBERS, ANYWHERE},
    {"$0 <= $1", OP_LE, NUMBERS, ANYWHERE},
    {"$0 >= $1", OP_LE, NUMBERS, ANYWHERE},
    {"aj.select($0, $1, $2)", OP_SELECT, ALL_TYPES, ANYWHERE},
    {"$1 if $0 else $2", OP_SELECT, ALL_TYPES, ONLY_SCALARS},
    {"aj.cast($0, $T)", OP_CAST, ALL_TYPES, ANYWHERE},
    {"aj.bit_cast($0, $T)", OP_BITCAST, NUMBERS, ANYWHERE},
    {"aj.sin($0)", OP_SIN, FLOATS, ANYWHERE},
    {"aj.cos($0)", OP_COS, FLOATS, ANYWHERE},
    {"aj.tan($0)", OP_TAN, FLOATS, ANYWHERE},
    {"aj.asin($0)", OP_ASIN, FLOATS, ANYWHERE},
    {"aj.acos($0)", OP_ACOS, FLOATS, ANYWHERE},
    {"aj.acos($0 * $T(0.25))", OP_ACOS, FLOATS, ANYWHERE},
    {"aj.tanh($0)", OP_TANH, FLOATS, ANYWHERE},
    {"aj.exp($0)", OP_EXP, FLOATS, ANYWHERE},
    {"aj.log($0)", OP_LOG, FLOATS, ANYWHERE},
    {"aj.log(abs($0))", OP_LOG, FLOATS, ANYWHERE},
    {"aj.atan2($0, $1)", OP_ATAN2, FLOATS, ANYWHERE},
    {"$0 ** $1", OP_POW, FLOATS, ANYWHERE},
    {"abs($0) ** $1", OP_POW, FLOATS, ANYWHERE},
    // tiles.c spells these.
    {"", OP_SPAN, ALL_TYPES, ANYWHERE},
    {"", OP_TRANSPOSE, ALL_TYPES, ANYWHERE},
    {"", OP_SUM, ALL_TYPES, ANYWHERE},
    {"", OP_GREATEST, ALL_TYPES, ANYWHERE},
    {"", OP_PRODUCT, ALL_TYPES, ANYWHERE},
};

Types types_in_source(Op op) {
    Types types = op_table[op].types, spelled = 0;
    if (op == OP_SUM || op == OP_GREATEST) // the front end widens the others
        return types &
               ~(HALVES | TYPE_BIT(AJ_I8) | TYPE_BIT(AJ_U8) | TYPE_BIT(AJ_I16) | TYPE_BIT(AJ_U16));
    if (op == OP_PRODUCT)
        return FLOATS | TYPE_BIT(AJ_I8) | TYPE_BIT(AJ_I32);
    if (op == OP_AHEAD)
        return TYPE_BIT(AJ_I32) | TYPE_BIT(AJ_I64) | TYPE_BIT(AJ_U64);
    if (op_is(op, READS | WRITES) || op == OP_LOCAL || op == OP_RANDOM)
        return types;
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        spelled |= spellings[i].op == op ? spellings[i].types : 0;
    return types & spelled;
}

Phrase *converted(Generator *generator, Type type, Phrase *phrase) {
    Sort sort = phrase->sort;
    sort.type = type;
    return phrase->sort.type == type ? phrase : PHRASE(generator, sort, "aj.cast($0, $T)", phrase);
}

// ---- Leaves

// The newest are the likeliest.
Variable *some_variable(Generator *generator, bool (*suits)(const Variable *, Sort), Sort sort) {
    Variable *found = NULL;
    for (uint32_t i = generator->variables.count; i-- > 0;) {
        if (!suits(generator->variables.items[i], sort))
            continue;
        found = generator->variables.items[i];
        if (CHANCE(generator, found->is_used ? 35 : 70))
            break;
    }
    return found;
}

static bool has_shape(const Variable *variable, Sort sort) {
    return variable->sort.rank == sort.rank && variable->sort.rows == sort.rows &&
           variable->sort.columns == sort.columns;
}

static bool has_sort(const Variable *variable, Sort sort) {
    return has_shape(variable, sort) && variable->sort.type == sort.type;
}

static Phrase *variable_leaf(Generator *generator, Sort sort) {
    Variable *variable =
        some_variable(generator, CHANCE(generator, 70) ? has_sort : has_shape, sort);
    if (!variable || (variable->loop != generator->scope.loop &&
                      !take_role(generator, &variable->role, ROLE_READ, 0)))
        return NULL;
    variable->is_used = true;
    if (!variable->length)
        return PHRASE(generator, variable->sort, variable->name);
    return PHRASE(generator, variable->sort, SPELL(generator, "%s[$0]", variable->name),
                  index_below(generator, variable->length, NULL));
}

static Phrase *leaf(Generator *generator, Sort sort) {
    Phrase *phrase = CHANCE(generator, 45) ? variable_leaf(generator, sort) : NULL;
    if (!phrase && sort.rank)
        return tile_leaf(generator, sort);
    bool has_arguments = !generator->scope.returns;
    if (!phrase && has_arguments && CHANCE(generator, 70)) {
        // Cells that are loaded as an iteration's own may be overwritten later.
        RoleKind role = CHANCE(generator, 20) ? ROLE_OWN : ROLE_READ;
        Operand *operand = find_operand(generator, (Need){role, 0, ALL_TYPES, sort.type, NO_SORT});
        phrase = operand ? element_of(generator, operand, true, false) : NULL;
        while (phrase && operand->type != AJ_U1 && generator->has[FEATURE_STENCILS] &&
               CHANCE(generator, 30))
            phrase = PHRASE(generator, phrase->sort, "$0 - $1", phrase,
                            element_of(generator, operand, true, false));
    }
    if (phrase)
        return converted(generator, sort.type, phrase);
    Flavour flavour = CHANCE(generator, 30) ? FLAVOUR_SMALL : generator->flavour;
    Bits bits = roll_number(&generator->dice, sort.type, flavour, 0);
    if (has_arguments && CHANCE(generator, 30))
        return PHRASE(generator, sort, add_number(generator, sort.type, bits));
    return literal_phrase(generator->arena, sort, bits);
}

// ---- Operations

static Types as_wide_as(Type type) {
    Types types = 0;
    for (Type other = AJ_I8; other <= AJ_F64; other++)
        types |= other != type && type_width(other) == type_width(type) ? TYPE_BIT(other) : 0;
    return types;
}

// The types that an op's operands may have, if it is to give this one.
static Types operand_types(const Spelling *spelling, Type result) {
    Types types = spelling->types & op_table[spelling->op].types;
    if (op_table[spelling->op].form == FORM_COMPARE)
        return result == AJ_U1 ? types : 0;
    if (spelling->op == OP_BITCAST)
        return as_wide_as(result);
    return spelling->op == OP_CAST ? types & ~TYPE_BIT(result) : types & TYPE_BIT(result);
}

static Phrase *operation(Generator *generator, const Spelling *spelling, Sort sort, int depth) {
    Types types = operand_types(spelling, sort.type);
    if (!types || (sort.rank && spelling->limit == ONLY_SCALARS))
        return NULL;
    Type type = some_type(generator, types);
    Phrase *phrase = PHRASE(generator, sort, spelling->pattern);
    uint32_t count = strstr(spelling->pattern, "$2") ? 3 : strstr(spelling->pattern, "$1") ? 2 : 1;
    uint32_t whole = BELOW(generator, count);
    for (uint32_t i = 0; i < count; i++) {
        Sort part = i == whole ? sort : broadcast_from(generator, sort);
        part.type = spelling->op == OP_SELECT && i == 0 ? AJ_U1 : type;
        Phrase *operand = expression(generator, part, depth - 1);
        PUSH(generator->arena, &phrase->operands, operand);
    }
    return phrase;
}

// At the top level a function's loops would be parallel.
static Phrase *call(Generator *generator, Sort sort, int depth) {
    const Phrase *function = generator->draft->functions.items[0];
    Phrase *phrase = PHRASE(generator, SCALAR_SORT(function->sort.type), "helper($0, $1)");
    for (int i = 0; i < 2; i++) {
        Phrase *argument = expression(generator, phrase->sort, depth - 1);
        PUSH(generator->arena, &phrase->operands, argument);
    }
    return converted(generator, sort.type, phrase);
}

Phrase *expression(Generator *generator, Sort sort, int depth) {
    const Scope *scope = &generator->scope;
    if (--generator->budget < 0 || depth <= 0 || CHANCE(generator, 12))
        return leaf(generator, sort);
    if (generator->draft->functions.count && scope->depth && !sort.rank && CHANCE(generator, 10))
        return call(generator, sort, depth);
    for (int tries = 0; tries < 100; tries++) {
        const Spelling *spelling = &PICK(generator, spellings);
        bool is_tiled = op_is(spelling->op, TILED);
        if (is_tiled ? !scope->has_tiles : !generator->ops[spelling->op])
            continue;
        Phrase *phrase = is_tiled ? tile_operation(generator, spelling->op, sort, depth)
                                  : operation(generator, spelling, sort, depth);
        if (phrase)
            return phrase;
    }
    return leaf(generator, sort);
}

Phrase *any_integer(Generator *generator, int depth) {
    Type type = generator->types & INTEGERS && CHANCE(generator, 70)
                    ? some_type(generator, INTEGERS)
                    : AJ_I32;
    return expression(generator, SCALAR_SORT(type), depth);
}
