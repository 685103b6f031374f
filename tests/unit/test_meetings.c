// The nearest meetings of random accesses, against running the loop at every small size, and
// against comparing every load with every write.

#include <stdlib.h>

#include "analysis/meetings.h"
#include "ir/text.h"
#include "random_accesses.h"
#include "support.h"

enum { PROGRAMS = 1500, MOST_ACCESSES = 14, MOST_TRIPS = 5, MIDDLE = 32 };

// Each index is `factor * counter + constant`.
typedef struct Pattern {
    int counters[2], factors[2];
    int constants[MOST_ACCESSES][2];
    bool writes[MOST_ACCESSES];
    int count;
} Pattern;

static int below(uint64_t *state, int limit) { return (int)random_below(state, (uint32_t)limit); }

static Pattern some_pattern(uint64_t state) {
    Pattern pattern = {.count = 2 + below(&state, MOST_ACCESSES - 1)};
    for (int axis = 0; axis < 2; axis++) {
        pattern.counters[axis] = below(&state, 4) ? axis : 1 - axis;
        pattern.factors[axis] = below(&state, 2) ? 1 : below(&state, 7) - 3;
    }
    int reach = 1 + below(&state, 8);
    for (int k = 0; k < pattern.count; k++) {
        pattern.writes[k] = below(&state, 2);
        for (int axis = 0; axis < 2; axis++)
            pattern.constants[k][axis] = below(&state, 2 * reach + 1) - reach;
    }
    return pattern;
}

static Function *task_of(Arena *arena, const Pattern *pattern) {
    Text text = {.arena = arena};
    text_add(&text, "array @x f32[99, 99]\nfunction (%c0:i32, %c1:i32) {\n");
    for (int k = 0; k < pattern->count; k++) {
        for (int axis = 0; axis < 2; axis++)
            text_format(&text,
                        "%%m%d_%d:i32 = mul %%c%d, %d:i32\n%%i%d_%d:i32 = add %%m%d_%d, %d:i32\n",
                        k, axis, pattern->counters[axis], pattern->factors[axis], k, axis, k, axis,
                        pattern->constants[k][axis]);
        if (pattern->writes[k])
            text_format(&text, "store @x, %%i%d_0, %%i%d_1, 1:f32\n", k, k);
        else
            text_format(&text, "%%v%d:f32 = load @x, %%i%d_0, %%i%d_1\n", k, k, k);
    }
    text_add(&text, "}");
    return parse_ir(arena, text_string(&text));
}

// Whether one iteration loads a cell that another writes.
static bool has_race(const Pattern *pattern, int rows, int columns) {
    uint32_t writers[2 * MIDDLE][2 * MIDDLE] = {0};
    bool found = false;
    for (int is_reading = 0; is_reading < 2; is_reading++) {
        for (int step = 0; step < rows * columns * pattern->count; step++) {
            int k = step % pattern->count, trip = step / pattern->count, cell[2];
            int counters[] = {trip / columns, trip % columns};
            for (int axis = 0; axis < 2; axis++)
                cell[axis] = MIDDLE + pattern->factors[axis] * counters[pattern->counters[axis]] +
                             pattern->constants[k][axis];
            if (pattern->writes[k])
                writers[cell[0]][cell[1]] |= 1U << trip;
            else if (is_reading)
                found |= (writers[cell[0]][cell[1]] & ~(1U << trip)) != 0;
        }
    }
    return found;
}

ARENA_TEST(a_loop_has_a_race_just_if_it_holds_one_of_the_nearest_meetings) {
    int racy = 0, several = 0;
    for (uint64_t seed = 0; seed < PROGRAMS; seed++) {
        Pattern pattern = some_pattern(seed);
        const Function *task = task_of(arena, &pattern);
        Dependence dependence = dependence_create(task);
        Meetings meetings = find_meetings(&dependence, find_variation(task), true);
        for (int size = 0; size < MOST_TRIPS * MOST_TRIPS; size++) {
            int rows = 1 + size / MOST_TRIPS, columns = 1 + size % MOST_TRIPS;
            bool holds = false;
            for (uint32_t i = 0; i < meetings.count; i++)
                holds |= meetings.items[i].apart[0] < rows && meetings.items[i].apart[1] < columns;
            assert_int_equal(holds, has_race(&pattern, rows, columns));
        }
        racy += meetings.count > 0;
        several += meetings.count > 2;
    }
    assert_true(racy > PROGRAMS / 3 && racy < PROGRAMS && several > PROGRAMS / 50);
}

