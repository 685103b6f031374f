// Loops whose lanes walk along rows of their own, and when the CPU may keep those in strips.

#include "cpu_harness.h"

enum { ROWS = 43, WIDTH = 75 };

typedef struct Walk {
    Type type;
    bool is_backward;
    bool is_masked; // rows where k is 3 are idle, and their offsets lie far outside
    bool is_ragged; // k cuts each row short, perhaps to nothing
    int trips;      // of a whole row
} Walk;

// The rows fill the arrays, which have a page that faults at either end. `body` uses %at and %v.
static void check(Arena *arena, CpuDevices cpus, Walk walk, const char *body, const char *topic,
                  const char *paths) {
    Text text = {.arena = arena}, ir = {.arena = arena};
    text_format(&text,
                "array @x T[?]\narray @y T[?]\narray @k i32[?]\nfunction (%%i:i32) {\n"
                "%%k:i32 = load @k, %%i\n%%on:u1 = ne %%k, %d:i32\n%%own:i32 = mul %%i, %d:i32\n"
                "%%row:i32 = select %%on, %%own, -99999999:i32\n%%cut:i32 = mul %%k, %d:i32\n"
                "%%left:i32 = sub %d:i32, %%cut\n%%trips:i32 = max %%left, 0:i32\n"
                "if %%on {\nloop %s, 1:u1 (%%j:i32) {\n%%back:i32 = sub %d:i32, %%j\n"
                "%%at:i32 = add %%row, %s\n%%v:T = cast %%j\n%syield 1:u1\n}\n}\n}",
                walk.is_masked ? 3 : -1, walk.trips, walk.trips / 6 + 1, walk.trips,
                walk.is_ragged ? "%trips" : arena_format(arena, "%d:i32", walk.trips),
                walk.trips - 1, walk.is_backward ? "%back" : "%j", body);
    for (const char *at = text.data; *at; at++)
        text_add(&ir, *at == 'T' ? type_name(walk.type) : (char[]){*at, 0});
    size_t cells = (size_t)ROWS * (size_t)walk.trips;
    TaskRun run = {.trips = {ROWS},
                   .arrays = {random_array(arena, walk.type, cells, 0, 9, 1),
                              random_array(arena, walk.type, cells, 0, 9, 2),
                              random_array(arena, AJ_I32, ROWS, 0, 7, 3)}};
    check_on_cpus(arena, cpus, ir.data, &run, topic, paths);
}

// Each choice meets each other, at lengths around those of a quad and a strip.
static Walk some_walk(int turn) {
    static const Type types[] = {AJ_F32, AJ_I64, AJ_U8, AJ_F64, AJ_I16};
    static const int trips[] = {WIDTH, 128, 5, 65, 64, 63, 8};
    return (Walk){types[turn % 5], turn & 1, turn & 2, turn & 4, trips[turn % 7]};
}

ARENA_TEST(a_row_is_read_and_written_in_strips) {
    CpuDevices cpus = open_cpus(arena, 2);
    for (int turn = 0; turn < 8; turn++)
        check(arena, cpus, some_walk(turn),
              "%a:T = load @x, %at\n%b:T = add %a, %v\nstore @y, %at, %b\n", "access",
              "vector strip strip");
    close_cpus(cpus);
}

ARENA_TEST(accesses_to_one_cell_share_a_strip) {
    CpuDevices cpus = open_cpus(arena, 1);
    for (int turn = 9; turn < 15; turn += 5)
        check(arena, cpus, some_walk(turn),
              "%a:T = load @x, %at\nstore @x, %at, %v\nstore @y, %at, %a\n%b:T = load @y, %at\n"
              "%c:T = load @x, %at\n%d:T = add %b, %c\nstore @x, %at, %d\n",
              "access", "vector strip strip strip strip strip strip");
    close_cpus(cpus);
}

// The rows of the second add overlap, from lane to lane and with those of the first.
ARENA_TEST(sums_have_strips_on_any_number_of_threads) {
    for (int turn = 0; turn < 8; turn++) {
        Walk walk = some_walk(3 * turn);
        CpuDevices cpus = open_cpus(arena, turn % 3 ? 3 : 1);
        check(arena, cpus, walk,
              "%a:T = atomic_add @y, %at, %v\n%near:i32 = add %k, %j\n"
              "%b:T = atomic_add @y, %near, 1:T\n",
              "atomic", "strip strip");
        close_cpus(cpus);
    }
}

ARENA_TEST(there_is_no_strip_where_it_would_be_seen) {
    static const char *const cases[][2] = {
        // Each iteration reads what the one before it wrote.
        {"%before:i32 = sub %at, 1:i32\n%last:i32 = max %before, %row\n%a:T = load @x, %last\n"
         "%b:T = add %a, %v\nstore @x, %at, %b\n",
         "gather scatter"},
        {"%a:T = load @x, %at\n%odd:u1 = lt %a, 4:T\nif %odd {\nstore @x, %at, %v\n}\n",
         "gather scatter"},
        {"%a:T = load @x, %at\n%odd:u1 = lt %a, 4:T\nif %odd {\nstore @y, %at, %v\n}\n",
         "strip scatter"},
        // The index wraps, or does not move by one.
        {"%j4:i32 = add %j, 250:i32\n%byte:u8 = cast %j4\n%wide:i32 = cast %byte\n"
         "%p:i32 = add %wide, %k\n%a:T = load @x, %p\nstore @y, %at, %a\n",
         "gather strip"},
        {"%p:i32 = add %j, %j\n%q:i32 = add %p, %k\n%a:T = load @x, %q\nstore @y, %at, %a\n",
         "gather strip"},
        // The rest of the row lies outside the array.
        {"loop 9999:i32, 1:u1 (%l:i32) {\n%p:i32 = add %row, %l\nstore @y, %p, %v\n"
         "%go:u1 = lt %l, %j\nyield %go\n}\n",
         "scatter"},
        {"loop 3:i32, 1:u1 (%l:i32) {\n%p:i32 = add %row, %l\nstore @y, %p, %v\nyield 1:u1\n}\n",
         "scatter"},
    };
    CpuDevices cpus = open_cpus(arena, 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check(arena, cpus, (Walk){AJ_I32, .trips = WIDTH}, cases[i][0], "access",
              arena_format(arena, "vector %s", cases[i][1]));
    close_cpus(cpus);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_is_read_and_written_in_strips),
        cmocka_unit_test(accesses_to_one_cell_share_a_strip),
        cmocka_unit_test(sums_have_strips_on_any_number_of_threads),
        cmocka_unit_test(there_is_no_strip_where_it_would_be_seen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
