// Python's own built-in functions. Where it makes sense they take run-time values too.

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "front/builtin.h"

static Object *list_of(Stager *stager, Objects items) {
    return compound_object(stager, KIND_LIST, items);
}

// ---- Numbers

static Object *parse_number_text(Stager *stager, const char *text, Type type) {
    bool is_float = type == AJ_F32;
    Object *number = new_object(stager, is_float ? KIND_FLOAT : KIND_INTEGER);
    if (!read_number_text(stager->arena, text, is_float ? NULL : &number->integer, &number->real))
        reject(stager, "'%s' is not %s%s", text, describe_object(stager, number),
               is_float ? "" : " of at most 126 bits");
    return number;
}

static Object *builtin_number(Stager *stager, const Call *call) {
    Type type = (Type)call->builtin->variant;
    Object *value = call->arguments[0] ? call->arguments[0] : integer_object(stager, 0);
    if (type == AJ_U1 && (is_number(value) || !(is_numeric(value) || is_tile(value))))
        return boolean_object(stager, constant_truth(stager, value, "the argument"));
    if (value->kind == KIND_STRING)
        return parse_number_text(stager, value->text, type);
    if (!stager->frame->is_staged)
        value = untyped(stager, value);
    if (!is_number(value))
        return cast_object(stager, value, builtin_type(stager, call->builtin));
    if (type == AJ_F32)
        return float_object(stager, real_of(value));
    if (value->kind == KIND_FLOAT && !(fabs(value->real) < 0x1p126))
        reject(stager, "cannot convert %s to an integer", object_text(stager, value, false));
    return integer_object(stager,
                          value->kind == KIND_FLOAT ? (Integer)value->real : value->integer);
}

// To the nearest multiple of 10 ** power, or at a tie the even one.
static Integer round_to_tens(Stager *stager, Integer number, Integer power) {
    Integer unit = 1;
    for (; power > 0; power--)
        if (__builtin_mul_overflow(unit, 10, &unit))
            return 0;
    Integer rest = number % unit, size = rest < 0 ? -rest : rest;
    bool goes_out = size > unit - size || (size == unit - size && number / unit % 2 != 0);
    if (__builtin_add_overflow(number - rest, !goes_out ? 0 : rest < 0 ? -unit : unit, &number))
        reject(stager, "this rounds to an integer of more than 128 bits");
    return number;
}

static Object *builtin_round(Stager *stager, const Call *call) {
    Object *value = call->arguments[0], *digits = call->arguments[1];
    if (!stager->frame->is_staged)
        value = untyped(stager, value);
    if (!is_number(value)) {
        if (digits)
            reject(stager, "round() takes a number of digits only at compile time");
        bool is_float =
            (is_numeric(value) || is_tile(value)) && type_in(scalar_type(stager, value), FLOATS);
        return is_float ? call_helper(stager, "_round_to_even", OBJECTS(value))
                        : apply_unary(stager, OPERATOR_ROUND, value);
    }
    Integer places = digits ? constant_integer(stager, digits, "the number of digits") : 0;
    if (value->kind != KIND_FLOAT && places >= 0)
        return value;
    if (value->kind != KIND_FLOAT)
        return integer_object(stager, round_to_tens(stager, value->integer, -places));
    double real = real_of(value), unit = pow(10, (double)-MAX(places, -300));
    // Printing rounds the exact decimal value, as Python does.
    real = places > 0
               ? strtod(arena_format(stager->arena, "%.*f", (int)MIN(places, 400), real), NULL)
               : nearbyint(real / unit) * unit;
    Object *rounded = float_object(stager, real);
    return digits ? rounded : call_with(stager, find_builtin(stager, "int"), OBJECTS(rounded));
}

static Object *builtin_divmod(Stager *stager, const Call *call) {
    Object *quotient =
        apply_binary(stager, OPERATOR_FLOOR_DIVIDE, call->arguments[0], call->arguments[1]);
    Object *remainder =
        apply_binary(stager, OPERATOR_MODULO, call->arguments[0], call->arguments[1]);
    return compound_object(stager, KIND_TUPLE, OBJECTS(quotient, remainder));
}

