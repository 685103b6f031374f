"""What the command prints, and that it writes all of its files or none."""

import ast
import os
import resource

import numpy as np
import pytest

from harness import Kernel, command, fails, zeros

TWO_OUTPUTS = """
import adjoin as aj

@aj.kernel
def mark(a: aj.types.NDArray[aj.i32, 1], b: aj.types.NDArray[aj.i32, 1]):
    print("marking", a.shape[0])
    a[0] = 1
    b[1] = 2
"""


def printed(array, name):
    """The text of an array that a kernel could write, but leaves as it is."""
    kernel = Kernel(f"""
        @aj.kernel
        def keep(x: aj.types.NDArray[aj.{name}, {array.ndim}], never: aj.i32):
            if never:
                x[{", ".join("0" * array.ndim) or None}] = aj.{name}(0)
    """)
    return kernel.call("run", [], {"x": array, "never": 0}).stdout


@pytest.mark.parametrize(
    ("array", "name", "text"),
    [
        (np.array(0.1, "f4"), "f32", "x = 0.1\n"),
        (np.float32([1, -0.0, np.inf, -np.nan]), "f32", "x = [ 1.0, -0.0,  inf,  nan]\n"),
        (np.float64([1e15, 1e16]), "f64", f"x = [{1e15!r}, {1e16!r:>18}]\n"),
        (np.float64([1e-4, 1e-5]), "f64", "x = [0.0001,  1e-05]\n"),
        (np.array([True, False]), "u1", "x = [ True, False]\n"),
        (np.uint64([2**64 - 1]), "u64", "x = [18446744073709551615]\n"),
        (np.int8([[1, -2], [30, 4]]), "i8", "x = [[ 1, -2],\n     [30,  4]]\n"),
        (np.zeros((0, 3), "i4"), "i32", "x = []  # shape (0, 3)\n"),
    ],
)
def test_arrays_are_printed_as_python_literals(array, name, text):
    assert printed(array, name) == text


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_printed_floats_read_back_exactly_in_short_lines(bits):
    array = np.frombuffer(np.random.default_rng(bits).bytes(900 * bits // 8), f"float{bits}")
    array = array[np.isfinite(array)]
    text = printed(array, f"f{bits}")
    values = np.array(ast.literal_eval(text.removeprefix("x = ")), array.dtype)
    np.testing.assert_array_equal(values, array)
    assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize("shape", [(1001,), (40, 50), (7, 6, 30)])
def test_large_arrays_are_abbreviated_as_numpy_does(shape):
    array = np.arange(np.prod(shape), dtype="i4").reshape(shape)
    body = np.array2string(array, separator=", ", prefix="x = ")
    assert printed(array, "i32") == f"x = {body}  # shape {shape}\n"


@pytest.fixture
def mark(tmp_path):
    """Runs a kernel with a small output and one of `length`, in the test's folder."""
    (tmp_path / "k.py").write_text(TWO_OUTPUTS)

    def run(*flags, length=2, **options):
        words = ["run", "k.py", "mark", f"a={zeros(2)}", f"b={zeros(length)}", *flags]
        return command(*words, "--device=interp", cwd=tmp_path, **options)

    return run


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


def test_prints_come_before_results(mark):
    assert mark().stdout == "marking 2\na = [1, 0]\nb = [0, 2]\n"


def test_out_makes_its_folders_and_replaces_old_files(mark, tmp_path):
    assert mark("--out", "deep/er/").stdout == "marking 2\n"
    mark("--out", tmp_path / "deep/er", length=3)
    assert sorted(os.listdir(tmp_path / "deep/er")) == ["a.npy", "b.npy"]
    assert np.load(tmp_path / "deep/er/b.npy").tolist() == [0, 2, 0]


@pytest.mark.parametrize("length", [300, 100_000])  # failing as it is closed, and as it is written
def test_a_failed_write_leaves_no_file_and_no_folder(mark, tmp_path, length):
    with fails("cannot write deep/er/b.npy: File too large"):
        mark("--out", "deep/er", length=length, preexec_fn=limit_file_size)
    assert os.listdir(tmp_path) == ["k.py"]


def test_a_failed_write_leaves_old_files_as_they_were(mark, tmp_path):
    (tmp_path / "a.npy").write_text("old")
    with fails("cannot write ./b.npy"):
        mark("--out", ".", length=300, preexec_fn=limit_file_size)
    (tmp_path / "b.npy").mkdir()
    with fails("cannot write ./b.npy: Is a directory"):
        mark("--out", ".")
    assert sorted(os.listdir(tmp_path)) == ["a.npy", "b.npy", "k.py"]
    assert (tmp_path / "a.npy").read_text() == "old"


def test_out_cannot_be_a_file(mark):
    with fails("cannot create the folder k.py: Not a directory"):
        mark("--out", "k.py")


@pytest.mark.parametrize("flags", [(), ("--out", "out")])
def test_a_full_standard_output_is_an_error(mark, tmp_path, flags):
    with open("/dev/full", "w") as full, fails("cannot write to standard output"):
        mark(*flags, stdout=full)
    assert os.listdir(tmp_path) == ["k.py"]


def test_standard_output_past_the_limit_is_an_error_and_not_a_signal(mark, tmp_path):
    with open(tmp_path / "log", "w") as log, fails("standard output: File too large"):
        mark(length=999, stdout=log, preexec_fn=limit_file_size)


@pytest.mark.parametrize("device", ["vulkan", "cuda"])
def test_a_dump_that_finds_no_room_keeps_the_older_one(tmp_path, device):
    (tmp_path / "k.py").write_text(TWO_OUTPUTS)
    folder = tmp_path / "dump"
    folder.mkdir()
    words = ["run", "k.py", "mark", f"a={zeros(2)}", f"b={zeros(2)}", "--device", device]
    variables = {"ADJOIN_DUMP": folder}
    command(*words, env=variables, cwd=tmp_path)
    before = {path: path.read_bytes() for path in folder.iterdir() if path.suffix != ".enabled"}
    with fails(r"cannot write '.*/dump/\w+\.(spv|ptx)': File too large"):
        command(*words, env=variables, cwd=tmp_path, preexec_fn=limit_file_size)
    assert before == {p: p.read_bytes() for p in folder.iterdir() if p.suffix != ".enabled"}


def test_a_name_may_be_as_long_as_the_file_system_allows(tmp_path):
    name = "x" * (255 - len(".npy"))
    kernel = Kernel(f"@aj.kernel\ndef k({name}: aj.types.ndarray(aj.i32, 1)):\n    {name}[0] = 1")
    assert kernel.run(**{name: zeros(1)})[name].tolist() == [1]
