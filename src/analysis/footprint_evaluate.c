// Runs a footprint's bounds on the facts of one launch, and reads its boxes off the results.

#include "analysis/footprint_bounds.h"

static const Estimate unbounded = {.range = {INT64_MIN, INT64_MAX}};

static bool is_exact(Estimate estimate) { return estimate.range.low == estimate.range.high; }

static Estimate exactly(Type type, Bits bits) {
    int64_t number = integer_of_bits(type, bits);
    return (Estimate){.range = {number, number}};
}

static Range compare(Op op, Range a, Range b) {
    if (op == OP_LT)
        return (Range){(a.high < b.low), (a.low < b.high)};
    if (op == OP_LE)
        return (Range){a.high <= b.low, a.low <= b.high};
    bool apart = ranges_apart(a, b);
    return apart ? (Range){op == OP_NE, op == OP_NE} : (Range){0, 1};
}

// For operands that are not all exact.
static Estimate estimate_op(Op op, Type type, const Estimate *operands) {
    Estimate a = operands[0];
    Estimate b = operands[1];
    if (op == OP_CAST && type != AJ_U1)
        return a;
    if (op == OP_NEG)
        return (Estimate){binary_range(OP_SUB, (Range){0, 0}, a.range), a.counters, a.gap};
    if (op_table[op].form == FORM_COMPARE)
        return (Estimate){.range = compare(op, a.range, b.range)};
    if (op_table[op].form != FORM_BINARY)
        return unbounded;
    if (type == AJ_U1 && (op == OP_AND || op == OP_OR))
        op = op == OP_AND ? OP_MIN : OP_MAX;
    Estimate result = {.range = binary_range(op, a.range, b.range)};
    Estimate moving = is_exact(a) ? b : a, fixed = is_exact(a) ? a : b;
    if (is_exact(fixed) && (op == OP_ADD || op == OP_SUB))
        return (Estimate){result.range, moving.counters, moving.gap};
    if (is_exact(fixed) && op == OP_MUL && fixed.range.low > 0 && !moving.gap)
        return (Estimate){result.range, moving.counters, (uint64_t)fixed.range.low - 1};
    return result;
}

// A span fills the gaps between its starts, if it is long enough.
static Estimate estimate_span(const Bound *bound, Estimate start) {
    if (bound->index == 1)
        return start;
    Estimate span = {.range = binary_range(OP_ADD, start.range, (Range){0, bound->index - 1})};
    if (is_exact(start) || (start.counters && start.gap < bound->index))
        span.counters = (is_exact(start) ? 0 : start.counters) |
                        (uint64_t)1 << (FIRST_TILE_COUNTER + bound->axis);
    return span;
}

static int64_t extent_of(const Footprint *footprint, const LaunchFacts *facts, uint32_t array,
                         uint32_t axis) {
    int64_t extent = footprint->kernel->arrays.items[array].extents[axis];
    return extent != AJ_ANY ? extent : facts->extent(facts->data, array, axis);
}

static Estimate estimate_load(const Footprint *footprint, const Bound *bound,
                              const LaunchFacts *facts, uint64_t *hash) {
    if (!facts->load)
        return unbounded;
    int64_t indices[AJ_MAX_RANK] = {0};
    for (uint32_t axis = 0; axis < bound->operand_count; axis++) {
        Estimate index = footprint->estimates[bound->operands[axis]];
        indices[axis] = index.range.low;
        if (!is_exact(index) || indices[axis] < 0 ||
            indices[axis] >= extent_of(footprint, facts, bound->index, axis))
            return unbounded;
    }
    uint64_t key[] = {*hash, facts->load(facts->data, bound->index, indices)};
    *hash = hash_bytes(key, sizeof key) | 1;
    return exactly(bound->type, key[1]);
}

static Estimate estimate_arithmetic(const Footprint *footprint, const Bound *bound) {
    Estimate operands[3] = {0};
    Bits bits[3] = {0};
    Type type = AJ_NO_TYPE;
    bool exact = true;
    bool huge = false; // a u64 with its top bit set has no place in a range
    for (uint32_t i = 0; i < bound->operand_count; i++) {
        operands[i] = footprint->estimates[bound->operands[i]];
        type = footprint->bounds.items[bound->operands[i]].type;
        bits[i] = bits_of_integer(type, operands[i].range.low);
        exact = exact && is_exact(operands[i]);
        huge = huge || (type == AJ_U64 && operands[i].range.low < 0);
    }
    Range a = operands[0].range;
    if (bound->op == OP_ARGUMENT) {
        uint64_t mask =
            exact && bound->index < FIRST_TILE_COUNTER ? (uint64_t)1 << bound->index : 0;
        return a.low < 0 ? unbounded : (Estimate){{0, MAX(a.high, 1) - 1}, mask, 0};
    }
    if (bound->op == OP_SELECT) {
        Estimate either = {.range = ranges_join(operands[1].range, operands[2].range)};
        return a.low == a.high ? operands[a.low ? 1 : 2] : either;
    }
    if (exact)
        return exactly(bound->type, evaluate_op(bound->op, bound->type, type, bits));
    return huge ? unbounded : estimate_op(bound->op, bound->type, operands);
}

