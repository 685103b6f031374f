// Tiles spread over the lanes of an imaginary GPU: barriers, pipelines and scratch memory.

#include <string.h>

#include "device/interp/interpret.h"
#include "device_harness.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "opt/lower.h"
#include "opt/passes.h"
#include "race_finder.h"
#include "tile/distribute.h"
#include "tile/distributor.h"

enum { AMPLE = 1 << 20, TILE_BYTES = 8 * 8 * 4 };

static const char declarations[] = "array @a f32[?, ?]\n"
                                   "array @b f32[?, ?]\n"
                                   "array @c f32[?, ?]\n"
                                   "array @d f32[?, ?] overlaps @c\n"
                                   "array @k i32[?]\n"
                                   "scalar $n i32\n";

// Lines are separated by `|`. Tiles are 8 by 8, and in a pipeline's step %x is loaded ahead.
#define PIPELINE(source, step)                                                                     \
    "%r:f32 = loop $n, 1:u1, 0:f32 (%t:i32, %sum:f32) {|%k:i32 = ahead #STAGES %t|"                \
    "%along:i32 = span #1 #8 %k|%x:f32 = load " source ", %rows, %along|" step                     \
    "|yield 1:u1, %next|}|store @c, %rows, %columns, %r"
#define MULTIPLY                                                                                   \
    "%down:i32 = span #8 #1 %k|%y:f32 = load @b, %down, %columns|"                                 \
    "%next:f32 = product #8 #8 #8 %x, %y, %sum"

static const char product[] = PIPELINE("@a", MULTIPLY);
static const char running_sum[] = PIPELINE("@a", "%next:f32 = add %sum, %x");
static const char feeding[] = PIPELINE("@d", MULTIPLY "|store @c, %rows, %columns, %y");

static const char *const others[] = {
    PIPELINE("@a", "%old:f32 = transpose %sum|%next:f32 = add %old, %x"),
    PIPELINE("@a", "%top:f32 = greatest #1 #8 %x|%next:f32 = add %sum, %top"),
    PIPELINE("@a", "%next:f32 = product #8 #8 #8 %sum, %x, %x"),
    PIPELINE("@a", "%odd:u1 = eq %t, 1:i32|%next:f32 = if %odd {|%y:f32 = transpose %x|"
                   "%p:f32 = product #8 #8 #8 %sum, %y, %sum|yield %p|} else {|yield %sum|}"),
    PIPELINE("@a", "%next:f32 = loop %t, 1:u1, %sum (%u:i32, %in:f32) {|%v:i32 = ahead #2 %u|"
                   "%down:i32 = span #8 #1 %v|%y:f32 = load @b, %down, %columns|"
                   "%p:f32 = product #8 #8 #8 %x, %y, %in|yield 1:u1, %p|}"),
    PIPELINE("@a", "%ticket:i32 = atomic_add @k, 0:i32, 1:i32|%f:f32 = cast %ticket|"
                   "%next:f32 = fma %x, %f, %sum"),
};

typedef struct Spread {
    Function *function;
    Task task;
    Notes notes;
} Spread;

static Target gpu_with(uint32_t bytes) {
    return (Target){.types = ALL_TYPES, .workgroups = {32, bytes, NUMBERS, LANE_REGISTERS}};
}

static Spread spread(Arena *arena, const char *body, uint32_t stages, Target target) {
    Text text = {.arena = arena};
    text_format(&text, "%sfunction (%%i:i32) {\n", declarations);
    text_add(&text, "%rows:i32 = span #8 #1 %i\n%columns:i32 = span #1 #8 0:i32\n");
    for (; *body; body++) {
        if (!strncmp(body, "STAGES", strlen("STAGES"))) {
            text_format(&text, "%u", stages);
            body += strlen("STAGES");
        }
        text_append(&text, *body == '|' ? "\n" : body, 1);
    }
    text_add(&text, "\n}");
    Spread made = {.task = {.body = parse_ir(arena, text.data), .lanes = 1}, .notes.arena = arena};
    verify_function(made.task.body, "parsing");
    made.task.shape = parse_ir(arena, "function () {\nyield 1:i32\n}");
    made.function = promote_locals(distribute_tiles(&made.task, &target, &made.notes));
    verify_function(made.function, "distribution");
    return made;
}

