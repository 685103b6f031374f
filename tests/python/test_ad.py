"""The tape, forward mode, custom gradients and Hessian products, against closed forms."""

import gc
import warnings

import numpy as np
import pytest

import adjoin as aj

START = np.array([0.5, -1.0, 2.0])


@aj.data_oriented
class Model:
    """y = x^2, and the loss is the sum of x y."""

    def __init__(self, dtype=aj.f32, **options):
        options = options or {"needs_grad": True}
        self.x, self.y = (aj.field(dtype, 3, **options) for _ in range(2))
        self.loss = aj.field(dtype, (), **options)
        self.x.from_numpy(START)

    @aj.kernel
    def square(self):
        for i in self.x:
            self.y[i] = self.x[i] ** 2

    @aj.kernel
    def total(self):
        for i in self.x:
            self.loss[None] += self.x[i] * self.y[i]

    def run(self):
        self.square()
        self.total()


def assert_close(field, expected):
    np.testing.assert_allclose(field.to_numpy(), expected, rtol=1e-5, atol=1e-6)


# ---- The tape


def test_an_element_written_under_a_tape_is_a_constant(arch):
    model = Model()
    with aj.ad.Tape(model.loss):
        model.square()
        model.y[1] = 7
        model.total()
        model.x[2] = 100
    assert_close(model.x.grad, [0.75, 7, 12])
    assert_close(model.x, [0.5, -1, 100])


def test_a_write_to_one_component_leaves_the_gradient_of_the_others():
    x, loss = aj.Vector.field(2, float, (), needs_grad=True), aj.field(float, (), needs_grad=True)

    @aj.kernel
    def add():
        loss[None] += x[None].norm_sqr()

    x.fill([1, 2])
    with aj.ad.Tape(loss):
        add()
        x[None].x = 5
        add()
    assert_close(x.grad, [2, 8])


def test_a_budget_repeats_launches_and_fills_and_keeps_the_gradient():
    x, rate = (aj.Vector.field(2, aj.f64, 1024, needs_grad=True) for _ in range(2))
    loss = aj.ndarray(aj.f64, 1, needs_grad=True)

    @aj.kernel
    def step():
        for i in x:
            x[i] = aj.sin(x[i]) * rate[i]

    @aj.kernel
    def total(loss: aj.types.ndarray()):
        for i in x:
            loss[0] += x[i].sum()

    value, slope, budget = np.ones(2), np.ones(2), 24 * 16384
    x.fill(1)
    with aj.ad.Tape(loss, memory=budget) as tape:
        for n in range(60):
            rates = np.array([1, 1 - n / 1000])
            rate.fill(rates)
            step()
            value, slope = np.sin(value) * rates, slope * np.cos(value) * rates
        total(loss)
    np.testing.assert_allclose(x.grad[5].to_numpy(), slope, rtol=1e-12)
    assert tape.statistics.launches_repeated > 0
    assert tape.statistics.peak_bytes <= budget
    with pytest.raises(MemoryError, match="budget"), aj.ad.Tape(loss, memory=100):
        step()


def test_a_tape_keeps_what_dies_while_it_records():
    @aj.kernel
    def product(a: aj.types.ndarray(), b: aj.types.ndarray(), out: aj.types.ndarray()):
        for i in a:
            out[i % out.shape[0]] += a[i] * b[i]

    x, loss = aj.ndarray(float, 2**16, needs_grad=True), aj.ndarray(float, 1, needs_grad=True)
    with aj.ad.Tape(loss):
        middle = aj.ndarray(float, 2**16, needs_grad=True)
        product(x, np.full(2**16, 2, np.float32), middle)
        product(middle, np.full(2**16, 3, np.float32), loss)
        del middle
        gc.collect()
    assert (x.grad.to_numpy() == 6).all()


def test_with_no_loss_the_body_seeds_the_gradients():
    model = Model()
    with aj.ad.Tape(validation=True):
        model.square()
        model.y.grad.from_numpy(np.array([1, 0, 3]))
    assert_close(model.x.grad, [1, 0, 12])


def test_a_body_that_raises_has_no_backward_pass_and_leaves_no_tape():
    model = Model()
    with pytest.raises(ZeroDivisionError), aj.ad.Tape(model.loss):
        model.run()
        raise ZeroDivisionError
    assert_close(model.x.grad, 0)
    with aj.ad.Tape(model.loss):
        model.run()
        with pytest.raises(RuntimeError, match="already in use"), aj.ad.Tape(model.loss):
            pass
    assert_close(model.x.grad, 3 * START**2)


def test_a_reset_inside_a_tape_is_an_error_and_harms_no_later_tape():
    with pytest.raises(aj.AdjoinGradientError, match="reset"), aj.ad.Tape(Model().loss):
        aj.init()
    model = Model()
    with aj.ad.Tape(model.loss):
        model.run()
    assert_close(model.x.grad, 3 * START**2)


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: aj.field(float, 2, needs_grad=True), "must be a 0-D field"),
        (lambda: aj.ndarray(float, 2, needs_grad=True), "only one element"),
        (lambda: aj.field(float, ()), "not allocated"),
    ],
)
def test_a_loss_is_one_number_with_a_gradient(make, text):
    with pytest.raises(RuntimeError, match=text), aj.ad.Tape(make()):
        pass


