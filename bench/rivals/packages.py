"""How each package is set up, and how it runs a workload forward and with its gradient."""

import ctypes
import functools
import importlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from rivals.workload import Inputs, Program, load

PACKAGES = ("adjoin", "taichi", "quadrants", "warp", "hand-written")
MODES = ("forward", "gradient")
GPU_STACK = 256  # every thread has Taichi's stacks, so deeper ones would fill the device
Action = Callable[[], object]

# What each setting adds to `init`. Taichi and Quadrants have fast_math by default.
OPTIONS: dict[str, dict[str, object]] = {
    "blocks of 256": {"default_gpu_block_dim": 256},
    "graph, blocks of 256": {"default_gpu_block_dim": 256},
    "blocks of 1024": {"default_cpu_block_dim": 1024},
    "quick to compile": {"cfg_optimization": False, "make_cpu_multithreading_loop": False},
}
QUICK = "quick to compile"  # is tried only for the time to the first result
# A package's settings on the CPU and on a GPU. All are tried, and the fastest counts.
SETTINGS = {
    "adjoin": (["default", "graph"], ["default", "graph"]),
    "taichi": (["default"], ["default", "blocks of 256"]),
    "quadrants": (["default", "blocks of 1024"], ["default", "graph, blocks of 256"]),
    "warp": (["graph"], ["graph"]),
    "hand-written": ([], ["graph"]),
}


@dataclass(frozen=True)
class Entrant:
    """One way to run a workload, which gets a process of its own."""

    workload: str
    package: str
    device: str
    threads: int  # 0 on a GPU
    form: str
    setting: str

    def team(self) -> tuple[object, ...]:
        """Entrants of one team differ only in form and setting."""
        return self.workload, self.package, self.device, self.threads

    def is_natural(self) -> bool:
        return self.form == forms_of(self.package, self.workload)[0]

    def counts(self) -> bool:
        """A rival may use any form, and Adjoin only the natural one."""
        return self.package != "adjoin" or self.is_natural()

    def modes(self) -> tuple[str, ...]:
        return MODES[:1] if self.package == "hand-written" else MODES


def settings_of(package: str, device: str) -> list[str]:
    on_cpu, on_gpu = SETTINGS[package]
    return on_cpu if device == "cpu" else on_gpu


def forms_of(package: str, name: str) -> tuple[str, ...]:
    workload = load(name)
    if package == "hand-written":
        return ("CUDA",) if hasattr(workload, "cuda_arguments") else ()
    return workload.WARP_FORMS if package == "warp" else workload.FORMS


class Runner(ABC):
    """Making one imports the package and opens the device."""

    version: str
    program: Program

    @abstractmethod
    def build(self, inputs: Inputs) -> None: ...

    @abstractmethod
    def forward(self) -> None: ...

    @abstractmethod
    def gradient(self) -> None:
        """Clears the gradients, runs forward, and runs backward."""

    @abstractmethod
    def sync(self) -> None: ...

    @abstractmethod
    def output(self) -> NDArray[Any]: ...

    @abstractmethod
    def gradient_of(self, name: str) -> NDArray[Any]: ...

    def recorded(self, action: Action) -> Action:
        """The quickest way to repeat an action that has run once."""
        return action


class TaichiRunner(Runner):
    """Adjoin, Taichi or Quadrants."""

    def __init__(self, entrant: Entrant, precision: str = "f32") -> None:
        self.entrant, self.workload = entrant, load(entrant.workload)
        self.ti: Any = importlib.import_module(entrant.package)
        version = self.ti.__version__
        self.version = version if isinstance(version, str) else ".".join(map(str, version))
        options = dict(OPTIONS.get(entrant.setting, {}))
        if entrant.threads:
            options["cpu_max_num_threads"] = entrant.threads
        # Without this, their gradients compile several times slower, and more of them are wrong.
        if entrant.package != "adjoin":
            options["force_scalarize_matrix"] = True
        stack = getattr(self.workload, "TAICHI_STACK", 0)
        if entrant.package == "taichi" and (entrant.device == "cpu" or stack <= GPU_STACK):
            options["ad_stack_size"] = stack
        if entrant.package == "quadrants":
            options["ad_stack_experimental_enabled"] = True
            if "graph" in entrant.setting:
                vars(self.ti)["kernel"] = functools.partial(self.ti.kernel, graph=True)
        arch, real = getattr(self.ti, entrant.device), getattr(self.ti, precision)
        self.ti.init(arch, default_fp=real, enable_fallback=False, log_level="error", **options)

    def build(self, inputs: Inputs) -> None:
        self.program = self.workload.build(self.ti, inputs, self.entrant.form)
        self.fill(inputs)

    def fill(self, inputs: Inputs) -> None:
        for name, array in inputs.items():
            self.program.inputs[name].from_numpy(array)

    def forward(self) -> None:
        self.program.loss.fill(0)
        self.program.run()

    def gradient(self) -> None:
        with self.ti.ad.Tape(self.program.loss):
            self.program.run()

    def loss_at(self, inputs: Inputs) -> float:
        self.fill(inputs)
        self.forward()
        return float(self.program.loss[None])

    def sync(self) -> None:
        self.ti.sync()

    def output(self) -> NDArray[Any]:
        values = self.program.output.to_numpy()
        return np.asarray(values[-1] if "time axis" in self.entrant.form else values)

    def gradient_of(self, name: str) -> NDArray[Any]:
        return np.asarray(self.program.inputs[name].grad.to_numpy())

    def recorded(self, action: Action) -> Action:
        if (self.entrant.package, self.entrant.setting) != ("adjoin", "graph"):
            return action
        with self.ti.Graph() as graph:
            action()
        return cast(Action, graph)


