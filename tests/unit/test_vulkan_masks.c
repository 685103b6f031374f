// The fallbacks of poor devices, reached by masks, against the interpreter.

#include <string.h>

#include "api_harness.h"
#include "device/vulkan/gpu.h"
#include "device_harness.h"

enum { LENGTH = 3000, VIEWS = 6 };

static void open_session(Arena *arena, Session *session, const char *mask, const char *source) {
    const char *before = extend_mask(arena, mask ? mask : "");
    session_open(session, mask ? "vulkan" : "interp", source);
    put_variable("ADJOIN_VULKAN_MASK", before);
}

// ---- Views

typedef struct Slice {
    int64_t base, offset, stride;
} Slice;

// The first array is written, and the second is added to. Both lie in the first base, the one just
// after the other, and the third array is the first again. The others are read from any other base.
static const char mixing[] = "A = aj.types.ndarray(ndim=1)\n"
                             "@aj.kernel\n"
                             "def mix(a: A, b: A, again: A, c: A, d: A, e: A):\n"
                             "    for i in a:\n"
                             "        a[i] = c[i] + d[i]\n"
                             "        b[i % 5] += e[i] + again[i]\n";

static Slice random_slice(uint64_t *seed, int64_t base, int64_t count) {
    int64_t stride = 1 + random_below(seed, (uint32_t)MIN(LENGTH / count, 3));
    int64_t span = (count - 1) * stride;
    int64_t offset = random_below(seed, (uint32_t)(LENGTH - span));
    return random_below(seed, 2) ? (Slice){base, offset, stride}
                                 : (Slice){base, offset + span, -stride};
}

static void mix(Session *session, Type type, uint64_t seed, char *result) {
    aj_array *bases[3];
    size_t size = (size_t)LENGTH * type_size(type);
    for (size_t i = 0; i < COUNT_OF(bases); i++) {
        for (size_t k = 0; k < LENGTH; k++)
            store_bits(type, result + k * type_size(type),
                       convert_bits(type, AJ_I64, random_below(&seed, 100)));
        check(session, aj_array_create(session->context, type, 1, &(int64_t){LENGTH}, &bases[i]));
        check(session, aj_array_write(bases[i], result, size));
    }
    int64_t count = 5 + random_below(&seed, random_below(&seed, 2) ? 40 : LENGTH / 2 - 20);
    int64_t start = random_below(&seed, (uint32_t)(LENGTH - 2 * count));
    Slice slices[VIEWS] = {{0, start, 1}, {0, start + count, 1}, {0, start, 1}};
    aj_argument arguments[VIEWS];
    for (size_t i = 0; i < VIEWS; i++) {
        Slice slice = i < 3 ? slices[i] : random_slice(&seed, 1 + (int64_t)i % 2, count);
        aj_array *view = NULL;
        check(session,
              aj_array_view(bases[slice.base], slice.offset, 1, &count, &slice.stride, &view));
        arguments[i] = ARRAY(view);
    }
    check(session, aj_launch(kernel_named(session, "mix"), arguments, VIEWS));
    check(session, aj_array_read(bases[0], result, size));
}

// Returns the report on the kernel.
static const char *compare_views(Arena *arena, const char *mask) {
    static const Type types[] = {AJ_U8, AJ_I16, AJ_F32};
    Session reference, poor;
    open_session(arena, &reference, NULL, mixing);
    open_session(arena, &poor, mask, mixing);
    char *expected = NEW_ARRAY(arena, char, LENGTH * sizeof(float));
    char *actual = NEW_ARRAY(arena, char, LENGTH * sizeof(float));
    for (uint64_t seed = 0; seed < 6; seed++) {
        Type type = types[seed % COUNT_OF(types)];
        mix(&reference, type, seed, expected);
        mix(&poor, type, seed, actual);
        if (memcmp(expected, actual, (size_t)LENGTH * type_size(type)) != 0)
            fail_msg("seed %d differs under %s", (int)seed, mask);
    }
    const char *report = NULL;
    check(&poor, aj_explain(kernel_named(&poor, "mix"), NULL, 0, 0, NULL, &report));
    report = arena_format(arena, "%s", report);
    aj_context_destroy(poor.context);
    aj_context_destroy(reference.context);
    return report;
}

