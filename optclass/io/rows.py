"""What the reader of each format hands over."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Column: TypeAlias = NDArray[np.float64] | pd.Categorical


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
    numbers = [j for j, number in enumerate(numeric) if number]
    labels = [j for j, number in enumerate(numeric) if not number]
    # Stating types costs time for each column, and a converter for each cell, so the choice depends on the shape.
    categories = words and len(labels) * len(text) > 1_000 * len(numeric) ** 2
    types: dict[str, Any] = (
        {"dtype": dict.fromkeys(labels, "category")} if categories else {"converters": dict.fromkeys(labels, str)}
    )
    try:
        frame = pd.read_csv(
            io.BytesIO(text.encode()),
            header=None,
            index_col=False,
            keep_default_na=False,
            skipinitialspace=" " in text,  # It slows the parser by a third.
            low_memory=False,
            **types,
            **options,
        )
    except (ValueError, TypeError, IndexError):
        return None
    dtypes = frame.dtypes.tolist()
    if len(dtypes) != len(numeric) or any(dtypes[j].kind not in "fiu" for j in numbers):
        return None
    if categories and any(dtypes[j].categories.dtype != "str" for j in labels):
        return parse_quickly(text, numeric, words=False, **options)
    columns = {j: frame[j].values if categories else as_labels(frame[j]) for j in labels}
    columns |= zip(numbers, frame.take(numbers, axis=1).to_numpy(np.float64).T, strict=True)
    return [columns[j] for j in range(len(numeric))]


def as_labels(cells: Any) -> pd.Categorical:
    """Cells of text as categories, spelled as they are."""
    codes, labels = pd.factorize(np.asarray(cells, dtype=object))
    return pd.Categorical.from_codes(codes, pd.Index(labels, dtype="str"), validate=False)
