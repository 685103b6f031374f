#include "selectors.h"

#include <string.h>

#include "base/os.h"
#include "runtime/module.h"
#include "toolchain/code_object.h"
#include "toolchain/object.h"

enum { FALL_BACK_TO_SELECTION_DAG = 1 }; // LLVMGlobalISelAbortDisable

typedef struct Toolkit {
    AmdgpuChip chip;
    const Llvm *llvm;
    void (*set_global_isel)(LlvmMachine *, int);
    void (*set_abort)(LlvmMachine *, int);
} Toolkit;

// Every LLVM that knows these chips has the two functions.
static Toolkit find_toolkit(Arena *arena, const char *chip) {
    Toolkit toolkit = {0};
    AmdgpuTools tools = {0};
    const char *reason = amdgpu_find_chip(arena, chip, &toolkit.chip);
    if (reason)
        fail(arena->environment, AJ_ERROR_USAGE, NULL, "%s", reason);
    if ((reason = amdgpu_find_tools(arena, &toolkit.chip, &tools)))
        fail(arena->environment, AJ_ERROR_DEVICE, NULL, "%s", reason);
    toolkit.llvm = tools.llvm;
    void *library = os_open_library(tools.llvm->path);
    toolkit.set_global_isel =
        (void (*)(LlvmMachine *, int))os_find_function(library, "LLVMSetTargetMachineGlobalISel");
    toolkit.set_abort = (void (*)(LlvmMachine *, int))os_find_function(
        library, "LLVMSetTargetMachineGlobalISelAbort");
    return toolkit;
}

void require_selectors(Arena *arena, const char *chip) { find_toolkit(arena, chip); }

// ---- Kinds of instruction

typedef struct Kind {
    const char *prefix; // of the mnemonic
    const char *mark;   // elsewhere in the line, or ""
    const char *name;
} Kind;

// The first that matches counts. Selectors may differ in widths, in how much they spill, and in
// whether a load that the lanes share is scalar. A buffer access without an index is a spill.
static const Kind kinds[] = {
    {"buffer_load_", "format", "a format load"},
    {"buffer_store_", "format", "a format store"},
    {"buffer_load_", "idxen", "a raw buffer load"},
    {"buffer_store_", "idxen", "a raw buffer store"},
    {"global_store_", "", "a store"},
    {"global_atomic_cmpswap", "", "a compare-and-swap"},
    {"global_atomic_", "_f32", "a float atomic"},
    {"global_atomic_", "_f64", "a float atomic"},
    {"global_atomic_", "", "an integer atomic"},
    {"flat_", "", "a flat access"},
    {"ds_write", "", "a store to shared memory"},
    {"ds_store", "", "a store to shared memory"},
};

static const char *kind_of(const char *line) {
    line += strspn(line, " \t");
    for (const Kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++)
        if (!strncmp(line, kind->prefix, strlen(kind->prefix)) && strstr(line, kind->mark))
            return kind->name;
    return NULL;
}

// Lines such as "task0 has a store\n", each once.
static const char *list_kinds(Arena *arena, const char *listing) {
    Text found = {.arena = arena};
    const char *function = "";
    for (const char *next = listing; *next; next += strspn(next, "\n")) {
        const char *line = arena_string(arena, next, strcspn(next, "\n"));
        next += strlen(line);
        if (!strncmp(line, "task", strlen("task")))
            function = arena_string(arena, line, strcspn(line, ":"));
        const char *entry =
            kind_of(line) ? arena_format(arena, "%s has %s\n", function, kind_of(line)) : "";
        if (!strstr(text_string(&found), entry))
            text_add(&found, entry);
    }
    return text_string(&found);
}

static const char *find_difference(Arena *arena, const char *const *listings, Tally *tally) {
    static const char *const selectors[] = {"SelectionDAG", "GlobalISel"};
    const char *found[] = {list_kinds(arena, listings[0]), list_kinds(arena, listings[1])};
    for (int side = 0; side < 2; side++) {
        for (const char *line = found[side]; *line; line += strcspn(line, "\n") + 1) {
            int length = (int)strcspn(line, "\n");
            if (!strstr(found[!side], arena_string(arena, line, (size_t)length + 1)))
                return arena_format(arena, "%.*s only from %s", length, line, selectors[side]);
            const char *kind = strstr(line, " has ") + strlen(" has ");
            if (side)
                tally_add(tally, HEADING_PATHS, "selectors agree on %.*s", (int)strcspn(kind, "\n"),
                          kind);
        }
    }
    return NULL;
}

// ---- Compiling

typedef struct Job {
    aj_context *context;
    Toolkit toolkit;
    const Case *subject;
    Setup setup;
    Variant *variant;
    LlvmMachine *machines[2];
    Text listings[2];
    Purpose purpose;
} Job;

static void compile(void *data) {
    Job *job = data;
    Arena *scratch = &job->context->scratch;
    Target target = amdgpu_target();
    Pipeline pipeline = pipeline_to(job->context, &target);
    match_arguments(job->setup.kernel, job->setup.arguments, job->subject->arguments.count, false,
                    false);
    variant_create(&pipeline, job->setup.kernel, &job->variant);
    const Tasks *tasks = &variant_lower(job->variant, job->purpose, &pipeline)->tasks;
    Text module = {.arena = scratch};
    if (tasks->count)
        amdgpu_generate(&module, scratch, &job->toolkit.chip, tasks, NULL);
    for (int i = 0; i < 2 && tasks->count; i++) {
        Bytes listing = compile_assembly(job->toolkit.llvm, job->machines[i], &module);
        text_append(&job->listings[i], listing.data, listing.size);
    }
}

// A case with derivatives has its gradient compiled too, unless that is refused.
Selections compare_selectors(Arena *arena, aj_context *context, const Case *subject,
                             const char *chip, Tally *tally) {
    Job job = {context, find_toolkit(arena, chip), subject,
               .listings = {{.arena = arena}, {.arena = arena}}};
    const Toolkit *toolkit = &job.toolkit;
    for (int i = 0; i < 2; i++)
        job.machines[i] =
            llvm_create_machine(toolkit->llvm, toolkit->chip.name, amdgpu_features(&toolkit->chip));
    toolkit->set_global_isel(job.machines[1], true);
    toolkit->set_abort(job.machines[1], FALL_BACK_TO_SELECTION_DAG);

    Selections selections = {0};
    aj_status status = set_up(arena, context, subject, MODE_REVERSE, &job.setup);
    for (; job.purpose <= TAPED_GRADIENT && !status && !selections.difference; job.purpose++) {
        size_t starts[] = {job.listings[0].length, job.listings[1].length};
        status = run_guarded(context, compile, &job);
        variant_destroy(job.variant);
        job.variant = NULL;
        for (int i = 0; i < 2; i++)
            selections.listings[i] = text_string(&job.listings[i]);
        if (!status)
            selections.difference =
                find_difference(arena,
                                (const char *[]){selections.listings[0] + starts[0],
                                                 selections.listings[1] + starts[1]},
                                tally);
    }
    if (status && status != AJ_ERROR_GRADIENT)
        selections.error = arena_format(arena, "%s", aj_error(context));
    tear_down(subject, &job.setup);
    for (int i = 0; i < 2; i++)
        toolkit->llvm->DisposeTargetMachine(job.machines[i]);
    return selections;
}