static bool precedes(Stager *stager, Object *a, Object *b) {
    return constant_truth(stager, apply_binary(stager, OPERATOR_LESS, a, b), "an order");
}

static Object *key_of(Stager *stager, Object *key, Object *item) {
    return key ? call_with(stager, key, OBJECTS(item)) : item;
}

// Python's `min` and `max` give one of their arguments, which need not be numbers.
static Object *builtin_choose(Stager *stager, const Call *call) {
    Objects items = call->rest.positional;
    Object *key = call->arguments[0];
    if (items.count == 1)
        items = iterate_object(stager, items.items[0]);
    bool is_arithmetic = !items.count;
    for (uint32_t i = 0; !key && i < items.count; i++)
        is_arithmetic |= is_tile(items.items[i]) ||
                         (is_numeric(items.items[i]) && !is_number(items.items[i])) ||
                         (items.items[i]->kind == KIND_FLOAT && stager->frame->is_staged);
    if (is_arithmetic)
        return builtin_extreme(stager, &(Call){.builtin = call->builtin, .rest = {items, NULL}});
    Object *best = items.items[0], *best_key = key_of(stager, key, best);
    for (uint32_t i = 1; i < items.count; i++) {
        Object *next = key_of(stager, key, items.items[i]);
        if (call->builtin->variant == OPERATOR_MIN ? precedes(stager, next, best_key)
                                                   : precedes(stager, best_key, next)) {
            best = items.items[i];
            best_key = next;
        }
    }
    return best;
}

static Object *builtin_sum(Stager *stager, const Call *call) {
    Objects items = iterate_object(stager, call->arguments[0]);
    Object *sum = call->arguments[1];
    // Adding zero would promote a narrow type.
    for (uint32_t i = 0; i < items.count; i++)
        sum = sum ? apply_binary(stager, OPERATOR_ADD, sum, items.items[i]) : items.items[i];
    return sum && sum->kind != KIND_BOOLEAN ? sum : integer_object(stager, sum ? sum->integer : 0);
}

static Object *builtin_quantifier(Stager *stager, const Call *call) {
    Object *subject = call->arguments[0];
    Op op = (Op)call->builtin->variant;
    Objects items = subject->kind == KIND_MATRIX ? subject->items : iterate_object(stager, subject);
    Value result = ir_boolean(&stager->builder, op == OP_AND);
    for (uint32_t i = 0; i < items.count; i++)
        result = emit_binary(stager, op, result, truth_value(stager, items.items[i]));
    return untyped(stager, scalar_object(stager, result));
}

// ---- Sequences

static Object *builtin_len(Stager *stager, const Call *call) {
    Object *subject = call->arguments[0];
    if (subject->kind == KIND_ARRAY)
        return get_item(stager, array_shape(stager, subject), integer_object(stager, 0));
    if (subject->kind == KIND_STRUCT)
        return integer_object(stager, subject->items.count);
    if (is_scalar(subject))
        reject(stager, "%s has no length", describe_object(stager, subject));
    return integer_object(stager, subject->kind == KIND_RANGE
                                      ? range_length(stager, subject)
                                      : iterate_object(stager, subject).count);
}

Object *range_bound(Stager *stager, Object *bound) {
    if (!is_scalar(bound))
        reject(stager, "the bound of a range must be an integer, not %s",
               describe_object(stager, bound));
    if (!type_in(scalar_type(stager, bound), FLOATS))
        return bound;
    if (!stager->frame->is_inlined)
        reject(stager, "the bound of a range must be an integer, not a float; divide with '//'");
    caution(stager,
            "the bound of this range is a float, and is truncated; convert it with int(...)");
    return call_with(stager, find_builtin(stager, "int"), OBJECTS(bound));
}

