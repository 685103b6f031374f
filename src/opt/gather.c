// The gather is a task over the cells that the stencils reach, a little larger than the loop. For
// each shift, a cell runs the iteration that would have added to it, stripped of every effect,
// and sums what that would have added. Dead code removal leaves only what the sum needs.
//
// The gather runs first, so it finds memory as the task would have. A value that the task reads
// after changing it is therefore in doubt, and if the sums rely on one the adds stay as they are.

#include "opt/gather.h"

#include <string.h>

#include "analysis/stencil.h"
#include "ir/rewrite.h"
#include "ir/tile.h"
#include "opt/passes.h"

// A contended atomic takes about as long as this many simple ops.
enum { ATOMIC_COST = 100, MOST_COPIED_VALUES = 1 << 18 };

typedef struct Sum {
    Value total, touched; // locals
} Sum;

typedef struct Gatherer {
    Rewriter rewriter;
    Dependence dependence;
    const Variation *variation;
    Stencils stencils;
    const Shift **shift_of; // for each add that is gathered
    uint32_t *stencil_of;   // likewise
    bool *unreliable;       // for each read of an array
    Sum *sums;              // for each stencil
    const Shift *current;
    bool copies_interior;
} Gatherer;

static void find_unreliable(Gatherer *gatherer) {
    const Function *from = gatherer->dependence.function;
    const Values *accesses = find_accesses(from, READS | WRITES);
    for (Value read = 1; read < from->values.count; read++) {
        if (!op_is(ir_op(from, read), READS) || gatherer->shift_of[read] ||
            !ir_array_accessed(from, read))
            continue;
        Values group = accesses[ir_group_accessed(from, read)];
        gatherer->unreliable[read] = group.count > MOST_COMPARED;
        if (gatherer->unreliable[read])
            continue;
        Values near = accesses_near(&gatherer->dependence, gatherer->variation, group, read);
        bool written = false;
        for (uint32_t i = 0; i < near.count; i++) {
            bool writes = op_is(ir_op(from, near.items[i]), WRITES);
            written = written || writes;
            gatherer->unreliable[read] |=
                writes && may_follow(&gatherer->dependence, near.items[i], read);
        }
        gatherer->unreliable[read] |=
            written && !is_owned(&gatherer->dependence, gatherer->variation, near);
    }
}

static Value doubtful(Builder *builder, Type type) {
    return ir_emit(builder, OP_DOUBT, type, 0, VALUES(ir_unknown(builder, type)));
}

static Value strip(Rewriter *rewriter, Value old) {
    Gatherer *gatherer = (Gatherer *)rewriter;
    Builder *builder = &rewriter->builder;
    const Instruction *instruction = ir_at(rewriter->from, old);
    Op op = instruction->op;
    if (op == OP_MESSAGE || op == OP_SAVED)
        return NO_VALUE;
    if (op == OP_FITS)
        return doubtful(builder, AJ_U1);
    Op memory = op_is(op, READS | WRITES) ? ir_op(rewriter->from, instruction->operands.items[0])
                                          : OP_LOCAL;
    if (memory == OP_LOCAL)
        return rewrite_copy(rewriter, old);

    Access access = rewritten_access(rewriter, old);
    const Shift *shift = gatherer->shift_of[old];
    if (shift && !memcmp(shift, gatherer->current, sizeof *shift)) {
        Sum sum = gatherer->sums[gatherer->stencil_of[old]];
        ir_set(builder, sum.total,
               ir_binary(builder, OP_ADD, ir_get(builder, sum.total), access.value));
        ir_set(builder, sum.touched, ir_boolean(builder, true));
    }
    if (shift || op == OP_STORE)
        return NO_VALUE;
    return memory == OP_SAVED || gatherer->unreliable[old]
               ? doubtful(builder, instruction->type)
               : ir_load(builder, access.memory, access.indices);
}

// Starts a copy of the task's code for the iteration that lies `shift` before this cell.
static void start_iteration(Gatherer *gatherer, const Shift *shift) {
    Rewriter *rewriter = &gatherer->rewriter;
    Builder *builder = &rewriter->builder;
    Values counters = rewriter->from->body.arguments;
    rewriter_start_at(rewriter, rewriter->from, *builder);
    for (uint32_t axis = 0; axis < counters.count; axis++)
        rewriter->map[counters.items[axis]] = ir_with(
            builder, OP_SUB, builder->function->body.arguments.items[axis], shift->along[axis]);
    gatherer->current = shift;
}

