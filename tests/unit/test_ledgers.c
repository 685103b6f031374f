// Private sums by themselves, since which threads join a real launch is up to the system.

#include <math.h>

#include "device/cpu/ledgers.h"
#include "ir/text.h"
#include "support.h"

enum { WORKERS = 3, PAGE = (1 << LEDGER_PAGE_BITS) / sizeof(float) };

typedef struct Bench {
    Task task;
    Memory memory;
    Ledgers ledgers;
    ThreadPool *pool;
    float *cells;
} Bench;

// Both of the task's arrays are the same cells, which start as negative zeros.
static Bench *open_bench(Arena *arena, size_t pages, double seconds) {
    Bench *bench = NEW(arena, Bench);
    bench->task.body = parse_ir(arena, "array @x f32[?]\narray @y f32[?]\nfunction (%i:i32) {\n"
                                       "%a:f32 = atomic_add @x, %i, 1:f32\n"
                                       "%b:f32 = atomic_add @y, %i, 1:f32\n}");
    task_list_inputs(&bench->task);
    bench->cells = NEW_ARRAY(arena, float, pages *PAGE);
    for (size_t i = 0; i < pages * PAGE; i++)
        bench->cells[i] = -0.0F;
    bench->memory = (Memory){.size = pages * PAGE * sizeof(float), .host = (char *)bench->cells};
    bench->pool = pool_create(arena->environment, WORKERS);
    Buffer buffers[] = {{&bench->memory, 0}, {&bench->memory, 0}};
    ledgers_open(&bench->ledgers, &bench->task, 3, &(Launch){.buffers = buffers}, WORKERS, seconds);
    return bench;
}

// As generated code does. Returns whether there was a page.
static bool add(Bench *bench, uint32_t worker, uint32_t buffer, size_t cell, float term) {
    Ledger *ledger = ledgers_of(&bench->ledgers, worker)[buffer];
    uintptr_t address = (uintptr_t)bench->cells + cell * sizeof(float);
    uint64_t index = MIN((address >> LEDGER_PAGE_BITS) - ledger->first, ledger->count);
    char *page = ledger->pages[index] ? ledger->pages[index] : ledger->open(ledger, index);
    if (page)
        *(float *)(page + address % (1 << LEDGER_PAGE_BITS)) += term;
    return page;
}

static bool close_bench(Bench *bench) {
    bool sufficed = ledgers_close(&bench->ledgers, bench->pool);
    assert_null(ledgers_of(&bench->ledgers, 0)[0]);
    for (size_t i = 0; i < bench->ledgers.tables.size; i++)
        assert_int_equal(bench->ledgers.tables.memory[i], 0);
    ledgers_release(&bench->ledgers);
    pool_destroy(bench->pool);
    return sufficed;
}

// A few pages are closed on one thread, and many on several.
ARENA_TEST(the_pages_of_all_workers_and_of_arrays_that_overlap_add_up) {
    for (size_t pages = 2; pages <= 200; pages *= 100) {
        Bench *bench = open_bench(arena, pages, 1);
        for (size_t cell = 0; cell < pages * PAGE; cell += 3)
            for (uint32_t turn = 0; turn < 2 * WORKERS; turn++)
                assert_true(add(bench, turn / 2, turn % 2, cell, (float)(cell * turn)));
        assert_true(close_bench(bench));
        for (size_t cell = 0; cell < pages * PAGE; cell++) {
            assert_true(bench->cells[cell] == (cell % 3 ? 0 : 15 * (float)cell));
            assert_int_equal(!!signbit(bench->cells[cell]), cell % 3 != 0);
        }
    }
}

ARENA_TEST(a_bundle_that_overhangs_its_page_reaches_the_next) {
    Bench *bench = open_bench(arena, 200, 1);
    size_t last = PAGE - 1 - (uintptr_t)bench->cells / sizeof(float) % PAGE;
    for (size_t cell = last; cell < 198 * PAGE; cell += PAGE) {
        assert_true(add(bench, 1, 0, cell, 1) && add(bench, 2, 0, cell + 3, 2));
        Ledger *ledger = ledgers_of(&bench->ledgers, 1)[0];
        ((float *)ledger->pages[cell / PAGE])[PAGE + 2] += 4;
    }
    assert_true(close_bench(bench));
    for (size_t cell = last; cell < 198 * PAGE; cell += PAGE)
        assert_true(bench->cells[cell] == 1 && bench->cells[cell + 3] == 6);
}

ARENA_TEST(an_address_outside_the_array_gets_no_page) {
    Bench *bench = open_bench(arena, 2, 1);
    assert_false(add(bench, 0, 0, 4 * PAGE, 1));
    assert_false(add(bench, 0, 0, -2 * (size_t)PAGE, 1));
    assert_true(close_bench(bench));
}

ARENA_TEST(a_brief_launch_gets_few_pages_and_says_when_they_ran_out) {
    for (size_t touched = 10; touched <= 100; touched += 90) {
        Bench *bench = open_bench(arena, 1000, 0);
        size_t given = 0;
        for (size_t page = 0; page < touched; page++)
            given += add(bench, 1, 0, page * PAGE, 1);
        assert_int_equal(given, MIN(touched, 16));
        assert_int_equal(close_bench(bench), touched == given);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_pages_of_all_workers_and_of_arrays_that_overlap_add_up),
        cmocka_unit_test(a_bundle_that_overhangs_its_page_reaches_the_next),
        cmocka_unit_test(an_address_outside_the_array_gets_no_page),
        cmocka_unit_test(a_brief_launch_gets_few_pages_and_says_when_they_ran_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
