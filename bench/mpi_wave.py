"""One run of mpi_scaling.py: mpi_wave.py ranks|threads THREADS STEPS REPEATS FOLDER SIZE...

A wave is updated in place, and its loss is differentiated with respect to the speed in each cell.
With `ranks` each process has a band of rows, and with `threads` one has them all and no MPI.
"""

import sys
import time

import numpy as np

import adjoin as aj

IS_SPLIT = sys.argv[1] == "ranks"
if IS_SPLIT:
    from mpi4py import MPI

    from adjoin import mpi
RANK, RANKS = (MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size) if IS_SPLIT else (0, 1)


def measure(size: int, steps: int, repeats: int, folder: str) -> None:
    first, end = (size * each // RANKS for each in (RANK, RANK + 1))
    rows = end - first
    start, height, rate, speed = (
        aj.field(aj.f32, (rows + 2, size + 2), needs_grad=needs_grad)
        for needs_grad in (False, True, True, True)
    )
    loss = aj.field(aj.f32, (), needs_grad=True)

    @aj.kernel
    def reset():
        for i, j in height:
            height[i, j], rate[i, j] = start[i, j], 0.0

    @aj.kernel
    def step():
        for i, j in aj.ndrange((1, rows + 1), (1, size + 1)):
            around = height[i - 1, j] + height[i + 1, j] + height[i, j - 1] + height[i, j + 1]
            rate[i, j] += speed[i, j] ** 2 * (around - 4 * height[i, j])
        for i, j in aj.ndrange((1, rows + 1), (1, size + 1)):
            height[i, j] += rate[i, j]

    @aj.kernel
    def add_loss():
        for i in range(1, rows + 1):  # row by row, so that f32 sums it well
            total = 0.0
            for j in range(1, size + 1):
                total += height[i, j] ** 2
            loss[None] += total

    y, x = np.ogrid[first:end, :size]
    start.from_numpy(np.pad(np.sin(0.3 * y) * np.cos(0.2 * x), 1))
    speed.from_numpy(np.pad(0.5 + 0.1 * np.sin(0.01 * y) * np.sin(0.02 * x), 1))
    times = []
    for _ in range(1 + repeats):
        if IS_SPLIT:
            mpi.all_reduce(loss)  # to start together
        began = time.perf_counter()
        with aj.ad.Tape(loss):
            reset()
            for _ in range(steps):
                if IS_SPLIT:
                    mpi.exchange_halo(height)
                step()
            add_loss()
            if IS_SPLIT:
                mpi.all_reduce(loss)
        times.append(time.perf_counter() - began)
    gradient = speed.grad.to_numpy()[1:-1, 1:-1]
    np.savez(f"{folder}/{size}-{RANK}", times=times[1:], loss=loss[None], gradient=gradient)


if __name__ == "__main__":
    threads, steps, repeats = map(int, sys.argv[2:5])
    for size in sys.argv[6:]:
        aj.init(aj.cpu, cpu_max_num_threads=threads, log_level=aj.WARN)
        measure(int(size), steps, repeats, sys.argv[5])
