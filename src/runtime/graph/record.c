// Turns what the runtime asks of the device into a graph's nodes.

#include <string.h>

#include "runtime/graph/log.h"
#include "runtime/tape/tape.h"

static Environment *environment_of(const aj_graph *graph) { return graph->arena.environment; }

static bool is_listening(const aj_graph *graph) { return graph->manner <= REHEARSING; }

uint64_t graph_length(const aj_graph *graph) {
    return (uint64_t)graph->nodes.count + graph->commands.count;
}

void graph_spoil(aj_graph *graph) { graph->manner = SPOILED; }

// ---- Keeping things alive

static bool is_new(aj_graph *graph, const void *object) {
    return !map_insert(&graph->arena, &graph->kept, (const void *)&object, sizeof object)->number++;
}

static void keep_storage(aj_graph *graph, Storage *storage) {
    if (storage && !map_find(&graph->kept, (const void *)&storage, sizeof(void *))) {
        PUSH(&graph->arena, &graph->storages, storage);
        storage_retain(storage)->graphs++;
        is_new(graph, storage);
    }
}

static void keep_buffer(aj_graph *graph, Buffer buffer) {
    keep_storage(graph, buffer.memory ? buffer.memory->owner : NULL);
}

static void keep_module(aj_graph *graph, aj_module *module) {
    if (is_new(graph, module)) {
        PUSH(&graph->arena, &graph->modules, module);
        module->references++;
    }
}

// The graph has the only reference.
static Storage *new_storage(aj_graph *graph, size_t size) {
    PUSH(&graph->arena, &graph->storages, NULL);
    Storage *storage = LAST(graph->storages) = storage_allocate(graph->context->device, size);
    if (!storage)
        unwind(environment_of(graph));
    storage->graphs++;
    is_new(graph, storage);
    return storage;
}

Storage *graph_take_scratch(aj_graph *graph, size_t size) {
    for (uint32_t i = graph->scratch.count; i-- > 0;) {
        Storage *storage = graph->scratch.items[i];
        if (storage->references == 1 && storage->memory->size == size)
            return storage_retain(storage);
    }
    Storage *storage = new_storage(graph, size);
    PUSH(&graph->arena, &graph->scratch, storage);
    return storage_retain(storage);
}

// ---- Commands

static void extend_pass(aj_graph *graph) {
    if (!graph->passes.count || LAST(graph->passes).end != graph->commands.count)
        PUSH(&graph->arena, &graph->passes, (BackwardPass){.first = graph->commands.count});
    LAST(graph->passes).end = graph->commands.count + 1;
}

static void add_command(aj_graph *graph, Command command) {
    if (!is_listening(graph))
        return;
    keep_buffer(graph, command.target);
    keep_buffer(graph, command.source);
    if (graph->context->tape && tape_is_unwinding(graph->context->tape))
        extend_pass(graph);
    if (graph->manner == RECORDING &&
        (!graph->nodes.count || LAST(graph->nodes).kind != NODE_COMMANDS))
        PUSH(&graph->arena, &graph->nodes, (Node){NODE_COMMANDS, .first = graph->commands.count});
    PUSH(&graph->arena, &graph->commands, command);
    LAST(graph->nodes).count++;
}

static Command copy_command(Buffer target, Buffer source, size_t size) {
    return (Command){COMMAND_COPY, target, source, .rows = {.size = size, .count = 1}};
}

typedef struct Transfer {
    aj_graph *graph;
    Command command;
    const void *data; // for a write, which becomes a copy from memory that has these bytes
} Transfer;

static void record_transfer(void *data) {
    Transfer *transfer = data;
    aj_graph *graph = transfer->graph;
    Device *device = graph->context->device;
    Command *command = &transfer->command;
    if (transfer->data) {
        command->source = (Buffer){new_storage(graph, command->rows.size)->memory, 0};
        require(environment_of(graph),
                graph->kind->write(device, command->source, transfer->data, command->rows.size));
    }
    add_command(graph, *command);
    if (graph->manner != REHEARSING)
        require(environment_of(graph), run_command(device, graph->kind, command));
}

