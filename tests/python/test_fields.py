"""Fields and ndarrays from Python, where Taichi is no guide: limits, errors, and memory."""

import copy
import gc
import pickle
from pathlib import Path

import numpy as np
import pytest

import adjoin as aj

Ball = aj.types.struct(mass=aj.f32, at=aj.types.vector(2, aj.f64), kind=aj.u8)


@pytest.mark.parametrize("make", [aj.field, aj.ndarray])
def test_every_type_survives_a_round_trip_and_a_fill(arch, make):
    generator = np.random.default_rng(0)
    for dtype in set(aj.types.all_types) - {aj.bf16}:
        values = generator.integers(0, 2**63, (5, 3, 2)).astype(np.uint64)
        values = (values % 1000 / 8 if aj.types.is_real(dtype) else values).astype(dtype.numpy)
        x = make(aj.types.vector(2, dtype), (3, 5))
        x.from_numpy(values.transpose(1, 0, 2)[::-1])
        assert x.to_numpy().dtype == dtype.numpy
        np.testing.assert_array_equal(x.to_numpy(), values.transpose(1, 0, 2)[::-1])
        assert x[0, 4].tolist() == values[4, 2].tolist()
        x.fill(values[1, 1])
        x[2, 3] = values[0, 0]
        assert x.to_numpy()[2].tolist() == values[[1, 1, 1, 0, 1], [1, 1, 1, 0, 1]].tolist()


def test_a_fill_keeps_all_64_bits_and_the_sign_of_zero():
    x, y = aj.field(aj.u64, 3), aj.field(aj.f32, 3)
    x.fill(2**64 - 3)
    y.fill(-0.0)
    assert x[2] == 2**64 - 3
    assert np.signbit(y.to_numpy()).all()


def test_numpy_input_converts_as_a_cast_does():
    x = aj.field(aj.u8, 4)
    x.from_numpy(np.array([-5, 1.9, 1e9, np.nan]))
    assert x.to_numpy().tolist() == [0, 1, 255, 0]


@pytest.mark.parametrize("shape", [(), (2,)])
def test_bf16_comes_and_goes_as_float32(shape):
    x = aj.field(aj.bf16, shape, needs_grad=True)
    x.from_numpy(np.full(shape, 259, np.uint16))
    assert x.to_numpy().dtype == np.float32
    assert (x.to_numpy() == 260).all()
    x.fill(1 + 2**-7)
    assert x[(0,) * len(shape)] == 1 + 2**-7
    assert x.grad.dtype is aj.f32


def test_an_index_may_mix_numbers_lists_and_vectors():
    x = aj.field(int, (2, 3, 4), offset=(0, -1, 10))
    x[1, aj.Vector([1, 13])] = 5
    assert x[np.array([1, 1, 13])] == x[[1, 1], np.array(13)] == x[True, np.int8(1), 13] == 5
    assert x.to_numpy()[1, 2, 3] == 5


@pytest.mark.parametrize("dtype", [aj.i8, aj.i32, aj.u32, aj.i64, aj.u64], ids=str)
@pytest.mark.parametrize("offset", [-2, 3, 2**31 - 2, 2 - 2**31, 2**32 - 2, -(2**61)])
def test_no_index_wraps_into_a_field_with_an_offset(dtype, offset, monkeypatch):
    monkeypatch.setenv("ADJOIN_DEVICE", "interp")
    aj.init(check_out_of_bound=True)
    x, box = aj.field(int, 4, offset=offset), aj.field(int, 4)
    x.from_numpy(np.arange(1, 5, dtype="i4"))

    @aj.kernel
    def element(at: dtype) -> int:
        return x[at]

    @aj.kernel
    def boxed(at: dtype):
        for _ in aj.tiles(1, 1):
            aj.tile.store(box, 0, aj.tile.load(x, at, 4))

    limits = np.iinfo(dtype.numpy)
    for near in range(offset - 2, offset + 5):
        at = (near - limits.min) % 2**limits.bits + limits.min
        expected = [k - offset + 1 if 0 <= k - offset < 4 else 0 for k in range(at, at + 4)]
        boxed(at)
        assert box.to_numpy().tolist() == expected
        if expected[0]:
            assert element(at) == expected[0]
        else:
            with pytest.raises(aj.AdjoinAssertionError, match="out of bounds"):
                element(at)


@pytest.mark.parametrize("offset", [2**61 + 1, -(2**64)])
def test_a_kernel_refuses_an_offset_that_leaves_no_room(offset):
    x = aj.field(int, 4, offset=offset)

    @aj.kernel
    def first() -> int:
        return x[0]

    with pytest.raises(aj.AdjoinIndexError, match=rf"from -2\^61 to 2\^61, not {offset}"):
        first()


