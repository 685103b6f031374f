// Launches a kernel or its bare gradient.

#include "runtime/bare_launch.h"
#include "runtime/graph/graph.h"
#include "runtime/loader/loader.h"
#include "runtime/recording/history.h"
#include "runtime/tape/tape.h"

typedef struct Request {
    aj_kernel *kernel;
    const aj_argument *arguments;
    size_t count;
    bool *written;
    Call *call;            // released whether or not the launch succeeds
    bool has_custom_entry; // which is ended likewise
} Request;

static Variant *variant_for(const Request *request) {
    match_arguments(request->kernel, request->arguments, request->count, false, false);
    if (loaded_of(request->kernel))
        check_loaded_arguments(request->kernel);
    return find_variant(request->kernel);
}

static aj_status serve(Request request, void (*body)(void *)) {
    aj_context *context = request.kernel->module->context;
    aj_status status = run_guarded(context, body, &request);
    aj_status ending = request.has_custom_entry ? aj_custom_end(context) : AJ_OK;
    call_release(request.call);
    return status != AJ_OK ? status : ending;
}

// A custom backward function draws nothing new: it repeats the numbers of its entry.
static void choose_random_key(aj_context *context, Call *call, const Task *drawing) {
    uint64_t launch = context->launches++;
    if (context->device->graph)
        graph_add_launch(context->device->graph, random_key_of(context, launch));
    if (!drawing)
        return;
    if (context->tape && tape_is_unwinding(context->tape)) {
        call->random_key = tape_random_key(context->tape, call, drawing);
        return;
    }
    call->random_key = random_key_of(context, launch);
    call_publish_key(call);
    context->random_launches++;
}

uint64_t aj_random_launches(const aj_context *context) { return context->random_launches; }

static void repeat_as_gradient(void *call) {
    call_drop_frame(call);
    call_take_frame(call);
    run_bare_gradient(call);
}

// A built module has only its bare gradient, so on a tape its launch is a custom entry whose
// backward function runs that. The entry's own tasks keep the call alive.
static aj_status loaded_backward(aj_context *context, void *call) {
    aj_status status = run_guarded(context, repeat_as_gradient, call);
    call_drop_frame(call);
    return status;
}

static void launch_forward(void *data) {
    Request *request = data;
    aj_context *context = request->kernel->module->context;
    Variant *variant = variant_for(request);
    Executable *forward = variant_executable(variant, FORWARD, NULL);
    bool is_custom = loaded_of(request->kernel) && tape_derives(context->tape);
    aj_backward *backward = is_custom && check_loaded_for_tape(variant) ? loaded_backward : NULL;
    if (context->tape && !is_custom)
        tape_prepare(context->tape, variant);
    call_create(variant, &request->call);
    history_before_launch(request->call);
    choose_random_key(context, request->call, forward->drawing);
    request->kernel->launched = true;
    if (is_custom)
        request->has_custom_entry = aj_custom_begin(context, backward, request->call) == AJ_OK;
    if (context->tape) {
        tape_launch(context->tape, request->call);
        return;
    }
    for (uint32_t i = 0; i < forward->step_count; i++)
        run_step(request->call, &forward->steps[i], i, NULL);
}

aj_status aj_launch(aj_kernel *kernel, const aj_argument *arguments, size_t count) {
    return serve((Request){.kernel = kernel, .arguments = arguments, .count = count},
                 launch_forward);
}

static void launch_bare_gradient(void *data) {
    Request *request = data;
    aj_context *context = request->kernel->module->context;
    if (context->tape && !tape_is_unwinding(context->tape))
        fail(&context->environment, AJ_ERROR_USAGE, NULL,
             "a gradient cannot be launched while a tape records");
    Variant *variant = variant_for(request);
    variant_executable(variant, BARE_GRADIENT, NULL); // first, since it adds scalars to the kernel
    call_create(variant, &request->call);
    run_bare_gradient(request->call);
}

aj_status aj_launch_grad(aj_kernel *kernel, const aj_argument *arguments, size_t count) {
    return serve((Request){.kernel = kernel, .arguments = arguments, .count = count},
                 launch_bare_gradient);
}

static void list_writes(void *data) {
    const Request *request = data;
    const Variant *variant = variant_for(request);
    for (size_t i = 0; i < aj_kernel_parameter_count(request->kernel); i++)
        request->written[i] = variant->written[i];
}

aj_status aj_kernel_writes(aj_kernel *kernel, const aj_argument *arguments, size_t count,
                           bool *written) {
    return serve((Request){kernel, arguments, count, written, .call = NULL}, list_writes);
}
