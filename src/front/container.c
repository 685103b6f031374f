// Tuples, lists, dicts, strings and ranges, which exist only at compile time.

#include <math.h>
#include <string.h>

#include "front/builtin.h"

static Integer count_steps(Integer start, Integer stop, Integer step) {
    Integer distance = step > 0 ? stop - start : start - stop;
    return distance > 0 ? (distance - 1) / (step > 0 ? step : -step) + 1 : 0;
}

Span slice_span(Stager *stager, const Object *slice, Integer length) {
    Object *const *parts = slice->items.items;
    Integer step = 1;
    if (parts[BOUND_STEP]->kind != KIND_NONE)
        step = constant_integer(stager, parts[BOUND_STEP], "the step of a slice");
    if (!step)
        reject(stager, "the step of a slice cannot be zero");
    Integer lowest = step > 0 ? 0 : -1, highest = length + lowest;
    Integer ends[2] = {step > 0 ? lowest : highest, step > 0 ? highest : lowest};
    for (int i = BOUND_START; i <= BOUND_STOP; i++) {
        if (parts[i]->kind == KIND_NONE)
            continue;
        Integer end = constant_integer(stager, parts[i], "the bound of a slice");
        end += end < 0 ? length : 0;
        ends[i] = MAX(lowest, MIN(end, highest));
    }
    return (Span){ends[0], step, count_steps(ends[0], ends[1], step)};
}

static Integer checked_position(Stager *stager, const Object *subject, Object *index,
                                Integer length) {
    if (is_scalar(index) && is_run_time(stager, index))
        reject(stager,
               "%s needs an index that is known at compile time; loop with aj.static(range(...)), "
               "or use an aj.Vector",
               describe_object(stager, subject));
    Integer position = constant_integer(stager, index, "an index");
    if (position < -length || position >= length)
        reject_index(stager, "index %s is out of bounds for %s", object_text(stager, index, false),
                     describe_object(stager, subject));
    return position < 0 ? position + length : position;
}

uint32_t sequence_position(Stager *stager, const Object *sequence, Object *index) {
    return (uint32_t)checked_position(stager, sequence, index, sequence->items.count);
}

Object *index_container(Stager *stager, Object *subject, Object *index) {
    if (subject->kind == KIND_DICT) {
        Object **entry = find_entry(stager, subject, index);
        if (!entry)
            reject_as(stager, AJ_CAUSE_OTHER, "the dict has no key %s",
                      object_text(stager, index, true));
        return *entry;
    }
    if (subject->kind == KIND_RANGE && index->kind != KIND_SLICE)
        return range_item(stager, subject,
                          checked_position(stager, subject, index, range_length(stager, subject)));
    Objects items = iterate_object(stager, subject), picked = {0};
    if (index->kind != KIND_SLICE)
        return items.items[checked_position(stager, subject, index, items.count)];
    Span span = slice_span(stager, index, items.count);
    Object **first = items.count ? items.items + MAX(span.first, 0) : NULL;
    for (Integer i = 0; first && i < span.count; i++)
        PUSH(stager->arena, &picked, first[i * span.step]);
    if (subject->kind == KIND_STRING)
        return join_text(stager, picked);
    return compound_object(stager, subject->kind == KIND_TUPLE ? KIND_TUPLE : KIND_LIST, picked);
}

// ---- Dicts

// Equal keys are spelled alike.
static void spell_key(Stager *stager, Text *spelling, Object *key) {
    key = untyped(stager, key);
    if (!is_known_to_host(stager, key) || key->kind == KIND_LIST || key->kind == KIND_DICT)
        reject(stager, "%s cannot be the key of a dict; a key is a constant",
               describe_object(stager, key));
    if (key->kind == KIND_BOOLEAN)
        key = integer_object(stager, key->integer);
    if (key->kind == KIND_FLOAT && fabs(key->real) < 1e30 && floor(key->real) == key->real)
        key = integer_object(stager, (Integer)key->real);
    const DataType *type = as_data_type(stager, key);
    if (key->kind == KIND_TUPLE) {
        text_add(spelling, "(");
        descend(stager);
        for (uint32_t i = 0; i < key->items.count; i++)
            spell_key(stager, spelling, key->items.items[i]);
        ascend(stager);
        text_add(spelling, ")");
    } else if (type && type->kind == DATA_NUMERIC) {
        text_format(spelling, "%s %s", type_name(type->scalar),
                    describe_shape(stager, type->shape));
    } else if (is_number(key) || is_text(key) || is_singleton(key)) {
        text_add(spelling, object_text(stager, key, true));
    } else {
        text_format(spelling, "%p", key->handle ? key->handle : (void *)key);
    }
    text_append(spelling, "", 1);
}

