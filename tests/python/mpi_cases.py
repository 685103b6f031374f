"""What each rank runs for test_mpi.py: mpi_cases.py FOLDER DEVICE [CASE...]

Each case takes its expected values from NumPy, on the whole of the array that the ranks split.
"""

import functools
import math
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI

import adjoin as aj
from adjoin import mpi

WORLD = MPI.COMM_WORLD
RANK, RANKS = WORLD.rank, WORLD.size
CASES = {}
close = functools.partial(np.testing.assert_allclose, rtol=1e-11, atol=1e-12)


def case(function):
    CASES[function.__name__] = function
    return function


def field(shape=(), dtype=float, **options):
    return aj.field(dtype, shape, **{"needs_grad": True} | options)


def random(shape, *seed):
    return np.random.default_rng(seed).integers(-20, 20, shape).astype(np.float64)


def band(size, rank=RANK, ranks=RANKS):
    return slice(size * rank // ranks, size * (rank + 1) // ranks)


# ---- Random exchanges


def sources_of_cells(comm, periods, shapes, axes, widths, held):
    """For each rank's cells, the number among all ranks' of the cell whose value it must get."""
    extents = comm.dims if comm.topology == MPI.CART else [comm.size]
    starts = np.cumsum([0, *map(math.prod, shapes)])
    found = []
    for rank, shape in enumerate(shapes):
        for index in np.ndindex(shape):
            place, index = list(np.unravel_index(rank, extents)), list(index)  # noqa: PLW2901
            for dimension, (axis, width) in enumerate(zip(axes, widths)):
                step = (index[axis] >= shape[axis] - width) - (index[axis] < width)
                is_there = periods[dimension] or 0 <= place[dimension] + step < extents[dimension]
                if step and is_there and all(index[each] == at for each, at in held.items()):
                    place[dimension] = (place[dimension] + step) % extents[dimension]
                    theirs = shapes[np.ravel_multi_index(place, extents)]
                    index[axis] += 2 * width - shape[axis] if step > 0 else theirs[axis] - 2 * width
            owner = np.ravel_multi_index(place, extents)
            found.append(starts[owner] + np.ravel_multi_index(index, shapes[owner]))
    return np.array(found), slice(starts[comm.rank], starts[comm.rank + 1])


def check_random_exchange(seed):
    dice = np.random.default_rng(seed)
    count = int(dice.integers(1, 3))
    periods = (dice.random(count) < 0.5).tolist()
    comm, options = WORLD, {"periodic": periods[0]}
    extents = MPI.Compute_dims(RANKS, count)
    if count > 1 or dice.random() < 0.3:
        backward = WORLD.Split(0, -RANK)
        comm = backward.Create_cart(extents, periods)
        options = {"comm": comm}
        backward.Free()
    common = dice.integers(1, 4, count + dice.integers(0, 2))
    *axes, last = order = dice.permutation(len(common)).tolist()
    axes, held = (order, {}) if len(order) == count else (axes, {last: int(common[last] - 1)})
    held = held if dice.random() < 0.5 else {}
    widths = dice.choice([0, 1, 1, 1, 2, 2], count).tolist()
    owned = [dice.integers(max(width, 1), 4, extent) for width, extent in zip(widths, extents)]
    shapes = []
    for place in np.ndindex(*extents):
        common[axes] = [own[at] + 2 * width for own, at, width in zip(owned, place, widths)]
        shapes.append(tuple(common.tolist()))
    sources, own = sources_of_cells(comm, periods, shapes, axes, widths, held)

    element = [(), (3,), (2, 2)][dice.integers(3)]
    kind = [float, aj.types.vector(3, float), aj.types.matrix(2, 2, float)][len(element)]
    shape, origin = shapes[comm.rank], int(dice.integers(-2, 1))
    if origin == 0:
        x = aj.ndarray(kind, shape, needs_grad=True)
    else:
        x = field(shape, kind, offset=(origin,) * len(shape))
    at = {axis: index + origin for axis, index in held.items()}
    values, seeds = (random((len(sources), *element), seed, each) for each in range(2))
    x.from_numpy(values[own].reshape(shape + element))
    with aj.ad.Tape():
        mpi.exchange_halo(x, axes, widths, at=at, **options)
        x.grad.from_numpy(seeds[own].reshape(shape + element))
    gradient = np.zeros_like(seeds)
    np.add.at(gradient, sources, seeds)
    assert np.array_equal(x.to_numpy().ravel(), values[sources][own].ravel()), seed
    assert np.array_equal(x.grad.to_numpy().ravel(), gradient[own].ravel()), seed
    if comm != WORLD:
        comm.Free()


@case
def random_exchanges_move_the_right_cells_and_gradients():
    for seed in range(int(os.environ.get("ADJOIN_MPI_SEEDS", "30"))):
        check_random_exchange(seed)


@case
def every_type_is_exchanged_and_summed():
    lower, upper = (RANK - 1) % RANKS, (RANK + 1) % RANKS
    balls = aj.Struct.field({"mass": aj.bf16, "kind": aj.u8, "id": aj.i64}, shape=3)
    balls.fill(RANK + 1)
    mpi.exchange_halo(balls, periodic=True)
    for member in balls.to_numpy().values():
        assert member.tolist() == [lower + 1, RANK + 1, upper + 1]
    mpi.all_reduce(balls)
    for member in balls.to_numpy().values():
        assert member.tolist() == [RANKS * (RANKS + 1) // 2] * 3
    half = field(3, aj.f16)
    half.fill(0.5)
    with aj.ad.Tape():
        mpi.all_reduce(half)
        half.grad.fill(1 + 2**-15)  # which f16 lacks
    assert (half[1], half.grad[1]) == (RANKS / 2, RANKS * (1 + 2**-15))


@case
def one_component_is_exchanged_alone():
    x = field(3, aj.types.vector(2, float))
    x.fill(RANK)
    mpi.exchange_halo(x.get_scalar_field(1), periodic=True)
    assert x[0].tolist() == [RANK, (RANK - 1) % RANKS]


@case
def large_halos_arrive_whole():
    x = field((3, 200_000), needs_grad=False)
    x.from_numpy(random(x.shape, RANK))
    mpi.exchange_halo(x, periodic=True)
    assert np.array_equal(x.to_numpy()[2], random(x.shape, (RANK + 1) % RANKS)[1])


# ---- A simulation on a ring


ROWS, COLUMNS, STEPS = 45, 64, 40


@aj.kernel
def advance(u: aj.types.ndarray(), change: aj.types.ndarray(), gain: aj.types.ndarray()):
    for i, j in aj.ndrange((1, u.shape[0] - 1), COLUMNS):
        change[i, j] = gain[None] * aj.sin(u[i - 1, j] - 0.5 * u[i + 1, j])
    for i, j in aj.ndrange((1, u.shape[0] - 1), COLUMNS):
        u[i, j] += change[i, j]


@aj.kernel
def add_squares(u: aj.types.ndarray(), loss: aj.types.ndarray()):
    for i, j in aj.ndrange((1, u.shape[0] - 1), COLUMNS):
        loss[None] += u[i, j] ** 2


def ring_loss(u, gain=0.1):
    for _ in range(STEPS):
        u = u + gain * np.sin(np.roll(u, 1, 0) - 0.5 * np.roll(u, -1, 0))
    return np.sum(u**2)


def slope_of(function, x, direction):
    """A complex step, which is exact to rounding."""
    return function(x + 1e-30j * direction).imag / 1e-30


class Ring:
    START, DIRECTION = (random((ROWS, COLUMNS), seed) / 20 for seed in (1, 2))

    def __init__(self):
        self.shape = self.own(self.START).shape
        make = functools.partial(aj.ndarray, float, needs_grad=True)
        self.start, self.u, self.change, self.gain, self.loss = map(
            make, [self.shape] * 3 + [()] * 2
        )
        self.start.from_numpy(self.own(self.START))
        self.gain.fill(0.1)

    def own(self, whole):
        return np.pad(whole[band(ROWS)], ((1, 1), (0, 0)))

    def run(self):
        self.u.copy_from(self.start)
        for _ in range(STEPS):
            mpi.exchange_halo(self.u, periodic=True)
            advance(self.u, self.change, self.gain)
        add_squares(self.u, self.loss)
        mpi.all_reduce(self.loss)

    def along(self, direction, part):
        return WORLD.allreduce(np.vdot(part, self.own(direction)))

    def check(self):
        close(self.loss[None], ring_loss(self.START))
        expected = slope_of(ring_loss, self.START, self.DIRECTION)
        close(self.along(self.DIRECTION, self.start.grad.to_numpy()), expected)
        mpi.all_reduce(self.gain.grad)
        close(self.gain.grad[None], slope_of(functools.partial(ring_loss, self.START), 0.1, 1))


@case
def a_field_updated_in_place_is_copied_once_a_step():
    ring = Ring()
    with aj.ad.Tape(ring.loss) as tape:
        ring.run()
    ring.check()
    state = 8 * math.prod(ring.shape)  # which the steps overwrite, with or without an exchange
    assert tape.statistics.bytes_copied <= (STEPS + 1) * state


@case
def ranks_may_checkpoint_differently():
    for tight in {0, RANKS - 1}:
        ring = Ring()
        state, halos = 8 * math.prod(ring.shape), STEPS * 2 * 8 * COLUMNS
        budget = halos + (12 if tight == RANK else 17) * state
        is_limited = RANK in (tight, 1)
        with aj.ad.Tape(ring.loss, memory=budget if is_limited else None) as tape:
            ring.run()
            end = ring.u.to_numpy()
        assert (tape.statistics.launches_repeated > 0) == is_limited
        assert np.array_equal(ring.u.to_numpy(), end)
        ring.check()


@case
def forward_mode_exchanges_tangents_and_gives_hessian_products():
    ring = Ring()
    direction = ring.own(ring.DIRECTION)
    product = aj.ad.hvp(ring.run, ring.loss, ring.start, direction)
    close(ring.loss.dual[None], slope_of(ring_loss, ring.START, ring.DIRECTION))
    ring.check()
    other = random((ROWS, COLUMNS), 3)
    ends = [slope_of(ring_loss, ring.START + h * ring.DIRECTION, other) for h in (1e-6, -1e-6)]
    close(ring.along(other, product), (ends[0] - ends[1]) / 2e-6, rtol=1e-6)

    ring.loss.fill(0)
    with aj.ad.FwdMode(ring.loss, ring.gain):  # a parameter that every rank has
        ring.run()
    close(ring.loss.dual[None], slope_of(functools.partial(ring_loss, ring.START), 0.1, 1))


@case
def an_exchange_along_a_time_axis_copies_nothing():
    ring = Ring()
    u, loss = field((STEPS + 1, *ring.shape)), field()
    rows = (1, ring.shape[0] - 1)

    @aj.kernel
    def step(t: int):
        for i, j in aj.ndrange(rows, COLUMNS):
            u[t + 1, i, j] = u[t, i, j] + 0.1 * aj.sin(u[t, i - 1, j] - 0.5 * u[t, i + 1, j])

    @aj.kernel
    def measure():
        for i, j in aj.ndrange(rows, COLUMNS):
            loss[None] += u[STEPS, i, j] ** 2

    u.from_numpy(np.pad([ring.own(ring.START)], ((0, STEPS), (0, 0), (0, 0))))
    with aj.ad.Tape(loss) as tape:
        for t in range(STEPS):
            mpi.exchange_halo(u, periodic=True, at={0: t})
            step(t)
        measure()
        mpi.all_reduce(loss)
    assert tape.statistics.bytes_copied == 0
    expected = slope_of(ring_loss, ring.START, ring.DIRECTION)
    close(ring.along(ring.DIRECTION, u.grad.to_numpy()[0]), expected)


@case
def an_exchange_copies_only_the_halo_that_a_gradient_needs():
    u, loss = (aj.ndarray(float, shape, needs_grad=True) for shape in [(50, COLUMNS), ()])
    with aj.ad.Tape(loss) as tape:
        for _ in range(STEPS):
            add_squares(u, loss)
            mpi.exchange_halo(u, axis=1, periodic=True)
        mpi.all_reduce(loss)
    halo = 2 * 48 * 8
    assert tape.statistics.bytes_copied == (STEPS + 1) * halo  # and once, to put back at the end


@case
def what_the_host_overwrites_after_it_was_sent_keeps_its_gradient():
    x = field(3)
    with aj.ad.Tape():
        mpi.exchange_halo(x, periodic=True)
        x[1] = 5
        x.grad.from_numpy([1, 100, 2])
    assert x.grad.to_numpy().tolist() == [0, 3, 0]


@case
def what_no_grad_receives_is_a_constant():
    x = field(3)
    with aj.ad.Tape():
        x.copy_from(start := field(3))
        aj.ad.no_grad(mpi.exchange_halo)(x, periodic=True)
        x.grad.from_numpy([1, 100, 2])
    assert start.grad.to_numpy().tolist() == [0, 100, 0]


@case
def a_custom_gradient_answers_for_an_exchange_and_may_repeat_it():
    x = field(3)
    exchange = aj.ad.grad_replaced(lambda: mpi.exchange_halo(x, periodic=True))
    aj.ad.grad_for(exchange)(lambda: (exchange(), x.grad.from_numpy(2 * x.grad.to_numpy())))
    with aj.ad.Tape():
        exchange()
        x.grad.from_numpy([1, 100, 2])
    assert x.grad.to_numpy().tolist() == [2, 200, 4]


@case
def a_backward_pass_that_failed_leaves_nothing_for_the_next():
    x, group = field(), WORLD.Dup()
    with aj.ad.Tape(x):
        mpi.all_reduce(x, comm=group)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyError), aj.ad.Tape(x):
        mpi.all_reduce(x, comm=group)
        patch.setattr(mpi._operations.Sum, "send", lambda *arguments: {}["absent"])
    with aj.ad.Tape(x):
        mpi.all_reduce(x, comm=group)
    assert x.grad[None] == 1
    with pytest.raises(aj.AdjoinRuntimeError, match="was freed before the end"), aj.ad.Tape(x):
        mpi.all_reduce(x, comm=group)
        group.Free()


# ---- Sums


@aj.kernel
def add_power(x: aj.types.ndarray(), scale: aj.types.ndarray(), total: aj.types.ndarray()):
    for i in x:
        total[None] += aj.sin(x[i] * scale[None]) ** 2


def numbers(*values):
    arrays = [aj.ndarray(float, np.shape(value), needs_grad=True) for value in values]
    for array, value in zip(arrays, values):
        array.from_numpy(np.asarray(value, float))
    return arrays


@case
def a_sum_may_feed_local_work_and_shared_terms_may_follow_the_last():
    def expected(x, scale=0.3):
        norm = np.sum(np.sin(x * scale) ** 2)
        return np.sum(np.sin(x * norm) ** 2) + np.sin(2 * scale) ** 2

    whole = random(9, 4) / 20
    x, scale, norm, loss, two = numbers(whole[band(9)], 0.3, 0, 0, [2])
    with aj.ad.Tape(loss):
        add_power(x, scale, norm)
        mpi.all_reduce(norm)
        add_power(x, norm, loss)
        mpi.all_reduce(loss)
        add_power(two, scale, loss)
    mpi.all_reduce(scale.grad)
    close(loss[None], expected(whole))
    close(x.grad.to_numpy(), [slope_of(expected, whole, unit) for unit in np.eye(9)[band(9)]])
    close(scale.grad[None], slope_of(functools.partial(expected, whole), 0.3, 1))


@case
def each_group_of_ranks_may_have_a_loss_of_its_own():
    group = WORLD.Split(RANK % 2, -RANK)
    x, scale, loss, count = *numbers([RANK + 1], 1, 0), aj.ndarray(int, ())
    count.fill(1)
    with aj.ad.Tape(loss):
        mpi.all_reduce(count)  # no derivative passes through this
        add_power(x, scale, loss)
        mpi.all_reduce(loss, comm=group)
    assert count[None] == RANKS
    close(x.grad[0], np.sin(2 * (RANK + 1)))
    close(loss[None], sum(np.sin(each + 1) ** 2 for each in range(RANK % 2, RANKS, 2)))


@case
def a_loss_that_the_ranks_do_not_share_is_refused():
    x, scale, loss = numbers([RANK + 1] * 3, 1, 0)
    for communicate, cause in [
        (lambda: mpi.exchange_halo(x), "they share no loss; within the tape, all_reduce it"),
        (lambda: mpi.all_reduce(loss), "the ranks' losses differ, from"),
        (lambda: (mpi.all_reduce(x), loss.fill(np.nan if RANK else 0)), "differ.* and NaN"),
    ] * (RANKS > 1):
        with pytest.raises(aj.AdjoinGradientError, match=cause), aj.ad.Tape(loss):
            communicate()
            add_power(x, scale, loss)
    x.fill(RANK + 1)
    if RANKS > 1:
        with pytest.raises(aj.AdjoinGradientError, match="losses differ"), aj.ad.Tape(loss):
            loss.fill(1e10)  # beside which each rank's own term is small
            mpi.all_reduce(loss)
            add_power(x, scale, loss)
    with aj.ad.Tape(loss):
        loss.fill(1e10)
        mpi.all_reduce(loss)
        loss[None] += 1 + RANK * 1e-5  # a few roundings apart
    with aj.ad.Tape(loss):
        loss.fill(np.nan if RANK else 0)
        mpi.all_reduce(loss)
    assert math.isnan(loss[None]) == (RANKS > 1)


# ---- Refusals, and the machine


@case
def what_cannot_repeat_a_message_is_refused():
    x, loss = field(3), field()
    for call in (mpi.exchange_halo, mpi.all_reduce):
        with pytest.raises(aj.AdjoinRuntimeError, match="a graph cannot record"), aj.Graph():
            call(x)
        refusal = pytest.raises(aj.AdjoinGradientError, match="grad_check cannot follow")
        with refusal, aj.ad.Tape(loss, grad_check=[x]):
            call(x)
        codes = aj.ndarray(aj.u8, 3, needs_grad=True)
        with pytest.raises(aj.AdjoinGradientError, match="derivative of u8 codes"), aj.ad.Tape():
            call(codes)


@case
def bad_arguments_are_named_and_change_nothing():
    x = field((6, 4))
    x.fill(RANK)
    grid = WORLD.Create_cart([RANKS, 1])
    for kind, cause, options in [
        (ValueError, r"shape \(6, 4\) has no axis 2", {"axis": 2}),
        (
            ValueError,
            "axis 1 has 4 cells, so width can be from 0 to 1, not 2",
            {"axis": 1, "width": 2},
        ),
        (ValueError, "from 0 to 2, not -1", {"width": -1}),
        (TypeError, "width is an integer", {"width": 1.5}),
        (ValueError, "one for each of the 2 axes", {"width": (1, 1, 1), "comm": grid}),
        (ValueError, "comm has 1 dimension", {"axis": (0, 1)}),
        (ValueError, "named twice", {"axis": (1, -1), "comm": grid}),
        (ValueError, "named twice", {"axis": 0, "at": {0: 1}}),
        (IndexError, "index 4 for axis 1, which runs from 0 to 3", {"at": {1: 4}}),
        (TypeError, "at is a dictionary", {"at": 1}),
        (ValueError, "has its own periods", {"periodic": True, "comm": grid}),
        (TypeError, "comm is a communicator of mpi4py, not int", {"comm": 0}),
        (ValueError, "COMM_NULL", {"comm": MPI.COMM_NULL}),
    ]:
        with pytest.raises(kind, match=cause):
            mpi.exchange_halo(x, **options)
    with pytest.raises(TypeError, match=r"takes a field or an ndarray of Adjoin, not .*numpy"):
        mpi.all_reduce(np.zeros(3))
    with pytest.raises(TypeError, match="cannot sum u1"):
        mpi.all_reduce(aj.field(aj.u1, 3))
    mpi.all_reduce(x)
    assert np.all(x.to_numpy() == sum(range(RANKS)))


@case
def the_users_messages_are_left_alone():
    box = np.zeros(1)
    waiting = WORLD.Irecv(box)
    mpi.exchange_halo(field(3), periodic=True)
    WORLD.Send(np.ones(1), RANK)
    waiting.Wait()
    assert box[0] == 1


@case
def ranks_share_the_cores_unless_told():
    share = max(len(os.sched_getaffinity(0)) // RANKS, 1)
    assert (aj.cfg.cpu_max_num_threads or len(os.sched_getaffinity(0))) == share
    aj.init(cpu_max_num_threads=3, log_level=aj.WARN)
    assert aj.cfg.cpu_max_num_threads == 3


@case
def the_example():
    """It comes last, since it changes `init`."""
    os.environ["ADJOIN_DEVICE"] = "cpu"
    aj.init = functools.partial(aj.init, default_fp=aj.f64)
    sys.path.append(str(Path(__file__).resolve().parents[2] / "examples"))
    import wave_speed_mpi as wave

    losses = wave.train(1)
    start = wave.speed.to_numpy()
    wave.compute_gradient()
    loss, gradient = wave.loss[None], wave.speed.grad.to_numpy()
    direction, ends = np.random.default_rng(1).normal(size=start.shape), []
    for step in (1e-7, -1e-7):
        wave.speed.from_numpy(start + step * direction)
        wave.loss[None] = 0
        wave.compute_loss()
        ends.append(wave.loss[None])
    close(np.vdot(gradient, direction), (ends[0] - ends[1]) / 2e-7, rtol=1e-4)
    np.savez(f"{sys.argv[1]}/{RANK}", losses=[*losses, loss], gradient=gradient)


if __name__ == "__main__":
    os.environ["ADJOIN_DEVICE"] = sys.argv[2]
    for name in sys.argv[3:] or CASES:
        aj.init(default_fp=aj.f64, log_level=aj.WARN)
        CASES[name]()
    if RANK == 0:
        print("all passed")
