"""A built module, loaded from its manifest, does what its source does on the interpreter.

tests/unit/test_loading.c has what only a C program can ask, and test_manifests.py the damage.
"""

import functools
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cuda_tools
import hip_tools
import test_gradient_properties as properties
import vulkan_tools
from build_tools import ENERGY, FEATURES, MATMUL, PRELUDE, SQUARE
from harness import ROOT, CommandError, Kernel, command, fails, zeros

RANDOM = np.random.default_rng(10)
TARGETS = {"vulkan": "spirv", "cuda": "ptx:sm_75", "hip": "amdgpu:gfx942"}

each_gpu = pytest.mark.parametrize("device", TARGETS)
on_vulkan = pytest.mark.parametrize("device", ["vulkan"])
on_cuda = pytest.mark.parametrize("device", ["cuda"])


def uniform(*shape, dtype="f4"):
    return RANDOM.uniform(0.5, 1.5, shape).astype(dtype)


class Loaded(Kernel):
    """Runs the manifest at `path`."""

    def __init__(self, path, name, device, flags=(), env=None):
        super().__init__(path, name, device=device, flags=flags, env=env)
        self.file = str(path)


class Pair:
    """A kernel built with `words`, and its source. Both run with `flags`."""

    def __init__(self, folder, device, source, *words, flags=(), target=None, env=None):
        source = PRELUDE + Kernel(source).source.removeprefix("import adjoin as aj\n")
        self.source = Kernel(source, device="interp", flags=flags)
        (folder / "kernel.py").write_text(source)
        # The stand-in for HIP finds a code object's text among the dumps.
        env = ({"ADJOIN_DUMP": folder} if device == "hip" else {}) | (env or {})
        words = ["kernel.py", self.source.name, *words, *set(flags) & {"--unchecked", "--debug"}]
        words += ["--target", target or TARGETS[device], "-o", "module"]
        self.said = command("build", *words, cwd=folder, env=env).stderr
        self.loaded = Loaded(folder / "module.json", self.source.name, device, flags, env)

    def agree(self, verb, /, *leading, **arguments):
        found, wanted = (
            getattr(kernel, verb)(*leading, **arguments) for kernel in (self.loaded, self.source)
        )
        assert found.arrays.keys() == wanted.arrays.keys() and wanted.arrays
        for name, array in wanted.arrays.items():
            assert found[name].dtype == array.dtype
            margin = 2e-4 * np.abs(array).max() if array.dtype.kind == "f" else 0
            assert_allclose(found[name], array, rtol=0, atol=margin, err_msg=name)
        assert found.stdout == wanted.stdout
        return found


@pytest.fixture
def pair(device, tmp_path):
    return lambda *words, **options: Pair(tmp_path, device, *words, **options)


def offered_features():
    return ",".join(["none", *vulkan_tools.driver().offered & FEATURES])


# ---- What a manifest can say

GRID = {
    "x": uniform(33, 36, 2),
    "w": uniform(33, 36),
    "y": zeros(33, 36),
    "pull": [0.5, -2],
    "k": 3,
}

RESCALE = """
    @aj.kernel
    def rescale(x: Row, count: aj.types.NDArray[aj.i32, 0], depth: aj.i32, y: Row, z: Row):
        n = count[None]
        s = 0.0
        for i in range(1, n):
            s += x[i]
        for i in range(n):
            v = s * x[i] * aj.random()
            for _ in range(depth):
                v = v / (1 + 0.01 * v)
            y[i] = v
        while s >= 10:
            s = s / (1 + 0.0005 * s)
        for i in range(n):
            z[i] = s * x[i] + aj.random()
"""
ROWS = {"x": uniform(50), "count": np.array(40, "i4"), "depth": 3, "y": zeros(50), "z": zeros(50)}


@each_gpu
def test_a_loss_over_a_grid_of_vectors(pair):
    pair(ENERGY, "--grad", flags=["--unchecked"]).agree("grad", "x,w", "return", **GRID)


@on_vulkan
def test_a_module_that_has_all_that_the_driver_offers(pair):
    kernels = pair(ENERGY, "--grad", "--features", offered_features())
    kernels.agree("grad", "x", "return", **GRID)


@each_gpu
def test_loaded_bounds_random_keys_and_a_retry_of_a_shared_value_that_changes(pair):
    """The `while` takes about 150 turns, which is more than a stream has room for at first."""
    kernels = pair(RESCALE, "--grad", flags=["--seed", "7"])
    kernels.agree("grad", "x", "y,z", **ROWS)
    assert all(word in kernels.loaded.source for word in ['"load"', '"depth"', '"before_retry"'])


