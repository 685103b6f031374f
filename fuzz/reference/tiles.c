// Spans, transposes, reductions and products, as ir/op.h and docs/tiles.md define them.

#include "machine.h"

#include <math.h>

// The elements that one result of a reduction takes in.
typedef struct Line {
    const Tile *tile;
    TileAxis axis;
    uint32_t length, across;
} Line;

static Number along(Line line, uint32_t position) {
    return line.axis == ROWS ? element_at(line.tile, position, line.across)
                             : element_at(line.tile, line.across, position);
}

static Number fold_line(Machine *machine, Op op, Type type, Line line) {
    Number total = along(line, 0);
    for (uint32_t i = 1; i < line.length; i++)
        total = apply_op(machine->leeway, op, type, type, (Number[]){total, along(line, i)});
    return total;
}

static Number sum_line(Machine *machine, Type type, Line line) {
    if (!type_in(type, FLOATS))
        return fold_line(machine, OP_ADD, type, line);
    Terms terms = NO_TERMS;
    for (uint32_t i = 0; i < line.length; i++) {
        Terms term = as_terms(type, along(line, i));
        add_terms(&terms, &term);
    }
    Number sum = sum_of_terms(type, &terms);
    for (uint32_t i = 0; i < line.length; i++)
        trace_edge(&machine->trace, &sum, along(line, i), UNIT_SLOPE, type);
    return sum;
}

// `least` is what the greatest is at least, or NaN if that is not known.
static bool may_win(Type type, Number element, double least) {
    return isnan(least) || real_of_rank(type, element.high) >= least;
}

// Elements that tie share the derivative equally.
static Number greatest_in_line(Machine *machine, Type type, Line line) {
    Number greatest = fold_line(machine, OP_MAX, type, line);
    if (!type_in(type, FLOATS))
        return greatest;
    greatest = with_either_zero(greatest);
    double least = greatest.knowledge ? NAN : real_of_rank(type, greatest.low);
    uint32_t rivals = 0;
    bool all_tie = least == real_of_rank(type, greatest.high);
    for (uint32_t i = 0; i < line.length; i++) {
        rivals += may_win(type, along(line, i), least);
        all_tie &= !may_win(type, along(line, i), least) ||
                   real_of_rank(type, along(line, i).low) == least;
    }
    Ball share = {1.0 / rivals, 8 * unit_roundoff(type) / rivals};
    bool is_sure = all_tie || (rivals == 1 && !isnan(least));
    for (uint32_t i = 0; i < line.length; i++)
        if (may_win(type, along(line, i), least))
            trace_edge(&machine->trace, &greatest, along(line, i), is_sure ? share : DOUBTFUL_SLOPE,
                       type);
    return greatest;
}

static void run_reduction(Machine *machine, const Instruction *reduction, Tile *result) {
    Line line = {&machine->values[reduction->operands.items[0]],
                 reduction->tile.rows > 1 ? ROWS : COLUMNS, tile_count(tile_size_of(reduction)), 0};
    TileShape shape = line.tile->shape;
    shape.extents[line.axis] = 1;
    resize_tile(machine, result, shape);
    for (; line.across < tile_count(shape); line.across++)
        result->items[line.across] =
            (reduction->op == OP_SUM ? sum_line : greatest_in_line)(machine, reduction->type, line);
}

// A factor, stretched to its shape.
typedef struct Factor {
    Number *numbers;
    Terms *terms;
} Factor;

static Factor stretch(Machine *machine, Value value, uint32_t rows, uint32_t columns) {
    Type type = ir_type(machine->function, value);
    Factor factor = {NEW_ARRAY(machine->arena, Number, rows * columns),
                     NEW_ARRAY(machine->arena, Terms, rows * columns)};
    for (uint32_t k = 0; k < rows * columns; k++) {
        factor.numbers[k] = element_at(&machine->values[value], k / columns, k % columns);
        if (type_in(type, FLOATS))
            factor.terms[k] = as_terms(type, factor.numbers[k]);
    }
    return factor;
}

static Number dot_integers(Factor left, Factor right, TileSize size) {
    uint64_t sum = 0;
    for (uint32_t k = 0; k < size.depth; k++) {
        Number a = left.numbers[k], b = right.numbers[k * size.columns];
        if (!is_exact(a) || !is_exact(b))
            return UNKNOWN_NUMBER;
        sum += (uint64_t)(a.low * b.low);
    }
    return exact_number(AJ_I32, bits_of_integer(AJ_I32, (int64_t)sum));
}

static Number dot_floats(Machine *machine, Type type, Factor left, Factor right, TileSize size) {
    Terms *terms = NEW(machine->arena, Terms);
    *terms = NO_TERMS;
    for (uint32_t k = 0; k < size.depth; k++)
        add_product(terms, &left.terms[k], &right.terms[k * size.columns]);
    Number sum = sum_of_terms(product_type(type), terms);
    sum.terms = terms;
    for (uint32_t k = 0, below = 0; k < size.depth && machine->trace.last_node;
         k++, below += size.columns) {
        trace_factor(&machine->trace, &sum, left.numbers[k], &right.terms[below], type);
        trace_factor(&machine->trace, &sum, right.numbers[below], &left.terms[k], type);
    }
    return sum;
}

// The front end gives every product a sum of zero to start from.
static void run_product(Machine *machine, const Instruction *product, Tile *result) {
    TileSize size = product->tile;
    Type type = ir_type(machine->function, product->operands.items[0]);
    machine->work += (uint64_t)size.rows * size.columns * size.depth;
    resize_tile(machine, result, tile_size_of(product));
    Factor left = stretch(machine, product->operands.items[0], size.rows, size.depth);
    Factor right = stretch(machine, product->operands.items[1], size.depth, size.columns);
    for (uint32_t k = 0; k < tile_count(result->shape); k++) {
        uint32_t start = k / size.columns * size.depth, column = k % size.columns;
        Factor a = {left.numbers + start, left.terms + start};
        Factor b = {right.numbers + column, right.terms + column};
        result->items[k] = type_in(type, FLOATS) ? dot_floats(machine, type, a, b, size)
                                                 : dot_integers(a, b, size);
    }
}

void run_tiled(Machine *machine, Value value) {
    const Instruction *instruction = ir_at(machine->function, value);
    const Tile *operand = &machine->values[instruction->operands.items[0]];
    Tile *result = &machine->values[value];
    Type type = instruction->type;
    if (instruction->op == OP_SPAN) {
        resize_tile(machine, result, tile_size_of(instruction));
        for (uint32_t k = 0; k < tile_count(result->shape); k++)
            result->items[k] = compute(machine, OP_ADD, type, type,
                                       (Number[]){operand->items[0], exact_number(type, k)});
    } else if (instruction->op == OP_TRANSPOSE) {
        resize_tile(machine, result, tile_transposed(operand->shape));
        for (uint32_t k = 0, rows = operand->shape.extents[ROWS]; k < tile_count(result->shape);
             k++)
            result->items[k] = element_at(operand, k % rows, k / rows);
    } else if (instruction->op == OP_PRODUCT) {
        run_product(machine, instruction, result);
    } else {
        run_reduction(machine, instruction, result);
    }
}
