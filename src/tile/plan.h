// Where each tile of a task lives, how its products run, and which loads its loops fetch ahead.
//
// One iteration of the task becomes one worker. A scalar is computed by all of its lanes alike. A
// tile is spread over the lanes, by one layout for each shape, so that arithmetic on tiles of one
// shape needs no exchange. Whatever must pass between lanes lies on a *shelf*: a common array, or
// the worker's scratch memory where there is no room for that.

#pragma once

#include "base/notes.h"
#include "tile/tactic.h"

enum { DEEPEST_SLICE = 64, SHALLOWEST_SLICE = 8 };

typedef struct Ring Ring;
typedef struct Pipe Pipe;

typedef enum Home {
    HOME_SCALAR,      // it does not vary
    HOME_NOWHERE,     // it is computed wherever it is read
    HOME_LANES,       // a private array
    HOME_SHELF,       // since it is a vector, is read across lanes, or is fetched ahead
    HOME_ACCUMULATOR, // a sum that only products see
} Home;

typedef struct Shelf {
    Arrangement arrangement;
    Pipe *pipe;     // whose ring it belongs to, or NULL
    uint32_t slots; // each of `stride` elements
    uint32_t stride;
    bool needs_common; // a tactic reads it
    bool is_scratch;
    Value memory; // once it is declared
} Shelf;

// A tile that is put on a shelf for products to read.
typedef struct Staging {
    Value source; // without the transposes around it; the shelf is arranged for this
    Value before; // the instruction before which that happens, or NO_VALUE if a ring does it
    Shelf *shelf;
    bool is_sliced; // it is staged within its product, ProductPlan.slice of the depth at a time
} Staging;

typedef struct ProductPlan {
    Product product;
    Staging *factors[2];
    uint32_t slice;        // zero if both are staged whole
    Shelf *passage;        // or NULL
    const char **declines; // for each tactic, why it was passed over
} ProductPlan;

typedef enum Lowering { LOWERING_PLAIN, LOWERING_SLOTS, LOWERING_REPLICATED } Lowering;

// A loop that asks for its loads to run ahead.
struct Pipe {
    Value loop, request; // the second is its `ahead`
    Values loads;        // those that the ring fetches; may be empty
    Values recipe;       // the body's scalar instructions that their indices need, in order
    uint32_t stages;
    Lowering lowering;
    const char *reason; // why it has fewer stages than it asked for, or is not `slots`
    const Ring *ring;
    Shelf *signals;   // if the ring has any
    bool is_private;  // its loads wait in private arrays, one for each slot, and not on shelves
    bool shares_slot; // its two slots are one on the shelves, since the next waits in registers
    bool overshoots;  // it fetches even for iterations that the loop lacks, which spares a branch
    uint32_t number;
};

// What a draft of the plan gives up, to fit in common memory and to keep products on matrix units.
typedef struct Terms {
    // Reasons, or NULL: to decline each tactic that needs common memory, to decline each for which
    // the driver reserves some, and to fetch no load ahead.
    const char *no_common, *no_reserve, *no_slots;
    uint32_t slice; // the deepest; zero if no factor is sliced for want of room
    bool insists;   // as each product does that matrix units could take
} Terms;

typedef struct TilePlan {
    const Function *function;
    const Target *target;
    const TileShape *shapes;
    const uint32_t *uses;
    const Values *writes; // for each memory group
    uint32_t lanes;
    Terms terms;
    uint64_t room; // the bytes of common memory that no shelf has yet
    bool unrolls;  // private arrays are registers, and so take only constant indices

    // For each value:
    Home *homes;
    Shelf **shelves;  // if that is its home; of a store, the buffers of its boxes
    Shelf **partials; // of a reduction, what each lane found; else a scalar that one lane finds
    ProductPlan **products;
    Pipe **pipes;       // of a loop, and of each load that it fetches
    Value *accumulated; // for a loop's argument, the first product that it passes through

    VECTOR(TileLayout *) layouts;
    VECTOR(Shelf *) all_shelves;
    VECTOR(Staging *) stagings;
    VECTOR(Pipe *) all_pipes;
} TilePlan;

// Whether the task may write to the memory of an access.
static inline bool is_written(const TilePlan *plan, Value access) {
    return plan->writes[ir_group_accessed(plan->function, access)].count;
}

// plan.c. `lanes` is zero unless the target has chosen them. Unwinds.
TilePlan *plan_tiles(const Task *task, const Target *target, uint32_t lanes, Notes *notes);

// The first gives NULL, and the second a plain layout, unless the shape has one already.
const TileLayout *find_layout(const TilePlan *plan, TileShape shape);
const TileLayout *layout_of(TilePlan *plan, TileShape shape);
Shelf *add_shelf(TilePlan *plan, Arrangement arrangement);
// Lets a shelf hold a tile of this arrangement too, in place of its own.
void enlarge_shelf(Shelf *shelf, const Arrangement *arrangement);

// Whether it is a sum or a greatest of more than one element.
bool is_reduction(const Instruction *instruction);
// The shape over which a sum or a greatest sweeps, and the axis that it takes away.
TileShape reduced_shape(const TilePlan *plan, Value reduction, TileAxis *axis);

// What is left of a layout once each lane has reduced its own elements along an axis: a place for
// each lane along it.
TileLayout partial_layout(const TileLayout *layout, TileAxis axis);

// plan_products.c: chooses the lanes unless they are set, and the tactics, and makes the stagings.
void plan_products(TilePlan *plan);
void note_products(const TilePlan *plan, Notes *notes);

// A product's factor without the transposes around it.
typedef struct FactorSource {
    Value value;
    bool is_transposed;
    TileShape shape; // to which the product stretches that value, before any padding
} FactorSource;

FactorSource source_of(const Function *function, Value product, uint32_t side);

// plan_homes.c. It follows plan_products, which has found the accumulators.
void choose_homes(TilePlan *plan);

// slices.c. The first sets ProductPlan.slice, which the others need.
void plan_slices(const TilePlan *plan, ProductPlan *planned);
bool goes_in_slices(const TilePlan *plan, const ProductPlan *planned, uint32_t side);
Staging *stage_slices(TilePlan *plan, const ProductPlan *planned, uint32_t side);
void note_slices(const TilePlan *plan, const ProductPlan *planned, Notes *notes);

// plan_pipes.c. The first finds the loads, and the second chooses stages within `room` bytes.
void find_pipes(TilePlan *plan);
void settle_pipes(TilePlan *plan, uint64_t *room);
void note_pipes(const TilePlan *plan, Notes *notes);

// The bytes of common memory that a shelf takes with so many slots.
uint64_t shelf_bytes(const Shelf *shelf, uint32_t slots);