static Note note_on(const Spread *made, const char *topic) {
    for (uint32_t i = 0; i < made->notes.notes.count; i++)
        if (!strcmp(made->notes.notes.items[i].topic, topic))
            return made->notes.notes.items[i];
    return (Note){0};
}

static void assert_pipeline(Spread made, const char *lowering, const char *stages,
                            const char *reason) {
    assert_string_equal(note_on(&made, "pipeline").choice, lowering);
    assert_string_equal(note_on(&made, "stages").choice, stages);
    assert_string_equal(note_on(&made, "pipeline").reason ? note_on(&made, "pipeline").reason : "",
                        reason);
}

static uint32_t count_of(const Function *function, Op op) {
    uint32_t count = 0;
    for (Value value = 1; value < function->values.count; value++)
        count += ir_op(function, value) == op;
    return count;
}

static bool races(const Spread *made, int64_t trips, Value ignored) {
    return find_race(made->function, (RaceSearch){made->task.lanes, trips, 64, ignored});
}

static int unforce(void **state) {
    (void)state;
    put_variable("ADJOIN_PIPELINE", "");
    return 0;
}

// ---- Barriers

static uint32_t barriers_between(Arena *arena, Touch first, Touch second) {
    Function *function = parse_ir(arena, "function () {\n}");
    Distributor distributor = {.plan = &(TilePlan){.function = function}};
    rewriter_start(&distributor.rewriter, function);
    announce(&distributor, first);
    order_accesses(&distributor);
    announce(&distributor, second);
    order_accesses(&distributor);
    return count_of(builder_of(&distributor)->function, OP_BARRIER);
}

