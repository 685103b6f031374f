// The races of a parallel loop that its indices prove.

#pragma once

#include "analysis/dependence.h"

// Two iterations that lie `apart` along the task's axes, in either direction, meet in a cell.
typedef struct Meeting {
    Value access, write;
    int64_t apart[AJ_MAX_RANK];
    bool is_doubtful; // it stands for pairs that were too many to compare, of which none is nearer
} Meeting;

typedef VECTOR(Meeting) Meetings;

// The nearest meetings of a load with a write: a loop that is large enough to hold any meeting
// holds one of these. Doubtful ones come last. With `are_certain`, they are only of accesses
// that every iteration makes.
Meetings find_meetings(Dependence *dependence, const Variation *variation, bool are_certain);

// Whether an iteration of a task may load what another, a fixed distance away, writes.
bool iterations_feed_one_another(const Function *task);
