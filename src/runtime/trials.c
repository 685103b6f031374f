// What a caller needs to tune a kernel: launches that leave no trace, and a place for the answer.

#include <string.h>

#include "runtime/graph/log.h"

aj_status aj_run_aside(aj_context *context, aj_trial *trial, void *user) {
    aj_graph *graph = context->device ? context->device->graph : NULL;
    Tape *tape = context->tape;
    uint64_t launches = context->launches;
    bool forward_mode = context->forward_mode, profiles = context->profile.is_on;
    if (graph)
        graph_stop(graph);
    context->tape = NULL;
    context->forward_mode = context->profile.is_on = false;

    aj_status status = trial(context, user);

    aj_tape_discard(context);
    aj_graph_discard(context);
    if (graph)
        graph_start(graph);
    context->tape = tape;
    context->launches = launches;
    context->forward_mode = forward_mode;
    context->profile.is_on = profiles;
    return status;
}

typedef struct Memo {
    aj_context *context;
    Digest key;
    Bytes value;
    void *found; // has room for the value, and becomes NULL if there is none
} Memo;

static Digest key_of(const char *name) {
    static const char kind[] = "memo";
    return cache_key((Bytes[]){{kind, sizeof kind}, {name, strlen(name)}}, 2);
}

static void write_memo(void *data) {
    const Memo *memo = data;
    cache_write(&memo->context->cache, &memo->context->scratch, memo->key, memo->value);
}

static void read_memo(void *data) {
    Memo *memo = data;
    Bytes kept = {0};
    if (cache_read(&memo->context->cache, &memo->context->scratch, memo->key, &kept) ||
        kept.size != memo->value.size)
        memo->found = NULL;
    else
        memcpy(memo->found, kept.data, kept.size);
}

aj_status aj_remember(aj_context *context, const char *name, const void *value, size_t size) {
    return run_guarded(context, write_memo, &(Memo){context, key_of(name), {value, size}, NULL});
}

bool aj_recall(aj_context *context, const char *name, void *value, size_t size) {
    Memo memo = {context, key_of(name), {NULL, size}, value};
    return run_guarded(context, read_memo, &memo) == AJ_OK && memo.found;
}
