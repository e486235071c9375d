"""The rows that a dissimilarity compares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import validate_data

from optclass.core.arrays import Array, Indices
from optclass.core.conditioning.rounding import column_rounding
from optclass.core.conditioning.shift import column_origins, lost_digits, shift_columns
from optclass.core.errors import InvalidInputError, as_invalid_input
from optclass.core.inputs.cells import is_plain
from optclass.core.inputs.coded_columns import coded_table
from optclass.core.inputs.tables import as_table, column_names


@dataclass(frozen=True)
class CodedRows:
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
    origin, rounding
        For each column, what :attr:`shifted` subtracts, and how far rounding may have moved even its smallest values.
    lost
        By column, the last digits of 64-bit integers, for which ``values`` has no room.
    counts
        How often each row counts in what a dissimilarity learns: its sample weight.
    """

    values: Array
    categorical: list[bool]
    names: list[str]
    source: Any
    places: list[int]
    origin: Array
    rounding: Array
    lost: dict[int, Array]
    counts: Array

    @property
    def shifted(self) -> Array:
        """The values less ``origin``, with every digit: for dissimilarities that depend on differences alone."""
        shifted = shift_columns(self.values, self.origin)
        for j, digits in self.lost.items():
            shifted[:, j] += digits
        return shifted

    def only(self, rows: Indices) -> "CodedRows":
        """The numbers of some rows. ``source`` stays whole."""
        lost = {j: digits[rows] for j, digits in self.lost.items()}
        return replace(self, values=self.values[rows], lost=lost, counts=self.counts[rows])

    def counted(self) -> "CodedRows":
        """The numbers of the rows whose weight is not 0."""
        return self if self.counts.all() else self.only(np.flatnonzero(self.counts))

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

    def select(self, columns: Sequence[int]) -> "CodedRows":
        """The columns at these positions."""

        def picked(items: list[Any]) -> list[Any]:
            return [items[j] for j in columns]

        lost = {place: self.lost[j] for place, j in enumerate(columns) if j in self.lost}
        described = picked(self.categorical), picked(self.names), self.source, picked(self.places)
        conditioning = self.origin[list(columns)], self.rounding[list(columns)], lost
        return CodedRows(self.values[:, columns], *described, *conditioning, self.counts)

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


def read_rows(estimator: Any, X: Any, *, reset: bool, precomputed: bool = False) -> CodedRows:
    """The rows of ``X`` as numbers. ``reset`` notes its columns, their origins and their rounding on ``estimator``."""
    if precomputed:
        with as_invalid_input():
            values = validate_data(estimator, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
        check_dissimilarities(values, range(values.shape[1]))
        categorical = [False] * values.shape[1]
    else:
        values = coded_table(estimator, X := as_table(X, estimator), reset=reset)
        categorical = [known is not None for known in estimator.categories_]
    if reset:
        estimator.origin_, estimator.rounding_ = np.zeros((2, values.shape[1]))
        if not precomputed:
            estimator.origin_ = np.where(categorical, 0.0, column_origins(values))
            estimator.rounding_ = column_rounding(shift_columns(values, estimator.origin_), estimator.origin_)
    conditioning = estimator.origin_, estimator.rounding_, dict(lost_digits(X, estimator.origin_))
    places = list(range(values.shape[1]))
    return CodedRows(values, categorical, column_names(estimator), X, places, *conditioning, np.ones(len(values)))


def take_rows(table: CodedRows, rows: Any) -> Any:
    """A copy of these rows in the user's own form: a frame for a frame, or else an array."""
    if isinstance(table.source, pd.DataFrame):
        return table.source.take(rows)
    typed = isinstance(table.source, np.ndarray) and not is_plain(table.source.dtype)
    if table.lost or typed:  # Floats would drop digits, or turn dates into numbers.
        return np.asarray(table.source, dtype=getattr(table.source, "dtype", object))[rows]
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
