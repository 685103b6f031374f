// The generator's state.
//
// Each kernel draws on its own random part of the types, ops and statements, so that the rare ones
// meet. Arrays are made as the code comes to need them, and so they always fit it. In a parallel
// loop, the first use of some memory gives it a *role*, which keeps later uses free of races.

#pragma once

#include "generate.h"

enum { MOST_AXES = 4 };

typedef enum RoleKind {
    ROLE_NONE,
    ROLE_READ,    // any iteration loads any cell
    ROLE_OWN,     // each iteration does as it likes with cells of its own
    ROLE_BOXES,   // likewise with tiles, which may lie outside
    ROLE_UPDATE,  // any iteration applies one atomic to any cell, and ignores the result
    ROLE_TICKETS, // no other statement may use it
} RoleKind;

typedef struct Operand Operand;

typedef struct Role {
    RoleKind kind;
    uint32_t loop; // that it holds for
    Op update;
    const Operand *holder;      // the view that the next two describe
    const char *own[MOST_AXES]; // the iteration's index along each axis; NULL where any will do
    uint32_t room[MOST_AXES];   // how far a box may reach from that index
    int slab_axis;              // one more than an axis along which all other indices are read only
    int64_t slab;               // the index that is written there
} Role;

// A stretch of a block that no view leaves.
typedef struct Territory {
    int64_t start, end;
    Role role;
} Territory;

// An array parameter.
struct Operand {
    Declaration declaration;
    Type type; // as the kernel sees it
    TexelFormat format;
    int rank;          // that the kernel indexes
    uint32_t channels; // of a vector element; or zero
    bool clamps;
    Territory *territory;
    const Operand *twin; // an earlier parameter that is the very same view, or itself
};

typedef struct Variable {
    const char *name;
    Sort sort;
    uint32_t length; // of a vector; or zero
    uint32_t loop;   // the parallel loop that defines it; or zero
    bool is_fixed;   // a loop's variable
    bool is_used;
    bool has_range; // it lies from `low` to `high`
    int64_t low, high;
    Role role;
} Variable;

// One axis of a parallel loop.
typedef struct Stride {
    const char *position; // from zero; or for tiles, the first element
    uint32_t trips;
    uint32_t step; // between tiles; zero if the loop is not over tiles
} Stride;

typedef enum Feature {
    FEATURE_GRADIENTS,
    FEATURE_TILES,
    FEATURE_FORMATS,
    FEATURE_VIEWS, // with gaps and odd strides, and over one another
    FEATURE_ATOMICS,
    FEATURE_BRANCHES,
    FEATURE_LOOPS,
    FEATURE_WILD_BOUNDS,
    FEATURE_VECTORS,
    FEATURE_FUNCTIONS,
    FEATURE_EFFECTS,  // `print` and `random`
    FEATURE_STENCILS, // most loads are near the iteration's own cell
    FEATURE_ALIGNED,  // tiles and arrays have the sizes that matrix units like
    FEATURE_COUNT,
} Feature;

// Where the generator stands.
typedef struct Scope {
    uint32_t loop; // the parallel loop; zero in serial code
    Stride axes[MOST_AXES];
    uint32_t axis_count;
    uint32_t depth;   // of run-time control flow
    uint32_t repeats; // about how often the code runs
    bool has_tiles, can_break, can_continue;
    Type returns; // in a function, which sees no parameter of the kernel
} Scope;

typedef struct Generator {
    Arena *arena;
    Dice dice;
    Draft *draft;
    Types types;
    bool ops[OP_COUNT], has[FEATURE_COUNT];
    Flavour flavour;
    uint32_t extents[3]; // of tiles
    VECTOR(Operand *) operands;
    VECTOR(Variable *) variables;
    uint32_t names, loops;
    int budget; // of phrases
    Scope scope;
} Generator;

#define CHANCE(generator, percent) roll_chance(&(generator)->dice, percent)
#define BELOW(generator, limit) roll_below(&(generator)->dice, limit)
#define BETWEEN(generator, least, most) roll_between(&(generator)->dice, least, most)
#define PICK(generator, array) ONE_OF(&(generator)->dice, array)
#define SPELL(generator, ...) arena_format((generator)->arena, __VA_ARGS__)
#define PHRASE(generator, sort, ...) make_phrase((generator)->arena, sort, __VA_ARGS__, NULL)

// A chance of straying from what matrix units and copy engines need.
#define STRAYS(generator, percent)                                                                 \
    CHANCE(generator, (generator)->has[FEATURE_ALIGNED] ? (percent) / 5 : (percent))

// C leaves the order of a call's arguments open, so no call may have two that roll the dice.

// generate.c
const char *fresh_name(Generator *generator, char letter);
Type some_type(Generator *generator, Types allowed); // of the kernel's own, if it has one
Variable *bring_variable(Generator *generator, char letter, Sort sort);
const char *add_number(Generator *generator, Type type, Bits bits); // a parameter

// expressions.c
Phrase *expression(Generator *generator, Sort sort, int depth);
Phrase *any_integer(Generator *generator, int depth);
Phrase *converted(Generator *generator, Type type, Phrase *phrase);
Variable *some_variable(Generator *generator, bool (*suits)(const Variable *, Sort), Sort sort);

// arrays.c
typedef struct Need {
    RoleKind role;
    Op update;
    Types types; // that it must have
    Type wish;   // that it should have, or AJ_NO_TYPE
    Sort box;    // of a tile; or of rank zero
} Need;

static inline const Window *window_of(const Operand *operand) {
    return &operand->declaration.argument.window;
}

Operand *new_operand(Generator *generator, Need need);
Operand *add_operand(Generator *generator, Operand model); // another parameter for the same view
bool suits_format(Need need);

// roles.c
uint32_t list_strides(Generator *generator, bool is_flat, Stride *strides);
bool claim_cells(Generator *generator, const Operand *operand, Role *role);
const char *plus(Generator *generator, const char *index, int64_t offset);

// Whether memory can take a role in the present loop, which it then has. Serial code needs none.
bool take_role(Generator *generator, Role *role, RoleKind kind, Op update);

// An array that has the role, made if need be; or NULL. ROLE_READ accepts cells of one's own too.
Operand *find_operand(Generator *generator, Need need);

// indices.c. The first gives one scalar of an array, or with `is_whole` one vector.
Phrase *element_of(Generator *generator, const Operand *operand, bool is_load, bool is_whole);
Phrase *corner_in(Generator *generator, const Operand *operand, Sort box);
Phrase *index_below(Generator *generator, int64_t extent, const char *spelling);

// loops.c
typedef enum LoopKind { LOOP_SERIAL, LOOP_PIPELINE, LOOP_PARALLEL } LoopKind;

// Each gives a loop's first line, and enters its scope.
Phrase *open_range(Generator *generator, LoopKind kind);
Phrase *open_parallel_loop(Generator *generator);
Phrase *open_tile_loop(Generator *generator);

// tiles.c
Sort some_tile(Generator *generator, Type type);
Sort broadcast_from(Generator *generator, Sort sort);
Phrase *tile_leaf(Generator *generator, Sort sort);
Phrase *tile_operation(Generator *generator, Op op, Sort sort, int depth); // or NULL
Phrase *tile_write(Generator *generator, Variable *source);                // or NULL
void add_accumulation(Generator *generator, Phrases *block);

// statements.c
void fill_body(Generator *generator, Phrases *block, int count);
void add_function(Generator *generator);

// Leaves the scope of a loop or a branch.
void restore_scope(Generator *generator, Scope outer, uint32_t variables);
