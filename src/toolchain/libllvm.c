// Finds libLLVM: the one that ADJOIN_LLVM names, or else the newest that is installed and works.

#include "toolchain/libllvm.h"

#include <stdio.h>
#include <string.h>

#include "base/foreign.h"
#include "base/os.h"

enum { OLDEST_VERSION = 15 };

// The search for a library with one back end, which is made once.
typedef struct Search {
    const char *back_end, *triple, *machines;
    bool is_done;
    Llvm loaded;
    char failure[288];
} Search;

static Search x86 = {"X86", X86_TRIPLE, HOST_IS_X86 ? "this machine" : "x86-64", .is_done = false};
static Search arm = {"AArch64", ARM_TRIPLE, HOST_IS_X86 ? "AArch64" : "this machine",
                     .is_done = false};
static Search amdgpu = {"AMDGPU", "amdgcn-amd-amdhsa", "AMD's GPUs", .is_done = false};

static bool find_functions(void *library, Llvm *llvm) {
    bool complete = true;
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments spell a type
#define X(result, name, parameters)                                                                \
    llvm->name = (result(*) parameters)os_find_function(library, "LLVM" #name);                    \
    complete &= llvm->name != NULL;
    // NOLINTEND(bugprone-macro-parentheses)
    LLVM_FUNCTIONS(X)
#undef X
    return complete;
}

// Zero for a release that is too old.
static unsigned find_version(void *library) {
    typedef void GetVersion(unsigned *, unsigned *, unsigned *);
    GetVersion *get_version = (GetVersion *)os_find_function(library, "LLVMGetVersion");
    // That function came in 16, and this one in 15.
    if (!get_version)
        return os_find_function(library, "LLVMGetAggregateElement") ? 15 : 0;
    unsigned major, minor, patch;
    get_version(&major, &minor, &patch);
    return major;
}

static bool start_back_end(void *library, const char *back_end) {
    static const char *const steps[] = {"TargetInfo", "Target", "TargetMC", "AsmPrinter",
                                        "AsmParser"};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        char name[48];
        snprintf(name, sizeof(name), "LLVMInitialize%s%s", back_end, steps[i]);
        OsFunction step = os_find_function(library, name);
        if (!step)
            return false;
        step();
    }
    return true;
}

LlvmMachine *llvm_create_machine(const Llvm *llvm, const char *processor, const char *features) {
    foreign_begin(FOREIGN_COMPILING);
    LlvmMachine *machine =
        llvm->CreateTargetMachine(llvm->target, llvm->triple, processor, features,
                                  LLVM_CODEGEN_LESS, LLVM_RELOCATION_PIC, LLVM_CODE_MODEL_SMALL);
    foreign_end(FOREIGN_COMPILING);
    return machine;
}

static bool reject(Search *search, const char *name, const char *problem, const char *detail) {
    snprintf(search->failure, sizeof(search->failure), "%s'%.120s', which %s%.80s",
             os_variable("ADJOIN_LLVM") ? "ADJOIN_LLVM names " : "the last libLLVM tried was ",
             name, problem, detail);
    return false;
}

static bool find_target(Search *search, Llvm *llvm, const char *name) {
    char *message = NULL;
    if (!llvm->GetTargetFromTriple(llvm->triple, &llvm->target, &message))
        return true;
    reject(search, name, "cannot start: ", message);
    llvm->DisposeMessage(message);
    return false;
}

// Loads the library, or says in `failure` what is wrong with it.
static bool try_library(Search *search, void *library, const char *name) {
    Llvm llvm = {.version = find_version(library),
                 .path = os_library_path(library),
                 .triple = search->triple};
    if (llvm.version < OLDEST_VERSION)
        return reject(search, name, "is not libLLVM 15 or later", "");
    if (!find_functions(library, &llvm) || !start_back_end(library, search->back_end))
        return reject(search, name, "cannot compile for ", search->machines);
    if (!find_target(search, &llvm, name))
        return false;
    search->loaded = llvm;
    return true;
}

static void load(Search *search) {
    const char *chosen = os_variable("ADJOIN_LLVM");
    if (chosen) {
        void *library = os_open_library(chosen);
        if (library)
            try_library(search, library, chosen);
        else
            reject(search, chosen, "cannot be opened", "");
        return;
    }
    snprintf(search->failure, sizeof(search->failure), "libLLVM 15 or later was not found");
    // The soname changed form in 18, and before that it differed between distributions.
    static const char *const forms[][2] = {
        {"libLLVM.so.", ".1"}, {"libLLVM-", ".so.1"}, {"libLLVM-", ".so"}};
    for (int version = LLVM_NEWEST_VERSION; version >= OLDEST_VERSION; version--) {
        for (size_t i = 0; i < COUNT_OF(forms); i++) {
            char name[32];
            snprintf(name, sizeof(name), "%s%d%s", forms[i][0], version, forms[i][1]);
            void *library = os_open_library(name);
            if (library && try_library(search, library, name))
                return;
        }
    }
}

static const Llvm *finish_search(Search *search, const char **reason) {
    const char *chosen = os_variable("ADJOIN_LLVM");
    if (chosen && strcmp(chosen, "none") == 0) {
        *reason = "libLLVM is turned off by ADJOIN_LLVM=none";
        return NULL;
    }
    if (foreign_is_torn()) {
        *reason = TORN_BY_FORK;
        return NULL;
    }
    foreign_begin(FOREIGN_STARTING);
    if (!search->is_done)
        load(search);
    search->is_done = true;
    foreign_end(FOREIGN_STARTING);
    *reason = search->failure;
    return search->loaded.version ? &search->loaded : NULL;
}

const Llvm *llvm_open(const char **reason) { return llvm_open_cpu(HOST_IS_X86, reason); }

const Llvm *llvm_open_cpu(bool is_x86, const char **reason) {
    return finish_search(is_x86 ? &x86 : &arm, reason);
}

const Llvm *llvm_open_amdgpu(const char **reason) { return finish_search(&amdgpu, reason); }
