// Accesses to neighbouring elements that the CPU makes as one, and those that it must not.

#include "cpu_harness.h"

enum { COUNT = 1003 };

// Every array ends at a page that faults. Lanes where k[i] is 3 are idle if `is_masked`, and then
// their offsets lie far outside. `start` makes %at, and `body` uses %at0 to %at4.
static void check(Arena *arena, CpuDevices cpus, Type type, bool is_masked, const char *start,
                  size_t cells, const char *body, const char *topic, const char *paths) {
    Text ir = {.arena = arena};
    const char *name = type_name(type);
    text_format(&ir,
                "array @x %s[?]\narray @y %s[?]\narray @k i32[?]\narray @z %s[?]\n"
                "function (%%i:i32) {\n%%k:i32 = load @k, %%i\n%%v:%s = load @z, %%i\n%s\n"
                "%%on:u1 = ne %%k, 3:i32\n%s",
                name, name, name, name, start, is_masked ? "if %on {\n" : "");
    for (int i = 0; i < 5; i++)
        text_format(&ir, "%%at%d:i32 = add %%at, %d:i32\n", i, i);
    for (const char *at = body; *at; at++)
        text_format(&ir, "%s", *at == 'T' ? name : (char[]){*at, 0});
    text_add(&ir, is_masked ? "}\n}" : "}");
    TaskRun run = {.trips = {COUNT},
                   .arrays = {random_array(arena, type, cells, -9, 9, 1),
                              random_array(arena, type, cells, -9, 9, 2),
                              random_array(arena, AJ_I32, COUNT, 0, 7, 3),
                              random_array(arena, type, COUNT, -9, 9, 4)}};
    check_on_cpus(arena, cpus, ir.data, &run, topic, paths);
}

// Copies so many neighbours from x to y, rotated by one.
static const char *rotation(Arena *arena, int count) {
    Text text = {.arena = arena};
    for (int i = count; i-- > 0;)
        text_format(&text, "%%x%d:T = load @x, %%at%d\n", i, i);
    for (int i = 0; i < count; i++)
        text_format(&text, "store @y, %%at%d, %%x%d\n", (i + 1) % count, i);
    return text.data;
}

static const char *repeated(Arena *arena, const char *first, const char *word, int count) {
    Text text = {.arena = arena};
    text_add(&text, first);
    while (count--)
        text_format(&text, "%s%s", text.length ? " " : "", word);
    return text.data;
}

static const Type types[] = {AJ_F32, AJ_I64, AJ_I32, AJ_F64};

ARENA_TEST(a_whole_short_element_is_dense) {
    CpuDevices cpus = open_cpus(arena, 2);
    for (int turn = 0; turn < 6; turn++) {
        int count = 2 + turn % 3;
        check(arena, cpus, types[turn % 4], turn % 2,
              arena_format(arena, "%%at:i32 = mul %%i, %d:i32", count), (size_t)COUNT * count,
              rotation(arena, count), "access",
              repeated(arena, "vector vector", "dense", 2 * count));
    }
    close_cpus(cpus);
}

ARENA_TEST(neighbours_at_any_index_are_a_bundle) {
    CpuDevices cpus = open_cpus(arena, 2);
    for (int turn = 0; turn < 6; turn++) {
        int count = 2 + turn % 3;
        const char *start = arena_format(
            arena,
            "%%a:i32 = mul %%i, 17:i32\n%%b:i32 = rem %%a, %d:i32\n%%c:i32 = mul %%b, %d:i32\n"
            "%%idle:u1 = eq %%k, %d:i32\n%%at:i32 = select %%idle, -99999999:i32, %%c",
            COUNT, count, turn % 2 ? 3 : -1);
        check(arena, cpus, types[turn % 4], turn % 2, start, (size_t)COUNT * count,
              rotation(arena, count), "access",
              repeated(arena, "vector vector", "bundle", 2 * count));
    }
    close_cpus(cpus);
}

