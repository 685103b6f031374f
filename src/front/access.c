// Subscripts and attributes.

#include <string.h>

#include "front/builtin.h"

Object *get_item(Stager *stager, Object *subject, Object *index) {
    if (subject->kind == KIND_ARRAY)
        return index_array(stager, subject, index);
    if (subject->kind == KIND_MATRIX)
        return index_matrix(stager, subject, index);
    if (is_tile(subject))
        return index_tile(stager, subject, index);
    if (subject->kind == KIND_FOREIGN)
        return ask_item(stager, subject, index);
    if (is_container(subject) || subject->kind == KIND_STRING || subject->kind == KIND_RANGE)
        return index_container(stager, subject, index);
    if (subject->kind == KIND_STRUCT && index->kind == KIND_STRING)
        return get_attribute(stager, subject, index->text);
    // Annotations.
    const char *path = subject->kind == KIND_BUILTIN ? subject->builtin->path : "";
    Objects parts = compound_object(stager, KIND_TUPLE,
                                    index->kind == KIND_TUPLE ? index->items : OBJECTS(index))
                        ->items;
    for (uint32_t i = 0; i < parts.count; i++)
        if (parts.items[i]->kind == KIND_ELLIPSIS) // which leaves that part open
            parts.items[i] = none_object(stager);
    if (!strcmp(path, "tuple"))
        return compound_object(stager, KIND_TUPLE, parts);
    if (!strcmp(path, "list") || !strcmp(path, "dict"))
        return subject;
    if (!strcmp(path, "aj.types.NDArray"))
        return call_with(stager, subject, parts);
    if (subject->handle)
        return ask_item(stager, subject, index);
    reject(stager, "%s cannot be indexed", describe_object(stager, subject));
}

int find_member(const DataType *type, const char *name) {
    for (uint32_t i = 0; i < type->members.count; i++)
        if (!strcmp(type->members.items[i].name, name))
            return (int)i;
    return -1;
}

Object *shape_attribute(Stager *stager, Shape shape, Type type, const char *name) {
    if (!strcmp(name, "dtype"))
        return type ? numeric_type_object(stager, type, SCALAR_SHAPE) : none_object(stager);
    if (shape.rank && (!strcmp(name, "n") || !strcmp(name, "m")))
        return integer_object(stager, *name == 'n' ? shape.rows : shape.columns);
    return NULL;
}

static Object *class_attribute(const DataType *type, const char *name) {
    const Variable *variable = type->attributes ? find_variable(type->attributes, name) : NULL;
    return variable ? variable->object : NULL;
}

// As in Taichi, `keys`, `items` and `entries` are not methods.
static Object *struct_view(Stager *stager, const Object *subject, const char *name) {
    if (strcmp(name, "keys") != 0 && strcmp(name, "items") != 0 && strcmp(name, "entries") != 0)
        return NULL;
    Object *entries = dict_object(stager);
    for (uint32_t i = 0; i < subject->items.count; i++)
        set_entry(stager, entries, string_object(stager, subject->type->members.items[i].name),
                  subject->items.items[i]);
    return *name == 'e' ? entries
                        : call_with(stager, get_attribute(stager, entries, name), (Objects){0});
}

static Object *struct_attribute(Stager *stager, Object *subject, const char *name) {
    int member = find_member(subject->type, name);
    if (member >= 0)
        return subject->items.items[member];
    Object *found = subject->type->handle ? ask_member(stager, subject, name)
                                          : class_attribute(subject->type, name);
    if (!found)
        return struct_view(stager, subject, name);
    if (subject->type->handle || found->kind != KIND_FUNCTION || found->function->is_static_method)
        return found;
    if (found->function->is_property)
        return call_with(stager, found, OBJECTS(subject));
    return compound_object(stager, KIND_METHOD, OBJECTS(found, subject));
}

static Object *builtin_member(Stager *stager, const char *owner, const char *name) {
    return find_builtin(stager, arena_format(stager->arena, "%s.%s", owner, name));
}

static Object *bound_method(Stager *stager, Object *subject, const char *owner, const char *name) {
    Object *function = builtin_member(stager, owner, name);
    return function ? compound_object(stager, KIND_METHOD, OBJECTS(function, subject)) : NULL;
}

static Object *tile_method(Stager *stager, Object *tile, const char *name) {
    if (strstr(" max min sum transpose ", arena_format(stager->arena, " %s ", name)))
        return bound_method(stager, tile, "aj.tile", name);
    return strcmp(name, "cast") != 0 ? NULL : bound_method(stager, tile, "aj", name);
}