Object **find_entry(Stager *stager, const Object *dict, Object *key) {
    Text spelling = {.arena = stager->arena};
    spell_key(stager, &spelling, key);
    Word *position = map_find(&dict->keys->positions, spelling.data, spelling.length);
    return position ? &dict->items.items[position->number - 1] : NULL;
}

void set_entry(Stager *stager, Object *dict, Object *key, Object *value) {
    Text spelling = {.arena = stager->arena};
    spell_key(stager, &spelling, key);
    Word *position =
        map_insert(stager->arena, &dict->keys->positions, spelling.data, spelling.length);
    if (!position->number) {
        PUSH(stager->arena, &dict->keys->keys, key);
        add_item(stager, dict, value);
        position->number = dict->items.count;
    }
    dict->items.items[position->number - 1] = value;
}

// ---- Ranges

static Span axis_span(Stager *stager, const Object *range, uint32_t axis) {
    Integer bounds[BOUND_COUNT];
    for (uint32_t i = 0; i < BOUND_COUNT; i++)
        bounds[i] = constant_integer(stager, range->items.items[axis * BOUND_COUNT + i],
                                     "the bound of a range that is unrolled");
    Integer count = count_steps(bounds[BOUND_START], bounds[BOUND_STOP], bounds[BOUND_STEP]);
    Span span = {bounds[BOUND_START], bounds[BOUND_STEP], count};
    if (range->range.is_reversed)
        return (Span){span.first + (count - 1) * span.step, -span.step, count};
    return span;
}

Integer range_length(Stager *stager, const Object *range) {
    Integer length = 1, limit = (Integer)1 << 63;
    for (uint32_t axis = 0; axis < range->items.count / BOUND_COUNT; axis++) {
        Integer count = axis_span(stager, range, axis).count;
        length = MIN(length, limit) * MIN(count, limit);
    }
    return length;
}

Object *range_index(Stager *stager, const Object *range, Objects indices) {
    Object *placed[AJ_MAX_RANK];
    for (uint32_t i = 0; i < indices.count; i++)
        placed[i] = indices.items[range->range.places ? range->range.places[i] : i];
    indices.items = placed;
    if (range->range.form == RANGE_GROUPED)
        return matrix_object(stager, (Shape){1, (int)indices.count, 1}, indices);
    return indices.count == 1 ? indices.items[0] : compound_object(stager, KIND_TUPLE, indices);
}

Object *range_item(Stager *stager, const Object *range, Integer position) {
    Object *indices[AJ_MAX_RANK];
    uint32_t axes = range->items.count / BOUND_COUNT;
    for (uint32_t axis = axes; axis--;) {
        Span span = axis_span(stager, range, axis);
        indices[axis] =
            integer_object(stager, span.first + position % MAX(span.count, 1) * span.step);
        position /= MAX(span.count, 1);
    }
    return range_index(stager, range, (Objects){indices, axes, 0});
}

Objects iterate_object(Stager *stager, Object *object) {
    if (object->kind == KIND_FOREIGN)
        return ask_items(stager, object);
    if (object->kind == KIND_DICT)
        return object->keys->keys;
    if (is_sequence(object) || shape_of(object).rank == 1)
        return object->items;
    Objects items = {0};
    if (object->kind == KIND_STRING) {
        for (const char *start = object->text, *end = start; *start; start = end) {
            while ((*++end & 0xC0) == 0x80)
                continue;
            Object *letter =
                string_object(stager, arena_string(stager->arena, start, (size_t)(end - start)));
            PUSH(stager->arena, &items, letter);
        }
        return items;
    }
    if (object->kind == KIND_ARRAY)
        reject(stager, "an array cannot be unpacked or unrolled; loop over it with 'for i in x'");
    if (is_tile(object))
        reject(stager, "cannot iterate over a tile; reduce it with .sum(), .max() or .min(), or "
                       "store it in an array");
    if (object->kind != KIND_RANGE && object->kind != KIND_MATRIX)
        reject(stager, "cannot iterate over %s", describe_object(stager, object));
    bool is_range = object->kind == KIND_RANGE;
    Integer count = is_range ? range_length(stager, object) : object->matrix.shape.rows;
    spend_steps(stager, count);
    for (Integer i = 0; i < count; i++) {
        Object *item = is_range ? range_item(stager, object, i)
                                : index_matrix(stager, object, integer_object(stager, i));
        PUSH(stager->arena, &items, item);
    }
    return items;
}
