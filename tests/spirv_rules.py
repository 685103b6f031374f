"""Rules that spirv-val does not enforce, and that a strict driver relies on.

They follow the SPIR-V specification and Vulkan's appendix on its SPIR-V environment, and know
nothing of Adjoin's emitter. Each access is traced back to its *memory*: a descriptor's binding, or
the loaded address that a physical pointer is an offset from. Its *view* is its type there,
and a vector of that type is another view.
"""

import array
from collections import defaultdict
from dataclasses import dataclass

# fmt: off
EXTENSION, EXECUTION_MODE, CAPABILITY = 10, 16, 17
BOOL, INT, FLOAT, VECTOR, IMAGE, RUNTIME_ARRAY, POINTER = 20, 21, 22, 23, 25, 29, 32
CONSTANT, FUNCTION, VARIABLE, LOAD, STORE, DECORATE = 43, 54, 59, 61, 62, 71
CHAINS, POINTER_CHAINS = (65, 66), (67, 70)
COPY, TO_POINTER, BITCAST, ADD, SUBTRACT, SELECT = 83, 120, 124, 128, 130, 169
IMAGE_FETCH, IMAGE_READ, IMAGE_WRITE = 95, 98, 99
ATOMIC_LOAD, ATOMIC_STORE, ATOMIC_SWAP, ATOMIC_FLOAT_ADD = 227, 228, 230, 6035
ATOMICS = {*range(227, 243), 5614, 5615, ATOMIC_FLOAT_ADD}
MATRIX, MATRIX_LOAD, MATRIX_STORE, MATRIX_PRODUCT = range(4456, 4460)
STORED_OPERAND = {STORE: 2, IMAGE_WRITE: 3, ATOMIC_STORE: 4}
CONVERSIONS, SUBGROUP_OPS = range(109, 125), range(333, 367)
NO_RESULT = {0, *range(2, 7), 8, 10, *range(14, 18), 39, 56, 62, 63, 71, 72, 99, 224, 225, 228,
             246, 247, *range(249, 256), *range(330, 333), MATRIX_STORE}
UNTYPED = {7, 11, *range(19, 39), 248, MATRIX}
ARRAY_STRIDE, ALIASED, BINDING, SET, ALIASED_POINTER = 6, 20, 33, 34, 5356
UNIFORM, WORKGROUP, PUSH_CONSTANT, STORAGE_BUFFER, PHYSICAL = 2, 4, 9, 12, 5349
LOCAL_SIZE, WORKGROUP_SCOPE = 17, 2

# Each capability's name, the extension that brought it, and what Vulkan requires for it.
CAPABILITIES = {
    1: ("Shader", None, None),
    9: ("Float16", None, "shaderFloat16"),
    10: ("Float64", None, "shaderFloat64"),
    11: ("Int64", None, "shaderInt64"),
    12: ("Int64Atomics", None, "shaderBufferInt64Atomics"),
    22: ("Int16", None, "shaderInt16"),
    30: ("StorageBufferArrayDynamicIndexing", None, "shaderStorageBufferArrayDynamicIndexing"),
    39: ("Int8", None, "shaderInt8"),
    46: ("SampledBuffer", None, None),
    47: ("ImageBuffer", None, None),
    49: ("StorageImageExtendedFormats", None, None),
    55: ("StorageImageReadWithoutFormat", None, "shaderStorageImageReadWithoutFormat"),
    56: ("StorageImageWriteWithoutFormat", None, "shaderStorageImageWriteWithoutFormat"),
    61: ("GroupNonUniform", None, "subgroupBasic"),
    63: ("GroupNonUniformArithmetic", None, "subgroupArithmetic"),
    64: ("GroupNonUniformBallot", None, "subgroupBallot"),
    65: ("GroupNonUniformShuffle", None, "subgroupShuffle"),
    4433: ("StorageBuffer16BitAccess", "SPV_KHR_16bit_storage", "storageBuffer16BitAccess"),
    4448: ("StorageBuffer8BitAccess", "SPV_KHR_8bit_storage", "storageBuffer8BitAccess"),
    4464: ("DenormPreserve", "SPV_KHR_float_controls", None),
    4466: ("SignedZeroInfNanPreserve", "SPV_KHR_float_controls", None),
    4467: ("RoundingModeRTE", "SPV_KHR_float_controls", None),
    5116: ("BFloat16TypeKHR", "SPV_KHR_bfloat16", "shaderBFloat16Type"),
    5118: ("BFloat16CooperativeMatrixKHR", "SPV_KHR_bfloat16", "shaderBFloat16CooperativeMatrix"),
    5301: ("ShaderNonUniform", "SPV_EXT_descriptor_indexing", None),
    5308: ("StorageBufferArrayNonUniformIndexing", "SPV_EXT_descriptor_indexing", "shaderStorageBufferArrayNonUniformIndexing"),  # noqa: E501
    5345: ("VulkanMemoryModel", "SPV_KHR_vulkan_memory_model", "vulkanMemoryModel"),
    5347: ("PhysicalStorageBufferAddresses", "SPV_KHR_physical_storage_buffer", "bufferDeviceAddress"),  # noqa: E501
    6022: ("CooperativeMatrixKHR", "SPV_KHR_cooperative_matrix", "cooperativeMatrix"),
    6033: ("AtomicFloat32AddEXT", "SPV_EXT_shader_atomic_float_add", "shaderBufferFloat32AtomicAdd"),  # noqa: E501
    6034: ("AtomicFloat64AddEXT", "SPV_EXT_shader_atomic_float_add", "shaderBufferFloat64AtomicAdd"),  # noqa: E501
}
# These execution modes each need a property, whose name ends with the width.
FLOAT_MODES = {4459: "DenormPreserve", 4461: "SignedZeroInfNanPreserve", 4462: "RoundingModeRTE"}
# fmt: on

