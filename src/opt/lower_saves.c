// Lays a gradient task's saved values out in one scratch array.
//
// Each worker has a block of rows, and each row holds one word for each of its lanes, so lanes
// in the same iteration of a loop touch consecutive memory. A stream takes `capacity * words`
// rows of the block.
//
// A common array that has no other memory takes a stretch of the last stream's one record, with a
// word or two for each element, and any lane may reach any of it.
//
// A measured stream may turn out too small. Its saves then pile up in the last record, and the
// iteration reports the depth that it needed, marks itself pending, and skips its backward half.
// The runtime makes room and runs the pending iterations again.

#include "ir/rewrite.h"
#include "opt/lower.h"

typedef struct Saver {
    Rewriter rewriter;
    Task *task;
    Type offset_type;
    Value lanes;          // in a row
    uint32_t *first_word; // for each saved value, within its record
    Value *starts;        // for each stream, the offset of its first row for this worker
    Value pending;        // this iteration's index in ARRAY_PENDING
} Saver;

static void lay_out_streams(Saver *saver) {
    Builder *builder = &saver->rewriter.builder;
    const Task *task = saver->task;
    Type type = saver->offset_type;
    saver->starts = NEW_ARRAY(builder->function->arena, Value, task->streams.count);
    Value block = ir_constant(builder, type, 0);
    for (uint32_t i = 0; i < task->streams.count; i++) {
        Value capacity =
            ir_cast(builder, type, ir_hidden_scalar(builder, SCALAR_CAPACITY, i, AJ_U32));
        Value record = ir_with(builder, OP_MUL, saver->lanes, task->streams.items[i].words);
        saver->starts[i] = block;
        block = ir_binary(builder, OP_ADD, block, ir_binary(builder, OP_MUL, capacity, record));
    }
    Value worker = ir_leaf(builder, (Instruction){.op = OP_WORKER, .type = type});
    Value start = ir_binary(builder, OP_MUL, worker, block);
    for (uint32_t i = 0; i < task->streams.count; i++)
        saver->starts[i] = ir_binary(builder, OP_ADD, start, saver->starts[i]);
}

// The words of a value lie `step` apart, from `offset` on.
static Value access_words(Builder *builder, Access access, Type type, Value offset, Value step) {
    Value memory = ir_hidden_array(builder, ARRAY_SAVED);
    Value words[2] = {0};
    for (uint32_t i = 0; i < word_count(type); i++) {
        offset = i ? ir_binary(builder, OP_ADD, offset, step) : offset;
        if (access.value)
            ir_store(builder, memory, VALUES(offset), word_of_value(builder, access.value, i));
        else
            words[i] = ir_load(builder, memory, VALUES(offset));
    }
    return access.value ? NO_VALUE : value_of_words(builder, type, words);
}

static bool is_scratch(const Instruction *memory) {
    return memory->op == OP_COMMON && memory->axis;
}

static Value access_scratch(Saver *saver, Value old) {
    Builder *builder = &saver->rewriter.builder;
    Value array = ir_operand(saver->rewriter.from, old, 0);
    const Instruction *common = ir_at(saver->rewriter.from, array);
    Access access = rewritten_access(&saver->rewriter, old);
    Value start = ir_with(builder, OP_ADD, saver->starts[saver->task->streams.count - 1],
                          (int64_t)saver->first_word[array] * saver->task->lanes);
    Value index = ir_cast(builder, saver->offset_type, access.indices.items[0]);
    return access_words(builder, access, common->type, ir_binary(builder, OP_ADD, start, index),
                        ir_integer(builder, saver->offset_type, common->index));
}

// Where this lane's first word of a record lies.
static Value find_record(Saver *saver, uint32_t index, Value record, bool is_save) {
    Builder *builder = &saver->rewriter.builder;
    const Stream *stream = &saver->task->streams.items[index];
    Value row = saver->starts[index];
    if (is_save && stream->measured) {
        Value capacity = ir_hidden_scalar(builder, SCALAR_CAPACITY, index, AJ_U32);
        record = ir_binary(builder, OP_MIN, record, ir_with(builder, OP_SUB, capacity, 1));
    }
    if (!stream->is_scratch) {
        Value size = ir_with(builder, OP_MUL, saver->lanes, stream->words);
        record = ir_binary(builder, OP_MUL, ir_cast(builder, saver->offset_type, record), size);
        row = ir_binary(builder, OP_ADD, record, row);
    }
    Value lane = ir_leaf(builder, (Instruction){.op = OP_LANE, .type = saver->offset_type});
    return ir_binary(builder, OP_ADD, row, lane);
}

static Value access_record(Saver *saver, Value old) {
    Rewriter *rewriter = &saver->rewriter;
    Builder *builder = &rewriter->builder;
    Value column = ir_operand(rewriter->from, old, 0);
    const Instruction *saved = ir_at(rewriter->from, column);
    Access access = rewritten_access(rewriter, old);
    Value row = find_record(saver, saved->index, access.indices.items[0], access.value);
    Value word = ir_integer(builder, saver->offset_type, saver->first_word[column]);
    if (saved->axis) {
        Value cell = ir_cast(builder, saver->offset_type, access.indices.items[1]);
        word = ir_binary(builder, OP_ADD, ir_with(builder, OP_MUL, cell, word_count(saved->type)),
                         word);
    }
    Value within = ir_binary(builder, OP_MUL, saver->lanes, word);
    return access_words(builder, access, saved->type, ir_binary(builder, OP_ADD, row, within),
                        saver->lanes);
}

