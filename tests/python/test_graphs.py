"""A replay has the effect of making the recorded calls again."""

import gc
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adjoin as aj

Array = aj.types.ndarray(aj.f32, 1)


def array_of(values, **options):
    array = aj.ndarray(aj.f32, len(values), **options)
    array.from_numpy(np.array(values, "f4"))
    return array


def paths(graph):
    """Each part's way, or the reason why the host has it. A CPU has lists and no sequences."""
    usual = "list" if aj.cfg.arch == aj.cpu else "sequence"
    parts = graph.report()["parts"]
    assert all(part["replay"] in (usual, "host") for part in parts)
    return [part["reason"] or "device" for part in parts]


@aj.kernel
def axpy(a: aj.f32, x: Array, y: Array):
    for i in x:
        y[i] += a * x[i]


@aj.kernel
def swing(x: Array):
    for i in x:
        x[i] = aj.sin(x[i]) + x[i]


@aj.kernel
def add_squares(x: Array, total: Array):
    for i in x:
        total[0] += x[i] ** 2


def slope_of_swings(x, steps):
    slope = np.ones_like(x)
    for _ in range(steps):
        x, slope = np.sin(x) + x, slope * (np.cos(x) + 1)
    return x, 2 * x * slope


def test_launches_are_one_part_and_see_present_contents(arch):
    x, y = array_of([1, 2, 3]), array_of([0, 0, 0])
    with aj.Graph() as graph:
        for a in range(300):
            axpy(a, x, y)
    total = sum(range(300))
    assert_array_equal(y.to_numpy(), [total, 2 * total, 3 * total])
    x.fill(1)
    graph()
    graph()
    assert_array_equal(y.to_numpy(), [3 * total, 4 * total, 5 * total])
    assert paths(graph) == ["device"]
    assert [graph.report()["parts"][0][key] for key in ("tasks", "transfers")] == [300, 0]


def test_writes_are_repeated_with_the_values_that_they_had(arch):
    pairs = aj.Vector.field(2, aj.i8, 5)
    small, plain = aj.field(aj.u8, 7), aj.ndarray(aj.f32, 3)
    values = np.array([1, 2, 3], "f4")
    with aj.Graph() as graph:
        plain.from_numpy(values)
        small.fill(0)
        small[5] = 9
        pairs.get_scalar_field(1).fill(4)
    values[:] = 0
    for each in (pairs, small, plain):
        each.fill(7)
    graph()
    assert_array_equal(plain.to_numpy(), [1, 2, 3])
    assert_array_equal(small.to_numpy(), [0, 0, 0, 0, 0, 9, 0])
    assert_array_equal(pairs.to_numpy(), [[7, 4]] * 5)
    gaps = ["the host writes to a view that has gaps"]  # on a GPU, the package has a kernel for it
    assert paths(graph) == ["device"] + gaps * (aj.cfg.arch == aj.cpu)


def test_an_array_made_within_starts_at_zero_and_dead_ones_keep_their_contents(arch):
    x, y = array_of([1, 2]), array_of([0, 0])
    with aj.Graph() as graph:
        temporary = aj.ndarray(aj.f32, 2)
        axpy(1, x, temporary)
        axpy(1, temporary, y)
    del x, temporary
    gc.collect()
    others = [array_of([50, 50]) for _ in range(4)]
    graph()
    assert_array_equal(y.to_numpy(), [2, 4])
    assert all(other[0] == 50 for other in others)


def test_a_gradient_that_an_older_array_gains_is_not_zeroed(arch):
    x = aj.field(aj.f32, 2)
    with aj.Graph() as graph:
        aj.root.lazy_grad()
    x.grad.fill(3)
    graph()
    assert x.grad[0] == 3
    assert paths(graph) == []


@pytest.mark.parametrize("memory", [None, 12 * 1024])
def test_a_backward_pass_through_updates_in_place(arch, memory):
    start, x = (aj.ndarray(aj.f32, 256, needs_grad=True) for _ in range(2))
    loss = aj.ndarray(aj.f32, 1, needs_grad=True)
    with aj.Graph() as graph:
        start.grad.fill(0)
        x.grad.fill(0)
        with aj.ad.Tape(loss, memory=memory) as tape:
            x.fill(0)
            axpy(1, start, x)
            for _ in range(3):
                swing(x)
            for _ in range(12):
                add_squares(x, loss)
                axpy(-2, x, x)
    assert (tape.statistics.launches_repeated > 0) == bool(memory)
    for seed in range(2):
        values = np.random.default_rng(seed).uniform(-1, 1, 256).astype("f4")
        start.from_numpy(values)
        graph()
        end, slope = slope_of_swings(values.astype("f8"), 3)
        assert_allclose(x.to_numpy(), end, rtol=1e-5)
        assert_allclose(start.grad.to_numpy(), 12 * slope, rtol=1e-3, atol=1e-4)
    assert paths(graph) == ["device"]


