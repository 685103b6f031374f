"""Names and strings stay data, whatever they hold. ADJOIN_NAME_SEEDS=N tries more of them."""

import json
import os
import random
import re
import runpy
from dataclasses import dataclass

import numpy as np
import pytest

import adjoin as aj
from harness import CommandError, Kernel, command, fails, zeros

SEEDS = range(int(os.environ.get("ADJOIN_NAME_SEEDS", "1")))

# Pairs of these differ only in what a careless writer would drop or replace.
IDENTIFIERS = [
    "main", "sin", "memcpy", "llvm", "WARP_SZ", "_", "__", "task0", "entry", "void", "define",
    "gl_GlobalInvocationID", "tid", "ntid", "f32", "function", "größe", "gr__e", "grosse", "变量",
    "a_b", "A_b", "n" * 200,
]  # fmt: skip
PARTS = [
    '"', "'", "\\", "\\n", "\\u0022", "%", "%n", "%s", "%%", "{", "}", "{}", "{0}", "*/", "/*",
    "//", ";", "#", "$", "@", ",", ":", "=", "é", "变", "😀", "../", ".entry", "\n", "\r", "\t",
    " ", "\x01", "\x1b", "\x7f", "\u2028",
]  # fmt: skip


@dataclass
class Program:
    file: str
    kernel: str
    x: str
    y: str
    record: str
    members: list
    text: str
    complaint: str

    @property
    def source(self):
        x, y, record, (first, second) = self.x, self.y, self.record, self.members
        return f"""import adjoin as aj
Pair = aj.types.struct(**{{{first!r}: aj.f32, {second!r}: aj.f32}})
Row = aj.types.ndarray(aj.f32, 1)
@aj.kernel
def {self.kernel}({x}: Row, {y}: Row, {record}: Pair):
    print({self.text!r}, int({x}[0]), f"{{{self.kernel!r}!r:.5}}",
          "%s|" % {self.text!r}, end={self.text!r})
    for i in {x}:
        assert {x}[i] > 0, {self.complaint!r}
        {y}[i] = {x}[i] * getattr({record}, {first!r}) + getattr({record}, {second!r})
"""

    @property
    def printed(self):
        return f"{self.text} 1 {self.kernel!r:.5} {self.text}|{self.text}"

    def write(self, folder):
        folder.mkdir()
        (folder / self.file).write_bytes(self.source.encode())
        return folder / self.file


PLAIN = Program("k.py", "k", "x", "y", "r", ["a", "b"], "text", "complaint")


def random_program(seed):
    chance = random.Random(seed)

    def text():
        return "".join(chance.choices(PARTS, k=chance.choice([3, 10, 40])))

    file = os.fsdecode(b"f\xff\xc3" + text().replace("/", "").encode()[:100] + b".py")
    members = [letter + text().replace("=", "") for letter in "ab"]
    long_text = text() + "long" * chance.choice([0, 2000])
    return Program(file, *chance.sample(IDENTIFIERS, 4), members, long_text, text())


@pytest.mark.parametrize("seed", SEEDS)
def test_a_kernel_file_runs_and_prints_on_each_device(tmp_path, device, seed):
    program = random_program(f"{device} {seed}")
    path = program.write(tmp_path / "source")
    work = tmp_path / "work"
    (work / "dump").mkdir(parents=True)
    variables = {"ADJOIN_CACHE": work / "cache", "ADJOIN_DUMP": work / "dump"}
    words = [path, program.kernel, f"{program.y}={zeros(2)}", "--device", device]
    words += [f"{program.record}.{name}={n}" for n, name in enumerate(program.members, 2)]

    with open(tmp_path / "printed", "wb") as output:
        np.save(tmp_path / "x.npy", np.float32([1, 2]))
        words.append(f"{program.x}={tmp_path}/x.npy")
        command("run", *words, "--out", "out", env=variables, cwd=work, stdout=output)
    assert (tmp_path / "printed").read_bytes().decode() == program.printed
    assert np.load(work / f"out/{program.y}.npy").tolist() == [5, 7]
    report = command("explain", *words, "--json", env=variables, cwd=work, errors="strict")
    assert json.loads(report.stdout)["kernel"] == program.kernel
    for made in work.rglob("*"):
        name = str(made.relative_to(work))
        assert re.fullmatch(r"(cache|dump)(/[0-9a-f]+\.[a-z]+)?|out(/\w+\.npy)?", name)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("target", ["spirv", "ptx:sm_90", "amdgpu:gfx950"])