ARENA_TEST(descriptors_reach_views_at_any_offset_and_stride) {
    const char *report = compare_views(arena, "bufferDeviceAddress,maxPushConstantsSize=8");
    assert_contains(report, "arrays descriptors: the device lacks");
    assert_contains(report, "arguments spilled");
}

ARENA_TEST(narrow_elements_are_reached_in_words_without_harm_to_a_neighbour) {
    compare_views(arena, "storageBuffer8BitAccess,shaderInt16");
    assert_contains(compare_views(arena, "all"),
                    "emulated atomic: the device lacks shaderBufferFloat32AtomicAdd");
}

ARENA_TEST(an_array_may_be_longer_than_a_descriptor_or_an_allocation) {
    compare_views(arena, "bufferDeviceAddress,maxStorageBufferRange=4100");
    compare_views(arena, "all,maxMemoryAllocationSize=4096");
    compare_views(arena, "maxMemoryAllocationSize=4096");
}

ARENA_TEST(arrays_share_a_pool_when_descriptors_are_too_few) {
    assert_contains(compare_views(arena, "shaderInt64,maxPerStageDescriptorStorageBuffers=4"),
                    "arrays pooled: the task has 6 arrays");
    compare_views(arena, "all,maxPerStageDescriptorStorageBuffers=5,maxStorageBufferRange=16384");
    compare_views(arena, "bufferDeviceAddress,maxPerStageDescriptorStorageBuffers=5,"
                         "maxMemoryAllocationSize=20000");
}

ARENA_TEST(arrays_beyond_all_descriptors_are_refused_by_the_limit) {
    Session session;
    open_session(arena, &session,
                 "all,maxPerStageDescriptorStorageBuffers=3,maxStorageBufferRange=1024",
                 "@aj.kernel\ndef fill(x: Array):\n    for i in x:\n        x[i] = 1\n");
    aj_kernel *fill = kernel_named(&session, "fill");
    check_error(&session, aj_launch(fill, ARGUMENTS(ARRAY(array_of_zeros(&session, 513)))),
                AJ_ERROR_DEVICE, "maxStorageBufferRange is 1024");
    aj_array *x = array_of_zeros(&session, 512);
    check(&session, aj_launch(fill, ARGUMENTS(ARRAY(x))));
    float values[512];
    check(&session, aj_array_read(x, values, sizeof(values)));
    assert_true(values[0] == 1 && values[511] == 1);
    aj_context_destroy(session.context);
}

// ---- Adjoin's own memory

// y = x^(n + 1), in a loop whose depth only running can tell.
ARENA_TEST(saved_values_may_need_several_windows) {
    static const char source[] = "@aj.kernel\n"
                                 "def power(x: Array, y: Array, n: aj.i32):\n"
                                 "    for i in x:\n"
                                 "        v, k = x[i], 0\n"
                                 "        while k < n:\n"
                                 "            v, k = v * x[i], k + 1\n"
                                 "        y[i] = v\n";
    static const char *const masks[] = {"all,maxStorageBufferRange=4096",
                                        "all,maxPerStageDescriptorStorageBuffers=3",
                                        "maxMemoryAllocationSize=4096"};
    for (size_t i = 0; i < COUNT_OF(masks); i++) {
        Session session;
        open_session(arena, &session, masks[i], source);
        aj_array *x = array_of(&session, FLOATS_OF(1, -1, 1));
        aj_array *y = array_of_zeros(&session, 3);
        check(&session, aj_tape_begin(session.context));
        check(&session, aj_launch(kernel_named(&session, "power"),
                                  ARGUMENTS(ARRAY(x), ARRAY(y), INTEGER(1001))));
        check(&session, aj_array_fill(aj_array_grad(y), 1));
        check(&session, aj_tape_backward(session.context));
        assert_holds(&session, aj_array_grad(x), FLOATS_OF(1002, -1002, 1002));
        aj_context_destroy(session.context);
    }
}

