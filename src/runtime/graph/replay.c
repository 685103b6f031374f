// Makes a graph's sequences, and runs its nodes.

#include <inttypes.h>

#include "base/watch.h"
#include "ir/rewrite.h"
#include "opt/passes.h"
#include "runtime/graph/log.h"
#include "runtime/messages.h"

void graph_prepare(aj_graph *graph) {
    Device *device = graph->context->device;
    graph_check_premises(graph);
    if (graph->premises.count) {
        graph->evidence = storage_allocate(device, graph->premises.count * sizeof(Bits));
        if (!graph->evidence)
            unwind(device->environment);
        for (uint32_t i = 0; i < graph->commands.count; i++) {
            Command *command = &graph->commands.items[i];
            if (command->kind == COMMAND_COPY && !command->target.memory)
                command->target.memory = graph->evidence->memory;
        }
    }
    for (Node *node = graph->nodes.items; node < graph->nodes.items + graph->nodes.count; node++)
        if (node->kind == NODE_COMMANDS && device->kind->make_sequence)
            require(device->environment,
                    device->kind->make_sequence(device, graph->commands.items + node->first,
                                                node->count, &node->sequence, &node->reason));
}

typedef struct Visit {
    aj_graph *graph;
    const Node *node;
} Visit;

static void run_commands(void *data) {
    const Visit *visit = data;
    Device *device = visit->graph->context->device;
    for (uint32_t i = 0; i < visit->node->count; i++) {
        const Command *command = &visit->graph->commands.items[visit->node->first + i];
        require(device->environment, watch_count(device->environment, LAUNCH_WORK));
        require(device->environment, run_command(device, device->kind, command));
        visit->graph->position += visit->node->kind == NODE_COMMANDS;
    }
}

// A bare gradient after the graph must find the variant as the calls themselves would have left it.
void graph_draw_afresh(const aj_context *context, const Node *node, uint64_t first_launch) {
    Call *call = node->call;
    const Executable *executable = node->step->executable;
    call->random_key = random_key_of(context, first_launch + node->launch);
    if (executable == &call->variant->executables[BARE_GRADIENT])
        call->variant->unmatched_launches = 0;
    if (executable == &call->variant->executables[FORWARD] && !call->repeated &&
        executable->drawing == node->step->task)
        call_publish_key(call);
}

// Whether a value writes the premise's cell of a shared array, or a shared array among its sources.
static bool writes_source(const Function *body, Value value, const Premise *premise,
                          const bool *is_source) {
    const Array *array = ir_array_accessed(body, value);
    if (!array || array->role != ARRAY_SHARED || !op_is(ir_op(body, value), WRITES))
        return false;
    Access access = ir_access(body, value);
    uint32_t number = ir_at(body, access.memory)->index;
    const Instruction *index = ir_at(body, access.indices.items[0]);
    return is_source[number] || (number == premise->array &&
                                 (index->op != OP_CONSTANT || index->bits == premise->element));
}

// A shared array has no name that a user knows, so this names the arrays that its value came from.
static const char *name_premise(Arena *arena, const Premise *premise) {
    const Kernel *kernel = premise->variant->kernel;
    const Array *arrays = kernel->arrays.items;
    if (arrays[premise->array].role != ARRAY_SHARED)
        return arena_format(arena, "'%s'", arrays[premise->array].name);
    bool *is_source = NEW_ARRAY(arena, bool, kernel->arrays.count);
    const Tasks *tasks = &premise->variant->tasks;
    for (uint32_t task = tasks->count; task-- > 0 && tasks->items[task].body;) {
        const Function *body = function_copy(arena, tasks->items[task].body);
        Values writes = {0};
        for (Value value = 1; value < body->values.count; value++)
            if (writes_source(body, value, premise, is_source))
                PUSH(arena, &writes, value);
        const bool *is_needed = find_needed(body, writes);
        for (Value value = 1; value < body->values.count; value++)
            if (is_needed[value] && ir_op(body, value) == OP_LOAD && ir_array_accessed(body, value))
                is_source[ir_array_accessed(body, value) - arrays] = true;
    }
    Text name = {.arena = arena};
    text_add(&name, "a top-level value");
    for (uint32_t i = 0, named = 0; i < kernel->arrays.count; i++)
        if (is_source[i] && arrays[i].role != ARRAY_SHARED)
            text_format(&name, " %s '%s'", named++ ? "and" : "that depends on", arrays[i].name);
    return text_string(&name);
}

static void check_premises(const aj_graph *graph, const Node *node) {
    aj_context *context = graph->context;
    Device *device = context->device;
    Bits *found = NEW_ARRAY(&context->scratch, Bits, node->count);
    Buffer evidence = {graph->evidence->memory, node->first * sizeof(Bits)};
    require(device->environment,
            device->kind->read(device, evidence, found, node->count * sizeof(Bits)));
    for (uint32_t i = 0; i < node->count; i++) {
        const Premise *premise = &graph->premises.items[node->first + i];
        if (found[i] == premise->value)
            continue;
        Text then = {.arena = &context->scratch};
        Text now = then;
        Type type = premise->variant->kernel->arrays.items[premise->array].type;
        format_value(&then, type, load_bits(type, &premise->value), NULL);
        format_value(&now, type, load_bits(type, &found[i]), NULL);
        fail(device->environment, AJ_ERROR_GRADIENT, NULL,
             "the graph's gradient was planned for the cells that a launch used when it read %s "
             "from %s, but now it reads %s; set that within the graph, or record the graph again",
             text_string(&then), name_premise(&context->scratch, premise), text_string(&now));
    }
}

void graph_replay(aj_graph *graph) {
    aj_context *context = graph->context;
    Device *device = context->device;
    uint64_t first_launch = context->launches;
    context->launches += graph->launches;
    graph->position = 0;
    for (Node *node = graph->nodes.items; node < graph->nodes.items + graph->nodes.count; node++) {
        Visit visit = {graph, node};
        if (node->sequence) {
            require(device->environment, device->kind->run_sequence(device, node->sequence));
        } else if (node->kind == NODE_COMMANDS) {
            run_commands(&visit);
        } else if (node->kind == NODE_TASK) {
            if (node->draws)
                graph_draw_afresh(context, node, first_launch);
            run_task(node->call, node->step, node->task, &(Retry){run_commands, &visit});
        } else if (node->kind == NODE_WRITE) {
            require(device->environment, view_write(node->view, node->contents));
        } else {
            check_premises(graph, node);
        }
        if (node->kind == NODE_COMMANDS || node->kind == NODE_TASK)
            graph->position = node->first + node->count;
        arena_release(&context->scratch);
    }
}

// A backward pass copies each value aside before it changes it, and copies it back by its end. So
// the rest of its transfers put everything back, whatever its launches would have computed.
aj_status graph_return_displaced(aj_graph *graph) {
    Device *device = graph->context->device;
    uint32_t end = 0;
    for (uint32_t i = 0; i < graph->passes.count; i++)
        if (graph->passes.items[i].first < graph->position)
            end = graph->passes.items[i].end;
    aj_status status = AJ_OK;
    for (uint32_t i = graph->position; i < end && status == AJ_OK; i++)
        if (graph->commands.items[i].kind != COMMAND_LAUNCH)
            status = run_command(device, device->kind, &graph->commands.items[i]);
    return status;
}
