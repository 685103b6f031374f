#include "runtime/share.h"

#include <stdlib.h>

#include "runtime/recording/history.h"
#include "runtime/tape/tape.h"

struct aj_share {
    Link link;
    aj_context *context;
    Storage *storage;
};

aj_status need_addresses(aj_context *context) {
    aj_status status = need_device(context);
    const Device *device = context->device;
    if (status == AJ_OK && device->engine)
        return report(&context->environment, AJ_ERROR_DEVICE, NULL,
                      "vulkan shares buffers, not addresses; use aj_array_borrow_vulkan or "
                      "aj_array_share_vulkan");
    if (status == AJ_OK && !device->shares_host_memory && !device->kind->borrow)
        return report(&context->environment, AJ_ERROR_DEVICE, NULL,
                      "%s cannot share memory with another library; copy it", device->name);
    return status;
}

aj_status need_engine(aj_context *context) {
    if (context->device && context->device->engine)
        return AJ_OK;
    return report(&context->environment, AJ_ERROR_DEVICE, NULL,
                  "Vulkan's objects can be shared only on a device that aj_open_vulkan has opened");
}

static uint64_t address_of(const Storage *storage) {
    const Memory *memory = storage->memory;
    return storage->device->shares_host_memory ? (uintptr_t)memory->host : memory->address;
}

Span find_shared(const aj_context *context, uint64_t address, size_t size) {
    for (const Link *link = context->shares.next; link != &context->shares; link = link->next) {
        Storage *storage = ((const aj_share *)link)->storage;
        uint64_t begin = address - address_of(storage);
        if (!storage->is_borrowed && begin < storage->memory->size &&
            size <= storage->memory->size - begin)
            return (Span){storage, begin, begin + size};
    }
    return (Span){0};
}

static void prepare_to_share(void *data) {
    const aj_share *share = data;
    history_before_sharing(share->context, share->storage);
    if (share->context->tape)
        tape_watch(share->context->tape, share->storage);
}

static aj_status make_share(aj_array *array, aj_share **made) {
    aj_context *context = array->context;
    aj_status status = before_host_access(array, &array->view, false);
    if (status != AJ_OK)
        return status;
    aj_share *share = heap_allocate(&context->environment, sizeof(aj_share));
    if (!share)
        return AJ_ERROR_MEMORY;
    *share = (aj_share){.context = context, .storage = storage_retain(array->view.storage)};
    share->storage->shares++;
    link_insert(&context->shares, &share->link);
    if ((status = guard(&context->environment, prepare_to_share, share)) != AJ_OK) {
        aj_share_release(share);
        return status;
    }
    *made = share;
    return AJ_OK;
}

aj_status aj_array_share(aj_array *array, void **address, aj_share **share) {
    aj_status status = need_addresses(array->context);
    if (status == AJ_OK && (status = make_share(array, share)) == AJ_OK)
        *address = (void *)(uintptr_t)(address_of(array->view.storage) + array->view.offset);
    return status;
}

// The engine may use the memory at once, so the zeros of a new array must be on their way.
aj_status aj_array_share_vulkan(aj_array *array, aj_vulkan_buffer *buffer, aj_share **share) {
    Device *device = array->context->device;
    Span span = view_span(&array->view);
    aj_status status = need_engine(array->context);
    if (status == AJ_OK)
        status = device->engine->locate(device, (Buffer){span.storage->memory, span.begin},
                                        span.end - span.begin, buffer);
    if (status == AJ_OK)
        status = aj_flush(array->context);
    return status ? status : make_share(array, share);
}

void aj_share_release(aj_share *share) {
    if (!share)
        return;
    link_remove(&share->link);
    share->storage->shares--;
    storage_release(share->storage);
    retire_context(share->context);
    free(share);
}
