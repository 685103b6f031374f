// The CUDA and HIP entries in the table of devices: listing, opening and closing, and errors.
//
// A card's context is current only during a call, and the thread's own is put back after.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "device/cuda/card.h"

// ---- Errors

static bool ends_the_context(CudaResult result) {
    return result == CUDA_UNCORRECTABLE || result == CUDA_ILLEGAL_ADDRESS ||
           result == CUDA_TIMEOUT || result == CUDA_CONTEXT_DESTROYED || result == CUDA_ASSERTION ||
           (result >= CUDA_STACK_ERROR && result <= CUDA_LAUNCH_FAILED);
}

aj_status cuda_check(Card *card, CudaResult result, const char *action) {
    Environment *environment = card->device.environment;
    const char *name = card->device.name;
    if (result == CUDA_OK)
        return AJ_OK;
    if (result == CUDA_OUT_OF_MEMORY)
        return report(environment, AJ_ERROR_MEMORY, NULL, "%s has too little memory to %s", name,
                      action);
    const char *code = card->vendor->name_result(card, result);
    if (!ends_the_context(result))
        return report(environment, AJ_ERROR_DEVICE, NULL, "%s failed to %s (%s)", name, action,
                      code);
    card->loss = result;
    return report(environment, AJ_ERROR_DEVICE, NULL,
                  "%s was lost, along with its arrays (%s); a kernel may have %s, and only a new "
                  "process can use %s again",
                  name, code,
                  result == CUDA_TIMEOUT ? "run for too long"
                                         : "indexed out of bounds without checks",
                  card->vendor->interface);
}

aj_status cuda_wait(Card *card) {
    return cuda_check(card, card->driver.StreamSynchronize(card->device.stream), "finish its work");
}

CudaResult cuda_mark(Card *card, CudaEvent *event, unsigned flags) {
    CudaEvent made = *event;
    CudaResult result = made ? CUDA_OK : card->driver.EventCreate(&made, flags);
    if (result != CUDA_OK)
        return result;
    *event = made;
    return card->driver.EventRecord(made, card->device.stream);
}

// ---- Listing

static CudaResult describe(Card *card, int index, Arena *scratch) {
    Device *device = &card->device;
    (void)snprintf(device->name, sizeof(device->name), "%s:%d", card->vendor->kind->name, index);
    card->index = index;
    CudaResult result = card->vendor->describe(card, scratch);
    card->multiprocessors = MAX(card->multiprocessors, 1);
    device->largest_allocation = device->memory_size;
    return result;
}

static void list_cards(const Vendor *vendor, Arena *arena, DeviceList *list) {
    Card *card = arena_allocate(arena, 1, vendor->card_size);
    card->vendor = vendor;
    if (!vendor->open_driver(card)) {
        PUSH(arena, list,
             (aj_device_info){.name = vendor->kind->name, .description = card->driver.failure});
        return;
    }
    for (int i = 0; i < card->driver.devices; i++) {
        CudaResult result = describe(card, i, arena);
        const char *text =
            result == CUDA_OK ? card->device.description : vendor->name_result(card, result);
        PUSH(arena, list,
             (aj_device_info){.name = arena_format(arena, "%s", card->device.name),
                              .description = arena_format(arena, "%s", text),
                              .available = result == CUDA_OK && !card->obstacle,
                              .is_gpu = true});
    }
}

typedef struct Choice {
    Card *card;
    int index; // negative for the first that will do, since CUDA lists the fastest first
    Arena scratch;
} Choice;

static void choose(void *data) {
    Choice *choice = data;
    Card *card = choice->card;
    Environment *environment = card->device.environment;
    const char *kind = card->vendor->kind->name;
    if (!card->vendor->open_driver(card))
        fail(environment, AJ_ERROR_DEVICE, NULL, "%s", card->driver.failure);
    if (choice->index >= card->driver.devices)
        fail(environment, AJ_ERROR_DEVICE, NULL, "there is no device %s:%d; the last is %s:%d",
             kind, choice->index, kind, card->driver.devices - 1);
    CudaResult result = describe(card, MAX(choice->index, 0), &choice->scratch);
    for (int i = 1; choice->index < 0 && i < card->driver.devices; i++)
        if (result != CUDA_OK || card->obstacle)
            result = describe(card, i, &choice->scratch);
    require(environment, cuda_check(card, result, "describe itself"));
    if (card->obstacle)
        fail(environment, AJ_ERROR_DEVICE, NULL, "%s %s: %s", card->device.name, card->obstacle,
             card->device.description);
}

