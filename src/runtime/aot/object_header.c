// An object's header: first what the user reads, and then the driver and the definitions. The
// user's names stand only in the declarations.

#include <inttypes.h>
#include <string.h>

#include "device/cpu/machine.h"
#include "runtime/aot/c_text.h"
#include "runtime/aot/driver_files.h"
#include "runtime/aot/object.h"
#include "runtime/messages.h"

// A parameter of the C functions.
typedef struct Formal {
    const char *name;
    const char *types[2]; // in each pass, with the space or star; NULL if the pass lacks it
    const char *suffix;   // follows the name
    const char *remark;   // if it begins a line
    const char *setter;   // a statement that passes it on from `aj_POSITION`
} Formal;

typedef struct Author {
    const Object *object;
    const Kernel *kernel;
    Arena *arena;
    const char *prefix; // of the driver's names
    VECTOR(Formal) formals;
    Map taken;
    const char *seed; // the expression
    Text *text;
} Author;

static const char *const passes[] = {"forward", "gradient"};

static const char *const c_types[TYPE_COUNT] = {
    [AJ_U1] = "bool",      [AJ_I8] = "int8_t",    [AJ_I16] = "int16_t",   [AJ_I32] = "int32_t",
    [AJ_I64] = "int64_t",  [AJ_U8] = "uint8_t",   [AJ_U16] = "uint16_t",  [AJ_U32] = "uint32_t",
    [AJ_U64] = "uint64_t", [AJ_F16] = "uint16_t", [AJ_BF16] = "uint16_t", [AJ_F32] = "float",
    [AJ_F64] = "double"};

// ---- Parameters

// What a comment calls one of the user's names.
static const char *shown(const Author *author, const char *name) {
    const char *quoted = c_string(author->arena, name);
    return strchr(quoted, '\\') ? quoted : name;
}

// Of a parameter that has this name in the kernel, and that one in C.
static Text begin_remark(const Author *author, const char *name, const char *in_c,
                         const char *type) {
    Text remark = {.arena = author->arena};
    if (strcmp(name, in_c) != 0)
        text_format(&remark, "%s: ", shown(author, name));
    text_add(&remark, type);
    return remark;
}

static const char *name_in_c(Author *author, const char *name) {
    bool is_result =
        !strncmp(name, "return", strlen("return")) && strchr(".", name[strlen("return")]);
    return c_parameter(author->arena, &author->taken,
                       is_result ? arena_format(author->arena, "result%s", name + strlen("return"))
                                 : name);
}

static Formal *add_formal(Author *author, const char *name, const char *type) {
    type = arena_format(author->arena, "%s ", type);
    PUSH(author->arena, &author->formals, (Formal){name, {type, type}, .suffix = ""});
    return &LAST(author->formals);
}

static const char *newest(const Author *author) {
    return arena_format(author->arena, "aj_%u", author->formals.count - 1);
}

static void add_numbers(Author *author, const char *name, const aj_parameter *parameter,
                        uint32_t first) {
    Arena *arena = author->arena;
    const char *type = c_types[parameter->type];
    Text remark = begin_remark(author, parameter->name, name, type_name(parameter->type));
    size_t count = count_parts(parameter);
    for (int axis = 0; axis < parameter->element_rank; axis++)
        text_format(&remark, "[%" PRId64 "]", parameter->element_shape[axis]);
    Formal *formal = add_formal(
        author, name, parameter->element_rank ? arena_format(arena, "const %s", type) : type);
    formal->suffix = parameter->element_rank ? arena_format(arena, "[%zu]", count) : "";
    formal->remark = remark.data;
    formal->setter = arena_format(arena, "%sset_numbers(numbers + %u, %s%s, %zu, sizeof(%s))",
                                  author->prefix, author->object->first_scalar + first,
                                  parameter->element_rank ? "" : "&", newest(author), count, type);
}

// A number that has a derivative is an array inside, and still goes by value.
static void add_pointer(Author *author, const char *name, uint32_t index, bool by_value) {
    Arena *arena = author->arena;
    const Array *array = &author->kernel->arrays.items[index];
    const Seat *seat = &author->object->seats[index];
    const char *type = c_types[array->format ? format_table[array->format].raw : array->type];
    Formal *formal = add_formal(author, name, type);
    for (size_t pass = 0; !by_value && pass < COUNT_OF(passes); pass++)
        formal->types[pass] =
            arena_format(arena, "%s%s *", seat->is_written[pass] ? "" : "const ", type);
    formal->types[0] = seat->is_forward ? formal->types[0] : NULL;
    formal->setter = arena_format(arena, "buffers[%u].data = (char *)%s%s", seat->buffer,
                                  by_value ? "&" : "", newest(author));
}

