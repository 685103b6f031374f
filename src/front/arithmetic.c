// The operators on typed scalars, and their extension to matrices element by element.

#include <math.h>

#include "front/stager.h"

// Arithmetic on two truth values counts them, as in Python.
static Type arithmetic_type(Type type) { return type == AJ_U1 ? AJ_I32 : type; }

static Type float_type(const Stager *stager, Type type) {
    return type_in(type, FLOATS) ? type : stager->defaults.real;
}

static Object *scalar_unary(Stager *stager, Operator operation, Object *operand) {
    Type type = scalar_type(stager, operand);
    bool is_float = type_in(type, FLOATS);
    if (operation == OPERATOR_NOT)
        return scalar_object(stager,
                             emit_apply(stager, OP_NOT, VALUES(truth_value(stager, operand))));
    if (operation == OPERATOR_INVERT && is_float)
        reject(stager, "'~' needs an integer, not %s", describe_object(stager, operand));
    if (operation == OPERATOR_PLUS ||
        (operation == OPERATOR_ABS && !type_in(type, SIGNED | FLOATS)) ||
        (operation >= OPERATOR_DETACH && operation <= OPERATOR_ROUND && !is_float))
        return operand;
    if (operation == OPERATOR_ROUND)
        return cast_object(stager, call_helper(stager, "_round", OBJECTS(operand)), type);
    if (operation != OPERATOR_INVERT)
        type = operation >= OPERATOR_SQRT ? float_type(stager, type) : arithmetic_type(type);
    Value value = value_as(stager, operand, type);
    return scalar_object(stager, emit_apply(stager, operator_table[operation].op, VALUES(value)));
}

Object *apply_unary(Stager *stager, Operator operation, Object *operand) {
    if (operation > OPERATOR_ABS)
        operand = concrete(stager, operand);
    if (operand->kind == KIND_FOREIGN)
        return ask_operator(stager, operation, operand, NULL);
    if (operation >= OPERATOR_ABS)
        operand = as_matrix(stager, operand);
    if (operand->kind == KIND_SCALAR || operand->kind == KIND_CELL)
        return scalar_unary(stager, operation, load_object(stager, operand));
    if (is_tile(operand))
        return tile_object(stager, operand->tile.form,
                           apply_unary(stager, operation, tile_element(stager, operand)));
    if (operand->kind != KIND_MATRIX)
        return constant_unary(stager, operation, operand);
    Object *result = empty_like(stager, operand);
    for (uint32_t i = 0; i < operand->items.count; i++)
        add_item(stager, result, apply_unary(stager, operation, operand->items.items[i]));
    return result;
}

// Python's `//` and `%`, from the IR's, which truncate.
static Value floored(Stager *stager, Operator operation, Value a, Value b) {
    bool is_modulo = operation == OPERATOR_MODULO;
    if (type_in(type_of_value(stager, a), UNSIGNED))
        return emit_binary(stager, is_modulo ? OP_REM : OP_DIV, a, b);
    Value remainder = emit_binary(stager, OP_REM, a, b);
    Value result = is_modulo ? remainder : emit_binary(stager, OP_DIV, a, b);
    Value is_inexact = emit_with(stager, OP_NE, remainder, 0);
    Value signs_differ = emit_with(stager, OP_LT, emit_binary(stager, OP_XOR, remainder, b), 0);
    Value needs_fix = emit_binary(stager, OP_AND, is_inexact, signs_differ);
    stager->may_wrap = true;
    Value fixed =
        is_modulo ? emit_binary(stager, OP_ADD, result, b) : emit_with(stager, OP_SUB, result, 1);
    stager->may_wrap = false;
    return emit_select(stager, needs_fix, fixed, result);
}

static Value shifted(Stager *stager, Operator operation, Object *left, Object *right) {
    Type type = arithmetic_type(common_type(stager, OBJECTS(left)));
    uint32_t width = type_width(type);
    Type operand_type = operation == OPERATOR_SHIFT_LOGICAL ? integer_type(width, false) : type;
    Value count = value_of(stager, right);
    uint32_t count_width = type_width(type_of_value(stager, count));
    if (count_width > width)
        count = emit_with(stager, OP_MIN,
                          emit_cast(stager, integer_type(count_width, false), count), width);
    count = emit_cast(stager, operand_type, count);
    Value operand = value_as(stager, left, operand_type);
    return emit_cast(stager, type,
                     emit_binary(stager, operator_table[operation].op, operand, count));
}

