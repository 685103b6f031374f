"""An object and its header compute what the interpreter or NumPy does, here and on Arm.

ADJOIN_CPU chooses the instruction set for here, and ADJOIN_SEEDS asks for more random kernels.
"""

import os
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import test_gradient_properties as properties
import tile_cases
from build_tools import ENERGY, MATMUL, PRELUDE
from harness import CommandError, Kernel, Result
from object_tools import FAULT, IS_X86, MEMORY, Program, succeed
from random_tiles import random_case

RANDOM = np.random.default_rng(10)
SEEDS = int(os.environ.get("ADJOIN_SEEDS", "6"))
HERE = f"object:{os.environ.get('ADJOIN_CPU', '')}".rstrip(":")
TYPES = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "f32", "f64"]


def uniform(*shape, dtype="f4"):
    return RANDOM.uniform(0.5, 1.5, shape).astype(dtype)


def close(found, wanted):
    assert_allclose(found, wanted, rtol=2e-4, atol=1e-5)


def dtype_of(type):
    return f"{type[0]}{int(type[1:]) // 8}"


def interpreted(source, *flags):
    kernel = Kernel(source, flags=flags)
    kernel.source = kernel.source.replace("import adjoin as aj\n", PRELUDE, 1)
    return kernel


@pytest.fixture(params=[HERE, "object:aarch64"])
def target(request):
    return request.param


@pytest.fixture
def make(target, tmp_path):
    return lambda source, *words: Program(tmp_path, source, target, *words)


one_target = pytest.mark.parametrize("target", [HERE])


def test_a_loss_over_a_grid_of_vectors(make):
    program, pull = make(ENERGY, "--grad", "--unchecked"), np.array([0.5, -2], "f4")
    for shape in (33, 37), (45, 2), (0, 3), (70_001, 1), (400, 301):
        x, w = uniform(*shape, 2), uniform(*shape)
        found = program.run(3, x=x, w=w, y=0 * w, pull=pull, k=3, result=0, result_grad=1)
        close(found["y"], 3 * (x @ pull) ** 2)
        close(found["result"], np.sum(w * 3 * (x @ pull) ** 2))
        close(found["x_grad"], (6 * w * (x @ pull))[..., None] * pull)
        close(found["w_grad"], 3 * (x @ pull) ** 2)


def test_the_object_for_arm_has_neon_arithmetic_and_needs_no_library(tmp_path):
    source = """
        @aj.kernel
        def wave(x: Row, y: Row):
            for i in x:
                y[i] = aj.sin(x[i]) * x[i] + 1
    """
    x = uniform(23)
    found = Program(tmp_path, source, "object:neon", "--grad").run(x=x, y=x, y_grad=1 + 0 * x)
    close(found["y"], np.sin(x) * x + 1)
    close(found["x_grad"], np.cos(x) * x + np.sin(x))
    tools = "aarch64-linux-gnu-" * IS_X86
    listing = succeed(tmp_path, f"{tools}objdump", "-d", "kernel.o")
    functions = [code for code in listing.split("\n\n") if re.match(r"\w+ <kernel\.wave", code)]
    assert sum(bool(re.search(r"fmla\tv\d+\.4s", code)) for code in functions) == 2
    assert not succeed(tmp_path, f"{tools}nm", "--undefined-only", "kernel.o")


