"""A histogram in which each sample is shared smoothly between the two bins beside it."""

from typing import Any

import numpy as np

from rivals.workload import Inputs, Program
from rivals.workloads.common import summer, uniform

PARAMETERS = ("samples",)
FORMS = WARP_FORMS = ("scatter",)
GPU_SCALE = 8
BINS = 1024


def make_inputs(scale: float, random: np.random.Generator) -> Inputs:
    n = round(2**20 * scale)
    return {
        "samples": uniform(random, 0.001, 0.499, n) + uniform(random, 0.001, 0.499, n),
        "target": uniform(random, 0, 2 * n / BINS, BINS),
    }


def build(ti: Any, inputs: Inputs, form: str) -> Program:
    samples = ti.field(float, len(inputs["samples"]), needs_grad=True)
    target = ti.field(float, BINS)
    counts = ti.field(float, BINS, needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)

    @ti.kernel
    def count():
        for b in counts:
            counts[b] = 0
        for i in samples:
            place = samples[i] * (BINS - 1)
            below = int(place)
            part = place - below
            share = part * part * (3 - 2 * part)
            counts[below] += 1 - share
            counts[below + 1] += share
        for b in counts:
            loss[None] += (counts[b] - target[b]) ** 2

    return Program(count, {"samples": samples, "target": target}, counts, loss)


def port(wp: Any, inputs: Inputs, form: str) -> Program:
    n = len(inputs["samples"])

    @wp.kernel
    def count(samples: wp.array[float], counts: wp.array[float]):
        place = samples[wp.tid()] * float(BINS - 1)
        below = int(place)
        part = place - float(below)
        share = part * part * (3.0 - 2.0 * part)
        wp.atomic_add(counts, below, 1.0 - share)
        wp.atomic_add(counts, below + 1, share)

    add_squared_errors = summer(wp, __name__, squares_errors=True)
    samples, counts, loss = (wp.zeros(size, requires_grad=True) for size in (n, BINS, 1))
    target = wp.zeros(BINS)

    def run() -> None:
        counts.zero_()
        wp.launch(count, n, [samples, counts])
        add_squared_errors(counts, target, loss)

    return Program(run, {"samples": samples, "target": target}, counts, loss)
