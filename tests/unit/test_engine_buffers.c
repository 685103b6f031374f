// An engine's Vulkan device, and its buffers as arrays.

#include <stdlib.h>
#include <string.h>

#include "device/vulkan/physical.h"
#include "device_harness.h"
#include "engine_harness.h"

#define OK(call) check(&guest->session, call)
#define REFUSED(call, status, part) check_error(&guest->session, call, AJ_ERROR_##status, part)
#define STRUCTURE(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name

static const char source[] = "@aj.kernel\n"
                             "def square(x: Array):\n"
                             "    for i in x:\n"
                             "        x[i] = x[i] * x[i]\n"
                             "@aj.kernel\n"
                             "def step(x: Array, y: Array):\n"
                             "    for i in x:\n"
                             "        y[i] = y[i] * x[i]\n"
                             "@aj.kernel\n"
                             "def twice(x: Array, y: Array):\n"
                             "    for i in x:\n"
                             "        y[i] = 1\n"
                             "        y[i] += x[i]\n"
                             "@aj.kernel\n"
                             "def bump(x: aj.types.ndarray(aj.u8, 1)):\n"
                             "    for i in x:\n"
                             "        x[i] = x[i] + aj.u8(1)\n"
                             "@aj.kernel\n"
                             "def wide(x: Array):\n"
                             "    x[0] = aj.f32(aj.f64(x[0]) / 3)\n"
                             "@aj.kernel\n"
                             "def decode(c: aj.types.formatted('r8_unorm', aj.f32, 1), y: Array):\n"
                             "    for i in y:\n"
                             "        y[i] = c[i]\n";

static aj_status launch(Guest *guest, const char *name, aj_array *x, aj_array *y) {
    aj_argument arguments[] = {ARRAY(x), ARRAY(y)};
    return aj_launch(kernel_named(&guest->session, name), arguments, y ? 2 : 1);
}

// ---- Opening

static void assert_not_opened(aj_vulkan_device device, aj_status status, const char *part) {
    Session session = {.context = aj_context_create()};
    check_error(&session, aj_open_vulkan(session.context, &device), status, part);
    assert_null(aj_device(session.context));
    device = describe_engine(shared_engine(false));
    check(&session, aj_open_vulkan(session.context, &device));
    check_error(&session, aj_open_vulkan(session.context, &device), AJ_ERROR_USAGE, "already has");
    aj_context_destroy(session.context);
}

static aj_vulkan_function *find_nothing(VkInstance instance, const char *name) {
    (void)instance;
    (void)name;
    return NULL;
}

