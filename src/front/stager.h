// The staging evaluator, which runs a syntax tree and leaves IR behind.
//
// What is known at compile time is computed, with Python's meaning, and the rest is emitted. A
// frame is either staged, so that its assignments make variables and its `if` and `for` make
// control flow, or plain Python, as a file's top level is. Expressions are alike in both.

#pragma once

#include "front/object.h"
#include "ir/build.h"

// docs/limits.md states these. They bound the C stack, and the time that staging can take.
enum {
    CALL_LIMIT = 100,       // calls within calls
    RECURSION_LIMIT = 1000, // expressions, statements and objects within each other, in all
    UNROLL_LIMIT = 256,     // trips of a loop that an inlined plain function runs at compile time
    REGION_LIMIT = 250,     // run-time control flow within run-time control flow
    MATRIX_LIMIT = 65536,   // elements
    STEP_LIMIT = 10000000,  // syntax evaluated, objects made and instructions emitted
};

typedef struct Variable {
    const char *name;
    Object *object;
    struct Variable *shadowed;
    uint32_t birth, last_read; // by the clock
    const char *read_only;     // why it cannot be assigned, or NULL
    bool is_alias;             // its object may belong to another name, or to an array
    bool is_loop_target;
    const Location *lost_at; // the loop that took its name, or NULL
    const char *lost_because;
} Variable;

// A value that control flow chooses, and the region at whose end it is chosen.
typedef struct Site {
    Region *region;
    Object *value;
    const Node *node;
} Site;

typedef VECTOR(Site) Sites;

// One call of a function, the body of a class, or the top level of a file.
struct Frame {
    const Source *source;
    void *scope; // the handle of the host's function whose names these are, or NULL
    const Frame *closure;
    const Frame *captured; // the closure of a function defined here
    const Definition *function;
    const Location *caller;
    bool is_staged;
    bool is_inlined; // it runs at each launch, though it may not be staged yet
    Map names, loop_names;
    VECTOR(Variable *) variables; // those in scope, oldest first
    DataType *class_type;
    Object *return_type;
    Sites returns;
};

// Where instructions go.
typedef struct Position {
    Region *region;
    uint32_t depth; // regions around it, as the source has them
    uint32_t epoch; // parallel loops before it
} Position;

typedef enum ExitKind { EXIT_ITERATION, EXIT_LOOP, EXIT_FUNCTION } ExitKind;

// What `continue`, `break` or `return` leaves.
typedef struct Exit {
    ExitKind kind;
    struct Exit *outer;
    Position start;
    uint32_t opened;      // by the clock
    uint32_t jumps;       // that set the flag, to here or beyond
    uint32_t outer_jumps; // of `outer`, at the start
    bool is_target;       // some jump ends here
    bool is_parallel;
    bool repeats; // it is a run-time loop
    Value flag;
} Exit;

// The run-time control flow around the place being staged.
typedef struct Nesting {
    uint32_t opened, loop_opened; // when the innermost `if` or loop, and loop, began; or zero
    uint32_t tiles_opened;        // when the outermost loop over `aj.tiles` began; or zero
    uint32_t stopped;             // how much of Stager.stopped is in force
    bool is_serial;               // a `for` here is not in the kernel's outermost block
    bool is_parallel;
} Nesting;

struct Stager {
    Arena *arena;
    Prelude *prelude;
    Kernel *kernel;
    Builder builder;
    Defaults defaults;
    bool is_staging; // false at the top level of a file, where only constants exist
    bool checks;
    unsigned loading; // the prelude files whose top levels are running

    Frame *frame;
    const Node *node;     // the innermost being evaluated
    const Location *last; // the location made last, which is usually the next one needed
    bool is_static;       // within `static(...)`
    bool may_wrap;        // the arithmetic is the compiler's own, so its overflow is not reported
    TileForm spread;      // of the tile whose elements an operator is being applied to
    uint32_t calls, recursion, steps;

    uint32_t clock, depth, epoch;
    Nesting nesting;
    Exit *exit;
    bool is_pending;          // a jump may have been taken, so the next statement needs a guard
    bool is_unreachable;      // a jump has been taken
    bool serializes;          // the next loop is serial
    bool is_reordered;        // values are no longer numbered in program order
    VECTOR(uint32_t) stopped; // arrays whose loads have no derivative
    Map spills, warnings;

