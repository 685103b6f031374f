// An entry point in a manifest: its size as arithmetic for the host, its arguments and its reports.

#include <inttypes.h>

#include "runtime/aot/manifest.h"

typedef struct Describer {
    Json *json;
    const Manifest *manifest;
    const Task *task;
    uint32_t position;
} Describer;

void write_place(Json *json, const Location *location) {
    location = user_location(location);
    if (!location)
        return;
    json_string(json, "file", location->source->name);
    json_number(json, "line", location_line(location));
    json_number(json, "column", location_column(location));
}

static _Noreturn void refuse(const Describer *describer, const char *what, Op op) {
    fail(describer->json->text->arena->environment, AJ_ERROR_DEVICE, describer->task->location,
         "%s on '%s', which a manifest cannot describe", what, op_table[op].name);
}

// ---- Leaves

static void write_hidden_scalar(const Describer *describer, const char *key, const Scalar *scalar) {
    Json *json = describer->json;
    json_string(json, key, hidden_fields[scalar->role].name);
    if (scalar->role == SCALAR_RANDOM)
        json_number(json, "key",
                    describer->manifest->script->details.items[describer->position].origin);
    if (hidden_fields[scalar->role].part)
        json_number(json, hidden_fields[scalar->role].part, scalar->part);
}

// Names a value that the host knows, under `key`.
static void write_leaf(const Describer *describer, const char *key, const Instruction *leaf) {
    Json *json = describer->json;
    if (leaf->op == OP_EXTENT) {
        json_string(json, key, "extent");
        json_number(json, "buffer", leaf->index);
        json_number(json, "axis", leaf->axis);
        return;
    }
    if (leaf->op != OP_SCALAR)
        refuse(describer, "this task depends", leaf->op);
    const Scalar *scalar = &describer->task->body->kernel->scalars.items[leaf->index];
    if (scalar->role != SCALAR_ARGUMENT) {
        write_hidden_scalar(describer, key, scalar);
        return;
    }
    json_string(json, key, "argument");
    json_number(json, "argument", scalar->source);
    json_number(json, "part", scalar->part);
}

// ---- The size

static void write_value(const Describer *describer, const Instruction *value,
                        const uint32_t *positions) {
    Json *json = describer->json;
    if (!type_in(value->type, LOGICAL) || (value->region && !value_op_names[value->op]))
        refuse(describer, "the size of this loop depends", value->op);
    json_begin(json, NULL, JSON_RECORD);
    if (value_op_names[value->op])
        json_string(json, "op", value_op_names[value->op]);
    else
        write_leaf(describer, "op", value);
    json_string(json, "type", type_name(value->type));
    if (value->op == OP_CONSTANT)
        json_string(json, "bits", arena_format(json->text->arena, "0x%" PRIx64, value->bits));
    if (value->op == OP_LOAD)
        json_number(json, "buffer", ir_at(describer->task->shape, value->operands.items[0])->index);
    if (value->operands.count) {
        json_begin(json, "of", JSON_ROW);
        for (uint32_t i = value->op == OP_LOAD; i < value->operands.count; i++)
            json_number(json, NULL, positions[value->operands.items[i]]);
        json_end(json);
    }
    json_end(json);
}

// Writes what the trips and the known depths need of the shape. Returns each value's position.
static const uint32_t *write_values(const Describer *describer) {
    Json *json = describer->json;
    const Task *task = describer->task;
    const Function *shape = task->shape;
    uint32_t axes = task->body->body.arguments.count;
    uint32_t *positions = NEW_ARRAY(json->text->arena, uint32_t, shape->values.count);
    bool *is_needed = NEW_ARRAY(json->text->arena, bool, shape->values.count);
    for (uint32_t i = 0; i < axes + task->streams.count; i++)
        is_needed[shape->body.yields.items[i]] |=
            i < axes || !task->streams.items[i - axes].measured;
    for (Value value = shape->values.count; value-- > 1;)
        for (uint32_t i = ir_op(shape, value) == OP_LOAD;
             is_needed[value] && i < ir_at(shape, value)->operands.count; i++)
            is_needed[ir_operand(shape, value, i)] = true;

    json_begin(json, "values", JSON_LIST);
    uint32_t count = 0;
    for (Value value = 1; value < shape->values.count; value++) {
        if (!is_needed[value])
            continue;
        write_value(describer, ir_at(shape, value), positions);
        positions[value] = count++;
    }
    json_end(json);
    return positions;
}

