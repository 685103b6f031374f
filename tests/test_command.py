"""The command line: values, flags, diagnostics, and the commands other than `grad`."""

import re

import numpy as np
import pytest

from harness import ROOT, Kernel, command, fails, zeros

SCALE = """
    Array = aj.types.NDArray[aj.f32, 1]
    @aj.kernel
    def scale(x: Array, y: Array, n: aj.i32):
        for i in range(n):
            y[i] = 2.0 * x[i]
"""
X = np.float32([1, 2, 3])


def echo(annotation, **options):
    source = f"""
        @aj.kernel
        def echo(value: {annotation}) -> {annotation}:
            return value
    """
    return Kernel(source, **options)


def test_run_gives_the_arrays_that_the_kernel_writes(device):
    result = Kernel(SCALE, device=device).run(x=X, y=zeros(3), n=2)
    assert list(result.arrays) == ["y"]
    np.testing.assert_array_equal(result["y"], np.float32([2, 4, 0]), strict=True)
    assert result.stdout == ""


# ---- Values


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("i32", "-7", -7),
        ("i64", "-9223372036854775808", -(2**63)),
        ("i64", "9007199254740993", 2**53 + 1),
        ("u64", "18446744073709551615", 2**64 - 1),
        ("u1", "True", True),
        ("u1", "False", False),
        ("f32", "3", 3),
        ("f64", "0.1", 0.1),
        ("f64", "-2.5e-300", -2.5e-300),
        ("f64", "100000000000000000000", 1e20),
        ("f32", "-inf", -np.inf),
        ("f32", "nan", np.nan),
    ],
)
def test_numbers_arrive_exactly(name, text, value):
    np.testing.assert_equal(echo(f"aj.{name}").run(value=text)["return"].item(), value)


@pytest.mark.parametrize(
    ("name", "text"),
    [("i32", "2.5"), ("i32", "2147483648"), ("u8", "-1"), ("u64", "18446744073709551616")],
)
def test_a_number_that_does_not_fit_is_refused_at_its_parameter(name, text):
    with fails(r"kernel.py:3:10: error: .*'value'"):
        echo(f"aj.{name}").run(value=text)


@pytest.mark.parametrize(
    "text", ["", "abc", "1,", "1,,2", "1.5.2", "1e999", "zeros:3x", "zeros:-1"]
)
def test_a_malformed_value_is_wrong_usage(text):
    with fails(re.escape(f"value={text}: "), status=2):
        echo("aj.f32").run(value=text)


def test_vectors_and_matrices_come_from_lists_and_files():
    assert echo("aj.types.vector(3, aj.f32)").run(value="1,2.5,-3")["return"].tolist() == [
        1,
        2.5,
        -3,
    ]
    matrix = echo("aj.types.matrix(2, 2, aj.i32)")
    assert matrix.run(value="1,2,3,4")["return"].tolist() == [[1, 2], [3, 4]]
    assert matrix.run(value=np.array([[1, 2], [3, 4]]))["return"].tolist() == [[1, 2], [3, 4]]
    with fails(r"kernel.py:3:10: error: .*'value'"):
        matrix.run(value="1,2,3")


def test_struct_members_and_tuple_results_have_dotted_names():
    kernel = Kernel("""
        Ball = aj.types.struct(mass=aj.f32, speed=aj.math.vec2)
        @aj.kernel
        def momentum(ball: Ball) -> tuple[aj.math.vec2, aj.i32]:
            return ball.mass * ball.speed, 7
    """)
    result = kernel.run(**{"ball.mass": 2, "ball.speed": [3, 4]})
    assert (result["return.0"].tolist(), result["return.1"]) == ([6, 8], 7)


def test_templates_take_numbers_and_arrays():
    kernel = Kernel("""
        @aj.kernel
        def fill(y: aj.template(), n: aj.template()):
            for k in aj.static(range(n)):
                y[k] = k + 0.5
    """)
    assert kernel.run(y=zeros(3), n=2)["y"].tolist() == [0.5, 1.5, 0]


def test_zeros_of_vectors_include_the_vector_axis():
    kernel = Kernel("""
        @aj.kernel
        def lift(x: aj.types.NDArray[aj.math.vec3, 1]):
            for i in x:
                x[i].z = 1.0
    """)
    assert kernel.run(x=zeros(2, 3))["x"].tolist() == [[0, 0, 1], [0, 0, 1]]
    with fails("as in x=zeros:2x3"):
        kernel.run(x=zeros(2))


