"""The `adjoin` script of a Python environment, which becomes the package's native command."""

import os
import signal
import sys

from . import _core


def main() -> None:
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(_core.__file__), "bin", "adjoin")
    os.execv(program, ["adjoin", *sys.argv[1:]])
