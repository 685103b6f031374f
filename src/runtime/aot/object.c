// The object file. A task has the functions that the CPU device would compile for it, and its
// shape, which the device interprets, becomes one more.

#include "runtime/aot/object.h"

#include <stddef.h>

#include "base/watch.h"
#include "device/cpu/machine.h"
#include "ir/rewrite.h"
#include "opt/lower.h"
#include "runtime/aot/driver/passes.h"
#include "runtime/aot/platform.h"
#include "toolchain/object.h"

// The driver cannot include the library's headers, so it repeats how a task is called.
#define SAME(ours, drivers) _Static_assert((size_t)(ours) == (size_t)(drivers), #drivers)
#define SAME_MEMBER(Ours, drivers, member) SAME(offsetof(Ours, member), offsetof(drivers, member))
SAME(AJ_MAX_RANK, AJD_MOST_AXES);
SAME(LEDGER_PAGE_BITS, AJD_PAGE_BITS);
SAME(LEDGER_OVERHANG, AJD_OVERHANG);
SAME(MOST_LEDGERS, AJD_MOST_LEDGERS);
SAME(STATUS_FAULT, AJD_STATUS_FAULT);
SAME(STATUS_LOGGED, AJD_STATUS_LOGGED);
SAME(STATUS_DEPTHS, AJD_STATUS_DEPTHS);
SAME(LOG_WORDS, AJD_LOG_WORDS);
SAME(WORK_BETWEEN_LOOKS, AJD_CREDIT);
SAME(ARRAY_PENDING - ARRAY_STATUS, AJD_PENDING - AJD_STATUS);
SAME(sizeof(BlockAxis), sizeof(ajd_axis));
SAME(sizeof(Ledger), sizeof(ajd_ledger));
SAME(sizeof(Lookout), sizeof(ajd_lookout));
SAME_MEMBER(BlockAxis, ajd_axis, counters);
SAME_MEMBER(Block, ajd_block, axes);
SAME_MEMBER(Ledger, ajd_ledger, open);
SAME_MEMBER(Lookout, ajd_lookout, look);
SAME_MEMBER(Lookout, ajd_lookout, ledgers);

// The default does not depend on what the building machine has, since the object will run
// elsewhere.
Platform object_platform(Arena *arena, const char *name) {
    name = name ? name : HOST_IS_X86 ? "avx2" : "neon";
    const InstructionSet *set = find_instruction_set(strcmp(name, "aarch64") ? name : "neon");
    if (!set)
        fail(arena->environment, AJ_ERROR_USAGE, NULL,
             "there is no target 'object:%s'; object takes sse, avx2, avx512, and neon or aarch64",
             name);
    // Pairs need a third function for each task, to fall back on.
    Target target = cpu_target(set);
    target.pairs = false;
    return (Platform){arena_format(arena, "object:%s", set->name), target, .set = set};
}

// ---- A call's numbers and buffers

uint32_t open_axes(const Array *array) {
    uint32_t count = 0;
    while (count < array->rank && array->extents[count] == AJ_ANY)
        count++;
    return count;
}

static void note_uses(Object *object) {
    const Script *script = object->script;
    uint32_t forward_count = object->variant->executables[FORWARD].tasks.count;
    for (uint32_t i = 0; i < script->tasks.count; i++) {
        const Task *task = &script->tasks.items[i];
        ArrayList writes = script->details.items[i].writes;
        for (uint32_t k = 0; k < writes.count; k++)
            object->seats[writes.items[k]].is_written[i >= forward_count] = true;
        for (uint32_t k = 0; i < forward_count && k < task->buffers.count; k++)
            object->seats[ir_at(task->body, task->buffers.items[k])->index].is_forward = true;
        object->first_scalar = MAX(object->first_scalar, AJD_CAPACITIES + task->streams.count);
    }
}

static void assign_seats(Object *object) {
    const Kernel *kernel = object->variant->kernel;
    uint32_t count = kernel->arrays.count + object->script->snapshots.count;
    Seat *seats = object->seats = NEW_ARRAY(object->arena, Seat, count);
    note_uses(object);
    object->number_count = object->first_scalar + kernel->scalars.count;
    object->buffer_count = AJD_ARRAYS;
    for (uint32_t i = 0; i < kernel->arrays.count; i++) {
        const Array *array = &kernel->arrays.items[i];
        if (array->role >= ARRAY_STATUS)
            seats[i].buffer = AJD_STATUS + array->role - ARRAY_STATUS;
        if (array->role >= ARRAY_STATUS || is_in_frame(kernel, i))
            continue;
        seats[i].buffer = object->buffer_count++;
        seats[i].is_callers = true;
        seats[i].is_forward |= !array_holds_gradients(kernel, array);
        if (array->role != ARRAY_ARGUMENT) {
            seats[i].extents = seats[array->source].extents;
            continue;
        }
        // What the source writes may not overlap the rest, even if the stores have been removed.
        seats[i].is_written[0] |= object->variant->written[array->source];
        seats[i].extents = object->number_count;
        object->number_count += open_axes(array);
    }
    for (uint32_t i = 0; i < count; i++)
        if (!seats[i].buffer)
            seats[i].buffer = object->buffer_count++;
}

