#include "toolchain/code_object.h"

#include <string.h>

#include "base/os.h"
#include "base/programs.h"
#include "toolchain/object.h"

enum { OLDEST_LINKER = 15 }; // the first that takes version 5 of the code object

static const char install_linker[] = "install lld 15 or later (on Debian, lld-22)";

// A name without a number comes last, since Debian 12's is too old.
static const char *find_linker(Arena *arena, const Llvm *llvm) {
    const char *path = NULL;
    for (int version = LLVM_NEWEST_VERSION; !path && version >= OLDEST_LINKER; version--)
        path = programs_find(arena, arena_format(arena, "ld.lld-%d", version));
    const char *slash = strrchr(llvm->path, '/');
    if (!path && slash && *llvm->path == '/')
        path = programs_find(arena, arena_format(arena, "%.*s/../bin/ld.lld",
                                                 (int)(slash - llvm->path), llvm->path));
    if (!path)
        path = programs_find(arena, "/opt/rocm/llvm/bin/ld.lld");
    return path ? path : programs_find(arena, "ld.lld");
}

// LLVM cannot be asked whether it knows a chip: it prints a warning, and may then end the process.
const char *amdgpu_find_tools(Arena *arena, const AmdgpuChip *chip, AmdgpuTools *tools) {
    const char *reason = NULL;
    const Llvm *llvm = tools->llvm = llvm_open_amdgpu(&reason);
    if (llvm && llvm->version < chip->oldest_llvm)
        reason = arena_format(arena, "%s '%s' is LLVM %u",
                              os_variable("ADJOIN_LLVM") ? "ADJOIN_LLVM's" : "the newest found,",
                              llvm->path, llvm->version);
    if (!llvm || llvm->version < chip->oldest_llvm)
        return arena_format(arena, "%s needs libLLVM %u or later (on Debian, libllvm22), but %s",
                            chip->name, chip->oldest_llvm, reason);
    const char *chosen = os_variable("ADJOIN_LLD");
    tools->linker = chosen ? programs_find(arena, chosen) : find_linker(arena, llvm);
    if (tools->linker)
        return NULL;
    return chosen ? arena_format(arena, "ADJOIN_LLD names '%s', which is not a program", chosen)
                  : arena_format(arena, "ld.lld was not found; %s", install_linker);
}

static Bytes link_object(Arena *arena, const char *linker, Bytes object) {
    const char *words[] = {linker, "-shared", "--no-undefined", "--threads=1", "/dev/stdin", "-o",
                           "-",    NULL};
    ProgramRun run = programs_run(arena, words, object);
    if (!run.succeeded || run.output.size < 4 || memcmp(run.output.data, "\177ELF", 4) != 0)
        fail(arena->environment, AJ_ERROR_DEVICE, NULL,
             "'%s' could not link a code object (%.*s); %s", linker,
             (int)MIN(strcspn(*run.errors ? run.errors : "it gave no reason", "\n"), 200),
             *run.errors ? run.errors : "it gave no reason", install_linker);
    return run.output;
}

Bytes amdgpu_code_object(const AmdgpuChip *chip, const Text *text, Notes *notes) {
    Arena *arena = text->arena;
    double time = os_seconds();
    AmdgpuTools tools = {0};
    const char *reason = amdgpu_find_tools(arena, chip, &tools);
    if (reason)
        fail(arena->environment, AJ_ERROR_DEVICE, NULL, "%s", reason);
    notes_time(notes, "llvm open", time);
    Bytes object = compile_for(tools.llvm, chip->name, amdgpu_features(chip), text, notes);
    time = os_seconds();
    Bytes image = link_object(arena, tools.linker, object);
    notes_time(notes, "link", time);
    Bytes source = {text->data, text->length};
    os_dump(arena, source, "ll", source);
    os_dump(arena, source, "hsaco", image);
    return image;
}
