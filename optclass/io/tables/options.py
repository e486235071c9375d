"""The options that settle what a file leaves open. The command line imports this, so it imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal

from optclass.core.errors import InvalidInputError, check_choice, check_integer

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a table. Whatever is left out is worked out from the file.

    Parameters
    ----------
    drop
        Columns to leave out, such as identifiers.
    categorical
        Columns that hold categories, even if they look like numbers.
    numeric
        Columns that hold numbers, even if they look like codes (007) or like identifiers.
    keep_identifiers
        Whether columns that number or identify the rows are features too.
    weight
        A column that holds each row's weight. It is no feature.
    missing
        Further marks for a missing value. In text columns they replace the usual ones.
    header
        Whether the table starts with a row of column names.
    skip_rows
        Lines to pass over at the top of the file.
    separator
        The character between cells, or "tab" or "space".
    decimal
        The decimal mark.
    merge_spellings
        Whether labels that differ only in letter case, accents or a final full stop are the same.
    encoding
        The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.
    sheet
        The sheet of an xlsx workbook.
    """

    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    keep_identifiers: bool = False
    weight: str | None = None
    missing: tuple[str, ...] = ()
    header: bool | None = None
    skip_rows: int = 0
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    merge_spellings: bool | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        for name in ("drop", "categorical", "numeric", "missing"):
            given = getattr(self, name)
            values = (given,) if isinstance(given, str | int | float) else () if given is None else given
            object.__setattr__(self, name, tuple(map(str, values)))
        if self.weight is not None:
            object.__setattr__(self, "weight", str(self.weight))
        check_integer("skip_rows", self.skip_rows, 0)
        if self.header is not None and not isinstance(self.header, bool):
            raise InvalidInputError(f"header is {self.header!r}; give True or False, and skip_rows for lines above it.")
        if self.decimal is not None:
            check_choice("decimal mark", self.decimal, (".", ","))
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
                raise InvalidInputError(f"separator is {separator!r}; give one character, 'tab' or 'space'.")
            object.__setattr__(self, "separator", separator)
