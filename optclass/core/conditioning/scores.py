"""Linear scores that are the same to the last bit in any batch and any memory layout."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from optclass.core.arrays import Array, plain_array, row_slices
from optclass.core.conditioning.rounding import long_product
from optclass.core.conditioning.shift import lost_digits, shift_columns
from optclass.core.kernels.jit import kernel, subkernel

_BLOCK_ROWS = 256


def affine_scores(X: Array, origin: Array, coef: Array, level: Array, given: Any = None) -> Array:
    """``coef @ (X - origin).T + level[:, None]``: a line of scores for each line of ``coef``.

    A matrix product adds in an order that depends on the batch, which can carry a row across a plane. Here the terms
    are always added from the first column to the last. A missing or infinite cell spoils every score of its row.
    ``given`` is as in :func:`~optclass.core.conditioning.shift.shift_columns`.
    """
    if any(lost_digits(given, origin)):
        X, origin = shift_columns(X, origin, given), np.zeros(len(origin))
    scores = np.empty((len(coef), len(X)))
    rule = plain_array(origin), plain_array(coef), plain_array(level)
    direct = X.dtype == np.float64 and X.flags.forc and X.flags.aligned
    for rows in [slice(0, len(X))] if direct else row_slices(*X.shape):
        part = X if direct else np.require(X[rows], np.float64, ["A", "F" if X.flags.f_contiguous else "C"])
        cells = as_strided(part.ravel("K"), writeable=False)  # One type for every layout, so one compilation.
        if not part.flags.c_contiguous:
            _by_columns(cells, *rule, scores, rows.start, len(part))
        elif len(coef) == 1:
            _by_rows(cells, *rule, scores[0, rows])
        else:
            _by_turned_blocks(cells, *rule, scores, rows.start, len(part))
    return scores


def long_scores(X: Array, coef: Array, *levels: float) -> Array:
    """``X @ coef + sum(levels)``, added row by row in twice the precision of a float, for terms that cancel."""
    scores, factors = np.empty(len(X)), np.append(coef, levels)
    for rows in row_slices(len(X), 8):
        part = np.ones((len(X[rows]), len(factors)), order="F")
        part[:, : len(coef)] = X[rows]
        scores[rows] = np.add(*long_product(part, factors))
    return scores


@kernel(fastmath=False)
def _by_rows(cells: Array, origin: Array, coef: Array, level: Array, scores: Array) -> None:
    """Score rows that lie one after another in memory, four at a time so that no addition waits for the one before."""
    n, p = len(scores), len(origin)
    for i in range(0, n, 4):
        i1, i2, i3 = min(i + 1, n - 1), min(i + 2, n - 1), min(i + 3, n - 1)
        r0, r1, r2, r3 = cells[i * p :], cells[i1 * p :], cells[i2 * p :], cells[i3 * p :]
        s0 = s1 = s2 = s3 = level[0]
        for j in range(p):
            s0 += coef[0, j] * (r0[j] - origin[j])
            s1 += coef[0, j] * (r1[j] - origin[j])
            s2 += coef[0, j] * (r2[j] - origin[j])
            s3 += coef[0, j] * (r3[j] - origin[j])
        scores[i], scores[i1], scores[i2], scores[i3] = s0, s1, s2, s3


@subkernel(fastmath=False)
def _block(cells: Array, across: int, origin: Array, coef: Array, level: float, out: Array) -> None:
    """Score as many rows as ``out`` has places, four columns at a time. Column j starts at ``cells[j * across]``."""
    p, size = len(origin), len(out)
    for i in range(size):
        out[i] = level
    for j in range(0, p - 3, 4):
        a, b, c, d = coef[j], coef[j + 1], coef[j + 2], coef[j + 3]
        oa, ob, oc, od = origin[j], origin[j + 1], origin[j + 2], origin[j + 3]
        xa, xb = cells[j * across :], cells[(j + 1) * across :]
        xc, xd = cells[(j + 2) * across :], cells[(j + 3) * across :]
        for i in range(size):
            out[i] = out[i] + a * (xa[i] - oa) + b * (xb[i] - ob) + c * (xc[i] - oc) + d * (xd[i] - od)
    for j in range(p - p % 4, p):
        a, oa, xa = coef[j], origin[j], cells[j * across :]
        for i in range(size):
            out[i] += a * (xa[i] - oa)


@kernel(fastmath=False)
def _by_columns(cells: Array, origin: Array, coef: Array, level: Array, scores: Array, first: int, n: int) -> None:
    """Score n rows, whose columns lie one after another in memory, into ``scores[:, first:]``."""
    step = _BLOCK_ROWS * (8 if len(coef) == 1 else 1)
    for start in range(0, n, step):
        for k in range(len(coef)):
            _block(cells[start:], n, origin, coef[k], level[k], scores[k, first + start : first + min(start + step, n)])


@kernel(fastmath=False)
def _by_turned_blocks(
    cells: Array, origin: Array, coef: Array, level: Array, scores: Array, first: int, n: int
) -> None:
    """The same for rows that lie one after another. Each block is turned into columns once, for all the rules."""
    p = len(origin)
    turned = np.empty(p * _BLOCK_ROWS)
    for start in range(0, n, _BLOCK_ROWS):
        size = min(_BLOCK_ROWS, n - start)
        for j in range(p):
            column, source = turned[j * size :], cells[start * p + j :]
            for i in range(size):
                column[i] = source[np.uint64(i * p)]
        for k in range(len(coef)):
            _block(turned, size, origin, coef[k], level[k], scores[k, first + start : first + start + size])
