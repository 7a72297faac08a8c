"""The `tegula` command."""

import signal
import sys

from . import _core


def main() -> int:
    # Python's own handler would not run until the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _core.command(["tegula", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
