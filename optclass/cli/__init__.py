"""The ``optclass`` command."""

import sys

from optclass.cli.console import INTERRUPTED


def main() -> None:
    """Run the command line, and exit with its status."""
    try:
        from optclass.cli.app import run

        status = run(sys.argv[1:])
    except KeyboardInterrupt:  # Ctrl-C came during the import.
        status = INTERRUPTED
    sys.exit(status)
