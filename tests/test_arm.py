"""The library cross-compiles for AArch64, where `char` is unsigned, and works there under qemu."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manual
from harness import ROOT
from object_tools import IS_X86, ON_ARM, succeed

SOURCE = """import adjoin as aj
@aj.kernel
def größe(x: aj.types.NDArray[aj.f32, 1], shift: aj.i8, y: aj.types.NDArray[aj.f64, 1]):
    print("é", shift // 2, aj.f16(x[1]), aj.u8(x[0]))
    for i in x:
        y[i] = aj.sin(x[i]) * (shift >> 1)
"""


@pytest.mark.skipif(not IS_X86, reason="needs hardware: x86-64")
def test_the_cross_compiled_command_runs_a_kernel_and_its_gradient(tmp_path):
    for entry in ROOT.iterdir():
        if entry.name != "build":
            (tmp_path / entry.name).symlink_to(entry)
    (block,) = (each for each in manual.blocks_of("docs/objects.md") if "toolchain" in each.text)
    quick = "CMAKE_BUILD_TYPE=None", "CMAKE_BUILD_PARALLEL_LEVEL=2", "CFLAGS=-Werror"
    assert "interp" in succeed(tmp_path, "env", *quick, "sh", "-ec", block.text)
    built = tmp_path / "build/aarch64"
    for library in "libadjoin.so", "libadjoin.a":
        assert "AArch64" in succeed(built, "readelf", "--file-header", library)

    x = np.linspace(-2, 3, 11, dtype="f4")
    np.save(built / "x.npy", x)
    (built / "k.py").write_text(SOURCE)
    words = "grad k.py größe x=x.npy shift=-7 y=zeros:11 --loss y --wrt x --device interp --out ."
    assert succeed(built, *ON_ARM, "./adjoin", *words.split()) == "é -4 -1.500000 0\n"
    assert_allclose(np.load(built / "y.npy"), -4 * np.sin(x), atol=1e-6)
    assert_allclose(np.load(built / "x.grad.npy"), -4 * np.cos(x), atol=1e-6)