static Value repeated_product(Stager *stager, Value base, Integer exponent) {
    Type type = type_of_value(stager, base);
    if (exponent < 0 && !type_in(type, FLOATS))
        reject(stager, "an integer cannot be raised to a negative power; make the base a float");
    Value one = ir_integer(&stager->builder, type, 1), product = NO_VALUE;
    for (Integer rest = exponent < 0 ? -exponent : exponent; rest; rest >>= 1) {
        if (rest & 1)
            product = product ? emit_binary(stager, OP_MUL, product, base) : base;
        if (rest > 1)
            base = emit_binary(stager, OP_MUL, base, base);
    }
    return !product ? one : exponent < 0 ? emit_binary(stager, OP_DIV, one, product) : product;
}

static Object *power(Stager *stager, Object *base, Object *exponent) {
    Object *constant = untyped(stager, exponent);
    if (!type_in(scalar_type(stager, exponent), FLOATS)) {
        Type type = arithmetic_type(common_type(stager, OBJECTS(base)));
        if (is_number(constant))
            return scalar_object(
                stager, repeated_product(stager, value_as(stager, base, type), constant->integer));
        base = cast_object(stager, base, type);
        exponent = cast_object(stager, exponent, arithmetic_type(scalar_type(stager, exponent)));
        return call_helper(stager, "_integer_power", OBJECTS(base, exponent));
    }
    Type type = common_type(stager, OBJECTS(base, exponent));
    Value x = value_as(stager, base, type);
    // A few multiplications are as exact as `pow`, and far cheaper.
    if (is_number(constant) && fabs(constant->real) <= 4 && floor(constant->real) == constant->real)
        return scalar_object(stager, repeated_product(stager, x, (int)constant->real));
    return scalar_object(stager, emit_binary(stager, OP_POW, x, value_as(stager, exponent, type)));
}

static Object *float_division(Stager *stager, Operator operation, Value a, Value b) {
    if (operation == OPERATOR_RAW_DIVIDE)
        return scalar_object(stager, emit_binary(stager, OP_DIV, a, b));
    const char *helper = operation == OPERATOR_FLOOR_DIVIDE ? "_float_floordiv"
                         : operation == OPERATOR_MODULO     ? "_float_mod"
                                                            : "_float_raw_mod";
    return call_helper(stager, helper, OBJECTS(scalar_object(stager, a), scalar_object(stager, b)));
}

// An operand of `/` or `atan2`.
static Object *as_float(Stager *stager, Object *operand) {
    if (is_number(operand))
        return float_object(stager, real_of(operand));
    return cast_object(stager, operand, float_type(stager, scalar_type(stager, operand)));
}

static Object *scalar_binary(Stager *stager, Operator operation, Object *left, Object *right) {
    if (operation == OPERATOR_POWER)
        return power(stager, left, right);
    if (operation == OPERATOR_DIVIDE || operation == OPERATOR_ATAN2) {
        left = as_float(stager, left);
        right = as_float(stager, right);
    }
    Op op = operator_table[operation].op;
    Type type = common_type(stager, OBJECTS(left, right));
    bool is_float = type_in(type, FLOATS);
    if (is_float && (op == OP_AND || op == OP_OR || op == OP_XOR || op == OP_SHL || op == OP_SHR))
        reject(stager, "'%s' needs integers, not %s and %s", operator_table[operation].spelling,
               describe_object(stager, left), describe_object(stager, right));
    if (op == OP_SHL || op == OP_SHR)
        return scalar_object(stager, shifted(stager, operation, left, right));
    if (type == AJ_U1 && (op == OP_MIN || op == OP_MAX))
        op = op == OP_MIN ? OP_AND : OP_OR;
    if (op == OP_COUNT || !type_in(type, op_table[op].types))
        type = arithmetic_type(type);

    Value a = value_as(stager, left, type), b = value_as(stager, right, type);
    if (is_float && (op == OP_COUNT || op == OP_REM || operation == OPERATOR_RAW_DIVIDE))
        return float_division(stager, operation, a, b);
    if (op == OP_COUNT)
        return scalar_object(stager, floored(stager, operation, a, b));
    bool swaps = operation == OPERATOR_GREATER || operation == OPERATOR_GREATER_EQUAL;
    return scalar_object(stager, emit_binary(stager, op, swaps ? b : a, swaps ? a : b));
}

static Object *matrix_binary(Stager *stager, Operator operation, Object *left, Object *right) {
    if (operation == OPERATOR_MATMUL)
        return matrix_product(stager, left, right);
    const char *verb =
        arena_format(stager->arena, "apply '%s' to", operator_table[operation].spelling);
    Shape shape = common_shape(stager, OBJECTS(left, right), verb);
    Objects elements = {0};
    for (uint32_t i = 0; i < shape_size(shape); i++) {
        Object *element =
            apply_binary(stager, operation, element_of(left, i), element_of(right, i));
        PUSH(stager->arena, &elements, element);
    }
    return matrix_object(stager, shape, elements);
}

