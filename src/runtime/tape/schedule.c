// Places checkpoints, and chooses what to give up when the budget is reached.
//
// While recording, the length of the log is unknown. Checkpoints then take up to half of the room,
// and are thinned as the log grows, so that they stay about evenly spread. A sweep knows its
// length, and spaces them so that it and the sweeps under it are as few as can be. Distances are
// weights: the bytes that a window over those entries would take.

#include <inttypes.h>
#include <string.h>

#include "runtime/tape/log.h"

enum {
    FIRST_CHECKPOINT_SHARE = 16, // of the budget may be held by entries that cannot be repeated
    SLACK_SHARE = 32,            // of the budget is left out of plans, for slabs that are part full
    MOST_SLOTS = COUNT_OF(((Sweep *)NULL)->spans),
};

bool is_checkpointing(const Tape *tape) {
    return tape->tracking && tape->segments.count && !LAST(tape->segments).complete;
}

bool is_in_window(const Tape *tape) { return tape->protecting && tape->window != NO_WINDOW; }

static uint64_t weight_at(const Tape *tape, uint32_t index) {
    return index < tape->entries.count ? tape->entries.items[index].weight_before : tape->weight;
}

static uint32_t next_start(const Tape *tape, uint32_t index) {
    do
        index++;
    while (index < tape->entries.count && !tape->entries.items[index].starts);
    return index;
}

// SETTLED is the last segment's. The others keep theirs as lists.
static void stow_settled(Tape *tape, Segment *segment) {
    segment->settled.count = 0;
    list_marked(tape, SETTLED, &segment->settled);
    unmark_all(tape, SETTLED);
}

static void load_settled(Tape *tape, const Segment *segment) {
    for (uint32_t i = 0; i < segment->settled.count; i++)
        mark_cells(tape, SETTLED, segment->settled.items[i].storage,
                   &segment->settled.items[i].cells);
}

// The slot beyond the last segment keeps the room of a list that is no longer in use.
static void open_segment(Tape *tape, uint32_t first) {
    if (is_checkpointing(tape))
        stow_settled(tape, &LAST(tape->segments));
    unmark_all(tape, SETTLED);
    Uses spare = {0};
    if (tape->segments.count < tape->segments.capacity)
        spare = tape->segments.items[tape->segments.count].settled;
    spare.count = 0;
    PUSH(&tape->arena, &tape->segments, (Segment){.first = first, .settled = spare});
}

void stop_tracking(Tape *tape) {
    if (is_checkpointing(tape))
        stow_settled(tape, &LAST(tape->segments));
    tape->tracking = tape->protecting = false;
}

static bool is_settled(Tape *tape, const Copy *copy) {
    uint32_t first = split_cells(tape, SETTLED, copy->storage, &copy->cells, false);
    bool settled = tape->parts.count == first;
    tape->parts.count = first;
    return settled;
}

// Joins a segment to the one before, which has no need for copies of what it had settled itself.
static void merge_segment(Tape *tape, uint32_t index) {
    Segment *later = &tape->segments.items[index];
    Segment *earlier = later - 1;
    if (is_checkpointing(tape))
        stow_settled(tape, &LAST(tape->segments));
    unmark_all(tape, SETTLED);
    load_settled(tape, earlier);
    Copy **link = &later->copies;
    while (*link) {
        if (earlier->complete || is_settled(tape, *link))
            drop_copy(tape, link);
        else
            link = &(*link)->next;
    }
    earlier->bytes += bytes_of_copies(later->copies);
    *link = earlier->copies;
    earlier->copies = later->copies;
    earlier->complete |= later->complete;
    load_settled(tape, later);
    stow_settled(tape, earlier);

    Segment spent = *later;
    memmove(later, later + 1, (--tape->segments.count - index) * sizeof(Segment));
    tape->segments.items[tape->segments.count] = spent;
    if (tape->tracking)
        load_settled(tape, &LAST(tape->segments));
    tape->merges++;
}

