// Writes the rounds and the copies that codegen/combining.h plans.

#include "codegen/pen.h"
#include "ir/target.h"

// No offset in bounds comes this low, even less the length of a warp's streaks.
#define NOWHERE INT32_MIN
_Static_assert((WIDEST_WARP - 1) * LONGEST_STREAK < OFFSET_MARGIN, "an origin could be NOWHERE");

static Term number(const Pen *pen, int64_t value) {
    return STROKE(pen, constant, AJ_I32, bits_of_integer(AJ_I32, value));
}

static Term with(const Pen *pen, Op op, Term a, int64_t b) {
    return pen_binary(pen, op, AJ_I32, a, number(pen, b));
}

static Term plus(const Pen *pen, Term a, Term b) { return pen_binary(pen, OP_ADD, AJ_I32, a, b); }
static Term minus(const Pen *pen, Term a, Term b) { return pen_binary(pen, OP_SUB, AJ_I32, a, b); }

static Term lane_of(const Pen *pen) {
    return with(pen, OP_AND, pen->strokes->thread(pen->writer), pen->plan->facilities.width - 1);
}

static Term offset_of(const Pen *pen, Value write) {
    return STROKE(pen, name, ir_access(pen->function, write).indices.items[0]);
}

static Type element_type(const Pen *pen, Value write) {
    return ir_type(pen->function, ir_operand(pen->function, write, 0));
}

static void name_operands(const Pen *pen, Values writes, Term *operands) {
    for (uint32_t i = 0; i < writes.count; i++)
        operands[i] = STROKE(pen, name, ir_access(pen->function, writes.items[i]).value);
}

static Values streak_at(const Batch *batch, uint32_t first) {
    uint32_t end = first + 1;
    while (end < batch->writes.count && !(batch->starts >> end & 1))
        end++;
    return (Values){batch->writes.items + first, end - first, 0};
}

// ---- Copies

static Bits nothing_for(const Pen *pen, const SharedCopy *copy) {
    return atomic_identity(ir_at(pen->function, copy->add));
}

static Type word_of(const Pen *pen, const SharedCopy *copy) {
    return integer_type(type_width(element_type(pen, copy->add)), false);
}

void pen_start_copies(const Pen *pen) {
    for (uint32_t i = 0; i < pen->plan->copies.count; i++) {
        const SharedCopy *copy = &pen->plan->copies.items[i];
        Term index;
        void *loop = STROKE(pen, begin_share, copy->size, &index);
        STROKE(pen, store_shared, word_of(pen, copy), with(pen, OP_ADD, index, copy->start),
               STROKE(pen, constant, word_of(pen, copy), nothing_for(pen, copy)));
        STROKE(pen, end_share, loop);
    }
    if (pen->plan->copies.count)
        STROKE(pen, barrier, true);
}

// The array may be shorter than its copy, but then nothing was added past its end.
void pen_flush_copies(const Pen *pen) {
    if (pen->plan->copies.count)
        STROKE(pen, barrier, true);
    for (uint32_t i = 0; i < pen->plan->copies.count; i++) {
        const SharedCopy *copy = &pen->plan->copies.items[i];
        Type word = word_of(pen, copy);
        Term index;
        void *loop = STROKE(pen, begin_share, copy->size, &index);
        Term place = with(pen, OP_ADD, index, copy->start);
        Term matters = pen_binary(pen, OP_NE, word, STROKE(pen, load_shared, word, place),
                                  STROKE(pen, constant, word, nothing_for(pen, copy)));
        void *branch = STROKE(pen, begin_if, matters);
        STROKE(pen, write, copy->add, index,
               STROKE(pen, load_shared, element_type(pen, copy->add), place));
        STROKE(pen, end_if, branch);
        STROKE(pen, end_share, loop);
    }
}

static void deliver(const Pen *pen, Value write, Term offset, Term value) {
    const SharedCopy *copy = find_copy(pen->plan, pen->function, write);
    if (copy)
        STROKE(pen, add_shared, element_type(pen, write), with(pen, OP_ADD, offset, copy->start),
               value);
    else
        STROKE(pen, write, write, offset, value);
}

// ---- Spreading

