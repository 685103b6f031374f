"""Finds the text of a live function, and its annotations and defaults.

A decorated function's lines are taken when it is decorated, so a later edit of its file changes
nothing. Text from anywhere less certain is used only if it compiles to the function's own code.
"""

from __future__ import annotations

import functools
import linecache
import os
import re
import sys
import time
import warnings
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

from ._errors import AdjoinCompilationError, AdjoinNameError, AdjoinSyntaxError
from ._staging import KernelOnlyError

_IMPORTED_AT = time.time()
_snapshots: dict[str, list[str]] = {}  # of each file, when a function in it was last decorated
_COMMENT_STRING_OR_NAME = (
    r"(?s)#[^\n]*"
    r"|(?P<prefix>[a-zA-Z]{,2})(?P<quote>'{3}|\"{3}|'|\")(?:\\.|.)*?(?P=quote)"
    r"|(?P<name>[\w\x80-\U0010ffff]+)"
)
_FIELD = r"(?<!{){(?!{)[^}]*"


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _essence(code: CodeType) -> tuple[Any, ...]:
    constants = [_essence(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts]
    return (
        code.co_name,
        code.co_firstlineno,
        code.co_code,
        code.co_names,
        code.co_varnames,
        constants,
    )


def _defines(text: str, code: CodeType) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            whole = compile(text, code.co_filename, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return any(c.co_name == code.co_name and _essence(c) == _essence(code) for c in _codes(whole))


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if not frame.f_globals.get("__name__", "").startswith("adjoin."):
            yield frame
        frame = frame.f_back


def _candidates(code: CodeType) -> Iterator[Any]:
    """Where text with no file may still be: the command line, callers of `exec`, the history."""
    yield from sys.orig_argv
    for frame in _callers():
        yield from frame.f_code.co_consts
        yield from list(frame.f_locals.values())
        yield from list(frame.f_globals.values())
    if readline := sys.modules.get("readline"):
        count = readline.get_current_history_length()
        lines = [readline.get_history_item(i + 1) or "" for i in range(max(count - 1000, 0), count)]
        for start in reversed(range(len(lines))):
            rest = lines[start + 1 :]
            is_header = [line.startswith("@") for line in lines[start:]]
            size = next(
                (i for i, line in enumerate(rest) if line[:1].strip() and not is_header[i]),
                len(rest),
            )
            yield "\n".join(lines[start : start + size + 1]) + "\n"


def _is_unchanged(file: str) -> bool:
    try:
        return os.stat(file).st_mtime < _IMPORTED_AT
    except OSError:
        return True


def _find_lines(function: FunctionType, is_fresh: bool) -> list[str]:
    code = function.__code__
    file = code.co_filename
    if not is_fresh and file in _snapshots:
        return _snapshots[file]
    linecache.checkcache(file)
    lines = linecache.getlines(file, function.__globals__)
    known = _snapshots.get(file)
    if lines and (lines is known or _is_unchanged(file) or _has_code(lines, code)):
        if is_fresh:
            _snapshots[file] = lines
        return lines
    if known and _has_code(known, code):
        return known
    word = "lambda" if code.co_name == "<lambda>" else code.co_name
    for text in _candidates(code):
        if type(text) is str and word in text and _defines(text, code):
            return [line + "\n" for line in re.split("\r\n?|\n", text)]
    return []


def _has_code(lines: list[str], code: CodeType) -> bool:
    return _defines("".join(lines), code)


def _indentation(line: str) -> int:
    """A form feed starts the count again."""
    return len(line[: len(line) - len(line.lstrip())].rpartition("\f")[2])


def _cut_definition(lines: list[str], code: CodeType) -> str:
    first = code.co_firstlineno - 1
    end = max(max(line or 0, last or 0) for line, last, _, _ in code.co_positions())
    # What compiles to no instruction has no position.
    header = next(
        i for i in range(first, len(lines)) if lines[i].lstrip().startswith(("def ", "async "))
    )
    end = max(end, header + 1)
    margin = _indentation(lines[header])
    while end < len(lines) and (
        lines[end].lstrip()[:1] in ("", "#", ")") or _indentation(lines[end]) > margin
    ):
        end += 1
    return "".join(lines[first:end])


def _cut_lambda(lines: list[str], code: CodeType) -> str:
    import ast

    spans = [(a, c, b, d) for a, b, c, d in code.co_positions() if a and (c or d)]
    found = [
        node
        for node in ast.walk(ast.parse("".join(lines)))
        if isinstance(node, ast.Lambda)
        and node.lineno == code.co_firstlineno
        and all(
            (node.body.lineno, node.body.col_offset) <= span[:2]
            and span[2:] <= (node.body.end_lineno, node.body.end_col_offset)
            for span in spans
        )
    ]
    node = found[-1]
    parts = [line.encode() for line in lines[node.lineno - 1 : node.end_lineno]]
    parts[-1] = parts[-1][: node.end_col_offset]
    parts[0] = b" " * (node.col_offset - 1) + b"(" + parts[0][node.col_offset :]
    return b"".join(parts).decode() + ")"


def _normalise_names(text: str) -> str:
    """Python knows a name by its NFKC form, so the micro sign that a keyboard gives is a mu."""
    if text.isascii():
        return text
    import unicodedata

    def normalise(match: re.Match[str]) -> str:
        if match["name"]:
            return unicodedata.normalize("NFKC", match[0])
        if "f" in (match["prefix"] or "").lower():
            return re.sub(_FIELD, lambda field: _normalise_names(field[0]), match[0])
        return match[0]

    return re.sub(_COMMENT_STRING_OR_NAME, normalise, text)


class Source:
    """With `is_fresh`, the function is being decorated, so its surroundings are still there."""

    def __init__(self, function: Any, is_fresh: bool = False) -> None:
        while is_fresh and hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        if not isinstance(function, FunctionType):
            raise AdjoinSyntaxError(f"expected a function to decorate, not {function!r}")
        self.function = function
        self._lines = _find_lines(function, is_fresh)
        self._locals: dict[str, Any] = {}
        quoted = [text for text in function.__annotations__.values() if isinstance(text, str)]
        if is_fresh and quoted:
            self._remember(" ".join(quoted))

    def _remember(self, annotations: str) -> None:
        """Keeps the locals that annotations name, from the scopes that enclose the function."""
        code = self.function.__code__
        words = set("".join(c if c.isalnum() or c == "_" else " " for c in annotations).split())
        for frame in _callers():
            if any(constant is code for constant in frame.f_code.co_consts):
                code = frame.f_code
                found = words & frame.f_locals.keys()
                self._locals = {name: frame.f_locals[name] for name in found} | self._locals

    def text(self) -> tuple[int, str]:
        """How many lines precede the function, and its own."""
        code = self.function.__code__
        cut = _cut_lambda if code.co_name == "<lambda>" else _cut_definition
        try:
            return code.co_firstlineno - 1, _normalise_names(cut(self._lines, code))
        except (StopIteration, IndexError):
            raise AdjoinCompilationError(
                f"cannot find the source of {code.co_name}(), from {code.co_filename}; define it "
                "in a file or a notebook, and do not edit the file while the program starts"
            ) from None

    def annotations(self) -> dict[str, Any]:
        found = dict(self.function.__annotations__)
        for name, annotation in found.items():
            try:
                while isinstance(found[name], str):
                    found[name] = eval(found[name], self.function.__globals__, self._locals)
            except NameError as error:
                found[name] = AdjoinNameError(f"{error}, in the annotation '{annotation}'")
        return found

    def defaults(self) -> dict[str, Any]:
        code = self.function.__code__
        positional = zip(
            reversed(code.co_varnames[: code.co_argcount]),
            reversed(self.function.__defaults__ or ()),
            strict=False,
        )
        return dict(positional) | (self.function.__kwdefaults__ or {})


class Inlined:
    """A function that kernels inline. With `runs_in_python`, Python can call it too."""

    def __init__(self, function: Any, runs_in_python: bool = False, is_real: bool = False) -> None:
        source = Source(function, is_fresh=True)
        functools.update_wrapper(self, function)
        self._source = source
        self._is_real = is_real
        self._in_python = function if runs_in_python else None

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if self._in_python is None:
            raise KernelOnlyError(
                f"{self._source.function.__name__}() is a @func: such functions cannot be called "
                "from Python-scope, only from a kernel; a @pyfunc can be called from both"
            )
        return self._in_python(*arguments, **named)

    def __get__(self, owner: Any, _: Any = None) -> Any:
        return self if owner is None else MethodType(self, owner)