def test_zeros_beyond_any_memory_are_refused():
    with fails("too large"):
        Kernel(SCALE).run(x=X, y=zeros(2**62), n=1)


# ---- Diagnostics. The harness also checks that none of them leaves output.


def test_a_syntax_error_shows_its_line_and_a_caret():
    with fails(r"^kernel.py:5:22: error: .*':'") as failure:
        Kernel(SCALE.replace("range(n):", "range(n)")).run(x=X, y=zeros(3), n=3)
    source, caret = failure.stderr.splitlines()[1:3]
    assert source.strip() == "for i in range(n)"
    assert caret.index("^") == len(source)


def test_a_type_error_names_the_place_and_the_cause():
    with fails(r"^kernel.py:6:22: error: 'x' has 1 dimension but is indexed with 2"):
        Kernel(SCALE.replace("x[i]", "x[i, i]")).run(x=X, y=zeros(3), n=3)


def test_a_missing_argument_is_named_at_its_parameter():
    with fails(r"^kernel.py:4:31: error: .*'n'", status=2):
        Kernel(SCALE).run(x=X, y=zeros(3))


def test_an_unknown_argument_is_named():
    with fails(r"^kernel.py:4:\d+: error: .*'m'", status=2):
        Kernel(SCALE).run(x=X, y=zeros(3), n=3, m=3)


def test_a_repeated_argument_is_named():
    with fails(r"error: .*'n'", status=2):
        Kernel(SCALE, flags=["n=1"]).run(x=X, y=zeros(3), n=3)


def test_a_number_for_an_array_is_refused_at_its_parameter():
    with fails(r"^kernel.py:4:11: error: .*'x'.*array"):
        Kernel(SCALE).run(x=1.5, y=zeros(3), n=3)


def test_an_index_out_of_bounds_names_the_place_and_the_index(device):
    with fails(r"kernel.py:6:22: error: .*\b3\b.*out of bounds") as failure:
        Kernel(SCALE, device=device).run(x=X, y=zeros(4), n=4)
    assert "'x'" in failure.stderr


def test_an_unknown_kernel_lists_the_known_ones():
    with fails(r"'scael'(?s:.*)scale", status=2):
        Kernel(SCALE, "scael").run()


def test_a_missing_kernel_file_is_named():
    with fails(r"absent\.py.*No such file"):
        command("run", "absent.py", "scale")


# ---- Flags


def test_assertions_are_checked_unless_unchecked():
    source = """
        @aj.kernel
        def positive(n: aj.i32) -> aj.i32:
            assert n > 0, "n must be positive"
            return n
    """
    with fails(r"kernel.py:4:.*n must be positive"):
        Kernel(source).run(n=-1)
    assert Kernel(source, flags=["--unchecked"]).run(n=-1)["return"] == -1


def test_debug_warns_of_overflow_once():
    source = """
        @aj.kernel
        def square(n: aj.i32) -> aj.i32:
            return n * n
    """
    assert Kernel(source).run(n=2**20).stderr == ""
    assert Kernel(source, flags=["--debug"]).run(n=2**20).stderr.count("warning: ") == 1


def test_a_compile_time_warning_is_shown_once():
    result = Kernel(SCALE.replace("aj.f32", "aj.i32")).run(x=zeros(1), y=zeros(1), n=1)
    assert result.stderr.count("warning: ") == 1


def test_the_seed_decides_the_random_numbers_and_the_thread_count_does_not():
    def draw(*flags):
        source = SCALE.replace("2.0 * x[i]", "aj.random()")
        kernel = Kernel(source, device="cpu", flags=flags)
        return kernel.run(x=X, y=zeros(500), n=500)["y"].tolist()

    assert draw() == draw("--seed", "0", "--threads", "1") == draw("--threads=3")
    assert draw() != draw("--seed", "1")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "no command"),
        ("launch", "unknown command 'launch'.*run, grad, check, explain, build, fuzz, devices"),
        ("run", "needs a file and a kernel's name"),
        ("run k.py", "needs a file and a kernel's name"),
        ("devices cpu", "takes no arguments"),
        ("run k.py k --fast", "unknown option '--fast'"),
        ("run k.py k -x", "unknown option '-x'"),
        ("run k.py k --out", "--out needs a value"),
        ("run k.py k --out --debug", "--out needs a value"),
        ("run k.py k --debug=1", "--debug takes no value"),
        ("run k.py k --wrt x", "'run' has no option --wrt"),
        ("run k.py k --threads two", "--threads takes a 64-bit integer"),
        ("run k.py k --threads -1", "--threads must be at least 0"),
        ("run k.py k --debug --unchecked", "give one of them"),
        ("explain k.py k --wrt x", "--wrt goes with --grad"),
    ],
)
def test_wrong_usage_names_the_cause(words, cause):
    with fails(f"^adjoin: error: .*{cause}", status=2) as failure:
        command(*words.split())
    assert failure.stdout == ""


