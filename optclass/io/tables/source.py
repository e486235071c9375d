"""A file's text, in blocks of whole lines."""

import bz2
import gzip
import io
import lzma
import os
import re
import unicodedata
import zlib
from collections.abc import Generator
from typing import Any

import chardet
import numpy as np

from optclass.core.errors import InvalidInputError

BLOCK_BYTES = 1 << 22
BLOCK_CELLS = 1 << 23  # Sparse rows are made dense so many cells at a time.
MAX_LINE_CHARACTERS = 1 << 26
MAX_COLUMNS = 1_000_000
MAX_SPARSE_CELLS = 100_000_000
MAX_EXPANSION = 1_000
MAX_EXPANSION_OF_LARGE, LARGE_BYTES = 100, 10**9

_EXPANSION_KNOWN_BYTES = 1 << 23  # The start of a file says little about how far all of it expands.
_UNPACKERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh[1-9]1AY": bz2.open, rb"\xfd7zXZ": lzma.open}
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_INVISIBLE = "\0\x1a\u200b\ufeff"


def count_lines(text: str) -> int:
    """The line feeds in ``text``, counted faster than ``str.count`` does."""
    return int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n")))


def tidy(text: str) -> str:
    """``text`` with composed accents and plain spaces, and without the invisible marks that exports leave."""
    for mark in _INVISIBLE:
        text = text.replace(mark, "") if mark in text else text
    if "\x1b" in text:
        text = re.sub(r"\x1b\[[\d;]*m", "", text)
    return text if text.isascii() else unicodedata.normalize("NFC", text.replace("\xa0", " "))


def text_blocks(file: io.BufferedReader, encoding: str | None, whole: bool) -> Generator[str, None, None]:
    """The tidy text of ``file``, decompressed, in blocks that end with a line; every line ends with a line feed.

    ``whole`` says that the caller will keep all of it.
    """
    source = next((unpack(file) for magic, unpack in _UNPACKERS.items() if re.match(magic, file.peek(8))), file)
    data = io.BufferedReader(source, BLOCK_BYTES)
    try:
        stream = io.TextIOWrapper(data, encoding or _encoding_of(data.peek()))
        while text := stream.read(BLOCK_BYTES):
            text += "" if text.endswith("\n") else stream.readline(MAX_LINE_CHARACTERS + 1).removesuffix("\n") + "\n"
            if whole and source is not file and file.seekable():
                _check_expansion(source.tell(), file)
            _check_lines(text)
            yield tidy(text)
    except (UnicodeError, LookupError) as error:
        raise InvalidInputError(f"This is not a text file, or its --encoding must be named ({error}).") from error
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        if source is file:
            raise
        raise InvalidInputError(f"The compressed file is damaged or cut short ({error}); copy it again.") from error
    finally:
        data.detach()  # The caller closes the file.


def _encoding_of(start: bytes) -> str:
    """The encoding that chardet finds. ASCII counts as UTF-8, since the first accent may come after the ``start``."""
    found = chardet.detect(start, max_bytes=BLOCK_BYTES, include_encodings=_ENCODINGS)["encoding"]
    return "utf-8" if found in (None, "ascii") else found


def _check_expansion(unpacked: int, file: io.BufferedReader) -> None:
    """Refuse a compressed ``file`` that, to judge by the bytes ``unpacked`` so far, expands too far."""
    expansion = unpacked / file.tell()
    large = expansion * os.fstat(file.fileno()).st_size > LARGE_BYTES
    if unpacked >= _EXPANSION_KNOWN_BYTES and expansion > (limit := MAX_EXPANSION_OF_LARGE if large else MAX_EXPANSION):
        raise InvalidInputError(
            f"The compressed file expands more than {limit:,} times{', to gigabytes' * large}. "
            "Unpack it first if it is really a table, or read it in chunks."
        )


def _check_lines(text: str) -> None:
    """Refuse a line that is too long to be a row."""
    step = min(MAX_COLUMNS, MAX_LINE_CHARACTERS) // 2
    if any(text.find("\n", start, start + step) < 0 for start in range(0, len(text), step)):
        for line in text.split("\n"):
            if len(line) > MAX_LINE_CHARACTERS:
                raise InvalidInputError(f"A line is longer than {MAX_LINE_CHARACTERS:,} characters; give a table.")
            if len(line) >= MAX_COLUMNS and any(line.count(separator) >= MAX_COLUMNS for separator in ",;\t| "):
                raise InvalidInputError(f"A line has more than {MAX_COLUMNS:,} cells; use fewer columns.")
