// The writes of a launch that may change a cell after it is read.

#pragma once

#include "analysis/dependence.h"
#include "autodiff/bare.h"

Dependence *dependence_in(Timeline *timeline, uint32_t task);

typedef struct Moment {
    uint32_t task;
    Value access;
} Moment;

// Whether a write to the same group of arrays may change the cell after `read`.
bool may_overwrite(Timeline *timeline, Moment read, Moment write);

// The last of this many hazards of one read stands for all the rest.
enum { MOST_OVERWRITES = 257 };

// Lists the first `most` such writes, up to MOST_OVERWRITES, and returns how many there are.
uint32_t find_overwrites(Timeline *timeline, Moment read, Moment *writes, uint32_t most);
