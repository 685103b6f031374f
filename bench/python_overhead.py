"""Times the Python package's start and its launches, beside Taichi's and Quadrants'.

Each package runs in processes of its own, and they take turns. docs/performance.md has the method.
"""

import argparse
import importlib
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

PACKAGES = ("adjoin", "taichi", "quadrants")
STARTS, ROUNDS, LAUNCHES = 7, 21, 1000
SIZE, CAPTURED = 16, 30
MARK = "seconds:"  # the rivals print banners

START = """
import time, numpy
start = time.perf_counter()
import {package} as ti
ti.init(ti.cpu)
print("{mark}", time.perf_counter() - start)
"""

Case = tuple[Callable[..., None], tuple[Any, ...], Any]  # a kernel, its arguments, its output
Times = dict[str, list[float]]  # for each package


def make_cases(ti: Any) -> dict[str, Case]:
    """Each launch adds one to every element of the output."""
    import numpy as np

    array, template = ti.types.ndarray(ti.f32, 1), ti.template()

    def adder(kind: Any) -> Any:
        def add(a: kind, b: kind, total: kind):  # type: ignore[no-untyped-def]
            for i in total:
                total[i] += a[i] + b[i]

        return ti.kernel(add)

    def containers(make: Any, count: int) -> tuple[Any, ...]:
        made = tuple(make(ti.f32, SIZE) for _ in range(count))
        made[0].fill(1)
        return made

    *terms, result = containers(ti.field, CAPTURED)

    def gather():  # type: ignore[no-untyped-def]
        for i in result:
            for k in ti.static(range(len(terms))):
                result[i] += terms[k][i]

    arrays, fields = containers(ti.ndarray, 3), containers(ti.field, 3)
    plain = containers(lambda _, size: np.zeros(size, np.float32), 3)
    cases = {
        "three ndarrays": (adder(array), arrays, arrays[2]),
        "three NumPy arrays": (adder(array), plain, plain[2]),
        "three template fields": (adder(template), fields, fields[2]),
        f"{CAPTURED} captured fields": (ti.kernel(gather), (), result),
    }
    if importlib.util.find_spec("torch"):
        views = containers(lambda _, size: np.zeros(size, np.float32), 3)
        tensors = tuple(map(importlib.import_module("torch").from_numpy, views))
        cases["three torch tensors"] = (adder(array), tensors, views[2])
    return cases


def serve(package: str) -> None:
    """Runs a round of all the cases for each line of input."""
    ti = importlib.import_module(package)
    ti.init(ti.cpu)
    cases = make_cases(ti)
    for _ in sys.stdin:
        for name, (kernel, arguments, output) in cases.items():
            output.fill(0)
            ti.sync()
            start = time.perf_counter()
            for _ in range(LAUNCHES):
                kernel(*arguments)
            ti.sync()
            seconds = (time.perf_counter() - start) / LAUNCHES
            if any(output[i] != LAUNCHES for i in range(SIZE)):
                sys.exit(f"{package} got a wrong result with {name}")
            print(MARK, seconds, name)
        print(flush=True)


def spawn(*arguments: str) -> subprocess.Popen[str]:
    built = Path(__file__).resolve().parents[1] / "build" / "python"
    environment = os.environ | {"PYTHONPATH": str(built), "TI_SKIP_VERSION_CHECK": "ON"}
    environment |= {"ADJOIN_DEVICE": "cpu", "TI_LOG_LEVEL": "warn", "PYTHONDONTWRITEBYTECODE": ""}
    pipe = subprocess.PIPE
    command = [sys.executable, *arguments]
    return subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True)


def readings(package: str, lines: Iterable[str]) -> dict[str, float]:
    """The seconds for each name, up to the first empty line after them."""
    found: dict[str, float] = {}
    for line in lines:
        if line.startswith(MARK):
            seconds, _, name = line.removeprefix(MARK).strip().partition(" ")
            found[name] = float(seconds)
        elif found:
            break
    return found or sys.exit(f"{package} failed")


def time_starts(packages: list[str], starts: int) -> Times:
    times: Times = {package: [] for package in packages}
    for _ in range(starts + 1):
        for package in packages:
            with spawn("-c", START.format(package=package, mark=MARK)) as process:
                times[package].append(readings(package, process.communicate()[0].split("\n"))[""])
    return times


def time_launches(packages: list[str], rounds: int) -> dict[str, Times]:
    workers = {package: spawn(__file__, "--serve", package) for package in packages}
    times: dict[str, Times] = {}
    for _ in range(rounds + 1):
        for package, worker in workers.items():
            print(file=worker.stdin, flush=True)
            for name, seconds in readings(package, worker.stdout or ()).items():
                times.setdefault(name, {}).setdefault(package, []).append(seconds)
    for worker in workers.values():
        worker.communicate()
    return times


def estimate(samples: list[float], digits: int) -> str:
    low, middle, high = statistics.quantiles(samples, method="inclusive")
    return f"{middle:.{digits}f} ± {(high - low) / 2:.{digits}f}"


def print_row(name: str, times: Times, unit: float, share: int) -> None:
    """The first round compiles and fills the caches, and does not count."""
    ours, *rivals = ([seconds / unit for seconds in each[1:]] for each in times.values())
    ratios = [a / b for a, b in zip(ours, min(rivals, key=statistics.median), strict=True)]
    verdict = "met" if statistics.median(ratios) <= 1 / share else "MISSED"
    cells = "".join(f"{estimate(samples, 2):>18}" for samples in (ours, *rivals))
    print(f"{name:36}{cells}{estimate(ratios, 3):>18}  at most 1/{share}: {verdict}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--serve", choices=PACKAGES, help=argparse.SUPPRESS)
    parser.add_argument("--rivals", nargs="+", choices=PACKAGES[1:], default=PACKAGES[1:])
    parser.add_argument("--starts", type=int, default=STARTS, help="0, or at least 2")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="of launches; at least 2")
    options = parser.parse_args()
    if options.serve:
        serve(options.serve)
        return
    packages, starts, rounds = [PACKAGES[0], *options.rivals], options.starts, options.rounds
    if rounds < 2 or (starts and starts < 2):
        parser.error("a spread needs at least 2 rounds, and 2 starts or none")
    print(f"Medians of {starts} starts and {rounds} rounds, ± half the interquartile range.\n")
    print(" " * 36 + "".join(f"{title:>18}" for title in (*packages, "to the faster")))
    # A rival waits for a lock that a killed process may have left in the user's own cache.
    with tempfile.TemporaryDirectory() as caches:
        os.environ["XDG_CACHE_HOME"] = caches
        if starts:
            print_row("import and init, ms", time_starts(packages, starts), 1e-3, 3)
        for name, times in time_launches(packages, rounds).items():
            print_row(f"launch, µs: {name}", times, 1e-6, 5)


if __name__ == "__main__":
    main()
