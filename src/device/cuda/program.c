// A program is one module of text. The disk cache keeps its machine code under that very text, so
// an entry cannot be stale.

#include <stdlib.h>

#include "base/os.h"
#include "device/cuda/card.h"

typedef struct Compilation {
    Card *card;
    Program *program;
    const Tasks *tasks;
    Notes *notes;
    Text *listing;
    const Prebuilt *prebuilt; // or NULL
    Arena scratch;
} Compilation;

static void dump(const Text *module, const char *suffix, Bytes contents) {
    if (suffix)
        os_dump(module->arena, (Bytes){module->data, module->length}, suffix, contents);
}

// The copy is aligned, as ELF needs, and lasts for a driver that reads it again.
static CudaResult load_image(Card *card, Program *program, const Text *text, Bytes image) {
    if (text)
        dump(text, card->vendor->image_suffix, image);
    const void *copy = arena_copy(&program->arena, image.data, image.size);
    CudaModule module = NULL;
    CudaResult result = card->driver.ModuleLoadData(&module, copy);
    if (result == CUDA_OUT_OF_MEMORY && cuda_trim(card))
        result = card->driver.ModuleLoadData(&module, copy);
    program->module = result == CUDA_OK ? module : NULL;
    return result;
}

static void load_module(Compilation *compilation, const Text *module) {
    Card *card = compilation->card;
    Cache *cache = card->device.cache;
    Arena *arena = &compilation->scratch;
    double time = os_seconds();
    Digest key = {0};
    if (cache_is_on(cache))
        key = cache_key(PARTS(string_bytes(card->vendor->identify_compiler(card, arena)),
                              {module->data, module->length}));
    Bytes image = {0};
    const char *miss = cache_read(cache, arena, key, &image);
    time = notes_time(compilation->notes, "disk cache", time);
    if (!miss && load_image(card, compilation->program, module, image) != CUDA_OK)
        miss = "the driver refused the entry";
    if (miss) {
        image = card->vendor->assemble(card, module, compilation->tasks->items[0].location,
                                       compilation->notes);
        time = os_seconds();
        CudaResult result = load_image(card, compilation->program, module, image);
        require(card->device.environment, cuda_check(card, result, "load a kernel"));
        cache_write(cache, arena, key, image);
    }
    notes_time(compilation->notes, "driver", time);
    cache_set_outcome(cache, miss);
}

static void load_entry(const Compilation *compilation, const PtxEntry *entry, LoadedEntry *loaded) {
    Card *card = compilation->card;
    int blocks = 0;
    int threads = 0;
    loaded->entry = entry;
    loaded->words = NEW_ARRAY(&compilation->program->arena, uint64_t, entry->words);
    CudaResult result = card->driver.ModuleGetFunction(&loaded->function,
                                                       compilation->program->module, entry->name);
    if (result == CUDA_NOT_FOUND && compilation->prebuilt)
        fail(card->device.environment, AJ_ERROR_FILE, NULL, NO_ENTRY_POINT,
             compilation->prebuilt->name, entry->name);
    if (result == CUDA_OK)
        result = card->vendor->find_occupancy(card, loaded, &blocks, &threads);
    require(card->device.environment, cuda_check(card, result, "load a kernel"));
    loaded->threads =
        entry->threads ? entry->threads : MAX((uint32_t)threads / card->warp, 1) * card->warp;
    loaded->blocks = (uint32_t)MAX(blocks, 1);
    if (entry->task->lanes > 1) {
        const char *size = arena_format(&compilation->program->arena, "%u", loaded->threads);
        notes_add(compilation->notes, (Note){"block", size, NULL, entry->task->location});
    }
}

static void load_entries(const Compilation *compilation, const PtxEntry *entries) {
    Program *program = compilation->program;
    program->entries = NEW_ARRAY(&program->arena, LoadedEntry, compilation->tasks->count);
    for (uint32_t i = 0; i < compilation->tasks->count; i++)
        load_entry(compilation, &entries[i], &program->entries[i]);
}

// The driver has returned whenever this unwinds, and all that it created has an owner.
static void build_program(void *data) {
    Compilation *compilation = data;
    Program *program = compilation->program;
    Card *card = compilation->card;
    Text module = {.arena = &compilation->scratch};
    const PtxEntry *entries = card->vendor->generate(card, &module, &program->arena,
                                                     compilation->tasks, compilation->notes);
    if (compilation->listing)
        text_add(compilation->listing, text_string(&module));
    dump(&module, card->vendor->text_suffix, (Bytes){module.data, module.length});
    load_module(compilation, &module);
    load_entries(compilation, entries);
}

// A vendor whose driver takes no text has its modules built to machine code.
static void load_prebuilt(void *data) {
    Compilation *compilation = data;
    Card *card = compilation->card;
    const Prebuilt *prebuilt = compilation->prebuilt;
    const Needs lists[] = {prebuilt->features, prebuilt->extensions, prebuilt->limits};
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        for (uint32_t i = 0; i < lists[list].count; i++)
            if (list || !card->vendor->has_feature(card, lists[list].items[i].name))
                refuse_need(&card->device, prebuilt, lists[list].items[i].name);
    if (card->vendor->image_suffix) {
        CudaResult result = load_image(card, compilation->program, NULL, prebuilt->code);
        require(card->device.environment, cuda_check(card, result, "load a kernel"));
    } else {
        Text module = {.arena = &compilation->scratch};
        text_append(&module, prebuilt->code.data, prebuilt->code.size);
        load_module(compilation, &module);
    }
    load_entries(compilation, prebuilt->entries);
}

static aj_status make_program(Compilation compilation, void (*body)(void *), Program **compiled) {
    Card *card = compilation.card;
    Environment *environment = card->device.environment;
    Program *program = heap_allocate(environment, sizeof(Program));
    if (!program)
        return AJ_ERROR_MEMORY;
    program->arena.environment = environment;
    compilation.program = program;
    compilation.scratch.environment = environment;
    aj_status status = compilation.tasks->count ? guard(environment, body, &compilation) : AJ_OK;
    arena_release(&compilation.scratch);
    if (status == AJ_OK)
        *compiled = program;
    else
        cuda_discard(card, program);
    return status;
}

aj_status cuda_compile(Card *card, const Tasks *tasks, Notes *notes, Text *listing,
                       Program **compiled) {
    return make_program((Compilation){card, .tasks = tasks, notes, listing}, build_program,
                        compiled);
}

aj_status cuda_load(Card *card, const Prebuilt *prebuilt, Program **loaded) {
    return make_program((Compilation){card, .tasks = &prebuilt->tasks, .prebuilt = prebuilt},
                        load_prebuilt, loaded);
}

void cuda_discard(Card *card, Program *program) {
    if (!program)
        return;
    if (program->module) {
        card->driver.StreamSynchronize(card->device.stream);
        card->driver.ModuleUnload(program->module);
    }
    arena_release(&program->arena);
    free(program);
}
