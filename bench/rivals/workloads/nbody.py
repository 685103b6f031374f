"""Bodies that each attract every other, with a softened force."""

from typing import Any

import numpy as np

from rivals.workload import Inputs, Program
from rivals.workloads.common import frames, indexer, summer, uniform

PARAMETERS = ("position", "mass")
FORMS = ("in place", "time axis", "time axis, sum in a field")
WARP_FORMS = ("in place", "time axis")
GPU_SCALE = 64
TAICHI_STACK = 5000  # more than the bodies at size 10
STEPS, DT, SOFTENING = 2, 0.2, 0.01


def make_inputs(scale: float, random: np.random.Generator) -> Inputs:
    n = round(1448 * scale**0.5)
    return {
        "position": uniform(random, -1, 1, n, 3),
        "mass": uniform(random, 0.5 / n, 1.5 / n, n),
        "target": uniform(random, -0.1, 0.1, n, 3),
    }


def build(ti: Any, inputs: Inputs, form: str) -> Program:
    n = len(inputs["mass"])
    timed, has_local_sum = form != "in place", "field" not in form
    at = indexer(ti, timed)
    bodies = (STEPS + 1, n) if timed else n

    position = ti.Vector.field(3, float, n, needs_grad=True)
    mass = ti.field(float, n, needs_grad=True)
    target = ti.Vector.field(3, float, n)
    x, v = (ti.Vector.field(3, float, bodies, needs_grad=True) for _ in range(2))
    loss = ti.field(float, (), needs_grad=True)

    @ti.func
    def attraction(t, i, j):
        span = x[at(t, j)] - x[at(t, i)]
        return mass[j] * ti.rsqrt(span.norm_sqr() + SOFTENING) ** 3 * span

    @ti.kernel
    def start():
        for i in range(n):
            x[at(0, i)] = position[i]
            v[at(0, i)] = ti.Vector.zero(float, 3)

    @ti.kernel
    def kick(t: int):
        for i in range(n):
            total = ti.Vector.zero(float, 3)
            for j in range(n):
                total += attraction(t, i, j)
            v[at(t + 1, i)] = v[at(t, i)] + DT * total

    @ti.kernel
    def kick_in_field(t: int):
        for i in range(n):
            v[t + 1, i] = v[t, i]
        for i in range(n):
            for j in range(n):
                v[t + 1, i] += DT * attraction(t, i, j)

    @ti.kernel
    def drift(t: int):
        for i in range(n):
            x[at(t + 1, i)] = x[at(t, i)] + DT * v[at(t + 1, i)]

    @ti.kernel
    def measure():
        for i in range(n):
            loss[None] += (v[at(STEPS, i)] - target[i]).norm_sqr()

    def run() -> None:
        start()
        for t in range(STEPS):
            (kick if has_local_sum else kick_in_field)(t)
            drift(t)
        measure()

    return Program(run, {"position": position, "mass": mass, "target": target}, v, loss)


def port(wp: Any, inputs: Inputs, form: str) -> Program:
    n = len(inputs["mass"])
    floats, vectors = wp.array[float], wp.array[wp.vec3]

    @wp.kernel
    def kick(x: vectors, v: vectors, mass: floats, next_v: vectors):
        i = wp.tid()
        here = x[i]
        total = wp.vec3()
        for j in range(n):
            span = x[j] - here
            nearness = 1.0 / wp.sqrt(wp.length_sq(span) + SOFTENING)
            total += mass[j] * nearness * nearness * nearness * span
        next_v[i] = v[i] + DT * total

    @wp.kernel
    def drift(x: vectors, v: vectors, next_x: vectors):
        i = wp.tid()
        next_x[i] = x[i] + DT * v[i]

    add_squared_errors = summer(wp, __name__, squares_errors=True)
    position = wp.zeros(n, dtype=wp.vec3, requires_grad=True)
    rest, target = (wp.zeros(n, dtype=wp.vec3) for _ in range(2))
    timed = form == "time axis"
    x, v = ([first, *frames(wp, STEPS, n, wp.vec3, timed)] for first in (position, rest))
    mass, loss = (wp.zeros(count, requires_grad=True) for count in (n, 1))

    def run() -> None:
        for t in range(STEPS):
            wp.launch(kick, n, [x[t], v[t], mass, v[t + 1]], block_dim=64)
            wp.launch(drift, n, [x[t], v[t + 1], x[t + 1]])
        add_squared_errors(v[-1], target, loss)

    return Program(run, {"position": position, "mass": mass, "target": target}, v[-1], loss)
