"""Measures Adjoin beside its rivals, and reports on it. docs/performance.md has the method."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rivals import chart, measure, report, results, worker
from rivals.figures import Figures
from rivals.packages import PACKAGES
from rivals.workload import NAMES

BUILD = worker.ROOT / "build"
RESULTS, CUDA_LIBRARY = BUILD / "rivals.json", BUILD / "rivals_cuda.so"
NVCC = ["nvcc", "-std=c++20", "-O3", "--use_fast_math", "-shared", "-Xcompiler", "-fPIC"]
NVCC += ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=[sm_90,compute_90]"]


def build_cuda(library: Path) -> bool:
    sources = sorted((worker.FOLDER / "cuda").glob("*.cu"))
    try:
        subprocess.run([*NVCC, *sources, "-o", library], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"cannot build the hand-written CUDA: {error}", file=sys.stderr)
        return False
    return True


def run_measure(options: argparse.Namespace) -> None:
    if not options.cuda_library and "cuda" in options.devices and "hand-written" in options.rivals:
        build_cuda(CUDA_LIBRARY)
    options.cuda_library = (options.cuda_library or CUDA_LIBRARY).resolve()
    options.threads = sorted(set(options.threads))
    options.sizes = sorted(set(options.sizes))
    with tempfile.TemporaryDirectory() as scratch:
        run = measure.Run(options, Path(scratch))
        run.check_forms()
        run.time_sizes()
        run.time_starts()
    if any(r.fault and r.entrant.package == "adjoin" for r in run.records.values()):
        print("Adjoin itself failed somewhere; the report says where", file=sys.stderr)


def run_report(options: argparse.Namespace) -> None:
    try:
        merged = results.merge(options.files)
        print(report.markdown(merged))
        if options.chart:
            chart.draw(Figures(merged), options.chart)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot report: {error}")


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def size(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("it must be more than 0")
    return float(text)


def add_measure_options(parser: argparse.ArgumentParser) -> None:
    cores, add = len(os.sched_getaffinity(0)), parser.add_argument
    add("--workloads", nargs="+", choices=NAMES, default=NAMES, metavar="NAME", help="%(choices)s")
    add("--devices", nargs="+", choices=["cpu", "cuda", "vulkan"], default=["cpu"])
    add("--threads", nargs="+", type=count, default=[1, cores], help="on the CPU; 1 and all")
    add("--rivals", nargs="*", choices=PACKAGES[1:], default=PACKAGES[1:])
    add("--sizes", nargs="*", type=size, default=[1, 10], help="multiples of the work; 1 and 10")
    add("--rounds", type=count, default=11)
    add("--seconds", type=float, default=1, help="after which three rounds are enough")
    add("--starts", type=int, default=3, help="rounds of cold and warm starts")
    add("--clock", choices=worker.CLOCKS, default="wall", help="cpu suits a busy machine")
    add("--jobs", type=count, default=max(cores // 2, 1), help="processes that compile at once")
    add("--timeout", type=size, default=300, help="seconds after which a process has hung")
    add("--judge", choices=["cpu", "cuda"], default="cpu", help="the device for the runs in f64")
    add("--cuda-library", type=Path, help="made by build-cuda; otherwise nvcc is run")
    add("--output", type=Path, default=RESULTS)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/rivals", description=__doc__)
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("measure", help="runs the workloads, and writes a JSON file")
    add_measure_options(command)
    command.set_defaults(run=run_measure)

    command = commands.add_parser("report", help="merges such files, and prints Markdown")
    command.add_argument("files", nargs="*", type=Path, default=[RESULTS], help="later ones win")
    command.add_argument("--chart", type=Path, help="an SVG file to draw")
    command.set_defaults(run=run_report)

    command = commands.add_parser("build-cuda", help="builds the hand-written CUDA with nvcc")
    command.add_argument("library", nargs="?", type=Path, default=CUDA_LIBRARY)
    command.set_defaults(run=lambda options: build_cuda(options.library) or sys.exit(1))

    command = commands.add_parser("serve")
    command.add_argument("descriptor", type=int)
    command.set_defaults(run=lambda options: worker.serve(options.descriptor))

    options = parser.parse_args()
    options.run(options)
