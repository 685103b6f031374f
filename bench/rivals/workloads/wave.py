"""Ripples from rest over a map of speeds. Each step overwrites the grid before the last."""

from typing import Any

import numpy as np

from rivals.workload import Inputs, Program
from rivals.workloads.common import frames, summer, uniform

PARAMETERS = ("speed",)
FORMS = WARP_FORMS = ("in place", "time axis")
GPU_SCALE = 24
STEPS = 32  # even, so that the last grid is where the first was


def make_inputs(scale: float, random: np.random.Generator) -> Inputs:
    n = 4 * max(round(100 * scale**0.5), 1)
    return {
        "height": np.pad(uniform(random, -1, 1, n - 2, n - 2), 1),
        "speed": uniform(random, 0.3, 0.6, n, n),
        "target": uniform(random, -1, 1, n, n),
    }


def build(ti: Any, inputs: Inputs, form: str) -> Program:
    n = len(inputs["speed"])
    height, target = (ti.field(float, (n, n)) for _ in range(2))
    speed = ti.field(float, (n, n), needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)
    fields = {"height": height, "speed": speed, "target": target}
    run, u = (in_place if form == "in place" else with_time_axis)(ti, n, loss, **fields)
    return Program(run, fields, u, loss)


def in_place(ti: Any, n: int, loss: Any, height: Any, speed: Any, target: Any) -> tuple[Any, Any]:
    even, odd = (ti.field(float, (n, n), needs_grad=True) for _ in range(2))

    @ti.kernel
    def start():
        for i, j in height:
            even[i, j] = height[i, j]
            odd[i, j] = height[i, j]

    @ti.kernel
    def step(u: ti.template(), other: ti.template()):
        for i, j in ti.ndrange((1, n - 1), (1, n - 1)):
            bend = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]
            other[i, j] = 2 * u[i, j] - other[i, j] + speed[i, j] ** 2 * bend

    @ti.kernel
    def measure():
        for i, j in target:
            loss[None] += (even[i, j] - target[i, j]) ** 2

    def run() -> None:
        start()
        for _ in range(STEPS // 2):
            step(even, odd)
            step(odd, even)
        measure()

    return run, even


def with_time_axis(
    ti: Any, n: int, loss: Any, height: Any, speed: Any, target: Any
) -> tuple[Any, Any]:
    u = ti.field(float, (STEPS + 2, n, n), needs_grad=True)

    @ti.kernel
    def start():
        for i, j in height:
            u[0, i, j] = height[i, j]
            u[1, i, j] = height[i, j]

    @ti.kernel
    def step(t: int):
        for i, j in ti.ndrange((1, n - 1), (1, n - 1)):
            around = u[t, i - 1, j] + u[t, i + 1, j] + u[t, i, j - 1] + u[t, i, j + 1]
            bend = around - 4 * u[t, i, j]
            u[t + 1, i, j] = 2 * u[t, i, j] - u[t - 1, i, j] + speed[i, j] ** 2 * bend

    @ti.kernel
    def measure():
        for i, j in target:
            loss[None] += (u[STEPS + 1, i, j] - target[i, j]) ** 2

    def run() -> None:
        start()
        for t in range(1, STEPS + 1):
            step(t)
        measure()

    return run, u


def port(wp: Any, inputs: Inputs, form: str) -> Program:
    n = len(inputs["speed"])
    grid = wp.array2d[float]

    @wp.kernel
    def step(before: grid, u: grid, speed: grid, after: grid):
        row, column = wp.tid()
        i, j = row + 1, column + 1
        bend = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4.0 * u[i, j]
        after[i, j] = 2.0 * u[i, j] - before[i, j] + speed[i, j] * speed[i, j] * bend

    add_squared_errors = summer(wp, __name__, squares_errors=True)
    height, target = (wp.zeros((n, n)) for _ in range(2))
    speed, loss = (wp.zeros(shape, requires_grad=True) for shape in ((n, n), 1))
    distinct = 2 if form == "in place" else STEPS
    u = [height, height, *frames(wp, distinct, (n, n), float) * (STEPS // distinct)]

    def run() -> None:
        for t in range(1, STEPS + 1):
            wp.launch(step, (n - 2, n - 2), [u[t - 1], u[t], speed, u[t + 1]])
        add_squared_errors(u[-1], target, loss)

    return Program(run, {"height": height, "speed": speed, "target": target}, u[-1], loss)


def cuda_arguments(inputs: Inputs) -> tuple[list[int], list[float]]:
    """The integers and the floats that cuda/wave.cu takes."""
    return [len(inputs["speed"]), STEPS], []