Object *builtin_range(Stager *stager, const Call *call) {
    Object *const *given = call->arguments;
    Object *range = new_object(stager, KIND_RANGE);
    add_item(stager, range, given[1] ? range_bound(stager, given[0]) : integer_object(stager, 0));
    add_item(stager, range, range_bound(stager, given[given[1] ? 1 : 0]));
    add_item(stager, range, given[2] ? range_bound(stager, given[2]) : integer_object(stager, 1));
    Object *step = untyped(stager, range->items.items[BOUND_STEP]);
    if (is_number(step) && !step->integer)
        reject(stager, "the step of a range cannot be zero");
    return range;
}

static Object *builtin_sequence(Stager *stager, const Call *call) {
    Objects items = call->arguments[0] ? iterate_object(stager, call->arguments[0]) : (Objects){0};
    return compound_object(stager, (Kind)call->builtin->variant, items);
}

static Object *builtin_dict(Stager *stager, const Call *call) {
    Object *dict = dict_object(stager), *update = get_attribute(stager, dict, "update");
    if (call->arguments[0])
        call_with(stager, update, OBJECTS(call->arguments[0]));
    call_with(stager, update, OBJECTS(call->rest.named));
    return dict;
}

static Object *builtin_enumerate(Stager *stager, const Call *call) {
    Integer start =
        call->arguments[1] ? constant_integer(stager, call->arguments[1], "the start") : 0;
    Object *subject = call->arguments[0];
    if (subject->kind == KIND_RANGE && subject->range.form == RANGE_PLAIN &&
        !subject->range.is_enumerated && (is_run_time(stager, subject) || subject->range.stages) &&
        integer_fits(start, AJ_I32)) {
        Object *range = compound_object(stager, KIND_RANGE, subject->items);
        range->range = subject->range;
        range->range.is_enumerated = true;
        range->range.first_count = (int32_t)start;
        return range;
    }
    Object *pairs = list_of(stager, iterate_object(stager, subject));
    for (uint32_t i = 0; i < pairs->items.count; i++)
        pairs->items.items[i] = compound_object(
            stager, KIND_TUPLE, OBJECTS(integer_object(stager, start + i), pairs->items.items[i]));
    return pairs;
}

static Object *builtin_zip(Stager *stager, const Call *call) {
    Object *rows = new_object(stager, KIND_LIST);
    for (uint32_t i = 0; i < call->rest.positional.count; i++) {
        Objects column = iterate_object(stager, call->rest.positional.items[i]);
        if (i && column.count != rows->items.count && call->arguments[0] &&
            constant_truth(stager, call->arguments[0], "'strict'"))
            reject(stager, "zip() is given %u items and %u items", rows->items.count, column.count);
        while (!i && rows->items.count < column.count)
            add_item(stager, rows, new_object(stager, KIND_TUPLE));
        rows->items.count = MIN(rows->items.count, column.count);
        for (uint32_t k = 0; k < rows->items.count; k++)
            add_item(stager, rows->items.items[k], column.items[k]);
    }
    return rows;
}

static Object *builtin_reversed(Stager *stager, const Call *call) {
    Object *subject = call->arguments[0];
    if (subject->kind == KIND_RANGE && !subject->range.is_enumerated) {
        Object *range = compound_object(stager, KIND_RANGE, subject->items);
        range->range = subject->range;
        range->range.is_reversed ^= true;
        return range;
    }
    Objects items = iterate_object(stager, subject);
    Object *list = new_object(stager, KIND_LIST);
    while (items.count)
        add_item(stager, list, items.items[--items.count]);
    return list;
}

// A stable merge sort of (key, item) pairs.
static void sort_pairs(Stager *stager, Object **pairs, uint32_t count, bool descends) {
    if (count < 2)
        return;
    uint32_t half = count / 2;
    sort_pairs(stager, pairs, half, descends);
    sort_pairs(stager, pairs + half, count - half, descends);
    Object **first = list_of(stager, (Objects){pairs, half, 0})->items.items;
    for (uint32_t i = 0, j = half, next = 0; i < half; next++) {
        Object *a = first[i]->items.items[0], *b = j < count ? pairs[j]->items.items[0] : NULL;
        pairs[next] = b && (descends ? precedes(stager, a, b) : precedes(stager, b, a))
                          ? pairs[j++]
                          : first[i++];
    }
}

