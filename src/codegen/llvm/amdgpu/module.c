// The module, and the frame of each function in it.
//
// A thread of a parallel kernel runs the iteration that has its index, if there is one. If the
// kernel keeps totals, the thread goes on by strides of the whole grid, so that a block has many
// iterations to its atomic.

#include <inttypes.h>
#include <stdio.h>

#include "codegen/llvm/amdgpu/thread.h"

// Offsets among the arguments that the runtime appends ("Code Object V5 Metadata").
enum { HIDDEN_BLOCK_COUNT = 0, HIDDEN_BLOCK_SIZE = 12 };

Term amdgpu_call(Thread *thread, Type type, const char *name, const Term *arguments, size_t count) {
    Writer *writer = &thread->writer;
    return call_intrinsic(writer, (Term){type, 1, "result"},
                          arena_format(writer->arena, "llvm.amdgcn.%s", name), arguments, count);
}

static Thread start_function(Writer writer, const AmdgpuChip *chip, const Function *function) {
    Thread thread = {.writer = writer,
                     .chip = chip,
                     .function = function,
                     .terms = NEW_ARRAY(writer.arena, Term, function->values.count)};
    for (Value value = 1; value < function->values.count; value++) {
        const Instruction *leaf = ir_at(function, value);
        if (leaf->op == OP_CONSTANT)
            thread.terms[value] = constant(&thread.writer, leaf->type, 1, leaf->bits);
    }
    return thread;
}

static void write_routine(LlvmText *module, const AmdgpuChip *chip, const Kernel *kernel,
                          const Instruction *call) {
    const char *name =
        arena_format(module->text.arena, "%s_%s", op_table[call->op].name, type_name(call->type));
    if (!claim_function(module, name))
        return;
    const Function *routine = kernel->routines[call->op][call->type == AJ_F64];
    Values arguments = routine->body.arguments;
    Term parameters[] = {{call->type, 1, "%first"}, {call->type, 1, "%second"}};
    Writer writer = begin_function(
        module, arguments.count == 1 ? "internal $t @$s($v)" : "internal $t @$s($v, $v)",
        parameters[0], name, parameters[0], parameters[1]);
    Thread thread = start_function(writer, chip, routine);
    for (uint32_t i = 0; i < MIN(arguments.count, COUNT_OF(parameters)); i++)
        thread.terms[arguments.items[i]] = parameters[i];
    amdgpu_write_region(&thread, &routine->body);
    emit(&thread.writer, "ret $v", thread.terms[routine->body.yields.items[0]]);
    end_function(&thread.writer);
}

// ---- Kernels

static Term read_hidden(Thread *thread, Type type, uint32_t offset) {
    Writer *writer = &thread->writer;
    Term hidden = amdgpu_call(thread, POINTER_INTO(CONSTANT_SPACE), "implicitarg.ptr", NULL, 0);
    Term address = element_address(writer, AJ_U8, hidden, number_of(thread, AJ_U32, offset));
    return convert(writer, AJ_U32, load_from(writer, type, 1, address));
}

static void write_iteration(Thread *thread, Term index) {
    amdgpu_find_iteration(thread, index);
    amdgpu_write_region(thread, &thread->function->body);
}

static void write_strides(Thread *thread, Term first, Term stride, Term count) {
    Writer *writer = &thread->writer;
    Variable next = variable_from(writer, first);
    Label top = begin_do(writer);
    Term index = read_variable(writer, next);
    write_iteration(thread, index);
    index = apply(writer, OP_ADD, index, stride);
    set_variable(writer, next, index);
    end_do_while(writer, top, apply(writer, OP_LT, index, count));
}

static void write_parallel(Thread *thread, Term count) {
    Writer *writer = &thread->writer;
    Term threads = read_hidden(thread, AJ_U16, HIDDEN_BLOCK_SIZE);
    Term block = amdgpu_call(thread, AJ_U32, "workgroup.id.x", NULL, 0);
    Term place = amdgpu_call(thread, AJ_U32, "workitem.id.x", NULL, 0);
    Term first = apply(writer, OP_ADD, apply(writer, OP_MUL, block, threads), place);
    Label has_work = begin_if(writer, apply(writer, OP_LT, first, count));
    if (thread->entry->strides) {
        Term stride =
            apply(writer, OP_MUL, read_hidden(thread, AJ_U32, HIDDEN_BLOCK_COUNT), threads);
        write_strides(thread, first, stride, count);
    } else {
        write_iteration(thread, first);
    }
    end_if(writer, has_work);
    amdgpu_deliver_totals(thread, place, threads);
}

