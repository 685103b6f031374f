"""A manifest that is newer or damaged is refused by its cause; one saved anew still loads."""

import copy
import functools
import hashlib
import json
import operator
import random
import re

import numpy as np
import pytest

from build_tools import NO_DRIVERS, build
from harness import ROOT, command, fails

SOURCE = """
    @aj.kernel
    def greet(x: Row):
        for i in x:
            x[i] = i
        print("héllo\\t😀 / \\x01", x[2])
"""
ABSENT = object()


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    built = build(tmp_path_factory.mktemp("fresh"), SOURCE, "ptx")
    return built.path.with_suffix(".ptx.json").read_bytes(), built.path.read_bytes()


def stored(name):
    (path,) = ROOT.glob(f"tests/built/*/{name}")
    return json.loads(path.with_name(f"{name}.json").read_bytes()), path.read_bytes()


def run(folder, manifest, code, words=("decay",), env=NO_DRIVERS, verb="run"):
    text = manifest if isinstance(manifest, bytes) else json.dumps(manifest, indent=1).encode()
    (folder / "m.json").write_bytes(text)
    (folder / "m").write_bytes(code)
    return command(verb, "m.json", *words, cwd=folder, env=env)


def changed(manifest, path, value):
    manifest = copy.deepcopy(manifest)
    *outer, last = (int(part) if part.isdigit() else part for part in path.split("."))
    holder = functools.reduce(operator.getitem, outer, manifest)
    if value is ABSENT:
        del holder[last]
    else:
        holder[last] = value
    return manifest


def test_the_digest_is_of_the_canonical_form_of_the_other_members(fresh):
    manifest = json.loads(fresh[0])
    digest = manifest.pop("digest")
    text = json.dumps(manifest, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    assert digest == hashlib.blake2b(text.encode(), digest_size=32).hexdigest()


SAVINGS = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "marked": lambda text: b"\xef\xbb\xbf" + text,
    "no_newline": bytes.rstrip,
    "terminated": lambda text: text + b"\0",
    "sorted_and_escaped": lambda text: (
        json.dumps(json.loads(text), indent="\t", sort_keys=True).replace("/", "\\/").encode()
    ),
    "packed": lambda text: json.dumps(json.loads(text), separators=(",", ":")).encode(),
    "more_members": lambda text: json.dumps(
        changed(json.loads(text), "digest", ABSENT) | {"new": [{"a": -1.5e-7, "b": None}, {}]}
    ).encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_files_as_people_save_them_load_on_cuda(fresh, tmp_path, saving):
    text, code = fresh
    code = SAVINGS[saving](code) if saving in ("crlf", "terminated") else code
    words = ["greet", "x=zeros:3", "--device", "cuda"]
    result = run(tmp_path, SAVINGS[saving](text), code, words, env=None)
    assert result.stdout.startswith("héllo\t😀 / \x01 2.000000\n")


def test_any_changed_digit_is_noticed(fresh, tmp_path):
    text, code = fresh
    places = [found.start() for found in re.finditer(rb"\d", text)]
    for at in random.Random(10).sample(places, 25):
        digit = b"%d" % ((text[at] - ord("0") + 1) % 10)
        with fails("this file is damaged|of version|for the target"):
            run(tmp_path, text[:at] + digit + text[at + 1 :], code)


def test_a_manifest_that_is_cut_anywhere_is_refused(fresh, tmp_path):
    text, code = fresh
    for size in [0, 1, len(text) - 2, *random.Random(10).sample(range(len(text) - 2), 20)]:
        with fails(r"^m.json:\d+:\d+: error: this file is (cut short|damaged): JSON needs"):
            run(tmp_path, text[:size], code)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (b'{"a": 1', "1:8: error: this file is cut short: JSON needs a comma or '}' here"),
        (b'{"a": 1,\n}', "2:1: error: this file is damaged: JSON needs a name in quotes here"),
        (b'{"a" 1}', "needs a colon"),
        (b"[1 2]", "needs a comma or ']'"),
        (b"[01]", "needs a comma"),
        (b"[1.]", "needs a digit"),
        (b"[NaN]", "needs a value"),
        (b"{} {}", "needs the end of the file"),
        (b"{}\0{}", "needs the end of the file"),
        (b'["\xff"]', "needs a character in UTF-8"),
        (b'["\n"]', "or a closing quote"),
        (rb'["\x"]', "needs an escape"),
        (rb'["\u12g4"]', "needs a hexadecimal digit"),
        (rb'["\ud800 "]', "needs the escape of a whole character"),
        (rb'["\u0000"]', "other than zero"),
        (b'{"a": 1, "b": 2, "a": 3}', "'a' is given twice"),
        pytest.param(b"[" * 100000, "it is nested more than 64 deep", id="deep"),
        ("{}".encode("utf-16"), "'m.json' is in UTF-16; save it as UTF-8"),
        (b"[]", "'m.json' is not a manifest"),
        (b'{"format": 7}', "'m.json' is not a manifest"),
        (b'{"format": "adjoin manifest", "version": 3}', "of version 3, .* reads versions up to 2"),
    ],
)
def test_text_that_is_no_manifest(tmp_path, text, reason):
    with fails(reason):
        run(tmp_path, text, b"")


