#include "ir/build.h"

Builder builder_for(Function *function) { return (Builder){function, &function->body, NULL}; }

static Values keep_values(Arena *arena, Values values) {
    Value *items = arena_copy(arena, values.items, values.count * sizeof(Value));
    return (Values){items, values.count, values.count};
}

static Value define(Function *function, Instruction instruction) {
    PUSH(function->arena, &function->values,
         arena_copy(function->arena, &instruction, sizeof instruction));
    return function->values.count - 1;
}

static Type type_of(const Builder *builder, Value value) {
    return ir_type(builder->function, value);
}

Value ir_leaf(Builder *builder, Instruction leaf) {
    Function *function = builder->function;
    uint64_t key[] = {(uint64_t)leaf.op << 8 | leaf.type, leaf.bits};
    Word *known = map_insert(function->arena, &function->leaves, key, sizeof key);
    if (!known->number)
        known->number =
            define(function, (Instruction){.op = leaf.op, .type = leaf.type, .bits = leaf.bits});
    return (Value)known->number;
}

Value ir_constant(Builder *builder, Type type, Bits bits) {
    return ir_leaf(builder, (Instruction){.op = OP_CONSTANT, .type = type, .bits = bits});
}

Value ir_integer(Builder *builder, Type type, int64_t number) {
    return ir_constant(builder, type, convert_bits(type, AJ_I64, (Bits)number));
}

Value ir_float(Builder *builder, Type type, double number) {
    return ir_constant(builder, type, convert_bits(type, AJ_F64, bits_of_float(AJ_F64, number)));
}

Value ir_boolean(Builder *builder, bool truth) { return ir_constant(builder, AJ_U1, truth); }

Value ir_scalar(Builder *builder, uint32_t scalar) {
    Type type = builder->function->kernel->scalars.items[scalar].type;
    return ir_leaf(builder, (Instruction){.op = OP_SCALAR, .type = type, .bits = scalar});
}

Value ir_array(Builder *builder, uint32_t array) {
    Type type = builder->function->kernel->arrays.items[array].type;
    return ir_leaf(builder, (Instruction){.op = OP_ARRAY, .type = type, .bits = array});
}

Value ir_forever(Builder *builder) {
    return ir_leaf(builder, (Instruction){.op = OP_FOREVER, .type = AJ_I32});
}

Value ir_hidden_scalar(Builder *builder, ScalarRole role, uint32_t part, Type type) {
    static const char *const names[] = {
        [SCALAR_RANDOM] = "random", [SCALAR_TRIPS] = "trips", [SCALAR_CAPACITY] = "capacity",
        [SCALAR_LANES] = "lanes",   [SCALAR_BATCH] = "batch", [SCALAR_RETRY] = "retry"};
    Kernel *kernel = builder->function->kernel;
    for (uint32_t i = 0; i < kernel->scalars.count; i++) {
        const Scalar *scalar = &kernel->scalars.items[i];
        if (scalar->role == role && scalar->part == part && scalar->type == type)
            return ir_scalar(builder, i);
    }
    const char *name = arena_format(kernel->arena, ".%s.%u.%s", names[role], part, type_name(type));
    return ir_scalar(builder, kernel_add_scalar(kernel, (Scalar){name, role, 0, part, type}));
}

Value ir_hidden_array(Builder *builder, ArrayRole role) {
    static const char *const names[] = {[ARRAY_STATUS] = ".status",
                                        [ARRAY_LOG] = ".log",
                                        [ARRAY_SAVED] = ".saved",
                                        [ARRAY_PENDING] = ".pending"};
    Kernel *kernel = builder->function->kernel;
    for (uint32_t i = 0; i < kernel->arrays.count; i++)
        if (kernel->arrays.items[i].role == role)
            return ir_array(builder, i);
    Array array = {.name = names[role],
                   .role = role,
                   .type = AJ_U32,
                   .rank = 1,
                   .extents = {AJ_ANY},
                   .contiguous = true,
                   .large = role == ARRAY_SAVED};
    return ir_array(builder, kernel_add_array(kernel, array));
}

Value ir_extent(Builder *builder, uint32_t array, uint32_t axis) {
    const Array *arrays = builder->function->kernel->arrays.items;
    array = kernel_primal_array(builder->function->kernel, array);
    Type type = arrays[array].large ? AJ_I64 : AJ_I32;
    if (arrays[array].extents[axis] != AJ_ANY)
        return ir_integer(builder, type, arrays[array].extents[axis]);
    return ir_leaf(builder,
                   (Instruction){.op = OP_EXTENT, .type = type, .index = array, .axis = axis});
}

Value ir_append(Builder *builder, Instruction instruction) {
    Function *function = builder->function;
    instruction.operands = keep_values(function->arena, instruction.operands);
    instruction.region = builder->region;
    instruction.location = builder->location;
    Value value = define(function, instruction);
    PUSH(function->arena, &builder->region->body, value);
    return value;
}

Value ir_emit(Builder *builder, Op op, Type type, uint32_t index, Values operands) {
    return ir_append(builder,
                     (Instruction){.op = op, .type = type, .operands = operands, .index = index});
}

Value ir_apply(Builder *builder, Op op, Values operands) {
    Type type = op_table[op].form == FORM_COMPARE ? AJ_U1 : type_of(builder, LAST(operands));
    return ir_emit(builder, op, type, 0, operands);
}

Value ir_unary(Builder *builder, Op op, Value a) { return ir_apply(builder, op, VALUES(a)); }

