"""The dissimilarities that SciPy lacks. Each kernel fills ``out[prototype, object]``.

No sum is reordered, so a pair gets the same value to the last bit whatever other rows are computed with it.
"""

import math

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.core.kernels.jit import kernel

_TILE = 512
_LANES = 32
# Two shares that differ by less than this part of their sum go through a series, since their logarithms would cancel.
_CLOSE_SHARES = 0.01


@kernel(fastmath=False)
def euclidean(columns: Array, Z: Array, factors: Array, out: Array) -> None:
    """The length of ``(x - z) * factors``. Subtracting first keeps equal differences equal."""
    for start in range(0, out.shape[1], _TILE):
        for s in range(len(Z)):
            total = out[s, start : start + _TILE]
            for i in range(len(total)):
                total[i] = 0.0
            for j in range(len(columns)):
                x, z, factor = columns[j, start : start + _TILE], Z[s, j], factors[j]
                for i in range(len(total)):
                    difference = (x[i] - z) * factor
                    total[i] += difference * difference
            for i in range(len(total)):
                total[i] = math.sqrt(total[i])


@kernel(fastmath=False)
def gower(columns: Array, Z: Array, factors: Array, weights: Array, caps: Array, out: Array) -> None:
    """The weighted mean of ``min(|x - z| * factor, cap)`` over the columns known in both rows; NaN if there is none."""
    counted = np.empty(_TILE)
    for start in range(0, out.shape[1], _TILE):
        for s in range(len(Z)):
            total = out[s, start : start + _TILE]
            for i in range(len(total)):
                total[i] = counted[i] = 0.0
            for j in range(len(columns)):
                x, z, weight, cap = columns[j, start : start + _TILE], Z[s, j], weights[j], caps[j]
                factor = factors[j]
                for i in range(len(total)):
                    difference = abs(x[i] - z) * factor
                    known = difference == difference
                    total[i] += weight * (difference if difference < cap else cap) if known else 0.0
                    counted[i] += weight if known else 0.0
            for i in range(len(total)):
                total[i] /= counted[i]


@kernel(fastmath=False)
def time_warping(steps: Array, Z: Array, lengths: Indices, window: int, out: Array) -> None:
    """The least sum of squares along a warping path, for series ``steps[time, object]`` of one length.

    Several objects advance together, since the cells of one table each wait for the one before.
    """
    table = np.empty((2, Z.shape[1] + 1, _LANES))
    for start in range(0, out.shape[1], _LANES):
        for s in range(len(Z)):
            length, result = lengths[s], out[s, start : start + _LANES]
            band = window + abs(length - len(steps))
            table.fill(np.inf)
            table[0, 0].fill(0.0)
            for a in range(len(steps)):
                old, new, x = table[a & 1], table[~a & 1], steps[a, start : start + _LANES]
                low = max(a - band, 0)
                new[low].fill(np.inf)
                for b in range(low, min(a + band + 1, length)):
                    z, diagonal, above, before, cell = Z[s, b], old[b], old[b + 1], new[b], new[b + 1]
                    for i in range(len(result)):
                        least = diagonal[i] if diagonal[i] < above[i] else above[i]
                        cell[i] = (least if least < before[i] else before[i]) + (x[i] - z) * (x[i] - z)
            for i in range(len(result)):
                result[i] = table[len(steps) & 1, length, i]


@kernel(fastmath=False)
def jensen_shannon(X: Array, X_terms: Array, Z: Array, Z_terms: Array, out: Array) -> None:
    """Twice the Jensen-Shannon divergence of distributions p, whose terms are ``p log p``."""
    for s in range(len(Z)):
        for i in range(len(X)):
            total = 0.0
            for j in range(X.shape[1]):
                both, gap = X[i, j] + Z[s, j], X[i, j] - Z[s, j]
                if abs(gap) > _CLOSE_SHARES * both:
                    total += X_terms[i, j] + Z_terms[s, j] - both * math.log(both / 2)
                elif gap != 0:
                    u = (gap / both) ** 2
                    total += both * u * (1 / 2 + u * (1 / 12 + u * (1 / 30 + u / 56)))
            out[s, i] = max(total, 0.0)


@kernel(_nrt=False)
def clear_winners(scores: Array, margins: Array, least: Array, second: Array, out: Indices) -> None:
    """The row of each column's least score, or -1 unless it beats all others by the column's margin."""
    for i in range(len(out)):
        least[i] = second[i] = np.inf
    for s in range(len(scores)):
        row = scores[s]
        for i in range(len(out)):
            score, best = row[i], least[i]
            loser = best if score < best else score
            second[i] = loser if loser < second[i] else second[i]
            least[i] = score if score < best else best
            out[i] = s if score < best else out[i]
    for i in range(len(out)):
        if not second[i] - least[i] > margins[i]:
            out[i] = -1
