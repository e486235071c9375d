"""The rows that a dissimilarity compares."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import validate_data

from optclass.core.columns import coded_table
from optclass.core.errors import InvalidInputError
from optclass.core.validation import Array, as_invalid_input, as_table, column_names


@dataclass(frozen=True)
class Table:
    """Some columns of the user's rows.

    Attributes
    ----------
    values
        The numbers, with a code for each category and NaN for a missing cell.
    categorical
        Which columns hold codes.
    names
        The columns' names.
    source, places
        The user's own table, and where these columns stand in it.
    """

    values: Array
    categorical: list[bool]
    names: list[str]
    source: Any
    places: list[int]

    def locate(self, columns: Any) -> list[int]:
        """The positions of ``columns``: a name, a position, a slice or a list."""
        if isinstance(columns, slice):
            return list(range(len(self.names)))[columns]
        positions = []
        for column in [columns] if isinstance(columns, str | Integral) else columns:
            if isinstance(column, Integral) and not isinstance(column, bool) and 0 <= int(column) < len(self.names):
                positions.append(int(column))
            elif isinstance(column, str) and column in self.names:
                positions.append(self.names.index(column))
            else:
                raise InvalidInputError(f"There is no column {column!r}; give a position or one of {self.names[:20]}.")
        return positions

    def select(self, columns: Sequence[int]) -> "Table":
        """The columns at these positions."""

        def picked(items: list[Any]) -> list[Any]:
            return [items[j] for j in columns]

        values = self.values[:, columns]
        return Table(values, picked(self.categorical), picked(self.names), self.source, picked(self.places))

    def cells(self) -> NDArray[Any]:
        """The cells as the user gave them; floats if every column holds numbers."""
        return np.asarray(self.source, dtype=object)[:, self.places] if any(self.categorical) else self.values

    def numbers(self, metric: str, *, missing: bool = False) -> Array:
        """The values, for a ``metric`` that takes no categories and, unless ``missing``, no missing cell."""
        if any(self.categorical):
            name = self.names[self.categorical.index(True)]
            raise InvalidInputError(f"Column {name!r} holds categories, and {metric} needs numbers; use 'gower'.")
        return self.values if missing else self.complete(metric)

    def complete(self, metric: str) -> Array:
        """The values, for a ``metric`` that takes no missing cell."""
        if (missing := np.isnan(self.values)).any():
            row, j = np.argwhere(missing)[0]
            raise InvalidInputError(
                f"Column {self.names[j]!r} has a missing value (NaN) in row {row}, which {metric} cannot compare; "
                "use 'gower'."
            )
        return self.values


def read_rows(estimator: Any, X: Any, *, reset: bool, precomputed: bool = False) -> Table:
    """``X`` as a table. ``reset`` notes its columns on ``estimator``, as ``fit`` must."""
    if precomputed:
        with as_invalid_input():
            values = validate_data(estimator, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
        check_dissimilarities(values, range(values.shape[1]))
        categorical = [False] * values.shape[1]
    else:
        values = coded_table(estimator, X := as_table(X, estimator), reset=reset)
        categorical = [known is not None for known in estimator.categories_]
    return Table(values, categorical, column_names(estimator), X, list(range(values.shape[1])))


def take_rows(table: Table, rows: Any) -> Any:
    """A copy of these rows in the user's own form: a frame for a frame, or else an array."""
    if isinstance(table.source, pd.DataFrame):
        return table.source.take(rows)
    return table.cells()[rows]


def check_dissimilarities(matrix: Array, prototypes: Any, rows: Any = None) -> None:
    """Refuse a negative or NaN ``matrix[i, s]``, which goes from row ``rows[i]`` to row ``prototypes[s]``."""
    if matrix.size and not matrix.min() >= 0:
        i, s = np.argwhere(~(matrix >= 0))[0]
        kind = "NaN" if np.isnan(matrix[i, s]) else f"negative ({matrix[i, s]:g})"
        raise InvalidInputError(
            f"The dissimilarity from row {i if rows is None else rows[i]} to row {prototypes[s]} is {kind}. Negative "
            "values in data or NaN cannot be ranked; give dissimilarities of at least 0."
        )
