#include "call.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "session.h"

// With no --device, a built module opens its own kind.
static void open_device(const Options *options, bool is_built) {
    const char *const *flags = options->flags;
    if (flags[FLAG_UNCHECKED] && flags[FLAG_DEBUG])
        fail(EXIT_USAGE,
             "--debug turns on the checks that --unchecked turns off; give one of them");
    require(aj_set_option(context(), AJ_OPTION_CHECKS, !flags[FLAG_UNCHECKED]));
    require(aj_set_option(context(), AJ_OPTION_DEBUG, flags[FLAG_DEBUG] != NULL));
    require(aj_set_option(context(), AJ_OPTION_THREADS, integer_flag(options, FLAG_THREADS, 0)));
    require(aj_set_option(context(), AJ_OPTION_SEED, integer_flag(options, FLAG_SEED, INT64_MIN)));
    require(aj_set_cache(context(), NULL, 0));
    if (flags[FLAG_DEVICE] || !is_built)
        require(aj_open_device(context(), flags[FLAG_DEVICE] ? flags[FLAG_DEVICE] : "cpu"));
}

Slot *find_slot(const Call *call, const char *name) {
    for (size_t i = 0; i < call->slot_count; i++)
        if (strcmp(call->slots[i].parameter->name, name) == 0)
            return &call->slots[i];
    return NULL;
}

// Where the value of NAME.grad or NAME.dual goes, or NULL if `name` is neither.
static Value *find_derivative(Call *call, const char *name) {
    const char *suffix = strrchr(name, '.');
    Slot *slot = suffix ? find_slot(call, format("%.*s", (int)(suffix - name), name)) : NULL;
    if (slot && strcmp(suffix, ".dual") == 0) {
        call->has_duals = true;
        return &slot->dual;
    }
    return slot && strcmp(suffix, ".grad") == 0 ? &slot->seed : NULL;
}

static void read_word(Call *call, const char *word) {
    const char *equals = strchr(word, '=');
    if (!equals || equals == word)
        fail(EXIT_USAGE, "expected NAME=VALUE, not '%s'", word);
    const aj_parameter untyped = {.name = format("%.*s", (int)(equals - word), word)};
    Slot *slot = find_slot(call, untyped.name);
    Value *derivative = slot ? NULL : find_derivative(call, untyped.name);
    if (derivative && derivative->argument.name)
        fail(EXIT_USAGE, "'%s' is given twice", untyped.name);
    if (derivative)
        *derivative = parse_value(&untyped, equals + 1);
    else if (slot && !slot->value.argument.name)
        slot->value = parse_value(slot->parameter, equals + 1);
    else
        call->strays[call->stray_count++] = aj_integer_argument(untyped.name, 0);
}

void box_numbers(Slot *slot) {
    const char *name = slot->parameter->name;
    aj_array *array = zeros_for(slot->parameter, 1);
    const char *fault = array ? copy_value(array, &slot->value.argument) : "its shape is not known";
    if (fault)
        fail(EXIT_FAULT, "'%s': %s", name, fault);
    slot->value.argument = aj_array_argument(name, array);
}

bool is_manifest(const char *file) {
    const char *suffix = strrchr(file, '.');
    return suffix && strcmp(suffix, ".json") == 0;
}

static aj_module *load_module(const char *file) {
    aj_module *module;
    aj_status status =
        (is_manifest(file) ? aj_module_load_built : aj_module_load)(context(), file, &module);
    const char *manifest = format("%s.json", file);
    if (status == AJ_ERROR_COMPILE && access(manifest, F_OK) == 0) {
        int exit_status = print_library_error(status);
        fprintf(stderr, "  note: if this is a built module, give its manifest, %s\n", manifest);
        finish(exit_status);
    }
    require(status);
    return module;
}

Call open_call(const Options *options) {
    Call call = {.name = options->words[1]};
    open_device(options, is_manifest(options->words[0]));
    require(aj_module_kernel(load_module(options->words[0]), call.name, &call.kernel));

    call.slot_count = aj_kernel_parameter_count(call.kernel);
    call.slots = allocate(call.slot_count, sizeof *call.slots);
    call.strays = allocate(options->word_count, sizeof *call.strays);
    for (size_t i = 0; i < call.slot_count; i++)
        call.slots[i].parameter = aj_kernel_parameter(call.kernel, i);
    for (size_t i = 2; i < options->word_count; i++)
        read_word(&call, options->words[i]);

    for (Slot *slot = call.slots; slot < call.slots + call.slot_count; slot++) {
        // A value that was built with a derivative has become an array.
        if (slot->parameter->derivatives && slot->parameter->rank == 0 &&
            slot->value.argument.name && !slot_array(slot))
            box_numbers(slot);
        if (slot->parameter->kind != AJ_PARAMETER_RESULT || slot->value.argument.name)
            continue;
        aj_array *array = zeros_for(slot->parameter, 1);
        if (array)
            slot->value.argument = aj_array_argument(slot->parameter->name, array);
    }
    for (Slot *slot = call.slots; call.has_duals && slot < call.slots + call.slot_count; slot++)
        if (slot->parameter->derivatives & AJ_HAS_DUAL && has_real_array(slot))
            require(aj_array_require_dual(slot_array(slot)));
    return call;
}