def test_the_saved_depth_grows_as_far_as_the_loops_go(make):
    source = """
        Doubles = aj.types.NDArray[aj.f64, 1]

        @aj.kernel
        def decay(x: Doubles, steps: aj.types.NDArray[aj.i32, 1], n: aj.i64, y: Doubles):
            for i in x:
                v = x[i]
                for _ in range(n):
                    v = v / (1 + v)
                y[i] = v
            for i in x:
                v = x[i]
                for _ in range(2):
                    turns = 0
                    while turns < steps[i]:
                        v = v / (1 + v)
                        turns += 1
                y[i] += v
    """
    program, x, seed = make(source, "--grad"), uniform(37, dtype="f8"), uniform(37, dtype="f8")
    steps = np.arange(37) ** 3
    for threads in 1, 3:
        found = program.run(threads, x=x, steps=steps, n=5, y=0 * x, y_grad=seed)
        assert_allclose(found["y"], x / (1 + 5 * x) + x / (1 + 2 * steps * x), 1e-9)
        assert_allclose(
            found["x_grad"], seed * ((1 + 5 * x) ** -2 + (1 + 2 * steps * x) ** -2), 1e-12
        )
    given = {"x": x, "steps": steps, "y": x, "y_grad": seed}
    found = program.run(passes=[1], **given, n=1 << 40, status=MEMORY)
    assert re.match(r"kernel.py:9:\d+: error: out of memory: .* saves \d+ iterations", found.stderr)


@one_target
def test_memory_that_the_system_refuses_costs_threads_and_then_the_call(make):
    source = """
        @aj.kernel
        def decay(x: Row, n: aj.i32, y: Row):
            for i in x:
                v = x[i]
                for _ in range(n):
                    v = v * (2 - v)
                y[i] = v
    """
    program, x = make(source, "--grad"), np.ones(64, "f4")
    given = {"x": x, "y": x, "y_grad": x, "under": ["prlimit", f"--as={60 << 20}"]}
    assert not program.run(8, **given, n=500_000)["y_grad"].any()
    found = program.run(8, passes=[1], **given, n=50_000_000, status=MEMORY)
    assert "saves 50000000 iterations" in found.stderr


@one_target
def test_a_loaded_bound_and_a_shared_value_that_changes_before_a_retry(make):
    source = """
        @aj.kernel
        def rescale(x: aj.types.NDArray[aj.f64, 1], count: aj.types.NDArray[aj.i32, 0],
                    y: aj.types.NDArray[aj.f64, 1], z: aj.types.NDArray[aj.f64, 1]):
            n = count[None]
            s = aj.f64(0)
            for i in range(1, n):
                s += x[i]
            for i in range(n):
                y[i] = s * x[i]
            while s >= 10:
                s = s / (1 + s / 65536)
            for i in range(n):
                z[i] = s * x[i]
    """
    x, ones = uniform(50, dtype="f8"), np.ones(50)
    given = {"x": x, "count": np.array(40, "i4"), "y": 0 * x, "z": 0 * x}
    found = make(source, "--grad").run(**given, y_grad=ones, z_grad=ones)
    wanted = interpreted(source).grad("x", {"y": ones, "z": ones}, **given)
    assert_allclose(found["z"], wanted["z"], 1e-9)
    assert_allclose(found["x_grad"], wanted["x.grad"], 1e-9)


def test_the_size_of_a_loop_is_the_interpreters_for_any_arithmetic(make):
    bounds = ["a // b, a % b + 9", "max(a, b), min(a, b) - 2, -2", "(a >> b) & 31", "int(a <= 3)"]
    loops = "".join(
        f"    for _ in range({b}):\n        n[{k}] += 1\n" for k, b in enumerate(bounds)
    )
    source = "@aj.kernel\ndef k(a: aj.i32, b: aj.i8, n: aj.types.NDArray[aj.i32, 1]):\n" + loops
    program, kernel = make(source, "--unchecked"), interpreted(source, "--unchecked")
    for a, b in (-17, 3), (9, 0), (20, -7), (-300, 77):
        given = {"a": a, "b": b, "n": np.zeros(4, "i4")}
        assert_array_equal(program.run(**given)["n"], kernel.run(**given)["n"])


