// The writes that are found to follow a read, against asking of every write in turn.

#include "autodiff/bare_timeline.h"
#include "random_accesses.h"
#include "support.h"

typedef struct Tally {
    uint32_t none, some, too_many;
} Tally;

static void check_read(Timeline *timeline, const Tasks *tasks, Moment read, uint32_t most,
                       Tally *tally) {
    Moment found[MOST_OVERWRITES];
    uint32_t count = find_overwrites(timeline, read, found, most), expected = 0;
    for (uint32_t task = 0; task < tasks->count; task++) {
        const Function *body = tasks->items[task].body;
        for (Value write = 1; write < body->values.count && expected < most; write++) {
            if (ir_op(body, write) != OP_STORE ||
                !may_overwrite(timeline, read, (Moment){task, write}))
                continue;
            assert_true(expected < count);
            assert_int_equal(found[expected].task, task);
            assert_int_equal(found[expected++].access, write);
        }
    }
    assert_int_equal(count, expected);
    tally->none += count == 0;
    tally->some += count > 0 && count < most;
    tally->too_many += count == MOST_OVERWRITES;
}

static Tally check_launches(Arena *arena, uint32_t count, uint32_t accesses) {
    Tally tally = {0};
    for (uint32_t seed = 0; seed < count; seed++) {
        AccessStyle style = {seed % 2, accesses, .has_control = seed % 5};
        Tasks tasks = random_accesses(arena, seed, 1 + seed % 3, style);
        Timeline *timeline = list_accesses(&tasks);
        for (uint32_t task = 0; task < tasks.count; task++) {
            const Function *body = tasks.items[task].body;
            for (Value value = 1; value < body->values.count; value++)
                if (ir_array_accessed(body, value))
                    check_read(timeline, &tasks, (Moment){task, value},
                               value % 4 ? MOST_OVERWRITES : 1, &tally);
        }
    }
    return tally;
}

ARENA_TEST(every_write_that_may_follow_is_found_in_order) {
    Tally tally = check_launches(arena, 400, 30);
    assert_true(tally.none > 2000 && tally.some > 2000);
}

ARENA_TEST(of_too_many_writes_the_first_are_found) {
    assert_true(check_launches(arena, 9, 400).too_many > 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_write_that_may_follow_is_found_in_order),
        cmocka_unit_test(of_too_many_writes_the_first_are_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
