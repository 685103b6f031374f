// Which arrays of a call get gradients and duals, and what those start from.

#pragma once

#include "call.h"

// Marks the parameters in --wrt, and seeds those in --loss with one.
void read_gradient_flags(Call *call, const Options *options);

// Gives a gradient to each --wrt, and to each float array that the kernel writes, since the
// derivative may flow through any of them. Follows `find_writes`.
void attach_gradients(Call *call);

// Sets each gradient that has a seed.
void seed_gradients(const Call *call);

// If any NAME.dual is given, sets those duals, gives one to each array that a derivative may flow
// through, and turns on forward mode. Follows `find_writes`, and `attach_gradients` if that is
// used.
void start_forward_mode(Call *call);

// Opens the call of a `command` that needs --wrt and a loss, with its gradients attached.
Call open_gradient_call(const Options *options, const char *command);

// Runs the kernel, seeds the gradients, and runs backward: on a tape, unless the module is built.
void differentiate(const Call *call);
