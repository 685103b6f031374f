"""Each of CPython's own allocations fails in turn. unit/test_scarcity.c covers the library's.

ADJOIN_TEST_STRIDE=1 fails every one; otherwise a sample does.
"""

import _testcapi
import os
import subprocess
import sys

import numpy as np
import pytest

import adjoin as aj

STRIDE = int(os.environ.get("ADJOIN_TEST_STRIDE", "5"))

# A generator that is being closed has nobody to tell.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


# CPython 3.12.3 crashes on this, with nothing imported.
PROBE = """
import _testcapi
for n in range(40):
    try:
        _testcapi.set_nomemory(n, n + 1)
        try:
            tuple(x for x in [1, 2])
        finally:
            _testcapi.remove_mem_hooks()
    except MemoryError:
        pass
"""


@pytest.fixture(autouse=True, scope="module")
def sturdy_python():
    if subprocess.run([sys.executable, "-c", PROBE], check=False).returncode:
        pytest.skip("needs a CPython that survives a failed allocation of its own")


@pytest.fixture(autouse=True)
def interpreter(fresh_context, monkeypatch):
    monkeypatch.setenv("ADJOIN_DEVICE", "interp")


def sweep(make_work, expected, stride):
    """Each try gives MemoryError or the right result, and the next gives the right result."""
    assert make_work()() == expected
    failures = calm = n = 0
    while calm * stride < 200:
        work = make_work()
        try:
            try:
                _testcapi.set_nomemory(n, n + 1)
                found = work()
            finally:
                _testcapi.remove_mem_hooks()
        except MemoryError:
            failures, calm = failures + 1, 0
        else:
            assert found == expected, n
            calm += 1
        assert work() == expected, n
        n += stride
    assert failures * stride > 100


def fields():
    x, loss = (aj.field(float, shape, needs_grad=True, needs_dual=True) for shape in (4, ()))
    x.from_numpy(np.arange(4, dtype="f4"))
    return x, loss


def define_sum(x, loss):
    @aj.func
    def square(a):
        return a * a

    @aj.kernel
    def add(weights: aj.types.ndarray(), scale: float, same: aj.template()):
        for i in x:
            loss[None] += square(same[i]) * weights[i] * scale

    return lambda: add(np.full(4, 2, "f4"), scale=1.5, same=x)


def test_a_compile_a_launch_and_a_backward_pass():
    x, loss = fields()

    def make_work():
        add = define_sum(x, loss)

        @aj.kernel
        def read() -> aj.types.vector(2, float):
            return [x.grad[3], loss[None]]

        def work():
            with aj.ad.Tape(loss):
                add()
            return read().to_list()

        return work

    sweep(make_work, [18, 42], STRIDE)


def test_no_mode_is_left_open():
    x, loss = fields()
    add = define_sum(x, loss)
    custom = aj.ad.grad_replaced(add)
    aj.ad.grad_for(custom)(lambda: x.grad.fill(1))

    def work():
        with aj.ad.Tape(loss):
            add()
            custom()
        slope = x.grad[3]
        with aj.ad.FwdMode(loss, x, [0, 0, 1, 0]):
            add()
            aj.ad.no_grad(add)()
        return slope, loss.dual[None], aj.ad.hvp(add, loss, x, np.ones(4))[0]

    sweep(lambda: work, (19, 12, 6), 1)
