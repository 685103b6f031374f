"""The benchmark beside rivals: its workloads, its harness, and the arithmetic of its report."""

import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))

from rivals import chart, report, results, worker
from rivals.figures import Estimate, Figures, Place
from rivals.packages import MODES, Entrant, HandWrittenRunner, TaichiRunner, forms_of
from rivals.results import Record, Results
from rivals.sketch import PERIOD, error, sketch, slopes
from rivals.workload import NAMES, TINY, load, make_inputs

ONE_THREAD = Place("cpu", 1, 1)


def entrant(workload, package="adjoin", form=0, device="cpu", threads=1, setting="default"):
    return Entrant(workload, package, device, threads, forms_of(package, workload)[form], setting)


def built(name, form=0, precision="f64"):
    runner = TaichiRunner(entrant(name, form=form), precision)
    inputs = make_inputs(load(name), TINY)
    runner.build(inputs)
    return runner, inputs


def values_and_gradients(runner, name):
    runner.gradient()
    gradients = {each: sketch(runner.gradient_of(each)) for each in load(name).PARAMETERS}
    return gradients | {"output": sketch(runner.output())}


# ---- The workloads


@pytest.mark.parametrize("name", NAMES)
def test_a_gradient_agrees_with_finite_differences(name):
    runner, inputs = built(name)
    found = values_and_gradients(runner, name)
    expected = {each: slopes(runner.loss_at, inputs, each) for each in load(name).PARAMETERS}
    assert error(found, expected) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NAMES if len(load(name).FORMS) > 1])
def test_every_form_gives_the_same_numbers(name):
    natural, *others = (
        values_and_gradients(built(name, form)[0], name) for form in range(len(load(name).FORMS))
    )
    assert max(error(other, natural) for other in others) < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("name", report.WITH_CUDA)
def test_the_hand_written_kernels_agree_when_built_for_the_host(name, tmp_path):
    source, library = worker.FOLDER / "cuda" / f"{name}.cu", tmp_path / "library.so"
    subprocess.run(
        ["c++", "-std=c++20", "-shared", "-fPIC", "-xc++", source, "-o", library], check=True
    )
    ours, inputs = built(name)
    theirs = HandWrittenRunner(entrant(name, "hand-written"), str(library))
    theirs.build(inputs)
    for runner in ours, theirs, theirs:
        runner.forward()
    np.testing.assert_allclose(theirs.output(), ours.output(), atol=1e-5)


# ---- Checks and processes


def test_sketches_are_about_as_far_apart_as_their_arrays():
    random = np.random.default_rng(0)
    right, noise = random.normal(size=(2, 3 * PERIOD + 5))
    assert 0.003 < error({"x": sketch(right + 0.01 * noise)}, {"x": sketch(right)}) < 0.03


def test_nothing_agrees_with_a_nan_or_with_zeros():
    right = {"x": [1.0, 2.0], "y": [1.0, 2.0]}
    assert error(right | {"y": [1.0, math.nan]}, right) == math.inf
    assert error({"x": [0.0, 0.0]}, {"x": [0.0, 0.0]}) == math.inf


HALF_GRADIENT = """
import adjoin
from adjoin import *
from adjoin import __version__

def field(*arguments, **options):
    made = adjoin.field(*arguments, **options)
    if options.get("needs_grad"):
        whole = made.grad.to_numpy
        made.grad.to_numpy = lambda: whole() / 2
    return made
"""


def test_a_run_names_each_rival_that_is_wrong_crashes_or_is_missing(tmp_path, monkeypatch):
    (tmp_path / "taichi.py").write_text(HALF_GRADIENT)
    (tmp_path / "quadrants.py").write_text("import os; print('no luck', flush=True); os._exit(3)")
    (tmp_path / "warp.py").write_text("import absent_library")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    options = "--workloads reduction --threads 1 --sizes 0.01 --rounds 3 --starts 0 --jobs 1"
    output = tmp_path / "results.json"
    command = [sys.executable, worker.FOLDER, "measure", *options.split(), "--output", output]
    subprocess.run(command, check=True)
    found = results.merge([output])
    faults = {(r.entrant.package, r.measure): r.fault for r in found.records if r.fault}
    assert faults == {("taichi", "gradient"): "wrong by 50.0%"} | {
        (package, mode): fault
        for mode in MODES
        for package, fault in [
            ("quadrants", "crashed (status 3): no luck"),
            ("warp", "ModuleNotFoundError: No module named 'absent_library'"),
        ]
    }
    figures, place = Figures(found), Place("cpu", 1, 0.01)
    assert len(figures.ours(place, "gradient")["reduction"].samples) == 3
    assert list(figures.lead(place, "forward")) == ["reduction"]
    assert not figures.lead(place, "gradient")


