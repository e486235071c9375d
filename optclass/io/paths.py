"""Paths as users give them."""

import os
from pathlib import Path

from optclass.core.errors import InvalidInputError


def as_path(path: str | os.PathLike[str]) -> Path:
    """``path``, with a leading ``~`` as the home folder. An open file or a table in its place is refused."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidInputError(f"Give the path of a file or folder, not an object of type {type(path).__name__}.")
    return Path(os.path.expanduser(path))  # Path.expanduser raises on a name such as ~draft.csv.
