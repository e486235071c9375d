"""The features on which a tree works: standardized numbers, and 0/1 marks for categories and missing cells."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from optclass.core.jit import kernel
from optclass.core.validation import Array, Indices, plain_array

MISSING = -2
"""The level of a feature that marks a missing cell. A level from 0 up is a category's code."""
NUMBER = -3
"""The level of a feature that is the column's own value."""

MAX_MARKS = 256
_LARGEST = 1e30


@dataclass
class Encoding:
    """Feature ``j`` comes from column ``source[j]``, and has about the deviation ``spread[j]``.

    The first ``n_numbers`` are ``(cell - center[j]) / scale[j]``. The others are marks: 1 where the cell has
    ``level[j]``, else 0. A missing cell makes its features NaN, but for its own mark. A weighted sum takes NaN as 0,
    which for a number is the mean.
    """

    source: Indices
    level: Indices
    n_numbers: int
    center: Array
    scale: Array
    spread: Array

    @classmethod
    def learn(cls, table: Array, categories: list[list[str] | None]) -> Self:
        """Features for the columns of ``table``. The commonest categories and kinds of gap get marks."""
        numeric = [j for j, known in enumerate(categories) if known is None]
        gaps = _count_missing(table)
        marks: list[tuple[Any, Any, Any]] = [(gaps[j], j, MISSING) for j in np.flatnonzero(gaps)]
        for j, known in enumerate(categories):
            if known:
                counts = np.bincount(table[table[:, j] >= 0, j].astype(np.intp))
                common = np.flatnonzero(counts >= (2 if len(known) > 16 else 1))
                marks += [(counts[code], j, code) for code in common]
        marks.sort(key=lambda mark: -mark[0])
        kept = sorted(marks[: max(MAX_MARKS, 2 * (len(categories) - len(numeric)))], key=lambda mark: mark[1:])
        features = [(j, NUMBER) for j in numeric] + [mark[1:] for mark in kept] or [(0, MISSING)]
        source, level = np.array(features, np.intp).T.copy()
        center, scale, spread = np.zeros(len(source)), np.ones(len(source)), np.ones(len(source))
        _standardize(table, source[: len(numeric)], center, scale)
        if kept:
            shares = np.array([count for count, *_ in kept]) / len(table)
            spread[len(numeric) :] = np.sqrt(shares * (1 - shares))
        return cls(source, level, len(numeric), center, scale, spread)

    def apply(self, table: Array) -> Array:
        """The features of each row."""
        features = np.empty((len(table), len(self.source)))
        _expand(plain_array(table), self.source, self.level, self.n_numbers, self.center, 1 / self.scale, features)
        return features

    def standardized(self, values: Array, features: Indices) -> Array:
        """Each of ``values`` on the scale of its feature, rounded just as :meth:`apply` rounds."""
        return (values - self.center[features]) * (1 / self.scale[features])

    def names(self, columns: list[str], categories: list[list[str] | None]) -> list[str]:
        """Each feature in the user's words."""
        names = []
        for j, level in zip(self.source, self.level, strict=True):
            state = "missing" if level < 0 else repr((categories[j] or [])[level])
            names.append(columns[j] if level == NUMBER else f"{columns[j]} is {state}")
        return names


@kernel
def _count_missing(table: Array) -> Indices:
    counts = np.zeros(table.shape[1], np.intp)
    for i in range(table.shape[0]):
        for j in range(table.shape[1]):
            counts[j] += table[i, j] != table[i, j]
    return counts


@kernel
def _standardize(table: Array, columns: Indices, center: Array, scale: Array) -> None:
    """Set the mean and deviation of each of ``columns``, from at most two thousand evenly spaced rows."""
    step = (len(table) // 1000) | 1
    values = np.zeros(len(table) // step + 1)
    for j in range(len(columns)):
        count, low, high = 0, np.inf, -np.inf
        for i in range(0, len(table), step):
            value = table[i, columns[j]]
            values[count] = value
            count += value == value
            low, high = value if value < low else low, value if value > high else high
        if count == 0 or low == high == 0:
            continue
        # Working in units of the largest value keeps the squares finite.
        unit, mean, square = max(-low, high, 1e-290), 0.0, 0.0
        for i in range(count):
            values[i] /= unit
        for i in range(count):
            mean += values[i]
        mean /= count
        for i in range(count):
            square += (values[i] - mean) * (values[i] - mean)
        center[j] = mean * unit if low < high else low
        scale[j] = unit * np.sqrt(square / count) if low < high and square > 0 else unit


@kernel(fastmath=False)
def _expand(
    table: Array, source: Indices, level: Indices, n_numbers: int, center: Array, inverse: Array, out: Array
) -> None:
    for i in range(len(table)):
        if n_numbers == table.shape[1]:  # Without the look-up, the loop vectorizes.
            for j in range(n_numbers):
                out[i, j] = _capped((table[i, j] - center[j]) * inverse[j])
        else:
            for j in range(n_numbers):
                out[i, j] = _capped((table[i, source[j]] - center[j]) * inverse[j])
        for j in range(n_numbers, len(source)):
            cell = table[i, source[j]]
            if cell == cell:
                out[i, j] = cell == level[j]
            else:
                out[i, j] = 1.0 if level[j] == MISSING else np.nan


@kernel(fastmath=False, no_cpython_wrapper=True)
def _capped(value: float) -> float:
    """``value`` within the range where its square, and its single-precision copy, are finite. NaN stays."""
    value = _LARGEST if value > _LARGEST else value
    return -_LARGEST if value < -_LARGEST else value
