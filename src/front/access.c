// Subscripts and attributes.

#include <string.h>

#include "front/builtin.h"

// ---- Arrays

// The array itself, or the first member of an array of structs.
static const Object *first_column(const Object *array) {
    while (array->array.structure) {
        Object **member = array->items.items;
        while (!*member)
            member++;
        array = *member;
    }
    return array;
}

static const Array *array_entry(const Stager *stager, const Object *array) {
    return &stager->kernel->arrays.items[first_column(array)->array.index];
}

static Shape element_shape(const Array *entry) {
    const int64_t *extents = entry->extents + entry->rank - entry->element_rank;
    return (Shape){(int)entry->element_rank, entry->element_rank > 0 ? (int)extents[0] : 1,
                   entry->element_rank > 1 ? (int)extents[1] : 1};
}

uint32_t array_rank(const Stager *stager, const Object *array) {
    const Array *entry = array_entry(stager, array);
    return entry->rank - entry->element_rank;
}

Object *array_shape(Stager *stager, Object *array) {
    Object *shape = new_object(stager, KIND_TUPLE);
    for (uint32_t axis = 0; axis < array_rank(stager, array); axis++) {
        Object *extent = scalar_object(
            stager, ir_extent(&stager->builder, first_column(array)->array.index, axis));
        add_item(stager, shape, array->array.is_field ? untyped(stager, extent) : extent);
    }
    return shape;
}

Object *array_indices(Stager *stager, Object *array) {
    Objects axes = array_shape(stager, array)->items;
    for (uint32_t i = 0; array->array.offsets && i < axes.count; i++) {
        Object *first = integer_object(stager, array->array.offsets[i]);
        Object *stop = apply_binary(stager, OPERATOR_ADD, first, axes.items[i]);
        axes.items[i] = compound_object(stager, KIND_TUPLE, OBJECTS(first, stop));
    }
    return call_with(stager, find_builtin(stager, "aj.ndrange"), axes);
}

// Vectors, tuples and scalars mix in an index, and None or '...' stands for no index.
static void gather_indices(Stager *stager, Object *index, Values *indices) {
    index = concrete(stager, index);
    if (is_sequence(index) || index->kind == KIND_MATRIX) {
        descend(stager);
        for (uint32_t i = 0; i < index->items.count; i++)
            gather_indices(stager, index->items.items[i], indices);
        ascend(stager);
    } else if (index->kind == KIND_SLICE) {
        reject_syntax(stager, "an array cannot be sliced; index one element at a time");
    } else if (is_tile(index)) {
        reject_index(
            stager,
            "a tile cannot be an index; aj.tile.load and aj.tile.store take a box of an array");
    } else if (!is_singleton(index)) {
        if (!is_scalar(index) || type_in(scalar_type(stager, index), FLOATS))
            reject(stager, "an index must be an integer, not %s%s", describe_object(stager, index),
                   is_scalar(index) ? "; convert it with int(...), or divide with '//'" : "");
        bool is_narrow = index->kind == KIND_INTEGER && integer_fits(index->integer, AJ_I32);
        bool is_wide =
            index->kind == KIND_INTEGER && !is_narrow && integer_fits(index->integer, AJ_I64);
        Type type = is_wide ? AJ_I64 : is_narrow ? AJ_I32 : common_type(stager, OBJECTS(index));
        Value value = value_as(stager, index, type == AJ_U1 ? AJ_I32 : type);
        PUSH(stager->arena, indices, value);
    }
}

static Value clamped(Stager *stager, Value index, Value extent) {
    Type given = type_of_value(stager, index), type = type_of_value(stager, extent);
    if (type_width(given) >= 32 && given != AJ_I32)
        type = given == AJ_U64 ? AJ_U64 : AJ_I64;
    Value last = emit_with(stager, OP_SUB, emit_cast(stager, type, extent), 1);
    return emit_with(stager, OP_MAX,
                     emit_binary(stager, OP_MIN, emit_cast(stager, type, index), last), 0);
}

// An index outside the array must not wrap into it, nor into a tile's length of it.
Value shifted_index(Stager *stager, const Object *array, uint32_t axis, Value index) {
    const Array *entry = array_entry(stager, array);
    int64_t offset = array->array.offsets ? array->array.offsets[axis] : 0;
    if (!offset)
        return index;
    Type given = type_of_value(stager, index);
    int64_t extent = entry->extents[axis] == AJ_ANY ? INT32_MAX : entry->extents[axis];
    int64_t most = INT32_MAX - LONGEST_TILE_AXIS;
    bool is_wide = type_width(given) == 64 || entry->large ||
                   (offset < 0 ? -offset > most : offset + extent > most);
    if (offset < 0 && given == (is_wide ? AJ_U64 : AJ_U32))
        index = emit_with(stager, OP_MIN, index, is_wide ? FAR_INDEX : INT32_MAX);
    return emit_with(stager, OP_SUB, emit_cast(stager, is_wide ? AJ_I64 : AJ_I32, index), offset);
}

