"""The sums from which HAODE and GAODE get the means and variances of their numeric columns."""

from dataclasses import dataclass

import numpy as np

from optclass.baselines.bayes.counts import add_vectors
from optclass.baselines.discretizers.bins import Slots
from optclass.core.arrays import Array, Indices
from optclass.core.kernels.jit import kernel

_FARTHEST = 1e60
"""Scaled values are held within this distance of 0, so that their squares over a small variance stay finite."""


@dataclass
class Moments:
    """Sums over the known values of the numeric columns, each taken as ``(x - centre) / (2 * scale)``.

    The last axis of the sums holds the columns' weights, then their sums, then their sums of squares.

    Attributes
    ----------
    centre, scale : ndarray of shape (numeric columns,)
    by_class : ndarray of shape (classes, sums)
    by_slot : ndarray of shape (superparents' slots, classes, sums)
    """

    centre: Array
    scale: Array
    by_class: Array
    by_slot: Array

    def set_units(self, columns: Array, numeric: Indices) -> None:
        """Give a centre and a scale to each column that has none yet, so that its sums of squares keep their digits.

        A column that has been constant so far has that value as its centre and a scale of 0; one with no value has NaN.
        """
        for i in np.flatnonzero(self.scale == 0):
            column = columns[numeric[i]]
            low, high = np.fmin.reduce(column), np.fmax.reduce(column)
            if np.isnan(self.centre[i]) and low <= high:
                known = column[~np.isnan(column)] if np.isnan(column.min()) else column
                self.centre[i] = np.clip((known * (1 / len(known))).sum(), low, high)
            self.scale[i] = np.nan_to_num(max(high / 2 - self.centre[i] / 2, self.centre[i] / 2 - low / 2))

    def scaled(self, block: Array, numeric: Indices) -> Array:
        """The numeric columns of ``block`` by rows, about their centres and in their scales."""
        return _scaled(block, numeric, self.centre, self.scale)

    def add(self, values: Array, slots: Slots, n_parents: int, codes: Indices, weights: Array) -> None:
        """Add rows of :meth:`scaled` values to the sums of their classes, and of their first ``n_parents`` slots."""
        add_vectors(slots, n_parents, codes, _terms(values, codes, weights, self.by_class), self.by_slot)

    def class_normals(self, floor: float) -> tuple[Array, Array]:
        """Each class's means and variances; and each column's least variance and overall standard deviation.

        A class with fewer than two known values takes the overall variance, and one with none also the overall mean.
        """
        weights, sums, squares = np.split(np.vstack([self.by_class, self.by_class.sum(axis=0)]), 3, axis=1)
        divisors = np.where(weights > 0, weights, 1.0)
        means = sums / divisors
        variances = np.maximum(squares / divisors - means * means, 0.0)
        own = np.where(weights > 0, means, means[-1]), np.where(weights >= 2, variances, variances[-1])
        return np.stack(own, axis=1)[:-1], np.array([floor * variances[-1], np.sqrt(variances[-1])])


@kernel(fastmath=False)
def _scaled(block: Array, numeric: Indices, centre: Array, scale: Array) -> Array:
    """The numeric columns by rows, in their own units, and held where their squares cannot overflow."""
    values = np.empty((block.shape[1], len(numeric)))
    for i in range(len(numeric)):
        column, middle, unit = numeric[i], centre[i] / 2, scale[i]
        for row in range(block.shape[1]):
            x = block[column, row]
            values[row, i] = (
                x if np.isnan(x) else min(max((x / 2 - middle) / unit, -_FARTHEST), _FARTHEST) if unit else 0.0
            )
    return values


@kernel
def _terms(values: Array, codes: Indices, weights: Array, by_class: Array) -> Array:
    """What each row adds to the sums of :class:`Moments`; it is added to ``by_class`` at once."""
    n = values.shape[1]
    terms = np.empty((len(values), by_class.shape[1]))
    for row in range(len(values)):
        weight, own, sums = weights[row], terms[row], by_class[codes[row]]
        for i in range(n):
            x = values[row, i]
            share, x = (weight, x) if x == x else (0.0, 0.0)
            own[i], own[np.uintp(n + i)], own[np.uintp(2 * n + i)] = share, share * x, share * x * x
        for i in range(3 * n):
            sums[i] += own[i]
    return terms