static void add_array(Author *author, const char *name, const aj_parameter *parameter,
                      uint32_t index) {
    Arena *arena = author->arena;
    const Array *arrays = author->kernel->arrays.items, *array = &arrays[index];
    uint32_t first = author->formals.count;
    add_pointer(author, name, index, parameter->kind == AJ_PARAMETER_VALUE && !array->rank);
    const uint32_t derivatives[] = {array->gradient, array->tangent,
                                    array->gradient == NO_ARRAY ? NO_ARRAY
                                                                : arrays[array->gradient].tangent};
    for (size_t i = 0; i < COUNT_OF(derivatives); i++)
        if (derivatives[i] != NO_ARRAY)
            add_pointer(author, name_in_c(author, arrays[derivatives[i]].name), derivatives[i],
                        false);

    Text remark =
        begin_remark(author, array->name, name,
                     array->format ? format_table[array->format].name : type_name(array->type));
    for (uint32_t axis = 0; axis < array->rank - format_is_packed(array->format); axis++) {
        if (array->extents[axis] != AJ_ANY) {
            text_format(&remark, "[%" PRId64 "]", array->extents[axis]);
            continue;
        }
        const char *extent =
            name_in_c(author, arena_format(arena, "%s.shape%u", array->name, axis));
        Formal *formal = add_formal(author, extent, "int64_t");
        formal->setter = arena_format(arena, "numbers[%u] = (uint64_t)%s",
                                      author->object->seats[index].extents + axis, newest(author));
        text_format(&remark, "[%s]", extent);
    }
    author->formals.items[first].remark = remark.data;
}

// The kernel's own names are claimed first, so that they are the last to change.
static void list_formals(Author *author) {
    const Variant *variant = author->object->variant;
    const Signature *signature = variant->owner->signature;
    const char **names = NEW_ARRAY(author->arena, const char *, signature->parameters.count);
    for (uint32_t i = 0; i < signature->parameters.count; i++)
        names[i] = name_in_c(author, signature->parameters.items[i].description.name);
    Formal *call = add_formal(author, name_in_c(author, "call"), "");
    call->types[0] = call->types[1] = "aj_call *";
    call->remark = "may be null";
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        const aj_parameter *parameter = &signature->parameters.items[i].description;
        if (variant->bindings[i].kind != BINDING_CONSTANT)
            (variant->bindings[i].kind == BINDING_ARRAY ? add_array : add_numbers)(
                author, names[i], parameter, variant->bindings[i].index);
    }
    author->seed = "0";
    if (!variant->executables[FORWARD].drawing && !variant->executables[BARE_GRADIENT].drawing)
        return;
    add_formal(author, name_in_c(author, "seed"), "uint64_t")->remark =
        "the same seed draws the same random numbers";
    author->seed = newest(author);
}

// ---- What the user reads

static void write_templates(const Author *author) {
    const Variant *variant = author->object->variant;
    const Signature *signature = variant->owner->signature;
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        Binding binding = variant->bindings[i];
        if (binding.kind != BINDING_CONSTANT)
            continue;
        text_format(author->text, "// The template %s is ",
                    shown(author, signature->parameters.items[i].description.name));
        format_value(author->text, binding.type, binding.bits,
                     binding.type == AJ_F64 ? ".17g" : NULL);
        text_add(author->text, ".\n");
    }
}

static void write_hazards(const Author *author) {
    HazardList hazards = author->object->variant->hazards.list;
    Map seen = {0};
    for (uint32_t i = 0; i < hazards.count; i++) {
        const Hazard *hazard = &hazards.items[i];
        const char *line = arena_format(
            author->arena, "// It is WRONG if line %u overwrote a value of %s that it needs.\n",
            hazard->write_line, shown(author, hazard->name));
        if (!map_insert(author->arena, &seen, line, strlen(line))->number++)
            text_add(author->text, line);
    }
}

// Each of the kernel's parameters has a line, with its derivatives and its extents.
static void write_declaration(const Author *author, size_t pass) {
    enum { REMARK_COLUMN = 56 };
    Text *text = author->text;
    text_format(text, "static inline aj_call_status %s_%s(\n", author->object->name, passes[pass]);
    const Formal *end = author->formals.items + author->formals.count;
    for (const Formal *first = author->formals.items, *formal = first; first < end;
         first = formal) {
        size_t start = text->length;
        for (; formal < end && (formal == first || !formal->remark); formal++)
            if (formal->types[pass])
                text_format(text, "%s%s%s%s", formal == first ? "    " : ", ", formal->types[pass],
                            formal->name, formal->suffix);
        text_add(text, formal < end ? "," : ");");
        text_format(text, "%*s// %s\n", MAX(REMARK_COLUMN - (int)(text->length - start), 1), "",
                    first->remark);
    }
}

// Without the lines by which the driver's files include one another, and with its names changed.
static void write_driver_file(const Author *author, const unsigned char *file) {
    Text *text = author->text;
    for (const char *at = (const char *)file; *at;) {
        if (!strncmp(at, "#pragma once", strlen("#pragma once")) ||
            !strncmp(at, "#include \"", strlen("#include \""))) {
            at += strcspn(at, "\n");
            at += strspn(at, "\n");
        } else if (!strncmp(at, "ajd_", 4) || !strncmp(at, "AJD_", 4)) {
            text_format(text, "%.2s%s", at, author->prefix + 2);
            at += 4;
        } else {
            text_append(text, at++, 1);
        }
    }
    text_add(text, "\n");
}

