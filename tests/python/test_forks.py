"""A forked child works or gets an error, and exits. unit/test_forks.c covers the library."""

import os
import subprocess
import sys
import textwrap

import pytest

from harness import ROOT

PRELUDE = """
    import os, signal, sys, threading, time
    import numpy as np
    import adjoin as aj

    @aj.kernel
    def add(x: aj.template(), k: aj.template()):
        for i in x:
            for j in range(100):
                x[i] += k

    def in_child(function):
        if os.fork() == 0:
            signal.alarm(60)
            function()
            sys.exit(0)
        assert os.wait()[1] == 0

    def refused(x, reason):
        try:
            x.to_numpy()
        except aj.AdjoinRuntimeError as error:
            assert reason in str(error), error
        else:
            assert False
        aj.init(aj.cpu)
        y = aj.field(aj.i32, 4)
        add(y, 1)
        assert y[3] == 100
"""


def run_script(folder, body):
    script = folder / "script.py"
    script.write_text(textwrap.dedent(PRELUDE) + textwrap.dedent(body))
    variables = os.environ | {"PYTHONPATH": str(ROOT / "build/python")}
    subprocess.run([sys.executable, script], env=variables, check=True, timeout=120)


def test_a_forked_child_has_its_own_fields_threads_and_compiler(tmp_path):
    body = """
        aj.init(aj.cpu, cpu_max_num_threads=2, offline_cache=False)
        x = aj.field(aj.i32, 100_000)
        add(x, 1)

        def child():
            add(x, 1), add(x, 2)
            assert (x.to_numpy() == 400).all()

        in_child(child)
        add(x, 1)
        assert (x.to_numpy() == 200).all()
    """
    run_script(tmp_path, body)


def test_workers_of_multiprocessing_finish_a_tape_that_was_open(tmp_path):
    body = """
        import multiprocessing

        @aj.kernel
        def scale(k: float):
            for i in x:
                loss[None] += k * x[i]

        def finish(k):
            scale(k)
            tape.grad()
            return x.grad[0]

        x, loss = aj.field(float, 1000, needs_grad=True), aj.field(float, (), needs_grad=True)
        tape = aj.ad.Tape(loss).__enter__()
        scale(1)
        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
            assert pool.map(finish, [10, 20, 30], chunksize=1) == [11, 21, 31]
        assert finish(2) == 3
    """
    run_script(tmp_path, body)


@pytest.mark.parametrize("name", ["vulkan", "cuda", "hip"])
def test_a_child_forked_from_a_gpu_gets_an_error_and_exits(tmp_path, name):
    body = f"""
        arch = aj.{name.replace("hip", "amdgpu")}
        aj.init(arch, enable_fallback=False)
        x = aj.field(aj.i32, 4)

        def child():
            refused(x, "a GPU cannot be used across a fork")
            for asked in [arch] if arch is aj.amdgpu else [arch, aj.gpu]:
                try:
                    aj.init(asked, enable_fallback=False)
                except aj.AdjoinRuntimeError as error:
                    assert "method 'spawn'" in str(error), error
                else:  # a driver that the parent never started
                    assert asked is aj.gpu and aj.cfg.arch is not arch
                    add(y := aj.field(aj.i32, 4), 1)
                    assert y[3] == 100

        in_child(child)
        add(x, 1)
        in_child(child)
        assert x[0] == 100
    """
    run_script(tmp_path, body)


def test_a_child_compiles_though_another_thread_was_compiling(tmp_path):
    body = """
        def compile_on():
            for k in range(1, 1000):
                add(x, k)
                if done.is_set():
                    return

        def child():
            aj.init(aj.cpu, offline_cache=False)
            y = aj.field(aj.i32, 4)
            add(y, 2)
            assert y[3] == 200

        aj.init(aj.cpu, offline_cache=False)
        x, done = aj.field(aj.i32, 4), threading.Event()
        thread = threading.Thread(target=compile_on)
        thread.start()
        for _ in range(3):
            time.sleep(0.01)
            in_child(child)
        done.set()
        thread.join()
    """
    run_script(tmp_path, body)


def test_a_child_forked_during_another_threads_launch_gets_an_error(tmp_path):
    body = """
        @aj.kernel
        def spin(flags: aj.types.ndarray()):
            while flags[1] == 0:
                flags[int(flags[0] < 0)] = 1

        x, flags = aj.field(aj.i32, 4), np.zeros(2, "i4")
        x.fill(1)
        threading.Thread(target=spin, args=(flags,), daemon=True).start()
        while not flags[0]:
            time.sleep(0.005)
        in_child(lambda: refused(x, "another thread was using Adjoin"))
        flags[1] = 1
    """
    run_script(tmp_path, body)


def test_init_opens_no_llvm_and_starts_no_thread(tmp_path):
    body = """
        threads = os.listdir("/proc/self/task")
        aj.init(aj.cpu, offline_cache=False)
        x = aj.field(aj.i32, 4)
        x[0] = 1
        assert os.listdir("/proc/self/task") == threads
        assert "libLLVM" not in open("/proc/self/maps").read()
        add(x, 1)
        assert "libLLVM" in open("/proc/self/maps").read()
    """
    run_script(tmp_path, body)
