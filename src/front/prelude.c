// The names that Adjoin supplies: the builtins in C, and the prelude in the kernel language.
//
// A builtin is found by its dotted name. A name that C does not have is sought in the prelude files
// that belong under its module, each of which is run at its first use.

#include <string.h>

#include "front/builtin.h"
#include "front/prelude_files.h"

typedef enum PreludeFile {
    FILE_BUILTINS,
    FILE_DECOMPOSE,
    FILE_MATRIX,
    FILE_MATH,
    FILE_ELEMENTARY,
    FILE_COUNT
} PreludeFile;

#define SOURCE(name)                                                                               \
    { "<adjoin>/" #name ".py", (const char *)name##_py, sizeof name##_py - 1, .is_prelude = true }

static const struct {
    const char *module;
    Source source;
} files[FILE_COUNT] = {
    {"aj", SOURCE(builtins)},  {"aj", SOURCE(decompose)},  {"aj.Matrix", SOURCE(matrix)},
    {"aj.math", SOURCE(math)}, {NULL, SOURCE(elementary)},
};

// A name that the first module lacks is sought in the second.
static const char *const fallbacks[][2] = {
    {"aj.math", "aj"},
    {"aj.Vector", "aj.Matrix"},
    {"aj.types", "aj"},
};

static const char *const long_type_names[TYPE_COUNT] = {
    NULL,     "uint1",  "int8",   "int16",   "int32",    "int64",   "uint8",
    "uint16", "uint32", "uint64", "float16", "bfloat16", "float32", "float64",
};

struct Prelude {
    Arena *arena;
    Defaults defaults;
    FileHost *host;
    Map builtins;
    VECTOR(const char *) paths;
    const Frame *globals[FILE_COUNT];
};

static Object *add_builtin(Prelude *prelude, const char *path, Kind kind) {
    Object *object = NEW(prelude->arena, Object);
    object->kind = kind;
    map_insert(prelude->arena, &prelude->builtins, path, strlen(path))->pointer = object;
    PUSH(prelude->arena, &prelude->paths, path);
    return object;
}

Prelude *prelude_create(Arena *arena, Defaults defaults) {
    const Builtin *const tables[] = {python_builtins, method_builtins, kernel_builtins,
                                     type_builtins, tile_builtins};
    Prelude *prelude = NEW(arena, Prelude);
    prelude->arena = arena;
    prelude->defaults = defaults;
    prelude->host = file_host_create(arena);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const Builtin *builtin = tables[i]; builtin->path; builtin++)
            add_builtin(prelude, builtin->path, KIND_BUILTIN)->builtin = builtin;
    add_builtin(prelude, "Ellipsis", KIND_ELLIPSIS);
    for (Type scalar = AJ_U1; scalar <= AJ_F64; scalar++) {
        DataType *type = NEW(arena, DataType);
        *type = (DataType){.kind = DATA_NUMERIC, .scalar = scalar, .shape = SCALAR_SHAPE};
        const char *names[] = {type_name(scalar), long_type_names[scalar]};
        for (size_t i = 0; i < COUNT_OF(names); i++)
            add_builtin(prelude, arena_format(arena, "aj.%s", names[i]), KIND_TYPE)->type = type;
    }
    return prelude;
}

void prelude_equip(Prelude *prelude, Stager *stager) {
    stager->prelude = prelude;
    stager->defaults = prelude->defaults;
    stager->host = &prelude->host->host;
}

bool is_python_builtin(const Builtin *builtin) { return strncmp(builtin->path, "aj", 2) != 0; }

// NULL while the file's own top level is running.
static const Frame *prelude_globals(Stager *stager, PreludeFile file) {
    Prelude *prelude = stager->prelude;
    if (!prelude->globals[file] && !(stager->loading & 1U << file)) {
        Stager *loader = stager_create(prelude->arena, prelude, NULL);
        loader->loading = stager->loading | 1U << file;
        prelude->globals[file] = run_file(loader, &files[file].source);
    }
    return prelude->globals[file];
}

