// Reads the modules written for devices that are described but need not exist. Each is also left in
// ADJOIN_DUMP, for spirv-val.

#include <string.h>

#include "base/os.h"
#include "codegen/spirv/khronos.h"
#include "codegen/spirv/module.h"
#include "compile/pipeline.h"
#include "ir/build.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "support.h"

#define RICH (FEATURE_BIT(FEATURE_COUNT) - 1)
#define POOR (FEATURE_BIT(FEATURE_ADDRESSES) | FEATURE_BIT(FEATURE_INT64))
#define WITHOUT(feature) (RICH & ~FEATURE_BIT(feature))

enum { ANY = -1 };

typedef struct Generation {
    Arena *arena;
    SpirvDevice device;
    Tasks tasks;
    Notes notes;
    Spirv spirv;
} Generation;

static Generation prepare(Arena *arena, Features features) {
    return (Generation){
        arena,
        {features, .lanes = 64, .push_limit = 128, .most_windows = 3, .window_bits = 27},
        .notes = {.arena = arena}};
}

static void add_task(Generation *generation, const char *text) {
    Task task = {.body = parse_ir(generation->arena, text)};
    verify_function(task.body, "parsing");
    task.lanes = task.body->body.arguments.count ? generation->device.lanes : 1;
    task_list_inputs(&task);
    PUSH(generation->arena, &generation->tasks, task);
}

static void generate_module(void *data) {
    Generation *generation = data;
    Arena *arena = generation->arena;
    generation->spirv =
        spirv_generate(arena, arena, &generation->device, &generation->tasks, &generation->notes);
    const char *folder = os_variable("ADJOIN_DUMP");
    if (!folder)
        return;
    const uint32_t *words = generation->spirv.words.items;
    size_t size = generation->spirv.words.count * sizeof(uint32_t);
    const char *path =
        arena_format(arena, "%s/%016jx.spv", folder, (uintmax_t)hash_bytes(words, size));
    os_write_file(arena, path, words, size);
}

static Generation generate(Arena *arena, Features features, const char *text) {
    Generation generation = prepare(arena, features);
    add_task(&generation, text);
    generate_module(&generation);
    return generation;
}

// How many instructions have this opcode and, unless it is ANY, `word` at that position.
static uint32_t count_with(const Generation *generation, SpvOp op, int position, uint32_t word) {
    Words words = generation->spirv.words;
    uint32_t count = 0;
    for (uint32_t i = HEADER_WORDS; i < words.count; i += words.items[i] >> SpvWordCountShift)
        count += (words.items[i] & SpvOpCodeMask) == op &&
                 (position == ANY || words.items[i + position] == word);
    return count;
}

static uint32_t count_ops(const Generation *generation, SpvOp op) {
    return count_with(generation, op, ANY, 0);
}

static uint32_t count_decorations(const Generation *generation, SpvDecoration decoration) {
    return count_with(generation, SpvOpDecorate, 2, decoration);
}

static uint32_t count_capability(const Generation *generation, SpvCapability capability) {
    return count_with(generation, SpvOpCapability, 1, capability);
}

static uint32_t count_views(const Generation *generation) {
    return count_with(generation, SpvOpTypePointer, 2, SpvStorageClassPhysicalStorageBuffer);
}

static bool has_extension(const Generation *generation, const char *name) {
    Words words = generation->spirv.words;
    for (uint32_t i = HEADER_WORDS; i < words.count; i += words.items[i] >> SpvWordCountShift)
        if ((words.items[i] & SpvOpCodeMask) == SpvOpExtension &&
            strcmp((const char *)&words.items[i + 1], name) == 0)
            return true;
    return false;
}

// A parallel task over an array `x` of this type, with a scalar `v`, that starts by loading `%x`.
static const char *task_on(Arena *arena, const char *type, const char *body) {
    return arena_format(arena,
                        "array @x %s[?]\nscalar $v %s\nscalar $at i32\n"
                        "function (%%i:i32) {\n%%x:%s = load @x, %%i\n%s\n}",
                        type, type, type, body);
}

// ---- Capabilities

