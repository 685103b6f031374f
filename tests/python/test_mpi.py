"""adjoin.mpi under mpiexec, with every rank on this machine. mpi_cases.py is what they run."""

import functools
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import adjoin as aj
from harness import ROOT
from manual import MPIEXEC, blocks_of

CASES = Path(__file__).with_name("mpi_cases.py")
pytestmark = pytest.mark.skipif(
    not shutil.which(MPIEXEC[0]), reason="needs MPICH's wheel, or ADJOIN_TEST_MPIEXEC"
)


def python(*arguments, launcher=()):
    environment = os.environ | {
        "PYTHONPATH": str(Path(aj.__file__).parents[1]),
        "UCX_TLS": "self,sm",
        "OPENBLAS_NUM_THREADS": "1",
        "MPIEXEC_TIMEOUT": "240",
    }
    command = list(map(str, [*launcher, sys.executable, *arguments]))
    return subprocess.run(
        command, env=environment, input="", capture_output=True, text=True, check=False
    )


def mpiexec(ranks, *arguments):
    pytest.importorskip("mpi4py")
    return python(*arguments, launcher=[*MPIEXEC, "-n", ranks])


def check_cases(ranks, folder, device, *names):
    done = mpiexec(ranks, CASES, folder, device, *names)
    assert (done.returncode, done.stdout) == (0, "all passed\n"), done.stderr
    assert "Vulkan validation" not in done.stderr


def test_1_2_and_4_ranks_pass_every_case_and_agree_with_the_example(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr(aj, "init", functools.partial(aj.init, default_fp=aj.f64))
    wave = runpy.run_path(ROOT / "examples/wave_speed.py")
    losses = wave["train"](1)
    with aj.ad.Tape(wave["loss"]):
        wave["compute_loss"]()
    losses.append(wave["loss"][None])
    gradient = wave["speed"].grad.to_numpy()
    for ranks, device in [(1, "interp"), (2, "cpu"), (4, "interp")]:
        check_cases(ranks, tmp_path, device)
        for rank in range(ranks):
            found = dict(np.load(tmp_path / f"{rank}.npz"))
            np.testing.assert_allclose(found["losses"], losses, rtol=1e-9)
            np.testing.assert_allclose(found["gradient"], gradient, atol=1e-9 * abs(gradient).max())
            (tmp_path / f"{rank}.npz").unlink()


@pytest.mark.parametrize(
    "device", ["vulkan", *(pytest.param(name, marks=pytest.mark.slow) for name in ("cuda", "hip"))]
)
def test_a_gpu_is_staged_through_the_host(device, tmp_path, monkeypatch):
    monkeypatch.setenv("ADJOIN_MPI_SEEDS", "3")
    cases = [
        "random_exchanges_move_the_right_cells_and_gradients",
        "a_sum_may_feed_local_work_and_shared_terms_may_follow_the_last",
    ]
    check_cases(2, tmp_path, device, *cases)


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [3, 6, 9])
def test_more_ranks_and_more_random_exchanges(ranks, tmp_path, monkeypatch):
    monkeypatch.setenv("ADJOIN_MPI_SEEDS", "300")
    check_cases(ranks, tmp_path, "interp", "random_exchanges_move_the_right_cells_and_gradients")


# ---- Failures

START = """\
import os, sys
from mpi4py import MPI
import adjoin as aj
from adjoin import mpi
world = MPI.COMM_WORLD
odd = world.rank == 1
x, loss = aj.field(float, (6, 4), needs_grad=True), aj.field(float, (), needs_grad=True)
"""


@pytest.fixture
def job(tmp_path, monkeypatch):
    def job(text, ranks=2, flags=()):
        monkeypatch.setenv("ADJOIN_DEVICE", "interp")
        (tmp_path / "job.py").write_text(START + textwrap.dedent(text))
        return mpiexec(ranks, *flags, tmp_path / "job.py")

    return job


def check_failure(done, status, *patterns):
    assert done.returncode == status, done.stderr
    for pattern in patterns:
        assert re.search(pattern, done.stderr, re.DOTALL), done.stderr


def test_a_rank_that_raises_ends_the_job_with_its_traceback(job):
    text = """
        with aj.ad.Tape(loss):
            if odd:
                print("so far")
                1 / 0
            world.Barrier() if world.rank else mpi.exchange_halo(x)
        """
    done = job(text, ranks=3)
    check_failure(
        done, 1, r'job.py", line 12.*1 / 0', "Rank 1 of 3 ends the job: ZeroDivisionError"
    )
    assert "so far" in done.stdout


def test_so_does_one_that_raises_in_the_backward_pass(job):
    text = """
        step = aj.ad.grad_replaced(lambda: None)
        aj.ad.grad_for(step)(lambda: odd and {}["absent"])
        with aj.ad.Tape(loss):
            mpi.exchange_halo(x)
            step()
            mpi.all_reduce(loss)
        """
    check_failure(job(text), 1, r'job.py", line 10', "Rank 1 of 2 ends the job: KeyError: 'absent'")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("failure", "flags", "status", "pattern"),
    [
        ("sys.exit(3)", [], 3, r'job.py", line 8.*Rank 1 of 2 ends the job: SystemExit: 3'),
        slow("sys.exit('no data')", [], 1, "SystemExit: no data"),
        slow("sys.exit(256)", [], 1, "SystemExit: 256"),
        slow("raise SystemExit(4)", ["-m", "mpi4py"], 4, r'job.py", line 8.*SystemExit: 4'),
        slow("sys.excepthook = print; 1 / 0", [], 1, "ends the job: ZeroDivisionError"),
        slow("sys.stderr.close(); 1 / 0", [], 1, ""),
    ],
)
def test_a_failure_ends_ranks_that_wait_in_their_own_calls(job, failure, flags, status, pattern):
    check_failure(job(f"if odd: {failure}\nworld.Barrier()", flags=flags), status, pattern)


