"""A process that runs one entrant, and the handle by which it is asked to.

Requests and answers are lines of JSON. The packages print banners, so the answers have a pipe of
their own, and all that is printed goes to a log, whose end explains a crash.
"""

import contextlib
import json
import math
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rivals.packages import Action, Entrant, TaichiRunner, open_runner
from rivals.sketch import Sketches, sketch, slopes
from rivals.workload import load, make_inputs

FOLDER = Path(__file__).resolve().parent
ROOT = FOLDER.parents[1]
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}
SAMPLE_SECONDS = 0.02  # a quicker action is repeated for this long


class Server:
    """Each method is a request."""

    def open(self, entrant: dict[str, Any], scale: float, clock: str, cuda_library: str) -> Any:
        self.entrant, self.clock = Entrant(**entrant), CLOCKS[clock]
        self.workload = load(self.entrant.workload)
        self.actions: dict[str, tuple[Action, int]] = {}
        inputs = make_inputs(self.workload, scale)
        start = self.clock()
        self.runner = open_runner(self.entrant, cuda_library)
        opened = self.clock()
        self.runner.build(inputs)
        return {
            "version": self.runner.version,
            "open": opened - start,
            "build": self.clock() - opened,
        }

    def seconds(self, action: Action, count: int = 1) -> float:
        self.runner.sync()
        start = self.clock()
        for _ in range(count):
            action()
        self.runner.sync()
        return (self.clock() - start) / count

    def first(self, mode: str) -> float:
        return self.seconds(getattr(self.runner, mode))

    def record(self, mode: str) -> None:
        plain = getattr(self.runner, mode)
        action = self.runner.recorded(plain)
        if action is not plain:
            self.seconds(action)  # a graph's first launch may build it
        self.actions[mode] = action, 1

    def sample(self, mode: str) -> float:
        action, count = self.actions[mode]
        seconds = self.seconds(action, count)
        self.actions[mode] = action, math.ceil(SAMPLE_SECONDS / max(seconds, 1e-5))
        return seconds

    def result(self, mode: str) -> Sketches:
        if mode == "forward":
            return {"output": sketch(self.runner.output())}
        return {name: sketch(self.runner.gradient_of(name)) for name in self.workload.PARAMETERS}

    def memory(self) -> int:
        """The most bytes that the process has had resident."""
        status = Path("/proc/self/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])

    @staticmethod
    def judge(workload: str, scale: float, device: str) -> dict[str, Sketches]:
        """The right results: the output in f64, and finite differences of the loss."""
        source = load(workload)
        inputs = make_inputs(source, scale)
        entrant = Entrant(workload, "adjoin", device, 0, source.FORMS[0], "default")
        runner = TaichiRunner(entrant, "f64")
        runner.build(inputs)
        runner.forward()
        forward = {"output": sketch(runner.output())}
        gradient = {name: slopes(runner.loss_at, inputs, name) for name in source.PARAMETERS}
        return {"forward": forward, "gradient": gradient}


def last_line(text: str) -> str:
    lines = [line.strip() for line in text.splitlines() if re.search("[a-z]", line)]
    return lines[-1][:200] if lines else ""


def serve(descriptor: int) -> None:
    server = Server()
    with open(descriptor, "w") as answers:
        for line in sys.stdin:
            name, arguments = json.loads(line)
            try:
                answer = {"value": getattr(server, name)(*arguments)}
            except Exception as error:  # whatever a package raises is a finding
                answer = {"error": f"{type(error).__name__}: {last_line(str(error))}"}
            print(json.dumps(answer), file=answers, flush=True)


class Failure(Exception):
    """A worker refused a request, crashed or hung."""


class Worker:
    def __init__(self, cache: Path, timeout: float) -> None:
        self.timeout = timeout
        paths = [ROOT / "build/python", os.environ.get("PYTHONPATH"), ROOT / ".tools/warp"]
        overrides = ("ADJOIN_DEVICE", "ADJOIN_CACHE", "TI_ARCH", "QD_ARCH")
        environment = {name: value for name, value in os.environ.items() if name not in overrides}
        environment |= {
            "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path),
            "PYTHONDONTWRITEBYTECODE": "",
            "OPENBLAS_NUM_THREADS": "1",
            "TI_SKIP_VERSION_CHECK": "ON",
            "XDG_CACHE_HOME": str(cache),
            "CUDA_CACHE_PATH": str(cache / "driver"),
        }
        cache.mkdir(exist_ok=True)
        ours, theirs = os.pipe()
        self.answers, self.log = open(ours), tempfile.TemporaryFile("w+", errors="replace")
        self.process = subprocess.Popen(
            [sys.executable, str(FOLDER), "serve", str(theirs)],
            stdin=subprocess.PIPE,
            stdout=self.log,
            stderr=self.log,
            pass_fds=[theirs],
            env=environment,
            bufsize=0,
        )
        os.close(theirs)

    def ask(self, name: str, *arguments: object) -> Any:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps([name, arguments], default=asdict).encode() + b"\n")
        if not select.select([self.answers], [], [], self.timeout)[0]:
            self.process.kill()
            raise Failure(f"no answer in {self.timeout:g} s")
        if not (line := self.answers.readline()):
            status = self.process.wait()
            cause = signal.strsignal(-status) if status < 0 else f"status {status}"
            self.log.seek(0)
            printed = self.log.read()
            complaints = re.findall(r"^\[E .*", printed, re.MULTILINE)
            raise Failure(
                f"crashed ({cause}): {last_line(complaints[0] if complaints else printed)}"
            )
        answer = json.loads(line)
        if "error" in answer:
            raise Failure(answer["error"])
        return answer["value"]

    def close(self) -> None:
        """Lets the process end by itself if it will, since Taichi writes its cache then."""
        try:
            self.process.communicate(timeout=self.timeout)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self.answers.close()
        self.log.close()