static Object *find_global(Stager *stager, PreludeFile file, const char *name) {
    const Frame *globals = prelude_globals(stager, file);
    const Variable *variable = globals ? find_variable(globals, name) : NULL;
    return variable ? variable->object : NULL;
}

static bool is_public(const char *name) { return *name != '_' && strcmp(name, "aj") != 0; }

static bool is_under(const char *path, const char *module) {
    size_t length = module ? strlen(module) : 0;
    return length && !strncmp(path, module, length) && path[length] == '.' &&
           !strchr(path + length + 1, '.');
}

Object *find_builtin(Stager *stager, const char *path) {
    const Word *word = map_find(&stager->prelude->builtins, path, strlen(path));
    const char *dot = strrchr(path, '.');
    if (word || !dot || !is_public(dot + 1))
        return word ? word->pointer : NULL;
    Object *found = NULL;
    for (PreludeFile file = 0; !found && file < FILE_COUNT; file++)
        if (is_under(path, files[file].module))
            found = find_global(stager, file, dot + 1);
    for (size_t i = 0; !found && i < COUNT_OF(fallbacks); i++)
        if (is_under(path, fallbacks[i][0]))
            found = find_builtin(stager, arena_format(stager->arena, "%s%s", fallbacks[i][1], dot));
    return found;
}

Objects builtin_names(Stager *stager, const char *path) {
    // What `aj.math` takes from `aj`, and so exports.
    static const char *const shared[] = {"sin",  "cos",   "tan",  "asin", "acos", "atan2",
                                         "tanh", "exp",   "log",  "pow",  "min",  "max",
                                         "sqrt", "floor", "ceil", "round"};
    Object *names = new_object(stager, KIND_LIST);
    for (size_t i = 0; !strcmp(path, "aj.math") && i < COUNT_OF(shared); i++)
        add_item(stager, names, string_object(stager, shared[i]));
    for (uint32_t i = 0; i < stager->prelude->paths.count; i++)
        if (is_under(stager->prelude->paths.items[i], path))
            add_item(stager, names,
                     string_object(stager, stager->prelude->paths.items[i] + strlen(path) + 1));
    for (PreludeFile file = 0; file < FILE_COUNT; file++) {
        if (!files[file].module || strcmp(files[file].module, path) != 0)
            continue;
        const Frame *globals = prelude_globals(stager, file);
        for (uint32_t i = 0; globals && i < globals->variables.count; i++)
            if (is_public(globals->variables.items[i]->name))
                add_item(stager, names, string_object(stager, globals->variables.items[i]->name));
    }
    return names->items;
}

static Object *call_global(Stager *stager, PreludeFile file, const char *name, Objects arguments) {
    Object *function = find_global(stager, file, name);
    if (!function)
        fail(stager->arena->environment, AJ_ERROR_INTERNAL, here(stager), "the prelude lacks %s",
             name);
    return call_with(stager, function, arguments);
}

Object *call_helper(Stager *stager, const char *name, Objects arguments) {
    return call_global(stager, FILE_BUILTINS, name, arguments);
}

Function *stage_elementary(Arena *arena, Prelude *prelude, Op op, Type type) {
    const char *name = arena_format(arena, "%s_%s", op_table[op].name, type_name(type));
    Stager *stager = stager_create(arena, prelude, kernel_create(arena, name));
    stager->frame = new_frame(stager, &files[FILE_ELEMENTARY].source, NULL, NULL);
    stager->nesting.is_serial = true;
    stager->defaults = USUAL_DEFAULTS;
    Object *operands = new_object(stager, KIND_TUPLE);
    for (int i = 0; i < (op_table[op].form == FORM_BINARY ? 2 : 1); i++)
        add_item(stager, operands, scalar_object(stager, ir_argument(&stager->builder, type)));
    Object *result = call_global(stager, FILE_ELEMENTARY, name, operands->items);
    ir_return(&stager->builder, VALUES(in_reach(stager, value_as(stager, result, type))));
    return stager_finish(stager);
}
