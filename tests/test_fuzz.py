"""`adjoin fuzz`: a seeded run on each device, the cases that it has found, and its own workings."""

import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import amdgpu_tools
import vulkan_tools
from harness import COMMAND, ROOT, command, execute, fails

sys.path.insert(0, str(ROOT / "scripts"))

from plant_faults import FAULTS, Fault, build_with, faulty_source

CASES = sorted((ROOT / "tests/findings").glob("*.py"))
PROGRAMS = {"interp": 400, "cpu": 80, "vulkan": 24, "cuda": 60, "hip": 10}


def fuzz(folder, *words, program=COMMAND):
    return execute([program, "fuzz", *words], cwd=folder)


def counts(report, heading):
    section = report.partition(f"\n{heading}")[2].partition("\n\n")[0]
    return {name: int(count) for count, name in re.findall(r"^ +(\d+)  (.*)", section, re.M)}


def assert_no_finding(result, programs):
    assert result.status == 0, result.stdout + result.stderr
    assert re.search(rf"^{programs} programs?\b.*: 0 findings\.$", result.stdout, re.M)


# ---- Seeded runs


def compare_random_programs(device, tmp_path):
    result = fuzz(tmp_path, "--device", device, "--count", PROGRAMS[device])
    assert_no_finding(result, PROGRAMS[device])
    sides = counts(result.stdout, "Sides that ran")
    assert sides[f"{device} (all)"] >= PROGRAMS[device] * 0.8
    # A refusal is no finding, so only this would notice a compiler that refused most gradients.
    for side in f"{device} reverse", "interp forward", "interp save-everything":
        assert sides[side] >= PROGRAMS[device] // 5
    compared, unknown = map(
        int, re.search(r"(\d+) values .* for (\d+) more", result.stdout).groups()
    )
    assert compared > 4 * unknown
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("device", ["interp", "cpu", "vulkan", "cuda"])
def test_random_programs_show_no_difference(device, tmp_path):
    compare_random_programs(device, tmp_path)


def test_an_interrupted_run_ends_with_its_summary(tmp_path):
    words = [COMMAND, "fuzz", "--device", "interp", "--count", "1000000000"]
    with subprocess.Popen(
        words, cwd=tmp_path, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        status = Path(f"/proc/{run.pid}/status")
        while not int(re.search(r"SigCgt:\s*(\w+)", status.read_text())[1], 16) & 2:
            time.sleep(0.01)
        os.killpg(run.pid, signal.SIGINT)
        assert re.search(r"^[1-9]\d* programs?, .*: 0 findings\.$", run.stdout.read(), re.M)
    assert run.returncode == 0


def test_hip_shows_no_difference_either(tmp_path):
    compare_random_programs("hip", tmp_path)


@pytest.mark.skipif(amdgpu_tools.llvm_version() < 20, reason="needs a GlobalISel newer than 19's")
def test_the_two_selectors_choose_the_same_kinds_of_instruction(tmp_path):
    result = fuzz(tmp_path, "--target", "amdgpu:gfx1100", "--count", 12)
    assert_no_finding(result, 12)
    assert counts(result.stdout, "Paths")["selectors agree on a format load"]


def test_a_seed_gives_the_same_run_and_a_longer_one_reaches_more_pairs(tmp_path):
    def missed(count):
        report = fuzz(tmp_path, "--device", "interp", "--seed", 7, "--count", count).stdout
        section = report.partition("never reached:")[2].partition("\n\n")[0]
        return report, {
            (op, t) for op, ts in re.findall(r"(\w+): (.*)", section) for t in ts.split()
        }

    (report, few), (again, _), (_, many) = missed(3), missed(3), missed(30)
    assert report == again
    assert many < few
    assert ("atomic_cas", "bf16") in few
    assert ("sin", "i8") not in few


# ---- Cases


def flags_of(case):
    return re.search(r"^# Found with (.*)\.$", case.read_text(), re.M)[1].split()


# The device is in the name, so that the matrix of drivers runs the case on each of its kind.
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.stem}-{flags_of(case)[-1]}")
def test_a_case_that_once_failed_agrees(case, tmp_path):
    assert_no_finding(fuzz(tmp_path, case, *flags_of(case)), 1)


