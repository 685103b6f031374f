// A CPU's copy into a slot holds up everything after it, however far ahead it runs. So while a
// product in the loop runs, it asks the cache for the lines that the next copy will read, a few at
// a time.

#include "opt/lower.h"
#include "tile/distributor.h"

void foresee_loads(Distributor *distributor, const Pipe *pipe) {
    const Function *function = distributor->plan->function;
    Values *corners = NEW_ARRAY(function->arena, Values, pipe->loads.count);
    for (uint32_t i = 0; i < pipe->loads.count; i++) {
        Values indices = ir_access(function, pipe->loads.items[i]).indices;
        for (uint32_t axis = 0; axis < indices.count; axis++) {
            Value index = ir_span_start(function, indices.items[axis]);
            PUSH(function->arena, &corners[i], rewritten(&distributor->rewriter, index));
        }
    }
    distributor->turns[pipe->number].corners = corners;
}

Prefetcher claim_prefetches(Distributor *distributor, Value product, uint32_t turns) {
    const TilePlan *plan = distributor->plan;
    Value owner = ir_at(plan->function, product)->region->owner;
    const Pipe *pipe = owner ? plan->pipes[owner] : NULL;
    if (!pipe)
        return (Prefetcher){0};
    Prefetcher prefetcher = {pipe, distributor->turns[pipe->number].corners, turns};
    distributor->turns[pipe->number].corners = NULL;
    return prefetcher;
}

static void advance(Builder *builder, Value *index, Value count, uint32_t step) {
    *index = add_multiple(builder, *index,
                          ir_cast(builder, ir_type(builder->function, *index), count), step);
}

// Each row is cut into pieces of a few lines. One that starts anywhere may reach into a line more.
static void prefetch_load(Distributor *distributor, Value load, Values corner, Value turn,
                          uint32_t turns) {
    const Function *function = distributor->plan->function;
    Builder *builder = builder_of(distributor);
    Access access = ir_access(function, load);
    uint32_t last = corner.count - 1, step = CPU_CACHE_LINE / type_size(ir_type(function, load));
    uint32_t rows = last ? ir_span_length(function, access.indices.items[last - 1]) : 1;
    uint32_t lines = divide_up(ir_span_length(function, access.indices.items[last]), step) + 1;
    uint32_t length = divide_up(lines, MAX(turns / rows, 1)), pieces = divide_up(lines, length);
    uint32_t each = divide_up(rows, turns);

    Value piece = begin_counting(distributor, ir_constant(builder, AJ_U32, each));
    piece = ir_with(builder, OP_MIN, add_multiple(builder, piece, turn, each), rows * pieces - 1);
    corner = values_join(function->arena, corner, NO_VALUES);
    advance(builder, &corner.items[last], remainder_by(builder, piece, pieces), length * step);
    if (last)
        advance(builder, &corner.items[last - 1], divide_by(builder, piece, pieces), 1);
    Value start = offset_in_array(builder, ir_at(function, access.memory)->index, corner, 0);
    Value line = begin_counting(distributor, ir_integer(builder, AJ_I64, length));
    Value operands[] = {rewritten(&distributor->rewriter, access.memory),
                        add_multiple(builder, ir_cast(builder, AJ_I64, start), line, step)};
    ir_emit(builder, OP_PREFETCH, AJ_NO_TYPE, 0, (Values){operands, COUNT_OF(operands), 0});
    end_counting(distributor);
    end_counting(distributor);
}

void prefetch_some(Distributor *distributor, const Prefetcher *prefetcher, Value turn) {
    for (uint32_t i = 0; prefetcher->corners && i < prefetcher->pipe->loads.count; i++)
        prefetch_load(distributor, prefetcher->pipe->loads.items[i], prefetcher->corners[i],
                      ir_cast(builder_of(distributor), AJ_U32, turn), prefetcher->turns);
}
