"""What a file of workloads/ provides.

A workload computes an output and a loss from its inputs. It can be written in several *forms*,
which give the same numbers. The first is the natural one, and the others avoid something that a
package may not differentiate.

One with a serial loop also has TAICHI_STACK, the `ad_stack_size` that its gradient needs. One that
is in cuda/ has `cuda_arguments`.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

NAMES = (
    *("mpm2d", "mpm3d", "cloth", "wave", "nbody"),
    *("chain", "raymarch", "gaussians", "histogram", "reduction"),
)
TINY = 1 / 64  # the scale at which forms are checked and starts are timed

Inputs = dict[str, NDArray[Any]]


@dataclass
class Program:
    run: Callable[[], None]  # adds to the loss, and leaves the inputs as they were
    inputs: dict[str, Any]  # the fields or arrays, for the caller to fill
    output: Any
    loss: Any


class Workload(Protocol):
    PARAMETERS: tuple[str, ...]  # the inputs whose gradients are wanted
    FORMS: tuple[str, ...]
    WARP_FORMS: tuple[str, ...]
    GPU_SCALE: int  # how much more work a GPU gets

    def make_inputs(self, scale: float, random: np.random.Generator) -> Inputs:
        """The work is in proportion to the scale."""

    def build(self, ti: Any, inputs: Inputs, form: str) -> Program:
        """The one source for Adjoin, Taichi and Quadrants."""

    def port(self, wp: Any, inputs: Inputs, form: str) -> Program:
        """The same for Warp."""


def load(name: str) -> Workload:
    return cast(Workload, importlib.import_module(f"rivals.workloads.{name}"))


def make_inputs(workload: Workload, scale: float) -> Inputs:
    inputs = workload.make_inputs(scale, np.random.default_rng(0))
    return {
        name: array.astype(np.float32 if array.dtype.kind == "f" else np.int32, copy=False)
        for name, array in inputs.items()
    }