// Whether, along every axis, this cell lies from `near` to `far` beyond iterations of the loop.
static Value has_iterations(Builder *builder, const Shift *near, const Shift *far,
                            const Shift *widest) {
    Values counters = builder->function->body.arguments;
    Value all = ir_boolean(builder, true);
    for (uint32_t axis = 0; axis < counters.count; axis++) {
        if (!widest->along[axis])
            continue;
        Value cell = counters.items[axis];
        Type type = integer_type(type_width(ir_type(builder->function, cell)), false);
        Value cells = ir_hidden_scalar(builder, SCALAR_TRIPS, axis, type);
        int32_t spare = widest->along[axis] + far->along[axis] - near->along[axis];
        Value count = ir_with(builder, OP_SUB, ir_with(builder, OP_MAX, cells, spare), spare);
        Value first = ir_cast(builder, type, ir_with(builder, OP_SUB, cell, far->along[axis]));
        all = ir_binary(builder, OP_AND, all, ir_binary(builder, OP_LT, first, count));
    }
    return all;
}

typedef VECTOR(const Shift *) Shifts;

// The cell's indices are those of any add, in the iteration that lies its shift before.
static void add_to_cell(Gatherer *gatherer, uint32_t index) {
    Rewriter *rewriter = &gatherer->rewriter;
    Builder *builder = &rewriter->builder;
    const Stencil *stencil = &gatherer->stencils.items[index];
    Access model = ir_access(rewriter->from, stencil->adds.items[0]);
    start_iteration(gatherer, &stencil->shifts[0]);
    Values cell = {0};
    for (uint32_t axis = 0; axis < model.indices.count; axis++) {
        const Linear *form = linear_form(&gatherer->dependence, model.indices.items[axis]);
        Type type = ir_array_of(rewriter->from, model.memory)->large ? AJ_I64 : AJ_I32;
        Value at = ir_integer(builder, type, form->constant);
        for (uint32_t i = 0; i < form->count; i++) {
            Value term = ir_cast(builder, type, rewrite_expression(rewriter, form->terms[i].value));
            at = ir_binary(builder, OP_ADD, ir_with(builder, OP_MUL, term, form->terms[i].factor),
                           at);
        }
        PUSH(rewriter->from->arena, &cell, at);
    }
    Value memory = rewritten(rewriter, model.memory);
    builder->location = ir_at(rewriter->from, stencil->adds.items[0])->location;
    ir_begin_if(builder, ir_get(builder, gatherer->sums[index].touched));
    Value total = ir_get(builder, gatherer->sums[index].total);
    ir_store(builder, memory, cell,
             ir_binary(builder, OP_ADD, ir_load(builder, memory, cell), total));
    ir_end(builder, NO_VALUES);
}

// Without `widest`, the cell is known to be reached from every shift.
static void sum_terms(Gatherer *gatherer, Shifts shifts, const Shift *widest) {
    Rewriter *rewriter = &gatherer->rewriter;
    Builder *builder = &rewriter->builder;
    for (uint32_t i = 0; i < shifts.count; i++) {
        start_iteration(gatherer, shifts.items[i]);
        if (widest)
            ir_begin_if(builder, has_iterations(builder, shifts.items[i], shifts.items[i], widest));
        rewrite_region(rewriter, &rewriter->from->body);
        if (widest)
            ir_end(builder, NO_VALUES);
    }
    for (uint32_t i = 0; i < gatherer->stencils.count; i++)
        add_to_cell(gatherer, i);
}

static Function *write_gather(Gatherer *gatherer, Shifts shifts, const Shift *widest) {
    Rewriter *rewriter = &gatherer->rewriter;
    Builder *builder = &rewriter->builder;
    const Function *from = gatherer->dependence.function;
    rewriter_start(rewriter, from);
    for (uint32_t axis = 0; axis < from->body.arguments.count; axis++) {
        Instruction *counter =
            builder->function->values.items[builder->function->body.arguments.items[axis]];
        uint64_t limit = (uint64_t)counter->limit + (uint64_t)widest->along[axis];
        counter->limit = counter->limit && limit <= UINT32_MAX ? (uint32_t)limit : 0;
    }
    for (uint32_t i = 0; i < gatherer->stencils.count; i++) {
        Type type = ir_type(from, gatherer->stencils.items[i].adds.items[0]);
        gatherer->sums[i].total = ir_local(builder, type, 1);
        gatherer->sums[i].touched = ir_local(builder, AJ_U1, 1);
        ir_set(builder, gatherer->sums[i].total, ir_float(builder, type, -0.0));
    }
    if (gatherer->copies_interior) {
        ir_begin_if(builder, has_iterations(builder, &(Shift){0}, widest, widest));
        sum_terms(gatherer, shifts, NULL);
        ir_begin_else(builder, NO_VALUES);
    }
    sum_terms(gatherer, shifts, widest);
    if (gatherer->copies_interior)
        ir_end(builder, NO_VALUES);
    return remove_dead_code(simplify(promote_locals(remove_dead_code(builder->function))));
}