static bool is_no_further(const Meeting *a, const Meeting *b) {
    for (uint32_t axis = 0; axis < AJ_MAX_RANK; axis++)
        if (a->apart[axis] > b->apart[axis])
            return false;
    return true;
}

static void keep_if_nearest(Arena *arena, Meetings *nearest, Meeting meeting) {
    for (uint32_t i = 0; i < nearest->count; i++)
        if (is_no_further(&nearest->items[i], &meeting))
            return;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < nearest->count; i++)
        if (!is_no_further(&meeting, &nearest->items[i]))
            nearest->items[kept++] = nearest->items[i];
    nearest->count = kept;
    PUSH(arena, nearest, meeting);
}

// The meetings of one pair. Zero is no distance, but along an axis that the cell ignores.
static Meetings meetings_of(Dependence *dependence, const Variation *variation, Value load,
                            Value write) {
    const Function *task = dependence->function;
    Meetings meetings = {0};
    int64_t distance[AJ_MAX_RANK];
    if (!find_distance(dependence, variation, load, write, distance))
        return meetings;
    Meeting meeting = {.access = load, .write = write};
    for (uint32_t axis = 0; axis < task->body.arguments.count; axis++)
        meeting.apart[axis] = distance[axis] == ANY_DISTANCE ? 0 : llabs(distance[axis]);
    if (!is_no_further(&meeting, &(Meeting){0})) {
        PUSH(task->arena, &meetings, meeting);
        return meetings;
    }
    for (uint32_t axis = 0; axis < task->body.arguments.count; axis++) {
        if (distance[axis] == ANY_DISTANCE) {
            PUSH(task->arena, &meetings, meeting);
            LAST(meetings).apart[axis] = 1;
        }
    }
    return meetings;
}

static Meetings nearest_of_all_pairs(Dependence *dependence, const Variation *variation) {
    const Function *task = dependence->function;
    Meetings nearest = {0};
    for (Value write = 1; write < task->values.count; write++) {
        for (Value load = 1; ir_op(task, write) == OP_STORE && load < task->values.count; load++) {
            if (ir_op(task, load) != OP_LOAD)
                continue;
            Meetings some = meetings_of(dependence, variation, load, write);
            for (uint32_t i = 0; i < some.count; i++)
                keep_if_nearest(task->arena, &nearest, some.items[i]);
        }
    }
    return nearest;
}

static bool has_alike(Meetings meetings, const Meeting *wanted) {
    for (uint32_t i = 0; i < meetings.count; i++)
        if (meetings.items[i].write == wanted->write && is_no_further(&meetings.items[i], wanted) &&
            is_no_further(wanted, &meetings.items[i]))
            return true;
    return false;
}

ARENA_TEST(the_nearest_meetings_are_those_of_all_pairs_each_with_its_first_write) {
    uint32_t racy = 0, many = 0;
    for (uint32_t seed = 0; seed < 600; seed++) {
        AccessStyle style = {1 + seed % 3, .accesses = 40};
        const Function *task = random_accesses(arena, seed, 1, style).items[0].body;
        Dependence dependence = dependence_create(task);
        const Variation *variation = find_variation(task);
        Meetings found = find_meetings(&dependence, variation, true);
        Meetings expected = nearest_of_all_pairs(&dependence, variation);
        assert_int_equal(found.count, expected.count);
        for (uint32_t i = 0; i < expected.count; i++) {
            const Meeting *each = &found.items[i];
            assert_int_equal(each->write, expected.items[i].write);
            assert_true(has_alike(found, &expected.items[i]));
            assert_true(
                has_alike(meetings_of(&dependence, variation, each->access, each->write), each));
        }
        racy += found.count > 0;
        many += found.count > 8;
    }
    assert_true(racy > 200 && racy < 600 && many > 5);
}