// ---- The context

static aj_status enter(Card *card) {
    if (is_inherited(&card->device))
        return refuse_inherited(&card->device);
    return cuda_check(card, card->loss ? card->loss : card->vendor->enter(card),
                      "enter its context");
}

static aj_status leave(Card *card, aj_status status) {
    card->vendor->leave(card);
    return status;
}

// The status of `call`, made within the card's context.
#define WITHIN(card, call)                                                                         \
    (enter(card) == AJ_OK ? leave(card, call) : (card)->device.environment->status)

// For what has no status. Even in a lost context, the host's records must be freed.
static bool enter_quietly(Card *card) { return card->vendor->enter(card) == CUDA_OK; }

// ---- Opening and closing

// Also takes a device that was opened only in part.
static void close_device(Device *device) {
    Card *card = (Card *)device;
    const CudaDriver *driver = &card->driver;
    if (is_inherited(device))
        return;
    bool has_entered = card->own_stream && enter_quietly(card);
    cuda_release(card, card->spill);
    cuda_trim(card);
    if (has_entered) {
        driver->StreamSynchronize(card->device.stream);
        CudaEvent events[] = {card->timers[0], card->timers[1], card->handover};
        for (size_t i = 0; i < COUNT_OF(events); i++)
            if (events[i])
                driver->EventDestroy(events[i]);
        driver->StreamDestroy(card->own_stream);
        leave(card, AJ_OK);
    }
    if (card->vendor->release)
        card->vendor->release(card);
    free(card);
}

static aj_status create_stream(Card *card) {
    CudaStream stream = NULL;
    CudaResult result = card->driver.StreamCreate(&stream, CUDA_NON_BLOCKING);
    card->device.stream = card->own_stream = result == CUDA_OK ? stream : NULL;
    return cuda_check(card, result, "create a stream");
}

static aj_status open_card(const Vendor *vendor, Environment *environment, DeviceOptions options,
                           Device **device) {
    Card *card = heap_allocate(environment, vendor->card_size);
    if (!card)
        return AJ_ERROR_MEMORY;
    card->device = (Device){.kind = vendor->kind, .environment = environment, .is_gpu = true};
    card->device.generation = process_generation();
    card->vendor = vendor;
    card->is_for_loading = options.is_for_loading;
    char variable[32];
    (void)snprintf(variable, sizeof(variable), "ADJOIN_%s_POOL", vendor->interface);
    const char *pool = os_variable(variable);
    card->pools = !pool || strcmp(pool, "off") != 0;
    Choice choice = {card, options.index, .scratch.environment = environment};
    aj_status status = guard(environment, choose, &choice);
    arena_release(&choice.scratch);
    if (status == AJ_OK && vendor->retain)
        status = cuda_check(card, vendor->retain(card), "open");
    if (status == AJ_OK)
        status = WITHIN(card, create_stream(card));
    if (status == AJ_OK)
        *device = &card->device;
    else
        close_device(&card->device);
    return status;
}

// ---- The table

static aj_status allocate(Device *device, size_t size, Memory **memory) {
    Card *card = (Card *)device;
    return WITHIN(card, cuda_allocate(card, size, memory));
}

static aj_status borrow(Device *device, uint64_t address, size_t size, Memory **memory) {
    Card *card = (Card *)device;
    return WITHIN(card, cuda_borrow(card, address, size, memory));
}

static void release(Device *device, Memory *memory) {
    Card *card = (Card *)device;
    if (is_inherited(device))
        return;
    bool has_entered = enter_quietly(card);
    cuda_release(card, memory);
    if (has_entered)
        leave(card, AJ_OK);
}

static aj_status write_memory(Device *device, Buffer target, const void *data, size_t size) {
    Card *card = (Card *)device;
    return WITHIN(card, cuda_write(card, target, data, size));
}

static aj_status read_memory(Device *device, Buffer source, void *data, size_t size) {
    Card *card = (Card *)device;
    return WITHIN(card, cuda_read(card, source, data, size));
}