#define SPOILED(member, value, status, part)                                                       \
    do {                                                                                           \
        aj_vulkan_device device = describe_engine(engine);                                         \
        device.member = (value);                                                                   \
        assert_not_opened(device, AJ_ERROR_##status, part);                                        \
    } while (0)

static void a_wrong_description_of_a_device_is_named(void **state) {
    (void)state;
    const Engine *engine = shared_engine(false);
    SPOILED(get_instance_proc_addr, NULL, USAGE, "'get_instance_proc_addr' is missing");
    SPOILED(instance, NULL, USAGE, "'instance' is missing");
    SPOILED(physical_device, NULL, USAGE, "'physical_device' is missing");
    SPOILED(device, NULL, USAGE, "'device' is missing");
    SPOILED(create_info, NULL, USAGE, "'create_info' is missing");
    SPOILED(queue, NULL, USAGE, "'queue' is missing");
    SPOILED(flags, 6, USAGE, "flags, 0x6,");
    SPOILED(queue_family, 77, USAGE, "no queue of family 77");
    SPOILED(create_info, &(VkDeviceCreateInfo){0}, USAGE, "is no VkDeviceCreateInfo");
    SPOILED(api_version, VK_API_VERSION_1_1, DEVICE, "api_version is 1.1");
    SPOILED(get_instance_proc_addr, find_nothing, DEVICE, "instance has no vk");

    VkPhysicalDeviceVulkanMemoryModelFeatures model = {STRUCTURE(VULKAN_MEMORY_MODEL_FEATURES),
                                                       .vulkanMemoryModel = VK_TRUE};
    VkDeviceCreateInfo info = engine->create_info;
    info.pNext = &model;
    SPOILED(create_info, &info, DEVICE, "need vulkanMemoryModelDeviceScope");
}

static Features enabled_by(VkDeviceCreateInfo info, uint32_t version) {
    return vulkan_disabled_features(&(VkDeviceCreateInfo){0}, version) &
           ~vulkan_disabled_features(&info, version);
}

static void features_are_found_wherever_vulkan_lets_them_be_enabled(void **state) {
    (void)state;
    VkPhysicalDevice8BitStorageFeatures bytes = {STRUCTURE(8BIT_STORAGE_FEATURES),
                                                 .storageBuffer8BitAccess = VK_TRUE};
    VkPhysicalDeviceVulkan13Features v13 = {STRUCTURE(VULKAN_1_3_FEATURES), &bytes,
                                            .computeFullSubgroups = VK_TRUE};
    VkPhysicalDeviceShaderAtomicFloatFeaturesEXT adds = {
        STRUCTURE(SHADER_ATOMIC_FLOAT_FEATURES_EXT), &v13, .shaderBufferFloat32AtomicAdd = VK_TRUE};
    VkPhysicalDeviceVulkan11Features v11 = {STRUCTURE(VULKAN_1_1_FEATURES), &adds,
                                            .storageBuffer16BitAccess = VK_TRUE};
    const char *extensions[] = {"VK_KHR_swapchain", "VK_EXT_shader_atomic_float"};
    VkDeviceCreateInfo info = {.pNext = &v11,
                               .enabledExtensionCount = 1,
                               .ppEnabledExtensionNames = extensions,
                               .pEnabledFeatures = &(VkPhysicalDeviceFeatures){.shaderInt64 = 1}};
    Features core =
        FEATURE_BIT(FEATURE_INT64) | FEATURE_BIT(FEATURE_STORAGE8) | FEATURE_BIT(FEATURE_STORAGE16);
    assert_int_equal(enabled_by(info, VK_API_VERSION_1_2), core);
    info.enabledExtensionCount = 2;
    assert_int_equal(enabled_by(info, VK_API_VERSION_1_3), core |
                                                               FEATURE_BIT(FEATURE_F32_ATOMIC_ADD) |
                                                               FEATURE_BIT(FEATURE_FULL_SUBGROUPS));
}

static void need_doubles(Guest *guest) {
    REFUSED(launch(guest, "wide", lend_words(guest, AJ_F32, 0, 1), NULL), DEVICE,
            "needs the Vulkan feature shader");
}

static void a_feature_that_was_not_enabled_is_not_used(void **state) {
    (void)state;
    with_guest(true, "", source, need_doubles);
}

typedef struct Lock {
    bool is_held;
    int uses;
} Lock;

static void take_lock(void *user, bool lock) {
    Lock *queue = user;
    assert_true(queue->is_held != lock);
    queue->is_held = lock;
    queue->uses += lock;
}

// The engine's own commands have no barrier before them, and the layer finds no hazard.
static void flushed_work_takes_the_lock_and_comes_before_the_engines(void **state) {
    (void)state;
    Lock lock = {0};
    Engine *engine = shared_engine(false);
    aj_vulkan_device device = describe_engine(engine);
    device.lock_queue = take_lock;
    device.user = &lock;
    device.flags = AJ_VULKAN_NO_ADDRESSES;
    Guest own, *guest = &own;
    guest_open(guest, engine, aj_context_create(), &device, source);
    guest->buffer.usage = PLAIN_USAGE;
    guest->floats[0] = 3;
    OK(launch(guest, "square", lend_words(guest, AJ_F32, 0, 1), NULL));
    assert_int_equal(lock.uses, 0);
    OK(aj_flush(guest->session.context));
    assert_int_equal(lock.uses, 1);
    engine_begin_frame(engine);
    engine->CmdCopyBuffer(engine->commands, guest->buffer.handle, guest->buffer.handle, 1,
                          &(VkBufferCopy){0, 4, 4});
    engine_end_frame(engine);
    assert_true(guest->floats[1] == 9);
    guest_close(guest);
    assert_false(lock.is_held);
}

// ---- Loans

static void count_release(void *user) { ++*(int *)user; }

static aj_status try_loan(Guest *guest, aj_type type, int64_t count, aj_vulkan_buffer range) {
    int releases = 0;
    aj_array *array = NULL;
    aj_status status =
        aj_array_borrow_vulkan(guest->session.context, type, 1, &count, NULL, &range,
                               &(aj_loan){.release = count_release, .user = &releases}, &array);
    aj_array_destroy(array);
    assert_int_equal(releases, status == AJ_OK);
    return status;
}

GUEST_TEST(a_wrong_loan_is_named, source) {
    aj_context *context = guest->session.context;
    VkBuffer buffer = guest->buffer.handle;
    uint32_t usage = guest->buffer.usage;
#define TRY(type, count, ...) try_loan(guest, type, count, (aj_vulkan_buffer){__VA_ARGS__})
    OK(TRY(AJ_F32, 4, buffer, 4, 16, usage));
    REFUSED(TRY(AJ_F32, 4, NULL, 0, 16, usage), ARGUMENT, "VkBuffer is missing");
    REFUSED(TRY(AJ_F32, 4, buffer, 0, 12, usage), ARGUMENT, "takes 16 bytes");
    REFUSED(TRY(AJ_U8, 5, buffer, 1, 5, usage), ARGUMENT, "7 bytes of the VkBuffer, to the end");
    REFUSED(TRY(AJ_F32, 4, buffer, 2, 32, usage), ARGUMENT, "offset 2 is not aligned for f32");
    REFUSED(TRY(AJ_F32, 4, buffer, 0, VK_WHOLE_SIZE, usage), ARGUMENT, "VK_WHOLE_SIZE");
    REFUSED(TRY(AJ_F32, 4, buffer, 1 << 30, 16, usage), ARGUMENT, "reach outside");
    REFUSED(TRY(AJ_F32, 4, buffer, 16, UINT64_MAX - 8, usage), ARGUMENT, "reach outside");
#define WITHOUT(bit) REFUSED(TRY(AJ_F32, 4, buffer, 0, 16, usage & ~(bit)), ARGUMENT, "lacks " #bit)
    WITHOUT(VK_BUFFER_USAGE_STORAGE_BUFFER_BIT);
    WITHOUT(VK_BUFFER_USAGE_TRANSFER_SRC_BIT);
    WITHOUT(VK_BUFFER_USAGE_TRANSFER_DST_BIT);
    const char *text = NULL;
    OK(aj_explain(kernel_named(&guest->session, "square"), NULL, 0, 0, NULL, &text));
    if (strstr(text, "descriptors"))
        OK(TRY(AJ_F32, 4, buffer, 0, 16, PLAIN_USAGE));
    else
        WITHOUT(VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT);

    aj_array *array = NULL;
    aj_vulkan_buffer range = range_from(guest, 0);
    aj_loan loan = {.address = guest->floats};
    REFUSED(aj_array_borrow_vulkan(context, AJ_F32, 0, NULL, NULL, NULL, NULL, &array), ARGUMENT,
            "VkBuffer is missing");
    REFUSED(aj_array_borrow_vulkan(context, AJ_F32, 0, NULL, NULL, &range, &loan, &array), ARGUMENT,
            "has no address");
    REFUSED(aj_array_borrow(context, AJ_F32, 0, NULL, NULL, &loan, &array), DEVICE,
            "use aj_array_borrow_vulkan");
    loan = (aj_loan){.flags = AJ_LOAN_READ_ONLY | 4};
    REFUSED(aj_array_borrow_vulkan(context, AJ_F32, 0, NULL, NULL, &range, &loan, &array), USAGE,
            "flags, 0x5, are not all of aj_loan_flag");
    loan = (aj_loan){.flags = AJ_LOAN_READ_ONLY};
    OK(aj_array_borrow_vulkan(context, AJ_F32, 1, (int64_t[]){2}, NULL, &range, &loan, &array));
    REFUSED(launch(guest, "square", array, NULL), ARGUMENT, "read-only");
}

static void other_devices_have_no_buffers_to_share(void **state) {
    (void)state;
    Guest own, *guest = &own;
    session_open(&guest->session, "interp", "");
    aj_context *context = guest->session.context;
    aj_array *array = array_of_zeros(&guest->session, 1);
    aj_vulkan_buffer range = {0};
    aj_share *share = NULL;
    aj_graph *graph = NULL;
    REFUSED(try_loan(guest, AJ_F32, 1, range), DEVICE, "aj_open_vulkan");
    REFUSED(aj_array_share_vulkan(array, &range, &share), DEVICE, "aj_open_vulkan");
    OK(aj_graph_begin(context));
    OK(aj_graph_end(context, &graph));
    REFUSED(aj_graph_record_vulkan(graph, NULL), DEVICE, "aj_open_vulkan");
    OK(aj_graph_check(graph));
    OK(aj_flush(context));
    aj_context_destroy(context);
}

typedef struct Placed {
    aj_array *array;
    int64_t values, slopes; // the words of the first elements
} Placed;

static Placed place(Guest *guest, int64_t *next, int64_t count, int64_t stride, unsigned flags) {
    int64_t words = (count - 1) * llabs(stride) + 1, first = stride < 0 ? words - 1 : 0;
    aj_array *arrays[2];
    for (int i = 0; i < 2; i++) {
        aj_vulkan_buffer range = {guest->buffer.handle, 4 * (uint64_t)(*next + i * words),
                                  4 * (uint64_t)words, guest->buffer.usage};
        OK(aj_array_borrow_vulkan(guest->session.context, AJ_F32, 1, &count, &stride, &range,
                                  &(aj_loan){.flags = flags}, &arrays[i]));
    }
    OK(aj_array_set_grad(arrays[0], arrays[1]));
    aj_array_destroy(arrays[1]);
    *next += 2 * words;
    return (Placed){arrays[0], *next - 2 * words + first, *next - words + first};
}

// y becomes y x^2 in two launches, which overwrite what their gradients need. The arrays touch each
// other, and the last often ends with the buffer.
static void try_layouts(Guest *guest) {
    enum { WORDS = BUFFER_BYTES / 4 };
    static const int64_t strides[] = {1, 1, 3, -2};
    static float expected[WORDS];
    uint64_t random = 10;
    for (int round = 0; round < 12; round++) {
        int64_t count = 1 + random_below(&random, 150), stride = strides[round % 4];
        int64_t room = WORDS - 4 * ((count - 1) * llabs(stride) + 1);
        int64_t next = round % 3 ? random_below(&random, (uint32_t)room) : room;
        unsigned flags = random_below(&random, 2) ? AJ_LOAN_GUARDED : 0;
        for (int i = 0; i < WORDS; i++)
            expected[i] = guest->floats[i] = (float)(1 + random_below(&random, 9));
        Placed x = place(guest, &next, count, stride, flags);
        Placed y = place(guest, &next, count, stride, flags);
        for (int64_t i = 0, at = 0; i < count; i++, at += stride) {
            float factor = expected[x.values + at], seed = expected[y.slopes + at];
            expected[x.slopes + at] += seed * 2 * factor * expected[y.values + at];
            expected[y.slopes + at] = seed * factor * factor;
            expected[y.values + at] *= factor * factor;
        }
        OK(aj_tape_begin(guest->session.context));
        OK(launch(guest, "step", x.array, y.array));
        OK(launch(guest, "step", x.array, y.array));
        OK(aj_tape_backward(guest->session.context));
        aj_array_destroy(x.array);
        aj_array_destroy(y.array);
        assert_memory_equal(guest->floats, expected, sizeof expected);
    }
}

static void arrays_may_lie_anywhere_in_a_buffer_and_change_nothing_else(void **state) {
    (void)state;
    with_guest(false, "", source, try_layouts);
    with_guest(true, "", source, try_layouts);
    with_guest(true, "maxStorageBufferRange=1024", source, try_layouts);
    with_guest(true, "maxPerStageDescriptorStorageBuffers=3", source, try_layouts);
    put_variable("ADJOIN_VULKAN_AS_GPU", "1");
    with_guest(false, "", source, try_layouts);
    with_guest(true, "", source, try_layouts);
    put_variable("ADJOIN_VULKAN_AS_GPU", "");
}

GUEST_TEST(bytes_and_empty_arrays_are_lent_too, source) {
    aj_context *context = guest->session.context;
    aj_vulkan_buffer range = range_from(guest, BUFFER_BYTES - 7);
    aj_array *bytes = NULL, *empty = NULL;
    OK(aj_array_borrow_vulkan(context, AJ_U8, 1, (int64_t[]){5}, NULL, &range, NULL, &bytes));
    OK(aj_array_fill(bytes, 50));
    OK(launch(guest, "bump", bytes, NULL));
    range = range_from(guest, BUFFER_BYTES);
    OK(aj_array_borrow_vulkan(context, AJ_F32, 1, (int64_t[]){0}, NULL, &range, NULL, &empty));
    OK(launch(guest, "square", empty, NULL));
    OK(aj_sync(context));
    assert_memory_equal((char *)guest->floats + BUFFER_BYTES - 8,
                        ((char[]){0, 51, 51, 51, 51, 51, 0, 0}), 8);
}

GUEST_TEST(codes_are_texels_only_in_a_buffer_that_has_the_usage, source) {
    enum {
        TEXELS = VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT | VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT
    };
    aj_kernel *decode = kernel_named(&guest->session, "decode");
    const char *mask = getenv("ADJOIN_VULKAN_MASK");
    for (int has_usage = 0; has_usage < 2; has_usage++) {
        EngineBuffer buffer =
            engine_create_buffer(guest->engine, 304, PLAIN_USAGE | has_usage * TEXELS, true);
        memcpy((char *)buffer.mapped + 301, (uint8_t[]){51, 255}, 2);
        aj_vulkan_buffer range = {buffer.handle, 301, 3, buffer.usage};
        aj_array *codes = NULL, *values = array_of_zeros(&guest->session, 2);
        OK(aj_array_borrow_vulkan(guest->session.context, AJ_U8, 1, (int64_t[]){2}, NULL, &range,
                                  NULL, &codes));
        OK(launch(guest, "decode", codes, values));
        assert_holds(&guest->session, values, FLOATS_OF(0.2F, 1));
        const char *text = NULL;
        OK(aj_explain(decode, ARGUMENTS(ARRAY(codes), ARRAY(values)), 0, NULL, &text));
        assert_contains(text, mask && !strcmp(mask, "all") ? "the device has no texel buffer"
                              : has_usage                  ? "format texel"
                                                           : "its VkBuffer lacks the usage");
        aj_array_destroy(codes);
        engine_destroy_buffer(guest->engine, buffer);
    }
}

GUEST_TEST(loans_overlap_only_within_one_buffer, source) {
    guest->floats[7] = 5;
    OK(launch(guest, "twice", lend_words(guest, AJ_F32, 7, 1), lend_words(guest, AJ_F32, 7, 1)));
    OK(aj_sync(guest->session.context));
    assert_true(guest->floats[7] == 2);

    aj_array *x = lend_with_gradient(guest, 7, 1);
    aj_array *alias = lend_words(guest, AJ_F32, 6, 2);
    Guest other = *guest;
    other.buffer = engine_create_buffer(guest->engine, BUFFER_BYTES, PLAIN_USAGE, true);
    aj_array *apart = lend_words(&other, AJ_F32, 6, 2);
    OK(aj_tape_begin(guest->session.context));
    OK(launch(guest, "square", x, NULL));
    OK(aj_array_fill(apart, 9));
    OK(aj_array_fill(aj_array_grad(x), 1));
    OK(aj_tape_backward(guest->session.context));
    assert_holds(&guest->session, aj_array_grad(x), FLOATS_OF(4));

    OK(aj_tape_begin(guest->session.context));
    OK(launch(guest, "square", x, NULL));
    OK(aj_array_fill(alias, 9));
    OK(aj_tape_backward(guest->session.context));
    assert_holds(&guest->session, aj_array_grad(x), FLOATS_OF(0));
    aj_array_destroy(apart);
    engine_destroy_buffer(guest->engine, other.buffer);
}

GUEST_TEST(a_tape_sees_the_engine_write_an_unguarded_loan, source) {
    aj_array *x = NULL, *y = lend_with_gradient(guest, 1, 1);
    aj_vulkan_buffer range = range_from(guest, 0);
    OK(aj_array_borrow_vulkan(guest->session.context, AJ_F32, 1, (int64_t[]){1}, NULL, &range, NULL,
                              &x));
    memcpy(guest->floats, (float[]){3, 5, 1}, 3 * sizeof(float));
    OK(aj_tape_begin(guest->session.context));
    OK(launch(guest, "step", x, y));
    OK(aj_sync(guest->session.context));
    guest->floats[0] = 100;
    OK(aj_tape_backward(guest->session.context));
    OK(aj_sync(guest->session.context));
    assert_memory_equal(guest->floats, ((float[]){100, 15, 3}), 3 * sizeof(float));
}

GUEST_TEST(the_engine_reads_an_array_of_ours_from_its_buffer, source) {
    aj_array *array = array_of(&guest->session, FLOATS_OF(1, 2, 3)), *view = NULL;
    OK(aj_array_view(array, 2, 1, (int64_t[]){2}, (int64_t[]){-1}, &view));
    aj_vulkan_buffer range;
    aj_share *share = NULL;
    OK(aj_array_share_vulkan(view, &range, &share));
    assert_int_equal(range.size, 8);
    assert_true(range.usage & VK_BUFFER_USAGE_VERTEX_BUFFER_BIT);
    REFUSED(try_loan(guest, AJ_F32, 2, range), ARGUMENT, "this context's own");
    aj_array_destroy(view);
    aj_array_destroy(array);
    engine_begin_frame(guest->engine);
    guest->engine->CmdCopyBuffer(guest->engine->commands, range.buffer, guest->buffer.handle, 1,
                                 &(VkBufferCopy){range.offset, 0, range.size});
    engine_end_frame(guest->engine);
    aj_share_release(share);
    assert_memory_equal(guest->floats, ((float[]){2, 3}), 8);
}

static void share_pieces(Guest *guest) {
    aj_vulkan_buffer range;
    aj_share *share = NULL;
    REFUSED(aj_array_share_vulkan(array_of_zeros(&guest->session, 5000), &range, &share), DEVICE,
            "several VkBuffers");
}

static void an_array_in_several_buffers_is_not_shared(void **state) {
    (void)state;
    with_guest(false, "maxMemoryAllocationSize=8192", "", share_pieces);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_description_of_a_device_is_named),
        cmocka_unit_test(features_are_found_wherever_vulkan_lets_them_be_enabled),
        cmocka_unit_test(a_feature_that_was_not_enabled_is_not_used),
        cmocka_unit_test(flushed_work_takes_the_lock_and_comes_before_the_engines),
        cmocka_unit_test(a_wrong_loan_is_named),
        cmocka_unit_test(other_devices_have_no_buffers_to_share),
        cmocka_unit_test(arrays_may_lie_anywhere_in_a_buffer_and_change_nothing_else),
        cmocka_unit_test(bytes_and_empty_arrays_are_lent_too),
        cmocka_unit_test(codes_are_texels_only_in_a_buffer_that_has_the_usage),
        cmocka_unit_test(loans_overlap_only_within_one_buffer),
        cmocka_unit_test(a_tape_sees_the_engine_write_an_unguarded_loan),
        cmocka_unit_test(the_engine_reads_an_array_of_ours_from_its_buffer),
        cmocka_unit_test(an_array_in_several_buffers_is_not_shared),
    };
    return cmocka_run_group_tests(tests, NULL, close_engines);
}
