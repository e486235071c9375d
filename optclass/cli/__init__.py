"""The ``optclass`` command."""

import signal
import sys

from optclass.cli.console import INTERRUPTED


def main() -> None:
    """Run the command line, and exit with its status. SIGTERM acts as Ctrl-C does."""
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from optclass.cli.app import run

        status = run(sys.argv[1:])
    except KeyboardInterrupt:  # Ctrl-C came during the import.
        status = INTERRUPTED
    sys.exit(status)
