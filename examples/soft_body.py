"""A soft body learns to run: soft_body.py [PICTURE [ROUNDS]]

The material point method (MLS-MPM; Hu et al., 2018) moves a body whose legs are muscles. Every
step overwrites the state of the last. The tape keeps what the gradient needs.
"""

import sys

import numpy as np
from adam import Adam
from PIL import Image, ImageDraw
from tqdm import trange

import adjoin as aj

aj.init(aj.cpu)

CELLS, DX, FLOOR = (72, 24), 1 / 48, 3
STEPS, DT = 1200, 1.25e-3
STIFFNESS, STRENGTH, GRAVITY, FRICTION = 12.0, 5.0, 4.0, 0.7
MUSCLES, RHYTHM = 6, 20.0

# A trunk on two legs, at four particles to a cell. Each leg is two muscles side by side, and the
# trunk is one muscle above another.
BODY = [(i, j) for i in range(26) for j in range(16) if j >= 9 or i < 6 or i >= 20]
MUSCLE = [4 + (j >= 12) if j >= 9 else i // 3 if i < 6 else (i - 14) // 3 for i, j in BODY]
START = (np.array(BODY) + 0.5) * DX / 2 + (8 * DX, FLOOR * DX)

x, v = (aj.Vector.field(2, float, len(BODY), needs_grad=True) for _ in range(2))
C, F = (aj.Matrix.field(2, 2, float, len(BODY), needs_grad=True) for _ in range(2))
muscle = aj.field(int, len(BODY))
muscle.from_numpy(np.array(MUSCLE, np.int32))
grid = aj.Vector.field(3, float, CELLS, needs_grad=True)  # momentum and mass
flow = aj.Vector.field(2, float, CELLS, needs_grad=True)
gait = aj.Vector.field(3, float, MUSCLES, needs_grad=True)  # a sine, a cosine and a constant
loss = aj.field(float, (), needs_grad=True)


@aj.func
def stencil(position):
    """The first of the 3x3 nodes around a particle, its distance from that, and their weights."""
    first = aj.floor(position / DX - 0.5, int)
    d = position / DX - first
    return first, d, [0.5 * (1.5 - d) ** 2, 0.75 - (d - 1) ** 2, 0.5 * (d - 0.5) ** 2]


@aj.kernel
def step(time: float):
    for i, j in grid:
        grid[i, j] = [0, 0, 0]

    for p in x:
        f = F[p] + DT * C[p] @ F[p]
        F[p] = f
        beat = aj.Vector([aj.sin(RHYTHM * time), aj.cos(RHYTHM * time), 1])
        effort = aj.tanh(gait[muscle[p]].dot(beat))
        fibre = f[:, 1] if muscle[p] < 4 else f[:, 0]
        eye, volume = aj.Matrix.identity(float, 2), f.determinant()
        stress = STIFFNESS * (f @ f.transpose() + (volume * (volume - 1) - 1) * eye)
        stress += STRENGTH * effort * fibre.outer_product(fibre)
        affine = C[p] - 4 * DT / DX**2 * stress
        first, d, w = stencil(x[p])
        for i, j in aj.static(aj.ndrange(3, 3)):
            momentum = v[p] + affine @ ((aj.Vector([i, j]) - d) * DX)
            share = aj.Vector([momentum.x, momentum.y, 1])
            grid[first + aj.Vector([i, j])] += w[i].x * w[j].y * share

    for i, j in grid:
        u = grid[i, j].xy / (grid[i, j].z + 1e-6) - aj.Vector([0, GRAVITY * DT])
        if j < FLOOR and u.y < 0:
            grip = -FRICTION * u.y
            u = aj.Vector([u.x - aj.math.clamp(u.x, -grip, grip), 0])
        if i < 3 or i > CELLS[0] - 4 or j > CELLS[1] - 4:
            u = aj.Vector([0.0, 0.0])
        flow[i, j] = u

    for p in x:
        first, d, w = stencil(x[p])
        velocity, gradient = aj.Vector.zero(float, 2), aj.Matrix.zero(float, 2, 2)
        for i, j in aj.static(aj.ndrange(3, 3)):
            u = w[i].x * w[j].y * flow[first + aj.Vector([i, j])]
            velocity += u
            gradient += 4 / DX * u.outer_product(aj.Vector([i, j]) - d)
        v[p], C[p] = velocity, gradient
        x[p] += DT * velocity


@aj.kernel
def measure(start: float):
    for p in x:
        loss[None] -= (x[p].x - start) / len(BODY)


def restart() -> None:
    x.from_numpy(START)
    v.fill(0)
    C.fill(0)
    F.fill([[1, 0], [0, 1]])


def compute_loss(steps: int = STEPS) -> None:
    restart()
    for t in range(steps):
        step(t * DT)
    measure(START[:, 0].mean())


def train(rounds: int, steps: int = STEPS) -> list[float]:
    optimiser, losses = Adam(gait, 0.1), []
    for done in (bar := trange(rounds, desc="learning to run")):
        with aj.ad.Tape(loss):
            compute_loss(steps)
        optimiser.step(1 - done / rounds)
        losses.append(loss[None])
        bar.set_postfix(distance=f"{-losses[-1]:.3f}", refresh=False)
    return losses


def draw(path: str, poses: int = 5) -> None:
    """The run, as poses at equal times, each on a line of its own."""
    colours = ["#e4572e", "#f3a712", "#e4572e", "#f3a712", "#29629b", "#5fa8d3"]
    scale, height = 800, 200
    picture = Image.new("RGB", (int(CELLS[0] * DX * scale), poses * height), "white")
    pen = ImageDraw.Draw(picture)
    restart()
    for pose in range(poses):
        for t in range(max(pose - 1, 0) * STEPS // (poses - 1), pose * STEPS // (poses - 1)):
            step(t * DT)
        ground = (pose + 1) * height - 8
        pen.line([0, ground, picture.width, ground], "#bbb", 3)
        for (right, up), kind in zip(scale * (x.to_numpy() - (0, (FLOOR - 0.5) * DX)), MUSCLE):
            pen.circle((right, ground - up), 4.5, colours[kind])
    picture.reduce(2).save(path)


if __name__ == "__main__":
    train(int(sys.argv[2]) if len(sys.argv) > 2 else 60)
    draw(sys.argv[1] if len(sys.argv) > 1 else "soft_body.png")