@pytest.mark.parametrize("pool", [False, True], ids=["count", "pool"])
def test_atomics_on_several_threads(make, pool):
    sums = {f"sum_{type}": type for type in ["u8", "i16", "i32", "i64", "f32", "f64"]}
    formals = "".join(f", {name}: aj.types.NDArray[aj.{type}, 1]" for name, type in sums.items())
    adds = "; ".join(f"{name}[at[i]] += aj.{type}(i % 3)" for name, type in sums.items())
    source = f"""
        Integers = aj.types.NDArray[aj.i32, 1]

        @aj.kernel
        def scatter(at: Integers, top: Integers, order: Integers, count: Integers,
                    v: aj.types.NDArray[aj.math.vec3, 1], few: Integers{formals}):
            for i in at:
                {adds}
                v[at[i]] += aj.math.vec3(1, 2, 3)
                aj.atomic_max(top[at[i] % 7], i)
                order[aj.atomic_add(count[0], 1)] = i
                for k in range(few.shape[0]):
                    few[k] += k * (i % 3)
    """
    size, cells = 400_003 if "avx512" in HERE else 200_003, 30_000
    at = RANDOM.integers(0, cells, size)
    given = {name: np.zeros(cells) for name in sums} | {"v": np.zeros((cells, 3)), "few": [5] * 3}
    found = make(source, "--unchecked").run(
        4, pool, at=at, top=np.zeros(7), order=0 * at, count=[0], **given
    )
    for name in sums:
        assert_array_equal(found[name], np.bincount(at, np.arange(size) % 3, cells))
    assert_array_equal(found["v"], np.outer(np.bincount(at, minlength=cells), [1, 2, 3]))
    assert_array_equal(found["few"], 5 + np.arange(3) * (np.arange(size) % 3).sum())
    assert_array_equal(found["top"], [np.flatnonzero(at % 7 == k)[-1] for k in range(7)])
    assert_array_equal(np.sort(found["order"]), np.arange(size))
    assert found["shared"] == 4 * pool


def test_the_gradient_of_a_gather_and_of_a_stencil_on_several_threads(make):
    source = """
        @aj.kernel
        def blur(u: Row, at: aj.types.NDArray[aj.i32, 1], w: Row, v: Row):
            for i in range(1, u.shape[0] - 1):
                v[i] = u[i - 1] - 3 * u[i] + 2 * u[i + 1] + w[at[i]] ** 2
    """
    program, size = make(source, "--grad", "--unchecked"), 150_000
    u, w, seed, at = uniform(size), uniform(size), uniform(size), RANDOM.integers(0, size, size)
    found = program.run(4, True, u=u, at=at, w=w, v=u, v_grad=seed)
    close(found["v"][1:-1], np.convolve(u, [2, -3, 1], "valid") + w[at[1:-1]] ** 2)
    close(found["u_grad"], np.convolve(seed[1:-1], [1, -3, 2]))
    close(found["w_grad"], 2 * w * np.bincount(at[1:-1], seed[1:-1], size))
    assert found["shared"] > 1
    assert not program.run(4, True, u=u[:99], at=at[:99], w=w, v=u[:99])["shared"]


def test_each_type_has_the_interpreters_bits(make):
    formals = "".join(f"a_{t}: aj.types.NDArray[aj.{t}, 2], k_{t}: aj.{t}, " for t in TYPES)
    lines = []
    for type, other in zip(TYPES, TYPES[4:] + TYPES[:4], strict=True):
        a, b = f"a_{type}[0, i]", f"a_{type}[1, at[i]]"
        values = [f"{a} * {b}", f"{a} // {b}", f"min({a}, k_{type})", f"a_{other}[0, i]"]
        values += [f"{a} if {a} < {b} and on else -{b}"]
        values += [f"aj.round({a})" if type[0] == "f" else f"({a} >> ({b} & 7)) ^ ({a} % {b})"]
        lines += [f"a_{type}[{2 + k}, i] = aj.{type}({value})" for k, value in enumerate(values)]
    source = f"""
        @aj.kernel
        def mix({formals}on: aj.u1, at: aj.types.NDArray[aj.i32, 1],
                odd: aj.types.NDArray[aj.u1, 1]):
            for i in at:
                {"; ".join(lines)}
                odd[i] = at[i] % 2 == 1
    """
    given = {"on": True, "at": RANDOM.permutation(39).astype("i4"), "odd": np.zeros(39, "?")}
    for type in TYPES:
        bits = RANDOM.integers(0, 256, (8, 39 * 8), "u1").view(dtype_of(type))[:, :39].copy()
        array = RANDOM.normal(0, 40, bits.shape).astype(bits.dtype) if type[0] == "f" else bits
        given |= {f"a_{type}": array, f"k_{type}": array[1, 0]}
    found = make(source, "--unchecked").run(**given)
    for name, wanted in interpreted(source, "--unchecked").run(**given).arrays.items():
        assert_array_equal(found[name], wanted, name)


