#include "analysis/uniformity.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "support.h"

static Function *parse_body(Arena *arena, const char *body) {
    Function *function = parse_ir(arena, arena_format(arena,
                                                      "array @x i32[?]\narray @y i32[?]\n"
                                                      "array @view i32[?] overlaps @y\n"
                                                      "scalar $n i32\n"
                                                      "function (%%i:i32, %%j:i32) {\n%s\n}",
                                                      body));
    verify_function(function, "parsing");
    return function;
}

// Whether lanes that entered the task may be missing from a region.
static bool region_is_divergent(const Shape *shapes, const Region *region) {
    for (; region->parent; region = region->parent)
        if (shapes[region->owner].variation != UNIFORM)
            return true;
    return false;
}

// Checks the shape of each stored value: "!" is invariant, "u" uniform, "3" affine with that
// stride, "3?" often so, and "v" varying. A store in a divergent region has a "*".
static void check(Arena *arena, LaneLayout layout, const char *body, const char *expected) {
    Function *function = parse_body(arena, body);
    const Shape *shapes = analyse_uniformity(arena, function, layout);
    Text found = {.arena = arena};
    for (Value value = 1; value < function->values.count; value++) {
        if (ir_op(function, value) != OP_STORE)
            continue;
        Shape shape = shapes[ir_access(function, value).value];
        text_add(&found, found.length ? " " : "");
        if (shape.variation == UNIFORM || shape.variation == VARYING)
            text_add(&found, shape.invariant ? "!" : shape.variation == UNIFORM ? "u" : "v");
        else
            text_format(&found, "%lld%s", (long long)shape.stride,
                        shape.variation == AFFINE ? "" : "?");
        text_add(&found, region_is_divergent(shapes, ir_at(function, value)->region) ? "*" : "");
    }
    assert_string_equal(text_string(&found), expected);
}

#define SHOW(value) "store @y, 0:i32, " value "\n"

ARENA_TEST(the_layout_decides_the_counters) {
    const char *body = "%row:i32 = mul %i, $n\n%at:i32 = add %row, %j\n" SHOW("%i") SHOW("%at");
    check(arena, LAYOUT_ROWS, body, "u 1");
    check(arena, LAYOUT_FLAT, body, "0? 1?");
    check(arena, LAYOUT_SCALAR, body, "u u");
}

ARENA_TEST(strides_follow_integer_arithmetic) {
    static const char *const cases[][2] = {
        {"%r:i32 = mul 3:i32, %j", "3"},
        {"%r:i32 = mul %j, $n", "v"},
        {"%r:i32 = mul %j, %j", "v"},
        {"%r:i32 = sub $n, %j", "-1"},
        {"%r:i32 = not %j", "-1"},
        {"%r:i32 = shl %j, 2:i32", "4"},
        {"%r:i32 = shl 2:i32, %j", "v"},
        {"%r:i32 = shr %j, 1:i32", "v"},
        {"%r:i32 = sub %j, lane:i32", "u"},
        {"%r:i32 = add worker:i32, $n", "!"},
        {"%a:i32 = shl %j, 31:i32\n%r:i32 = add %a, %a", "u"},
        {"%a:i64 = cast lane:i32\n%r:i32 = cast %a", "1"},
        {"%a:i64 = cast %j\n%r:i32 = cast %a", "1?"},
        {"%a:f32 = cast %j\n%r:i32 = cast %a", "v"},
        {"%r:i32 = max %j, 0:i32", "1?"},
        {"%c:u1 = lt %i, $n\n%r:i32 = select %c, %j, lane:i32", "1"},
        {"%c:u1 = lt %i, $n\n%r:i32 = select %c, %j, %i", "v"},
        {"%a:u32 = cast %j\n%m:u32 = lanes_max %a\n%r:i32 = cast %m", "u"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check(arena, LAYOUT_ROWS, arena_format(arena, "%s\n" SHOW("%%r"), cases[i][0]),
              cases[i][1]);
}

ARENA_TEST(a_load_is_invariant_only_if_it_always_runs_and_nothing_overwrites_it) {
    check(arena, LAYOUT_ROWS,
          "%a:i32 = load @x, $n\n%b:i32 = load @view, $n\n%c:i32 = load @x, %j\n"
          "%p:i32 = local #2\n%d:i32 = load %p, 0:i32\n"
          "%e:i32 = atomic_add @y, 0:i32, 1:i32\n"
          "%t:u1 = lt %a, $n\n"
          "if %t {\n%f:i32 = load @x, %a\n" SHOW("%f") "}\n" SHOW("%a") SHOW("%b") SHOW("%c")
              SHOW("%d") SHOW("%e"),
          "u ! u v v v");
}

ARENA_TEST(a_divergent_if_mixes_its_arms) {
    const char *format =
        "%%c:u1 = lt %s, $n\n"
        "%%r:i32 = if %%c {\n" SHOW("%%i") "yield %%i\n} else {\nyield $n\n}\n" SHOW("%%r");
    check(arena, LAYOUT_ROWS, arena_format(arena, format, "%i"), "u u");
    check(arena, LAYOUT_ROWS, arena_format(arena, format, "%j"), "u* 0?");
}

ARENA_TEST(what_is_uniform_in_a_divergent_loop_varies_after_it) {
    const char *format =
        "%%r:i32, %%s:i32 = loop %s, 1:u1, 0:i32, %%j (%%k:i32, %%a:i32, %%b:i32) {\n"
        "%%a2:i32 = add %%a, %%k\n%%b2:i32 = add %%b, %%a\n"
        "%%go:u1 = lt %s, $n\n" SHOW("%%k") SHOW("%%a")
            SHOW("%%b") "yield %%go, %%a2, %%b2\n}\n" SHOW("%%r") SHOW("%%s");
    check(arena, LAYOUT_ROWS, arena_format(arena, format, "%i", "%a"), "u u 1 u 1");
    check(arena, LAYOUT_ROWS, arena_format(arena, format, "%j", "%a"), "u* u* 1* v v");
    check(arena, LAYOUT_ROWS, arena_format(arena, format, "%i", "%b"), "u* u* 1* v v");
}

ARENA_TEST(variation_travels_round_nested_loops) {
    check(arena, LAYOUT_ROWS,
          "%r:i32, %s:i32 = loop $n, 1:u1, 0:i32, 0:i32 (%k:i32, %a:i32, %b:i32) {\n"
          "%t:i32 = loop $n, 1:u1, %a (%m:i32, %c:i32) {\n" SHOW(
              "%c") "yield 1:u1, %c\n}\n"
                    "yield 1:u1, %b, %j\n}\n" SHOW("%r"),
          "v v");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_layout_decides_the_counters),
        cmocka_unit_test(strides_follow_integer_arithmetic),
        cmocka_unit_test(a_load_is_invariant_only_if_it_always_runs_and_nothing_overwrites_it),
        cmocka_unit_test(a_divergent_if_mixes_its_arms),
        cmocka_unit_test(what_is_uniform_in_a_divergent_loop_varies_after_it),
        cmocka_unit_test(variation_travels_round_nested_loops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
