"""Source as editors and systems save it, through the command, the C API and the Python package.

What a file means, and where an error in it lies, is taken from CPython reading the same bytes.
"""

import ast
import ctypes
import importlib.util
import unicodedata

import numpy as np
import pytest

import adjoin as aj
from harness import COMMAND, command, fails

SOURCE = """import adjoin as aj  # café
θ = 1 + \\
  2

@aj.func
def twice(é):
    '''Déjà vu.'''
    return 2 * é

@aj.kernel
def main(
        größe: int,  # a comment

) -> int:
  # a comment that is indented oddly
    if größe > 0: 合計 = 7; return twice(合計) + len('''a
b''') * θ + 100 * ('''
''' == '\\n')
    \t
    return (1 +
0)

@aj.kernel
def wrong() -> int:
    if θ:
        return len('é合') + absent
"""
ANSWER = 2 * 7 + 3 * 3 + 100

SAVES = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 9).replace(":\n", ":\r").encode(),
    "byte-order mark": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig") + b"\r\n\r\n",
    "tabs": lambda text: text.replace("    ", "\t").encode() + b"\n\t",
    "form feeds": lambda text: text.replace("\n\n@", "\n\f\n\f@").replace("+ a", "+\fa").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "coding line": lambda text: b"#!/usr/bin/python\n# -*- coding: utf-8 -*-\n" + text.encode(),
    "decomposed accents": lambda text: text.replace("é", "e\u0301").encode(),
}
each_save = pytest.mark.parametrize("save", SAVES)


def saved(folder, content):
    path = folder / "mes données 数据" / "kernel é.py"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return path


def cells(text):
    """How wide a terminal shows it."""
    wide = sum(unicodedata.east_asian_width(c) == "W" for c in text)
    return len(text.expandtabs()) + wide - sum(map(bool, map(unicodedata.combining, text)))


def check_diagnostic(text, path):
    """It must point at `absent`."""
    content = path.read_bytes()
    node = next(n for n in ast.walk(ast.parse(content)) if getattr(n, "id", "") == "absent")
    line = content.splitlines()[node.lineno - 1]
    column = len(line[: node.col_offset].decode()) + 1
    head, shown, marks = text.split("\n")[:3]
    assert head.startswith(f"{path}:{node.lineno}:{column}: error: 'absent' is not defined")
    assert shown == line.decode().replace("\f", " ")
    assert marks.strip() == "^~~~~~"
    assert cells(marks.partition("^")[0]) == cells(shown.partition("absent")[0])


def run(path, *words):
    return command("run", path, *words, "--device", "interp").stdout


@each_save
def test_the_command(save, tmp_path):
    path = saved(tmp_path, SAVES[save](SOURCE))
    assert run(path, "main", "größe=1").split()[-1] == str(ANSWER)
    with fails() as failure:
        run(path, "wrong")
    check_diagnostic(failure.stderr, path)


@each_save
@pytest.mark.parametrize("in_memory", [False, True])
def test_the_c_api(save, in_memory, tmp_path):
    library = ctypes.CDLL(COMMAND.parent / "libadjoin.so")
    library.aj_context_create.restype = ctypes.c_void_p
    library.aj_error.restype = ctypes.c_char_p
    content, size = SAVES[save](SOURCE), ctypes.c_size_t
    path = saved(tmp_path, content)
    context = ctypes.c_void_p(library.aj_context_create())
    module, kernel, text = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_char_p()

    def optimise(name):
        assert library.aj_module_kernel(module, name, ctypes.byref(kernel)) == 0
        return library.aj_explain(kernel, None, size(0), 0, b"optimise", ctypes.byref(text))

    assert library.aj_open_device(context, b"interp") == 0
    source = (content + b"past the end", size(len(content))) if in_memory else ()
    load = library.aj_module_parse if in_memory else library.aj_module_load
    assert load(context, bytes(path), *source, ctypes.byref(module)) == 0
    assert optimise(b"main") == 0
    assert f" {ANSWER}:i32" in text.value.decode()
    assert optimise(b"wrong") != 0
    check_diagnostic(library.aj_error(context).decode(), path)
    library.aj_context_destroy(context)


