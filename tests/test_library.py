"""What a program that links the library finds in it."""

import re

import pytest

from harness import COMMAND, ROOT, execute


@pytest.mark.parametrize(("library", "flag"), [("libadjoin.a", "-g"), ("libadjoin.so", "-D")])
def test_the_library_defines_the_names_in_its_header_and_no_others(library, flag):
    declared = re.findall(r"^AJ_API [^(]*\b(\w+)\(", (ROOT / "include/adjoin.h").read_text(), re.M)
    listing = execute(["nm", flag, "--defined-only", COMMAND.with_name(library)]).stdout
    assert set(re.findall(r"^\w+ \w (\S+)$", listing, re.M)) == set(declared)


def test_only_these_variables_belong_to_the_process():
    """All are in files that the quick run under ThreadSanitizer instruments."""
    table = execute(["objdump", "-t", COMMAND.with_name("libadjoin.a")]).stdout
    writable = r" \.t?(?:data|bss)(?:\.rel)?(?:\.local)?\s+0*[1-9a-f]\w* +(?:\.hidden )?(\w+)"
    assert sorted(re.findall(writable, table)) == sorted([
        "gate", "starting", "depth", "starting_depth", "holds_gate", "generation", "is_torn",
        "first_owner", "has_unguarded_exits",  # base/foreign.c
        "x86", "arm", "amdgpu",  # toolchain/libllvm.c
        "plain_instance", "idle_validating_instance", "owner", "owner", "owner",  # the drivers
    ])  # fmt: skip
