"""Recovers a map of wave speed from recordings at its edge: wave_speed.py [PICTURE [ROUNDS]]

Pulses cross a hidden medium from several sources, and a ring of receivers records them. Starting
from a uniform guess, the map is changed until the simulated recordings match. The wave is updated
in place, and the tape keeps what the gradient needs.
"""

import sys

import numpy as np
from adam import Adam
from PIL import Image
from tqdm import trange

import adjoin as aj

aj.init(aj.cpu)

SIZE, BORDER = 112, 12  # the border absorbs what reaches it
SOURCES, RECEIVERS = 8, 64
STEPS, PERIOD = 320, 22  # of the pulse, in steps
BACKGROUND = 0.5  # cells a step

speed = aj.field(float, (SIZE, SIZE), needs_grad=True)
height, rate = (aj.field(float, (SOURCES, SIZE, SIZE), needs_grad=True) for _ in range(2))
recordings = aj.field(float, (STEPS, SOURCES, RECEIVERS))
loss = aj.field(float, (), needs_grad=True)


@aj.func
def on_ring(turns):
    direction = aj.Vector([aj.cos(2 * np.pi * turns), aj.sin(2 * np.pi * turns)])
    return aj.round(SIZE / 2 + (SIZE / 2 - BORDER - 2) * direction, int)


@aj.func
def accelerate(height: aj.template(), rate: aj.template(), s, i, j):
    around = height[s, i - 1, j] + height[s, i + 1, j] + height[s, i, j - 1]
    curvature = around + height[s, i, j + 1] - 4 * height[s, i, j]
    depth = max(BORDER - min(i, j, SIZE - 1 - i, SIZE - 1 - j), 0) / BORDER
    rate[s, i, j] = (1 - 0.3 * depth**2) * (rate[s, i, j] + speed[i, j] ** 2 * curvature)


@aj.func
def pulse(t):
    phase = (np.pi * (t / PERIOD - 1.2)) ** 2
    return (1 - 2 * phase) * aj.exp(-phase)


@aj.kernel
def step(t: int):
    for s, i, j in aj.ndrange(SOURCES, (1, SIZE - 1), (1, SIZE - 1)):
        accelerate(height, rate, s, i, j)
    for s in range(SOURCES):
        i, j = on_ring(s / SOURCES)
        rate[s, i, j] += pulse(t)
    for s, i, j in height:
        height[s, i, j] += rate[s, i, j]


@aj.kernel
def listen(t: int, records: aj.template()):
    for s, r in aj.ndrange(SOURCES, RECEIVERS):
        i, j = on_ring((r + 0.5) / RECEIVERS)
        if aj.static(records):
            recordings[t, s, r] = height[s, i, j]
        else:
            loss[None] += (height[s, i, j] - recordings[t, s, r]) ** 2


@aj.kernel
def penalise_roughness():
    """Prefers a map of few, sharp edges, where the recordings leave a choice."""
    for i, j in aj.ndrange(SIZE - 1, SIZE - 1):
        slope = aj.Vector([speed[i + 1, j], speed[i, j + 1]]) - speed[i, j]
        loss[None] += 0.02 * slope.norm(1e-6)


def simulate(records: bool) -> None:
    height.fill(0)
    rate.fill(0)
    for t in range(STEPS):
        step(t)
        listen(t, records)


def compute_loss() -> None:
    simulate(records=False)
    penalise_roughness()


def hidden_map() -> np.ndarray:
    """A fast ring, a fast layer, and slow discs of four sizes."""
    y, x = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j]
    radius = np.hypot(x + 0.2, y + 0.27)
    layer = (abs(x) < 0.6) & (abs(y - 0.25 + 0.08 * np.sin(6 * x)) < 0.05)
    fast = (abs(radius - 0.25) < 0.05) | layer
    discs = [(-0.2, -0.27, 0.1), (0.38, -0.25, 0.14), (-0.15, 0.55, 0.07), (0.15, 0.5, 0.04)]
    slow = np.any([np.hypot(x - u, y - w) < size for u, w, size in discs], axis=0)
    return BACKGROUND * (1 + 0.1 * fast - 0.1 * slow)


def train(rounds: int) -> list[float]:
    speed.from_numpy(hidden_map())
    simulate(records=True)
    speed.fill(BACKGROUND)
    optimiser, losses = Adam(speed, 0.003), []
    for done in (bar := trange(rounds, desc="recovering the map")):
        with aj.ad.Tape(loss):
            compute_loss()
        optimiser.step(1 - done / rounds)
        losses.append(loss[None])
        bar.set_postfix(loss=f"{losses[-1]:.3g}", refresh=False)
    return losses


def draw(path: str) -> None:
    """The hidden map beside the recovered one. Red is fast, and blue is slow."""
    maps = np.hstack([hidden_map(), speed.to_numpy()]) / BACKGROUND
    colours = [(33, 102, 172), (247, 247, 247), (178, 24, 43)]
    pixels = np.dstack([np.interp(maps, [0.88, 1, 1.12], channel) for channel in zip(*colours)])
    pixels[:, SIZE] = 160
    picture = Image.fromarray(pixels.astype(np.uint8))
    picture.resize((6 * SIZE, 3 * SIZE), Image.Resampling.NEAREST).save(path)


if __name__ == "__main__":
    train(int(sys.argv[2]) if len(sys.argv) > 2 else 100)
    draw(sys.argv[1] if len(sys.argv) > 1 else "wave_speed.png")
