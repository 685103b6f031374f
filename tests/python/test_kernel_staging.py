"""When a kernel compiles again, what it freezes, and what it does with Python's objects."""

import collections
import enum
import functools
import gc
import math
import operator

import numpy as np
import pytest

import adjoin as aj

SCALE = 2


class Plain:
    def __init__(self, **members):
        vars(self).update(members)


@pytest.fixture
def compiles():
    """Says whether a launch with this template argument defines the kernel anew."""
    seen = []
    note = lambda: seen.append(None)  # noqa: E731

    @aj.kernel
    def f(a: aj.template()):
        note()

    def launch(argument):
        seen.clear()
        f(argument)
        return bool(seen)

    return launch


def test_values_go_by_value(compiles):
    x = aj.field(int, 1)

    def values():
        yield from (1, 1.0, True, "1", None, 0.0, -0.0, int("9" * 30), b"1", range(3))
        yield from ((1, 2), [1, 2], (1, (2,)), ((1,), 2), ("a", "b"), ("ab", ""), {"a": 1}, (x, 1))
        yield from (np.float32(1), np.arange(2), aj.Vector([1, 2]), aj.Vector([1, 3]), aj.f32)

    assert all(map(compiles, list(values())))
    assert not any(map(compiles, values()))


def test_a_list_that_changed_is_another_value():
    @aj.kernel
    def total(items: aj.template()) -> int:
        return sum(items)

    items = [1, 2]
    assert total(items) == 3
    items.append(4)
    assert total(items) == 7


def test_fields_and_objects_go_by_identity(compiles):
    subjects = [aj.field(int, 1), aj.field(int, 1), Plain(), Plain(), Plain, math.sin]
    assert all(map(compiles, subjects))
    assert not any(map(compiles, subjects))


def test_an_object_at_the_address_of_a_dead_one_is_new():
    @aj.kernel
    def f(box: aj.template()) -> int:
        return box.n

    assert [f(Plain(n=n)) for n in range(4)] == [0, 1, 2, 3]
    gc.collect()
    assert not f._cache


def test_captured_values_are_frozen_and_fields_are_live(monkeypatch):
    x = aj.field(float, (), needs_grad=True)
    y = aj.field(float, (), needs_grad=True)
    box, items, table, near = Plain(n=3), [5], np.array([7.0]), 11

    @aj.kernel
    def f():
        y[None] = SCALE * box.n * items[0] * table[0] * near * x[None]

    f()
    monkeypatch.setitem(globals(), "SCALE", 0)
    box.n = items[0] = table[0] = near = 0
    x[None] = 10
    with aj.ad.Tape(y):
        f()
    assert (y[None], x.grad[None]) == (23100, 2310)


def test_a_plain_function_uses_fields_at_each_launch():
    count, v, flags = aj.field(int, ()), aj.Vector.field(2, int, ()), aj.field(int, 2)

    def bump():
        count[None] += 1

    def store():
        v[None].y = count[None]

    def mark():
        flags.fill(1)

    @aj.kernel
    def f() -> int:
        bump()
        store()
        mark()
        return (lambda: v[None].x + v[None].y)()

    assert [f(), f()] == [1, 2]
    flags.fill(0)
    assert (f(), flags[1]) == (3, 1)

    def launch():
        return f()

    @aj.kernel
    def g() -> int:
        return launch()

    with pytest.raises(aj.AdjoinSyntaxError, match="cannot call other kernels"):
        g()


def test_an_ndarray_member_is_read_at_each_launch():
    @aj.data_oriented
    class Solver:
        def __init__(self):
            self.state = Plain(old=aj.ndarray(int, 2), new=aj.ndarray(int, 2))

        @aj.kernel
        def step(self):
            for i in self.state.new:
                self.state.new[i] = self.state.old[i] + 1

    solver = Solver()
    state = solver.state
    for _ in range(3):
        solver.step()
        state.old, state.new = state.new, state.old
    assert (state.old[0], state.new[1]) == (3, 2)
    assert solver.step.report()["tasks"]
    state.old, state.new = aj.ndarray(float, 5), aj.ndarray(float, 5)
    state.old.fill(0.5)
    solver.step()
    assert state.new[4] == 1.5
    del state.old
    with pytest.raises(aj.AdjoinRuntimeTypeError, match="'old'"):
        solver.step()


@pytest.mark.parametrize("rebound", ["first", "second"])
@pytest.mark.parametrize("route", ["attribute", "argument", "captured", "item"])
def test_members_of_an_object_that_is_reached_two_ways_follow_each(route, rebound):
    def holding(number):
        part = Plain(inner=Plain(cell=aj.ndarray(int, ())))
        part.inner.cell[None] = number
        return part

    @aj.kernel
    def read(one: aj.template(), other: aj.template()) -> int:
        first = one.first.inner.cell[None]
        second = aj.static(
            one.second
            if route == "attribute"
            else other.second
            if route == "argument"
            else shared
            if route == "captured"
            else items[0]
        )
        return 10 * first + second.inner.cell[None]

    shared = holding(1)
    items = [shared]
    one, other = Plain(first=shared, second=shared), Plain(second=shared)
    assert read(one, other) == 11
    for number in 2, 3:
        setattr(
            other if (route, rebound) == ("argument", "second") else one, rebound, holding(number)
        )
        second = {"attribute": one.second, "argument": other.second}.get(route, shared)
        assert read(one, other) == 10 * one.first.inner.cell[None] + second.inner.cell[None]


