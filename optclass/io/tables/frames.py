"""Blocks of rows, put together as pandas holds them."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from optclass.io.tables.rows import Block, Column, Labels


def joined(parts: Sequence[Column], sort: bool) -> Any:
    """One column from its parts: floats, or categories that are sorted or else in their first order."""
    labelled = [part for part in parts if isinstance(part, Labels)]
    if not labelled:
        return np.concatenate(parts)  # type: ignore[arg-type]
    names = list(dict.fromkeys(chain.from_iterable(part.names for part in labelled)))
    names = sorted(names) if sort else names
    # A column of labels passes for numbers while all of its cells are missing.
    codes = [p.renamed(p.names, names).codes if isinstance(p, Labels) else np.full(len(p), -1, np.int8) for p in parts]
    return pd.Categorical.from_codes(np.concatenate(codes), pd.Index(names, dtype="str"), validate=False)


def frame(blocks: Sequence[Block], positions: dict[str, int], index: pd.RangeIndex, sort: bool) -> pd.DataFrame:
    """The columns at these ``positions``, with the numbers in one matrix."""
    labelled = {j for block in blocks for j, column in block.columns.items() if isinstance(column, Labels)}
    numbers = {name: j for name, j in positions.items() if j not in labelled}
    cells: list[Any] = [block.columns[j] for j in numbers.values() for block in blocks]
    matrix = np.concatenate(cells or [[]]).reshape(len(numbers), len(index))
    X = pd.DataFrame(matrix.T, index, pd.Index(list(numbers), dtype="str"), copy=False)
    labels = {name: joined([b.columns[j] for b in blocks], sort) for name, j in positions.items() if j in labelled}
    return pd.concat([X, pd.DataFrame(labels, index, copy=False)], axis=1)[list(positions)] if labels else X
