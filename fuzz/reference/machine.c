// Control flow and arithmetic. A parallel loop runs in order.

#include "machine.h"

#include <string.h>

#include "analysis/shapes.h"

enum { MOST_WORK = 1 << 21 }; // elements computed, and terms of products

void give_up(const Machine *machine, aj_status status, const char *reason) {
    fail(machine->arena->environment, status, machine->at->location, "%s", reason);
}

void resize_tile(Machine *machine, Tile *tile, TileShape shape) {
    tile->shape = shape;
    if ((machine->work += tile_count(shape)) > MOST_WORK)
        give_up(machine, CASE_IS_UNDECIDED, "the kernel runs for too long");
    if (tile_count(shape) > tile->capacity) {
        tile->capacity = tile_count(shape);
        tile->items = NEW_ARRAY(machine->arena, Number, tile->capacity);
    }
}

void assign_tile(Machine *machine, Tile *to, const Tile *from) {
    resize_tile(machine, to, from->shape);
    memmove(to->items, from->items, tile_count(from->shape) * sizeof(Number));
}

static void set_scalar(Machine *machine, Value value, Number number) {
    assign_tile(machine, &machine->values[value], &(Tile){TILE_SHAPE(1, 1), &number, 1});
}

static void set_integer(Machine *machine, Value value, int64_t integer) {
    Type type = ir_type(machine->function, value);
    set_scalar(machine, value, exact_number(type, bits_of_integer(type, integer)));
}

Number compute(Machine *machine, Op op, Type result, Type type, const Number *operands) {
    Number number = apply_op(machine->leeway, op, result, type, operands);
    trace_op(&machine->trace, op, result, type, operands, &number);
    return number;
}

Number convert_number(Machine *machine, Type to, Type from, Number number) {
    return to == from ? number : compute(machine, OP_CAST, to, from, &number);
}

int64_t decided_integer(const Machine *machine, Type type, Number number, const char *what) {
    if (!is_exact(number))
        give_up(machine, CASE_IS_UNDECIDED,
                arena_format(machine->arena, "%s depends on how a device rounds", what));
    return integer_of_bits(type, bits_of_rank(type, number.low));
}

// Trips are read as unsigned.
static uint64_t decided(const Machine *machine, Value value, const char *what) {
    Type type = ir_type(machine->function, value);
    if (ir_op(machine->function, value) == OP_FOREVER)
        return UINT64_MAX;
    return bits_of_integer(type,
                           decided_integer(machine, type, machine->values[value].items[0], what));
}

static void run_region(Machine *machine, const Region *region);

// Assigns all of `to` from the end of `from`.
static void assign(Machine *machine, Values to, Values from) {
    for (uint32_t i = 0; i < to.count; i++)
        assign_tile(machine, &machine->values[to.items[i]],
                    &machine->values[from.items[from.count - to.count + i]]);
}

static void run_loop(Machine *machine, const Instruction *loop) {
    const Region *body = &loop->control->regions[0];
    Values results = loop->control->results;
    uint64_t trips = decided(machine, loop->operands.items[LOOP_TRIPS], "a loop");
    Value go = loop->operands.items[LOOP_GO];
    assign(machine, results, loop->operands);
    for (uint64_t counter = 0; counter < trips && decided(machine, go, "a loop"); counter++) {
        set_integer(machine, body->arguments.items[0], (int64_t)counter);
        assign(machine, (Values){body->arguments.items + 1, results.count, 0}, results);
        run_region(machine, body);
        go = body->yields.items[0];
        assign(machine, results, body->yields);
    }
}

static void run_axis(Machine *machine, const Instruction *loop, uint32_t axis) {
    const Region *body = &loop->control->regions[0];
    if (axis == loop->operands.count) {
        machine->iteration++;
        run_region(machine, body);
        return;
    }
    uint64_t trips = decided(machine, loop->operands.items[axis], "a loop");
    for (uint64_t counter = 0; counter < trips; counter++) {
        set_integer(machine, body->arguments.items[axis], (int64_t)counter);
        run_axis(machine, loop, axis + 1);
    }
}

static void run_control(Machine *machine, const Instruction *instruction) {
    if (instruction->op == OP_LOOP) {
        run_loop(machine, instruction);
    } else if (instruction->op == OP_PARALLEL) {
        machine->loop = ++machine->loops;
        run_axis(machine, instruction, 0);
        machine->loop = 0;
    } else {
        bool is_true = decided(machine, instruction->operands.items[0], "a branch");
        const Region *arm = &instruction->control->regions[!is_true];
        run_region(machine, arm);
        assign(machine, instruction->control->results, arm->yields);
    }
}

