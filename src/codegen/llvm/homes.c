// Keeps the values that an `if` yields and a loop carries.
//
// They are LLVM's variables, unless there are many, around parts. The function that holds the
// control flow would then grow with them, so they stay parked, and are moved by parts of their own.
// Moves that differ only in their cells take one loop over a table, which costs LLVM next to
// nothing.

#include "codegen/llvm/lanes.h"

enum { MOST_VARIABLES = 64, MOVES_IN_A_PART = 128, LEAST_TABLE = 16 };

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

static Term moved_term(Simd *simd, Move move) {
    if (!move.value) {
        Type type = move.home.cell.lanes ? move.home.cell.type : move.home.variable.type;
        return constant(&simd->writer, type, move.home.lanes, 0);
    }
    bool is_scalar = move.home.lanes == 1 && !move.is_masked;
    return is_scalar ? scalar_of(simd, move.value) : vector_of(simd, move.value);
}

static void write_move(Simd *simd, Move move, Term mask) {
    Writer *writer = &simd->writer;
    pace_definitions(simd);
    Variable variable = open_home(simd, move.home);
    Term old = move.is_masked ? read_variable(writer, variable) : (Term){0};
    Term term = moved_term(simd, move);
    set_variable(writer, variable, move.is_masked ? choose(writer, mask, term, old) : term);
}

static void write_parked_moves(Simd *simd, void *data) {
    const Moves *moves = data;
    for (uint32_t i = 0; i < moves->count; i++)
        write_move(simd, moves->items[i], mask_vector(simd, simd->mask));
}

// ---- Tables of moves

// The cell that has all there is to a move's value, or an absent one.
static Cell source_of(Simd *simd, Move move) {
    Op op = move.value ? ir_op(simd->function, move.value) : OP_CONSTANT;
    if (op == OP_CONSTANT || op == OP_LOCAL || op == OP_COMMON)
        return (Cell){0};
    Cell cell = park(simd, &simd->slots[move.value]);
    bool is_whole = cell.lanes == move.home.lanes || !simd->plan.shapes[move.value].stride;
    return is_whole ? cell : (Cell){0};
}

static Variable open_listed_cell(Simd *simd, Cell like, const uint64_t *offsets, uint32_t count,
                                 Term row) {
    Writer *writer = &simd->writer;
    Term entry = element_address(writer, AJ_U64, constant_table(writer, offsets, count), row);
    Term offset = load_from(writer, AJ_U64, 1, entry);
    return (Variable){like.type, like.lanes, element_address(writer, AJ_U8, PARKING, offset)};
}

static void write_table(Simd *simd, void *data) {
    Writer *writer = &simd->writer;
    const Moves *moves = data;
    uint64_t *homes = NEW_ARRAY(writer->arena, uint64_t, moves->count);
    uint64_t *sources = NEW_ARRAY(writer->arena, uint64_t, moves->count);
    for (uint32_t i = 0; i < moves->count; i++) {
        homes[i] = moves->items[i].home.cell.offset;
        sources[i] = source_of(simd, moves->items[i]).offset;
    }
    Move first = moves->items[0];
    Cell source = source_of(simd, first);
    Variable counter = variable_from(writer, constant(writer, AJ_U64, 1, 0));
    Label top = begin_do(writer);
    Term row = read_variable(writer, counter), term;
    if (source.lanes) {
        term = read_variable(writer, open_listed_cell(simd, source, sources, moves->count, row));
        term = source.lanes == 1 ? splat(writer, term, first.home.lanes) : term;
    } else {
        term = moved_term(simd, first);
    }
    Variable home = open_listed_cell(simd, first.home.cell, homes, moves->count, row);
    if (first.is_masked)
        term = choose(writer, mask_vector(simd, simd->mask), term, read_variable(writer, home));
    set_variable(writer, home, term);
    row = apply_number(writer, OP_ADD, row, 1);
    set_variable(writer, counter, row);
    end_do_while(writer, top, apply_number(writer, OP_NE, row, moves->count));
}

// Writes the moves that have enough of their like, and returns the rest. No move reads a home that
// another writes, so their order is free.
static Moves write_tables(Simd *simd, Moves moves) {
    Arena *arena = simd->writer.arena;
    Map kinds = {0};
    VECTOR(Moves *) tables = {0};
    for (uint32_t i = 0; i < moves.count; i++) {
        Move move = moves.items[i];
        Cell source = source_of(simd, move);
        uint32_t key[] = {move.home.cell.type, move.home.lanes, move.is_masked, source.lanes,
                          source.lanes ? NO_VALUE : move.value};
        Word *kind = map_insert(arena, &kinds, key, sizeof key);
        if (!kind->pointer) {
            kind->pointer = NEW(arena, Moves);
            PUSH(arena, &tables, kind->pointer);
        }
        PUSH(arena, (Moves *)kind->pointer, move);
    }
    Moves rest = {0};
    for (uint32_t i = 0; i < tables.count; i++) {
        Moves *alike = tables.items[i];
        if (alike->count >= LEAST_TABLE)
            write_part(simd, 1, write_table, alike);
        for (uint32_t k = 0; alike->count < LEAST_TABLE && k < alike->count; k++)
            PUSH(arena, &rest, alike->items[k]);
    }
    return rest;
}

// ---- All the values of a control op

void write_moves(Simd *simd, Moves moves, Term mask) {
    if (!moves.count || !moves.items[0].home.cell.lanes) {
        for (uint32_t i = 0; i < moves.count; i++)
            write_move(simd, moves.items[i], mask);
        return;
    }
    Moves rest = write_tables(simd, moves);
    for (uint32_t i = 0; i < rest.count; i += MOVES_IN_A_PART) {
        Moves some = {rest.items + i, MIN(rest.count - i, MOVES_IN_A_PART), 0};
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
