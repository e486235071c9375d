"""Blocks of rows, put together as pandas holds them."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from optclass.io.rows import Block, Column, Labels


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
    """The columns at these ``positions``, with all numbers in one matrix."""
    labelled = {j for block in blocks for j, column in block.columns.items() if isinstance(column, Labels)}
    numbers = {place: j for place, j in enumerate(positions.values()) if j not in labelled}
    parts: list[tuple[Any, Any]] = [
        (joined([block.columns[j] for block in blocks], sort), np.array([place]))
        for place, j in enumerate(positions.values())
        if j in labelled
    ]
    if numbers:
        cells: list[Any] = [block.columns[j] for j in numbers.values() for block in blocks]
        parts.append((np.concatenate(cells).reshape(len(numbers), len(index)), np.array(list(numbers))))
    return create_dataframe_from_blocks(parts, index, pd.Index(list(positions), dtype="str"))
