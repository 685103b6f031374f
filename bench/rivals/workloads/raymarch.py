"""A picture of blended spheres before a wall, by marching each ray until it touches."""

from typing import Any

import numpy as np

from rivals.workload import Inputs, Program
from rivals.workloads.common import frames, summer, uniform

PARAMETERS = ("spheres",)
FORMS = ("loop with break", "loop without break", "a launch for each step")
WARP_FORMS = ("loop with break", "a launch for each step")
GPU_SCALE = 32
SPHERES, TRIPS = 4, 32
TAICHI_STACK = (SPHERES + 2) * (TRIPS + 2)
TOUCH = 1e-5  # the picture jumps by this much where a ray takes one more step
SHARPNESS, WALL = 8.0, 4.0


def make_inputs(scale: float, random: np.random.Generator) -> Inputs:
    n = max(round(160 * scale**0.5), 2)
    spheres = uniform(random, -1, 1, SPHERES, 4) * [0.8, 0.8, 0.3, 0.1] + [0, 0, 3, 0.5]
    return {"spheres": spheres, "target": uniform(random, 0, 0.2, n, n)}


def build(ti: Any, inputs: Inputs, form: str) -> Program:
    n = len(inputs["target"])
    has_break, is_stepwise = form == FORMS[0], form == FORMS[2]
    spheres = ti.Vector.field(4, float, SPHERES, needs_grad=True)
    target = ti.field(float, (n, n))
    image = ti.field(float, (n, n), needs_grad=True)
    depths = ti.field(float, (TRIPS + 1, n, n), needs_grad=True) if is_stepwise else None
    loss = ti.field(float, (), needs_grad=True)

    @ti.func
    def ray(i, j):
        return ti.Vector([(i + 0.5) / n - 0.5, (j + 0.5) / n - 0.5, 1.0]).normalized()

    @ti.func
    def clearance(point):
        blend = ti.exp(-SHARPNESS * (WALL - point.z))
        for k in ti.static(range(SPHERES)):
            blend += ti.exp(-SHARPNESS * ((point - spheres[k].xyz).norm() - spheres[k].w))
        return -ti.log(blend) / SHARPNESS

    @ti.func
    def shade(direction, depth):
        """Lit by how the clearance grows towards the light, and dimmed by fog."""
        facing = 10 * clearance(depth * direction + ti.Vector([0.06, 0.0, -0.08]))
        return (0.6 + 0.4 * facing) * ti.exp(-0.3 * depth)

    @ti.kernel
    def render():
        for i, j in image:
            direction = ray(i, j)
            depth = 0.0
            for _ in range(TRIPS):
                gap = clearance(depth * direction)
                if ti.static(has_break):
                    if gap < TOUCH:
                        break
                    depth += gap
                else:
                    depth += ti.select(gap < TOUCH, 0.0, gap)
            image[i, j] = shade(direction, depth)

    @ti.kernel
    def march(t: int):
        for i, j in image:
            gap = clearance(depths[t, i, j] * ray(i, j))
            depths[t + 1, i, j] = depths[t, i, j] + ti.select(gap < TOUCH, 0.0, gap)

    @ti.kernel
    def finish():
        for i, j in image:
            image[i, j] = shade(ray(i, j), depths[TRIPS, i, j])

    @ti.kernel
    def measure():
        for i, j in image:
            loss[None] += (image[i, j] - target[i, j]) ** 2

    def run() -> None:
        if is_stepwise:
            for t in range(TRIPS):
                march(t)
            finish()
        else:
            render()
        measure()

    return Program(run, {"spheres": spheres, "target": target}, image, loss)


def port(wp: Any, inputs: Inputs, form: str) -> Program:
    n = len(inputs["target"])
    is_stepwise = form == WARP_FORMS[1]
    picture, scene = wp.array2d[float], wp.array[wp.vec4]

    @wp.func
    def ray(i: int, j: int):
        x, y = (float(i) + 0.5) / float(n), (float(j) + 0.5) / float(n)
        return wp.normalize(wp.vec3(x - 0.5, y - 0.5, 1.0))

    @wp.func
    def clearance(spheres: scene, point: wp.vec3):
        blend = wp.exp(-SHARPNESS * (WALL - point[2]))
        for k in range(SPHERES):
            s = spheres[k]
            blend += wp.exp(-SHARPNESS * (wp.length(point - wp.vec3(s[0], s[1], s[2])) - s[3]))
        return -wp.log(blend) / SHARPNESS

    @wp.func
    def shade(spheres: scene, direction: wp.vec3, depth: float):
        facing = 10.0 * clearance(spheres, depth * direction + wp.vec3(0.06, 0.0, -0.08))
        return (0.6 + 0.4 * facing) * wp.exp(-0.3 * depth)

    def render(spheres: scene, image: picture):
        i, j = wp.tid()
        direction = ray(i, j)
        depth = float(0.0)  # noqa: UP018 (Warp takes a bare literal for a constant)
        for _ in range(TRIPS):
            gap = clearance(spheres, depth * direction)
            if gap < TOUCH:
                break
            depth += gap
        image[i, j] = shade(spheres, direction, depth)

    def march(spheres: scene, depth: picture, next_depth: picture):
        i, j = wp.tid()
        gap = clearance(spheres, depth[i, j] * ray(i, j))
        next_depth[i, j] = depth[i, j] + wp.where(gap < TOUCH, 0.0, gap)

    def finish(spheres: scene, depth: picture, image: picture):
        i, j = wp.tid()
        image[i, j] = shade(spheres, ray(i, j), depth[i, j])

    # Warp compiles all the kernels of a module, used or not.
    if is_stepwise:
        march, finish = wp.kernel(march), wp.kernel(finish)
    else:
        render = wp.kernel(render)
    add_squared_errors = summer(wp, __name__, squares_errors=True)
    spheres = wp.zeros(SPHERES, dtype=wp.vec4, requires_grad=True)
    target = wp.zeros((n, n))
    image, loss = (wp.zeros(shape, requires_grad=True) for shape in ((n, n), 1))
    depths = frames(wp, TRIPS + 1, (n, n), float) if is_stepwise else []

    def run() -> None:
        if is_stepwise:
            for t in range(TRIPS):
                wp.launch(march, (n, n), [spheres, depths[t], depths[t + 1]])
            wp.launch(finish, (n, n), [spheres, depths[-1], image])
        else:
            wp.launch(render, (n, n), [spheres, image])
        add_squared_errors(image, target, loss)

    return Program(run, {"spheres": spheres, "target": target}, image, loss)
