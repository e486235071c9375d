"""Linear scores that are the same to the last bit in any batch and any memory layout."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from optclass.core.conditioning.shift import lost_digits, shift_columns
from optclass.core.jit import kernel
from optclass.core.validation import Array, plain_array, row_slices

_BLOCK_ROWS = 128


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
        steps = (part.shape[1], 1) if part.flags.c_contiguous else (1, len(part))
        if len(coef) == 1 and part.flags.c_contiguous:
            _one_rule(cells, *rule, scores[0, rows])
        else:
            _many_rules(cells, *steps, *rule, scores, rows.start, len(part))
    return scores


@kernel(fastmath=False)
def _one_rule(cells: Array, origin: Array, coef: Array, level: Array, scores: Array) -> None:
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


@kernel(fastmath=False)
def _many_rules(
    cells: Array, down: int, across: int, origin: Array, coef: Array, level: Array, scores: Array, first: int, n: int
) -> None:
    """Score n rows into ``scores[:, first:]``, block by block. Cell (i, j) is ``cells[i * down + j * across]``."""
    p = len(origin)
    block = np.empty((p, _BLOCK_ROWS))
    for start in range(0, n, _BLOCK_ROWS):
        size = min(_BLOCK_ROWS, n - start)
        for j in range(p):
            column, zero = cells[start * down + j * across :], origin[j]
            if down == 1:
                for i in range(size):
                    block[j, i] = column[i] - zero
            else:
                for i in range(size):
                    block[j, i] = column[np.uint64(i * down)] - zero
        for k in range(len(coef)):
            out = scores[k, first + start :]
            for i in range(size):
                out[i] = level[k]
            for j in range(0, p - 3, 4):
                a, b, c, d = coef[k, j], coef[k, j + 1], coef[k, j + 2], coef[k, j + 3]
                ra, rb, rc, rd = block[j], block[j + 1], block[j + 2], block[j + 3]
                for i in range(size):
                    out[i] = out[i] + a * ra[i] + b * rb[i] + c * rc[i] + d * rd[i]
            for j in range(p - p % 4, p):
                a, ra = coef[k, j], block[j]
                for i in range(size):
                    out[i] += a * ra[i]