    aj_host *host;          // NULL while the transcript is replayed
    Transcript *transcript; // of a kernel that a host defines
    uint32_t replayed;      // exchanges
    Map scopes, imported;   // by handle: the names that were asked for, and what cannot change
    Objects lent;
    Signature *discovered; // the first staging fills this in, and declares what it finds
    VECTOR(Parameter) captures;
    VECTOR(Binding) bindings, capture_bindings;
};

// ---- stager.c: errors, limits and names

Stager *stager_create(Arena *arena, Prelude *prelude, Kernel *kernel);
Function *stager_finish(Stager *stager);

const Location *here(Stager *stager);
PRINTF(3) _Noreturn void reject_as(Stager *stager, aj_cause cause, const char *format, ...);

// A mistake has the cause that Taichi gives it, which for most is the type.
#define reject(stager, ...) reject_as(stager, AJ_CAUSE_TYPE, __VA_ARGS__)
#define reject_syntax(stager, ...) reject_as(stager, AJ_CAUSE_SYNTAX, __VA_ARGS__)
#define reject_index(stager, ...) reject_as(stager, AJ_CAUSE_INDEX, __VA_ARGS__)

// Warns once for each place in the source, and never in the prelude.
PRINTF(2) void caution(Stager *stager, const char *format, ...);

void spend_steps(Stager *stager, Integer steps);

// Every recursion is bracketed by these.
void descend(Stager *stager);
static inline void ascend(Stager *stager) { stager->recursion--; }

Frame *new_frame(Stager *stager, const Source *source, void *scope, const Frame *closure);
Variable *find_variable(const Frame *frame, const char *name);
Variable *add_variable(Stager *stager, const char *name, Object *object);
Object *look_up_name(Stager *stager, const char *name);

// Ends the scope of all variables after the first `count`.
void drop_variables(Stager *stager, uint32_t count);

// ---- emit.c. These fold constants, and accept operands from any region (see `in_reach`).

Builder *builder_here(Stager *stager);
Value in_reach(Stager *stager, Value value);
Type type_of_value(const Stager *stager, Value value);
Value emit_apply(Stager *stager, Op op, Values operands);
Value emit_binary(Stager *stager, Op op, Value a, Value b);
Value emit_with(Stager *stager, Op op, Value a, int64_t number);
Value emit_select(Stager *stager, Value condition, Value a, Value b);
Value emit_convert(Stager *stager, Op op, Type type, Value a);
Value emit_cast(Stager *stager, Type type, Value a);
Value emit_get(Stager *stager, Value local);
void emit_set(Stager *stager, Value local, Value value);
bool is_constant_value(const Stager *stager, Value value);

// ---- flow.c

typedef struct Branch {
    Position start, ends[2];
    Control *control;
    Nesting outer;
    uint32_t jumps;
    bool is_pending, is_unreachable; // at the end of the first arm
} Branch;

Position current_position(const Stager *stager);
void resume_at(Stager *stager, Position position);

// Called once the builder is inside a new region. Returns the nesting to restore afterwards.
Nesting enter_control(Stager *stager, bool is_loop);

void begin_branch(Stager *stager, Branch *branch, Value condition);
void begin_other_arm(Stager *stager, Branch *branch);
void end_branch(Stager *stager, Branch *branch);

void begin_exit(Stager *stager, Exit *exit, ExitKind kind);
void end_exit(Stager *stager, Exit *exit);
void jump_to(Stager *stager, ExitKind kind);
void guard_pending(Stager *stager);

// The value of whichever site was reached, in the type that they have in common.
Object *merge_sites(Stager *stager, Sites sites);

// Whether this place is reached once whenever something born then exists.
bool is_settled(const Stager *stager, uint32_t birth);

// Rejects a compile-time change to something, if the change might not happen at run time.
void require_settled(Stager *stager, uint32_t birth, const char *what);
void require_mutable(Stager *stager, const Object *object);

// ---- convert.c

Object *scalar_object(Stager *stager, Value value);

Defaults literal_types(const Stager *stager);
Type builtin_type(const Stager *stager, const Builtin *builtin); // of `int`, `float` or `bool`

