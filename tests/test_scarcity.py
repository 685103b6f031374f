"""Whichever allocation of the command or of Python's extension fails, nothing is harmed.

tools/scarcity.c fails the Nth. unit/test_scarcity.c covers the library in more depth.
"""

import itertools
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from harness import COMMAND, ROOT, execute
from vulkan_tools import TOOLS

SOURCE = """
import adjoin as aj

@aj.kernel
def square(x: aj.types.ndarray(aj.f32, 1), y: aj.types.ndarray(aj.f32, 1)):
    for i in x:
        y[i] = x[i] * x[i]
"""


def test_no_other_function_of_libc_allocates_for_the_product():
    """So that none can be missed. qsort and dlopen are left to docs/failures.md."""
    allocating = (
        r"\w*alloc\w*|\w*memalign|strn?dup|v?asprintf|getline|getdelim|realpath|scandir|glob|"
        r"\w+memstream|f\w*open\w*|popen|\w*opendir|mmap\w*|mremap|newlocale|\w+_create|tmpfile"
    )
    wrapped = re.findall(
        r"^FALLIBLE\([^,]*, (\w+)", (ROOT / "tests/tools/scarcity.c").read_text(), re.M
    )
    for product in "libadjoin.so", "python/adjoin/_core.abi3.so":
        listing = execute(["nm", "-D", "--undefined-only", COMMAND.parent / product]).stdout
        used = {name.removesuffix("64") for name in re.findall(r"U (\w+)@GLIBC", listing)}
        assert {"malloc"} <= set(filter(re.compile(allocating).fullmatch, used)) <= set(wrapped)


@pytest.mark.parametrize(
    "words",
    [
        "grad k.py square x=x.npy y=zeros:3 --loss y --wrt x --device interp --out new/er",
        "build k.py square --target ptx -o new/er/module",
    ],
)
def test_the_command_says_so_and_writes_nothing(tmp_path, words):
    (tmp_path / "k.py").write_text(SOURCE)
    np.save(tmp_path / "x.npy", np.float32([1, 2, 3]))
    for nth in itertools.count(1):
        done = subprocess.run(
            [TOOLS / "scarce_command", *words.split()],
            env=os.environ | {"ADJOIN_TEST_SCARCITY": str(nth)},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        if "none refused" in done.stderr:
            break
        assert done.returncode == 1 and "memory" in done.stderr, (nth, done)
        assert sorted(os.listdir(tmp_path)) == ["k.py", "x.npy"], nth
    assert nth > 30 and done.returncode == 0
    assert len(os.listdir(tmp_path / "new/er")) == 2


SCRIPT = """
import contextlib, ctypes, gc, importlib.util, io, itertools, sys
import numpy as np

specification = importlib.util.spec_from_file_location("adjoin._core", sys.argv[1])
sys.modules["adjoin._core"] = importlib.util.module_from_spec(specification)
import adjoin as aj

scarcity = ctypes.CDLL(sys.argv[1])
scarcity.scarcity_end.restype = ctypes.c_char_p


def work():
    x, loss = aj.field(float, 3, needs_grad=True), aj.field(float, (), needs_grad=True)
    wide = aj.Vector.field(40, float, 2)

    @aj.kernel
    def total(weights: aj.types.ndarray(), scale: float) -> aj.f32:
        print("scale", int(scale))
        for i in x:
            loss[None] += scale * weights[i] * x[i] ** 2
        return scale

    x.from_numpy(np.arange(6.0)[::2])
    wide[1] = list(range(40))
    with contextlib.redirect_stdout(io.StringIO()) as printed, aj.ad.Tape(loss):
        assert total(np.float32([1, 2, 3]), 2) == 2
    assert printed.getvalue() == "scale 2\\n"
    assert np.from_dlpack(x.grad).tolist() == [0, 16, 48] and wide[1][39] == 39
    assert aj.from_dlpack(np.float32([5]))[0] == 5


gc.collect()
gc.freeze()
for nth in itertools.count(1):
    aj.reset()
    scarcity.scarcity_begin(nth, False)
    try:
        work()
    except (MemoryError, aj.AdjoinMemoryError):
        assert scarcity.scarcity_end()
        work()
        continue
    if not scarcity.scarcity_end():
        break
aj.reset()
gc.collect()
print(nth, scarcity.scarcity_outstanding())
"""


def test_python_raises_and_goes_on(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    variables = {"PYTHONPATH": COMMAND.parent / "python", "ADJOIN_DEVICE": "interp"}
    done = execute(
        [sys.executable, tmp_path / "script.py", TOOLS / "libscarce_python.so"], variables
    )
    assert done.status == 0, done.stderr
    count, outstanding = map(int, done.stdout.split()[-2:])
    assert count > 50 and outstanding == 0
