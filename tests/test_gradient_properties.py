"""Random kernels, differentiated in every way, against one another and CPython on dual numbers.

ADJOIN_SEEDS asks for more of them, and ADJOIN_LONGEST_KERNEL for longer ones.
"""

import functools
import itertools
import os
import re
from types import SimpleNamespace

import numpy as np
import pytest

import dual
from harness import DEVICES, Kernel, zeros
from random_kernels import random_kernel

# A device that compiles takes far longer over each kernel than the interpreter.
SEEDS = {
    device: int(os.environ.get("ADJOIN_SEEDS", "40" if device == "interp" else "6"))
    for device in DEVICES
}
QUICK_ON_VULKAN = {1, 2}  # lavapipe takes seconds to compile each of the others
LONGEST = int(os.environ.get("ADJOIN_LONGEST_KERNEL", "2500"))

# More than one vector of the widest lanes, and not a whole number of them.
SIZE = 19
OTHERS = {"t": zeros(SIZE), "y": zeros(SIZE), "n": 4}

each_case = pytest.mark.parametrize(
    ("device", "seed", "overwrites"),
    [
        pytest.param(
            device,
            seed,
            kind == "overwriting",
            id=f"{device}-{seed}-{kind}",
            marks=[pytest.mark.slow] * (device == "vulkan" and seed not in QUICK_ON_VULKAN),
        )
        for device in DEVICES
        for seed in range(SEEDS[device])
        for kind in ("pure", "overwriting")
    ],
)


def inlined_length(source):
    functions, kernel = source.split("@aj.kernel")
    calls = len(re.findall(r"\bf\d+\(", kernel))
    return len(" ".join(kernel.split())) + calls * len(" ".join(functions.split()))


@functools.cache
def stable_case(seed, overwrites):
    """The first short kernel and input from this seed that stay clear of every branch's edge."""
    for attempt in itertools.count():
        if attempt % 4 == 0:
            source = random_kernel(f"{seed}.{attempt // 4}", SIZE, overwrites)
        if inlined_length(source) > LONGEST:
            continue
        random = np.random.default_rng([seed, attempt])
        x, weights, direction = random.uniform(-1.5, 1.5, (3, SIZE)).astype("f4")
        try:
            y, jacobian = dual.linearise(source, "generated", x, OTHERS["n"])
            _, nearby = dual.linearise(source, "generated", x + 1e-6 * direction, OTHERS["n"])
        except dual.Unstable:
            continue
        # The Jacobian must be neither zero nor so sensitive that f32's rounding would change it.
        if np.abs(nearby - jacobian).max() >= 1e-4 * np.abs(jacobian).max():
            continue
        flags = ["--unchecked"] * (seed % 2)
        return SimpleNamespace(
            source=source, flags=flags, x=x, weights=weights, v=direction, y=y, jacobian=jacobian
        )


def assert_near(actual, expected, tolerance, case):
    margin = tolerance * (np.abs(expected).max() + 0.1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=margin, err_msg=case.source)


@each_case
def test_reverse_mode_saving_everything_and_forward_mode_agree(device, seed, overwrites):
    case = stable_case(seed, overwrites)
    # Two runs must give the same bytes, and only on one thread do atomic adds keep their order.
    kernel = Kernel(case.source, device=device, flags=[*case.flags, "--threads", 1])
    saving = Kernel(case.source, device=device, flags=case.flags, env={"ADJOIN_SAVE_EVERYTHING": 1})
    reverse = kernel.grad("x", {"y": case.weights}, x=case.x, **OTHERS)
    saved = saving.grad("x", {"y": case.weights}, x=case.x, **OTHERS)
    forward = kernel.run(x=case.x, **{"x.dual": case.v}, **OTHERS)

    assert_near(reverse["y"], case.y, 1e-3, case)
    assert_near(reverse["x.grad"], case.weights @ case.jacobian, 1e-3, case)
    assert_near(forward["y.dual"], case.jacobian @ case.v, 1e-3, case)

    assert_near(saved["x.grad"], reverse["x.grad"], 1e-5, case)
    terms = np.concatenate([case.weights * forward["y.dual"], -reverse["x.grad"] * case.v])
    assert abs(terms.sum()) <= 1e-5 * (np.abs(terms).sum() + 0.1), case.source
    for name in reverse.arrays.keys() - {"x.grad"}:
        assert forward[name].tobytes() == reverse[name].tobytes(), case.source


@each_case
def test_hessian_vector_products_match_differences_of_gradients(device, seed, overwrites):
    case = stable_case(seed, overwrites)
    source, x, v = case.source.replace("f32", "f64"), case.x.astype(float), case.v.astype(float)
    step = 2.0**-23
    above, below = (
        Kernel(source).grad("x", {"y": case.weights}, x=x + side * v, **OTHERS)["x.grad"]
        for side in (step, -step)
    )
    env = {"ADJOIN_SAVE_EVERYTHING": 1} if seed % 3 == 2 else {}
    kernel = Kernel(source, device=device, flags=case.flags, env=env)
    result = kernel.grad("x", {"y": case.weights}, x=x, **{"x.dual": v}, **OTHERS)
    assert_near(result["x.grad"], case.weights @ case.jacobian, 1e-9, case)
    assert_near(result["x.grad.dual"], (above - below) / (2 * step), 1e-6, case)