// A block is a worker, so that LLVM can tell that all its threads reach each barrier.
static void write_worker(Thread *thread) {
    Writer *writer = &thread->writer;
    uint32_t lanes = thread->entry->threads = thread->task->lanes;
    Term block = amdgpu_call(thread, AJ_U32, "workgroup.id.x", NULL, 0);
    Term place = amdgpu_call(thread, AJ_U32, "workitem.id.x", NULL, 0);
    amdgpu_find_iteration(thread, apply_number(writer, OP_MUL, block, lanes));
    for (Value value = 1; value < thread->function->values.count; value++)
        if (ir_op(thread->function, value) == OP_LANE ||
            value == LAST(thread->function->body.arguments))
            thread->terms[value] = convert(writer, ir_type(thread->function, value), place);
    amdgpu_write_region(thread, &thread->function->body);
}

static void write_kernel(LlvmText *module, const AmdgpuChip *chip, PtxEntry *entry, Notes *notes) {
    const Task *task = entry->task;
    Arena *arena = module->text.arena;
    if (task->body->body.arguments.count > AJ_MAX_RANK)
        fail(arena->environment, AJ_ERROR_DEVICE, task->location,
             "a parallel loop on an AMD GPU has at most %d axes", AJ_MAX_RANK);
    amdgpu_plan_arguments(entry, arena, notes);
    Writer writer = begin_function(
        module, "protected amdgpu_kernel void @$s($t byref([$u x i64]) align 8 %arguments)",
        entry->name, (Term){POINTER_INTO(CONSTANT_SPACE), 1, NULL},
        entry->spills ? 1 : entry->words);
    Thread thread = start_function(writer, chip, task->body);
    thread.notes = notes;
    thread.task = task;
    thread.entry = entry;
    thread.survey = survey_task(arena, task);
    thread.texels = NEW_ARRAY(arena, Variable, task->body->values.count);
    Term count = amdgpu_read_arguments(&thread);
    amdgpu_plan_atomics(&thread);
    if (task->cooperates)
        write_worker(&thread);
    else if (task->body->body.arguments.count)
        write_parallel(&thread, count);
    else
        write_iteration(&thread, number_of(&thread, AJ_U32, 0));
    emit(&thread.writer, "ret void");
    end_function(&thread.writer);
    if (thread.common_bytes)
        text_format(&module->text,
                    "@common.%s = internal addrspace(%d) global [%u x i8] undef, align 16\n",
                    entry->name, SHARED_SPACE, thread.common_bytes);
}

// ---- The module

// Unless told that a kernel does without these, LLVM has the runtime provide each. Subnormals are
// kept by default. Only with `norecurse` does it know how much stack a kernel with calls needs.
static void write_header(Text *text, const AmdgpuChip *chip) {
    static const char *const unused[] = {"completion-action",  "default-queue", "dispatch-id",
                                         "heap-ptr",           "hostcall-ptr",  "queue-ptr",
                                         "multigrid-sync-arg", "dispatch-ptr",  "workgroup-id-y",
                                         "workgroup-id-z",     "workitem-id-y", "workitem-id-z"};
    text_format(
        text,
        "target triple = \"amdgcn-amd-amdhsa\"\n"
        "attributes #0 = { nounwind norecurse \"target-cpu\"=\"%s\" \"target-features\"=\"%s\" "
        "\"amdgpu-flat-work-group-size\"=\"1,%d\"",
        chip->name, amdgpu_features(chip), PTX_LARGEST_BLOCK);
    for (size_t i = 0; i < COUNT_OF(unused); i++)
        text_format(text, " \"amdgpu-no-%s\"", unused[i]);
    // What atomics.c promises of each atomic, as LLVM 19 wants it said.
    text_add(text, " \"amdgpu-unsafe-fp-atomics\"=\"true\"");
    text_format(text,
                " }\n!llvm.module.flags = !{!1}\n" EMPTY_NODE " = !{}\n"
                "!1 = !{i32 1, !\"amdhsa_code_object_version\", i32 %d}\n",
                100 * AMDGPU_CODE_OBJECT_VERSION);
}

PtxEntry *amdgpu_generate(Text *module, Arena *lasting, const AmdgpuChip *chip, const Tasks *tasks,
                          Notes *notes) {
    LlvmText llvm = {.text = *module,
                     .has_fma = true,
                     .has_rounding = true,
                     .has_float_minimum = true,
                     .stack_space = PRIVATE_SPACE};
    write_header(&llvm.text, chip);
    PtxEntry *entries = NEW_ARRAY(lasting, PtxEntry, tasks->count);
    for (uint32_t i = 0; i < tasks->count; i++) {
        const Task *task = &tasks->items[i];
        for (Value value = 1; value < task->body->values.count; value++)
            if (op_is(ir_op(task->body, value), ELEMENTARY))
                write_routine(&llvm, chip, task->body->kernel, ir_at(task->body, value));
        entries[i] =
            (PtxEntry){.task = task,
                       .input_multiples = NEW_ARRAY(lasting, uint8_t, task->inputs.count),
                       .address_multiples = NEW_ARRAY(lasting, uint8_t, task->buffers.count)};
        (void)snprintf(entries[i].name, sizeof(entries[i].name), "task%" PRIu32, i);
        write_kernel(&llvm, chip, &entries[i], notes);
    }
    *module = llvm.text;
    return entries;
}