FIRST, GRADIENT = "entry_points.0", "entry_points.2"


@pytest.mark.parametrize(
    ("name", "path", "value", "reason"),
    [
        ("spv", "version", 0, "'version' has 0 where a whole number from 1 to"),
        ("spv", "version", "1", "'version' has a string where a number belongs"),
        ("spv", "version", 1.5, "'version' has 1.5 where a whole number"),
        ("spv", "target", "metal", "is for the target 'metal'; only modules for spirv"),
        ("spv", "buffers", ABSENT, "it lacks the member 'buffers'"),
        ("spv", "module.blake2b", ABSENT, "'module' lacks the member 'blake2b'"),
        ("spv", "assumes.0", "sorted", "'assumes' cannot be \"sorted\" here"),
        ("spv", "buffers.0.type", "f31", "'type' cannot be \"f31\" here"),
        ("spv", "buffers.1.type", "f64", "'of' names a buffer that cannot have this derivative"),
        ("spv", "buffers.1.of", 1, "'of' has the index 1, but the number of earlier buffers is 1"),
        ("spv", "buffers.5.shape", [None], "'shape' must be fixed"),
        ("spv", "arguments.1.buffer", 0, "is not this argument's alone"),
        ("spv", "forward.1.buffer", 0, "'buffer' names a buffer that is not shared"),
        ("spv", "forward.3.entry_point", 4, "index 4, but the number of entry points is 4"),
        ("spv", "forward", [], "'forward' runs no entry point"),
        (
            "spv",
            f"{FIRST}.reads.0",
            10,
            "'reads' has the index 10, but the number of buffers is 10",
        ),
        ("spv", f"{FIRST}.trips", [1], "the number of earlier values is 1"),
        ("spv", f"{FIRST}.values.0", {"op": "neg", "type": "i32", "of": []}, "do not suit 'neg'"),
        ("spv", f"{FIRST}.group", 0, "'group' has 0 where a whole number from 1 to 1024"),
        ("spv", f"{FIRST}.parameter.size", 36, "not 4 or 8 bytes within its block"),
        ("spv", f"{FIRST}.parameter.fields.9.part", 1, "the number of parts is 1"),
        ("spv", f"{FIRST}.parameter.fields.9.argument", 0, "an argument that is not a value"),
        ("spv", f"{FIRST}.bindings.0.binding", 1, "whose bindings cannot be right"),
        ("spv", f"{FIRST}.status.warning_count", 4, "from 0 to 3"),
        ("spv", f"{GRADIENT}.status", ABSENT, "the status has no word for each"),
        ("spv", "messages.0.pieces.0.format", "%s", 'cannot be "%s" for a number'),
        ("ptx", f"{FIRST}.parameter.fields.0.holds", "zero", "whose fields cannot be right"),
        ("ptx", "module.size", 10**6, "'m' is damaged, or is not the one .* size is less than"),
        ("ptx", "module.size", 7, "its size is more than 7 bytes"),
        (
            "ptx",
            "module.blake2b",
            "0" * 64,
            "not the one that 'm.json' describes: its hash differs",
        ),
    ],
)
def test_damage_is_named_before_a_device_is_looked_for(tmp_path, name, path, value, reason):
    manifest, code = stored(f"decay.{name}")
    with fails(reason):
        run(tmp_path, changed(manifest, path, value), code)


