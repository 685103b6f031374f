// What a device's features allow: the types and atomics that it has, and how it reaches arrays.

#include "codegen/spirv/module.h"

static const char *lack_of(const SpirvDevice *device, Feature first, Feature second) {
    Feature missing = spirv_has(device, first) ? second : first;
    return spirv_has(device, missing) ? NULL : spirv_feature_name(missing);
}

const char *spirv_addresses_lack(const SpirvDevice *device) {
    return lack_of(device, FEATURE_INT64, FEATURE_ADDRESSES);
}

// Adjoin's own code takes an f64 apart as a 64-bit integer.
const char *spirv_arithmetic_lack(const SpirvDevice *device, Type type) {
    switch (type_width(type)) {
    case 8:
        return lack_of(device, FEATURE_INT8, FEATURE_INT8);
    case 16:
        return lack_of(device, FEATURE_INT16, FEATURE_INT16);
    case 64:
        return lack_of(device, type == AJ_F64 ? FEATURE_FLOAT64 : FEATURE_INT64, FEATURE_INT64);
    default:
        return NULL;
    }
}

const char *spirv_storage_lack(const SpirvDevice *device, Type type) {
    if (type_width(type) == 8)
        return lack_of(device, FEATURE_STORAGE8, FEATURE_INT8);
    return type_width(type) == 16 ? lack_of(device, FEATURE_STORAGE16, FEATURE_INT16) : NULL;
}

const char *spirv_add_lack(const SpirvDevice *device, Type type) {
    Feature add = type == AJ_F64 ? FEATURE_F64_ATOMIC_ADD : FEATURE_F32_ATOMIC_ADD;
    return type_in(type, FLOATS) ? lack_of(device, add, add) : NULL;
}

static void add_texel_buffers(const SpirvDevice *device, Target *target) {
    target->most_texels = device->most_texels;
    if (spirv_has(device, FEATURE_TEXEL_LOADS))
        target->texel_loads = device->texel_loads;
    if (spirv_has(device, FEATURE_TEXEL_STORES))
        target->texel_stores = device->texel_stores;
    for (TexelFormat format = NO_FORMAT + 1; format < FORMAT_COUNT; format++)
        if (spirv_format_is_extended(format) && !spirv_has(device, FEATURE_EXTENDED_FORMATS))
            target->texel_stores.formats &= ~FORMAT_BIT(format);
}

static void add_workgroups(const SpirvDevice *device, Target *target) {
    target->workgroups =
        (Workgroups){.most_lanes = device->most_lanes, .common_bytes = device->common_bytes};
    for (Type type = 0; type < (Type)TYPE_COUNT; type++)
        if (type_in(type, NUMBERS) && !spirv_arithmetic_lack(device, type))
            target->workgroups.common_types |= TYPE_BIT(type);
    for (MatrixScope scope = 0; scope < MATRIX_SCOPES; scope++)
        target->matrices[scope] = spirv_matrix_forms(device, scope);
    target->breaks_on_runs = device->breaks_on_runs;
    // SwiftShader and lavapipe can take minutes over 64 elements, if each is written out.
    target->workgroups.most_unrolled = device->is_gpu ? LANE_REGISTERS : 8;
}

Target spirv_target(const SpirvDevice *device) {
    const Types words = TYPE_BIT(AJ_I32) | TYPE_BIT(AJ_U32);
    const Types double_words = TYPE_BIT(AJ_I64) | TYPE_BIT(AJ_U64);
    Target target = {.lanes = device->lanes, .has_slow_memory = device->is_gpu, .types = ALL_TYPES};
    if (spirv_arithmetic_lack(device, AJ_I64))
        target.types &= ~double_words;
    if (spirv_arithmetic_lack(device, AJ_F64))
        target.types &= ~TYPE_BIT(AJ_F64);

    Types integers = words;
    Types exchanged = TYPE_BIT(AJ_F32);
    if (spirv_has(device, FEATURE_INT64_ATOMICS)) {
        integers |= double_words;
        exchanged |= TYPE_BIT(AJ_F64);
    }
    const Op native[] = {OP_ATOMIC_ADD, OP_ATOMIC_MIN, OP_ATOMIC_MAX,     OP_ATOMIC_AND,
                         OP_ATOMIC_OR,  OP_ATOMIC_XOR, OP_ATOMIC_EXCHANGE};
    for (size_t i = 0; i < COUNT_OF(native); i++)
        target.atomics[native[i]] = integers & target.types;
    target.atomics[OP_ATOMIC_EXCHANGE] |= exchanged & target.types;
    target.atomics[OP_ATOMIC_CAS] = target.types & NUMBERS & ~HALVES;
    // An add that needs a swap gets it only after the sum over a subgroup, and so not in lowering.
    target.atomics[OP_ATOMIC_ADD] |= exchanged & target.types;
    if (spirv_has(device, FEATURE_F64_ATOMIC_ADD))
        target.atomics[OP_ATOMIC_ADD] |= TYPE_BIT(AJ_F64) & target.types;
    add_texel_buffers(device, &target);
    add_workgroups(device, &target);
    return target;
}

// ---- Routes

Type spirv_origin_type(const SpirvDevice *device, Route route) {
    return route.windows > 1 && spirv_has(device, FEATURE_INT64) ? AJ_U64 : AJ_U32;
}

bool spirv_must_pool(const SpirvDevice *device, const Task *task, const Route *routes) {
    uint64_t windows = 0;
    for (uint32_t i = 0; i < task->buffers.count; i++)
        windows += ir_is_texel_buffer(task->body, task->buffers.items[i]) ? 0 : routes[i].windows;
    return spirv_addresses_lack(device) && windows > device->most_windows;
}

uint32_t spirv_number_windows(const Task *task, Route *routes, uint32_t pool_windows) {
    uint32_t count = pool_windows;
    for (uint32_t i = 0; i < task->buffers.count; i++) {
        bool is_pooled = pool_windows && !ir_is_texel_buffer(task->body, task->buffers.items[i]);
        routes[i] = is_pooled ? (Route){0, pool_windows} : (Route){count, routes[i].windows};
        count += is_pooled ? 0 : routes[i].windows;
    }
    return count;
}