def test_no_name_reaches_a_module(tmp_path, target, seed):
    program, modules = random_program(f"{target} {seed}"), []
    for number, each in enumerate([PLAIN, program]):
        folder = each.write(tmp_path / str(number)).parent
        command("build", each.file, each.kernel, "--target", target, "-o", "module", cwd=folder)
        modules.append((folder / "module").read_bytes())
    assert modules[0] == modules[1]

    manifest = json.loads((folder / "module.json").read_bytes().decode())
    names = [program.x, program.y, *(f"{program.record}.{name}" for name in program.members)]
    assert [argument["name"] for argument in manifest["arguments"]] == names
    texts = ["".join(piece["text"] for piece in m["pieces"]) for m in manifest["messages"]]
    assert texts[0] == program.printed.replace(f"{program.text} 1", f"{program.text} ", 1)
    assert any(text.endswith(program.complaint) for text in texts)


@pytest.mark.parametrize("seed", range(3 * len(SEEDS)))
def test_python_gives_the_text_back(tmp_path, capsys, seed):
    program = random_program(seed)
    aj.init(aj.cpu, debug=True, kernel_profiler=True)
    module = runpy.run_path(str(program.write(tmp_path / "source")))
    kernel, pair = module[program.kernel], module["Pair"](2, 3)
    kernel._source.function.__name__ = kernel._source.function.__qualname__ = program.complaint
    x, y = aj.ndarray(aj.f32, 2), aj.ndarray(aj.f32, 2)
    x.from_numpy(np.float32([1, 2]))
    capsys.readouterr()
    with aj.Graph() as graph:
        kernel(x, y, pair)
    assert capsys.readouterr().out == program.printed and y.to_numpy().tolist() == [5, 7]
    assert kernel.report()["kernel"] == graph.report()["parts"][0]["kernel"] == program.kernel
    assert aj.profiler.query_kernel_profiler_info(program.kernel).counter == 1
    x[1] = 0
    with pytest.raises(aj.AdjoinAssertionError) as caught:
        kernel(x, y, pair)
    assert program.complaint in str(caught.value)


def test_strings_that_c_cannot_hold_stay_distinct(capsys):
    zero, escaped, lone = "a\0b", "a\\0b", "\udcff"
    table = {zero: 1, escaped: 2, lone: 3, "?": 4}

    @aj.kernel
    def compare() -> aj.i32:
        print(zero, f"{lone}!")
        aj.static_assert(zero != escaped and len(zero) == 3)
        return 1000 * table[zero] + 100 * table[escaped] + 10 * table[lone] + table["?"]

    assert compare() == 1234
    assert capsys.readouterr().out.endswith("a\\0b ?!\n")


def test_formats_count_characters_and_escape_controls():
    line = r"""'%.2s|%r|%4.1s' % ('é变x', '\x01\x7f\t', '😀!')"""
    kernel = Kernel(f"@aj.kernel\ndef say():\n    print({line})")
    assert kernel.run().stdout == eval(line) + "\n"


def saving(members):
    return Kernel(f"""
        @aj.kernel
        def make() -> aj.types.struct(**{members}):
            return aj.types.struct(**{members})()
    """)


def test_a_member_cannot_steer_a_result_out_of_its_folder():
    with fails("the name of a file cannot hold a '/'"):
        saving("{'/../../x': aj.f32}").run()


def test_members_whose_full_names_collide_are_refused():
    with pytest.raises(CommandError, match=r"both called 'return\.a\.b'"):
        saving("{'a.b': aj.f32, 'a': aj.types.struct(b=aj.f32)}").run()
