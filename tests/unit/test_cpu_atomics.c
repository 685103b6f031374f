// Each path of the CPU's atomics, on one thread and on several.

#include "cpu_harness.h"

// Enough for a second thread to join in.
enum { COUNT = 20011 };

// A loop, so that the first launch is spread.
#define SPREAD "loop 0:i32, 1:u1 (%unused:i32) {\nyield 1:u1\n}\n"

// Applies `op` with x[i] to y[%at], in the lanes where x[i] is not 3.
static void check_atomic(Arena *arena, CpuDevices cpus, Op op, Type type, const char *offset,
                         const char *path) {
    const char *name = type_name(type);
    const char *ir = arena_format(arena,
                                  "array @x %s[?]\narray @y %s[?]\narray @k i32[?]\n"
                                  "function (%%i:i32) {\n%s%s\n"
                                  "%%v:%s = load @x, %%i\n"
                                  "%%c:u1 = ne %%v, 3:%s\n"
                                  "if %%c {\n%%old:%s = %s @y, %%at, %%v\n}\n}",
                                  name, name, SPREAD, offset, name, name, name, op_table[op].name);
    // Products stay exact if few factors meet.
    size_t count = op == OP_ATOMIC_MUL ? 37 : COUNT / 8;
    TaskRun run = {.trips = {count},
                   .arrays = {random_array(arena, type, count, op == OP_ATOMIC_MUL ? 1 : -5, 4, op),
                              random_array(arena, type, count, 1, 2, 2),
                              random_array(arena, AJ_I32, count, 0, 15, 3)}};
    check_on_cpus(arena, cpus, ir, &run, "atomic", path);
}

// Every op on one type of each kind, with the types taken in turn.
static void check_ops(Arena *arena, const char *offset, const char *path, const char *mul_path) {
    static const Type integers[] = {AJ_I8, AJ_U16, AJ_I32, AJ_U64, AJ_U8, AJ_I64, AJ_U32};
    CpuDevices cpus = open_cpus(arena, 3);
    for (Op op = OP_ATOMIC_ADD; op <= OP_ATOMIC_XOR; op++) {
        const char *expected = op == OP_ATOMIC_MUL ? mul_path : path;
        check_atomic(arena, cpus, op, integers[op - OP_ATOMIC_ADD], offset, expected);
        if (type_in(AJ_F32, op_table[op].types))
            check_atomic(arena, cpus, op, op % 2 ? AJ_F32 : AJ_F64, offset, expected);
    }
    close_cpus(cpus);
}

ARENA_TEST(one_cell_for_the_launch_accumulates_in_a_register) {
    check_ops(arena, "%at:i32 = load @k, 5:i32", "accumulate", "lanes");
}

ARENA_TEST(scattered_cells_go_lane_by_lane) {
    check_ops(arena, "%at:i32 = load @k, %i", "lanes", "lanes");
}

static void check_on_one_thread_and_three(Arena *arena, const char *ir, const TaskRun *run,
                                          const char *paths) {
    for (uint32_t threads = 1; threads <= 3; threads += 2) {
        CpuDevices cpus = open_cpus(arena, threads);
        check_on_cpus(arena, cpus, ir, run, "atomic", paths);
        close_cpus(cpus);
    }
}

// Adds x[i] to y[k[i]], which never reaches the last cell of y, and then does `more`.
static void check_sums(Arena *arena, Type type, int cells, const char *more, const char *paths) {
    const char *name = type_name(type);
    const char *ir = arena_format(arena,
                                  "array @x %s[?]\narray @y %s[?]\narray @k i32[?]\n"
                                  "function (%%i:i32) {\n%s"
                                  "%%v:%s = load @x, %%i\n%%at:i32 = load @k, %%i\n"
                                  "%%old:%s = atomic_add @y, %%at, %%v\n%s}",
                                  name, name, SPREAD, name, name, more);
    TaskRun run = {.trips = {COUNT},
                   .arrays = {random_array(arena, type, COUNT, -2, 3, 1),
                              random_array(arena, type, (size_t)cells + 1, 0, 2, 2),
                              random_array(arena, AJ_I32, COUNT, 0, cells - 1, 3)}};
    CpuDevices cpus = open_cpus(arena, 3);
    check_on_cpus(arena, cpus, ir, &run, "sums", paths);
    close_cpus(cpus);
}

