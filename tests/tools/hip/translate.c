// From a code object to the text that it was made from, and from that to code for this machine.

#include <elf.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/os.h"
#include "machine.h"
#include "toolchain/link.h"
#include "toolchain/object.h"

// ---- The code object

// EF_AMDGPU_MACH, and the generation.
static const struct {
    const char *name;
    uint32_t machine, generation;
} chips[] = {{"gfx90a", 0x3f, 9},
             {"gfx942", 0x4c, 9},
             {"gfx950", 0x4f, 9},
             {"gfx1100", 0x41, 11},
             {"gfx1201", 0x4e, 12}};

// The "kernel descriptor" of LLVM's "User Guide for AMDGPU Backend".
typedef struct Descriptor {
    uint32_t shared_bytes, private_bytes, argument_bytes;
    uint8_t others[44];
    uint16_t properties;
} Descriptor;

enum { HAS_WAVE32 = 1 << 10, HAS_DYNAMIC_STACK = 1 << 11, MOST_ARGUMENT_BYTES = 4096 };

static uint32_t generation_of(const Elf64_Ehdr *header, const char *chip) {
    for (size_t i = 0; i < COUNT_OF(chips); i++)
        if (!strncmp(chip, chips[i].name, strlen(chips[i].name)) && header->e_type == ET_DYN &&
            header->e_machine == EM_AMDGPU && (header->e_flags & 0xff) == chips[i].machine)
            return chips[i].generation;
    return 0;
}

static const Descriptor *find_descriptor(const char *image, const char *name) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);
    for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
        const Elf64_Sym *symbols = (const Elf64_Sym *)(image + table->sh_offset);
        for (size_t i = 0; table->sh_type == SHT_DYNSYM && i < table->sh_size / sizeof *symbols;
             i++) {
            const Elf64_Shdr *home = &sections[symbols[i].st_shndx % header->e_shnum];
            if (!strcmp(image + sections[table->sh_link].sh_offset + symbols[i].st_name, name))
                return (const Descriptor *)(image + home->sh_offset +
                                            (symbols[i].st_value - home->sh_addr));
        }
    }
    give_up("the code object does not export %s", name);
}

static void inspect(Arena *arena, const char *image, Kernel *kernel) {
    const Descriptor *descriptor =
        find_descriptor(image, arena_format(arena, "%s.kd", kernel->name));
    if (descriptor->argument_bytes < kernel->argument_bytes ||
        descriptor->argument_bytes > MOST_ARGUMENT_BYTES)
        give_up("%s takes %u bytes of arguments", kernel->name, descriptor->argument_bytes);
    if (descriptor->properties & HAS_DYNAMIC_STACK)
        give_up("LLVM does not know how much stack %s needs", kernel->name);
    kernel->wave = descriptor->properties & HAS_WAVE32 ? 32 : 64;
    kernel->shared_bytes = descriptor->shared_bytes;
    kernel->private_bytes = descriptor->private_bytes;
}

static bool is_code_object(const char *name) { return strstr(name, ".hsaco"); }

static const char *find_text(Arena *arena, const Elf64_Ehdr *header) {
    const char *folder = os_variable("ADJOIN_DUMP");
    size_t size = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
    FileList files = folder ? files_list(arena, folder, is_code_object) : (FileList){0};
    for (uint32_t i = 0; i < files.count; i++) {
        const char *name = files.items[i].name;
        size_t found = 0;
        if (files.items[i].status.size != size)
            continue;
        const char *image =
            os_read_file(arena, arena_format(arena, "%s/%s", folder, name), size, &found);
        if (found == size && !memcmp(image, header, size))
            return os_read_file(
                arena, arena_format(arena, "%s/%.*s.ll", folder, (int)strcspn(name, "."), name),
                SIZE_MAX, &found);
    }
    give_up("the code object is not in the folder that ADJOIN_DUMP names");
}

// ---- The text

// These are no AMDGPU's own, but LLVM might call a library for them.
#define OF_LIBM(name, type, function)                                                              \
    static type name(uint32_t call, type x) { return (void)call, function(x); }
OF_LIBM(floor_f32, float, floorf)
OF_LIBM(floor_f64, double, floor)
OF_LIBM(ceil_f32, float, ceilf)
OF_LIBM(ceil_f64, double, ceil)

static float fma_f32(uint32_t call, float x, float y, float z) { return (void)call, fmaf(x, y, z); }
static double fma_f64(uint32_t call, double x, double y, double z) {
    return (void)call, fma(x, y, z);
}

static void fill(uint32_t call, void *target, uint32_t byte, uint64_t size) {
    (void)call;
    memset(target, (uint8_t)byte, size);
}

static const Model library_models[] = {{"floor.f32", .function = (AnyFunction)floor_f32},
                                       {"floor.f64", .function = (AnyFunction)floor_f64},
                                       {"ceil.f32", .function = (AnyFunction)ceil_f32},
                                       {"ceil.f64", .function = (AnyFunction)ceil_f64},
                                       {"fma.f32", .function = (AnyFunction)fma_f32},
                                       {"fma.f64", .function = (AnyFunction)fma_f64},
                                       {"memset.p5.i64", .function = (AnyFunction)fill},
                                       {0}};

static const Model *find_model(const char *name, size_t length) {
    const Model *tables[] = {wave_models, texel_models, library_models};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const Model *model = tables[i]; model->name; model++)
            if (strlen(model->name) == length && !strncmp(model->name, name, length))
                return model;
    if (!strncmp(name, "amdgcn.", strlen("amdgcn.")))
        give_up("there is no model of llvm.%.*s", (int)length, name);
    return NULL;
}

typedef struct Translation {
    Arena arena;
    const char *image, *chip;
    const char *at;
    Text text;
    uint32_t calls;
    VECTOR(Kernel) kernels;
    Module *module;
} Translation;