static void write_size(const Describer *describer) {
    Json *json = describer->json;
    const Task *task = describer->task;
    const uint32_t *positions = write_values(describer);
    const Value *yields = task->shape->body.yields.items;
    uint32_t axes = task->body->body.arguments.count;
    json_begin(json, "trips", JSON_ROW);
    for (uint32_t axis = 0; axis < axes; axis++)
        json_number(json, NULL, positions[yields[axis]]);
    json_end(json);

    json_begin(json, "streams", JSON_LIST);
    for (uint32_t i = 0; i < task->streams.count; i++) {
        const Stream *stream = &task->streams.items[i];
        json_begin(json, NULL, JSON_RECORD);
        json_number(json, "words", stream->words);
        if (stream->measured)
            json_number(json, "measured", STATUS_DEPTHS + i);
        else
            json_number(json, "depth", positions[yields[axes + i]]);
        write_place(json, stream->location);
        json_end(json);
    }
    json_end(json);
}

// ---- Arguments

static uint32_t buffer_number(const Describer *describer, uint32_t index) {
    const Task *task = describer->task;
    if (index == SPILL_BUFFER)
        return task->body->kernel->arrays.count + describer->manifest->script->snapshots.count;
    return ir_at(task->body, task->buffers.items[index])->index;
}

static void write_field(const Describer *describer, Field field) {
    Json *json = describer->json;
    const Task *task = describer->task;
    json_begin(json, NULL, JSON_RECORD);
    json_number(json, "offset", field.offset);
    json_number(json, "size", field.size);
    if (field.content == HOLDS_INPUT)
        write_leaf(describer, "holds", ir_at(task->body, task->inputs.items[field.index]));
    else
        json_string(json, "holds", content_names[field.content]);
    if (field.content == HOLDS_ADDRESS || field.content == HOLDS_ORIGIN)
        json_number(json, "buffer", buffer_number(describer, field.index));
    if (field.content >= HOLDS_AXIS_START)
        json_number(json, "axis", field.index);
    if (field.multiple > 1)
        json_number(json, "multiple", field.multiple);
    json_end(json);
}

static void write_fields(const Describer *describer, const char *key, const Fields *fields) {
    Json *json = describer->json;
    if (!fields->size)
        return;
    json_begin(json, key, JSON_OBJECT);
    json_number(json, "size", fields->size);
    json_begin(json, "fields", JSON_LIST);
    for (uint32_t i = 0; i < fields->list.count; i++)
        write_field(describer, fields->list.items[i]);
    json_end(json);
    json_end(json);
}

static void write_arguments(const Describer *describer, const Entry *entry) {
    Json *json = describer->json;
    write_fields(describer, "parameter", &entry->parameter);
    write_fields(describer, "spill", &entry->spill);
    json_begin(json, "bindings", JSON_LIST);
    for (uint32_t i = 0; i < entry->bindings.count; i++) {
        json_begin(json, NULL, JSON_RECORD);
        json_number(json, "binding", entry->bindings.items[i].binding);
        json_number(json, "buffer", buffer_number(describer, entry->bindings.items[i].index));
        json_end(json);
    }
    json_end(json);
}

// ---- The whole

static void write_buffers(Json *json, const char *key, ArrayList buffers) {
    json_begin(json, key, JSON_ROW);
    for (uint32_t i = 0; i < buffers.count; i++)
        json_number(json, NULL, buffers.items[i]);
    json_end(json);
}

static void write_status(Json *json, StatusLayout status) {
    if (!status.size)
        return;
    json_begin(json, "status", JSON_RECORD);
    json_number(json, "words", status.size);
    json_number(json, "fault", STATUS_FAULT);
    json_number(json, "fault_values", status.values);
    json_number(json, "logged", STATUS_LOGGED);
    json_number(json, "warnings", status.warnings);
    json_number(json, "warning_count", status.values - status.warnings);
    json_end(json);
}

void write_entry_point(Json *json, const Manifest *manifest, uint32_t task) {
    const Describer describer = {json, manifest, &manifest->script->tasks.items[task], task};
    const ScriptedTask *details = &manifest->script->details.items[task];
    const Entry *entry = &manifest->binary->entries[task];

    json_begin(json, NULL, JSON_OBJECT);
    json_string(json, "name", entry->name);
    write_place(json, describer.task->location);
    write_buffers(json, "reads", details->reads);
    write_buffers(json, "writes", details->writes);
    json_number(json, "group", describer.task->lanes);
    uint32_t most = task_prints(describer.task) ? PRINTING_BATCH : DISPATCH_LIMIT;
    bool cooperates = describer.task->cooperates;
    json_number(json, "most_count", most - (cooperates ? most % describer.task->lanes : 0));
    if (cooperates)
        json_boolean(json, "whole_groups", true);
    if (entry->pack)
        json_number(json, "pack", entry->pack);
    if (entry->strides)
        json_boolean(json, "strides", true);
    write_size(&describer);
    write_arguments(&describer, entry);
    write_status(json, describer.task->status);
    json_end(json);
}
