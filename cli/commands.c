#include "commands.h"

#include <stdio.h>
#include <string.h>

#include "fuzz.h"
#include "gradient.h"
#include "output.h"
#include "session.h"

// The extent of the arrays that `explain` and `build` make up. One might be a special case.
enum { PLACEHOLDER_EXTENT = 2 };

static Output output_of(const Slot *slot, const char *suffix, aj_array *array) {
    return (Output){format("%s%s", slot->parameter->name, suffix), tensor_download(array)};
}

// Passes on the arrays that the kernel writes, and the gradients that --wrt asks for. Without
// --wrt, those are the gradients that the kernel itself names. In forward mode, each comes with
// its dual.
static void deliver(const Call *call, const Options *options) {
    require_call(call, aj_sync(context()));
    const Slot *end = call->slots + call->slot_count;
    Output *outputs = allocate(4 * call->slot_count, sizeof *outputs);
    size_t count = 0;
    for (const Slot *slot = call->slots; slot < end; slot++) {
        if (slot->written && slot_array(slot))
            outputs[count++] = output_of(slot, "", slot_array(slot));
        if (slot->kernel_dual || (call->has_duals && slot->written && has_real_array(slot)))
            outputs[count++] = output_of(slot, ".dual", aj_array_dual(slot_array(slot)));
    }
    for (const Slot *slot = call->slots; slot < end; slot++) {
        if (!(options->flags[FLAG_WRT] ? slot->wrt : slot->kernel_grad))
            continue;
        aj_array *gradient = aj_array_grad(slot_array(slot));
        outputs[count++] = output_of(slot, ".grad", gradient);
        if (aj_array_dual(gradient))
            outputs[count++] = output_of(slot, ".grad.dual", aj_array_dual(gradient));
    }

    if (options->flags[FLAG_OUT]) {
        flush_output(); // now, so that no failure can follow the files
        save_outputs(options->flags[FLAG_OUT], outputs, count);
        return;
    }
    for (size_t i = 0; i < count; i++)
        print_output(&outputs[i]);
}

void run_command(const Options *options) {
    Call call = open_call(options);
    find_writes(&call);
    for (const Slot *slot = call.slots; slot < call.slots + call.slot_count; slot++)
        if (slot->seed.argument.name && !slot->kernel_grad)
            fail(EXIT_USAGE, "%s() does not use '%s'; to seed a gradient, use 'adjoin grad'",
                 call.name, slot->seed.argument.name);
    seed_gradients(&call);
    start_forward_mode(&call);
    launch(&call);
    deliver(&call, options);
}

void grad_command(const Options *options) {
    Call call = open_gradient_call(options, "grad");
    start_forward_mode(&call);
    differentiate(&call);
    deliver(&call, options);
}

// Makes up an argument for each parameter that lacks one, where its annotation says enough.
// Returns whether all have one now.
static bool add_placeholders(Call *call) {
    bool is_complete = true;
    for (Slot *slot = call->slots; slot < call->slots + call->slot_count; slot++) {
        const aj_parameter *parameter = slot->parameter;
        if (slot->value.argument.name)
            continue;
        aj_array *array = zeros_for(parameter, PLACEHOLDER_EXTENT);
        if (array && parameter->kind == AJ_PARAMETER_VALUE) {
            Tensor zeros = tensor_download(array);
            slot->value.argument =
                aj_numbers_argument(parameter->name, zeros.type, zeros.data, tensor_count(&zeros));
        } else if (array) {
            slot->value.argument = aj_array_argument(parameter->name, array);
        }
        is_complete = is_complete && array;
    }
    return is_complete;
}

static void attach_to_all(const Call *call, aj_status (*attach)(aj_array *array)) {
    for (const Slot *slot = call->slots; slot < call->slots + call->slot_count; slot++)
        if (has_real_array(slot))
            require(attach(slot_array(slot)));
}

static aj_status explain(const Call *call, const Options *options, const char **text) {
    unsigned flags = (options->flags[FLAG_GRAD] ? AJ_EXPLAIN_GRAD : 0) |
                     (options->flags[FLAG_JSON] ? AJ_EXPLAIN_JSON : 0);
    Arguments arguments = call_arguments(call);
    return aj_explain(call->kernel, arguments.items, arguments.count, flags,
                      options->flags[FLAG_AFTER], text);
}

