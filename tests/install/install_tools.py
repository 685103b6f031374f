"""What the tests of each way of installing share. `make test-install` runs them."""

import os
import re
import shutil
import subprocess

import pytest

import manual
from harness import ROOT

HEADERS = sorted((ROOT / "include").glob("*.h"))
DECLARATIONS = "".join(header.read_text() for header in HEADERS)
PUBLIC_NAMES = set(re.findall(r"^AJ_API [^(]*\b(\w+)\(", DECLARATIONS, re.M))
VERSION = re.search(r'#define AJ_VERSION "(.*)"', DECLARATIONS)[1]

KERNEL = """\
import adjoin as aj

@aj.kernel
def cube(a: aj.f32) -> aj.f32:
    return a * a * a
"""


def attempt(*words, cwd=None, **variables):
    """Runs a program that nothing leads back to the checkout."""
    dropped = ("PYTHONPATH", "LD_LIBRARY_PATH", "MAKEFLAGS")
    env = {name: value for name, value in os.environ.items() if name not in dropped}
    env |= {name: str(value) for name, value in variables.items()}
    return subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True, check=False)


def run(*words, **options):
    done = attempt(*words, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def exported_names(library):
    listing = run("nm", "-g" if library.suffix == ".a" else "-D", "--defined-only", library)
    return set(re.findall(r"^\w+ \w (\S+)$", listing, re.M))


def needed_libraries(program):
    return set(re.findall(r"NEEDED +(\S+)", run("objdump", "-p", program)))


def check_command(command, folder, device):
    (folder / "cube.py").write_text(KERNEL)
    words = "grad", "cube.py", "cube", "a=2", "--loss", "return", "--wrt", "a", "--device", device
    assert run(command, *words, cwd=folder) == "return = 8.0\na.grad = 12.0\n"
    assert run(command, "--version") == f"adjoin {VERSION}\n"


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def commands_left_to(test, *pages):
    """The lines of the blocks that those pages leave to a pytest item. Each page must have one."""
    lines = []
    for page in pages:
        blocks = manual.blocks_of(page)
        (block,) = (each for each in blocks if str(each.argument).endswith(f"::{test.name}"))
        lines += block.commands
    return lines


def follow(lines, **options):
    """Runs them in one shell. Unlike `-e`, this also stops where the left of an `&&` fails."""
    return run(
        "bash", "-c", "".join(f"{line}\n[ $? = 0 ] || exit 1\n" for line in lines), **options
    )


SUDO = """#!/bin/sh
case "$1 $2" in
"apt install") exec "$@" --simulate ;;
"make install") exec "$@" DESTDIR="$(dirname "$0")" ;;
esac
echo "the stand-in for sudo cannot make this harmless: $*" >&2
exit 1
"""


def path_with_harmless_sudo(folder):
    """A PATH whose `sudo` gains no rights, and changes nothing outside that folder."""
    if not shutil.which("apt"):
        pytest.skip("the README's commands are Debian's")
    (folder / "sudo").write_text(SUDO)
    (folder / "sudo").chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def headers_hidden(folder):
    """CFLAGS under which Khronos's headers do not compile, as on a machine that has none."""
    for name in "vulkan/vulkan.h", "vulkan/vulkan_core.h", "spirv/unified1/spirv.h":
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("#error this header is not installed\n")
    return f"-I{folder}"
