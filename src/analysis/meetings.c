// Finds the nearest meetings without comparing every load with every write.
//
// Accesses are of one *family* if they touch the same cells, but for a shift of the iterations, and
// the size of that shift is their *place*. Only two of a family can meet, and they do so as far
// apart as their places are. So the loads of a family go in a hull tree, where each write opens
// only the hulls that may beat the meetings that are known.
//
// Tiles meet without touching the very same cells. So where an array has them, what the shift
// leaves of an access's constants does not tell its family, and is in the tree beside its place.
//
// Where thousands of meetings are the nearest, the search may still be quadratic. So it has a
// budget of steps, and all that it has not looked at by then becomes a doubtful meeting.

#include "analysis/meetings.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/hull_tree.h"
#include "ir/tile.h"

enum { VISITS_FOR_A_FRINGE = 8 }; // to each load
enum { STEPS_FOR_A_SITE = 256 };

typedef struct Family Family;

// A box has the place along each of the task's axes, and then the rest along each of the array's.
typedef struct Site {
    Value access;
    Family *family;
    const Range *box;
} Site;

typedef struct Loads {
    VECTOR(Site) sites;
    HullTree *tree; // once a write needs it
} Loads;

struct Family {
    uint32_t axes, rank;
    Term moving[AJ_MAX_RANK]; // along each axis of the array
    bool has_tiles;
    Loads loads;
    const Site *last_write;
    Map fringes;     // by shift
    uint64_t visits; // to loads, since a fringe was last made
};

typedef struct Candidate {
    Meeting meeting;
    const Site *load, *write;
} Candidate;

typedef struct Finder {
    Seeker seeker;
    Dependence *dependence;
    const Variation *variation;
    uint32_t axes;
    Map families;
    VECTOR(Site) writes;
    const Site *write;           // whose turn it is
    const Loads *loads;          // that it is compared with
    VECTOR(Candidate *) nearest; // sorted by how far apart they are along each axis in turn
    int64_t steps_left;
    Meeting doubt;
} Finder;

// ---- Places

static size_t box_size(const Family *family) {
    return (family->axes + family->rank) * sizeof(Range);
}

// Returns NULL if no other access can be at a fixed distance from this one.
static Family *find_family(Finder *finder, Value value, bool has_tiles, Range *box) {
    const Function *function = finder->dependence->function;
    Access access = ir_access(function, value);
    Family own = {finder->axes, access.indices.count, .has_tiles = has_tiles};
    int64_t key[1 + AJ_MAX_RANK * (1 + MOST_TERM_WORDS)] = {access.memory};
    size_t length = 1;
    Variation placed = 0;
    for (uint32_t axis = 0; axis < own.rank; axis++) {
        Stretch stretch = stretch_of(finder->dependence, access.indices.items[axis]);
        Term *moving = &own.moving[axis];
        if (!find_moving_term(function, finder->variation, stretch.start, moving))
            return NULL;
        int64_t rest = stretch.start->constant;
        if (moving->value) {
            uint32_t along = ir_at(function, moving->value)->index;
            int64_t step = llabs(moving->factor);
            int64_t place = (rest - (rest % step + step) % step) / moving->factor;
            if (!(placed >> along & 1))
                box[along] = (Range){place, place};
            placed |= 1U << along;
            rest -= box[along].low * moving->factor;
        }
        box[finder->axes + axis] = (Range){rest, rest + stretch.width - 1};
        key[length++] = has_tiles ? 0 : rest;
        length += spell_terms(stretch.start, key + length);
    }
    Word *family = map_insert(function->arena, &finder->families, key, length * sizeof *key);
    if (!family->pointer)
        family->pointer = arena_copy(function->arena, &own, sizeof own);
    return family->pointer;
}

static void add_site(Finder *finder, Value access, bool has_tiles) {
    const Function *function = finder->dependence->function;
    Range box[2 * AJ_MAX_RANK] = {0};
    Family *family = find_family(finder, access, has_tiles, box);
    if (!family)
        return;
    finder->steps_left += STEPS_FOR_A_SITE;
    Site site = {access, family, arena_copy(function->arena, box, box_size(family))};
    if (ir_op(function, access) == OP_LOAD)
        PUSH(function->arena, &family->loads.sites, site);
    else
        PUSH(function->arena, &finder->writes, site);
}

