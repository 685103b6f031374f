// The passes that take a task from the full IR down to what a target accepts (ir/target.h).
// Each is described in the file of its name. compile/ has their order.

#pragma once

#include "base/notes.h"
#include "ir/build.h"
#include "ir/target.h"

Function *lower_random(const Function *task);
Function *probe_loops(const Task *task);

// These two also fill in what the runtime must know of the task.
Function *lower_saves(Task *task, const Target *target);
Function *lower_messages(Task *task);

// In interior.c, for a target whose lanes run in lockstep. The first says whether to run the
// second.
bool has_interior(const Task *task, Notes *notes);
Function *copy_interior(const Function *task);

Function *lower_formats(const Function *task, const Target *target, Notes *notes);
Function *lower_hints(const Function *function, const Target *target);
Function *lower_booleans(const Function *function);
Function *lower_atomics(const Function *function, const Target *target);
Function *lower_halves(const Function *function);
Function *lower_addresses(const Function *function);
Function *lower_partial_ops(const Function *function, bool has_vectors);

// In lower_addresses.c. Strides count channels, so they are shifted right by `channel_bits` for an
// offset in texels.
Value offset_in_array(Builder *builder, uint32_t index, Values indices, int channel_bits);

// Returns the prelude's function for an elementary op in f32 or f64.
typedef const Function *ElementaryLookup(void *data, Op op, Type type);

typedef struct ElementaryOptions {
    ElementaryLookup *lookup;
    void *data;
    bool may_call;
    Notes *notes; // may be NULL
    bool unrolls_tiles;
} ElementaryOptions;

Function *lower_elementary(const Function *function, ElementaryOptions options);

// These go around a loop that repeats until a compare-and-swap succeeds. The first returns what the
// cell should hold, and the second what was replaced. `op` is the atomic that it stands for.
Value begin_swapping(Builder *builder, Access cell);
Value end_swapping(Builder *builder, Op op, Access swap);

// One channel of a texel. Its index matters only if the format is packed.
typedef struct Channel {
    TexelFormat format;
    Value index;
} Channel;

// In codes.c. A value is an f32. A code has the format's raw type, or to be decoded, any that holds
// it.
Value decode_channel(Builder *builder, Channel channel, Value code);
Value encode_channel(Builder *builder, Channel channel, Value value);
Value recover_code(Builder *builder, Channel channel, Value fetched); // for unorm and snorm
Value channel_mask(Builder *builder, Channel channel); // a u32 with a code's bits set

// A value of any type travels through scratch memory as one u32, or as two.
static inline uint32_t word_count(Type type) { return type_width(type) > 32 ? 2 : 1; }
Value word_of_value(Builder *builder, Value value, uint32_t word);
Value value_of_words(Builder *builder, Type type, const Value *words);
