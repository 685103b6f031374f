"""Measures how compile time grows with the kernel: each shape by N and by 10 N.

Times are the CPU seconds that so much more adds to the same shape at size 1, so other work on the
machine matters little. docs/limits.md explains the columns.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

COMMAND = Path(__file__).resolve().parent.parent / "build/adjoin"
TOP = """import adjoin as aj
Row = aj.types.NDArray[aj.f32, 1]
Table = aj.types.NDArray[aj.f32, 2]

@aj.func
def step(a, b):
    c = a * b
    return c + b if c > 1 else c - a

"""


def kernel(lines: Iterable[str], parameters: str = "x: Row, y: Row") -> str:
    body = "".join(f"    {line}\n" for line in lines)
    return f"{TOP}@aj.kernel\ndef main({parameters}, m: int):\n{body}"


def in_loop(lines: Iterable[str], parameters: str = "x: Row, y: Row") -> str:
    body = ["a = x[i]", "b = a + 1", *lines, "y[i] = a"]
    return kernel(["for i in y:", *(f"    {line}" for line in body)], parameters)


def straight_line(n: int) -> str:
    return in_loop(f"a = a * b + {k}.5" for k in range(n))


def unrolled(n: int) -> str:
    return in_loop([f"for k in aj.static(range({n})):", "    a = a * x[i + k] + b"])


def calls(n: int) -> str:
    return in_loop(["a = step(a, b)"] * n)


def ifs(n: int) -> str:
    return in_loop(f"if a > {k}: a = a * x[i + {k}]" for k in range(n))


def loops(n: int) -> str:
    return in_loop(f"for j in range(m): a = a * b + {k}.5" for k in range(n))


def tasks(n: int) -> str:
    return kernel(f"for i in y: y[i] += x[i] * x[i] * {k}.5" for k in range(n))


def stages(n: int) -> str:
    """Tasks, each of which takes a sum from the one before."""
    lines = (
        [f"s{k + 1} = 0.0", f"for i in y: s{k + 1} += x[i] * s{k}", f"y[{k}] = s{k + 1}"]
        for k in range(n)
    )
    return kernel(["s0 = x[0]", *(line for stage in lines for line in stage)])


def indices(n: int) -> str:
    """One chain of integer arithmetic, which the analyses of memory follow."""
    return in_loop(["j = i", *(f"j = (j * 3 + {k}) % m" for k in range(n)), "a *= x[j]"])


def loop_body(n: int) -> str:
    """What a loop's gradient saves and recomputes is chosen for all of it at once."""
    lines = (f"    a = a * b + x[i + {k}] * x[j + {k}]" for k in range(n))
    return in_loop(["for j in range(m):", *lines])


def variables(n: int) -> str:
    """All are alive at once, and a loop carries them."""
    lines = [f"v{k} = b + {k}" for k in range(n)]
    lines += ["for j in range(m):", *(f"    v{k} = v{k} * b + 1" for k in range(n))]
    return in_loop([*lines, *(f"a += v{k}" for k in range(n))])


def arrays(n: int) -> str:
    parameters = "".join(f", z{k}: Row" for k in range(n))
    return in_loop((f"a = a * b + z{k}[i]" for k in range(n)), "x: Row, y: Row" + parameters)


def accesses(n: int) -> str:
    lines = (f"t[i, {k + 2}] = t[i, {k + 1}] * t[i, {k}] + b" for k in range(n))
    return in_loop(lines, "x: Row, y: Row, t: Table")


def offsets(n: int) -> str:
    """A bare gradient, which `build` makes, asks of each read whether a later write hits it."""
    return kernel(f"y[m + {2 * k}] = y[m + {2 * k + 1}] * x[0]" for k in range(n))


def diagonals(places: list[int]) -> str:
    """Each read races with each write, and at least as many races as places are the nearest."""
    far = 2 * len(places)
    lines = (f"    t[i + {k}, j + {k}] = t[i + {k}, j + {k + far}] * x[i]" for k in places)
    return kernel(["for i, j in t:", *lines], "x: Row, t: Table")


def diagonal(n: int) -> str:
    return diagonals(list(range(n)))


def shuffled(n: int) -> str:
    return diagonals(random.Random(0).sample(range(n), n))