@pytest.mark.parametrize(("type", "tolerance"), [("f32", 1e-6), ("f64", 1e-14)])
@pytest.mark.parametrize("target", ["object:aarch64"])
def test_elementary_functions(make, type, tolerance):
    names = ["sin", "cos", "tan", "asin", "acos", "exp", "log", "tanh", "sqrt", "floor", "ceil"]
    lines = "; ".join(f"y[{k}, i] = aj.{name}(x[i])" for k, name in enumerate(names))
    source = f"""
        @aj.kernel
        def table(x: aj.types.NDArray[aj.{type}, 1], y: aj.types.NDArray[aj.{type}, 2]):
            for i in x:
                {lines}; y[11, i] = aj.atan2(x[i], 0.5); y[12, i] = abs(x[i]) ** x[0]
    """
    x = np.r_[1.5, RANDOM.uniform(-1, 1, 30), RANDOM.normal(0, 9, 30), 1e9, 0, np.inf, np.nan]
    x = x.astype(dtype_of(type)).astype(float)
    with np.errstate(all="ignore"):
        wanted = [getattr(np, re.sub("^a", "arc", name))(x) for name in names]
        wanted += [np.arctan2(x, 0.5), abs(x) ** 1.5]
    assert_allclose(make(source).run(x=x, y=np.zeros((13, len(x))))["y"], wanted, tolerance)


@pytest.mark.parametrize("type", ["f32", "f64"])
@pytest.mark.parametrize("target", ["object:aarch64"])
def test_a_choice_between_two_floats_keeps_the_sign_of_zero_and_ignores_any_nan(make, type):
    pairs = ["V, 0", "0, V", "V, -0.0", "V, 2", f"V, aj.{type}(i // 9)"]
    choices = [f"{name}({pair})" for name in ("min", "max") for pair in pairs]
    choices += ["aj.select(V < 0, V, 0)", "aj.select(V > 0, 0, V)", "aj.select(V >= 1, 1, V)"]
    lines = "; ".join(f"y[K, {k}, i] = {choice}" for k, choice in enumerate(choices))
    lines = lines.replace("V", "x[i]")
    source = f"""
        @aj.kernel
        def choose(x: aj.types.NDArray[aj.{type}, 1], y: aj.types.NDArray[aj.{type}, 3]):
            for i in x:
                {lines.replace("K", "0")}
            aj.loop_config(serialize=True)
            for i in range(x.shape[0]):
                {lines.replace("K", "1")}
    """
    x = np.array([0, -0.0, 1, -1, np.nan, np.inf], dtype_of(type))
    bits = f"u{x.itemsize}"
    x.view(bits)[-1] += 1  # a signalling NaN
    given = {"x": x, "y": np.zeros((2, len(choices), len(x)), x.dtype)}
    found = make(source, "--unchecked").run(**given), interpreted(source).run(**given)
    assert_array_equal(*(np.where(np.isnan(r["y"]), 7, r["y"]).view(bits) for r in found))


def test_halves_and_formats_and_their_gradients(make):
    source = """
        @aj.kernel
        def mix(image: aj.types.formatted("rgb10a2_unorm", aj.f32, ndim=1),
                half: aj.types.NDArray[aj.f16, 1], gain: aj.bf16, y: aj.types.NDArray[aj.f64, 1],
                shown: aj.types.formatted("rgba8_unorm", aj.f32, ndim=1)):
            for i in half:
                y[i] = aj.f64(image[i][1]) * aj.f64(half[i]) * aj.f64(gain)
                shown[i] = aj.math.vec4(0, 0.2, i / 255, 2)
    """
    green, half = np.arange(7) * 100, uniform(7, dtype="f2")
    given = {"image": green << 10, "half": half, "gain": 0x3FC0, "shown": np.zeros((7, 4))}
    found = make(source, "--grad").run(
        **given, image_grad=np.zeros((7, 4)), y=np.zeros(7), y_grad=np.ones(7)
    )
    close(found["y"], green / 1023 * half * 1.5)
    assert_array_equal(found["shown"], [[0, 51, i, 255] for i in range(7)])
    close(found["half_grad"], green / 1023 * 1.5)
    close(found["image_grad"], np.outer(half.astype("f4"), [0, 1.5, 0, 0]))


