"""LLVM's AMDGPU back end and its disassembler, by way of the system's newest libLLVM."""

import ctypes
import functools
import re
import struct
import subprocess
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p

CHIPS = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1100:wave64", "gfx1201", "gfx1201:wave64")
TRIPLE = b"amdgcn-amd-amdhsa"
PASSES = b"function(mem2reg,early-cse)"  # as src/toolchain/object.c has them
CPU, FEATURES = re.compile(r'(?<="target-cpu"=")\w+'), re.compile(r"\+wavefrontsize\d+")
HANDLER = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
WARNING = 1


class LlvmError(Exception):
    pass


def wave_of(chip):
    return 64 if chip.startswith("gfx9") or chip.endswith("wave64") else 32


def features_of(chip):
    return f"+wavefrontsize{wave_of(chip)}"


def retargeted(text, chip):
    """A module for another chip, but for the last word of any texel buffer's descriptor."""
    return FEATURES.sub(features_of(chip), CPU.sub(chip.partition(":")[0], text, 1), 1)


@functools.cache
def llvm_version():
    """Of the newest installed that will do for any chip, or zero."""
    known = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
    return max(map(int, re.findall(r"libLLVM\.so\.(19|2\d)\.1 ", known)), default=0)


@functools.cache
def library():
    if not llvm_version():
        raise LlvmError("libLLVM 19 or later was not found")
    found = ctypes.CDLL(f"libLLVM.so.{llvm_version()}.1")
    for part in ("TargetInfo", "Target", "TargetMC", "AsmPrinter", "Disassembler"):
        found[f"LLVMInitializeAMDGPU{part}"]()
    return found


class Pointer(c_void_p):
    """ctypes returns a subclass as it is, so it can be passed on."""


def call(name, *arguments, result=Pointer):
    function = library()["LLVM" + name]
    function.restype = result
    return function(*arguments)


def compile_object(text, global_isel=False, assembly=False):
    """Any warning is an error, and so GlobalISel cannot fall back unseen."""
    complaints = []

    @HANDLER
    def collect(diagnostic, _):
        if call("GetDiagInfoSeverity", Pointer(diagnostic), result=ctypes.c_int) <= WARNING:
            complaints.append(call("GetDiagInfoDescription", Pointer(diagnostic), result=c_char_p))

    def attempt(name, *arguments):
        if call(name, *arguments, result=ctypes.c_int) or complaints:
            raise LlvmError(f"{name}: {message.value or complaints}")

    target, module, output, message = Pointer(), Pointer(), Pointer(), c_char_p()
    attempt("GetTargetFromTriple", TRIPLE, byref(target), byref(message))
    names = CPU.search(text)[0].encode(), FEATURES.search(text)[0].encode()
    machine = call("CreateTargetMachine", target, TRIPLE, *names, 1, 2, 3)
    context, options = call("ContextCreate"), call("CreatePassBuilderOptions")
    layout = call("CreateTargetDataLayout", machine)
    try:
        call("ContextSetDiagnosticHandler", context, collect, None)
        call("SetTargetMachineGlobalISel", machine, global_isel)
        call("SetTargetMachineGlobalISelAbort", machine, 2)  # fall back, with a warning
        data = text.encode()
        source = call("CreateMemoryBufferWithMemoryRange", data, c_size_t(len(data)), b"k", 1)
        attempt("ParseIRInContext", context, source, byref(module), byref(message))
        call("SetModuleDataLayout", module, layout)
        assert not call("RunPasses", module, PASSES, machine, options)
        places = byref(message), byref(output)
        attempt("TargetMachineEmitToMemoryBuffer", machine, module, not assembly, *places)
        size = call("GetBufferSize", output, result=c_size_t)
        return ctypes.string_at(call("GetBufferStart", output), size)
    finally:
        call("DisposeMemoryBuffer", output)
        call("DisposeTargetData", layout)
        call("DisposePassBuilderOptions", options)
        call("ContextDispose", context)
        call("DisposeTargetMachine", machine)


def functions_in(elf):
    """The machine code of each function of an object, linked or not, by name."""
    (start,), (count,) = struct.unpack_from("<Q", elf, 0x28), struct.unpack_from("<H", elf, 0x3C)
    sections = [struct.unpack_from("<4xI8xQQQI", elf, start + 64 * i) for i in range(count)]
    _, _, table, size, link = next(section for section in sections if section[0] == 2)
    functions = {}
    for name, kind, home, value, length in struct.iter_unpack("<IBxHQQ", elf[table : table + size]):
        if kind & 15 == 2:
            at, name_at = value - sections[home][1] + sections[home][2], sections[link][2] + name
            functions[elf[name_at : elf.index(0, name_at)].decode()] = elf[at : at + length]
    return functions


def disassemble(code, chip):
    """A list of instructions."""
    names = chip.partition(":")[0].encode(), features_of(chip).encode()
    context = call("CreateDisasmCPUFeatures", TRIPLE, *names, None, 0, None, None)
    step = library().LLVMDisasmInstruction
    line, instructions, at = ctypes.create_string_buffer(256), [], 0
    while at < len(code):
        rest = code[at : at + 32]
        size = step(context, rest, c_uint64(len(rest)), c_uint64(at), line, c_size_t(len(line)))
        assert size, f"byte {at} begins no instruction of {chip}"
        instructions.append(line.value.decode().strip())
        at += size
    call("DisasmDispose", context)
    return instructions