@each_gpu
def test_a_product_of_tiles_and_its_gradient(pair):
    a, b = (RANDOM.integers(-3, 4, shape).astype("f2") for shape in [(20, 35), (35, 18)])
    kernels = pair(MATMUL, "--grad", "--wrt", "a", flags=["--unchecked"])
    assert_array_equal(kernels.agree("grad", "a", "c", a=a, b=b, c=zeros(20, 18))["c"], a @ b)


@each_gpu
def test_narrow_wide_and_formatted_types(pair):
    source = """
        @aj.kernel
        def mix(image: aj.types.formatted("rgb10a2_unorm", aj.f32, ndim=1),
                half: aj.types.NDArray[aj.f16, 1], gain: aj.f16, shift: aj.i8, on: aj.u1,
                big: aj.i64, tags: aj.types.NDArray[aj.i8, 1], sums: aj.types.NDArray[aj.i64, 1],
                y: aj.types.NDArray[aj.f64, 1],
                out: aj.types.formatted("rg8_unorm", aj.f32, ndim=1)):
            for i in range(half.shape[0] if on else 0):
                y[i] = aj.f64(image[i][1]) * aj.f64(half[i]) * aj.f64(gain)
                tags[i] += shift if on else aj.i8(0)
                sums[0] += big
                out[i] = aj.Vector([image[i][1], 1.0])
    """
    given = {"image": np.arange(7, dtype="u4") * 100 << 10, "half": uniform(7, dtype="f2")}
    given |= {"gain": 1.5, "shift": -3, "on": True, "big": 1 << 40, "sums": zeros(1)}
    given |= {"tags": np.arange(7, dtype="i1"), "y": zeros(7), "out": zeros(7, 2)}
    pair(source, "--grad").agree("grad", "image,half", "y", **given)


@each_gpu
def test_prints_warnings_and_faults_have_their_places(pair):
    source = """
        @aj.kernel
        def speak(x: Row, at: aj.i32, big: aj.i32):
            print('"at"\\tis', at, f"and é is {x[0]:.2f},", x[1], big + at)
            x[at] = 1
    """
    kernels, x = pair(source, flags=["--debug"]), np.array([0.25, 2], "f4")
    result = kernels.agree("run", x=x, at=1, big=2**31 - 1)
    assert result.stdout == '"at"\tis 1 and é is 0.25, 2.000000 -2147483648\n'
    warning = kernels.source.run(x=x, at=1, big=2**31 - 1).stderr.splitlines()[0]
    assert "overflow" in warning and result.warnings == warning + "\n"
    with fails("^kernel.py:6:5: error: index -7 is out of bounds for 'x', whose length is 2\n  no"):
        kernels.loaded.run(x=x, at=-7, big=0)


@pytest.mark.parametrize(
    ("device", "count", "words"),
    [
        ("vulkan", 40, []),
        ("vulkan", 40, ["--features", "bufferDeviceAddress,shaderInt64"]),
        ("cuda", 520, []),
        ("hip", 520, []),
    ],
)
def test_arguments_that_spill(pair, count, words):
    source = f"""
        @aj.kernel
        def spread(v: aj.types.vector({count}, aj.f32), y: Row):
            for i in y:
                y[i] = v.sum() * i + v[{count - 1}]
    """
    kernels = pair(source, *words)
    kernels.agree("run", v=list(uniform(count)), y=zeros(5))
    assert '"spill"' in kernels.loaded.source


POWER = """
    @aj.kernel
    def power(n: aj.template(), a: aj.f32, x: aj.types.ndarray(), y: aj.template()):
        for i, j, k in y:
            y[i, j, k] = a * a * x[j, k] ** n
"""
POWER_WORDS = ["n=3", "x=zeros:1x1", "y=zeros:1x2x3", "--grad", "--wrt", "a"]


@each_gpu
def test_templates_open_types_chosen_gradients_and_duals(pair):
    given = {"n": 3, "a": 2, "a.dual": 1, "x": uniform(2, 3), "y": zeros(1, 2, 3)}
    result = pair(POWER, *POWER_WORDS, "a.dual=1").agree("grad", "a", "y", **given)
    assert_allclose(result["a.grad.dual"], 2 * np.sum(given["x"] ** 3), rtol=1e-5)


@on_cuda
def test_a_kernel_that_names_a_gradient(pair):
    source = """
        @aj.kernel
        def descend(x: Row, rate: aj.f32):
            for i in x:
                x[i] -= rate * x.grad[i]
    """
    pair(source).agree("run", x=uniform(9), rate=0.5, **{"x.grad": uniform(9)})


