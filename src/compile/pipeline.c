#include "compile/pipeline.h"

#include <string.h>

#include "autodiff/forward.h"
#include "autodiff/reverse.h"
#include "base/os.h"
#include "compile/lanes.h"
#include "ir/rewrite.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "opt/gather.h"
#include "opt/lower.h"
#include "opt/passes.h"
#include "tile/distribute.h"

const char pass_names[] =
    "stage, optimise, split, reverse, gradient, tangents, tiles, lower, codegen";

// Every pass's result goes through here.
static Function *made(const Pipeline *pipeline, const char *pass, Function *function) {
    if (pipeline->verifies)
        verify_function(function, pass);
    if (pipeline->after && !strcmp(pipeline->after, pass))
        print_function(pipeline->listing, function);
    return function;
}

#define RUN(pass, ...) made(pipeline, #pass, pass(__VA_ARGS__))

// A row of passes, each of which is the last to need the function before it. A pass builds in the
// arena of the function that it reads, so by turns that is set to one of two, which is emptied
// first.
typedef struct Relay {
    Arena *arenas[2];
    const Function *first, *last; // the caller's, which is left alone; and the last handed on
} Relay;

static Relay start_relay(const Function *f) {
    return (Relay){{arena_child(f->arena), arena_child(f->arena)}, f, NULL};
}

static void hand_on(Relay *relay, Function *f) {
    if (f == relay->first || f == relay->last)
        return;
    f->arena = relay->arenas[f->arena == relay->arenas[0]];
    arena_release(f->arena);
    relay->last = f;
}

// Returns a copy, beside the first function, and frees the rest.
static Function *end_relay(Relay *relay, const Function *f) {
    Function *kept = function_copy(relay->first->arena, f);
    arena_release(relay->arenas[0]);
    arena_release(relay->arenas[1]);
    return kept;
}

#define NEXT(pass, ...) (hand_on(&relay, f), f = RUN(pass, __VA_ARGS__))

static Types types_used(const Function *function) {
    Types types = 0;
    for (Value value = 1; value < function->values.count; value++)
        types |= TYPE_BIT(ir_type(function, value));
    return types;
}

// Folding may turn an index into a constant, so locals get a second chance.
Function *clean_up(const Pipeline *pipeline, Function *f) {
    Relay relay = start_relay(f);
    for (int round = 0; round < 2; round++) {
        if (ir_contains(f, OP_LOCAL))
            NEXT(promote_locals, f);
        NEXT(simplify, f);
        NEXT(remove_dead_code, f);
    }
    NEXT(forward_memory, f);
    if (ir_contains(f, OP_LOOP))
        NEXT(hoist_invariants, f);
    NEXT(simplify, f);
    NEXT(remove_dead_code, f);
    return end_relay(&relay, f);
}

static Tasks copy_tasks(Arena *arena, const Tasks *tasks) {
    Tasks copies = {0};
    for (uint32_t i = 0; i < tasks->count; i++) {
        Task task = tasks->items[i];
        task.shape = function_copy(arena, task.shape);
        task.body = function_copy(arena, task.body);
        PUSH(arena, &copies, task);
    }
    return copies;
}

static void find_written(const Function *function, bool *written) {
    for (Value value = 1; value < function->values.count; value++)
        if (op_is(ir_op(function, value), WRITES) && ir_array_accessed(function, value))
            written[ir_at(function, ir_operand(function, value, 0))->index] = true;
}

