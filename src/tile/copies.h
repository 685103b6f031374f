// Tiles that NVIDIA's GPUs copy between arrays and common memory with no lane's registers between:
// in units of 16 bytes by cp.async, or as whole boxes by the tensor memory accelerator, TMA.

#pragma once

#include "ir/nvidia.h"
#include "tile/distributor.h"

// ---- copies.c

// Whether an integer is surely a multiple of a power of two.
bool is_multiple(const Function *function, Value value, uint32_t power);

// Why the lines of a tiled access, along `minor`, may not be aligned runs of memory; or NULL.
const char *decline_lines(const TilePlan *plan, Value access, TileAxis minor);

// Why TMA cannot reach the array of an access whose lines are aligned, or NULL.
const char *decline_boxes(const TilePlan *plan, Value access);

// Why a load cannot go to a shelf in units of 16 bytes, or NULL. Vulkan's runs are such units too.
const char *decline_units(const TilePlan *plan, Value load, const Shelf *shelf);
// A copy may read its array later than the load would, so it needs one that is never written.
const char *decline_written(const TilePlan *plan, Value load);

// It is wholly inside its array or wholly outside, since lines begin and end with units.
typedef struct Unit {
    Value array, offset, is_inside;
} Unit;

Unit locate_unit(Distributor *distributor, Value load, Point point);

// Whether it stages a load that no pipe fetches.
bool is_staged_load(const TilePlan *plan, const Staging *staging);

// Why a load cannot be copied to a shelf, or NULL.
const char *decline_copy(const TilePlan *plan, Value load, const Shelf *shelf);

// The map for boxes of so many lines of an arrangement's panel.
Value write_box_map(Distributor *distributor, Value access, const Arrangement *arrangement,
                    uint32_t lines);

// Appends the corner of the box that begins at these places of the access's tile. TMA stores at no
// negative corner, so such a box goes wholly outside.
Values with_corner(Distributor *distributor, Values operands, Value access, const Value places[2]);

// ---- copy_ring.c

// Stages a load by copies and returns true, if it can.
bool copy_staging(Distributor *distributor, const Staging *staging);

// Says how each pipe's loads, and each that is staged, reach common memory.
void note_copies(const TilePlan *plan, Notes *notes);

// ---- box_ring.c

const char *decline_box_ring(const TilePlan *plan, const Pipe *pipe);

// ---- box_stores.c

// Chooses the stores and the sums that leave as boxes, through buffers within `room` bytes.
void plan_box_stores(TilePlan *plan, uint64_t room, Notes *notes);
void write_box_store(Distributor *distributor, Value store);