static bool take(Translation *translation, const char *start) {
    bool is_next = *translation->at == *start && !strncmp(translation->at, start, strlen(start));
    translation->at += is_next ? strlen(start) : 0;
    return is_next;
}

static void skip_past(Translation *translation, char end) {
    translation->at = strchr(translation->at, end) + 1;
}

static void translate_call(Translation *translation) {
    size_t length = strcspn(translation->at, "(");
    const Model *model = find_model(translation->at, length);
    if (!model) {
        text_add(&translation->text, "@llvm.");
        return;
    }
    skip_past(translation, '(');
    text_format(&translation->text, "inttoptr (i64 %zu to ptr)(i32 %u%s", (size_t)model->function,
                translation->calls++, *translation->at == ')' ? "" : ", ");
    if (!strcmp(model->name, "amdgcn.implicitarg.ptr"))
        LAST(translation->kernels).needs_waves = true;
    if (model->converses)
        LAST(translation->kernels).converses = true;
}

static void start_kernel(Translation *translation) {
    const char *name = strchr(translation->at, '@') + 1;
    const char *words = strstr(name, "byref([") + strlen("byref([");
    Kernel kernel = {.argument_bytes = (uint32_t)(strtoul(words, NULL, 10) * sizeof(uint64_t))};
    memcpy(kernel.name, name, MIN(strcspn(name, "("), sizeof(kernel.name) - 1));
    PUSH(&translation->arena, &translation->kernels, kernel);
}

static bool is_dropped(Translation *translation) {
    const char *line = translation->at;
    if (take(translation, "declare ")) {
        const char *name = strchr(line, '@') + strlen("@llvm.");
        translation->at = line;
        return find_model(name, strcspn(name, "("));
    }
    return take(translation, "target triple") || take(translation, "attributes #0") ||
           take(translation, "@totals =") || take(translation, "@common.");
}

// A kernel has totals or common arrays, and never both.
static bool take_shared(Translation *translation) {
    if (!take(translation, "@common.task"))
        return take(translation, "@totals");
    translation->at += strspn(translation->at, "0123456789");
    return true;
}

// All memory is the host's, so address spaces go.
static void translate_line(Translation *translation) {
    const char *operation = translation->at + strcspn(translation->at, "=\n");
    if (!strncmp(operation, "= atomicrmw ", strlen("= atomicrmw ")))
        text_format(&translation->text, "  call void inttoptr (i64 %zu to ptr)(i32 %u)\n",
                    (size_t)before_atomic, translation->calls++);
    for (char last = 0; last != '\n';) {
        if (take(translation, ", addrspace(") || take(translation, " addrspace("))
            skip_past(translation, ')');
        else if (take(translation, "protected amdgpu_kernel "))
            start_kernel(translation);
        else if (take_shared(translation))
            text_format(&translation->text, "inttoptr (i64 %zu to ptr)", (size_t)shared_memory);
        else if (take(translation, "@llvm."))
            translate_call(translation);
        else
            text_append(&translation->text, &(char){last = *translation->at++}, 1);
    }
}

static Bytes compile_for_host(Translation *translation) {
    const char *reason = NULL;
    const Llvm *llvm = llvm_open(&reason);
    if (!llvm)
        give_up("%s", reason);
    // Without optimisation, which is most of the time taken.
    LlvmMachine *machine = llvm->CreateTargetMachine(llvm->target, llvm->triple, "", "", 0,
                                                     LLVM_RELOCATION_PIC, LLVM_CODE_MODEL_SMALL);
    Bytes object = compile_object(llvm, machine, &translation->text, NULL);
    llvm->DisposeTargetMachine(machine);
    const char **names = NEW_ARRAY(&translation->arena, const char *, translation->kernels.count);
    for (uint32_t i = 0; i < translation->kernels.count; i++)
        names[i] = translation->kernels.items[i].name;
    return link_image(&translation->arena, object, names, translation->kernels.count);
}

static void translate(void *data) {
    Translation *translation = data;
    Arena *arena = &translation->arena;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)translation->image;
    translation->at = find_text(arena, header);
    text_add(&translation->text, "attributes #0 = { nounwind }\n");
    while (*translation->at) {
        if (is_dropped(translation))
            skip_past(translation, '\n');
        else
            translate_line(translation);
    }
    Bytes code = compile_for_host(translation);
    uint32_t count = translation->kernels.count;
    Module *module = heap_allocate(arena->environment, sizeof(Module) + count * sizeof(Kernel));
    void *start = os_map_code(arena->environment, code.data, code.size);
    if (!module || !start)
        give_up("%s", environment_error(arena->environment));
    *module = (Module){start, code.size, count};
    for (uint32_t i = 0; i < count; i++) {
        Kernel *kernel = &module->kernels[i];
        *kernel = translation->kernels.items[i];
        // NOLINTNEXTLINE(performance-no-int-to-ptr): C has no other way from data to a function.
        kernel->code = (KernelCode *)((uintptr_t)start + ((const uint64_t *)start)[i]);
        kernel->generation = generation_of(header, translation->chip);
        inspect(arena, translation->image, kernel);
    }
    translation->module = module;
}

Module *load_module(const void *image, const char *chip) {
    if (!generation_of(image, chip))
        return NULL;
    Environment environment = {0};
    Translation translation = {.arena.environment = &environment, .image = image, .chip = chip};
    translation.text.arena = &translation.arena;
    if (guard(&environment, translate, &translation) != AJ_OK)
        give_up("%s", environment_error(&environment));
    arena_release(&translation.arena);
    environment_release(&environment);
    return translation.module;
}

void unload_module(Module *module) {
    os_unmap_code(module->code, module->code_size);
    free(module);
}