ARENA_TEST(only_disjoint_slots_need_no_barrier) {
    Shelf shelf = {0}, another = {0};
    Pipe pipe = {.stages = 3}, other = {.stages = 3};
    Touch write = {&shelf, .writes = true, .pipe = &pipe, .offset = 2};
    const struct {
        Touch read;
        SlotRelation relation;
    } cases[] = {
        {{&shelf, .pipe = &pipe, .offset = 2}, SLOTS_SAME},
        {{&shelf, .pipe = &pipe, .offset = 0}, SLOTS_DISJOINT},
        {{&shelf, .pipe = NULL, .offset = 0}, SLOTS_UNKNOWN},
        {{&shelf, .pipe = &other, .offset = 0}, SLOTS_UNKNOWN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Touch read = cases[i].read;
        assert_int_equal(relate_slots(write, read), cases[i].relation);
        assert_int_equal(barriers_between(arena, write, read), cases[i].relation != SLOTS_DISJOINT);
        assert_int_equal(barriers_between(arena, read, write), cases[i].relation != SLOTS_DISJOINT);
        assert_int_equal(barriers_between(arena, read, read), 0);
    }
    assert_int_equal(barriers_between(arena, write, (Touch){.shelf = &another}), 0);
}

// An iteration writes one slot and reads another, unless there is only one.
ARENA_TEST(a_ring_takes_one_barrier_for_each_iteration_and_needs_it) {
    for (uint32_t stages = 1; stages <= 4; stages++) {
        Spread made = spread(arena, product, stages, gpu_with(AMPLE));
        assert_int_equal(count_of(made.function, OP_BARRIER), stages == 1 ? 2 : 1);
        for (Value value = 1; value < made.function->values.count; value++)
            if (ir_op(made.function, value) == OP_BARRIER)
                assert_true(races(&made, 5, value));
    }
}

static void assert_never_races(Arena *arena, const char *body) {
    static const char *const lowerings[] = {"", "slots", "replicated"};
    static const uint32_t rooms[] = {AMPLE, 3 * TILE_BYTES, 0};
    for (uint32_t stages = 1; stages <= 3; stages++) {
        for (size_t i = 0; i < COUNT_OF(lowerings) + COUNT_OF(rooms) - 1; i++) {
            bool is_forced = i < COUNT_OF(lowerings);
            put_variable("ADJOIN_PIPELINE", is_forced ? lowerings[i] : "");
            Arena own = {.environment = arena->environment};
            Spread made = spread(&own, body, stages,
                                 gpu_with(rooms[is_forced ? 0 : i + 1 - COUNT_OF(lowerings)]));
            if (races(&made, 1, NO_VALUE) || races(&made, stages + 2, NO_VALUE))
                fail_msg("a race with %u stages, in setting %zu of %s", stages, i, body);
            arena_release(&own);
        }
    }
}

ARENA_TEST(no_lanes_race_whatever_the_lowering_and_the_room) {
    assert_never_races(arena, product);
    assert_never_races(arena, feeding);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_never_races(arena, others[i]);
}

// ---- Lowerings

static uint32_t size_with(Arena *arena, uint32_t stages) {
    const Function *function = spread(arena, product, stages, gpu_with(AMPLE)).function;
    return function->values.count - count_of(function, OP_CONSTANT);
}

ARENA_TEST(only_replicas_grow_with_the_stages) {
    assert_pipeline(spread(arena, product, MOST_STAGES, gpu_with(AMPLE)), "slots", "32", "");
    uint32_t size = size_with(arena, 2);
    for (uint32_t stages = 3; stages <= MOST_STAGES; stages += stages / 2)
        assert_int_equal(size_with(arena, stages), size);
    put_variable("ADJOIN_PIPELINE", "replicated");
    assert_true(size_with(arena, 4) > 3 * size);
}

ARENA_TEST(tiles_that_wait_in_registers_are_replicated) {
    Spread made = spread(arena, running_sum, 3, gpu_with(AMPLE));
    assert_pipeline(made, "replicated", "3",
                    "its tiles wait in registers, which cannot be indexed at run time");
    assert_false(ir_contains(made.function, OP_COMMON));
    assert_false(ir_contains(made.function, OP_BARRIER));
    assert_false(ir_contains(made.function, OP_LOCAL));
    put_variable("ADJOIN_PIPELINE", "slots");
    assert_pipeline(spread(arena, running_sum, 3, gpu_with(AMPLE)), "slots", "3", "");
}

ARENA_TEST(a_load_that_cannot_run_ahead_says_why) {
    Target gpu = gpu_with(AMPLE);
    assert_pipeline(
        spread(arena, PIPELINE("@d", "%next:f32 = add %sum, %x|store @c, %rows, %columns, %next"),
               3, gpu),
        "plain", "1", "its stores may feed its load of 'd'");
    assert_pipeline(spread(arena, feeding, 3, gpu), "slots", "3",
                    "its stores may feed its load of 'd'");
    assert_pipeline(spread(arena,
                           PIPELINE("@a", "%j:i32 = load @k, %k|%down:i32 = span #8 #1 %j|"
                                          "%y:f32 = load @b, %down, %columns|"
                                          "%next:f32 = product #8 #8 #8 %x, %y, %sum"),
                           3, gpu),
                    "slots", "3", "an index of 'b' does not follow from the loop's variable");
}

static uint64_t shared_bytes(const Function *function) {
    uint64_t bytes = 0;
    for (Value value = 1; value < function->values.count; value++) {
        const Instruction *common = ir_at(function, value);
        if (common->op == OP_COMMON && !common->axis)
            bytes += (uint64_t)common->index * type_size(common->type);
    }
    return bytes;
}

ARENA_TEST(a_ring_has_as_many_slots_as_fit) {
    uint32_t slot = (uint32_t)shared_bytes(spread(arena, product, 1, gpu_with(AMPLE)).function);
    for (uint32_t stages = 1; stages <= 3; stages++) {
        for (uint32_t room = stages * slot; room < (stages + 1) * slot; room += slot - 1) {
            Spread made = spread(arena, product, 4, gpu_with(room));
            assert_pipeline(
                made, stages > 1 ? "slots" : "plain", arena_format(arena, "%u", stages),
                arena_format(arena, "4 slots do not fit in the %u bytes of shared memory", room));
            assert_int_equal(shared_bytes(made.function), stages * slot);
            assert_null(note_on(&made, "tiles").choice);
        }
    }
}

ARENA_TEST(tiles_that_do_not_fit_fall_to_scratch_memory) {
    Target gpu = gpu_with(TILE_BYTES);
    Spread made = spread(arena, product, 2, gpu);
    assert_string_equal(note_on(&made, "tiles").choice, "scratch");
    assert_string_equal(note_on(&made, "pipeline").choice, "plain");
    assert_int_equal(shared_bytes(made.function), TILE_BYTES);

    Text text = {.arena = arena};
    print_declarations(&text, made.function->kernel);
    print_function(&text, made.function);
    assert_int_equal(shared_bytes(parse_ir(arena, text.data)), TILE_BYTES);

    made.task.body = made.function;
    assert_int_equal(count_of(lower_saves(&made.task, &gpu), OP_COMMON), 1);
    assert_true(LAST(made.task.streams).words * made.task.lanes * sizeof(uint32_t) >= TILE_BYTES);
}

// ---- The interpreter's check of slots

static void run_alone(void *function) {
    const Function *lowered = function;
    Interpreter interpreter = interpreter_create(lowered->arena, lowered);
    for (Value value = 1; value < lowered->values.count; value++)
        if (ir_op(lowered, value) == OP_SCALAR)
            interpreter.values[value] = 7;
    interpret(&interpreter);
}

// With every array empty, what remains to run is the ring's own steps.
static Function *ring_alone(Arena *arena) {
    Target reference = {.reference = true, .types = ALL_TYPES};
    Function *function = spread(arena, running_sum, 3, reference).function;
    for (Value value = 1; value < function->values.count; value++)
        if (ir_op(function, value) == OP_COMMON)
            function->values.items[value]->op = OP_LOCAL;
    return lower_addresses(lower_hints(function, &reference));
}

ARENA_TEST(the_interpreter_notices_any_step_on_the_wrong_slot) {
    static const char *const lowerings[] = {"slots", "replicated", "plain"};
    for (size_t i = 0; i < COUNT_OF(lowerings); i++) {
        put_variable("ADJOIN_PIPELINE", lowerings[i]);
        Function *function = ring_alone(arena);
        assert_ok(arena->environment, guard(arena->environment, run_alone, function));
        Builder builder = builder_for(function);
        Value wrong = ir_integer(&builder, AJ_I32, 1);
        uint32_t planted = 0;
        // Replicas after the main loop do not all run.
        for (Value value = 1; value < function->values.count && planted < 9; value++) {
            Value *operands = ir_at(function, value)->operands.items;
            if (ir_op(function, value) != OP_SLOT || operands[1] == wrong)
                continue;
            Value right = operands[1];
            operands[1] = wrong;
            assert_int_equal(guard(arena->environment, run_alone, function), AJ_ERROR_INTERNAL);
            assert_contains(environment_error(arena->environment), "of a pipeline is");
            operands[1] = right;
            planted++;
        }
        assert_true(planted >= 5);
    }
}

// ---- Memory

static void spread_product(void *arena) { spread(arena, others[4], 3, gpu_with(3 * TILE_BYTES)); }

static void any_allocation_may_fail(void **state) {
    (void)state;
    aj_status status = AJ_ERROR_MEMORY;
    uint64_t nth = 1;
    for (; status == AJ_ERROR_MEMORY; nth += 1 + nth / 16) {
        Environment environment = {.failing_allocation = nth};
        Arena arena = {.environment = &environment};
        status = guard(&environment, spread_product, &arena);
        assert_int_equal(status, environment.failing_allocation ? AJ_OK : AJ_ERROR_MEMORY);
        arena_release(&arena);
        environment_release(&environment);
    }
    assert_true(nth > 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(only_disjoint_slots_need_no_barrier, unforce),
        cmocka_unit_test_setup(a_ring_takes_one_barrier_for_each_iteration_and_needs_it, unforce),
        cmocka_unit_test_setup(no_lanes_race_whatever_the_lowering_and_the_room, unforce),
        cmocka_unit_test_setup(only_replicas_grow_with_the_stages, unforce),
        cmocka_unit_test_setup(tiles_that_wait_in_registers_are_replicated, unforce),
        cmocka_unit_test_setup(a_load_that_cannot_run_ahead_says_why, unforce),
        cmocka_unit_test_setup(a_ring_has_as_many_slots_as_fit, unforce),
        cmocka_unit_test_setup(tiles_that_do_not_fit_fall_to_scratch_memory, unforce),
        cmocka_unit_test_setup(the_interpreter_notices_any_step_on_the_wrong_slot, unforce),
        cmocka_unit_test_setup(any_allocation_may_fail, unforce),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