Value ir_binary(Builder *builder, Op op, Value a, Value b) {
    return ir_apply(builder, op, VALUES(a, b));
}

Value ir_select(Builder *builder, Value condition, Value a, Value b) {
    return ir_apply(builder, OP_SELECT, VALUES(condition, a, b));
}

Value ir_with(Builder *builder, Op op, Value a, int64_t number) {
    return ir_binary(builder, op, a, ir_integer(builder, type_of(builder, a), number));
}

static Value convert(Builder *builder, Op op, Type type, Value a) {
    if (type_of(builder, a) == type)
        return a;
    return ir_emit(builder, op, type, 0, VALUES(a));
}

Value ir_cast(Builder *builder, Type type, Value a) { return convert(builder, OP_CAST, type, a); }

Value ir_bitcast(Builder *builder, Type type, Value a) {
    return convert(builder, OP_BITCAST, type, a);
}

Value ir_unknown(Builder *builder, Type type) {
    return ir_cast(builder, type, ir_emit(builder, OP_RANDOM, AJ_U64, 0, NO_VALUES));
}

Value ir_local(Builder *builder, Type type, uint32_t count) {
    return ir_emit(builder, OP_LOCAL, type, count, NO_VALUES);
}

Value ir_memory_op(Builder *builder, Op op, Access access) {
    Value operands[AJ_MAX_RANK + 3] = {access.memory};
    uint32_t count = 1;
    for (uint32_t i = 0; i < access.indices.count; i++)
        operands[count++] = access.indices.items[i];
    if (op == OP_ATOMIC_CAS)
        operands[count++] = access.expected;
    if (op != OP_LOAD)
        operands[count++] = access.value;
    Type type = op == OP_STORE ? AJ_NO_TYPE : type_of(builder, access.memory);
    return ir_emit(builder, op, type, 0, (Values){operands, count, 0});
}

Value ir_load(Builder *builder, Value memory, Values indices) {
    return ir_memory_op(builder, OP_LOAD, (Access){.memory = memory, .indices = indices});
}

void ir_store(Builder *builder, Value memory, Values indices, Value value) {
    ir_memory_op(builder, OP_STORE, (Access){.memory = memory, .indices = indices, .value = value});
}

Value ir_get(Builder *builder, Value local) {
    Value first = ir_integer(builder, AJ_I32, 0);
    return ir_load(builder, local, VALUES(first));
}

void ir_set(Builder *builder, Value local, Value value) {
    Value first = ir_integer(builder, AJ_I32, 0);
    ir_store(builder, local, VALUES(first), value);
}

Values values_join(Arena *arena, Values first, Values second) {
    Values joined = {NEW_ARRAY(arena, Value, first.count + second.count), 0,
                     first.count + second.count};
    for (uint32_t i = 0; i < joined.capacity; i++)
        joined.items[joined.count++] =
            i < first.count ? first.items[i] : second.items[i - first.count];
    return joined;
}

void ir_message(Builder *builder, uint32_t message, Value condition, Values values) {
    Values operands = values_join(builder->function->arena, VALUES(condition), values);
    ir_emit(builder, OP_MESSAGE, AJ_NO_TYPE, message, operands);
}

Value ir_argument(Builder *builder, Type type) {
    Region *region = builder->region;
    Value value = define(builder->function, (Instruction){.op = OP_ARGUMENT,
                                                          .type = type,
                                                          .region = region,
                                                          .location = builder->location,
                                                          .index = region->arguments.count});
    PUSH(builder->function->arena, &region->arguments, value);
    return value;
}

void ir_begin(Builder *builder, Op op, Values operands) {
    Control *control = NEW(builder->function->arena, Control);
    Value owner =
        ir_append(builder, (Instruction){.op = op, .operands = operands, .control = control});
    for (uint32_t i = 0; i < COUNT_OF(control->regions); i++)
        control->regions[i] = (Region){.parent = builder->region, .owner = owner};
    builder->region = &control->regions[0];
    for (uint32_t i = 0; op != OP_IF && i < operands.count; i++)
        if (op != OP_LOOP || i != LOOP_GO)
            ir_argument(builder, type_of(builder, operands.items[i]));
}

void ir_begin_if(Builder *builder, Value condition) { ir_begin(builder, OP_IF, VALUES(condition)); }

void ir_begin_else(Builder *builder, Values then_yields) {
    ir_return(builder, then_yields);
    builder->region = &ir_at(builder->function, builder->region->owner)->control->regions[1];
}

void ir_begin_loop(Builder *builder, Value trips, Value go, Values initial) {
    ir_begin(builder, OP_LOOP, values_join(builder->function->arena, VALUES(trips, go), initial));
}

void ir_begin_parallel(Builder *builder, Values trips) { ir_begin(builder, OP_PARALLEL, trips); }

Values ir_end(Builder *builder, Values yields) {
    Function *function = builder->function;
    Value owner = builder->region->owner;
    const Instruction *control = ir_at(function, owner);
    Values *results = &control->control->results;
    ir_return(builder, yields);
    builder->region = builder->region->parent;
    for (uint32_t i = control->op == OP_LOOP; i < yields.count; i++) {
        Value result = define(function, (Instruction){.op = OP_RESULT,
                                                      .type = type_of(builder, yields.items[i]),
                                                      .region = builder->region,
                                                      .location = control->location,
                                                      .index = results->count,
                                                      .owner = owner});
        PUSH(function->arena, results, result);
    }
    return *results;
}

void ir_return(Builder *builder, Values yields) {
    builder->region->yields = keep_values(builder->function->arena, yields);
}
