// The module, and the frame of each function in it.
//
// A thread of a parallel entry runs the pack that has its index, if there is one, and then likewise
// a single iteration from among those after the packs. If the entry keeps totals or copies, the
// thread goes on through both by strides of the whole grid, so that a block has many iterations to
// its atomic.

#include <inttypes.h>
#include <stdio.h>

#include "codegen/ptx/emitter.h"

// Unless a task cooperates, the lanes of a worker only lay out saved values, and have no bearing on
// the size of a block. One that does must leave room for a producer's warpgroup.
Target ptx_target(NvidiaUnits units, uint32_t shared_bytes) {
    Target target = {.lanes = 128,
                     .has_calls = true,
                     .has_slow_memory = true,
                     .types = ALL_TYPES,
                     .workgroups = {4 * WARPGROUP, shared_bytes, NUMBERS, LANE_REGISTERS},
                     .nvidia = units};
    for (Op op = 0; op < OP_COUNT; op++)
        target.atomics[op] = op_is_atomic(op) ? op_table[op].types & NUMBERS & ~HALVES : 0;
    return target;
}

// ---- Functions

static Emitter start_function(Arena *arena, const Function *function) {
    Emitter emitter = {.arena = arena,
                       .function = function,
                       .declarations.arena = arena,
                       .code.arena = arena,
                       .names = NEW_ARRAY(arena, Operand, function->values.count),
                       .uses = ir_count_uses(function)};
    for (Value value = 1; value < function->values.count; value++) {
        const Instruction *leaf = ir_at(function, value);
        if (leaf->op == OP_CONSTANT && emitter.uses[value])
            emitter.names[value] = ptx_constant(&emitter, leaf->type, leaf->bits);
    }
    return emitter;
}

static void finish_function(Text *module, const Emitter *emitter) {
    static const char *const kinds[] = {"pred %p", "b32 %r", "b64 %d"};
    text_add(module, "{\n");
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (emitter->registers[i])
            text_format(module, "    .reg .%s<%" PRIu32 ">;\n", kinds[i], emitter->registers[i]);
    text_add(module, text_string(&emitter->declarations));
    text_add(module, text_string(&emitter->code));
    text_add(module, "    ret;\n}\n");
}

static void write_routine(Text *module, const Function *routine, const Instruction *call) {
    Emitter emitter = start_function(module->arena, routine);
    const char *bits = ptx_bits(call->type);
    text_format(module, "\n.func (.reg .%s %%result) %s_%s(", bits, op_table[call->op].name,
                type_name(call->type));
    for (uint32_t i = 0; i < routine->body.arguments.count; i++) {
        Operand name = i ? "%second" : "%first";
        emitter.names[routine->body.arguments.items[i]] = name;
        text_format(module, "%s.reg .%s %s", i ? ", " : "", bits, name);
    }
    text_add(module, ")\n");
    ptx_write_region(&emitter, &routine->body);
    ptx_move(&emitter, call->type, "%result", emitter.names[routine->body.yields.items[0]]);
    finish_function(module, &emitter);
}

// ---- Entries

static void note_loads(const Emitter *emitter) {
    for (Value value = 1; value < emitter->function->values.count; value++) {
        const Instruction *load = ir_at(emitter->function, value);
        const Array *array =
            load->op == OP_LOAD ? ir_array_of(emitter->function, load->operands.items[0]) : NULL;
        if (!array || array->role >= ARRAY_STATUS)
            continue;
        const char *reason = ptx_decline_read_only(emitter, load->operands.items[0]);
        notes_add(emitter->notes,
                  (Note){"load", reason ? "plain" : "read_only", reason, load->location});
    }
}

// Shares out `count` packs, or else iterations from number `first`. A backward dispatch takes the
// warps in the other order, and the lanes of each in the usual one.
static void write_sweep(Emitter *emitter, Operand thread, Operand first, Operand count) {
    Operand place = ptx_copy(emitter, AJ_U32, thread);
    Operand places = ptx_binary(emitter, OP_ADD, AJ_U32, count, ptx_number(emitter, PTX_WARP - 1));
    places = ptx_binary(emitter, OP_AND, AJ_U32, places, ptx_number(emitter, -PTX_WARP));
    Operand turn = ptx_read_turn(emitter);
    Operand head = ptx_label(emitter);
    ptx_place(emitter, head);
    Operand index =
        ptx_binary(emitter, OP_ADD, AJ_U32, ptx_binary(emitter, OP_XOR, AJ_U32, place, turn),
                   ptx_binary(emitter, OP_AND, AJ_U32, places, turn));
    Operand next = ptx_unless(emitter, ptx_binary(emitter, OP_LT, AJ_U32, index, count));
    if (first) {
        ptx_find_iteration(emitter, ptx_binary(emitter, OP_ADD, AJ_U32, first, index));
        ptx_write_region(emitter, &emitter->function->body);
    } else {
        Operand length = ptx_number(emitter, emitter->entry->pack);
        ptx_find_iteration(emitter, ptx_binary(emitter, OP_MUL, AJ_U32, index, length));
        ptx_write_pack(emitter);
    }
    ptx_place(emitter, next);
    if (emitter->entry->strides) {
        Operand blocks = ptx_copy(emitter, AJ_U32, "%nctaid.x");
        Operand threads = ptx_copy(emitter, AJ_U32, "%ntid.x");
        ptx_emit(emitter, "mad.lo.u32 %s, %s, %s, %s", place, blocks, threads, place);
        ptx_emit(emitter, "@%s bra %s", ptx_binary(emitter, OP_LT, AJ_U32, place, places), head);
    }
}

