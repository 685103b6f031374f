"""The sdist, the wheel and `pip install git+file://...`, each in a new environment."""

import os
import shlex
import shutil
import sys
import tarfile
import tempfile
import venv
import zipfile

import pytest
from install_tools import (
    PUBLIC_NAMES,
    VERSION,
    attempt,
    check_command,
    commands_left_to,
    exported_names,
    files_in,
    follow,
    headers_hidden,
    path_with_harmless_sudo,
    run,
    snippets,
)

from harness import ROOT

REMEDY = "libvulkan-dev and spirv-headers"

# The prelude's files and each subpackage have their own way of being left behind.
PROGRAM = """
import importlib.metadata, sys
import adjoin.algorithms, adjoin.compat, adjoin.gui, adjoin.tools
assert aj._core.__file__.startswith(sys.prefix)
assert aj.Matrix([[2.0, 0.0], [1.0, 3.0]]).determinant() == 6 and aj.math.clamp(5, 0, 2) == 2
print(importlib.metadata.version("adjoin"))
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree as it is now, with such litter as a checkout gathers."""
    folder = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = "git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"
    for words in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "test"]:
        run(*git, *words)
    for name in "notes.txt", "env/bin/tool", "build/adjoin", "python/adjoin/__pycache__/x.pyc":
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.fixture(scope="module")
def building(tmp_path_factory):
    """Variables under which the builds, each in a folder of its own, compile a file only once."""
    return {
        "CC": "cc",
        "CMAKE_C_COMPILER_LAUNCHER": shutil.which("ccache") or "",
        "CCACHE_DIR": os.environ.get("CCACHE_DIR") or tmp_path_factory.mktemp("ccache"),
        "CCACHE_BASEDIR": tempfile.gettempdir(),
        "SKBUILD_BUILD_DIR": "build/wheel",
    }


def new_environment(folder):
    venv.create(folder / "env", symlinks=True)
    return folder / "env/bin"


def pip_install(programs, *requirement):
    pip = sys.executable, "-m", "pip", "--python", programs / "python"
    return *pip, "install", "--quiet", "--no-compile", *requirement


@pytest.fixture(scope="module")
def sdist(source):
    run(sys.executable, "-m", "build", "--no-isolation", "--sdist", source)
    return source / f"dist/adjoin-{VERSION}.tar.gz"


@pytest.fixture(scope="module")
def wheel(source, building):
    run(sys.executable, "-m", "build", "--no-isolation", "--wheel", source, **building)
    (path,) = source.glob("dist/*.whl")
    return path


def check_environment(programs, folder, device):
    (folder / "program.py").write_text(snippets("README.md", "python")[0] + PROGRAM)
    printed = run(programs / "python", "program.py", cwd=folder, ADJOIN_DEVICE=device)
    assert printed == f"[480. 224. 336.]\n{VERSION}\n"
    check_command(programs / "adjoin", folder, device)


def tracked(source, *paths):
    return set(run("git", "ls-files", *paths, cwd=source).splitlines())


def test_the_sdist_has_what_a_build_reads_and_the_manual(source, sdist):
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    tops = "CMakeLists.txt README.md pyproject.toml cli cmake docs fuzz include python src"
    assert names == tracked(source, *tops.split()) | {"PKG-INFO"}


def test_the_wheel_is_small_typed_and_has_the_library_once(source, wheel):
    assert wheel.name.startswith(f"adjoin-{VERSION}-cp311-abi3-linux_")
    assert wheel.stat().st_size < 3e6
    with zipfile.ZipFile(wheel) as archive:
        sizes = {each.filename: each.file_size for each in archive.infolist() if not each.is_dir()}
    built = "_core.abi3.so libadjoin_private.so bin/adjoin prelude/math.py prelude/matrix.py"
    assert {name for name in sizes if ".dist-info/" not in name} == {
        *tracked(source / "python", "adjoin"),
        *(f"adjoin/{name}" for name in built.split()),
        "_adjoin_command.py",
        f"adjoin-{VERSION}.data/data/share/man/man1/adjoin.1",
    }
    assert {"adjoin/py.typed", "adjoin/_core.pyi"} <= sizes.keys()
    library = sizes.pop("adjoin/libadjoin_private.so")
    assert max(sizes.values()) < library / 4


