#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

#include "base/watch.h"
#include "runtime/graph/graph.h"
#include "runtime/tape/pool.h"
#include "tile/distribute.h"

void link_insert(Link *ring, Link *link) {
    *link = (Link){ring, ring->next};
    ring->next->previous = link;
    ring->next = link;
}

void link_remove(Link *link) {
    link->previous->next = link->next;
    link->next->previous = link->previous;
}

// A kernel may be staged several times, for different arguments, and would repeat its warnings.
static void relay(void *data, aj_message_kind kind, const char *text) {
    aj_context *context = data;
    if (kind == AJ_MESSAGE_WARNING && !context->warns_again) {
        uint64_t hash = hash_bytes(text, strlen(text));
        for (uint32_t i = 0; i < MIN(context->warning_count, REMEMBERED_WARNINGS); i++)
            if (context->warnings[i] == hash)
                return;
        context->warnings[context->warning_count++ % REMEMBERED_WARNINGS] = hash;
    }
    if (context->handler)
        context->handler(context->user, kind, text);
}

aj_context *aj_context_create(void) {
    aj_context *context = calloc(1, sizeof(aj_context));
    if (!context)
        return NULL;
    context->environment = (Environment){.handler = relay, .user = context};
    context->arena = (Arena){.environment = &context->environment};
    context->scratch = context->explained = context->built = context->profile.arena =
        context->arena;

    context->defaults = USUAL_DEFAULTS;
    Link *rings[] = {&context->arrays, &context->modules,    &context->graphs,
                     &context->shares, &context->recordings, &context->current_recordings};
    for (size_t i = 0; i < COUNT_OF(rings); i++)
        *rings[i] = (Link){rings[i], rings[i]};
    return context;
}

// A link is the first member of its array, module, graph or recording.
void aj_context_destroy(aj_context *context) {
    if (!context)
        return;
    aj_tape_discard(context);
    while (context->graphs.next != &context->graphs)
        aj_graph_destroy((aj_graph *)context->graphs.next);
    while (context->current_recordings.next != &context->current_recordings)
        aj_recording_destroy((aj_recording *)context->current_recordings.next);
    while (context->recordings.next != &context->recordings)
        aj_recording_destroy((aj_recording *)context->recordings.next);
    while (context->modules.next != &context->modules)
        aj_module_destroy((aj_module *)context->modules.next);
    while (context->arrays.next != &context->arrays)
        aj_array_destroy((aj_array *)context->arrays.next);
    for (size_t role = 0; role < COUNT_OF(context->hidden); role++)
        storage_release(context->hidden[role]);
    stock_release(&context->stock);
    // The handler hears what the device says as it closes, unless shared memory puts that off.
    if (context->shares.next != &context->shares)
        context->handler = NULL;
    context->environment.watch = (Watch){0};
    context->is_destroyed = true;
    retire_context(context);
}

void retire_context(aj_context *context) {
    if (!context->is_destroyed || context->shares.next != &context->shares)
        return;
    if (context->device)
        context->device->kind->close(context->device);
    arena_release(&context->arena);
    arena_release(&context->scratch);
    arena_release(&context->explained);
    arena_release(&context->built);
    arena_release(&context->profile.arena);
    environment_release(&context->environment);
    free(context);
}

const char *aj_error(const aj_context *context) { return environment_error(&context->environment); }

aj_cause aj_error_cause(const aj_context *context) { return context->environment.cause; }

const aj_place *aj_error_place(const aj_context *context, size_t depth) {
    const Environment *environment = &context->environment;
    return depth < environment->place_count ? &environment->places[depth] : NULL;
}

static aj_status set_default_type(aj_context *context, bool is_float, int64_t type) {
    if (context->prelude)
        return misuse(context, "the default types must be set before any source is loaded");
    if (is_float ? type != AJ_F16 && type != AJ_F32 && type != AJ_F64
                 : type != AJ_I32 && type != AJ_I64)
        return report(&context->environment, AJ_ERROR_USAGE, NULL, "the default %s",
                      is_float ? "float type must be f16, f32 or f64"
                               : "integer type must be i32 or i64");
    *(is_float ? &context->defaults.real : &context->defaults.integer) = (Type)type;
    return AJ_OK;
}

