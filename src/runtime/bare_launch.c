// Computes the shared arrays again, task by task, and then runs the gradients in reverse. In
// between, it judges the hazards: the loads that the derivative needs and that the forward launch
// may have overwritten, now that the arguments say where each lies.

#include "runtime/bare_launch.h"

#include "runtime/cell_set.h"
#include "runtime/graph/graph.h"
#include "runtime/tape/tape.h"

static bool views_meet(Arena *arena, const Call *call, const Patch *a, const Patch *b) {
    CellStore store = {.arena = arena};
    CellSet set = {0};
    CellsList cells = {0};
    CellsList common = {0};
    const View *first = &call->views[a->array];
    const View *second = &call->views[b->array];
    if (!views_overlap(first, second))
        return false;
    cells_append_view(arena, &cells, first, a);
    for (; cells.count; cells.count--)
        cell_set_add(&store, &set, &LAST(cells));
    cells_append_view(arena, &cells, second, b);
    for (; cells.count; cells.count--)
        cell_set_split(&store, &set, &LAST(cells), true, &common);
    return common.count != 0;
}

Verdict judge_in_one_array(const Hazard *hazard, const Patch *read, const Patch *write) {
    Patch common = *read;
    if (!patch_clip(&common, write))
        return SAFE;
    bool same = hazard->order != ORDER_UNKNOWN && write->happens;
    for (uint32_t axis = 0; axis < read->rank; axis++)
        same = same && (hazard->same_axes >> axis & 1 || (read->low[axis] == read->high[axis] &&
                                                          write->low[axis] == write->high[axis]));
    bool covers = hazard->order == ORDER_AFTER_ALL && write->whole &&
                  (read->whole || patch_contains(write, read));
    return read->happens && (same || covers) ? CERTAIN : POSSIBLE;
}

static Verdict judge(Arena *arena, const Call *call, const Hazard *hazard) {
    Footprint **footprints = call->variant->hazards.footprints;
    Patch read;
    Patch write;
    if (!footprint_patch_of(footprints[hazard->read_task], hazard->read, &read) ||
        !footprint_patch_of(footprints[hazard->write_task], hazard->write, &write))
        return SAFE;
    if (read.array != write.array)
        return views_meet(arena, call, &read, &write) ? POSSIBLE : SAFE;
    return judge_in_one_array(hazard, &read, &write);
}

static void judge_hazards(aj_context *context, const Call *call) {
    static const char advice[] = "record the launch on a tape, which keeps what is overwritten";
    const Hazards *hazards = &call->variant->hazards;
    const Hazard *possible = NULL;
    for (uint32_t i = 0; i < hazards->list.count; i++) {
        const Hazard *hazard = &hazards->list.items[i];
        Verdict verdict = judge(&context->scratch, call, hazard);
        if (verdict == CERTAIN)
            fail(&context->environment, AJ_ERROR_GRADIENT, hazard->location,
                 "the gradient needs this value of '%s', which line %u overwrote; %s", hazard->name,
                 hazard->write_line, advice);
        if ((verdict == POSSIBLE || hazard->has_more) && !possible)
            possible = hazard;
    }
    if (!possible)
        return;
    context->warns_again = true;
    warn(&context->environment, possible->location,
         "the gradient needs this value of '%s', and is wrong if line %u overwrote it%s; %s",
         possible->name, possible->write_line,
         possible->has_more ? ", or a later write did: they are too many to check" : "", advice);
    context->warns_again = false;
}

// The variant's history holds the frame as each task found it, and as the last one left it.
static Buffer frame_before(const Call *call, uint32_t task) {
    return (Buffer){call->variant->frame_history->memory, task * call->variant->frame_size};
}

static void keep_frame(Device *device, const Call *call, uint32_t task) {
    Variant *variant = call->variant;
    if (!variant->frame_size)
        return;
    if (!variant->frame_history)
        variant->frame_history =
            storage_allocate(device, (variant->tasks.count + 1) * variant->frame_size);
    if (!variant->frame_history)
        unwind(device->environment);
    require(device->environment,
            device->kind->copy(device, frame_before(call, task), (Buffer){call->frame->memory, 0},
                               variant->frame_size));
}

typedef struct Place {
    const Call *call;
    Step *gradient;
    uint32_t task;
} Place;

static void restore_frame(void *data) {
    const Place *place = data;
    for (uint32_t exit = 0; place->call->frame && exit < 2; exit++)
        call_restore_frame(place->call, place->gradient,
                           frame_before(place->call, place->task + exit), exit);
}

static uint64_t key_of_launch(aj_context *context, const Call *call, const Task *drawing) {
    const Variant *variant = call->variant;
    if (context->tape)
        return tape_random_key(context->tape, call, drawing);
    if (variant->unmatched_launches != 1 || variant->last_arguments != call_hash_arguments(call))
        fail(
            &context->environment, AJ_ERROR_GRADIENT, drawing->location,
            "the gradient needs the random numbers drawn here, so it must follow exactly one "
            "launch of the kernel, with the same arguments; record the launches on a tape instead");
    return variant->last_key;
}

// A manifest lists the steps, and has no footprints to judge its hazards by.
static void run_loaded_gradient(aj_context *context, const Call *call, const Executable *bare) {
    Variant *variant = call->variant;
    HazardList hazards = variant->hazards.list;
    for (uint32_t i = 0; variant->owner->launched && i < hazards.count; i++)
        warn(&context->environment, hazards.items[i].location,
             "the gradient needs this value of '%s', and is wrong if line %u overwrote it; a built "
             "gradient has no tape, so write to another array",
             hazards.items[i].name, hazards.items[i].write_line);
    variant->unmatched_launches = 0;
    for (Step *step = bare->steps; step < bare->steps + bare->step_count; step++)
        run_step(call, step, step->origin, NULL);
}

void run_bare_gradient(Call *call) {
    Variant *variant = call->variant;
    aj_context *context = variant->owner->module->context;
    Executable *bare = variant_executable(variant, BARE_GRADIENT, NULL);
    if (bare->drawing)
        call->random_key = key_of_launch(context, call, bare->drawing);
    if (variant->owner->module->loaded) {
        run_loaded_gradient(context, call, bare);
        return;
    }

    bool judges = variant->owner->launched && variant->hazards.list.count;
    uint32_t count = variant->tasks.count;
    for (uint32_t task = 0; task < count; task++) {
        if (judges)
            call_evaluate(call, variant->hazards.footprints[task]);
        keep_frame(context->device, call, task);
        run_step(call, &bare->steps[task], task, NULL);
    }
    keep_frame(context->device, call, count);
    if (judges)
        judge_hazards(context, call);
    if (judges && context->device->graph)
        graph_check_premises(context->device->graph);
    variant->unmatched_launches = 0;
    for (uint32_t task = count; task-- > 0;) {
        Place place = {call, &bare->steps[count + task], task};
        restore_frame(&place);
        run_step(call, place.gradient, task, &(Retry){restore_frame, &place});
    }
}
