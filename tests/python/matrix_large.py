"""An array past 4 GiB. Only scripts/drivers.py collects this, since it is slow to allocate."""

import re
from pathlib import Path

import numpy as np
import pytest
from test_vulkan_contexts import vulkan  # noqa: F401

import adjoin as aj


def free_bytes():
    return int(re.search(r"MemAvailable: +(\d+)", Path("/proc/meminfo").read_text())[1]) << 10


def check_an_array_past_4_gib():
    if free_bytes() < 10 << 30:
        pytest.skip("needs hardware: 10 GiB of free memory")
    rows, columns = 33, 1 << 25
    try:
        x = aj.ndarray(aj.i32, (rows, columns))
    except MemoryError as error:
        pytest.skip(f"needs hardware: a device with 4.2 GiB of memory, but {error}")

    @aj.kernel
    def mark(x: aj.types.ndarray()):
        for row in range(rows):
            x[row, 0] += row + 1
            x[row, columns - 1] = -row

    @aj.kernel
    def collect(x: aj.types.ndarray(), ends: aj.types.ndarray()):
        for row in range(rows):
            ends[row, 0], ends[row, 1] = x[row, 0], x[row, columns - 1]

    ends = np.zeros((rows, 2), "i4")
    mark(x)
    collect(x, ends)
    # The last row starts 4 GiB after the first, where a 32-bit offset would wrap.
    assert ends.tolist() == [[row + 1, -row] for row in range(rows)]
    assert (x[0, 0], x[rows - 1, 0], x[rows - 1, columns - 1]) == (1, rows, 1 - rows)


def test_an_array_past_4_gib_on_vulkan(vulkan):  # noqa: F811
    check_an_array_past_4_gib()


def test_an_array_past_4_gib_on_cuda():
    aj.init(aj.cuda, enable_fallback=False)
    check_an_array_past_4_gib()
