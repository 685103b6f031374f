"""Compares arrays across processes by their products with a few fixed, random directions.

The distance between two sketches estimates that between their arrays. The sketch of a gradient is
its slopes along those directions, which is what finite differences give.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rivals.workload import Inputs

PERIOD = 4099  # a prime, after which a direction repeats
DIRECTIONS = np.random.default_rng(1).normal(size=(6, PERIOD))
STEP = 1e-6  # of a parameter's spread; a smaller one magnifies the ray marcher's jumps

Sketches = dict[str, list[float]]


def sketch(array: NDArray[Any]) -> list[float]:
    flat = array.ravel()
    whole = flat.size - flat.size % PERIOD
    folded = flat[:whole].reshape(-1, PERIOD).sum(0, np.float64)
    folded[: flat.size - whole] += flat[whole:]
    return [float(np.sum(direction * folded)) for direction in DIRECTIONS]


def slopes(loss_at: Callable[[Inputs], float], inputs: Inputs, name: str) -> list[float]:
    """The sketch of a gradient, by central differences."""
    centre = inputs[name].astype(np.float64)
    step = STEP * float(centre.std())
    found = []
    for direction in DIRECTIONS:
        change = step * np.resize(direction, centre.shape)
        above, below = (loss_at(inputs | {name: centre + sign * change}) for sign in (1, -1))
        found.append((above - below) / (2 * step))
    return found


def error(found: Sketches, expected: Sketches) -> float:
    """The greatest relative distance; infinite if a number is not finite."""
    errors = [
        math.dist(found[name], right) / (math.hypot(*right) or math.nan)
        for name, right in expected.items()
    ]
    return max(errors) if all(map(math.isfinite, errors)) else math.inf