@pytest.mark.parametrize(
    "leaving", ["raise SystemExit(5)", slow("sys.exit()"), slow("MPI.Finalize()")]
)
def test_a_rank_that_leaves_early_is_not_waited_for(job, leaving):
    done = job(f"if odd: {leaving}\nmpi.all_reduce(x)")
    check_failure(
        done, 1, "Rank 1 of 2 ends the job: it has exited, while rank 0 waits for it in all_"
    )


def test_what_is_no_failure_of_a_rank_ends_nothing(job):
    text = """
        try:
            sys.exit(3)
        except SystemExit as error:
            assert error.code == 3
        if not os.fork():
            sys.excepthook(KeyError, KeyError(), None)
            os._exit(2)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 2
        mpi.all_reduce(x)
        MPI.Finalize() if odd else sys.exit(0)
        """
    check_failure(job(text), 0)


@pytest.mark.parametrize(
    ("text", "one", "other"),
    [
        (
            "with aj.ad.Tape(): [mpi.exchange_halo(x) for _ in range(2 + odd)]",
            "in the gradient of exchange_halo",
            "in exchange_halo",
        ),
        slow("mpi.all_reduce(aj.field(int if odd else float, 3))", "of i32", "of f32"),
        slow("mpi.all_reduce(aj.field(float, 10 ** (1 + 5 * odd)))", r"\(10,\)", r"\(1000000,\)"),
        slow("mpi.exchange_halo(x, periodic=odd)", "in a periodic exchange", "in exchange"),
        slow("mpi.exchange_halo(x, width=int(odd))", r"\(0, 4\)", r"\(1, 4\)"),
        slow("mpi.exchange_halo(x, at={1: int(odd)})", r"at \{1: 0\}", r"at \{1: 1\}"),
        slow("mpi.all_reduce(x) if odd else mpi.exchange_halo(x)", "in all_reduce", "in exchange"),
        slow(
            "with aj.ad.Tape(): (aj.ad.no_grad(mpi.all_reduce) if odd else mpi.all_reduce)(x)",
            r"4\), with a gradient on a tape",
            r"4\), on 2 ranks",
        ),
        slow(
            "with aj.ad.Tape(loss if odd else None): mpi.all_reduce(loss)",
            "in the end of a tape",
            "in the gradient of all_reduce",
        ),
    ],
)
def test_ranks_that_disagree_are_told_how(job, text, one, other):
    check_failure(job(text), 1, "the ranks disagree", one, other)


def test_a_disagreement_reads_as_the_manual_shows(job):
    done = job("mpi.exchange_halo(aj.field(float, (6, 4 + odd)))")
    check_failure(done, 1, *map(re.escape, blocks_of("docs/mpi.md")[1].text.splitlines()))


def test_a_disagreement_that_is_caught_still_fails_the_job(job):
    text = """
        for _ in range(2):
            try:
                mpi.exchange_halo(x, width=1 + odd)
            except aj.AdjoinRuntimeError as error:
                print(error, file=sys.stderr)
        """
    check_failure(job(text), 1, "the ranks are out of step", "ends the job: .*the ranks disagree")


# ---- Around it


def test_without_mpi4py_the_error_says_what_to_install():
    done = python("-c", "import sys; sys.modules['mpi4py'] = None; import adjoin.mpi")
    assert "ImportError: adjoin.mpi needs mpi4py" in done.stderr
    assert "pip install 'adjoin[mpi]'" in done.stderr


def test_adjoin_alone_imports_no_mpi():
    done = python("-c", "import sys, adjoin; print([n for n in sys.modules if '.mpi' in f'.{n}'])")
    assert done.stdout == "[]\n"


@pytest.mark.slow
def test_a_tensor_as_the_loss_counts_once_and_a_torch_operation_is_refused(tmp_path):
    text = f"""
        import sys
        sys.path.append({str(ROOT / "tests")!r})
        from torch_tools import prepare_this_process, torch
        prepare_this_process()
        torch.nn
        import adjoin as aj, adjoin.torch, adjoin.mpi
        @aj.kernel
        def add(source: aj.types.ndarray(), target: aj.types.ndarray()):
            target[0] += 3 * source[0]
        part, loss = aj.ndarray(float, 1, needs_grad=True), torch.zeros(1, requires_grad=True)
        with aj.ad.Tape(loss):
            adjoin.mpi.all_reduce(part)
            add(part, loss)
        assert part.grad[0] == 3
        def total(x): adjoin.mpi.all_reduce(x)
        operation = adjoin.torch.function(total, outputs=["x"])
        with torch.no_grad():
            assert operation(torch.ones(1)).item() == 2
        operation(torch.ones(1, requires_grad=True))
        """
    (tmp_path / "job.py").write_text(textwrap.dedent(text))
    check_failure(mpiexec(2, tmp_path / "job.py"), 1, "an operation of adjoin.torch cannot use")


@pytest.mark.parametrize("ranks", [slow(1), 2, slow(4)])
def test_the_manuals_program_prints_what_it_says(ranks, tmp_path):
    source = blocks_of("docs/mpi.md")[0].text
    (tmp_path / "job.py").write_text(source)
    assert mpiexec(ranks, tmp_path / "job.py").stdout == source.rpartition("# ")[2]


@pytest.mark.slow
def test_the_benchmark_checks_its_results():
    options = ["--sizes", 50, "--counts", 3, "--repeats", 1]
    done = python(
        ROOT / "bench/mpi_scaling.py", *options, "--mpiexec", shlex.join(map(str, MPIEXEC))
    )
    assert done.returncode == 0, done.stderr
    assert "| 50 x 50 | 3 |" in done.stdout
