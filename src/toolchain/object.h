// Turns LLVM IR, as text, into an object file for the target that libLLVM was opened for.

#pragma once

#include "base/digest.h"
#include "base/notes.h"
#include "base/text.h"
#include "toolchain/libllvm.h"

// The object is in the text's arena. `machine` is from llvm_create_machine, and `notes`, which
// receives the time of each step, may be NULL. Unwinds.
Bytes compile_object(const Llvm *llvm, LlvmMachine *machine, const Text *text, Notes *notes);

// The same, with a machine of its own.
Bytes compile_for(const Llvm *llvm, const char *processor, const char *features, const Text *text,
                  Notes *notes);

// The same code as text, which is not terminated.
Bytes compile_assembly(const Llvm *llvm, LlvmMachine *machine, const Text *text);