def test_the_oldest_llvm_divides_by_a_vector_with_a_zero_in_it(tmp_path):
    case = ROOT / "tests/findings/remainder_by_a_range_through_zero.py"
    for operator in "%", "//":
        (tmp_path / "case.py").write_text(case.read_text().replace("% aj", f"{operator} aj"))
        words = [COMMAND, "fuzz", "case.py"]
        result = execute(words, {"ADJOIN_LLVM": "libLLVM-15.so.1"}, cwd=tmp_path)
        assert_no_finding(result, 1)
        assert "cpu (all)" in result.stdout


def test_the_systems_lavapipe_swaps_a_double(tmp_path):
    case = ROOT / "tests/findings/swap_that_expects_a_converted_integer.py"
    words = [COMMAND, "fuzz", case, "--device", "vulkan"]
    assert_no_finding(execute(words, vulkan_tools.system_lavapipe(), cwd=tmp_path), 1)


def test_the_manuals_case_runs_on_every_side_however_it_was_saved(tmp_path):
    source = re.search(r"```python\n(.*?)```", (ROOT / "docs/fuzzing.md").read_text(), re.S)[1]
    source = source.replace("# checks\n", "")
    (tmp_path / "é case.py").write_text(source, encoding="utf-8-sig", newline="\r\n")
    result = fuzz(tmp_path, "é case.py", "--device", "interp")
    assert_no_finding(result, 1)
    modes = {"interp reverse", "interp save-everything", "interp forward", "interp (all)"}
    assert modes <= counts(result.stdout, "Sides that ran").keys()


def write_case(folder, body, header="# block m f32 8 counting 0 derivative"):
    source = textwrap.dedent(f"""\
        {header}
        # view x m offset 0 shape 8 strides 1
        import adjoin as aj
        @aj.kernel
        def case(x: aj.types.ndarray(aj.f32, 1)):
            for i in x:
                {body}
        """)
    (folder / "case.py").write_text(source)
    return "case.py"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("x[0] = i", "case.py:7:9: error: iterations race for this cell"),
        ("x[i] = x[(i + 1) % 8]", "iterations race"),
        ("x[1] += x[1]", "iterations race"),
        ("aj.atomic_max(x[0], 1.0); aj.atomic_add(x[0], 1.0)", "iterations race"),
        ("x[1 + i % 7] += aj.atomic_add(x[0], 1.0)", "iterations race"),
        ("x[i + 1] = 0", "out of bounds"),
        ("while x[i] > 0: pass", "runs for too long"),
        ("x[i] = 1 if aj.sin(x[i]) ** 2 + aj.cos(x[i]) ** 2 < 1 else 0", "how a device rounds"),
    ],
)
def test_the_reference_rejects_a_case_with_no_one_result(body, reason, tmp_path):
    result = fuzz(tmp_path, write_case(tmp_path, body), "--device", "interp")
    assert result.status == 1
    assert "reference rejects the program" in result.stdout
    assert reason in result.stdout


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ("# block m f31 8 zeros 0", "expected a block's name and type"),
        ("# block m f32 7 zeros 0", "expected a view that lies inside its block"),
        ("# block m i32 8 zeros 0", "expected a view of the parameter's type and rank"),
        ("# block m f32 8 sweet 0", "expected zeros, counting"),
        ("# block m f32 many", "expected a number of i64"),
        ("", "expected the name of an earlier block"),
    ],
)
def test_malformed_arguments_are_named(header, reason, tmp_path):
    result = fuzz(tmp_path, write_case(tmp_path, "x[i] = 1", header), "--device", "interp")
    assert result.status == 1
    assert re.search(rf"case.py:[12]:1: error: {reason}", result.stdout)


@pytest.mark.parametrize(
    ("words", "reason", "status"),
    [
        (["--device", "cuda"], "libcuda|ADJOIN_CUDA", 1),
        (["--device", "abacus"], "abacus", 2),
        (["--target", "spirv"], "takes amdgpu:", 2),
        (["--target", "amdgpu:gfx1"], "gfx1", 2),
        (["--count", "0"], "at least 1", 2),
        (["case.py", "--seed", "1"], "not for files", 2),
        (["absent.py"], "absent.py", 1),
    ],
    ids=range(7),
)
def test_wrong_usage_is_an_error_and_no_finding(words, reason, status, tmp_path):
    with fails(reason, status):
        command("fuzz", *words, cwd=tmp_path, env={"ADJOIN_CUDA": "/no/driver"})
    assert not list(tmp_path.iterdir())


