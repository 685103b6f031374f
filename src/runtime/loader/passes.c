// Makes a variant and its executables of a manifest's steps. Every device orders its commands by
// itself, so barriers come to nothing.

#include <string.h>

#include "base/format.h"
#include "runtime/aot/manifest.h"
#include "runtime/loader/loader.h"

// ---- What the user is told

static Piece read_piece(const JsonNode *node) {
    Piece piece = {.text = json_text(json_get(node, "text"))};
    if (json_find(node, "type"))
        piece.type = read_type(node, ALL_TYPES);
    const JsonNode *format = json_find(node, "format");
    if (format && !parse_format(piece.format = json_text(format), NUMBER_FORMATS).is_valid)
        json_reject(format, "cannot be \"%.100s\" for a number", piece.format);
    return piece;
}

static void read_messages(Kernel *kernel, const JsonNode *root) {
    JsonNodes list = json_items(json_get(root, "messages"));
    for (const JsonNode *node = list.items; node < list.items + list.count; node++) {
        Message message = {json_choice(json_get(node, "kind"), message_kinds, MESSAGE_KINDS),
                           .location = read_place(kernel->arena, node)};
        JsonNodes pieces = json_items(json_get(node, "pieces"));
        for (uint32_t i = 0; i < pieces.count; i++)
            PUSH(kernel->arena, &message.pieces, read_piece(&pieces.items[i]));
        kernel_add_message(kernel, message);
    }
}

static HazardList read_hazards(Arena *arena, const JsonNode *root) {
    HazardList hazards = {0};
    JsonNodes list = json_items(json_get(root, "hazards"));
    for (const JsonNode *node = list.items; node < list.items + list.count; node++)
        PUSH(arena, &hazards,
             (Hazard){.name = json_text(json_get(node, "array")),
                      .location = read_place(arena, node),
                      .write_line = json_integer(json_get(node, "write_line"), 0, UINT32_MAX)});
    return hazards;
}

// ---- Steps

typedef enum Deed { DO_BARRIER, DO_ZERO, DO_COPY, DO_RUN } Deed;

// Adds a step to `moves`, unless it is a barrier or a run.
static Deed read_step(Variant *variant, const JsonNode *node, Moves *moves, bool may_run) {
    static const char *const deeds[] = {"barrier", "zero", "copy", "run"};
    Deed deed = json_choice(json_get(node, "do"), deeds, COUNT_OF(deeds) - !may_run);
    if (deed != DO_ZERO && deed != DO_COPY)
        return deed;
    Move move = {read_shared_array(variant, json_get(node, "buffer")), NO_ARRAY};
    if (deed == DO_COPY) {
        move.source = read_shared_array(variant, json_get(node, "from"));
        const Array *target = &variant->kernel->arrays.items[move.target];
        const Array *source = &variant->kernel->arrays.items[move.source];
        if (target == source || target->type != source->type ||
            target->extents[0] != source->extents[0])
            json_reject(json_get(node, "from"), "must name another buffer of this type and shape");
    }
    PUSH(&variant->arena, moves, move);
    return deed;
}

// The profiler charges a gradient's task to the forward one that has its place in the source.
static uint32_t find_origin(const Variant *variant, const Location *place) {
    for (uint32_t i = 0; place && i < variant->tasks.count; i++) {
        const Location *other = variant->tasks.items[i].location;
        if (other && location_line(other) == location_line(place) &&
            location_column(other) == location_column(place))
            return i;
    }
    return 0;
}

// The most that the records of a task may take.
static uint64_t most_saved_bytes(const Loaded *loaded) {
    uint64_t most = loaded->prebuilt.most_bytes;
    for (uint32_t i = 0; i < loaded->buffers.count; i++)
        if (loaded->buffers.items[i].array.role == ARRAY_SAVED)
            most = MIN(most, loaded->buffers.items[i].most_elements * sizeof(uint32_t));
    return most;
}

// Each run is a place of its own. Moves after the last have no effect that lasts.
static void read_steps(Variant *variant, Purpose purpose, JsonNodes steps) {
    const Loaded *loaded = loaded_of(variant->owner);
    Arena *arena = &variant->arena;
    JsonNodes entries = json_items(json_get(loaded->root, "entry_points"));
    VECTOR(Step) extras = {0};
    Executable made = {.program = loaded->program, .most_saved = most_saved_bytes(loaded)};
    Step extra = {0};
    for (const JsonNode *node = steps.items; node < steps.items + steps.count; node++) {
        Deed deed = read_step(variant, node, &extra.before, true);
        if (deed == DO_ZERO && !extras.count && extra.before.count == 1)
            extra.before.count = 0; // a call's frame begins as zeros
        if (deed != DO_RUN)
            continue;
        JsonNodes again = json_items(json_find(node, "before_retry"));
        for (uint32_t i = 0; i < again.count; i++)
            read_step(variant, &again.items[i], &extra.before_retry, false);
        extra.index = json_index(json_get(node, "entry_point"), entries.count, "entry points");
        Task task;
        read_entry_point(variant, purpose, &entries.items[extra.index], &task, NULL);
        task.place = made.step_count++;
        extra.most_count = json_integer(json_get(&entries.items[extra.index], "most_count"),
                                        task.cooperates ? task.lanes : 1, INT64_MAX);
        PUSH(arena, &made.tasks, task);
        PUSH(arena, &extras, extra);
        extra = (Step){0};
    }
    Executable *executable = &variant->executables[purpose];
    *executable = made;
    place_steps(arena, executable);
    for (uint32_t i = 0; i < extras.count; i++) {
        Step *step = &executable->steps[i];
        step->index = extras.items[i].index;
        step->before = extras.items[i].before;
        step->before_retry = extras.items[i].before_retry;
        step->most_count = extras.items[i].most_count;
        step->origin = find_origin(variant, step->task->location);
    }
    executable->ready = true;
}

