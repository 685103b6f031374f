// Slices out of the forward tasks what computes the cells of shared arrays that a gradient loads.
#include "autodiff/bare.h"
#include "autodiff/plan.h"

enum { EVERY_CELL = UINT32_MAX - 1, SOME_CELL = UINT32_MAX };

// The shared array that an access touches and, if it is a constant, the element.
static bool find_cell(const Function *function, Value value, uint32_t cell[2]) {
    Access access = ir_access(function, value);
    const Array *array = ir_array_of(function, access.memory);
    if (!array || array->role != ARRAY_SHARED)
        return false;
    const Instruction *index = ir_at(function, access.indices.items[0]);
    cell[0] = ir_at(function, access.memory)->index;
    cell[1] = index->op == OP_CONSTANT ? (uint32_t)index->bits : EVERY_CELL;
    return true;
}

void want_loaded_cells(WantedCells *wanted, const Function *function) {
    for (Value value = 1; value < function->values.count; value++) {
        uint32_t cell[2];
        if (ir_op(function, value) != OP_LOAD || !find_cell(function, value, cell))
            continue;
        map_insert(function->arena, &wanted->cells, cell, sizeof cell);
        cell[1] = SOME_CELL;
        map_insert(function->arena, &wanted->cells, cell, sizeof cell);
    }
}

static bool is_wanted(const WantedCells *wanted, const Function *function, Value write) {
    uint32_t cell[2];
    if (!find_cell(function, write, cell))
        return !ir_array_accessed(function, write);
    uint32_t every[] = {cell[0], EVERY_CELL};
    if (cell[1] == EVERY_CELL)
        cell[1] = SOME_CELL;
    return map_find(&wanted->cells, cell, sizeof cell) ||
           map_find(&wanted->cells, every, sizeof every);
}

typedef struct Slicer {
    Rewriter rewriter;
    const WantedCells *wanted;
} Slicer;

static Value slice(Rewriter *rewriter, Value old) {
    const Instruction *instruction = ir_at(rewriter->from, old);
    if (instruction->op == OP_MESSAGE)
        return NO_VALUE;
    if (!op_is(instruction->op, WRITES))
        return rewrite_copy(rewriter, old);
    if (is_wanted(((Slicer *)rewriter)->wanted, rewriter->from, old))
        rewrite_copy(rewriter, old);
    return instruction->type ? doubt_atomic_result(&rewriter->builder, instruction->type)
                             : NO_VALUE;
}

Function *recompute_shared(const Function *task, const WantedCells *wanted) {
    Slicer slicer = {{.rule = slice}, wanted};
    return rewrite(&slicer.rewriter, task);
}

typedef struct Survivors {
    const WantedCells *wanted;
    bool *written; // for each group of arrays
} Survivors;

static bool survives(void *data, const Function *function, Value load) {
    const Survivors *survivors = data;
    uint32_t cell[2];
    if (!find_cell(function, load, cell))
        return !survivors->written[ir_array_accessed(function, load)->group];
    return map_find(&survivors->wanted->cells, cell, sizeof cell) != NULL;
}

Footprint **footprints_after_launch(const Tasks *tasks, const WantedCells *wanted) {
    const Function *first = tasks->items[0].body;
    Kernel *kernel = first->kernel;
    Survivors survivors = {wanted, NEW_ARRAY(first->arena, bool, kernel->arrays.count)};
    for (uint32_t i = 0; i < tasks->count; i++)
        mark_array_groups(tasks->items[i].body, WRITES, survivors.written);
    Footprint **footprints = NEW_ARRAY(kernel->arena, Footprint *, tasks->count);
    for (uint32_t i = 0; i < tasks->count; i++)
        footprints[i] =
            footprint_create(kernel->arena, &tasks->items[i], &(Trust){survives, &survivors});
    return footprints;
}
