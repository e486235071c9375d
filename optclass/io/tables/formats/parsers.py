"""A regular block of rows, by a compiled parser that rounds every number correctly.

pandas' parser is the faster one for each cell, and NumPy's for each column, so the shape of a block chooses between
them. Neither says where a fault is, and pandas pads a short row with missing values. So each format has a careful
reader too, which takes the blocks that these cannot vouch for.
"""

import io
from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from optclass.io.tables.rows import Labels

# NumPy is faster while a block has fewer characters for each column than this: with its own conversion of numbers, and
# with one in Python.
_SHORT, _VERY_SHORT = 6_000, 2_000
# pandas rounds correctly by default from 3.1 on, and there it warns of this option.
_EXACT = {} if tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1) else {"float_precision": "round_trip"}


class Dialect(NamedTuple):
    """How the cells are written. ``marks`` stand for a missing number."""

    separator: str = ","
    quote: str = '"'
    decimal: str = "."
    marks: Collection[str] = ()


def parse_quickly(
    text: str, numeric: Sequence[bool], dialect: Dialect, words: Collection[int] = ()
) -> list[Any] | None:
    """The columns of ``text`` as floats or :class:`Labels`, or ``None`` if there is a fault.

    ``words`` are the columns that are expected to hold words. They take pandas' fastest way to categories, which would
    turn a column of labels such as 01 into numbers.
    """
    separator, quote, decimal, marks = dialect
    if not text or text.isspace() or text.count(separator, 0, text.find("\n")) > 20 * len(numeric) + 1_000:
        return None
    short = len(text) < len(numeric) * (_VERY_SHORT if marks or decimal != "." else _SHORT)
    try:
        # NumPy knows no spaces beside a quote or in runs, and lets a quote stay open.
        if short and separator != " " and not (quote in text and _has_loose_quote(text, dialect)):
            return _by_numpy(text, numeric, dialect)
        return _by_pandas(text, numeric, dialect, words)
    except (ValueError, TypeError, IndexError):
        return None


def _has_loose_quote(text: str, dialect: Dialect) -> bool:
    """Whether a quote has a space beside it, or stays open."""
    return f" {dialect.quote}" in text or f"{dialect.quote} " in text or text.count(dialect.quote) % 2 == 1


def _by_numpy(text: str, numeric: Sequence[bool], dialect: Dialect) -> list[Any]:
    separator, quote, decimal, marks = dialect
    other = "," if decimal == "." else "."

    def number(cell: str) -> float:
        if cell.lstrip(" ") in marks:
            return np.nan
        if other in cell or "_" in cell:  # Python would read 1_000.
            raise ValueError(cell)
        return float(cell.replace(decimal, "."))

    runs = [(is_number, len(list(run))) for is_number, run in groupby(numeric)]
    rows = np.loadtxt(
        io.StringIO(text) if quote in text else text.split("\n"),
        [(str(i), np.float64 if is_number else object, (length,)) for i, (is_number, length) in enumerate(runs)],
        comments=None,
        delimiter=separator,
        converters={j: number for j in range(len(numeric)) if numeric[j]} if marks or decimal != "." else None,
        quotechar=quote,
        ndmin=1,
    )
    columns: list[Any] = []
    for i, (is_number, _) in enumerate(runs):
        columns.extend(rows[str(i)].T if is_number else map(_unindented, rows[str(i)].T))
    return columns


def _unindented(cells: Any) -> Labels:
    """The cells as labels, without leading spaces, as pandas gives them."""
    labels = Labels.of(cells)
    names = [name.lstrip(" ") for name in labels.names]
    return labels.renamed(names, list(dict.fromkeys(names)))


def _by_pandas(text: str, numeric: Sequence[bool], dialect: Dialect, words: Collection[int]) -> list[Any] | None:
    numbers = [j for j, number in enumerate(numeric) if number]
    labels = {j: "category" if j in words else "object" for j, number in enumerate(numeric) if not number}
    frame = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=dialect.separator,
        quotechar=dialect.quote,
        decimal=dialect.decimal,
        header=None,
        dtype=labels,
        index_col=False,
        keep_default_na=False,
        skipinitialspace=" " in text,  # It slows the parser by a third.
        low_memory=False,
        **({"na_values": dict.fromkeys(numbers, dialect.marks)} if dialect.marks else {"na_filter": False}),
        **_EXACT,
    )
    columns = [column.values for _, column in frame.items()]
    if len(columns) != len(numeric) or any(columns[j].dtype.kind not in "fiu" for j in numbers):
        return None
    for j in numbers:
        columns[j] = columns[j].astype(np.float64, copy=False)
    for j, kind in labels.items():
        if kind == "category" and columns[j].categories.inferred_type != "string":
            return _by_pandas(text, numeric, dialect, ())
        columns[j] = (
            Labels.of(columns[j]) if kind == "object" else Labels(columns[j].codes, columns[j].categories.tolist())
        )
    return columns
