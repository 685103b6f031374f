// Turns prints, warnings and faults into writes that the host reads after the task.
//
// An iteration notes its first fault in locals. From then on it touches none of the user's
// memory, prints nothing and leaves its loops, and at its end it reports the fault, unless
// another iteration already has.

#include "ir/rewrite.h"
#include "opt/lower.h"

typedef struct Messenger {
    Rewriter rewriter;
    StatusLayout layout;
    Value fault;   // a local: the record of the first fault
    Value healthy; // a local: whether there has been no fault; NO_VALUE if none is possible
} Messenger;

static Value status_array(Builder *builder) { return ir_hidden_array(builder, ARRAY_STATUS); }

static void store_at(Builder *builder, Value memory, uint32_t index, Value word) {
    Value slot = ir_integer(builder, AJ_I32, index);
    ir_store(builder, memory, VALUES(slot), word);
}

static Value load_at(Builder *builder, Value memory, uint32_t index) {
    Value slot = ir_integer(builder, AJ_I32, index);
    return ir_load(builder, memory, VALUES(slot));
}

static Value while_healthy(Messenger *messenger, Value condition) {
    Builder *builder = &messenger->rewriter.builder;
    if (!messenger->healthy)
        return condition;
    return ir_binary(builder, OP_AND, condition, ir_get(builder, messenger->healthy));
}

// A message's record: one more than its index, then its values.
static Values record_of(Rewriter *rewriter, const Instruction *message) {
    Builder *builder = &rewriter->builder;
    Values words = {0};
    Value tag = ir_constant(builder, AJ_U32, message->index + 1);
    PUSH(rewriter->from->arena, &words, tag);
    for (uint32_t i = 1; i < message->operands.count; i++) {
        Value value = rewritten(rewriter, message->operands.items[i]);
        for (uint32_t k = 0; k < word_count(ir_type(builder->function, value)); k++) {
            Value word = word_of_value(builder, value, k);
            PUSH(rewriter->from->arena, &words, word);
        }
    }
    return words;
}

static void note_fault(Messenger *messenger, Value first, Values record) {
    Builder *builder = &messenger->rewriter.builder;
    for (uint32_t i = 0; i < record.count; i++) {
        Value kept = load_at(builder, messenger->fault, i);
        store_at(builder, messenger->fault, i, ir_select(builder, first, record.items[i], kept));
    }
    ir_set(builder, messenger->healthy, while_healthy(messenger, ir_unary(builder, OP_NOT, first)));
}

// The one record that straddles the log's end leaves a zero, where the host stops reading.
static void append_to_log(Builder *builder, Values record) {
    Value log = ir_hidden_array(builder, ARRAY_LOG);
    Value slot = ir_integer(builder, AJ_I32, STATUS_LOGGED);
    Value size = ir_constant(builder, AJ_U32, record.count);
    Value start = ir_memory_op(builder, OP_ATOMIC_ADD,
                               (Access){status_array(builder), VALUES(slot), NO_VALUE, size});
    ir_begin_if(builder, ir_with(builder, OP_LE, start, LOG_WORDS - record.count));
    for (uint32_t i = 0; i < record.count; i++) {
        Value offset = ir_with(builder, OP_ADD, start, i);
        ir_store(builder, log, VALUES(offset), record.items[i]);
    }
    ir_begin_else(builder, NO_VALUES);
    ir_begin_if(builder, ir_with(builder, OP_LT, start, LOG_WORDS));
    ir_store(builder, log, VALUES(start), ir_constant(builder, AJ_U32, 0));
    ir_end(builder, NO_VALUES);
    ir_end(builder, NO_VALUES);
}

static void lower_message(Messenger *messenger, const Instruction *message) {
    Rewriter *rewriter = &messenger->rewriter;
    Builder *builder = &rewriter->builder;
    MessageKind kind = rewriter->from->kernel->messages.items[message->index].kind;
    Value sent = while_healthy(messenger, rewritten(rewriter, message->operands.items[0]));
    if (kind == MESSAGE_FAULT) {
        note_fault(messenger, sent, record_of(rewriter, message));
        return;
    }
    ir_begin_if(builder, sent);
    if (kind == MESSAGE_PRINT)
        append_to_log(builder, record_of(rewriter, message));
    else
        store_at(builder, status_array(builder), messenger->layout.warnings + message->index,
                 ir_constant(builder, AJ_U32, 1));
    ir_end(builder, NO_VALUES);
}

