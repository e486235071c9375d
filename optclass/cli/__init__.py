"""The ``optclass`` command. Whatever is slow to import is imported by the command that needs it."""

import gc
import sys


def main() -> None:
    """Run the command line, and exit with its status."""
    # Importing makes objects that all stay alive; looking for garbage among them would take a fifth of a short run.
    gc.set_threshold(200_000, 30, 30)
    try:
        from optclass.cli.app import run
        from optclass.cli.deferred import defer_unused_modules

        defer_unused_modules()
        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    gc.freeze()
    sys.exit(status)
