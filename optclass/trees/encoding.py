"""The features on which a tree works: standardized numbers, and 0/1 marks for categories and missing cells."""

from dataclasses import dataclass
from typing import Self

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
    """Feature ``j`` is ``(value - center[j]) / scale[j]``, where the value comes from column ``source[j]``.

    The first ``n_numbers`` values are the cells themselves. The others are 1 where the cell has ``level[j]``. A missing
    cell makes its features NaN, but for its own mark; a weighted sum takes NaN as 0, which is the mean.
    """

    source: Indices
    level: Indices
    n_numbers: int
    center: Array
    scale: Array

    @classmethod
    def learn(cls, table: Array, categories: list[list[str] | None]) -> Self:
        """Features for the columns of ``table``. The commonest categories and kinds of gap get marks."""
        numeric = [j for j, known in enumerate(categories) if known is None]
        gaps = _count_missing(table)
        marks = [(gaps[j], j, MISSING) for j in np.flatnonzero(gaps)]
        for j, known in enumerate(categories):
            if known:
                counts = np.bincount(table[table[:, j] >= 0, j].astype(np.intp))
                common = np.flatnonzero(counts >= (2 if len(known) > 16 else 1))
                marks += [(counts[code], j, code) for code in common]
        marks.sort(key=lambda mark: -mark[0])
        kept = sorted(mark[1:] for mark in marks[: max(MAX_MARKS, 2 * (len(categories) - len(numeric)))])
        features = [(j, NUMBER) for j in numeric] + kept or [(0, MISSING)]
        source, level = np.array(features, np.intp).T.copy()
        encoding = cls(source, level, len(numeric), np.zeros(len(source)), np.ones(len(source)))
        _standardize(table, source, level, encoding.center, encoding.scale)
        return encoding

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


@kernel(inline="always")
def _mark(cell: float, level: int) -> float:
    if cell != cell:
        return 1.0 if level == MISSING else np.nan
    return 1.0 if cell == level else 0.0


@kernel(fastmath=False)
def _standardize(table: Array, source: Indices, level: Indices, center: Array, scale: Array) -> None:
    """Set each feature's mean, and each number's deviation, from about a thousand evenly spaced rows."""
    step = (len(table) // 1000) | 1
    values = np.empty(len(table) // step + 1)
    for j in range(len(source)):
        count, low, high = 0, np.inf, -np.inf
        for i in range(0, len(table), step):
            value = table[i, source[j]] if level[j] == NUMBER else _mark(table[i, source[j]], level[j])
            if value == value:
                values[count] = value
                count, low, high = count + 1, min(low, value), max(high, value)
        if count == 0:
            continue
        # Working in units of the largest value keeps the squares finite.
        unit = max(-low, high, 1e-290) if low != 0 or high != 0 else 1.0
        inverse, mean, square = 1 / unit, 0.0, 0.0
        for i in range(count):
            mean += values[i] * inverse - values[0] * inverse
        mean = mean / count + values[0] * inverse
        for i in range(count):
            square += (values[i] * inverse - mean) ** 2
        center[j] = mean * unit if low < high else low
        if level[j] == NUMBER:
            scale[j] = unit * np.sqrt(square / count) if low < high else unit


@kernel(fastmath=False)
def _expand(
    table: Array, source: Indices, level: Indices, n_numbers: int, center: Array, inverse: Array, out: Array
) -> None:
    in_place = n_numbers == table.shape[1]
    for i in range(len(table)):
        if in_place:
            for j in range(n_numbers):
                value = (table[i, j] - center[j]) * inverse[j]
                out[i, j] = _LARGEST if value > _LARGEST else -_LARGEST if value < -_LARGEST else value
        for j in range(n_numbers if in_place else 0, len(source)):
            cell = table[i, source[j]]
            value = ((cell if j < n_numbers else _mark(cell, level[j])) - center[j]) * inverse[j]
            out[i, j] = _LARGEST if value > _LARGEST else -_LARGEST if value < -_LARGEST else value
