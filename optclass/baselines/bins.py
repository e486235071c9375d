"""The look-up of bins, and of the slots that :mod:`optclass.baselines.counts` counts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from optclass.core.jit import kernel
from optclass.core.validation import Array, Indices

Slots = NDArray[np.int32]

_TILE = 256


@dataclass
class Bins:
    """The cuts of a table's columns.

    Attributes
    ----------
    cuts : ndarray
        The cuts of all columns, one column after another.
    n_cuts : ndarray
        How many cuts each column has, or -1 if it holds categories.
    """

    cuts: Array
    n_cuts: Indices

    def by_column(self) -> list[Array]:
        """One array of cuts for each column."""
        return np.split(self.cuts, np.maximum(self.n_cuts[:-1], 0).cumsum())

    def replace(self, columns: Array) -> None:
        """Replace each number by its bin. NaN stays."""
        _replace(columns, self.cuts, self.n_cuts)

    def slots(self, columns: Array, order: Indices, first: Indices) -> Slots:
        """The slots of each row of a table that is given by columns. They follow ``order``, and start at ``first``."""
        return _slots(columns, self.cuts, self.n_cuts, order, first)


@kernel
def _starts(n_cuts: Indices) -> Indices:
    starts = np.empty(len(n_cuts) + 1, np.intp)
    starts[0] = 0
    for j in range(len(n_cuts)):
        starts[j + 1] = starts[j] + max(n_cuts[j], 0)
    return starts


@kernel(fastmath=False, _nrt=False)
def _count_cuts_below(values: Array, cuts: Array, bins: Array) -> None:
    """NaN has NaN as its bin."""
    for row in range(len(values)):
        bins[row] = values[row] * 0.0 + 0.0
    if len(cuts) <= 64:  # Comparing with every cut vectorizes, and beats a search.
        for i in range(0, len(cuts), 3):
            a, b, c = (
                cuts[i],
                cuts[i + 1] if i + 1 < len(cuts) else np.inf,
                cuts[i + 2] if i + 2 < len(cuts) else np.inf,
            )
            for row in range(len(values)):
                x = values[row]
                bins[row] += (1.0 if x > a else 0.0) + (1.0 if x > b else 0.0) + (1.0 if x > c else 0.0)
        return
    for row in range(len(values)):
        below, span = 0, len(cuts)
        while span > 1:
            half = span >> 1
            below += half * (cuts[below + half - 1] < values[row])
            span -= half
        bins[row] += below + (cuts[below] < values[row])


@kernel(fastmath=False)
def _replace(columns: Array, cuts: Array, n_cuts: Indices) -> None:
    bins, starts = np.empty(_TILE), _starts(n_cuts)
    for j in range(len(columns)):
        for low in range(0, columns.shape[1] if n_cuts[j] >= 0 else 0, _TILE):
            values = columns[j, low : low + _TILE]
            _count_cuts_below(values, cuts[starts[j] : starts[j + 1]], bins)
            for row in range(len(values)):
                values[row] = bins[row]


@kernel(fastmath=False)
def _slots(columns: Array, cuts: Array, n_cuts: Indices, order: Indices, first: Indices) -> Slots:
    starts = _starts(n_cuts)
    slots, bins = np.empty((columns.shape[1], len(order)), np.int32), np.empty(_TILE)
    for low in range(0, len(slots), _TILE):
        tile = slots[low : low + _TILE]
        for place in range(len(order)):
            j, own, size = order[place], first[place], float(first[place + 1] - first[place] - 1)
            values = columns[j, low : low + _TILE]
            if n_cuts[j] >= 0:
                _count_cuts_below(values, cuts[starts[j] : starts[j + 1]], bins)
                values = bins
            for row in range(len(tile)):
                tile[row, place] = own + int(values[row] if values[row] < size else size)
    return slots
