#include "runtime/storage.h"

#include <stdlib.h>

#include "runtime/graph/graph.h"

static Storage *new_storage(Device *device) {
    Storage *storage = heap_allocate(device->environment, sizeof(Storage));
    if (storage)
        *storage = (Storage){.device = device, .memory = &storage->wrapped, .references = 1};
    return storage;
}

// `status` is that of giving it memory.
static Storage *finish_storage(Storage *storage, aj_status status) {
    if (status != AJ_OK) {
        free(storage);
        return NULL;
    }
    storage->memory->owner = storage;
    return storage;
}

Storage *storage_borrow(Device *device, uint64_t address, size_t size) {
    Storage *storage = new_storage(device);
    if (!storage)
        return NULL;
    storage->is_borrowed = true;
    storage->loan.address = (void *)(uintptr_t)address;
    storage->wrapped = (Memory){.size = size, .host = storage->loan.address};
    if (device->shares_host_memory)
        return finish_storage(storage, AJ_OK);
    return finish_storage(storage, (device->engine ? device->engine->borrow : device->kind->borrow)(
                                       device, address, size, &storage->memory));
}

Storage *storage_borrow_buffer(Device *device, const aj_vulkan_buffer *buffer, Type type,
                               size_t size, size_t *lead) {
    Storage *storage = new_storage(device);
    if (!storage)
        return NULL;
    Buffer lent = {0};
    aj_status status = device->engine->lend(device, buffer, type, size, &lent);
    if (status == AJ_OK) {
        storage->is_borrowed = true;
        storage->memory = lent.memory;
        storage->loan.address = (void *)(uintptr_t)lent.memory->address;
        *lead = lent.offset;
    }
    return finish_storage(storage, status);
}

Storage *storage_allocate(Device *device, size_t size) {
    Storage *storage = new_storage(device);
    return storage ? finish_storage(storage, device->kind->allocate(device, size, &storage->memory))
                   : NULL;
}

Storage *storage_create(Device *device, size_t size) {
    Storage *storage = storage_allocate(device, size);
    if (!storage || !device->graph || !size)
        return storage;
    if (device->kind->zero(device, (Buffer){storage->memory, 0}, size) != AJ_OK) {
        storage_release(storage);
        return NULL;
    }
    storage->graph = device->graph;
    return storage;
}

Storage *storage_for_scratch(Device *device, size_t size) {
    Storage *storage =
        device->graph ? graph_take_scratch(device->graph, size) : storage_allocate(device, size);
    if (!storage)
        unwind(device->environment);
    return storage;
}

Storage *storage_retain(Storage *storage) {
    if (storage)
        storage->references++;
    return storage;
}

void storage_release(Storage *storage) {
    if (!storage || --storage->references)
        return;
    if (storage->memory != &storage->wrapped)
        storage->device->kind->release(storage->device, storage->memory);
    if (storage->loan.release)
        storage->loan.release(storage->loan.user);
    free(storage);
}

int64_t view_distance(const View *a, const View *b) {
    return (int64_t)((storage_origin(b->storage) + b->offset) -
                     (storage_origin(a->storage) + a->offset));
}

size_t view_count(const View *view) {
    size_t count = 1;
    for (uint32_t axis = 0; axis < view->rank; axis++)
        count *= (size_t)view->shape[axis];
    return count;
}

void view_reach(const View *view, int64_t *lowest, int64_t *highest) {
    bool empty = view_count(view) == 0;
    *lowest = 0;
    *highest = empty ? -1 : 0;
    for (uint32_t axis = 0; !empty && axis < view->rank; axis++)
        *(view->strides[axis] < 0 ? lowest : highest) +=
            view->strides[axis] * (view->shape[axis] - 1);
}

Span view_span(const View *view) {
    int64_t lowest = 0;
    int64_t highest = 0;
    int64_t size = type_size(view->type);
    view_reach(view, &lowest, &highest);
    return (Span){view->storage, view->offset + (size_t)(lowest * size),
                  view->offset + (size_t)((highest + 1) * size)};
}

bool views_overlap(const View *a, const View *b) {
    if (!storages_compare(a->storage, b->storage))
        return false;
    Span one = view_span(a), other = view_span(b);
    uint64_t first = storage_origin(a->storage), second = storage_origin(b->storage);
    return MAX(first + one.begin, second + other.begin) < MIN(first + one.end, second + other.end);
}

bool view_is_contiguous(const View *view) {
    int64_t expected = 1;
    for (uint32_t axis = view->rank; axis-- > 0 && expected;) {
        if (view->shape[axis] > 1 && view->strides[axis] != expected)
            return view_count(view) == 0;
        expected *= view->shape[axis];
    }
    return true;
}

// Each axis must step past everything that the axes with smaller steps can reach.
bool view_overlaps_itself(const View *view) {
    for (uint32_t axis = 0; view_count(view) && axis < view->rank; axis++) {
        int64_t step = llabs(view->strides[axis]);
        int64_t reach = 0;
        for (uint32_t other = 0; other < view->rank; other++)
            if (other != axis && llabs(view->strides[other]) <= step)
                reach += llabs(view->strides[other]) * (view->shape[other] - 1);
        if (view->shape[axis] > 1 && step <= reach)
            return true;
    }
    return false;
}