static Value check_room(Saver *saver, uint32_t stream, Value depth) {
    Builder *builder = &saver->rewriter.builder;
    if (!saver->task->streams.items[stream].measured)
        return ir_boolean(builder, true);
    Value capacity = ir_hidden_scalar(builder, SCALAR_CAPACITY, stream, AJ_U32);
    Value fits = ir_binary(builder, OP_LE, depth, capacity);
    Value slot = ir_integer(builder, AJ_I32, STATUS_DEPTHS + stream);
    ir_begin_if(builder, ir_unary(builder, OP_NOT, fits));
    ir_memory_op(builder, OP_ATOMIC_MAX,
                 (Access){ir_hidden_array(builder, ARRAY_STATUS), VALUES(slot), NO_VALUE, depth});
    ir_store(builder, ir_hidden_array(builder, ARRAY_PENDING), VALUES(saver->pending),
             ir_constant(builder, AJ_U32, 1));
    ir_end(builder, NO_VALUES);
    return fits;
}

static Value lower_save(Rewriter *rewriter, Value old) {
    Saver *saver = (Saver *)rewriter;
    const Instruction *instruction = ir_at(rewriter->from, old);
    if (instruction->op == OP_SAVED || is_scratch(instruction))
        return NO_VALUE;
    if (instruction->op == OP_FITS)
        return check_room(saver, instruction->index,
                          rewritten(rewriter, instruction->operands.items[0]));
    if (!op_is(instruction->op, READS | WRITES))
        return rewrite_copy(rewriter, old);
    const Instruction *memory = ir_at(rewriter->from, instruction->operands.items[0]);
    if (memory->op == OP_SAVED)
        return access_record(saver, old);
    return is_scratch(memory) ? access_scratch(saver, old) : rewrite_copy(rewriter, old);
}

// Opens the region that runs unless this is a retry and the iteration is not pending. Its place
// in the batch is small, so 32-bit arithmetic finds it even if the whole index wraps.
static void begin_unless_done(Saver *saver) {
    Builder *builder = &saver->rewriter.builder;
    Values counters = builder->function->body.arguments;
    Value index = ir_constant(builder, AJ_I32, 0);
    for (uint32_t axis = 0; axis < counters.count; axis++) {
        index = ir_binary(builder, OP_MUL, index,
                          ir_hidden_scalar(builder, SCALAR_TRIPS, axis, AJ_I32));
        index = ir_binary(builder, OP_ADD, index, ir_cast(builder, AJ_I32, counters.items[axis]));
    }
    saver->pending =
        ir_binary(builder, OP_SUB, index, ir_hidden_scalar(builder, SCALAR_BATCH, 0, AJ_I32));
    Value flags = ir_hidden_array(builder, ARRAY_PENDING);
    Value flag = ir_load(builder, flags, VALUES(saver->pending));
    Value retry = ir_hidden_scalar(builder, SCALAR_RETRY, 0, AJ_U32);
    ir_begin_if(builder, ir_binary(builder, OP_LE, retry, flag));
    ir_store(builder, flags, VALUES(saver->pending), ir_constant(builder, AJ_U32, 0));
}

Function *lower_saves(Task *task, const Target *target) {
    const Function *from = task->body;
    Saver saver = {.rewriter.rule = lower_save,
                   .task = task,
                   .offset_type = type_in(AJ_I64, target->types) ? AJ_I64 : AJ_I32,
                   .first_word = NEW_ARRAY(from->arena, uint32_t, from->values.count)};
    for (Value value = 1; value < from->values.count; value++) {
        const Instruction *saved = ir_at(from, value);
        if (saved->op != OP_SAVED && !is_scratch(saved))
            continue;
        Stream *stream =
            is_scratch(saved) ? &LAST(task->streams) : &task->streams.items[saved->index];
        uint32_t cells =
            is_scratch(saved) ? (saved->index - 1) / task->lanes + 1 : MAX(saved->axis, 1);
        saver.first_word[value] = stream->words;
        stream->words += cells * word_count(saved->type);
    }
    bool measured = false;
    for (uint32_t i = 0; i < task->streams.count; i++) {
        Stream *stream = &task->streams.items[i];
        stream->measured = stream->measured && stream->words;
        measured = measured || stream->measured;
    }

    rewriter_start(&saver.rewriter, from);
    Builder *builder = &saver.rewriter.builder;
    saver.lanes = target->lockstep || task->cooperates || task->lanes == 1
                      ? ir_integer(builder, saver.offset_type, task->lanes)
                      : ir_hidden_scalar(builder, SCALAR_LANES, 0, saver.offset_type);
    lay_out_streams(&saver);
    if (measured) {
        task->status.size = MAX(task->status.size, STATUS_DEPTHS + task->streams.count);
        begin_unless_done(&saver);
    }
    rewrite_region(&saver.rewriter, &from->body);
    if (measured)
        ir_end(builder, NO_VALUES);
    return builder->function;
}