ARENA_TEST(transfers_cross_the_pieces_of_a_long_array) {
    enum { SIZE = 20000, HALF = SIZE / 2 };
    Device *device = open_masked(arena, "maxMemoryAllocationSize=4096");
    const DeviceKind *kind = device->kind;
    Memory *memory = NULL;
    assert_ok(arena->environment, kind->allocate(device, SIZE, &memory));
    assert_int_equal(vulkan_place((Buffer){memory, 5000}).room, 3 * 2048 - 5000);
    char *model = NEW_ARRAY(arena, char, SIZE);
    char *bytes = NEW_ARRAY(arena, char, SIZE);
    uint64_t seed = 3;
    for (int step = 0; step < 60; step++) {
        Rows rows = {1 + random_below(&seed, 90), 1 + random_below(&seed, 50),
                     90 + random_below(&seed, 9), 90 + random_below(&seed, 9)};
        size_t size = random_below(&seed, HALF / 2);
        Buffer low = {memory, random_below(&seed, HALF / 2)};
        Buffer high = {memory, HALF + random_below(&seed, HALF / 2)};
        for (size_t i = 0; i < size; i++)
            model[low.offset + i] = (char)next_random(&seed);
        assert_ok(arena->environment, kind->write(device, low, model + low.offset, size));
        memcpy(model + high.offset, model + low.offset, size);
        assert_ok(arena->environment, kind->copy(device, high, low, size));
        memset(model + low.offset, 0, size / 2);
        assert_ok(arena->environment, kind->zero(device, low, size / 2));
        for (size_t row = 0; row < rows.count; row++)
            memcpy(model + low.offset + row * rows.target_stride,
                   model + high.offset + row * rows.source_stride, rows.size);
        assert_ok(arena->environment, kind->copy_rows(device, low, high, &rows));
        assert_ok(arena->environment, kind->read(device, (Buffer){memory, 0}, bytes, SIZE));
        assert_memory_equal(bytes, model, SIZE);
    }
    kind->release(device, memory);
    kind->close(device);
}

// ---- Masks

ARENA_TEST(a_mask_that_names_nothing_is_an_error) {
    (void)arena;
    assert_string_equal(vulkan_parse_mask(" shaderInt8, ,maxTexelBufferElements=0").fault, "");
    assert_int_equal(vulkan_parse_mask("all,-shaderInt8").features,
                     vulkan_parse_mask("all").features ^ FEATURE_BIT(FEATURE_INT8));
    assert_contains(vulkan_parse_mask("all,shaderInt").fault, "unknown name 'shaderInt'");
    assert_contains(vulkan_parse_mask("shaderInt8=0").fault, "unknown name");
    assert_contains(vulkan_parse_mask("maxPushConstantsSize").fault, "maxPushConstantsSize=N");
    assert_contains(vulkan_parse_mask("maxPushConstantsSize=4").fault, "at least 8");
    assert_contains(vulkan_parse_mask("maxPushConstantsSize=-8").fault, "at least 8");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(descriptors_reach_views_at_any_offset_and_stride),
        cmocka_unit_test(narrow_elements_are_reached_in_words_without_harm_to_a_neighbour),
        cmocka_unit_test(an_array_may_be_longer_than_a_descriptor_or_an_allocation),
        cmocka_unit_test(arrays_share_a_pool_when_descriptors_are_too_few),
        cmocka_unit_test(arrays_beyond_all_descriptors_are_refused_by_the_limit),
        cmocka_unit_test(saved_values_may_need_several_windows),
        cmocka_unit_test(transfers_cross_the_pieces_of_a_long_array),
        cmocka_unit_test(a_mask_that_names_nothing_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
