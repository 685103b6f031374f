// A side is one way to run a case: a device, a mode of differentiation, and perhaps a variable of
// the environment that forces some path.

#pragma once

#include "case.h"
#include "fuzz.h"
#include "tally.h"

typedef enum Mode {
    MODE_PLAIN,
    MODE_REVERSE,
    MODE_SAVE_EVERYTHING,
    MODE_FORWARD,
    MODE_BARE, // reverse mode with no tape, and so for one launch
    MODE_COUNT,
} Mode;

typedef struct Side Side;

struct Side {
    const char *name;
    const char *device;
    Mode mode;
    const char *variable, *setting; // or NULL
    bool is_read_at_open;           // the variable is
    const Side *twin;               // an earlier side, whose very bits this one must give
};

typedef VECTOR(const Side *) Sides;

// The first is always the interpreter's plain launch. With `dice` it is a sample that is quick to
// run, and otherwise all that apply.
Sides list_sides(Arena *arena, const Case *subject, const char *device, Dice *dice);

typedef struct Contents {
    char *values;
    char *derivatives; // gradients or duals, as the mode has it; or NULL
} Contents;

typedef struct Outcome {
    const char *refusal; // as the documents allow it
    const char *error;   // any other failure
    Contents *blocks;
    Text printed;
    bool gathers; // a stencil's gradient, whose terms then come in another order
} Outcome;

// The contexts that are open, one for each device and set of options.
typedef struct Contexts {
    Arena arena;
    Map open;
} Contexts;

// Unwinds if the device cannot be opened.
aj_context *context_for(Contexts *contexts, const Side *side, Checks checks);

// `tally` may be NULL.
Outcome run_side(Arena *arena, Contexts *contexts, const Case *subject, const Side *side,
                 Tally *tally);

// A case's kernel and arguments in one context, for the code that compiles it by itself.
typedef struct Setup {
    aj_module *module;
    aj_kernel *kernel;
    aj_array **blocks;
    aj_argument *arguments;
} Setup;

aj_status set_up(Arena *arena, aj_context *context, const Case *subject, Mode mode, Setup *setup);
void tear_down(const Case *subject, const Setup *setup);
