"""Sums of looked-up scores, and their conversion to probabilities, four classes at a time."""

import math

import numpy as np

from optclass.baselines.discretizers.bins import Slots
from optclass.core.arrays import Array
from optclass.core.kernels.jit import kernel
from optclass.core.kernels.vectors import WIDTH, exp, load, padded, splat, store


def table_sums(table: Array, cells: Slots) -> Array:
    """For each row of ``cells``, the sum of the rows of ``table`` that it names."""
    return _table_sums(padded(table), cells)[:, : table.shape[1]]


@kernel(fastmath={"contract"})
def _table_sums(table: Array, cells: Slots) -> Array:
    width = table.shape[1]
    sums = np.empty((len(cells), width))
    for row in range(len(cells)):
        for c in range(0, width, WIDTH):
            total = splat(0.0)
            for j in range(cells.shape[1]):
                total += load(table, cells[row, j] * width + c)
            store(sums, row * width + c, total)
    return sums


@kernel(fastmath={"contract"})
def normalize(scores: Array, logarithms: bool) -> None:
    """Turn the logarithms of each row's scores into its probabilities, or into their ``logarithms``."""
    n_rows, n_classes = scores.shape
    odds = np.zeros(scores.size + WIDTH)
    for row in range(n_rows):
        top = scores[row, 0]
        for c in range(n_classes):
            top = scores[row, c] if scores[row, c] > top else top
        for c in range(n_classes):
            odds[np.uintp(row * n_classes + c)] = scores[row, c] = scores[row, c] - top
    for cell in range(0, scores.size, WIDTH):
        store(odds, cell, exp(load(odds, cell)))
    for row in range(n_rows):
        own, total = np.uintp(row * n_classes), 0.0
        for c in range(np.uintp(n_classes)):
            total += odds[own + c]
        scale = math.log(total) if logarithms else 1 / total
        for c in range(np.uintp(n_classes)):
            scores[row, c] = scores[row, c] - scale if logarithms else odds[own + c] * scale
