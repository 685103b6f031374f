"""When a task runs on two vectors at a time."""

import numpy as np
import pytest

from cpu_tools import choices, reasons, whole_numbers, with_set
from harness import Kernel

ROOT = "x[i, j] = aj.sqrt(x[i, j])"


def each_cell(body, dtype="f32", axes="x", flags=("--unchecked",), **variables):
    source = f"""
        @aj.kernel
        def each(x: aj.types.NDArray[aj.{dtype}, 2]):
            for i, j in {axes}:
                {body}
    """
    return Kernel(source, device="cpu", env=with_set("avx2") | variables, flags=flags)


def test_a_task_that_waits_for_its_results_is_paired():
    report = each_cell(ROOT).explain()
    assert (choices(report, "vectors"), report["tasks"][0]["lanes"]) == ({"pair"}, 16)


@pytest.mark.parametrize(
    ("reason", "options"),
    [
        ("it has checks", {"body": "x[i, j] = aj.sqrt(x[j, i])", "flags": []}),
        ("it only streams", {"body": "x[i, j] *= 2"}),
        ("f64 takes two registers", {"body": ROOT, "dtype": "f64"}),
        ("too many lanes idle", {"body": ROOT, "axes": "aj.ndrange(9, 24)"}),
        ("it is large", {"body": "x[i, j] = " + "aj.sin(" * 40 + "x[i, j]" + ")" * 40}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_other_says_why_not(reason, options):
    report = each_cell(**options).explain()
    assert (choices(report, "vectors"), report["tasks"][0]["lanes"]) == ({"one"}, 8)
    assert reason in reasons(report, "vectors")


def test_a_launch_whose_rows_do_not_suit_pairs_compiles_other_code(tmp_path):
    kernel, entries = each_cell(ROOT, ADJOIN_CACHE=tmp_path), []
    for width in 32, 61, 24, 40, 3:  # paired twice, unpaired twice, and flat
        roots = np.abs(whole_numbers(500, width))
        np.testing.assert_array_equal(kernel.run(x=roots * roots)["x"], roots)
        entries.append(len(list(tmp_path.iterdir())))
    assert np.diff(entries).tolist() == [0, 1, 0, 1]