static void run_message(Machine *machine, const Instruction *message) {
    if (machine->function->kernel->messages.items[message->index].kind != MESSAGE_PRINT ||
        !decided(machine, message->operands.items[0], "a branch"))
        return;
    for (uint32_t i = 1; i < message->operands.count; i++)
        machine->expectation->prints_exactly &=
            is_exact(machine->values[message->operands.items[i]].items[0]);
}

static void run_pure(Machine *machine, Value value) {
    const Instruction *instruction = ir_at(machine->function, value);
    Values operands = instruction->operands;
    Type type = ir_type(machine->function, LAST(operands));
    TileShape shape = TILE_SHAPE(1, 1);
    for (uint32_t i = 0; i < operands.count; i++)
        shape = tile_join(shape, machine->values[operands.items[i]].shape);
    Tile *result = &machine->values[value];
    resize_tile(machine, result, shape);
    for (uint32_t k = 0, columns = shape.extents[COLUMNS]; k < tile_count(shape); k++) {
        Number numbers[3] = {0};
        for (uint32_t i = 0; i < operands.count; i++)
            numbers[i] = element_at(&machine->values[operands.items[i]], k / columns, k % columns);
        result->items[k] = compute(machine, instruction->op, instruction->type, type, numbers);
    }
}

// The type by which the op's row of the table counts it.
static Type subject_type(const Function *function, const Instruction *instruction) {
    Form form = op_table[instruction->op].form;
    if (form == FORM_COMPARE || form == FORM_STORE || form == FORM_PRODUCT)
        return ir_type(function, instruction->operands.items[0]);
    return instruction->type;
}

// A variable has the shape of all that it may hold. A derivative is summed over that only after
// the ops that read it, so terms that cancel there have been rounded first.
static void broadcast_to_shape(Machine *machine, Value value) {
    Tile *tile = &machine->values[value];
    TileShape shape = tile_join(tile->shape, machine->shapes[value]);
    if (tile_count(shape) == tile_count(tile->shape))
        return;
    Tile narrow = *tile;
    *tile = (Tile){0};
    resize_tile(machine, tile, shape);
    for (uint32_t k = 0, columns = shape.extents[COLUMNS]; k < tile_count(shape); k++)
        tile->items[k] = element_at(&narrow, k / columns, k % columns);
}

static void run_instruction(Machine *machine, Value value) {
    const Instruction *instruction = machine->at = ir_at(machine->function, value);
    Op op = instruction->op;
    machine->expectation->reached[op] |= TYPE_BIT(subject_type(machine->function, instruction));
    if (op_region_count(op))
        run_control(machine, instruction);
    else if (op == OP_LOCAL)
        run_local(machine, value);
    else if (op_is(op, READS | WRITES))
        run_access(machine, value);
    else if (op_is(op, TILED))
        run_tiled(machine, value);
    else if (op == OP_MESSAGE)
        run_message(machine, instruction);
    else if (op == OP_RANDOM)
        set_scalar(machine, value, (Number){.knowledge = DRAWN});
    else if (op == OP_AHEAD)
        assign(machine, VALUES(value), instruction->operands);
    else if (op_is(op, PURE) && op != OP_ATTACH && op != OP_ATTACH_NEXT && op != OP_CAUTION &&
             op_table[op].form != FORM_TERNARY)
        run_pure(machine, value);
    else
        give_up(machine, CASE_IS_UNDECIDED, "the reference has no meaning for this function");
}

static void run_region(Machine *machine, const Region *region) {
    for (uint32_t i = 0; i < region->body.count; i++) {
        Value value = region->body.items[i];
        run_instruction(machine, value);
        if (ir_op(machine->function, value) == OP_LOAD)
            broadcast_to_shape(machine, value);
    }
}

// ---- Arguments and results

static Cell *load_block(Machine *machine, const Block *block) {
    Cell *cells = NEW_ARRAY(machine->arena, Cell, value_count(block));
    machine->expectation->blocks[block->position].first_node = machine->trace.last_node + 1;
    for (uint32_t i = 0; i < value_count(block); i++) {
        cells[i].number = exact_number(block->type, block_value(block, block->data, i));
        cells[i].number.node = block->has_derivative ? ++machine->trace.last_node : 0;
    }
    return cells;
}

