"""Measures strong scaling of a loss and its gradient: N ranks of one thread, beside N threads.

mpi_wave.py is the workload. A time is the median over the repeats of the slowest rank's, after one
run that compiles. Every loss and gradient is checked against those of one thread.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

BENCH = Path(__file__).resolve().parent
TOLERANCE = 1e-4


class Result(NamedTuple):
    seconds: float
    loss: float
    gradient: NDArray[Any]


def find_launcher(given: str) -> tuple[list[str], str]:
    """With the flags that let it start any number of unbound ranks here, and its release."""
    command = shlex.split(given)
    if not shutil.which(command[0]):
        sys.exit(f"there is no {command[0]}; install an MPI, or name its launcher with --mpiexec")
    done = subprocess.run([command[0], "--version"], capture_output=True, text=True, check=False)
    if any(name in done.stdout for name in ("Open MPI", "OpenRTE")):
        command += ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        command += ["--mca", "btl", "^tcp,openib"]  # which complain where there is no network
    return command, " ".join(" ".join(done.stdout.splitlines()[:2]).split())


def run(launcher: list[str] | None, count: int, options: argparse.Namespace) -> list[Result]:
    """A result for each size. With no launcher, `count` is of threads."""
    ranks, kind = (count, ["ranks", 1]) if launcher else (1, ["threads", count])
    paths = [str(BENCH.parent / "build/python"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}
    results = []
    with tempfile.TemporaryDirectory() as folder:
        command = [*launcher, "-n", ranks] if launcher else []
        command += [sys.executable, BENCH / "mpi_wave.py", *kind, options.steps, options.repeats]
        words = list(map(str, [*command, folder, *options.sizes]))
        if subprocess.run(words, env=environment, stdin=subprocess.DEVNULL, check=False).returncode:
            sys.exit(f"this failed: {shlex.join(words)}")
        for size in options.sizes:
            files = [Path(folder, f"{size}-{rank}.npz") for rank in range(ranks)]
            if not all(map(Path.exists, files)):
                sys.exit("the ranks did not meet; name the launcher of mpi4py's MPI with --mpiexec")
            parts = [dict(np.load(file)) for file in files]
            seconds = float(np.median(np.max([part["times"] for part in parts], axis=0)))
            gradient = np.vstack([part["gradient"] for part in parts])
            results.append(Result(seconds, float(parts[0]["loss"]), gradient))
    return results


def error_of(found: Result, expected: Result) -> float:
    gradient = np.abs(found.gradient - expected.gradient).max() / np.abs(expected.gradient).max()
    return float(np.max([abs(found.loss / expected.loss - 1), gradient]))


def main() -> None:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    counts = [count for count in (2, 4, 8, 16) if count <= cores]
    parser.add_argument("--counts", type=int, nargs="+", default=counts, help="besides 1")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1024, 2048], help="of the grid")
    # A context keeps 256 MiB for its next tape. A longer tape would favour the many ranks.
    parser.add_argument("--steps", type=int, default=14)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--mpiexec", default="mpiexec", help="the launcher, with any flags")
    options = parser.parse_args()
    launcher, release = find_launcher(options.mpiexec)
    print(f"{cores} cores; {release}; {options.steps} steps in f32; median of {options.repeats}\n")
    print("| Grid | N | N ranks, ms | Speed-up | N threads, ms | Speed-up | Largest error |")
    print("| --- " * 7 + "|", flush=True)
    alone: list[Result] = []
    worst = 0.0
    for count in sorted({1, *options.counts}):
        threaded, split = run(None, count, options), run(launcher, count, options)
        alone = alone or threaded
        for size, base, *both in zip(options.sizes, alone, split, threaded):
            error = np.max([error_of(each, base) for each in both])
            worst = np.max([worst, error])
            times = (f"{1e3 * one.seconds:.1f} | {base.seconds / one.seconds:.2f}" for one in both)
            print(f"| {size} x {size} | {count} | {' | '.join(times)} | {error:.0e} |", flush=True)
    if not worst < TOLERANCE:
        sys.exit(f"a loss or a gradient differs from one thread's by {worst:.1e}")


if __name__ == "__main__":
    main()
