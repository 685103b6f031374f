// The chips, and the way from lowered tasks to a code object.

#include <elf.h>
#include <string.h>

#include "compile/pipeline.h"
#include "device_harness.h"
#include "random_ir.h"
#include "toolchain/code_object.h"

static AmdgpuChip chip_named(Arena *arena, const char *name) {
    AmdgpuChip chip = {0};
    const char *reason = amdgpu_find_chip(arena, name, &chip);
    if (reason)
        fail_msg("%s", reason);
    return chip;
}

ARENA_TEST(a_suffix_chooses_the_wave) {
    assert_int_equal(chip_named(arena, "gfx950").wave, 64);
    assert_int_equal(chip_named(arena, "gfx90a:wave64").wave, 64);
    assert_int_equal(chip_named(arena, "gfx1100").wave, 32);
    assert_int_equal(chip_named(arena, "gfx1100:wave64").wave, 64);
    assert_int_equal(chip_named(arena, "gfx1201:wave32").wave, 32);
    assert_string_equal(chip_named(arena, "gfx1201:wave64").name, "gfx1201");
}

ARENA_TEST(a_wrong_name_is_told_what_would_do) {
    static const char *const cases[][2] = {
        {"gfx942:wave32", "gfx942 has only wave64"},
        {"gfx1100:wave16", "only :wave32 or :wave64 may follow gfx1100, and not ':wave16'"},
        {"gfx1100:", "only :wave32 or :wave64"},
        {"gfx110", "'gfx110' is not supported; the chips are gfx90a, gfx942, gfx950, gfx1100 and"},
        {"gfx11000:wave32", "'gfx11000' is not supported"},
        {"", "'' is not supported"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *reason = amdgpu_find_chip(arena, cases[i][0], &(AmdgpuChip){0});
        assert_non_null(reason);
        assert_contains(reason, cases[i][1]);
    }
}

static Text random_module(Arena *arena, const AmdgpuChip *chip, uint64_t seed) {
    Target target = amdgpu_target();
    Pipeline pipeline = {.scratch = arena, .target = &target, .verifies = true};
    Function *function = random_task(arena, seed, ALL_TYPES);
    Task task = {.shape = function_create(arena, function->kernel),
                 .body = clean_up(&pipeline, function)};
    Tasks tasks = lower_tasks(&pipeline, &(Tasks){&task, 1, 1});
    Text text = {.arena = arena};
    amdgpu_generate(&text, arena, chip, &tasks, NULL);
    return text;
}

// The numbers are EF_AMDGPU_MACH's, in LLVM's "User Guide for AMDGPU Backend".
ARENA_TEST(each_chip_gets_a_shared_object_of_its_own) {
    static const struct {
        const char *name;
        uint32_t machine;
    } chips[] = {{"gfx90a", 0x3f},        {"gfx942", 0x4c},         {"gfx950", 0x4f},
                 {"gfx1100", 0x41},       {"gfx1100:wave64", 0x41}, {"gfx1201", 0x4e},
                 {"gfx1201:wave64", 0x4e}};
    bool has_all = true;
    for (size_t i = 0; i < COUNT_OF(chips); i++) {
        if (!can_compile_for(arena, chips[i].name)) {
            has_all = false;
            continue;
        }
        AmdgpuChip chip = chip_named(arena, chips[i].name);
        Text text = random_module(arena, &chip, i);
        const Elf64_Ehdr *header = amdgpu_code_object(&chip, &text, NULL).data;
        assert_int_equal(header->e_type, ET_DYN);
        assert_int_equal(header->e_machine, EM_AMDGPU);
        assert_int_equal(header->e_ident[EI_ABIVERSION], AMDGPU_CODE_OBJECT_VERSION - 2);
        assert_int_equal(header->e_flags & 0xff, chips[i].machine);
    }
    if (!has_all)
        skip();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_suffix_chooses_the_wave),
        cmocka_unit_test(a_wrong_name_is_told_what_would_do),
        cmocka_unit_test(each_chip_gets_a_shared_object_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