static Place place_of(const Case *subject, const Array *array, Cell *const *blocks) {
    const Argument *argument = &subject->arguments.items[array->source];
    const Block *block = argument->block;
    Place place = {.cells = blocks[block->position],
                   .window = argument->window,
                   .type = block->type,
                   .format = array->format,
                   .is_constant = !block->has_derivative};
    Window *window = &place.window;
    if (block->channels > 1) {
        window->offset *= block->channels;
        for (int axis = 0; axis < window->rank; axis++)
            window->strides[axis] *= block->channels;
        window->shape[window->rank] = block->channels;
        window->strides[window->rank++] = 1;
    }
    return place;
}

static void bind_leaves(Machine *machine, const Case *subject, Cell *const *blocks) {
    const Kernel *kernel = machine->function->kernel;
    for (Value value = 1; value < machine->function->values.count; value++) {
        const Instruction *leaf = machine->at = ir_at(machine->function, value);
        if (leaf->op == OP_CONSTANT || leaf->op == OP_SCALAR) {
            Bits bits =
                leaf->op == OP_CONSTANT
                    ? leaf->bits
                    : subject->arguments.items[kernel->scalars.items[leaf->index].source].bits;
            set_scalar(machine, value, exact_number(leaf->type, bits));
        } else if (leaf->op == OP_ARRAY || leaf->op == OP_EXTENT) {
            Place *place = &machine->places[value];
            *place = place_of(subject, &kernel->arrays.items[leaf->index], blocks);
            if (leaf->op == OP_EXTENT)
                set_integer(machine, value, place->window.shape[leaf->axis]);
        }
    }
}

// The node of a value on entry, or on exit.
static uint32_t node_of(const Machine *machine, const Block *block, uint32_t position,
                        bool on_exit) {
    const Expected *expected = &machine->expectation->blocks[block->position];
    return on_exit ? expected->values[position].node : expected->first_node + position;
}

static void differentiate(Machine *machine, const Case *subject, Modes mode) {
    Derivative *derivatives = NEW_ARRAY(machine->arena, Derivative, machine->trace.last_node + 1);
    bool is_forward = mode == FORWARD_MODE;
    for (uint32_t i = 0; i < subject->blocks.count; i++) {
        const Block *block = subject->blocks.items[i];
        for (uint32_t k = 0; block->has_derivative && k < value_count(block); k++)
            seed_derivative(derivatives, node_of(machine, block, k, !is_forward), block->seeds[k],
                            derivative_type(block));
    }
    sweep_trace(&machine->trace, derivatives, mode);
    for (uint32_t i = 0; i < subject->blocks.count; i++) {
        const Block *block = subject->blocks.items[i];
        Expected *expected = &machine->expectation->blocks[i];
        if (!block->has_derivative)
            continue;
        Ball *balls = NEW_ARRAY(machine->arena, Ball, value_count(block));
        for (uint32_t k = 0; k < value_count(block); k++)
            balls[k] = derivative_at(derivatives, node_of(machine, block, k, is_forward));
        *(is_forward ? &expected->duals : &expected->gradients) = balls;
    }
}

Expectation *run_reference(Arena *arena, const Case *subject, Leeway leeway) {
    const Function *function = subject->staged;
    Expectation *expectation = NEW(arena, Expectation);
    expectation->blocks = NEW_ARRAY(arena, Expected, subject->blocks.count);
    expectation->prints_exactly = true;
    Machine machine = {arena,
                       function,
                       leeway,
                       expectation,
                       {.arena = arena},
                       NEW_ARRAY(arena, Tile, function->values.count),
                       NEW_ARRAY(arena, Place, function->values.count),
                       .uses = ir_count_uses(function),
                       .shapes = find_shapes(function)};
    Cell **blocks = NEW_ARRAY(arena, Cell *, subject->blocks.count);
    for (uint32_t i = 0; i < subject->blocks.count; i++)
        blocks[i] = load_block(&machine, subject->blocks.items[i]);
    bind_leaves(&machine, subject, blocks);
    for (uint32_t i = 0; i < subject->launches; i++)
        run_region(&machine, &function->body);

    for (uint32_t i = 0; i < subject->blocks.count; i++) {
        uint32_t count = value_count(subject->blocks.items[i]);
        expectation->blocks[i].values = NEW_ARRAY(arena, Number, count);
        for (uint32_t k = 0; k < count; k++)
            expectation->blocks[i].values[k] = blocks[i][k].number;
    }
    differentiate(&machine, subject, REVERSE_MODE);
    differentiate(&machine, subject, FORWARD_MODE);
    return expectation;
}
