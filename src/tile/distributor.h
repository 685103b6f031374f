// What the files that write a distributed task share.
//
// The task's instructions are written in order, by all lanes together. A *sweep* visits the
// elements of a tile that each lane holds, and only within a sweep do lanes go different ways.
// Before each sweep, its reads and writes of memory that lanes share are announced, and a barrier
// is placed if one of them may meet an earlier one.

#pragma once

#include "ir/rewrite.h"
#include "tile/ring.h"

// An access to memory that lanes share. Its slot is (pipe, offset, count): the one that the
// iteration `offset` ahead reads, among the pipe's stages. With no pipe it may be any.
typedef struct Touch {
    const Shelf *shelf; // or NULL, for the arrays of `group`
    uint32_t group;
    bool writes, only_adds;
    const Pipe *pipe;
    uint32_t offset;
} Touch;

typedef VECTOR(Touch) Touches;

// Of the region being written.
typedef struct Hazards {
    Touches pending; // since the last barrier
    Touches exposed; // between the region's start and its first barrier
    bool has_barrier;
} Hazards;

// Where a pipe is.
typedef struct Turn {
    Slot slot;      // that the body reads
    Value *waiting; // for each of its loads, a private array for each slot, or one on the way
    const Values *corners; // for each, the indices at which its next copy starts; or NULL
} Turn;

struct Distributor {
    Rewriter rewriter; // its map has scalars, private arrays and accumulators
    TilePlan *plan;
    Value lane;  // an i32
    Turn *turns; // for each pipe

    Hazards hazards;
    Touches coming;
    bool orders_arrays;        // its barriers must order more than common memory
    bool awaits_products_late; // the ring being written waits for wgmma, and not the tactic

    uint32_t most_unrolled; // the target's, but for a store that is rolled

    // What the present visit has computed, as it stands and transposed.
    Value *known[2];
    uint32_t *known_at[2];
    uint32_t visits;
};

static inline Builder *builder_of(Distributor *distributor) {
    return &distributor->rewriter.builder;
}

static inline Value small_integer(Distributor *distributor, int64_t number) {
    return ir_integer(builder_of(distributor), AJ_I32, number);
}

// ---- hazards.c

typedef enum SlotRelation { SLOTS_SAME, SLOTS_DISJOINT, SLOTS_UNKNOWN } SlotRelation;

SlotRelation relate_slots(Touch a, Touch b);

// Whether accesses to one array by different lanes may need an order.
bool arrays_need_order(const TilePlan *plan);

void announce(Distributor *distributor, Touch touch);
void announce_shelf(Distributor *distributor, const Shelf *shelf, uint32_t ahead, bool writes);
void announce_access(Distributor *distributor, Value access);

// What computing a value reads.
void announce_reads(Distributor *distributor, Value value);

// Places a barrier if anything announced needs one. That then counts as done.
void order_accesses(Distributor *distributor);
void place_barrier(Distributor *distributor);

// These go around a region that may not run. The end of a loop's body is ordered before its start.
Hazards enter_region(Distributor *distributor);
void close_circuit(Distributor *distributor);
void leave_region(Distributor *distributor, Hazards outer);

// The pipe's next iteration begins; or its loop has ended, and its slots are no longer told apart.
void advance_slots(Distributor *distributor, const Pipe *pipe);
void forget_slots(Distributor *distributor, const Pipe *pipe);

// ---- sweep.c

// One element of one lane. All but `is_live` are i32.
typedef struct Point {
    Value places[2];  // within the tile, even if it is idle
    Value element;    // in the lane's private array
    Value numbers[2]; // among the lane's elements along each axis
    Value is_live;    // NO_VALUE if it always is
    bool is_transposed;
    Value inside; // an access that needs no clipping here, or NO_VALUE
} Point;

typedef void Visitor(Distributor *distributor, Point point, void *data);

void sweep(Distributor *distributor, const TileLayout *layout, Visitor *visitor, void *data);

// These go around effects that happen only where `condition` holds. It may be NO_VALUE, for true.
void begin_where(Distributor *distributor, Value condition);
void end_where(Distributor *distributor, Value condition);

