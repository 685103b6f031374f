#include "runtime/recording/history.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/tape/tape.h"

GradientMap map_gradient(const View *values, const View *gradient) {
    uint64_t scale = type_size(gradient->type) / type_size(values->type);
    uint64_t shift = storage_origin(gradient->storage) + gradient->offset -
                     (storage_origin(values->storage) + values->offset) * scale;
    return (GradientMap){gradient->storage, shift, scale, gradient->type};
}

Cells gradient_cells(const GradientMap *map, Cells cells) {
    cells.start = cells.start * map->scale + map->shift;
    cells.run *= map->scale;
    for (uint32_t axis = 0; axis < cells.rank; axis++)
        cells.axes[axis].stride *= map->scale;
    return cells;
}

// ---- Lives

void history_create(aj_context *context, GradientMap gradient, History **made) {
    History *history = heap_allocate(&context->environment, sizeof(History));
    if (!history)
        unwind(&context->environment);
    *history = (History){.references = 1,
                         .arena.environment = &context->environment,
                         .store.arena = &history->arena,
                         .gradient = gradient};
    storage_retain(gradient.storage);
    *made = history;
}

void history_add(History *history, const Cells *cells) {
    cell_set_add(&history->store, &history->live, cells);
    cell_set_add(&history->store, &history->left, cells);
}

const CellsList *history_split(History *history, const Cells *cells, bool left) {
    history->parts.count = 0;
    cell_set_split(&history->store, &history->left, cells, left, &history->parts);
    return &history->parts;
}

History *history_retain(History *history) {
    if (history)
        history->references++;
    return history;
}

void history_drop(const History *history, Memory **memory) {
    Device *device = history->gradient.storage->device;
    if (*memory)
        device->kind->release(device, *memory);
    *memory = NULL;
}

void history_release(History *history) {
    if (!history || --history->references)
        return;
    history_drop(history, &history->adjoint);
    storage_release(history->gradient.storage);
    arena_release(&history->arena);
    free(history);
}

void history_set(Storage *storage, History *history) {
    History *former = storage->history;
    storage->history = history_retain(history);
    if (history) {
        history->storage = storage;
        recording_count(history->recording, 1);
    }
    if (former) {
        former->storage = NULL;
        recording_count(former->recording, -1);
        history_drop(former, &former->shadow);
        history_release(former);
    }
}

void history_spoil(History *history, const char *loss) {
    if (!history)
        return;
    recording_count(history->storage ? history->recording : NULL, -1);
    history_drop(history, &history->adjoint);
    history_drop(history, &history->shadow);
    history->recording = NULL;
    history->loss = loss;
}

void aj_array_detach(aj_array *array) { history_set(array->view.storage, NULL); }

void aj_set_detaching(aj_context *context, bool on) { context->detaching = on; }

// ---- Changes outside a recording

// Those that hold the present history keep it as it is, since they saw its values.
static History *break_chain(aj_context *context, Storage *storage, GradientMap gradient,
                            const char *loss) {
    History *history = storage->history;
    if (history && history->references == 1 && !history->recording && !strcmp(history->loss, loss))
        return history;
    CellsList left = {0};
    if (history)
        cell_set_list(&(CellStore){.arena = &context->scratch}, &history->left, &left);
    history_create(context, gradient, &history);
    history->loss = "was being written when memory ran out";
    history_set(storage, history);
    history_release(history);
    for (uint32_t i = 0; i < left.count; i++)
        history_add(history, &left.items[i]);
    history->loss = arena_format(&history->arena, "%s", loss);
    return history;
}

static void make_constant(Storage *storage, const CellsList *cells) {
    History *history = storage->history;
    for (uint32_t i = 0; history && i < cells->count; i++)
        cell_set_remove(&history->store, &history->left, &cells->items[i]);
    if (history && !history->left.root)
        history_set(storage, NULL);
}

static bool meets_history(const Storage *storage, const CellsList *cells) {
    for (uint32_t i = 0; storage->history && i < cells->count; i++)
        if (history_split(storage->history, &cells->items[i], true)->count)
            return true;
    return false;
}

static const View *gradient_of(const Call *call, uint32_t array) {
    uint32_t gradient = call->variant->kernel->arrays.items[array].gradient;
    return gradient == NO_ARRAY ? NULL : &call->views[gradient];
}

// A footprint that loads is evaluated on memory as the launch finds it, which only the first task
// does too. Otherwise each array that the task uses counts whole, and nothing is certain.
static Patches list_patches(Arena *arena, const Call *call, uint32_t task) {
    Footprint *footprint = variant_footprint(call->variant, task);
    Patches patches = {0};
    if (!call_evaluate(call, footprint) || !task) {
        footprint_patches(footprint, arena, &patches);
        return patches;
    }
    const Step *step = &call->variant->executables[FORWARD].steps[task];
    for (uint32_t i = 0; i < step->uses.count + step->writes.count; i++) {
        bool writes = i >= step->uses.count;
        Patch patch = {.array =
                           writes ? step->writes.items[i - step->uses.count] : step->uses.items[i],
                       .effect = writes ? EFFECT_STORE : EFFECT_LOAD};
        if (patch.array >= call->view_count)
            continue;
        for (const View *view = &call->views[patch.array]; patch.rank < view->rank; patch.rank++)
            patch.high[patch.rank] = view->shape[patch.rank] - 1;
        PUSH(arena, &patches, patch);
    }
    return patches;
}

