// Compiles a variant of its own for a device that is not here, and describes the result.

#include <string.h>

#include "runtime/aot/c_text.h"
#include "runtime/aot/manifest.h"
#include "runtime/aot/object.h"

typedef struct Construction {
    aj_kernel *kernel;
    const aj_argument *arguments;
    size_t count;
    unsigned flags;
    const char *target, *features, *name;
    Platform platform;
    Variant *variant;
    Script script;
    Binary binary;
    aj_built *built;
} Construction;

static const char *obstacle_in(const aj_kernel *kernel, uint32_t parameter) {
    const ArgumentKey *key = &kernel->keys[parameter];
    if (parameter >= kernel->signature->passed)
        return "is captured, and a built module takes every array as an argument";
    if (key->binding == BINDING_ARRAY && !key->contiguous)
        return "is not contiguous, and a built module takes only row-major arrays";
    for (Layer layer = 0; layer < LAYER_COUNT; layer++)
        if (key->groups[layer] != layer * kernel->signature->parameters.count + parameter)
            return "overlaps another argument, and a built module takes only separate arrays";
    return NULL;
}

static void compile(void *data) {
    Construction *construction = data;
    aj_kernel *kernel = construction->kernel;
    aj_context *context = kernel->module->context;
    bool gradient = construction->flags & AJ_BUILD_GRAD;
    Pipeline pipeline = pipeline_to(context, &construction->platform.target);
    variant_create(&pipeline, kernel, &construction->variant);
    if (!variant_lower(construction->variant, FORWARD, &pipeline)->tasks.count)
        fail(&context->environment, AJ_ERROR_COMPILE, kernel->signature->location,
             "%s() has no effect, so its module would have no entry point",
             kernel->signature->name);
    if (gradient)
        variant_lower(construction->variant, BARE_GRADIENT, &pipeline);
    construction->script = write_script(&context->scratch, construction->variant, gradient);
    if (construction->platform.generate)
        construction->binary = construction->platform.generate(
            &context->scratch, &construction->platform, &construction->script.tasks);
}

// Lowering uses 64-bit types wherever it may, so a device is asked for them only if it must be.
static void compile_portably(Construction *construction) {
    Environment *environment = &construction->kernel->module->context->environment;
    aj_status status = guard(environment, compile, construction);
    if (status != AJ_ERROR_DEVICE || !construction->platform.is_default) {
        require(environment, status);
        return;
    }
    variant_destroy(construction->variant);
    construction->variant = NULL;
    spirv_allow_wide_types(&construction->platform);
    compile(construction);
}

static aj_built finish_module(Construction *construction, bool checks) {
    Text text = {.arena = &construction->kernel->module->context->scratch};
    write_manifest(&text, &(Manifest){construction->variant, &construction->platform,
                                      &construction->binary, &construction->script,
                                      construction->flags & AJ_BUILD_GRAD, checks});
    Bytes code = construction->binary.bytes;
    return (aj_built){code.data, code.size, .manifest = text.data};
}

static aj_built finish_object(Construction *construction, bool checks) {
    const aj_kernel *kernel = construction->kernel;
    Arena *arena = &kernel->module->context->scratch;
    Object object = {
        arena,
        construction->variant,
        &construction->script,
        construction->platform.set,
        c_identifier(arena, construction->name ? construction->name : kernel->signature->name),
        .has_gradient = construction->flags & AJ_BUILD_GRAD,
        .checks = checks};
    compile_for_object(&object);
    return (aj_built){object.file.data, object.file.size,
                      .header = write_object_header(&object).data};
}

static const char *keep(Arena *arena, const char *text) {
    return text ? arena_string(arena, text, strlen(text)) : NULL;
}

static void check_name(const Construction *construction, Arena *arena) {
    const char *name = construction->name;
    if (name && !construction->platform.set)
        fail(arena->environment, AJ_ERROR_USAGE, NULL,
             "a name is for the functions of the target object, and '%s' has none",
             construction->target);
    if (name && strcmp(name, c_identifier(arena, name)) != 0)
        fail(arena->environment, AJ_ERROR_USAGE, NULL,
             "the name '%s' must be ASCII letters, digits and underscores, and begin with a letter",
             name);
}

static void build(void *data) {
    Construction *construction = data;
    aj_kernel *kernel = construction->kernel;
    aj_context *context = kernel->module->context;
    bool gradient = construction->flags & AJ_BUILD_GRAD;
    if (!construction->target || construction->flags & ~(unsigned)AJ_BUILD_GRAD)
        fail(&context->environment, AJ_ERROR_USAGE, NULL,
             "a build needs a target, and takes no flag but AJ_BUILD_GRAD");
    construction->platform =
        find_platform(&context->scratch, construction->target, construction->features);
    check_name(construction, &context->scratch);
    match_arguments(kernel, construction->arguments, construction->count, true, gradient);
    for (uint32_t i = 0; i < kernel->signature->parameters.count; i++) {
        const Parameter *parameter = &kernel->signature->parameters.items[i];
        if (obstacle_in(kernel, i))
            fail(&context->environment, AJ_ERROR_ARGUMENT, parameter->location, "'%s' %s",
                 parameter->description.name, obstacle_in(kernel, i));
        kernel->keys[i].texel_obstacle = kernel->keys[i].large ? "it has too many texels" : NULL;
    }
    compile_portably(construction);
    judge_built_gradient(construction->variant);

    bool checks = context->checks || context->debug;
    aj_built built =
        (construction->platform.set ? finish_object : finish_module)(construction, checks);
    Arena *arena = &context->built;
    built.module = arena_string(arena, built.module, built.size);
    built.manifest = keep(arena, built.manifest);
    built.header = keep(arena, built.header);
    construction->built = arena_copy(arena, &built, sizeof built);
}

aj_status aj_build(aj_kernel *kernel, const aj_argument *arguments, size_t count, unsigned flags,
                   const char *target, const char *features, const aj_built **built) {
    return aj_build_named(kernel, NULL, arguments, count, flags, target, features, built);
}

aj_status aj_build_named(aj_kernel *kernel, const char *name, const aj_argument *arguments,
                         size_t count, unsigned flags, const char *target, const char *features,
                         const aj_built **built) {
    aj_context *context = kernel->module->context;
    arena_release(&context->built);
    Construction construction = {kernel, arguments, count, flags, target, features, .name = name};
    aj_status status = run_guarded(context, build, &construction);
    variant_destroy(construction.variant);
    if (status == AJ_OK)
        *built = construction.built;
    return status;
}