@on_cuda
def test_the_size_of_a_loop_is_the_interpreters_for_any_arithmetic(pair):
    bounds = [
        "range(a // b, a % b + 9)",
        "range(max(a, b), min(a, b) - 2, -2)",
        "range(abs(a ^ b) & 31)",
        "range(aj.select(a < b, -a * b, ~b | 1))",
        "range((a >> 2) + (b << 1))",
        "range(int(a <= 3) + int(a == b) + int(b != 2))",
        "range(aj.i64(a) * aj.u8(b) % 11)",
    ]
    loops = "".join(f"    for _ in {b}:\n        n[{k}] += 1\n" for k, b in enumerate(bounds))
    kernels = pair("@aj.kernel\ndef k(a: int, b: int, n: aj.types.NDArray[aj.i32, 1]):\n" + loops)
    for a, b in [(-17, -7), (-5, 9), (3, 3), (20, -2), (11, 2)]:
        kernels.agree("run", a=a, b=b, n=zeros(len(bounds)))


@pytest.mark.parametrize(
    ("device", "seed"),
    [
        pytest.param(device, seed, marks=[pytest.mark.slow] * (device == "vulkan" and seed != 1))
        for device in TARGETS
        for seed in range(properties.SEEDS[device])
    ],
)
@pytest.mark.parametrize("overwrites", [False, True], ids=["pure", "overwriting"])
def test_a_random_kernel_is_right_or_refused(pair, seed, overwrites):
    case = properties.stable_case(seed, overwrites)
    given = {"x": case.x} | properties.OTHERS
    try:
        kernels = pair(case.source, "--grad", flags=case.flags)
    except CommandError as error:
        assert overwrites and "overwrites; a built gradient has no tape" in str(error)
        kernels = pair(case.source, flags=case.flags)
    else:
        loaded, source = (
            functools.partial(kernel.grad, "x", {"y": case.weights}, **given)
            for kernel in (kernels.loaded, kernels.source)
        )
        if kernels.said:
            assert overwrites
            with fails("may overwrite, and a tape cannot keep it for a built module"):
                loaded()
        else:
            properties.assert_near(loaded()["x.grad"], source()["x.grad"], 1e-3, case)
    found, wanted = kernels.loaded.run(**given), kernels.source.run(**given)
    properties.assert_near(found["y"], wanted["y"], 1e-3, case)


def test_hip_runs_a_code_object_with_no_linker(tmp_path):
    kernels = Pair(tmp_path, "hip", RESCALE, "--grad")
    kernels.agree("grad", "x", "y,z", **ROWS)
    kernels.loaded.flags = []
    kernels.loaded.env |= hip_tools.environment() | {"ADJOIN_LLD": "/absent"}
    kernels.agree("run", **ROWS)
    for chips, lack in ("gfx90a", "gfx942"), ("gfx1100", "gfx942"):
        kernels.loaded.env["ADJOIN_TEST_AMD_GPUS"] = chips
        with fails(f"module.json' needs {lack}, which hip:0 lacks .*{chips}"):
            kernels.loaded.run(**ROWS)


# ---- Stored modules


def stored(folder, path, device):
    path = ROOT / "tests/built" / f"{path}.{'spv' if device == 'vulkan' else 'ptx'}"
    shutil.copy(path, folder)
    manifest = folder / shutil.copy(f"{path}.json", folder)
    return Loaded(manifest, path.stem, device)


@pytest.mark.parametrize("device", ["vulkan", "cuda"])
def test_a_module_of_version_1(device, tmp_path):
    x, steps = uniform(50), np.arange(50, dtype="i4") * 3
    result = stored(tmp_path, "version1/decay", device).grad(
        "x", "return", x=x, steps=steps, gain=2
    )
    assert_allclose(result["return"], np.sum(2 * x / (1 + steps * x)), rtol=1e-4)
    assert_allclose(result["x.grad"], 2 * (1 + steps * x) ** -2, rtol=1e-3)


@pytest.mark.parametrize("device", ["vulkan", "cuda"])
def test_a_module_of_version_2(device, tmp_path):
    a, rows = np.arange(48, dtype="f4").reshape(12, 4), np.array(8, "i4")
    result = stored(tmp_path, "version2/blend", device).run(a=a, b=zeros(12, 4), rows=rows)
    assert_array_equal(result["b"], np.vstack([a[:4] @ a[:4], a[4:8] @ a[4:8], 0 * a[8:]]))
    assert result.stdout == "blended 8 rows of 56.000000\n"
    assert "blend" in result.stderr and "was built without checks" in result.stderr


# ---- Refusals


