// The intermediate representation: structured SSA over scalars, and over tiles (ir/tile.h).
//
// A function is a tree of regions. A value is visible from its definition to the end of its
// region, nested regions included, and leaves only by being yielded. Leaves (constants, launch
// arguments) stand outside the tree, once each. Every other value is numbered in program order.
// Functions are not edited: a pass reads one and builds the next (ir/rewrite.h).

#pragma once

#include "base/map.h"
#include "base/source.h"
#include "base/vector.h"
#include "ir/op.h"

typedef struct Kernel Kernel;

// An index into Function.values. Zero is no value.
typedef uint32_t Value;
typedef VECTOR(Value) Values;

#define NO_VALUE ((Value)0)

// A list of the values named, which lasts until the end of the enclosing block.
#define VALUES(...)                                                                                \
    ((Values){.items = (Value[]){__VA_ARGS__}, .count = COUNT_OF(((Value[]){__VA_ARGS__}))})
#define NO_VALUES ((Values){0})

typedef struct Region {
    Values arguments, body, yields;
    struct Region *parent; // NULL for a function's body
    Value owner;           // the control op, or NO_VALUE for a function's body
} Region;

// The regions and results of a control op.
//
//   if        operands   condition
//             regions    then and else, which yield the results
//   loop      operands   trips, go, initial values...
//             arguments  counter, carried values...
//             yields     go, carried values...
//             results    carried values...
//   parallel  operands   trips for each axis, the last axis fastest
//             arguments  a counter for each axis
//
// A counter starts at zero and has the type of its trips, an integer of 32 or 64 bits that is
// read as unsigned. A loop runs its body while `go` is true and the counter is below `trips`.
// `parallel` stands only in the outermost region of a kernel that is not yet split into tasks.
typedef struct Control {
    Region regions[2];
    Values results;
} Control;

enum { LOOP_TRIPS, LOOP_GO, LOOP_FIRST_INITIAL };

typedef struct TileSize {
    uint16_t rows, columns, depth;
} TileSize;

typedef struct Instruction {
    Op op;
    Type type; // AJ_NO_TYPE if it has no value
    Values operands;
    Region *region;           // where it is defined; NULL for a leaf
    const Location *location; // may be NULL
    union {
        Bits bits;
        struct {
            uint32_t index; // see the op's row; for an argument or result, its position
            union {
                uint32_t axis;
                Value owner;    // of a result
                uint32_t limit; // of a task's counter: its trips are no more, unless this is zero
            };
        };
        TileSize tile;
        Control *control;
    };
} Instruction;

typedef struct Function {
    Arena *arena;
    Kernel *kernel;
    VECTOR(Instruction *) values;
    Map leaves;
    Map groups; // filled in by ir_memory_group as it is asked
    Region body;
} Function;

Function *function_create(Arena *arena, Kernel *kernel);

static inline const Instruction *ir_at(const Function *function, Value value) {
    return function->values.items[value];
}
static inline Op ir_op(const Function *function, Value value) { return ir_at(function, value)->op; }
static inline Type ir_type(const Function *function, Value value) {
    return ir_at(function, value)->type;
}
static inline Value ir_operand(const Function *function, Value value, uint32_t position) {
    return ir_at(function, value)->operands.items[position];
}
static inline bool ir_is_leaf(const Function *function, Value value) {
    return ir_at(function, value)->region == NULL;
}

// How many regions an op has.
static inline uint32_t op_region_count(Op op) {
    return op == OP_IF ? 2 : op_table[op].form == FORM_CONTROL;
}

// The control op that an argument or a result belongs to; NO_VALUE for a function's argument.
Value ir_owner(const Function *function, Value value);

// Whether `value` is the constant `number`, in whatever type it has. A zero must be positive.
bool ir_is_number(const Function *function, Value value, int64_t number);

bool ir_contains(const Function *function, Op op);

// Whether `inner` is `outer` or is nested in it.
bool region_contains(const Region *outer, const Region *inner);

// One past the last value defined inside a control op.
Value ir_end_of(const Function *function, Value control);

// The innermost loop, serial or parallel, around a region, or NO_VALUE.
Value ir_loop_around(const Function *function, const Region *region);

// Whether a loop may stop before its trips are done.
bool ir_loop_exits_early(const Function *function, Value loop);

// Visits `value` after its operands, and each of them after its own, but for those that are done.
// A chain of operands is as long as the kernel, so it does not recurse.
typedef struct OperandWalk {
    bool (*is_done)(void *data, Value value);
    void (*visit)(void *data, Value value);
    void *data;
} OperandWalk;

void ir_walk_operands(Arena *arena, const Function *function, Value value, OperandWalk walk);

// For each value, how many operands and yields name it.
uint32_t *ir_count_uses(const Function *function);

// The operands of a load, store or atomic, by meaning. Indices are integers of any type.
typedef struct Access {
    Value memory;
    Values indices;
    Value expected; // for compare-and-swap
    Value value;    // NO_VALUE for a load
} Access;

Access ir_access(const Function *function, Value value);