def test_a_word_without_a_name_is_wrong_usage():
    with fails("expected NAME=VALUE, not 'x.npy'", status=2):
        Kernel(SCALE, flags=["x.npy"]).run()


def test_the_manual_covers_every_flag_in_the_help():
    flags = set(re.findall(r"--\w+", command("--help").stdout))
    assert {"--device", "--wrt", "--after", "--version"} <= flags
    assert flags <= set(re.findall(r"--\w+", (ROOT / "docs/command.md").read_text()))


def test_a_command_has_help_of_its_own():
    text = command("run", "--help").stdout
    assert "--out" in text
    assert "--wrt" not in text


def test_the_version_is_the_projects():
    version = re.search(r'AJ_VERSION "(.*)"', (ROOT / "include/adjoin.h").read_text())[1]
    assert command("--version").stdout == f"adjoin {version}\n"


# ---- Devices


def test_devices_lists_each_kind_and_each_can_be_opened():
    lines = command("devices").stdout.splitlines()
    names = [line.split()[0] for line in lines if "not available" not in line]
    # A machine that tests its own GPU may lack the tools for AMD's, and is then told so.
    assert {name.split(":")[0] for name in names} - {"hip"} == {"interp", "cpu", "vulkan", "cuda"}
    assert lines[-1].startswith("hip:0")
    for name in names:
        assert echo("aj.i32", device=name).run(value=5)["return"] == 5


def test_a_device_that_is_not_there_is_an_error():
    with fails("vulkan:99"):
        echo("aj.i32", device="vulkan:99").run(value=5)
    with fails("abacus", status=2):
        echo("aj.i32", device="abacus").run(value=5)


def test_a_machine_without_a_vulkan_driver_is_told_so():
    env = {"VK_DRIVER_FILES": "/absent.json", "VK_ICD_FILENAMES": "/absent.json"}
    assert re.search(r"vulkan +not available: .*driver", command("devices", env=env).stdout)
    with fails("driver"):
        echo("aj.i32", device="vulkan", env=env).run(value=5)


# ---- explain


def test_explain_needs_no_arguments_and_times_each_stage(device):
    kernel = Kernel(SCALE, device=device)
    assert "compile time" in kernel.explain_text()
    times = kernel.explain()["compile_ms"]
    assert times
    assert all(milliseconds >= 0 for milliseconds in times.values())


def test_explain_grad_has_stages_that_the_forward_kernel_lacks():
    kernel = Kernel(SCALE)
    assert set(kernel.explain("--grad")["compile_ms"]) > set(kernel.explain()["compile_ms"])


def test_explain_refuses_an_unknown_pass():
    with fails("'polish'", status=2):
        Kernel(SCALE).explain_text("--after", "polish")


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [
        ("aj.f64, 1", "1,2,3", np.float64([2, 4, 6])),
        ("aj.math.vec2, 1", "1,2,3,4.5", np.float32([[2, 4], [6, 9]])),
        ("", "1,2", np.int32([2, 4])),
        ("", "1,2.5", np.float32([2, 5])),
    ],
)
def test_a_list_is_an_array_with_one_axis(annotation, text, expected):
    source = f"@aj.kernel\ndef twice(x: aj.types.ndarray({annotation})):\n    for i in x: x[i] *= 2"
    np.testing.assert_array_equal(Kernel(source).run(x=text)["x"], expected, strict=True)


def test_explain_speaks_only_of_lines_of_the_source(device):
    source = """
    @aj.kernel
    def scale(x: aj.types.NDArray[aj.f32, 1], y: aj.types.NDArray[aj.f32, 1], n: int):
        s = x[0] * x[1]
        for i in range(n):
            y[i] = s * x[i]
    """
    kernel = Kernel(source, device=device)
    for flags in ([], ["--grad"]):
        report = kernel.explain(*flags)
        assert all(entry["line"] for entry in report["tasks"] + report["decisions"])
        text = kernel.explain_text(*flags)
        assert "line 0" not in text
        assert " 1 lanes" not in text
        assert ("lanes rows (a vector holds" in text) == (device == "cpu")
