"""The manual's blocks run and print what they show, and all that it names exists."""

import re
import runpy
import shutil
import subprocess
import textwrap
from dataclasses import replace

import pytest

from harness import ROOT
from manual import PAGES, Reader, apply_diff, blocks_in, blocks_of, prose, read
from manual_names import unknown_in


def marked(mark):
    return [block for page in PAGES for block in blocks_of(page) if block.mark == mark]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)])
def test_a_page_runs_from_top_to_bottom(page, tmp_path):
    Reader(tmp_path).follow(blocks_of(page))


def test_each_block_that_is_left_to_a_test_has_one_that_reads_its_page():
    for block in marked("run by"):
        file, name = block.argument.split("::")
        test = re.search(rf"^((?:@.*\n)*)def {name}\(.*\n(?:(?:    .*)?\n)+", read(file), re.M)
        assert test, f"{block.place}: there is no {block.argument}"
        assert "mark.slow" not in test[1], f"{block.place}: CI leaves out {name}"
        assert block.place.split(":")[0] in test[0], f"{block.place}: {name} does not read it"


def test_each_excerpt_is_in_its_example():
    for block in marked("excerpt of"):
        assert block.argument.startswith(("examples/tour/", "examples/engine/"))  # which CI runs
        indented = (textwrap.indent(block.text, " " * depth) for depth in (0, 4, 8))
        assert any(f"\n{text}" in read(block.argument) for text in indented), block.place


def test_code_within_the_text_names_what_exists():
    spans = {span: page for page in PAGES for span in re.findall(r"`(.+?)`", prose(read(page)))}
    assert not [(page, span, names) for span, page in spans.items() if (names := unknown_in(span))]


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", prose(path.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", prose(read(page))):
            target = (ROOT / page).parent / file if file else ROOT / page
            assert target.exists(), f"{page} links to {file}"
            assert not anchor or anchor in anchors_of(target), f"{page} links to {file}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\((docs/[\w-]+\.md)\)", read("README.md").partition("## Manual")[2])
    assert sorted(listed) == [page for page in PAGES if page.startswith("docs/")]


# ---- The architecture page


def test_the_table_of_folders_is_the_tree_in_the_order_of_its_layers():
    rows = dict(re.findall(r"^\| `([\w/]+)` \|(.*)", read("docs/architecture.md"), re.MULTILINE))
    layers = runpy.run_path(ROOT / "scripts/check_layers.py")["ALLOWED"]
    assert list(rows)[: len(layers)] == list(layers)
    for layer in layers:
        if layer.startswith(("src/", "fuzz")):
            files = [path for path in (ROOT / layer).rglob("*.*") if path.suffix != ".pyc"]
            folders = {f"{path.parent.relative_to(ROOT / layer)}/" for path in files} - {"./"}
            assert set(re.findall(r"`([\w/]+/)`", rows[layer])) == folders, layer


def test_the_recipes_give_an_op_a_pass_and_a_device(tmp_path):
    for top in "bench", "cli", "cmake", "examples", "fuzz", "include", "python", "src", "tests":
        shutil.copytree(ROOT / top, tmp_path / top, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "CMakeLists.txt", tmp_path)
    others = []
    for block in blocks_of("docs/architecture.md"):
        if block.language == "diff":
            apply_diff(block, tmp_path)
        else:
            others.append(replace(block, mark=None))
    # A new op changes nearly every object, so none can be reused. Not to optimise is the quickest.
    options = "-DADJOIN_TESTS=ON -DADJOIN_WERROR=ON -DCMAKE_BUILD_TYPE=None"
    options += " -DCMAKE_C_FLAGS=-pipe -DCMAKE_RULE_MESSAGES=OFF"
    script = f"cmake -B build {options} && cmake --build build -j2 -t python_package test_passes"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)
    Reader(tmp_path, tmp_path / "build").follow(others)


# ---- The checks themselves


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```c\nint x;\n```", "nothing runs page:1"),
        ("Text\n\n```\nwords\n```", "nothing runs page:3"),
        ("<!-- ran by: misspelled -->\n```json\n{}\n```", "nothing runs"),
        ("<!-- not run: no excuse will do -->\n```sh\nfalse\n```", "ends with status 1"),
        ("- item\n  ```sh\n  true\n  ```", "unusual fence"),
        ("```python\n# idle.py\n```\n```sh\ntrue\n```", "no later command uses"),
        ("```python\nprint(1)  # 2\n```", "prints otherwise"),
        ("```python\nprint(1)\n```", "prints otherwise"),
        ("```python\nmissing\n```", "ends with status 1"),
        ("```sh\nfalse && true\ntrue\n```", "ends with status 1"),
        ("```console\n$ echo 12\n1\n```", "prints otherwise"),
        ("```console\n$ false\n$ echo $?\n0\n```", "prints otherwise"),
        ("<!-- numbers vary -->\n```console\n$ echo 1 s\n2 ms\n```", "prints otherwise"),
    ],
)
def test_a_block_that_is_wrong_or_uncovered_fails(text, complaint, tmp_path):
    with pytest.raises(AssertionError, match=complaint):
        Reader(tmp_path).follow(blocks_in(text))


@pytest.mark.parametrize(
    "line",
    [
        "make && sudo make instal",
        "make test [CORES=2]",
        "adjoin walk",
        "adjoin run k.py k --wrt x",
        "pip install '.[absent]'",
        "python3 scripts/absent.py",
        "python3 scripts/drivers.py --absent",
        "ADJOIN_" + "ABSENT=1",
    ],
)
def test_a_name_that_does_not_exist_is_found(line):
    assert unknown_in(line)
