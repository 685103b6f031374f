// Each write is a box in a hull tree. A read is tested against a hull as it would be against one
// write that covered it all, so most writes are ruled out many at a time.

#include "autodiff/bare_timeline.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/hull_tree.h"

// The dimensions of a write's box. Those of an axis are repeated for each.
enum { POSITION, ARRAY, FIRST_AXIS };
enum {
    BOUNDS,     // of the index
    CONSTANTS,  // that its cells add to its terms
    REMAINDERS, // of those, by the period of the terms
    OWN_TERMS,  // a number for those terms that holds within a task
    LEAF_TERMS, // and one that holds in all tasks, if they are leaves
    PER_AXIS,
};
enum { NO_TERMS = 0, MOST_DIMENSIONS = FIRST_AXIS + AJ_MAX_RANK * PER_AXIS };

typedef struct Event {
    Moment moment;
    uint32_t next_unlike; // the first event from here on with another op
} Event;

// The accesses to one group of arrays, in the order of the source.
typedef struct History {
    VECTOR(Event) events;
    VECTOR(uint32_t) writes; // their positions among the events
    uint32_t rank;           // the greatest
    HullTree *tree;          // of the writes, once a read needs it
} History;

struct Timeline {
    Arena *arena;
    Dependence *dependences; // for each task
    History *groups;
    Map terms;
};

static Op op_at(const Timeline *timeline, Moment moment) {
    return ir_op(timeline->dependences[moment.task].function, moment.access);
}

static void mark_unlike(const Timeline *timeline, History *history) {
    Event *events = history->events.items;
    for (uint32_t next = history->events.count; next > 0; next--) {
        bool is_like = next < history->events.count && op_at(timeline, events[next].moment) ==
                                                           op_at(timeline, events[next - 1].moment);
        events[next - 1].next_unlike = is_like ? events[next].next_unlike : next;
    }
}

Timeline *list_accesses(const Tasks *tasks) {
    if (!tasks->count)
        return NULL;
    Arena *arena = tasks->items[0].body->arena;
    uint32_t group_count = tasks->items[0].body->kernel->arrays.count;
    Timeline *timeline = NEW(arena, Timeline);
    *timeline = (Timeline){arena, NEW_ARRAY(arena, Dependence, tasks->count),
                           .groups = NEW_ARRAY(arena, History, group_count)};
    for (uint32_t task = 0; task < tasks->count; task++) {
        const Function *body = tasks->items[task].body;
        timeline->dependences[task] = dependence_create(body);
        for (Value value = 1; value < body->values.count; value++) {
            const Array *array = ir_array_accessed(body, value);
            if (!array)
                continue;
            History *history = &timeline->groups[array->group];
            history->rank = MAX(history->rank, ir_access(body, value).indices.count);
            if (op_is(ir_op(body, value), WRITES))
                PUSH(arena, &history->writes, history->events.count);
            PUSH(arena, &history->events, (Event){.moment = {task, value}});
        }
    }
    for (uint32_t group = 0; group < group_count; group++)
        mark_unlike(timeline, &timeline->groups[group]);
    return timeline;
}

Dependence *dependence_in(Timeline *timeline, uint32_t task) {
    return &timeline->dependences[task];
}

// ---- One read and one write

static bool is_same_leaf(const Instruction *a, const Instruction *b) {
    return !a->region && a->op == b->op && a->type == b->type && a->bits == b->bits;
}

// For indices of two different tasks, which can share only leaves.
static bool indices_differ(Dependence *first, Value a, Dependence *second, Value b) {
    Range x = range_of(&first->ranges, a);
    Range y = range_of(&second->ranges, b);
    if (ranges_apart(x, y))
        return true;
    const Linear *p = linear_form(first, a);
    const Linear *q = linear_form(second, b);
    bool alike = p->count == q->count;
    for (uint32_t i = 0; alike && i < p->count; i++)
        alike = p->terms[i].factor == q->terms[i].factor &&
                is_same_leaf(ir_at(first->function, p->terms[i].value),
                             ir_at(second->function, q->terms[i].value));
    return alike && p->constant != q->constant;
}

bool may_overwrite(Timeline *timeline, Moment read, Moment write) {
    Dependence *first = &timeline->dependences[read.task];
    Dependence *second = &timeline->dependences[write.task];
    if (write.task <= read.task)
        return first == second && may_follow(first, read.access, write.access);
    Access a = ir_access(first->function, read.access);
    Access b = ir_access(second->function, write.access);
    if (!is_same_leaf(ir_at(first->function, a.memory), ir_at(second->function, b.memory)))
        return true;
    for (uint32_t axis = 0; axis < a.indices.count; axis++)
        if (indices_differ(first, a.indices.items[axis], second, b.indices.items[axis]))
            return false;
    return true;
}

