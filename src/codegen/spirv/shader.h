// One task on its way to becoming an entry point, and the files that share the work.

#pragma once

#include "codegen/packs.h"
#include "codegen/pen.h"
#include "codegen/spirv/module.h"
#include "ir/tile.h"

// By the type of a view, and then by whether it is a vector of that type.
typedef Id ForEachView[TYPE_COUNT][2];

// How a task reaches one array. See views.c and pointers.c.
typedef struct ArrayViews {
    Route route;
    Id origin; // unless it has one window, reached by address
    Types all;
    Type plain;          // the view of loads and stores
    bool is_swapped;     // compare-and-swap may change a word while another lane loads it
    bool is_wide;        // packs reach it through vectors of `plain`, which are a view of their own
    bool has_runs;       // load_run reaches it, likewise, through vectors of words
    bool is_aliased;     // its memory has another view, through this array or another
    Id image, texel;     // the variables of a texel buffer, and of the channels on their way to it
    ForEachView holders; // of an aliased array, the variable for its pointers
} ArrayViews;

typedef struct Split {
    Id rest;
    int64_t constant;
} Split;

// The arguments of an axis, as in codegen/odometer.h.
typedef struct AxisIds {
    Id start, room, period, multiplier, shift;
} AxisIds;

// What an invocation finds its iterations by.
typedef struct Grid {
    Id invocation, workgroup, lane;
    Id count, packs, turn;
    Id *first_workers; // for each value that is the worker, in its type
    AxisIds axes[AJ_MAX_RANK];
} Grid;

typedef struct Shader {
    SpirvModule *module;
    Notes *notes;
    const Task *task;
    const Function *function;
    Arena *lasting; // the entry's
    EntryPoint *entry;
    uint32_t *uses;
    Id *ids;              // for each value; a local's is its variable
    bool *uniform;        // for each value, whether a whole workgroup agrees on it
    Map views;            // the ArrayViews of each array that the task uses, by its index
    Map splits;           // from the id of an i32 that is a sum with a constant, to its Split
    Id *addresses;        // for each window
    ForEachView *buffers; // for each window, the variable of its descriptor
    Values atomics;       // all that the task has
    Types types;          // those that it computes in
    Words interface;      // the global variables that it uses
    Words variables;      // these must open the function's first block
    Words code;
    Id zero;        // a u32 argument, whose value the driver cannot know
    Id block;       // the label of the block being written
    uint32_t depth; // of the regions that are open
    Id guard;       // in an `if` that is written flat, whether this arm is taken
    Grid grid;

    bool orders_arrays; // a barrier does
    uint32_t *units;    // for each common array, the bytes in an element of its variable

    // The rest is planned only for a GPU.
    Survey survey;
    Packs *packs; // or NULL
    const char *why_no_packs;
    Id (*moved)[LONGEST_VECTOR]; // for each member and iteration, what it loads or stores
    uint32_t copy;               // one more than the iteration of a pack being written, or zero
    Combining combining;
    Id totals[MOST_TOTALS]; // their variables
    Id pools[POOLS];        // likewise
    Id subgroup_size;
    Id is_in_warp; // whether the subgroup is laid out as the plan expects
} Shader;

// ---- regions.c

void shader_write_region(Shader *shader, const Region *region);

// The first forgets the id of each instruction. The second writes a value that has none, with what
// it needs.
void shader_forget(Shader *shader);
Id shader_recompute(Shader *shader, Value value);

// ---- code.c: instructions and structured control flow

void shader_emit(Shader *shader, SpvOp op, Words operands);

// An instruction with a result, whose type is given as SPIR-V's or as the IR's.
Id shader_result(Shader *shader, SpvOp op, Id type, Words operands);
Id shader_op(Shader *shader, SpvOp op, Type type, Words operands);

Id shader_u32(Shader *shader, uint32_t number);
Id shader_variable(Shader *shader, Id type);
Id shader_global(Shader *shader, SpvStorageClass storage, Id type);
void shader_bind(Shader *shader, Id variable, Descriptor descriptor);

// The value of a built-in, or the x of one that is a vector. An entry reads each only once.
Id shader_built_in(Shader *shader, SpvBuiltIn built_in);

typedef struct Selection {
    Id otherwise, merge;
    Id ends[2]; // the last block of each arm
} Selection;

Selection shader_begin_if(Shader *shader, Id condition);
void shader_begin_else(Shader *shader, Selection *selection); // optional
void shader_end_if(Shader *shader, Selection *selection);

// A loop is written in this order: begin, carry each value, compute the condition, `while`, the
// body, update each carried value, end. Carried values stay visible after the loop.
typedef struct Repetition {
    Id before, header, latch, merge;
} Repetition;

typedef struct Carried {
    Id id;
    Type type;
    uint32_t patch; // where in Shader.code its next value goes
} Carried;

Repetition shader_begin_loop(Shader *shader);
Carried shader_carry(Shader *shader, const Repetition *loop, Type type, Id initial);
void shader_while(Shader *shader, const Repetition *loop, Id condition);
void shader_update(Shader *shader, Carried carried, Id next);
void shader_end_loop(Shader *shader, const Repetition *loop);

// ---- arithmetic.c

// Any pure op but a conversion. `type` is that of the last operand.
Id shader_apply(Shader *shader, Op op, Type type, Words operands);
Id shader_binary(Shader *shader, Op op, Type type, Id a, Id b);
Id shader_select(Shader *shader, Type type, Id condition, Id a, Id b);
Id shader_divide_tamely(Shader *shader, Id a, Id b); // see DIVISION_IS_TAME
Id shader_estimate_inverse_root(Shader *shader, Id number);
Id shader_estimate_inverse(Shader *shader, Id number);
Id shader_conceal(Shader *shader, Type type, Id value); // the driver cannot tell where it came from
void shader_hide_discards(Shader *shader, const Instruction *instruction, Words operands);
Id shader_constant(Shader *shader, Type type, Bits bits);
Id shader_cast(Shader *shader, Type to, Type from, Id value);
Id shader_bitcast(Shader *shader, Type to, Type from, Id value);

