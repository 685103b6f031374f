"""The package's own messages, which go to standard error, and how much of them is shown."""

import sys
import warnings
from types import FrameType

from ._errors import AdjoinRuntimeError, AdjoinWarning

# fmt: off
__all__ = [
    "CRITICAL", "DEBUG", "ERROR", "INFO", "TRACE", "WARN", "info", "is_logging_effective",
    "set_logging_level", "warn",
]
# fmt: on

_LEVELS = ("trace", "debug", "info", "warn", "error", "critical", "off")
TRACE, DEBUG, INFO, WARN, ERROR, CRITICAL, _ = _LEVELS
_shown = set(_LEVELS[_LEVELS.index(INFO) :])


def check_level(level: str) -> str:
    if level not in _LEVELS:
        raise AdjoinRuntimeError(f"unknown logging level {level!r}; use {', '.join(_LEVELS)}")
    return level


def set_logging_level(level: str) -> None:
    """Hides the messages below a level, such as `WARN`. The default is `INFO`."""
    first = _LEVELS.index(check_level(level))
    _shown.clear()
    _shown.update(_LEVELS[first:])


def is_logging_effective(level: str) -> bool:
    """Whether messages of this level are shown."""
    return check_level(level) in _shown


def info(message: str, *values: object, **named: object) -> None:
    """Prints a line. Any other arguments are formatted into it."""
    if INFO in _shown:
        print("[Adjoin]", _format(message, values, named), file=sys.stderr)


def warn(message: str, *values: object, **named: object) -> None:
    """Gives an `AdjoinWarning`, at the nearest line outside the package."""
    if WARN not in _shown:
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and str(frame.f_globals.get("__package__")).partition(".")[0] == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(_format(message, values, named), AdjoinWarning, stacklevel=level)


def _format(message: str, values: tuple[object, ...], named: dict[str, object]) -> str:
    return message.format(*values, **named) if values or named else message
