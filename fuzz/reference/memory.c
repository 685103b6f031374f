// Loads, stores and atomics, and the proof that no two iterations race.

#include "machine.h"

#include <math.h>
#include <string.h>

void run_local(Machine *machine, Value value) {
    const Instruction *local = ir_at(machine->function, value);
    Place *place = &machine->places[value];
    if (!place->cells)
        *place = (Place){NEW_ARRAY(machine->arena, Cell, local->index),
                         {0, 1, {local->index}, {1}},
                         .type = local->type};
    memset(place->cells, 0, local->index * sizeof(Cell));
    for (uint32_t i = 0; i < local->index; i++)
        place->cells[i].number = exact_number(local->type, 0);
    place->is_private = machine->loop;
    place->holds_tile = false;
}

// One access to one cell.
typedef struct Visit {
    Op op;
    const Place *place;
    Cell *cell;
    uint32_t channel; // of a packed format
    Type type;        // as the kernel sees it
    Number expected, operand;
    bool reads; // its result is used, and depends on the order of iterations if others update too
} Visit;

// A cell may be shared by loads, or by atomics of one kind whose order does not matter.
static void watch_for_races(Machine *machine, const Visit *visit) {
    Cell *cell = visit->cell;
    if (!machine->loop)
        return;
    if (cell->loop != machine->loop)
        *cell = (Cell){cell->number, machine->loop, machine->iteration,
                       .last_write = cell->last_write, .terms = cell->terms};
    Op op = visit->op;
    bool commutes = atomic_arithmetic(op) != OP_COUNT && (!cell->update || cell->update == op) &&
                    (!visit->place->format || op == OP_ATOMIC_MIN || op == OP_ATOMIC_MAX);
    bool adds_again = op == OP_ATOMIC_ADD && cell->update == op; // see `accumulate`
    cell->is_shared |= cell->iteration != machine->iteration;
    cell->is_read |= visit->reads;
    cell->is_written |= op != OP_LOAD && !commutes;
    cell->update = commutes ? op : cell->update;
    if (cell->is_shared && (cell->is_written || (cell->is_read && cell->update)))
        give_up(machine, CASE_IS_UNDEFINED, "iterations race for this cell");
    if ((cell->is_shared || adds_again) && cell->update && type_in(visit->place->type, FLOATS))
        machine->expectation->depends_on_order = true;
}

// ---- Atomics

// A device may keep totals, so even one iteration's sums come in any order.
static Number accumulate(Machine *machine, Cell *cell, Type type, Number operand) {
    if (!cell->terms) {
        cell->terms = NEW(machine->arena, Terms);
        *cell->terms = as_terms(type, cell->number);
    }
    Terms term = as_terms(type, operand);
    add_terms(cell->terms, &term);
    if (operand.terms)
        add_terms(cell->terms,
                  &(Terms){0, 0, operand.terms->mass, operand.terms->grain, operand.terms->count});
    Number sum = sum_of_terms(type, cell->terms);
    trace_op(&machine->trace, OP_ADD, type, type, (Number[]){cell->number, operand}, &sum);
    return sum;
}

static double octaves(Type type, Number number) {
    double low = real_of_rank(type, number.low), high = real_of_rank(type, number.high);
    if (is_exact(number) && (low == 0 || !isfinite(low)))
        return 0;
    return low * high > 0 ? fmax(fabs(log2(fabs(low))), fabs(log2(fabs(high)))) : INFINITY;
}

// In another order each step rounds otherwise, and may leave the type's range.
static Number multiply(Machine *machine, Cell *cell, Type type, Number operand) {
    Number product = compute(machine, OP_MUL, type, type, (Number[]){cell->number, operand});
    if (!cell->terms) {
        cell->terms = NEW(machine->arena, Terms);
        cell->terms->mass = octaves(type, cell->number);
    }
    cell->terms->mass += octaves(type, operand);
    if (!cell->terms->count++)
        return product;
    if (!(cell->terms->mass < -log2(least_normal(type))))
        product.knowledge = UNKNOWN;
    return octaves(type, product) ? widened(type, product, 4) : product;
}

// At a tie, any of those that offered the value may take the derivative.
static Number compete(Machine *machine, Op op, Type type, const Number *operands) {
    Number tie = apply_op(machine->leeway, OP_EQ, AJ_U1, type, operands);
    if (!type_in(type, FLOATS) || (is_exact(tie) && !tie.low))
        return compute(machine, op, type, type, operands);
    Number winner = with_either_zero(apply_op(machine->leeway, op, type, type, operands));
    trace_edge(&machine->trace, &winner, operands[0], DOUBTFUL_SLOPE, type);
    trace_edge(&machine->trace, &winner, operands[1], DOUBTFUL_SLOPE, type);
    return winner;
}

static Number updated(Machine *machine, const Visit *visit, Type type, Number old, Number operand) {
    Op op = atomic_arithmetic(visit->op);
    if (visit->op == OP_ATOMIC_CAS) {
        Type bits = type == AJ_U1 ? type : integer_type(type_width(type), false);
        Number patterns[] = {compute(machine, OP_BITCAST, bits, type, &old),
                             compute(machine, OP_BITCAST, bits, type, &visit->expected)};
        Number matches = compute(machine, OP_EQ, AJ_U1, bits, patterns);
        return compute(machine, OP_SELECT, type, type, (Number[]){matches, operand, old});
    }
    if (op == OP_COUNT)
        return operand;
    if (op == OP_MIN || op == OP_MAX)
        return compete(machine, op, type, (Number[]){old, operand});
    if (!type_in(type, FLOATS) || visit->place->is_private || visit->place->format)
        return compute(machine, op, type, type, (Number[]){old, operand});
    return (op == OP_ADD ? accumulate : multiply)(machine, visit->cell, type, operand);
}

