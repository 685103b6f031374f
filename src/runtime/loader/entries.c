// Makes a task of a manifest's entry point. What it accepts is safe for the host to run: no index
// that the runtime will follow is left unchecked.

#include <stdlib.h>
#include <string.h>

#include "ir/build.h"
#include "runtime/aot/manifest.h"
#include "runtime/loader/conventions.h"

enum { MOST_LANES = 1024, MOST_STATUS_WORDS = 1 << 22, MOST_BLOCK_BYTES = 1 << 24 };

typedef struct Reader {
    Variant *variant;
    Loaded *loaded;
    Purpose purpose;
    const JsonNode *node;
    Task *task;
    Builder shape, body;
    Values values; // of the shape, as the manifest numbers them
    uint32_t axes;
    Map positions; // from a buffer's number to one more than its place in Task.buffers
} Reader;

static uint32_t read_u32(const JsonNode *object, const char *key, int64_t least, int64_t most) {
    return (uint32_t)json_integer(json_get(object, key), least, most);
}

const Location *read_place(Arena *arena, const JsonNode *object) {
    if (!json_find(object, "file"))
        return NULL;
    return location_without_text(arena, json_text(json_get(object, "file")),
                                 read_u32(object, "line", 1, INT32_MAX),
                                 read_u32(object, "column", 1, INT32_MAX));
}

Type read_type(const JsonNode *object, Types allowed) {
    const char *names[TYPE_COUNT] = {0};
    for (Type type = 0; type < (Type)TYPE_COUNT; type++)
        names[type] = type_in(type, allowed) ? type_name(type) : NULL;
    return json_choice(json_get(object, "type"), names, TYPE_COUNT);
}

// ---- Buffers

static LoadedBuffer *find_buffer(const Loaded *loaded, const JsonNode *number) {
    return &loaded->buffers.items[json_index(number, loaded->buffers.count, "buffers")];
}

uint32_t read_shared_array(Variant *variant, const JsonNode *number) {
    const Loaded *loaded = loaded_of(variant->owner);
    const LoadedBuffer *buffer = find_buffer(loaded, number);
    if (buffer->array.role != ARRAY_SHARED)
        json_reject(number, "names a buffer that is not shared");
    return variant->buffer_arrays[buffer - loaded->buffers.items];
}

// The model is read first, so `uses` is complete before it vouches for any other variant's arrays.
static uint32_t use_buffer(const Reader *reader, LoadedBuffer *buffer, unsigned traits) {
    buffer->uses[reader->purpose] |= MEMORY | traits;
    return reader->variant->buffer_arrays[buffer - reader->loaded->buffers.items];
}

// Its type is that of memory, even for a formatted array, so no device takes it for texels.
static Value array_leaf(Reader *reader, LoadedBuffer *buffer, unsigned traits) {
    return ir_leaf(&reader->body, (Instruction){.op = OP_ARRAY,
                                                .type = buffer->array.type,
                                                .bits = use_buffer(reader, buffer, traits)});
}

// An exchange promises nothing of a cell: it may be read, and may or may not be changed.
static void touch_buffers(Reader *reader, const char *key, unsigned trait) {
    JsonNodes numbers = json_items(json_get(reader->node, key));
    Builder *body = &reader->body;
    for (uint32_t i = 0; i < numbers.count; i++) {
        LoadedBuffer *buffer = find_buffer(reader->loaded, &numbers.items[i]);
        if (buffer->array.role >= ARRAY_STATUS)
            continue;
        Value memory = array_leaf(reader, buffer, trait);
        Value indices[AJ_MAX_RANK];
        Access access = {memory,
                         .indices = {indices, ir_array_of(body->function, memory)->rank, 0}};
        for (uint32_t axis = 0; axis < access.indices.count; axis++)
            indices[axis] = ir_unknown(body, AJ_I64);
        if (trait == WRITES)
            access.value = ir_unknown(body, buffer->array.type);
        ir_memory_op(body, trait == WRITES ? OP_ATOMIC_EXCHANGE : OP_LOAD, access);
    }
}

// ---- Leaves

