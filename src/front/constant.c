// The operators on compile-time values, with Python's meaning.

#include <math.h>
#include <string.h>

#include "front/builtin.h"

double real_of(const Object *number) {
    return number->kind == KIND_FLOAT ? number->real : (double)number->integer;
}

static _Noreturn void reject_overflow(Stager *stager) {
    reject_as(stager, AJ_CAUSE_OTHER,
              "this compile-time integer needs more than 126 bits; use a float, or a typed "
              "integer such as aj.u64(...), which wraps");
}

// Two spare bits let a sum or a negation be checked after the fact.
static Integer in_range(Stager *stager, Integer integer) {
    if (integer >= (Integer)1 << 126 || integer <= -((Integer)1 << 126))
        reject_overflow(stager);
    return integer;
}

static Integer product(Stager *stager, Integer a, Integer b) {
    if (fabs((double)a * (double)b) > 0x1.8p126)
        reject_overflow(stager);
    return in_range(stager, a * b);
}

Object *constant_unary(Stager *stager, Operator operation, Object *operand) {
    if (operation == OPERATOR_NOT)
        return boolean_object(stager, !constant_truth(stager, operand, "the operand"));
    bool is_float = operand->kind == KIND_FLOAT;
    if (!is_number(operand) || (is_float && operation == OPERATOR_INVERT))
        reject(stager, "cannot apply '%s' to %s", operator_table[operation].spelling,
               describe_object(stager, operand));
    Op op = operator_table[operation].op;
    if (is_float || operation >= OPERATOR_SQRT) {
        double real = real_of(operand);
        if (op == OP_COUNT)
            return float_object(stager, operation == OPERATOR_ROUND ? round(real) : real);
        Bits bits = bits_of_float(AJ_F64, real);
        return float_object(
            stager, float_of_bits(AJ_F64, evaluate_op(op, AJ_F64, AJ_F64, (Bits[3]){bits})));
    }
    Integer integer = operand->integer;
    bool negates = op == OP_NEG || (op == OP_ABS && integer < 0);
    return integer_object(stager, op == OP_NOT ? ~integer : negates ? -integer : integer);
}

static Integer integer_power(Stager *stager, Integer base, Integer exponent) {
    Integer result = 1;
    for (; exponent; exponent >>= 1) {
        if (exponent & 1)
            result = product(stager, result, base);
        if (exponent > 1)
            base = product(stager, base, base);
    }
    return result;
}

static Integer integer_shift(Stager *stager, Operator operation, Integer a, Integer b) {
    if (b < 0)
        reject(stager, "the shift count is negative");
    if (operation == OPERATOR_SHIFT_LEFT)
        return a ? product(stager, a, integer_power(stager, 2, b)) : 0;
    if (operation == OPERATOR_SHIFT_LOGICAL && a < 0 && b > 0)
        a = integer_fits(a, AJ_I32) ? (uint32_t)a : (uint64_t)a;
    return a >> MIN(b, 127);
}

static Integer integer_arithmetic(Stager *stager, Operator operation, Integer a, Integer b) {
    switch (operation) {
    case OPERATOR_BIT_OR:
        return a | b;
    case OPERATOR_BIT_XOR:
        return a ^ b;
    case OPERATOR_BIT_AND:
        return a & b;
    case OPERATOR_ADD:
        return in_range(stager, a + b);
    case OPERATOR_SUBTRACT:
        return in_range(stager, a - b);
    case OPERATOR_MULTIPLY:
        return product(stager, a, b);
    case OPERATOR_POWER:
        return integer_power(stager, a, b);
    case OPERATOR_MIN:
        return MIN(a, b);
    case OPERATOR_MAX:
        return MAX(a, b);
    case OPERATOR_RAW_DIVIDE:
        return a / b;
    case OPERATOR_RAW_MODULO:
        return a % b;
    case OPERATOR_FLOOR_DIVIDE:
        return a / b - (a % b && (a < 0) != (b < 0));
    case OPERATOR_MODULO:
        return a % b + (a % b && (a < 0) != (b < 0) ? b : 0);
    default:
        return integer_shift(stager, operation, a, b);
    }
}

static double float_arithmetic(Operator operation, double x, double y) {
    if (operation == OPERATOR_RAW_MODULO)
        return fmod(x, y);
    if (operation != OPERATOR_MODULO && operation != OPERATOR_FLOOR_DIVIDE) {
        Bits bits[3] = {bits_of_float(AJ_F64, x), bits_of_float(AJ_F64, y)};
        return float_of_bits(AJ_F64,
                             evaluate_op(operator_table[operation].op, AJ_F64, AJ_F64, bits));
    }
    double remainder = fmod(x, y);
    bool needs_fix = remainder != 0 && (remainder < 0) != (y < 0);
    if (operation == OPERATOR_MODULO)
        return needs_fix ? remainder + y : remainder != 0 ? remainder : copysign(0, y);
    double quotient = round((x - remainder) / y) - needs_fix;
    return quotient != 0 ? quotient : copysign(0, x / y);
}

