"""Where the tips of many rigid chains are, given their joints' angles.

The number of links is data, as in a simulator that loads its robots from files. A static loop is
a form for Warp alone, since Taichi and Quadrants take too long to compile its gradient.
"""

from typing import Any

import numpy as np

from rivals.workload import Inputs, Program
from rivals.workloads.common import summer, uniform

PARAMETERS = ("angle",)
FORMS = ("run-time loop", "a launch for each link")
WARP_FORMS = ("run-time loop", "static loop")
GPU_SCALE = 32
LINKS = 16
TAICHI_STACK = LINKS + 4


def make_inputs(scale: float, random: np.random.Generator) -> Inputs:
    n = round(32768 * scale)
    axis = random.normal(size=(LINKS, 3))
    return {
        "angle": uniform(random, -1, 1, LINKS, n),
        "axis": axis / np.linalg.norm(axis, axis=1, keepdims=True),
        "arm": uniform(random, -0.3, 0.3, LINKS, 3),
        "target": uniform(random, -1, 1, n, 3),
    }


def build(ti: Any, inputs: Inputs, form: str) -> Program:
    n = len(inputs["target"])
    is_stepwise = form == FORMS[1]
    links = ti.field(int, ())
    angle = ti.field(float, (LINKS, n), needs_grad=True)
    axis, arm = (ti.Vector.field(3, float, LINKS) for _ in range(2))
    target = ti.Vector.field(3, float, n)
    tip = ti.Vector.field(3, float, n, needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)
    if is_stepwise:
        reals = ti.field(float, (LINKS + 1, n), needs_grad=True)
        places, imaginaries = (
            ti.Vector.field(3, float, (LINKS + 1, n), needs_grad=True) for _ in range(2)
        )
    else:
        reals = places = imaginaries = None
    links[None] = LINKS

    @ti.func
    def follow(link, i, place, real, imaginary):
        """The pose after a link. The quaternion is in two parts."""
        half = 0.5 * angle[link, i]
        cosine, turn = ti.cos(half), ti.sin(half) * axis[link]
        w = real * cosine - imaginary.dot(turn)
        q = real * turn + cosine * imaginary + imaginary.cross(turn)
        twice = 2 * q.cross(arm[link])
        return place + arm[link] + w * twice + q.cross(twice), w, q

    @ti.kernel
    def pose():
        for i in range(n):
            place, real, imaginary = ti.Vector.zero(float, 3), 1.0, ti.Vector.zero(float, 3)
            for link in range(links[None]):
                place, real, imaginary = follow(link, i, place, real, imaginary)
            tip[i] = place

    @ti.kernel
    def start():
        for i in range(n):
            reals[0, i] = 1

    @ti.kernel
    def pose_link(k: int):
        for i in range(n):
            place, real, imaginary = follow(k, i, places[k, i], reals[k, i], imaginaries[k, i])
            places[k + 1, i], reals[k + 1, i], imaginaries[k + 1, i] = place, real, imaginary

    @ti.kernel
    def finish():
        for i in range(n):
            tip[i] = places[LINKS, i]

    @ti.kernel
    def measure():
        for i in range(n):
            loss[None] += (tip[i] - target[i]).norm_sqr()

    def run() -> None:
        if is_stepwise:
            start()
            for link in range(LINKS):
                pose_link(link)
            finish()
        else:
            pose()
        measure()

    return Program(run, {"angle": angle, "axis": axis, "arm": arm, "target": target}, tip, loss)


def port(wp: Any, inputs: Inputs, form: str) -> Program:
    n = len(inputs["target"])
    is_static = form == "static loop"
    vectors = wp.array[wp.vec3]

    @wp.kernel
    def pose(links: int, angle: wp.array2d[float], axis: vectors, arm: vectors, tip: vectors):
        i = wp.tid()
        place, turn = wp.vec3(), wp.quat_identity()
        if wp.static(is_static):
            for link in range(LINKS):
                turn = turn * wp.quat_from_axis_angle(axis[link], angle[link, i])
                place += wp.quat_rotate(turn, arm[link])
        else:
            for link in range(links):
                turn = turn * wp.quat_from_axis_angle(axis[link], angle[link, i])
                place += wp.quat_rotate(turn, arm[link])
        tip[i] = place

    add_squared_errors = summer(wp, __name__, squares_errors=True)
    angle, loss = (wp.zeros(shape, requires_grad=True) for shape in ((LINKS, n), 1))
    axis, arm, target = (wp.zeros(count, dtype=wp.vec3) for count in (LINKS, LINKS, n))
    tip = wp.zeros(n, dtype=wp.vec3, requires_grad=True)

    def run() -> None:
        wp.launch(pose, n, [LINKS, angle, axis, arm, tip])
        add_squared_errors(tip, target, loss)

    return Program(run, {"angle": angle, "axis": axis, "arm": arm, "target": target}, tip, loss)