// ---- Boxes

static Range only(int64_t number) { return (Range){number, number}; }

static Range number_for(Timeline *timeline, const int64_t *key, size_t length) {
    Word *word = map_insert(timeline->arena, &timeline->terms, key, length * sizeof *key);
    word->number = word->number ? word->number : timeline->terms.count;
    return only((int64_t)word->number);
}

static Range own_terms(Timeline *timeline, const Linear *form) {
    // Constants that are too far apart are not compared, and a hull would hide that they are.
    if (form->constant < -LARGEST_CONSTANT / 2 || form->constant > LARGEST_CONSTANT / 2)
        return only(NO_TERMS);
    int64_t key[1 + MOST_TERM_WORDS] = {OWN_TERMS};
    return number_for(timeline, key, 1 + spell_terms(form, key + 1));
}

static Range leaf_terms(Timeline *timeline, const Function *function, const Linear *form) {
    int64_t key[1 + 4 * MOST_TERMS] = {LEAF_TERMS};
    size_t length = 1;
    for (uint32_t i = 0; i < form->count; i++) {
        const Instruction *leaf = ir_at(function, form->terms[i].value);
        if (leaf->region)
            return only(NO_TERMS);
        int64_t words[] = {leaf->op, leaf->type, (int64_t)leaf->bits, form->terms[i].factor};
        memcpy(key + length, words, sizeof words);
        length += COUNT_OF(words);
    }
    return number_for(timeline, key, length);
}

// What the steps of all loops that move a form are multiples of, or zero.
static int64_t period_of(const Function *function, const Linear *form) {
    int64_t period = 0;
    for (uint32_t i = 0; i < form->count; i++) {
        const Instruction *term = ir_at(function, form->terms[i].value);
        if (term->op != OP_ARGUMENT || !term->region->owner)
            continue;
        for (int64_t step = llabs(form->terms[i].factor); step;) {
            int64_t rest = period % step;
            period = step;
            step = rest;
        }
    }
    return period;
}

static void fill_box(Timeline *timeline, Moment moment, uint32_t position, Range *box) {
    Dependence *dependence = &timeline->dependences[moment.task];
    Access access = ir_access(dependence->function, moment.access);
    box[POSITION] = only(position);
    box[ARRAY] = only(ir_at(dependence->function, access.memory)->index);
    for (size_t axis = 0; axis < access.indices.count; axis++) {
        Value index = access.indices.items[axis];
        Stretch stretch = stretch_of(dependence, index);
        Range *along = &box[FIRST_AXIS + axis * PER_AXIS];
        along[BOUNDS] = range_of(&dependence->ranges, index);
        along[CONSTANTS] = constants_of(stretch);
        int64_t period = period_of(dependence->function, stretch.start);
        int64_t rest = period ? (stretch.start->constant % period + period) % period : 0;
        along[REMAINDERS] = (Range){rest, rest + stretch.width - 1};
        along[OWN_TERMS] = own_terms(timeline, stretch.start);
        along[LEAF_TERMS] =
            leaf_terms(timeline, dependence->function, linear_form(dependence, index));
    }
}

static HullTree *plant_tree(Timeline *timeline, const History *history) {
    uint32_t dimensions = FIRST_AXIS + history->rank * PER_AXIS;
    Range *boxes = NEW_ARRAY(timeline->arena, Range, (size_t)history->writes.count * dimensions);
    for (size_t row = 0; row < history->writes.count; row++) {
        uint32_t position = history->writes.items[row];
        fill_box(timeline, history->events.items[position].moment, position,
                 &boxes[row * dimensions]);
    }
    return hull_tree_create(timeline->arena, boxes, history->writes.count, dimensions);
}

// ---- The search

typedef struct Search {
    Seeker seeker;
    Timeline *timeline;
    const History *history;
    Moment read;
    Range box[MOST_DIMENSIONS];
    uint32_t first, end; // of the positions that still matter
    uint32_t found[MOST_OVERWRITES], count, most;
} Search;

static bool have_same(const Range *own, const Range *hull, uint32_t dimension) {
    int64_t number = own[dimension].low;
    return hull[dimension].low == number && hull[dimension].high == number;
}

