// Device memory that arrays, views and the tape share by counting references.

#pragma once

#include "runtime/context.h"

typedef struct Space Space;
typedef struct History History;
typedef struct Reliance Reliance;

struct Storage {
    Device *device;
    Memory *memory;
    Memory wrapped; // what `memory` points to, if it is the caller's and on the host
    aj_loan loan;   // if it is borrowed; then `address` is that of its first byte
    bool is_borrowed;
    uint32_t references;
    uint32_t arrays, shares; // how many of those references are each
    History *history;        // of values that recordings wrote
    Reliance *reliances;     // of recordings whose gradients need values that it still has
    uint32_t graphs;         // how many use it
    uint32_t sightings;      // among one launch's arguments, while they are compared
    Space *space;            // while a tape knows it
    const aj_graph *graph;   // that recorded its creation, for as long as that exists
    bool holds_gradients;    // or their tangents
    bool holds_tangents;
    TexelFormat derived_as; // for codes, the format that first gave their derivatives a meaning
};

// Each returns NULL after reporting an error.
Storage *storage_allocate(Device *device, size_t size);
Storage *storage_create(Device *device, size_t size); // a graph's replay zeroes it again
Storage *storage_borrow(Device *device, uint64_t address, size_t size);

// The storage begins `*lead` bytes before the `size` that are lent.
Storage *storage_borrow_buffer(Device *device, const aj_vulkan_buffer *buffer, Type type,
                               size_t size, size_t *lead);

// Memory whose contents matter only while the caller has it, and are anything at first. Unwinds.
Storage *storage_for_scratch(Device *device, size_t size);

// Both accept NULL.
Storage *storage_retain(Storage *storage);
void storage_release(Storage *storage);

// Whether it may change without the library's knowledge.
static inline bool storage_is_open(const Storage *storage) {
    return storage->shares || (storage->is_borrowed && !(storage->loan.flags & AJ_LOAN_GUARDED));
}

// Where its addresses start: borrowed memory has the device's own, and any other counts from zero.
static inline uint64_t storage_origin(const Storage *storage) {
    return (uintptr_t)storage->loan.address;
}

// Whether equal addresses in the two are the same byte.
static inline bool storages_compare(const Storage *a, const Storage *b) {
    return a == b || (a->is_borrowed && b->is_borrowed);
}

// The bytes from `begin` up to `end`.
typedef struct Span {
    Storage *storage;
    size_t begin, end;
} Span;

// Elements of one type, laid over a storage.
typedef struct View {
    Storage *storage;
    size_t offset; // in bytes, of the element whose indices are all zero
    Type type;
    uint32_t rank;
    int64_t shape[AJ_MAX_RANK], strides[AJ_MAX_RANK];
} View;

size_t view_count(const View *view);

// The least and the greatest offset of any element, in elements; 0 and -1 if there is none.
void view_reach(const View *view, int64_t *lowest, int64_t *highest);
Span view_span(const View *view);

bool view_is_contiguous(const View *view);

// Two borrowed storages may lie over the same memory, and this sees that.
bool views_overlap(const View *a, const View *b);

// Whether two different indices may name one element.
bool view_overlaps_itself(const View *view);

// How many bytes the first element of `b` lies beyond that of `a`, for views that overlap.
int64_t view_distance(const View *a, const View *b);

static inline Buffer view_buffer(const View *view) {
    return (Buffer){view->storage->memory, view->offset};
}

struct aj_array {
    Link link; // unused in a gradient or a tangent, which its array owns
    aj_context *context;
    View view;
    aj_array *gradient, *tangent; // laid out as the array is, element for element
    bool is_read_only;
    uint64_t serial; // no other array of its context has had it
};
