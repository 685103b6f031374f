// Whether two accesses can touch the same cell.
//
// Each index is taken apart into a constant plus multiples of other values, and accesses are
// compared axis by axis. One axis on which they cannot meet settles it. A tiled access counts as
// touching its whole box, unclipped.

#pragma once

#include "analysis/range.h"
#include "analysis/variation.h"

enum { MOST_TERMS = 6 };

// Small factors keep this arithmetic from overflowing. They also leave products that are meant
// to wrap, as in a hash, opaque: an index is otherwise taken not to wrap.
enum { LARGEST_FACTOR = 1 << 20, LARGEST_CONSTANT = 1 << 30 };

// Whoever compares the accesses to one array in pairs gives the cautious answer past this many.
enum { MOST_COMPARED = 1024 };

typedef struct Term {
    Value value;
    int64_t factor;
} Term;

typedef struct Linear {
    int64_t constant;
    uint32_t count;
    Term terms[MOST_TERMS];
} Linear;

typedef struct Dependence {
    const Function *function;
    Ranges ranges;
    const Linear **forms;
} Dependence;

Dependence dependence_create(const Function *function);
const Linear *linear_form(Dependence *dependence, Value index);

// Writes words that are the same for two forms just if their terms are, and returns how many.
enum { MOST_TERM_WORDS = 1 + 2 * MOST_TERMS };
size_t spell_terms(const Linear *form, int64_t words[MOST_TERM_WORDS]);

// What an index covers along its axis: `width` cells, which is one unless it is a span.
typedef struct Stretch {
    const Linear *start;
    int64_t width;
} Stretch;

Stretch stretch_of(Dependence *dependence, Value index);

// What the cells of a stretch add to its terms.
static inline Range constants_of(Stretch stretch) {
    return (Range){stretch.start->constant, stretch.start->constant + stretch.width - 1};
}

// The numbers of steps by which `b` may move on to meet `a`. The range may be empty.
Range meeting_steps(Range a, Range b, int64_t step);

// Whether one step or more will do.
bool meets_later(Range a, Range b, int64_t step);

// Whether a form moves by the same step in each iteration of `loop`. With no loop, it is zero.
bool find_step(const Function *function, const Linear *form, Value loop, int64_t *step);

// Whether two indices, or the cells of two accesses, surely differ if every value that both use
// is the same.
bool surely_differ(Dependence *dependence, Value a, Value b);
bool surely_apart(Dependence *dependence, Value a, Value b);

// Whether `later` can touch the cell of `earlier` after it, within one run of the function.
// Two iterations of one parallel loop have no order, and do not count.
bool may_follow(Dependence *dependence, Value earlier, Value later);

// Whether no cell is touched by two iterations of a task, given all its accesses to one group.
bool is_owned(Dependence *dependence, const Variation *variation, Values accesses);

// Whether a form is the same throughout the launch, but for at most one of the task's counters.
// That term is given, or else one of no value.
bool find_moving_term(const Function *task, const Variation *variation, const Linear *form,
                      Term *moving);

// If access `a` of every iteration touches the cell that `b` touches a fixed distance away,
// returns true with that distance along each of the task's axes. Along an axis that neither
// depends on, any distance will do, and it is ANY_DISTANCE. The boxes of two accesses may meet at
// several distances, and then it is the least that is not zero; an access is at none from itself.
#define ANY_DISTANCE INT64_MIN
bool find_distance(Dependence *dependence, const Variation *variation, Value a, Value b,
                   int64_t distance[AJ_MAX_RANK]);
