#include "codegen/streaks.h"

// How many writes are sorted together. A stencil of 3 x 3 x 3 vectors of 4 has 108.
enum { MOST_SORTED = 128 };

// An integer as a constant plus the rest, which has the same stem wherever it has the same value.
// Sums wrap, but two offsets that are in bounds still differ by just what their constants do.
typedef struct Split {
    uint32_t stem; // zero if there is no rest
    Bits constant;
} Split;

static uint32_t number_stem(Arena *arena, Map *stems, const uint64_t key[3], Value value) {
    Word *first = map_insert(arena, stems, key, 3 * sizeof(*key));
    first->number = first->number ? first->number : value;
    return (uint32_t)first->number;
}

static Split *split_integers(const Survey *survey) {
    const Function *function = survey->function;
    Split *splits = NEW_ARRAY(survey->arena, Split, function->values.count);
    Map stems = {0};
    for (Value value = 1; value < function->values.count; value++) {
        const Instruction *instruction = ir_at(function, value);
        Op op = type_in(instruction->type, INTEGERS) ? instruction->op : OP_COUNT;
        splits[value] = op == OP_CONSTANT ? (Split){0, instruction->bits} : (Split){value, 0};
        if (op != OP_ADD && op != OP_SUB && op != OP_MUL)
            continue;
        Split a = splits[instruction->operands.items[0]];
        Split b = splits[instruction->operands.items[1]];
        if (op == OP_MUL && b.stem)
            continue;
        uint64_t key[] = {op, a.stem, op == OP_MUL ? b.constant : b.stem};
        splits[value].stem =
            op != OP_MUL && !b.stem ? a.stem : number_stem(survey->arena, &stems, key, value);
        splits[value].constant = op == OP_MUL   ? a.constant * b.constant
                                 : op == OP_ADD ? a.constant + b.constant
                                                : a.constant - b.constant;
    }
    return splits;
}

typedef struct Finder {
    const Survey *survey;
    const Split *splits;
    Streak *streaks;
} Finder;

static Split split_of(const Finder *finder, Value access) {
    return finder->splits[ir_access(finder->survey->function, access).indices.items[0]];
}

// How many elements `b` lies after `a`, given that they have one stem.
static int64_t distance(const Finder *finder, Value a, Value b) {
    const Function *function = finder->survey->function;
    Type offset = ir_type(function, ir_access(function, a).indices.items[0]);
    Type type = integer_type(type_width(offset), true);
    Bits difference = split_of(finder, b).constant - split_of(finder, a).constant;
    return integer_of_bits(type, bits_of_integer(type, (int64_t)difference));
}

// Whether an access is known to reach another element than each of the writes, which have one stem.
static bool is_beside(const Finder *finder, Values writes, Value access) {
    const Function *function = finder->survey->function;
    if (ir_operand(function, access, 0) != ir_operand(function, writes.items[0], 0) ||
        split_of(finder, access).stem != split_of(finder, writes.items[0]).stem)
        return false;
    for (uint32_t i = 0; i < writes.count; i++)
        if (!distance(finder, writes.items[i], access))
            return false;
    return true;
}

static void insert(const Finder *finder, Values *sorted, Value write) {
    PUSH(finder->survey->arena, sorted, write);
    uint32_t place = sorted->count - 1;
    for (; place > 0 && distance(finder, sorted->items[place - 1], write) < 0; place--)
        sorted->items[place] = sorted->items[place - 1];
    sorted->items[place] = write;
}

// Cuts sorted writes into streaks, and empties the list.
static void cut(const Finder *finder, Values *sorted, bool is_final) {
    for (uint32_t first = 0, end = 0; first < sorted->count; first = end) {
        Value last = sorted->items[first];
        for (end = first + 1; end < MIN(sorted->count, first + LONGEST_STREAK) &&
                              distance(finder, sorted->items[end - 1], sorted->items[end]) == 1;
             end++)
            last = MAX(last, sorted->items[end]);
        finder->streaks[last] = (Streak){{sorted->items + first, end - first, 0}, is_final};
    }
    *sorted = NO_VALUES;
}

static void find_among_adds(const Finder *finder, const bool *is_chosen) {
    const Function *function = finder->survey->function;
    Arena *arena = finder->survey->arena;
    Map open = {0};
    VECTOR(Values *) lists = {0};
    for (Value add = 1; add < function->values.count; add++) {
        if (!is_chosen[add] || ir_op(function, add) == OP_STORE)
            continue;
        uintptr_t key[] = {(uintptr_t)ir_at(function, add)->region, ir_operand(function, add, 0),
                           split_of(finder, add).stem};
        Word *word = map_insert(arena, &open, key, sizeof(key));
        if (!word->pointer)
            PUSH(arena, &lists, word->pointer = NEW(arena, Values));
        Values *sorted = word->pointer;
        if (sorted->count == MOST_SORTED || (sorted->count && !is_beside(finder, *sorted, add)))
            cut(finder, sorted, false);
        insert(finder, sorted, add);
    }
    for (uint32_t i = 0; i < lists.count; i++)
        cut(finder, lists.items[i], false);
}

// A store can wait only while the accesses that pass it reach other elements.
static void find_among_stores(const Finder *finder, const bool *is_chosen, uint32_t group) {
    const Function *function = finder->survey->function;
    Values accesses = finder->survey->accesses[group];
    Values sorted = {0};
    const Region *region = NULL;
    for (uint32_t i = 0; i < accesses.count; i++) {
        Value access = accesses.items[i];
        const Instruction *instruction = ir_at(function, access);
        bool joins = is_chosen[access] && instruction->op == OP_STORE;
        if (sorted.count &&
            (!is_beside(finder, sorted, access) ||
             (joins && (instruction->region != region || sorted.count == MOST_SORTED))))
            cut(finder, &sorted, false);
        if (joins) {
            insert(finder, &sorted, access);
            region = instruction->region;
        }
    }
    if (sorted.count)
        cut(finder, &sorted,
            sorted.count == finder->survey->writes[group].count &&
                !ir_loop_around(function, region));
}

Streak *find_streaks(const Survey *survey, const bool *is_chosen) {
    const Function *function = survey->function;
    Finder finder = {survey, split_integers(survey),
                     NEW_ARRAY(survey->arena, Streak, function->values.count)};
    find_among_adds(&finder, is_chosen);
    for (Value value = 1; value < function->values.count; value++) {
        if (!op_is(ir_op(function, value), WRITES) || !ir_array_accessed(function, value))
            continue;
        uint32_t group = ir_group_accessed(function, value);
        if (survey->writes[group].items[0] == value)
            find_among_stores(&finder, is_chosen, group);
    }
    return finder.streaks;
}
