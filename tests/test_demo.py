"""The lynx and hare demo, against SciPy."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

from harness import COMMAND, ROOT, Kernel, execute, zeros

KERNELS = ROOT / "examples/lynx_hare/lynx_hare.py"
RECORDS = KERNELS.with_suffix(".csv")
COUNTS = np.loadtxt(RECORDS, delimiter=",", skiprows=1, usecols=(2, 1))
NAMES = ("alpha", "beta", "gamma", "delta", "hare", "lynx")
SVG = "{http://www.w3.org/2000/svg}"


def populations(guess, times):
    alpha, beta, gamma, delta, *start = np.exp(guess)

    def growth(_, state):
        return state * [alpha - beta * state[1], delta * state[0] - gamma]

    return solve_ivp(growth, (0, times[-1]), start, "DOP853", times, rtol=1e-11, atol=1e-11).y.T


def residuals(guess):
    return np.log(populations(guess, np.arange(len(COUNTS))) / COUNTS).ravel()


def loss(guess):
    return np.sum(residuals(guess) ** 2)


@pytest.fixture(scope="module")
def optimum():
    guess = least_squares(residuals, np.log([0.5, 0.03, 0.8, 0.02, 30, 4]), ftol=1e-12).x
    assert_allclose(loss(guess), 2.01866, rtol=3e-6)  # as the example's README has it
    return guess


def demo(device, plot, records=RECORDS):
    return execute([COMMAND.with_name("lynx_hare"), KERNELS, records, device, plot])


@pytest.mark.heavy
@pytest.mark.parametrize("device", ["cpu", "vulkan", "cuda", "hip"])
def test_the_demo_reaches_scipys_optimum_and_draws_it(device, optimum, tmp_path):
    result = demo(device, tmp_path / "fit.svg")
    assert result.status == 0, result.stderr
    assert len(re.findall(r"^round \d+ of 80: [^\r]*?$", result.stderr, re.M)) == 8  # no terminal
    found = dict(line.split(maxsplit=1) for line in result.stdout.splitlines())
    assert found["device"].startswith(device)
    assert device != "cpu" or "warning" not in result.stderr  # as when the interpreter stands in
    for name, value in zip(("loss", *NAMES), (loss(optimum), *np.exp(optimum))):
        assert f"{float(found[name]):.3g}" == f"{value:.3g}", name

    # The dots give the scale of the vertical axis, and by that scale the lines are the model.
    groups = ElementTree.parse(tmp_path / "fit.svg").findall(f"{SVG}g")
    assert len(groups) == 2
    for species, group in enumerate(groups):
        dots = [float(dot.get("cy")) for dot in group.findall(f"{SVG}circle")]
        scale = np.polynomial.Polynomial.fit(dots, COUNTS[:, species], 1)
        line = np.loadtxt(group.find(f"{SVG}polyline").get("points").split(), delimiter=",")[:, 1]
        model = populations(optimum, np.linspace(0, len(COUNTS) - 1, len(line)))
        assert_allclose(scale(line), model[:, species], atol=0.1)


def test_the_solvers_gradient_is_right_beside_starts_that_blow_up(device):
    guess = np.log([0.7, 0.04, 0.6, 0.02, 25, 8])
    guesses = np.float32([np.full(6, 30.0), guess, np.full(6, np.nan)])
    kernel = Kernel(KERNELS, "misfit", device=device)
    result = kernel.grad("guess", "loss", guess=guesses, counts=COUNTS, loss=zeros(3))
    slopes = [(loss(guess + shift) - loss(guess - shift)) / 2e-5 for shift in 1e-5 * np.eye(6)]
    assert_allclose(result["loss"], [np.inf, loss(guess), np.inf], rtol=1e-4)
    assert_allclose(result["guess.grad"][1], slopes, atol=1e-4 * np.abs(slopes).max())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("year,hare,lynx\n1900,1,2\n", "1: error: expected the header"),
        ("year,lynx,hare\n1900,1,2\n1901,0,2\n", "3: error: expected a year and two positive"),
        ("year,lynx,hare\n1900,1,2\n1902,1,2\n", "3: error: the years must be consecutive"),
        ("year,lynx,hare\n1900,1,2\n", "2: error: six parameters need at least three years"),
    ],
)
def test_bad_records_are_refused_by_line(tmp_path, text, cause):
    (tmp_path / "bad.csv").write_text(text)
    result = demo("cpu", tmp_path / "fit.svg", tmp_path / "bad.csv")
    assert result.status == 1
    assert f"bad.csv:{cause}" in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffYear, Lynx, Hare\r1900, 1, 2\r1901, 1.5, 2\r,,\r1903, 1, 2",
        '"year";"lynx";"hare";\r\n"1900";"1";"2";\r\n1901;1.5;2;\r\n\r\n1903;1;2;\r\n',
        "year\tlynx\thare\n1900\t1\t2\n1901\t1.5\t2\n\n1903\t1\t2\n",
    ],
)
def test_records_from_a_spreadsheet_are_read_up_to_their_one_fault(tmp_path, text):
    (tmp_path / "saved.csv").write_bytes(text.encode())
    result = demo("cpu", tmp_path / "fit.svg", tmp_path / "saved.csv")
    assert "saved.csv:5: error: the years must be consecutive" in result.stderr
