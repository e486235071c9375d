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
from optclass.core.kernels.vectors import WIDTH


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
    def empty(cls, places: Indices, first: Indices, n_paired: int, n_classes: int, alpha: float) -> Self:
        """Counts whose ``pairs`` mean nothing until the first :meth:`add`, which clears each part as it reaches it."""
        starts = np.empty(first.item(-1) + 1, np.intp)
        pairs = np.empty(_set_starts(first, n_paired, n_classes, starts) + WIDTH)
        return cls(places, first, n_paired, float(alpha), np.zeros((len(starts) - 1, n_classes)), pairs, starts)

    @classmethod
    def zeros(cls, places: Indices, first: Indices, n_paired: int, n_classes: int, alpha: float) -> Self:
        """The counts of no rows."""
        counts = cls.empty(places, first, n_paired, n_classes, alpha)
        counts.pairs.fill(0.0)
        return counts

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
        _count(slots, codes, weights, self.first, self.starts, self.n_paired, self.alpha, self.singles, self.pairs)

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


@kernel(_nrt=False)
def slot_layout(highest: Indices, places: Indices, n_paired: int, first: Indices) -> tuple[int, int]:
    """Set ``first``, given each column's highest value. Return the numbers of slots and of pairs of slots."""
    first[0] = n_pairs = 0
    for j in range(len(places)):
        first[places[j] + 1] = highest[j] + 2
    for j in range(len(places)):
        n_pairs += first[j + 1] * first[min(j, n_paired)]
        first[j + 1] += first[j]
    return first[-1], n_pairs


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


@kernel(_nrt=False)
def _set_starts(first: Indices, n_paired: int, n_classes: int, starts: Indices) -> int:
    """Set where each slot's pairs start, and return how many counts of pairs there are."""
    starts[0] = 0
    for j in range(len(first) - 1):
        for slot in range(first[j], first[j + 1]):
            starts[slot + 1] = starts[slot] + first[min(j, n_paired)] * n_classes
    return starts[-1]


@kernel
def _count(
    slots: Slots,
    codes: Indices,
    weights: Array,
    first: Indices,
    starts: Indices,
    n_paired: int,
    alpha: float,
    singles: Array,
    pairs: Array,
) -> None:
    """Add the rows to ``singles`` and ``pairs``. If nothing was counted before, first clear ``pairs``."""
    n_rows, n_classes, per_alpha, scaled = len(slots), singles.shape[1], 1 / alpha, np.empty(len(slots))
    n_columns, fresh = slots.shape[1], True
    for slot in range(first[1]):
        for c in range(n_classes):
            fresh &= singles[slot, c] == 0
    offsets, own = np.empty((n_rows, n_paired), np.uint32), np.empty((n_rows, 4), np.uintp)
    for row in range(n_rows):
        code, weight = np.uintp(codes[row]), weights[row] if len(weights) else 1.0
        scaled[row] = weight * per_alpha
        for j in range(n_columns):
            singles[np.uintp(slots[row, j]), code] += weight
        for i in range(n_paired):
            offsets[row, i] = slots[row, i] * n_classes + codes[row]
    # Four columns by eight at a time: their cells stay in the cache, and rows that share a cell wait less.
    for stop in range(n_columns % 4 or 4, n_columns + 1, 4):
        j = max(stop - 4, 0)
        if fresh:
            for cell in range(np.uintp(starts[first[j]]), np.uintp(starts[first[stop]] + WIDTH)):
                pairs[cell] = 0.0
        if not n_paired:
            continue
        all_paired, at = j + 4 == stop <= n_paired, np.uintp(j)
        for row in range(n_rows):
            for k in range(np.uintp(stop - j)):
                own[row, k] = starts[np.uintp(slots[row, at + k])]
            weight = scaled[row]
            if all_paired:
                a, b, d = offsets[row, at], offsets[row, at + np.uintp(1)], offsets[row, at + np.uintp(2)]
                q, r, s = own[row, 1], own[row, 2], own[row, 3]
                pairs[q + a] += weight
                pairs[r + a] += weight
                pairs[s + a] += weight
                pairs[r + b] += weight
                pairs[s + b] += weight
                pairs[s + d] += weight
            else:
                for k in range(1, stop - j):
                    for i in range(at, np.uintp(min(j + k, n_paired))):
                        pairs[own[row, k] + offsets[row, i]] += weight
        for low in range(0, min(j, n_paired), 8):
            for row in range(n_rows):
                p, q, r, s, weight = own[row, 0], own[row, 1], own[row, 2], own[row, 3], scaled[row]
                for i in range(np.uintp(low), np.uintp(min(low + 8, j, n_paired))):
                    offset = offsets[row, i]
                    pairs[p + offset] += weight
                    pairs[q + offset] += weight
                    pairs[r + offset] += weight
                    pairs[s + offset] += weight


@kernel
def add_vectors(slots: Slots, n_columns: int, codes: Indices, vectors: Array, sums: Array) -> None:
    """Add each row's vector to ``sums[slot, class]``, for its slots in the first ``n_columns`` columns."""
    for j in range(n_columns):
        for row in range(len(slots)):
            slot, code = np.uintp(slots[row, j]), np.uintp(codes[row])
            for i in range(sums.shape[2]):
                sums[slot, code, i] += vectors[row, i]
