#include "gradient.h"

#include <stdio.h>
#include <string.h>

#include "session.h"

static Slot *named_slot(const Call *call, Flag flag, const char *name) {
    Slot *slot = find_slot(call, name);
    if (slot)
        return slot;
    const char *names = call->slot_count ? "" : "none";
    for (size_t i = 0; i < call->slot_count; i++)
        names = format("%s%s%s", names, i ? ", " : "", call->slots[i].parameter->name);
    fail(EXIT_USAGE, "%s: %s() has no parameter '%s'; it has %s", flag_name(flag), call->name, name,
         names);
}

static void mark_wrt(Slot *slot) {
    if (slot->parameter->kind == AJ_PARAMETER_RESULT)
        fail(EXIT_USAGE, "--wrt: '%s' is a result, not an input", slot->parameter->name);
    slot->wrt = true;
}

static void mark_loss(Slot *slot) {
    const char *name = slot->parameter->name;
    if (slot->seed.argument.name)
        fail(EXIT_USAGE, "the gradient of '%s' is seeded twice; --loss %s means %s.grad=1", name,
             name, name);
    slot->seed.argument = aj_float_argument(format("%s.grad", name), 1);
}

static void mark_each(Call *call, const Options *options, Flag flag, void (*mark)(Slot *slot)) {
    for (const char *list = options->flags[flag]; list;) {
        int length = (int)strcspn(list, ",");
        mark(named_slot(call, flag, format("%.*s", length, list)));
        list = list[length] ? list + length + 1 : NULL;
    }
}

void read_gradient_flags(Call *call, const Options *options) {
    mark_each(call, options, FLAG_WRT, mark_wrt);
    mark_each(call, options, FLAG_LOSS, mark_loss);
}

static void check_differentiable(const Slot *slot, const char *role) {
    const aj_parameter *parameter = slot->parameter;
    if (parameter->kind == AJ_PARAMETER_TEMPLATE && !slot_array(slot))
        fail(EXIT_USAGE, "'%s' cannot be %s: a template's number is a constant; annotate it f32",
             parameter->name, role);
    aj_type type = slot_array(slot) ? aj_array_type(slot_array(slot)) : parameter->type;
    if (!aj_type_is_float(type) && !parameter->format)
        fail(EXIT_USAGE, "'%s' cannot be %s: it is %s, and only floats have gradients",
             parameter->name, role, aj_type_name(type));
}

static void check_loss(const Call *call, const Slot *slot) {
    check_differentiable(slot, "the loss");
    if (!slot->written)
        fprintf(stderr,
                "adjoin: warning: %s() never writes '%s', so it depends on no other parameter\n",
                call->name, slot->parameter->name);
}

// Only an array has a gradient, and the library takes one in place of a value's numbers.
void attach_gradients(Call *call) {
    for (Slot *slot = call->slots; slot < call->slots + call->slot_count; slot++) {
        if (slot->wrt)
            check_differentiable(slot, "in --wrt");
        if (slot->seed.argument.name)
            check_loss(call, slot);
        // A loss is an output, even if the kernel leaves it as it was.
        slot->written |= slot->seed.argument.name != NULL;
        if ((slot->wrt || slot->seed.argument.name) && !slot_array(slot))
            box_numbers(slot);
        bool is_needed = slot->wrt || slot->written || slot->parameter->derivatives & AJ_HAS_GRAD;
        if (is_needed && has_real_array(slot))
            require(aj_array_require_grad(slot_array(slot)));
    }
}

static void seed(const Slot *slot, aj_array *derivative, const Value *value) {
    const char *fault = copy_value(derivative, &value->argument);
    if (fault)
        fail(EXIT_FAULT, "'%s' does not suit '%s': %s%s", value->argument.name,
             slot->parameter->name, fault, value->note ? format("\n  note: %s", value->note) : "");
}

void seed_gradients(const Call *call) {
    for (const Slot *slot = call->slots; slot < call->slots + call->slot_count; slot++)
        if (slot->seed.argument.name)
            seed(slot, aj_array_grad(slot_array(slot)), &slot->seed);
}

void start_forward_mode(Call *call) {
    if (!call->has_duals)
        return;
    for (Slot *slot = call->slots; slot < call->slots + call->slot_count; slot++) {
        bool seeded = slot->dual.argument.name;
        if (seeded)
            check_differentiable(slot, "given a dual");
        if (seeded && !slot_array(slot))
            box_numbers(slot);
        if (has_real_array(slot) && (seeded || slot->written || aj_array_grad(slot_array(slot))))
            require(aj_array_require_dual(slot_array(slot)));
        if (seeded)
            seed(slot, aj_array_dual(slot_array(slot)), &slot->dual);
    }
    require(aj_set_forward_mode(context(), true));
}

static bool has_seed(const Call *call) {
    for (size_t i = 0; i < call->slot_count; i++)
        if (call->slots[i].seed.argument.name)
            return true;
    return false;
}

Call open_gradient_call(const Options *options, const char *command) {
    if (!options->flags[FLAG_WRT])
        fail(EXIT_USAGE, "'%s' needs --wrt NAME, the parameters to differentiate by", command);
    int64_t budget = integer_flag(options, FLAG_MEMORY, 1);
    Call call = open_call(options);
    aj_tape_set_budget(context(), (uint64_t)budget);
    read_gradient_flags(&call, options);
    find_writes(&call);
    if (!has_seed(&call))
        fail(EXIT_USAGE, "'%s' needs --loss NAME or NAME.grad=VALUE, to say what to differentiate",
             command);
    attach_gradients(&call);
    return call;
}

void differentiate(const Call *call) {
    require(aj_tape_begin(context()));
    launch(call);
    // What the kernel left in a gradient would otherwise count as a seed.
    for (const Slot *slot = call->slots; slot < call->slots + call->slot_count; slot++)
        if (slot->kernel_grad)
            require(aj_array_fill(aj_array_grad(slot_array(slot)), 0));
    seed_gradients(call);
    require_call(call, aj_tape_backward(context()));
}