// Whether `item in items` compares scalars, some of which are known only at run time.
static bool is_run_time_search(Stager *stager, const Object *item, const Object *items) {
    if (!is_scalar(item) || !is_sequence(items))
        return false;
    for (uint32_t i = 0; i < items->items.count; i++)
        if (!is_scalar(items->items.items[i]))
            return false;
    return is_run_time(stager, item) || is_run_time(stager, items);
}

static Object *search(Stager *stager, Operator operation, Object *item, Objects items) {
    Object *found = boolean_object(stager, false);
    for (uint32_t i = 0; i < items.count; i++) {
        Object *matches = apply_binary(stager, OPERATOR_EQUAL, item, items.items[i]);
        found = i ? apply_binary(stager, OPERATOR_BIT_OR, found, matches) : matches;
    }
    return operation == OPERATOR_IN ? found : apply_unary(stager, OPERATOR_NOT, found);
}

static bool is_kernel_value(const Object *object) {
    return is_numeric(object) && !is_number(object);
}

// A list that meets one is a vector. With an integer it may mean Python's repetition.
static bool is_kernel_float(Stager *stager, const Object *object) {
    return is_kernel_value(object) && type_in(scalar_type(stager, object), FLOATS);
}

Object *apply_binary(Stager *stager, Operator operation, Object *left, Object *right) {
    if ((operation == OPERATOR_IN || operation == OPERATOR_NOT_IN) &&
        is_run_time_search(stager, left, right))
        return search(stager, operation, left, right->items);
    if (operation >= OPERATOR_IN && operation <= OPERATOR_IS_NOT)
        return constant_binary(stager, operation, left, right);
    if (is_tile(left) || is_tile(right))
        return tile_binary(stager, operation, concrete(stager, left), concrete(stager, right));
    if (is_kernel_value(left) || is_kernel_value(right) || operation >= OPERATOR_MIN) {
        left = left->kind == KIND_FOREIGN ? as_matrix(stager, left) : left;
        right = right->kind == KIND_FOREIGN ? as_matrix(stager, right) : right;
    }
    if (left->kind == KIND_FOREIGN || right->kind == KIND_FOREIGN)
        return ask_operator(stager, operation, left, right);
    if (left->kind == KIND_MATRIX || right->kind == KIND_MATRIX || operation >= OPERATOR_MIN ||
        is_kernel_float(stager, left) || is_kernel_float(stager, right)) {
        left = is_text(right) ? left : as_matrix(stager, left);
        right = is_text(left) ? right : as_matrix(stager, right);
    }
    if (!is_numeric(left) || !is_numeric(right))
        return constant_binary(stager, operation, untyped(stager, left), untyped(stager, right));
    if (left->kind == KIND_MATRIX || right->kind == KIND_MATRIX || operation == OPERATOR_MATMUL)
        return matrix_binary(stager, operation, left, right);
    if (is_number(left) && is_number(right))
        return constant_binary(stager, operation, left, right);
    left = load_object(stager, left);
    return scalar_binary(stager, operation, left, load_object(stager, right));
}

Object *apply_select(Stager *stager, Object *condition, Object *then, Object *otherwise) {
    condition = as_matrix(stager, condition);
    then = as_matrix(stager, then);
    otherwise = as_matrix(stager, otherwise);
    if (is_tile(condition) || is_tile(then) || is_tile(otherwise))
        return tile_select(stager, condition, then, otherwise);
    Shape shape = common_shape(stager, OBJECTS(condition, then, otherwise), "select with");
    if (shape.rank) {
        Objects elements = {0};
        for (uint32_t i = 0; i < shape_size(shape); i++) {
            Object *element = apply_select(stager, element_of(condition, i), element_of(then, i),
                                           element_of(otherwise, i));
            PUSH(stager->arena, &elements, element);
        }
        return matrix_object(stager, shape, elements);
    }
    Type type = common_type(stager, OBJECTS(then, otherwise));
    if (is_number(condition) && is_number(then) && is_number(otherwise)) {
        Object *chosen = real_of(condition) != 0 ? then : otherwise;
        return type_in(type, FLOATS) ? float_object(stager, real_of(chosen)) : chosen;
    }
    Value truth = truth_value(stager, condition);
    Value a = value_as(stager, then, type), b = value_as(stager, otherwise, type);
    return scalar_object(stager, emit_select(stager, truth, a, b));
}
