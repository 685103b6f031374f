// Each pass alone, on a function that shows what it must do and what it must not.

#include <string.h>

#include "ir/text.h"
#include "ir/verify.h"
#include "opt/passes.h"
#include "support.h"

static const char declarations[] = "array @x f32[?]\n"
                                   "array @y f32[?]\n"
                                   "array @z f32[?] overlaps @y\n"
                                   "array @m f32[?, ?]\n"
                                   "array @k i32[?]\n"
                                   "scalar $n i32\n"
                                   "scalar $a f32\n"
                                   "message fault \"no\"\n";

// Lines are separated by `|`, and the task's counter is %i.
static Function *task_of(Arena *arena, const char *body) {
    char *text = arena_format(arena, "%sfunction (%%i:i32) {\n%s\n}", declarations, body);
    for (char *bar = text; (bar = strchr(bar, '|'));)
        *bar = '\n';
    Function *function = parse_ir(arena, text);
    verify_function(function, "parsing");
    return function;
}

static const char *text_of(Arena *arena, const Function *function) {
    Text text = {.arena = arena};
    verify_function(function, "the pass");
    print_function(&text, function);
    return text_string(&text);
}

static void assert_becomes(Arena *arena, Function *(*pass)(const Function *), const char *before,
                           const char *after) {
    assert_string_equal(text_of(arena, remove_dead_code(pass(task_of(arena, before)))),
                        text_of(arena, task_of(arena, after)));
}

static void assert_stays(Arena *arena, Function *(*pass)(const Function *), const char *body) {
    assert_becomes(arena, pass, body, body);
}

ARENA_TEST(a_local_written_in_a_loop_is_carried) {
    assert_becomes(arena, promote_locals,
                   "%v:f32 = local #2|store %v, 1:i32, $a|loop $n, 1:u1 (%c:i32) {|"
                   "%o:f32 = load %v, 1:i32|%s:f32 = sin %o|store %v, 1:i32, %s|yield 1:u1|}|"
                   "%r:f32 = load %v, 1:i32|store @y, %i, %r",
                   "%r:f32 = loop $n, 1:u1, $a (%c:i32, %o:f32) {|%s:f32 = sin %o|yield 1:u1, %s|}|"
                   "store @y, %i, %r");
}

ARENA_TEST(only_a_small_local_is_indexed_by_selects) {
    assert_becomes(arena, promote_locals,
                   "%v:f32 = local #2|store %v, 1:i32, $a|%r:f32 = load %v, $n|store @y, %i, %r",
                   "%c:u1 = eq $n, 1:i32|%r:f32 = select %c, $a, 0:f32|store @y, %i, %r");
    assert_stays(arena, promote_locals,
                 "%v:f32 = local #17|store %v, 1:i32, $a|%r:f32 = load %v, $n|store @y, %i, %r");
}

ARENA_TEST(folding_keeps_signed_zeros_and_nan) {
    assert_stays(arena, simplify, "%p:f32 = add $a, 0:f32|%q:f32 = mul %p, 0:f32|store @y, %i, %q");
    assert_stays(arena, simplify, "%p:f32 = sub $a, $a|store @y, %i, %p");
    assert_becomes(arena, simplify,
                   "%p:f32 = mul 1:f32, $a|%q:f32 = div %p, 4:f32|store @y, %i, %q",
                   "%q:f32 = mul $a, 0.25:f32|store @y, %i, %q");
}

ARENA_TEST(division_becomes_a_shift_only_for_what_cannot_be_negative) {
    assert_becomes(arena, simplify, "%q:i32 = div extent(@x, 0):i32, 8:i32|store @k, %i, %q",
                   "%q:i32 = shr extent(@x, 0):i32, 3:i32|store @k, %i, %q");
    assert_stays(arena, simplify, "%q:i32 = div $n, 8:i32|store @k, %i, %q");
}

ARENA_TEST(a_value_is_reused_only_where_it_is_visible) {
    assert_becomes(arena, simplify,
                   "%p:f32 = sin $a|%c:u1 = lt %i, $n|if %c {|%q:f32 = sin $a|%r:f32 = cos %q|"
                   "store @y, %i, %r|}|%s:f32 = cos %p|store @x, %i, %s",
                   "%p:f32 = sin $a|%c:u1 = lt %i, $n|if %c {|%r:f32 = cos %p|store @y, %i, %r|}|"
                   "%s:f32 = cos %p|store @x, %i, %s");
}

ARENA_TEST(a_carried_value_that_only_feeds_itself_is_dead) {
    assert_becomes(arena, remove_dead_code,
                   "%r:f32, %t:f32 = loop $n, 1:u1, $a, $a (%c:i32, %p:f32, %q:f32) {|"
                   "%s:f32 = sin %p|%u:f32 = add %q, %s|yield 1:u1, %s, %u|}|store @y, %i, %r",
                   "%r:f32 = loop $n, 1:u1, $a (%c:i32, %p:f32) {|%s:f32 = sin %p|yield 1:u1, %s|}|"
                   "store @y, %i, %r");
}