def test_an_element_stays_at_the_index_that_it_was_taken_from():
    x, balls, index = aj.Vector.field(2, float, 2), Ball.field(shape=2), [0]
    element, ball = x[index], balls[index]
    index[0] = 1
    element.x = ball.mass = 3
    assert x.to_numpy().tolist() == [[3, 0], [0, 0]]
    assert balls.mass.to_numpy().tolist() == [3, 0]


def test_an_element_may_be_a_large_matrix():
    x, values = aj.Matrix.field(12, 12, aj.f64, 2), np.arange(144.0).reshape(12, 12)
    x[1] = values
    x[1][3, :] = 0
    values[3] = 0
    np.testing.assert_array_equal(x[1].to_numpy(), values)


@pytest.mark.parametrize(
    ("key", "kind", "text"),
    [
        ((3, 0), IndexError, "index 3 is out of bounds: axis 0 runs from 0 to 2"),
        ((0, -3), IndexError, "axis 1 runs from -2 to 1"),
        ((2**70, 0), IndexError, "out of bounds"),
        (0, aj.TaichiIndexError, "2-D array is indexed with 1 index"),
        ((0,) * 40, AssertionError, "indexed with 40 indices"),
        ((0, 1.0), TypeError, "not 1.0"),
        ((0, slice(2)), TypeError, "use to_numpy"),
        ("ab", TypeError, "not 'ab'"),
    ],
)
def test_a_bad_index_is_an_error(key, kind, text):
    x = aj.field(float, (3, 4), offset=(0, -2))
    with pytest.raises(kind, match=text):
        x[key]
    with pytest.raises(kind, match=text):
        x[key] = 1
    assert not x.to_numpy().any()


def test_a_bad_value_changes_nothing():
    x, balls = aj.Vector.field(2, int, 2), Ball.field(shape=2)
    for value, kind in [([1, 2, 3], IndexError), ([1, 2.5], TypeError), (1, TypeError)]:
        with pytest.raises(kind):
            x[0] = value
    with pytest.raises(ValueError, match=r"\(2, 2\) does not match the numpy array shape \(2, 3\)"):
        balls.from_numpy({"mass": np.ones(2), "at": np.ones((2, 3)), "kind": np.ones(2)})
    assert not x.to_numpy().any()
    assert not balls.mass.to_numpy().any()


def placed_twice():
    aj.root.place(aj.field(float, ()))


def placed_in_part():
    x = aj.Vector.field(2, float)
    aj.root.place(x.get_scalar_field(0))
    x[None]


def placed_unlike():
    x = aj.field(float)
    aj.root.dense(aj.i, 2).place(x).dense(aj.i, 2).place(x.grad)


def not_finalized():
    x = aj.field(float)
    aj.FieldsBuilder().place(x)
    x[None]


@pytest.mark.parametrize(
    ("misuse", "kind", "text"),
    [
        (lambda: aj.field(float, 0), aj.TaichiRuntimeError, "should be positive"),
        (lambda: aj.field(float, 2.0), TypeError, "a shape is an integer"),
        (lambda: aj.field(float, (1,) * 13), aj.TaichiRuntimeError, "at most 12 axes"),
        (lambda: aj.field(float, (2**30, 2**30)), MemoryError, "too large"),
        (lambda: aj.field(str, 2), ValueError, "Invalid data type"),
        (lambda: aj.field(int, 2, needs_grad=True), aj.TaichiRuntimeError, "only floats"),
        (lambda: aj.field(float, 2, offset=(1, 2)), aj.TaichiSyntaxError, "shape and offset"),
        (lambda: aj.field(float, offset=1), aj.TaichiSyntaxError, "shape cannot be None"),
        (lambda: aj.field(float, (2, 2), order="ik"), aj.TaichiSyntaxError, "Invalid axis k"),
        (lambda: aj.field(float, name="heat")[0], RuntimeError, "'heat' is not placed"),
        (lambda: aj.field(float, 2).grad[0], RuntimeError, "needs_grad=True"),
        (lambda: aj.field(float, 2).copy_from(aj.field(float, 3)), ValueError, "does not match"),
        (lambda: aj.field(float, 2).copy_from(np.ones(2)), TypeError, "non-field"),
        (lambda: aj.Vector.field(2, float, 2).fill([1, 2, 3]), ValueError, "cannot be filled"),
        (lambda: list(aj.field(float, 2)), NotImplementedError, "only a kernel"),
        (lambda: copy.deepcopy(aj.field(float, 2)), TypeError, "cannot be pickled"),
        (lambda: aj.ndarray(float, (2, -1)), aj.TaichiRuntimeError, "not a valid shape"),
        (lambda: aj.root.dense(aj.ij, (1, 2, 3)), aj.TaichiRuntimeError, "same size"),
        (lambda: aj.root.place(aj.ndarray(float, ())), ValueError, "cannot be placed"),
        (placed_twice, RuntimeError, "has been placed"),
        (placed_in_part, RuntimeError, "some components"),
        (placed_unlike, RuntimeError, r"different shapes: \(2,\) and \(4,\)"),
        (not_finalized, aj.TaichiRuntimeError, "not finalized"),
    ],
)
def test_misuse_is_an_error(misuse, kind, text):
    with pytest.raises(kind, match=text):
        misuse()


