// Copies and fills. Data to and from the host passes through the staging buffer, of which each
// batch has a share, so a long transfer overlaps the host's copying with the device's.

#include <string.h>

#include "device/vulkan/gpu.h"

// Longer copies and fills are split, to stay clear of drivers' 32-bit sizes.
enum { LONGEST_COMMAND = 1 << 30 };

static Buffer advanced(Buffer buffer, size_t bytes) {
    return (Buffer){buffer.memory, buffer.offset + bytes};
}

// Takes up to `*size` bytes of the batch's share, which is never full when a command begins.
// Returns their offset in the staging buffer.
static size_t take_staging(Gpu *gpu, const Batch *batch, size_t *size) {
    Queue *queue = &gpu->queue;
    size_t offset = (size_t)(batch - queue->ring) * BATCH_STAGING + queue->staged;
    *size = MIN(*size, BATCH_STAGING - queue->staged);
    queue->staged += (*size + 15) / 16 * 16; // aligned copies are faster
    return offset;
}

// Records a command that has begun, and ends it.
static aj_status finish_transfer(Gpu *gpu, const Batch *batch, Operation operation, size_t size) {
    aj_status status = vulkan_record(gpu, batch, &operation);
    aj_status ending = vulkan_end_command(gpu, size / sizeof(uint32_t));
    return ending != AJ_OK ? ending : status;
}

aj_status vulkan_write(Gpu *gpu, Buffer target, const void *data, size_t size) {
    if (gpu->sequence && size)
        return vulkan_write_in_sequence(gpu, target, data, size);
    for (size_t done = 0; done < size;) {
        Batch *batch = NULL;
        aj_status status = vulkan_begin_command(gpu, &batch);
        if (status != AJ_OK)
            return status;
        Place to = vulkan_place(advanced(target, done));
        size_t piece = MIN(size - done, to.room);
        size_t staged = take_staging(gpu, batch, &piece);
        memcpy(gpu->staging_bytes + staged, (const char *)data + done, piece);
        gpu->CmdCopyBuffer(batch->commands, gpu->staging.buffer, to.buffer, 1,
                           &(VkBufferCopy){staged, to.offset, piece});
        status = vulkan_end_command(gpu, 0);
        if (status != AJ_OK)
            return status;
        done += piece;
    }
    return AJ_OK;
}

aj_status vulkan_read(Gpu *gpu, Buffer source, void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        Batch *batch = NULL;
        aj_status status = vulkan_begin_command(gpu, &batch);
        if (status != AJ_OK) {
            (void)vulkan_drain(gpu); // or earlier pieces would reach `data` after the return
            return status;
        }
        Place from = vulkan_place(advanced(source, done));
        size_t piece = MIN(size - done, from.room);
        size_t staged = take_staging(gpu, batch, &piece);
        gpu->CmdCopyBuffer(batch->commands, from.buffer, gpu->staging.buffer, 1,
                           &(VkBufferCopy){from.offset, staged, piece});
        batch->download = (Download){(char *)data + done, gpu->staging_bytes + staged, piece};
        status = vulkan_submit(gpu);
        if (status != AJ_OK)
            return status;
        done += piece;
    }
    return vulkan_drain(gpu);
}

// Copies from `source`, or fills whole words with zeros if that is NULL.
static aj_status transfer(Gpu *gpu, Buffer target, const Buffer *source, size_t size) {
    aj_status status = AJ_OK;
    for (size_t done = 0, piece = 0; done < size && status == AJ_OK; done += piece) {
        Batch *batch = NULL;
        status = vulkan_begin_command(gpu, &batch);
        if (status != AJ_OK)
            return status;
        Place to = vulkan_place(advanced(target, done));
        piece = MIN(MIN(size - done, LONGEST_COMMAND), to.room);
        Place from = source ? vulkan_place(advanced(*source, done)) : to;
        piece = MIN(piece, from.room);
        VkBufferCopy region = {from.offset, to.offset, piece};
        Operation operation = {source ? OPERATION_COPY : OPERATION_FILL, 1, from.buffer, to.buffer,
                               .regions = &region};
        status = finish_transfer(gpu, batch, operation, piece);
    }
    return status;
}

aj_status vulkan_copy(Gpu *gpu, Buffer target, Buffer source, size_t size) {
    return transfer(gpu, target, &source, size);
}

static bool is_in_piece(Place place, size_t step, size_t size) {
    return step < place.room && size <= place.room - step;
}

aj_status vulkan_copy_rows(Gpu *gpu, Buffer target, Buffer source, const Rows *rows) {
    enum { ROWS_AT_ONCE = 1024 };
    aj_status status = AJ_OK;
    for (size_t row = 0; row < rows->count && status == AJ_OK;) {
        Buffer first_target = advanced(target, row * rows->target_stride);
        Buffer first_source = advanced(source, row * rows->source_stride);
        Place to = vulkan_place(first_target);
        Place from = vulkan_place(first_source);
        VkBufferCopy copies[ROWS_AT_ONCE];
        uint32_t count = 0;
        for (; count < ROWS_AT_ONCE && row < rows->count && rows->size <= LONGEST_COMMAND; row++) {
            size_t to_step = count * rows->target_stride, from_step = count * rows->source_stride;
            if (!is_in_piece(to, to_step, rows->size) || !is_in_piece(from, from_step, rows->size))
                break;
            copies[count++] =
                (VkBufferCopy){from.offset + from_step, to.offset + to_step, rows->size};
        }
        if (!count) {
            status = vulkan_copy(gpu, first_target, first_source, rows->size);
            row++;
            continue;
        }
        Batch *batch = NULL;
        status = vulkan_begin_command(gpu, &batch);
        if (status != AJ_OK)
            return status;
        Operation operation = {OPERATION_COPY, count, from.buffer, to.buffer, .regions = copies};
        status = finish_transfer(gpu, batch, operation, count * rows->size);
    }
    return status;
}

// Vulkan fills only aligned words, so the bytes before and after those are written.
aj_status vulkan_zero(Gpu *gpu, Buffer target, size_t size) {
    static const char zeros[4] = {0};
    size_t head = MIN(size, (4 - target.offset % 4) % 4);
    size_t words = (size - head) / 4 * 4;
    aj_status status = vulkan_write(gpu, target, zeros, head);
    if (status == AJ_OK)
        status = transfer(gpu, advanced(target, head), NULL, words);
    if (status == AJ_OK)
        status = vulkan_write(gpu, advanced(target, head + words), zeros, size - head - words);
    return status;
}
