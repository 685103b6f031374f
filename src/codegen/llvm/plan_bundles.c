// Finds the accesses that can move as one: those of a region whose offsets differ by one.
//
// A bundle of loads runs where its first member stands, and one of stores or adds where its last
// does. So loads only move up and writes only down, and what must be kept in order is a write and
// what follows it. An *era* is a stretch of accesses to one group in which no such pair can meet.

#include <stdlib.h>
#include <string.h>

#include "codegen/llvm/plan.h"

enum { MOST_TERMS = 8, MOST_STEPS = 48 };

// An offset, but for its constant: a sum of multiples of values, in wrapping arithmetic.
typedef struct Pattern {
    Value memory, values[MOST_TERMS + 1];
    uint64_t factors[MOST_TERMS];
} Pattern;

typedef struct Offset {
    Pattern pattern;
    uint64_t constant;
    uint32_t count, steps;
} Offset;

// The terms stay sorted, so that equal sums have equal bytes.
static bool add_term(Offset *offset, Value value, uint64_t factor) {
    Pattern *pattern = &offset->pattern;
    uint32_t at = 0;
    while (at < offset->count && pattern->values[at] < value)
        at++;
    if (pattern->values[at] != value) {
        if (offset->count == MOST_TERMS)
            return false;
        for (uint32_t i = offset->count++; i > at; i--) {
            pattern->values[i] = pattern->values[i - 1];
            pattern->factors[i] = pattern->factors[i - 1];
        }
        pattern->values[at] = value;
        pattern->factors[at] = 0;
    }
    pattern->factors[at] += factor;
    return true;
}

static bool split(const Function *function, Offset *offset, Value value, uint64_t factor) {
    const Instruction *instruction = ir_at(function, value);
    const Value *operands = instruction->operands.items;
    Op op = offset->steps++ < MOST_STEPS ? instruction->op : OP_COUNT;
    if (instruction->op == OP_CONSTANT) {
        offset->constant += factor * instruction->bits;
        return true;
    }
    if (op == OP_ADD || op == OP_SUB)
        return split(function, offset, operands[0], factor) &&
               split(function, offset, operands[1], op == OP_ADD ? factor : 0 - factor);
    if (op == OP_MUL && ir_op(function, operands[1]) == OP_CONSTANT)
        return split(function, offset, operands[0], factor * ir_at(function, operands[1])->bits);
    return add_term(offset, value, factor);
}

static Offset offset_of(const Function *function, Value access) {
    Value memory = ir_operand(function, access, 0), index = ir_operand(function, access, 1);
    Offset offset = {.pattern.memory = memory};
    if (!split(function, &offset, index, 1))
        offset = (Offset){.pattern = {memory, {index}, {1}}};
    Type type = ir_type(function, index);
    offset.constant =
        (uint64_t)integer_of_bits(type, bits_of_integer(type, (int64_t)offset.constant));
    return offset;
}

// ---- Eras and families

typedef struct Era {
    uint32_t number;
    const Region *region;
    Pattern written;
    bool has_writes, only_adds;
    bool has_many; // patterns of writes
} Era;

typedef struct Member {
    int64_t constant;
    Value access;
} Member;

typedef VECTOR(Member) Family;

typedef struct Bundler {
    Arena *arena;
    const Function *function;
    TaskPlan *plan;
    Era *eras; // for each group
    uint32_t era_count;
    Map written;  // by era and constant
    Map families; // by era, op and pattern
    VECTOR(Family *) all;
} Bundler;

static bool is_sum(const Bundler *bundler, Value access) {
    return ir_op(bundler->function, access) == OP_ATOMIC_ADD && !bundler->plan->uses[access];
}

static uint32_t enter_era(Bundler *bundler, Value access, const Offset *offset) {
    const Instruction *instruction = ir_at(bundler->function, access);
    Era *era = &bundler->eras[ir_memory_group(bundler->function, offset->pattern.memory)];
    uint64_t cell[] = {era->number, offset->constant};
    bool is_alike = !era->has_many && !memcmp(&era->written, &offset->pattern, sizeof(Pattern));
    bool is_apart = is_alike && !map_find(&bundler->written, cell, sizeof cell);
    if (era->region != instruction->region ||
        (era->has_writes && !is_apart && !(era->only_adds && is_sum(bundler, access))))
        *era = (Era){++bundler->era_count, instruction->region, .only_adds = true};
    if (op_is(instruction->op, WRITES)) {
        era->has_many = era->has_writes && !is_alike;
        era->has_writes = true;
        era->only_adds &= is_sum(bundler, access);
        era->written = offset->pattern;
        cell[0] = era->number;
        map_insert(bundler->arena, &bundler->written, cell, sizeof cell);
    }
    return era->number;
}

static Shape shape_of_offset(const Bundler *bundler, Value access) {
    return bundler->plan->shapes[ir_operand(bundler->function, access, 1)];
}

// The elements from one lane's to the next, if the lanes' bundles may fill a run; or zero.
static uint32_t dense_length(const Bundler *bundler, Value access) {
    int64_t stride = shape_of_offset(bundler, access).stride;
    return stride > 1 && stride <= LONGEST_BUNDLE ? (uint32_t)stride : 0;
}