static aj_status transfer(Device *device, Command command, const void *data) {
    aj_graph *graph = device->graph;
    if (!command.rows.size || !command.rows.count)
        return AJ_OK;
    aj_status status =
        guard(device->environment, record_transfer, &(Transfer){graph, command, data});
    if (status != AJ_OK)
        graph_spoil(graph);
    return status;
}

static aj_status record_write(Device *device, Buffer target, const void *data, size_t size) {
    if (!is_listening(device->graph))
        return device->graph->kind->write(device, target, data, size);
    return transfer(device, copy_command(target, (Buffer){0}, size), data);
}

static aj_status record_copy(Device *device, Buffer target, Buffer source, size_t size) {
    return transfer(device, copy_command(target, source, size), NULL);
}

static aj_status record_rows(Device *device, Buffer target, Buffer source, const Rows *rows) {
    return transfer(device, (Command){COMMAND_COPY, target, source, .rows = *rows}, NULL);
}

static aj_status record_zero(Device *device, Buffer target, size_t size) {
    return transfer(device, (Command){COMMAND_ZERO, target, .rows = {.size = size, .count = 1}},
                    NULL);
}

static aj_status record_mending(Device *device, Buffer target, Buffer source, const Rows *rows) {
    return transfer(device, (Command){COMMAND_MEND, target, source, .rows = *rows}, NULL);
}

void graph_start(aj_graph *graph) {
    Device *device = graph->context->device;
    graph->kind = device->kind;
    graph->recorder = *device->kind;
    graph->recorder.write = record_write;
    graph->recorder.copy = record_copy;
    graph->recorder.copy_rows = record_rows;
    graph->recorder.mend_rows = device->kind->mend_rows ? record_mending : NULL;
    graph->recorder.zero = record_zero;
    device->kind = &graph->recorder;
    device->graph = graph;
}

void graph_stop(aj_graph *graph) {
    Device *device = graph->context->device;
    device->kind = graph->kind;
    device->graph = NULL;
}

static ByteRange recorded_reach(const void *data, uint32_t buffer) {
    return ((const ByteRange *)data)[buffer];
}

Command graph_keep_launch(aj_graph *graph, const Step *step, const Launch *launch) {
    Arena *arena = &graph->arena;
    const Task *task = step->task;
    ByteRange *reaches = NEW_ARRAY(arena, ByteRange, task->buffers.count);
    for (uint32_t i = 0; i < task->buffers.count; i++) {
        keep_buffer(graph, launch->buffers[i]);
        reaches[i] = launch->reach(launch->data, i);
    }
    Launch *copy = arena_copy(arena, launch, sizeof(Launch));
    copy->trips =
        arena_copy(arena, launch->trips, task->body->body.arguments.count * sizeof(uint64_t));
    copy->inputs = arena_copy(arena, launch->inputs, task->inputs.count * sizeof(Bits));
    copy->buffers = arena_copy(arena, launch->buffers, task->buffers.count * sizeof(Buffer));
    copy->reach = recorded_reach;
    copy->data = reaches;
    return (Command){COMMAND_LAUNCH, .program = step->executable->program, .launch = copy};
}

void graph_add_dispatch(aj_graph *graph, const Step *step, const Launch *launch) {
    if (is_listening(graph))
        add_command(graph, graph_keep_launch(graph, step, launch));
}

// ---- Tasks

void graph_add_launch(aj_graph *graph, uint64_t random_key) {
    map_insert(&graph->arena, &graph->keys, &random_key, sizeof random_key)->number =
        graph->launches++;
}

// Why the host must run a task at each replay, or NULL.
static const char *need_for_host(const aj_context *context, const Step *step) {
    const Task *task = step->task;
    for (uint32_t i = 0; i < task->streams.count; i++)
        if (task->streams.items[i].measured)
            return "the depth of its loops is measured, and may outgrow their room";
    return step->prints                         ? "it prints"
           : task->status.size                  ? "it is checked, or may warn"
           : ir_contains(task->shape, OP_ARRAY) ? "its bounds are loaded from memory"
           : task_draws(task)                   ? "it draws new random numbers each time"
           : context->profile.is_on             ? "the profiler times it"
                                                : NULL;
}

static Call *copy_call(aj_graph *graph, const Call *call) {
    Call *copy = arena_copy(&graph->arena, call, call->size);
    copy->scalars = (Bits *)(copy->views + copy->view_count);
    keep_storage(graph, call->frame);
    for (uint32_t i = 0; i < call->view_count; i++)
        keep_storage(graph, call->views[i].storage);
    return copy;
}