def test_the_wheel_installs_runs_and_uninstalls(wheel, tmp_path):
    programs = new_environment(tmp_path)
    run(*pip_install(programs, wheel))
    check_environment(programs, tmp_path, "cpu")
    assert attempt(programs / "adjoin", "frobnicate").returncode == 2
    assert "2 programs" in run(programs / "adjoin", "fuzz", "--count", "2", cwd=tmp_path)
    run(sys.executable, "-m", "pip", "--python", programs / "python", "uninstall", "-y", "adjoin")
    assert [name for name in files_in(programs.parent) if "adjoin" in name] == []


def test_the_readmes_commands_install_what_an_example_needs(source, building, request, tmp_path):
    lines = commands_left_to(request.node, "README.md", "examples/README.md")
    path = path_with_harmless_sudo(tmp_path)
    follow(lines, cwd=source, PATH=path, PIP_COMPILE=0, **building)
    assert (source / "run.png").read_bytes().startswith(b"\x89PNG")
    check_environment(source / ".venv/bin", tmp_path, "cpu")


def test_a_git_address_installs_with_vulkan(source, building, tmp_path):
    programs = new_environment(tmp_path)
    run(*pip_install(programs, f"git+file://{source}"), **building)
    check_environment(programs, tmp_path, "vulkan")


def test_an_editable_install_finds_what_was_built(source, building, tmp_path):
    programs = new_environment(tmp_path)
    run(*pip_install(programs, "--editable", source), **building)
    check_environment(programs, tmp_path, "interp")


@pytest.fixture(scope="module")
def bare(sdist, building, tmp_path_factory):
    """The sdist, installed on a terminal with a C compiler but no CMake, make or Khronos header."""
    folder = tmp_path_factory.mktemp("bare")
    (folder / "path").mkdir()
    for name in "cc", "as", "ld", "ar", "ranlib", "objcopy", "strip", "sh", "uname", "script":
        (folder / "path" / name).symlink_to(shutil.which(name))
    variables = {"PATH": folder / "path", "CFLAGS": headers_hidden(folder / "include")}
    programs = new_environment(folder)
    command = shlex.join(map(os.fspath, pip_install(programs, sdist)))
    shown = run("script", "-qec", command, "/dev/null", SHELL="/bin/sh", **building, **variables)
    return programs, shown


def test_the_sdist_installs_with_only_a_compiler(bare, tmp_path):
    check_environment(bare[0], tmp_path, "cpu")


def test_even_a_quiet_pip_shows_what_was_left_out(bare):
    assert "leaves out the vulkan device and the spirv target" in bare[1]
    assert REMEDY in bare[1]


def test_without_vulkan_each_use_of_it_names_what_to_install(bare, tmp_path):
    command, python = bare[0] / "adjoin", bare[0] / "python"
    (line,) = [each for each in run(command, "devices").splitlines() if each.startswith("vulkan")]
    assert "not available" in line
    assert REMEDY in line
    check_command(command, tmp_path, "interp")
    for words in [
        (command, "run", "cube.py", "cube", "a=1", "--device", "vulkan:0"),
        (command, "build", "cube.py", "cube", "--target", "spirv", "-o", "cube.spv"),
        (python, "-c", "import adjoin as aj; aj.init(aj.vulkan, enable_fallback=False)"),
    ]:
        done = attempt(*words, cwd=tmp_path)
        assert (done.returncode, REMEDY in done.stderr) == (1, True), done.stderr
    assert not list(tmp_path.glob("cube.spv*"))
    run(command, "build", "cube.py", "cube", "--target", "ptx", "-o", "cube.ptx", cwd=tmp_path)


def test_without_vulkan_the_library_has_every_public_function(bare):
    (library,) = bare[0].parent.glob("lib/*/site-packages/adjoin/libadjoin_private.so")
    assert exported_names(library) == PUBLIC_NAMES | {"adjoin_fuzz"}