static aj_status copy_rows(Device *device, Buffer target, Buffer source, const Rows *rows) {
    Card *card = (Card *)device;
    return WITHIN(card, cuda_copy_rows(card, target, source, rows));
}

static aj_status copy(Device *device, Buffer target, Buffer source, size_t size) {
    return copy_rows(device, target, source, &(Rows){.size = size, .count = 1});
}

static aj_status zero(Device *device, Buffer target, size_t size) {
    Card *card = (Card *)device;
    return WITHIN(card, cuda_zero(card, target, size));
}

static aj_status compile(Device *device, const Tasks *tasks, Notes *notes, Text *listing,
                         Program **program) {
    Card *card = (Card *)device;
    return WITHIN(card, cuda_compile(card, tasks, notes, listing, program));
}

static aj_status load(Device *device, Prebuilt *prebuilt, Program **program) {
    Card *card = (Card *)device;
    return WITHIN(card, cuda_load(card, prebuilt, program));
}

static void discard(Device *device, Program *program) {
    Card *card = (Card *)device;
    if (is_inherited(device))
        return;
    bool has_entered = enter_quietly(card);
    cuda_discard(card, program);
    if (has_entered)
        leave(card, AJ_OK);
}

static aj_status launch_task(Device *device, Program *program, const Launch *launch) {
    Card *card = (Card *)device;
    return WITHIN(card, cuda_launch(card, program, launch));
}

static aj_status time_launch(Device *device, Program *program, const Launch *launch,
                             double *seconds) {
    Card *card = (Card *)device;
    return WITHIN(card, cuda_time_launch(card, program, launch, seconds));
}

static aj_status finish(Device *device) {
    Card *card = (Card *)device;
    return WITHIN(card, cuda_wait(card));
}

static aj_status change_stream(Card *card, CudaStream stream) {
    CudaResult result = cuda_mark(card, &card->handover, CUDA_UNTIMED);
    if (result == CUDA_OK)
        result = card->driver.StreamWaitEvent(stream, card->handover, 0);
    if (result == CUDA_OK)
        card->device.stream = stream;
    return cuda_check(card, result, "change its stream");
}

static aj_status set_stream(Device *device, void *stream) {
    Card *card = (Card *)device;
    return WITHIN(card, change_stream(card, stream));
}

static aj_status make_sequence(Device *device, const Command *commands, size_t count,
                               Sequence **sequence, const char **reason) {
    Card *card = (Card *)device;
    return WITHIN(card, cuda_make_sequence(card, commands, count, sequence, reason));
}

static aj_status run_sequence(Device *device, Sequence *sequence) {
    Card *card = (Card *)device;
    return WITHIN(card, cuda_run_sequence(card, sequence));
}

static void drop_sequence(Device *device, Sequence *sequence) {
    Card *card = (Card *)device;
    if (is_inherited(device))
        return;
    bool has_entered = enter_quietly(card);
    cuda_drop_sequence(card, sequence);
    if (has_entered)
        leave(card, AJ_OK);
}

static void list_cuda(Arena *arena, DeviceList *list) { list_cards(&nvidia_vendor, arena, list); }
static void list_hip(Arena *arena, DeviceList *list) { list_cards(&amd_vendor, arena, list); }

static aj_status open_cuda(Environment *environment, DeviceOptions options, Device **device) {
    return open_card(&nvidia_vendor, environment, options, device);
}

static aj_status open_hip(Environment *environment, DeviceOptions options, Device **device) {
    return open_card(&amd_vendor, environment, options, device);
}

#define SHARED_ENTRIES                                                                             \
    .close = close_device, .allocate = allocate, .release = release, .write = write_memory,        \
    .read = read_memory, .copy = copy, .copy_rows = copy_rows, .zero = zero, .compile = compile,   \
    .discard = discard, .launch = launch_task, .time_launch = time_launch, .finish = finish,       \
    .set_stream = set_stream, .make_sequence = make_sequence, .run_sequence = run_sequence,        \
    .drop_sequence = drop_sequence, .load = load

const DeviceKind cuda_device = {"cuda", list_cuda, open_cuda, .borrow = borrow, SHARED_ENTRIES};

// It borrows nothing, since its atomics are right only on memory of the kind that it allocates.
const DeviceKind hip_device = {"hip", list_hip, open_hip, SHARED_ENTRIES};
