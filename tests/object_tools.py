"""Builds an object, and runs it from a C program that is written from its header's declarations.

    program = Program(folder, SOURCE, "object:neon", "--grad")
    program.run(x=x, y=0 * x, y_grad=ones, threads=3)["x_grad"]

Arguments go by their names in C. Extents come from the arrays, and derivatives start at zero.
"""

import platform
import re
import subprocess
from dataclasses import dataclass

import numpy as np

from build_tools import write_kernel
from harness import ROOT, TIMEOUT_SECONDS, Result, command

IS_X86 = platform.machine() == "x86_64"
ARM_CC = "aarch64-linux-gnu-gcc" if IS_X86 else "cc"
ON_ARM = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"] * IS_X86
STRICT = ["-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror"]
PROCESSOR, ARGUMENT, FAULT, MEMORY = range(1, 5)
DTYPES = {"float": "f4", "double": "f8", "bool": "?"}


def execute(folder, *words, **options):
    options = {"capture_output": True, "text": True, "timeout": TIMEOUT_SECONDS} | options
    return subprocess.run([str(word) for word in words], cwd=folder, check=False, **options)


def succeed(folder, *words):
    """Gives what the program printed."""
    done = execute(folder, *words)
    assert done.returncode == 0, f"{words}: {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def build_object(folder, source, target="object", *words, out="kernel.o"):
    kernel = write_kernel(folder, source)
    return command("build", *kernel, "--target", target, *words, "-o", out, cwd=folder)


@dataclass
class Formal:
    type: str
    name: str
    is_pointer: bool

    @property
    def dtype(self):
        return DTYPES.get(self.type, self.type.removesuffix("_t"))


def declarations(header):
    """The parameters of each function after the first, which is the aj_call."""
    interface = re.sub(r"//.*", "", header.partition("The rest is the implementation")[0])
    formal = r"(\w+) (\*?)(\w+)(\[?)[\d\]]*[,)]"
    return {
        name: [Formal(t, n, bool(star or row)) for t, star, n, row in re.findall(formal, text)][1:]
        for name, text in re.findall(r"aj_call_status (\w+)\((.*?\));", interface, re.DOTALL)
    }


class Program:
    def __init__(self, folder, source, target="object", *words, cflags=()):
        self.folder, self.is_arm = folder, target.endswith(("neon", "aarch64"))
        self.warnings = build_object(folder, source, target, *words).stderr
        self.header = (folder / "kernel.h").read_text()
        functions = declarations(self.header)
        self.formals = list(functions.values())[-1]
        values = {
            f.name: f"{'' if f.is_pointer else '*'}({f.type} *)arguments[{position}]"
            for position, f in enumerate(self.formals)
        }
        calls = [
            f"{name}({', '.join(['call', *(values[f.name] for f in formals)])})"
            for name, formals in functions.items()
        ]
        (folder / "main.c").write_text(
            '#include "kernel.h"\n#include "object_host.h"\n'
            "static int run_pass(int pass, aj_call *call, void **arguments) {\n"
            f"    (void)arguments;\n    return pass ? {calls[-1]} : {calls[0]};\n}}\n"
        )
        cc = [
            ARM_CC if self.is_arm else "cc",
            "-std=c11",
            *STRICT,
            *cflags,
            f"-I{ROOT}/tests/tools",
        ]
        succeed(folder, *cc, "main.c", "kernel.o", "-pthread", "-o", "main")
        self.passes = list(range(len(calls)))

    def value_of(self, formal, given):
        extent = re.fullmatch(r"(.*)_shape(\d+)", formal.name)
        if formal.name in given:
            value = given[formal.name]
            is_half = formal.type == "uint16_t" and getattr(value, "dtype", None) == "f2"
            return np.asarray(value, "f2" if is_half else formal.dtype)
        if extent:
            return np.array(np.shape(given[extent[1]])[int(extent[2])], "i8")
        return np.zeros(np.shape(given[re.sub("(_grad|_dual)+$", "", formal.name)]), formal.dtype)

    def run(self, threads=1, pool=False, passes=None, status=0, under=(), **given):
        """With `pool`, the caller runs the workers, and reports how many as `shared`."""
        assert given.keys() <= {formal.name for formal in self.formals}
        values = [self.value_of(formal, given) for formal in self.formals]
        for position, value in enumerate(values):
            value.tofile(self.folder / f"{position}.bin")
        words = ["".join(map(str, passes or self.passes)), threads, int(pool), len(values)]
        done = execute(self.folder, *under, *ON_ARM * self.is_arm, "./main", *words)
        assert done.returncode == status, f"status {done.returncode}\n{done.stderr}"
        arrays = {
            formal.name: np.fromfile(self.folder / f"{k}.bin", value.dtype).reshape(value.shape)
            for k, (formal, value) in enumerate(zip(self.formals, values, strict=True))
        }
        arrays["shared"] = int((self.folder / "shared").read_text())
        return Result(status, done.stdout, done.stderr, arrays)