def test_a_loop_that_goes_deeper_than_when_it_was_recorded(arch):
    @aj.kernel
    def grow(x: Array, limit: Array, y: Array):
        for i in x:
            v = x[i]
            while v < limit[i]:
                v *= 1 + x[i] / 4
            x[i] = v
            y[0] += x[i]

    x, y = array_of([1, 1], needs_grad=True), array_of([0], needs_grad=True)
    limit = array_of([1.1, 1.1])
    with aj.Graph() as graph:
        x.fill(1)
        x.grad.fill(0)
        with aj.ad.Tape(y):
            grow(x, limit, y)
    steps = np.array([3, 200])
    limit.from_numpy((1.25 ** (steps - 0.5)).astype("f4"))
    graph()
    assert_allclose(x.grad.to_numpy(), 1.25**steps * (1 + steps / 5), rtol=1e-4)
    assert_allclose(x.to_numpy(), 1.25**steps, rtol=1e-4)
    assert "the depth of its loops is measured, and may outgrow their room" in paths(graph)


def test_bounds_are_loaded_anew_and_prints_and_checks_work(arch, capsys):
    aj.init(arch, debug=True, enable_fallback=False)
    count, x = aj.field(aj.i32, ()), aj.field(aj.i32, 4)

    @aj.kernel
    def bump():
        print(count[None])
        for i in range(count[None]):
            x[i] += 1

    count[None] = 1
    with aj.Graph() as graph:
        bump()
    count[None] = 3
    graph()
    assert_array_equal(x.to_numpy(), [2, 1, 1, 0])
    assert capsys.readouterr().out.endswith("1\n3\n")
    assert paths(graph) == ["device", "it prints", "it is checked, or may warn"]
    assert graph.report()["parts"][1]["kernel"] == "bump"
    count[None] = 5
    with pytest.raises(AssertionError, match="index"):
        graph()


def test_an_unchecked_loop_to_a_loaded_bound(arch):
    count, x = aj.field(aj.i32, ()), aj.field(aj.i32, 4)

    @aj.kernel
    def bump():
        for i in range(count[None]):
            x[i] += 1

    with aj.Graph() as graph:
        bump()
    count[None] = 3
    graph()
    assert_array_equal(x.to_numpy(), [1, 1, 1, 0])
    assert paths(graph) == ["device", "its bounds are loaded from memory"]


@aj.kernel
def scale_at_random(x: Array, y: Array):
    for i in x:
        y[i] = x[i] * aj.random()


def test_random_numbers_are_those_of_the_calls_made_again(arch):
    def run(replays):
        aj.init(arch, random_seed=5, enable_fallback=False)
        x, y = array_of([1] * 4, needs_grad=True), array_of([0] * 4, needs_grad=True)

        def step():
            x.grad.fill(0)
            with aj.ad.Tape():
                axpy(0, y, y)
                scale_at_random(x, y)
                y.grad.fill(1)

        with aj.Graph() as graph:
            step()
        assert paths(graph).count("it draws new random numbers each time") == 2
        drawn = []
        for again in (graph if replays else step, graph if replays else step, step):
            again()
            assert_array_equal(x.grad.to_numpy(), y.to_numpy())
            drawn += list(y.to_numpy())
        return drawn

    drawn = run(replays=True)
    assert len(set(drawn)) == 12
    assert drawn == run(replays=False)


def test_a_bare_gradient_follows_the_random_numbers_of_a_replay():
    x, y = array_of([1] * 4, needs_grad=True), array_of([0] * 4, needs_grad=True)

    def backward():
        x.grad.fill(0)
        y.grad.fill(1)
        scale_at_random.grad(x, y)

    with aj.Graph() as forward:
        scale_at_random(x, y)
    backward()
    with aj.Graph() as both:
        scale_at_random(x, y)
        backward()
    both()
    assert_array_equal(x.grad.to_numpy(), y.to_numpy())
    forward()
    backward()
    assert_array_equal(x.grad.to_numpy(), y.to_numpy())
    forward()
    with pytest.raises(aj.AdjoinGradientError, match="came before the graph"), aj.Graph():
        backward()