static Object *number_binary(Stager *stager, Operator operation, Object *left, Object *right) {
    double x = real_of(left), y = real_of(right);
    Op op = operator_table[operation].op;
    bool is_float = left->kind == KIND_FLOAT || right->kind == KIND_FLOAT ||
                    operation == OPERATOR_DIVIDE || op == OP_ATAN2 || (op == OP_POW && y < 0);
    // The prelude is written for run-time values, even when it is given numbers.
    if (!is_float || !stager->frame->source->is_prelude) {
        if (((op == OP_DIV || op == OP_REM || op == OP_COUNT) && y == 0) ||
            (op == OP_POW && x == 0 && y < 0))
            reject_as(stager, AJ_CAUSE_OTHER,
                      "division by zero at compile time; for infinity, write math.inf");
        if (op == OP_POW && x < 0 && floor(y) < y)
            reject(stager, "a negative number has no real fractional power");
    }
    if (is_float && op != OP_COUNT && op != OP_REM && !type_in(AJ_F64, op_table[op].types))
        reject(stager, "'%s' needs integers, not %s and %s", operator_table[operation].spelling,
               describe_object(stager, left), describe_object(stager, right));
    if (is_float)
        return float_object(stager, float_arithmetic(operation, x, y));
    Integer result = integer_arithmetic(stager, operation, left->integer, right->integer);
    if (left->kind == KIND_BOOLEAN && right->kind == KIND_BOOLEAN && operation <= OPERATOR_BIT_AND)
        return boolean_object(stager, result);
    return integer_object(stager, result);
}

// ---- Equality and order

static bool types_equal(Stager *stager, const DataType *a, const DataType *b) {
    if (a == b)
        return true;
    if (a->kind != b->kind || a->scalar != b->scalar || !same_shape(a->shape, b->shape) ||
        a->rank != b->rank || a->members.count != b->members.count ||
        a->attributes != b->attributes)
        return false;
    descend(stager);
    bool equal = !a->element || types_equal(stager, a->element, b->element);
    for (uint32_t i = 0; equal && i < a->members.count; i++)
        equal = !strcmp(a->members.items[i].name, b->members.items[i].name) &&
                types_equal(stager, a->members.items[i].type, b->members.items[i].type);
    ascend(stager);
    return equal;
}

enum { UNORDERED = 2 };

static int compare_numbers(const Object *a, const Object *b) {
    if (a->kind != KIND_FLOAT && b->kind != KIND_FLOAT)
        return (a->integer > b->integer) - (a->integer < b->integer);
    long double x = a->kind == KIND_FLOAT ? a->real : (long double)a->integer;
    long double y = b->kind == KIND_FLOAT ? b->real : (long double)b->integer;
    return x == y ? 0 : x < y ? -1 : x > y ? 1 : UNORDERED;
}

static bool items_equal(Stager *stager, Object *a, Object *b) {
    bool equal = a->items.count == b->items.count;
    descend(stager);
    for (uint32_t i = 0; equal && i < a->items.count; i++) {
        Object **other = a->kind == KIND_DICT ? find_entry(stager, b, a->keys->keys.items[i])
                                              : &b->items.items[i];
        equal = other && objects_equal(stager, a->items.items[i], *other);
    }
    ascend(stager);
    return equal;
}

bool objects_equal(Stager *stager, Object *a, Object *b) {
    spend_steps(stager, 1);
    a = untyped(stager, a);
    b = untyped(stager, b);
    if (is_number(a) && is_number(b))
        return compare_numbers(a, b) == 0;
    if ((is_scalar(a) && is_scalar(b)) || (is_tile(a) && is_tile(b)))
        reject(stager, "only compile-time values can be compared here; compare run-time values one "
                       "by one, or put them in an aj.Vector");
    if (a->kind == KIND_TYPE || b->kind == KIND_TYPE) {
        const DataType *first = as_data_type(stager, a), *second = as_data_type(stager, b);
        return first && second && types_equal(stager, first, second);
    }
    if (a == b || a->kind != b->kind)
        return a == b;
    switch (a->kind) {
    case KIND_NONE:
    case KIND_ELLIPSIS:
        return true;
    case KIND_STRING:
        return !strcmp(a->text, b->text);
    case KIND_FUNCTION:
        return a->function == b->function;
    case KIND_BUILTIN:
        return a->builtin == b->builtin;
    case KIND_FOREIGN:
        return a->handle == b->handle;
    case KIND_ARRAY:
        return a->array.identity == b->array.identity && a->array.index == b->array.index &&
               a->items.count == b->items.count;
    default:
        return same_shape(shape_of(a), shape_of(b)) && items_equal(stager, a, b);
    }
}

static int compare_objects(Stager *stager, Object *a, Object *b) {
    a = untyped(stager, a);
    b = untyped(stager, b);
    if (is_number(a) && is_number(b))
        return compare_numbers(a, b);
    if (a->kind == KIND_STRING && b->kind == KIND_STRING)
        return (strcmp(a->text, b->text) > 0) - (strcmp(a->text, b->text) < 0);
    if (!is_sequence(a) || a->kind != b->kind)
        reject(stager, "cannot order %s and %s", describe_object(stager, a),
               describe_object(stager, b));
    int order = 0;
    descend(stager);
    for (uint32_t i = 0; !order && i < MIN(a->items.count, b->items.count); i++)
        if (!objects_equal(stager, a->items.items[i], b->items.items[i]))
            order = compare_objects(stager, a->items.items[i], b->items.items[i]);
    ascend(stager);
    return order ? order : (a->items.count > b->items.count) - (a->items.count < b->items.count);
}

