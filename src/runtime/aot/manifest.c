// All of a manifest but its entry points.

#include "runtime/aot/manifest.h"

#include <string.h>

static void write_names(Json *json, const char *key, Needs needs) {
    json_begin(json, key, JSON_ROW);
    for (uint32_t i = 0; i < needs.count; i++)
        json_string(json, NULL, needs.items[i].name);
    json_end(json);
}

static void write_module(Json *json, const Manifest *manifest) {
    const Binary *binary = manifest->binary;
    json_string(json, "target", manifest->platform->name);
    json_begin(json, "module", JSON_OBJECT);
    json_number(json, "size", (int64_t)binary->bytes.size);
    json_string(json, "blake2b", spell_digest(json->text->arena, digest_bytes(binary->bytes)));
    json_end(json);

    write_names(json, "features", binary->features);
    write_names(json, "extensions", binary->extensions);
    json_begin(json, "limits", JSON_OBJECT);
    for (uint32_t i = 0; i < binary->limits.count; i++)
        json_number(json, binary->limits.items[i].name, (int64_t)binary->limits.items[i].least);
    json_end(json);
}

// ---- Arguments and buffers

static void write_shape(Json *json, const int64_t *extents, uint32_t rank) {
    json_begin(json, "shape", JSON_ROW);
    for (uint32_t axis = 0; axis < rank; axis++) {
        if (extents[axis] == AJ_ANY)
            json_null(json, NULL);
        else
            json_number(json, NULL, extents[axis]);
    }
    json_end(json);
}

static void write_argument(Json *json, const aj_parameter *parameter, Binding binding) {
    json_begin(json, NULL, JSON_RECORD);
    json_string(json, "name", parameter->name);
    if (binding.kind == BINDING_ARRAY) {
        bool is_result = parameter->kind == AJ_PARAMETER_RESULT;
        json_string(json, "kind", argument_kinds[is_result ? parameter->kind : AJ_PARAMETER_ARRAY]);
        json_number(json, "buffer", binding.index);
    } else if (binding.kind == BINDING_SCALARS) {
        json_string(json, "kind", argument_kinds[AJ_PARAMETER_VALUE]);
        json_string(json, "type", type_name(parameter->type));
        write_shape(json, parameter->element_shape, (uint32_t)parameter->element_rank);
    } else {
        json_string(json, "kind", argument_kinds[AJ_PARAMETER_TEMPLATE]);
        json_string(json, "type", type_name(binding.type));
        json_string(json, "value", spell_constant(json->text->arena, binding.type, binding.bits));
    }
    json_end(json);
}

// For an array with 32-bit offsets. Those of a packed format count channels, not its words.
static int64_t most_elements(const Target *target, TexelFormat format) {
    int64_t most = INT32_MAX - OFFSET_MARGIN;
    int64_t channels = format_table[format].channels;
    if (format && target->most_texels)
        most = MIN(most, target->most_texels * channels);
    return format_is_packed(format) ? most / channels : most;
}

// A narrow element may be reached through the word around it, or as part of its texel.
static void write_buffer(Json *json, const Target *target, const char *role, const Array *array) {
    enum { WORD_SIZE = 4 };
    Type type = array->format ? format_table[array->format].raw : array->type;
    json_begin(json, NULL, JSON_RECORD);
    json_string(json, "name", array->name);
    json_string(json, "role", role);
    if (!strcmp(role, "gradient") || !strcmp(role, "dual"))
        json_number(json, "of", array->source);
    json_string(json, "type", type_name(type));
    write_shape(json, array->extents, array->rank - format_is_packed(array->format));
    if (array->format)
        json_string(json, "format", format_table[array->format].name);
    json_number(json, "alignment",
                MAX(array->format ? texel_size(array->format) : type_size(type), WORD_SIZE));
    if (!array->large)
        json_number(json, "most_elements", most_elements(target, array->format));
    json_end(json);
}

static void write_buffers(Json *json, const Manifest *manifest) {
    const Kernel *kernel = manifest->variant->kernel;
    const Script *script = manifest->script;
    const Target *target = &manifest->platform->target;
    json_begin(json, "buffers", JSON_LIST);
    for (uint32_t i = 0; i < kernel->arrays.count; i++) {
        Array array = kernel->arrays.items[i];
        if (array.role == ARRAY_LOG)
            array.extents[0] = LOG_WORDS;
        if (array.role == ARRAY_SAVED)
            array.large = type_in(AJ_I64, target->types);
        write_buffer(json, target, role_names[is_in_frame(kernel, i) ? ARRAY_SHARED : array.role],
                     &array);
    }
    for (uint32_t i = 0; i < script->snapshots.count; i++) {
        Array array = kernel->arrays.items[script->snapshots.items[i]];
        array.name = arena_format(json->text->arena, ".snapshot.%u", i);
        write_buffer(json, target, role_names[ARRAY_SHARED], &array);
    }
    bool spills = false;
    for (uint32_t i = 0; i < script->tasks.count; i++)
        spills = spills || manifest->binary->entries[i].spill.size;
    if (spills)
        write_buffer(json, target, SPILL_ROLE,
                     &(Array){.name = ".spill", .type = AJ_U64, .rank = 1, .extents = {AJ_ANY}});
    json_end(json);
}