// `derived` says whether the launch has read recorded values, which a task passes on to the next.
static void follow_task(aj_context *context, const Call *call, uint32_t task, bool *derived) {
    Arena *arena = &context->scratch;
    Patches patches = list_patches(arena, call, task);
    CellsList *cells = NEW_ARRAY(arena, CellsList, patches.count);
    for (uint32_t i = 0; i < patches.count; i++) {
        const Patch *patch = &patches.items[i];
        const View *view = &call->views[patch->array];
        cells_append_view(arena, &cells[i], view, patch);
        *derived |= effect_reads(patch->effect) && gradient_of(call, patch->array) &&
                    meets_history(view->storage, &cells[i]);
    }
    for (uint32_t i = 0; i < patches.count; i++) {
        const Patch *patch = &patches.items[i];
        const View *view = &call->views[patch->array], *gradient = gradient_of(call, patch->array);
        bool varies = *derived && gradient && patch->effect != EFFECT_CLEAR;
        if (patch->effect == EFFECT_LOAD || view->storage->is_borrowed)
            continue;
        if (!varies && patch->whole && !effect_reads(patch->effect)) {
            make_constant(view->storage, &cells[i]);
        } else if (varies || meets_history(view->storage, &cells[i])) {
            History *history = break_chain(
                context, view->storage,
                gradient ? map_gradient(view, gradient) : view->storage->history->gradient,
                arena_format(arena, "%s() wrote in a launch that was not recorded",
                             call->variant->kernel->name));
            for (uint32_t k = 0; varies && k < cells[i].count; k++)
                history_add(history, &cells[i].items[k]);
        }
    }
}

void refuse_replayed(aj_context *context, const char *name) {
    fail(&context->environment, AJ_ERROR_GRADIENT, NULL,
         "'%s' cannot both be used by a graph and carry a recording's derivative; destroy the "
         "graph, or detach the array before the graph records",
         name ? name : "an array");
}

// A backward pass puts back all that it writes.
static bool changes_last(const aj_context *context) {
    return !context->tape || !tape_is_unwinding(context->tape);
}

void history_before_launch(const Call *call) {
    const Variant *variant = call->variant;
    aj_context *context = variant->owner->module->context;
    bool has_history = false, writes_state = false;
    for (uint32_t i = 0; i < call->view_count && changes_last(context); i++) {
        const Array *array = &variant->kernel->arrays.items[i];
        Storage *storage = call->views[i].storage;
        has_history |= storage->history != NULL;
        if (context->device->graph && storage->history)
            refuse_replayed(context, array->name);
        if (array->role != ARRAY_ARGUMENT || !variant->written[array->source])
            continue;
        if (storage->reliances)
            settle_reliances(storage);
        if (context->detaching && !context->tape)
            history_set(storage, NULL);
        writes_state |= storage->history || array->gradient != NO_ARRAY;
    }
    if (!has_history || !writes_state || is_recording(context->tape) ||
        (context->detaching && !context->tape))
        return;
    bool derived = false;
    for (uint32_t task = 0; task < variant->tasks.count; task++)
        follow_task(context, call, task, &derived);
}

typedef struct HostAccess {
    const aj_array *array;
    const View *part;
    bool writes;
} HostAccess;

static void note_access(void *data) {
    const HostAccess *access = data;
    aj_context *context = access->array->context;
    if (access->writes && context->device->graph && access->part->storage->history)
        refuse_replayed(context, NULL);
    if (access->writes)
        settle_reliances(access->part->storage);
    if (is_recording(context->tape)) {
        recording_note_access(context->tape, access->array, access->writes);
    } else if (access->writes) {
        CellsList cells = {0};
        cells_append_view(&context->scratch, &cells, access->part, NULL);
        make_constant(access->part->storage, &cells);
    }
}

aj_status before_host_access(const aj_array *array, const View *part, bool writes) {
    aj_context *context = array->context;
    bool matters = part->storage->history || part->storage->reliances ||
                   is_recording(context->tape) || context->device->graph;
    return matters && changes_last(context)
               ? run_guarded(context, note_access, &(HostAccess){array, part, writes})
               : AJ_OK;
}

// ---- Shared memory

void history_before_sharing(aj_context *context, Storage *storage) {
    History *history = storage->history;
    Device *device = context->device;
    if (!changes_last(context) && (storage->reliances || history))
        fail(&context->environment, AJ_ERROR_USAGE, NULL,
             "a custom backward function cannot share an array that a recording uses; copy it");
    settle_reliances(storage);
    if (!history || !history->recording || history->shadow)
        return;
    size_t size = storage->memory->size;
    require(&context->environment, device->kind->allocate(device, size, &history->shadow));
    require(&context->environment, device->kind->copy(device, (Buffer){history->shadow, 0},
                                                      (Buffer){storage->memory, 0}, size));
}

void history_check(aj_context *context, Storage *storage) {
    History *history = storage->history;
    if (!history || !history->shadow)
        return;
    CellsList left = {0};
    cell_set_list(&(CellStore){.arena = &context->scratch}, &history->left, &left);
    for (const Cells *cells = left.items; cells < left.items + left.count; cells++) {
        Site old = {.buffer = {history->shadow, cells->start}};
        if (cells_compare(&context->scratch, context->device, old, cells_home(storage, cells),
                          cells, cells->run)
                .count) {
            break_chain(context, storage, history->gradient,
                        "was changed through memory that it shares");
            return;
        }
    }
    if (!storage->shares)
        history_drop(history, &history->shadow);
}