ARENA_TEST(a_fifth_neighbour_and_narrow_elements_go_singly) {
    CpuDevices cpus = open_cpus(arena, 1);
    check(arena, cpus, AJ_F32, false, "%at:i32 = mul %i, 5:i32", 5 * COUNT, rotation(arena, 5),
          "access",
          "vector vector gather bundle bundle bundle bundle bundle bundle bundle scatter bundle");
    check(arena, cpus, AJ_I16, false, "%at:i32 = mul %i, 5:i32", 5 * COUNT, rotation(arena, 2),
          "access", "vector vector gather gather scatter scatter");
    close_cpus(cpus);
}

// The second index is the first's next, though nothing shows that.
ARENA_TEST(no_access_moves_past_one_that_may_meet_it) {
    static const char *const cases[][2] = {
        {"%a:T = load @x, %at0\nstore @x, %at1, %v\n%b:T = load @x, %at1\nstore @z, %i, %b\n",
         "gather scatter gather vector"},
        {"%a:T = load @x, %at0\nstore @x, %hidden, %v\n%b:T = load @x, %at1\nstore @z, %i, %b\n",
         "gather scatter gather vector"},
        {"store @x, %at1, %v\n%a:T = load @x, %hidden\n%b:T = neg %a\nstore @x, %at0, %b\n",
         "scatter gather scatter"},
        {"store @x, %at1, %v\nif %on {\nstore @x, %at1, 0:T\n}\nstore @x, %at0, %v\n",
         "scatter scatter scatter"},
        {"%a:T = load @x, %at0\nstore @x, %at0, %v\n%b:T = load @x, %at1\nstore @x, %at1, %a\n"
         "store @z, %i, %b\n",
         "bundle bundle bundle bundle vector"},
    };
    CpuDevices cpus = open_cpus(arena, 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check(arena, cpus, AJ_I32, false, "%at:i32 = mul %i, 6:i32\n%hidden:i32 = or %at, 1:i32",
              6 * COUNT, cases[i][0], "access",
              arena_format(arena, "vector vector %s", cases[i][1]));
    close_cpus(cpus);
}

// The bundles of different lanes overlap, and some cross from one page of private sums to the next.
ARENA_TEST(adds_to_neighbours_are_a_bundle_on_any_number_of_threads) {
    const char *spread = "loop 0:i32, 1:u1 (%unused:i32) {\nyield 1:u1\n}\n";
    for (int turn = 0; turn < 8; turn++) {
        int count = 2 + turn % 3;
        Text body = {.arena = arena};
        for (int i = count; i-- > 0;)
            text_format(&body, "%%m%d:T = mul %%v, %d:T\n%%o%d:T = atomic_add @y, %%at%d, %%m%d\n",
                        i, i + 1, i, i, i);
        CpuDevices cpus = open_cpus(arena, turn < 4 ? 3 : 1);
        check(arena, cpus, types[turn % 4], turn % 2,
              arena_format(arena, "%s%%at:i32 = add %%i, %%k", spread), COUNT + 6 + count,
              body.data, "atomic", repeated(arena, "", "bundle", count));
        const char *looped =
            arena_format(arena, "loop 40:i32, 1:u1 (%%j:i32) {\n%%p:i32 = add %%j, 1:i32\n"
                                "%%o:T = atomic_add @y, %%p, %%v\n%%q:T = atomic_add @y, %%j, 2:T\n"
                                "yield 1:u1\n}\n");
        check(arena, cpus, types[turn % 4], turn % 2, "%at:i32 = add %i, 0:i32", 41, looped,
              "atomic", "reduce bundle reduce bundle");
        close_cpus(cpus);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_short_element_is_dense),
        cmocka_unit_test(neighbours_at_any_index_are_a_bundle),
        cmocka_unit_test(a_fifth_neighbour_and_narrow_elements_go_singly),
        cmocka_unit_test(no_access_moves_past_one_that_may_meet_it),
        cmocka_unit_test(adds_to_neighbours_are_a_bundle_on_any_number_of_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