// ---- Steps

static void write_steps(Json *json, const char *key, Directives steps, JsonForm form) {
    json_begin(json, key, form);
    for (uint32_t i = 0; i < steps.count; i++) {
        const Directive *step = &steps.items[i];
        if (step->waits) {
            json_begin(json, NULL, JSON_RECORD);
            json_string(json, "do", "barrier");
            json_end(json);
        }
        json_begin(json, NULL, JSON_RECORD);
        json_string(json, "do",
                    step->action == ACTION_RUN    ? "run"
                    : step->action == ACTION_COPY ? "copy"
                                                  : "zero");
        json_number(json, step->action == ACTION_RUN ? "entry_point" : "buffer", step->subject);
        if (step->action == ACTION_COPY)
            json_number(json, "from", step->source);
        if (step->before_retry.count)
            write_steps(json, "before_retry", step->before_retry, JSON_ROW);
        json_end(json);
    }
    json_end(json);
}

// ---- What the user is told

static void write_message(Json *json, const Message *message) {
    json_begin(json, NULL, JSON_RECORD);
    json_string(json, "kind", message_kinds[message->kind]);
    write_place(json, message->location);
    json_begin(json, "pieces", JSON_ROW);
    for (uint32_t i = 0; i < message->pieces.count; i++) {
        const Piece *piece = &message->pieces.items[i];
        json_begin(json, NULL, JSON_RECORD);
        json_string(json, "text", piece->text ? piece->text : "");
        if (piece->type)
            json_string(json, "type", type_name(piece->type));
        if (piece->type && piece->format)
            json_string(json, "format", piece->format);
        json_end(json);
    }
    json_end(json);
    json_end(json);
}

static void write_hazards(Json *json, HazardList hazards) {
    Map seen = {0};
    json_begin(json, "hazards", JSON_LIST);
    for (uint32_t i = 0; i < hazards.count; i++) {
        const Hazard *hazard = &hazards.items[i];
        const Location *read = user_location(hazard->location);
        const char *key = arena_format(json->text->arena, "%u %u %s", read ? read->offset : 0,
                                       hazard->write_line, hazard->name);
        if (map_insert(json->text->arena, &seen, key, strlen(key))->number++)
            continue;
        json_begin(json, NULL, JSON_RECORD);
        json_string(json, "array", hazard->name);
        write_place(json, read);
        json_number(json, "write_line", hazard->write_line);
        json_end(json);
    }
    json_end(json);
}

// It is of what a reader will find, so all before it is read back.
static void write_digest(Json *json) {
    Arena *arena = json->text->arena;
    Bytes rest = string_bytes(arena_format(arena, "%s}", text_string(json->text)));
    json_string(json, "digest", digest_of_manifest(arena, json_parse(arena, "the manifest", rest)));
}

void write_manifest(Text *text, const Manifest *manifest) {
    const Variant *variant = manifest->variant;
    const Signature *signature = variant->owner->signature;
    const Script *script = manifest->script;
    Json *json = &(Json){.text = text};
    json_begin(json, NULL, JSON_OBJECT);
    json_string(json, "format", MANIFEST_FORMAT);
    uint32_t version = FIRST_VERSION;
    for (uint32_t i = 0; i < script->tasks.count; i++)
        version = script->tasks.items[i].cooperates ? VERSION_OF_WHOLE_GROUPS : version;
    json_number(json, "version", version);
    json_string(json, "compiler", "adjoin " AJ_VERSION);
    json_string(json, "kernel", signature->name);
    write_module(json, manifest);
    json_boolean(json, "checks", manifest->checks);
    json_boolean(json, "forward_mode", variant->kernel->carries_tangents);
    json_begin(json, "assumes", JSON_ROW);
    json_string(json, NULL, "row_major");
    json_string(json, NULL, "no_overlap");
    json_end(json);

    json_begin(json, "arguments", JSON_LIST);
    for (uint32_t i = 0; i < signature->parameters.count; i++)
        write_argument(json, &signature->parameters.items[i].description, variant->bindings[i]);
    json_end(json);
    write_buffers(json, manifest);
    bool draws =
        variant->executables[FORWARD].drawing || variant->executables[BARE_GRADIENT].drawing;
    json_number(json, "keys", draws ? variant->tasks.count : 0);
    write_steps(json, "forward", script->forward, JSON_LIST);
    if (manifest->has_gradient) {
        write_steps(json, "gradient", script->gradient, JSON_LIST);
        write_hazards(json, variant->hazards.list);
    }

    json_begin(json, "entry_points", JSON_LIST);
    for (uint32_t i = 0; i < script->tasks.count; i++)
        write_entry_point(json, manifest, i);
    json_end(json);
    json_begin(json, "messages", JSON_LIST);
    for (uint32_t i = 0; i < variant->kernel->messages.count; i++)
        write_message(json, &variant->kernel->messages.items[i]);
    json_end(json);
    write_digest(json);
    json_end(json);
    text_add(text, "\n");
}
