// Appends instructions to a function. The builder neither folds nor checks.

#pragma once

#include "ir/kernel.h"

typedef struct Builder {
    Function *function;
    Region *region;           // where instructions go
    const Location *location; // given to each new instruction
} Builder;

Builder builder_for(Function *function);

Values values_join(Arena *arena, Values first, Values second);

// ---- Leaves

// The one leaf with this op, type and immediate (`bits`, or `index` and `axis`).
Value ir_leaf(Builder *builder, Instruction leaf);
Value ir_constant(Builder *builder, Type type, Bits bits);
Value ir_integer(Builder *builder, Type type, int64_t number); // in any type, converted
Value ir_float(Builder *builder, Type type, double number);    // in any type, converted
Value ir_boolean(Builder *builder, bool truth);
Value ir_scalar(Builder *builder, uint32_t scalar);
Value ir_array(Builder *builder, uint32_t array);
Value ir_forever(Builder *builder);
// The scalar, or the array of u32 with one axis, that has this role; declared at its first use.
Value ir_hidden_scalar(Builder *builder, ScalarRole role, uint32_t part, Type type);
Value ir_hidden_array(Builder *builder, ArrayRole role);

// A constant where the extent is known. It is i32, or i64 for a large array.
Value ir_extent(Builder *builder, uint32_t array, uint32_t axis);

// ---- Instructions

// Appends a copy of `instruction`: its op, type, operands and immediate.
Value ir_append(Builder *builder, Instruction instruction);

// The same for an op whose immediate is `index`. `type` may be AJ_NO_TYPE.
Value ir_emit(Builder *builder, Op op, Type type, uint32_t index, Values operands);

// An op whose type follows from its form and operands.
Value ir_apply(Builder *builder, Op op, Values operands);
Value ir_unary(Builder *builder, Op op, Value a);
Value ir_binary(Builder *builder, Op op, Value a, Value b);
Value ir_select(Builder *builder, Value condition, Value a, Value b);

// `a op number`, with the number in a's type.
Value ir_with(Builder *builder, Op op, Value a, int64_t number);

// Both return `a` itself if it has the type already.
Value ir_cast(Builder *builder, Type type, Value a);
Value ir_bitcast(Builder *builder, Type type, Value a);

// A value of which no pass can assume anything, not even that it equals another. It stands under
// a doubt, and so never runs.
Value ir_unknown(Builder *builder, Type type);

Value ir_local(Builder *builder, Type type, uint32_t count);
Value ir_load(Builder *builder, Value memory, Values indices);
void ir_store(Builder *builder, Value memory, Values indices, Value value);

// Any load, store or atomic.
Value ir_memory_op(Builder *builder, Op op, Access access);

// The one element of a local variable.
Value ir_get(Builder *builder, Value local);
void ir_set(Builder *builder, Value local, Value value);

void ir_message(Builder *builder, uint32_t message, Value condition, Values values);

// ---- Control flow
//
// Each `ir_begin` moves the builder into a new region, whose arguments are then in
// `builder->region->arguments`. `ir_end` moves it back out and returns the op's results.

// Adds an argument to the function itself.
Value ir_argument(Builder *builder, Type type);

void ir_begin(Builder *builder, Op op, Values operands);
void ir_begin_if(Builder *builder, Value condition);
void ir_begin_else(Builder *builder, Values then_yields); // optional if nothing is yielded
void ir_begin_loop(Builder *builder, Value trips, Value go, Values initial);
void ir_begin_parallel(Builder *builder, Values trips);
Values ir_end(Builder *builder, Values yields);

// Sets what the function itself yields.
void ir_return(Builder *builder, Values yields);
