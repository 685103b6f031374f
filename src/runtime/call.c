#include "runtime/call.h"

#include <stdlib.h>

#include "runtime/formats.h"
#include "runtime/graph/graph.h"

static uint32_t count_argument_arrays(const Kernel *kernel) {
    uint32_t count = 0;
    while (count < kernel->arrays.count && kernel->arrays.items[count].role <= ARRAY_TANGENT)
        count++;
    return count;
}

static const aj_array *matched_array(const Variant *variant, uint32_t index) {
    const Array *array = &variant->kernel->arrays.items[index];
    if (array->role == ARRAY_ARGUMENT)
        return variant->owner->matched[array->source]->as.array;
    const aj_array *source = matched_array(variant, array->source);
    return array->role == ARRAY_GRADIENT ? source->gradient : source->tangent;
}

static void capture(Call *call) {
    const Kernel *kernel = call->variant->kernel;
    const aj_argument **matched = call->variant->owner->matched;
    for (uint32_t i = 0; i < call->view_count; i++) {
        call->views[i] = matched_array(call->variant, i)->view;
        const Array *primal = &kernel->arrays.items[kernel_primal_array(kernel, i)];
        if (primal->format)
            call->views[i] = view_of_channels(call->views[i], primal->format,
                                              primal->rank - primal->element_rank);
        storage_retain(call->views[i].storage);
    }
    for (uint32_t i = 0; i < kernel->scalars.count; i++) {
        const Scalar *scalar = &kernel->scalars.items[i];
        if (scalar->role != SCALAR_ARGUMENT)
            continue;
        Type given = AJ_NO_TYPE;
        Bits bits = argument_number(matched[scalar->source], scalar->part, &given);
        call->scalars[i] = convert_bits(scalar->type, given, bits);
    }
}

static uint64_t hash_view(const View *view) {
    const Storage *storage = view->storage;
    const void *home = storage->is_borrowed ? storage->loan.address : storage;
    uint64_t parts[] = {(uintptr_t)home, view->offset,
                        hash_bytes(view->shape, view->rank * sizeof(int64_t)),
                        hash_bytes(view->strides, view->rank * sizeof(int64_t))};
    return hash_bytes(parts, sizeof parts);
}

static uint64_t hash_pair(uint64_t first, uint64_t second) {
    uint64_t pair[] = {first, second};
    return hash_bytes(pair, sizeof pair);
}

uint64_t call_hash_arguments(const Call *call) {
    const Kernel *kernel = call->variant->kernel;
    uint64_t hash = 0;
    for (uint32_t i = 0; i < call->view_count; i++)
        if (kernel->arrays.items[i].role == ARRAY_ARGUMENT)
            hash = hash_pair(hash, hash_view(&call->views[i]));
    for (uint32_t i = 0; i < kernel->scalars.count; i++)
        if (kernel->scalars.items[i].role == SCALAR_ARGUMENT)
            hash = hash_pair(hash, call->scalars[i]);
    return hash;
}

uint64_t random_key_of(const aj_context *context, uint64_t launch) {
    uint64_t key[] = {context->seed, launch};
    return hash_bytes(key, sizeof key);
}

void call_publish_key(const Call *call) {
    Variant *variant = call->variant;
    variant->last_key = call->random_key;
    variant->last_arguments = call_hash_arguments(call);
    variant->unmatched_launches = MIN(variant->unmatched_launches + 1, 2);
}

static Device *device_of(const Call *call) { return call->variant->owner->module->context->device; }

// A frame that a graph, or a failed launch on a tape, still holds is left to it.
void call_take_frame(Call *call) {
    Variant *variant = call->variant;
    Device *device = device_of(call);
    if (!variant->frame_size)
        return;
    if (!variant->idle_frame || variant->idle_frame->references > 1) {
        storage_release(variant->idle_frame);
        variant->idle_frame = NULL;
        variant->idle_frame = storage_for_scratch(device, variant->frame_size);
    }
    Buffer frame = {variant->idle_frame->memory, 0};
    require(device->environment, device->kind->zero(device, frame, variant->frame_size));
    call->frame = storage_retain(variant->idle_frame);
}

static void refuse_read_only(const Variant *variant) {
    const aj_kernel *kernel = variant->owner;
    for (uint32_t i = 0; i < kernel->signature->parameters.count; i++) {
        const Parameter *parameter = &kernel->signature->parameters.items[i];
        if (variant->written[i] && kernel->matched[i]->as.array->is_read_only)
            fail(&kernel->module->context->environment, AJ_ERROR_ARGUMENT, parameter->location,
                 "the kernel writes '%s', which is read-only", parameter->description.name);
    }
}

