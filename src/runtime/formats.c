#include "runtime/formats.h"

enum { PACKED_CHANNELS = 4 };

bool holds_codes(Type type) {
    for (TexelFormat format = NO_FORMAT + 1; format < FORMAT_COUNT; format++)
        if (format_table[format].raw == type)
            return true;
    return false;
}

static void split_words(View *view) {
    for (uint32_t axis = 0; axis < view->rank; axis++)
        view->strides[axis] *= PACKED_CHANNELS;
    view->shape[view->rank] = PACKED_CHANNELS;
    view->strides[view->rank++] = 1;
}

bool lay_out_derivative(View *view) {
    if (view->type == AJ_U32 && view->rank == AJ_MAX_RANK)
        return false;
    if (view->type == AJ_U32)
        split_words(view);
    view->type = type_in(view->type, FLOATS) ? gradient_type(view->type) : AJ_F32;
    return true;
}

// Takes away an axis of extent one. Views are compared whole, so nothing is left beyond the rank.
static void drop_axis(View *view, uint32_t axis) {
    for (view->rank--; axis < view->rank; axis++) {
        view->shape[axis] = view->shape[axis + 1];
        view->strides[axis] = view->strides[axis + 1];
    }
    view->shape[view->rank] = view->strides[view->rank] = 0;
}

View view_of_channels(View view, TexelFormat format, uint32_t rank) {
    bool is_words = view.type == AJ_U32;
    if (view.rank > rank + (format_table[format].channels > 1 && !is_words))
        drop_axis(&view, rank);
    if (is_words) {
        split_words(&view);
        view.type = AJ_U8;
    }
    return view;
}

const char *texel_obstacle(const View *view, TexelFormat format) {
    const Device *device = view->storage->device;
    const Target *target = &device->target;
    uint32_t size = texel_size(format);
    if (!((target->texel_loads.formats | target->texel_stores.formats) & FORMAT_BIT(format)))
        return NULL;
    if (view->storage->memory->lacks_texels)
        return "its VkBuffer lacks the usage of a uniform or of a storage texel buffer";
    if (!view_is_contiguous(view))
        return "the view is not contiguous";
    if (view->offset % size)
        return "the view does not begin at a multiple of the texel's size";
    uint64_t bytes =
        view->offset % TEXEL_BUFFER_ALIGNMENT + view_count(view) * type_size(view->type);
    if (MAX(bytes / size, 1) > target->most_texels)
        return "the view has more texels than a buffer can (on Vulkan, maxTexelBufferElements)";
    return device->largest_window && view->storage->memory->size > device->largest_window
               ? "its memory is longer than the device reaches at once"
               : NULL;
}
