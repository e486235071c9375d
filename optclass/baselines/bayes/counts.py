"""The counts that all the Bayesian classifiers learn from.

Every value of every column has a *slot*. Column ``j`` owns the slots from ``first[j]`` up to ``first[j + 1]``, and the
last of them stands for a missing cell. A table of rows is then a matrix of slots.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import xlogy

from optclass.baselines.discretizers.bins import Slots
from optclass.core.arrays import Array, Indices
from optclass.core.kernels.jit import kernel
from optclass.core.kernels.vectors import WIDTH, load, store


@dataclass
class Counts:
    """The weight of the rows of each class that hold a slot, or a pair of slots.

    Attributes
    ----------
    places : ndarray
        Each column of the table's place in the order of the slots. Everything else here follows that order.
    first : ndarray of shape (columns + 1,)
        Each column's first slot, then the number of slots.
    n_paired : int
        Pairs are counted between each column and those before it among the first ``n_paired``.
    alpha : float
        What smoothing adds to every count.
    singles : ndarray of shape (slots, classes)
    pairs : ndarray
        In units of ``alpha``, and flat. The classes of the slots ``a > b`` start at ``starts[a] + b * classes``.
        In memory a few zeros follow, so that a register can be loaded anywhere. They are not saved.
    starts : ndarray of shape (slots + 1,)
    """

    places: Indices
    first: Indices
    n_paired: int
    alpha: float
    singles: Array
    pairs: Array
    starts: Indices

    @classmethod
    def zeros(cls, places: Indices, first: Indices, n_paired: int, n_classes: int, alpha: float) -> Self:
        """The counts of no rows."""
        starts = np.append(0, pair_lengths(first, n_paired).cumsum() * n_classes)
        singles, pairs = np.zeros((first[-1], n_classes)), np.zeros(starts[-1] + WIDTH)
        return cls(places, first, n_paired, float(alpha), singles, pairs, starts)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"pairs": self.pairs[:-WIDTH]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, pairs=np.append(state["pairs"], np.zeros(WIDTH)))

    @property
    def sizes(self) -> Indices:
        """How many values each column has."""
        return self.first[1:] - self.first[:-1] - 1

    @property
    def missing(self) -> Indices:
        """Each column's slot for a missing cell."""
        return self.first[1:] - 1

    @property
    def classes(self) -> Array:
        """The weight of each class."""
        return self.singles[: self.first[1]].sum(axis=0)

    def add(self, slots: Slots, codes: Indices, weights: Array) -> None:
        """Count more rows, of the classes ``codes``. An empty array of ``weights`` stands for weights of 1."""
        _count(slots, codes, weights, self.starts, self.n_paired, self.alpha, self.singles, self.pairs)

    def block(self, j: int) -> Array:
        """A view of the pairs of column ``j``, of shape (its slots, the slots before it, classes)."""
        starts = self.starts
        shape = self.sizes[j] + 1, self.first[min(j, self.n_paired)], self.singles.shape[1]
        return self.pairs[starts[self.first[j]] : starts[self.first[j + 1]]].reshape(shape)

    def moved(self, first: Indices) -> Indices:
        """Where each slot is in the layout ``first``, whose columns have gained values."""
        moved = np.arange(self.first[-1]) + np.repeat(first[:-1] - self.first[:-1], self.sizes + 1)
        moved[self.missing] = first[1:] - 1
        return moved

    def grown(self, first: Indices, positions: Indices, n_classes: int) -> Self:
        """The same counts in the layout ``first``, with the classes at ``positions`` among ``n_classes``."""
        grown, moved = self.zeros(self.places, first, self.n_paired, n_classes, self.alpha), self.moved(first)
        grown.singles[np.ix_(moved, positions)] = self.singles
        for j in range(len(first) - 1 if self.n_paired else 0):
            block = self.block(j)
            own = moved[self.first[j] : self.first[j + 1]] - first[j]
            grown.block(j)[np.ix_(own, moved[: block.shape[1]], positions)] = block
        return grown

    def log_prior(self) -> Array:
        """The logarithm of each class's smoothed probability."""
        smoothed = self.classes + self.alpha
        return np.log(smoothed / smoothed.sum())

    def known_block(self, j: int, modes: Indices | None) -> Array:
        """The weights of :meth:`block`, with those of missing slots moved to the slots ``modes``, or else dropped."""
        block, missing = self.block(j) * self.alpha, self.missing[:j]
        if modes is not None:
            block[modes[j] - self.first[j]] += block[-1]
            block[:, modes[:j]] += block[:, missing]
        block[-1] = block[:, missing] = 0.0
        return block

    def information(self, modes: Indices | None = None) -> Array:
        """For each two columns and each class, their mutual information in nats times the weight of their rows."""
        n_columns = len(self.first) - 1
        result = np.zeros((n_columns, n_columns, self.singles.shape[1]))
        for j in range(1, n_columns):
            joint, first = self.known_block(j, modes), self.first[:j]
            other, own = joint.sum(axis=0), np.add.reduceat(joint, first, axis=1)
            total = own.sum(axis=0)
            inner = np.add.reduceat(xlogy(joint, joint).sum(axis=0) - xlogy(other, other), first)
            result[j, :j] = result[:j, j] = np.maximum(inner - xlogy(own, own).sum(axis=0) + xlogy(total, total), 0)
        return result


