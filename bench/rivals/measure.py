"""Decides who runs what, checks their results, and times them in turns.

1. Every form runs at a tiny size from an empty cache, and is judged by finite differences.
2. Each package's quickest right form starts again, cold and warm.
3. At each size, the right forms run under each setting, and are checked against Adjoin.
"""

import argparse
import contextlib
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from rivals.packages import MODES, QUICK, Entrant, forms_of, settings_of
from rivals.results import Record, Results
from rivals.sketch import Sketches, error
from rivals.worker import Failure, Worker
from rivals.workload import TINY, load

TOLERANCES = {"forward": 3e-3, "gradient": 1e-2}  # f32 sums in any order, with fast math
HOPELESS = 3  # a package's entrant that is this much slower than its best gets no more rounds
FEWEST_ROUNDS = 3
Item = TypeVar("Item")


def in_parallel(jobs: int, work: Callable[[Item], object], items: Iterable[Item]) -> None:
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(work, items))


def ask_nvidia(query: str) -> list[list[str]]:
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", f"--query-{query}", "--format=csv,noheader,nounits"]
    listing = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return [line.split(", ") for line in listing.splitlines() if ", " in line]


def lag(record: Record, records: list[Record]) -> float:
    """Its time over its team's best. Each of Adjoin's forms competes only with itself."""
    who = record.entrant
    times = [
        statistics.median(other.samples)
        for other in records
        if not other.fault
        and other.entrant.team() == who.team()
        and (who.package != "adjoin" or other.entrant.form == who.form)
    ]
    return statistics.median(record.samples) / min(times)


