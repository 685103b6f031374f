"""The `adjoin` script of a Python environment, which becomes the package's native command.

It is outside the package, since importing that and NumPy takes longer than most commands do.
"""

import os
import signal
import sys


def main() -> None:
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "adjoin", "bin", "adjoin")
    os.execv(program, ["adjoin", *sys.argv[1:]])