static Value argument_leaf(const Reader *reader, Builder *builder, const JsonNode *node,
                           Type type) {
    const JsonNode *number = json_get(node, "argument");
    uint32_t index = json_index(number, reader->loaded->signature.passed, "arguments");
    const aj_parameter *parameter = &reader->loaded->signature.parameters.items[index].description;
    if (parameter->kind != AJ_PARAMETER_VALUE)
        json_reject(number, "names an argument that is not a value");
    uint32_t scalar = reader->variant->bindings[index].index +
                      json_index(json_get(node, "part"), count_parts(parameter), "parts");
    return ir_leaf(builder, (Instruction){.op = OP_SCALAR, .type = type, .bits = scalar});
}

static Value extent_leaf(const Reader *reader, Builder *builder, const JsonNode *node, Type type) {
    const JsonNode *number = json_get(node, "buffer");
    LoadedBuffer *buffer = find_buffer(reader->loaded, number);
    uint32_t axis = json_index(json_get(node, "axis"), buffer->array.rank, "axes");
    if (buffer->parameter == NO_ARRAY ||
        reader->loaded->signature.parameters.items[buffer->parameter].description.kind !=
            AJ_PARAMETER_ARRAY)
        json_reject(number, "names a buffer whose extents are not the host's to choose");
    return ir_leaf(builder, (Instruction){.op = OP_EXTENT,
                                          .type = type,
                                          .index = use_buffer(reader, buffer, 0),
                                          .axis = axis});
}

static Value hidden_leaf(Reader *reader, const JsonNode *node, ScalarRole role, Type type) {
    Scalar scalar = {hidden_fields[role].name, role, .type = type};
    const char *key = hidden_fields[role].part;
    if (role == SCALAR_RANDOM) {
        uint32_t keys = read_u32(reader->loaded->root, "keys", 0, INT32_MAX);
        scalar.source = 1 + json_index(json_get(node, "key"), keys, "keys");
        scalar.part = json_index(json_get(node, key), 2, "parts");
    } else if (role == SCALAR_TRIPS) {
        scalar.part = json_index(json_get(node, key), reader->axes, "axes");
    } else if (role == SCALAR_CAPACITY) {
        scalar.part = json_index(json_get(node, key), reader->task->streams.count, "streams");
    }
    return ir_scalar(&reader->body, kernel_add_scalar(reader->variant->kernel, scalar));
}

// ---- The size

static Value earlier_value(const Reader *reader, const JsonNode *number) {
    return reader->values.items[json_index(number, reader->values.count, "earlier values")];
}

static Value read_constant(Builder *shape, const JsonNode *node, Type type) {
    const JsonNode *bits = json_get(node, "bits");
    const char *digits = strncmp(json_text(bits), "0x", 2) ? "" : bits->text + 2;
    Bits value = strtoull(digits, NULL, 16);
    if (!*digits || strlen(digits) > 16 || digits[strspn(digits, "0123456789abcdefABCDEF")] ||
        value >> (type_width(type) - 1) > 1)
        json_reject(bits, "must be those of the type %s, as in \"0x1\"", type_name(type));
    return ir_constant(shape, type, value);
}

// The host makes this load, in memory of its own, so no index may leave the buffer.
static Value read_load(Reader *reader, const JsonNode *node, Type type, Value index) {
    Builder *shape = &reader->shape;
    uint32_t array = read_shared_array(reader->variant, json_get(node, "buffer"));
    const Array *shared = &reader->variant->kernel->arrays.items[array];
    if (type_size(type) != type_size(shared->type))
        json_reject(json_get(node, "type"), "is not that of the buffer");
    index = ir_with(shape, OP_MIN, ir_cast(shape, AJ_U64, index), shared->extents[0] - 1);
    return ir_load(shape,
                   ir_leaf(shape, (Instruction){.op = OP_ARRAY, .type = type, .bits = array}),
                   VALUES(index));
}

static bool suits_op(const Function *shape, Op op, Type type, Values operands) {
    Form form = op_table[op].form;
    if (operands.count !=
        (form == FORM_SELECT ? 3 : 1U + (form == FORM_BINARY || form == FORM_COMPARE)))
        return false;
    if (form == FORM_CONVERT || form == FORM_LOAD)
        return true;
    Type common = ir_type(shape, LAST(operands));
    for (uint32_t i = 0; i < operands.count; i++)
        if (ir_type(shape, operands.items[i]) != (form == FORM_SELECT && !i ? AJ_U1 : common))
            return false;
    return type_in(common, op_table[op].types) && type == (form == FORM_COMPARE ? AJ_U1 : common);
}