void call_create(Variant *variant, Call **made) {
    aj_module *module = variant->owner->module;
    Device *device = module->context->device;
    refuse_read_only(variant);
    uint32_t views = count_argument_arrays(variant->kernel);
    size_t size =
        sizeof(Call) + views * sizeof(View) + variant->kernel->scalars.count * sizeof(Bits);
    Call *call = variant->idle_call;
    variant->idle_call = NULL;
    if (!call || call->size != size) {
        free(call);
        call = heap_allocate(device->environment, size);
    }
    if (!call)
        unwind(device->environment);
    *call = (Call){.references = 1, .size = size, .variant = variant, .view_count = views};
    call->scalars = (Bits *)(call->views + views);
    module->references++;
    capture(call);
    *made = call;
    call_take_frame(call);
}

void call_drop_frame(Call *call) {
    storage_release(call->frame);
    call->frame = NULL;
}

void call_release(Call *call) {
    if (!call || --call->references)
        return;
    for (uint32_t i = 0; i < call->view_count; i++)
        storage_release(call->views[i].storage);
    storage_release(call->frame);
    Variant *variant = call->variant;
    free(variant->idle_call);
    variant->idle_call = call;
    module_release(variant->owner->module);
}

Buffer call_buffer(const Call *call, uint32_t array) {
    if (array < call->view_count)
        return view_buffer(&call->views[array]);
    return (Buffer){call->frame->memory, call->variant->frame_offsets[array]};
}

Span call_span(const Call *call, uint32_t array) {
    if (array < call->view_count)
        return view_span(&call->views[array]);
    const Array *shared = &call->variant->kernel->arrays.items[array];
    size_t begin = call->variant->frame_offsets[array];
    return (Span){call->frame, begin, begin + (size_t)shared->extents[0] * type_size(shared->type)};
}

bool step_reads_at_exit(const Call *call, const Step *gradient, uint32_t array) {
    const Kernel *kernel = call->variant->kernel;
    uint32_t group = kernel->arrays.items[kernel_primal_array(kernel, array)].group;
    for (; gradient && gradient->task; gradient = gradient->next)
        for (uint32_t i = 0; i < gradient->task->read_at_exit.count; i++)
            if (kernel->arrays.items[gradient->task->read_at_exit.items[i]].group == group)
                return true;
    return false;
}

static bool reads_shared(const Call *call, const Step *gradient, uint32_t array, bool at_exit) {
    return array >= call->view_count && step_reads_at_exit(call, gradient, array) == at_exit;
}

bool step_reads_frame(const Call *call, const Step *gradient, bool at_exit) {
    for (uint32_t i = 0; i < gradient->uses.count; i++)
        if (reads_shared(call, gradient, gradient->uses.items[i], at_exit))
            return true;
    return false;
}

void call_restore_frame(const Call *call, const Step *gradient, Buffer copy, bool at_exit) {
    Device *device = device_of(call);
    for (uint32_t i = 0; i < gradient->uses.count; i++) {
        uint32_t array = gradient->uses.items[i];
        if (!reads_shared(call, gradient, array, at_exit))
            continue;
        Span span = call_span(call, array);
        require(device->environment,
                device->kind->copy(device, call_buffer(call, array),
                                   (Buffer){copy.memory, copy.offset + span.begin},
                                   span.end - span.begin));
    }
}

void call_move(const Call *call, Moves moves) {
    Device *device = device_of(call);
    for (uint32_t i = 0; i < moves.count; i++) {
        Move move = moves.items[i];
        Span span = call_span(call, move.target);
        Buffer target = call_buffer(call, move.target);
        size_t size = span.end - span.begin;
        require(device->environment,
                move.source == NO_ARRAY
                    ? device->kind->zero(device, target, size)
                    : device->kind->copy(device, target, call_buffer(call, move.source), size));
    }
}

static int64_t extent_of(void *data, uint32_t array, uint32_t axis) {
    return ((const Call *)data)->views[array].shape[axis];
}

static Bits load_from(void *data, uint32_t array, const int64_t *indices) {
    const Call *call = data;
    const Array *declared = &call->variant->kernel->arrays.items[array];
    Buffer buffer = call_buffer(call, array);
    size_t size = type_size(declared->type);
    for (uint32_t axis = 0; axis < declared->rank; axis++) {
        int64_t stride = array < call->view_count ? call->views[array].strides[axis] : 1;
        buffer.offset += (size_t)(indices[axis] * stride) * size;
    }
    Device *device = device_of(call);
    Bits bits = 0;
    require(device->environment, device->kind->read(device, buffer, &bits, size));
    if (device->graph)
        graph_add_premise(device->graph, call, array, buffer, bits);
    return declared->type == AJ_U1 ? bits != 0 : load_bits(declared->type, &bits);
}

// No host could check a premise in an engine's command buffer, so there a graph has none.
uint64_t call_evaluate(const Call *call, Footprint *footprint) {
    const Device *device = device_of(call);
    bool may_load = !device->graph || !device->engine;
    return footprint_evaluate(footprint, &(LaunchFacts){call->scalars, extent_of,
                                                        may_load ? load_from : NULL, (void *)call});
}
