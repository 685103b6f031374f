"""Ctrl-C and other signals during a long launch."""

import _thread
import contextlib
import os
import signal
import threading
import time

import numpy as np
import pytest

import adjoin as aj

Floats = aj.types.ndarray(aj.f32, 1)


@pytest.fixture(autouse=True)
def usual_handler():
    """A shell starts its background jobs with SIGINT ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(params=["cpu", "interp"])
def host_device(request, monkeypatch):
    monkeypatch.setenv("ADJOIN_DEVICE", request.param)
    aj.init(cpu_max_num_threads=2)


@aj.kernel
def spin(flags: Floats):
    """Counts in flags[0] until flags[1] is set, which the computed index makes it read afresh."""
    while flags[1] == 0:
        flags[int(flags[0] < 0)] += 1


@aj.kernel
def double(x: Floats):
    for i in x:
        x[i] *= 2


def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


@contextlib.contextmanager
def once(has_started, act):
    """Acts, from another thread, as soon as the block has got far enough."""
    ended = threading.Event()

    def wait():
        while not ended.wait(0.005):
            if has_started():
                return act()

    thread = threading.Thread(target=wait)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def assert_usable():
    x = np.arange(1000, dtype="f4")
    double(x)
    np.testing.assert_array_equal(x, 2 * np.arange(1000))


@pytest.mark.parametrize("interrupt", [press_ctrl_c, _thread.interrupt_main])
def test_ctrl_c_stops_an_endless_serial_loop(host_device, interrupt):
    flags = np.zeros(2, "f4")
    with once(lambda: flags[0], interrupt), pytest.raises(KeyboardInterrupt):
        spin(flags)
    assert_usable()


@pytest.mark.parametrize("stuck", [0, 40, 4095])
def test_ctrl_c_stops_one_endless_iteration_on_whichever_thread(host_device, stuck):
    @aj.kernel
    def stick(flags: Floats, stuck: int):
        for i in range(4096):
            for _ in range(100 * (i < 16)):
                flags[2] += 1
            while i == stuck and flags[1] == 0:
                flags[0] += 1

    flags = np.zeros(3, "f4")
    with once(lambda: flags[0], press_ctrl_c), pytest.raises(KeyboardInterrupt):
        stick(flags, stuck)
    assert_usable()


@pytest.mark.parametrize("taped", [False, True])
def test_ctrl_c_stops_a_gradient_and_leaves_the_values(host_device, taped):
    x, loss = aj.field(aj.f32, 64, needs_grad=True), aj.field(aj.f32, (), needs_grad=True)

    @aj.kernel
    def square():
        for i in x:
            x[i] = x[i] * x[i]

    @aj.kernel
    def add_up(n: aj.i64):
        for i in x:
            for k in range(n):
                loss[None] += x[i] * (k % 2)

    def endless_gradient(_=None):
        started.append(time.monotonic())
        add_up.grad(1 << 60)

    @aj.ad.grad_replaced
    def custom(n):
        add_up(n)

    aj.ad.grad_for(custom)(endless_gradient)
    add_up.grad(1)
    x.fill(3)
    started = []
    has_started = lambda: started and time.monotonic() > started[0] + 0.05  # noqa: E731
    with once(has_started, press_ctrl_c), pytest.raises(KeyboardInterrupt):
        if taped:
            with aj.ad.Tape(loss):
                custom(2)
                square()
        else:
            endless_gradient()
    np.testing.assert_array_equal(x.to_numpy(), 9 if taped else 3)
    with aj.ad.Tape(loss):
        add_up(4)
    np.testing.assert_array_equal(x.grad.to_numpy(), 2)


def test_a_tape_whose_interruption_was_caught_refuses_its_gradient():
    loss, flags = aj.field(aj.f32, (), needs_grad=True), np.zeros(2, "f4")
    with pytest.raises(aj.AdjoinGradientError, match="no gradient"), aj.ad.Tape(loss):  # noqa: SIM117
        with once(lambda: flags[0], press_ctrl_c), pytest.raises(KeyboardInterrupt):
            spin(flags)
    assert_usable()


def test_the_launch_goes_on_after_a_handler_that_returns(host_device):
    flags, counts = np.zeros(2, "f4"), []

    def handler(*_):
        counts.append(flags[0])
        flags[:] = 0, len(counts) == 2

    signal.signal(signal.SIGINT, handler)
    with once(lambda: flags[0], press_ctrl_c), once(lambda: counts and flags[0], press_ctrl_c):
        spin(flags)
    assert len(counts) == 2
    assert all(counts)


def test_an_ignored_signal_stops_nothing():
    flags = np.zeros(2, "f4")
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def act():
        press_ctrl_c()
        time.sleep(0.15)
        flags[1] = 1

    with once(lambda: flags[0], act):
        spin(flags)
    assert flags[1] == 1


def test_a_handler_that_uses_a_field_during_a_launch_is_refused():
    x, flags = aj.field(aj.f32, 3), np.zeros(2, "f4")
    x.fill(1)
    signal.signal(signal.SIGINT, lambda *_: x.to_numpy())
    with once(lambda: flags[0], press_ctrl_c), pytest.raises(RuntimeError, match="set a flag"):
        spin(flags)
    assert x.to_numpy().sum() == 3


def test_ctrl_c_reaches_the_main_thread_and_leaves_another_threads_launch():
    flags, results = np.zeros(2, "f4"), []
    aj.init()
    thread = threading.Thread(target=lambda: results.append(spin(flags)))
    thread.start()
    while not flags[0]:
        time.sleep(0.005)
    main = threading.get_ident()
    timer = threading.Timer(0.1, signal.pthread_kill, (main, signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        assert_usable()
    flags[1] = 1
    thread.join()
    assert results == [None]
