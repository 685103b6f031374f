// What the rest of the runtime tells a graph while it records, which is while `Device.graph` is
// set. log.h says how it works. All of these unwind.

#pragma once

#include "runtime/call.h"
#include "runtime/transfer.h"

// A kernel is launched, and has this key if it draws random numbers.
void graph_add_launch(aj_graph *graph, uint64_t random_key);

// Runs one task, as `run_task` does, and records it.
void graph_add_task(aj_graph *graph, const Call *call, Step *step, uint32_t task,
                    const Retry *retry);

// The task in hand has asked this of the device.
void graph_add_dispatch(aj_graph *graph, const Step *step, const Launch *launch);

// A gradient's plan rests on the value that this cell of a call's array has now.
void graph_add_premise(aj_graph *graph, const Call *call, uint32_t array, Buffer cell, Bits value);

// A replay goes no further than here unless the premises so far hold.
void graph_check_premises(aj_graph *graph);

// Scratch memory that an earlier part of the graph is done with, or else new.
Storage *graph_take_scratch(aj_graph *graph, size_t size);

// ---- These do not unwind.

// Writes to a view that has gaps, and records that.
aj_status graph_write_with_gaps(aj_graph *graph, const View *view, Contents contents);

// How much has been recorded. A call that fails after adding to that must spoil the graph.
uint64_t graph_length(const aj_graph *graph);
void graph_spoil(aj_graph *graph);