// Whether some axis keeps the read from all writes in a hull. With a `loop`, they belong to its
// later iterations.
static bool misses(const Search *search, const Range *hull, bool in_later_tasks, Value loop) {
    Dependence *dependence = &search->timeline->dependences[search->read.task];
    Values indices = ir_access(dependence->function, search->read.access).indices;
    uint32_t terms = in_later_tasks ? LEAF_TERMS : OWN_TERMS;
    for (size_t axis = 0; axis < indices.count; axis++) {
        const Range *own = &search->box[FIRST_AXIS + axis * PER_AXIS];
        const Range *others = &hull[FIRST_AXIS + axis * PER_AXIS];
        if (ranges_apart(own[BOUNDS], others[BOUNDS]))
            return true;
        const Linear *form = stretch_of(dependence, indices.items[axis]).start;
        int64_t step;
        if (own[terms].low == NO_TERMS || !have_same(own, others, terms) ||
            !find_step(dependence->function, form, loop, &step))
            continue;
        Range periods = meeting_steps(own[REMAINDERS], others[REMAINDERS],
                                      period_of(dependence->function, form));
        if (!meets_later(own[CONSTANTS], others[CONSTANTS], step) ||
            (step && periods.low > periods.high))
            return true;
    }
    return false;
}

static bool misses_all(const Search *search, const Range *hull) {
    const Function *function = search->timeline->dependences[search->read.task].function;
    Moment first = search->history->events.items[hull[POSITION].low].moment;
    Moment last = search->history->events.items[hull[POSITION].high].moment;
    if (!have_same(search->box, hull, ARRAY) ||
        (last.task > search->read.task && !misses(search, hull, true, NO_VALUE)))
        return false;
    if (first.task > search->read.task)
        return true;
    if (hull[POSITION].high > search->box[POSITION].low && !misses(search, hull, false, NO_VALUE))
        return false;
    for (Value loop = ir_loop_around(function, ir_at(function, search->read.access)->region); loop;
         loop = ir_loop_around(function, ir_at(function, loop)->region)) {
        const Region *body = &ir_at(function, loop)->control->regions[0];
        bool is_past = first.task == search->read.task && first.access > loop &&
                       !region_contains(body, ir_at(function, first.access)->region);
        bool is_before = last.task == search->read.task && last.access < loop;
        if (!is_past && !is_before && !misses(search, hull, false, loop))
            return false;
    }
    return true;
}

static int64_t rate_hull(Seeker *seeker, const Range *hull) {
    const Search *search = (Search *)seeker;
    Range positions = hull[POSITION];
    if (positions.high < search->first || positions.low >= search->end || misses_all(search, hull))
        return RULED_OUT;
    return positions.low;
}

// Keeps the earliest, in order.
static void visit_write(Seeker *seeker, uint32_t row) {
    Search *search = (Search *)seeker;
    uint32_t position = search->history->writes.items[row];
    if (position < search->first || position >= search->end ||
        !may_overwrite(search->timeline, search->read,
                       search->history->events.items[position].moment))
        return;
    search->count = MIN(search->count + 1, search->most);
    uint32_t at = search->count - 1;
    for (; at > 0 && search->found[at - 1] > position; at--)
        search->found[at] = search->found[at - 1];
    search->found[at] = position;
    if (search->count == search->most)
        search->end = search->found[search->most - 1];
}

// The position of the first event that is not before this moment.
static uint32_t find_event(const History *history, Moment moment) {
    uint32_t low = 0;
    for (uint32_t high = history->events.count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        Moment other = history->events.items[middle].moment;
        if (other.task < moment.task || (other.task == moment.task && other.access < moment.access))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// Where the writes that may follow `read` begin. A minimum or maximum reads the final value of its
// cell, which more of its kind do not spoil until something else uses the array.
static uint32_t first_threat(const Timeline *timeline, const History *history, Moment read) {
    const Function *function = timeline->dependences[read.task].function;
    Moment start = read;
    for (const Region *region = ir_at(function, read.access)->region; region->owner;
         region = region->parent)
        if (ir_op(function, region->owner) == OP_LOOP)
            start.access = region->owner;
    const Event *first = &history->events.items[find_event(history, (Moment){read.task, NO_VALUE})];
    Op op = op_at(timeline, read);
    bool is_contest = op_is_atomic(op) && op_at(timeline, first->moment) == op;
    return MAX(find_event(history, start), is_contest ? first->next_unlike : 0);
}

uint32_t find_overwrites(Timeline *timeline, Moment read, Moment *writes, uint32_t most) {
    const Function *function = timeline->dependences[read.task].function;
    History *history = &timeline->groups[ir_array_accessed(function, read.access)->group];
    uint32_t first = first_threat(timeline, history, read);
    if (!history->writes.count || LAST(history->writes) < first)
        return 0;
    if (!history->tree)
        history->tree = plant_tree(timeline, history);
    Search search = {{rate_hull, visit_write},     timeline,    history, read, .first = first,
                     .end = history->events.count, .most = most};
    fill_box(timeline, read, find_event(history, read), search.box);
    hull_tree_search(history->tree, &search.seeker);
    for (uint32_t i = 0; i < search.count; i++)
        writes[i] = history->events.items[search.found[i]].moment;
    return search.count;
}
