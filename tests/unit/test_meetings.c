// The nearest meetings of random accesses, against running the loop at every small size.

#include "analysis/meetings.h"
#include "ir/text.h"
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_has_a_race_just_if_it_holds_one_of_the_nearest_meetings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
