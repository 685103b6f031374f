// The steps by which a host runs a built kernel and its gradient: what launch.c and bare_launch.c
// do, written out beforehand.
//
// Buffers are numbered as Kernel.arrays, and the script's snapshots follow those.

#pragma once

#include "runtime/module.h"

typedef enum Action { ACTION_ZERO, ACTION_COPY, ACTION_RUN } Action;

typedef struct Directive Directive;
typedef VECTOR(Directive) Directives;

struct Directive {
    Action action;
    uint32_t subject; // the buffer that is set, or the task that runs
    uint32_t source;  // of a copy
    bool waits;       // for those before it
    Directives before_retry;
};

typedef struct ScriptedTask {
    uint32_t origin;         // the position of the forward task that it is, or derives from
    ArrayList reads, writes; // by its body
} ScriptedTask;

typedef struct Script {
    Tasks tasks; // those of the forward pass, then those of the gradient
    VECTOR(ScriptedTask) details;
    ArrayList snapshots; // for each, the shared array that it keeps
    Directives forward, gradient;
} Script;

// For a variant whose FORWARD executable is lowered, and with `gradient` its BARE_GRADIENT too.
Script write_script(Arena *arena, Variant *variant, bool gradient);

// hazards.c: refuses a gradient that needs a value which the kernel overwrites whatever its
// arguments are, and warns of each line where that depends on them.
void judge_built_gradient(const Variant *variant);
