"""The disk cache, through the command: when it hits, and what may happen to its folder."""

import concurrent.futures
import hashlib
import os
import re
import resource
import shutil
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest

from cpu_tools import LANES
from harness import COMMAND, Kernel, execute, zeros
from test_cpu import LIBRARIES

SOURCE = """
    SCALE = 3.0

    @aj.kernel
    def scale(x: aj.types.NDArray[aj.f32, 1], y: aj.types.NDArray[aj.f32, 1]):
        for i in x:
            y[i] = SCALE * x[i] * x[i]
"""
X = np.arange(5, dtype="f4")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "made" / "cache"


def cached(folder, source=SOURCE, **variables):
    return Kernel(source, device="cpu", env={"ADJOIN_CACHE": folder} | variables)


def outcome(kernel, *flags):
    return kernel.explain(*flags)["cache"]["result"]


def check_run(kernel, scale=3):
    result = kernel.run(x=X, y=zeros(5))
    np.testing.assert_array_equal(result["y"], scale * X * X)
    return result


def code_entry(folder):
    """Of a folder with one kernel. Its other entry, which names libLLVM, is shorter."""
    return max(folder.iterdir(), key=lambda path: path.stat().st_size)


def test_a_second_process_hits_and_never_opens_llvm(folder):
    kernel = cached(folder, LD_DEBUG="files")
    assert "libLLVM" in check_run(kernel).stderr
    assert "libLLVM" not in check_run(kernel).stderr
    for opens in (True, False):
        result = kernel.grad("x", "y", x=X, y=zeros(5))
        np.testing.assert_array_equal(result["x.grad"], 6 * X)
        assert ("libLLVM" in result.stderr) == opens


def test_the_report_says_hit_or_miss_and_why_with_the_same_decisions(folder):
    cold, warm = cached(folder).explain(), cached(folder).explain()
    assert cold["cache"]["result"] == "miss"
    assert "no entry" in cold["cache"]["reason"]
    assert warm["cache"] == {"result": "hit", "reason": None}
    assert "llvm codegen" in cold["compile_ms"].keys() - warm["compile_ms"].keys()
    assert warm["decisions"] == cold["decisions"]
    assert re.search(r"LLVM \d+\).*\ndisk cache\n  hit\n", cached(folder).explain_text(), re.S)
    assert outcome(cached("off")) == "off"


def test_whatever_changes_the_code_misses(folder):
    check_run(cached(folder))
    check_run(cached(folder, SOURCE.replace("3.0", "4.0")), scale=4)
    assert outcome(cached(folder, "\n\n" + SOURCE.replace("SCALE", "FACTOR"))) == "hit"
    for flag in ("--grad", "--unchecked"):
        assert outcome(cached(folder), flag) == "miss"
    if len(LANES) > 1:
        assert outcome(cached(folder, ADJOIN_CPU="sse")) == "miss"


def test_each_llvm_has_its_own_entries(folder):
    for expected in ("miss", "hit"):
        for library in LIBRARIES:
            assert outcome(cached(folder, ADJOIN_LLVM=library)) == expected


def test_an_llvm_that_was_replaced_or_removed_is_noticed(folder, tmp_path):
    library = tmp_path / "libLLVM.so"
    linking = ["-Wl,--no-as-needed", f"-Wl,-rpath,{Path(LIBRARIES[0]).parent}", LIBRARIES[0]]
    subprocess.run(["cc", "-shared", "-o", library, *linking], check=True)
    kernel = cached(folder, ADJOIN_LLVM=library)
    assert [outcome(kernel), outcome(kernel)] == ["miss", "hit"]
    os.utime(library, (1000, 1000))
    assert [outcome(kernel), outcome(kernel)] == ["miss", "hit"]
    library.unlink()
    assert "the interpreter" in check_run(kernel).stderr


def test_another_build_reads_none_of_the_entries(folder, tmp_path):
    header = (COMMAND.parent / "generated/device/source_hash.h").read_bytes()
    (build,) = re.findall(rb"[0-9a-f]{64}", header)
    other = Path(shutil.copy(COMMAND, tmp_path))
    other.write_bytes(COMMAND.read_bytes().replace(build, build[::-1]))
    (tmp_path / "k.py").write_text(
        "import adjoin as aj\n@aj.kernel\ndef f() -> aj.i32:\n    return 1\n"
    )
    for program, expected in [(COMMAND, "miss"), (COMMAND, "hit"), (other, "miss")]:
        words = [program, "explain", tmp_path / "k.py", "f"]
        assert f"disk cache\n  {expected}" in execute(words, {"ADJOIN_CACHE": folder}).stdout