aj_array *slot_array(const Slot *slot) {
    const aj_argument *argument = &slot->value.argument;
    return argument->name && argument->kind == AJ_ARGUMENT_ARRAY ? argument->as.array : NULL;
}

bool has_real_array(const Slot *slot) {
    return slot && slot_array(slot) &&
           (slot->parameter->format || aj_type_is_float(aj_array_type(slot_array(slot))));
}

Arguments call_arguments(const Call *call) {
    Arguments arguments = {allocate(call->slot_count + call->stray_count, sizeof(aj_argument)), 0};
    for (size_t i = 0; i < call->slot_count; i++)
        if (call->slots[i].value.argument.name)
            arguments.items[arguments.count++] = call->slots[i].value.argument;
    for (size_t i = 0; i < call->stray_count; i++)
        arguments.items[arguments.count++] = call->strays[i];
    return arguments;
}

void require_call(const Call *call, aj_status status) {
    if (status == AJ_OK)
        return;
    int exit_status = print_library_error(status);
    for (const Slot *slot = call->slots; slot < call->slots + call->slot_count; slot++) {
        bool is_named = strstr(aj_error(context()), format("'%s'", slot->parameter->name));
        if (is_named && slot->value.note)
            fprintf(stderr, "  note: %s\n", slot->value.note);
    }
    finish(exit_status);
}

void launch(const Call *call) {
    Arguments arguments = call_arguments(call);
    require_call(call, aj_launch(call->kernel, arguments.items, arguments.count));
}

static aj_status stage(Call *call, Arguments arguments) {
    bool *written = allocate(call->slot_count, sizeof *written);
    aj_status status = aj_kernel_writes(call->kernel, arguments.items, arguments.count, written);
    if (status == AJ_ERROR_MEMORY) // which says nothing of the arguments
        require(status);
    for (size_t i = 0; i < call->slot_count; i++)
        call->slots[i].written = written[i];
    return status;
}

static aj_array *with_derivatives(aj_array *array, unsigned derivatives) {
    if (derivatives & AJ_HAS_GRAD)
        require(aj_array_require_grad(array));
    if (derivatives & AJ_HAS_DUAL)
        require(aj_array_require_dual(array));
    return array;
}

static aj_array *stand_in(const aj_array *model, unsigned derivatives) {
    aj_array *array;
    require(aj_array_create(context(), aj_array_type(model), aj_array_rank(model),
                            aj_array_shape(model), &array));
    return with_derivatives(array, derivatives);
}

// The fewest derivatives with which one argument of the trial lets the kernel compile.
static unsigned find_needs(Call *call, Arguments trial, aj_argument *item) {
    for (unsigned needs = 0; needs != (AJ_HAS_GRAD | AJ_HAS_DUAL); needs++) {
        aj_array *last = item->as.array;
        item->as.array = stand_in(last, needs);
        aj_array_destroy(last);
        if (stage(call, trial) == AJ_OK)
            return needs;
    }
    return AJ_HAS_GRAD | AJ_HAS_DUAL;
}

// A kernel that names `x.grad` or `x.dual` compiles only if x has one, and nothing else tells that
// it does. So compile it on stand-ins that have everything, and then take from each in turn.
static void find_named_derivatives(Call *call) {
    Arguments trial = call_arguments(call);
    for (aj_argument *item = trial.items; item < trial.items + trial.count; item++)
        if (item->kind == AJ_ARGUMENT_ARRAY && has_real_array(find_slot(call, item->name)))
            item->as.array = stand_in(item->as.array, AJ_HAS_GRAD | AJ_HAS_DUAL);
    require_call(call, stage(call, trial));
    for (aj_argument *item = trial.items; item < trial.items + trial.count; item++) {
        Slot *slot = find_slot(call, item->name);
        if (!has_real_array(slot))
            continue;
        unsigned needs = find_needs(call, trial, item);
        slot->kernel_grad = needs & AJ_HAS_GRAD;
        slot->kernel_dual = needs & AJ_HAS_DUAL;
        aj_array_destroy(item->as.array);
        item->as.array = with_derivatives(slot_array(slot), needs);
    }
}

void find_writes(Call *call) {
    if (stage(call, call_arguments(call)) == AJ_OK)
        return;
    find_named_derivatives(call);
    require_call(call, stage(call, call_arguments(call)));
}