def test_a_process_that_hangs_is_ended(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import time; time.sleep(600)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    hung = worker.Worker(tmp_path, timeout=0.05)
    with pytest.raises(worker.Failure, match=r"no answer in 0\.05 s"):
        hung.ask("memory")
    hung.close()
    assert hung.process.returncode < 0


# ---- The report


def timed(workload, package, measure, *samples, fault="", size=1, **who):
    return Record(entrant(workload, package, **who), size, measure, list(samples), fault)


MADE_UP = [
    timed("wave", "adjoin", "forward", 0.9, 1, 1.5),
    timed("wave", "adjoin", "forward", 3, setting="graph"),
    timed("wave", "taichi", "forward", 32),
    timed("wave", "warp", "forward", 40),
    timed("nbody", "adjoin", "forward", 2),
    timed("nbody", "taichi", "forward", 7),
    timed("nbody", "warp", "forward", 1),
    timed("wave", "adjoin", "gradient", 4),
    timed("wave", "adjoin", "gradient", 1, form=1),
    timed("wave", "taichi", "gradient", 1, fault="wrong by 80%"),
    timed("wave", "taichi", "gradient", 8, form=1),
    timed("nbody", "adjoin", "gradient", 2),
    timed("nbody", "warp", "gradient", 16, form=1),
]


def rows(records):
    """The cells of the targets, by what and where."""
    figures = Figures(Results([], records))
    table = (report.target_row(target, figures.workloads) for target in report.targets(figures))
    return {(what, where): cells for what, where, *cells in table}


def test_a_ratio_is_of_medians_against_each_workloads_fastest_rival():
    assert Figures(Results([], MADE_UP)).lead(ONE_THREAD, "forward") == {
        "wave": Estimate(32, pytest.approx(0.15)),
        "nbody": Estimate(0.5, 0),
    }


def test_a_good_mean_misses_its_target_if_one_workload_is_slower():
    row = rows(MADE_UP)["forward, over the fastest rival", "cpu, 1 thread, size 1"]
    assert row == ["4.00x", "0.500x, nbody", "3x, and each 1x", "missed"]


def test_only_a_right_gradient_counts_and_adjoins_only_on_the_natural_form():
    row = rows(MADE_UP)["gradient, over the fastest rival", "cpu, 1 thread, size 1"]
    assert row == ["4.00x", "2.00x, wave", "3x, and each 1x", "met"]
    text = report.markdown(Results([], MADE_UP))
    assert "| wave | 4,000 | 8,000 (time axis) |  | 1,000 (time axis) | 2.00 | 4.00 ± 15% |" in text
    assert "| taichi | cpu | gradient | wave (in place; size 1) | wrong by 80% |" in text


def test_a_target_is_not_met_while_a_workload_lacks_a_figure():
    failed = timed("chain", "adjoin", "gradient", fault="crashed")
    row = rows([*MADE_UP, failed])["gradient, over the fastest rival", "cpu, 1 thread, size 1"]
    assert row[-1] == "open, without chain"


def test_the_targets_that_compare_adjoin_with_itself_and_with_cuda():
    cuda, vulkan = ({"device": device, "threads": 0} for device in ("cuda", "vulkan"))
    found = rows(
        [
            *MADE_UP,
            timed("nbody", "adjoin", "forward", 0.2, threads=16),
            timed("wave", "adjoin", "forward", 1, threads=16),
            timed("wave", "adjoin", "forward", 2, **cuda),
            timed("wave", "hand-written", "forward", 1, **cuda),
            timed("wave", "taichi", "forward", 3, **cuda),
            timed("wave", "adjoin", "forward", 8, **vulkan),
            timed("wave", "adjoin", "cold", 1, size=0),
            timed("wave", "warp", "cold", 6, size=0),
        ]
    )
    assert found["gradient's time over forward", "cpu, 1 thread, size 1"] == [
        *("2.00x", "4.00x, wave", "at most 3x", "met")
    ]
    assert found["forward, over one thread", "cpu, 16 threads, size 1"] == [
        *("10.0x", "10.0x, nbody", "12x", "missed")
    ]
    assert found["forward, over hand-written CUDA", "cuda, size 1"][0] == "0.500x"
    assert found["forward, over the fastest rival", "cuda, size 1"][0] == "1.50x"
    assert found["forward, over Adjoin's cuda", "vulkan, size 1"][0] == "0.250x"
    assert found["cold compile, over the fastest rival", "cpu, 1 thread"][0] == "6.00x"


def test_a_later_file_replaces_all_of_what_it_measured_again(tmp_path):
    again = replace(MADE_UP[0], samples=[4])
    paths = [tmp_path / "first.json", tmp_path / "second.json"]
    Results(["one"], MADE_UP).save(paths[0])
    Results(["two"], [again]).save(paths[1])
    assert results.merge(paths) == Results(["one", "two"], [*MADE_UP[2:], again])


@pytest.mark.slow
def test_the_chart_shows_each_ratio_and_the_means(tmp_path):
    chart.draw(Figures(Results([], MADE_UP)), tmp_path / "chart.svg")
    texts = [
        text.strip() for text in ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()
    ]
    assert {"wave", "32.0", "0.500", "2.00", "8.00"} <= set(texts)
    assert texts.count("4.00") == 2