static bool holds(Stager *stager, Operator comparison, Object *left, Object *right) {
    if (comparison == OPERATOR_EQUAL || comparison == OPERATOR_NOT_EQUAL) {
        if (left->kind == KIND_ARRAY ? is_numeric(right)
                                     : right->kind == KIND_ARRAY && is_numeric(left))
            reject(stager, "cannot compare a whole array with a number; index it first");
        return objects_equal(stager, left, right) == (comparison == OPERATOR_EQUAL);
    }
    int order = compare_objects(stager, left, right);
    if (order == 0)
        return comparison == OPERATOR_LESS_EQUAL || comparison == OPERATOR_GREATER_EQUAL;
    return order == (comparison <= OPERATOR_LESS_EQUAL ? -1 : 1);
}

static bool contains(Stager *stager, Object *container, Object *item) {
    if (item->kind != KIND_ARRAY && is_run_time(stager, item))
        reject_syntax(stager,
                      "at run time, 'in' can only seek a scalar in a tuple or a list of scalars");
    if (container->kind == KIND_FOREIGN)
        return ask_operator(stager, OPERATOR_IN, item, container)->integer;
    if (container->kind == KIND_DICT)
        return find_entry(stager, container, item) != NULL;
    if (container->kind == KIND_STRING)
        return strstr(container->text,
                      constant_string(stager, item, "what a string is searched for"));
    Objects items = iterate_object(stager, container);
    for (uint32_t i = 0; i < items.count; i++)
        if (objects_equal(stager, items.items[i], item))
            return true;
    return false;
}

static bool identical(Stager *stager, Object *a, Object *b) {
    if ((is_tile(a) && is_tile(b)) ||
        (is_numeric(a) && is_numeric(b) && (is_run_time(stager, a) || is_run_time(stager, b))))
        reject_syntax(stager, "'is' works only on compile-time values; use '=='");
    a = untyped(stager, a);
    b = untyped(stager, b);
    if (is_container(a) || a->kind == KIND_MATRIX || a->kind == KIND_STRUCT)
        return a == b || (a->handle && a->handle == b->handle);
    return (a->kind == b->kind || !is_number(a)) && objects_equal(stager, a, b);
}

// ---- Sequences and strings

static Object *concatenate(Stager *stager, Object *left, Object *right, Integer repeats) {
    Objects parts = {0};
    uint32_t size = is_text(left) ? 1 : left->items.count;
    spend_steps(stager, MAX(MIN(repeats, STEP_LIMIT + 1), 0) * MAX(size, 1));
    for (Integer i = 0; i < repeats + (right != NULL); i++) {
        Object *part = i < repeats ? left : right;
        if (is_text(part))
            PUSH(stager->arena, &parts, part);
        for (uint32_t k = 0; !is_text(part) && k < part->items.count; k++)
            PUSH(stager->arena, &parts, part->items.items[k]);
    }
    return is_text(left) ? join_text(stager, parts) : compound_object(stager, left->kind, parts);
}

Object *constant_binary(Stager *stager, Operator operation, Object *left, Object *right) {
    if (is_comparison(operation))
        return boolean_object(stager, holds(stager, operation, left, right));
    if (operation == OPERATOR_IN || operation == OPERATOR_NOT_IN)
        return boolean_object(stager, contains(stager, right, left) == (operation == OPERATOR_IN));
    if (operation == OPERATOR_IS || operation == OPERATOR_IS_NOT)
        return boolean_object(stager, identical(stager, left, right) == (operation == OPERATOR_IS));
    if (is_number(left) && is_number(right))
        return number_binary(stager, operation, left, right);
    if (operation == OPERATOR_MODULO && left->kind == KIND_STRING)
        return format_percent(stager, left->text, right);
    if (operation == OPERATOR_ADD &&
        (is_text(left) ? is_text(right) : is_sequence(left) && left->kind == right->kind))
        return concatenate(stager, left, right, 1);
    Object *count = is_number(left) ? left : right, *repeated = is_number(left) ? right : left;
    if (operation == OPERATOR_MULTIPLY && is_number(count) && count->kind != KIND_FLOAT &&
        (is_sequence(repeated) || is_text(repeated)))
        return concatenate(stager, repeated, NULL, MAX(count->integer, 0));
    bool has_array = left->kind == KIND_ARRAY || right->kind == KIND_ARRAY;
    reject(stager, "cannot apply '%s' to %s and %s%s", operator_table[operation].spelling,
           describe_object(stager, left), describe_object(stager, right),
           has_array                                 ? "; index the array first"
           : is_sequence(left) || is_sequence(right) ? "; use aj.Vector for arithmetic"
                                                     : "");
}
