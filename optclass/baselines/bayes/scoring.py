"""Sums of looked-up scores, and their conversion to probabilities."""

import numpy as np

from optclass.baselines.discretizers.bins import Slots
from optclass.core.arrays import Array
from optclass.core.kernels.jit import kernel
from optclass.core.kernels.vectors import WIDTH, load, padded, splat, store


def table_sums(table: Array, cells: Slots) -> Array:
    """For each row of ``cells``, the sum of the rows of ``table`` that it names."""
    return _table_sums(padded(table), cells)[:, : table.shape[1]]


@kernel(fastmath={"contract"})
def _table_sums(table: Array, cells: Slots) -> Array:
    """:func:`table_sums` of a padded table, four classes at a time."""
    width = table.shape[1]
    sums = np.empty((len(cells), width))
    for row in range(len(cells)):
        for c in range(0, width, WIDTH):
            total = splat(0.0)
            for j in range(cells.shape[1]):
                total += load(table, cells[row, j] * width + c)
            store(sums, row * width + c, total)
    return sums


def row_shares(logs: Array) -> tuple[Array, Array]:
    """Each entry's share of its row's sum, and the logarithm of that sum, given the entries' logarithms."""
    terms = logs.T.copy()  # NumPy reduces along a short last axis slowly.
    top = terms.max(axis=0)
    terms -= top
    total = sum(np.exp(terms, out=terms))  # Unlike NumPy's sum, this adds in the same order for any number of rows.
    return np.divide(terms, total, out=terms).T, top + np.log(total)
