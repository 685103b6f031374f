#include "runtime/cells.h"

#include <stdlib.h>
#include <string.h>

uint64_t cells_size(const Cells *cells) {
    uint64_t size = cells->run;
    for (uint32_t i = 0; i < cells->rank; i++)
        size *= cells->axes[i].count;
    return size;
}

static uint64_t cells_end(const Cells *cells) {
    uint64_t end = cells->start + cells->run;
    for (uint32_t i = 0; i < cells->rank; i++)
        end += cells->axes[i].stride * (cells->axes[i].count - 1);
    return end;
}

Cells cells_hull(const Cells *cells) {
    return cells_run(cells->start, cells_end(cells) - cells->start);
}

bool cells_contain(const Cells *outer, const Cells *inner) {
    return outer->rank ? !memcmp(outer, inner, sizeof(Cells))
                       : outer->start <= inner->start && cells_end(inner) <= cells_end(outer);
}

static void append_sorted(Arena *arena, CellsList *list, Cells cells, const Axis *axes,
                          uint32_t rank) {
    if (rank <= CELLS_RANK) {
        cells.rank = rank;
        memcpy(cells.axes, axes, rank * sizeof(Axis));
        PUSH(arena, list, cells);
        return;
    }
    for (uint64_t i = 0; i < axes[rank - 1].count; i++, cells.start += axes[rank - 1].stride)
        append_sorted(arena, list, cells, axes, rank - 1);
}

void cells_append(Arena *arena, CellsList *list, Cells run, Axis *axes, uint32_t rank) {
    for (uint32_t i = 1; i < rank; i++) {
        for (uint32_t k = i; k > 0 && axes[k].stride < axes[k - 1].stride; k--) {
            Axis smaller = axes[k];
            axes[k] = axes[k - 1];
            axes[k - 1] = smaller;
        }
    }
    uint32_t kept = 0;
    for (uint32_t i = 0; i < rank; i++) {
        if (axes[i].count == 1)
            continue;
        if (!kept && axes[i].stride <= run.run)
            run.run += axes[i].stride * (axes[i].count - 1);
        else if (kept && axes[i].stride == axes[kept - 1].stride * axes[kept - 1].count)
            axes[kept - 1].count *= axes[i].count;
        else
            axes[kept++] = axes[i];
    }
    append_sorted(arena, list, run, axes, kept);
}

void cells_append_view(Arena *arena, CellsList *list, const View *view, const Patch *patch) {
    int64_t size = type_size(view->type);
    Cells run = cells_run(storage_origin(view->storage) + view->offset, (uint64_t)size);
    Axis axes[AJ_MAX_RANK];
    for (uint32_t axis = 0; axis < view->rank; axis++) {
        int64_t low = patch ? patch->low[axis] : 0;
        int64_t high = patch ? patch->high[axis] : view->shape[axis] - 1;
        int64_t stride = view->strides[axis] * size;
        if (high < low)
            return;
        run.start += (uint64_t)(stride * (stride < 0 ? high : low));
        axes[axis] = (Axis){(uint64_t)llabs(stride), (uint64_t)(high - low + 1)};
    }
    cells_append(arena, list, run, axes, view->rank);
}

Site cells_home(const Storage *storage, const Cells *cells) {
    return (Site){.buffer = {storage->memory, cells->start - storage_origin(storage)},
                  .fragile = storage->is_borrowed && storage->device->shares_host_memory};
}

static uint64_t run_count(const Cells *cells) { return cells_size(cells) / cells->run; }

uint64_t cells_run_offset(const Cells *cells, bool packed, uint64_t number) {
    uint64_t offset = packed ? number * cells->run : 0;
    for (uint32_t i = 0; !packed && i < cells->rank; i++) {
        offset += number % cells->axes[i].count * cells->axes[i].stride;
        number /= cells->axes[i].count;
    }
    return offset;
}

static Buffer run_buffer(Site site, const Cells *cells, uint64_t number) {
    return (Buffer){site.buffer.memory,
                    site.buffer.offset + cells_run_offset(cells, site.packed, number)};
}

aj_status cells_copy(Device *device, Site target, Site source, const Cells *cells) {
    Rows rows = {cells->run, cells->rank ? cells->axes[0].count : 1,
                 target.packed ? cells->run : cells->axes[0].stride,
                 source.packed ? cells->run : cells->axes[0].stride};
    aj_status status = AJ_OK;
    for (uint64_t i = 0, runs = run_count(cells); i < runs && status == AJ_OK; i += rows.count) {
        Buffer to = run_buffer(target, cells, i);
        Buffer from = run_buffer(source, cells, i);
        status = (target.fragile ? device->kind->mend_rows : device->kind->copy_rows)(device, to,
                                                                                      from, &rows);
    }
    return status;
}

aj_status cells_zero(Device *device, Site target, const Cells *cells) {
    aj_status status = AJ_OK;
    for (uint64_t i = 0, runs = run_count(cells); i < runs && status == AJ_OK; i++)
        status = device->kind->zero(device, run_buffer(target, cells, i), cells->run);
    return status;
}

static const char *host_bytes(Arena *arena, Device *device, Site site, const Cells *cells) {
    if (device->shares_host_memory)
        return site.buffer.memory->host + site.buffer.offset;
    size_t size = site.packed ? cells_size(cells) : cells_end(cells) - cells->start;
    char *bytes = arena_allocate(arena, 1, size);
    require(device->environment, device->kind->read(device, site.buffer, bytes, size));
    return bytes;
}

// Halves the run until each part is the same or is one grain, so that equal stretches cost little.
static void compare_run(Arena *arena, Changes *changes, const char *old, const char *new,
                        Change run, uint64_t grain) {
    if (!memcmp(old, new, run.size))
        return;
    if (run.size > grain) {
        uint64_t half = (run.size / 2 + grain - 1) / grain * grain;
        compare_run(arena, changes, old, new, (Change){run.start, half, run.old_offset}, grain);
        compare_run(arena, changes, old + half, new + half,
                    (Change){run.start + half, run.size - half, run.old_offset + half}, grain);
    } else if (changes->count && LAST(*changes).start + LAST(*changes).size == run.start &&
               LAST(*changes).old_offset + LAST(*changes).size == run.old_offset) {
        LAST(*changes).size += run.size;
    } else {
        PUSH(arena, changes, run);
    }
}

Changes cells_compare(Arena *arena, Device *device, Site old, Site new, const Cells *cells,
                      uint64_t grain) {
    const char *old_bytes = host_bytes(arena, device, old, cells);
    const char *new_bytes = host_bytes(arena, device, new, cells);
    uint64_t stretch = 64 * grain;
    Changes changes = {0};
    for (uint64_t i = 0, runs = run_count(cells); i < runs; i++) {
        uint64_t start = cells->start + cells_run_offset(cells, false, i);
        uint64_t old_offset = cells_run_offset(cells, old.packed, i);
        uint64_t new_offset = cells_run_offset(cells, new.packed, i);
        for (uint64_t at = 0; at < cells->run; at += stretch)
            compare_run(arena, &changes, old_bytes + old_offset + at, new_bytes + new_offset + at,
                        (Change){start + at, MIN(stretch, cells->run - at), old_offset + at},
                        grain);
    }
    return changes;
}
