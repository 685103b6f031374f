// The inside of a tape.
//
// The log has an entry for each task that ran and each write by the host, with the cells that it
// used. The backward pass needs memory as each entry found it, and has two ways to get there.
//
// The window. Cells that a gradient task will read are protected, and an entry copies those that
// it is about to overwrite. Stepping back over the entry puts them back.
//
// Checkpoints. The log is cut into segments. Cells that a segment reads before it has written
// them are exposed, and the first segment to overwrite exposed cells copies them. Putting a
// segment's copies back gives a state from which its entries can be repeated.
//
// A tape starts with the window alone, and adds a checkpoint once it holds a small part of its
// budget. If the budget then runs out, it gives up the window and goes on with checkpoints. The
// backward pass sweeps forward over the last segment, which leaves more checkpoints and a window
// at its end, steps back through that window, and does so again until no segment is left.
// Whatever the backward pass displaces is first copied, and those finals go back at the end.

#pragma once

#include "runtime/cell_set.h"
#include "runtime/recording/history.h"
#include "runtime/tape/pool.h"
#include "runtime/tape/tape.h"

// The earlier contents of some cells, packed.
typedef struct Copy {
    struct Copy *next;
    Storage *storage; // NULL for a call's frame
    Cells cells;
    Lot lot;
    bool late;   // goes back after the gradient task, which reads it as the forward task left it
    bool sparse; // few of its cells are likely to change
} Copy;

// The sets of cells that a tape keeps for each space.
typedef enum SetKind {
    PROTECTED,
    EXPOSED,
    SETTLED,   // the last segment has copied them, or has surely overwritten them
    DISPLACED, // they have a final
    USED,      // by the launches of a custom entry; in the backward pass, by a stretch of the log
    CLEARED,   // by the launches of a custom entry, before any use
    STRANDED,  // a derivative flowed into them through an array that has no gradient
    SET_KINDS,
} SetKind;

// One way in which the cells of a space have a gradient. The second layer is the gradient's
// tangent, and has no storage if there is none.
typedef struct Alias {
    struct Alias *next;
    GradientMap layers[2];
    bool is_port;    // of a recording
    CellSet touched; // by entries that have a gradient
    CellSet written; // last, by such entries
} Alias;

// A storage of ours, or a stretch of borrowed memory with all the wraps that overlap it.
struct Space {
    Storage *storage;
    Space *successor; // the larger stretch that has taken its place
    CellSet sets[SET_KINDS];
    bool listed[SET_KINDS];
    Alias *aliases;
    Alias *duals; // of borrowed memory, in forward mode; each has one layer, and touches all of it
    Copy *finals;
    // Open memory as the tape last saw it. A difference is a write by the host.
    Copy *shadow;
    uint32_t element_size;
    bool is_open, is_watched; // it may need a shadow; it has wanted one
    bool may_change;          // it is borrowed, and not promised to stay as it is

    // What a recording finds out when it ends.
    bool is_written, inherits; // the second if it uses values that came from a recording
    const char *name;
    const Location *location; // of such a use
};

typedef VECTOR(Space *) Spaces;

typedef enum UseKind {
    USE_READ,
    USE_WRITTEN,
    USE_NEEDED,         // by the gradient, as the entry found them
    USE_NEEDED_AT_EXIT, // by the gradient, as the entry left them
    USE_SPARED,         // the gradient task's writes to them must not last
    USE_ZEROED,         // gradients, on the way back
} UseKind;

typedef struct Use {
    Storage *storage;
    Cells cells;
    UseKind kind;
    Effect effect;
    uint32_t array;   // in the kernel, for a task
    Alias *alias;     // NULL if they have no gradient
    uint32_t changes; // for a sparse write, about how many bytes; otherwise zero
    bool whole, late;
    bool constant;    // they are floats, and have no gradient
    bool first, last; // no earlier entry uses these cells; no later entry writes them
} Use;

typedef VECTOR(Use) Uses;

typedef struct Entry {
    Uses uses;
    Call *call; // NULL for a write by the host, or for the end of a custom entry
    uint32_t task;
    Step *gradient; // may be NULL
    aj_backward *backward;
    void *user;
    uint32_t custom_first; // the first of the entries that `backward` stands for

    // The ways to repeat it: run the task, fill a view again, or put back what it wrote.
    uint64_t loads; // a hash of those in its footprint
    const View *filled;
    Contents filling;
    bool keeps_outputs;
    Copy *outputs;

    bool starts;            // a launch, or a call of the host's; only there is the log cut
    uint64_t weight_before; // what a window over all earlier entries would take
    Copy *copies;           // while it is in the window
} Entry;

typedef struct Segment {
    uint32_t first;
    Copy *copies; // the newest first
    uint64_t bytes;
    Uses settled;
    bool complete; // its copies serve for all that is left of the log
} Segment;

// Why a copy is wanted.
typedef enum Reason { FOR_WINDOW, FOR_CHECKPOINT, FOR_OUTPUT, FOR_CERTAIN } Reason;

struct Tape {
    Arena arena;
    aj_context *context;
    Device *device;
    Pool pool;
    CellStore store;
    Copy *spare_copies;
    aj_recording *recording; // if it is to be kept

    VECTOR(Entry) entries;
    uint64_t weight, heaviest; // of the log, and of one launch
    bool at_start;             // the next entry starts a launch
    bool reads_gradient;       // the launch in hand has read an array that has one
    bool rounds;               // a repeat of some entry may round differently

