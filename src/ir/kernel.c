#include "ir/kernel.h"

Kernel *kernel_create(Arena *arena, const char *name) {
    Kernel *kernel = NEW(arena, Kernel);
    kernel->arena = arena;
    kernel->name = name;
    return kernel;
}

uint32_t kernel_add_array(Kernel *kernel, Array array) {
    array.gradient = array.tangent = NO_ARRAY;
    array.group = kernel->arrays.count;
    PUSH(kernel->arena, &kernel->arrays, array);
    return array.group;
}

uint32_t kernel_add_scalar(Kernel *kernel, Scalar scalar) {
    PUSH(kernel->arena, &kernel->scalars, scalar);
    return kernel->scalars.count - 1;
}

uint32_t kernel_add_message(Kernel *kernel, Message message) {
    PUSH(kernel->arena, &kernel->messages, message);
    return kernel->messages.count - 1;
}

uint32_t kernel_add_notice(Kernel *kernel, MessageKind kind, const Location *location,
                           const char *text) {
    Message message = {.kind = kind, .location = location};
    PUSH(kernel->arena, &message.pieces, (Piece){.text = text});
    return kernel_add_message(kernel, message);
}

static uint32_t add_derivative(Kernel *kernel, uint32_t array, ArrayRole role, const char *suffix) {
    Array derivative = kernel->arrays.items[array];
    derivative.name = arena_format(kernel->arena, "%s.%s", derivative.name, suffix);
    derivative.role = role;
    derivative.source = array;
    derivative.type = derivative.format ? AJ_F32 : gradient_type(derivative.type);
    derivative.format = NO_FORMAT;
    return kernel_add_array(kernel, derivative);
}

uint32_t kernel_add_gradient(Kernel *kernel, uint32_t array) {
    if (kernel->arrays.items[array].gradient == NO_ARRAY) {
        uint32_t gradient = add_derivative(kernel, array, ARRAY_GRADIENT, "grad");
        kernel->arrays.items[array].gradient = gradient;
    }
    return kernel->arrays.items[array].gradient;
}

uint32_t kernel_add_tangent(Kernel *kernel, uint32_t array) {
    if (kernel->arrays.items[array].tangent == NO_ARRAY) {
        uint32_t tangent = add_derivative(kernel, array, ARRAY_TANGENT, "dual");
        kernel->arrays.items[array].tangent = tangent;
    }
    return kernel->arrays.items[array].tangent;
}

uint32_t kernel_primal_array(const Kernel *kernel, uint32_t array) {
    const Array *arrays = kernel->arrays.items;
    while (arrays[array].role == ARRAY_GRADIENT || arrays[array].role == ARRAY_TANGENT)
        array = arrays[array].source;
    return array;
}

uint64_t array_most_elements(const Kernel *kernel, const Array *array) {
    const Array *values =
        &kernel->arrays
             .items[kernel_primal_array(kernel, (uint32_t)(array - kernel->arrays.items))];
    if (!array->contiguous || array->format)
        return UINT64_MAX;
    uint64_t count = 1;
    for (uint32_t axis = 0; axis < array->rank; axis++) {
        if (array->extents[axis] == AJ_ANY)
            return values->size_class ? values->size_class : UINT64_MAX;
        count *= (uint64_t)array->extents[axis];
    }
    return count;
}

Modes array_modes(const Array *array) {
    if (array->role == ARRAY_SHARED)
        return REVERSE_MODE | FORWARD_MODE;
    return (array->gradient != NO_ARRAY ? REVERSE_MODE : 0) |
           (array->tangent != NO_ARRAY ? FORWARD_MODE : 0);
}

bool array_holds_gradients(const Kernel *kernel, const Array *array) {
    if (array->role == ARRAY_TANGENT)
        array = &kernel->arrays.items[array->source];
    return array->role == ARRAY_GRADIENT;
}

const Array *ir_array_of(const Function *function, Value memory) {
    const Instruction *leaf = ir_at(function, memory);
    return leaf->op == OP_ARRAY ? &function->kernel->arrays.items[leaf->index] : NULL;
}

const Array *ir_array_accessed(const Function *function, Value value) {
    bool is_access = op_is(ir_op(function, value), READS | WRITES);
    return is_access ? ir_array_of(function, ir_operand(function, value, 0)) : NULL;
}

TexelFormat ir_format_of(const Function *function, Value memory) {
    const Array *array = ir_array_of(function, memory);
    return array ? array->format : NO_FORMAT;
}

TexelFormat ir_format_accessed(const Function *function, Value value) {
    const Array *array = ir_array_accessed(function, value);
    return array ? array->format : NO_FORMAT;
}

bool kernel_has_formats(const Kernel *kernel) {
    for (uint32_t i = 0; i < kernel->arrays.count; i++)
        if (kernel->arrays.items[i].format)
            return true;
    return false;
}

// No format has raw codes of these types.
bool ir_is_texel_buffer(const Function *function, Value memory) {
    return ir_format_of(function, memory) &&
           type_in(ir_type(function, memory), TYPE_BIT(AJ_F32) | TYPE_BIT(AJ_I32));
}

Value ir_memory_group(const Function *function, Value memory) {
    const Array *array = ir_array_of(function, memory);
    if (!array)
        return memory;
    Word *first =
        map_insert(function->arena, (Map *)&function->groups, &array->group, sizeof array->group);
    if (!first->number)
        first->number = memory;
    return (Value)first->number;
}

Value ir_group_accessed(const Function *function, Value access) {
    return ir_memory_group(function, ir_operand(function, access, 0));
}

void task_list_inputs(Task *task) {
    const Function *body = task->body;
    const uint32_t *uses = ir_count_uses(body);
    task->inputs = task->buffers = NO_VALUES;
    for (Value value = 1; value < body->values.count; value++) {
        Op op = ir_op(body, value);
        if (uses[value] && op == OP_ARRAY)
            PUSH(body->arena, &task->buffers, value);
        if (uses[value] && (op == OP_SCALAR || op == OP_EXTENT || op == OP_STRIDE))
            PUSH(body->arena, &task->inputs, value);
    }
}

bool task_prints(const Task *task) {
    for (uint32_t i = 0; i < task->buffers.count; i++)
        if (ir_array_of(task->body, task->buffers.items[i])->role == ARRAY_LOG)
            return true;
    return false;
}

uint64_t task_likely_trips(const Task *task, uint32_t axis) {
    const Instruction *trips =
        task->shape ? ir_at(task->shape, task->shape->body.yields.items[axis]) : NULL;
    return trips && trips->op == OP_CONSTANT ? trips->bits : UINT64_MAX;
}

bool task_draws(const Task *task) {
    for (uint32_t i = 0; i < task->inputs.count; i++) {
        const Instruction *input = ir_at(task->body, task->inputs.items[i]);
        if (input->op == OP_SCALAR &&
            task->body->kernel->scalars.items[input->index].role == SCALAR_RANDOM)
            return true;
    }
    return false;
}