@on_cuda
def test_arguments_must_be_as_they_were_built_for(pair):
    kernel = pair(POWER, *POWER_WORDS).loaded
    given = {"a": 2, "x": uniform(2, 3), "y": zeros(1, 2, 3)}
    assert_allclose(kernel.run(**given)["y"][0], 4 * given["x"] ** 3, rtol=1e-6)
    for change, reason in [
        ({"n": 4}, "'n' was built as the i64 3, and can be nothing else"),
        ({"n": 3.0}, "'n' was built as the i64 3"),
        ({"n": zeros(1)}, "'n' takes i64|'n' takes an array of 0"),
        ({"x": uniform(6)}, "'x' takes an array of 2 dimensions, but was given one of 1"),
        ({"y": zeros(2, 2, 3)}, "'y' was built with an extent of 1 along axis 0, but was given"),
        ({"y": zeros(1, 2, 4)}, "'y' needs an extent of 3 along axis 2"),
        ({"x.dual": 1}, "'x' has a dual, which .* was not built to compute"),
    ]:
        with fails(reason):
            kernel.run(**given | change)
    with fails("'x' has a gradient, which .*module.json' was not built to compute"):
        kernel.grad("x", "y", **given)


@on_cuda
def test_what_needs_source_or_a_gradient_that_was_not_built_is_refused(pair):
    kernel, given = pair(SQUARE).loaded, {"x": uniform(3), "y": zeros(3)}
    with fails("module.json' was built without a gradient; build it with --grad"):
        kernel.grad("x", "y", **given)
    with fails(r"square\(\) was loaded from .*, and has no source to compile", status=2):
        kernel.explain()
    kernel.name = "cube"
    with fails("module.json' has no kernel 'cube'; it has square", status=2):
        kernel.run(**given)


@on_cuda
def test_a_module_or_a_manifest_in_the_wrong_place_is_named(pair, tmp_path):
    pair(SQUARE)
    with fails("if this is a built module, give its manifest, module.json"):
        command("run", "module", "square", "--device", "interp", cwd=tmp_path)
    with fails("needs a kernel file, and 'module.json' is a manifest", status=2):
        command("build", "module.json", "square", "--target", "spirv", "-o", "again", cwd=tmp_path)


@on_cuda
def test_check_compares_a_built_gradient_with_differences(pair):
    arguments = {"x": uniform(5), "y": zeros(5)}
    result = pair(SQUARE, "--grad").loaded.call("check", ["--wrt", "x", "--loss", "y"], arguments)
    assert "x" in result.stdout


@on_cuda
def test_a_module_opens_its_own_kind_of_device_and_refuses_another(pair):
    kernels = pair(SQUARE)
    kernels.loaded.flags, kernels.loaded.env = [], cuda_tools.environment()
    kernels.agree("run", x=uniform(3), y=zeros(3))
    kernels.loaded.flags = ["--device", "interp"]
    with fails("was built for ptx:sm_75, which runs on cuda, and the device is interp"):
        kernels.loaded.run(x=uniform(3), y=zeros(3))


@pytest.mark.parametrize(
    ("words", "mask", "reason"),
    [
        (
            ["--features", "bufferDeviceAddress,shaderInt64"],
            "shaderInt64",
            "needs the Vulkan feature shaderInt64, which vulkan:. lacks",
        ),
        (
            [],
            "maxComputeWorkGroupInvocations=64",
            "Invocations of at least 128, and vulkan:. has 64",
        ),
        ([], "maxPushConstantsSize=16", "needs maxPushConstantsSize of at least"),
        ([], "maxPerStageDescriptorStorageBuffers=2", "StorageBuffers of at least 3, .* has 2"),
        (
            [],
            "maxStorageBufferRange=1024",
            "'x' is too large .* maxStorageBufferRange is 1024; build",
        ),
        ([], "maxMemoryAllocationSize=4096", "'x' is too large .* maxMemoryAllocationSize is 4096"),
    ],
)
@on_vulkan
def test_a_device_that_lacks_something_is_refused_by_its_name(pair, words, mask, reason):
    with fails(reason):
        pair(SQUARE, *words, env={"ADJOIN_VULKAN_MASK": mask}).loaded.run(
            x=zeros(2000), y=zeros(2000)
        )


@pytest.mark.parametrize(
    "mask",
    [
        "bufferDeviceAddress,maxPerStageDescriptorStorageBuffers=7,maxComputeWorkGroupCount=1",
        "maxStorageBufferRange=8192",
    ],
)
@on_vulkan
def test_a_device_that_has_just_enough(device, tmp_path, mask):
    """The records of all iterations would take 200 KiB."""
    kernel = stored(tmp_path, "version1/decay", device)
    kernel.env = {"ADJOIN_VULKAN_MASK": mask}
    x, steps = uniform(700), np.arange(700, dtype="i4") // 10
    result = kernel.grad("x", "return", x=x, steps=steps, gain=2)
    assert_allclose(result["x.grad"], 2 * (1 + steps * x) ** -2, rtol=1e-3)
