"""Whichever call to the driver fails, the command gives an error or the right answer.

tools/loader.c injects the failures. The harness sees to it that nothing hangs, crashes or leaks.
"""

import itertools

import numpy as np
import pytest

import command_server
import vulkan_tools
from harness import CommandError, Kernel, zeros

SOURCE = """
    @aj.kernel
    def square(x: aj.types.ndarray(aj.f32, 1), y: aj.types.ndarray(aj.f32, 1)):
        for i in x:
            y[i] = x[i] * x[i]
"""
OUT_OF_HOST_MEMORY, OUT_OF_DEVICE_MEMORY, DEVICE_LOST = -1, -2, -4
FOR_DESCRIPTORS = [
    "vkCreateDescriptorSetLayout",
    "vkCreateDescriptorPool",
    "vkAllocateDescriptorSets",
]


def errors_from_each_failure(function, result, mask, log):
    """Fails the first call of a function, then the second, until there are no more."""
    x, errors = np.arange(5, dtype="f4"), []
    for call in itertools.count(1):
        log.write_text("")
        env = {"ADJOIN_TEST_FAULT": f"{function}:{call}:{result}", "ADJOIN_TEST_LOG": log}
        kernel = Kernel(
            SOURCE, device="vulkan", env=vulkan_tools.masked(mask) | env, flags=["--unchecked"]
        )
        try:
            assert kernel.grad("x", "y", x=x, y=zeros(5))["x.grad"].tolist() == [0, 2, 4, 6, 8]
        except CommandError as error:
            assert error.result.status == 1 and "injected" in log.read_text(), error
            errors.append(error.result.stderr)
        if "injected" not in log.read_text():
            assert call > 1, "the function is never called"
            return errors


@pytest.mark.parametrize(
    ("function", "result"),
    [
        ("vkAllocateMemory", OUT_OF_DEVICE_MEMORY),
        ("vkCreateBuffer", OUT_OF_DEVICE_MEMORY),
        ("vkBindBufferMemory", OUT_OF_DEVICE_MEMORY),
        ("vkMapMemory", OUT_OF_HOST_MEMORY),
        ("vkCreateCommandPool", OUT_OF_HOST_MEMORY),
        ("vkCreateFence", OUT_OF_HOST_MEMORY),
        ("vkCreateShaderModule", OUT_OF_HOST_MEMORY),
        ("vkCreatePipelineLayout", OUT_OF_HOST_MEMORY),
        ("vkCreateComputePipelines", OUT_OF_DEVICE_MEMORY),
        ("vkBeginCommandBuffer", OUT_OF_DEVICE_MEMORY),
        ("vkEndCommandBuffer", OUT_OF_DEVICE_MEMORY),
        ("vkQueueSubmit", OUT_OF_DEVICE_MEMORY),
        *[(function, OUT_OF_DEVICE_MEMORY) for function in FOR_DESCRIPTORS],
    ],
)
def test_exhausted_memory_is_an_error(function, result, tmp_path):
    mask = "bufferDeviceAddress" if function in FOR_DESCRIPTORS else ""
    errors = errors_from_each_failure(function, result, mask, tmp_path / "log")
    assert all("memory" in error for error in errors), errors
    loses_work = function in ("vkEndCommandBuffer", "vkQueueSubmit")
    assert all(("was lost" in error) == loses_work for error in errors), errors


@pytest.mark.parametrize("function", ["vkQueueSubmit", "vkWaitForFences"])
def test_a_lost_device_is_an_error(reach, function, tmp_path):
    errors = errors_from_each_failure(function, DEVICE_LOST, reach, tmp_path / "log")
    assert errors and all("was lost" in error for error in errors), errors


@pytest.mark.skipif(not vulkan_tools.HAS_LAYER, reason="needs the Vulkan validation layer")
def test_a_leak_is_found_whether_or_not_the_device_is_kept(monkeypatch):
    monkeypatch.setattr(command_server, "servers", {})
    env = {"ADJOIN_TEST_FAULT": "vkDestroyShaderModule:1:-1", "ADJOIN_TEST_KEEP": "nothing"}
    with pytest.raises(AssertionError, match="VUID-vkDestroyDevice"):
        Kernel(SOURCE, device="vulkan", env=env).run(x=zeros(1), y=zeros(1))
    env["ADJOIN_TEST_KEEP"] = "devices"
    Kernel(SOURCE, device="vulkan", env=env).run(x=zeros(1), y=zeros(1))
    assert "VUID-vkDestroyDevice" in "".join(command_server.stop())
