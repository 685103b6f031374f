// Decides for each formatted array of a task whether the device converts its texels, and otherwise
// turns its accesses into those of raw codes, with arithmetic around them.
//
// Vulkan does not say how closely a device decodes, nor which way it rounds. So a normalised value
// that it loads is put right by way of its code, and what it stores is already some code's value.

#include "ir/rewrite.h"
#include "opt/lower.h"
#include "opt/passes.h"

typedef struct Formatter {
    Rewriter rewriter;
    const Target *target;
    Notes *notes;
    bool *keeps;      // for each array leaf, whether the device converts its texels
    bool *is_part;    // for each store, whether it is one of those that set a whole texel
    Value *codes;     // for each load of an integer format, its code
    Value *words;     // for each packed array leaf, the parts of a texel so far
    uint32_t kept[2]; // arrays that are loaded from, and stored to
} Formatter;

// ---- Whole texels

static bool is_channel_of(const Function *function, Value store, Access first, uint32_t channel) {
    if (ir_op(function, store) != OP_STORE)
        return false;
    Access access = ir_access(function, store);
    if (access.memory != first.memory)
        return false;
    for (uint32_t axis = 0; axis + 1 < access.indices.count; axis++)
        if (access.indices.items[axis] != first.indices.items[axis])
            return false;
    return ir_is_number(function, LAST(access.indices), channel);
}

// Marks the store at this position and those after it, if they set each channel of one texel in
// turn, and nothing between them could tell if they all happened at the last.
static void find_whole_texel(Formatter *formatter, const Region *region, uint32_t position) {
    const Function *from = formatter->rewriter.from;
    Access first = ir_access(from, region->body.items[position]);
    uint32_t channels = format_table[ir_format_of(from, first.memory)].channels;
    Value parts[4] = {region->body.items[position]};
    uint32_t count = channels == 1;
    for (; count < channels && position < region->body.count; position++) {
        Value value = region->body.items[position];
        Op op = ir_op(from, value);
        if (is_channel_of(from, value, first, count))
            parts[count++] = value;
        else if (op_region_count(op) ||
                 (op_is(op, READS | WRITES) &&
                  ir_group_accessed(from, value) == ir_memory_group(from, first.memory)))
            return;
    }
    for (uint32_t i = 0; count == channels && i < count; i++)
        formatter->is_part[parts[i]] = true;
}

static void find_whole_texels(Formatter *formatter, const Region *region) {
    const Function *from = formatter->rewriter.from;
    for (uint32_t i = 0; i < region->body.count; i++) {
        const Instruction *instruction = ir_at(from, region->body.items[i]);
        for (uint32_t k = 0; k < op_region_count(instruction->op); k++)
            find_whole_texels(formatter, &instruction->control->regions[k]);
        if (instruction->op == OP_STORE && ir_format_of(from, instruction->operands.items[0]))
            find_whole_texel(formatter, region, i);
    }
}

// ---- The choice

// A device may cache texels apart from other memory, and sets all of a texel's channels at once.
static const char *decline_accesses(const Formatter *formatter, Value first) {
    const Function *from = formatter->rewriter.from;
    Value array = ir_operand(from, first, 0);
    for (Value value = 1; value < from->values.count; value++) {
        Op op = ir_op(from, value);
        Value memory = op_is(op, READS | WRITES) ? ir_operand(from, value, 0) : NO_VALUE;
        if (!memory || ir_memory_group(from, memory) != ir_memory_group(from, array))
            continue;
        if (memory != array && (op != OP_LOAD || ir_op(from, first) != OP_LOAD))
            return "another argument overlaps it, and one of them is written";
        if (op_is_atomic(op))
            return "it is updated atomically";
        if (op != ir_op(from, first))
            return "the task both loads and stores it";
        if (op == OP_STORE && !formatter->is_part[value])
            return "a store sets only some channels";
    }
    return NULL;
}

// Why the array of this access, which is its first, needs arithmetic; or NULL.
static const char *decline_texels(const Formatter *formatter, Value first) {
    const Function *from = formatter->rewriter.from;
    const Array *array = ir_array_accessed(from, first);
    bool stores = ir_op(from, first) != OP_LOAD;
    const TexelBuffers *buffers =
        stores ? &formatter->target->texel_stores : &formatter->target->texel_loads;
    if (!(buffers->formats & FORMAT_BIT(array->format)))
        return arena_format(from->arena, "the device has no texel buffer to %s %s",
                            stores ? "store" : "load", format_table[array->format].name);
    const char *reason =
        array->texel_obstacle ? array->texel_obstacle : decline_accesses(formatter, first);
    if (!reason && formatter->kept[stores] >= buffers->most)
        return "the task has as many texel buffers as the device allows";
    return reason;
}

static void choose_paths(Formatter *formatter) {
    const Function *from = formatter->rewriter.from;
    bool *is_chosen = NEW_ARRAY(from->arena, bool, from->values.count);
    for (Value value = 1; value < from->values.count; value++) {
        Value array = ir_format_accessed(from, value) ? ir_operand(from, value, 0) : NO_VALUE;
        if (!array || is_chosen[array])
            continue;
        const char *reason = decline_texels(formatter, value);
        is_chosen[array] = true;
        formatter->keeps[array] = !reason;
        formatter->kept[ir_op(from, value) != OP_LOAD] += !reason;
        notes_add(formatter->notes, (Note){"format", reason ? "arithmetic" : "texel", reason,
                                           ir_at(from, value)->location});
    }
}

// ---- Accesses