// Of a scalar, or of a matrix's or a tile's elements. A number has its default type.
Type scalar_type(Stager *stager, const Object *object);
Type common_type(Stager *stager, Objects objects);
bool integer_fits(Integer integer, Type type);

// A scalar as a cast gives it, and in its own type.
Value value_as(Stager *stager, Object *scalar, Type type);
Value value_of(Stager *stager, Object *scalar);

// Whether an object is true: a constant, if that is known.
Value truth_value(Stager *stager, Object *object);
bool constant_truth(Stager *stager, Object *object, const char *what);
Integer constant_integer(Stager *stager, Object *object, const char *what);
const char *constant_string(Stager *stager, Object *object, const char *what);

// NULL if it is not a type. `int`, `float` and `bool` are types.
const DataType *as_data_type(Stager *stager, const Object *object);
Type require_scalar_type(Stager *stager, const Object *object);
const DataType *data_type_of(Stager *stager, const Object *object);

Object *cast_object(Stager *stager, Object *object, Type type);
Object *convert_object(Stager *stager, Object *object, const DataType *type, const char *what);
Object *filled_object(Stager *stager, const DataType *type, Object *number);

// ---- place.c

Object *new_cell(Stager *stager, Value memory, Values indices);
Object *new_local(Stager *stager, Type type, Shape shape);

// Reads every cell in it.
Object *load_object(Stager *stager, Object *object);

// A copy, with new variables for whatever in it can be one.
Object *declare_object(Stager *stager, Object *value);
void store_object(Stager *stager, Object *place, Object *value);

// Converts a scalar for a store, with a warning if that may change it.
Value stored_value(Stager *stager, Object *scalar, Type to);

// Whether other iterations of a parallel loop may reach a numeric place.
bool is_shared_place(Stager *stager, Object *place);

// Applies an atomic op, or OP_SUB, and returns the old value. Only compare-and-swap has `expected`.
Object *update_atomically(Stager *stager, Op op, Object *place, Object *expected, Object *value);

// ---- access.c

Object *get_item(Stager *stager, Object *subject, Object *index);
Object *find_attribute(Stager *stager, Object *subject, const char *name); // or NULL
Object *get_attribute(Stager *stager, Object *subject, const char *name);
// `dtype`, `n` or `m`, of something with such elements; or NULL.
Object *shape_attribute(Stager *stager, Shape shape, Type type, const char *name);
int find_member(const DataType *type, const char *name); // or -1

// ---- array.c

// The kernel's array, which for an array of structs is that of its first member.
const Array *array_entry(const Stager *stager, const Object *array);
uint32_t array_rank(const Stager *stager, const Object *array);
Object *array_shape(Stager *stager, Object *array);
Object *array_indices(Stager *stager, Object *array); // as a range
Object *index_array(Stager *stager, Object *array, Object *index);
Object *array_attribute(Stager *stager, Object *array, const char *name); // or NULL
// Whether the subject is an array, and the name `grad` or `dual`.
bool names_derivative(const Object *subject, const char *name);

// Beyond any array, whatever its offset. A huge u64 stops here, so that it does not turn negative.
#define FAR_INDEX (INT64_C(1) << 62)

// An index along an axis, less the array's offset.
Value shifted_index(Stager *stager, const Object *array, uint32_t axis, Value index);

// ---- matrix.c

// Brings the elements, which it keeps, to one type.
Object *matrix_object(Stager *stager, Shape shape, Objects elements);
Shape checked_shape(Stager *stager, int rank, Integer rows, Integer columns);

// A list becomes a vector, and a list of lists a matrix. Anything else is returned as it is.
Object *as_matrix(Stager *stager, Object *object);
Shape common_shape(Stager *stager, Objects objects, const char *operation);
Object *matrix_product(Stager *stager, Object *left, Object *right);
Object *index_matrix(Stager *stager, Object *matrix, Object *index);
Object *swizzle_vector(Stager *stager, Object *vector, const char *letters); // or NULL

// ---- tile.c

void require_tile_loop(Stager *stager);
bool same_form(TileForm a, TileForm b);
const char *describe_tile(Stager *stager, const Object *tile);

