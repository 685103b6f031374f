// The order of the passes: from source to tasks, from tasks to their gradients, and from either
// to what a target accepts. Errors unwind.

#pragma once

#include "autodiff/bare.h"
#include "base/notes.h"
#include "front/front.h"
#include "ir/target.h"

typedef struct Pipeline {
    Arena *scratch; // holds every function but those returned, which go in the kernel's arena
    Prelude *prelude;
    const Target *target;
    bool checks, debug;
    bool save_everything;
    const char *required_tactic; // of every tile product, or NULL
    bool verifies;               // after every pass, not only the last
    Notes *notes;                // may be NULL

    // If `after` names a pass, each function that it makes is appended to `listing`.
    const char *after;
    Text *listing;

    const Function *elementary[OP_COUNT][2]; // for f32 and f64, once staged
} Pipeline;

// The names that `after` takes, separated by commas.
extern const char pass_names[];

// The passes that make any function smaller and faster.
Function *clean_up(const Pipeline *pipeline, Function *f);

// Stages a kernel, cleans it up and splits it. Sets written[k] for each array k that the source
// may write, among those declared so far.
Tasks compile_tasks(Pipeline *pipeline, Kernel *kernel, const Signature *signature,
                    const Binding *bindings, bool *written);

// The gradient of each task, at that task's place. Places run last first, each on memory as its
// forward task found it. A task with nothing to do has an empty body. If `severed`, all that the
// tasks store counts as constant. Sets the footprint of each place, in the kernel's arena.
Tasks compile_gradient(Pipeline *pipeline, const Tasks *tasks, bool severed,
                       Footprint **footprints);

// For a launch with no tape. First come tasks that compute the shared arrays again, one for each
// forward task, and then the gradient tasks, at the places that follow.
Tasks compile_bare_gradient(Pipeline *pipeline, const Tasks *tasks, Hazards *hazards);

// Forward mode: the tasks, at the same places, with a tangent beside each value.
Tasks compile_tangents(Pipeline *pipeline, const Tasks *tasks, bool are_gradients);

Tasks lower_tasks(Pipeline *pipeline, const Tasks *tasks);
