// Records a graph into an engine's command buffer, where the host has no say until all has run.
//
// So each task that is a node of its own becomes plain launches. One that draws gets its key as it
// is recorded. One that reports, of faults or of loops that outgrow their room, has a place in the
// *reports*. Tasks only ever add to those, so no execution can hide another's news. The last
// command copies them to a mirror, at which the host can look without waiting.
//
// A graph on an engine's device has no premises (see `call_evaluate`).

#include <string.h>

#include "runtime/graph/log.h"
#include "runtime/messages.h"
#include "runtime/share.h"

// All launches of one step report to one place, and have the same room.
typedef struct Reporter {
    const Step *step;
    uint32_t first; // word of the reports
    uint32_t *room; // for each stream
} Reporter;

typedef struct Draw {
    const Node *node;
    Bits *input;
    Scalar scalar;
} Draw;

typedef struct Export {
    VECTOR(Reporter) reporters;
    Map positions; // from a step to its reporter
    uint32_t words;
    Storage *reports;
    Memory *mirror;

    // The engine's command buffers may still use those that had less room than the last.
    VECTOR(Sequence *) scripts;
    bool is_current; // the last of them, to which the next two belong
    VECTOR(Command) commands;
    VECTOR(Draw) draws;
} Export;

static size_t size_of_reports(const Export *export) { return export->words * sizeof(uint32_t); }

// ---- Making a script

static void refuse_need_for_host(const aj_graph *graph, const Node *node) {
    const Task *task = node->kind == NODE_TASK ? node->step->task : NULL;
    const char *reason = NULL;
    if (node->kind == NODE_WRITE)
        reason = "it writes to a view that has gaps; write with a kernel";
    else if (task && node->step->prints)
        reason = "this prints";
    else if (task && ir_contains(task->shape, OP_ARRAY))
        reason = "the bounds here are loaded from memory; pass them as arguments, or loop over a "
                 "whole array and read the count inside the loop";
    if (reason)
        fail(graph->arena.environment, AJ_ERROR_USAGE, task ? task->location : NULL,
             "the graph cannot go into a command buffer, since %s", reason);
}

static Reporter *reporter_of(aj_graph *graph, const Step *step) {
    Export *export = graph->export;
    const Word *known = map_find(&export->positions, (const void *)&step, sizeof(void *));
    if (known)
        return &export->reporters.items[known->number];
    uint32_t *room = NEW_ARRAY(&graph->arena, uint32_t, step->task->streams.count);
    PUSH(&graph->arena, &export->reporters, (Reporter){step, export->words, room});
    export->words += step->task->status.size;
    map_insert(&graph->arena, &export->positions, (const void *)&step, sizeof(void *))->number =
        export->reporters.count - 1;
    return &LAST(export->reporters);
}

// After a failure it takes up where it left off.
static void place_reports(aj_graph *graph) {
    Export *export = graph->export;
    Device *device = graph->context->device;
    for (const Node *node = graph->nodes.items; node < graph->nodes.items + graph->nodes.count;
         node++) {
        refuse_need_for_host(graph, node);
        if (node->kind != NODE_TASK)
            continue;
        uint32_t *room = reporter_of(graph, node->step)->room;
        for (uint32_t i = 0; i < node->step->task->streams.count; i++)
            room[i] = MAX(room[i], MAX(node->depths[i], node->step->capacity[i]));
    }
    if (export->words && !export->reports &&
        !(export->reports = storage_allocate(device, size_of_reports(export))))
        unwind(device->environment);
    if (export->words && !export->mirror)
        require(device->environment,
                device->engine->allocate_visible(device, size_of_reports(export), &export->mirror));
}

typedef struct Visit {
    aj_graph *graph;
    const Node *node;
} Visit;

static void add_launch(const Rehearsal *rehearsal, const Step *step, const Launch *launch) {
    const Visit *visit = rehearsal->data;
    aj_graph *graph = visit->graph;
    const Task *task = step->task;
    Command command = graph_keep_launch(graph, step, launch);
    PUSH(&graph->arena, &graph->export->commands, command);
    for (uint32_t i = 0; i < task->inputs.count; i++) {
        const Instruction *leaf = ir_at(task->body, task->inputs.items[i]);
        const Scalar *scalars = task->body->kernel->scalars.items;
        if (leaf->op == OP_SCALAR && scalars[leaf->index].role == SCALAR_RANDOM)
            PUSH(&graph->arena, &graph->export->draws,
                 (Draw){visit->node, (Bits *)&command.launch->inputs[i], scalars[leaf->index]});
    }
}

static void add_node(aj_graph *graph, const Node *node) {
    Export *export = graph->export;
    if (node->kind == NODE_COMMANDS) {
        for (uint32_t i = 0; i < node->count; i++)
            PUSH(&graph->arena, &export->commands, graph->commands.items[node->first + i]);
        return;
    }
    const Reporter *reporter = reporter_of(graph, node->step);
    Buffer status = {export->words ? export->reports->memory : NULL,
                     reporter->first * sizeof(uint32_t)};
    rehearse_task(node->call, node->step, node->task,
                  &(Rehearsal){reporter->room, status, add_launch, &(Visit){graph, node}});
}

