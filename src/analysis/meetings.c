// Finds the nearest meetings without comparing every load with every write.
//
// Accesses are of one *family* if they touch the same cells, but for a shift of the iterations, and
// the size of that shift is their *place*. Only two of a family can meet, and they do so as far
// apart as their places are. So loads are sorted by place, and each write looks outward from its
// own, axis by axis, until what is further away cannot beat a meeting that is known.

#include "analysis/meetings.h"

#include <stdlib.h>
#include <string.h>

#include "ir/tile.h"

enum { FAMILY, FIRST_AXIS };

typedef struct Site {
    Value access;
    int64_t place[FIRST_AXIS + AJ_MAX_RANK];
} Site;

typedef VECTOR(Site) Sites;

typedef struct Finder {
    Dependence *dependence;
    const Variation *variation;
    uint32_t axes;
    Map families;
    Meetings nearest;
} Finder;

// ---- Places

static int by_value(const void *a, const void *b) {
    Value first = ((const Term *)a)->value, second = ((const Term *)b)->value;
    return (first > second) - (first < second);
}

// Fails if no other access can be at a fixed distance from this one. Boxes meet at many distances,
// so where an array `has_boxes` all its accesses have one place.
static bool find_place(Finder *finder, Site *site, bool has_boxes) {
    const Function *function = finder->dependence->function;
    Access access = ir_access(function, site->access);
    int64_t key[1 + AJ_MAX_RANK * (2 + 2 * MOST_TERMS)] = {access.memory};
    size_t length = 1;
    Variation placed = 0;
    for (uint32_t axis = 0; !has_boxes && axis < access.indices.count; axis++) {
        Linear form = *linear_form(finder->dependence, access.indices.items[axis]);
        Term moving;
        if (!find_moving_term(function, finder->variation, &form, &moving))
            return false;
        if (moving.value) {
            uint32_t along = ir_at(function, moving.value)->index;
            int64_t *place = &site->place[FIRST_AXIS + along], step = llabs(moving.factor);
            if (!(placed >> along & 1))
                *place = (form.constant - (form.constant % step + step) % step) / moving.factor;
            placed |= 1U << along;
            form.constant -= *place * moving.factor;
        }
        qsort(form.terms, form.count, sizeof(Term), by_value);
        key[length++] = form.constant;
        key[length++] = form.count;
        for (uint32_t i = 0; i < form.count; i++) {
            key[length++] = form.terms[i].value;
            key[length++] = form.terms[i].factor;
        }
    }
    Word *family = map_insert(function->arena, &finder->families, key, length * sizeof *key);
    family->number = family->number ? family->number : site->access;
    site->place[FAMILY] = (int64_t)family->number;
    return true;
}

static int by_place(const void *a, const void *b) {
    const Site *first = a, *second = b;
    for (size_t i = 0; i < COUNT_OF(first->place); i++)
        if (first->place[i] != second->place[i])
            return first->place[i] < second->place[i] ? -1 : 1;
    return (first->access > second->access) - (first->access < second->access);
}

// Adds those of one group. Of several with the very same indices, the first will do.
static void list_sites(Finder *finder, Values group, bool are_certain, Sites *loads,
                       Sites *writes) {
    const Function *function = finder->dependence->function;
    bool has_boxes = false;
    for (uint32_t i = 0; i < group.count; i++)
        has_boxes |= ir_is_tiled_access(function, group.items[i]);
    Map listed[2] = {0};
    for (uint32_t i = 0; i < group.count; i++) {
        Site site = {.access = group.items[i]};
        const Instruction *access = ir_at(function, site.access);
        bool is_load = access->op == OP_LOAD;
        size_t size = (1 + ir_access(function, site.access).indices.count) * sizeof(Value);
        if ((!are_certain || access->region == &function->body) &&
            !map_insert(function->arena, &listed[is_load], access->operands.items, size)
                 ->number++ &&
            find_place(finder, &site, has_boxes))
            PUSH(function->arena, is_load ? loads : writes, site);
    }
}

// ---- The search

static bool is_no_further(const Finder *finder, const Meeting *a, const Meeting *b) {
    for (uint32_t axis = 0; axis < finder->axes; axis++)
        if (a->apart[axis] > b->apart[axis])
            return false;
    return true;
}

