"""What the reader of each format hands over."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True)
class Labels:
    """A column of categories: each row's position among the ``names``, or -1 if it is missing."""

    codes: NDArray[Any]
    names: list[Any]

    @classmethod
    def of(cls, cells: NDArray[Any]) -> "Labels":
        """The cells as they are, in the order in which they first occur."""
        codes, names = pd.factorize(cells)
        return cls(codes, names.tolist())

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: NDArray[Any]) -> "Labels":
        """These rows, with only the names that occur in them."""
        codes = self.codes[rows]
        return Labels(codes, self.names).renamed(
            self.names, [self.names[code] for code in np.unique(codes[codes >= 0])]
        )

    def renamed(self, names: Sequence[str | None], kept: list[str] | None = None) -> "Labels":
        """The column with other names, sorted or in the order of ``kept``. Equal ones merge; ``None`` is missing."""
        kept = sorted({name for name in names if name is not None}) if kept is None else kept
        if names == kept:
            return Labels(self.codes, kept)
        position: dict[str | None, int] = {name: code for code, name in enumerate(kept)}
        codes = np.array([*(position.get(name, -1) for name in names), -1], np.min_scalar_type(-len(kept) - 1))
        return Labels(codes.take(self.codes), kept)


Column: TypeAlias = NDArray[np.float64] | Labels


class Block(NamedTuple):
    """Some rows of a table.

    Attributes
    ----------
    columns
        The columns, by their position in the file.
    weights
        The rows' weights, if the file has any.
    written
        Gives the text of a column of numbers, if the file has it and the column's type was not given.
    """

    columns: dict[int, Column]
    weights: NDArray[np.float64] | None = None
    written: Callable[[int], Labels | None] = lambda _: None


class Rows(ABC):
    """A file whose header has been read.

    Attributes
    ----------
    names
        The column names; a column with none has an empty one.
    declared
        Whether the file states each column's type and labels, so that nothing need be inferred.
    inputs, outputs
        The names of the features and of the class columns, if the file states them.
    """

    names: list[str]
    declared: bool
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()

    @abstractmethod
    def blocks(self, numeric: Mapping[int, bool | None]) -> Iterator[Block]:
        """Read the columns at these positions: as numbers (True), as labels (False) or as they look (None)."""
