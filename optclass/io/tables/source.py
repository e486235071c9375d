"""A file's text, in blocks of whole lines."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import unicodedata
import zlib
from collections.abc import Iterator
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
    pieces = (text[start : start + 2**17].encode() for start in range(0, len(text), 2**17))
    return sum(int(np.count_nonzero(np.frombuffer(piece, np.uint8) == 10)) for piece in pieces)


def tidy(text: str) -> str:
    """``text`` with composed accents and plain spaces, and without the invisible marks that exports leave."""
    for mark in _INVISIBLE:
        if mark in text:  # Much faster than replacing nothing.
            text = text.replace(mark, "")
    if "\x1b" in text:
        text = re.sub(r"\x1b\[[\d;]*m", "", text)
    return text if text.isascii() else unicodedata.normalize("NFC", text.replace("\xa0", " "))


def text_blocks(file: io.BufferedReader, encoding: str | None, whole: bool) -> Iterator[str]:
    """The text of ``file``, decompressed, in blocks that end with a line; every line ends with a line feed.

    ``whole`` says that the caller will keep all of it.
    """
    try:
        blocks = _byte_blocks(file, whole)
        data = next(blocks, b"")
        if encoding is None:
            found = chardet.detect(data, max_bytes=BLOCK_BYTES, include_encodings=_ENCODINGS)["encoding"]
            encoding = (
                "utf-8" if found in (None, "ascii") else found
            )  # The first block may end before the first accent.
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
        rest: list[str] = []
        for following in blocks:
            text, data = decoder.decode(data), following
            if end := text.rfind("\n") + 1:
                yield _lines([*rest, text[:end]])
                rest = []
            rest.append(text[end:])
            _check_length(sum(map(len, rest)))
        text = decoder.decode(data, final=True)
        yield _lines([*rest, text] if text.endswith("\n") else [*rest, text, "\n"])
    except (UnicodeError, LookupError) as error:
        raise InvalidInputError(f"This is not a text file, or its --encoding must be named ({error}).") from error


def _byte_blocks(file: io.BufferedReader, whole: bool) -> Iterator[bytes]:
    start = file.peek(8)
    source = next((unpack(file) for magic, unpack in _UNPACKERS.items() if re.match(magic, start)), file)
    size = 0
    try:
        while data := source.read(BLOCK_BYTES):
            size += len(data)
            if whole and source is not file and size >= _EXPANSION_KNOWN_BYTES and file.seekable():
                expansion = size / file.tell()
                large = expansion * os.fstat(file.fileno()).st_size > LARGE_BYTES
                if expansion > (limit := MAX_EXPANSION_OF_LARGE if large else MAX_EXPANSION):
                    raise InvalidInputError(
                        f"The compressed file expands more than {limit:,} times{', to gigabytes' * large}. "
                        "Unpack it first if it is really a table, or read it in chunks."
                    )
            yield data
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        if source is file:
            raise
        raise InvalidInputError(f"The compressed file is damaged or cut short ({error}); copy it again.") from error


def _check_length(characters: int) -> None:
    if characters > MAX_LINE_CHARACTERS:
        raise InvalidInputError(f"A line is longer than {MAX_LINE_CHARACTERS:,} characters; give a table.")


def _lines(pieces: list[str]) -> str:
    """The tidy text of ``pieces``, unless a line of it is too long to be a row."""
    text, step = "".join(pieces), MAX_COLUMNS // 2
    if any(text.find("\n", start, start + step) < 0 for start in range(0, len(text), step)):
        for line in text.split("\n"):
            _check_length(len(line))
            if len(line) >= MAX_COLUMNS and any(line.count(separator) >= MAX_COLUMNS for separator in ",;\t| "):
                raise InvalidInputError(f"A line has more than {MAX_COLUMNS:,} cells; use fewer columns.")
    return tidy(text)
