"""A picture as a sum of coloured, stretched Gaussians, and its error against a target."""

from typing import Any

import numpy as np

from rivals.workload import Inputs, Program
from rivals.workloads.common import summer, uniform

PARAMETERS = ("centre", "shape", "colour")
FORMS = ("sum in a variable", "sum in a field")
WARP_FORMS = ("sum in a variable",)
GPU_SCALE = 32
GAUSSIANS = 128
TAICHI_STACK = GAUSSIANS + 4


def make_inputs(scale: float, random: np.random.Generator) -> Inputs:
    """A shape is the Cholesky factor of an inverse covariance."""
    n = max(round(128 * scale**0.5), 2)
    return {
        "centre": uniform(random, 0, 1, GAUSSIANS, 2),
        "shape": uniform(random, -1, 1, GAUSSIANS, 3) + [5, 0, 5],
        "colour": uniform(random, 0, 0.1, GAUSSIANS, 3),
        "target": uniform(random, 0, 1, n, n, 3),
    }


def build(ti: Any, inputs: Inputs, form: str) -> Program:
    n = len(inputs["target"])
    centre = ti.Vector.field(2, float, GAUSSIANS, needs_grad=True)
    shape, colour = (ti.Vector.field(3, float, GAUSSIANS, needs_grad=True) for _ in range(2))
    target = ti.Vector.field(3, float, (n, n))
    image = ti.Vector.field(3, float, (n, n), needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)

    @ti.func
    def light(g, i, j):
        d = (ti.Vector([i, j]) + 0.5) / n - centre[g]
        along, across = shape[g][0] * d.x + shape[g][1] * d.y, shape[g][2] * d.y
        return ti.exp(-0.5 * (along**2 + across**2)) * colour[g]

    @ti.kernel
    def render():
        for i, j in image:
            total = ti.Vector.zero(float, 3)
            for g in range(GAUSSIANS):
                total += light(g, i, j)
            image[i, j] = total

    @ti.kernel
    def render_in_field():
        for i, j in image:
            image[i, j] = ti.Vector.zero(float, 3)
        for i, j in image:
            for g in range(GAUSSIANS):
                image[i, j] += light(g, i, j)

    @ti.kernel
    def measure():
        for i, j in image:
            loss[None] += (image[i, j] - target[i, j]).norm_sqr()

    def run() -> None:
        (render if form == "sum in a variable" else render_in_field)()
        measure()

    fields = {"centre": centre, "shape": shape, "colour": colour, "target": target}
    return Program(run, fields, image, loss)


def port(wp: Any, inputs: Inputs, form: str) -> Program:
    n = len(inputs["target"])
    points, triples = wp.array[wp.vec2], wp.array[wp.vec3]

    @wp.kernel
    def render(centre: points, shape: triples, colour: triples, image: wp.array2d[wp.vec3]):
        i, j = wp.tid()
        pixel = wp.vec2(float(i) + 0.5, float(j) + 0.5) / float(n)
        total = wp.vec3()
        for g in range(GAUSSIANS):
            d, s = pixel - centre[g], shape[g]
            along, across = s[0] * d[0] + s[1] * d[1], s[2] * d[1]
            total += wp.exp(-0.5 * (along * along + across * across)) * colour[g]
        image[i, j] = total

    add_squared_errors = summer(wp, __name__, squares_errors=True)
    centre = wp.zeros(GAUSSIANS, dtype=wp.vec2, requires_grad=True)
    shape, colour = (wp.zeros(GAUSSIANS, dtype=wp.vec3, requires_grad=True) for _ in range(2))
    target = wp.zeros((n, n), dtype=wp.vec3)
    image = wp.zeros((n, n), dtype=wp.vec3, requires_grad=True)
    loss = wp.zeros(1, requires_grad=True)

    def run() -> None:
        wp.launch(render, (n, n), [centre, shape, colour, image])
        add_squared_errors(image, target, loss)

    arrays = {"centre": centre, "shape": shape, "colour": colour, "target": target}
    return Program(run, arrays, image, loss)