// In division.c. The quotient or the remainder of i64 or u64, as C has them.
Id shader_divide_longs(Shader *shader, Op op, Type type, Id a, Id b);

// ---- arguments.c

// Defines the grid and the leaves, and describes their arguments in the entry.
void shader_read_arguments(Shader *shader);

// Defines the counters and the worker of the iteration that is `steps` into the dispatch.
void shader_find_iteration(Shader *shader, Id steps);

// ---- views.c

// Decides through which types each array is reached.
void shader_choose_views(Shader *shader);

// NULL for a private array.
ArrayViews *shader_views(const Shader *shader, Value memory);

// The type through which an atomic reaches an element.
Type shader_atomic_view(const Shader *shader, Op op, Type type);

// ---- pointers.c

// Where an element of an array is.
typedef struct Cell {
    ArrayViews *views;
    Type type, view;
    uint32_t length;  // in elements; more than one makes the view a vector
    Id pointer;       // or zero, if it depends on the window
    Id window, index; // behind descriptors
    Id shift;         // for a narrow element in a word, the position of its lowest bit; else zero
} Cell;

void shader_note_split(Shader *shader, Value sum, Id id);
Id shader_offset(Shader *shader, Type type, Access access);
Id shader_pointer_at(Shader *shader, Type view, Id address);
Cell shader_locate(Shader *shader, Access access, Type view);

// The cell of `length` elements in the plain view, which begins `ahead` elements after an access's.
// If there are several, it must be aligned to its size.
Cell shader_locate_run(Shader *shader, Access access, int64_t ahead, uint32_t length);
Cell shader_locate_words(Shader *shader, Access access); // the cell of a load_run
Id shader_cell_type(Shader *shader, const Cell *cell);

// A load, store or atomic. `rest` is the operands after the pointer.
Id shader_reach(Shader *shader, const Cell *cell, SpvOp op, Words rest);

// An element as the cell's view has it, a narrow one in its place among zeros, and back.
Id shader_to_view(Shader *shader, const Cell *cell, Id element);
Id shader_from_view(Shader *shader, const Cell *cell, Id word);

// ---- memory.c

Id shader_local(Shader *shader, Type type, uint32_t count);
Id shader_load(Shader *shader, Access access);
void shader_store(Shader *shader, Access access, Id value);

// ---- workgroups.c

void shader_plan_workgroup(Shader *shader);
Id shader_scope(Shader *shader, MatrixScope scope);
void shader_barrier(Shader *shader, MatrixScope among, bool with_arrays);

// The masks of memory operands. After the second comes an alignment.
uint32_t shader_common_access(const Shader *shader);
uint32_t shader_array_access(const Shader *shader);

// Through a pointer to workgroup memory.
Id shader_load_shared(Shader *shader, Type type, Id pointer);
void shader_store_shared(Shader *shader, Id pointer, Id value);

Id shader_common(Shader *shader, Value common);
uint32_t shader_elements_in_unit(const Shader *shader, Value common);
Id shader_common_pointer(Shader *shader, Value common, Id offset);

Id shader_runs(Shader *shader, uint32_t count);
void shader_load_run(Shader *shader, const Instruction *load);
void shader_store_run(Shader *shader, const Instruction *store);

// ---- matrices.c

MatrixScope matrix_scope(const Function *function, Value matrices);
uint32_t matrix_line_length(const Function *function, Value access); // in elements

Id shader_matrices(Shader *shader, Value matrices);
void shader_clear_matrix(Shader *shader, Values operands);
void shader_move_matrix(Shader *shader, Value access);
void shader_multiply_matrices(Shader *shader, Values operands);

// ---- atomics.c

Id shader_atomic_load(Shader *shader, Access access);
void shader_store_in_word(Shader *shader, const Cell *cell, Id element);
Id shader_atomic(Shader *shader, Value value);

// Applies an atomic other than a compare-and-swap, with another operand. Returns the old value.
Id shader_update_element(Shader *shader, Op op, Access access, Id operand);

// ---- combining.c

void shader_plan_writes(Shader *shader);

// A board is an array in workgroup memory.
Id shader_board(Shader *shader, Type type, uint32_t count);
Id shader_place_on(Shader *shader, Id board, Type type, Id index);

Id shader_meet(Shader *shader, Values adds, Id *values); // as Strokes.meet

// These stand before and after all iterations, where a workgroup's control flow is uniform.
void shader_start_totals(Shader *shader);
void shader_flush_totals(Shader *shader);

// Notes the way of an atomic on an array. Writes it and returns true, if it is combined with
// others.
bool shader_combine(Shader *shader, Value atomic);

// ---- pen.c

Pen shader_pen(Shader *shader);

// Defines Shader.is_in_warp, before all iterations.
void shader_find_warp(Shader *shader);

// ---- packs.c

void shader_plan_packs(Shader *shader);

// Writes the iterations of a pack, whose first has its counters defined.
void shader_write_pack(Shader *shader);

// Deals with an access and returns true, if the pack being written makes it.
bool shader_access_in_pack(Shader *shader, Value value);

// ---- texels.c

Id shader_load_texel(Shader *shader, Access access);
void shader_store_texel(Shader *shader, Access access, Id value);

// ---- notes.c

// Why a task gets neither packs nor any plan for its atomics, or NULL.
const char *shader_decline_plans(const Shader *shader);

void shader_require_types(const Shader *shader);
void shader_write_notes(const Shader *shader);
