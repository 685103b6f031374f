// The op table. One row says all that the builder, verifier, printer, parser, constant folder
// and interpreter know of an op.

#pragma once

#include "ir/type.h"

// How an op's operands and result are typed. T is a type from the op's set.
typedef enum Form {
    FORM_LEAF,     // no operands; belongs to no region, and is available everywhere
    FORM_BOUND,    // an argument of a region, or a result of a control op
    FORM_NULLARY,  // () -> T
    FORM_UNARY,    // T -> T
    FORM_BINARY,   // T, T -> T
    FORM_TERNARY,  // T, T, T -> T
    FORM_COMPARE,  // T, T -> u1
    FORM_SELECT,   // u1, T, T -> T
    FORM_CONVERT,  // any -> T
    FORM_LOAD,     // memory, indices... -> T
    FORM_STORE,    // memory, indices..., T
    FORM_ATOMIC,   // memory, indices..., T -> T, the old value
    FORM_EXCHANGE, // memory, indices..., expected T, desired T -> T, the old value
    FORM_PRODUCT,  // S, S, T -> T, where T is product_type(S)
    FORM_EFFECT,   // any values, and no result
    FORM_NATIVE,   // anything, memory too -> T, or no result
    FORM_MESSAGE,  // u1, values...
    FORM_CONTROL,  // see Control in ir.h
} Form;

typedef enum Trait {
    PURE = 1 << 0,       // a function of its operands, defined for all of them
    COMMUTES = 1 << 1,   // its first two operands may be swapped
    ELEMENTARY = 1 << 2, // the prelude implements it for targets that do not
    MEMORY = 1 << 3,     // names memory, whose elements have the instruction's type
    READS = 1 << 4,
    WRITES = 1 << 5,
    TILED = 1 << 6, // a function of its operands as tiles (ir/tile.h), and of its `tile` size
} Trait;

// The directions of differentiation, as a set.
typedef enum Modes { REVERSE_MODE = 1 << 0, FORWARD_MODE = 1 << 1 } Modes;