static Object *array_element(Stager *stager, const Object *array, Values outer, bool clamps) {
    if (array->array.structure) {
        Object *element = new_object(stager, KIND_STRUCT);
        element->type = array->array.structure;
        for (uint32_t i = 0; i < array->items.count; i++) {
            const Object *member = array->items.items[i];
            const DataType *type = element->type->members.items[i].type;
            add_item(stager, element,
                     member ? array_element(stager, member, outer, clamps)
                            : filled_object(stager, type, integer_object(stager, 0)));
        }
        return element;
    }
    Value memory = ir_array(&stager->builder, array->array.index), indices[AJ_MAX_RANK + 2];
    for (uint32_t axis = 0; axis < outer.count; axis++) {
        Value index = shifted_index(stager, array, axis, outer.items[axis]);
        indices[axis] =
            clamps ? clamped(stager, index, ir_extent(&stager->builder, array->array.index, axis))
                   : index;
    }
    Shape shape = element_shape(array_entry(stager, array));
    if (!shape.rank)
        return new_cell(stager, memory, (Values){indices, outer.count, 0});
    Object *element = new_object(stager, KIND_MATRIX);
    element->matrix.shape = checked_shape(stager, shape.rank, shape.rows, shape.columns);
    element->matrix.is_whole = true;
    for (uint32_t i = 0; i < shape_size(shape); i++) {
        indices[outer.count] = ir_integer(&stager->builder, AJ_I32, (int)i / shape.columns);
        indices[outer.count + 1] = ir_integer(&stager->builder, AJ_I32, (int)i % shape.columns);
        add_item(
            stager, element,
            new_cell(stager, memory, (Values){indices, outer.count + (uint32_t)shape.rank, 0}));
    }
    return element;
}

static Object *index_array(Stager *stager, Object *array, Object *index) {
    const Array *entry = array_entry(stager, array);
    uint32_t rank = array_rank(stager, array);
    Values indices = {0};
    gather_indices(stager, index, &indices);
    if (indices.count != rank) {
        int length =
            (int)strcspn(entry->name, array->array.structure && !array->handle ? "." : "#");
        reject_as(stager, AJ_CAUSE_INDEX, "'%.*s' has %u dimension%s but is indexed with %u%s",
                  length, entry->name, rank, rank == 1 ? "" : "s", indices.count,
                  rank ? "" : "; index it with [None]");
    }
    return array_element(stager, array, indices, array->array.clamps);
}

// The array's gradient or its dual, or NULL if no part of it has one.
static Object *array_derivative(Stager *stager, const Object *array, bool dual) {
    Object *derivative = empty_like(stager, array);
    bool exists = false;
    for (uint32_t i = 0; i < array->items.count; i++) {
        const Object *member = array->items.items[i];
        add_item(stager, derivative, member ? array_derivative(stager, member, dual) : NULL);
        exists |= LAST(derivative->items) != NULL;
    }
    if (!array->array.structure) {
        const Array *entry = array_entry(stager, array);
        derivative->array.index = dual ? entry->tangent : entry->gradient;
        exists = derivative->array.index != NO_ARRAY;
    }
    return exists ? derivative : NULL;
}

static Object *shape_attribute(Stager *stager, Shape shape, Type type, const char *name) {
    if (!strcmp(name, "dtype"))
        return type ? numeric_type_object(stager, type, SCALAR_SHAPE) : none_object(stager);
    if (shape.rank && (!strcmp(name, "n") || !strcmp(name, "m")))
        return integer_object(stager, *name == 'n' ? shape.rows : shape.columns);
    return NULL;
}

static bool names_derivative(const Object *subject, const char *name) {
    return subject->kind == KIND_ARRAY && (!strcmp(name, "grad") || !strcmp(name, "dual"));
}

static Object *array_attribute(Stager *stager, Object *array, const char *name) {
    const Array *entry = array_entry(stager, array);
    const DataType *structure = array->array.structure;
    int member = structure ? find_member(structure, name) : -1;
    if (member >= 0 && array->items.items[member])
        return array->items.items[member];
    if (!strcmp(name, "shape"))
        return array_shape(stager, array);
    if (!strcmp(name, "ndim"))
        return integer_object(stager, array_rank(stager, array));

    if (names_derivative(array, name))
        return array_derivative(stager, array, *name == 'd');
    return structure ? NULL : shape_attribute(stager, element_shape(entry), entry->type, name);
}

// ---- Everything else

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
