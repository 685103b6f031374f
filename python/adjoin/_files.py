"""Writes a file whole or not at all."""

import contextlib
import os
import stat
from collections.abc import Iterable

Path = str | os.PathLike[str]


def _write(path: Path, mode: str, parts: Iterable[bytes]) -> None:
    with open(path, mode) as file:
        file.writelines(parts)


def _replace(path: str, parts: Iterable[bytes]) -> None:
    draft = os.path.join(os.path.dirname(path), f".adjoin-{os.urandom(8).hex()}")
    try:
        _write(draft, "xb", parts)
        with contextlib.suppress(FileNotFoundError):
            os.chmod(draft, stat.S_IMODE(os.stat(path).st_mode))
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.remove(draft)
        raise


def _may_replace(path: str) -> bool:
    """A device or a pipe must stay what it is, and permissions must mean what they do to `open`."""
    return os.path.isfile(path) and all(
        os.access(p, os.W_OK) for p in (path, os.path.dirname(path))
    )


def write_whole(path: Path, parts: Iterable[bytes]) -> None:
    """A failure leaves any older file as it was, and raises an OSError that names `path`."""
    target = os.path.realpath(path)
    try:
        if _may_replace(target) or not os.path.exists(path):
            _replace(target, parts)
        else:
            _write(path, "wb", parts)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
