"""A crumpled sheet of masses, joined along and across its squares by a list of damped springs."""

from typing import Any

import numpy as np

from rivals.workload import Inputs, Program
from rivals.workloads.common import frames, indexer, summer, uniform

PARAMETERS = ("velocity", "stiffness")
FORMS = WARP_FORMS = ("in place", "time axis")
GPU_SCALE = 16
STEPS, DT, DAMPING, GRAVITY = 16, 0.2, 0.1, 0.05


def make_inputs(scale: float, random: np.random.Generator) -> Inputs:
    side = max(round(128 * scale**0.5), 2)
    n = side * side
    at = np.arange(n).reshape(side, side)
    pairs = [(at[1:], at[:-1]), (at[:, 1:], at[:, :-1])]
    pairs += [(at[1:, 1:], at[:-1, :-1]), (at[1:, :-1], at[:-1, 1:])]
    ends = np.concatenate([np.stack([a.ravel(), b.ravel()], 1) for a, b in pairs])
    flat = np.stack([at // side - side / 2, 0 * at, at % side - side / 2], -1).reshape(n, 3)
    return {
        "position": flat + uniform(random, -0.2, 0.2, n, 3),
        "velocity": uniform(random, -0.1, 0.1, n, 3),
        "ends": ends,
        "length": np.linalg.norm(flat[ends[:, 0]] - flat[ends[:, 1]], axis=1),
        "stiffness": uniform(random, 0.5, 1.5, len(ends)),
        "target": uniform(random, -0.1, 0.1, n, 3),
    }


def build(ti: Any, inputs: Inputs, form: str) -> Program:
    n, springs = len(inputs["position"]), len(inputs["ends"])
    timed = form == "time axis"
    at = indexer(ti, timed)
    masses = (STEPS + 1, n) if timed else n

    position, target = (ti.Vector.field(3, float, n) for _ in range(2))
    velocity = ti.Vector.field(3, float, n, needs_grad=True)
    ends = ti.Vector.field(2, int, springs)
    length = ti.field(float, springs)
    stiffness = ti.field(float, springs, needs_grad=True)
    x, v, force = (ti.Vector.field(3, float, masses, needs_grad=True) for _ in range(3))
    loss = ti.field(float, (), needs_grad=True)

    @ti.kernel
    def start():
        for i in range(n):
            x[at(0, i)] = position[i]
            v[at(0, i)] = velocity[i]

    @ti.kernel
    def substep(t: int):
        for i in range(n):
            force[at(t, i)] = ti.Vector([0.0, -GRAVITY, 0.0])
        for s in range(springs):
            a, b = ends[s][0], ends[s][1]
            span = x[at(t, a)] - x[at(t, b)]
            distance = span.norm()
            direction = span / distance
            rate = (v[at(t, a)] - v[at(t, b)]).dot(direction)
            pull = (stiffness[s] * (distance - length[s]) + DAMPING * rate) * direction
            force[at(t, a)] -= pull
            force[at(t, b)] += pull
        for i in range(n):
            new_v = v[at(t, i)] + DT * force[at(t, i)]
            v[at(t + 1, i)] = new_v
            x[at(t + 1, i)] = x[at(t, i)] + DT * new_v

    @ti.kernel
    def measure():
        for i in range(n):
            loss[None] += (v[at(STEPS, i)] - target[i]).norm_sqr()

    def run() -> None:
        start()
        for t in range(STEPS):
            substep(t)
        measure()

    fields = {"position": position, "velocity": velocity, "ends": ends, "length": length}
    return Program(run, fields | {"stiffness": stiffness, "target": target}, v, loss)


def port(wp: Any, inputs: Inputs, form: str) -> Program:
    n, springs = len(inputs["position"]), len(inputs["ends"])
    floats, vectors, pairs = wp.array[float], wp.array[wp.vec3], wp.array[wp.vec2i]

    @wp.kernel
    def pull_ends(
        x: vectors, v: vectors, ends: pairs, length: floats, stiffness: floats, force: vectors
    ):
        s = wp.tid()
        a, b = ends[s][0], ends[s][1]
        span = x[a] - x[b]
        distance = wp.length(span)
        direction = span / distance
        rate = wp.dot(v[a] - v[b], direction)
        pull = (stiffness[s] * (distance - length[s]) + DAMPING * rate) * direction
        wp.atomic_sub(force, a, pull)
        wp.atomic_add(force, b, pull)

    @wp.kernel
    def advance(x: vectors, v: vectors, force: vectors, next_x: vectors, next_v: vectors):
        i = wp.tid()
        new_v = v[i] + DT * (force[i] + wp.vec3(0.0, -GRAVITY, 0.0))
        next_v[i] = new_v
        next_x[i] = x[i] + DT * new_v

    add_squared_errors = summer(wp, __name__, squares_errors=True)
    timed = form == "time axis"
    position, target = (wp.zeros(n, dtype=wp.vec3) for _ in range(2))
    velocity = wp.zeros(n, dtype=wp.vec3, requires_grad=True)
    x, v = ([first, *frames(wp, STEPS, n, wp.vec3, timed)] for first in (position, velocity))
    force = frames(wp, STEPS, n, wp.vec3, timed)
    ends, length = wp.zeros(springs, dtype=wp.vec2i), wp.zeros(springs)
    stiffness, loss = (wp.zeros(count, requires_grad=True) for count in (springs, 1))

    def run() -> None:
        for t in range(STEPS):
            force[t].zero_()
            wp.launch(pull_ends, springs, [x[t], v[t], ends, length, stiffness, force[t]])
            wp.launch(advance, n, [x[t], v[t], force[t], x[t + 1], v[t + 1]])
        add_squared_errors(v[-1], target, loss)

    arrays = {"position": position, "velocity": velocity, "ends": ends, "length": length}
    return Program(run, arrays | {"stiffness": stiffness, "target": target}, v[-1], loss)