// ---- Formatted arrays, as docs/formatted-arrays.md has them

static Number as_declared(Machine *machine, const Visit *visit, Number decoded) {
    if (!format_is_integer(visit->place->format) || !type_in(visit->type, INTEGERS))
        return convert_number(machine, visit->type, AJ_F32, decoded);
    return convert_number(machine, visit->type, AJ_I32,
                          convert_number(machine, AJ_I32, AJ_F32, decoded));
}

static Number visit_codes(Machine *machine, const Visit *visit, Number *code) {
    TexelFormat format = visit->place->format;
    Type type = visit->type;
    Number decoded = decode_number(machine, format, visit->channel, *code);
    Number old = as_declared(machine, visit, decoded);
    if (visit->op == OP_LOAD)
        return old;
    Number next = convert_number(machine, AJ_F32, type, visit->operand);
    bool wraps = type_in(type, UNSIGNED) || type == AJ_I8 || type == AJ_I16;
    if (visit->op == OP_ATOMIC_ADD && wraps)
        next = convert_number(machine, AJ_F32, type,
                              updated(machine, visit, type, old, visit->operand));
    else if (visit->op != OP_STORE)
        next = updated(machine, visit, AJ_F32, decoded, next);
    *code = encode_number(machine, format, visit->channel, next);
    return old;
}

// ---- Accesses

static Number visit_cell(Machine *machine, const Visit *visit) {
    Cell *cell = visit->cell;
    watch_for_races(machine, visit);
    if (visit->op != OP_LOAD && visit->op != cell->last_write) {
        cell->terms = NULL;
        cell->last_write = visit->op;
    }
    Number old = cell->number;
    if (visit->place->format)
        old = visit_codes(machine, visit, &cell->number);
    else if (visit->op == OP_STORE)
        cell->number = visit->operand;
    else if (visit->op != OP_LOAD)
        cell->number = updated(machine, visit, visit->type, old, visit->operand);
    if (visit->place->is_constant)
        cell->number.node = 0;
    return old;
}

// Sets the visit's cell for one element of the access, or returns false if that is outside.
static bool locate(Machine *machine, Values indices, uint32_t row, uint32_t column, Visit *visit) {
    const Window *window = &visit->place->window;
    int64_t offset = window->offset;
    for (uint32_t axis = 0; axis < indices.count; axis++) {
        Value value = indices.items[axis];
        int64_t index =
            decided_integer(machine, ir_type(machine->function, value),
                            element_at(&machine->values[value], row, column), "an index");
        if (index < 0 || index >= window->shape[axis])
            return false;
        offset += index * window->strides[axis];
        visit->channel = (uint32_t)index;
    }
    visit->cell = &visit->place->cells[offset];
    return true;
}

// A variable that holds a tile has one cell in the IR.
static bool access_tile_variable(Machine *machine, Value value, Access access) {
    Place *place = &machine->places[access.memory];
    if (ir_is_leaf(machine->function, access.memory))
        return false;
    if (ir_op(machine->function, value) == OP_STORE)
        place->holds_tile = tile_count(machine->values[access.value].shape) > 1;
    if (place->holds_tile && access.value)
        assign_tile(machine, &place->tile, &machine->values[access.value]);
    else if (place->holds_tile)
        assign_tile(machine, &machine->values[value], &place->tile);
    return place->holds_tile;
}

// Iterations that add one constant to an integer get the same tickets in any order. What they do
// with them is the kernel's affair.
static bool gives_tickets(const Function *function, Value atomic, Access access) {
    return ir_op(function, atomic) == OP_ATOMIC_ADD &&
           type_in(ir_type(function, atomic), INTEGERS) &&
           ir_op(function, access.value) == OP_CONSTANT;
}

void run_access(Machine *machine, Value value) {
    const Function *function = machine->function;
    Access access = ir_access(function, value);
    if (access_tile_variable(machine, value, access))
        return;
    Op op = ir_op(function, value);
    Visit visit = {op, &machine->places[access.memory], .type = ir_type(function, access.memory),
                   .reads = op == OP_LOAD ||
                            (machine->uses[value] && !gives_tickets(function, value, access))};
    TileShape shape = TILE_SHAPE(1, 1);
    for (uint32_t i = 0; i < access.indices.count; i++)
        shape = tile_join(shape, machine->values[access.indices.items[i]].shape);
    Tile *result = &machine->values[value];
    resize_tile(machine, result, shape);
    for (uint32_t k = 0; k < tile_count(shape); k++) {
        uint32_t row = k / shape.extents[COLUMNS], column = k % shape.extents[COLUMNS];
        if (access.value)
            visit.operand = element_at(&machine->values[access.value], row, column);
        if (access.expected)
            visit.expected = element_at(&machine->values[access.expected], row, column);
        if (locate(machine, access.indices, row, column, &visit))
            result->items[k] = visit_cell(machine, &visit);
        else if (ir_is_tiled_access(function, value))
            result->items[k] = exact_number(visit.type, 0);
        else
            give_up(machine, CASE_IS_UNDEFINED, "this index is out of bounds");
    }
}
