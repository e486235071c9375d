"""What the reader of each format hands over."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Column = NDArray[np.float64] | pd.Categorical


class Block(NamedTuple):
    """Some rows of a table: the columns by their position in the file, and the rows' weights if it has any."""

    columns: dict[int, Column]
    weights: NDArray[np.float64] | None = None


class Rows(Protocol):
    """A file whose header has been read.

    Attributes
    ----------
    names
        The column names; a column with none has an empty one.
    declared
        Whether the file states each column's type and labels, so that nothing need be inferred.
    """

    names: list[str]
    declared: bool

    def blocks(self, numeric: Mapping[int, bool | None]) -> Iterator[Block]:
        """Read the columns at these positions: as numbers (True), as labels (False) or as they look (None)."""


def parse_quickly(text: str, numeric: Sequence[bool], *, words: bool, **options: Any) -> list[Any] | None:
    """The columns of ``text`` by pandas' parser, as floats or categories, or ``None`` if it finds a fault.

    pandas pads a row that is too short with missing values, and does not say where a fault is. So each format has
    a careful reader too, which takes the blocks that this cannot vouch for.

    pandas' fastest way to categories turns labels such as 01 into numbers. ``words`` says to try it all the same,
    because no such labels are expected.
    """
    label_type = "category" if words else object
    try:
        frame = pd.read_csv(
            io.BytesIO(text.encode()),
            header=None,
            index_col=False,
            dtype={j: np.float64 if number else label_type for j, number in enumerate(numeric)},
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
            **options,
        )
    except (ValueError, TypeError, IndexError):
        return None
    if frame.shape[1] != len(numeric):
        return None
    columns = [column.values for _, column in frame.items()]
    if not words:
        return [column if number else as_labels(column) for column, number in zip(columns, numeric, strict=True)]
    if all(number or column.categories.dtype == "str" for column, number in zip(columns, numeric, strict=True)):
        return columns
    return parse_quickly(text, numeric, words=False, **options)


def as_labels(cells: Any) -> pd.Categorical:
    """Cells of text as categories, spelled as they are."""
    codes, labels = pd.factorize(np.asarray(cells, dtype=object))
    return pd.Categorical.from_codes(codes, pd.Index(labels, dtype="str"), validate=False)