// A warp's streaks, end to end, are a list of elements. A lane posts its own on its row of the
// board, along with its *origin*: the offset that the list's first element would have, if all lay
// as its own do. `is_due` says whether the lane has anything to write, or is NULL.
static void post_streak(const Pen *pen, Values streak, const Term *values, const Term *is_due) {
    const Combining *plan = pen->plan;
    Type type = element_type(pen, streak.items[0]);
    Term thread = pen->strokes->thread(pen->writer);
    Term before = with(pen, OP_MUL, lane_of(pen), streak.count);
    Term origin = minus(pen, offset_of(pen, streak.items[0]), before);
    if (is_due)
        origin = pen_select(pen, AJ_I32, *is_due, origin, number(pen, NOWHERE));
    STROKE(pen, store_shared, AJ_I32, with(pen, OP_ADD, thread, plan->origins), origin);
    Term row = with(pen, OP_MUL, thread, plan->pitches[pool_of(type)]);
    for (uint32_t i = 0; i < streak.count; i++)
        STROKE(pen, store_shared, type, with(pen, OP_ADD, row, plan->boards[pool_of(type)] + i),
               values[i]);
}

typedef struct Posting {
    Term position, origin, value;
} Posting;

static Posting take_posting(const Pen *pen, Values streak, Term position) {
    enum { SHIFT = 16 }; // ample for an exact quotient of so small a position
    const Combining *plan = pen->plan;
    Type type = element_type(pen, streak.items[0]);
    uint32_t pitch = plan->pitches[pool_of(type)];
    Term first = minus(pen, pen->strokes->thread(pen->writer), lane_of(pen));
    Term owner =
        with(pen, OP_SHR, with(pen, OP_MUL, position, (1 << SHIFT) / streak.count + 1), SHIFT);
    Term rows = with(pen, OP_ADD, with(pen, OP_MUL, first, pitch), plan->boards[pool_of(type)]);
    Term place = plus(pen, position, with(pen, OP_MUL, owner, pitch - streak.count));
    Term origins = with(pen, OP_ADD, first, plan->origins);
    Term origin = STROKE(pen, load_shared, AJ_I32, plus(pen, origins, owner));
    return (Posting){position, origin, STROKE(pen, load_shared, type, plus(pen, rows, place))};
}

// Where some lanes are absent, each takes back its own. Until the second barrier there is no
// branch, after which Vulkan would not promise the same lanes.
static void spread(const Pen *pen, Values streak, const Term *values, const Term *is_due) {
    Term is_whole = STROKE(pen, is_whole, NULL, 0);
    post_streak(pen, streak, values, is_due);
    STROKE(pen, barrier, false);
    Term lane = lane_of(pen);
    Term position = pen_select(pen, AJ_I32, is_whole, lane, with(pen, OP_MUL, lane, streak.count));
    Term width = number(pen, pen->plan->facilities.width);
    Term step = pen_select(pen, AJ_I32, is_whole, width, number(pen, 1));
    Posting postings[LONGEST_STREAK];
    for (uint32_t i = 0; i < streak.count; i++, position = plus(pen, position, step))
        postings[i] = take_posting(pen, streak, position);
    STROKE(pen, barrier, false);
    for (uint32_t i = 0; i < streak.count; i++) {
        Posting posting = postings[i];
        void *branch =
            is_due ? STROKE(pen, begin_if, with(pen, OP_NE, posting.origin, NOWHERE)) : NULL;
        deliver(pen, streak.items[0], plus(pen, posting.origin, posting.position), posting.value);
        if (branch)
            STROKE(pen, end_if, branch);
    }
    if (ir_op(pen->function, streak.items[0]) == OP_STORE && pen->plan->facilities.orders_arrays)
        STROKE(pen, barrier, false);
}