// Adds those of one group. Of several with the very same indices, the first will do.
static void add_sites(Finder *finder, Values group, bool are_certain) {
    const Function *function = finder->dependence->function;
    bool has_tiles = false;
    for (uint32_t i = 0; i < group.count; i++)
        has_tiles |= ir_is_tiled_access(function, group.items[i]);
    Map listed[2] = {0};
    for (uint32_t i = 0; i < group.count; i++) {
        const Instruction *access = ir_at(function, group.items[i]);
        size_t size = (1 + ir_access(function, group.items[i]).indices.count) * sizeof(Value);
        Map *alike = &listed[access->op == OP_LOAD];
        if ((!are_certain || access->region == &function->body) &&
            !map_insert(function->arena, alike, access->operands.items, size)->number++)
            add_site(finder, group.items[i], has_tiles);
    }
}

// ---- The nearest so far

static int compare_numbers(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int compare_distances(const Meeting *a, const Meeting *b, uint32_t axes) {
    int order = 0;
    for (uint32_t axis = 0; !order && axis < axes; axis++)
        order = compare_numbers(a->apart[axis], b->apart[axis]);
    return order;
}

// Which is reported first, and which is kept of two that are as far apart: that of the earlier
// write, and then that of the load ahead of it, unless there are tiles, or else of the earlier
// load.
static int by_precedence(const void *first, const void *second) {
    const Candidate *a = *(Candidate *const *)first, *b = *(Candidate *const *)second;
    if (a->write != b->write)
        return a->write < b->write ? -1 : 1;
    const Family *family = a->write->family;
    for (uint32_t axis = 0; !family->has_tiles && axis < family->axes; axis++) {
        int64_t x = a->load->box[axis].low - a->write->box[axis].low;
        int64_t y = b->load->box[axis].low - a->write->box[axis].low;
        if (x != y)
            return x >= 0 && y >= 0 ? compare_numbers(x, y) : compare_numbers(y, x);
    }
    int order = compare_numbers(a->meeting.access, b->meeting.access);
    return order ? order : compare_distances(&b->meeting, &a->meeting, family->axes);
}

static bool is_no_further(const Finder *finder, const Meeting *a, const Meeting *b) {
    for (uint32_t axis = 0; axis < finder->axes; axis++)
        if (a->apart[axis] > b->apart[axis])
            return false;
    return true;
}

// How many of the nearest sort before a meeting, or with it.
static uint32_t count_up_to(const Finder *finder, const Meeting *meeting) {
    uint32_t low = 0;
    for (uint32_t high = finder->nearest.count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (compare_distances(&finder->nearest.items[middle]->meeting, meeting, finder->axes) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// With two axes, the nearest come closer along the second as they recede along the first.
static bool are_a_staircase(const Finder *finder) { return finder->axes <= 2; }

// One of the nearest that is no further apart along any axis, or NULL.
static Candidate *find_rival(Finder *finder, const Meeting *meeting) {
    finder->steps_left -= 1 + (are_a_staircase(finder) ? 0 : finder->nearest.count / 32);
    for (uint32_t i = count_up_to(finder, meeting); i-- > 0;) {
        if (is_no_further(finder, &finder->nearest.items[i]->meeting, meeting))
            return finder->nearest.items[i];
        if (are_a_staircase(finder))
            break;
    }
    return NULL;
}

static bool may_yield(const Finder *finder, const Candidate *rival, const Meeting *meeting) {
    return rival->write == finder->write && is_no_further(finder, meeting, &rival->meeting);
}

// If the steps are spent, draws the doubtful meeting as near as `least`.
static bool gives_up(Finder *finder, const Meeting *least) {
    if (finder->steps_left > 0)
        return false;
    Meeting *doubt = &finder->doubt;
    for (uint32_t axis = 0; axis < finder->axes; axis++)
        if (!doubt->is_doubtful || least->apart[axis] < doubt->apart[axis])
            doubt->apart[axis] = least->apart[axis];
    if (!doubt->is_doubtful)
        doubt->access = doubt->write = finder->write->access;
    doubt->is_doubtful = true;
    return true;
}

static void offer(Finder *finder, Candidate *candidate) {
    const Meeting *meeting = &candidate->meeting;
    if (gives_up(finder, meeting))
        return;
    Candidate *rival = find_rival(finder, meeting);
    if (rival && may_yield(finder, rival, meeting) && by_precedence(&candidate, &rival) < 0)
        *rival = *candidate;
    if (rival)
        return;
    Arena *arena = finder->dependence->function->arena;
    uint32_t at = count_up_to(finder, meeting), count = finder->nearest.count;
    uint32_t kept = at, next = at;
    Candidate **items = finder->nearest.items, *home = NULL;
    for (; next < count && !(are_a_staircase(finder) && kept > at); next++) {
        if (is_no_further(finder, meeting, &items[next]->meeting))
            home = items[next];
        else
            items[kept++] = items[next];
    }
    if (!home) {
        home = NEW(arena, Candidate);
        PUSH(arena, &finder->nearest, NULL);
        items = finder->nearest.items;
    }
    if (kept + 1 != next)
        memmove(&items[kept + 1], &items[next], (count - next) * sizeof(Candidate *));
    memmove(&items[at + 1], &items[at], (kept - at) * sizeof(Candidate *));
    *home = *candidate;
    items[at] = home;
    finder->nearest.count = kept + 1 + count - next;
}

// ---- The search

static void visit_load(Seeker *seeker, uint32_t row) {
    Finder *finder = (Finder *)seeker;
    const Site *load = &finder->loads->sites.items[row];
    load->family->visits++;
    Candidate candidate = {
        {.access = load->access, .write = finder->write->access}, load, finder->write};
    Meeting *meeting = &candidate.meeting;
    int64_t distance[AJ_MAX_RANK];
    if (!find_distance(finder->dependence, finder->variation, meeting->access, meeting->write,
                       distance))
        return;
    bool is_apart = false;
    for (uint32_t axis = 0; axis < finder->axes; axis++) {
        meeting->apart[axis] = distance[axis] == ANY_DISTANCE ? 0 : llabs(distance[axis]);
        is_apart |= meeting->apart[axis] != 0;
    }
    if (is_apart)
        offer(finder, &candidate);
    // An iteration that meets itself meets its neighbours along any axis that the cell ignores.
    for (uint32_t axis = 0; !is_apart && axis < finder->axes; axis++) {
        meeting->apart[axis] = 1;
        if (distance[axis] == ANY_DISTANCE)
            offer(finder, &candidate);
        meeting->apart[axis] = 0;
    }
}

// By how near the write may come to a load in the hull.
static int64_t rate_hull(Seeker *seeker, const Range *hull) {
    Finder *finder = (Finder *)seeker;
    const Family *family = finder->write->family;
    const Range *own = finder->write->box;
    Meeting least = {0};
    int64_t rating = 0;
    Variation pinned = 0; // the axes along which it can meet only its own iteration
    for (uint32_t axis = 0; axis < family->rank; axis++) {
        Term moving = family->moving[axis];
        uint32_t rest = finder->axes + axis;
        Range steps = meeting_steps(hull[rest], own[rest], moving.factor);
        if (steps.low > steps.high)
            return RULED_OUT;
        if (!moving.value)
            continue;
        uint32_t along = ir_at(finder->dependence->function, moving.value)->index;
        int64_t ahead = hull[along].low - own[along].low + steps.low;
        int64_t behind = own[along].low - hull[along].high - steps.high;
        least.apart[along] = MAX(least.apart[along], MAX(ahead, behind));
        rating += least.apart[along];
        pinned |= (Variation)(ahead == 0 && behind == 0) << along;
    }
    if (pinned == (1U << finder->axes) - 1)
        return RULED_OUT;
    if (gives_up(finder, &least))
        return RULED_OUT;
    const Candidate *rival = find_rival(finder, &least);
    return rival && !may_yield(finder, rival, &least) ? RULED_OUT : rating;
}

// The loads that no other becomes when it is moved by `shift`.
static Loads *find_fringe(Arena *arena, const Family *family, const Range *shift) {
    Map moved = {0};
    for (uint32_t i = 0; i < family->loads.sites.count; i++) {
        const Range *own = family->loads.sites.items[i].box;
        Range box[2 * AJ_MAX_RANK];
        for (uint32_t k = 0; k < family->axes + family->rank; k++)
            box[k] = (Range){own[k].low + shift[k].low, own[k].high + shift[k].low};
        map_insert(arena, &moved, box, box_size(family));
    }
    Loads *fringe = NEW(arena, Loads);
    for (uint32_t i = 0; i < family->loads.sites.count; i++)
        if (!map_find(&moved, family->loads.sites.items[i].box, box_size(family)))
            PUSH(arena, &fringe->sites, family->loads.sites.items[i]);
    return fringe;
}

// Where a write is the one before it moved by some shift, a load that is another moved likewise
// brings nothing new. Evenly spaced loads leave a small fringe, however many meetings are nearest.
// A fringe is made only once the search has cost more than making it does.
static Loads *loads_for(Arena *arena, const Site *write) {
    Family *family = write->family;
    const Site *last = family->last_write;
    family->last_write = write;
    if (!last)
        return &family->loads;
    Range shift[2 * AJ_MAX_RANK] = {0};
    for (uint32_t k = 0; k < family->axes + family->rank; k++) {
        shift[k] =
            (Range){write->box[k].low - last->box[k].low, write->box[k].high - last->box[k].high};
        if (shift[k].low != shift[k].high)
            return &family->loads;
    }
    Word *fringe = map_insert(arena, &family->fringes, shift, box_size(family));
    if (!fringe->pointer &&
        family->visits > VISITS_FOR_A_FRINGE * (uint64_t)family->loads.sites.count) {
        fringe->pointer = find_fringe(arena, family, shift);
        family->visits = 0;
    }
    return fringe->pointer ? fringe->pointer : &family->loads;
}

static void search_from(Finder *finder, const Site *write) {
    Arena *arena = finder->dependence->function->arena;
    Loads *loads = loads_for(arena, write);
    if (!loads->sites.count)
        return;
    if (!loads->tree) {
        uint32_t dimensions = finder->axes + write->family->rank;
        Range *boxes = NEW_ARRAY(arena, Range, (size_t)loads->sites.count * dimensions);
        for (size_t i = 0; i < loads->sites.count; i++)
            memcpy(&boxes[i * dimensions], loads->sites.items[i].box, box_size(write->family));
        loads->tree = hull_tree_create(arena, boxes, loads->sites.count, dimensions);
    }
    finder->write = write;
    finder->loads = loads;
    hull_tree_search(loads->tree, &finder->seeker);
}

// An iteration does not race with itself, but with a neighbour at the nearest.
static void add_doubt(const Finder *finder, Meetings *meetings) {
    Arena *arena = finder->dependence->function->arena;
    if (!is_no_further(finder, &finder->doubt, &(Meeting){0})) {
        PUSH(arena, meetings, finder->doubt);
        return;
    }
    for (uint32_t axis = 0; axis < finder->axes; axis++) {
        PUSH(arena, meetings, finder->doubt);
        LAST(*meetings).apart[axis] = 1;
    }
}

Meetings find_meetings(Dependence *dependence, const Variation *variation, bool are_certain) {
    const Function *task = dependence->function;
    Finder finder = {
        {rate_hull, visit_load}, dependence, variation, .axes = task->body.arguments.count};
    const Values *accesses = find_accesses(task, READS | WRITES);
    const Values *written = find_accesses(task, WRITES);
    for (Value group = 1; finder.axes && group < task->values.count; group++)
        if (written[group].count && ir_array_of(task, group))
            add_sites(&finder, accesses[group], are_certain);
    for (uint32_t i = 0; i < finder.writes.count; i++)
        search_from(&finder, &finder.writes.items[i]);

    Meetings meetings = {0};
    if (finder.nearest.count)
        qsort(finder.nearest.items, finder.nearest.count, sizeof(Candidate *), by_precedence);
    for (uint32_t i = 0; i < finder.nearest.count; i++)
        PUSH(task->arena, &meetings, finder.nearest.items[i]->meeting);
    if (finder.doubt.is_doubtful)
        add_doubt(&finder, &meetings);
    return meetings;
}

bool iterations_feed_one_another(const Function *task) {
    Dependence dependence = dependence_create(task);
    return find_meetings(&dependence, find_variation(task), false).count;
}
