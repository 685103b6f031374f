#include "runtime/module.h"

#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "runtime/loader/loader.h"

typedef struct Opening {
    aj_module *module;
    const char *name;
    const char *text; // NULL to read the file of that name
    size_t size;
    const Bytes *code; // of a built module, whose manifest is the text
} Opening;

static Prelude *need_prelude(aj_context *context) {
    if (!context->prelude)
        context->prelude = prelude_create(&context->arena, context->defaults);
    return context->prelude;
}

static aj_module *create_module(aj_context *context) {
    aj_module *module = heap_allocate(&context->environment, sizeof(aj_module));
    if (module) {
        *module = (aj_module){.context = context, .references = 1};
        module->arena.environment = &context->environment;
        link_insert(&context->modules, &module->link);
    }
    return module;
}

aj_kernel *module_add_kernel(aj_module *module, const Signature *signature) {
    uint32_t count = signature->parameters.count;
    aj_kernel *kernel = NEW(&module->arena, aj_kernel);
    *kernel = (aj_kernel){.module = module, .signature = signature, .next = module->kernels};
    kernel->matched = NEW_ARRAY(&module->arena, const aj_argument *, count);
    kernel->heeds_size = NEW_ARRAY(&module->arena, bool, count);
    kernel->stamps = NEW_ARRAY(&module->arena, uint64_t, count);
    kernel->keys = NEW_ARRAY(&module->arena, ArgumentKey, count);
    kernel->slots = NEW_ARRAY(&module->arena, ArgumentSlot, (size_t)LAYER_COUNT * count);
    for (uint32_t i = signature->passed; i < count; i++)
        kernel->matched[i] = &signature->parameters.items[i].capture;
    return module->kernels = kernel;
}

static void open_file(void *data) {
    Opening *opening = data;
    Arena *arena = &opening->module->arena;
    aj_context *context = opening->module->context;
    size_t size = MIN(opening->size, SOURCE_LIMIT + 1);
    const char *name = arena_string(arena, opening->name, strlen(opening->name));
    const char *text = opening->text ? arena_string(arena, opening->text, size)
                                     : os_read_file(arena, name, SOURCE_LIMIT, &size);
    const Source *source = source_create(arena, name, text, size);
    opening->module->file = kernel_file_open(arena, need_prelude(context), source);
}

static void open_built(void *data) {
    const Opening *opening = data;
    load_built(opening->module, opening->name, (Bytes){opening->text, opening->size},
               opening->code);
}

static aj_status open_module(aj_context *context, void (*open)(void *), Opening opening,
                             aj_module **opened) {
    aj_module *module = create_module(context);
    if (!module)
        return AJ_ERROR_MEMORY;
    opening.module = module;
    aj_status status = run_guarded(context, open, &opening);
    if (status == AJ_OK)
        *opened = module;
    else
        aj_module_destroy(module);
    return status;
}

aj_status aj_module_load(aj_context *context, const char *path, aj_module **module) {
    return open_module(context, open_file, (Opening){.name = path}, module);
}

aj_status aj_module_parse(aj_context *context, const char *name, const char *text, size_t size,
                          aj_module **module) {
    return open_module(context, open_file,
                       (Opening){NULL, name, text ? text : "", text ? size : 0, NULL}, module);
}

aj_status aj_module_load_built(aj_context *context, const char *path, aj_module **module) {
    return open_module(context, open_built, (Opening){.name = path}, module);
}

aj_status aj_module_parse_built(aj_context *context, const char *name, const char *manifest,
                                size_t manifest_size, const void *code, size_t code_size,
                                aj_module **module) {
    Opening opening = {NULL, name, manifest ? manifest : "", manifest ? manifest_size : 0,
                       &(Bytes){code ? code : "", code ? code_size : 0}};
    return open_module(context, open_built, opening, module);
}

void module_release(aj_module *module) {
    if (--module->references)
        return;
    for (aj_kernel *kernel = module->kernels; kernel; kernel = kernel->next) {
        while (kernel->variants) {
            Variant *variant = kernel->variants;
            kernel->variants = variant->next;
            variant_destroy(variant);
        }
    }
    if (module->loaded)
        unload_built(module);
    arena_release(&module->arena);
    free(module);
}

void aj_module_destroy(aj_module *module) {
    if (!module)
        return;
    link_remove(&module->link);
    module_release(module);
}

typedef struct Search {
    aj_module *module;
    const char *name;
    aj_kernel **found;
} Search;

static void find_kernel(void *data) {
    Search *search = data;
    aj_module *module = search->module;
    aj_kernel *kernel = module->kernels;
    while (kernel && strcmp(kernel->signature->name, search->name) != 0)
        kernel = kernel->next;
    if (!kernel && module->loaded)
        fail(&module->context->environment, AJ_ERROR_USAGE, NULL,
             "'%s' has no kernel '%s'; it has %s", module->loaded->prebuilt.name, search->name,
             module->loaded->signature.name);
    if (!kernel)
        kernel = module_add_kernel(module, kernel_file_find(module->file, search->name));
    *search->found = kernel;
}

aj_status aj_module_kernel(aj_module *module, const char *name, aj_kernel **kernel) {
    return run_guarded(module->context, find_kernel, &(Search){module, name, kernel});
}

// ---- Kernels that a host defines. Each is alone in a module that has no file.

typedef struct Defining {
    aj_module *module;
    aj_host *host;
    const aj_value *call;
    Arena scratch; // not the context's, which a call from within the host would empty
} Defining;

static void define(void *data) {
    Defining *defining = data;
    aj_module *module = defining->module;
    aj_context *context = module->context;
    const aj_value *call = defining->call;
    if (call->kind != AJ_VALUE_CALL || !call->count || call->items->kind != AJ_VALUE_FUNCTION)
        fail(&context->environment, AJ_ERROR_USAGE, NULL,
             "a kernel is defined by a call of a function that has source");
    require(&context->environment, need_device(context));
    module_add_kernel(module,
                      define_kernel(&module->arena, &defining->scratch, need_prelude(context),
                                    defining->host, call, context->checks || context->debug));
}

aj_status aj_kernel_define(aj_context *context, aj_host *host, const aj_value *call,
                           aj_kernel **kernel) {
    aj_module *module = create_module(context);
    if (!module)
        return AJ_ERROR_MEMORY;
    Defining defining = {module, host, call, {.environment = &context->environment}};
    aj_status status = guard(&context->environment, define, &defining);
    arena_release(&defining.scratch);
    if (status == AJ_OK)
        *kernel = module->kernels;
    else
        aj_module_destroy(module);
    return status;
}

void aj_kernel_destroy(aj_kernel *kernel) {
    if (kernel && !kernel->module->file && !kernel->module->loaded)
        aj_module_destroy(kernel->module);
}

// ---- Parameters

size_t aj_kernel_parameter_count(const aj_kernel *kernel) { return kernel->signature->passed; }

const aj_parameter *aj_kernel_parameter(const aj_kernel *kernel, size_t index) {
    return index < aj_kernel_parameter_count(kernel)
               ? &kernel->signature->parameters.items[index].description
               : NULL;
}
