"""wave_speed.py, split over MPI ranks: mpiexec -n 4 python wave_speed_mpi.py [PICTURE [ROUNDS]]

Each rank moves the wave in a band of rows, and has a halo of one row on either side. The map of
speed is small, so every rank has all of it, and takes the same steps with the summed gradient.
"""

import sys

import adjoin as aj
from adjoin import mpi  # before wave_speed calls init, so that the ranks share the cores

# isort: split
from adam import Adam
from mpi4py import MPI
from tqdm import trange
from wave_speed import (
    BACKGROUND,
    RECEIVERS,
    SIZE,
    SOURCES,
    STEPS,
    accelerate,
    draw,
    hidden_map,
    loss,
    on_ring,
    penalise_roughness,
    pulse,
    recordings,
    speed,
)

RANK, RANKS = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
# The first and last rows of the map never move. They are the two halos that have no neighbour.
FIRST, END = (1 + (SIZE - 2) * each // RANKS for each in (RANK, RANK + 1))

# The offset lets a band keep the indices that its rows have in the whole map.
band = {"shape": (SOURCES, END - FIRST + 2, SIZE), "offset": (0, FIRST - 1, 0)}
height, rate = (aj.field(float, **band, needs_grad=True) for _ in range(2))


@aj.kernel
def step(t: int):
    for s, i, j in aj.ndrange(SOURCES, (FIRST, END), (1, SIZE - 1)):
        accelerate(height, rate, s, i, j)
    for s in range(SOURCES):
        i, j = on_ring(s / SOURCES)
        if FIRST <= i < END:
            rate[s, i, j] += pulse(t)
    for s, i, j in aj.ndrange(SOURCES, (FIRST, END), SIZE):
        height[s, i, j] += rate[s, i, j]


@aj.kernel
def listen(t: int, records: aj.template()):
    for s, r in aj.ndrange(SOURCES, RECEIVERS):
        i, j = on_ring((r + 0.5) / RECEIVERS)
        if FIRST <= i < END:
            if aj.static(records):
                recordings[t, s, r] = height[s, i, j]
            else:
                loss[None] += (height[s, i, j] - recordings[t, s, r]) ** 2


def simulate(records: bool) -> None:
    height.fill(0)
    rate.fill(0)
    for t in range(STEPS):
        mpi.exchange_halo(height, axis=1)
        step(t)
        listen(t, records)


def compute_loss() -> None:
    simulate(records=False)
    mpi.all_reduce(loss)
    penalise_roughness()  # after the sum, since every rank adds the same


def compute_gradient() -> None:
    with aj.ad.Tape(loss):
        compute_loss()
    mpi.all_reduce(speed.grad)


def train(rounds: int) -> list[float]:
    speed.from_numpy(hidden_map())
    simulate(records=True)
    speed.fill(BACKGROUND)
    optimiser, losses = Adam(speed, 0.003), []
    for done in (bar := trange(rounds, desc=f"recovering on {RANKS} ranks", disable=RANK > 0)):
        compute_gradient()
        optimiser.step(1 - done / rounds)
        losses.append(loss[None])
        bar.set_postfix(loss=f"{losses[-1]:.3g}", refresh=False)
    return losses


if __name__ == "__main__":
    train(int(sys.argv[2]) if len(sys.argv) > 2 else 100)
    if RANK == 0:
        draw(sys.argv[1] if len(sys.argv) > 1 else "wave_speed.png")
