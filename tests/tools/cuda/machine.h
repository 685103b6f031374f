// A stand-in for libcuda.so.1, which runs the PTX that Adjoin writes and refuses all other.
//
// It follows the PTX ISA and shares no arithmetic with the library. Where the ISA leaves something
// undefined, it faults. driver.c has the API, parse.c reads modules, arithmetic.c gives each
// instruction its value, and the files of grid.h run a launch.

#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "tally.h"

enum { WARP = 32, NAME_SIZE = 96, ERROR_SIZE = 256 };

// clang-format off
typedef enum Opcode {
    MOV, NEG, ABS, NOT, SQRT, RCP, RSQRT, ADD, SUB, MUL, DIV, REM, MIN, MAX, AND, OR, XOR, SHL, SHR,
    MAD, MAD_HIGH, EQ, NE, LT, LE, SELP, BFE, BFI, BREV, CLZ, PRMT,
    CVT, CVT_NEAREST, CVT_TRUNCATE, CVT_FLOOR, CVT_CEIL, CVT_PAIR, EXCH, CAS,
    FIRST_EFFECT,
    JOIN, SPLIT, LOAD, STORE, ATOM, RED, ACTIVE, SHUFFLE, BUTTERFLY, ANY, MATCH,
    LOAD_MATRICES, MMA, WGMMA, WGMMA_FENCE, COPY, FETCH_BOX, SEND_BOX, COMMIT, AWAIT,
    WARP_BARRIER, PROXY_FENCE, MBARRIER_INIT, ARRIVE, SHED_REGISTERS,
    BRANCH, CALL, RETURN, BARRIER, TRY_WAIT, GAIN_REGISTERS, // the last three may block
} Opcode;
// clang-format on

typedef enum Space { NO_SPACE, GLOBAL, READ_ONLY, PARAMETER, LOCAL, SHARED } Space;

typedef struct DataType {
    char kind; // 'b', 'u', 's', 'f', 'p' for a predicate, or 'B' for bf16
    uint8_t width;
} DataType;

// The first registers are the special ones, which hold their values before a warp starts.
enum { TID, NTID, CTAID, NCTAID, LANEID, LANEMASK_LT, LANEMASK_GT, SPECIALS };

typedef struct Datum {
    bool is_register;
    uint8_t width;  // of a register
    uint64_t value; // a register's number, a literal, an address or an instruction's number
} Datum;

// Asynchronous work is committed and awaited in groups, apart for each of these.
typedef enum Queue { COPIES, PRODUCTS, SENDS, QUEUES } Queue;

// Vectors are flattened. An address is a datum, and the first has `displacement`.
typedef struct Statement {
    Opcode opcode, update; // the second is what an atomic applies
    Space space;
    DataType type, source; // the second is for a conversion
    uint8_t length, count;
    bool negates, transposes;
    Queue queue;
    unsigned m, n, k; // of a product
    Datum guard, *data;
    int64_t displacement;
    uint32_t line;
} Statement;

// Variable number k of a function has the address (k + 1) << VARIABLE_BITS.
enum { VARIABLE_BITS = 20 };

typedef struct Variable {
    char name[NAME_SIZE];
    Space space;
    uint32_t offset, size; // one that is external has no size
} Variable;

typedef struct CUfunc_st {
    const struct Module *module;
    char name[NAME_SIZE];
    bool is_entry;
    uint32_t start;
    uint32_t first_register, registers; // a function's result and parameters come first
    uint32_t most_threads, most_registers;
    uint32_t dynamic_limit; // on the shared memory that a launch asks for
    uint32_t sizes[SHARED + 1];
    Variable *variables;
    uint32_t variable_count;
} Routine;

typedef struct Module {
    const void *handle;
    Statement *statements;
    Datum *data;
    Routine *routines;
    uint32_t statement_count, routine_count;
    unsigned capability;
    bool is_specific; // to that capability, as sm_90a is
} Module;

// What cuTensorMapEncodeTiled leaves in its 128 bytes. The innermost axis is first.
typedef struct TensorMap {
    uint64_t mark, address, extents[5], strides[5];
    uint16_t box[5];
    uint8_t rank, size, swizzle; // the last two in bytes
    bool is_float;
} TensorMap;

#define TENSOR_MAP_MARK UINT64_C(0x70616d726f736e65)

typedef struct Geometry {
    uint32_t blocks, threads, shared;
} Geometry;

// Ends the process, for a use of the API that a real driver need not survive.
__attribute__((format(printf, 1, 2))) _Noreturn void complain(const char *format, ...);
void *allocate(size_t count, size_t size); // zeroed

// Returns NULL, with a message in `error`, for text outside the subset.
Module *parse_module(const char *text, char *error);
void free_module(Module *module);

// An allocation has a mark for each byte: twice the last launch that wrote it, or one more than
// twice the last that read it by the read-only path. Returns NULL if any byte is outside.
char *find_bytes(uint64_t address, size_t size, uint32_t **marks);

extern Tally tally;

// Returns false, with a message in `error`, at a fault.
bool run_grid(const Routine *entry, Geometry geometry, const void *parameter, char *error);

// A value cut to a type's width and extended by its kind.
uint64_t extend(DataType type, uint64_t bits);

// The value of an f16, a bf16 or an i8.
float widen(DataType type, uint32_t bits);

// Sets `*fault` if the ISA does not define the result.
uint64_t compute(const Statement *statement, Opcode opcode, const uint64_t *inputs,
                 const char **fault);
