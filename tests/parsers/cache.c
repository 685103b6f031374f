// The disk cache's reader, and the code that takes an entry's contents apart. The first byte
// chooses what the rest is. Most choices give it a right checksum, so that it gets past that.

#define _DEFAULT_SOURCE

#include <string.h>
#include <unistd.h>

#include "base/os.h"
#include "device/cpu/code.h"
#include "device/cpu/machine.h"
#include "entry.h"
#include "runtime/context.h"

typedef enum Subject { LIBRARY, CODE, MEMO, WHOLE_FILE, FILE_NAME, SUBJECT_COUNT } Subject;

static const char module_text[] = "define void @first() {\n ret void\n}\n"
                                  "define void @second() {\n ret void\n}\n";
static const char *const functions[] = {"first", "second"};

static char folder[4096];
static aj_context *context;
static Compiler compiler;
static Digest keys[MEMO + 1];

static bool any_name(const char *name) { return name != NULL; }

static const char *path_of(const char *name) {
    return arena_format(&context->scratch, "%s/%s", folder, name);
}

// Empties the folder, and returns the key of the last entry.
static Digest take_entry(void) {
    Digest key = {0};
    FileList files = files_list(&context->scratch, folder, any_name);
    for (uint32_t i = 0; i < files.count; i++) {
        const char *name = files.items[i].name;
        for (size_t k = 0; k < sizeof key.bytes && 2 * k + 2 <= strlen(name); k++)
            key.bytes[k] =
                (uint8_t)strtoul(arena_string(&context->scratch, name + 2 * k, 2), NULL, 16);
        files_remove(path_of(name));
    }
    return key;
}

static void find_library(Compiler *finder) {
    *finder = (Compiler){.set = describe_machine().set};
    const char *reason = compiler_find_llvm(finder, &context->cache, &context->scratch);
    CHECK(!reason, reason);
}

// The code is never run: an entry with a right checksum is trusted to hold what was compiled.
static void load_code(void) {
    Text module = {.arena = &context->scratch};
    text_add(&module, module_text);
    Code code;
    code_load(&compiler, &context->cache, &module, functions, COUNT_OF(functions), NULL, &code);
    for (uint32_t i = 0; i < COUNT_OF(functions); i++)
        CHECK((uintptr_t)code_function(code, i) - (uintptr_t)code.start < code.size, "");
    code_release(code);
}

// Each key is learnt from the name of the file that the library writes.
static void learn_keys(void *data) {
    (void)data;
    find_library(&compiler);
    keys[LIBRARY] = take_entry();
    load_code();
    keys[CODE] = take_entry();
    CHECK(aj_remember(context, "memo", "", 0) == AJ_OK, aj_error(context));
    keys[MEMO] = take_entry();
}

static void remove_folder(void) { rmdir(folder); }

static void open_context(void) {
    const char *parent = os_variable("TMPDIR");
    (void)snprintf(folder, sizeof folder, "%s/adjoin-cache-XXXXXX", parent ? parent : "/tmp");
    CHECK(mkdtemp(folder) && atexit(remove_folder) == 0, folder);
    unsetenv("ADJOIN_CACHE");
    context = aj_context_create();
    CHECK(context && aj_set_cache(context, folder, 0) == AJ_OK, "");
    CHECK(run_guarded(context, learn_keys, NULL) == AJ_OK, aj_error(context));
}

static void write_file(const char *name, Bytes contents) {
    FILE *file = fopen(path_of(name), "wb");
    if (!file) // no file can have the name
        return;
    CHECK(fwrite(contents.data, 1, contents.size, file) == contents.size, name);
    CHECK(fclose(file) == 0, name);
}

static void read_whole_file(Bytes file) {
    Cache *cache = &context->cache;
    cache_write(cache, &context->scratch, keys[MEMO], file);
    write_file(files_list(&context->scratch, folder, any_name).items->name, file);
    Bytes contents;
    if (cache_read(cache, &context->scratch, keys[MEMO], &contents))
        return;
    // libFuzzer watches comparisons, and so comes upon right checksums.
    Digest sum = digest_parts(PARTS({&keys[MEMO], sizeof(Digest)}, contents));
    CHECK(file.size == sizeof sum + contents.size && !memcmp(file.data, &sum, sizeof sum), "");
}

// A cache with no room must evict all that is its own, and may touch nothing else.
static void sweep_past(Bytes bytes) {
    char *name = arena_string(&context->scratch, bytes.data, bytes.size);
    if (strchr(name, '/'))
        return;
    write_file(name, bytes);
    FileStatus status;
    bool existed = files_status(path_of(name), &status);
    Cache full = {.folder = folder, .limit = 4096};
    cache_write(&full, &context->scratch, keys[MEMO], (Bytes){"", 0});
    bool looks_ours = strspn(name, "0123456789abcdef") == 64 && !strncmp(name + 64, ".adjoin", 7);
    CHECK(!existed || looks_ours || files_status(path_of(name), &status), name);
}

static void read_entry(void *data) {
    const Bytes *input = data;
    Subject subject = *(const uint8_t *)input->data % SUBJECT_COUNT;
    Bytes rest = {(const char *)input->data + 1, input->size - 1};
    if (subject <= MEMO)
        cache_write(&context->cache, &context->scratch, keys[subject], rest);
    if (subject == LIBRARY) {
        Compiler finder;
        find_library(&finder);
        compiler_release(&finder);
    } else if (subject == CODE) {
        load_code();
    } else if (subject == MEMO) {
        char value[16];
        CHECK(aj_recall(context, "memo", value, sizeof value) == (rest.size == sizeof value), "");
        CHECK(rest.size != sizeof value || !memcmp(value, rest.data, sizeof value), "");
    } else if (subject == WHOLE_FILE) {
        read_whole_file(rest);
    } else {
        sweep_past(rest);
    }
    take_entry();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!context)
        open_context();
    if (size)
        CHECK(run_guarded(context, read_entry, &(Bytes){data, size}) == AJ_OK, aj_error(context));
    return 0;
}
