"""The command's reading and writing of .npy files, against NumPy's own."""

import io
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from harness import Kernel, command, fails, zeros

TYPES = {
    "u1": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
}


def copier(name="f32", rank=1):
    index = ", ".join(f"i{axis}" for axis in range(rank))
    body = f"for {index} in x: y[{index}] = x[{index}]" if rank else "y[None] = x[None]"
    return Kernel(f"""
        Array = aj.types.NDArray[aj.{name}, {rank}]
        @aj.kernel
        def copy(x: Array, y: Array):
            {body}
    """)


def copy(x, name="f32"):
    return copier(name, x.ndim).run(x=x, y=zeros(*x.shape))["y"]


def saved(array, **options):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, **options)
    return buffer.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


@pytest.fixture
def read(tmp_path):
    """Copies a file of two f32 through a kernel."""

    def run(content):
        (tmp_path / "input.npy").write_bytes(content)
        return copier().run(x=tmp_path / "input.npy", y=zeros(2))["y"].tolist()

    return run


@st.composite
def stored_arrays(draw):
    name = draw(st.sampled_from(list(TYPES)))
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    array = draw(arrays.arrays(TYPES[name], shape, fill=st.nothing()))
    stored = array.dtype.newbyteorder(draw(st.sampled_from("<>")))
    return name, array, array.astype(stored, order=draw(st.sampled_from("CF")))


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(stored_arrays())
def test_any_type_shape_and_order_comes_back_unchanged(case):
    name, array, stored = case
    np.testing.assert_array_equal(copy(stored, name), array, strict=True)


def test_fortran_order_and_big_endian_together():
    array = np.arange(24, dtype="i2").reshape(2, 3, 4) * 257 + 1
    np.testing.assert_array_equal(copy(np.asfortranarray(array, ">i2"), "i16"), array, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version_is_read(read, version):
    assert read(saved(np.float32([1.5, -2]), version=version)) == [1.5, -2]


@pytest.mark.parametrize(
    "header",
    [
        '{"shape":(2,),"fortran_order":False,"descr":"<f4"}',
        "{'descr': '<f4', 'fortran_order': True, 'shape': (2L,), }   \n",
        "{ 'descr' : '=f4' , 'fortran_order' : False , 'shape' : ( 2 , ) }",
    ],
)
def test_headers_from_other_writers_are_read(read, header):
    assert read(with_header(header, np.float32([1.5, -2]).tobytes())) == [1.5, -2]


def test_any_byte_but_zero_is_true():
    assert copy(np.uint8([0, 1, 2, 255]).view(bool), "i32").tolist() == [0, 1, 1, 1]


def test_a_pipe_is_read(tmp_path):
    np.save(tmp_path / "x.npy", np.float32([1.5, -2]))
    (tmp_path / "k.py").write_text(copier().source)
    with subprocess.Popen(["cat", "x.npy"], cwd=tmp_path, stdout=subprocess.PIPE) as cat:
        words = ["run", "k.py", "copy", "x=/dev/stdin", "y=zeros:2"]
        assert command(*words, cwd=tmp_path, stdin=cat.stdout).stdout == "y = [ 1.5, -2.0]\n"


@pytest.mark.parametrize(
    ("array", "name"),
    [
        (np.float64([0.1, 1e-60, np.inf, np.nan]), "f32"),
        (np.int64([-5, 2**31 - 1]), "i32"),
        (np.int64([3, 2**24 + 1]), "f32"),
        (np.float64([3, -7]), "i8"),
        (np.float16([0.1, 65504]), "f64"),
        (np.int32([0, 1]), "u1"),
    ],
)
def test_other_types_are_converted(array, name):
    np.testing.assert_array_equal(copy(array, name), array.astype(TYPES[name]), strict=True)


@pytest.mark.parametrize(
    ("array", "name", "misfit"),
    [
        (np.float64([1, 2.5]), "i32", "2.5"),
        (np.float32([1, np.nan]), "i32", "nan"),
        (np.int64([1, 2**31]), "i32", "2147483648"),
        (np.int8([1, -1]), "u64", "-1"),
        (np.uint64([2**63]), "i64", "9223372036854775808"),
        (np.float64([1, 1e300]), "f32", r"1e\+300"),
        (np.int32([0, 2]), "u1", "2"),
    ],
)
def test_a_conversion_that_loses_a_value_is_refused(array, name, misfit):
    with fails(rf"kernel.py:4:\d+: error: (?s:.*)x\.npy.*{name} cannot hold its value {misfit}\n"):
        copy(array, name)


def test_bf16_is_written_as_f32():
    result = copy(np.float32([1 + 2**-7, 1 + 2**-9, -3]), "bf16")
    np.testing.assert_array_equal(result, np.float32([1 + 2**-7, 1, -3]), strict=True)


def test_the_wrong_rank_names_the_file_and_its_shape():
    with fails(r"kernel.py:4:\d+: error: .*dimension(?s:.*)x\.npy.*shape \(2, 3\)"):
        copier().run(x=np.ones((2, 3), "f4"), y=zeros(2))


def archive():
    buffer = io.BytesIO()
    np.savez(buffer, x=np.ones(2))
    return buffer.getvalue()


GOOD = saved(np.float32([1, 2]))
START = "{'descr': '<f4', 'fortran_order': False, "
BAD_FILES = {
    "is empty": b"",
    "not a .npy file": b"1.0,2.0\n",
    ".npz archive": archive(),
    "is a pickle": np.ones(2).dumps(),
    "version 4.0": GOOD[:6] + b"\x04" + GOOD[7:],
    "ends within its header": GOOD[:40],
    "takes 8 bytes, and it has 7": GOOD[:-1],
    "takes 4000000000000 bytes": with_header(START + "'shape': (1000000000000,)}"),
    "too large": with_header(START + "'shape': (4294967296, 4294967296)}"),
    "expected an extent": with_header(START + "'shape': (-2,)}"),
    "expected shape": with_header(START + "}"),
    "more than 12 dimensions": saved(np.ones((1,) * 13)),
    "pickled": saved(np.array([{}, []], object)),
    "complex": saved(np.ones(2, "c8")),
    "structured": saved(np.zeros(2, [("a", "f4"), ("b", "i4")])),
    "text": saved(np.array(["a", "b"])),
    "dates": saved(np.zeros(2, "M8[s]")),
    "long doubles": with_header("{'descr': '<f16', 'fortran_order': False, 'shape': (2,)}"),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_named_with_the_cause(read, cause):
    with fails(rf"input\.npy: .*{cause}"):
        read(BAD_FILES[cause])


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with fails(r"absent\.npy: No such file"):
        copier().run(x="absent.npy", y=zeros(2))
    with fails(f"{tmp_path}: Is a directory"):
        copier().run(x=tmp_path, y=zeros(2))


def test_a_header_cut_anywhere_is_refused(read):
    header = START + "'shape': (2,), }"
    for length in range(len(header)):
        with fails(r"input\.npy: .*damaged"):
            read(with_header(header[:length], bytes(8)))
