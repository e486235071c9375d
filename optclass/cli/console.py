"""Standard error: notes, warnings and progress. Standard output is for results alone."""

import io
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

FAILED = 1
BAD_INPUT = 2
UNSETTLED = 3
INTERRUPTED = 130


def say(message: object) -> None:
    """Write a line to standard error, above any progress bar."""
    from tqdm import tqdm

    with suppress(OSError):  # A log on a full disk must not cost the result.
        tqdm.write(str(message), file=sys.stderr, nolock=True)


class _Notes(logging.Handler):
    """Says each note or warning once, though a file may be read twice."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            say(message)

    def warn(self, message: object, *_: object, **__: object) -> None:
        as_options = str(message).replace("Raise time_limit", "Raise --time-limit")
        self.once(f"warning: {as_options.replace('Raise max_nodes', 'Raise --max-nodes')}")

    def emit(self, record: logging.LogRecord) -> None:
        self.once(f"note: {record.getMessage()}")


@contextmanager
def messages_shown() -> Iterator[None]:
    """Show the package's notes and all warnings as plain lines, and write UTF-8 whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    notes, logger = _Notes(), logging.getLogger("optclass")
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(notes)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = notes.warn
            yield
    finally:
        logger.removeHandler(notes)
        logger.setLevel(level)
