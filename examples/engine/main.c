// An engine lends Adjoin its Vulkan device and a buffer, and records a kernel and its gradient into
// its own command buffer, between an upload and a download.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "adjoin.h"
#include "engine.h"

enum { RAYS = 1000, FRAMES = 6 };

// A ray keeps a part of its light at each bounce. No one knows beforehand how many there are.
static const char source[] = "import adjoin as aj\n"
                             "Floats = aj.types.ndarray(aj.f32, 1)\n"
                             "@aj.kernel\n"
                             "def shade(albedo: Floats, bounces: aj.types.ndarray(aj.i32, 1),\n"
                             "          total: aj.types.ndarray(aj.f32, 0)):\n"
                             "    for i in albedo:\n"
                             "        light = 1.0\n"
                             "        for _ in range(bounces[i]):\n"
                             "            light *= albedo[i]\n"
                             "        total[None] += light\n";

// What the engine's buffer holds. The members before `slopes` are its inputs.
typedef struct Scene {
    float albedo[RAYS];
    int32_t bounces[RAYS];
    float slopes[RAYS];
    float total;
} Scene;

static Engine engine;
static EngineBuffer scene, staging;
static aj_context *context;

static void check(aj_status status) {
    if (status != AJ_OK) {
        fprintf(stderr, "%s\n", aj_error(context));
        exit(1);
    }
}

static void lend_device(void) {
    aj_vulkan_device device = {.get_instance_proc_addr = engine.GetInstanceProcAddr,
                               .instance = engine.instance,
                               .api_version = VK_API_VERSION_1_2,
                               .physical_device = engine.physical,
                               .device = engine.device,
                               .create_info = &engine.create_info,
                               .queue = engine.queue,
                               .queue_family = engine.queue_info.queueFamilyIndex};
    context = aj_context_create();
    if (!context)
        exit(1);
    check(aj_open_vulkan(context, &device));
}

// The engine writes nothing between a kernel and its gradient, so the loan is guarded.
static aj_array *lend(aj_type type, int rank, size_t offset) {
    aj_vulkan_buffer range = {scene.handle, offset, sizeof(Scene) - offset, scene.usage};
    aj_array *array = NULL;
    check(aj_array_borrow_vulkan(context, type, rank, (int64_t[]){RAYS}, NULL, &range,
                                 &(aj_loan){.flags = AJ_LOAN_GUARDED}, &array));
    return array;
}

// A graph runs once as it is made, so its inputs must be fit for that.
static aj_graph *make_graph(void) {
    aj_module *module = NULL;
    aj_kernel *shade = NULL;
    check(aj_module_parse(context, "shade.py", source, sizeof source - 1, &module));
    check(aj_module_kernel(module, "shade", &shade));
    aj_array *albedo = lend(AJ_F32, 1, offsetof(Scene, albedo));
    aj_array *bounces = lend(AJ_I32, 1, offsetof(Scene, bounces));
    aj_array *total = lend(AJ_F32, 0, offsetof(Scene, total));
    check(aj_array_set_grad(albedo, lend(AJ_F32, 1, offsetof(Scene, slopes))));
    check(aj_array_require_grad(total)); // in Adjoin's own memory
    check(aj_array_fill(albedo, 1));
    check(aj_array_fill(bounces, 1));

    aj_argument arguments[] = {aj_array_argument("albedo", albedo),
                               aj_array_argument("bounces", bounces),
                               aj_array_argument("total", total)};
    aj_graph *graph = NULL;
    check(aj_graph_begin(context));
    check(aj_array_fill(total, 0));
    check(aj_array_fill(aj_array_grad(albedo), 0));
    check(aj_tape_begin(context));
    check(aj_launch(shade, arguments, 3));
    check(aj_array_fill(aj_array_grad(total), 1));
    check(aj_tape_backward(context));
    check(aj_graph_end(context, &graph));
    return graph;
}

// Adjoin's commands bring the barriers that order them after the upload and before the download.
static aj_status run_frame(aj_graph *graph) {
    size_t inputs = offsetof(Scene, slopes);
    engine_begin_frame(&engine);
    engine.CmdCopyBuffer(engine.commands, staging.handle, scene.handle, 1,
                         &(VkBufferCopy){0, 0, inputs});
    check(aj_graph_record_vulkan(graph, engine.commands));
    engine.CmdCopyBuffer(engine.commands, scene.handle, staging.handle, 1,
                         &(VkBufferCopy){inputs, inputs, sizeof(Scene) - inputs});
    engine_end_frame(&engine);
    return aj_graph_check(graph);
}

static bool is_close(double found, double expected) {
    return fabs(found - expected) <= 1e-4 * fabs(expected);
}

// The light is a^n, and its slope n a^(n - 1).
static bool is_right(const Scene *found) {
    double total = 0;
    for (int i = 0; i < RAYS; i++) {
        double albedo = found->albedo[i], bounces = found->bounces[i];
        total += pow(albedo, bounces);
        if (!is_close(found->slopes[i], bounces * pow(albedo, bounces - 1)))
            return false;
    }
    return is_close(found->total, total);
}

static bool run_frames(aj_graph *graph) {
    Scene *mapped = staging.mapped;
    for (int frame = 0; frame < FRAMES; frame++) {
        int most_bounces = 4 + 25 * frame;
        for (int i = 0; i < RAYS; i++) {
            mapped->albedo[i] = 0.95F + 0.001F * (float)((i + frame) % 50);
            mapped->bounces[i] = i % (most_bounces + 1);
        }
        aj_status status = run_frame(graph);
        while (status == AJ_ERROR_GRADIENT) {
            printf("frame %d: the rays outgrew the gradient's room, so it runs again\n", frame);
            status = run_frame(graph);
        }
        check(status);
        bool right = is_right(mapped);
        printf("frame %d: up to %d bounces, total light %.2f, %s\n", frame, most_bounces,
               mapped->total, right ? "right" : "WRONG");
        if (!right)
            return false;
    }
    return true;
}

int main(int count, char **words) {
    bool validate = false, bare = false;
    for (int i = 1; i < count; i++) {
        if (!strcmp(words[i], "--validate")) {
            validate = true;
        } else if (!strcmp(words[i], "--bare")) {
            bare = true;
        } else {
            fprintf(stderr, "usage: engine [--validate] [--bare]\n");
            return 2;
        }
    }
    VkBufferUsageFlags copies = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
    engine_open(&engine, validate, bare);
    scene = engine_create_buffer(&engine, sizeof(Scene),
                                 copies | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT, false);
    staging = engine_create_buffer(&engine, sizeof(Scene), copies, true);
    lend_device();
    printf("%s, %s device addresses\n", aj_device(context)->description,
           engine.features12.bufferDeviceAddress ? "with" : "without");

    bool right = run_frames(make_graph());

    aj_context_destroy(context);
    engine_destroy_buffer(&engine, staging);
    engine_destroy_buffer(&engine, scene);
    engine_close(&engine);
    return right ? 0 : 1;
}
