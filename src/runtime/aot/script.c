#include "runtime/aot/script.h"

#include <string.h>

#include "runtime/call.h"

// A shared array as the task at place `before` found it, for the gradient of task `reader`.
typedef struct Snapshot {
    uint32_t array, before, reader;
} Snapshot;

typedef struct Scribe {
    Arena *arena;
    Variant *variant;
    Script script;
    VECTOR(Snapshot) snapshots;
    const Executable *executable; // of the pass in hand
    uint32_t first_task;          // likewise
    Directives *pass;
} Scribe;

// ---- Tasks

static ArrayList arrays_accessed(Arena *arena, const Function *function, Trait trait) {
    bool *is_accessed = NEW_ARRAY(arena, bool, function->kernel->arrays.count);
    for (Value value = 1; value < function->values.count; value++)
        if (op_is(ir_op(function, value), trait) &&
            ir_array_of(function, ir_operand(function, value, 0)))
            is_accessed[ir_at(function, ir_operand(function, value, 0))->index] = true;
    ArrayList list = {0};
    for (uint32_t array = 0; array < function->kernel->arrays.count; array++)
        if (is_accessed[array])
            PUSH(arena, &list, array);
    return list;
}

static bool has_array(ArrayList list, uint32_t array) {
    for (uint32_t i = 0; i < list.count; i++)
        if (list.items[i] == array)
            return true;
    return false;
}

static void add_directive(Scribe *scribe, Directive directive) {
    PUSH(scribe->arena, scribe->pass, directive);
}

// Lists the pass's tasks, and zeroes what they use of the frame.
static void begin_pass(Scribe *scribe, Purpose purpose, Directives *pass) {
    Arena *arena = scribe->arena;
    Script *script = &scribe->script;
    const Kernel *kernel = scribe->variant->kernel;
    scribe->executable = &scribe->variant->executables[purpose];
    scribe->first_task = script->tasks.count;
    scribe->pass = pass;
    bool *is_used = NEW_ARRAY(arena, bool, kernel->arrays.count);
    for (uint32_t i = 0; i < scribe->executable->tasks.count; i++) {
        const Task *task = &scribe->executable->tasks.items[i];
        ScriptedTask details = {task->place % scribe->variant->tasks.count,
                                arrays_accessed(arena, task->body, READS),
                                arrays_accessed(arena, task->body, WRITES)};
        PUSH(arena, &script->tasks, *task);
        PUSH(arena, &script->details, details);
        const ArrayList lists[] = {details.reads, details.writes,
                                   arrays_accessed(arena, task->shape, READS)};
        for (const ArrayList *list = lists; list < lists + COUNT_OF(lists); list++)
            for (uint32_t k = 0; k < list->count; k++)
                is_used[list->items[k]] = true;
    }
    for (uint32_t array = 0; array < kernel->arrays.count; array++)
        if (is_used[array] && is_in_frame(kernel, array))
            add_directive(scribe, (Directive){.action = ACTION_ZERO, .subject = array});
}

static void run_place(Scribe *scribe, uint32_t place, Directives before_retry) {
    for (const Step *step = &scribe->executable->steps[place]; step && step->task;
         step = step->next) {
        Directive run = {.action = ACTION_RUN, .subject = scribe->first_task + step->index};
        for (uint32_t i = 0; i < step->task->streams.count; i++)
            if (step->task->streams.items[i].measured)
                run.before_retry = before_retry;
        add_directive(scribe, run);
    }
}

// ---- The gradient

// Most shared arrays are written once, and so need none.
static void plan_snapshots(Scribe *scribe, uint32_t reader) {
    const Executable *bare = scribe->executable;
    const Step *gradient = &bare->steps[scribe->variant->tasks.count + reader];
    const Call call = {.variant = scribe->variant};
    for (uint32_t i = 0; i < gradient->uses.count; i++) {
        uint32_t array = gradient->uses.items[i];
        uint32_t before = reader + step_reads_at_exit(&call, gradient, array);
        bool changes = false;
        for (uint32_t place = before; place < bare->step_count; place++)
            changes = changes || has_array(bare->steps[place].writes, array);
        if (!changes || !is_in_frame(scribe->variant->kernel, array))
            continue;
        PUSH(scribe->arena, &scribe->snapshots, (Snapshot){array, before, reader});
        PUSH(scribe->arena, &scribe->script.snapshots, array);
    }
}

static void write_gradient(Scribe *scribe) {
    uint32_t count = scribe->variant->tasks.count;
    uint32_t first = scribe->variant->kernel->arrays.count;
    for (uint32_t task = 0; task < count; task++)
        plan_snapshots(scribe, task);
    const Snapshot *snapshots = scribe->snapshots.items;
    uint32_t snapshot_count = scribe->snapshots.count;
    for (uint32_t task = 0; task <= count; task++) {
        for (uint32_t i = 0; i < snapshot_count; i++)
            if (snapshots[i].before == task)
                add_directive(scribe,
                              (Directive){ACTION_COPY, first + i, .source = snapshots[i].array});
        if (task < count)
            run_place(scribe, task, (Directives){0});
    }
    for (uint32_t task = count; task-- > 0;) {
        Directives restores = {0};
        for (uint32_t i = 0; i < snapshot_count; i++) {
            if (snapshots[i].reader != task)
                continue;
            Directive restore = {ACTION_COPY, snapshots[i].array, .source = first + i};
            add_directive(scribe, restore);
            restore.waits = !restores.count;
            PUSH(scribe->arena, &restores, restore);
        }
        run_place(scribe, count + task, restores);
    }
}

// ---- Barriers

// `uses` has the traits of each buffer's accesses since the last barrier.
static bool conflicts(const uint8_t *uses, ArrayList buffers, unsigned traits) {
    for (uint32_t i = 0; i < buffers.count; i++)
        if (uses[buffers.items[i]] & traits)
            return true;
    return false;
}

// The first step waits for whatever the host did before.
static void place_barriers(Scribe *scribe, Directives pass) {
    const Script *script = &scribe->script;
    size_t buffers = scribe->variant->kernel->arrays.count + script->snapshots.count;
    uint8_t *uses = NEW_ARRAY(scribe->arena, uint8_t, buffers);
    for (uint32_t i = 0; i < pass.count; i++) {
        Directive *step = &pass.items[i];
        ScriptedTask access = {.reads = {&step->source, step->action == ACTION_COPY, 0},
                               .writes = {&step->subject, 1, 0}};
        if (step->action == ACTION_RUN)
            access = script->details.items[step->subject];
        step->waits = !i || conflicts(uses, access.reads, WRITES) ||
                      conflicts(uses, access.writes, READS | WRITES);
        if (step->waits)
            memset(uses, 0, buffers);
        for (uint32_t k = 0; k < access.reads.count; k++)
            uses[access.reads.items[k]] |= READS;
        for (uint32_t k = 0; k < access.writes.count; k++)
            uses[access.writes.items[k]] |= WRITES;
    }
}

Script write_script(Arena *arena, Variant *variant, bool gradient) {
    Scribe scribe = {.arena = arena, .variant = variant};
    begin_pass(&scribe, FORWARD, &scribe.script.forward);
    for (uint32_t place = 0; place < scribe.executable->step_count; place++)
        run_place(&scribe, place, (Directives){0});
    if (gradient) {
        begin_pass(&scribe, BARE_GRADIENT, &scribe.script.gradient);
        write_gradient(&scribe);
    }
    place_barriers(&scribe, scribe.script.forward);
    place_barriers(&scribe, scribe.script.gradient);
    return scribe.script;
}
