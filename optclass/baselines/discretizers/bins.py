"""The look-up of bins, and of the slots that :mod:`optclass.baselines.bayes.counts` counts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from optclass.core.arrays import Array, Indices
from optclass.core.kernels.jit import kernel, subkernel

Slots = NDArray[np.int32]

_TILE = 512
"""So many rows are binned at a time, so that their slots stay in the cache."""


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
        """The cuts of each column."""
        return np.split(self.cuts, np.maximum(self.n_cuts[:-1], 0).cumsum())

    def replace(self, columns: Array) -> None:
        """Replace each number by its bin. NaN stays."""
        _replace(columns, self.cuts, self.n_cuts)

    def slots(self, columns: Array, places: Indices, first: Indices) -> Slots:
        """The slots of each row of a table that is given by columns, laid out as in the counts."""
        slots = np.empty(columns.shape[::-1], np.int32)
        _fill_slots(columns, self.cuts, self.n_cuts, places, first, slots)
        return slots


@subkernel(fastmath=False, forceinline=True)
def _cut(cuts: Array, i: int, stop: int) -> float:
    """Cut ``i``, or infinity from ``stop`` on."""
    return cuts[np.uintp(i)] if i < stop else np.inf


@subkernel(fastmath=False, forceinline=True)
def _count_cuts_below(
    columns: Array, j: int, low: int, high: int, cuts: Array, start: int, stop: int, bins: Indices
) -> None:
    """Set ``bins`` to how many of ``cuts[start:stop]`` lie below each of ``columns[j, low:high]``."""
    at, n = np.uintp(low), np.uintp(high - low)
    if stop - start <= 64:  # Comparing with every cut vectorizes, and beats a search. Five at once save passes.
        for i in range(start, max(stop, start + 1), 5):
            a, b, c = _cut(cuts, i, stop), _cut(cuts, i + 1, stop), _cut(cuts, i + 2, stop)
            d, e = _cut(cuts, i + 3, stop), _cut(cuts, i + 4, stop)
            for row in range(n):
                x = columns[j, at + row]
                bins[row] = (bins[row] if i > start else 0) + (x > a) + (x > b) + (x > c) + (x > d) + (x > e)
        return
    for row in range(n):
        x, below, span = columns[j, at + row], start, stop - start
        while span > 1:
            half = span >> 1
            below += half * (cuts[below + half - 1] < x)
            span -= half
        bins[row] = below - start + (cuts[below] < x)


@kernel(fastmath=False)
def _replace(columns: Array, cuts: Array, n_cuts: Indices) -> None:
    """The loop of :meth:`Bins.replace`."""
    bins, start, n_rows = np.empty(_TILE, np.intp), 0, columns.shape[1]
    for j in range(len(columns)):
        for low in range(0, n_rows if n_cuts[j] >= 0 else 0, _TILE):
            high = min(low + _TILE, n_rows)
            _count_cuts_below(columns, j, low, high, cuts, start, start + n_cuts[j], bins)
            for row in range(np.uintp(high - low)):
                x = columns[j, np.uintp(low) + row]
                columns[j, np.uintp(low) + row] = x if np.isnan(x) else np.int32(bins[row])
        start += max(n_cuts[j], 0)


@kernel(fastmath=False)
def _fill_slots(columns: Array, cuts: Array, n_cuts: Indices, places: Indices, first: Indices, slots: Slots) -> None:
    """Set the ``slots``. NaN, and a category that the layout has no room for, get their column's last slot."""
    bins = np.empty(_TILE, np.intp)
    for low in range(0, len(slots), _TILE):
        start, high = 0, min(low + _TILE, len(slots))
        for j in range(len(columns)):
            place, at = np.uintp(places[j]), np.uintp(low)
            own, size = first[place], first[places[j] + 1] - first[place] - 1
            if n_cuts[j] < 0:
                for row in range(at, np.uintp(high)):
                    slots[row, place] = own + (int(columns[j, row]) if columns[j, row] < size else size)
                continue
            _count_cuts_below(columns, j, low, high, cuts, start, start + n_cuts[j], bins)
            start += n_cuts[j]
            for row in range(np.uintp(high - low)):
                slots[at + row, place] = own + (size if np.isnan(columns[j, at + row]) else bins[row])