def test_rebinding_an_object_that_is_reached_one_way_compiles_nothing():
    @aj.data_oriented
    class Part:
        def __init__(self, number):
            self.cell = aj.ndarray(int, ())
            self.cell[None] = number

        @aj.func
        def get(self):
            return self.cell[None]

    @aj.kernel
    def read(whole: aj.template()) -> int:
        aj.static(compiled.append(1))
        return whole.part.get() + whole.part.cell[None]

    compiled = collections.deque()
    whole = Plain(part=Part(1))
    assert read(whole) == 2
    whole.part = Part(2)
    assert (read(whole), len(compiled)) == (4, 1)


def test_numbers_are_live_without_template_primitives():
    @aj.data_oriented(template_primitives=False)
    class Spring:
        def __init__(self):
            self.stiffness, self.count = 0.5, 2

        @aj.kernel
        def force(self) -> float:
            return self.stiffness * self.count

    spring = Spring()
    assert spring.force() == 1
    spring.stiffness, spring.count = 1.5, 3
    assert spring.force() == 4.5


def test_python_objects_work_with_run_time_values():
    Pair = collections.namedtuple("Pair", "low high")
    Mode = enum.IntEnum("Mode", "ONE TWO")
    x = aj.field(int, 4)
    x.fill(5)

    class Ring:
        def __getitem__(self, i):
            return x[i % 4]

        def __call__(self, a):
            return -a

    ring, triple = Ring(), functools.partial(operator.mul, 3)

    @aj.kernel
    def f(a: int) -> aj.types.vector(6, int):
        pair = Pair(a, high=a + 1)
        product = functools.reduce(operator.mul, [a, 2, a])
        return [pair.high - pair[0], product, ring[a], ring(a), triple(a), a * Mode.TWO]

    assert f(7).to_list() == [1, 98, 5, -7, 21, 14]


def test_a_plain_function_has_pythons_meaning_until_it_needs_variables():
    def polynomial(u, terms=(1, 0.5, 0.25)):
        total = 0
        for i in range(len(terms)):
            total += terms[i] * u**i
        return total

    def powers(u, count):
        found = []
        if count == 2:
            found = [u]
        for k in range(1, count):
            found.append(u * k)
        return aj.Vector(found).sum()

    def power(u, k):
        return 1 if k == 0 else u * power(u, k - 1)

    def first_above(u):
        k, spent = -1, 0
        spent += u
        for k in range(5):
            if k > u:
                break
            spent += 1
        return 100 * k + spent

    def halvings(u):
        count = 0
        while u > 0.1:
            u, count = u / 2, count + 1
        for _ in range(10**4):
            count += 1
        return count

    def poke(v, i):
        v[0] = 7
        v[i] += 1
        return v[0] * v[1]

    def everything(u, v):
        tail = first_above(u), halvings(u), poke(v, int(u)), power(u, 3)
        return [polynomial(u), powers(u, 2), powers(u, 4), *tail]

    @aj.kernel
    def f(u: float, v: aj.math.vec2) -> aj.types.vector(8, float):
        return [*everything(u, v), v[0]]

    assert f(1.5, [2, 3]).to_list() == [*everything(1.5, [2, 3]), 2]


def test_an_ellipsis_passes_to_and_from_python():
    table, column = np.arange(8).reshape(2, 2, 2), (..., None)

    @aj.kernel
    def f() -> tuple[int, int, bool]:
        width = 0
        for _ in aj.tiles(1, 1):
            width += aj.tile.zeros(4)[column].shape[1]
        return table[..., 1][1, 0], width, column[0] is ...

    assert f() == (table[1, 0, 1], 1, True)


def test_special_methods_are_inlined():
    x = aj.field(float, 4)

    class Dual:
        def __init__(self, value, slope):
            self.value, self.slope = value, slope

        def __mul__(self, other):
            return Dual(
                self.value * other.value, self.value * other.slope + self.slope * other.value
            )

        def __rsub__(self, number):
            return Dual(number - self.value, -self.slope)

        def __neg__(self):
            return 0 - self

    @aj.data_oriented
    class Mirror:
        @aj.func
        def __getitem__(self, i):
            return x[3 - i]

        @aj.func
        def __setitem__(self, i, value):
            x[3 - i] = value

    mirror = Mirror()

    @aj.kernel
    def f(a: float, i: int):
        u = Dual(a, 1)
        mirror[i] = (-(u * (a - u * u))).slope
        mirror[i] += 100

    f(2, 1)
    assert x.to_numpy().tolist() == [0, 0, 110, 0]


def test_a_reference_parameter_is_the_callers_variable():
    @aj.real_func
    def bump(a: aj.ref(int)):
        a += 1

    @aj.kernel
    def f() -> int:
        a = 1
        bump(a)
        return a

    assert f() == 2
