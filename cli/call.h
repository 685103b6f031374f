// A kernel with the arguments that the command line gives it.

#pragma once

#include "options.h"
#include "value.h"

// What is known of one parameter.
typedef struct Slot {
    const aj_parameter *parameter;
    Value value;      // its argument has no name if there is none
    Value seed;       // from NAME.grad=VALUE or --loss, in the same way
    Value dual;       // from NAME.dual=VALUE, likewise
    bool wrt;         // the user asks for its gradient
    bool written;     // the kernel may write it, or it is a loss
    bool kernel_grad; // the kernel itself names its gradient
    bool kernel_dual; // or its dual
} Slot;

typedef struct Call {
    const char *name;
    aj_kernel *kernel;
    Slot *slots;
    size_t slot_count;
    aj_argument *strays; // unknown or repeated names, kept for the library to diagnose
    size_t stray_count;
    bool has_duals; // some NAME.dual is given, which asks for forward mode
} Call;

typedef struct Arguments {
    aj_argument *items;
    size_t count;
} Arguments;

bool is_manifest(const char *file);

// Opens the device, loads FILE's KERNEL and reads each NAME=VALUE. Results get arrays.
Call open_call(const Options *options);

// The parameter called `name`, or NULL.
Slot *find_slot(const Call *call, const char *name);

// The slot's array, or NULL if it has numbers or nothing.
aj_array *slot_array(const Slot *slot);

// Gives a slot that has numbers an array of them instead.
void box_numbers(Slot *slot);

// Whether that holds floats, or is formatted, and so may have derivatives. Takes NULL too.
bool has_real_array(const Slot *slot);

Arguments call_arguments(const Call *call);

// Like `require`, and adds the notes of the arguments that the diagnostic names.
void require_call(const Call *call, aj_status status);

void launch(const Call *call);

// Checks the arguments, sets each slot's `written`, `kernel_grad` and `kernel_dual`, and gives
// arrays the derivatives that they need for the kernel to compile.
void find_writes(Call *call);
