// A launch puts one kernel on the stream, or one for each DISPATCH_LIMIT iterations. Unless its
// arguments spill, it neither allocates nor waits.

#include <string.h>

#include "device/cuda/card.h"

// Where a block ends with an atomic, a thread takes up to this many turns before there are more.
enum { MOST_STRIDES = 16 };

typedef struct Grid {
    uint32_t blocks, threads;
} Grid;

static uint32_t divide_up(uint32_t a, uint32_t b) { return (a - 1) / b + 1; }

// A small launch has smaller blocks, to reach every multiprocessor. Blocks that stride come in
// whole waves, lest most of the GPU wait for the last few.
static Grid choose_grid(const Card *card, const LoadedEntry *loaded, uint32_t busy_threads) {
    if (loaded->entry->threads) {
        uint32_t workers = busy_threads / loaded->entry->task->lanes;
        return (Grid){loaded->entry->strides ? MIN(workers, loaded->blocks) : workers,
                      loaded->entry->threads};
    }
    if (loaded->entry->task->lanes == 1)
        return (Grid){1, 1};
    uint32_t warps = divide_up(busy_threads, card->warp * card->multiprocessors);
    Grid grid = {.threads = MIN(loaded->threads, warps * card->warp)};
    grid.blocks = divide_up(busy_threads, grid.threads);
    if (loaded->entry->strides) {
        uint32_t waves = divide_up(grid.blocks, loaded->blocks * MOST_STRIDES);
        grid.blocks = MIN(grid.blocks, waves * loaded->blocks);
    }
    return grid;
}

// One buffer serves every launch, since each writes its arguments just before it runs.
static aj_status spill_arguments(Card *card, const LoadedEntry *loaded) {
    size_t size = loaded->entry->words * sizeof(uint64_t);
    if (!card->spill || card->spill->size < size) {
        cuda_release(card, card->spill);
        card->spill = NULL;
        aj_status status = cuda_allocate(card, size, &card->spill);
        if (status != AJ_OK)
            return status;
    }
    return cuda_write(card, (Buffer){card->spill, 0}, loaded->words, size);
}

static CudaResult encode_maps(const Card *card, const LoadedEntry *loaded) {
    static const uint32_t steps[MOST_BOX_AXES] = {1, 1, 1, 1, 1};
    static const unsigned integers[] = {[1] = CUDA_MAP_U8, [2] = CUDA_MAP_U16, [4] = CUDA_MAP_U32};
    CudaResult result = CUDA_OK;
    for (uint32_t i = 0; i < loaded->entry->maps.count && result == CUDA_OK; i++) {
        PtxMap map = ptx_describe_map(loaded->entry, i, loaded->words);
        _Alignas(128) uint64_t encoded[PTX_MAP_WORDS] = {0};
        result = card->driver.TensorMapEncodeTiled(
            (struct CUtensorMap_st *)encoded,
            map.type == AJ_F32 ? CUDA_MAP_F32 : integers[type_size(map.type)], map.rank,
            (void *)(uintptr_t)map.address, map.extents, map.strides + 1, map.box, steps, 0,
            map.swizzle, CUDA_MAP_PROMOTION, 0);
        memcpy(map.target, encoded, sizeof(encoded));
    }
    return result;
}

static aj_status dispatch(Card *card, const LoadedEntry *loaded, const PtxDispatch *part) {
    Grid grid = choose_grid(card, loaded, ptx_pack_arguments(loaded->entry, part, loaded->words));
    void *parameter = loaded->words;
    CudaResult result = encode_maps(card, loaded);
    if (result != CUDA_OK)
        return cuda_check(card, result, "describe an array to the copy engine");
    if (loaded->entry->spills) {
        aj_status status = spill_arguments(card, loaded);
        if (status != AJ_OK)
            return status;
        parameter = &card->spill->address;
    }
    // The driver allocates for local arrays and spilled registers, at their first launch.
    do
        result = card->driver.LaunchKernel(loaded->function, grid.blocks, 1, 1, grid.threads, 1, 1,
                                           loaded->entry->dynamic_bytes, card->device.stream,
                                           &parameter, NULL);
    while (result == CUDA_OUT_OF_MEMORY && !card->is_capturing && cuda_trim(card));
    return cuda_check(card, result, "launch a kernel");
}

aj_status cuda_launch(Card *card, const Program *program, const Launch *launch) {
    const LoadedEntry *loaded = &program->entries[launch->task];
    uint64_t *addresses = loaded->words + ptx_first_address(loaded->entry->task);
    for (uint32_t i = 0; i < loaded->entry->task->buffers.count; i++)
        addresses[i] = cuda_address(launch->buffers[i]);
    PtxDispatch part = {.trips = launch->trips, .inputs = launch->inputs};
    const Task *task = loaded->entry->task;
    uint32_t limit = DISPATCH_LIMIT - (task->cooperates ? DISPATCH_LIMIT % task->lanes : 0);
    aj_status status = AJ_OK;
    for (; part.done < launch->count && status == AJ_OK; part.done += part.count) {
        part.first = launch->first + part.done;
        part.count = (uint32_t)MIN(launch->count - part.done, limit);
        part.goes_backward = take_turn(&card->went_backward, part.count);
        status = dispatch(card, loaded, &part);
    }
    return status;
}

static aj_status mark_time(Card *card, CudaEvent *timer) {
    return cuda_check(card, cuda_mark(card, timer, 0), "read its clock");
}

aj_status cuda_time_launch(Card *card, const Program *program, const Launch *launch,
                           double *seconds) {
    float milliseconds = 0;
    aj_status status = mark_time(card, &card->timers[0]);
    if (status == AJ_OK)
        status = cuda_launch(card, program, launch);
    if (status == AJ_OK)
        status = mark_time(card, &card->timers[1]);
    if (status == AJ_OK)
        status = cuda_wait(card);
    if (status == AJ_OK)
        status = cuda_check(
            card, card->driver.EventElapsedTime(&milliseconds, card->timers[0], card->timers[1]),
            "read its clock");
    *seconds = milliseconds / 1e3;
    return status;
}