static Value retype_leaf(Rewriter *rewriter, Value old) {
    Instruction leaf = *ir_at(rewriter->from, old);
    TexelFormat format = ir_format_of(rewriter->from, old);
    if (format && !((Formatter *)rewriter)->keeps[old])
        leaf.type = format_table[format].raw;
    else if (format_is_integer(format))
        leaf.type = AJ_I32;
    return ir_leaf(&rewriter->builder, leaf);
}

static Value shift_of(Builder *builder, Channel channel) {
    return ir_with(builder, OP_MUL, ir_cast(builder, AJ_U32, channel.index),
                   channel_width(channel.format, 0));
}

static Value code_in(Builder *builder, Channel channel, Value element) {
    if (!format_is_packed(channel.format))
        return element;
    Value lowered = ir_binary(builder, OP_SHR, element, shift_of(builder, channel));
    return ir_binary(builder, OP_AND, lowered, channel_mask(builder, channel));
}

static Value with_code(Builder *builder, Channel channel, Value element, Value code) {
    if (!format_is_packed(channel.format))
        return code;
    Value change = ir_binary(builder, OP_XOR, code, code_in(builder, channel, element));
    return ir_binary(builder, OP_XOR, element,
                     ir_binary(builder, OP_SHL, change, shift_of(builder, channel)));
}

// Returns the old code. A store of one packed channel comes here too, since another iteration may
// be writing the next.
static Value update_code(Builder *builder, Op op, Channel channel, Access access) {
    Access swap = access;
    swap.expected = begin_swapping(builder, access);
    Value old = decode_channel(builder, channel, code_in(builder, channel, swap.expected));
    Value next = op == OP_STORE ? access.value : atomic_result(builder, op, old, access);
    swap.value = with_code(builder, channel, swap.expected, encode_channel(builder, channel, next));
    return code_in(builder, channel,
                   end_swapping(builder, op == OP_STORE ? OP_ATOMIC_EXCHANGE : op, swap));
}

static void store_codes(Formatter *formatter, Value old, Channel channel, Access access) {
    Builder *builder = &formatter->rewriter.builder;
    access.value = encode_channel(builder, channel, access.value);
    if (format_is_packed(channel.format)) {
        Value *word = &formatter->words[ir_operand(formatter->rewriter.from, old, 0)];
        Value part = ir_binary(builder, OP_SHL, access.value, shift_of(builder, channel));
        access.value = *word ? ir_binary(builder, OP_OR, *word, part) : part;
        bool is_last = ir_is_number(builder->function, channel.index, 3);
        *word = is_last ? NO_VALUE : access.value;
        if (!is_last)
            return;
    }
    ir_memory_op(builder, OP_STORE, access);
}

static void store_texel(Builder *builder, Channel channel, Access access) {
    Value code = encode_channel(builder, channel, access.value);
    access.value = format_is_integer(channel.format) ? ir_cast(builder, AJ_I32, code)
                                                     : decode_channel(builder, channel, code);
    ir_memory_op(builder, OP_STORE, access);
}

static Value lower_access(Formatter *formatter, Value old, TexelFormat format) {
    Builder *builder = &formatter->rewriter.builder;
    Op op = ir_op(formatter->rewriter.from, old);
    bool keeps = formatter->keeps[ir_operand(formatter->rewriter.from, old, 0)];
    Access access = rewritten_access(&formatter->rewriter, old);
    Channel channel = {format, format_table[format].channels > 1 ? LAST(access.indices) : NO_VALUE};
    if (format_is_packed(format) && !keeps)
        LAST(access.indices) = ir_integer(builder, AJ_I32, 0);

    if (op == OP_STORE) {
        if (keeps)
            store_texel(builder, channel, access);
        else if (format_is_packed(format) && !formatter->is_part[old])
            update_code(builder, op, channel, access);
        else
            store_codes(formatter, old, channel, access);
        return NO_VALUE;
    }
    Value code = op == OP_LOAD ? ir_memory_op(builder, op, access)
                               : update_code(builder, op, channel, access);
    if (op == OP_LOAD && !keeps)
        code = code_in(builder, channel, code);
    if (format_is_integer(format))
        formatter->codes[old] = code;
    else if (keeps && format_table[format].encoding != ENCODING_FLOAT)
        code = recover_code(builder, channel, code);
    return decode_channel(builder, channel, code);
}

static Value lower(Rewriter *rewriter, Value old) {
    Formatter *formatter = (Formatter *)rewriter;
    const Instruction *instruction = ir_at(rewriter->from, old);
    TexelFormat format = ir_format_accessed(rewriter->from, old);
    if (format)
        return lower_access(formatter, old, format);
    Value code =
        instruction->op == OP_CAST ? formatter->codes[instruction->operands.items[0]] : NO_VALUE;
    return code && instruction->type == AJ_I32 ? ir_cast(&rewriter->builder, AJ_I32, code)
                                               : rewrite_copy(rewriter, old);
}

Function *lower_formats(const Function *task, const Target *target, Notes *notes) {
    uint32_t count = task->values.count;
    Formatter formatter = {{.from = task, .rule = lower, .leaf_rule = retype_leaf},
                           target,
                           notes,
                           .keeps = NEW_ARRAY(task->arena, bool, count),
                           .is_part = NEW_ARRAY(task->arena, bool, count),
                           .codes = NEW_ARRAY(task->arena, Value, count),
                           .words = NEW_ARRAY(task->arena, Value, count)};
    find_whole_texels(&formatter, &task->body);
    choose_paths(&formatter);
    return rewrite(&formatter.rewriter, task);
}
