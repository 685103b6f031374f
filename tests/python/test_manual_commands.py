"""The programs that the manual names within its text run as commands, at small sizes."""

import re
import runpy
import shlex
import sys

import pytest
from PIL import Image

import cuda_tools
from harness import ROOT
from manual import MPIEXEC, PAGES, Reader, blocks_of, prose, read
from torch_tools import torch

pytestmark = pytest.mark.cpu_only("each program chooses its own device")

LAUNCHER = shlex.join(map(str, MPIEXEC))

# Each with something that it must print.
COMMANDS = {
    "python3 bench/algorithms.py --length 100": r"sort with values +adjoin .* taichi",
    "python3 bench/growth.py tiles --scale 0.02 --rounds 1": r"\| tiles, gradient \| 1 \|",
    "python3 bench/matmul.py cpu --size 64": r"aj.matmul of one row, in GFLOP/s",
    "python3 bench/python_overhead.py --rivals taichi --starts 0 --rounds 2": "captured fields",
    'python3 bench/mpi_scaling.py --sizes 50 --counts 2 --repeats 1 --mpiexec "$MPIEXEC"': (
        r"\| 50 x 50 \| 2 \|"
    ),
    "$MPIEXEC -n 2 python examples/wave_speed_mpi.py out.png 1 && ls out.png": "on 2 ranks: 100%",
    "python3 scripts/plant_faults.py forgets --seeds 1": "overwritten cells: median",
    "build/bench compile": r"total +\d",
}
LONG_COMMANDS = {
    "python3 bench/python_overhead.py --starts 2 --rounds 2": "import and init",
    "python3 bench/rivals build-cuda cuda.so && ls": "cuda.so",
    "build/bench streaming": "memcpy",
    "build/bench tape": "tape with a time axis",
}
# These run within this process, which spares the import of PyTorch.
EXAMPLES = [
    "examples/attention.py cpu 70",
    "examples/crane.py cpu out.png 1",
    "examples/gaussians.py out.png in.png 1",
    "examples/wave_speed.py out.png 2",
]
ELSEWHERE = {
    "bench/gpu.py": "needs a GPU",
    "scripts/check_layers.py": "make lint",
    "scripts/fit_polynomials.py": "below",
}


@pytest.mark.parametrize(
    "line",
    [*COMMANDS, *(pytest.param(line, marks=pytest.mark.slow) for line in LONG_COMMANDS)],
)
def test_a_command_runs(line, tmp_path):
    if "MPIEXEC" in line:
        pytest.importorskip("mpi4py")
    reader = Reader(tmp_path)
    if cuda_tools.PTXAS:
        reader.variables["PATH"] += f":{cuda_tools.PTXAS.parent}"  # for nvcc
    reader.variables |= {"MPIEXEC": LAUNCHER, "UCX_TLS": "self,sm", "OPENBLAS_NUM_THREADS": "1"}
    assert re.search((COMMANDS | LONG_COMMANDS)[line], reader.shell(line, line))


@pytest.mark.parametrize("line", EXAMPLES)
def test_an_example_runs_as_a_script(line, tmp_path, monkeypatch, capsys):
    script, *arguments = line.split()
    if "import torch" in read(script):
        assert torch.nn
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr(sys, "argv", [script, *arguments])
    Image.radial_gradient("L").save("in.png")
    runpy.run_path(str(ROOT / script), run_name="__main__")
    if "out.png" in arguments:
        with Image.open("out.png") as picture:
            assert len(picture.getcolors(1 << 24)) > 10
    else:
        errors = re.findall(r"differs from PyTorch's by (\S+)", capsys.readouterr().out)
        assert len(errors) == 4 and all(float(error) < 1e-4 for error in errors)


def test_a_fitted_polynomial_and_the_other_constants_are_the_preludes(tmp_path):
    line = "python3 scripts/fit_polynomials.py --only SIN"
    tables = re.findall(r"^_\w+ = {.*?^}", Reader(tmp_path).shell(line, line), re.M | re.S)
    assert len(tables) == 5
    assert all(table in read("src/front/prelude/elementary.py") for table in tables)


def test_no_program_that_the_text_names_is_left_out():
    typed = [line for page in PAGES for block in blocks_of(page) for line in block.commands]
    covered = " ".join([*COMMANDS, *EXAMPLES, *ELSEWHERE, *typed])
    named = {
        f"examples/{name}" for name in re.findall(r"\((\w+\.py)\)", read("examples/README.md"))
    }
    for page in PAGES:
        named |= set(re.findall(r"\b(?:bench|examples|scripts)/\w+\.py", prose(read(page))))
    programs = {path for path in named if "__main__" in read(path)}
    assert len(programs) > 10
    assert not {path for path in programs if path not in covered}