// The accesses move on evenly, and each write is wider than the last. Too many meetings are the
// nearest for the search to be short.
ARENA_TEST(a_wider_write_comes_nearer_to_loads_than_the_writes_before_it) {
    enum { COUNT = 60 };
    Text text = {.arena = arena};
    text_add(&text, "array @x f32[?, ?]\nfunction (%i:i32, %j:i32) {\n");
    for (int k = 0; k < 2 * COUNT; k++) {
        int row = k % COUNT, column = k < COUNT ? row + 4 * COUNT : row;
        text_format(&text, "%%r%d:i32 = add %%i, %d:i32\n%%c%d:i32 = add %%j, %d:i32\n", k, row, k,
                    column);
        text_format(&text, "%%s%d:i32 = span #1 #%d %%c%d\n", k, k < COUNT ? 2 : 2 + row, k);
        if (k < COUNT)
            text_format(&text, "%%v%d:f32 = load @x, %%r%d, %%s%d\n", k, k, k);
        else
            text_format(&text, "store @x, %%r%d, %%s%d, 1:f32\n", k, k);
    }
    text_add(&text, "}");
    Dependence dependence = dependence_create(parse_ir(arena, text_string(&text)));
    Meetings meetings = find_meetings(&dependence, find_variation(dependence.function), true);
    assert_int_equal(meetings.count, COUNT);
    for (uint32_t i = 0; i < meetings.count; i++)
        assert_int_equal(meetings.items[i].apart[0] + meetings.items[i].apart[1], 3 * COUNT);
}

// Loads and writes along two diagonals, which are `2 * count` columns apart.
static Meetings meetings_of_diagonals(Arena *arena, int count, bool is_shuffled) {
    Text text = {.arena = arena};
    text_add(&text, "array @x f32[?, ?]\nfunction (%i:i32, %j:i32) {\n");
    int *rows = NEW_ARRAY(arena, int, count);
    uint64_t state = 0;
    for (int k = 0; k < count; k++) {
        int other = is_shuffled ? below(&state, k + 1) : k;
        rows[k] = rows[other];
        rows[other] = k;
    }
    for (int k = 0; k < count; k++) {
        text_format(&text, "%%r%d:i32 = add %%i, %d:i32\n%%c%d:i32 = add %%j, %d:i32\n", k, rows[k],
                    k, rows[k]);
        text_format(&text, "%%f%d:i32 = add %%c%d, %d:i32\n", k, k, 2 * count);
        text_format(&text, "%%v%d:f32 = load @x, %%r%d, %%f%d\n", k, k, k);
        text_format(&text, "store @x, %%r%d, %%c%d, 1:f32\n", k, k);
    }
    text_add(&text, "}");
    Dependence dependence = dependence_create(parse_ir(arena, text_string(&text)));
    return find_meetings(&dependence, find_variation(dependence.function), true);
}

ARENA_TEST(a_doubtful_meeting_covers_those_that_were_too_many_to_find) {
    const struct {
        int count;
        bool is_shuffled, is_doubtful;
    } cases[] = {{100, true, false}, {1500, false, false}, {1500, true, true}};
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        int count = cases[c].count;
        Meetings meetings = meetings_of_diagonals(arena, count, cases[c].is_shuffled);
        assert_int_equal(LAST(meetings).is_doubtful, cases[c].is_doubtful);
        for (int rows = 0; rows < count; rows++) {
            Meeting real = {.apart = {rows, 2 * count - rows}};
            bool is_covered = false;
            for (uint32_t i = 0; i < meetings.count; i++)
                is_covered |= is_no_further(&meetings.items[i], &real);
            assert_true(is_covered);
        }
        for (uint32_t i = 0; i < meetings.count; i++)
            assert_true(meetings.items[i].apart[1] > count);
    }
}

// Two loads lie as far from the write, one on each side.
ARENA_TEST(the_load_ahead_of_a_write_is_named_before_the_one_behind) {
    Pattern pattern = {{0, 1}, {1, 1}, {{-1, 0}, {1, 0}, {0, 0}}, {false, false, true}, 3};
    const Function *task = task_of(arena, &pattern);
    Dependence dependence = dependence_create(task);
    Meetings meetings = find_meetings(&dependence, find_variation(task), true);
    assert_int_equal(meetings.count, 1);
    Value row = ir_access(task, meetings.items[0].access).indices.items[0];
    assert_int_equal(linear_form(&dependence, row)->constant, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_has_a_race_just_if_it_holds_one_of_the_nearest_meetings),
        cmocka_unit_test(the_nearest_meetings_are_those_of_all_pairs_each_with_its_first_write),
        cmocka_unit_test(a_wider_write_comes_nearer_to_loads_than_the_writes_before_it),
        cmocka_unit_test(a_doubtful_meeting_covers_those_that_were_too_many_to_find),
        cmocka_unit_test(the_load_ahead_of_a_write_is_named_before_the_one_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