def test_lazy_grad_reaches_only_the_floats_below_its_node():
    x, y, n, early = aj.field(float), aj.field(float), aj.field(int), aj.field(float)
    block = aj.root.dense(aj.i, 2)
    block.dense(aj.j, 2).place(x, n)
    aj.root.place(y, early.dual, early)
    block.lazy_grad()
    assert [each.has_grad() for each in (x, y, n)] == [True, False, False]
    assert early.dual[None] == 0


def test_a_copy_converts_and_may_join_components(arch):
    v, n = aj.Vector.field(2, float, (2, 2)), aj.ndarray(int, (2, 2))
    v.from_numpy(np.arange(8).reshape(2, 2, 2) - 2.5)
    n.copy_from(v.get_scalar_field(1))
    v.get_scalar_field(0).copy_from(v.get_scalar_field(1))
    v.copy_from(v)
    assert n.to_numpy().tolist() == [[-1, 0], [2, 4]]
    assert v[1, 0].tolist() == [2.5, 2.5]
    v.get_scalar_field(1).fill(9)
    assert v.to_numpy()[1].tolist() == [[2.5, 9], [4.5, 9]]


def test_an_ndarray_of_structs_is_an_argument_and_has_the_gradients_of_its_floats():
    @aj.kernel
    def weigh(balls: aj.types.ndarray(Ball), total: aj.types.ndarray()):
        for i in balls:
            total[0] += balls[i].mass ** 2 * balls[i].kind

    balls, total = Ball.ndarray(2, needs_grad=True), aj.ndarray(float, 1, needs_grad=True)
    balls.fill(Ball(3, [0, 0], 2))
    with aj.ad.Tape(total):
        weigh(balls, total)
    assert balls.grad.keys == ["mass", "at"]
    assert (total[0], balls.grad[1].mass) == (36, 12)


def test_a_member_may_have_the_name_of_an_attribute():
    x = aj.Struct.field({"shape": int, "grad": float}, shape=2)
    x[1].shape = 4
    assert (x.shape[1], x.grad.shape, x.snode.shape) == (4, (2,), (2,))


def test_a_pickled_ndarray_outlives_its_context():
    balls, m = Ball.ndarray((1, 2)), aj.Matrix.ndarray(2, 1, aj.bf16, 1)
    balls[0, 1].at.y = m[0][1, 0] = 2.5
    saved = pickle.dumps((balls, m))
    aj.init(default_fp=aj.f64)
    balls, m = pickle.loads(saved)
    assert (balls[0, 1].at.y, balls.mass.dtype) == (2.5, aj.f32)
    assert (m[0].tolist(), m.dtype, type(m)) == ([[0], [2.5]], aj.bf16, aj.MatrixNdarray)


# ---- Memory


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) // 256


@pytest.mark.cpu_only("it measures the memory of the process")
def test_memory_goes_when_the_last_handle_dies():
    @aj.kernel
    def touch(x: aj.template()):
        x[0][0] += 1

    touch(aj.Vector.field(2, aj.f32, 1))
    gc.collect()
    before = resident_megabytes()
    x = aj.Vector.field(2, aj.f32, 2**23, needs_grad=True)
    x.fill(1)
    touch(x)
    part = x.grad.get_scalar_field(0)
    del x
    assert resident_megabytes() > before + 60
    del part
    touch(aj.Vector.field(2, aj.f32, 1))
    assert resident_megabytes() < before + 20


@pytest.mark.cpu_only("it measures the memory of the process")
def test_destroying_a_tree_frees_fields_that_kernels_captured():
    builder, x, other = aj.FieldsBuilder(), aj.field(aj.f32), aj.field(aj.f32, ())
    builder.dense(aj.i, 2**24).place(x)
    tree = builder.finalize()

    @aj.kernel
    def touch():
        x[0] += 1

    @aj.kernel
    def count():
        other[None] += 1

    x.fill(1)
    touch()
    count()
    before = resident_megabytes()
    tree.destroy()
    assert resident_megabytes() < before - 60
    for use in (touch, x.to_numpy, tree.destroy):
        with pytest.raises(Exception, match="destroyed"):
            use()
    count()
    assert other[None] == 2
    with pytest.raises(aj.TaichiRuntimeError, match="FieldsBuilder finalized"):
        builder.dense(aj.i, 2)


@pytest.mark.cpu_only("it is about threads")
def test_a_large_fill_of_zeros_is_shared_among_threads_and_stops_at_its_ends():
    aj.init(cpu_max_num_threads=3)
    memory = np.ones(300_007, "u1")
    aj.from_dlpack(memory[3:-5]).fill(0)
    assert np.flatnonzero(memory).tolist() == [0, 1, 2, *range(300_002, 300_007)]