class Run:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.records: dict[tuple[Entrant, float, str], Record] = {}
        self.verdicts: dict[tuple[str, float], dict[str, Sketches] | Failure] = {}
        self.versions: dict[str, str] = {}
        self.began, self.load = time.monotonic(), os.getloadavg()[0]

    # ---- Keeping what is found

    def record(self, entrant: Entrant, size: float, measure: str) -> Record:
        return self.records.setdefault((entrant, size, measure), Record(entrant, size, measure))

    def conditions(self) -> str:
        model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["CPU"]
        hardware = [f"{len(os.sched_getaffinity(0))} cores of {model[0]}"]
        hardware += [f"{gpu}, driver {its}" for gpu, its in ask_nvidia("gpu=name,driver_version")]
        versions = ", ".join(f"{name} {version}" for name, version in sorted(self.versions.items()))
        return (
            f"{'; '.join(hardware)}; {versions}; up to {self.options.rounds} rounds by the "
            f"{self.options.clock} clock; {self.options.jobs} starts at once; load {self.load:.1f}"
        )

    def save(self, step: str) -> None:
        Results([self.conditions()], list(self.records.values())).save(self.options.output)
        print(f"{time.monotonic() - self.began:6.0f} s  {step}", file=sys.stderr, flush=True)

    # ---- Processes

    def cache(self, entrant: Entrant) -> Path:
        """Taichi locks its cache, so no two processes share one."""
        return self.scratch / re.sub(r"\W+", "-", " ".join(map(str, vars(entrant).values())))

    def worker(self, cache: Path) -> Worker:
        return Worker(cache, self.options.timeout)

    def scale(self, entrant: Entrant, size: float) -> float:
        is_on_gpu = entrant.device != "cpu"
        return size * (load(entrant.workload).GPU_SCALE if is_on_gpu else 1) or TINY

    def open(self, worker: Worker, entrant: Entrant, size: float) -> Any:
        scale, options = self.scale(entrant, size), self.options
        opened = worker.ask("open", entrant, scale, options.clock, str(options.cuda_library))
        self.versions[entrant.package] = opened["version"]
        return opened

    def judge(self, workload: str, scale: float) -> dict[str, Sketches] | Failure:
        if (workload, scale) not in self.verdicts:
            with contextlib.closing(self.worker(self.scratch / "judge")) as worker:
                try:
                    verdict = worker.ask("judge", workload, scale, self.options.judge)
                except Failure as failure:
                    verdict = failure
            self.verdicts[workload, scale] = verdict
        return self.verdicts[workload, scale]

    def fault_in(self, result: Sketches, entrant: Entrant, size: float, mode: str) -> str:
        verdict = self.judge(entrant.workload, self.scale(entrant, size))
        if isinstance(verdict, Failure):
            return f"not judged, since the run in f64 failed: {verdict}"
        distance = error(result, verdict[mode])
        if distance <= TOLERANCES[mode]:
            return ""
        if not math.isfinite(distance):
            return "wrong: not finite"
        return f"wrong by {distance:.1%}" if distance < 1 else "wrong by more than its size"

    # ---- Who takes part

    def teams(self, workload: str) -> Iterator[Entrant]:
        """Each team's natural form and first setting."""
        for device in self.options.devices:
            for threads in self.options.threads if device == "cpu" else [0]:
                for package in ["adjoin", *(self.options.rivals if device != "vulkan" else [])]:
                    forms, settings = forms_of(package, workload), settings_of(package, device)
                    if forms and settings and (package != "warp" or threads <= 1):
                        yield Entrant(workload, package, device, threads, forms[0], settings[0])

    def tried(self, entrant: Entrant) -> Entrant:
        """The entrant whose check at the tiny size stands for this one."""
        threads = min(self.options.threads) if entrant.device == "cpu" else 0
        setting = settings_of(entrant.package, entrant.device)[0]
        return replace(entrant, threads=threads, setting=setting)

    def forms(self) -> list[Entrant]:
        return [
            replace(entrant, form=form)
            for workload in self.options.workloads
            for entrant in self.teams(workload)
            for form in forms_of(entrant.package, workload)
        ]

    def timed_modes(self, entrant: Entrant) -> list[str]:
        """Only a gradient may be timed on a form other than the natural one."""
        modes = entrant.modes() if entrant.is_natural() else MODES[1:]
        return [mode for mode in modes if not self.record(self.tried(entrant), 0, mode).fault]

    # ---- The tiny size

    def start(self, entrant: Entrant, is_cold: bool) -> None:
        """Times a new process to its first result and gradient, and checks them."""
        if is_cold:
            shutil.rmtree(self.cache(entrant), ignore_errors=True)
        pending = list(entrant.modes())
        with contextlib.closing(self.worker(self.cache(entrant))) as worker:
            try:
                opened = self.open(worker, entrant, 0)
                seconds = opened["build"] + (0 if is_cold else opened["open"])
                for mode in list(pending):
                    seconds += worker.ask("first", mode)
                    fault = self.fault_in(worker.ask("result", mode), entrant, 0, mode)
                    record = self.record(entrant, 0, pending.pop(0))
                    record.fault = record.fault or fault
            except Failure as failure:
                for mode in pending:
                    self.record(entrant, 0, mode).fault = str(failure)
                return
        if mode == "gradient" and not fault:
            self.record(entrant, 0, "cold" if is_cold else "warm").samples.append(seconds)

    def import_once(self, entrant: Entrant) -> None:
        """So that no start pays for Python's byte code, or for reading a library from disk."""
        worker = self.worker(self.scratch / f"{entrant.package}-{entrant.device}")
        with contextlib.closing(worker), contextlib.suppress(Failure):
            self.open(worker, entrant, 0)

    def check_forms(self) -> None:
        entrants = [entrant for entrant in self.forms() if entrant == self.tried(entrant)]
        jobs = self.options.jobs
        in_parallel(jobs, self.import_once, {(e.package, e.device): e for e in entrants}.values())
        in_parallel(jobs, lambda workload: self.judge(workload, TINY), self.options.workloads)
        in_parallel(jobs, lambda entrant: self.start(entrant, is_cold=True), entrants)
        self.save("checked the forms")

    def time_starts(self) -> None:
        colds = [record for record in self.records.values() if record.measure == "cold"]
        colds = [cold for cold in colds if cold.entrant.counts()]
        colds.sort(key=lambda cold: cold.samples, reverse=True)
        entrants = list({cold.entrant.team(): cold.entrant for cold in colds}.values())
        entrants += [
            replace(e, setting=QUICK) for e in entrants if e.package in ("taichi", "quadrants")
        ]

        jobs = self.options.jobs
        for turn in range(self.options.starts):
            again = [entrant for entrant in entrants if turn or entrant.setting == QUICK]
            in_parallel(jobs, partial(self.start, is_cold=True), again)
            # A warm start includes opening the device, and a GPU's driver opens for one at a time.
            for is_cpu in True, False:
                group = [entrant for entrant in entrants if (entrant.device == "cpu") == is_cpu]
                in_parallel(jobs if is_cpu else 1, partial(self.start, is_cold=False), group)
            self.save("timed the starts")

    # ---- The full sizes

    def fill_cache(self, entrant: Entrant, size: float) -> None:
        """A failure will happen again when the entrant is timed, and is recorded then."""
        worker = self.worker(self.cache(entrant))
        with contextlib.closing(worker), contextlib.suppress(Failure):
            self.open(worker, entrant, size)
            for mode in self.timed_modes(entrant):
                worker.ask("first", mode)

    def time_sizes(self) -> None:
        entrants = [
            replace(entrant, setting=setting)
            for entrant in self.forms()
            for setting in settings_of(entrant.package, entrant.device)
            if self.timed_modes(entrant)
        ]
        for size in self.options.sizes:
            # One workload alone has too few compilations to keep many cores busy.
            if self.options.jobs > 1:
                in_parallel(self.options.jobs, partial(self.fill_cache, size=size), entrants)
                self.save(f"compiled for size {size:g}")
            races: dict[tuple[str, str], list[Entrant]] = {}
            for entrant in entrants:
                place = "CPU" if entrant.device == "cpu" else "GPU"
                races.setdefault((entrant.workload, place), []).append(entrant)
            entrants = []
            for (workload, place), field in races.items():
                entrants += Race(self, field, size).run()
                self.save(f"timed {workload} on the {place} at size {size:g}")


