// Copies arrays, or parts of them, to and from the host, and fills them. A view with gaps goes
// through a copy of its whole span.

#include "runtime/transfer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/graph/graph.h"
#include "runtime/recording/history.h"
#include "runtime/tape/tape.h"

static size_t view_size(const View *view) { return view_count(view) * type_size(view->type); }

// A `size` that the compiler knows makes each copy one move.
static inline void copy_run(char *target, int64_t target_step, const char *source,
                            int64_t source_step, int64_t count, size_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(target + i * target_step, source + i * source_step, size);
}

static void copy_strided(char *target, int64_t target_step, const char *source, int64_t source_step,
                         int64_t count, size_t size) {
    if (size == sizeof(uint32_t))
        copy_run(target, target_step, source, source_step, count, sizeof(uint32_t));
    else if (size == sizeof(uint64_t))
        copy_run(target, target_step, source, source_step, count, sizeof(uint64_t));
    else
        copy_run(target, target_step, source, source_step, count, size);
}

// `packed` holds elements in row-major order, and starts again after `period` bytes: one element,
// or whole runs of the last axis. A view with gaps has that axis.
static void copy_elements(const View *view, char *first, char *packed, size_t period,
                          bool to_view) {
    size_t size = type_size(view->type);
    uint32_t last = view->rank - 1;
    int64_t run = view->shape[last];
    int64_t stride = view->strides[last] * (int64_t)size;
    int64_t step = period == size ? 0 : (int64_t)size;
    int64_t indices[AJ_MAX_RANK] = {0};
    int64_t offset = 0;
    for (size_t done = 0, at = 0, count = view_count(view); done < count; done += (size_t)run) {
        char *element = first + offset * (int64_t)size;
        if (to_view)
            copy_strided(element, stride, packed + at, step, run, size);
        else
            copy_strided(packed + at, step, element, stride, run, size);
        at += (size_t)(run * step);
        at = at < period ? at : 0;
        for (uint32_t axis = last; axis-- > 0;) {
            offset += view->strides[axis];
            if (++indices[axis] < view->shape[axis])
                break;
            offset -= view->strides[axis] * indices[axis];
            indices[axis] = 0;
        }
    }
}

static aj_status transfer_with_gaps(const View *view, char *packed, size_t period, bool to_view) {
    Device *device = view->storage->device;
    Span span = view_span(view);
    Buffer buffer = {span.storage->memory, span.begin};
    size_t size = span.end - span.begin;
    if (device->shares_host_memory) {
        copy_elements(view, buffer.memory->host + view->offset, packed, period, to_view);
        return AJ_OK;
    }

    char *copy = heap_allocate(device->environment, size);
    if (!copy)
        return AJ_ERROR_MEMORY;
    aj_status status = device->kind->read(device, buffer, copy, size);
    if (status == AJ_OK)
        copy_elements(view, copy + (view->offset - span.begin), packed, period, to_view);
    if (status == AJ_OK && to_view)
        status = device->kind->write(device, buffer, copy, size);
    free(copy);
    return status;
}

// The device doubles what it has. A CPU stops once that fills its nearest cache, and copies from
// there to all the rest at once.
static aj_status repeat(Device *device, Buffer target, size_t done, size_t size) {
    enum { CACHED = 16384 };
    aj_status status = AJ_OK;
    while (status == AJ_OK && done < size) {
        Rows rows = {.size = MIN(done, size - done), .count = 1};
        if (device->shares_host_memory && done >= CACHED)
            rows.count = (size - done) / rows.size;
        rows.target_stride = rows.size;
        status = device->kind->copy_rows(device, (Buffer){target.memory, target.offset + done},
                                         target, &rows);
        done += rows.size * rows.count;
    }
    return status;
}

static bool is_zero(const char *bytes, size_t size) {
    return !bytes[0] && !memcmp(bytes, bytes + 1, size - 1);
}

aj_status view_write(const View *view, Contents contents) {
    Device *device = view->storage->device;
    size_t size = view_size(view);
    if (!size)
        return AJ_OK;
    if (!view_is_contiguous(view))
        return device->graph ? graph_write_with_gaps(device->graph, view, contents)
                             : transfer_with_gaps(view, (char *)contents.data, contents.size, true);
    if (contents.fills && is_zero(contents.data, contents.size))
        return device->kind->zero(device, view_buffer(view), size);
    aj_status status = device->kind->write(device, view_buffer(view), contents.data, contents.size);
    return status ? status : repeat(device, view_buffer(view), contents.size, size);
}