def test_a_product_of_tiles_and_its_gradient(make):
    a, b, seed = (RANDOM.integers(-3, 4, s).astype("f2") for s in [(50, 35), (35, 40), (50, 40)])
    found = make(MATMUL, "--grad").run(3, a=a, b=b, c=seed, c_grad=seed)
    assert_array_equal(found["c"], a @ b)
    assert_array_equal(found["a_grad"], seed @ b.T)
    assert_array_equal(found["b_grad"], a.T @ seed)


def test_a_seed_draws_the_interpreters_numbers_in_both_passes(make):
    source = """
        @aj.kernel
        def noise(x: Row, y: Row, z: Row):
            for i in x:
                y[i] = x[i] * aj.random()
            for i in x:
                z[i] = x[i] * aj.random()
    """
    program, x = make(source, "--grad"), np.ones(50, "f4")
    for seed in 0, (1 << 40) + 7:
        found = program.run(x=x, y=x, z=x, y_grad=x, z_grad=3 * x, seed=seed)
        wanted = interpreted(source, "--seed", seed).run(x=x, y=x, z=x)
        assert_array_equal([found["y"], found["z"]], [wanted["y"], wanted["z"]])
        close(found["x_grad"], found["y"] + 3 * found["z"])


def test_prints_are_the_interpreters_in_every_format(make):
    whole = ["", "+d", "#x", "#012X", "*^#14b", " o", "_d", "<9,", "=+9", ".2f", "12.3e", "%"]
    real = ["", ".3", "+.0f", "e", "015.2E", "G", ",.1f", "~>12.1%", " g", "^+11F", "-.40f"]
    whole += ["#014_X", "_b", "010,", ".3d", "+#12.6x", "09.4", "_.9b"]
    real += ["#.0f", "#g", "#.3", "012,.1f"]
    formats = {
        t: real if t[0] in "fb" else whole for t in ["i8", "u16", "i64", "u64", "f16", "f64"]
    }
    lines = []
    for type, specs in (formats | {"bf16": real[:2], "f32": real[:2], "u1": [""]}).items():
        value = f"aj.{type}({'x' if type[0] in 'fb' else 'n'}[i])"
        lines += ["print(f'" + "|".join(f"{{{value}:{spec}}}" for spec in specs) + "')"]
    source = f"""
        @aj.kernel
        def speak(x: aj.types.NDArray[aj.f64, 1], n: aj.types.NDArray[aj.i64, 1]):
            print('"é??/%s"', x[0], end="\\\\")
            aj.loop_config(serialize=True)
            for i in range(x.shape[0]):
                {"; ".join(lines)}
    """
    x = np.array([-0.0, 1e-6, -1234.5678, 100, 1e300, -np.inf, -np.nan])
    n = np.array([0, -1, 1234567, -(2**63), 2**63 - 1, -128, 255])
    printed = make(source).run(x=x, n=n).stdout
    assert printed == interpreted(source).run(x=x, n=n).stdout
    assert printed.count("\n") == 63


