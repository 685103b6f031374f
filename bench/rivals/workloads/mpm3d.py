"""A block of jelly on a floor, by the 3-D material point method with a corotated stress.

The stress needs the rotation of the strain, which comes from an SVD. The last form gets it from
Newton's iteration, which has converged to f32's precision for strains like these.
"""

from typing import Any

import numpy as np

from rivals.workload import Inputs, Program
from rivals.workloads.common import frames, indexer, summer, uniform

PARAMETERS = ("velocity",)
FORMS = WARP_FORMS = ("in place", "time axis", "time axis, no SVD")
GPU_SCALE = 32
STEPS, MU, LAMBDA, GRAVITY, WALL = 8, 1.0, 1.0, 1.0, 3
NEWTON_STEPS = 3


def cells_for(particles: int) -> int:
    """About eight particles share a cell."""
    return round(particles ** (1 / 3)) + 8


def make_inputs(scale: float, random: np.random.Generator) -> Inputs:
    n = round(8192 * scale)
    return {
        "position": uniform(random, 0, 0.5, n, 3) + [0.25, 2.5 / cells_for(n), 0.25],
        "velocity": uniform(random, -0.3, 0.3, n, 3),
        "strain": np.eye(3) + uniform(random, -0.1, 0.1, n, 3, 3),
        "target": uniform(random, -0.1, 0.1, n, 3),
    }


def build(ti: Any, inputs: Inputs, form: str) -> Program:
    n = len(inputs["position"])
    cells = cells_for(n)
    dx, dt = 1 / cells, 0.2 / cells
    timed, has_svd = form != "in place", "no SVD" not in form
    at = indexer(ti, timed)
    particles = (STEPS + 1, n) if timed else n
    nodes = (STEPS, cells, cells, cells) if timed else (cells, cells, cells)

    position, target = (ti.Vector.field(3, float, n) for _ in range(2))
    velocity = ti.Vector.field(3, float, n, needs_grad=True)
    strain = ti.Matrix.field(3, 3, float, n)
    x, v = (ti.Vector.field(3, float, particles, needs_grad=True) for _ in range(2))
    C, F = (ti.Matrix.field(3, 3, float, particles, needs_grad=True) for _ in range(2))
    grid_p = ti.Vector.field(3, float, nodes, needs_grad=True)
    grid_v = ti.Vector.field(3, float, nodes, needs_grad=True) if timed else grid_p
    grid_m = ti.field(float, nodes, needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)

    @ti.func
    def node(t, cell):
        if ti.static(timed):
            return ti.Vector([t, cell[0], cell[1], cell[2]])
        else:
            return cell

    @ti.func
    def rotation(A):
        R = A
        if ti.static(has_svd):
            U, _sigma, V = ti.svd(A)
            R = U @ V.transpose()
        else:
            for _ in ti.static(range(NEWTON_STEPS)):
                R = 0.5 * (R + R.inverse().transpose())
        return R

    @ti.kernel
    def start():
        for p in range(n):
            x[at(0, p)] = position[p]
            v[at(0, p)] = velocity[p]
            C[at(0, p)] = ti.Matrix.zero(float, 3, 3)
            F[at(0, p)] = strain[p]

    @ti.kernel
    def substep(t: int):
        for cell in ti.grouped(ti.ndrange(cells, cells, cells)):
            grid_p[node(t, cell)] = ti.Vector.zero(float, 3)
            grid_m[node(t, cell)] = 0
        for p in range(n):
            base = int(x[at(t, p)] * cells - 0.5)
            fx = x[at(t, p)] * cells - base
            w = [0.5 * (1.5 - fx) ** 2, 0.75 - (fx - 1) ** 2, 0.5 * (fx - 0.5) ** 2]
            identity = ti.Matrix.identity(float, 3)
            new_F = (identity + dt * C[at(t, p)]) @ F[at(t, p)]
            F[at(t + 1, p)] = new_F
            R = rotation(new_F)
            J = new_F.determinant()
            stress = 2 * MU * (new_F - R) @ new_F.transpose() + LAMBDA * J * (J - 1) * identity
            affine = C[at(t, p)] - 4 * dt / dx**2 * stress
            momentum = v[at(t, p)]
            for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
                offset = ti.Vector([i, j, k])
                weight = w[i][0] * w[j][1] * w[k][2]
                near = node(t, base + offset)
                grid_p[near] += weight * (momentum + affine @ (offset - fx) * dx)
                grid_m[near] += weight
        for cell in ti.grouped(ti.ndrange(cells, cells, cells)):
            moved = grid_p[node(t, cell)] / (grid_m[node(t, cell)] + 1e-6)
            moved[1] -= dt * GRAVITY
            for d in ti.static(range(3)):
                if (cell[d] < WALL and moved[d] < 0) or (cell[d] >= cells - WALL and moved[d] > 0):
                    moved[d] = 0
            grid_v[node(t, cell)] = moved
        for p in range(n):
            base = int(x[at(t, p)] * cells - 0.5)
            fx = x[at(t, p)] * cells - base
            w = [0.5 * (1.5 - fx) ** 2, 0.75 - (fx - 1) ** 2, 0.5 * (fx - 0.5) ** 2]
            new_v = ti.Vector.zero(float, 3)
            new_C = ti.Matrix.zero(float, 3, 3)
            for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
                offset = ti.Vector([i, j, k])
                share = w[i][0] * w[j][1] * w[k][2] * grid_v[node(t, base + offset)]
                new_v += share
                new_C += 4 * cells * share.outer_product(offset - fx)
            v[at(t + 1, p)] = new_v
            C[at(t + 1, p)] = new_C
            x[at(t + 1, p)] = x[at(t, p)] + dt * new_v

    @ti.kernel
    def measure():
        for p in range(n):
            loss[None] += (v[at(STEPS, p)] - target[p]).norm_sqr()

    def run() -> None:
        start()
        for t in range(STEPS):
            substep(t)
        measure()

    fields = {"position": position, "velocity": velocity, "strain": strain, "target": target}
    return Program(run, fields, v, loss)


