"""`make install`, and programs outside the checkout that use what it gives."""

import re

import pytest
from install_tools import (
    HEADERS,
    PUBLIC_NAMES,
    VERSION,
    attempt,
    check_command,
    commands_left_to,
    exported_names,
    files_in,
    follow,
    headers_hidden,
    needed_libraries,
    path_with_harmless_sudo,
    run,
    snippets,
)

import manual
import vulkan_tools
from harness import ROOT

STRICT = "-pedantic", "-Wall", "-Wextra", "-Werror"
SYSTEM = {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0"}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It is staged and then moved, so a file that named its first place would fail."""
    folder = tmp_path_factory.mktemp("installed")
    run("make", "-C", ROOT, "install", "INSTALL=:", f"DESTDIR={folder}/stage", "PREFIX=/opt/first")
    return (folder / "stage/opt/first").rename(folder / "moved")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libadjoin.a")).parent


@pytest.fixture
def project(tmp_path):
    (tmp_path / "cube.c").write_text(snippets("docs/c-api.md", "c")[0])
    return tmp_path


def test_these_files_are_installed_and_no_others(prefix, libraries):
    lib = libraries.relative_to(prefix)
    package = "config", "config-version", "targets", "targets-release"
    assert files_in(prefix) == {
        "bin/adjoin",
        *(f"include/{header.name}" for header in HEADERS),
        *(f"{lib}/libadjoin.{ending}" for ending in ("a", "so", "so.0", f"so.{VERSION}")),
        f"{lib}/pkgconfig/adjoin.pc",
        *(f"{lib}/cmake/adjoin/adjoin-{name}.cmake" for name in package),
        "share/man/man1/adjoin.1",
    }
    assert not [name for name in files_in(prefix) if bytes(ROOT) in (prefix / name).read_bytes()]


def test_the_command_runs(prefix, tmp_path):
    check_command(prefix / "bin/adjoin", tmp_path, "cpu")
    assert f'"Adjoin {VERSION}"' in (prefix / "share/man/man1/adjoin.1").read_text()


@pytest.mark.parametrize("name", ["libadjoin.a", "libadjoin.so"])
def test_a_library_exports_only_the_public_names(libraries, name):
    assert exported_names(libraries / name) == PUBLIC_NAMES
    assert all(each.startswith("aj_") for each in PUBLIC_NAMES)


def test_the_shared_library_needs_only_the_c_library(libraries):
    needed = needed_libraries(libraries / "libadjoin.so")
    assert {name for name in needed if not name.startswith("ld-linux")} <= SYSTEM


@pytest.mark.parametrize("header", HEADERS, ids=lambda header: header.name)
@pytest.mark.parametrize("standard", ["c11", "c17", "c++11", "c++17", "c++20"])
def test_a_header_compiles_alone_and_strictly(prefix, header, standard):
    compiler = ("c++", "-xc++") if "++" in standard else ("cc", "-xc")
    include = f"-I{prefix}/include", "-include", header.name
    run(*compiler, f"-std={standard}", *STRICT, *include, "-fsyntax-only", "/dev/null")


def test_the_manuals_pkg_config_commands_link_each_library(libraries, project):
    block = next(each for each in snippets("docs/install.md", "sh") if "pkg-config" in each)
    shared, static = block.splitlines()
    variables = {"cwd": project, "PKG_CONFIG_PATH": libraries / "pkgconfig"}
    assert run("pkg-config", "--modversion", "adjoin", **variables) == f"{VERSION}\n"

    run("sh", "-c", shared, **variables)
    assert "libadjoin.so.0" in needed_libraries(project / "cube")
    assert run(project / "cube", LD_LIBRARY_PATH=libraries) == "3 12 27\n"

    run("sh", "-c", static, **variables)
    assert "libadjoin.so.0" not in needed_libraries(project / "cube")
    assert run(project / "cube") == "3 12 27\n"


def test_the_manuals_cmake_project_links_each_library(prefix, project):
    (project / "CMakeLists.txt").write_text(
        snippets("docs/install.md", "cmake")[0]
        + "add_executable(alone cube.c)\n"
        + "target_link_libraries(alone PRIVATE adjoin::static)\n"
        + "add_custom_target(version ALL COMMAND adjoin::command --version)\n"
    )
    run("cmake", "-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert f"adjoin {VERSION}\n" in run("cmake", "--build", project / "build")
    for name, is_shared in ("cube", True), ("alone", False):
        assert ("libadjoin.so.0" in needed_libraries(project / "build" / name)) == is_shared
        assert run(project / "build" / name) == "3 12 27\n"


CPP_PROGRAM = """
#include <adjoin.h>
#include <cstdio>

int main() {
    aj_context *context = aj_context_create();
    aj_array *x = nullptr;
    const int64_t shape[] = {2};
    float values[2] = {};
    if (aj_open_device(context, "interp") || aj_array_create(context, AJ_F32, 1, shape, &x) ||
        aj_array_fill(x, 1.5) || aj_array_read(x, values, sizeof values))
        return 1;
    std::printf("%g\\n", values[0] + values[1]);
    aj_context_destroy(context);
}
"""

CPP_PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(sum CXX)
find_package(adjoin 999 QUIET)
if(adjoin_FOUND)
  message(FATAL_ERROR "this release passes for a later one")
endif()
find_package(adjoin REQUIRED)
add_executable(sum sum.cpp)
target_link_libraries(sum PRIVATE adjoin::static)
"""


def test_a_project_that_has_only_cpp_links_it(prefix, tmp_path):
    (tmp_path / "sum.cpp").write_text(CPP_PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(CPP_PROJECT)
    flags = " ".join(STRICT)
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path, CXXFLAGS=flags)
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build/sum") == "3\n"


def test_vulkan_is_required_left_out_or_found_as_asked(tmp_path):
    hidden = headers_hidden(tmp_path / "include")

    def configure(choice, flags):
        words = f"-DADJOIN_VULKAN={choice}", f"-DCMAKE_C_FLAGS={flags}"
        no_python = "-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON"
        done = attempt("cmake", "-S", ROOT, "-B", tmp_path, no_python, *words)
        has_vulkan = None
        if done.returncode == 0:
            has_vulkan = "device/vulkan/" in (tmp_path / "compile_commands.json").read_text()
        return has_vulkan, re.sub(r"\s+", " ", done.stdout + done.stderr)

    for choice, flags, expected, said in [
        ("ON", hidden, None, "install libvulkan-dev and spirv-headers"),
        ("AUTO", hidden, False, "install libvulkan-dev and spirv-headers"),
        ("AUTO", "", True, ""),  # the same folder, once the headers have been installed
        ("OFF", "", False, "leaves out Vulkan"),
        ("maybe", "", None, "must be AUTO, ON or OFF"),
    ]:
        has_vulkan, output = configure(choice, flags)
        assert has_vulkan is expected, output
        assert said in output


# These are in this file so that they never build beside `make install`.


def test_the_manuals_commands_run_in_the_checkout(request):
    pages = "examples/lynx_hare/README.md", "examples/engine/README.md"
    lines = commands_left_to(request.node, *pages, "docs/development.md", "docs/backends.md")
    follow(lines, cwd=ROOT, MAKEFLAGS="INSTALL=:", **vulkan_tools.environment())


def test_the_readmes_commands_build_run_and_install(request, tmp_path):
    lines = commands_left_to(request.node, "README.md")
    (tests,) = (line for line in lines if line.split("#")[0].strip() == "make test")
    assert "stage make test" in manual.read(".ci/run").splitlines()
    lines.remove(tests)
    follow(lines, cwd=ROOT, MAKEFLAGS="INSTALL=:", PATH=path_with_harmless_sudo(tmp_path))
    check_command(tmp_path / "usr/local/bin/adjoin", tmp_path, "cpu")