// The last two columns give the meaning of an op that can be folded: first on integers a and b
// (uint64_t, extended by signedness) of `type`, then on floats x, y and z (double). The result
// is wrapped or rounded to the result's type.
//
// clang-format off
#define OPS(X) \
    /* `bits`. */ \
    X(CONSTANT, "constant", LEAF,    ALL_TYPES, PURE, 0, 0) \
    /* Kernel.scalars[index]. */ \
    X(SCALAR,   "scalar",   LEAF,    ALL_TYPES, PURE, 0, 0) \
    /* Kernel.arrays[index], and its extent and its stride in elements along `axis`. */ \
    X(ARRAY,    "array",    LEAF,    ALL_TYPES, MEMORY, 0, 0) \
    X(EXTENT,   "extent",   LEAF,    INTEGERS,  PURE, 0, 0) \
    X(STRIDE,   "stride",   LEAF,    INTEGERS,  PURE, 0, 0) \
    /* The trip count of a loop that only its flag ends. Its counter may wrap. */ \
    X(FOREVER,  "forever",  LEAF,    INTEGERS,  0, 0, 0) \
    /* No two iterations that run at the same time have the same worker and lane. The worker */ \
    /* is below Launch.workers, and the lane below Task.lanes. */ \
    X(WORKER,   "worker",   LEAF,    INTEGERS,  0, 0, 0) \
    X(LANE,     "lane",     LEAF,    INTEGERS,  0, 0, 0) \
    X(ARGUMENT, "argument", BOUND,   ALL_TYPES, 0, 0, 0) \
    X(RESULT,   "result",   BOUND,   ALL_TYPES, 0, 0, 0) \
    \
    X(NEG,      "neg",      UNARY,   NUMBERS,   PURE, 0 - a, -x) \
    X(ABS,      "abs",      UNARY,   NUMBERS,   PURE, less(type, a, 0) ? 0 - a : a, fabs(x)) \
    X(NOT,      "not",      UNARY,   LOGICAL,   PURE, ~a, 0) \
    X(FLOOR,    "floor",    UNARY,   FLOATS,    PURE, 0, floor(x)) \
    X(CEIL,     "ceil",     UNARY,   FLOATS,    PURE, 0, ceil(x)) \
    X(SQRT,     "sqrt",     UNARY,   FLOATS,    PURE, 0, sqrt(x)) \
    /* The identity, with a derivative only in the Modes of `index`, which are usually none. */ \
    X(DETACH,   "detach",   UNARY,   FLOATS,    PURE, 0, x) \
    X(ADD,      "add",      BINARY,  NUMBERS,   PURE | COMMUTES, a + b, x + y) \
    X(SUB,      "sub",      BINARY,  NUMBERS,   PURE, a - b, x - y) \
    X(MUL,      "mul",      BINARY,  NUMBERS,   PURE | COMMUTES, (a * b), (x * y)) \
    /* On integers these truncate, and give zero for a divisor of zero. */ \
    X(DIV,      "div",      BINARY,  NUMBERS,   PURE, quotient(type, a, b), x / y) \
    X(REM,      "rem",      BINARY,  INTEGERS,  PURE, b ? a - quotient(type, a, b) * b : 0, 0) \
    /* These ignore a NaN operand. They do not commute: at a tie, b has the derivative. */ \
    X(MIN,      "min",      BINARY,  NUMBERS,   PURE, less(type, a, b) ? a : b, x < y || y != y ? x : y) \
    X(MAX,      "max",      BINARY,  NUMBERS,   PURE, less(type, b, a) ? a : b, x > y || y != y ? x : y) \
    X(AND,      "and",      BINARY,  LOGICAL,   PURE | COMMUTES, (a & b), 0) \
    X(OR,       "or",       BINARY,  LOGICAL,   PURE | COMMUTES, a | b, 0) \
    X(XOR,      "xor",      BINARY,  LOGICAL,   PURE | COMMUTES, a ^ b, 0) \
    /* A count that is negative or not below the width shifts every bit out. */ \
    X(SHL,      "shl",      BINARY,  INTEGERS,  PURE, b < 64 ? a << b : 0, 0) \
    X(SHR,      "shr",      BINARY,  INTEGERS,  PURE, shift_right(type, a, b), 0) \
    /* x * y + z. A device rounds once or twice, but always alike. */ \
    X(FMA,      "fma",      TERNARY, FLOATS,    PURE | COMMUTES, 0, fused(type, x, y, z)) \
    /* The same, but z if x is zero, whatever y is: one step of the chain rule. */ \
    X(CHAIN,    "chain",    TERNARY, FLOATS,    PURE, 0, x == 0 ? z : fused(type, x, y, z)) \
    X(EQ,       "eq",       COMPARE, ALL_TYPES, PURE | COMMUTES, a == b, x == y) \
    X(NE,       "ne",       COMPARE, ALL_TYPES, PURE | COMMUTES, a != b, x != y) \
    X(LT,       "lt",       COMPARE, NUMBERS,   PURE, less(type, a, b), x < y) \
    X(LE,       "le",       COMPARE, NUMBERS,   PURE, !less(type, b, a), x <= y) \
    X(SELECT,   "select",   SELECT,  ALL_TYPES, PURE, 0, 0) \
    /* See convert_bits. A bitcast keeps the width. */ \
    X(CAST,     "cast",     CONVERT, ALL_TYPES, PURE, 0, 0) \
    X(BITCAST,  "bitcast",  CONVERT, NUMBERS,   PURE, 0, 0) \
    \
    X(SIN,      "sin",      UNARY,   FLOATS,    PURE | ELEMENTARY, 0, sin(x)) \
    X(COS,      "cos",      UNARY,   FLOATS,    PURE | ELEMENTARY, 0, cos(x)) \
    X(TAN,      "tan",      UNARY,   FLOATS,    PURE | ELEMENTARY, 0, tan(x)) \
    X(ASIN,     "asin",     UNARY,   FLOATS,    PURE | ELEMENTARY, 0, asin(x)) \
    X(ACOS,     "acos",     UNARY,   FLOATS,    PURE | ELEMENTARY, 0, acos(x)) \
    X(TANH,     "tanh",     UNARY,   FLOATS,    PURE | ELEMENTARY, 0, tanh(x)) \
    X(EXP,      "exp",      UNARY,   FLOATS,    PURE | ELEMENTARY, 0, exp(x)) \
    X(LOG,      "log",      UNARY,   FLOATS,    PURE | ELEMENTARY, 0, log(x)) \
    X(ATAN2,    "atan2",    BINARY,  FLOATS,    PURE | ELEMENTARY, 0, atan2(x, y)) \
    X(POW,      "pow",      BINARY,  FLOATS,    PURE | ELEMENTARY, 0, pow(x, y)) \
    \
    /* Its operand, which a gradient must not rely on, for the reason in Kernel.messages[index]. */ \
    X(DOUBT,    "doubt",    UNARY,   ALL_TYPES, PURE, a, x) \
    /* The value of x, with the derivative of y. The second has none until reverse mode has */ \
    /* run, and then becomes the first. See opt/attachments.c. */ \
    X(ATTACH,   "attach",   BINARY,  FLOATS,    PURE, 0, x) \
    X(ATTACH_NEXT, "attach_next", BINARY, FLOATS, PURE, 0, x) \
    /* x. Where that is needed and y is not zero, Kernel.messages[index] is sent as a warning. */ \
    X(CAUTION,  "caution",  BINARY,  FLOATS,    PURE, 0, x) \
    /* Fresh random bits. */ \
    X(RANDOM,   "random",   NULLARY, TYPE_BIT(AJ_U32) | TYPE_BIT(AJ_U64), 0, 0, 0) \
    /* The greatest operand among the active lanes that run in lockstep with this one. */ \
    X(LANES_MAX, "lanes_max", UNARY, UNSIGNED,  0, a, 0) \
    /* Whether all those lanes are active, and the operand is true in each. */ \
    X(EVERY_LANE, "every_lane", UNARY, TYPE_BIT(AJ_U1), 0, a, 0) \
    \
    /* a plus the position along the axis on which the size is not one. */ \
    X(SPAN,     "span",     UNARY,   TYPE_BIT(AJ_I32) | TYPE_BIT(AJ_I64), TILED, a, 0) \
    /* It has no size. */ \
    X(TRANSPOSE, "transpose", UNARY, ALL_TYPES, TILED, a, x) \
    /* Along the one axis on which the size is not one. The second ignores NaN, as max does. */ \
    X(SUM,      "sum",      UNARY,   NUMBERS,   TILED, a, x) \
    X(GREATEST, "greatest", UNARY,   NUMBERS,   TILED, a, x) \
    /* x @ y + z, of rows by depth and depth by columns. Its sums may come in any order. */ \
    X(PRODUCT,  "product",  PRODUCT, NUMBERS,   TILED, 0, 0) \
    /* Its operand, a loop's counter. It asks that the loads of tiles whose indices follow from */ \
    /* it run up to `index` - 1 iterations ahead. */ \
    X(AHEAD,    "ahead",    UNARY,   INTEGERS,  0, a, 0) \
    \
    /* These three occur only in a task that cooperates. An array of `index` elements and one */ \
    /* axis, which the lanes of a worker share. It stands at the top, and starts with anything. */ \
    /* If `axis` is one it lies in the one record of the task's last stream. */ \
    X(COMMON,   "common",   NULLARY, NUMBERS,   MEMORY, 0, 0) \
    /* All lanes reach it together, and then see what each wrote before it to common arrays, */ \
    /* and if `index` is one, to any other. */ \
    X(BARRIER,  "barrier",  EFFECT,  0, 0, 0, 0) \
    /* Tells the reference target of SlotEvent `index` for a ring and a slot, its operands. */ \
    X(SLOT,     "slot",     EFFECT,  0, 0, 0, 0) \
    \
    /* Only in lockstep. Asks the cache for an array's element, at an offset that may be outside. */ \
    X(PREFETCH, "prefetch", NATIVE, ALL_TYPES, 0, 0, 0) \
    \
    /* See ir/nvidia.h. */ \
    X(REGISTERS,      "registers",      NATIVE, ALL_TYPES, 0, 0, 0) \
    X(GET,            "get",            NATIVE, ALL_TYPES, 0, 0, 0) \
    X(SET,            "set",            NATIVE, ALL_TYPES, 0, 0, 0) \
    X(WARP,           "warp",           NATIVE, ALL_TYPES, 0, 0, 0) \
    X(PAIR,           "pair",           NATIVE, ALL_TYPES, 0, 0, 0) \
    X(LOAD_MATRICES,  "load_matrices",  NATIVE, ALL_TYPES, 0, 0, 0) \
    X(WARP_PRODUCT,   "warp_product",   NATIVE, ALL_TYPES, 0, 0, 0) \
    X(BEGIN_PRODUCTS, "begin_products", NATIVE, ALL_TYPES, 0, 0, 0) \
    X(GROUP_PRODUCT,  "group_product",  NATIVE, ALL_TYPES, 0, 0, 0) \
    X(COPY_AHEAD,     "copy_ahead",     NATIVE, ALL_TYPES, 0, 0, 0) \
    X(BOX_MAP,        "box_map",        NATIVE, ALL_TYPES, 0, 0, 0) \
    X(SEND_BOX,       "send_box",       NATIVE, ALL_TYPES, 0, 0, 0) \
    X(COMMIT,         "commit",         NATIVE, ALL_TYPES, 0, 0, 0) \
    X(AWAIT,          "await",          NATIVE, ALL_TYPES, 0, 0, 0) \
    X(TAKE_SLOT,      "take_slot",      NATIVE, ALL_TYPES, 0, 0, 0) \
    X(FETCH_BOX,      "fetch_box",      NATIVE, ALL_TYPES, 0, 0, 0) \
    X(RELEASE_SLOT,   "release_slot",   NATIVE, ALL_TYPES, 0, 0, 0) \
    \
    /* See ir/matrices.h. */ \
    X(MATRICES,       "matrices",       NATIVE, ALL_TYPES, 0, 0, 0) \
    X(CLEAR_MATRIX,   "clear_matrix",   NATIVE, ALL_TYPES, 0, 0, 0) \
    X(LOAD_MATRIX,    "load_matrix",    NATIVE, ALL_TYPES, 0, 0, 0) \
    X(STORE_MATRIX,   "store_matrix",   NATIVE, ALL_TYPES, 0, 0, 0) \
    X(MATRIX_PRODUCT, "matrix_product", NATIVE, ALL_TYPES, 0, 0, 0) \
    X(GROUP_BARRIER,  "group_barrier",  NATIVE, ALL_TYPES, 0, 0, 0) \
    X(RUNS,           "runs",           NATIVE, ALL_TYPES, 0, 0, 0) \
    X(LOAD_RUN,       "load_run",       NATIVE, ALL_TYPES, 0, 0, 0) \
    X(STORE_RUN,      "store_run",      NATIVE, ALL_TYPES, 0, 0, 0) \
    \
    /* A private array of `index` elements and one axis, zeroed each time this is reached. */ \
    X(LOCAL,    "local",    NULLARY, ALL_TYPES, MEMORY, 0, 0) \
    /* A private array with one cell for each record of Task.streams[index]; or unless `axis` */ \
    /* is zero, with so many, among which a second index chooses. */ \
    X(SAVED,    "saved",    NULLARY, ALL_TYPES, MEMORY, 0, 0) \
    /* Whether stream `index` has room for this many records. */ \
    X(FITS,     "fits",     CONVERT, BOOLEANS,  0, 0, 0) \
    X(LOAD,     "load",     LOAD,    ALL_TYPES, READS, 0, 0) \
    X(STORE,    "store",    STORE,   ALL_TYPES, WRITES, 0, 0) \
    X(ATOMIC_ADD, "atomic_add", ATOMIC, NUMBERS, READS | WRITES, 0, 0) \
    X(ATOMIC_MUL, "atomic_mul", ATOMIC, NUMBERS, READS | WRITES, 0, 0) \
    X(ATOMIC_MIN, "atomic_min", ATOMIC, NUMBERS, READS | WRITES, 0, 0) \
    X(ATOMIC_MAX, "atomic_max", ATOMIC, NUMBERS, READS | WRITES, 0, 0) \
    X(ATOMIC_AND, "atomic_and", ATOMIC, LOGICAL, READS | WRITES, 0, 0) \
    X(ATOMIC_OR,  "atomic_or",  ATOMIC, LOGICAL, READS | WRITES, 0, 0) \
    X(ATOMIC_XOR, "atomic_xor", ATOMIC, LOGICAL, READS | WRITES, 0, 0) \
    X(ATOMIC_EXCHANGE, "atomic_exchange", ATOMIC, ALL_TYPES, READS | WRITES, 0, 0) \
    /* Compares bit patterns, for floats too, and never fails spuriously. */ \
    X(ATOMIC_CAS, "atomic_cas", EXCHANGE, ALL_TYPES, READS | WRITES, 0, 0) \
    \
    /* If its first operand is true, sends Kernel.messages[index] with the others. */ \
    X(MESSAGE,  "message",  MESSAGE, 0, 0, 0, 0) \
    X(IF,       "if",       CONTROL, 0, 0, 0, 0) \
    X(LOOP,     "loop",     CONTROL, 0, 0, 0, 0) \
    X(PARALLEL, "parallel", CONTROL, 0, 0, 0, 0)
// clang-format on

#define X(id, name, form, types, traits, on_integers, on_floats) OP_##id,
typedef enum Op { OPS(X) OP_COUNT } Op;
#undef X

typedef struct OpInfo {
    const char *name;
    Form form;
    Types types;
    unsigned traits;
} OpInfo;

extern const OpInfo op_table[OP_COUNT];

static inline bool op_is(Op op, unsigned traits) { return (op_table[op].traits & traits) != 0; }
static inline bool op_is_atomic(Op op) { return op_is(op, READS) && op_is(op, WRITES); }

// The op that an atomic applies to the old value and its operand, or OP_COUNT for the exchanges.
Op atomic_arithmetic(Op atomic);

// The value of a pure op with a result of type `result`, whose last operand has type `type`.
Bits evaluate_op(Op op, Type result, Type type, const Bits *operands);