def port(wp: Any, inputs: Inputs, form: str) -> Program:
    n = len(inputs["position"])
    cells = cells_for(n)
    inv_dx, dx, dt = float(cells), 1 / cells, 0.2 / cells
    timed, has_svd = form != "in place", "no SVD" not in form
    vectors, matrices = wp.array[wp.vec3], wp.array[wp.mat33]
    grid, masses = wp.array3d[wp.vec3], wp.array3d[float]

    @wp.func
    def spline(f: float):
        a, b, c = 1.5 - f, f - 1.0, f - 0.5
        return wp.vec3(0.5 * a * a, 0.75 - b * b, 0.5 * c * c)

    @wp.func
    def rotation(A: wp.mat33):
        R = A
        if wp.static(has_svd):
            U, _sigma, V = wp.svd3(A)
            R = U @ wp.transpose(V)
        else:
            for _ in range(NEWTON_STEPS):
                R = 0.5 * (R + wp.transpose(wp.inverse(R)))
        return R

    @wp.kernel
    def to_grid(
        x: vectors, v: vectors, C: matrices, F: matrices, next_F: matrices, gp: grid, gm: masses
    ):
        p = wp.tid()
        place = x[p] * inv_dx
        bx, by, bz = int(place[0] - 0.5), int(place[1] - 0.5), int(place[2] - 0.5)
        fx = place - wp.vec3(float(bx), float(by), float(bz))
        wx, wy, wz = spline(fx[0]), spline(fx[1]), spline(fx[2])
        identity = wp.identity(3, dtype=float)
        new_F = (identity + dt * C[p]) @ F[p]
        next_F[p] = new_F
        R = rotation(new_F)
        J = wp.determinant(new_F)
        stress = 2.0 * MU * (new_F - R) @ wp.transpose(new_F) + LAMBDA * J * (J - 1.0) * identity
        affine = C[p] - 4.0 * dt * inv_dx * inv_dx * stress
        momentum = v[p]
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    weight = wx[i] * wy[j] * wz[k]
                    arm = (wp.vec3(float(i), float(j), float(k)) - fx) * dx
                    wp.atomic_add(gp, bx + i, by + j, bz + k, weight * (momentum + affine @ arm))
                    wp.atomic_add(gm, bx + i, by + j, bz + k, weight)

    @wp.func
    def stopped(speed: float, index: int):
        hits = (index < WALL and speed < 0.0) or (index >= cells - WALL and speed > 0.0)
        return wp.where(hits, 0.0, speed)

    @wp.kernel
    def on_grid(gp: grid, gm: masses, gv: grid):
        i, j, k = wp.tid()
        moved = gp[i, j, k] / (gm[i, j, k] + 1e-6)
        gv[i, j, k] = wp.vec3(
            stopped(moved[0], i), stopped(moved[1] - dt * GRAVITY, j), stopped(moved[2], k)
        )

    @wp.kernel
    def from_grid(x: vectors, gv: grid, next_x: vectors, next_v: vectors, next_C: matrices):
        p = wp.tid()
        place = x[p] * inv_dx
        bx, by, bz = int(place[0] - 0.5), int(place[1] - 0.5), int(place[2] - 0.5)
        fx = place - wp.vec3(float(bx), float(by), float(bz))
        wx, wy, wz = spline(fx[0]), spline(fx[1]), spline(fx[2])
        new_v, new_C = wp.vec3(), wp.mat33()
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    share = wx[i] * wy[j] * wz[k] * gv[bx + i, by + j, bz + k]
                    new_v += share
                    new_C += wp.outer(share, wp.vec3(float(i), float(j), float(k)) - fx)
        next_v[p] = new_v
        next_C[p] = 4.0 * inv_dx * new_C
        next_x[p] = x[p] + dt * new_v

    add_squared_errors = summer(wp, __name__, squares_errors=True)
    x, v, C, F = (
        [wp.zeros(n, dtype=dtype, requires_grad=k == 1), *frames(wp, STEPS, n, dtype, timed)]
        for k, dtype in enumerate((wp.vec3, wp.vec3, wp.mat33, wp.mat33))
    )
    gp, gm = (frames(wp, STEPS, (cells, cells, cells), dtype, timed) for dtype in (wp.vec3, float))
    gv = frames(wp, STEPS, (cells, cells, cells), wp.vec3) if timed else gp
    target, loss = wp.zeros(n, dtype=wp.vec3), wp.zeros(1, requires_grad=True)

    def run() -> None:
        for t in range(STEPS):
            gp[t].zero_()
            gm[t].zero_()
            wp.launch(to_grid, n, [x[t], v[t], C[t], F[t], F[t + 1], gp[t], gm[t]])
            wp.launch(on_grid, (cells, cells, cells), [gp[t], gm[t], gv[t]])
            wp.launch(from_grid, n, [x[t], gv[t], x[t + 1], v[t + 1], C[t + 1]])
        add_squared_errors(v[-1], target, loss)

    arrays = {"position": x[0], "velocity": v[0], "strain": F[0], "target": target}
    return Program(run, arrays, v[-1], loss)


def cuda_arguments(inputs: Inputs) -> tuple[list[int], list[float]]:
    """The integers and the floats that cuda/mpm3d.cu takes."""
    n = len(inputs["position"])
    return [n, cells_for(n), STEPS, WALL], [0.2 / cells_for(n), MU, LAMBDA, GRAVITY]