// These two undo each other. A scalar is its own element.
Object *tile_object(Stager *stager, TileForm form, Object *element);
Object *tile_element(Stager *stager, Object *object);

// As a cast gives it, and in reach.
Value tile_value(Stager *stager, Object *tile, Type type);
Value emit_transpose(Stager *stager, Value value);

// At least one operand is a tile.
Object *tile_binary(Stager *stager, Operator operation, Object *left, Object *right);
Object *tile_select(Stager *stager, Object *condition, Object *then, Object *otherwise);
_Noreturn void reject_tile_store(Stager *stager, Object *place, const Object *value);

void store_tile(Stager *stager, Object *place, Object *value);
Object *transpose_tile(Stager *stager, Object *tile);
Object *index_tile(Stager *stager, Object *tile, Object *index);
Object *tile_attribute(Stager *stager, Object *tile, const char *name); // or NULL

// ---- arithmetic.c

Object *apply_unary(Stager *stager, Operator operation, Object *operand);
Object *apply_binary(Stager *stager, Operator operation, Object *left, Object *right);
Object *apply_select(Stager *stager, Object *condition, Object *then, Object *otherwise);

// ---- constant.c

Object *constant_unary(Stager *stager, Operator operation, Object *operand);
Object *constant_binary(Stager *stager, Operator operation, Object *left, Object *right);
bool objects_equal(Stager *stager, Object *a, Object *b);
double real_of(const Object *number);

// ---- container.c

// The first position, the step and the count that a slice picks from `length` items.
typedef struct Span {
    Integer first, step, count;
} Span;

Span slice_span(Stager *stager, const Object *slice, Integer length);
uint32_t sequence_position(Stager *stager, const Object *sequence, Object *index);
Object *index_container(Stager *stager, Object *subject, Object *index);
Object **find_entry(Stager *stager, const Object *dict, Object *key); // or NULL
void set_entry(Stager *stager, Object *dict, Object *key, Object *value);

Integer range_length(Stager *stager, const Object *range);
Object *range_item(Stager *stager, const Object *range, Integer position);

// What a loop's target receives for these indices.
Object *range_index(Stager *stager, const Object *range, Objects indices);
Objects iterate_object(Stager *stager, Object *object);

// ---- format.c

// What Python's `str` or `repr` gives.
const char *object_text(Stager *stager, Object *object, bool as_repr);
Object *format_field(Stager *stager, Object *value, const char *format, bool as_repr);
Object *join_text(Stager *stager, Objects parts);
Object *format_percent(Stager *stager, const char *pattern, Object *operand);
Object *format_braces(Stager *stager, const char *pattern, Objects positional, Object *named);
void emit_message(Stager *stager, MessageKind kind, Value condition, Objects parts);

// ---- expression.c

// The first leaves cells unread.
Object *evaluate_place(Stager *stager, const Node *node);
Object *evaluate_value(Stager *stager, const Node *node);
Object *evaluate_statically(Stager *stager, const Node *node);
Object *evaluate_index(Stager *stager, const Object *subject, const Node *node);
bool is_static_call(Stager *stager, const Node *node);

// ---- assign.c

typedef enum Assignment {
    ASSIGN_VALUE,  // as `=` does
    ASSIGN_ALIAS,  // as `= static(...)` does
    DECLARE_ALIAS, // a new name for the object itself
    DECLARE_COPY,  // a new variable, unless the object is known at compile time
    DECLARE_VARIABLE,
} Assignment;

void assign_target(Stager *stager, const Node *target, Object *value, Assignment how);
void run_assignment(Stager *stager, const Node *node);
void run_augmented(Stager *stager, const Node *node);

// ---- statement.c, loop.c

void run_block(Stager *stager, Nodes block);
void run_for(Stager *stager, const Node *node);
void run_while(Stager *stager, const Node *node);

// ---- loop_variable.c

// Makes a run-time variable of a constant index that a serial loop is about to assign.
void prepare_serial_target(Stager *stager, const Node *target);

// Marks the frame's variables from `first` on as the targets of a loop, and hands them over.
void adopt_loop_targets(Stager *stager, uint32_t first);

// If `target` is a loop's, gives its new object to the variable whose name it took.
void hand_over(Stager *stager, Variable *target);
_Noreturn void reject_lost(Stager *stager, const Variable *variable);