static bool is_beaten(const Finder *finder, const Meeting *meeting) {
    for (uint32_t i = 0; i < finder->nearest.count; i++)
        if (is_no_further(finder, &finder->nearest.items[i], meeting))
            return true;
    return false;
}

static void offer(Finder *finder, Meeting meeting) {
    Meetings *nearest = &finder->nearest;
    if (is_beaten(finder, &meeting))
        return;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < nearest->count; i++)
        if (!is_no_further(finder, &meeting, &nearest->items[i]))
            nearest->items[kept++] = nearest->items[i];
    nearest->count = kept;
    PUSH(finder->dependence->function->arena, nearest, meeting);
}

static void compare(Finder *finder, Value load, Value write) {
    int64_t distance[AJ_MAX_RANK];
    if (!find_distance(finder->dependence, finder->variation, load, write, distance))
        return;
    Meeting meeting = {load, write, {0}};
    bool is_apart = false;
    for (uint32_t axis = 0; axis < finder->axes; axis++) {
        meeting.apart[axis] = distance[axis] == ANY_DISTANCE ? 0 : llabs(distance[axis]);
        is_apart |= meeting.apart[axis] != 0;
    }
    if (is_apart)
        offer(finder, meeting);
    // An iteration that meets itself meets its neighbours along any axis that the cell ignores.
    for (uint32_t axis = 0; !is_apart && axis < finder->axes; axis++) {
        meeting.apart[axis] = 1;
        if (distance[axis] == ANY_DISTANCE)
            offer(finder, meeting);
        meeting.apart[axis] = 0;
    }
}

// The first site whose place at `level` is `place` or more. They agree at the levels before.
static const Site *first_from(const Site *first, const Site *end, uint32_t level, int64_t place) {
    while (first < end) {
        const Site *middle = first + (end - first) / 2;
        if (middle->place[level] < place)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

// These loads lie as far from the write as `least` says along the axes before `axis`.
static void search(Finder *finder, const Site *write, const Site *first, const Site *end,
                   uint32_t axis, Meeting least) {
    if (axis == finder->axes) {
        for (; first < end; first++)
            compare(finder, first->access, write->access);
        return;
    }
    uint32_t level = FIRST_AXIS + axis;
    const Site *middle = first_from(first, end, level, write->place[level]);
    for (const Site *low = middle, *high = NULL; low < end; low = high) {
        least.apart[axis] = low->place[level] - write->place[level];
        if (is_beaten(finder, &least))
            break;
        high = first_from(low, end, level, low->place[level] + 1);
        search(finder, write, low, high, axis + 1, least);
    }
    for (const Site *high = middle, *low = NULL; high > first; high = low) {
        least.apart[axis] = write->place[level] - high[-1].place[level];
        if (is_beaten(finder, &least))
            break;
        low = first_from(first, high, level, high[-1].place[level]);
        search(finder, write, low, high, axis + 1, least);
    }
}

Meetings find_meetings(Dependence *dependence, const Variation *variation, bool are_certain) {
    const Function *task = dependence->function;
    Finder finder = {dependence, variation, .axes = task->body.arguments.count};
    const Values *accesses = find_accesses(task, READS | WRITES);
    const Values *written = find_accesses(task, WRITES);
    Sites loads = {0}, writes = {0};
    for (Value group = 1; group < task->values.count; group++)
        if (written[group].count && ir_array_of(task, group))
            list_sites(&finder, accesses[group], are_certain, &loads, &writes);
    if (!loads.count)
        return finder.nearest;

    qsort(loads.items, loads.count, sizeof(Site), by_place);
    const Site *end = loads.items + loads.count;
    for (uint32_t i = 0; i < writes.count; i++) {
        const Site *write = &writes.items[i];
        const Site *first = first_from(loads.items, end, FAMILY, write->place[FAMILY]);
        search(&finder, write, first, first_from(first, end, FAMILY, write->place[FAMILY] + 1), 0,
               (Meeting){0});
    }
    return finder.nearest;
}

bool iterations_feed_one_another(const Function *task) {
    Dependence dependence = dependence_create(task);
    return find_meetings(&dependence, find_variation(task), false).count;
}