static void make_script(void *data) {
    aj_graph *graph = data;
    Device *device = graph->context->device;
    if (!graph->export)
        graph->export = NEW(&graph->arena, Export);
    Export *export = graph->export;
    place_reports(graph);
    export->commands.count = export->draws.count = 0;
    for (uint32_t i = 0; i < graph->nodes.count; i++)
        add_node(graph, &graph->nodes.items[i]);
    if (export->words)
        PUSH(&graph->arena, &export->commands,
             (Command){COMMAND_COPY,
                       {export->mirror, 0},
                       {export->reports->memory, 0},
                       .rows = {.size = size_of_reports(export), .count = 1}});
    PUSH(&graph->arena, &export->scripts, NULL);
    require(device->environment,
            device->engine->make_script(device, export->commands.items, export->commands.count,
                                        &LAST(export->scripts)));
    export->is_current = true;
}

// ---- Recording

static void draw_afresh(aj_graph *graph) {
    aj_context *context = graph->context;
    const Export *export = graph->export;
    for (uint32_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i].draws)
            graph_draw_afresh(context, &graph->nodes.items[i], context->launches);
    context->launches += graph->launches;
    for (const Draw *draw = export->draws.items; draw < export->draws.items + export->draws.count;
         draw++)
        *draw->input = random_word(draw->node->call, draw->node->task, &draw->scalar);
}

aj_status aj_graph_record_vulkan(aj_graph *graph, struct VkCommandBuffer_T *commands) {
    aj_context *context = graph->context;
    aj_status status = need_engine(context);
    if (status == AJ_OK && !commands)
        return misuse(context, "the command buffer is missing");
    if (status != AJ_OK || (status = graph_may_replay(graph)) != AJ_OK ||
        (status = aj_graph_check(graph)) != AJ_OK)
        return status;
    if (!graph->export || !graph->export->is_current)
        status = run_guarded(context, make_script, graph);
    if (status != AJ_OK || (status = aj_flush(context)) != AJ_OK)
        return status;
    draw_afresh(graph);
    context->device->engine->record_script(context->device, LAST(graph->export->scripts), commands);
    return AJ_OK;
}

// ---- Reports

// An execution that is under way may be writing the mirror, but it clears no word.
static bool has_news(const aj_graph *graph) {
    const Export *export = graph->export;
    if (!export || !export->mirror || is_inherited(graph->context->device))
        return false;
    const volatile uint32_t *words = (const volatile uint32_t *)export->mirror->host;
    for (uint32_t i = 0; i < export->words; i++)
        if (words[i])
            return true;
    return false;
}

// Returns the last stream that overflowed, or NULL. Room grows by half at least, since scripts and
// their memory are kept.
static const Stream *make_room(Export *export, const uint32_t *reports, uint32_t *deepest) {
    const Stream *overflowed = NULL;
    for (uint32_t k = 0; k < export->reporters.count; k++) {
        const Reporter *reporter = &export->reporters.items[k];
        const Task *task = reporter->step->task;
        for (uint32_t i = 0; i < task->streams.count; i++) {
            const Stream *stream = &task->streams.items[i];
            uint64_t depth = stream->measured ? reports[reporter->first + STATUS_DEPTHS + i] : 0;
            if (!depth)
                continue;
            overflowed = stream;
            *deepest = (uint32_t)depth;
            if (depth <= reporter->room[i])
                continue;
            reporter->room[i] = (uint32_t)MAX(depth, MIN(depth + depth / 2, INT32_MAX));
            export->is_current = false;
        }
    }
    return overflowed;
}

// The reports are cleared only once they have been heard, so a failure here loses none.
static void hear_reports(void *data) {
    aj_graph *graph = data;
    Export *export = graph->export;
    Device *device = graph->context->device;
    size_t size = size_of_reports(export);
    uint32_t *reports = arena_allocate(&graph->context->scratch, 1, size);
    require(device->environment,
            device->kind->read(device, (Buffer){export->reports->memory, 0}, reports, size));
    uint32_t depth = 0;
    const Stream *overflowed = make_room(export, reports, &depth);
    for (uint32_t i = 0; i < export->reporters.count; i++) {
        const Reporter *reporter = &export->reporters.items[i];
        if (reporter->step->task->status.size)
            deliver_messages(graph->context, reporter->step->task, reports + reporter->first);
    }
    if (overflowed)
        fail(device->environment, AJ_ERROR_GRADIENT, overflowed->location,
             "this loop ran %u times in a command buffer that had less room for its gradient, so "
             "the gradients are incomplete; record the graph's commands again, with the room that "
             "it has now",
             depth);
}

aj_status aj_graph_check(aj_graph *graph) {
    aj_context *context = graph->context;
    Device *device = context->device;
    if (device->graph)
        return misuse(context, "a graph cannot be checked while another records");
    if (!has_news(graph))
        return AJ_OK;
    aj_status news = run_guarded(context, hear_reports, graph);
    if (news != AJ_OK && news != AJ_ERROR_FAULT && news != AJ_ERROR_GRADIENT)
        return news;
    const Export *export = graph->export;
    size_t size = size_of_reports(export);
    aj_status status = device->kind->zero(device, (Buffer){export->reports->memory, 0}, size);
    if (status != AJ_OK || (status = aj_flush(context)) != AJ_OK)
        return status;
    memset(export->mirror->host, 0, size); // which no execution uses, since the read waited for all
    return news;
}

void graph_drop_export(aj_graph *graph) {
    const Export *export = graph->export;
    Device *device = graph->context->device;
    if (!export)
        return;
    if (has_news(graph))
        warn(device->environment, NULL,
             "a graph is destroyed with news from its command buffers that aj_graph_check has not "
             "reported, so their last results may be wrong");
    for (uint32_t i = 0; i < export->scripts.count; i++)
        if (export->scripts.items[i])
            device->kind->drop_sequence(device, export->scripts.items[i]);
    if (export->mirror)
        device->kind->release(device, export->mirror);
    storage_release(export->reports);
}