static uint64_t launch_with_key(const aj_graph *graph, const Call *call, const Task *task) {
    const Word *launch = map_find(&graph->keys, &call->random_key, sizeof call->random_key);
    if (!launch)
        fail(environment_of(graph), AJ_ERROR_GRADIENT, task->location,
             "the gradient needs the random numbers drawn here, by a launch that came before the "
             "graph; record that launch too");
    return launch->number;
}

void graph_add_task(aj_graph *graph, const Call *call, Step *step, uint32_t task,
                    const Retry *retry) {
    const char *reason = is_listening(graph) ? need_for_host(graph->context, step) : NULL;
    keep_module(graph, call->variant->owner->module);
    if (!reason) {
        run_task(call, step, task, retry);
        return;
    }
    Node node = {NODE_TASK, .first = graph->commands.count, .reason = reason, .step = step,
                 .task = task};
    node.draws = task_draws(step->task);
    node.launch = node.draws ? launch_with_key(graph, call, step->task) : 0;
    node.call = copy_call(graph, call);
    PUSH(&graph->arena, &graph->nodes, node);
    graph->manner = REHEARSING;
    if (retry)
        retry->prepare(retry->data);
    graph->manner = PAUSED;
    run_task(call, step, task, retry);
    graph->manner = RECORDING;
    LAST(graph->nodes).depths =
        arena_copy(&graph->arena, step->reserved, step->task->streams.count * sizeof(uint32_t));
}

// ---- Writes with gaps

typedef struct GappedWrite {
    aj_graph *graph;
    const View *view;
    Contents contents;
} GappedWrite;

static void record_gapped_write(void *data) {
    const GappedWrite *write = data;
    aj_graph *graph = write->graph;
    Node node = {NODE_WRITE, .reason = "the host writes to a view that has gaps"};
    keep_storage(graph, write->view->storage);
    node.view = arena_copy(&graph->arena, write->view, sizeof(View));
    node.contents = write->contents;
    node.contents.data = arena_copy(&graph->arena, node.contents.data, node.contents.size);
    PUSH(&graph->arena, &graph->nodes, node);
}

aj_status graph_write_with_gaps(aj_graph *graph, const View *view, Contents contents) {
    aj_status status =
        guard(environment_of(graph), record_gapped_write, &(GappedWrite){graph, view, contents});
    graph_stop(graph);
    status = status ? status : view_write(view, contents);
    graph_start(graph);
    if (status != AJ_OK)
        graph_spoil(graph);
    return status;
}

// ---- Premises

// A task and its gradient read the same cells, with no command between.
static bool is_premise_already(const aj_graph *graph, Buffer cell, size_t size) {
    const Node *node = graph->nodes.count ? &LAST(graph->nodes) : NULL;
    for (uint32_t i = node && node->kind == NODE_COMMANDS ? node->count : 0; i-- > 0;) {
        const Command *command = &graph->commands.items[node->first + i];
        if (command->kind != COMMAND_COPY || command->target.memory)
            return false;
        if (command->source.memory == cell.memory && command->source.offset == cell.offset &&
            command->rows.size == size)
            return true;
    }
    return false;
}

// The copy's target has no memory until the number of premises is known.
void graph_add_premise(aj_graph *graph, const Call *call, uint32_t array, Buffer cell, Bits value) {
    size_t size = type_size(call->variant->kernel->arrays.items[array].type);
    if (!is_listening(graph) || is_premise_already(graph, cell, size))
        return;
    add_command(graph,
                copy_command((Buffer){NULL, graph->premises.count * sizeof(Bits)}, cell, size));
    size_t element = (cell.offset - call_buffer(call, array).offset) / size;
    PUSH(&graph->arena, &graph->premises, (Premise){call->variant, array, element, value});
}

void graph_check_premises(aj_graph *graph) {
    if (graph->checked == graph->premises.count)
        return;
    PUSH(&graph->arena, &graph->nodes,
         (Node){NODE_CHECK, graph->checked, graph->premises.count - graph->checked,
                .reason = "the host checks the integers that a gradient's plan rests on"});
    graph->checked = graph->premises.count;
}
