"""Standard error: notes, warnings and progress. Standard output is for results alone."""

import io
import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tqdm import tqdm

FAILED = 1
BAD_INPUT = 2
UNSETTLED = 3
INTERRUPTED = 130

_REMEDY = re.compile(r"\b([Rr]aise|give) (\w+ and )*\w+")
_OPTIONS = {name: f"--{name.replace('_', '-')}" for name in ("time_limit", "max_nodes", "candidates", "batches")}
_OPTIONS["sample_weight"] = "--weight"


def in_options(message: str) -> str:
    """``message`` with options in place of Python's arguments, where it says what to raise, to give or to use."""
    message = re.sub(r"max_nodes=(\d+), time_limit=None", r"--max-nodes \1 --time-limit none", message)
    return _REMEDY.sub(lambda remedy: " ".join(_OPTIONS.get(word, word) for word in remedy[0].split()), message)


def say(message: object) -> None:
    """Write a line to standard error, above any progress bar."""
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
        self.once(f"warning: {in_options(str(message))}")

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