def test_many_prints_a_warning_and_two_faults(make):
    source = """
        @aj.kernel
        def count(x: Row, n: aj.i32, big: aj.i32):
            for i in range(n):
                print(i)
                x[0] += big + i
            assert x[1] >= 0, f"x[1] is {x[1]:.1f}"
            x[n % 4] = 1
    """
    program = make(source, "--debug")
    found = program.run(2, x=[0, 0], n=40_000, big=2**31 - 9)
    assert sorted(map(int, found.stdout.split())) == list(range(40_000))
    assert re.fullmatch(r"kernel.py:7:\d+: warning: .*overflow.*\n", found.stderr)
    found = program.run(x=[0, -2], n=0, big=0, status=FAULT)
    assert re.fullmatch(r"kernel.py:8:5: error: .*x\[1\] is -2.0", found.stderr)
    found = program.run(x=[0, 0], n=3, big=0, status=FAULT)
    assert found.stdout.split() == ["0", "1", "2"]
    assert found.stderr.endswith("error: index 3 is out of bounds for 'x', whose length is 2")


@one_target
def test_templates_structs_results_chosen_gradients_and_duals(make):
    source = """
        Ball = aj.types.struct(mass=aj.f32, turn=aj.math.mat2)

        @aj.kernel
        def power(n: aj.template(), a: aj.f32, ball: Ball, x: aj.types.ndarray(),
                  y: aj.template()) -> tuple[aj.i32, aj.math.vec2]:
            for i, j in y:
                y[i, j] = a * a * x[i, j] ** n
            return n, ball.turn @ aj.math.vec2(ball.mass, 0)
    """
    program = make(source, "n=3", "x=zeros:1x1", "y=zeros:2x3", "--grad", "--wrt", "a", "a.dual=1")
    x, ball = uniform(2, 3), {"ball_mass": 10, "ball_turn": [[1, 2], [3, 4]]}
    found = program.run(
        a=2, a_dual=1, x=x, y=x, y_grad=1 + 0 * x, **ball, result_0=0, result_1=[0, 0]
    )
    close([found["y"], found["y_dual"]], [4 * x**3] * 2)
    close([found["a_grad"], found["a_grad_dual"]], [4 * np.sum(x**3), 2 * np.sum(x**3)])
    assert [found["result_0"], *found["result_1"]] == [3, 10, 30]
    assert "x_grad" not in found.arrays
    assert "float a, float *a_grad, const float *a_dual" in program.header


@pytest.mark.parametrize("overwrites", [False, True], ids=["pure", "overwriting"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_kernel_is_the_interpreters_or_is_spoken_of(tmp_path, seed, overwrites):
    case = properties.stable_case(seed, overwrites)
    target = ["object:neon", HERE, "object:sse" if IS_X86 else "object"][seed % 3]
    try:
        program = Program(tmp_path, case.source, target, "--grad", *case.flags)
    except CommandError as error:
        assert overwrites and "overwrites; a built gradient has no tape" in str(error)
        program = Program(tmp_path, case.source, target, *case.flags)
    assert bool(program.warnings) == ("It is WRONG if" in program.header) <= overwrites
    given = {"x": case.x, "t": 0 * case.x, "y": 0 * case.x, "n": properties.OTHERS["n"]}
    wanted = Kernel(case.source, flags=case.flags).grad("x", {"y": case.weights}, **given)
    has_gradient = program.passes == [0, 1]
    found = program.run(1 + seed % 2, **given, **{"y_grad": case.weights} if has_gradient else {})
    properties.assert_near(found["y"], wanted["y"], 1e-3, case)
    if has_gradient and not program.warnings:
        properties.assert_near(found["x_grad"], wanted["x.grad"], 1e-3, case)


@pytest.mark.parametrize("seed", range(SEEDS // 3))
def test_a_random_kernel_with_tiles_on_arm(tmp_path, seed):
    case = random_case(seed)
    given, weights = case.arguments(np.random.default_rng(0)), uniform(3, 9, 9, dtype="f8")
    program = Program(tmp_path, case.source, "object:neon", "--grad", "--wrt", "x,w,s")
    found = program.run(2, **given, y_grad=weights)
    tile_cases.check_written(case, Result(0, "", "", {"y": found["y"]}), given)
    wanted = Kernel(case.source).grad("x,w,s", {"y": weights}, **given)
    for name in "xws":
        tile_cases.assert_near(found[f"{name}_grad"], wanted[f"{name}.grad"], 1e-10, name)