static Value read_value(Reader *reader, const JsonNode *node) {
    Builder *shape = &reader->shape;
    const JsonNode *name = json_get(node, "op");
    Type type = read_type(node, LOGICAL);
    if (!strcmp(json_text(name), "argument"))
        return argument_leaf(reader, shape, node, type);
    if (!strcmp(name->text, "extent"))
        return extent_leaf(reader, shape, node, type);
    Op op = json_choice(name, value_op_names, OP_COUNT);
    if (op == OP_CONSTANT)
        return read_constant(shape, node, type);
    const JsonNode *of = json_get(node, "of");
    Values operands = {0};
    for (uint32_t i = 0; i < json_items(of).count; i++)
        PUSH(shape->function->arena, &operands, earlier_value(reader, &of->items.items[i]));
    if (!suits_op(shape->function, op, type, operands))
        json_reject(of, "has operands whose number or types do not suit '%s'", name->text);
    if (op == OP_LOAD)
        return read_load(reader, node, type, operands.items[0]);
    return ir_append(shape, (Instruction){.op = op, .type = type, .operands = operands});
}

static void read_size(Reader *reader) {
    Arena *arena = &reader->variant->arena;
    Task *task = reader->task;
    JsonNodes values = json_items(json_get(reader->node, "values"));
    reader->values.items = NEW_ARRAY(arena, Value, values.count);
    for (uint32_t i = 0; i < values.count; i++, reader->values.count++)
        reader->values.items[i] = read_value(reader, &values.items[i]);

    const JsonNode *trips = json_get(reader->node, "trips");
    reader->axes = json_items(trips).count;
    if (reader->axes > AJ_MAX_RANK)
        json_reject(trips, "has more than %d axes", AJ_MAX_RANK);
    Values yields = {0};
    for (uint32_t axis = 0; axis < reader->axes; axis++) {
        PUSH(arena, &yields, earlier_value(reader, &trips->items.items[axis]));
        ir_argument(&reader->body, ir_type(task->shape, LAST(yields)));
    }

    JsonNodes streams = json_items(json_get(reader->node, "streams"));
    for (uint32_t i = 0; i < streams.count; i++) {
        const JsonNode *node = &streams.items[i];
        Stream stream = {read_place(arena, node), read_u32(node, "words", 0, INT32_MAX),
                         .measured = json_find(node, "measured") != NULL};
        if (stream.measured)
            read_u32(node, "measured", STATUS_DEPTHS + i, STATUS_DEPTHS + i);
        if (stream.measured && task->status.size < STATUS_DEPTHS + streams.count)
            json_reject(node, "has one that is measured, and the status has no word for each");
        PUSH(arena, &task->streams, stream);
        PUSH(arena, &yields,
             stream.measured ? ir_integer(&reader->shape, AJ_U32, 0)
                             : earlier_value(reader, json_get(node, "depth")));
    }
    ir_return(&reader->shape, yields);
}

static StatusLayout read_status(const JsonNode *node, uint32_t messages) {
    if (!node)
        return (StatusLayout){0};
    read_u32(node, "fault", STATUS_FAULT, STATUS_FAULT);
    read_u32(node, "logged", STATUS_LOGGED, STATUS_LOGGED);
    StatusLayout status = {.size = read_u32(node, "words", STATUS_DEPTHS, MOST_STATUS_WORDS)};
    status.warnings = read_u32(node, "warnings", 0, status.size);
    status.values = status.warnings + read_u32(node, "warning_count", 0,
                                               MIN(messages, status.size - status.warnings));
    read_u32(node, "fault_values", status.values, status.values);
    return status;
}

// ---- Arguments

// A buffer's place in Task.buffers, which is by the order of the fields that locate them.
static uint32_t place_buffer(Reader *reader, const JsonNode *number, bool may_add) {
    Arena *arena = &reader->variant->arena;
    LoadedBuffer *buffer = find_buffer(reader->loaded, number);
    if (buffer->is_spill)
        return SPILL_BUFFER;
    Word *position = map_insert(arena, &reader->positions, (const void *)&buffer, sizeof(void *));
    if (!position->number) {
        if (!may_add)
            json_reject(number, "names a buffer that no field locates");
        PUSH(arena, &reader->task->buffers, array_leaf(reader, buffer, 0));
        position->number = reader->task->buffers.count;
    }
    return (uint32_t)position->number - 1;
}

