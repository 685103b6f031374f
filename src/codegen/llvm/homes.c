// Keeps the values that an `if` yields and a loop carries.
//
// They are LLVM's variables, unless there are many, around parts. The function that holds the
// control flow would then grow with them, so they stay parked, and are moved by parts of their own.

#include "codegen/llvm/lanes.h"

enum { MOST_VARIABLES = 64, MOVES_IN_A_PART = 128 };

Home home_for(Simd *simd, Value value, uint32_t among) {
    Type type = ir_type(simd->function, value);
    uint32_t lanes = shape_is_regular(simd->plan.shapes[value]) ? 1 : simd->lanes;
    if (simd->plan.has_parts && !simd->part_fits && among > MOST_VARIABLES)
        return (Home){.lanes = lanes, .cell = reserve_cell(simd, (Term){type, lanes, NULL})};
    return (Home){.lanes = lanes, .variable = new_variable(&simd->writer, type, lanes)};
}

Home *homes_for(Simd *simd, const Value *values, uint32_t count) {
    Home *homes = NEW_ARRAY(simd->writer.arena, Home, count);
    for (uint32_t i = 0; i < count; i++)
        homes[i] = home_for(simd, values[i], count);
    return homes;
}

static Variable open_home(Simd *simd, Home home) {
    return home.cell.lanes ? open_cell(simd, home.cell) : home.variable;
}

static void write_move(Simd *simd, Move move, Term mask) {
    Writer *writer = &simd->writer;
    pace_definitions(simd);
    Variable variable = open_home(simd, move.home);
    Term term;
    if (move.is_masked) {
        Term old = read_variable(writer, variable);
        term = choose(writer, mask, vector_of(simd, move.value), old);
    } else if (move.value) {
        term = variable.lanes == 1 ? scalar_of(simd, move.value) : vector_of(simd, move.value);
    } else {
        term = constant(writer, variable.type, variable.lanes, 0);
    }
    set_variable(writer, variable, term);
}

static void write_parked_moves(Simd *simd, void *data) {
    const Moves *moves = data;
    for (uint32_t i = 0; i < moves->count; i++)
        write_move(simd, moves->items[i], mask_vector(simd, simd->mask));
}

void write_moves(Simd *simd, Moves moves, Term mask) {
    bool are_parked = moves.count && moves.items[0].home.cell.lanes;
    for (uint32_t i = 0; !are_parked && i < moves.count; i++)
        write_move(simd, moves.items[i], mask);
    for (uint32_t i = 0; are_parked && i < moves.count; i += MOVES_IN_A_PART) {
        Moves some = {moves.items + i, MIN(moves.count - i, MOVES_IN_A_PART), 0};
        write_part(simd, some.count, write_parked_moves, &some);
    }
}

void put_all(Simd *simd, const Home *homes, const Value *values, uint32_t count, Term mask) {
    Moves moves = {0};
    for (uint32_t i = 0; i < count; i++)
        PUSH(simd->writer.arena, &moves,
             (Move){homes[i], values ? values[i] : NO_VALUE, mask.name != NULL});
    write_moves(simd, moves, mask);
}

void define_all(Simd *simd, const Value *values, const Home *homes, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (homes[i].cell.lanes)
            define_parked(simd, values[i], homes[i].cell);
        else
            define_value(simd, values[i], read_variable(&simd->writer, homes[i].variable));
    }
}

void hold_yielded_arguments(Simd *simd, const Region *body) {
    for (uint32_t i = 0; i < body->yields.count; i++) {
        Value value = body->yields.items[i];
        const Instruction *yield = ir_at(simd->function, value);
        if (yield->op == OP_ARGUMENT && yield->region == body && simd->slots[value].part == NO_PART)
            define_value(simd, value, unpark(simd, &simd->slots[value]));
    }
}
