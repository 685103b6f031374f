// The life of a graph, its report, and its part of adjoin.h.

#include <stdlib.h>

#include "base/json.h"
#include "runtime/graph/log.h"

static aj_graph *recording(const aj_context *context) {
    return context->device ? context->device->graph : NULL;
}

// Settling may give the device another table, so it comes before the recorder copies that.
static void settle(void *context) { settle_device(context); }

aj_status aj_graph_begin(aj_context *context) {
    if (recording(context))
        return misuse(context, "a graph is already recording");
    if (context->tape)
        return misuse(context,
                      "a graph cannot begin while a tape is in use; begin the graph first");
    aj_status status = need_device(context);
    if (status != AJ_OK || (status = run_guarded(context, settle, context)) != AJ_OK)
        return status;
    aj_graph *graph = heap_allocate(&context->environment, sizeof(aj_graph));
    if (!graph)
        return AJ_ERROR_MEMORY;
    graph->context = context;
    graph->arena.environment = &context->environment;
    graph->forward_mode = context->forward_mode;
    link_insert(&context->graphs, &graph->link);
    graph_start(graph);
    return AJ_OK;
}

static void prepare(void *graph) { graph_prepare(graph); }

aj_status aj_graph_end(aj_context *context, aj_graph **made) {
    aj_graph *graph = recording(context);
    if (!graph)
        return misuse(context, "no graph is recording");
    if (context->tape)
        return misuse(context, "a tape that began within the graph is still in use");
    graph_stop(graph);
    aj_status status = graph->manner == RECORDING
                           ? run_guarded(context, prepare, graph)
                           : misuse(context, "a call failed part way, so there is no graph");
    if (status == AJ_OK)
        *made = graph;
    else
        aj_graph_destroy(graph);
    return status;
}

void aj_graph_discard(aj_context *context) { aj_graph_destroy(recording(context)); }

void aj_graph_destroy(aj_graph *graph) {
    if (!graph)
        return;
    Device *device = graph->context->device;
    if (device->graph == graph)
        graph_stop(graph);
    for (uint32_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i].sequence)
            device->kind->drop_sequence(device, graph->nodes.items[i].sequence);
    graph_drop_export(graph);
    storage_release(graph->evidence);
    for (uint32_t i = 0; i < graph->storages.count; i++) {
        Storage *storage = graph->storages.items[i];
        if (!storage)
            continue;
        if (storage->graph == graph)
            storage->graph = NULL;
        storage->graphs--;
        storage_release(storage);
    }
    for (uint32_t i = 0; i < graph->modules.count; i++)
        module_release(graph->modules.items[i]);
    link_remove(&graph->link);
    arena_release(&graph->arena);
    free(graph);
}

aj_status graph_may_replay(const aj_graph *graph) {
    aj_context *context = graph->context;
    if (recording(context))
        return misuse(context, "a graph cannot be launched while another records");
    if (context->tape)
        return misuse(context, "a tape cannot record a graph's launch, and so would miss a part of "
                               "the gradient; record the tape within the graph");
    if (context->forward_mode != graph->forward_mode)
        return report(&context->environment, AJ_ERROR_USAGE, NULL,
                      "the graph was recorded with forward mode %s, and must be launched so",
                      graph->forward_mode ? "on" : "off");
    return AJ_OK;
}

static void replay(void *graph) { graph_replay(graph); }

aj_status aj_graph_launch(aj_graph *graph) {
    aj_status status = graph_may_replay(graph);
    if (status != AJ_OK)
        return status;
    status = run_guarded(graph->context, replay, graph);
    aj_status undone = status == AJ_OK ? AJ_OK : graph_return_displaced(graph);
    return undone == AJ_OK ? status : undone;
}

// ---- The report

static void describe_node(Text *text, const aj_graph *graph, const Node *node) {
    uint32_t commands = node->kind == NODE_COMMANDS ? node->count : 0;
    uint32_t launches = 0;
    for (uint32_t i = 0; i < commands; i++)
        launches += graph->commands.items[node->first + i].kind == COMMAND_LAUNCH;
    text_format(text, "{\"replay\": \"%s\", \"tasks\": %u, \"transfers\": %u, \"kernel\": ",
                node->sequence ? "sequence"
                : commands     ? "list"
                               : "host",
                launches + (node->kind == NODE_TASK),
                commands - launches + (node->kind == NODE_WRITE));
    const Location *location = node->call ? node->step->task->location : NULL;
    if (node->call)
        json_quote(text, node->call->variant->kernel->name);
    text_format(text, "%s, \"line\": %u, \"reason\": ", node->call ? "" : "null",
                location ? location_line(location) : 0);
    if (node->reason)
        json_quote(text, node->reason);
    text_add(text, node->reason ? "}" : "null}");
}

static void describe(void *data) {
    aj_graph *graph = data;
    Text text = {.arena = &graph->arena};
    text_add(&text, "{\"parts\": [");
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        text_add(&text, i ? ",\n  " : "\n  ");
        describe_node(&text, graph, &graph->nodes.items[i]);
    }
    text_add(&text, "]}\n");
    graph->report = text_string(&text);
}

aj_status aj_graph_explain(aj_graph *graph, const char **text) {
    aj_status status = graph->report ? AJ_OK : guard(graph->arena.environment, describe, graph);
    if (status == AJ_OK)
        *text = graph->report;
    return status;
}