// NO_VALUE if the field holds something that is not an input.
static Value read_input(Reader *reader, const JsonNode *node, const char *holds, Type type) {
    for (ScalarRole role = SCALAR_RANDOM; role < COUNT_OF(hidden_fields); role++)
        if (!strcmp(holds, hidden_fields[role].name))
            return hidden_leaf(reader, node, role, type);
    return !strcmp(holds, "argument") ? argument_leaf(reader, &reader->body, node, type)
           : !strcmp(holds, "extent") ? extent_leaf(reader, &reader->body, node, type)
                                      : NO_VALUE;
}

// One, if the member is absent.
static uint32_t read_power_of_two(const JsonNode *object, const char *key) {
    uint32_t number = json_find(object, key) ? read_u32(object, key, 1, 128) : 1;
    if (number & (number - 1))
        json_reject(json_get(object, key), "must be a power of two");
    return number;
}

static Field read_field(Reader *reader, const JsonNode *node, uint32_t block_size) {
    Field field = {HOLDS_INPUT, .size = read_u32(node, "size", 4, 8),
                   .offset = read_u32(node, "offset", 0, block_size),
                   .multiple = read_power_of_two(node, "multiple")};
    if (field.size % 4 || field.offset + field.size > block_size)
        json_reject(node, "has one that is not 4 or 8 bytes within its block");
    const JsonNode *holds = json_get(node, "holds");
    Value input = read_input(reader, node, json_text(holds), field.size == 8 ? AJ_U64 : AJ_U32);
    if (input) {
        field.index = reader->task->inputs.count;
        PUSH(&reader->variant->arena, &reader->task->inputs, input);
        return field;
    }
    field.content = json_choice(holds, content_names, CONTENT_NAMES);
    if (field.content == HOLDS_ADDRESS || field.content == HOLDS_ORIGIN)
        field.index = place_buffer(reader, json_get(node, "buffer"), true);
    if (field.content >= HOLDS_AXIS_START)
        field.index = json_index(json_get(node, "axis"), reader->axes, "axes");
    return field;
}

static Fields read_fields(Reader *reader, const JsonNode *block) {
    if (!block)
        return (Fields){0};
    Fields fields = {.size = read_u32(block, "size", 4, MOST_BLOCK_BYTES)};
    JsonNodes list = json_items(json_get(block, "fields"));
    for (uint32_t i = 0; i < list.count; i++)
        PUSH(&reader->variant->arena, &fields.list,
             read_field(reader, &list.items[i], fields.size));
    return fields;
}

static Entry read_arguments(Reader *reader) {
    const JsonNode *node = reader->node;
    Entry entry = {.name = json_text(json_get(node, "name")),
                   .pack = json_find(node, "pack") ? read_power_of_two(node, "pack") : 0,
                   .strides = json_truth(json_find(node, "strides"))};
    entry.parameter = read_fields(reader, json_get(node, "parameter"));
    entry.spill = read_fields(reader, json_find(node, "spill"));
    JsonNodes list = json_items(json_get(node, "bindings"));
    for (const JsonNode *bound = list.items; bound < list.items + list.count; bound++)
        PUSH(&reader->variant->arena, &entry.bindings,
             (BoundBuffer){read_u32(bound, "binding", 0, INT32_MAX),
                           place_buffer(reader, json_get(bound, "buffer"), false)});
    return entry;
}

void read_entry_point(Variant *variant, Purpose purpose, const JsonNode *node, Task *task,
                      void *entry) {
    Arena *arena = &variant->arena;
    *task =
        (Task){.location = read_place(arena, node),
               .shape = function_create(arena, variant->kernel),
               .body = function_create(arena, variant->kernel),
               .status = read_status(json_find(node, "status"), variant->kernel->messages.count),
               .lanes = read_u32(node, "group", 1, MOST_LANES),
               .cooperates = json_truth(json_find(node, "whole_groups"))};
    Reader reader = {variant,
                     loaded_of(variant->owner),
                     purpose,
                     node,
                     task,
                     builder_for(task->shape),
                     .body = builder_for(task->body)};
    read_size(&reader);
    touch_buffers(&reader, "reads", READS);
    touch_buffers(&reader, "writes", WRITES);
    Entry arguments = read_arguments(&reader);
    if (entry && reader.loaded->is_spirv)
        make_spirv_entry(arena, node, task, &arguments, entry);
    else if (entry)
        make_ptx_entry(arena, node, task, &arguments, entry);
}