// The counter of a new loop, and the end of that loop.
Value begin_counting(Distributor *distributor, Value trips);
void end_counting(Distributor *distributor);

// ---- elements.c

Value is_inside(Builder *builder, uint32_t array, uint32_t axis, Value index);

// From its home, if it has one.
Value element_at(Distributor *distributor, Value value, Point point);

// From its operands. This performs a store or an atomic.
Value compute_element(Distributor *distributor, Value value, Point point);

Value read_shelf(Distributor *distributor, const Shelf *shelf, Value slot, const Value places[2]);
void write_shelf(Distributor *distributor, const Shelf *shelf, Value slot, Point point,
                 Value value);

// Where a sweep puts a tile: a private array, or else a slot of a shelf.
struct Destination {
    Value array;
    const Shelf *shelf;
    Slot slot; // with no number, the first
};

// What it puts there: a value from its home, or one from its operands, or else a private array.
typedef struct Origin {
    Value value;
    bool is_computed;
    Value array;
} Origin;

Value new_private_array(Distributor *distributor, Type type, TileShape shape);
void copy_tile(Distributor *distributor, TileShape shape, Destination to, Origin from);

// Gives a tile's home its memory. For a scalar that control flow passes on, that is a local.
Destination open_home(Distributor *distributor, Value value);

// ---- interior.c

// Whether an access has both its corners inside its array. It is NO_VALUE unless a second sweep,
// with no clipping, is worth compiling.
Value test_for_interior(Distributor *distributor, TileShape shape, Origin from);

// Takes the place of that sweep and returns true, if it suits.
bool copy_in_strips(Distributor *distributor, TileShape shape, Destination to, Value load);

// ---- rolled.c

// Whether an access's sweep computes an elementary function.
bool is_long_to_compute(const TilePlan *plan, Value access);

// Writes a store, or an atomic whose result is unused, and returns true, if a loop suits it.
bool store_in_loop(Distributor *distributor, Value store);

// ---- distribute.c

void distribute_region(Distributor *distributor, const Region *region);

// ---- control.c

void distribute_if(Distributor *distributor, Value value);
void distribute_loop(Distributor *distributor, Value value);

// One iteration, within whatever loop the caller makes. Returns the flag that it yields.
Value write_iteration(Distributor *distributor, Value loop, const Destination *carried,
                      Value counter);

// ---- pipeline.c

void write_pipe(Distributor *distributor, const Pipe *pipe, const Destination *carried);

// ---- prefetch.c

enum { CPU_CACHE_LINE = 64 };

typedef struct Prefetcher {
    const Pipe *pipe;
    const Values *corners; // NULL if there is nothing to ask for
    uint32_t turns;
} Prefetcher;

// Sets Turn.corners to the present indices of the pipe's loads.
void foresee_loads(Distributor *distributor, const Pipe *pipe);

// The first product in a pipe's body takes them, and asks for a share in each of so many turns.
Prefetcher claim_prefetches(Distributor *distributor, Value product, uint32_t turns);
void prefetch_some(Distributor *distributor, const Prefetcher *prefetcher, Value turn);

// ---- products.c

void write_stagings(Distributor *distributor, Value before);
void write_product(Distributor *distributor, Value value);
Value fill_accumulator(Distributor *distributor, const Product *product, Value sum);
void drain_accumulator(Distributor *distributor, const Product *product, Value accumulator,
                       Value result);

// For tactics: an element of a factor, and one step of a sum in either kind of number.
Value read_factor(Distributor *distributor, const Product *product, const Factor factors[2],
                  uint32_t side, const Value places[2]);
Value multiply_and_add(Builder *builder, Value a, Value b, Value sum);

// ---- dots.c

// Where dots suit a `simd` product of one column, this gives it a passage and its right
// arrangement.
void plan_dots(Product *product, uint32_t lanes);
void multiply_dots(Distributor *distributor, const Product *product, Value accumulator,
                   const Factor factors[2]);

// ---- slices.c

void multiply_slices(Distributor *distributor, const ProductPlan *planned, Value accumulator,
                     const Factor factors[2]);

// ---- reductions.c

void write_reduction(Distributor *distributor, Value value);