// The arrays end at pages that fault, and the largest needs more pages than a thread may have.
ARENA_TEST(an_array_that_is_only_added_to_has_private_sums) {
    check_sums(arena, AJ_F32, 3, "", "private");
    check_sums(arena, AJ_F64, 3001, "", "private");
    check_sums(arena, AJ_I64, 40000, "", "private");
    check_sums(arena, AJ_I32, 5000000, "", "private");
}

ARENA_TEST(any_other_array_keeps_its_atomics) {
    check_sums(arena, AJ_I16, 100, "", "shared");
    check_sums(arena, AJ_I32, 100, "%last:i32 = load @y, 100:i32\nstore @x, %i, %last\n", "shared");
    check_sums(arena, AJ_I32, 100, "%none:i32 = and %old, 0:i32\nstore @x, %i, %none\n", "shared");
}

ARENA_TEST(one_cell_for_the_vector_is_reduced_across_lanes) {
    TaskRun run = {.trips = {COUNT},
                   .arrays = {random_array(arena, AJ_F32, COUNT, 0, 5, 1),
                              random_array(arena, AJ_F32, 5, 0, 0, 2),
                              random_array(arena, AJ_F32, 2, 2, 2, 3)}};
    check_on_one_thread_and_three(arena,
                                  "array @x f32[?]\narray @y f32[?]\narray @z f32[?]\n"
                                  "function (%i:i32) {\n"
                                  "  %v:f32 = load @x, %i\n"
                                  "  %n:i32 = cast %v\n"
                                  "  loop %n, 1:u1 (%j:i32) {\n"
                                  "    %a:f32 = atomic_add @y, %j, %v\n"
                                  "    yield 1:u1\n"
                                  "  }\n"
                                  "  %w:f32 = load @z, 1:i32\n"
                                  "  %b:f32 = atomic_add @z, 0:i32, %w\n"
                                  "}",
                                  &run, "reduce reduce");
}

// A thread applies what it holds several times on the way, and once more as it leaves.
ARENA_TEST(deferred_sums_are_held_from_block_to_block) {
    CpuDevices cpus = open_cpus(arena, 2);
    TaskRun run = {.trips = {150001}, .arrays = {random_array(arena, AJ_I32, 3, 0, 0, 1)}};
    check_on_cpus(arena, cpus,
                  "array @y i32[?]\nfunction (%i:i32) {\nloop 3:i32, 1:u1 (%j:i32) {\n"
                  "%a:i32 = atomic_add @y, %j, %i\nyield 1:u1\n}\n}",
                  &run, "reduction", "deferred");
    close_cpus(cpus);
}

ARENA_TEST(neighbours_add_to_overlapping_runs) {
    TaskRun run = {.trips = {COUNT}, .arrays = {random_array(arena, AJ_F64, COUNT + 2, 0, 9, 1)}};
    check_on_one_thread_and_three(arena,
                                  "array @y f64[?]\n"
                                  "function (%i:i32) {\n" SPREAD "  %next:i32 = add %i, 2:i32\n"
                                  "  %back:i32 = sub 20010:i32, %i\n"
                                  "  %v:f64 = cast %i\n"
                                  "  %a:f64 = atomic_add @y, %i, %v\n"
                                  "  %b:f64 = atomic_add @y, %next, 1:f64\n"
                                  "  %c:f64 = atomic_add @y, %back, %v\n"
                                  "}",
                                  &run, "vector vector vector");
}

// Long enough that the threads do overlap, on cells that all of them want.
ARENA_TEST(threads_that_contend_lose_no_update) {
    enum { MANY = 1 << 21 };
    Device *cpu = open_device(arena, &cpu_device, 4);
    float y[4] = {0};
    TaskRun run = {.trips = {MANY}, .arrays = {{y, sizeof(y)}}};
    run_ir(arena, cpu,
           "array @y f32[?]\n"
           "function (%i:i32) {\n"
           "  %at:i32 = and %i, 3:i32\n"
           "  %a:f32 = atomic_add @y, %at, 4:f32\n"
           "}",
           &run);
    for (size_t i = 0; i < COUNT_OF(y); i++)
        assert_true(y[i] == MANY);
    cpu_device.close(cpu);
}