static Object *builtin_sorted(Stager *stager, const Call *call) {
    Object *list = list_of(stager, iterate_object(stager, call->arguments[0])),
           **items = list->items.items;
    for (uint32_t i = 0; i < list->items.count; i++)
        items[i] = list_of(stager, OBJECTS(key_of(stager, call->arguments[1], items[i]), items[i]));
    sort_pairs(stager, items, list->items.count,
               call->arguments[2] && constant_truth(stager, call->arguments[2], "'reverse'"));
    for (uint32_t i = 0; i < list->items.count; i++)
        items[i] = items[i]->items.items[1];
    return list;
}

static Object *builtin_map(Stager *stager, const Call *call) {
    Object *rows = builtin_zip(stager, &(Call){.rest = call->rest});
    for (uint32_t i = 0; i < rows->items.count; i++)
        rows->items.items[i] = call_with(stager, call->arguments[0], rows->items.items[i]->items);
    return rows;
}

static Object *builtin_filter(Stager *stager, const Call *call) {
    Objects items = iterate_object(stager, call->arguments[1]);
    Object *kept = new_object(stager, KIND_LIST);
    Object *test = call->arguments[0]->kind == KIND_NONE ? NULL : call->arguments[0];
    for (uint32_t i = 0; i < items.count; i++)
        if (constant_truth(stager, key_of(stager, test, items.items[i]),
                           "the condition of a filter"))
            add_item(stager, kept, items.items[i]);
    return kept;
}

// ---- Objects and text

static bool is_instance(Stager *stager, Object *object, Object *class) {
    static const char *const classes[] = {
        [KIND_BOOLEAN] = " bool int ", [KIND_INTEGER] = " int ",
        [KIND_FLOAT] = " float ",      [KIND_STRING] = " str ",
        [KIND_TUPLE] = " tuple ",      [KIND_LIST] = " list ",
        [KIND_DICT] = " dict ",        [KIND_RANGE] = " range ",
        [KIND_STRUCT] = " aj.Struct ", [KIND_MATRIX] = " aj.Matrix aj.Vector ",
    };
    if (class->kind == KIND_TYPE)
        return (is_numeric(object) || object->kind == KIND_STRUCT) &&
               objects_equal(stager, class, type_object(stager, *data_type_of(stager, object)));
    if (class->kind == KIND_FOREIGN)
        return false;
    if (class->kind != KIND_BUILTIN)
        reject(stager, "isinstance() needs a type, not %s", describe_object(stager, class));
    const char *names = object->kind < COUNT_OF(classes) ? classes[object->kind] : NULL;
    return names && strstr(names, arena_format(stager->arena, " %s ", class->builtin->path)) &&
           (shape_of(object).rank != 2 || strcmp(class->builtin->path, "aj.Vector") != 0);
}

static Object *builtin_isinstance(Stager *stager, const Call *call) {
    Objects classes =
        is_sequence(call->arguments[1]) ? call->arguments[1]->items : OBJECTS(call->arguments[1]);
    Object *answer =
        call->arguments[0]->handle && stager->transcript
            ? call_in_host(stager, find_builtin(stager, "isinstance"),
                           (Arguments){OBJECTS(call->arguments[0], call->arguments[1]), NULL})
            : NULL;
    if (answer)
        return answer;
    bool found = false;
    for (uint32_t i = 0; i < classes.count; i++)
        found |= is_instance(stager, call->arguments[0], classes.items[i]);
    return boolean_object(stager, found);
}

static Object *builtin_attribute(Stager *stager, const Call *call) {
    const char *name = constant_string(stager, call->arguments[1], "the name of an attribute");
    if (!call->builtin->variant && !call->rest.positional.count)
        return get_attribute(stager, call->arguments[0], name);
    Object *found = find_attribute(stager, call->arguments[0], name);
    if (call->builtin->variant)
        return boolean_object(stager, found != NULL);
    return found ? found : call->rest.positional.items[0];
}