static void merge_shortest_pair(Tape *tape) {
    const Segment *segments = tape->segments.items;
    uint32_t best = 1;
    uint64_t least = UINT64_MAX;
    for (uint32_t i = 1; i < tape->segments.count; i++) {
        uint32_t end = i + 1 < tape->segments.count ? segments[i + 1].first : tape->position;
        uint64_t weight = weight_at(tape, end) - weight_at(tape, segments[i - 1].first);
        best = weight < least ? i : best;
        least = MIN(least, weight);
    }
    merge_segment(tape, best);
}

static uint64_t room_left(const Tape *tape) {
    uint64_t usable = tape->pool.limit - tape->pool.limit / SLACK_SHARE;
    return usable - MIN(tape->pool.used, usable);
}

// What the entries before the first checkpoint will need counts as exposed.
static void open_first_segment(Tape *tape) {
    unmark_all(tape, EXPOSED);
    tape->uses.count = 0;
    list_marked(tape, PROTECTED, &tape->uses);
    for (uint32_t i = 0; i < tape->uses.count; i++)
        mark_cells(tape, EXPOSED, tape->uses.items[i].storage, &tape->uses.items[i].cells);
    open_segment(tape, tape->current);
    tape->window = tape->current;
}

void plan_recording(Tape *tape) {
    tape->heaviest = MAX(tape->heaviest, tape->weight - weight_at(tape, tape->current));
    tape->current = tape->entries.count;
    if (!tape->segments.count && tape->pool.used > tape->pool.limit / FIRST_CHECKPOINT_SHARE)
        open_first_segment(tape);
    if (!tape->repeats || tape->starved)
        return;
    uint64_t room = room_left(tape);
    uint64_t largest = 1;
    for (uint32_t i = 0; i < tape->segments.count; i++) {
        room += tape->segments.items[i].bytes;
        largest = MAX(largest, tape->segments.items[i].bytes);
    }
    uint64_t slots = MIN(room / 2 / largest, MOST_SLOTS);
    uint64_t all = tape->weight - weight_at(tape, tape->segments.items[0].first);
    uint64_t open = tape->weight - weight_at(tape, LAST(tape->segments).first);
    if (slots > 1 && open > room / 3 && open >= all / slots)
        open_segment(tape, tape->current);
    while (tape->segments.count > MAX(slots, 1))
        merge_shortest_pair(tape);
}

// With j checkpoints placed, one sweep covers what a window can hold in the room that is left. One
// more sweep covers that much, and then what it covers itself with j + 1 placed, or a window.
void start_sweep(Tape *tape, Sweep *sweep) {
    Segment *segment = &LAST(tape->segments);
    segment->complete = true;
    unmark_all(tape, PROTECTED);
    unmark_all(tape, EXPOSED);
    tape->window = NO_WINDOW;
    tape->tracking = true;

    uint64_t least = MAX(tape->heaviest, 1);
    *sweep = (Sweep){.room = MAX(room_left(tape), least), .checkpoint = MAX(segment->bytes, 1)};
    sweep->slots = (uint32_t)MIN((sweep->room - least) / sweep->checkpoint + 1, MOST_SLOTS);
    double weight = (double)(weight_at(tape, tape->position) - weight_at(tape, segment->first));
    double covered[MOST_SLOTS] = {0};
    for (uint32_t j = 0; j < sweep->slots; j++)
        covered[j] = (double)(sweep->room - j * sweep->checkpoint);
    while (sweep->slots > 1 && covered[0] < weight) {
        memcpy(sweep->spans, covered, sweep->slots * sizeof(double));
        double beyond = 0;
        for (uint32_t j = sweep->slots; j-- > 0;) {
            double window = (double)(sweep->room - j * sweep->checkpoint);
            beyond = covered[j] = covered[j] + MAX(beyond, window);
        }
    }
}

void plan_sweep(Tape *tape, Sweep *sweep, uint32_t index) {
    tape->current = index;
    if (tape->protecting)
        return;
    uint32_t next = next_start(tape, index);
    uint64_t rest = weight_at(tape, tape->position) - weight_at(tape, index);
    uint32_t first = LAST(tape->segments).first;
    if (next >= tape->position || rest <= sweep->room - sweep->opened * sweep->checkpoint) {
        tape->window = index;
        tape->protecting = true;
    } else if (sweep->opened + 1 < sweep->slots && index > first &&
               (double)(weight_at(tape, next) - weight_at(tape, first)) >
                   sweep->spans[sweep->opened]) {
        open_segment(tape, index);
        sweep->opened++;
    }
}

