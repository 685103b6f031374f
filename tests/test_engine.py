"""examples/engine, which checks its own results against a closed form."""

import re

import pytest

import vulkan_tools
from harness import COMMAND, execute


@pytest.mark.parametrize("addresses", ["with", "without"])
def test_an_engine_records_a_gradient_into_its_vulkan_command_buffer(addresses, tmp_path):
    words = ["--validate"] * vulkan_tools.HAS_LAYER + ["--bare"] * (addresses == "without")
    watching = {"ADJOIN_DUMP": tmp_path, "ADJOIN_TEST_LOG": tmp_path / "log"}
    result = execute([COMMAND.with_name("engine"), *words], vulkan_tools.environment() | watching)
    assert result.status == 0, result.stdout + result.stderr
    assert f", {addresses} device addresses\n" in result.stdout
    assert re.findall(r"^frame (\d).*, right$", result.stdout, re.MULTILINE) == list("012345")
    assert "frame 3: the rays outgrew" in result.stdout
    assert ("validated yes" in (tmp_path / "log").read_text()) == vulkan_tools.HAS_LAYER
    assert vulkan_tools.module_files(tmp_path)
    assert not vulkan_tools.spirv_faults(tmp_path)
