"""The look-up of bins, and of the slots that :mod:`optclass.baselines.counts` counts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from optclass.core.jit import kernel
from optclass.core.validation import Array, Indices

Slots = NDArray[np.int32]

_TILE = 512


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

    def of(self, j: int) -> Array:
        """The cuts of column ``j``."""
        sizes = np.maximum(self.n_cuts[: j + 1], 0)
        return self.cuts[sizes[:-1].sum() :][: sizes[-1]]

    def replace(self, columns: Array) -> None:
        """Replace each number by its bin. NaN stays."""
        _replace(columns, self.cuts, self.n_cuts)

    def slots(self, columns: Array, places: Indices, first: Indices) -> Slots:
        """The slots of each row of a table that is given by columns, laid out as in the counts."""
        slots = np.empty(columns.shape[::-1], np.int32)
        _fill_slots(columns, self.cuts, self.n_cuts, places, first, slots)
        return slots


@kernel(fastmath=False, forceinline=True, _nrt=False)
def _count_cuts_below(
    columns: Array, j: int, low: int, high: int, cuts: Array, start: int, stop: int, bins: Array
) -> None:
    """Set ``bins`` to how many of ``cuts[start:stop]`` lie below each of ``columns[j, low:high]``. NaN stays NaN."""
    at, n = np.uintp(low), np.uintp(high - low)
    for row in range(n):
        bins[row] = columns[j, at + row] * 0.0 + 0.0
    if stop - start <= 64:  # Comparing with every cut vectorizes, and beats a search.
        for i in range(start, stop, 3):
            a, b, c = cuts[i], cuts[i + 1] if i + 1 < stop else np.inf, cuts[i + 2] if i + 2 < stop else np.inf
            for row in range(n):
                x = columns[j, at + row]
                bins[row] += (1.0 if x > a else 0.0) + (1.0 if x > b else 0.0) + (1.0 if x > c else 0.0)
        return
    for row in range(n):
        x, below, span = columns[j, at + row], start, stop - start
        while span > 1:
            half = span >> 1
            below += half * (cuts[below + half - 1] < x)
            span -= half
        bins[row] += below - start + (cuts[below] < x)


@kernel(fastmath=False)
def _replace(columns: Array, cuts: Array, n_cuts: Indices) -> None:
    bins, start, n_rows = np.empty(_TILE), 0, columns.shape[1]
    for j in range(len(columns)):
        for low in range(0, n_rows if n_cuts[j] >= 0 else 0, _TILE):
            high = min(low + _TILE, n_rows)
            _count_cuts_below(columns, j, low, high, cuts, start, start + n_cuts[j], bins)
            for row in range(np.uintp(high - low)):
                columns[j, np.uintp(low) + row] = bins[row]
        start += max(n_cuts[j], 0)


@kernel(fastmath=False)
def _fill_slots(columns: Array, cuts: Array, n_cuts: Indices, places: Indices, first: Indices, slots: Slots) -> None:
    bins = np.empty(_TILE)
    for low in range(0, len(slots), _TILE):
        start, high = 0, min(low + _TILE, len(slots))
        for j in range(len(columns)):
            if n_cuts[j] >= 0:
                _count_cuts_below(columns, j, low, high, cuts, start, start + n_cuts[j], bins)
                start += n_cuts[j]
            else:
                for row in range(np.uintp(high - low)):
                    bins[row] = columns[j, np.uintp(low) + row]
            place = np.uintp(places[j])
            own, size = first[place], float(first[places[j] + 1] - first[place] - 1)
            for row in range(np.uintp(high - low)):
                slots[np.uintp(low) + row, place] = own + int(bins[row] if bins[row] < size else size)