void read_pass(Variant *variant, Purpose purpose) {
    const Loaded *loaded = loaded_of(variant->owner);
    Environment *environment = variant->arena.environment;
    const JsonNode *steps = purpose == FORWARD ? json_get(loaded->root, "forward")
                                               : json_find(loaded->root, "gradient");
    if (purpose != FORWARD && purpose != BARE_GRADIENT)
        fail(
            environment, AJ_ERROR_GRADIENT, NULL,
            "the cells that %s() stores to must lose their gradients here, but a built module does "
            "not say which they are; write to an array that has no gradient",
            loaded->signature.name);
    if (!steps)
        fail(environment, AJ_ERROR_GRADIENT, NULL,
             "'%s' was built without a gradient; build it with --grad", loaded->prebuilt.name);
    check_loaded_pass(variant, purpose);
    if (purpose == BARE_GRADIENT)
        variant->hazards.list = read_hazards(&variant->arena, loaded->root);
    read_steps(variant, purpose, json_items(steps));
    if (purpose == FORWARD && !variant->executables[FORWARD].tasks.count)
        json_reject(steps, "runs no entry point");
}

// ---- Variants

static uint32_t array_for(Variant *variant, const LoadedBuffer *buffer) {
    const ArgumentKey *key =
        buffer->parameter == NO_ARRAY ? NULL : &variant->keys[buffer->parameter];
    if (key && key->binding == BINDING_ARRAY)
        return key->has[buffer->layer] ? variant_array(variant, buffer->parameter, buffer->layer)
                                       : NO_ARRAY;
    Array array = buffer->array;
    if (key) { // of a result that nobody receives
        array.role = ARRAY_SHARED;
        array.extents[0] = array.rank ? array.extents[0] : 1;
        for (; array.rank > 1; array.rank--)
            array.extents[0] *= array.extents[array.rank - 1];
        array.rank = 1;
        array.format = NO_FORMAT;
    }
    return kernel_add_array(variant->kernel, array);
}

void read_variant(aj_kernel *kernel, Variant **made) {
    const Loaded *loaded = loaded_of(kernel);
    Variant *variant = variant_declare(kernel, made);
    variant->buffer_arrays = NEW_ARRAY(&variant->arena, uint32_t, loaded->buffers.count);
    for (uint32_t i = 0; i < loaded->buffers.count; i++)
        variant->buffer_arrays[i] = array_for(variant, &loaded->buffers.items[i]);
    read_messages(variant->kernel, loaded->root);
    read_pass(variant, FORWARD);
    variant->tasks = variant->executables[FORWARD].tasks;

    bool *written = NEW_ARRAY(&variant->arena, bool, variant->kernel->arrays.count);
    for (uint32_t i = 0; i < loaded->buffers.count; i++)
        if (loaded->buffers.items[i].uses[FORWARD] & WRITES)
            written[variant->buffer_arrays[i]] = true;
    variant_finish(variant, written);
}

void read_model(aj_kernel *kernel) {
    Loaded *loaded = loaded_of(kernel);
    match_arguments(kernel, NULL, 0, true, false);
    for (uint32_t i = 0; i < loaded->signature.passed; i++)
        for (Layer layer = 0; layer < LAYER_COUNT; layer++)
            kernel->keys[i].has[layer] = loaded->layers[i][layer] != NO_ARRAY;
    read_variant(kernel, &loaded->model);
    if (json_find(loaded->root, "gradient"))
        read_pass(loaded->model, BARE_GRADIENT);

    // No launch of a loaded module has the purpose for which these are read.
    Arena *arena = &loaded->model->arena;
    JsonNodes nodes = json_items(json_get(loaded->root, "entry_points"));
    size_t size = loaded->is_spirv ? sizeof(EntryPoint) : sizeof(PtxEntry);
    char *entries = arena_allocate(arena, nodes.count, size);
    Task *tasks = NEW_ARRAY(arena, Task, nodes.count);
    for (uint32_t i = 0; i < nodes.count; i++)
        read_entry_point(loaded->model, TAPED_GRADIENT, &nodes.items[i], &tasks[i],
                         entries + i * size);
    loaded->prebuilt.tasks = (Tasks){tasks, nodes.count, nodes.count};
    loaded->prebuilt.entries = entries;
}