ARENA_TEST(a_module_declares_only_what_it_uses) {
    Generation plain = generate(arena, RICH, task_on(arena, "i32", "store @x, %i, $v"));
    assert_int_equal(count_ops(&plain, SpvOpCapability), 3);
    assert_int_equal(count_capability(&plain, SpvCapabilityShader), 1);
    assert_int_equal(count_capability(&plain, SpvCapabilityInt64), 1);
    assert_int_equal(count_capability(&plain, SpvCapabilityPhysicalStorageBufferAddresses), 1);
    assert_int_equal(count_ops(&plain, SpvOpExtension), 1);

    Generation in_registers = generate(
        arena, RICH, task_on(arena, "i32", "%b:i8 = cast %x\n%w:i32 = cast %b\nstore @x, %i, %w"));
    assert_int_equal(count_capability(&in_registers, SpvCapabilityInt8), 1);
    assert_int_equal(count_capability(&in_registers, SpvCapabilityStorageBuffer8BitAccess), 0);
}

ARENA_TEST(narrow_storage_comes_with_its_extension) {
    Generation bytes = generate(arena, RICH, task_on(arena, "u8", "store @x, %i, $v"));
    assert_int_equal(count_capability(&bytes, SpvCapabilityStorageBuffer8BitAccess), 1);
    assert_true(has_extension(&bytes, "SPV_KHR_8bit_storage"));
    assert_false(has_extension(&bytes, "SPV_KHR_16bit_storage"));
    Generation shorts = generate(arena, RICH, task_on(arena, "i16", "store @x, %i, $v"));
    assert_int_equal(count_capability(&shorts, SpvCapabilityStorageBuffer16BitAccess), 1);
    assert_true(has_extension(&shorts, "SPV_KHR_16bit_storage"));
}