def tiles(n: int) -> str:
    lines = (
        f"    aj.tile.store(t, (i, {8 * k}), aj.tile.load(t, (i, {8 * k + 4}), (4, 4)) * 2)"
        for k in range(n)
    )
    return kernel(["for i in aj.tiles(t.shape[0], 4):", *lines], "t: Table")


def nests(heads: list[str], n: int) -> str:
    """Twenty, since SPIR-V allows too little depth for one to be timed."""
    lines = [[heads[k % len(heads)].format(k), "    a = a * b + 1"] for k in range(n)]
    return in_loop(["    " * k + line for k in range(n) for line in lines[k]] * 20)


def nested_ifs(n: int) -> str:
    return nests(["if a > {}:"], n)


def nested_loops(n: int) -> str:
    return nests(["for j{} in range(m):"], n)


def nesting(n: int) -> str:
    return nests(["if a > {}:", "for j{} in range(m):"], n)


SHAPES: dict[str, tuple[Callable[[int], str], int]] = {
    make.__name__: (make, n)
    for make, n in [
        (straight_line, 1000),
        (unrolled, 200),
        (calls, 200),
        (ifs, 100),
        (loops, 50),
        (tasks, 50),
        (stages, 20),
        (indices, 500),
        (loop_body, 100),
        (variables, 100),
        (arrays, 100),
        (accesses, 100),
        (offsets, 500),
        (diagonal, 300),
        (shuffled, 300),
        (tiles, 50),
        (nested_ifs, 6),
        (nested_loops, 6),
        (nesting, 6),
    ]
}

COLUMNS = {
    "passes": ["explain", "--device=interp"],
    "cpu": ["explain", "--device=cpu"],
    "llvm": ["explain", "--device=cpu"],
    "whole": ["explain", "--device=cpu"],
    "spirv": ["build", "--target=spirv", "-o", "out"],
    "ptx": ["build", "--target=ptx:sm_80", "-o", "out"],
}
COLD = ("llvm", "whole")  # the columns that need an empty disk cache


def cpu_seconds(words: list[str], folder: str, cache: str) -> float:
    process = subprocess.Popen(
        [COMMAND, words[0], "kernel.py", "main", *words[1:]],
        cwd=folder,
        env=os.environ | {"ADJOIN_CACHE": cache, "ADJOIN_VERIFY": ""},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        sys.exit(f"adjoin {' '.join(words)} failed")
    return usage.ru_utime + usage.ru_stime


def measure(source: str, flags: list[str], columns: list[str], rounds: int) -> dict[str, float]:
    """LLVM's share is what a full disk cache saves. Each round starts with an empty one."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.py").write_text(source)
        found = {}
        if {"cpu", *COLD} & set(columns):
            caches = ["cache", *(f"cache{k}" for k in range(1, rounds) if set(columns) & set(COLD))]
            found["llvm"] = min(cpu_seconds(COLUMNS["llvm"] + flags, folder, c) for c in caches)
        for column in {"cpu" if column in COLD else column for column in columns}:
            words = COLUMNS[column] + flags
            found[column] = min(cpu_seconds(words, folder, "cache") for _ in range(rounds))
        if "llvm" in found:
            found["whole"] = found["llvm"]
            found["llvm"] -= found["cpu"]
        return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument(
        "--columns", default="passes,cpu,llvm,spirv,ptx", help="default: %(default)s; or whole"
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies each N")
    parser.add_argument("--rounds", type=int, default=3, help="of which the fastest counts")
    options = parser.parse_args()
    if unknown := set(options.shapes) - set(SHAPES):
        parser.error(f"there is no shape {unknown.pop()}")
    columns = options.columns.split(",")
    print("Milliseconds at 10 N, and in brackets how many times those at N\n")
    print(f"| Shape | N | {' | '.join(columns)} |\n{'| --- ' * (len(columns) + 2)}|")
    for name in options.shapes or SHAPES:
        make, n = SHAPES[name]
        n = round(n * options.scale)
        for flags in ([], ["--grad"]):
            start, small, large = (
                measure(make(size), flags, columns, options.rounds)
                for size in (1, 1 + n, 1 + 10 * n)
            )
            times = [(large[c] - start[c], max(small[c] - start[c], 1e-5)) for c in columns]
            cells = " | ".join(f"{1000 * a:,.0f} ({a / b:.1f})" for a, b in times)
            print(f"| {name}{', gradient' * len(flags)} | {n:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
