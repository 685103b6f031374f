#include "runtime/loader/conventions.h"

#include <string.h>

static void expect(const JsonNode *node, bool holds, const char *what) {
    if (!holds)
        json_reject(node, "has one here whose %s cannot be right for its target", what);
}

static void copy_name(const JsonNode *node, const Entry *entry, char *name, size_t size) {
    expect(node, strlen(entry->name) < size, "name");
    memcpy(name, entry->name, strlen(entry->name) + 1);
}

// ---- SPIR-V

static Slot slot_of(Field field) {
    static const SlotKind kinds[] = {
        [HOLDS_ZERO] = SLOT_ZERO,   [HOLDS_COUNT] = SLOT_COUNT,     [HOLDS_PACKS] = SLOT_PACKS,
        [HOLDS_INPUT] = SLOT_INPUT, [HOLDS_ADDRESS] = SLOT_ADDRESS, [HOLDS_ORIGIN] = SLOT_ORIGIN};
    SlotKind kind = field.index == SPILL_BUFFER ? SLOT_SPILL
                    : field.content >= HOLDS_AXIS_START
                        ? SLOT_AXIS_START + (field.content - HOLDS_AXIS_START)
                        : kinds[field.content];
    return (Slot){kind, field.index, field.offset, field.size == 8 ? AJ_U64 : AJ_U32,
                  field.multiple};
}

static void add_slots(Arena *arena, const JsonNode *node, const Fields *fields,
                      uint32_t least_offset, EntryPoint *made) {
    expect(node, fields->size % sizeof(uint32_t) == 0, "blocks");
    for (uint32_t i = 0; i < fields->list.count; i++) {
        Slot slot = slot_of(fields->list.items[i]);
        expect(node, slot.offset >= least_offset, "spill");
        expect(node, slot.kind != SLOT_SPILL || made->size > made->pushed, "spill");
        PUSH(arena, &made->slots, slot);
    }
}

// Each buffer has one window, whose number is its binding.
void make_spirv_entry(Arena *arena, const JsonNode *node, const Task *task, const Entry *entry,
                      EntryPoint *made) {
    Route *routes = NEW_ARRAY(arena, Route, task->buffers.count);
    for (uint32_t i = 0; i < task->buffers.count; i++)
        routes[i] = (Route){i, 1};
    *made = (EntryPoint){.axes = task->body->body.arguments.count,
                         .size = MAX(entry->parameter.size, entry->spill.size),
                         .pushed = entry->parameter.size,
                         .routes = routes,
                         .windows = task->buffers.count,
                         .pack = entry->pack,
                         .strides = entry->strides};
    copy_name(node, entry, made->name, sizeof made->name);
    add_slots(arena, node, &entry->parameter, 0, made);
    add_slots(arena, node, &entry->spill, made->pushed, made);
    bool *is_bound = NEW_ARRAY(arena, bool, made->windows + 1);
    for (uint32_t i = 0; i < entry->bindings.count; i++) {
        BoundBuffer bound = entry->bindings.items[i];
        uint32_t window = MIN(bound.index, made->windows);
        expect(node,
               bound.binding == window && !is_bound[window] &&
                   (window < made->windows || made->size > made->pushed),
               "bindings");
        is_bound[window] = true;
        PUSH(arena, &made->descriptors, (Descriptor){.binding = window});
    }
}

// ---- PTX

void make_ptx_entry(Arena *arena, const JsonNode *node, const Task *task, const Entry *entry,
                    PtxEntry *made) {
    const Fields *words = entry->spill.size ? &entry->spill : &entry->parameter;
    *made = (PtxEntry){.task = task,
                       .words = words->list.count,
                       .spills = entry->spill.size,
                       .strides = entry->strides,
                       .pack = entry->pack,
                       .input_multiples = NEW_ARRAY(arena, uint8_t, task->inputs.count),
                       .address_multiples = NEW_ARRAY(arena, uint8_t, task->buffers.count),
                       .threads = task->cooperates ? task->lanes : 0};
    copy_name(node, entry, made->name, sizeof made->name);
    Field next = ptx_field(task, made->words);
    expect(node,
           next.content == HOLDS_INPUT && next.index == task->inputs.count &&
               words->size == made->words * sizeof(uint64_t),
           "fields");
    expect(node, !(task->cooperates && entry->pack), "pack");
    expect(node,
           !made->spills || (entry->parameter.list.count == 1 &&
                             entry->parameter.list.items->index == SPILL_BUFFER),
           "spill");
    for (uint32_t i = 0; i < made->words; i++) {
        Field field = words->list.items[i], wanted = ptx_field(task, i);
        expect(node,
               field.content == wanted.content && field.index == wanted.index &&
                   field.offset == wanted.offset && field.size == wanted.size,
               "fields");
        if (field.content == HOLDS_INPUT)
            made->input_multiples[field.index] = (uint8_t)field.multiple;
        if (field.content == HOLDS_ADDRESS)
            made->address_multiples[field.index] = (uint8_t)field.multiple;
    }
}