ARENA_TEST(a_missing_feature_is_refused_by_name) {
    static const struct {
        Feature feature;
        const char *name, *type, *body;
    } cases[] = {
        {FEATURE_INT64, "shaderInt64", "i64", ""},
        {FEATURE_INT64, "shaderInt64", "f64", ""},
        {FEATURE_FLOAT64, "shaderFloat64", "f64", ""},
        {FEATURE_INT64_ATOMICS, "shaderBufferInt64Atomics", "f64",
         "%o:f64 = atomic_cas @x, %i, %x, $v"},
        {FEATURE_INT64_ATOMICS, "shaderBufferInt64Atomics", "i64",
         "%o:i64 = atomic_add @x, %i, $v"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *text = task_on(arena, cases[i].type, cases[i].body);
        generate(arena, RICH, text);
        Generation generation = prepare(arena, WITHOUT(cases[i].feature));
        add_task(&generation, text);
        assert_int_equal(guard(arena->environment, generate_module, &generation), AJ_ERROR_DEVICE);
        assert_contains(environment_error(arena->environment), cases[i].name);
    }
}

ARENA_TEST(a_poor_device_has_a_poor_target) {
    (void)arena;
    Target poor = spirv_target(&(SpirvDevice){.features = POOR | FEATURE_BIT(FEATURE_INT8)});
    assert_int_equal(poor.types, ALL_TYPES & ~TYPE_BIT(AJ_F64));
    assert_int_equal(poor.atomics[OP_ATOMIC_ADD],
                     TYPE_BIT(AJ_I32) | TYPE_BIT(AJ_U32) | TYPE_BIT(AJ_F32));
    Target rich = spirv_target(&(SpirvDevice){.features = RICH});
    assert_int_equal(rich.types, ALL_TYPES);
    assert_int_equal(rich.atomics[OP_ATOMIC_ADD] & FLOATS, FLOATS & ~HALVES);
    assert_int_equal(rich.atomics[OP_ATOMIC_MIN] & FLOATS, 0);
}

// ---- Arithmetic

ARENA_TEST(floats_keep_their_meaning_as_far_as_the_device_offers) {
    const char *text = task_on(arena, "f64",
                               "%p:f64 = mul %x, $v\n%s:f64 = add %p, %x\n%f:f64 = fma %s, %s, %p\n"
                               "%c:u1 = ne %f, %x\n%r:f64 = select %c, %f, $v\nstore @x, %i, %r");
    Generation rich = generate(arena, RICH, text);
    assert_int_equal(count_decorations(&rich, SpvDecorationNoContraction), 3);
    assert_int_equal(count_ops(&rich, SpvOpFUnordNotEqual), 1);
    assert_int_equal(count_with(&rich, SpvOpExecutionMode, 3, 64), 4); // with the LocalSize
    assert_int_equal(count_with(&rich, SpvOpExecutionMode, 3, 32), 0);
    assert_int_equal(count_capability(&rich, SpvCapabilityDenormPreserve), 1);
    assert_true(has_extension(&rich, "SPV_KHR_float_controls"));

    Generation poor = generate(arena, POOR | FEATURE_BIT(FEATURE_FLOAT64), text);
    assert_int_equal(count_ops(&poor, SpvOpExecutionMode), 1);
    assert_false(has_extension(&poor, "SPV_KHR_float_controls"));
}

ARENA_TEST(a_quotient_of_either_width_is_refined) {
    static const char *const types[] = {"f32", "f64"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const char *body =
            arena_format(arena, "%%q:%s = div %%x, $v\nstore @x, %%i, %%q", types[i]);
        Generation module = generate(arena, RICH, task_on(arena, types[i], body));
        assert_int_equal(count_ops(&module, SpvOpFDiv), 2); // the estimate and the slope
    }
}

ARENA_TEST(a_signed_remainder_avoids_what_vulkan_leaves_undefined) {
    Generation module =
        generate(arena, POOR, task_on(arena, "i32", "%r:i32 = rem %x, $v\nstore @x, %i, %r"));
    assert_int_equal(count_ops(&module, SpvOpSRem) + count_ops(&module, SpvOpSMod), 0);
    assert_int_equal(count_ops(&module, SpvOpSDiv), 1);
}

// ---- Views

ARENA_TEST(loads_and_stores_share_the_view_of_the_atomics) {
    static const char *const bodies[] = {
        "%o:f32 = atomic_add @x, %i, $v\nstore @x, %i, %x",
        "%o:f32 = atomic_cas @x, %i, %x, $v\nstore @x, %i, %x",
        "%o:f32 = atomic_exchange @x, %i, $v\nstore @x, %i, %x",
    };
    for (size_t i = 0; i < 2 * COUNT_OF(bodies); i++) {
        Generation module = generate(arena, i % 2 ? RICH : WITHOUT(FEATURE_F32_EXCHANGE),
                                     task_on(arena, "f32", bodies[i / 2]));
        assert_int_equal(count_views(&module), 1);
        assert_int_equal(count_decorations(&module, SpvDecorationAliasedPointer), 0);
        assert_int_equal(count_ops(&module, SpvOpAtomicLoad), i / 2 == 1);
    }
}

ARENA_TEST(memory_with_two_views_is_aliased_on_both) {
    const char *texts[] = {
        task_on(arena, "f32", "%a:f32 = atomic_add @x, %i, $v\n%b:f32 = atomic_cas @x, %i, %a, $v"),
        task_on(arena, "u16", "%a:u16 = atomic_cas @x, %i, %x, $v\nstore @x, %i, %a"),
        "array @a f32[?]\narray @b f32[?] overlaps @a\narray @c f32[?]\n"
        "function () {\n%x:f32 = load @a, 0:i32\nstore @b, 1:i32, %x\nstore @c, 0:i32, %x\n}",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        Generation module = generate(arena, RICH, texts[i]);
        assert_int_equal(count_decorations(&module, SpvDecorationAliasedPointer), 2);
    }
}

ARENA_TEST(no_pointer_into_an_array_is_indexed_or_has_a_stride) {
    Generation module =
        generate(arena, RICH,
                 task_on(arena, "f32", "%l:f32 = local #4\nstore %l, %i, %x\nstore @x, $at, %x"));
    assert_int_equal(count_ops(&module, SpvOpConvertUToPtr), 2);
    assert_int_equal(count_ops(&module, SpvOpPtrAccessChain), 0);
    assert_int_equal(count_decorations(&module, SpvDecorationArrayStride), 0);
}

// ---- Sums over a subgroup

ARENA_TEST(an_add_is_summed_over_the_subgroup_or_says_why_not) {
    static const struct {
        Features features;
        const char *body, *reason;
    } cases[] = {
        {RICH, "%k:i32 = mul $at, 3:i32\n%o:i64 = atomic_add @x, %k, $v", NULL},
        {RICH, "%o:i64 = atomic_add @x, worker:i64, $v", NULL},
        {RICH, "%o:i64 = atomic_add @x, 0:i32, $v\n%m:i64 = atomic_max @x, 1:i32, $v", NULL},
        {RICH, "%o:i64 = atomic_add @x, 1:i32, $v\n%m:i64 = atomic_max @x, 1:i64, $v", "another"},
        {RICH, "%o:i64 = atomic_add @x, $at, $v\nstore @x, %i, %o", "old value is used"},
        {RICH, "%o:i64 = atomic_add @x, %i, $v", "may differ"},
        {RICH, "%o:i64 = atomic_add @x, %x, $v", "may differ"},
        {RICH, "%k:i64 = add lane:i64, 1:i64\n%o:i64 = atomic_add @x, %k, $v", "may differ"},
        {WITHOUT(FEATURE_SUBGROUP_ARITHMETIC), "%o:i64 = atomic_add @x, $at, $v", "arithmetic"},
        {WITHOUT(FEATURE_SUBGROUP_INT64), "%o:i64 = atomic_add @x, $at, $v", "ExtendedTypes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Generation module =
            generate(arena, cases[i].features, task_on(arena, "i64", cases[i].body));
        Note note = module.notes.notes.items[0];
        assert_string_equal(note.topic, "atomic");
        assert_string_equal(note.choice, cases[i].reason ? "per_lane" : "subgroup");
        assert_int_equal(count_ops(&module, SpvOpGroupNonUniformIAdd), !cases[i].reason);
        assert_int_equal(count_capability(&module, SpvCapabilityGroupNonUniform), !cases[i].reason);
        if (cases[i].reason)
            assert_contains(note.reason, cases[i].reason);
    }
}

// ---- A GPU's paths

static Generation generate_for_gpu(Arena *arena, Features features, const char *text) {
    Generation generation = prepare(arena, features);
    generation.device.is_gpu = true;
    add_task(&generation, text);
    generate_module(&generation);
    return generation;
}

static const char rows[] = "array @x f32[?]\narray @y f32[?]\nscalar $pitch i32\n"
                           "function (%i:i32, %j:i32) {\n"
                           "  %row:i32 = mul %i, $pitch\n"
                           "  %at:i32 = add %j, %row\n"
                           "  %x:f32 = load @x, %at\n"
                           "  store @y, %at, %x\n"
                           "}";

ARENA_TEST(a_pack_moves_aligned_vectors_through_an_aliased_view) {
    for (int by_address = 0; by_address < 2; by_address++) {
        Generation module =
            generate_for_gpu(arena, by_address ? RICH : WITHOUT(FEATURE_ADDRESSES), rows);
        assert_int_equal(count_with(&module, SpvOpTypeVector, 3, 4), 1);
        assert_int_equal(count_with(&module, SpvOpStore, 4, 16), 1); // its alignment
        assert_int_equal(count_decorations(&module, by_address ? SpvDecorationAliasedPointer
                                                               : SpvDecorationAliased),
                         4);
        assert_int_equal(count_ops(&module, SpvOpLoopMerge) + count_ops(&module, SpvOpBitwiseXor),
                         0);
    }
    assert_int_equal(generate(arena, RICH, rows).spirv.entries->pack, 0);
}

ARENA_TEST(a_dispatch_has_packs_only_if_all_is_aligned) {
    static const uint64_t cases[][5] = {// length, pitch, first, element of y, invocations
                                        {12, 16, 0, 0, 10}, {12, 16, 8, 4, 10}, {12, 14, 0, 0, 42},
                                        {10, 16, 0, 0, 42}, {12, 16, 2, 0, 42}, {12, 16, 0, 2, 42}};
    for (int by_address = 0; by_address < 2; by_address++) {
        Generation module =
            generate_for_gpu(arena, by_address ? RICH : WITHOUT(FEATURE_ADDRESSES), rows);
        char bytes[128];
        assert_true(module.spirv.entries->size <= sizeof(bytes));
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            Dispatch dispatch = {.trips = (uint64_t[]){5, cases[i][0]},
                                 .first = cases[i][2],
                                 .count = 42,
                                 .inputs = (Bits[]){cases[i][1]},
                                 .addresses = (uint64_t[]){4096, 8192 + 4 * cases[i][3]},
                                 .origins = (uint64_t[]){0, cases[i][3]}};
            assert_int_equal(spirv_pack_arguments(module.spirv.entries, &dispatch, bytes),
                             cases[i][4]);
        }
    }
}

ARENA_TEST(a_total_is_one_atomic_after_the_barriers_and_needs_no_subgroup) {
    Generation module =
        generate_for_gpu(arena, POOR,
                         "array @x i32[?]\narray @y i32[?]\nfunction (%i:i32) {\n"
                         "%x:i32 = load @x, %i\n%o:i32 = atomic_add @y, 0:i32, %x\n}");
    assert_true(module.spirv.entries->strides);
    assert_int_equal(count_ops(&module, SpvOpAtomicIAdd), 1);
    assert_int_equal(count_ops(&module, SpvOpControlBarrier), 2); // from 64 lanes to 4, and to 1
    assert_int_equal(count_ops(&module, SpvOpLoopMerge), 2);      // over packs, and over the rest
}

ARENA_TEST(a_batch_of_adds_finds_its_peers_once) {
    Generation module = generate_for_gpu(
        arena, RICH,
        "array @x i32[?]\narray @y f32[?]\nfunction (%i:i32) {\n"
        "%at:i32 = load @x, %i\n%next:i32 = add %at, 1:i32\n"
        "%a:f32 = atomic_add @y, %at, 1:f32\n%b:f32 = atomic_add @y, %next, 2:f32\n}");
    assert_int_equal(count_ops(&module, SpvOpLoopMerge), 1);
    assert_int_equal(count_ops(&module, SpvOpGroupNonUniformFAdd), 2);
    assert_int_equal(count_ops(&module, SpvOpAtomicFAddEXT), 2);
}

// ---- Entry points

ARENA_TEST(each_task_is_an_entry_point_with_its_own_arguments) {
    Text many = {.arena = arena};
    text_add(&many, "array @x f64[?]\n");
    for (int i = 0; i < 40; i++)
        text_format(&many, "scalar $s%d f64\n", i);
    text_add(&many, "function () {\n");
    for (int i = 0; i < 40; i++)
        text_format(&many, "store @x, %d:i32, $s%d\n", i, i);
    text_add(&many, "}");

    Generation module = prepare(arena, RICH);
    add_task(&module, task_on(arena, "f64", "%o:f64 = atomic_add @x, $at, %x"));
    add_task(&module, text_string(&many));
    add_task(&module, "function () {}");
    generate_module(&module);
    const EntryPoint *entries = module.spirv.entries;
    assert_int_equal(count_ops(&module, SpvOpEntryPoint), 3);
    assert_string_equal(entries[2].name, "task2");
    assert_int_equal(entries[0].size, entries[0].pushed);
    assert_int_equal(entries[1].pushed, 128);
    assert_true(entries[1].size > 40 * 8);
}

ARENA_TEST(the_listing_has_an_instruction_a_line) {
    Text text = {.arena = arena};
    spirv_print(&text, generate(arena, POOR, "function () {}").spirv.words);
    assert_contains(text_string(&text), "0x07230203 0x00010500 ");
    assert_contains(text_string(&text), "\n0x00020011 0x00000001\n");  // OpCapability Shader
    assert_contains(text_string(&text), "\n0x000100fd\n0x00010038\n"); // OpReturn, OpFunctionEnd
}

// ---- Matrices that only hardware has

static const char tile_product[] = "array @a bf16[?, ?]\narray @b bf16[?, ?]\narray @c f32[?, ?]\n"
                                   "function () {\n"
                                   "  %rows:i32 = span #128 #1 0:i32\n"
                                   "  %columns:i32 = span #1 #128 0:i32\n"
                                   "  %across:i32 = span #1 #32 0:i32\n"
                                   "  %down:i32 = span #32 #1 0:i32\n"
                                   "  %a:bf16 = load @a, %rows, %across\n"
                                   "  %b:bf16 = load @b, %down, %columns\n"
                                   "  %c:f32 = load @c, %rows, %columns\n"
                                   "  %sum:f32 = product #128 #128 #32 %a, %b, %c\n"
                                   "  store @c, %rows, %columns, %sum\n"
                                   "}";

// The device lists some of what an H200 does.
static void generate_with_matrices(Generation *generation, Task task, bool in_subgroups,
                                   uint32_t common_bytes) {
    Arena *arena = generation->arena;
    SpirvDevice *device = &generation->device;
    device->most_lanes = 1024;
    device->common_bytes = common_bytes;
    device->subgroup_size = 32;
    device->matrices[SCOPE_SUBGROUP] =
        (MatrixForms){.count = in_subgroups, {{AJ_BF16, {16, 16, 16}, 32}}};
    device->matrices[SCOPE_WORKER] =
        (MatrixForms){.count = 2,
                      {{AJ_BF16, {32, 16, 16}, 128}, {AJ_BF16, {32, 32, 16}, 256}},
                      .longest = 1024,
                      .reserved_bytes = 8192};
    Target target = spirv_target(device);
    task.shape = function_create(arena, task.body->kernel);
    Pipeline pipeline = {arena, .target = &target, .verifies = true, .notes = &generation->notes};
    generation->tasks = lower_tasks(&pipeline, &(Tasks){&task, 1, 1});
    generate_module(generation);
}

// Returns the tactic.
static const char *multiply(Generation *generation, bool in_subgroups, uint32_t common_bytes) {
    Task task = {.body = parse_ir(generation->arena, tile_product)};
    generate_with_matrices(generation, task, in_subgroups, common_bytes);
    const Note *note = generation->notes.notes.items;
    while (strcmp(note->topic, "matmul") != 0)
        note++;
    return note->choice;
}

ARENA_TEST(bf16_is_multiplied_in_the_whole_workgroup_if_the_task_can_spare_the_reserve) {
    for (int has_room = 0; has_room < 2; has_room++) {
        Generation generation = prepare(arena, RICH);
        assert_string_equal(multiply(&generation, true, has_room ? 49152 : 14592 + 8191),
                            has_room ? "coopmat2" : "coopmat");
        assert_int_equal(generation.tasks.items[0].lanes, 128);
        assert_int_equal(generation.spirv.entries[0].subgroup_size, 32);
        assert_int_equal(generation.spirv.entries[0].common_bytes, has_room ? 23040 + 8192 : 14592);
        if (!has_room)
            assert_non_null(strstr(generation.notes.notes.items[0].reason, "need the 8192 bytes"));
    }
}

ARENA_TEST(matrices_need_their_features_and_the_memory_that_the_driver_reserves) {
    Generation generation = prepare(arena, WITHOUT(FEATURE_BF16_MATRICES));
    assert_string_equal(multiply(&generation, true, 49152), "scalar");
    generation = prepare(arena, RICH);
    assert_string_equal(multiply(&generation, false, 23040 + 8191), "coopmat2"); // in two slices
    assert_int_equal(generation.spirv.entries[0].common_bytes, 14592 + 8192);
    generation = prepare(arena, RICH);
    assert_string_equal(multiply(&generation, false, 14592 + 8191), "scalar");
}

// Its factors, with one slot each and a slice of the incoming gradient, need more than 48 KiB.
static const char wide_gradient[] =
    "array @a bf16[?, ?]\narray @b bf16[?, ?]\narray @seed bf16[?, ?]\n"
    "array @da f32[?, ?]\narray @db f32[?, ?]\n"
    "function () {\n"
    "  %rows:i32 = span #128 #1 0:i32\n"
    "  %columns:i32 = span #1 #256 0:i32\n"
    "  %seed:bf16 = load @seed, %rows, %columns\n"
    "  loop extent(@a, 1):i32, 1:u1 (%turn:i32) {\n"
    "    %next:i32 = ahead #2 %turn\n"
    "    %k:i32 = mul %next, 48:i32\n"
    "    %across:i32 = span #1 #48 %k\n"
    "    %down:i32 = span #48 #1 %k\n"
    "    %a:bf16 = load @a, %rows, %across\n"
    "    %b:bf16 = load @b, %down, %columns\n"
    "    %bt:bf16 = transpose %b\n"
    "    %at:bf16 = transpose %a\n"
    "    %da:f32 = product #128 #48 #256 %seed, %bt, 0:f32\n"
    "    %db:f32 = product #48 #256 #128 %at, %seed, 0:f32\n"
    "    %x:f32 = atomic_add @da, %rows, %across, %da\n"
    "    %y:f32 = atomic_add @db, %down, %columns, %db\n"
    "    yield 1:u1\n"
    "  }\n"
    "}";

ARENA_TEST(a_gradient_of_the_widest_tile_keeps_the_matrices) {
    for (int is_gradient = 0; is_gradient < 2; is_gradient++) {
        Generation generation = prepare(arena, RICH);
        Task task = {.body = parse_ir(arena, wide_gradient), .is_gradient = is_gradient};
        generate_with_matrices(&generation, task, true, 49152);
        uint32_t on_matrices = 0;
        for (uint32_t i = 0; i < generation.notes.notes.count; i++) {
            const Note *note = &generation.notes.notes.items[i];
            on_matrices += !strcmp(note->topic, "matmul") && strcmp(note->choice, "scalar") != 0;
        }
        assert_int_equal(on_matrices, 2 * is_gradient);
        assert_true(generation.spirv.entries[0].common_bytes <= 49152);
    }
}

ARENA_TEST(the_two_kinds_of_half_are_two_types) {
    Generation generation = prepare(arena, RICH);
    SpirvModule module = spirv_start_module(arena, &generation.device);
    assert_int_not_equal(spirv_shared_type(&module, SpvOpTypeFloat, WORDS(16)),
                         spirv_shared_type(&module, SpvOpTypeFloat, WORDS(16, 0)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_module_declares_only_what_it_uses),
        cmocka_unit_test(a_gradient_of_the_widest_tile_keeps_the_matrices),
        cmocka_unit_test(the_two_kinds_of_half_are_two_types),
        cmocka_unit_test(narrow_storage_comes_with_its_extension),
        cmocka_unit_test(a_missing_feature_is_refused_by_name),
        cmocka_unit_test(a_poor_device_has_a_poor_target),
        cmocka_unit_test(floats_keep_their_meaning_as_far_as_the_device_offers),
        cmocka_unit_test(a_quotient_of_either_width_is_refined),
        cmocka_unit_test(a_signed_remainder_avoids_what_vulkan_leaves_undefined),
        cmocka_unit_test(loads_and_stores_share_the_view_of_the_atomics),
        cmocka_unit_test(memory_with_two_views_is_aliased_on_both),
        cmocka_unit_test(no_pointer_into_an_array_is_indexed_or_has_a_stride),
        cmocka_unit_test(an_add_is_summed_over_the_subgroup_or_says_why_not),
        cmocka_unit_test(a_pack_moves_aligned_vectors_through_an_aliased_view),
        cmocka_unit_test(a_dispatch_has_packs_only_if_all_is_aligned),
        cmocka_unit_test(a_total_is_one_atomic_after_the_barriers_and_needs_no_subgroup),
        cmocka_unit_test(a_batch_of_adds_finds_its_peers_once),
        cmocka_unit_test(each_task_is_an_entry_point_with_its_own_arguments),
        cmocka_unit_test(the_listing_has_an_instruction_a_line),
        cmocka_unit_test(
            bf16_is_multiplied_in_the_whole_workgroup_if_the_task_can_spare_the_reserve),
        cmocka_unit_test(matrices_need_their_features_and_the_memory_that_the_driver_reserves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
