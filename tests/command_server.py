"""Runs the command in a lasting process, tools/server.c, which keeps its libraries loaded.

Loading libLLVM or a driver, and opening a device, cost more than most tests do. Each run has its
own context, but tools/loader.c keeps the driver's devices, so a leak shows only when the process
ends. ADJOIN_TEST_KEEP=nothing gives each run a device of its own.
"""

import os
import select
import subprocess
import tempfile
import threading
from pathlib import Path

import vulkan_tools

# The loader, the drivers and libLLVM read these once.
READ_ONCE = ("VK_", "LD_", "LP_", "RADV_", "ADJOIN_LLVM", "ADJOIN_TEST_LOADER")

servers = {}  # by whether it has the libraries of the Vulkan tools, which hide the system's libLLVM


def read_once(variables):
    return {name: value for name, value in variables.items() if name.startswith(READ_ONCE)}


def can_run(words, variables, options, uses_vulkan):
    server = servers.get(uses_vulkan)
    usual = os.environ | (vulkan_tools.environment() if uses_vulkan else {})
    return (
        words[0] == str(vulkan_tools.COMMAND)
        and words[1:2] != ["fuzz"]  # which forks, and so cannot use a driver that has started
        and threading.current_thread() is threading.main_thread()
        and options.keys() == {"cwd"}
        and read_once(variables) == read_once(server.variables if server else usual)
        and (vulkan_tools.TOOLS / "command_server").exists()
    )


class Server:
    def __init__(self, variables):
        self.variables = variables
        self.folder = tempfile.TemporaryDirectory()
        self.streams = [Path(self.folder.name, name) for name in "12"]
        words = [vulkan_tools.TOOLS / name for name in ("command_server", "libcommand_module.so")]
        self.process = subprocess.Popen(
            words, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )

    def send(self, requests):
        requests = [f"{path.name}{path}" for path in self.streams] + requests
        self.process.stdin.write(b"".join(os.fsencode(text) + b"\0" for text in requests))

    def output(self):
        return [path.read_text(errors="replace") for path in self.streams]

    def run(self, words, variables, folder, timeout):
        changes = [f"v{name}" for name in self.variables.keys() - variables.keys()]
        changes += [f"v{n}={value}" for n, value in variables.items() - self.variables.items()]
        self.variables = variables
        self.send([*changes, f"d{folder}", *(f"w{word}" for word in words), "r"])
        if not select.select([self.process.stdout], [], [], timeout)[0]:
            self.process.kill()
        reply = self.process.stdout.readline()
        status = int(reply) if reply else self.process.wait() or 3
        return subprocess.CompletedProcess(words, status, *self.output())

    def stop(self):
        if self.process.poll() is not None:
            return []
        self.send(["d/"])
        self.process.communicate()
        output, status = "".join(self.output()), self.process.returncode
        if status:
            return [f"the command's server ended with status {status}\n{output}"]
        return vulkan_tools.validation_messages(output)


def run(words, variables, folder, timeout, uses_vulkan):
    variables = {"ADJOIN_TEST_KEEP": "devices"} | variables
    server = servers.get(uses_vulkan)
    if not server or server.process.poll() is not None:
        server = servers[uses_vulkan] = Server(variables)
    done = server.run(words, variables, folder, timeout)
    if "only a new process can use CUDA" in done.stderr:
        server.process.kill()
        server.process.wait()
    return done


def stop():
    """Ends the processes. Returns what went wrong as they closed what they kept, such as a leak."""
    return [fault for key in list(servers) for fault in servers.pop(key).stop()]