def pair_lengths(first: Indices, n_paired: int) -> Indices:
    """For each slot, the number of earlier slots that it is paired with."""
    return np.repeat(first[np.arange(len(first) - 1).clip(max=n_paired)], np.diff(first))


@kernel
def log_shares(counts: Array, first: Indices, alpha: float) -> Array:
    """Each slot's smoothed share of its column's known values, in logarithms; 0 for a missing slot."""
    shares = np.zeros(counts.shape)
    for j in range(len(first) - 1):
        for c in range(counts.shape[1]):
            total = 0.0
            for slot in range(first[j], first[j + 1] - 1):
                total += counts[slot, c] + alpha
            for slot in range(first[j], first[j + 1] - 1):
                shares[slot, c] = math.log((counts[slot, c] + alpha) / total)
    return shares


@kernel
def _count(
    slots: Slots,
    codes: Indices,
    weights: Array,
    starts: Indices,
    n_paired: int,
    alpha: float,
    singles: Array,
    pairs: Array,
) -> None:
    """Add the rows to ``singles`` and ``pairs``."""
    (n_rows, n_columns), n_classes = slots.shape, singles.shape[1]
    offsets, scaled = np.empty((n_rows, n_paired), np.uint32), np.empty(n_rows)
    for row in range(n_rows):
        code, weight = np.uintp(codes[row]), weights[row] if len(weights) else 1.0
        scaled[row] = weight * (1 / alpha)
        for j in range(n_columns):
            singles[np.uintp(slots[row, j]), code] += weight
        for i in range(n_paired):
            offsets[row, i] = slots[row, i] * n_classes + codes[row]
    # Two columns by 32 at a time, so that their cells stay in the cache. Column 0 has no pairs, and may be left over.
    for j in range(n_columns - 1, 0 if n_paired else n_columns, -2):
        u, v, n_common = np.uintp(j), np.uintp(j - 1), min(j - 1, n_paired)
        for low in range(0, max(n_common, 1), 32):
            for row in range(n_rows):
                p, q = np.uintp(starts[np.uintp(slots[row, u])]), np.uintp(starts[np.uintp(slots[row, v])])
                weight = scaled[row]
                if low == 0 and j <= n_paired:
                    pairs[p + offsets[row, v]] += weight
                for i in range(np.uintp(low), np.uintp(min(low + 32, n_common))):
                    offset = offsets[row, i]
                    pairs[p + offset] += weight
                    pairs[q + offset] += weight


@kernel
def add_vectors(slots: Slots, n_columns: int, codes: Indices, vectors: Array, sums: Array) -> None:
    """Add each row's vector to ``sums[slot, class]``, for its slots in the first ``n_columns`` columns."""
    _, n_classes, width = sums.shape
    cells, whole = sums.reshape(sums.size), width - width % WIDTH
    for j in range(n_columns):
        for row in range(len(slots)):
            start = (slots[row, j] * n_classes + codes[row]) * width
            for i in range(0, whole, WIDTH):
                store(cells, start + i, load(cells, start + i) + load(vectors, row * width + i))
            for i in range(np.uintp(whole), np.uintp(width)):
                cells[np.uintp(start) + i] += vectors[row, i]