// ---- call.c

typedef struct Arguments {
    Objects positional;
    Object *named; // a dict, or NULL
} Arguments;

Object *define_function(Stager *stager, const Node *node);
Object *resolve_annotation(Stager *stager, Object *annotation);
Object *evaluate_call(Stager *stager, const Node *node);
Object *call_object(Stager *stager, Object *callee, Arguments arguments);
Object *call_with(Stager *stager, Object *callee, Objects positional);

// Makes a function's frame the current one; then runs its body there.
Frame *enter_function(Stager *stager, const Definition *function, bool is_staged);
Object *run_function_body(Stager *stager);
void run_return(Stager *stager, const Node *node);

// ---- arguments.c

Object *call_builtin(Stager *stager, Object *callee, Arguments arguments);
// One argument for each formal.
Objects match_formals(Stager *stager, const Definition *function, Arguments arguments);

// ---- plain_function.c

// Vectors, matrices and structs are values, so the function gets its own.
Object *pass_plainly(Stager *stager, Object *value);

// Does nothing unless the frame is inlined and plain.
void stage_rest_of_call(Stager *stager);

// ---- foreign.c: the questions to a host

// These return NULL for what it does not have, or declines.
Object *ask_name(Stager *stager, void *scope, const char *name);
Object *ask_import(Stager *stager, const char *module);
Object *ask_attribute(Stager *stager, Object *subject, const char *name);
Object *ask_member(Stager *stager, Object *structure, const char *name);
Object *ask_text(Stager *stager, Object *subject, const char *format, bool as_repr);
Object *call_in_host(Stager *stager, Object *callee, Arguments arguments);

Object *ask_item(Stager *stager, Object *subject, Object *index);
void ask_to_store(Stager *stager, Object *subject, Object *index, Object *value);
Object *ask_call(Stager *stager, Object *callee, Arguments arguments);
Object *ask_operator(Stager *stager, Operator operation, Object *left, Object *right);
Objects ask_items(Stager *stager, Object *subject);

// The number, list or type that a foreign object stands for. Anything else is returned as it is.
Object *concrete(Stager *stager, Object *object);

// Whether it is made of compile-time values and the host's own arrays.
bool is_known_to_host(Stager *stager, const Object *object);

// ---- host_value.c

aj_value *export_objects(Stager *stager, Objects objects);
aj_value lend_object(Stager *stager, Object *object);

// Checks a value, and copies all that it points to.
aj_value keep_value(Stager *stager, Arena *arena, aj_value value);

// Of a kept value. The first returns NULL for a missing one; the second evaluates no annotation.
Object *import_value(Stager *stager, const aj_value *value);
const Definition *parse_function(Stager *stager, const aj_value *value);

// ---- prelude.c

// By its dotted name, such as "aj.types.vector" or "list.append"; or NULL.
Object *find_builtin(Stager *stager, const char *path);

// The names directly under a builtin, for `import *`.
Objects builtin_names(Stager *stager, const char *path);
Object *call_helper(Stager *stager, const char *name, Objects arguments);

// Whether a builtin is one of Python's own.
bool is_python_builtin(const Builtin *builtin);

void prelude_equip(Prelude *prelude, Stager *stager);

// ---- file_host.c, signature.c

// Runs the top level of a kernel file, and returns its frame.
const Frame *run_file(Stager *stager, const Source *source);
Signature *make_signature(Stager *stager, const Definition *kernel, const char *name);

void enter_kernel(Stager *stager, const Definition *kernel);
void list_parameters(Stager *stager, Signature *signature, aj_parameter parameter,
                     const DataType *type);
void finish_list(Stager *stager, Signature *signature); // with the results
Object *bind_parameter(Stager *stager, const DataType *type, const Binding **next);
void add_parameter(Stager *stager, const Formal *formal, Object *object);

// ---- host_kernel.c

// Makes the frame of the transcript's kernel, with its arguments.
void enter_defined_kernel(Stager *stager);

// What an AJ_VALUE_PARAMETER or an AJ_VALUE_ARRAY stands for in this staging.
Object *declare_parameter(Stager *stager, const aj_value *value, const Object *annotation);
Object *capture_array(Stager *stager, const aj_value *value);
