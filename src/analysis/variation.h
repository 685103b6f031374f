// What makes each value of a task differ from one execution to the next.

#pragma once

#include "ir/kernel.h"

// Bit k stands for the task's counter k. Zero means the same throughout the launch.
typedef uint32_t Variation;

// Serial loops, memory that the task writes, and anything else that is not a counter.
#define VARIES_OTHERWISE ((Variation)1 << 31)

Variation *find_variation(const Function *task);

// For each value, whether it follows cheaply from the launch's arguments, so that any task can
// compute it afresh. So can the host if it is an integer: devices round floats in their own ways,
// and no portable integer depends on one.
bool *find_portable(const Function *function);

// For each memory group, the instructions that may write it, or that may read it, in order.
Values *find_accesses(const Function *function, Trait reads_or_writes);

// Sets groups[g] for each Array.group g that such an instruction reaches.
void mark_array_groups(const Function *function, Trait reads_or_writes, bool *groups);