Tasks compile_tasks(Pipeline *pipeline, Kernel *kernel, const Signature *signature,
                    const Binding *bindings, bool *written) {
    double time = os_seconds();
    Function *f = stage_kernel(pipeline->scratch, kernel, signature, bindings, pipeline->checks);
    made(pipeline, "stage", f);
    find_written(f, written);
    time = notes_time(pipeline->notes, "stage", time);

    if (kernel_has_formats(kernel))
        f = RUN(retype_formats, f);
    f = RUN(serialise_loops, f, pipeline->notes);
    if (kernel->carries_tangents)
        group_named_tangents(f);
    if (pipeline->debug)
        f = RUN(check_arithmetic, f);
    if (pipeline->checks)
        f = RUN(check_bounds, f);
    f = clean_up(pipeline, f);
    f = made(pipeline, "optimise", RUN(contract, f));
    kernel->rounding_is_fixed = true;

    Tasks tasks = split_tasks(f);
    for (uint32_t i = 0; i < tasks.count; i++) {
        f = made(pipeline, "split_tasks", tasks.items[i].body);
        if (ir_contains(f, OP_RANDOM))
            f = RUN(promote_locals, RUN(lower_random, f));
        f = RUN(relax_atomics, f, true, NULL);
        if (kernel_has_formats(kernel))
            f = RUN(show_format_slopes, f);
        tasks.items[i].body = made(pipeline, "split", f);
    }
    add_shared_gradients(&tasks);
    if (kernel->carries_tangents)
        add_shared_tangents(&tasks);
    notes_time(pipeline->notes, "optimise", time);
    return copy_tasks(kernel->arena, &tasks);
}

// Differentiation drops the forward task's messages, so its result is checked anew.
static Function *settle(const Pipeline *pipeline, Function *f) {
    f = clean_up(pipeline, f);
    reject_doubts(f);
    return pipeline->checks ? RUN(check_bounds, f) : f;
}

static Task differentiate(const Pipeline *pipeline, const Task *forward, bool bare) {
    ReverseOptions options = {
        bare, pipeline->target->lockstep && forward->body->body.arguments.count,
        pipeline->target->has_slow_memory, pipeline->save_everything, pipeline->notes};
    Task task = reverse_task(forward, options);
    task.place = forward->place;
    Function *f = made(pipeline, "reverse", task.body);
    if (ir_contains(f, OP_ATTACH_NEXT))
        f = RUN(advance_attachments, f);
    task.body = made(pipeline, "gradient", settle(pipeline, f));
    return task;
}

static Tasks with_gathers(const Pipeline *pipeline, const Tasks *tasks) {
    Tasks all = {0};
    for (uint32_t i = 0; i < tasks->count; i++) {
        Task task = tasks->items[i];
        Task gather;
        // Lanes in lockstep get their interior from opt/interior.c, unless there are checks.
        bool copies_interior = !pipeline->target->lockstep || pipeline->checks;
        if (gather_stencils(&task, &gather, copies_interior, pipeline->notes)) {
            gather.body = made(pipeline, "gradient", settle(pipeline, gather.body));
            PUSH(pipeline->scratch, &all, gather);
        }
        PUSH(pipeline->scratch, &all, task);
    }
    return all;
}

Tasks compile_gradient(Pipeline *pipeline, const Tasks *tasks, bool severed,
                       Footprint **footprints) {
    double time = os_seconds();
    Tasks gradients = copy_tasks(pipeline->scratch, tasks);
    for (uint32_t i = 0; i < gradients.count; i++) {
        Task *task = &gradients.items[i];
        if (severed)
            task->body = RUN(sever_stores, task->body);
        *task = differentiate(pipeline, task, false);
        footprints[i] = footprint_create(task->body->kernel->arena, task, NULL);
    }
    gradients = with_gathers(pipeline, &gradients);
    notes_time(pipeline->notes, "differentiate", time);
    return gradients;
}