# ---- Planted faults


@pytest.mark.parametrize("fault", FAULTS, ids=range(len(FAULTS)))
def test_each_fault_still_has_a_place_to_be_planted(fault):
    assert fault.wrong in faulty_source(fault)


@pytest.mark.slow
def test_every_planted_fault_is_found():
    script = ROOT / "scripts/plant_faults.py"
    variables = os.environ | vulkan_tools.environment()
    # Its output quotes the validation layer, which would fail this test if it were shown.
    words = [sys.executable, script, "--seeds", "1"]
    done = subprocess.run(words, env=variables, check=False, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """A command whose interpreter does as FAULT says when it meets a negation."""
    place = "            Bits bits[3] = {0};\n"
    planted = """
        extern char *getenv(const char *);
        const char *fault = instruction->op == OP_NEG ? getenv("FAULT") : "";
        if (!strcmp(fault, "crash"))
            __builtin_trap();
        while (!strcmp(fault, "hang"))
            continue;
        if (!strcmp(fault, "differ")) {
            values[value] = values[operands.items[0]];
            continue;
        }
    """
    fault = Fault("", (), "src/device/interp/interpret.c", place, planted + place)
    return build_with(fault, COMMAND.parent, tmp_path_factory.mktemp("faulty"))


def test_a_difference_is_shrunk_into_a_folder_that_reproduces_it(faulty, tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT", "differ")
    result = fuzz(tmp_path, "--device", "interp", "--count", 12, "--out", "a b", program=faulty)
    assert result.status == 1
    seed = re.search(
        r"of seed (\d+): interp.* differs: m\d+\S* is .*, and should be", result.stdout
    )[1]
    folder = tmp_path / "a b" / seed
    body = (folder / "case.py").read_text().partition("):\n")[2]
    assert len(body.splitlines()) <= 5 < len((folder / "original.py").read_text().splitlines())

    cell, got, wanted = re.search(
        r"(\S+) is (\S+), and should be (.*)", (folder / "finding.txt").read_text()
    ).groups()
    side = (folder / "finding.txt").read_text().partition(" differs")[0].replace(" ", "-")
    assert f"{cell} = {got}\n" in (folder / f"{side}.txt").read_text()
    assert f"{cell} = {wanted}\n" in (folder / "reference.txt").read_text()

    for program, status in [(faulty, 1), (COMMAND, 0)]:
        path = {"PATH": f"{program.parent}:{os.environ['PATH']}"}
        assert execute(["sh", folder / "command.sh"], env=path).status == status


@pytest.mark.parametrize(
    ("fault", "words"),
    [("crash", "crashes: Illegal instruction"), ("hang", "hangs: it had not ended after 1 s")],
)
def test_a_crash_or_a_hang_is_a_finding_and_the_run_goes_on(
    fault, words, faulty, tmp_path, monkeypatch
):
    monkeypatch.setenv("FAULT", fault)
    write_case(tmp_path, "x[i] = -x[i]", "# block m f32 8 counting 0")
    (tmp_path / "case.py").rename(tmp_path / "bad.py")
    good = write_case(tmp_path, "x[i] = 2", "# block m f32 8 counting 0")
    result = fuzz(tmp_path, "bad.py", good, "--device", "interp", "--patience", 1, program=faulty)
    assert result.status == 1
    assert f"bad.py: interp {words}" in result.stdout
    assert counts(result.stdout, "Sides that ran") == {"interp (all)": 1}
    assert result.stdout.endswith("2 programs on interp: 1 finding.\n")


def test_a_crash_is_shrunk_too(faulty, tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT", "crash")
    result = fuzz(tmp_path, "--device", "interp", "--count", 12, program=faulty)
    seed = re.search(r"of seed (\d+): interp.* crashes", result.stdout)[1]
    body = (tmp_path / "findings" / seed / "case.py").read_text().partition("):\n")[2]
    assert len(body.splitlines()) <= 5
    assert "\n12 programs" in result.stdout
