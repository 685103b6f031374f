"""The dot product of two long arrays."""

from typing import Any

import numpy as np

from rivals.workload import Inputs, Program
from rivals.workloads.common import summer, uniform

PARAMETERS = ("x",)
FORMS = WARP_FORMS = ("sum",)
GPU_SCALE = 4


def make_inputs(scale: float, random: np.random.Generator) -> Inputs:
    """The terms' mean is small, so that a package with one f32 total still adds them up well."""
    n = round(2**22 * scale)
    return {"x": uniform(random, -0.9, 1.1, n), "y": uniform(random, -0.9, 1.1, n)}


def build(ti: Any, inputs: Inputs, form: str) -> Program:
    n = len(inputs["x"])
    x, y = ti.field(float, n, needs_grad=True), ti.field(float, n)
    total = ti.field(float, (), needs_grad=True)

    @ti.kernel
    def dot():
        for i in x:
            total[None] += x[i] * y[i]

    return Program(dot, {"x": x, "y": y}, total, total)


def port(wp: Any, inputs: Inputs, form: str) -> Program:
    n = len(inputs["x"])
    add_products = summer(wp, __name__, squares_errors=False)
    x, y, total = wp.zeros(n, requires_grad=True), wp.zeros(n), wp.zeros(1, requires_grad=True)
    return Program(lambda: add_products(x, y, total), {"x": x, "y": y}, total, total)