def test_a_warning_of_the_compiler_appears_on_a_hit_too(folder):
    source = SOURCE.replace("y[i] = SCALE * x[i] * x[i]", "k = 0; k = x[i]; y[i] = k")
    cold, warm = (cached(folder, source).run(x=X, y=zeros(5)).stderr for _ in range(2))
    assert outcome(cached(folder, source)) == "hit"
    assert "warning" in cold
    assert warm.partition("warning")[2] == cold.partition("warning")[2]


def flip_a_bit(path):
    contents = bytearray(path.read_bytes())
    contents[-9] ^= 1
    path.write_bytes(contents)


def put_another_entry(path):
    other = path.parent.parent / "other"
    outcome(cached(other, SOURCE.replace("3.0", "5.0")))
    code_entry(other).replace(path)


def make_a_pipe(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    ("harm", "reason"),
    [
        (flip_a_bit, "damaged"),
        (lambda path: os.truncate(path, 0), "damaged"),
        (lambda path: os.truncate(path, 100), "damaged"),
        (lambda path: os.truncate(path, 1 << 36), "damaged"),
        (put_another_entry, "damaged"),
        (lambda path: path.chmod(0o666), "only this user"),
        (make_a_pipe, "only this user"),
    ],
    ids=["flipped", "empty", "short", "huge", "foreign", "writable", "pipe"],
)
def test_a_bad_entry_is_rebuilt(folder, harm, reason):
    kernel = cached(folder)
    outcome(kernel)
    harm(code_entry(folder))
    assert reason in kernel.explain()["cache"]["reason"]
    assert outcome(kernel) == "hit"
    assert check_run(kernel).stderr == ""


def test_a_folder_that_cannot_be_made_costs_one_warning(tmp_path):
    (tmp_path / "file").touch()
    result = cached(tmp_path / "file/cache").grad("x", "y", x=X, y=zeros(5))
    np.testing.assert_array_equal(result["x.grad"], 6 * X)
    (warning,) = result.stderr.splitlines()
    assert "cannot be kept" in warning
    assert "file/cache': Not a directory" in warning


def test_a_folder_with_no_room_costs_one_warning_and_leaves_nothing(folder, tmp_path):
    (tmp_path / "k.py").write_text(
        "import adjoin as aj\n@aj.kernel\ndef f() -> aj.i32:\n    return 42\n"
    )
    result = execute(
        [COMMAND, "run", tmp_path / "k.py", "f"],
        {"ADJOIN_CACHE": folder},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)),
    )
    assert "42" in result.stdout
    assert len(result.stderr.splitlines()) == 1
    assert not list(folder.iterdir())


@pytest.mark.parametrize(("caches", "place"), [("{}/xdg", "xdg"), ("relative", ".cache")])
def test_the_default_folder_is_the_users_own(tmp_path, caches, place):
    check_run(cached("", HOME=tmp_path, XDG_CACHE_HOME=caches.format(tmp_path)))
    folder = tmp_path / place / "adjoin"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}


def test_processes_that_race_all_succeed_and_leave_one_entry(folder):
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: check_run(cached(folder)), range(6)))
    assert {result.stderr for result in results} == {""}
    assert [path.suffix for path in folder.iterdir()] == [".adjoin"] * 2


KILL_BEFORE_RENAME = """
    #include <signal.h>
    int rename(const char *from, const char *to) { return raise(SIGKILL); }
"""


def test_a_killed_writer_leaves_a_draft_that_is_ignored_and_later_swept(folder, tmp_path):
    killer = tmp_path / "killer.so"
    build = ["cc", "-shared", "-fPIC", "-o", killer, "-x", "c", "-"]
    subprocess.run(build, input=KILL_BEFORE_RENAME, text=True, check=True)
    with pytest.raises(AssertionError, match="exit status -9"):
        cached(folder, LD_PRELOAD=killer).explain()
    (draft,) = folder.iterdir()
    assert check_run(cached(folder)).stderr == ""
    assert draft.exists()
    os.utime(draft, (1000, 1000))
    assert outcome(cached(folder), "--grad") == "miss"
    assert not draft.exists()


@pytest.mark.parametrize("contents", [b"", bytes(7), b"\xff" * 64])
def test_an_entry_with_a_right_checksum_and_no_functions_is_a_miss(folder, contents):
    check_run(kernel := cached(folder))
    entry = code_entry(folder)
    parts = (bytes.fromhex(entry.stem), contents)
    summed = b"".join(len(part).to_bytes(8, "little") + part for part in parts)
    entry.write_bytes(hashlib.blake2b(summed, digest_size=32).digest() + contents)
    assert kernel.explain()["cache"] == {"result": "miss", "reason": "the entry was damaged"}
    check_run(kernel)