// ---- Functions

static uint32_t add_function(Object *object, const Task *task, LaneLayout layout) {
    const char *name =
        arena_format(object->arena, "kernel.%s.%u", object->name, object->functions.count);
    PUSH(object->arena, &object->functions,
         (SimdTask){.task = task,
                    .layout = layout,
                    .lanes = task->lanes,
                    .name = name,
                    .is_internal = true});
    return object->functions.count - 1;
}

// A serial task that stores the trips and the known depths among a call's numbers.
static const Task *task_for_shape(const Object *object, const Task *task) {
    Rewriter rewriter = {0};
    Builder *builder = &rewriter.builder;
    rewriter_start(&rewriter, task->shape);
    Values yields = rewrite_region(&rewriter, &task->shape->body);
    uint32_t axes = task->body->body.arguments.count;
    for (uint32_t i = 0; i < axes + task->streams.count; i++) {
        if (i >= axes && task->streams.items[i - axes].measured)
            continue;
        uint32_t width = type_width(ir_type(builder->function, yields.items[i]));
        Value bits = ir_cast(builder, integer_type(width, false), yields.items[i]);
        uint32_t number = i < axes ? AJD_TRIPS + i : AJD_CAPACITIES + i - axes;
        ir_store(builder, ir_array(builder, object->numbers_array),
                 VALUES(ir_integer(builder, AJ_I32, number)), ir_cast(builder, AJ_U64, bits));
    }
    ir_return(builder, NO_VALUES);
    Task *made = NEW(object->arena, Task);
    *made = (Task){task->location, .body = lower_partial_ops(builder->function, false), .lanes = 1};
    task_list_inputs(made);
    return made;
}

static TaskFunctions add_functions(Object *object, const Task *task) {
    uint32_t axes = task->body->body.arguments.count;
    TaskFunctions functions = {.shape = -1};
    if (axes || task->streams.count)
        functions.shape =
            (int32_t)add_function(object, task_for_shape(object, task), LAYOUT_SCALAR);
    LaneLayout likely = likely_layout(object->set, task),
               narrow = choose_layout(object->set, task, 1);
    functions.code = functions.narrow_code = add_function(object, task, likely);
    if (narrow != likely && task_likely_trips(task, axes - 1) == UINT64_MAX)
        functions.narrow_code = add_function(object, task, narrow);
    return functions;
}

// The symbol has a hash of the code. So builds that differ never clash, a header links only with
// its own code, and of two that are the same either will do.
static void export_functions(Object *object, Text *module) {
    Digest digest = digest_bytes((Bytes){module->data, module->length});
    object->symbol = arena_format(object->arena, "adjoin_%s_%.16s", object->name,
                                  spell_digest(object->arena, digest));
    text_format(module, "@%s = weak_odr constant [%u x ptr] [", object->symbol,
                object->functions.count);
    for (uint32_t i = 0; i < object->functions.count; i++)
        text_format(module, "%sptr @%s", i ? ", " : "", object->functions.items[i].name);
    text_add(module, "]\n");
}

static Bytes compile_file(const InstructionSet *set, const Text *module) {
    Environment *environment = module->arena->environment;
    const char *reason = NULL;
    const Llvm *llvm = llvm_open_cpu(set->is_x86, &reason);
    if (!llvm)
        fail(environment, AJ_ERROR_DEVICE, NULL,
             "building an object needs the package libllvm15, or a later one: %s", reason);
    return compile_for(llvm, set->processor, set->features, module, NULL);
}

void compile_for_object(Object *object) {
    const Tasks *tasks = &object->script->tasks;
    assign_seats(object);
    object->numbers_array =
        kernel_add_array(object->variant->kernel, (Array){.name = ".numbers",
                                                          .role = ARRAY_SHARED,
                                                          .type = AJ_U64,
                                                          .rank = 1,
                                                          .extents = {object->number_count},
                                                          .contiguous = true});
    object->task_functions = NEW_ARRAY(object->arena, TaskFunctions, tasks->count);
    for (uint32_t i = 0; i < tasks->count; i++)
        object->task_functions[i] = add_functions(object, &tasks->items[i]);
    Text module = write_simd_module(object->arena, object->set, object->functions.items,
                                    object->functions.count, NULL);
    export_functions(object, &module);
    object->file = compile_file(object->set, &module);
}