static Function *widen_shape(const Task *task, const Shift *widest) {
    Function *shape = function_copy(task->shape->arena, task->shape);
    Builder builder = builder_for(shape);
    Values trips = shape->body.yields;
    trips.count = task->body->body.arguments.count;
    for (uint32_t axis = 0; axis < trips.count; axis++) {
        Value old = trips.items[axis];
        Value wider = ir_with(&builder, OP_ADD, old, widest->along[axis]);
        trips.items[axis] = ir_select(&builder, ir_with(&builder, OP_EQ, old, 0), old, wider);
    }
    ir_return(&builder, trips);
    return shape;
}

static Value drop_gathered(Rewriter *rewriter, Value old) {
    return ((Gatherer *)rewriter)->shift_of[old] ? NO_VALUE : rewrite_copy(rewriter, old);
}

static const char *try_gather(Gatherer *gatherer, Task *task, Task *gather) {
    const Function *from = task->body;
    Shifts shifts = {0};
    Shift widest = {0};
    Map seen = {0};
    uint32_t adds = 0;
    for (uint32_t i = 0; i < gatherer->stencils.count; i++) {
        const Stencil *stencil = &gatherer->stencils.items[i];
        for (uint32_t k = 0; k < stencil->adds.count; k++, adds++) {
            const Shift *shift = &stencil->shifts[k];
            gatherer->shift_of[stencil->adds.items[k]] = shift;
            gatherer->stencil_of[stencil->adds.items[k]] = i;
            if (!map_insert(from->arena, &seen, shift, sizeof *shift)->number++)
                PUSH(from->arena, &shifts, shift);
            for (uint32_t axis = 0; axis < AJ_MAX_RANK; axis++)
                widest.along[axis] = MAX(widest.along[axis], shift->along[axis]);
        }
    }
    static const char costly[] = "computing each term again would cost more than the atomics";
    if ((uint64_t)shifts.count * from->values.count > MOST_COPIED_VALUES)
        return costly;
    find_unreliable(gatherer);
    Function *body = write_gather(gatherer, shifts, &widest);
    if (ir_contains(body, OP_DOUBT))
        return "its terms depend on saved values, or on memory that the loop changes";
    if (body->values.count / (1U + gatherer->copies_interior) >
        from->values.count + ATOMIC_COST * adds)
        return costly;

    *gather = (Task){.location = task->location,
                     .place = task->place,
                     .shape = widen_shape(task, &widest),
                     .body = body,
                     .read_at_exit = task->read_at_exit};
    gatherer->rewriter.rule = drop_gathered;
    task->body = remove_dead_code(rewrite(&gatherer->rewriter, from));
    return NULL;
}

static void note_stencil(Notes *notes, const Function *function, const Stencil *stencil,
                         const char *obstacle) {
    notes_add(notes, (Note){"stencil", obstacle ? "scatter" : "gather", obstacle,
                            ir_at(function, stencil->adds.items[0])->location});
}

bool gather_stencils(Task *task, Task *gather, bool copies_interior, Notes *notes) {
    const Function *from = task->body;
    if (ir_has_tiles(from)) // each neighbour would compute its tiles again
        return false;
    uint32_t count = from->values.count;
    Gatherer gatherer = {.rewriter.rule = strip,
                         .dependence = dependence_create(from),
                         .variation = find_variation(from),
                         .copies_interior = copies_interior};
    Stencils found = find_stencils(&gatherer.dependence, gatherer.variation);
    for (uint32_t i = 0; i < found.count; i++) {
        if (found.items[i].obstacle)
            note_stencil(notes, from, &found.items[i], found.items[i].obstacle);
        else
            PUSH(from->arena, &gatherer.stencils, found.items[i]);
    }
    if (!gatherer.stencils.count)
        return false;

    gatherer.shift_of = NEW_ARRAY(from->arena, const Shift *, count);
    gatherer.stencil_of = NEW_ARRAY(from->arena, uint32_t, count);
    gatherer.unreliable = NEW_ARRAY(from->arena, bool, count);
    gatherer.sums = NEW_ARRAY(from->arena, Sum, gatherer.stencils.count);
    const char *obstacle = try_gather(&gatherer, task, gather);
    for (uint32_t i = 0; i < gatherer.stencils.count; i++)
        note_stencil(notes, from, &gatherer.stencils.items[i], obstacle);
    return !obstacle;
}
