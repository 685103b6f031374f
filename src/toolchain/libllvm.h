// The part of LLVM's C API that we call, found in a shared library at run time.
//
// Only functions that every release from 15 on has alike are listed, so the build needs no LLVM
// headers and one binary works with whichever release is installed.

#pragma once

#include "base/environment.h"

#define ARM_TRIPLE "aarch64-unknown-linux-gnu"
#define X86_TRIPLE "x86_64-unknown-linux-gnu"

#if defined(__aarch64__)
#define HOST_IS_X86 false
#define HOST_TRIPLE ARM_TRIPLE
#else
#define HOST_IS_X86 true
#define HOST_TRIPLE X86_TRIPLE
#endif

// The last release that is searched for by its number.
enum { LLVM_NEWEST_VERSION = 26 };

typedef struct LlvmBuffer LlvmBuffer;
typedef struct LlvmContext LlvmContext;
typedef struct LlvmDiagnostic LlvmDiagnostic;
typedef struct LlvmError LlvmError;
typedef struct LlvmLayout LlvmLayout;
typedef struct LlvmMachine LlvmMachine;
typedef struct LlvmModule LlvmModule;
typedef struct LlvmPassOptions LlvmPassOptions;
typedef struct LlvmTarget LlvmTarget;

typedef void LlvmDiagnosticHandler(LlvmDiagnostic *diagnostic, void *data);

// Members of LLVM's enumerations.
enum {
    LLVM_SEVERITY_ERROR = 0,
    LLVM_VERIFIER_RETURNS_STATUS = 2,
    LLVM_CODEGEN_LESS = 1,
    LLVM_RELOCATION_PIC = 2,
    LLVM_CODE_MODEL_SMALL = 3,
    LLVM_ASSEMBLY_FILE = 0,
    LLVM_OBJECT_FILE = 1,
};

// Each name lacks its "LLVM" prefix. An `int` result is nonzero on failure.
// clang-format off
#define LLVM_FUNCTIONS(X) \
    X(void, DisposeMessage, (char *)) \
    X(char *, GetErrorMessage, (LlvmError *)) \
    X(void, DisposeErrorMessage, (char *)) \
    X(LlvmContext *, ContextCreate, (void)) \
    X(void, ContextDispose, (LlvmContext *)) \
    X(void, ContextSetDiagnosticHandler, (LlvmContext *, LlvmDiagnosticHandler *, void *)) \
    X(int, GetDiagInfoSeverity, (LlvmDiagnostic *)) \
    X(char *, GetDiagInfoDescription, (LlvmDiagnostic *)) \
    X(LlvmBuffer *, CreateMemoryBufferWithMemoryRange, (const char *, size_t, const char *, int)) \
    X(const char *, GetBufferStart, (LlvmBuffer *)) \
    X(size_t, GetBufferSize, (LlvmBuffer *)) \
    X(void, DisposeMemoryBuffer, (LlvmBuffer *)) \
    X(int, ParseIRInContext, (LlvmContext *, LlvmBuffer *, LlvmModule **, char **)) \
    X(int, VerifyModule, (LlvmModule *, int, char **)) \
    X(void, SetTarget, (LlvmModule *, const char *)) \
    X(void, SetModuleDataLayout, (LlvmModule *, LlvmLayout *)) \
    X(int, GetTargetFromTriple, (const char *, LlvmTarget **, char **)) \
    X(LlvmMachine *, CreateTargetMachine, \
      (LlvmTarget *, const char *, const char *, const char *, int, int, int)) \
    X(void, DisposeTargetMachine, (LlvmMachine *)) \
    X(LlvmLayout *, CreateTargetDataLayout, (LlvmMachine *)) \
    X(void, DisposeTargetData, (LlvmLayout *)) \
    X(LlvmPassOptions *, CreatePassBuilderOptions, (void)) \
    X(void, DisposePassBuilderOptions, (LlvmPassOptions *)) \
    X(LlvmError *, RunPasses, (LlvmModule *, const char *, LlvmMachine *, LlvmPassOptions *)) \
    X(int, TargetMachineEmitToMemoryBuffer, \
      (LlvmMachine *, LlvmModule *, int, char **, LlvmBuffer **))
// clang-format on

typedef struct Llvm {
    unsigned version; // the major one
    const char *path;
    const char *triple; // of the target that it was opened for
    LlvmTarget *target;
// NOLINTNEXTLINE(bugprone-macro-parentheses): these are declarations
#define X(result, name, parameters) result(*name) parameters;
    LLVM_FUNCTIONS(X)
#undef X
} Llvm;

// The library, ready to generate code for this machine. The first call chooses it for the whole
// process. Returns NULL, and says why in `reason`, if there is none.
const Llvm *llvm_open(const char **reason);

// Likewise for x86-64 or AArch64, and for AMD's GPUs. It is another library if the newest lacks
// that back end.
const Llvm *llvm_open_cpu(bool is_x86, const char **reason);
const Llvm *llvm_open_amdgpu(const char **reason);

// For position-independent code. `processor` and `features` are as LLVM spells them.
LlvmMachine *llvm_create_machine(const Llvm *llvm, const char *processor, const char *features);