FEATURES = {feature for _, _, feature in CAPABILITIES.values() if feature}
NATIVE_VIEWS = {"int8", "int16", "int32", "int64", "float16", "float32", "float64", "texel"}


@dataclass(frozen=True)
class Access:
    op: int
    view: str
    width: int
    length: int  # of the vector, or 1
    declaration: int  # the variable that it goes through, or 0
    is_aliased: bool
    stored: int  # the id of what it stores or combines, or 0

    @property
    def writes(self):
        return self.op not in (LOAD, ATOMIC_LOAD, IMAGE_FETCH, IMAGE_READ)


class Module:
    """An instruction is (op, operand...); `tasks` has each function's accesses by memory."""

    def __init__(self, code):
        words = array.array("I", code).tolist()
        self.instructions, self.definitions = [], {}
        self.decorations = defaultdict(dict)
        self.tasks, self.held = [], {}
        at = 5
        while at < len(words):
            end = at + max(words[at] >> 16, 1)
            self.read((words[at] & 0xFFFF, *words[at + 1 : end]))
            at = end
        self.capabilities = {number for _, number in self.all(CAPABILITY)}
        self.extensions = {
            array.array("I", name).tobytes().rstrip(b"\0").decode()
            for _, *name in self.all(EXTENSION)
        }

    def all(self, *ops):
        return [instruction for instruction in self.instructions if instruction[0] in ops]

    def read(self, instruction):
        op = instruction[0]
        self.instructions.append(instruction)
        if op not in NO_RESULT:
            self.definitions[instruction[1 if op in UNTYPED else 2]] = instruction
        if op == DECORATE:
            self.decorations[instruction[1]][instruction[2]] = instruction[3:]
        elif op == FUNCTION:
            self.tasks.append(defaultdict(list))
        elif op in STORED_OPERAND:
            self.add_access(op, instruction[1], instruction[STORED_OPERAND[op]])
        elif op in ATOMICS or op in (LOAD, IMAGE_FETCH, IMAGE_READ):
            has_operand = op in ATOMICS and len(instruction) > 6
            stored = instruction[-2 if op == ATOMIC_SWAP else -1] if has_operand else 0
            self.add_access(op, instruction[3], stored)
            if op == LOAD and instruction[3] in self.held:
                self.held[instruction[2]] = self.held[instruction[3]]

    def type_of(self, value):
        return self.definitions[self.definitions[value][1]]

    def scalar(self, type_):
        return self.scalar(self.definitions[type_[2]]) if type_[0] == VECTOR else type_

    def size(self, type_):
        count = type_[3] if type_[0] == VECTOR else 1
        return count * self.scalar(type_)[2] // 8

    def add_access(self, op, pointer, stored):
        type_ = self.type_of(pointer)
        if type_[0] == IMAGE:
            view, width, length = "texel", 0, 1
        elif type_[2] in (STORAGE_BUFFER, UNIFORM, PHYSICAL):
            pointee = self.definitions[type_[3]]
            scalar, length = self.scalar(pointee), pointee[3] if pointee[0] == VECTOR else 1
            view, width = view_name(scalar), scalar[2] if scalar[0] in (INT, FLOAT) else 0
        else:
            if op == STORE and self.type_of(stored)[0] == POINTER:
                self.held[pointer] = stored
            return
        memory, declaration = self.trace(pointer)
        is_aliased = bool({ALIASED, ALIASED_POINTER} & self.decorations[declaration].keys())
        self.tasks[-1][memory].append(
            Access(op, view, width, length, declaration, is_aliased, stored)
        )

    def trace(self, value):
        """The memory that a pointer, an image or an address is in, and its declaration."""
        op, _, _, *operands = self.definitions[value]
        if op == VARIABLE:
            decorations = self.decorations[value]
            return (decorations.get(SET), decorations.get(BINDING)), value
        if op == LOAD and value in self.held:
            return self.trace(self.held[value])[0], operands[0]
        is_image = op == LOAD and self.type_of(value)[0] == IMAGE
        if is_image or op in (*CHAINS, *POINTER_CHAINS, COPY, TO_POINTER, BITCAST, ADD, SUBTRACT):
            return self.trace(operands[0])
        return value, 0

    def memories(self):
        return [accesses for task in self.tasks for accesses in task.values()]