static void write_parallel(Emitter *emitter) {
    Pen pen = ptx_pen(emitter);
    pen_start_copies(&pen);
    ptx_start_accumulators(emitter);
    Operand block = ptx_copy(emitter, AJ_U32, "%ctaid.x");
    Operand threads = ptx_copy(emitter, AJ_U32, "%ntid.x");
    Operand thread = ptx_copy(emitter, AJ_U32, "%tid.x");
    Operand index = ptx_result(emitter, AJ_U32, "mad.lo.u32 $, %s, %s, %s", block, threads, thread);
    Operand first = "0";
    if (emitter->packs) {
        Operand packs = ptx_read_word(emitter, AJ_U32, WORD_PACKS);
        write_sweep(emitter, index, NULL, packs);
        first =
            ptx_binary(emitter, OP_MUL, AJ_U32, packs, ptx_number(emitter, emitter->entry->pack));
    }
    Operand count = ptx_read_word(emitter, AJ_U32, WORD_COUNT);
    write_sweep(emitter, index, first, ptx_binary(emitter, OP_SUB, AJ_U32, count, first));
    pen_flush_copies(&pen);
    ptx_flush_accumulators(emitter);
}

static void write_entry(Text *module, PtxEntry *entry, uint32_t capability, Notes *notes) {
    const Task *task = entry->task;
    if (task->body->body.arguments.count > AJ_MAX_RANK)
        fail(module->arena->environment, AJ_ERROR_DEVICE, task->location,
             "a parallel loop on CUDA has at most %d axes", AJ_MAX_RANK);
    Emitter emitter = start_function(module->arena, task->body);
    emitter.notes = notes;
    emitter.task = task;
    emitter.entry = entry;
    emitter.capability = capability;
    emitter.survey = survey_task(module->arena, task);
    note_loads(&emitter);
    ptx_read_arguments(&emitter);
    bool is_parallel = !task->cooperates && task->body->body.arguments.count;
    const char *no_packs = is_parallel ? ptx_plan_packs(&emitter) : NULL;
    ptx_plan_writes(&emitter);
    if (task->cooperates) {
        ptx_write_block(&emitter);
    } else if (is_parallel) {
        notes_add(notes,
                  (Note){"accesses", no_packs ? "single" : "wide", no_packs, task->location});
        write_parallel(&emitter);
    } else {
        ptx_find_iteration(&emitter, "0");
        ptx_write_region(&emitter, &task->body->body);
    }
    text_format(module,
                "\n.visible .entry %s(.param .align %d .b8 arguments[%" PRIu32
                "]) .maxntid %u, 1, 1",
                entry->name, entry->maps.count ? 64 : 8, 8 * (entry->spills ? 1 : entry->words),
                entry->threads ? entry->threads : PTX_LARGEST_BLOCK);
    // Told nothing, the assembler saves registers, and leaves a loop's iterations in single file.
    if (!task->cooperates && ir_contains(task->body, OP_LOOP))
        text_add(module, " .minnctapersm 1");
    if (emitter.block.registers)
        text_format(module, " .maxnreg %u", emitter.block.registers);
    text_add(module, "\n");
    finish_function(module, &emitter);
}

// ---- The module

// The newest target that the GPU runs, in the oldest PTX that has it, which older drivers accept.
static void write_header(Text *module, uint32_t capability, const Tasks *tasks) {
    bool cooperates = false;
    bool needs_hopper = false;
    for (const Task *task = tasks->items; task < tasks->items + tasks->count; task++) {
        cooperates |= task->cooperates;
        needs_hopper |= task->cooperates && (ir_contains(task->body, OP_GROUP_PRODUCT) ||
                                             ir_contains(task->body, OP_BOX_MAP));
    }
    const char *target = needs_hopper       ? "8.0\n.target sm_90a"
                         : capability >= 90 ? "7.8\n.target sm_90"
                         : capability >= 80 ? "7.0\n.target sm_80"
                         : cooperates       ? "6.5\n.target sm_75"
                                            : "6.4\n.target sm_75";
    text_format(module, ".version %s\n.address_size 64\n", target);
    if (cooperates)
        text_add(module, ".extern .shared .align 1024 .b8 dynamic[];\n");
}

PtxEntry *ptx_generate(Text *module, Arena *lasting, uint32_t capability, const Tasks *tasks,
                       Notes *notes) {
    write_header(module, capability, tasks);
    bool is_written[OP_COUNT][2] = {0};
    PtxEntry *entries = NEW_ARRAY(lasting, PtxEntry, tasks->count);
    for (uint32_t i = 0; i < tasks->count; i++) {
        const Task *task = &tasks->items[i];
        for (Value value = 1; value < task->body->values.count; value++) {
            const Instruction *call = ir_at(task->body, value);
            bool is_double = call->type == AJ_F64;
            if (!op_is(call->op, ELEMENTARY) || is_written[call->op][is_double])
                continue;
            is_written[call->op][is_double] = true;
            write_routine(module, task->body->kernel->routines[call->op][is_double], call);
        }
        entries[i] =
            (PtxEntry){.task = task,
                       .input_multiples = NEW_ARRAY(lasting, uint8_t, task->inputs.count + 1),
                       .address_multiples = NEW_ARRAY(lasting, uint8_t, task->buffers.count + 1)};
        (void)snprintf(entries[i].name, sizeof(entries[i].name), "task%" PRIu32, i);
        ptx_list_maps(&entries[i], lasting);
        write_entry(module, &entries[i], capability, notes);
    }
    return entries;
}
