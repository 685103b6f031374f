// Checks a manifest and its module, in the order that names the likeliest cause, and only then
// hands them to a device.

#include <inttypes.h>
#include <string.h>

#include "base/os.h"
#include "runtime/aot/manifest.h"
#include "runtime/loader/loader.h"

static const char suffix[] = ".json";

static void check_version(const JsonNode *root) {
    Environment *environment = root->arena->environment;
    const char *name = root->location.source->name;
    const JsonNode *format = root->kind == JSON_IS_OBJECT ? json_find(root, "format") : NULL;
    if (!format || format->kind != JSON_IS_STRING || strcmp(format->text, MANIFEST_FORMAT) != 0)
        fail(environment, AJ_ERROR_FILE, NULL,
             "'%s' is not a manifest: its 'format' is not \"" MANIFEST_FORMAT "\"", name);
    int64_t version = json_integer(json_get(root, "version"), FIRST_VERSION, INT64_MAX);
    if (version > NEWEST_VERSION)
        fail(environment, AJ_ERROR_FILE, NULL,
             "'%s' is a manifest of version %" PRId64 ", and Adjoin " AJ_VERSION
             " reads versions up to %d; use a newer Adjoin, or build the module with this one",
             name, version, NEWEST_VERSION);
}

// The kind of device that runs the target's modules.
static const char *find_device_kind(const JsonNode *root) {
    static const char *const kinds[][2] = {{"spirv", "vulkan"}, {"ptx", "cuda"}, {"amdgpu", "hip"}};
    const char *target = json_text(json_get(root, "target"));
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (is_family(target, kinds[i][0]))
            return kinds[i][1];
    fail(root->arena->environment, AJ_ERROR_FILE, NULL,
         "'%s' is for the target '%.100s'; only modules for spirv, ptx and amdgpu can be loaded",
         root->location.source->name, target);
}

static Needs read_names(Arena *arena, const JsonNode *list) {
    Needs needs = {0};
    for (uint32_t i = 0; i < json_items(list).count; i++)
        PUSH(arena, &needs, (Need){.name = json_text(&list->items.items[i])});
    return needs;
}

// An assumption that is not known here is one that no launch would check.
static void read_needs(Arena *arena, const JsonNode *root, Prebuilt *prebuilt) {
    static const char *const known[] = {"row_major", "no_overlap"};
    JsonNodes assumed = json_items(json_get(root, "assumes"));
    for (uint32_t i = 0; i < assumed.count; i++)
        json_choice(&assumed.items[i], known, COUNT_OF(known));
    prebuilt->features = read_names(arena, json_get(root, "features"));
    prebuilt->extensions = read_names(arena, json_get(root, "extensions"));
    JsonNodes limits = json_members(json_get(root, "limits"));
    for (uint32_t i = 0; i < limits.count; i++)
        PUSH(arena, &prebuilt->limits,
             (Need){limits.items[i].key, (uint64_t)json_integer(&limits.items[i], 0, INT64_MAX)});
}

static void check_digest(Arena *scratch, const JsonNode *root) {
    const JsonNode *digest = json_find(root, "digest");
    if (digest && strcmp(json_text(digest), digest_of_manifest(scratch, root)) != 0)
        json_reject(digest, "does not match the rest, which has changed since it was built; build "
                            "it again, or remove the digest if the change is meant");
}

// A checkout may have given PTX other line endings, and an asset may have gained a terminator.
static Bytes copy_code(Arena *arena, Bytes code, size_t size, bool is_text) {
    char *copy = arena_string(arena, code.data, code.size);
    size_t length = 0;
    for (size_t i = 0; i < code.size; i++)
        if (!is_text || copy[i] != '\r' || copy[i + 1] != '\n')
            copy[length++] = copy[i];
    copy[length] = '\0';
    return (Bytes){copy, length - (length == size + 1 && !copy[size])};
}