static Estimate estimate(const Footprint *footprint, const Bound *bound, const LaunchFacts *facts,
                         uint64_t *hash) {
    switch (bound->op) {
    case OP_RESULT:
        return unbounded;
    case OP_CONSTANT:
        return exactly(bound->type, bound->bits);
    case OP_SCALAR:
        return exactly(bound->type, facts->scalars[bound->index]);
    case OP_EXTENT:
        return exactly(AJ_I64, (Bits)extent_of(footprint, facts, bound->index, bound->axis));
    case OP_SPAN:
        return estimate_span(bound, footprint->estimates[bound->operands[0]]);
    case OP_LOAD:
        return estimate_load(footprint, bound, facts, hash);
    default:
        return estimate_arithmetic(footprint, bound);
    }
}

// A result that could wrap spans its type.
uint64_t footprint_evaluate(Footprint *footprint, const LaunchFacts *facts) {
    uint64_t hash = 0;
    for (uint32_t i = 0; i < footprint->bounds.count; i++) {
        const Bound *bound = &footprint->bounds.items[i];
        Estimate found = estimate(footprint, bound, facts, &hash);
        Range whole = range_of_type(bound->type);
        if (found.range.low == INT64_MIN || found.range.high > whole.high ||
            found.range.low < (bound->type == AJ_U64 ? 0 : whole.low))
            found = (Estimate){.range = whole};
        footprint->estimates[i] = found;
    }
    return hash;
}

static bool find_patch(const Footprint *footprint, uint32_t index, Patch *patch) {
    const Reach *reach = &footprint->reaches.items[index];
    const Estimate *estimates = footprint->estimates;
    Range guard = estimates[reach->scope.guard].range;
    *patch = (Patch){.array = reach->array,
                     .rank = reach->rank,
                     .effect = reach->effect,
                     .happens = guard.low != 0,
                     .whole = guard.low != 0,
                     .count = footprint->accesses.items[index]};
    for (uint32_t at = reach->scope.loop; at; at = footprint->loops.items[at - 1].outer) {
        int64_t last = estimates[footprint->loops.items[at - 1].counter].range.high;
        patch->count *= last < INT32_MAX - 1 ? (double)last + 1 : 1;
    }
    uint64_t counters = 0;
    for (uint32_t axis = 0; axis < reach->rank; axis++) {
        const Bound *bound = &footprint->bounds.items[reach->indices[axis]];
        patch->count *= bound->op == OP_SPAN ? bound->index : 1;
        Estimate along = estimates[reach->indices[axis]];
        patch->low[axis] = MAX(along.range.low, 0);
        patch->high[axis] = MIN(along.range.high, estimates[reach->extents[axis]].range.low - 1);
        if (patch->low[axis] > patch->high[axis])
            return false;
        patch->whole =
            patch->whole &&
            (is_exact(along) || (along.counters && !along.gap && !(along.counters & counters)));
        counters |= along.counters;
    }
    return guard.high != 0;
}

bool footprint_patch_of(const Footprint *footprint, Value access, Patch *patch) {
    return find_patch(footprint, footprint->reach_of[access], patch);
}

void footprint_patches(const Footprint *footprint, Arena *arena, Patches *patches) {
    Patch patch;
    for (uint32_t i = 0; i < footprint->reaches.count; i++)
        if (find_patch(footprint, i, &patch))
            patches_add(arena, patches, patch);
}

// ---- Boxes

bool patch_clip(Patch *patch, const Patch *other) {
    bool any = true;
    for (uint32_t axis = 0; axis < patch->rank; axis++) {
        patch->low[axis] = MAX(patch->low[axis], other->low[axis]);
        patch->high[axis] = MIN(patch->high[axis], other->high[axis]);
        any = any && patch->low[axis] <= patch->high[axis];
    }
    return any;
}

bool patch_contains(const Patch *outer, const Patch *inner) {
    for (uint32_t axis = 0; axis < outer->rank; axis++)
        if (inner->low[axis] < outer->low[axis] || outer->high[axis] < inner->high[axis])
            return false;
    return true;
}

static bool union_is_box(const Patch *a, const Patch *b) {
    uint32_t differing = 0;
    for (uint32_t axis = 0; axis < a->rank; axis++) {
        if (a->high[axis] + 1 < b->low[axis] || b->high[axis] + 1 < a->low[axis])
            return false;
        differing += a->low[axis] != b->low[axis] || a->high[axis] != b->high[axis];
    }
    return differing <= 1 || patch_contains(a, b) || patch_contains(b, a);
}

void patches_add(Arena *arena, Patches *patches, Patch patch) {
    for (uint32_t i = patches->count; i-- > 0;) {
        const Patch *other = &patches->items[i];
        if (other->array != patch.array || other->effect != patch.effect ||
            other->whole != patch.whole || !union_is_box(other, &patch))
            continue;
        for (uint32_t axis = 0; axis < patch.rank; axis++) {
            patch.low[axis] = MIN(patch.low[axis], other->low[axis]);
            patch.high[axis] = MAX(patch.high[axis], other->high[axis]);
        }
        patch.count += other->count;
        patches->items[i] = patches->items[--patches->count];
        i = patches->count;
    }
    PUSH(arena, patches, patch);
}