static void write_interface(const Author *author) {
    const Object *object = author->object;
    write_driver_file(author, call_h);
    text_format(
        author->text,
        "// Runs the kernel. Bounds and assertions are %schecked.\n"
        "// Arrays are row-major with no gaps, and one that is written may overlap no other.\n",
        object->checks ? "" : "not ");
    write_templates(author);
    write_declaration(author, 0);
    if (!object->has_gradient)
        return;
    text_format(
        author->text,
        "\n// Follows %s_forward, with the same arguments, on memory as that left it. It adds to\n"
        "// the gradients of what the kernel read, zeroes those of what it assigned, and changes "
        "no value.\n",
        object->name);
    write_hazards(author);
    write_declaration(author, 1);
}

// ---- The rest

static void write_definition(const Author *author, size_t pass) {
    const Object *object = author->object;
    Text *text = author->text, setters = {.arena = author->arena};
    text_format(text, "\nstatic inline aj_call_status %s_%s(", object->name, passes[pass]);
    for (uint32_t i = 0; i < author->formals.count; i++) {
        const Formal *formal = &author->formals.items[i];
        if (!formal->types[pass])
            continue;
        text_format(text, "%s%saj_%u%s",
                    i % 4 ? ", "
                    : i   ? ",\n    "
                          : "\n    ",
                    formal->types[pass], i, formal->suffix);
        if (formal->setter)
            text_format(&setters, "    %s;\n", formal->setter);
    }
    text_format(
        text,
        ") {\n    uint64_t numbers[%u] = {0};\n    %sbuffer buffers[%u] = {{NULL, 0, NULL}};\n%s"
        "    return %s_run(aj_0, %zu, numbers, buffers, %s);\n}\n",
        object->number_count, author->prefix, object->buffer_count, text_string(&setters),
        object->symbol, pass, author->seed);
}

static void write_implementation(const Author *author, const Bytes *files, size_t count) {
    const Object *object = author->object;
    const char *prefix = author->prefix, *test = test_for_set(object->set);
    Text *text = author->text;
    text_format(text,
                "\n// ---- The rest is the implementation, and may differ in any release.\n\n"
                "#if __INCLUDE_LEVEL__\n#pragma GCC system_header\n#endif\n\n"
                "#ifndef __%s__\n#error \"this object has %s code, which is for another "
                "processor\"\n#endif\n\n"
                "#ifndef %sdriver\n#define %sdriver\n\n",
                object->set->is_x86 ? "x86_64" : "aarch64", object->set->title, prefix, prefix);
    for (size_t i = 0; i < count; i++)
        write_driver_file(author, files[i].data);
    text_format(text,
                "#endif\n\nextern %sfunction *const %s[];\n\n"
                "static inline aj_call_status %s_run(\n"
                "    aj_call *call, bool is_gradient, uint64_t *numbers, %sbuffer *buffers, "
                "uint64_t seed) {\n",
                prefix, object->symbol, object->symbol, prefix);
    write_object_tables(text, object, prefix);
    text_format(
        text,
        "%s    bool can_run = %s;\n"
        "    return %srun_pass(call, &kernel, is_gradient, can_run, numbers, buffers, seed);\n}\n",
        test ? "    __builtin_cpu_init();\n" : "", test ? test : "true", prefix);
    for (size_t pass = 0; pass <= object->has_gradient; pass++)
        write_definition(author, pass);
}

Text write_object_header(const Object *object) {
    static const Bytes files[] = {{tables_h, sizeof tables_h},
                                  {reports_h, sizeof reports_h},
                                  {sums_h, sizeof sums_h},
                                  {workers_h, sizeof workers_h},
                                  {passes_h, sizeof passes_h}};
    Arena *arena = object->arena;
    Text body = {.arena = arena}, text = {.arena = arena};
    Author author = {
        object, object->variant->kernel, arena,
        arena_format(arena, "aj%.6s_", spell_digest(arena, digest_parts(files, COUNT_OF(files)))),
        .text = &body};
    list_formals(&author);
    write_interface(&author);
    write_implementation(&author, files, COUNT_OF(files));

    const char *guard = spell_digest(arena, digest_bytes((Bytes){body.data, body.length}));
    const Signature *signature = object->variant->owner->signature;
    text_format(&text,
                "// Generated by adjoin " AJ_VERSION ", from the kernel %s(), for %s.\n"
                "// Link the object file that came with it, and -pthread.\n\n"
                "#ifndef ADJOIN_OBJECT_%.16s\n#define ADJOIN_OBJECT_%.16s\n\n%s\n#endif\n",
                shown(&author, signature->name), object->set->title, guard, guard, body.data);
    return text;
}
