// Random tasks must give the same bits unoptimised on the interpreter as they do cleaned up and
// lowered on each device. ADJOIN_SEEDS asks for more of them.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "compile/pipeline.h"
#include "device_harness.h"
#include "ir/build.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "random_ir.h"

typedef struct Outcome {
    uint64_t output[RANDOM_OUTPUTS], sums[RANDOM_SUMS];
} Outcome;

static Outcome outcome_of(Device *device, Function *function) {
    Outcome outcome = {0};
    uint64_t input[RANDOM_INPUTS];
    uint64_t state = 1;
    for (size_t i = 0; i < RANDOM_INPUTS; i++)
        input[i] = next_random(&state) >> (i % 4 * 20);
    run_function(device, function,
                 &(TaskRun){.trips = {RANDOM_ITERATIONS},
                            .arrays = {{input, sizeof input},
                                       {outcome.output, sizeof outcome.output},
                                       {outcome.sums, sizeof outcome.sums}}});
    return outcome;
}

static void compare(Arena *arena, Device *reference, Device *device, uint64_t seed) {
    Types wide = TYPE_BIT(AJ_I64) | TYPE_BIT(AJ_U64) | TYPE_BIT(AJ_F64);
    bool has_wide =
        (device->target.atomics[OP_ATOMIC_EXCHANGE] & wide) == wide || device->shares_host_memory;
    Function *function = random_task(arena, seed, has_wide ? ALL_TYPES : ALL_TYPES & ~wide);
    verify_function(function, "generation");
    Outcome expected = outcome_of(reference, function);

    Pipeline pipeline = {.scratch = arena, .target = &device->target, .verifies = true};
    Task task = {.shape = function_create(arena, function->kernel),
                 .body = clean_up(&pipeline, function)};
    Builder builder = builder_for(task.shape);
    PUSH(arena, &task.shape->body.yields, ir_integer(&builder, AJ_I32, RANDOM_ITERATIONS));
    Function *lowered = lower_tasks(&pipeline, &(Tasks){&task, 1, 1}).items[0].body;
    Outcome actual = outcome_of(device, lowered);
    if (memcmp(&actual, &expected, sizeof actual) != 0) {
        Text text = {.arena = arena};
        print_function(&text, function);
        print_function(&text, lowered);
        for (size_t i = 0; i < RANDOM_OUTPUTS; i++)
            if (actual.output[i] != expected.output[i])
                text_format(&text, "output %zu is %" PRIx64 ", not %" PRIx64 "\n", i,
                            actual.output[i], expected.output[i]);
        (void)fputs(text_string(&text), stderr);
        fail_msg("seed %d differs on %s", (int)seed, device->name);
    }
}

static void agrees_with_the_interpreter(Arena *arena, Device *device, long seeds) {
    Device *reference = open_device(arena, &interp_device, 1);
    if (os_variable("ADJOIN_SEEDS"))
        seeds = strtol(os_variable("ADJOIN_SEEDS"), NULL, 10);
    for (long seed = 0; seed < seeds; seed++) {
        Arena scratch = {.environment = arena->environment};
        compare(&scratch, reference, device, (uint64_t)seed);
        arena_release(&scratch);
    }
    device->kind->close(device);
    reference->kind->close(reference);
}

ARENA_TEST(passes_keep_the_meaning) {
    agrees_with_the_interpreter(arena, open_device(arena, &interp_device, 2), 600);
}
ARENA_TEST(cpu_agrees) {
    agrees_with_the_interpreter(arena, open_device(arena, &cpu_device, 2), 40);
}
ARENA_TEST(vulkan_agrees) { agrees_with_the_interpreter(arena, open_masked(arena, ""), 25); }

ARENA_TEST(vulkan_agrees_when_it_emulates) {
    agrees_with_the_interpreter(arena, open_masked(arena, "all"), 15);
    agrees_with_the_interpreter(arena, open_masked(arena, "shaderInt8,bufferDeviceAddress"), 10);
}

ARENA_TEST(cuda_agrees) {
    long seeds = choose_cuda_driver(false) ? 300 : 25;
    agrees_with_the_interpreter(arena, open_device(arena, &cuda_device, 0), seeds);
}

ARENA_TEST(hip_agrees) {
    choose_hip_stand_in(NULL);
    agrees_with_the_interpreter(arena, open_device(arena, &hip_device, 0),
                                is_swept("hip") ? 100 : 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(passes_keep_the_meaning),
        cmocka_unit_test(cpu_agrees),
        cmocka_unit_test(vulkan_agrees),
        cmocka_unit_test(vulkan_agrees_when_it_emulates),
        cmocka_unit_test(cuda_agrees),
    };
    const struct CMUnitTest on_hip[] = {cmocka_unit_test(hip_agrees)};
    int failures = is_under_test("hip") ? cmocka_run_group_tests(on_hip, NULL, NULL) : 0;
    if (!is_under_test("vulkan"))
        cmocka_set_test_filter("cuda_*");
    return failures + (is_swept("hip") ? 0 : cmocka_run_group_tests(tests, NULL, NULL));
}