ARENA_TEST(a_load_is_forwarded_past_writes_that_surely_miss_it) {
    assert_becomes(arena, forward_memory,
                   "%j:i32 = add %i, 1:i32|%p:f32 = load @y, %i|store @y, %j, $a|"
                   "%q:f32 = load @y, %i|store @x, %i, %q",
                   "%j:i32 = add %i, 1:i32|%p:f32 = load @y, %i|store @y, %j, $a|store @x, %i, %p");
    assert_stays(arena, forward_memory,
                 "%p:f32 = load @y, %i|store @z, $n, %p|%q:f32 = load @y, %i|store @x, %i, %q");
    assert_stays(arena, forward_memory,
                 "store @y, %i, $a|loop $n, 1:u1 (%c:i32) {|%q:f32 = load @y, %i|%s:f32 = sin %q|"
                 "store @y, %i, %s|yield 1:u1|}");
}

ARENA_TEST(a_store_is_dropped_only_if_it_is_surely_overwritten_unseen) {
    assert_becomes(arena, remove_dead_stores,
                   "%j:i32 = add %i, 1:i32|store @y, %i, $a|%p:f32 = load @y, %j|store @y, %i, %p",
                   "%j:i32 = add %i, 1:i32|%p:f32 = load @y, %j|store @y, %i, %p");
    assert_stays(arena, remove_dead_stores, "store @y, %i, $a|store @y, $n, $a");
    assert_stays(arena, remove_dead_stores,
                 "store @y, %i, $a|%p:f32 = load @z, $n|store @y, %i, %p");
    assert_stays(arena, remove_dead_stores,
                 "store @y, %i, $a|%c:u1 = lt $n, %i|if %c {|store @y, %i, 1:f32|}");
    assert_stays(arena, remove_dead_stores,
                 "store @y, %i, $a|%c:u1 = lt $n, %i|message #0 %c|store @y, %i, 1:f32");
}

ARENA_TEST(a_hoisted_load_runs_only_if_its_loop_does) {
    assert_becomes(arena, hoist_invariants,
                   "loop $n, 1:u1 (%c:i32) {|%p:f32 = load @x, %i|store @y, %c, %p|yield 1:u1|}",
                   "%some:u1 = ne $n, 0:i32|%runs:u1 = and 1:u1, %some|%h:f32 = if %runs {|"
                   "%p:f32 = load @x, %i|yield %p|} else {|yield 0:f32|}|"
                   "loop $n, 1:u1 (%c:i32) {|store @y, %c, %h|yield 1:u1|}");
    assert_stays(arena, hoist_invariants,
                 "%bad:u1 = lt $n, %i|loop $n, 1:u1 (%c:i32) {|message #0 %bad|"
                 "%p:f32 = load @x, %i|store @y, %c, %p|yield 1:u1|}");
}

ARENA_TEST(only_a_product_with_one_use_is_contracted) {
    assert_becomes(arena, contract, "%p:f32 = mul $a, $a|%s:f32 = add %p, 1:f32|store @y, %i, %s",
                   "%s:f32 = fma $a, $a, 1:f32|store @y, %i, %s");
    assert_stays(arena, contract, "%p:f32 = mul $a, $a|%s:f32 = sub %p, %p|store @y, %i, %s");
}

ARENA_TEST(an_atomic_is_relaxed_only_where_one_iteration_owns_the_cell) {
    static const struct {
        const char *body, *choice;
    } cases[] = {
        {"%o:f32 = atomic_add @m, %i, $n, $a", "plain"},
        {"%j:i32 = add %i, $n|%o:f32 = atomic_add @y, %j, $a", "plain"},
        {"%j:i32 = mul %i, 2:i32|%l:i32 = add %j, 1:i32|%p:f32 = load @y, %l|"
         "%o:f32 = atomic_add @y, %j, %p",
         "plain"},
        {"%o:f32 = atomic_add @y, $n, $a", "atomic"},
        {"%j:i32 = div %i, 2:i32|%o:f32 = atomic_add @y, %j, $a", "atomic"},
        {"%j:i32 = load @k, %i|%o:f32 = atomic_add @y, %j, $a", "atomic"},
        {"%j:i32 = add %i, 1:i32|%o:f32 = atomic_add @y, %i, $a|%p:f32 = atomic_add @y, %j, $a",
         "atomic"},
        {"%o:f32 = atomic_add @y, %i, $a|%p:f32 = atomic_add @z, %i, $a", "atomic"},
        {"%o:f32 = atomic_add @m, %i, $n, $a|%p:f32 = atomic_add @m, $n, %i, $a", "atomic"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Notes notes = {.arena = arena};
        relax_atomics(task_of(arena, cases[i].body), false, &notes);
        assert_string_equal(notes.notes.items[0].choice, cases[i].choice);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_local_written_in_a_loop_is_carried),
        cmocka_unit_test(only_a_small_local_is_indexed_by_selects),
        cmocka_unit_test(folding_keeps_signed_zeros_and_nan),
        cmocka_unit_test(division_becomes_a_shift_only_for_what_cannot_be_negative),
        cmocka_unit_test(a_value_is_reused_only_where_it_is_visible),
        cmocka_unit_test(a_carried_value_that_only_feeds_itself_is_dead),
        cmocka_unit_test(a_load_is_forwarded_past_writes_that_surely_miss_it),
        cmocka_unit_test(a_store_is_dropped_only_if_it_is_surely_overwritten_unseen),
        cmocka_unit_test(a_hoisted_load_runs_only_if_its_loop_does),
        cmocka_unit_test(only_a_product_with_one_use_is_contracted),
        cmocka_unit_test(an_atomic_is_relaxed_only_where_one_iteration_owns_the_cell),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