def test_a_gradient_is_refused_if_its_plan_no_longer_holds(arch):
    frame, loss = aj.field(aj.i32, ()), aj.field(aj.f32, (), needs_grad=True)
    x = aj.field(aj.f32, (9, 2), needs_grad=True)

    @aj.kernel
    def advance():
        for p in range(2):
            x[frame[None] + 1, p] = x[frame[None], p] ** 2
            loss[None] += x[frame[None] + 1, p]
        frame[None] += 1

    x.fill(1)
    with aj.Graph() as graph, aj.ad.Tape(loss):
        advance()
        advance()
    assert "the host checks the integers that a gradient's plan rests on" in paths(graph)
    x[2, 0] = 3
    with pytest.raises(aj.AdjoinGradientError, match="read 0 from 'frame', but now it reads 2"):
        graph()
    assert (frame[None], x[4, 0], x.grad[0, 0], x.grad[2, 0]) == (4, 81, 0, 0)
    frame[None] = 0
    x[0, 0] = 2
    graph()
    assert x.grad[0, 0] == 2 * 2 + 4 * 2**3


def test_a_loop_bound_that_changes_is_followed_or_refused_by_name(arch):
    x, loss = aj.field(aj.f32, 5, needs_grad=True), aj.field(aj.f32, (), needs_grad=True)
    first, last, power = (aj.field(aj.i32, ()) for _ in range(3))

    @aj.kernel
    def add_powers():
        start = first[None]
        for i in range(last[None]):
            value = x[i]
            for _ in range(power[None]):
                value *= 2
            loss[None] += value**2
        for i in range(start, last[None]):
            loss[None] += x[i] ** 2

    x.fill(1)
    first[None], last[None], power[None] = 1, 2, 1
    with aj.Graph() as graph, aj.ad.Tape(loss):
        add_powers()
    power[None] = 2
    graph()
    assert x.grad.to_numpy().tolist() == [32, 34, 0, 0, 0]
    last[None] = 3
    with pytest.raises(aj.AdjoinGradientError, match=r"2 from .* on 'last', but now it reads 3"):
        graph()
    first[None], last[None] = 0, 2
    with pytest.raises(aj.AdjoinGradientError, match="depends on 'first'"):
        graph()


def test_a_sparse_write_may_change_other_cells(arch):
    x, loss = aj.field(aj.f32, 4096, needs_grad=True), aj.field(aj.f32, (), needs_grad=True)
    index = aj.field(aj.i32, 2)

    @aj.kernel
    def square_some():
        for k in index:
            x[index[k]] = x[index[k]] ** 2
            loss[None] += x[index[k]]

    x.fill(3)
    index[1] = 1
    with aj.Graph() as graph, aj.ad.Tape(loss):
        square_some()
    index.from_numpy(np.array([2000, 4000], "i4"))
    graph()
    assert (x.grad[2000], x.grad[4000], x.grad[0], x[2000]) == (6, 6, 0, 9)


def test_a_custom_backward_function_is_not_called_again(arch):
    x, y = array_of([1, 2], needs_grad=True), array_of([0, 0], needs_grad=True)
    calls = []

    @aj.ad.grad_replaced
    def forward():
        axpy(1, x, y)

    @aj.ad.grad_for(forward)
    def backward():
        calls.append(1)
        axpy(5, y.grad, x.grad)

    y.grad.fill(1)
    with aj.Graph() as graph, aj.ad.Tape():
        forward()
    graph()
    assert (x.grad[0], len(calls)) == (10, 1)


def test_tangents_are_carried_only_by_a_graph_that_recorded_them():
    x, y = aj.field(aj.f32, (), needs_dual=True), aj.field(aj.f32, (), needs_dual=True)

    @aj.kernel
    def cube():
        y[None] = x[None] ** 3

    with aj.Graph() as plain:
        cube()
    with aj.Graph() as graph, aj.ad.FwdMode(y, x):
        cube()
    x[None] = 2
    graph()
    assert y.dual[None] == 12
    with pytest.raises(RuntimeError, match="recorded with forward mode off"), aj.ad.FwdMode(y, x):
        plain()


@pytest.mark.cpu_only
def test_numpy_arrays_stay_live_on_the_cpu():
    x, loss = np.ones(2, "f4"), array_of([0], needs_grad=True)
    weights = array_of([1, 1], needs_grad=True)

    @aj.kernel
    def weigh(x: Array, offset: Array, weights: Array, loss: Array):
        for i in x:
            loss[0] += weights[i] * (x[i] + offset[i])
            x[i] = 0

    with aj.Graph() as graph, aj.ad.Tape(loss):
        weights.grad.fill(0)
        weigh(x, np.full(2, 10, "f4"), weights, loss)
    others = [np.zeros(2, "f4") for _ in range(10)]
    x[:] = 5, 6
    graph()
    assert_array_equal(weights.grad.to_numpy(), [15, 16])
    assert not x.any() and not np.any(others)
    with pytest.raises(aj.AdjoinGradientError, match="a graph cannot repeat that"):  # noqa: SIM117
        with aj.Graph(), aj.ad.Tape(loss):
            weigh(x, x.copy(), weights, loss)
            x[0] = 1
            weigh(x, x.copy(), weights, loss)