    VECTOR(Storage *) storages; // each has a reference, and points to its space
    Spaces homes;               // those spaces, at the time that each was met
    Spaces stretches;           // of borrowed memory, in order
    Spaces watched;
    Spaces users[SET_KINDS]; // those whose set may not be empty

    // Entries before the first segment, and from `window` on, have their copies.
    uint32_t window;
    uint32_t position; // the entries before it have yet to be stepped back over
    uint32_t current;  // the start of the launch in hand, which the window cannot lose
    bool tracking;     // entries are running forward, and SETTLED is the last segment's
    bool protecting;   // PROTECTED is kept up
    VECTOR(Segment) segments;
    uint64_t merges;
    bool repeats; // the window has lost entries
    bool marked;  // Use.first and Use.last are set

    // The custom entry being recorded.
    uint32_t custom_depth, custom_first;
    aj_backward *backward;
    void *user;

    bool unwinding;
    Copy *temporaries; // to put back once a gradient task or a backward function is done
    bool broken;       // recording failed part way
    uint64_t starved;  // unless zero, a number of bytes that recording wanted and could not have

    // Room for the work in hand. Users of `parts` take from its end, and give back.
    Uses uses, unseen;
    Patches patches, gradient_patches, clipped;
    CellsList parts;
};

#define NO_WINDOW UINT32_MAX

static inline Environment *tape_environment(const Tape *tape) { return tape->arena.environment; }

// ---- tape.c

void tape_destroy(Tape *tape);

// Everything below may unwind.

void refuse_broken(const Tape *tape);

// ---- space.c

Space *space_of(Tape *tape, Storage *storage);

// Puts the tape in use or out of use: its storages point to their spaces, or to none.
void set_in_use(Tape *tape, bool in_use);

void mark_cells(Tape *tape, SetKind kind, Storage *storage, const Cells *cells);
void unmark_cells(Tape *tape, SetKind kind, Storage *storage, const Cells *cells);
void unmark_all(Tape *tape, SetKind kind);
void list_marked(Tape *tape, SetKind kind, Uses *uses); // appends them as reads

// Appends to `parts` those of the cells that are marked, or that are not. Returns the first.
uint32_t split_cells(Tape *tape, SetKind kind, Storage *storage, const Cells *cells, bool marked);
bool any_marked(Tape *tape, SetKind kind, Storage *storage, const Cells *cells);

// Marks those of the cells that are not in the set `unless`.
void mark_unless(Tape *tape, SetKind kind, SetKind unless, Storage *storage, const Cells *cells);

// For open memory. `shadow_site` is the cells' home if there is no shadow.
void need_shadow(Tape *tape, Storage *storage);
Site shadow_site(Tape *tape, Storage *storage, const Cells *cells);

// ---- alias.c

// `tangent` may be NULL.
Alias *alias_of(Tape *tape, const View *values, const View *gradient, const View *tangent);

Alias *alias_for_map(Tape *tape, Alias **list, GradientMap map);

// Notes that open values have a dual, which a write by the host must zero.
void note_dual(Tape *tape, const View *values, const View *dual);

// Adds to `uses`, which are writes by the host to one space, the writes to their duals.
void account_for_duals(Tape *tape, Uses *uses);

// Adds to `uses`, which are those of the next entry, the gradients that it must zero. It passes
// derivatives on if `flows`. Returns whether it needs a task to find the cells to zero.
bool account_for_gradients(Tape *tape, Uses *uses, bool flows, const Location *location);

// ---- copies.c

// Copies cells from a site. Returns NULL if making room has put an end to the reason.
Copy *take_copy(Tape *tape, Reason reason, Storage *storage, const Cells *cells, Site source);
void push_copy(Copy **list, Copy *copy);
void drop_copy(Tape *tape, Copy **link);
void drop_copies(Tape *tape, Copy **list);
uint64_t bytes_of_copies(const Copy *list);
aj_status put_back(const Tape *tape, const Copy *copy);

// These go around an entry's writes, the first time and when it is repeated. The first returns
// the entry's weight.
uint64_t before_entry(Tape *tape, uint32_t index);
void after_entry(Tape *tape, uint32_t index);

// Copies what an entry wrote, in place of repeating it.
void keep_outputs(Tape *tape, uint32_t index);

// Copies cells to `temporaries`.
void spare_cells(Tape *tape, Storage *storage, const Cells *cells);

// ---- schedule.c

// This and `plan_sweep` are called where a launch starts.
void plan_recording(Tape *tape);

typedef struct Sweep {
    uint64_t room, checkpoint; // bytes that are free, and that a checkpoint takes
    uint32_t opened;           // checkpoints so far
    uint32_t slots;
    double spans[256]; // the weight that each may cover
} Sweep;

void start_sweep(Tape *tape, Sweep *sweep);
void plan_sweep(Tape *tape, Sweep *sweep, uint32_t index);

// Ends a recording or a sweep.
void stop_tracking(Tape *tape);

bool is_checkpointing(const Tape *tape);
bool is_in_window(const Tape *tape);

// Gives up some copies, and says whether there were any to give up.
bool make_room(Tape *tape);

_Noreturn void fail_for_budget(Tape *tape, uint64_t wanted);

// ---- record.c

void record_custom_end(Tape *tape);

// Records the writes that the host has made to open memory since the last launch.
void finish_recording(Tape *tape);

// ---- backward.c

// Runs the gradients, and leaves values as it found them, even after an error.
aj_status run_backward(Tape *tape);

// The same in two parts, for a recording, which has these copies of how it left memory. The second
// does not unwind.
void rewind_kept(Tape *tape, const Copy *copies);
aj_status return_displaced(Tape *tape);