// At the first shortage, the tape keeps the cheaper of its two ways back. Says whether that was
// the window.
static bool give_up_checkpoints(Tape *tape) {
    Segment *segment = &tape->segments.items[0];
    Entry *end = tape->entries.items + tape->entries.count;
    uint64_t window = 0;
    uint64_t repeating = segment->bytes;
    for (const Entry *entry = tape->entries.items + segment->first; entry < end; entry++) {
        window += bytes_of_copies(entry->copies);
        repeating += bytes_of_copies(entry->outputs);
    }
    if (repeating <= window)
        return false;
    for (Entry *entry = tape->entries.items + segment->first; entry < end; entry++)
        drop_copies(tape, &entry->outputs);
    drop_copies(tape, &segment->copies);
    tape->segments.count = 0;
    return true;
}

static void drop_window_until(Tape *tape, uint32_t end) {
    for (; tape->window < end; tape->window++)
        drop_copies(tape, &tape->entries.items[tape->window].copies);
    tape->repeats = true;
}

bool make_room(Tape *tape) {
    if (!tape->segments.count)
        return false;
    if (!tape->repeats && give_up_checkpoints(tape))
        return true;
    if (!tape->unwinding && tape->window != NO_WINDOW) {
        drop_window_until(tape, tape->entries.count);
        tape->window = NO_WINDOW;
    } else if (tape->window < tape->current) {
        drop_window_until(tape, next_start(tape, tape->window));
    } else if (tape->segments.count > 1) {
        merge_shortest_pair(tape);
    } else {
        return false;
    }
    return true;
}

// An upper bound. A checkpoint, and the finals, each hold at most the cells that are written after
// a use. The outputs that are kept count twice, so that the window is the first to be given up.
static uint64_t budget_that_suffices(Tape *tape) {
    unmark_all(tape, USED);
    unmark_all(tape, CLEARED);
    uint64_t bytes = 0;
    uint64_t launch = 0;
    uint64_t largest = 0;
    for (uint32_t i = 0; i < tape->entries.count; i++) {
        const Entry *entry = &tape->entries.items[i];
        uint64_t size = entry->call ? 2 * pool_rounded(entry->call->variant->frame_size) : 0;
        for (const Use *use = entry->uses.items; use < entry->uses.items + entry->uses.count; use++)
            size += use->kind == USE_WRITTEN || use->kind == USE_SPARED
                        ? pool_rounded(cells_size(&use->cells))
                        : 0;
        for (uint32_t k = 0; k < entry->uses.count; k++) {
            const Use *use = &entry->uses.items[k];
            if (use->kind == USE_WRITTEN && any_marked(tape, USED, use->storage, &use->cells))
                mark_cells(tape, CLEARED, use->storage, &use->cells);
            if (use->kind == USE_WRITTEN || use->kind == USE_READ)
                mark_cells(tape, USED, use->storage, &use->cells);
        }
        bytes += entry->keeps_outputs ? 2 * size : 0;
        launch = size + (entry->starts ? 0 : launch);
        largest = MAX(largest, launch);
    }
    tape->uses.count = 0;
    list_marked(tape, CLEARED, &tape->uses);
    for (uint32_t i = 0; i < tape->uses.count; i++)
        bytes += 2 * pool_rounded(cells_size(&tape->uses.items[i].cells));
    for (uint32_t i = 0; i < tape->storages.count; i++) {
        const Space *space = tape->homes.items[i];
        if (space->is_open && !space->successor && space->storage == tape->storages.items[i])
            bytes += pool_rounded(space->storage->memory->size);
    }
    return bytes + 3 * largest;
}

void fail_for_budget(Tape *tape, uint64_t wanted) {
    uint64_t enough = budget_that_suffices(tape);
    enough = MAX(enough, wanted);
    fail(tape_environment(tape), AJ_ERROR_MEMORY, NULL,
         "the tape needs up to %" PRIu64 " bytes, even if it repeats launches, but its budget is "
         "%" PRIu64 " bytes",
         enough + enough / 4, tape->pool.limit);
}
