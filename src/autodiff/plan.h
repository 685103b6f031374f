// What the two halves of a gradient task share. The first half, the replay, runs the forward
// task again and keeps what the second half, the backward sweep, will need.

#pragma once

#include "analysis/activity.h"
#include "analysis/dependence.h"
#include "analysis/shapes.h"
#include "autodiff/reverse.h"
#include "ir/rewrite.h"

typedef enum Supply {
    UNNEEDED,
    NEEDED, // and not yet decided
    RECOMPUTED,
    SAVED,
} Supply;

// A loop that the backward sweep goes through. Each of its iterations has a record in a stream.
typedef struct LoopPlan {
    uint32_t stream;
    // A fixed loop's trips, and those of the loops around it, are bounded at launch, so its
    // records are numbered by the counters alone. Any other starts at a base: the end of the
    // records that its earlier runs took, which is kept in the memory `top`.
    bool fixed;
    Value top;
    Value kept_base, kept_trips; // the memory that carries them to the backward sweep
    Value record;                // the current iteration's, in whichever half is being built
} LoopPlan;

typedef struct Plan {
    const Function *forward;
    ReverseOptions options;
    Activity activity;
    Dependence dependence;
    const Values *accesses; // for each group

    // For each value of the forward task:
    const TileShape *shapes;
    bool *performed; // a write that the replay repeats, because it may be read back
    bool *swept;     // an instruction for which the backward sweep has work
    Supply *supply;
    Value *kept; // the memory that carries a saved value
    LoopPlan *loops;

    uint32_t swept_loops; // each has a stream
    bool has_scratch;     // one more stream, of one record, for what deep regions keep
} Plan;

// plan.c: fills in all but `supply`, and refuses what has no derivative.
Plan plan_reverse(const Function *forward, ReverseOptions options);

// Whether the backward sweep can compute a value again from its operands.
bool can_recompute(Plan *plan, Value value);

// supply.c: decides, for each value that is needed, whether it is recomputed or saved.
void choose_supply(Plan *plan);

// Whether a write to this memory is undone by taking from a gradient.
bool has_gradient(const Plan *plan, Value memory);

// The number of a loop's record for one iteration. `trips` and `base` may be NO_VALUE where the
// loop does not use them.
Value record_number(const Plan *plan, Builder *builder, Value loop, Value counter, Value trips,
                    Value base);

// The index at which a value defined in `region` is kept.
Value kept_index(const Plan *plan, Builder *builder, const Region *region);

// What lanes in lockstep agree on: the greatest of their counts. Otherwise, the count itself.
Value agreed_count(const Plan *plan, Builder *builder, Value count);

// The counter or the trips of a loop, read as unsigned.
Value as_unsigned(Builder *builder, Value count);

// replay.c: appends the replay, and returns whether all that it saved found room.
Value emit_replay(Plan *plan, Task *gradient, Builder *builder);

// backward.c: appends the backward sweep. Before `choose_supply`, it only marks what it needs.
void emit_backward(Plan *plan, Builder *builder, bool marking);

// races.c: appends a fault for each race that the task has for certain. `differentiated` tells
// the writes that have a derivative.
void emit_race_checks(const Function *forward, const bool *differentiated, Builder *builder);

// `value`, marked so that a gradient which relies on it is refused for that reason.
Value emit_doubt(Builder *builder, Value value, const char *reason);

// A value that stands for the result of an atomic, which no replay can repeat.
Value doubt_atomic_result(Builder *builder, Type type);
