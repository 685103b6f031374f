"""What a launch does to the interpreter around it: the GIL, standard output and memory."""

import contextlib
import ctypes
import gc
import io
import os
import sys
import threading
import weakref
from fractions import Fraction

import numpy as np
import pytest

import adjoin as aj

Array = aj.types.ndarray()


def test_python_runs_while_a_kernel_does():
    """With so long an interval, the other thread runs only if this one lets go of the GIL."""

    @aj.kernel
    def churn(x: Array):
        for i in x:
            x[i] = aj.sin(x[i])

    x, gate, passed = np.ones(10**5, np.float32), threading.Lock(), []
    churn(x)
    thread = threading.Thread(target=lambda: passed.append(gate.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        with gate:
            thread.start()
        for _ in range(10**5):
            if not passed:
                churn(x)
        assert passed
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_threads_define_and_launch_one_kernel():
    @aj.kernel
    def add(x: Array, step: aj.template()):
        for i in x:
            x[i] += step

    arrays = np.zeros((4, 8), np.int32)

    def work(row):
        for _ in range(200):
            add(arrays[row], 1 + row % 2)

    threads = [threading.Thread(target=work, args=(row,)) for row in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert arrays.tolist() == [[200] * 8, [400] * 8] * 2


def test_print_goes_to_the_present_stdout_in_order(arch):
    @aj.kernel
    def f(a: int):
        print("é", a, a / 2, aj.Vector([a, 1]), sep="|", end="")
        print(f" {a:03d}")

    with contextlib.redirect_stdout(io.StringIO()) as text:
        f(1)
        print("between")
        f(2)
    assert text.getvalue() == "é|1|0.500000|[1, 1] 001\nbetween\né|2|1.000000|[2, 1] 002\n"


def test_percent_converts_an_object_as_python_does(capsys):
    form, values = "%.3d|%.2f|%5s|%.4r", (Fraction(7, 2),) * 4

    @aj.kernel
    def speak():
        print(form % values)

    speak()
    assert capsys.readouterr().out == f"{form % values}\n"


def test_what_was_printed_before_a_failed_assertion_is_kept(capsys):
    aj.init(debug=True)

    @aj.kernel
    def f(a: int):
        print(a)
        assert a == 0

    with pytest.raises(AssertionError):
        f(3)
    assert capsys.readouterr().out == "3\n"


class Heap(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = (("counts", ctypes.c_size_t * 10),)


def memory_in_use():
    """Python's objects, and the bytes that malloc has handed out or mapped."""
    gc.collect()
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    measure = ctypes.CDLL(None).mallinfo2
    measure.restype = Heap
    counts = measure().counts
    return np.array([sys.getallocatedblocks(), counts[7] + counts[4]])


def assert_does_not_grow(work, rounds):
    """A leak grows in every period, unlike a cache or a table that doubles."""
    if os.environ.get("ADJOIN_TEST_SANITIZER"):
        pytest.skip("needs a heap in which compute-sanitizer keeps no record of each launch")
    readings = []
    for _ in range(4):
        for _ in range(rounds):
            work()
        readings.append(memory_in_use())
    objects, size = np.diff(readings, axis=0).min(axis=0)
    assert objects < rounds / 2
    assert size < 16 * rounds


def test_launches_leak_nothing():
    Ball = aj.types.struct(mass=float, at=aj.math.vec2)

    @aj.kernel
    def f(a: Array, b: Array, t: aj.template(), n: aj.i64, ball: Ball) -> tuple[Ball, aj.i64]:
        a[0] += b[0] + t[0][0]
        return ball, n

    @aj.data_oriented
    class Owner:
        x = aj.ndarray(int, 1)

        @aj.kernel
        def get(self) -> int:
            print(self.x[0])
            return self.x[0] + 1000

    a, b, x, owner = np.zeros(2, np.int32), aj.ndarray(int, 2), aj.field(int, 2), Owner()
    swapped = a.astype(">i4")
    subjects = a, swapped, b, x, owner, Ball, f

    def work():
        f(a, b, (x, "text"), 2**40, Ball(1, [2, 3]))
        f(swapped, b=b, t=(x, "text"), n=np.int64(1), ball=Ball())
        with contextlib.redirect_stdout(None):
            owner.get()
        for wrong in (
            (a, b, (x,), 1.5, Ball()),
            (np.broadcast_to(a, 2), b, (x, "text"), 1, Ball()),
        ):
            with contextlib.suppress(TypeError):
                f(*wrong)

    work()
    gc.collect()
    before = [sys.getrefcount(subject) for subject in subjects]
    assert_does_not_grow(work, 200)
    assert [sys.getrefcount(subject) for subject in subjects] == before


def test_definitions_leak_nothing(monkeypatch):
    monkeypatch.setenv("ADJOIN_DEVICE", "interp")  # LLVM keeps tables of its own

    def work():
        x = aj.Vector.field(2, float, 100)

        @aj.func
        def half(v):
            return v / 2

        @aj.kernel
        def f(t: aj.template()) -> float:
            return half(x[0]).norm() + t.shape[0]

        f(x)
        with contextlib.suppress(aj.AdjoinCompilationError):
            f(None)

    assert_does_not_grow(work, 40)


def test_a_kernel_keeps_no_template_argument_alive():
    @aj.data_oriented
    class Owner:
        def __init__(self):
            self.x, self.y = aj.field(int, 1), aj.ndarray(int, 1)

        @aj.kernel
        def f(self, other: aj.template()):
            self.x[0] = other[0] + self.y[0]

    owner, other = Owner(), aj.field(int, 1)
    owner.f(other)
    watched = [weakref.ref(each) for each in (owner, owner.x, owner.y, other)]
    del owner, other
    gc.collect()
    assert [each() for each in watched] == [None] * 4
    assert not Owner.f._cache
