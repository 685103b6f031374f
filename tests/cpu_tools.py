"""What the tests of the CPU's paths share."""

import platform

import numpy as np
import pytest

from harness import command

LANES = {"avx512": 16, "avx2": 8, "sse": 4} if platform.machine() == "x86_64" else {"neon": 4}


def with_set(name):
    """The variables that select an instruction set. It skips if this machine lacks it."""
    variables = {"ADJOIN_CPU": name}
    if name not in LANES or "this machine has only" in command("devices", env=variables).stdout:
        pytest.skip(f"needs hardware: {name}")
    return variables


def choices(report, topic, line=None):
    decisions = [each for each in report["decisions"] if each["topic"] == topic]
    return {each["choice"] for each in decisions if line in (None, each["line"])}


def reasons(report, topic):
    return "\n".join(each["reason"] or "" for each in report["decisions"] if each["topic"] == topic)


def whole_numbers(*shape):
    return np.random.default_rng(1).integers(-9, 10, shape).astype("f4")
