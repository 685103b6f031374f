// The passes that keep a function's meaning. Each returns a new function, and is described in
// the file of its name.

#pragma once

#include "base/notes.h"
#include "ir/build.h"

Function *promote_locals(const Function *function);
Function *simplify(const Function *function);
Function *number_values(const Function *function); // the part of `simplify` that folds nothing
Function *forward_memory(const Function *function);
Function *remove_dead_stores(const Function *function);
Function *hoist_invariants(const Function *function);
Function *remove_dead_code(const Function *function);
Function *contract(const Function *function);

// In dead_code.c. For each value, whether it is one of `roots`, or one of them depends on it.
bool *find_needed(const Function *function, Values roots);

// These two make a checked or a debugged function from a plain one.
Function *check_bounds(const Function *function);
Function *check_arithmetic(const Function *function);

// In attachments.c. The first follows reverse mode, and the second the last differentiation.
Function *advance_attachments(const Function *gradient);
Function *lower_attachments(const Function *function);

// In formats.c. The first follows staging, and the second makes a task ready to differentiate.
Function *retype_formats(const Function *kernel);
Function *show_format_slopes(const Function *task);

// The nearest value in a format's range; zero for NaN, unless the format has NaN.
Value clamp_to_format(Builder *builder, TexelFormat format, Value value);

// What an atomic add stores in a formatted array whose sums wrap.
Value wrapped_sum(Builder *builder, const Array *array, Value old, Value addend);

Function *serialise_loops(const Function *kernel, Notes *notes);
Tasks split_tasks(const Function *kernel);

// On the body of a task. With `keep_sums`, an add whose result is unused stays as it is, which
// is the cheaper form to differentiate.
Function *relax_atomics(const Function *task, bool keep_sums, Notes *notes);

// What an atomic leaves in a cell that held `old`.
Value atomic_result(Builder *builder, Op atomic, Value old, Access access);