static bool may_join(const Bundler *bundler, Value access) {
    Op op = ir_op(bundler->function, access);
    Reach reach = bundler->plan->accesses[access].reach;
    bool is_reduced = bundler->plan->accesses[access].atomic == ATOMIC_REDUCE;
    Shape shape = shape_of_offset(bundler, access);
    return (op == OP_LOAD || op == OP_STORE || is_sum(bundler, access)) &&
           !bundler->plan->accesses[access].strip &&
           type_width(ir_type(bundler->function, ir_operand(bundler->function, access, 0))) >= 32 &&
           (is_reduced || reach == REACH_APART || (reach == REACH_STRIDED && shape.stride != -1));
}

static void sort_into_family(Bundler *bundler, Value access) {
    Offset offset = offset_of(bundler->function, access);
    struct {
        uint32_t era, op;
        Pattern pattern;
    } key = {enter_era(bundler, access, &offset), ir_op(bundler->function, access), offset.pattern};
    if (!may_join(bundler, access))
        return;
    Word *entry = map_insert(bundler->arena, &bundler->families, &key, sizeof key);
    if (!entry->pointer) {
        entry->pointer = NEW(bundler->arena, Family);
        PUSH(bundler->arena, &bundler->all, (Family *)entry->pointer);
    }
    PUSH(bundler->arena, (Family *)entry->pointer, (Member){(int64_t)offset.constant, access});
}

// ---- Bundles

static int by_constant(const void *first, const void *second) {
    const Member *a = first, *b = second;
    if (a->constant != b->constant)
        return a->constant < b->constant ? -1 : 1;
    return a->access < b->access ? -1 : 1;
}

// Whether only integers from memory make the lanes' offsets differ.
static bool is_listed(const Bundler *bundler, Value access) {
    const Function *function = bundler->function;
    Offset offset = offset_of(function, access);
    bool has_load = false;
    for (uint32_t i = 0; i < offset.count; i++) {
        Value term = offset.pattern.values[i];
        if (bundler->plan->shapes[term].variation == UNIFORM)
            continue;
        term = ir_op(function, term) == OP_CAST ? ir_operand(function, term, 0) : term;
        if (ir_op(function, term) != OP_LOAD || !type_in(ir_type(function, term), INTEGERS))
            return false;
        has_load = true;
    }
    return has_load;
}

static void add_bundle(Bundler *bundler, Bundle bundle) {
    Value first = bundle.members[0];
    uint32_t dense = dense_length(bundler, first);
    bool is_load = ir_op(bundler->function, first) == OP_LOAD;
    bool is_sure = shape_of_offset(bundler, first).variation == AFFINE && !is_sum(bundler, first);
    // A part of a short element is as well served by runs.
    if (bundle.count < 2 ||
        (is_sure && bundle.count < dense && bundler->plan->accesses[first].reach == REACH_STRIDED))
        return;
    bundle.is_dense = is_sure && bundle.count == dense;
    if (!is_sure && bundle.count == dense)
        bundle.may_be_dense = is_sum(bundler, first)
                                  ? "lanes move together where that needs no atomic"
                                  : "lanes move together, except near a clamp or a wrap";
    else if (!dense && is_listed(bundler, first))
        bundle.may_be_dense =
            "its index is loaded, and lanes move together where that counts up by one";
    for (uint32_t i = 1; i < bundle.count; i++)
        if ((bundle.members[i] < bundle.members[bundle.leader]) == is_load)
            bundle.leader = i;
    const Bundle *copy = arena_copy(bundler->arena, &bundle, sizeof bundle);
    for (uint32_t i = 0; i < bundle.count; i++)
        bundler->plan->accesses[bundle.members[i]].bundle = copy;
}

// Of several members with one constant, the later ones wait for another round.
static void cut_family(Bundler *bundler, Family *family) {
    qsort(family->items, family->count, sizeof(Member), by_constant);
    for (int round = 0; round < LONGEST_BUNDLE && family->count > 1; round++) {
        Bundle bundle = {0};
        uint32_t left = 0;
        int64_t last = 0;
        for (uint32_t i = 0; i < family->count; i++) {
            Member member = family->items[i];
            if (i && member.constant == last) {
                family->items[left++] = member;
                continue;
            }
            uint32_t dense = dense_length(bundler, member.access);
            if (i &&
                (member.constant - 1 != last || bundle.count >= (dense ? dense : LONGEST_BUNDLE))) {
                add_bundle(bundler, bundle);
                bundle = (Bundle){0};
            }
            bundle.members[bundle.count++] = member.access;
            last = member.constant;
        }
        add_bundle(bundler, bundle);
        family->count = left;
    }
}

void plan_bundles(Arena *arena, const Function *function, TaskPlan *plan) {
    Bundler bundler = {arena, function, plan,
                       .eras = NEW_ARRAY(arena, Era, function->values.count)};
    for (Value value = 1; value < function->values.count; value++)
        if (op_is(ir_op(function, value), READS | WRITES) &&
            ir_array_of(function, ir_operand(function, value, 0)))
            sort_into_family(&bundler, value);
    for (uint32_t i = 0; i < bundler.all.count; i++)
        cut_family(&bundler, bundler.all.items[i]);
}