ARENA_TEST(a_counter_hands_out_each_number_once) {
    TaskRun run = {.trips = {COUNT},
                   .arrays = {random_array(arena, AJ_I32, 2, 0, 0, 1),
                              random_array(arena, AJ_I32, COUNT, 0, 0, 1)}};
    check_on_one_thread_and_three(arena,
                                  "array @count i32[?]\narray @seen i32[?]\n"
                                  "function (%i:i32) {\n" SPREAD
                                  "  %mine:i32 = atomic_add @count, 0:i32, 1:i32\n"
                                  "  %a:i32 = atomic_add @seen, %mine, 1:i32\n"
                                  "}",
                                  &run, "lanes lanes");
}

// Each cell is won once and taken once, by whichever iteration comes first.
ARENA_TEST(exchanges_have_one_winner) {
    TaskRun run = {.trips = {COUNT},
                   .arrays = {random_array(arena, AJ_F32, 100, 0, 0, 1),
                              random_array(arena, AJ_U8, 100, 1, 9, 2),
                              random_array(arena, AJ_I32, 2, 0, 0, 3)}};
    check_on_one_thread_and_three(arena,
                                  "array @won f32[?]\narray @taken u8[?]\narray @sums i32[?]\n"
                                  "function (%i:i32) {\n" SPREAD "  %at:i32 = div %i, 201:i32\n"
                                  "  %no:f32 = atomic_cas @won, %at, -0.0:f32, 9:f32\n"
                                  "  %old:f32 = atomic_cas @won, %at, 0:f32, 1:f32\n"
                                  "  %lost:i32 = cast %old\n"
                                  "  %a:i32 = atomic_add @sums, 0:i32, %lost\n"
                                  "  %prize:u8 = atomic_exchange @taken, %at, 0:u8\n"
                                  "  %wide:i32 = cast %prize\n"
                                  "  %b:i32 = atomic_add @sums, 1:i32, %wide\n"
                                  "}",
                                  &run, "lanes lanes accumulate lanes accumulate");
}

ARENA_TEST(an_accumulator_that_is_never_used_touches_nothing) {
    TaskRun run = {.trips = {37},
                   .arrays = {random_array(arena, AJ_F32, 1, 0, 0, 1),
                              random_array(arena, AJ_F32, 1, 0, 0, 1)}};
    check_on_one_thread_and_three(arena,
                                  "array @y f32[?]\narray @z f32[?]\n"
                                  "function (%i:i32) {\n"
                                  "  %never:u1 = lt %i, 0:i32\n"
                                  "  if %never {\n"
                                  "    %a:f32 = atomic_add @y, 1:i32, 1:f32\n"
                                  "    %b:f32 = atomic_min @z, -1:i32, 1:f32\n"
                                  "  }\n"
                                  "}",
                                  &run, "accumulate accumulate");
}

ARENA_TEST(a_serial_task_needs_no_atomics) {
    TaskRun run = {.arrays = {random_array(arena, AJ_I16, 3, 5, 5, 1)}};
    check_on_one_thread_and_three(arena,
                                  "array @y i16[?]\n"
                                  "function () {\n"
                                  "  %a:i16 = atomic_mul @y, 0:i32, -3:i16\n"
                                  "  %b:i16 = atomic_cas @y, 1:i32, %a, 7:i16\n"
                                  "  %c:i16 = atomic_exchange @y, 2:i32, 9:i16\n"
                                  "}",
                                  &run, "plain plain plain");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_cell_for_the_launch_accumulates_in_a_register),
        cmocka_unit_test(scattered_cells_go_lane_by_lane),
        cmocka_unit_test(an_array_that_is_only_added_to_has_private_sums),
        cmocka_unit_test(any_other_array_keeps_its_atomics),
        cmocka_unit_test(one_cell_for_the_vector_is_reduced_across_lanes),
        cmocka_unit_test(deferred_sums_are_held_from_block_to_block),
        cmocka_unit_test(neighbours_add_to_overlapping_runs),
        cmocka_unit_test(threads_that_contend_lose_no_update),
        cmocka_unit_test(a_counter_hands_out_each_number_once),
        cmocka_unit_test(exchanges_have_one_winner),
        cmocka_unit_test(an_accumulator_that_is_never_used_touches_nothing),
        cmocka_unit_test(a_serial_task_needs_no_atomics),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