Tasks compile_bare_gradient(Pipeline *pipeline, const Tasks *tasks, Hazards *hazards) {
    double time = os_seconds();
    uint32_t count = tasks->count;
    Tasks forward = copy_tasks(pipeline->scratch, tasks);
    Tasks all = copy_tasks(pipeline->scratch, tasks);
    HazardList found = {0};
    Timeline *timeline = list_accesses(&forward);
    for (uint32_t i = 0; i < count; i++)
        all.items[i].body = RUN(doubt_overwritten, timeline, i, &found);
    WantedCells wanted = {0};
    for (uint32_t i = 0; i < count; i++) {
        Task gradient = differentiate(pipeline, &all.items[i], true);
        gradient.place += count;
        PUSH(pipeline->scratch, &all, gradient);
        want_loaded_cells(&wanted, gradient.shape);
        want_loaded_cells(&wanted, gradient.body);
    }
    // A task may read back what it stores, so its slice grows until it wants nothing new.
    for (uint32_t i = count; i-- > 0;) {
        Function *slice = NULL;
        for (uint32_t known = UINT32_MAX; known != wanted.cells.count;) {
            known = wanted.cells.count;
            slice = settle(pipeline, RUN(recompute_shared, all.items[i].body, &wanted));
            want_loaded_cells(&wanted, slice);
        }
        all.items[i].body = slice;
    }
    *hazards = (Hazards){.list = hazards_relied_on(&all, &found)};
    for (uint32_t i = 0; i < all.count; i++)
        if (ir_contains(all.items[i].body, OP_DOUBT))
            all.items[i].body = clean_up(pipeline, RUN(lift_doubts, all.items[i].body));
    if (hazards->list.count)
        hazards->footprints = footprints_after_launch(&forward, &wanted);
    all = with_gathers(pipeline, &all);
    notes_time(pipeline->notes, "differentiate", time);
    return all;
}

// Nothing here folds, so that the values round as they do without tangents.
Tasks compile_tangents(Pipeline *pipeline, const Tasks *tasks, bool are_gradients) {
    double time = os_seconds();
    Tasks plain = copy_tasks(pipeline->scratch, tasks);
    Tasks all = {0};
    for (uint32_t i = 0; i < plain.count; i++) {
        Task task = plain.items[i];
        const Function *f = RUN(relax_atomics, task.body, true, NULL);
        if (f->kernel->severs_tangents && !are_gradients)
            f = RUN(sever_stores, f);
        task.body = RUN(remove_dead_code, RUN(carry_tangents, f, are_gradients));
        Task extrema = {.location = task.location,
                        .place = task.place,
                        .shape = task.shape,
                        .body = isolate_extrema(f)};
        if (extrema.body) {
            extrema.body = made(pipeline, "tangents", settle(pipeline, extrema.body));
            PUSH(pipeline->scratch, &all, extrema);
        }
        made(pipeline, "tangents", task.body);
        PUSH(pipeline->scratch, &all, task);
    }
    notes_time(pipeline->notes, "differentiate", time);
    return all;
}

static const Function *find_elementary(void *data, Op op, Type type) {
    Pipeline *pipeline = data;
    const Function **known = &pipeline->elementary[op][type == AJ_F64];
    if (!*known) {
        Function *f = stage_elementary(pipeline->scratch, pipeline->prelude, op, type);
        *known = RUN(remove_dead_code, RUN(simplify, RUN(promote_locals, f)));
    }
    return *known;
}

static void add_routines(Pipeline *pipeline, const Function *task) {
    Kernel *kernel = task->kernel;
    for (Value value = 1; value < task->values.count; value++) {
        const Instruction *call = ir_at(task, value);
        const Function **routine = &kernel->routines[call->op][call->type == AJ_F64];
        if (!op_is(call->op, ELEMENTARY) || *routine)
            continue;
        Function *f = RUN(lower_booleans, find_elementary(pipeline, call->op, call->type));
        f = RUN(lower_partial_ops, RUN(simplify, f), pipeline->target->lockstep);
        f = function_copy(kernel->arena, RUN(remove_dead_code, f));
        f->kernel = kernel;
        *routine = f;
    }
}

