"""Times matrix products beside their rivals, in one run, on random data.

Each result is checked, and each tactic asserted. docs/performance.md has the method.
"""

import argparse
import importlib
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

ROUNDS = 7
CPU_SIZE = 2048
ROUND_FLOPS = 5e13  # of each contender: enough to settle at the limit on power
IDLE_SPIN_SECONDS = 0.2  # OpenBLAS's threads keep their cores busy for a while after a product
Launch = Callable[[], object]
Size = tuple[int, int, int]  # rows, columns and depth

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "build" / "python"))
aj: Any = importlib.import_module("adjoin")
kernels: Any = importlib.import_module("matmul_kernels")


def race(
    size: Size,
    launches: dict[str, Launch],
    wait: Launch,
    flops: float,
    rest: float = 0,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """The median TFLOP/s of each. They take turns in changing order, to meet the same clocks."""
    work = 2 * size[0] * size[1] * size[2]
    count = max(round(flops / work), 1)
    speeds: dict[str, list[float]] = {name: [] for name in launches}
    for turn in range(1 + ROUNDS):
        for name, launch in random.Random(turn).sample(list(launches.items()), len(launches)):
            wait()
            time.sleep(rest)
            start = clock()
            for _ in range(count):
                launch()
            wait()
            speeds[name].append(1e-12 * work * count / (clock() - start))
    return {name: statistics.median(rounds[1:]) for name, rounds in speeds.items()}


def print_ratio(name: str, ours: float, theirs: float, target: float | None = None) -> None:
    verdict = (
        f"  at least {target}: {'met' if ours >= target * theirs else 'MISSED'}" if target else ""
    )
    print(f"  {name:44}{ours:8.1f}{theirs:8.1f}{ours / theirs:8.3f}{verdict}", flush=True)


def require_tactic(kernel: Any, tactic: str, stages: int) -> None:
    notes = kernel.report()["decisions"]
    taken = {(note["topic"], note["choice"]) for note in notes}
    if not {("matmul", tactic), ("stages", str(stages))} <= taken:
        sys.exit(f"wanted {tactic} with {stages} stages, and got {notes}")


def require_near(name: str, output: Any, exact: Any, bound: float) -> None:
    if not ((output - exact).abs() <= bound * (exact.abs() + exact.std())).all():
        sys.exit(f"{name} gave a wrong result")


# ---- CUDA


def check_on_gpu(name: str, launch: Launch, output: Any, exact: Any) -> None:
    """The error may be that of rounding the output, and a little more for the order of sums."""
    output.fill_(float("nan"))
    launch()
    aj.sync()
    require_near(name, output, exact, 2**-8 if output.element_size() == 2 else 1e-4)


def time_cuda_size(size: Size, tile: Size, tactic: str, target: float) -> None:
    torch: Any = importlib.import_module("torch")
    triton_matmul = importlib.import_module("triton_kernels").matmul
    m, n, k = size
    a = torch.randn(m, k, device="cuda").bfloat16()
    b = (torch.randn(k, n, device="cuda") / k**0.5).bfloat16()
    bias = torch.randn(n, device="cuda")
    exact = a.double() @ b.double()
    wide, narrow = exact.float(), exact.bfloat16()
    launches: dict[str, Launch] = {}

    def enter(name: str, launch: Launch, output: Any, expected: Any = exact) -> None:
        check_on_gpu(name, launch, output, expected)
        launches[name] = launch

    enter("cuBLAS", partial(torch.mm, a, b, torch.float32, out=wide), wide)
    enter("cuBLAS bf16", partial(torch.mm, a, b, out=narrow), narrow)
    programs = triton_matmul[(-(-m // tile[0]) * -(-n // tile[1]),)]
    for stages in range(1, 5):
        kernel = kernels.tiled(*tile, stages)
        enter(f"Adjoin {stages}", partial(kernel, a, b, wide), wide)
        require_tactic(kernel, tactic, stages)
        rival = partial(programs, a, b, wide, *size, *tile, num_warps=8, num_stages=stages)
        enter(f"Triton {stages}", rival, wide)
    best = {"wgmma": 4, "mma": 3}[tactic]
    kernel, layer = kernels.tiled(*tile, best, aj.bf16), kernels.fused(*tile, best)
    enter("Adjoin bf16", partial(kernel, a, b, narrow), narrow)
    gelu = torch.nn.functional.gelu(exact + bias, approximate="tanh")
    enter("fused", partial(layer, a, b, bias, narrow), narrow, gelu)
    require_tactic(kernel, tactic, best)
    require_tactic(layer, tactic, best)

    speeds = race(size, launches, torch.cuda.synchronize, ROUND_FLOPS)
    ours = max(speeds[f"Adjoin {stages}"] for stages in range(1, 5))
    print(f"{m} x {n} x {k}, {tactic} on tiles of {tile}")
    for stages in range(1, 5):
        print_ratio(
            f"stage={stages}, beside Triton",
            *(speeds[f"{who} {stages}"] for who in ("Adjoin", "Triton")),
        )
    print_ratio("the best, beside cuBLAS", ours, speeds["cuBLAS"], target)
    print_ratio("the best, beside one stage", ours, speeds["Adjoin 1"], 1.5)
    print_ratio("a bf16 store, beside cuBLAS's", speeds["Adjoin bf16"], speeds["cuBLAS bf16"])
    print_ratio("bias, GELU and a bf16 store, beside the best", speeds["fused"], ours, 0.9)


def time_cuda() -> None:
    torch: Any = importlib.import_module("torch")
    aj.init(aj.cuda, enable_fallback=False)
    is_hopper = torch.cuda.get_device_capability() == (9, 0)
    tactic = os.environ.get("ADJOIN_TACTIC", "wgmma" if is_hopper else "mma")
    tile = (128, 256, 64) if tactic == "wgmma" else (128, 128, 32)
    print(torch.cuda.get_device_name())
    for size, target in [((4096,) * 3, 0.95), ((8192,) * 3, 0.95), ((4097, 4000, 4104), 0.8)]:
        time_cuda_size(size, tile, tactic, target)


# ---- Vulkan


class VulkanRace:
    """Random factors of one size, both on Vulkan and in PyTorch, and the launches that use them."""

    def __init__(self, size: Size) -> None:
        self.torch: Any = importlib.import_module("torch")
        self.size = m, n, k = size
        a = self.torch.randn(m, k, device="cuda").bfloat16()
        b = (self.torch.randn(k, n, device="cuda") / k**0.5).bfloat16()
        bias = self.torch.randn(n, device="cuda")
        self.exact = a.double() @ b.double()
        self.gelu = self.torch.nn.functional.gelu(self.exact + bias, approximate="tanh")
        self.a, self.b, self.bias = (
            self.send(a, aj.bf16),
            self.send(b, aj.bf16),
            self.send(bias, aj.f32),
        )
        self.wide, self.narrow = aj.ndarray(aj.f32, (m, n)), aj.ndarray(aj.bf16, (m, n))
        rival = partial(self.torch.mm, a, b, self.torch.float32, out=self.exact.float())
        self.launches: dict[str, Launch] = {"cuBLAS": rival}

    @staticmethod
    def send(tensor: Any, dtype: Any) -> Any:
        array = aj.ndarray(dtype, tuple(tensor.shape))
        array.from_numpy(tensor.float().cpu().numpy())
        return array

    def enter(self, name: str, kernel: Any, *, is_fused: bool = False) -> None:
        output, exact = (self.narrow, self.gelu) if is_fused else (self.wide, self.exact)
        self.launches[name] = partial(kernel, self.a, self.b, *[self.bias] * is_fused, output)
        output.fill(float("nan"))
        self.launches[name]()
        found = self.torch.from_numpy(output.to_numpy()).cuda()
        require_near(name, found, exact, 2**-8 if is_fused else 1e-4)

    def wait(self) -> None:
        aj.sync()
        self.torch.cuda.synchronize()

    def run(self) -> dict[str, float]:
        return race(self.size, self.launches, self.wait, ROUND_FLOPS / 10)


def time_vulkan() -> None:
    """Each tile runs on the tactic that it gets unasked, and for comparison on `coopmat`."""
    aj.init(aj.vulkan, enable_fallback=False, offline_cache=False)
    contest = VulkanRace((4096, 4096, 4096))
    tactics = {(128, 256, 48): "coopmat"}  # which has no room for what coopmat2 reserves
    tactics |= dict.fromkeys(
        [(128, 256, 32), (128, 128, 32), (128, 128, 16), (64, 64, 32)], "coopmat2"
    )
    names = []

    def enter(tile: Size, stages: int, tactic: str) -> None:
        kernel, name = kernels.tiled(*tile, stages), f"{tile}, stage={stages}, {tactic}"
        contest.enter(name, kernel)
        taken = kernel.report()["pipeline"][0]["stages"]
        require_tactic(kernel, tactic, taken)
        names.append((name, taken))

    for tile, tactic in tactics.items():
        for stages in range(1, 5):
            enter(tile, stages, tactic)
        if tactic != "coopmat":
            with mock.patch.dict(os.environ, ADJOIN_TACTIC="coopmat"):
                enter(tile, 2, "coopmat")
    best = "(128, 256, 48), stage=2, coopmat"
    contest.enter("fused", layer := kernels.fused(128, 256, 48, 2), is_fused=True)
    require_tactic(layer, "coopmat", 2)
    contest.enter("plain", kernels.untiled)
    speeds = contest.run()
    print(f"{contest.torch.cuda.get_device_name()}, Vulkan at {contest.size}, beside cuBLAS")
    for name, stages in names:
        target = 0.4 if name == best else None
        print_ratio(f"{name} (has {stages})", speeds[name], speeds["cuBLAS"], target)
    print_ratio("the best, beside a thread for each output", speeds[best], speeds["plain"], 11)
    print_ratio("bias, GELU and a bf16 store, beside the best", speeds["fused"], speeds[best], 0.9)


# ---- The CPU


def time_cpu(n: int) -> None:
    """OPENBLAS_NUM_THREADS sets the threads of both. One thread is timed by its CPU time."""
    np: Any = importlib.import_module("numpy")
    threads = int(os.environ.get("OPENBLAS_NUM_THREADS", len(os.sched_getaffinity(0))))
    aj.init(aj.cpu, cpu_max_num_threads=threads, require_tactic="simd")
    clock = time.process_time if threads == 1 else time.perf_counter
    tile, scale = (256, 256, 128), n / CPU_SIZE
    flops, rest = 2e8 * scale**3, IDLE_SPIN_SECONDS * min(scale, 1) ** 3
    a, b = np.random.default_rng(0).standard_normal((2, n, n), np.float32)
    kernel = kernels.tiled(*tile, 1, factors=aj.types.NDArray[aj.f32, 2])
    pairs = {"aj.matmul": (a, b), "aj.matmul of a.T": (a.T, b), "aj.matmul of b.T": (a, b.T)}
    pairs["aj.matmul by one column"] = (a, b[:, :1].copy())
    pairs["aj.matmul of one row"] = (a[:1], b)
    cases = {f"tiles of {tile}": (kernel, a, b)}
    cases |= {name: (aj.matmul, *pair) for name, pair in pairs.items()}
    blas = np.show_config("dicts")["Build Dependencies"]["blas"]
    print(f"{n} x {n} x {n} in f32 on {threads} threads, beside {blas['name']} {blas['version']}")
    for name, (multiply, x, y) in cases.items():
        c = np.full((len(x), y.shape[1]), np.nan, np.float32)
        multiply(x, y, c)
        if not np.allclose(c, x.astype(np.float64) @ y, rtol=0, atol=1e-4 * n**0.5):
            sys.exit(f"{name} gave a wrong result")
        launches: dict[str, Launch] = {
            "ours": partial(multiply, x, y, c),
            "theirs": partial(np.matmul, x, y, c),
        }
        speeds = race((len(x), y.shape[1], n), launches, aj.sync, flops, rest, clock)
        target = 0.85 if x is a and y is b and n == CPU_SIZE else None
        print_ratio(f"{name}, in GFLOP/s", 1e3 * speeds["ours"], 1e3 * speeds["theirs"], target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["cpu", "cuda", "vulkan"]
    parser.add_argument("parts", nargs="+", metavar="PART", choices=parts, help=", ".join(parts))
    parser.add_argument("--size", type=int, default=CPU_SIZE, help="on the CPU; less is a trial")
    options = parser.parse_args()
    os.environ.pop("ADJOIN_DEVICE", None)
    print(f"TFLOP/s of Adjoin and of its rival, as medians of {ROUNDS} rounds, and their ratio.")
    timers = {"cpu": lambda: time_cpu(options.size), "cuda": time_cuda, "vulkan": time_vulkan}
    for part in options.parts:
        timers[part]()


if __name__ == "__main__":
    main()