aj_status aj_set_option(aj_context *context, aj_option option, int64_t value) {
    enum { MOST_THREADS = 4096 };
    Environment *environment = &context->environment;
    if (context->device && option != AJ_OPTION_SEED)
        return report(environment, AJ_ERROR_USAGE, NULL,
                      "options must be set before the device is opened");
    switch (option) {
    case AJ_OPTION_THREADS:
        if (value < 0 || value > MOST_THREADS)
            return report(environment, AJ_ERROR_USAGE, NULL,
                          "the number of threads must be from 0 to %d", MOST_THREADS);
        context->threads = (uint32_t)value;
        return AJ_OK;
    case AJ_OPTION_CHECKS:
        context->checks = value != 0;
        return AJ_OK;
    case AJ_OPTION_DEBUG:
        context->debug = value != 0;
        return AJ_OK;
    case AJ_OPTION_PROFILE:
        context->profile.is_on = value != 0;
        return AJ_OK;
    case AJ_OPTION_DEFAULT_FLOAT:
    case AJ_OPTION_DEFAULT_INTEGER:
        return set_default_type(context, option == AJ_OPTION_DEFAULT_FLOAT, value);
    case AJ_OPTION_SEED:
        context->seed = (uint64_t)value;
        context->launches = 0;
        return AJ_OK;
    }
    return report(environment, AJ_ERROR_USAGE, NULL, "there is no option %d", (int)option);
}

aj_status aj_require_tactic(aj_context *context, const char *name) {
    const char *known = name ? find_tactic_name(name) : NULL;
    if (context->device)
        return misuse(context, "a tactic must be required before the device is opened");
    if (name && !known)
        return report(&context->environment, AJ_ERROR_USAGE, NULL,
                      "there is no tactic '%s'; the tactics are scalar, simd, coopmat, coopmat2, "
                      "mma and wgmma",
                      name);
    context->required_tactic = known;
    return AJ_OK;
}

aj_status aj_set_forward_mode(aj_context *context, bool on) {
    if (context->tape && on != context->forward_mode)
        return report(&context->environment, AJ_ERROR_USAGE, NULL,
                      "forward mode cannot be turned %s while a tape is in use", on ? "on" : "off");
    context->forward_mode = on;
    return AJ_OK;
}

void aj_set_message_handler(aj_context *context, aj_message_handler *handler, void *user) {
    context->handler = handler;
    context->user = user;
}

void aj_set_interrupt_handler(aj_context *context, aj_interrupt_handler *handler, void *user) {
    context->environment.watch = (Watch){.handler = handler, .user = user};
}

typedef struct CacheRequest {
    aj_context *context;
    const char *folder;
    uint64_t limit;
} CacheRequest;

static void set_cache(void *data) {
    const CacheRequest *request = data;
    aj_context *context = request->context;
    cache_configure(&context->cache, &context->arena, request->folder, request->limit);
}

aj_status aj_set_cache(aj_context *context, const char *folder, uint64_t limit) {
    return guard(&context->environment, set_cache, &(CacheRequest){context, folder, limit});
}

aj_status aj_sync(aj_context *context) {
    return context->device ? context->device->kind->finish(context->device) : AJ_OK;
}

aj_status aj_flush(aj_context *context) {
    Device *device = context->device;
    return device && device->kind->flush ? device->kind->flush(device) : AJ_OK;
}

void *aj_stream(const aj_context *context) {
    return context->device ? context->device->stream : NULL;
}

aj_status aj_set_stream(aj_context *context, void *stream) {
    aj_status status = need_device(context);
    Device *device = context->device;
    if (status == AJ_OK && !device->kind->set_stream)
        return report(&context->environment, AJ_ERROR_DEVICE, NULL, "%s has no streams",
                      device->name);
    return status || stream == device->stream ? status : device->kind->set_stream(device, stream);
}

aj_status run_guarded(aj_context *context, void (*body)(void *), void *data) {
    if (!context->environment.boundary)
        watch_restart(&context->environment);
    aj_graph *graph = context->device ? context->device->graph : NULL;
    uint64_t length = graph ? graph_length(graph) : 0;
    aj_status status = guard(&context->environment, body, data);
    if (status != AJ_OK && graph && context->device->graph == graph && graph_length(graph) > length)
        graph_spoil(graph);
    arena_release(&context->scratch);
    return status;
}

Buffer hidden_buffer(aj_context *context, ArrayRole role, size_t size) {
    Storage **storage = &context->hidden[role];
    if (*storage && (*storage)->memory->size < size) {
        storage_release(*storage);
        *storage = NULL;
    }
    if (!*storage)
        *storage = storage_for_scratch(context->device, size);
    return (Buffer){(*storage)->memory, 0};
}