# ---- Custom gradients


def replaced(model, backward):
    @aj.ad.grad_replaced
    def square(factor=1):
        model.square()
        return "result"

    aj.ad.grad_for(square)(backward)
    return square


def scaled_square(model):
    def backward(factor=1):
        model.y.grad.from_numpy(factor * model.y.grad.to_numpy())
        model.square.grad()

    return replaced(model, backward)


def test_a_custom_gradient_gets_keywords_and_the_values_of_its_time(arch):
    model = Model()
    with aj.ad.Tape(model.loss):
        assert scaled_square(model)(factor=10) == "result"
        model.total()
        model.x.fill(0)
    assert_close(model.x.grad, 21 * START**2)


def test_an_exception_in_a_backward_function_reaches_the_caller_with_values_intact():
    def backward():
        model.x.fill(9)
        raise KeyError("mine")

    model = Model()
    with pytest.raises(KeyError, match="mine"), aj.ad.Tape(model.loss):
        replaced(model, backward)()
        model.total()
    assert_close(model.x, START)
    with pytest.raises(RuntimeError, match="backward pass runs"), aj.ad.Tape(model.loss):
        replaced(model, aj.reset)()


def test_a_tape_is_refused_if_a_replaced_function_raised_or_has_no_gradient():
    model = Model()

    @aj.ad.grad_replaced
    def step(fails):
        model.square()
        if fails:
            raise KeyError

    with pytest.raises(aj.AdjoinGradientError, match=r"step\(\) raised"), aj.ad.Tape(model.loss):  # noqa: SIM117
        with pytest.raises(KeyError):
            step(True)
    with pytest.raises(aj.AdjoinGradientError, match="no grad_for"), aj.ad.Tape(model.loss):
        step(False)


def test_recording_goes_on_after_an_exception_in_no_grad():
    model = Model()

    @aj.ad.no_grad
    def square():
        model.square()
        raise KeyError

    with aj.ad.Tape(model.loss):
        with pytest.raises(KeyError):
            square()
        model.total()
    assert_close(model.x.grad, START**2)


def test_grad_for_needs_a_replaced_function():
    with pytest.raises(RuntimeError, match=r"must be decorated by ad\.grad_replaced"):
        aj.ad.grad_for(lambda: None)(print)
    with pytest.raises(RuntimeError, match=r"\*\*python\*\* function"):
        aj.ad.grad_for(Model().square)(print)


# ---- Checks


@pytest.mark.filterwarnings("error", "ignore:.*this version of lavapipe")
@pytest.mark.parametrize("dtype", [aj.f32, aj.f64])
def test_grad_check_passes_a_right_gradient_and_fails_one_that_is_a_little_wrong(dtype, capsys):
    model = Model(dtype)
    square = scaled_square(model)
    with aj.ad.Tape(model.loss, grad_check=[model.x]):
        square()
        model.total()
    assert "variable 0 passes" in capsys.readouterr().err
    for factor in (0, 1.02):
        tape = aj.ad.Tape(model.loss, grad_check=[model.x])
        with pytest.raises(AssertionError, match="Grad check failed for variable 0"), tape:
            square(factor)
            model.total()
        assert_close(model.x, START)
        assert_close(model.x.grad, (1 + 2 * factor) * START**2)


@pytest.mark.filterwarnings("error", "ignore:.*this version of lavapipe")
def test_grad_check_repeats_writes_numpy_arguments_and_random_numbers(capsys):
    model, unused = Model(aj.f64), aj.ndarray(aj.f64, 2, needs_grad=True)

    @aj.kernel
    def shake(counts: aj.types.ndarray()):
        print("shaken")
        for i in model.x:
            counts[i] += 1
            model.x[i] = model.x[i] ** 2 * counts[i] + aj.random(aj.f64)

    counts = np.zeros(3, np.int32)
    with aj.ad.Tape(model.loss, grad_check=[unused, model.x]):
        shake(counts)
        model.square()
        model.y[0] = 3
        shake(counts)
        model.total()
    output = capsys.readouterr()
    assert (output.out, counts.tolist()) == ("shaken\n" * 2, [2, 2, 2])
    assert "variable 1 passes" in output.err


def test_grad_check_passes_at_a_flat_point():
    model = Model(aj.f64)
    model.x.fill(0)
    with aj.ad.Tape(model.loss, grad_check=[model.x]):
        model.run()
    assert_close(model.x.grad, 0)


# ---- Forward mode


def test_forward_mode_takes_lists_of_shaped_parameters(arch):
    v, s = aj.Vector.field(2, float, 2, needs_dual=True), aj.field(float, (), needs_dual=True)
    out = aj.ndarray(float, 2, needs_dual=True)

    @aj.kernel
    def run(out: aj.types.ndarray()):
        for i in v:
            out[i] = v[i].x * v[i].y * s[None]

    v.from_numpy(np.array([[1, 2], [3, 4]]))
    s[None] = 5
    with aj.ad.FwdMode(out, s):
        run(out)
    assert_close(out.dual, [2, 12])
    with aj.ad.FwdMode(out, [v, s], [[[1, 0], [0, 1]], 10]):
        run(out)
    assert_close(out.dual, [30, 135])