class WarpRunner(Runner):
    def __init__(self, entrant: Entrant) -> None:
        self.entrant = entrant
        self.wp: Any = importlib.import_module("warp")
        self.version = self.wp.__version__
        self.wp.config.kernel_cache_dir = os.environ["XDG_CACHE_HOME"]
        self.wp.config.default_grid_stride = False
        self.wp.config.use_precompiled_headers = False  # they pay only from the second module
        self.wp.config.optimization_level = 3
        self.wp.init()
        self.wp.set_device(entrant.device)

    def build(self, inputs: Inputs) -> None:
        workload = load(self.entrant.workload)
        self.wp.set_module_options({"fast_math": True}, module=workload)
        self.program = workload.port(self.wp, inputs, self.entrant.form)
        for name, array in inputs.items():
            self.program.inputs[name].assign(array)

    def forward(self) -> None:
        self.program.loss.zero_()
        self.program.run()

    def gradient(self) -> None:
        """A tape can clear only the gradients that it knows, so each clears for the next."""
        if hasattr(self, "tape"):
            self.tape.zero()
        self.tape: Any = self.wp.Tape()
        with self.tape:
            self.forward()
        self.tape.backward(self.program.loss)

    def sync(self) -> None:
        self.wp.synchronize_device()

    def output(self) -> NDArray[Any]:
        return np.asarray(self.program.output.numpy())

    def gradient_of(self, name: str) -> NDArray[Any]:
        return np.asarray(self.program.inputs[name].grad.numpy())

    def recorded(self, action: Action) -> Action:
        with self.wp.ScopedCapture() as capture:
            action()
        return lambda: self.wp.capture_launch(capture.graph)


class HandWrittenRunner(Runner):
    """The library of cuda/, whose interface is in cuda/host.cuh."""

    version = "CUDA C++"

    def __init__(self, entrant: Entrant, library: str) -> None:
        self.name, self.library = entrant.workload, ctypes.CDLL(library)

    def call(self, name: str, *arguments: object) -> None:
        function = getattr(self.library, name)
        function.restype = ctypes.c_char_p
        if failure := function(*arguments):
            raise RuntimeError(failure.decode())

    def build(self, inputs: Inputs) -> None:
        workload: Any = load(self.name)
        integers, floats = workload.cuda_arguments(inputs)
        arrays = [np.ascontiguousarray(array) for array in inputs.values()]
        addresses = np.array([array.ctypes.data for array in arrays], np.uintp)
        arguments = np.array(integers, np.int32), np.array(floats, np.float32), addresses
        self.call(f"record_{self.name}", *(each.ctypes for each in arguments))
        self.values = np.empty_like(inputs["target"])

    def forward(self) -> None:
        self.call("replay")

    def gradient(self) -> None:
        raise NotImplementedError("it runs forward only")

    def sync(self) -> None:
        self.call("finish")

    def output(self) -> NDArray[Any]:
        self.call("read_output", self.values.ctypes, ctypes.c_size_t(self.values.nbytes))
        return self.values

    def gradient_of(self, name: str) -> NDArray[Any]:
        raise NotImplementedError("it runs forward only")


def open_runner(entrant: Entrant, cuda_library: str) -> Runner:
    if entrant.package == "hand-written":
        return HandWrittenRunner(entrant, cuda_library)
    return WarpRunner(entrant) if entrant.package == "warp" else TaichiRunner(entrant)