static void write_batch(const Pen *pen, const Batch *batch) {
    const Combination *combinations = pen->plan->combinations;
    Term values[MOST_BATCHED];
    name_operands(pen, batch->writes, values);
    Term is_due = batch->meets ? STROKE(pen, meet, batch->writes, values) : (Term){0};
    for (uint32_t i = 0; i < batch->writes.count; i += streak_at(batch, i).count)
        if (combinations[batch->writes.items[i]].is_spread)
            spread(pen, streak_at(batch, i), values + i, batch->meets ? &is_due : NULL);
    void *branch = NULL;
    for (uint32_t i = 0; i < batch->writes.count; i++) {
        Value write = batch->writes.items[i];
        if (combinations[write].is_spread)
            continue;
        branch = !branch && batch->meets ? STROKE(pen, begin_if, is_due) : branch;
        deliver(pen, write, offset_of(pen, write), values[i]);
    }
    if (branch)
        STROKE(pen, end_if, branch);
}

// ---- Unison

// Sums each value over a whole warp, and returns to lane k the sum of value k. In each step a lane
// hands half of its values to a partner, so eight cost 9 swaps among 32 lanes, and not 40.
static Term sum_by_halves(const Pen *pen, Type type, Term *values, uint32_t count) {
    for (uint32_t distance = 1; distance < pen->plan->facilities.width; distance *= 2) {
        Term is_upper = with(pen, OP_NE, with(pen, OP_AND, lane_of(pen), distance), 0);
        for (uint32_t i = 0; i < count; i += 2) {
            Term kept = values[i];
            Term given = values[i];
            if (i + 1 < count) {
                kept = pen_select(pen, type, is_upper, values[i + 1], values[i]);
                given = pen_select(pen, type, is_upper, values[i], values[i + 1]);
            }
            values[i / 2] =
                pen_binary(pen, OP_ADD, type, kept, STROKE(pen, swap, type, given, distance));
        }
        count = (count + 1) / 2;
    }
    return values[0];
}

// Each streak takes one atomic, and all those that go to copies take one together.
static void add_in_unison(const Pen *pen, const Round *round) {
    Term values[MOST_BATCHED] = {0};
    uint32_t count = 0;
    for (uint32_t i = 0; i < round->batches.count; i++) {
        name_operands(pen, round->batches.items[i].writes, values + count);
        count += round->batches.items[i].writes.count;
    }
    Type type = element_type(pen, round->last);
    Term sum = sum_by_halves(pen, type, values, count);
    Term rank = lane_of(pen); // in the streak
    Term place = number(pen, NOWHERE);
    bool has_copies = false;
    for (uint32_t k = 0; k < round->batches.count; k++) {
        const Batch *batch = &round->batches.items[k];
        const SharedCopy *copy = find_copy(pen->plan, pen->function, batch->writes.items[0]);
        for (uint32_t i = 0; i < batch->writes.count; i += streak_at(batch, i).count) {
            uint32_t length = streak_at(batch, i).count;
            Term offset = plus(pen, offset_of(pen, batch->writes.items[i]), rank);
            Term has_sum = pen_binary(pen, OP_LT, AJ_U32, rank, number(pen, length));
            rank = with(pen, OP_SUB, rank, length);
            if (copy) {
                place =
                    pen_select(pen, AJ_I32, has_sum, with(pen, OP_ADD, offset, copy->start), place);
                continue;
            }
            void *branch = STROKE(pen, begin_if, has_sum);
            STROKE(pen, write, batch->writes.items[i], offset, sum);
            STROKE(pen, end_if, branch);
        }
        has_copies |= copy != NULL;
    }
    if (!has_copies)
        return;
    void *branch = STROKE(pen, begin_if, with(pen, OP_NE, place, NOWHERE));
    STROKE(pen, add_shared, type, place, sum);
    STROKE(pen, end_if, branch);
}

bool pen_write_in_round(const Pen *pen, Value write) {
    const Round *round = pen->plan->combinations[write].round;
    if (!round || round->last != write)
        return round != NULL;
    void *branch = NULL;
    if (round->is_in_unison) {
        Term keys[MOST_BATCHED];
        for (uint32_t i = 0; i < round->batches.count; i++)
            keys[i] = offset_of(pen, round->batches.items[i].writes.items[0]);
        branch = STROKE(pen, begin_if, STROKE(pen, is_whole, keys, round->batches.count));
        add_in_unison(pen, round);
        STROKE(pen, begin_else, branch);
    }
    for (uint32_t i = 0; i < round->batches.count; i++)
        write_batch(pen, &round->batches.items[i]);
    if (branch)
        STROKE(pen, end_if, branch);
    return true;
}