def test_without_clearing_a_sum_adds_to_its_dual_and_a_store_replaces_its_own():
    model = Model(needs_dual=True)
    for _ in range(2):
        with aj.ad.FwdMode(model.loss, model.x, [0, 0, 1], clear_gradients=False):
            model.run()
    assert (model.y.dual[2], model.loss.dual[None]) == (4, 24)


def test_no_grad_stops_a_tangent_and_a_copy_carries_one():
    model, twin = Model(needs_dual=True), aj.field(aj.f64, 3, needs_dual=True)
    with aj.ad.FwdMode(model.loss, model.x, [0, 0, 1]):
        aj.ad.no_grad(model.square)()
        model.total()
        twin.copy_from(model.x)
    assert (model.loss.dual[None], twin.dual[2]) == (4, 1)


def test_forward_mode_says_what_it_lacks_and_ends_after_an_exception():
    model = Model(needs_dual=True)
    for arguments, kind, text in [
        ((model.loss, model.x), RuntimeError, "`seed` is not set"),
        ((model.loss, model.x, [1, 2]), ValueError, "does not suit"),
        ((aj.field(float, ()), model.x, START), RuntimeError, "needs_dual=True"),
    ]:
        with pytest.raises(kind, match=text), aj.ad.FwdMode(*arguments):
            pass
    with pytest.raises(KeyError), aj.ad.FwdMode(model.loss, model.x, START):
        with pytest.warns(aj.AdjoinWarning, match="makes it a constant"):
            model.x[0] = 1
        raise KeyError
    model.x.dual.fill(1)
    model.run()
    assert model.loss.dual[None] == 0


# ---- Second derivatives


def test_hvp_gives_duals_to_fields_that_compiled_kernels_already_use(arch):
    model, vector = Model(), np.array([1, 2, -1])
    with aj.ad.Tape(model.loss):
        model.run()
    for _ in range(2):
        product = aj.ad.hvp(model.run, model.loss, model.x, vector)
        np.testing.assert_allclose(product, 6 * START * vector, rtol=1e-6)
        assert_close(model.x.grad, 3 * START**2)


def test_a_field_of_structs_has_a_checked_gradient_and_a_product():
    balls = aj.Struct.field({"mass": float, "kind": int}, shape=2, needs_grad=True)
    loss = aj.field(float, (), needs_grad=True)

    @aj.kernel
    def weigh():
        for i in balls:
            loss[None] += balls[i].mass ** 2 * balls[i].kind

    @aj.kernel
    def descend(gradient: aj.template()):
        for i in balls:
            balls[i].mass -= gradient[i].mass

    balls.fill(3)
    with aj.ad.Tape(loss, grad_check=[balls]):
        weigh()
    descend(balls.grad)
    assert_close(balls.mass, 3 - 18)
    assert aj.ad.hvp(weigh, loss, balls, {"mass": [1, 0]})["mass"].tolist() == [6, 0]


def test_hvp_joins_components_ndarrays_and_what_the_function_makes():
    v, a = aj.Vector.field(2, float, 1, needs_grad=True), aj.ndarray(float, 1, needs_grad=True)
    loss, first = aj.field(float, (), needs_grad=True), v.get_scalar_field(0)

    @aj.kernel
    def square(out: aj.types.ndarray()):
        out[0] = first[0] ** 2

    @aj.kernel
    def product(a: aj.types.ndarray(), b: aj.types.ndarray()):
        loss[None] += a[0] * b[0] * v[0].y

    def run():
        middle = aj.ndarray(float, 1, needs_grad=True)
        square(middle)
        product(a, middle)

    v.fill([2, 3])
    a.fill(5)
    run()
    along_v, along_a = aj.ad.hvp(run, loss, [v, a], [[1, 0], [1]])
    assert (along_v.tolist(), along_a.tolist()) == ([[30 + 12, 20 + 4]], [12])
    with pytest.raises(aj.AdjoinGradientError, match="cannot set a parameter"):
        aj.ad.hvp(lambda: a.fill(1), loss, a, [1])


def test_a_read_with_too_many_later_writes_to_check_gets_a_warning():
    x, y = aj.field(float, 400, needs_grad=True), aj.field(float, (), needs_grad=True)

    @aj.kernel
    def square(writes: aj.template(), read: int):
        y[None] = x[read] ** 2
        for k in aj.static(range(writes)):
            x[k] = 0

    def slope(writes, read):
        x.fill(3), x.grad.fill(0)
        square(writes, read)
        y.grad[None] = 1
        square.grad(writes, read)
        return x.grad[read]

    with warnings.catch_warnings(action="error"):
        assert slope(256, 399) == 6
    with pytest.raises(aj.AdjoinGradientError, match="overwrote"):
        slope(256, 255)
    with pytest.warns(aj.AdjoinWarning, match="too many to check"):
        slope(300, 299)