@pytest.mark.parametrize("arch", ["vulkan", "cuda", "hip"], indirect=True)
def test_a_numpy_array_that_would_be_copied_is_refused(arch):
    with pytest.raises(RuntimeError, match="pass an ndarray"), aj.Graph():
        axpy(1, np.ones(2, "f4"), array_of([0, 0]))


def test_misuse_is_named_and_leaves_the_context_usable():
    x = array_of([1], needs_grad=True)

    @aj.kernel
    def first(x: Array) -> aj.f32:
        return x[0]

    with aj.Graph() as graph:
        axpy(1, x, x)
        for read in (lambda: x[0], x.to_numpy):
            with pytest.raises(RuntimeError, match="cannot read an array"):
                read()
        with pytest.raises(RuntimeError, match="already recording"), aj.Graph():
            pass
        with pytest.raises(RuntimeError, match="has not finished recording"):
            graph()
    with pytest.raises(RuntimeError, match="a kernel's result"), aj.Graph():
        first(x)
    with pytest.raises(RuntimeError, match="while another records"), aj.Graph():
        graph()
    with pytest.raises(RuntimeError, match="record the tape within the graph"), aj.ad.Tape():
        graph()
    with pytest.raises(RuntimeError, match="begin the graph first"), aj.ad.Tape(), aj.Graph():
        pass
    with pytest.raises(RuntimeError, match="records only once"), graph:
        pass
    graph()
    assert first(x) == 4
    aj.init()
    with pytest.raises(RuntimeError, match="reset"):
        graph()


def test_a_launch_that_failed_part_way_leaves_no_graph():
    aj.init(debug=True)
    x = array_of([1, 2])
    with pytest.raises(RuntimeError, match="failed part way"), aj.Graph():  # noqa: SIM117
        with pytest.raises(AssertionError):
            axpy(1, x, array_of([1]))


@pytest.mark.parametrize("memory", [None, 10 * 1024])
def test_a_replay_that_fails_going_backward_leaves_the_values_of_its_forward_pass(arch, memory):
    aj.init(arch, debug=True, enable_fallback=False)
    x, fatal = aj.ndarray(aj.f32, 256, needs_grad=True), aj.field(aj.i32, ())

    @aj.kernel
    def check(step: aj.i32):
        assert step != fatal[None]

    @aj.ad.grad_replaced
    def mark(step):
        pass

    aj.ad.grad_for(mark)(check)
    with aj.Graph() as graph, aj.ad.Tape(memory=memory) as tape:
        for step in range(1, 13):
            mark(step)
            swing(x)
    assert (tape.statistics.launches_repeated > 0) == bool(memory)
    for step in (12, 7, 1):
        fatal[None] = step
        x.fill(step * 1e-5)
        with pytest.raises(AssertionError):
            graph()
        assert_allclose(x.to_numpy(), slope_of_swings(np.float64(step * 1e-5), 12)[0], rtol=1e-5)


def test_many_arguments(arch):
    fields = [aj.field(aj.i32, 3) for _ in range(40)]

    @aj.kernel
    def shift(step: aj.i32):
        for i in range(3):
            for k in aj.static(range(39)):
                fields[k][i] = fields[k + 1][i] + step

    with aj.Graph() as graph:
        shift(1)
        shift(100)
    shift(0)
    graph()
    assert (fields[0][2], fields[38][0]) == (202, 100)
    assert paths(graph) == ["device"]


@aj.kernel
def blend(x: Array, y: Array):
    first = x[0]
    for i in y:
        y[i] = aj.tanh(y[i] * first + 0.5)


@pytest.mark.parametrize("seed", range(3))
def test_any_program_replays_to_the_bits_of_its_calls(arch, seed):
    arrays = [aj.ndarray(aj.f32, 1, needs_grad=True) for _ in range(4)]

    def program():
        chance = random.Random(seed)
        for _ in range(2):
            with aj.ad.Tape(memory=chance.choice([None, 700])):
                for _ in range(30):
                    x, y = chance.sample(arrays, 2)
                    kernel, *arguments = chance.choice(
                        [(axpy, -0.5, x, y), (swing, x), (blend, x, y), (x.fill, 0.25)]
                    )
                    kernel(*arguments)
                y.grad.fill(1)

    def outcome(run):
        for number, array in enumerate(arrays):
            array.fill(number - 1.5)
            array.grad.fill(number)
        run()
        return [(array[0], array.grad[0]) for array in arrays]

    with aj.Graph() as graph:
        program()
    assert outcome(graph) == outcome(program)