class Race:
    """The entrants for one workload at one size, which are all alive at once and take turns."""

    def __init__(self, run: Run, entrants: list[Entrant], size: float) -> None:
        self.owner, self.size, self.options = run, size, run.options
        self.workers = {entrant: run.worker(run.cache(entrant)) for entrant in entrants}

    def ask(self, record: Record, *request: Any) -> Any:
        """None once the record has a fault."""
        try:
            return None if record.fault else self.workers[record.entrant].ask(*request)
        except Failure as failure:
            record.fault = str(failure)
            return None

    def open(self, entrant: Entrant) -> None:
        try:
            self.owner.open(self.workers[entrant], entrant, self.size)
        except Failure as failure:
            for mode in self.owner.timed_modes(entrant):
                self.owner.record(entrant, self.size, mode).fault = str(failure)

    def take_turns(self, records: list[Record]) -> None:
        """The order rotates, and the first round does not count unless it is the only one."""
        active = [record for record in records if not record.fault]
        for turn in range(self.options.rounds + 1):
            for position in range(len(active)):
                record = active[(position + turn) % len(active)]
                if turn == 1:
                    record.samples.clear()
                if seconds := self.ask(record, "sample", record.measure):
                    record.samples.append(seconds)
            active = [each for each in active if not each.fault and self.goes_on(each, records)]

    def goes_on(self, record: Record, records: list[Record]) -> bool:
        is_settled = len(record.samples) >= FEWEST_ROUNDS
        is_costly = sum(record.samples) > self.options.seconds
        if lag(record, records) > HOPELESS:
            return not (is_settled or is_costly)
        return not (is_settled and is_costly)

    def check(self, records: list[Record], mode: str) -> None:
        """If all agree with the first, which is Adjoin, they are right. Otherwise f64 decides."""
        results = [(record, self.ask(record, "result", mode)) for record in records]
        results = [(record, result) for record, result in results if result]
        if any(error(result, results[0][1]) > TOLERANCES[mode] for _, result in results):
            for record, result in results:
                record.fault = self.owner.fault_in(result, record.entrant, self.size, mode)

    def weigh(self, records: list[Record]) -> None:
        on_device = {row[0]: row[1] for row in ask_nvidia("compute-apps=pid,used_memory")}
        for record in records:
            who = record.entrant
            if resident := self.ask(record, "memory"):
                self.owner.record(who, self.size, "host").samples.append(resident)
                mebibytes = on_device.get(str(self.workers[who].process.pid), "")
                if mebibytes.isdigit():
                    self.owner.record(who, self.size, "device").samples.append(int(mebibytes) << 20)

    def prepare(self, record: Record) -> None:
        self.ask(record, "first", record.measure)
        self.ask(record, "record", record.measure)

    def run(self) -> list[Entrant]:
        """Returns each team's best entrants, which go on to the next size."""
        best = set()
        try:
            in_parallel(self.options.jobs, self.open, self.workers)
            for mode in MODES:
                timed = [each for each in self.workers if mode in self.owner.timed_modes(each)]
                records = [self.owner.record(entrant, self.size, mode) for entrant in timed]
                in_parallel(self.options.jobs, self.prepare, records)
                self.take_turns(records)
                self.check(records, mode)
                best |= {r.entrant for r in records if not r.fault and lag(r, records) == 1}
            self.weigh(records)
        finally:
            in_parallel(len(self.workers), Worker.close, self.workers.values())
        return [entrant for entrant in self.workers if entrant in best and entrant.counts()]
