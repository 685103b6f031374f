"""`adjoin build` fails clearly and harmlessly, and takes any names."""

import json
import os
import resource

import pytest

from build_tools import SQUARE, build, write_kernel
from harness import command, fails


def test_names_stay_data(tmp_path):
    name = b'a"\\\n\x01\xff\xed\xa0\x80\xc3\xa9.py'
    source = "import adjoin as aj\n@aj.kernel\ndef größe(é: aj.i32):\n    print('\"},\\t\\\\', é)\n"
    (tmp_path / os.fsdecode(name)).write_text(source)
    command("build", os.fsdecode(name), "größe", "--target", "ptx", "-o", "k", cwd=tmp_path)
    manifest = json.loads((tmp_path / "k.json").read_bytes().decode())
    assert (manifest["kernel"], manifest["arguments"][0]["name"]) == ("größe", "é")
    assert manifest["messages"][0]["file"] == name.decode(errors="replace")
    assert manifest["messages"][0]["pieces"][0]["text"] == '"},\t\\ '
    assert (tmp_path / "k").read_bytes().isascii()


@pytest.mark.parametrize(
    ("words", "pattern", "status"),
    [
        ("-o m", "needs --target", 2),
        ("--target spirv", "needs -o OUT", 2),
        ("--target spirv -o", "-o needs a value", 2),
        ("--target spirv --out m", "has no option --out", 2),
        ("--target spirv --device cpu -o m", "has no option --device", 2),
        ("--target metal -o m", "no target 'metal'.*spirv, ptx", 2),
        ("--target spirv:1 -o m", "no target 'spirv:1'", 2),
        ("--target ptx:sm_70 -o m", "no target 'ptx:sm_70'.*sm_75, sm_80", 2),
        ("--target amdgpu -o m", "needs a chip", 2),
        ("--target amdgpu:gfx1 -o m", "'gfx1' is not supported.*gfx950", 2),
        ("--target ptx --features all -o m", "features are for the target spirv", 2),
        ("--target spirv --features int8 -o m", "no feature 'int8'.*shaderInt8", 2),
        ("--target spirv --features maxPushConstantsSize -o m", "=N.*at least 8", 2),
        ("--target spirv --features maxPushConstantsSize=-8 -o m", "=N.*at least 8", 2),
        ("--target spirv --wrt x -o m", "--wrt goes with --grad", 2),
        ("--target spirv z=1 -o m", "no parameter 'z'", 2),
        ("--target spirv -o ./kernel.py", "would replace the kernel file", 2),
        ("--target spirv x=zeros:2x2 -o m", "'x' takes an array of 1 dimension", 1),
        ("--target spirv -o new/", "cannot write new/: Is a directory", 1),
        ("--target spirv -o kernel.py/m", "Not a directory", 1),
    ],
)
def test_a_bad_command_writes_nothing(tmp_path, words, pattern, status):
    with fails(pattern, status):
        command("build", *write_kernel(tmp_path, SQUARE), *words.split(), cwd=tmp_path)
    assert os.listdir(tmp_path) == ["kernel.py"]
    assert "def square" in (tmp_path / "kernel.py").read_text()


@pytest.mark.parametrize(
    ("source", "pattern", "status"),
    [
        (SQUARE.replace("* x[i]", "* z"), r"kernel.py:6:\d+: error: .*'z'", 1),
        (SQUARE.replace("* x[i]", "* z").replace("Row", "aj.types.ndarray()"), "error: .*'z'", 1),
        (SQUARE.replace("y: Row", "y: aj.template()"), "'y' of square.. is missing", 2),
        (SQUARE.replace("y[i] = x[i] * x[i]", "pass"), "has no effect", 1),
    ],
    ids=["name", "open", "template", "empty"],
)
def test_a_fault_in_the_kernel_keeps_the_earlier_files(tmp_path, source, pattern, status):
    build(tmp_path, SQUARE, "spirv")
    before = {path: path.read_bytes() for path in tmp_path.glob("module*")}
    with fails(pattern, status):
        build(tmp_path, source, "spirv")
    assert {path: path.read_bytes() for path in tmp_path.glob("module*")} == before


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "my package"}',
        '{"format": "adjoin manifests"}',
        '{"my format": "adjoin manifest"}',
        '{"kept": {"format": "adjoin manifest"}, "more": [1, {"format": "adjoin manifest"}]}',
        '{"a": "\\"}", "b": {"c": "}", "format": "adjoin manifest"}}',
        '[{"format": "adjoin manifest"}]',
        'Notes on {"format": "adjoin manifest"}',
        "\0",
    ],
)
def test_a_file_in_the_manifests_place_is_kept(tmp_path, text):
    (tmp_path / "m.json").write_text(text)
    words = "build", *write_kernel(tmp_path, SQUARE), "--target", "ptx", "-o", "m"
    with fails(r"cannot write m\.json: a file that adjoin did not generate is there"):
        command(*words, cwd=tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["kernel.py", "m.json"]
    assert (tmp_path / "m.json").read_text() == text


def test_a_manifest_is_replaced_in_any_layout_version_or_state(tmp_path):
    words = "build", *write_kernel(tmp_path, SQUARE), "--target", "ptx", "-o", "m"
    command(*words, cwd=tmp_path)
    path = tmp_path / "m.json"
    ours = path.read_text()
    later = json.loads(ours) | {"version": 99, "added": ['\\"{', "\\"]}
    compact = json.dumps(later, sort_keys=True, separators=(",", ":"))
    for text in ours, compact, "\ufeff" + ours.replace("\n", "\r\n\t"), ours[:100], "":
        path.write_text(text)
        command(*words, cwd=tmp_path)
        assert path.read_text() == ours


def test_no_module_is_written_without_its_manifest(tmp_path):
    words = ["build", *write_kernel(tmp_path, SQUARE), "--target", "ptx", "-o"]
    command(*words, "made/here/m", cwd=tmp_path)
    sizes = [path.stat().st_size for path in sorted(tmp_path.glob("made/here/*"))]
    assert sizes[0] < sizes[1]

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (sizes[0], sizes[0]))

    (tmp_path / "m").write_text("earlier")
    for out in "m", "new/m":
        with fails(r"cannot write .*m\.json: File too large"):
            command(*words, out, cwd=tmp_path, preexec_fn=limit_files)
    os.mkfifo(tmp_path / "m.json")
    with fails(r"cannot write m\.json: it is not a regular file"):
        command(*words, "m", cwd=tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["kernel.py", "m", "m.json", "made"]
    assert (tmp_path / "m").read_text() == "earlier"
