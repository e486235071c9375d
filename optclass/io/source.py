"""A file's text, in blocks of whole lines."""

import bz2
import codecs
import gzip
import io
import lzma
import math
import re
import unicodedata
import zlib
from collections.abc import Iterator
from typing import Any

from charset_normalizer import from_bytes

from optclass.core.errors import InvalidInputError

BLOCK_BYTES = 1 << 22
MAX_LINE_CHARACTERS = 1 << 26

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_INVISIBLE = "\0\x1a\u200b\ufeff"


def unpacked(file: io.BufferedReader) -> Any:
    """``file``, decompressed if it is gzip, bzip2 or xz."""
    start = file.peek(8)
    return next((unpack(file) for magic, unpack in _UNPACKERS.items() if start.startswith(magic)), file)


def tidy(text: str) -> str:
    """``text`` with composed accents and plain spaces, and without the invisible marks that exports leave."""
    for mark in _INVISIBLE:
        if mark in text:  # Much faster than replacing nothing.
            text = text.replace(mark, "")
    if "\x1b" in text:
        text = re.sub(r"\x1b\[[\d;]*m", "", text)
    return text if text.isascii() else unicodedata.normalize("NFC", text.replace("\xa0", " "))


def text_blocks(file: Any, encoding: str | None) -> Iterator[str]:
    """The text of a binary ``file`` in blocks that end with a line; every line ends with a line feed."""
    try:
        data = file.read(BLOCK_BYTES)
        encoding = encoding or _encoding_of(data)
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
        rest = ""
        while following := file.read(BLOCK_BYTES):
            text = rest + decoder.decode(data)
            end = text.rfind("\n") + 1
            data, rest = following, text[end:]
            if len(rest) > MAX_LINE_CHARACTERS:
                raise InvalidInputError(f"A line is longer than {MAX_LINE_CHARACTERS:,} characters; give a table.")
            if end:
                yield tidy(text[:end])
        text = rest + decoder.decode(data, final=True)
        yield tidy(text if text.endswith("\n") else text + "\n")
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError) as error:
        raise InvalidInputError(f"The compressed file is damaged or cut short ({error}); copy it again.") from error
    except (UnicodeError, LookupError) as error:
        raise InvalidInputError(f"The text cannot be read ({error}); name its encoding with --encoding.") from error


def _encoding_of(data: bytes) -> str:
    end = len(data)
    while len(data) == BLOCK_BYTES and end and data[end - 1] > 127:  # A full block may end inside a character.
        end -= 2
    matches = from_bytes(data[:end], cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    # A table has too little prose for the library's ranking, which can prefer Windows-1252 to valid UTF-8.
    match = max(matches, key=lambda match: match.encoding == "utf_8", default=None)
    if match is None:
        raise InvalidInputError("This is not a text file; give CSV, TSV, ARFF or xlsx, or name its --encoding.")
    return match.encoding