def view_name(scalar):
    if scalar[0] == FLOAT and len(scalar) > 3:
        return f"float{scalar[2]} in encoding {scalar[3]}"
    kind = {INT: "int", FLOAT: "float"}.get(scalar[0])
    return f"{kind}{scalar[2]}" if kind else "bool" if scalar[0] == BOOL else "an aggregate"


def typed_views(module):
    """Rule 1: loads and stores go through a view that the atomics use, and that is on the list."""
    for accesses in module.memories():
        for view in {access.view for access in accesses} - NATIVE_VIEWS:
            yield f"memory is viewed as {view}"
        atomics = {access for access in accesses if access.op in ATOMICS}
        for view, width in {(a.view, a.width) for a in accesses if a.op in (LOAD, STORE)}:
            views = {atomic.view for atomic in atomics if atomic.width == width}
            # A float's own atomics decide, even if others swap its bits.
            if views and view != min(views):
                yield f"loads or stores use {view} where atomics use {min(views)}"


def strides(module):
    """Rule 2: a pointer type has an ArrayStride, of its pointee's size, just if it is indexed."""
    indexed = {module.definitions[chain[3]][1] for chain in module.all(*POINTER_CHAINS)}
    for _, pointer, storage, pointee in module.all(POINTER):
        stride = module.decorations[pointer].get(ARRAY_STRIDE)
        element = module.definitions[pointee]
        is_plain = storage == PHYSICAL and element[0] in (INT, FLOAT, VECTOR)
        if is_plain and pointer in indexed and stride != (module.size(element),):
            yield f"the indexed pointer %{pointer} has {stride or 'no'} ArrayStride"
        if stride and not (is_plain and pointer in indexed):
            yield f"the pointer %{pointer} has an ArrayStride that nothing indexes by"
    for _, type_, element in module.all(RUNTIME_ARRAY):
        stride = module.decorations[type_].get(ARRAY_STRIDE)
        if module.definitions[element][0] in (INT, FLOAT, VECTOR) and stride != (
            module.size(module.definitions[element]),
        ):
            yield f"the array %{type_} has {stride or 'no'} ArrayStride"


def aliasing(module):
    """Rule 3, after section 2.18.2: every view of written memory with two is aliased, and no other.

    A module does not show that two of its memories are one array. So memory with a single view
    may be aliased if another is.
    """
    for task in module.tasks:
        aliased = [accesses for accesses in task.values() if any(a.is_aliased for a in accesses)]
        for accesses in task.values():
            views = {access.view for access in accesses}
            routes = {(access.view, access.length, access.declaration) for access in accesses}
            is_shared = len(routes) > 1 and any(access.writes for access in accesses)
            if (is_shared or accesses in aliased) and not all(a.is_aliased for a in accesses):
                yield f"memory viewed as {sorted(views)} is not aliased on every view"
            if len(routes) == 1 and aliased == [accesses]:
                yield f"memory viewed only as {min(views)} is aliased"


