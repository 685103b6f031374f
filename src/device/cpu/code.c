// Code is kept under the very text that LLVM would be given, so whatever a kernel captured, and
// whatever our passes made of it, an entry cannot be stale.
//
// Opening libLLVM takes longer than all the rest of a warm start. So one more entry says which
// library was last opened under the same variables, and is believed while that file is unchanged.

#include "device/cpu/code.h"

#include <string.h>

#include "base/os.h"
#include "toolchain/link.h"
#include "toolchain/object.h"

// ---- Which libLLVM

static LlvmIdentity identify(uint64_t version, const char *path) {
    FileStatus status = {0};
    files_status(path, &status);
    return (LlvmIdentity){version, status.size, status.modified};
}

// Of an LlvmIdentity followed by the library's path.
static Digest library_key(void) {
    return cache_key(PARTS(string_bytes("libLLVM " HOST_TRIPLE),
                           string_bytes(os_variable("ADJOIN_LLVM")),
                           string_bytes(os_variable("LD_LIBRARY_PATH"))));
}

static bool recall_llvm(Compiler *compiler, Cache *cache, Arena *arena) {
    Bytes entry;
    LlvmIdentity then;
    if (cache_read(cache, arena, library_key(), &entry) || entry.size < sizeof then)
        return false;
    memcpy(&then, entry.data, sizeof then);
    LlvmIdentity now =
        identify(then.version, arena_string(arena, (const char *)entry.data + sizeof then,
                                            entry.size - sizeof then));
    if (memcmp(&now, &then, sizeof now) != 0)
        return false;
    compiler->identity = now;
    return true;
}

// Returns why it cannot.
static const char *open_llvm(Compiler *compiler, Cache *cache, Arena *arena) {
    const char *reason = NULL;
    const Llvm *llvm = llvm_open(&reason);
    if (!llvm)
        return reason;
    LlvmIdentity identity = identify(llvm->version, llvm->path);
    if (memcmp(&identity, &compiler->identity, sizeof identity) != 0) {
        Text entry = {.arena = arena};
        text_append(&entry, (const char *)&identity, sizeof identity);
        text_add(&entry, llvm->path);
        cache_write(cache, arena, library_key(), (Bytes){entry.data, entry.length});
    }
    compiler->identity = identity;
    compiler->machine =
        llvm_create_machine(llvm, compiler->set->processor, compiler->set->features);
    compiler->llvm = llvm;
    return NULL;
}

const char *compiler_find_llvm(Compiler *compiler, Cache *cache, Arena *arena) {
    return compiler->identity.version || recall_llvm(compiler, cache, arena)
               ? NULL
               : open_llvm(compiler, cache, arena);
}

void compiler_release(Compiler *compiler) {
    if (compiler->machine)
        compiler->llvm->DisposeTargetMachine(compiler->machine);
}

// ---- Code

// The text names the processor, its features and the functions.
static Digest code_key(const Compiler *compiler, const Cache *cache, const Text *module) {
    if (!cache_is_on(cache))
        return (Digest){0};
    return cache_key(PARTS(string_bytes("code " HOST_TRIPLE),
                           {&compiler->identity, sizeof compiler->identity},
                           {module->data, module->length}));
}

static bool has_functions(Bytes image, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        uint64_t offset = UINT64_MAX;
        if (i < image.size / sizeof offset)
            memcpy(&offset, (const char *)image.data + i * sizeof offset, sizeof offset);
        if (offset >= image.size)
            return false;
    }
    return true;
}

void code_load(Compiler *compiler, Cache *cache, const Text *module, const char *const *names,
               uint32_t count, Notes *notes, Code *code) {
    Arena *arena = module->arena;
    double time = os_seconds();
    Bytes image = {0};
    const char *miss = cache_read(cache, arena, code_key(compiler, cache, module), &image);
    if (!miss && !has_functions(image, count))
        miss = "the entry was damaged";
    if (miss) {
        time = notes_time(notes, "disk cache", time);
        if (!compiler->llvm) {
            const char *reason = open_llvm(compiler, cache, arena);
            if (reason)
                fail(arena->environment, AJ_ERROR_DEVICE, NULL, "%s", reason);
            notes_time(notes, "llvm open", time);
        }
        Bytes object = compile_object(compiler->llvm, compiler->machine, module, notes);
        time = os_seconds();
        image = link_image(arena, object, names, count);
        time = notes_time(notes, "link", time);
        cache_write(cache, arena, code_key(compiler, cache, module), image);
    }
    cache_set_outcome(cache, miss);
    notes_time(notes, "disk cache", time);
    *code = (Code){os_map_code(arena->environment, image.data, image.size), image.size};
    if (!code->start)
        unwind(arena->environment);
}

TaskFunction *code_function(Code code, uint32_t index) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): C has no other way from data to a function.
    return (TaskFunction *)((uintptr_t)code.start + ((const uint64_t *)code.start)[index]);
}

void code_release(Code code) { os_unmap_code(code.start, code.size); }