static Object *own_attribute(Stager *stager, Object *subject, const char *name) {
    if (is_numeric(subject)) {
        Object *found =
            shape_attribute(stager, shape_of(subject), scalar_type(stager, subject), name);
        if (found || subject->kind != KIND_MATRIX)
            return found;
        found = swizzle_vector(stager, subject, name);
        return found ? found : bound_method(stager, subject, "aj.Matrix", name);
    }
    switch (subject->kind) {
    case KIND_ARRAY: {
        Object *found = array_attribute(stager, subject, name);
        return found ? found : bound_method(stager, subject, "__array", name);
    }
    case KIND_TILE: {
        Object *found = tile_attribute(stager, subject, name);
        return found ? found : tile_method(stager, subject, name);
    }
    case KIND_STRUCT:
        return struct_attribute(stager, subject, name);
    case KIND_TYPE: {
        if (subject->type->kind == DATA_NUMERIC)
            return shape_attribute(stager, subject->type->shape, subject->type->scalar, name);
        Object *found = class_attribute(subject->type, name);
        return found || subject->type->kind != DATA_STRUCT
                   ? found
                   : bound_method(stager, subject, "__struct", name);
    }
    case KIND_BUILTIN:
        return builtin_member(stager, subject->builtin->path, name);
    case KIND_STRING:
        return bound_method(stager, subject, "str", name);
    case KIND_TUPLE:
        if (subject->type && find_member(subject->type, name) >= 0)
            return subject->items.items[find_member(subject->type, name)];
        return bound_method(stager, subject, "tuple", name);
    case KIND_LIST:
        return bound_method(stager, subject, "list", name);
    case KIND_DICT:
        return bound_method(stager, subject, "dict", name);
    default:
        return NULL;
    }
}

Object *find_attribute(Stager *stager, Object *subject, const char *name) {
    Object *found = own_attribute(stager, subject, name);
    bool has_twin = subject->handle || (stager->transcript && !is_run_time(stager, subject));
    return found || !has_twin || names_derivative(subject, name)
               ? found
               : ask_attribute(stager, subject, name);
}

// Names from Taichi that have no meaning here, each between spaces, and why.
static const struct {
    const char *names, *reason;
} absences[] = {
    {" field ndarray root FieldsBuilder i j k l ij ik jk ijk ijkl axes data_oriented "
     "il jl kl ijl ikl jkl Layout Field ScalarField MatrixField StructField Ndarray SNode ",
     "a kernel file cannot make fields or arrays; take an aj.types.ndarray parameter"},
    {" init reset sync cpu gpu cuda vulkan metal opengl x64 arm64 amdgpu dx11 dx12 gles "
     "ad GUI tools clear_all_gradients set_logging_level ",
     "a kernel file only defines kernels; whoever launches them chooses the device"},
    {" pointer bitmasked dynamic activate deactivate is_active append length rescale_index "
     "deactivate_all_snodes no_activate ",
     "sparse nodes are not supported yet"},
    {" quant BitpackedFields quant_array ", "quantised types are not supported yet"},
    {" Mesh TriMesh TetMesh mesh_local mesh_patch_idx ", "meshes are not supported yet"},
    {" ui ", "GGUI is not supported yet"},
    {" linalg sparse sparse_matrix_builder ", "sparse linear algebra is not supported yet"},
    {" simt global_thread_idx ", "SIMT intrinsics are not supported yet"},
    {" graph ", "graphs are not supported yet"},
    {" Texture texture rw_texture Format ", "textures are not supported yet"},
    {" get_addr ", "addresses are not supported yet"},

    {" argpack ", "argument packs are not supported yet; use a dataclass"},
    {" algorithms ", "it is part of the Python package, and a kernel file cannot call it"},
    {" aot experimental profiler ", "this module of Taichi's is not supported yet"},
};

Object *get_attribute(Stager *stager, Object *subject, const char *name) {
    Object *found = find_attribute(stager, subject, name);
    if (found)
        return found;
    if (names_derivative(subject, name))
        reject_as(stager, AJ_CAUSE_OTHER, "'%s' has no %s in this launch; %s%s",
                  array_entry(stager, subject)->name, *name == 'd' ? "dual" : "gradient",
                  subject->handle ? "make it with " : "pass an array that has one",
                  !subject->handle ? ""
                  : *name == 'd'   ? "needs_dual=True"
                                   : "needs_grad=True");
    const char *word = arena_format(stager->arena, " %s ", name);
    bool is_ours = subject->kind == KIND_TYPE ||
                   (subject->kind == KIND_BUILTIN && !strncmp(subject->builtin->path, "aj", 2));
    for (size_t i = 0; is_ours && i < COUNT_OF(absences); i++)
        if (strstr(absences[i].names, word))
            reject_as(stager, AJ_CAUSE_UNSUPPORTED, "cannot use '%s': %s", name,
                      absences[i].reason);
    reject_as(stager, AJ_CAUSE_OTHER, "%s has no attribute '%s'", describe_object(stager, subject),
              name);
}