static void guard_loop(Messenger *messenger, const Instruction *loop) {
    Rewriter *rewriter = &messenger->rewriter;
    Builder *builder = &rewriter->builder;
    const Region *body = &loop->control->regions[0];
    Values operands = rewritten_list(rewriter, loop->operands);
    operands.items[LOOP_GO] = while_healthy(messenger, operands.items[LOOP_GO]);
    ir_begin(builder, OP_LOOP, operands);
    rewriter_bind(rewriter, body->arguments, builder->region->arguments);
    Values yields = rewrite_region(rewriter, body);
    yields.items[0] = while_healthy(messenger, yields.items[0]);
    rewriter_bind(rewriter, loop->control->results, ir_end(builder, yields));
}

static Value guard_access(Messenger *messenger, Value old) {
    Builder *builder = &messenger->rewriter.builder;
    Type type = ir_type(messenger->rewriter.from, old);
    ir_begin_if(builder, ir_get(builder, messenger->healthy));
    Value found = rewrite_copy(&messenger->rewriter, old);
    if (!type) {
        ir_end(builder, NO_VALUES);
        return NO_VALUE;
    }
    ir_begin_else(builder, VALUES(found));
    Value zero = ir_constant(builder, type, 0);
    return ir_end(builder, VALUES(zero)).items[0];
}

static Value lower(Rewriter *rewriter, Value old) {
    Messenger *messenger = (Messenger *)rewriter;
    const Instruction *instruction = ir_at(rewriter->from, old);
    if (instruction->op == OP_MESSAGE) {
        lower_message(messenger, instruction);
        return NO_VALUE;
    }
    if (messenger->healthy && instruction->op == OP_LOOP) {
        guard_loop(messenger, instruction);
        return NO_VALUE;
    }
    if (messenger->healthy && ir_array_accessed(rewriter->from, old))
        return guard_access(messenger, old);
    return rewrite_copy(rewriter, old);
}

static void report_fault(Messenger *messenger, uint32_t record_words) {
    Builder *builder = &messenger->rewriter.builder;
    Value status = status_array(builder);
    Value slot = ir_integer(builder, AJ_I32, STATUS_FAULT);
    Value none = ir_constant(builder, AJ_U32, 0);
    builder->location = NULL;
    ir_begin_if(builder, ir_unary(builder, OP_NOT, ir_get(builder, messenger->healthy)));
    Value tag = ir_get(builder, messenger->fault);
    Value earlier = ir_memory_op(builder, OP_ATOMIC_CAS, (Access){status, VALUES(slot), none, tag});
    ir_begin_if(builder, ir_binary(builder, OP_EQ, earlier, none));
    for (uint32_t i = 1; i < record_words; i++)
        store_at(builder, status, messenger->layout.values + i - 1,
                 load_at(builder, messenger->fault, i));
    ir_end(builder, NO_VALUES);
    ir_end(builder, NO_VALUES);
}

Function *lower_messages(Task *task) {
    const Function *from = task->body;
    const Kernel *kernel = from->kernel;
    uint32_t record_words = 0;
    uint32_t warnings = 0;
    for (Value value = 1; value < from->values.count; value++) {
        const Instruction *message = ir_at(from, value);
        if (message->op != OP_MESSAGE)
            continue;
        uint32_t words = 1;
        for (uint32_t i = 1; i < message->operands.count; i++)
            words += word_count(ir_type(from, message->operands.items[i]));
        if (kernel->messages.items[message->index].kind == MESSAGE_FAULT)
            record_words = MAX(record_words, words);
        if (kernel->messages.items[message->index].kind == MESSAGE_WARNING)
            warnings = MAX(warnings, message->index + 1);
    }
    uint32_t first = STATUS_DEPTHS + task->streams.count;
    task->status = (StatusLayout){first, first + warnings, first + warnings + record_words};

    Messenger messenger = {.rewriter.rule = lower, .layout = task->status};
    Builder *builder = &messenger.rewriter.builder;
    rewriter_start(&messenger.rewriter, from);
    if (record_words) {
        messenger.fault = ir_local(builder, AJ_U32, record_words);
        messenger.healthy = ir_local(builder, AJ_U1, 1);
        ir_set(builder, messenger.healthy, ir_boolean(builder, true));
    }
    rewrite_region(&messenger.rewriter, &from->body);
    if (record_words)
        report_fault(&messenger, record_words);
    return builder->function;
}