static Function *without_attachments(const Pipeline *pipeline, Function *f) {
    bool any =
        ir_contains(f, OP_ATTACH) || ir_contains(f, OP_ATTACH_NEXT) || ir_contains(f, OP_CAUTION);
    return any ? RUN(lower_attachments, f) : f;
}

static Function *lower_operations(Pipeline *pipeline, const Task *task, Function *f) {
    const Target *target = pipeline->target;
    Relay relay = start_relay(f);
    if (ir_contains(f, OP_LOCAL))
        NEXT(promote_locals, f);
    NEXT(forward_memory, f);
    if (!task->cooperates)
        NEXT(remove_dead_stores, f);
    NEXT(lower_hints, f, target);
    NEXT(simplify, f);
    NEXT(lower_booleans, f);
    NEXT(lower_addresses, f);
    if (!target->reference) {
        NEXT(lower_atomics, f, target);
        if (types_used(f) & HALVES)
            NEXT(lower_halves, f);
        ElementaryOptions options = {find_elementary, pipeline, target->has_calls, pipeline->notes,
                                     task->cooperates && !target->lockstep};
        NEXT(remove_dead_code, f);
        NEXT(lower_elementary, f, options);
        NEXT(lower_booleans, f);
    }
    NEXT(simplify, f);
    NEXT(remove_dead_code, f);
    NEXT(simplify, f);
    // Folding leaves a detach where two bit casts cancel, as they may in an inlined function.
    if (ir_contains(f, OP_DETACH))
        NEXT(lower_hints, f, target);
    if (!target->reference)
        NEXT(lower_partial_ops, f, target->lockstep);
    NEXT(hoist_invariants, f);
    NEXT(number_values, f);
    NEXT(remove_dead_code, f);
    return end_relay(&relay, f);
}

static void lower_task(Pipeline *pipeline, Task *task) {
    const Target *target = pipeline->target;
    task->body =
        RUN(relax_atomics, without_attachments(pipeline, task->body), false, pipeline->notes);
    task->lanes = choose_lanes(task, target, pipeline->notes);
    if (ir_has_tiles(task->body)) {
        task->body = RUN(remove_dead_code, task->body);
        task->body = made(pipeline, "tiles", RUN(distribute_tiles, task, target, pipeline->notes));
        task->body = RUN(number_values, RUN(promote_locals, task->body));
    } else {
        note_idle_pipelines(task->body, pipeline->notes);
    }
    task->shape = RUN(lower_hints, without_attachments(pipeline, task->shape), target);
    task->shape = RUN(lower_addresses, RUN(lower_booleans, task->shape));

    if (kernel_has_formats(task->body->kernel))
        task->body = RUN(lower_formats, RUN(remove_dead_code, task->body), target, pipeline->notes);
    if (target->cuts_loops_short && ir_contains(task->body, OP_LOOP))
        task->body = RUN(probe_loops, task);
    bool copies = target->lockstep && has_interior(task, pipeline->notes);
    if (ir_contains(task->body, OP_MESSAGE))
        task->body = RUN(lower_messages, task);
    Function *f = task->streams.count ? RUN(lower_saves, task, target) : task->body;
    if (copies)
        f = RUN(copy_interior, f);
    f = task->body = made(pipeline, "lower", lower_operations(pipeline, task, f));
    verify_function(f, "lowering");
    if (target->has_calls)
        add_routines(pipeline, f);
}

Tasks lower_tasks(Pipeline *pipeline, const Tasks *tasks) {
    if (!tasks->count)
        return *tasks;
    double time = os_seconds();
    Tasks lowered = copy_tasks(pipeline->scratch, tasks);
    for (uint32_t i = 0; i < lowered.count; i++)
        lower_task(pipeline, &lowered.items[i]);
    lowered = copy_tasks(lowered.items[0].body->kernel->arena, &lowered);
    for (uint32_t i = 0; i < lowered.count; i++)
        task_list_inputs(&lowered.items[i]);
    notes_time(pipeline->notes, "lower", time);
    return lowered;
}