def test_damage_is_shown_where_it_is(tmp_path):
    text = (ROOT / "tests/built/version1/decay.ptx.json").read_bytes()
    with fails() as failure:
        run(tmp_path, text.replace(b'"buffer": 2}', b'"buffer": 22}', 1), b"")
    place, line, caret = failure.stderr.splitlines()
    assert re.match(r"m.json:\d+:50: error: this file is damaged: 'buffer' has the index 22", place)
    assert (line.index("22"), caret.strip()) == (caret.index("^"), "^~")


def test_a_module_that_is_missing_or_has_a_changed_bit(tmp_path):
    manifest, code = stored("decay.spv")
    with fails("its hash differs"):
        run(tmp_path, manifest, code[:99] + bytes([code[99] ^ 1]) + code[100:])
    (tmp_path / "m").unlink()
    with fails("cannot read 'm': No such file"):
        command("run", "m.json", "decay", cwd=tmp_path)


@pytest.mark.parametrize(
    ("device", "path", "value", "reason"),
    [
        ("cuda", "features", ["sm_999"], "'m.json' needs sm_999, which cuda:0 lacks .*sm_"),
        ("cuda", f"{FIRST}.name", "task9", "its module has no entry point 'task9'"),
        ("cuda", "messages", [], "does not describe message 1, which its module sent"),
        ("cuda", "buffers.0.most_elements", 2, "'x' is too large: the module takes at most 2 elem"),
        ("vulkan", f"{FIRST}.name", "task9", "its module has no entry point 'task9'"),
        ("vulkan", "features", ["shaderMagic"], "feature shaderMagic, which vulkan:. lacks"),
        ("vulkan", "extensions", ["VK_KHR_magic"], "needs VK_KHR_magic, which vulkan:. lacks"),
        ("vulkan", "limits.maxMagic", 1, "needs maxMagic, which vulkan:. lacks"),
    ],
)
def test_what_only_a_device_or_a_launch_can_find(tmp_path, device, path, value, reason):
    manifest, code = stored("decay.ptx" if device == "cuda" else "decay.spv")
    words = ["decay", "x=1,2,3", "steps=1,2", "gain=1", "--device", device]
    with fails(reason):
        run(tmp_path, changed(manifest, path, value), code, words, env=None)


@pytest.mark.parametrize(("device", "suffix"), [("cuda", "ptx"), ("vulkan", "spv")], ids=str)
class TestALaunchThatCouldNeverEnd:
    @staticmethod
    def blend(folder, manifest, code, device):
        np.save(folder / "rows.npy", np.int32(4))
        words = ["blend", "a=zeros:4x4", "b=zeros:4x4", "rows=rows.npy", "--device", device]
        run(folder, manifest, code, words, env=None)

    @pytest.mark.parametrize("trips", [[0, 13, 13], [1, 13, 6]], ids=["one", "two"])
    def test_trips_that_leave_part_of_a_group(self, tmp_path, device, suffix, trips):
        manifest, code = stored(f"blend.{suffix}")
        with fails(r"blend.py:15:5: error: the manifest is damaged: .* no whole groups of 32"):
            self.blend(tmp_path, changed(manifest, "entry_points.1.trips", trips), code, device)

    def test_a_log_with_another_role(self, tmp_path, device, suffix):
        manifest, code = stored(f"blend.{suffix}")
        with fails("the manifest is damaged: its module printed, but was given no log"):
            self.blend(tmp_path, changed(manifest, "buffers.4.role", "shared"), code, device)

    def test_a_capacity_that_is_never_passed(self, tmp_path, device, suffix):
        manifest, code = stored(f"decay.{suffix}")
        for field in manifest["entry_points"][2]["parameter"]["fields"]:
            field["holds"] = field["holds"].replace("capacity", "retry")
        words = ["decay", "x=1,2", "steps=3,2", "gain=1", "--loss", "return", "--wrt", "x"]
        with fails("the manifest is damaged: its module does not learn the capacity of stream 0"):
            run(tmp_path, manifest, code, [*words, "--device", device], env=None, verb="grad")