static Bytes read_code(Arena *scratch, const char *manifest, const Bytes *given, size_t size,
                       const char *hash, bool is_text) {
    const char *name = "the module";
    Bytes code = given ? *given : (Bytes){0};
    if (!given) {
        const char *path = arena_string(scratch, manifest, strlen(manifest) - strlen(suffix));
        name = arena_format(scratch, "'%s'", path);
        code.data = os_read_file(scratch, path, 2 * size, &code.size);
    }
    code = copy_code(scratch, code, size, is_text);
    if (code.size != size)
        fail(scratch->environment, AJ_ERROR_FILE, NULL,
             "%s is damaged, or is not the one that '%s' describes: its size is %s than %zu bytes",
             name, manifest, code.size < size ? "less" : "more", size);
    if (strcmp(hash, spell_digest(scratch, digest_bytes(code))) != 0)
        fail(scratch->environment, AJ_ERROR_FILE, NULL,
             "%s is damaged, or is not the one that '%s' describes: its hash differs", name,
             manifest);
    return code;
}

// The context's options cannot reach code that is finished.
static void check_options(aj_context *context, const Loaded *loaded, bool has_checks) {
    const Prebuilt *prebuilt = &loaded->prebuilt;
    for (uint32_t i = 0; context->required_tactic && i < prebuilt->tasks.count; i++)
        if (prebuilt->tasks.items[i].cooperates)
            fail(&context->environment, AJ_ERROR_USAGE, prebuilt->tasks.items[i].location,
                 "the tactic %s is required, but the tiles of '%s' are compiled already",
                 context->required_tactic, prebuilt->name);
    if ((context->checks || context->debug) && !has_checks)
        warn(&context->environment, NULL,
             "'%s' was built without checks, so its bounds and assertions are not checked",
             prebuilt->name);
}

static void give_to_device(aj_context *context, Loaded *loaded, const char *kind) {
    Environment *environment = &context->environment;
    if (!context->device)
        require(environment, open_device_for_loading(context, kind));
    Device *device = context->device;
    if (strcmp(device->kind->name, kind) != 0)
        fail(environment, AJ_ERROR_DEVICE, NULL,
             "'%s' was built for %s, which runs on %s, and the device is %s", loaded->prebuilt.name,
             json_text(json_get(loaded->root, "target")), kind, device->name);
    require(environment, device->kind->load(device, &loaded->prebuilt, &loaded->program));
}

static const char *manifest_path(Arena *arena, const char *path) {
    const char *ending = strrchr(path, '.');
    return arena_format(arena, "%s%s", path, ending && !strcmp(ending, suffix) ? "" : suffix);
}

void load_built(aj_module *module, const char *name, Bytes text, const Bytes *code) {
    Arena *arena = &module->arena;
    Arena *scratch = &module->context->scratch;
    name = code ? arena_format(arena, "%s", name) : manifest_path(arena, name);
    if (!code)
        text.data = os_read_file(scratch, name, SOURCE_LIMIT, &text.size);
    const JsonNode *root = json_parse(arena, name, text);
    check_version(root);
    const char *kind = find_device_kind(root);

    Loaded *loaded = module->loaded = NEW(arena, Loaded);
    *loaded = (Loaded){root, .is_spirv = !strcmp(kind, "vulkan"),
                       .prebuilt = {name, .most_bytes = UINT64_MAX}};
    bool has_checks = json_truth(json_get(root, "checks"));
    read_needs(arena, root, &loaded->prebuilt);
    read_interface(arena, loaded);
    read_model(module_add_kernel(module, &loaded->signature));
    const JsonNode *described = json_get(root, "module");
    size_t size = (size_t)json_integer(json_get(described, "size"), 1, INT32_MAX);
    const char *hash = json_text(json_get(described, "blake2b"));
    check_digest(scratch, root);
    loaded->prebuilt.code = read_code(scratch, name, code, size, hash, !strcmp(kind, "cuda"));
    give_to_device(module->context, loaded, kind);
    loaded->prebuilt.code = (Bytes){0};
    check_options(module->context, loaded, has_checks);
}

void unload_built(aj_module *module) {
    Device *device = module->context->device;
    if (module->loaded->program)
        device->kind->discard(device, module->loaded->program);
    variant_destroy(module->loaded->model);
}