// Narrows a view to the part that has these leading indices.
static aj_status select_part(View *view, const int64_t *indices, int count) {
    Environment *environment = view->storage->device->environment;
    if (count < 0 || (uint32_t)count > view->rank)
        return report(environment, AJ_ERROR_ARGUMENT, NULL,
                      "the array has %u dimensions but is indexed with %d", view->rank, count);
    for (int axis = 0; axis < count; axis++) {
        if (indices[axis] < 0 || indices[axis] >= view->shape[axis])
            return report(environment, AJ_ERROR_ARGUMENT, NULL,
                          "index %" PRId64 " is outside axis %d, whose extent is %" PRId64,
                          indices[axis], axis, view->shape[axis]);
        view->offset += (size_t)(indices[axis] * view->strides[axis] * type_size(view->type));
        view->shape[axis] = 1;
    }
    return AJ_OK;
}

static aj_status check_contents(const View *view, Contents contents) {
    Environment *environment = view->storage->device->environment;
    size_t size = view_size(view);
    size_t part = type_size(view->type);
    for (uint32_t axis = view->rank; contents.fills && part < contents.size && axis-- > 0;)
        part *= (size_t)view->shape[axis];
    if (contents.fills && size && part != contents.size)
        return report(environment, AJ_ERROR_ARGUMENT, NULL,
                      "%zu bytes are neither one element of the array nor its last axes",
                      contents.size);
    if (!contents.fills && size != contents.size)
        return report(environment, AJ_ERROR_ARGUMENT, NULL, "the array holds %zu bytes, not %zu",
                      size, contents.size);
    if (contents.size && !contents.data)
        return report(environment, AJ_ERROR_ARGUMENT, NULL, "the data is missing");
    return AJ_OK;
}

// In forward mode, what the host writes is a constant.
static aj_status write_part(aj_array *array, const int64_t *indices, int count, Contents contents) {
    Tape *tape = array->context->tape;
    View view = array->view;
    aj_status status = select_part(&view, indices, count);
    if (status != AJ_OK || (status = check_contents(&view, contents)) != AJ_OK)
        return status;
    if (array->is_read_only)
        return report(&array->context->environment, AJ_ERROR_ARGUMENT, NULL,
                      "the array is read-only");
    if ((status = before_host_access(array, &view, true)) != AJ_OK)
        return status;
    status = tape ? tape_write(tape, &view, contents) : view_write(&view, contents);
    aj_array *tangent = array->context->forward_mode ? array->tangent : NULL;
    if (status != AJ_OK || !tangent)
        return status;
    return write_part(tangent, indices, count,
                      (Contents){&(Bits){0}, type_size(tangent->view.type), true});
}

aj_status aj_array_write_at(aj_array *array, const int64_t *indices, int count, const void *data,
                            size_t size) {
    return write_part(array, indices, count, (Contents){data, size, false});
}

aj_status aj_array_read_at(aj_array *array, const int64_t *indices, int count, void *data,
                           size_t size) {
    Device *device = array->context->device;
    View view = array->view;
    if (device->graph)
        return report(device->environment, AJ_ERROR_USAGE, NULL,
                      "the host cannot read an array or a kernel's result while a graph records, "
                      "since a replay would not read it again");
    aj_status status = select_part(&view, indices, count);
    if (status != AJ_OK || (status = check_contents(&view, (Contents){data, size, false})) != AJ_OK)
        return status;
    if (array->context->tape && (status = before_host_access(array, &view, false)) != AJ_OK)
        return status;
    return view_is_contiguous(&view) ? device->kind->read(device, view_buffer(&view), data, size)
                                     : transfer_with_gaps(&view, data, size, false);
}

aj_status aj_array_write(aj_array *array, const void *data, size_t size) {
    return aj_array_write_at(array, NULL, 0, data, size);
}

aj_status aj_array_read(aj_array *array, void *data, size_t size) {
    return aj_array_read_at(array, NULL, 0, data, size);
}

aj_status aj_array_fill_with(aj_array *array, const void *data, size_t size) {
    return write_part(array, NULL, 0, (Contents){data, size, true});
}

aj_status aj_array_fill(aj_array *array, double value) {
    Type type = array->view.type;
    char element[sizeof(Bits)];
    store_bits(type, element, convert_bits(type, AJ_F64, bits_of_float(AJ_F64, value)));
    return aj_array_fill_with(array, element, type_size(type));
}

aj_status aj_array_mark_written(aj_array *array) {
    aj_context *context = array->context;
    if (!context->tape && !context->forward_mode && !array->view.storage->history)
        return AJ_OK;
    size_t size = view_size(&array->view);
    void *contents = heap_allocate(&context->environment, MAX(size, 1));
    if (!contents)
        return AJ_ERROR_MEMORY;
    aj_status status = aj_array_read(array, contents, size);
    if (status == AJ_OK)
        status = aj_array_write(array, contents, size);
    free(contents);
    return status;
}
