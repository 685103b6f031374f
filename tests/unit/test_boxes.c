// What the analyses say of tiled accesses, against counting their cells one by one.

#include "analysis/footprint.h"
#include "analysis/meetings.h"
#include "ir/text.h"
#include "support.h"

enum { EXTENT = 13, TRIPS = 12 };

// In trip `i`, a load of `width` cells from `step * i + offset`, then a store of 3 from `step * i`.
typedef struct Sweep {
    int step, offset, width;
} Sweep;

enum { STORED = 3, SWEEP_COUNT = 9 * 11 * 4 };

static Sweep sweep_number(int number) {
    return (Sweep){number % 9 - 4, number / 9 % 11 - 5, number / 99 + 1};
}

static Function *function_of(Arena *arena, Sweep sweep, bool is_parallel) {
    const char *text = arena_format(
        arena,
        "array @x f32[%d]\nfunction %s\n%%c:i32 = ahead #2 %%i\n%%a:i32 = mul %%c, %d:i32\n"
        "%%b:i32 = add %%a, %d:i32\n%%r:i32 = span #1 #%d %%b\n%%v:f32 = load @x, %%r\n"
        "%%w:i32 = span #1 #%d %%a\nstore @x, %%w, 1:f32\n%s}",
        EXTENT,
        is_parallel ? "(%i:i32) {"
                    : arena_format(arena, "() {\nloop %d:i32, 1:u1 (%%i:i32) {", TRIPS),
        sweep.step, sweep.offset, sweep.width, STORED, is_parallel ? "" : "yield 1:u1\n}\n");
    return parse_ir(arena, text);
}

static Value first_of(const Function *function, Op op) {
    Value value = 1;
    while (ir_op(function, value) != op)
        value++;
    return value;
}

static bool overlap(int first, int width, int second, int other_width) {
    return first < second + other_width && second < first + width;
}

// Whether the load meets the store of a trip that is from `nearest` to `furthest` later.
static bool meets_store(Sweep sweep, int nearest, int furthest) {
    bool meets = false;
    for (int later = nearest; later <= furthest; later++)
        meets |= overlap(sweep.offset, sweep.width, sweep.step * later, STORED);
    return meets;
}

ARENA_TEST(boxes_follow_one_another_just_where_they_overlap) {
    for (int number = 0; number < SWEEP_COUNT; number++) {
        Sweep sweep = sweep_number(number);
        const Function *function = function_of(arena, sweep, false);
        Dependence dependence = dependence_create(function);
        Value load = first_of(function, OP_LOAD), store = first_of(function, OP_STORE);
        assert_int_equal(surely_apart(&dependence, load, store), !meets_store(sweep, 0, 0));
        assert_int_equal(may_follow(&dependence, load, store), meets_store(sweep, 0, TRIPS));
        assert_int_equal(may_follow(&dependence, store, load), meets_store(sweep, -TRIPS, -1));
    }
}

ARENA_TEST(iterations_whose_boxes_overlap_feed_one_another_and_own_nothing) {
    int owned = 0;
    for (int number = 0; number < SWEEP_COUNT; number++) {
        Sweep sweep = sweep_number(number);
        const Function *task = function_of(arena, sweep, true);
        Dependence dependence = dependence_create(task);
        bool feeds = meets_store(sweep, -TRIPS, -1) || meets_store(sweep, 1, TRIPS);
        assert_int_equal(iterations_feed_one_another(task), feeds);
        if (!is_owned(&dependence, find_variation(task),
                      VALUES(first_of(task, OP_LOAD), first_of(task, OP_STORE))))
            continue;
        owned++;
        assert_false(feeds || overlap(0, STORED, sweep.step, STORED));
    }
    assert_true(owned > 0);
}

ARENA_TEST(a_footprint_is_the_clipped_box_and_whole_only_without_gaps) {
    for (int number = 0; number < SWEEP_COUNT; number++) {
        Sweep sweep = sweep_number(number);
        Task task = {.body = function_of(arena, sweep, false)};
        task.shape = function_create(arena, task.body->kernel);
        Footprint *footprint = footprint_create(arena, &task, NULL);
        footprint_evaluate(footprint, &(LaunchFacts){0});
        Patch patch;
        bool any = footprint_patch_of(footprint, first_of(task.body, OP_LOAD), &patch);
        bool is_gapless = sweep.step > 0 && sweep.step <= sweep.width;
        assert_true(!is_gapless || (any && patch.whole));
        for (int cell = -1; cell <= EXTENT; cell++) {
            bool is_touched = false;
            for (int trip = 0; cell >= 0 && cell < EXTENT && trip < TRIPS; trip++)
                is_touched |= overlap(cell, 1, sweep.step * trip + sweep.offset, sweep.width);
            bool is_listed = any && patch.low[0] <= cell && cell <= patch.high[0];
            assert_true(is_touched ? is_listed : !(is_listed && patch.whole));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(boxes_follow_one_another_just_where_they_overlap),
        cmocka_unit_test(iterations_whose_boxes_overlap_feed_one_another_and_own_nothing),
        cmocka_unit_test(a_footprint_is_the_clipped_box_and_whole_only_without_gaps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