def imported(path):
    specification = importlib.util.spec_from_file_location("saved", path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


@each_save
def test_the_package(save, tmp_path):
    path = saved(tmp_path, SAVES[save](SOURCE))
    module = imported(path)
    assert module.main(größe=1) == ANSWER
    with pytest.raises(aj.AdjoinNameError) as caught:
        module.wrong()
    check_diagnostic(str(caught.value), path)


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_the_package_with_text_that_is_given_to_exec(line_end):
    text, names = SOURCE.replace("\n", line_end), {}
    exec(text, names)
    assert names["main"](1) == ANSWER


def test_the_package_knows_a_name_by_its_normal_form(tmp_path, capfd):
    text = """import adjoin as aj
MICRO, EPSILON = 2, 3
@aj.kernel
def main(PHI: int) -> int:
    print('MICRO', f'MICRO{MICRO}')  # it's
    return MICRO * EPSILON + PHI + \u03bc
"""
    text = text.replace("MICRO", "\xb5").replace("EPSILON", "\u03f5").replace("PHI", "\u03d5")
    assert imported(saved(tmp_path, text.encode())).main(10) == 18
    assert capfd.readouterr().out.endswith("\xb5 \xb52\n")


def latin(body, coding="# coding: latin-1\n"):
    top = f'{coding}"""Déjà vu."""\nimport adjoin as aj  # ±\n@aj.kernel\n'
    return f'{top}def main() -> int:\n    "À moi."\n    {body}\n'.encode("latin-1")


@pytest.mark.parametrize("coding", ["", "# coding: latin-1\n"])
def test_comments_and_docstrings_may_be_in_any_encoding(coding, tmp_path):
    assert run(saved(tmp_path, latin("return 4", coding)), "main").split()[-1] == "4"


def test_the_package_follows_a_coding_line(tmp_path):
    assert imported(saved(tmp_path, latin("é = 2; return é + ('à' == '\\xe0')"))).main() == 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (latin("été = 1"), r":7:5: error: this is not UTF-8.*\n    \ufffdt\ufffd = 1\n    \^\n"),
        (latin("print('20 °C')"), ":7:11: error: a string that is not UTF-8"),
        (latin("return len('a\\0b')"), r":7:16: error: a string that holds U\+0000"),
        (b"\xef\xbb\xbfx = $", r":1:5: error: invalid character '\$'\nx = \$\n    \^\n"),
        *(
            ((mark + SOURCE).encode(f"utf-{bits}-{order}"), ":1:1: error: this file is UTF-16")
            for mark in ("", "\ufeff")
            for bits in (16, 32)
            for order in ("le", "be")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_utf_8_is_named(content, cause, tmp_path):
    with fails(cause):
        run(saved(tmp_path, content), "main")


def test_arrays_go_by_any_path_and_name(tmp_path):
    text = (
        "import adjoin as aj\n@aj.kernel\ndef f(größe: aj.types.ndarray(float, 1)):\n größe[1] = 5"
    )
    path = saved(tmp_path, text.encode())
    np.save(path.parent / "a=b é.npy", np.float64([0.1, 2]))
    run(path, "f", f"größe={path.parent}/a=b é.npy", "--out", path.parent / "résultats 1")
    result = np.load(path.parent / "résultats 1/größe.npy")
    np.testing.assert_array_equal(result, np.float32([0.1, 5]), strict=True)


def test_a_long_line_is_shown_in_part(tmp_path):
    with fails(":1:30005: error") as failure:
        run(saved(tmp_path, ("x = " + "1, " * 10000 + "$" + ", 1" * 10000).encode()), "main")
    _, shown, marks = failure.stderr.splitlines()
    assert len(shown) < 1000
    assert shown[marks.index("^")] == "$"
