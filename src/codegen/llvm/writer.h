// Writes LLVM IR as text. It knows LLVM's syntax, and nothing of our IR or of any target.
//
// There are no phis: state that crosses control flow lives in variables, which LLVM's mem2reg pass
// turns into registers. Every name is made up here, so no text from the user reaches LLVM.

#pragma once

#include "base/map.h"
#include "base/text.h"
#include "base/vector.h"
#include "ir/type.h"

// Stands for LLVM's `ptr` where a Type is expected.
#define POINTER AJ_NO_TYPE

// Likewise for a pointer into one of the other address spaces.
enum { LAST_ADDRESS_SPACE = 5 };
#define POINTER_INTO(space) ((Type)(TYPE_COUNT - 1 + (space)))

// An LLVM value. It is a scalar if it has one lane, and is absent if it has no name.
typedef struct Term {
    Type type;
    uint32_t lanes;
    const char *name;
} Term;

// A list of terms, as a pointer and a count.
#define TERMS(...) (const Term[]){__VA_ARGS__}, COUNT_OF(((const Term[]){__VA_ARGS__}))

typedef struct LlvmText {
    Text text;
    Map functions; // the names declared or defined so far
    uint32_t tables;
    bool has_fma;      // of the target, as are the rest
    bool has_rounding; // floor and ceil are instructions
    bool has_mask_registers;
    bool has_float_minimum; // as IEEE 754 has it, which x86 lacks
    uint32_t stack_space;   // the address space of variables
} LlvmText;

// One function on its way into a module. It is kept in pieces, so that lines can be added late.
typedef struct Writer {
    Arena *arena;
    LlvmText *module;
    VECTOR(Text *) pieces;
    Text *out; // the piece that lines go to
    uint32_t names;
} Writer;

// ---- Functions

// Whether nothing of this name is in the module yet. The caller must then put it there.
bool claim_function(LlvmText *module, const char *name);

// `signature` is a format, as for `emit`, for what follows "define". The function has the
// attributes #0.
Writer begin_function(LlvmText *module, const char *signature, ...);
void end_function(Writer *writer);

// A place, at this point of the function, for lines that are written later by way of Writer.out.
Text *leave_gap(Writer *writer);

// ---- Instructions
//
// In a format, $v is a Term with its type, $n a Term's name alone and $t its type alone; $s is a
// string and $u a uint32_t.

void emit(Writer *writer, const char *format, ...);

// Emits an instruction that has a result, and returns that.
Term assign(Writer *writer, Type type, uint32_t lanes, const char *format, ...);

// Calls an intrinsic, and declares it if need be. `result` is a term of the type that it returns,
// or an absent one for void.
Term call_intrinsic(Writer *writer, Term result, const char *name, const Term *arguments,
                    size_t count);

// Terms with their types, as a call lists them.
const char *list_terms(Writer *writer, const Term *terms, size_t count);

// A type as it is spelled in the name of an intrinsic, such as "v8f32".
const char *mangled(Writer *writer, Term term);

Term constant(Writer *writer, Type type, uint32_t lanes, Bits bits);
Term constant_like(Writer *writer, Term like, Bits bits);

// The address of an array of u64 that is added to the module.
Term constant_table(Writer *writer, const uint64_t *numbers, uint32_t count);

// The integer vector 0, stride, 2 * stride, and so on.
Term steps(Writer *writer, Type type, uint32_t lanes, int64_t stride);

Term splat(Writer *writer, Term scalar, uint32_t lanes);

// Picks `count` lanes from `a` followed by `b`. A negative index leaves its lane undefined.
Term shuffle(Writer *writer, Term a, Term b, const int *indices, uint32_t count);

// The address `index` elements of `type` past `base`. Either may be a vector.
Term element_address(Writer *writer, Type type, Term base, Term index);
Term byte_address(Writer *writer, Term base, uint64_t offset);

// Both assume only an element's alignment.
Term load_from(Writer *writer, Type type, uint32_t lanes, Term address);
void store_to(Writer *writer, Term address, Term value);

// ---- Variables

typedef struct Variable {
    Type type;
    uint32_t lanes;
    Term address;
} Variable;

// The address of `count` elements that last as long as the function's call.
Term reserve_stack(Writer *writer, Type type, uint32_t lanes, uint32_t count);

// It must be set on every path before it is read.
Variable new_variable(Writer *writer, Type type, uint32_t lanes);
Variable variable_from(Writer *writer, Term initial);
Term read_variable(Writer *writer, Variable variable);
void set_variable(Writer *writer, Variable variable, Term value);

// ---- Control flow

// The label that closes a construct, or repeats it.
typedef uint32_t Label;

Label begin_if(Writer *writer, Term condition);
Label begin_unlikely(Writer *writer, Term condition); // an `if` that is seldom taken
Label begin_else(Writer *writer, Label open);
void end_if(Writer *writer, Label open);

Label begin_do(Writer *writer);
void end_do_while(Writer *writer, Label top, Term condition);