def needed_features(module):
    needed = {CAPABILITIES[number][2] for number in module.capabilities & CAPABILITIES.keys()}
    for _, _, mode, *widths in module.all(EXECUTION_MODE):
        if mode in FLOAT_MODES:
            needed.add(f"shader{FLOAT_MODES[mode]}Float{widths[0]}")
    for access in (access for accesses in module.memories() for access in accesses):
        if access.op in ATOMICS and access.view.startswith("float"):
            kind = "AtomicAdd" if access.op == ATOMIC_FLOAT_ADD else "Atomics"
            needed |= {f"shaderBufferFloat{access.width}{kind}", "VK_EXT_shader_atomic_float"}
    for _, result, *_ in module.all(*SUBGROUP_OPS):
        scalar = module.scalar(module.definitions[result])
        if view_name(scalar) in ("int8", "int16", "int64", "float16"):
            needed.add("shaderSubgroupExtendedTypes")
    for _, _, _, scope, *_ in module.all(MATRIX):
        needed |= {"VK_KHR_cooperative_matrix", "computeFullSubgroups"}
        if module.definitions[scope][3] == WORKGROUP_SCOPE:
            needed |= {"VK_NV_cooperative_matrix2", "cooperativeMatrixWorkgroupScope"}
    return needed - {None}


def capabilities(module, enabled=None):
    """Rule 4: a capability comes with its extension, and only on a device that enabled it."""
    for number in module.capabilities - CAPABILITIES.keys():
        yield f"capability {number} is not in the checker's table"
    declared = [CAPABILITIES[number] for number in module.capabilities & CAPABILITIES.keys()]
    for name, extension, _ in declared:
        if extension and extension not in module.extensions:
            yield f"{name} comes without {extension}"
    for extension in module.extensions - {extension for _, extension, _ in declared}:
        yield f"{extension} comes without a capability"
    widths = {access.width for accesses in module.memories() for access in accesses}
    for width, number in ((8, 4448), (16, 4433)):
        if width in widths and number not in module.capabilities:
            yield f"{width}-bit storage is used without {CAPABILITIES[number][0]}"
    for feature in sorted(needed_features(module) - enabled if enabled is not None else ()):
        yield f"{feature} is needed but was not enabled"


def booleans(module):
    """Rule 5: a Boolean has no bits, so only a select makes it a number."""
    for op, result, _, operand, *_ in module.all(*CONVERSIONS):
        types = module.definitions[result], module.type_of(operand)
        if any(module.scalar(type_)[0] == BOOL for type_ in types):
            yield f"op {op} converts a Boolean"
    for _, _, storage, pointee in module.all(POINTER):
        is_shared = storage in (UNIFORM, PUSH_CONSTANT, STORAGE_BUFFER, PHYSICAL)
        if is_shared and module.scalar(module.definitions[pointee])[0] == BOOL:
            yield "a Boolean lies in memory that the host shares"


def matrices(module):
    """Rule 7: a cooperative matrix moves to and from workgroup memory, and out as its own type.

    Its load has no mask, so one from an array could reach past the end.
    """
    pointers = [load[3] for load in module.all(MATRIX_LOAD)]
    for _, pointer, matrix, *_ in module.all(MATRIX_STORE):
        pointers.append(pointer)
        if module.type_of(pointer)[3] != module.type_of(matrix)[2]:
            yield "a matrix is stored through a pointer of another type"
    if any(module.type_of(pointer)[2] != WORKGROUP for pointer in pointers):
        yield "a matrix reaches memory that is not the workgroup's"
    sized = [mode for mode in module.all(EXECUTION_MODE) if mode[2] == LOCAL_SIZE]
    if module.all(MATRIX) and len(sized) != len(module.tasks):
        yield "a workgroup's size is not a literal"


def faults(code, enabled=None):
    """What a module breaks. `enabled` has Vulkan's names for what its device enabled, if known."""
    module = Module(code)
    rules = {
        1: typed_views(module),
        2: strides(module),
        3: aliasing(module),
        4: capabilities(module, enabled),
        5: booleans(module),
        7: matrices(module),
    }
    return [f"rule {number}: {fault}" for number, rule in rules.items() for fault in rule]
