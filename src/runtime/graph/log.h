// The inside of a graph.
//
// While a graph records, work runs as usual, and the graph notes what the runtime asks of the
// device: launches with their arguments resolved, copies and zeros. So a backward pass is recorded
// as what it came to, and a replay needs no tape. A run of such commands becomes one sequence of
// the device's own.
//
// That is right only where the host decided nothing from the contents of memory. A task for which
// it does, or whose inputs differ each time, is a node of its own, and the host runs it anew. A
// tape's plan cannot be made anew, so the integers that it read become premises: a replay copies
// them aside as it passes, and stops before the backward pass if one has changed.

#pragma once

#include "runtime/graph/graph.h"

typedef enum NodeKind { NODE_COMMANDS, NODE_TASK, NODE_WRITE, NODE_CHECK } NodeKind;

typedef struct Node {
    NodeKind kind;
    // Its commands, which for a task prepare a retry; or the premises that it checks.
    uint32_t first, count;
    Sequence *sequence;
    const char *reason; // why it has none

    Call *call; // a copy that holds no references, since the graph does
    Step *step;
    uint32_t task;
    bool draws;
    const uint32_t *depths; // the room that each of its streams needed
    uint64_t launch;        // the one whose random numbers it draws, counted within the graph

    const View *view;
    Contents contents;
} Node;

typedef struct Premise {
    const Variant *variant;
    uint32_t array;
    size_t element; // its place in a shared array
    Bits value;
} Premise;

// The commands from `first` up to `end`.
typedef struct BackwardPass {
    uint32_t first, end;
} BackwardPass;

typedef enum Manner {
    RECORDING,
    REHEARSING, // commands join the last node, and do not run
    PAUSED,     // they run, and are not recorded
    SPOILED,    // likewise, for good
} Manner;

struct aj_graph {
    Link link;
    aj_context *context;
    Arena arena;
    DeviceKind recorder;    // stands in for the device's table while it records
    const DeviceKind *kind; // the device's own
    Manner manner;
    bool forward_mode;

    VECTOR(Node) nodes;
    VECTOR(Command) commands;
    VECTOR(BackwardPass) passes;
    uint32_t position; // of the command that a replay has come to
    uint64_t launches;
    Map keys; // from a random key to its launch

    VECTOR(Premise) premises;
    uint32_t checked;  // how many of them some node checks
    Storage *evidence; // a Bits for each, as a replay found it

    // It has one reference to each of these.
    VECTOR(Storage *) storages;
    VECTOR(aj_module *) modules;
    Map kept;
    VECTOR(Storage *) scratch; // those among them whose contents matter only while in use

    const char *report;
    struct Export *export; // once it has been recorded into an engine's commands
};

// record.c: puts the recorder in the place of the device's table, and the reverse.
void graph_start(aj_graph *graph);
void graph_stop(aj_graph *graph);

// A launch as a command, with all that it uses kept alive. Unwinds.
Command graph_keep_launch(aj_graph *graph, const Step *step, const Launch *launch);

// graph.c: fails unless the context's state allows a replay.
aj_status graph_may_replay(const aj_graph *graph);

// export.c
void graph_drop_export(aj_graph *graph);

// replay.c. The first ends the recording's data, and makes the sequences. Both unwind.
void graph_prepare(aj_graph *graph);
void graph_replay(aj_graph *graph);

// Gives a task that draws its key for the replay whose first launch has this number.
void graph_draw_afresh(const aj_context *context, const Node *node, uint64_t first_launch);

// After a replay has failed, undoes what a backward pass under way has done to values.
aj_status graph_return_displaced(aj_graph *graph);
