"""The file of finished runs: one line of JSON each, only ever appended to."""

import base64
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from optclass.io.settings import KeyValues

_FILE = "runs.jsonl"


def read_journal(folder: Path) -> dict[str, KeyValues]:
    """The latest record under each key."""
    records = {}
    with suppress(FileNotFoundError), (folder / _FILE).open("rb") as lines:
        for line in lines:
            with suppress(ValueError):  # A kill or a full disk cut this line short, so its run is done again.
                record = json.loads(line)
                records[record["key"]] = record
    return records


@contextmanager
def open_journal(folder: Path) -> Iterator[Callable[[KeyValues], None]]:
    """Yield a function that saves one record at once."""
    with (folder / _FILE).open("ab") as file:
        if file.tell():
            file.write(b"\n")  # Ends a line that was cut short.

        def save(record: KeyValues) -> None:
            file.write(json.dumps(record).encode() + b"\n")
            file.flush()

        yield save


def pack(codes: np.ndarray) -> str:
    """Compress a vector of whole numbers into text that fits in a line of JSON."""
    return base64.b64encode(zlib.compress(codes.astype("<i4").view("u1").reshape(-1, 4).T.tobytes(), 1)).decode()


def unpack(text: str) -> np.ndarray:
    """The vector that :func:`pack` was given."""
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "u1").reshape(4, -1).T.copy().view("<i4").ravel()