// Opens a call that is compiled and not launched, so that its arguments are optional.
static Call open_sketch(const Options *options) {
    if (options->flags[FLAG_WRT] && !options->flags[FLAG_GRAD])
        fail(EXIT_USAGE, "--wrt goes with --grad");
    Call call = open_call(options);
    read_gradient_flags(&call, options);
    // Which arrays get a derivative depends on what the kernel writes, and finding that out takes
    // an argument for every parameter.
    if (options->flags[FLAG_WRT] || call.has_duals) {
        add_placeholders(&call);
        find_writes(&call);
    }
    if (options->flags[FLAG_WRT])
        attach_gradients(&call);
    else if (options->flags[FLAG_GRAD])
        attach_to_all(&call, aj_array_require_grad);
    start_forward_mode(&call);
    return call;
}

void explain_command(const Options *options) {
    if (options->flags[FLAG_JSON] && options->flags[FLAG_AFTER])
        fail(EXIT_USAGE, "--after shows code, which has no JSON form; give one of them");
    Call call = open_sketch(options);
    const char *text;
    aj_status status = explain(&call, options, &text);
    if (status == AJ_ERROR_COMPILE) { // perhaps because the kernel itself names a derivative
        add_placeholders(&call);
        attach_to_all(&call, aj_array_require_grad);
        attach_to_all(&call, aj_array_require_dual);
        status = explain(&call, options, &text);
    }
    require_call(&call, status);
    size_t length = strlen(text);
    printf("%s%s", text, length > 0 && text[length - 1] != '\n' ? "\n" : "");
}

static aj_status build(const Call *call, const Options *options, const aj_built **built) {
    Arguments arguments = call_arguments(call);
    return aj_build_named(call->kernel, options->flags[FLAG_NAME], arguments.items, arguments.count,
                          options->flags[FLAG_GRAD] ? AJ_BUILD_GRAD : 0,
                          options->flags[FLAG_TARGET], options->flags[FLAG_FEATURES], built);
}

void build_command(const Options *options) {
    if (!options->flags[FLAG_TARGET] || !options->flags[FLAG_MODULE])
        fail(EXIT_USAGE, "'build' needs %s",
             options->flags[FLAG_TARGET]
                 ? "-o OUT, the file to write"
                 : "--target T, such as spirv, ptx:sm_90, amdgpu:gfx950 or object");
    if (is_manifest(options->words[0]))
        fail(EXIT_USAGE, "'build' needs a kernel file, and '%s' is a manifest", options->words[0]);
    Options deviceless = *options;
    deviceless.flags[FLAG_DEVICE] = "interp"; // only to hold the arrays that stand for arguments
    Call call = open_sketch(&deviceless);
    const aj_built *built;
    aj_status status = build(&call, options, &built);
    // Perhaps the kernel itself names a derivative. The host is to supply no more than it names.
    if (status == AJ_ERROR_COMPILE && add_placeholders(&call)) {
        find_writes(&call);
        if (options->flags[FLAG_GRAD] && !options->flags[FLAG_WRT])
            attach_to_all(&call, aj_array_require_grad);
        status = build(&call, options, &built);
    }
    require_call(&call, status);
    save_module(options->flags[FLAG_MODULE], built, options->words[0]);
}

void fuzz_command(const Options *options) {
    const char *const *flags = options->flags;
    const char *target = flags[FLAG_TARGET], *family = "amdgpu:";
    if (target && strncmp(target, family, strlen(family)) != 0)
        fail(EXIT_USAGE,
             "--target compares LLVM's selectors, so it takes amdgpu:gfx950 or its like, not '%s'",
             target);
    if (options->word_count && (flags[FLAG_SEED] || flags[FLAG_PROGRAMS] || flags[FLAG_OUT]))
        fail(EXIT_USAGE, "--seed, --count and --out are for random programs, not for files");
    int64_t patience = flags[FLAG_PATIENCE] ? integer_flag(options, FLAG_PATIENCE, 1) : 60;
    int status = adjoin_fuzz(&(FuzzOptions){
        .seed = (uint64_t)integer_flag(options, FLAG_SEED, 0),
        .count = flags[FLAG_PROGRAMS] ? (uint64_t)integer_flag(options, FLAG_PROGRAMS, 1) : 1000,
        .device = flags[FLAG_DEVICE] ? flags[FLAG_DEVICE]
                  : target           ? "interp"
                                     : "cpu",
        .chip = target ? target + strlen(family) : NULL,
        .folder = flags[FLAG_OUT] ? flags[FLAG_OUT] : "findings",
        .patience = patience < INT32_MAX ? (uint32_t)patience : INT32_MAX,
        .files = options->words,
        .file_count = options->word_count});
    flush_output();
    if (status)
        finish(status);
}

void devices_command(const Options *options) {
    (void)options;
    const aj_device_info *devices;
    size_t count;
    require(aj_list_devices(context(), &devices, &count));
    for (size_t i = 0; i < count; i++)
        printf("%-9s %s%s\n", devices[i].name,
               devices[i].available ? "" : "not available: ", devices[i].description);
}
