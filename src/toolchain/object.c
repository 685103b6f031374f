// A module is parsed, optimised and compiled in a context of its own, so no IR outlives its
// compilation.

#include "toolchain/object.h"

#include <stdio.h>

#include "base/foreign.h"
#include "base/os.h"

// The text arrives folded, numbered, hoisted and vectorised. What remains is to put its variables
// in registers and to share the masks and addresses that neighbouring accesses repeat.
#define PASSES "function(mem2reg,early-cse)"

typedef struct Compilation {
    const Llvm *llvm;
    LlvmMachine *machine;
    const Text *text;
    Notes *notes;
    int kind;             // of file
    LlvmContext *context; // owns `parsed`
    LlvmModule *parsed;
    LlvmBuffer *buffer;
    Bytes object;
    char complaint[256]; // the first error that LLVM diagnosed
} Compilation;

// Frees the message with `dispose`.
static _Noreturn void fail_to(const Compilation *compilation, const char *action, char *message,
                              void (*dispose)(char *)) {
    Environment *environment = compilation->text->arena->environment;
    report(environment, AJ_ERROR_DEVICE, NULL, "LLVM %u could not %s: %s",
           compilation->llvm->version, action, message ? message : compilation->complaint);
    if (message)
        dispose(message);
    unwind(environment);
}

// Without this callback LLVM prints, and after an error it exits.
static void on_diagnostic(LlvmDiagnostic *diagnostic, void *data) {
    Compilation *compilation = data;
    const Llvm *llvm = compilation->llvm;
    if (llvm->GetDiagInfoSeverity(diagnostic) != LLVM_SEVERITY_ERROR || *compilation->complaint)
        return;
    char *message = llvm->GetDiagInfoDescription(diagnostic);
    snprintf(compilation->complaint, sizeof(compilation->complaint), "%s", message);
    llvm->DisposeMessage(message);
}

static void parse(Compilation *compilation) {
    const Llvm *llvm = compilation->llvm;
    const Text *text = compilation->text;
    LlvmBuffer *buffer =
        llvm->CreateMemoryBufferWithMemoryRange(text_string(text), text->length, "kernel", true);
    char *message = NULL;
    if (llvm->ParseIRInContext(compilation->context, buffer, &compilation->parsed, &message))
        fail_to(compilation, "parse the generated code", message, llvm->DisposeMessage);
    // The later steps may crash on a module that is not valid.
    if (llvm->VerifyModule(compilation->parsed, LLVM_VERIFIER_RETURNS_STATUS, &message))
        fail_to(compilation, "verify the generated code", message, llvm->DisposeMessage);
    llvm->DisposeMessage(message);

    llvm->SetTarget(compilation->parsed, llvm->triple);
    LlvmLayout *layout = llvm->CreateTargetDataLayout(compilation->machine);
    llvm->SetModuleDataLayout(compilation->parsed, layout);
    llvm->DisposeTargetData(layout);
}

static void optimise(Compilation *compilation) {
    const Llvm *llvm = compilation->llvm;
    LlvmPassOptions *options = llvm->CreatePassBuilderOptions();
    LlvmError *error = llvm->RunPasses(compilation->parsed, PASSES, compilation->machine, options);
    llvm->DisposePassBuilderOptions(options);
    if (error)
        fail_to(compilation, "optimise a kernel", llvm->GetErrorMessage(error),
                llvm->DisposeErrorMessage);
}

static void generate(Compilation *compilation) {
    const Llvm *llvm = compilation->llvm;
    char *message = NULL;
    if (llvm->TargetMachineEmitToMemoryBuffer(compilation->machine, compilation->parsed,
                                              compilation->kind, &message, &compilation->buffer) ||
        *compilation->complaint)
        fail_to(compilation, "compile a kernel", message, llvm->DisposeMessage);
    size_t size = llvm->GetBufferSize(compilation->buffer);
    compilation->object = (Bytes){
        arena_copy(compilation->text->arena, llvm->GetBufferStart(compilation->buffer), size),
        size};
}

// LLVM has returned whenever this unwinds.
static void run_steps(void *data) {
    Compilation *compilation = data;
    double time = os_seconds();
    parse(compilation);
    time = notes_time(compilation->notes, "llvm parse", time);
    optimise(compilation);
    time = notes_time(compilation->notes, "llvm optimise", time);
    generate(compilation);
    notes_time(compilation->notes, "llvm codegen", time);
}

static Bytes compile(const Llvm *llvm, LlvmMachine *machine, const Text *text, Notes *notes,
                     int kind) {
    if (foreign_is_torn())
        fail(text->arena->environment, AJ_ERROR_DEVICE, NULL, TORN_BY_FORK);
    foreign_begin(FOREIGN_COMPILING);
    Compilation compilation = {llvm, machine, text, notes, kind, .context = llvm->ContextCreate()};
    llvm->ContextSetDiagnosticHandler(compilation.context, on_diagnostic, &compilation);
    aj_status status = guard(text->arena->environment, run_steps, &compilation);
    if (compilation.buffer)
        llvm->DisposeMemoryBuffer(compilation.buffer);
    llvm->ContextDispose(compilation.context);
    foreign_end(FOREIGN_COMPILING);
    require(text->arena->environment, status);
    return compilation.object;
}

Bytes compile_object(const Llvm *llvm, LlvmMachine *machine, const Text *text, Notes *notes) {
    return compile(llvm, machine, text, notes, LLVM_OBJECT_FILE);
}

static void compile_with_own_machine(void *data) {
    Compilation *job = data;
    job->object = compile_object(job->llvm, job->machine, job->text, job->notes);
}

Bytes compile_for(const Llvm *llvm, const char *processor, const char *features, const Text *text,
                  Notes *notes) {
    Compilation job = {llvm, llvm_create_machine(llvm, processor, features), text, .notes = notes};
    aj_status status = guard(text->arena->environment, compile_with_own_machine, &job);
    llvm->DisposeTargetMachine(job.machine);
    require(text->arena->environment, status);
    return job.object;
}

Bytes compile_assembly(const Llvm *llvm, LlvmMachine *machine, const Text *text) {
    return compile(llvm, machine, text, NULL, LLVM_ASSEMBLY_FILE);
}