static Object *builtin_text(Stager *stager, const Call *call) {
    Object *value = call->arguments[0];
    const char *format =
        call->arguments[1] ? constant_string(stager, call->arguments[1], "a format") : "";
    bool was_static = stager->is_static;
    stager->is_static = true;
    Object *text = format_field(stager, value, format, call->builtin->variant);
    stager->is_static = was_static;
    return text;
}

Object *builtin_print(Stager *stager, const Call *call) {
    Object *separator = call->arguments[0], *end = call->arguments[1];
    if ((separator && !is_text(separator)) || (end && !is_text(end)))
        reject(stager, "'sep' and 'end' must be strings");
    Object *parts = new_object(stager, KIND_LIST);
    for (uint32_t i = 0; i < call->rest.positional.count; i++) {
        if (i)
            add_item(stager, parts, separator ? separator : string_object(stager, " "));
        add_item(stager, parts, call->rest.positional.items[i]);
    }
    add_item(stager, parts, end ? end : string_object(stager, "\n"));
    if (call->builtin->passing != PASS_STATIC &&
        (stager->frame->is_inlined || is_run_time(stager, parts)))
        emit_message(stager, MESSAGE_PRINT, ir_boolean(&stager->builder, true), parts->items);
    else if (stager->host) // a replay has printed already
        send_message(stager->arena->environment, AJ_MESSAGE_PRINT,
                     object_text(stager, join_text(stager, parts->items), false));
    return none_object(stager);
}

const Builtin python_builtins[] = {
    {"int", "x?", builtin_number, AJ_I32, PASS_VALUES},
    {"float", "x?", builtin_number, AJ_F32, PASS_VALUES},
    {"bool", "x?", builtin_number, AJ_U1, PASS_VALUES},
    {"abs", "x", builtin_unary, OPERATOR_ABS, PASS_VALUES},
    {"pow", "base exp", builtin_binary, OPERATOR_POWER, PASS_VALUES},
    {"round", "number ndigits?", builtin_round, 0, PASS_VALUES},
    {"divmod", "x y", builtin_divmod, 0, PASS_VALUES},
    {"min", "* key?", builtin_choose, OPERATOR_MIN, PASS_VALUES},
    {"max", "* key?", builtin_choose, OPERATOR_MAX, PASS_VALUES},
    {"sum", "iterable start?", builtin_sum, 0, PASS_VALUES},
    {"all", "iterable", builtin_quantifier, OP_AND, PASS_VALUES},
    {"any", "iterable", builtin_quantifier, OP_OR, PASS_VALUES},
    {"len", "object", builtin_len, 0, PASS_PLACES},
    {"range", "start stop? step?", builtin_range, 0, PASS_VALUES},
    {"tuple", "iterable?", builtin_sequence, KIND_TUPLE, PASS_PLACES},
    {"list", "iterable?", builtin_sequence, KIND_LIST, PASS_PLACES},
    {"dict", "iterable? **", builtin_dict, 0, PASS_VALUES},
    {"enumerate", "iterable start?", builtin_enumerate, 0, PASS_PLACES},
    {"zip", "* strict?", builtin_zip, 0, PASS_PLACES},
    {"reversed", "sequence", builtin_reversed, 0, PASS_PLACES},
    {"sorted", "iterable key? reverse?", builtin_sorted, 0, PASS_VALUES},
    {"map", "function *", builtin_map, 0, PASS_VALUES},
    {"filter", "function iterable", builtin_filter, 0, PASS_VALUES},
    {"isinstance", "object class", builtin_isinstance, 0, PASS_PLACES},
    {"getattr", "object name *", builtin_attribute, false, PASS_PLACES},
    {"hasattr", "object name", builtin_attribute, true, PASS_PLACES},
    {"str", "object", builtin_text, false, PASS_VALUES},
    {"repr", "object", builtin_text, true, PASS_VALUES},
    {"format", "value format_spec?", builtin_text, false, PASS_VALUES},
    {"print", "* sep? end? flush?", builtin_print, 0, PASS_VALUES},
    {0},
};
