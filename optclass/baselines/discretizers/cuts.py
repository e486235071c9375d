"""Rules that cut a column.

Every rule takes the column's known values in ascending order. ``weights`` in the same order count the rows; an empty
array stands for weights of 1. A *gap* ``g`` lies between ``values[g - 1] < values[g]``. Bins are closed on the right.
The order of operations is kept, since data values often sit exactly on a cut.
"""

import math
from functools import lru_cache

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.core.kernels.jit import kernel, subkernel

TIE = 1e-13
"""Sums of ``n log n`` that differ by less than this share of their size are equal but for rounding."""


def equal_width_cuts(low: float, high: float, n_bins: int, n_cuts: int) -> Array:
    """The first ``n_cuts`` cuts of ``n_bins`` bins of equal width."""
    if math.isinf(high - low):
        return 2 * equal_width_cuts(low / 2, high / 2, n_bins, n_cuts)
    return low + (high - low) / n_bins * np.arange(1.0, n_cuts + 1)


@kernel(fastmath=False)
def least_entropy_bins(values: Array, weights: Array, max_bins: int) -> int:
    """The number of equal-width bins with the least leave-one-out estimate of entropy."""
    low, best, least = values[0], 1, np.inf
    for n_bins in range(1, max_bins + 1):
        width = (values[-1] - low) / n_bins
        score, row = 0.0, 0
        for i in range(1, n_bins + 1):
            size, edge = 0.0, low + i * width
            while row < len(values) and values[row] <= edge:
                size += weights[row] if len(weights) else 1.0
                row += 1
            if size < 2:
                score = np.inf
                break
            score -= size * math.log((size - 1) / width)
        if score < least:
            best, least = n_bins, score
    return best


@subkernel(fastmath=False, forceinline=True)
def _cut_in_gap(values: Array, gap: int) -> float:
    """The middle of a gap, or its lower end where rounding leaves no number between the two."""
    below, above = values[np.uintp(gap - 1)], values[np.uintp(gap)]
    middle = (below + above) / 2
    if math.isinf(middle):
        middle = below / 2 + above / 2
    return middle if middle < above else below


@kernel(fastmath=False)
def cuts_in_gaps(values: Array, gaps: Indices) -> Array:
    """The cut in each gap."""
    cuts = np.empty(len(gaps))
    for i in range(len(gaps)):
        cuts[i] = _cut_in_gap(values, gaps[i])
    return cuts


@kernel(fastmath=False)
def frequency_cuts(values: Array, weights: Array, total: float, n_bins: float, target: float) -> Array:
    """The cuts of bins filled from the left: the first up to ``target``, each later one to its share of the rest."""
    cuts = np.empty(int(min(n_bins, len(values))))
    n_cuts, gap, size, held, held_size = 0, 0, 0.0, 0, 0.0
    while n_cuts < n_bins - 1 and gap < len(values):
        last = gap
        if not len(weights):  # Only the last gap short of the target matters, so leap to just before it.
            gap = int(max(min(gap + target - size - 1, len(values) - 1), gap))
            while gap > last and values[np.uintp(gap - 1)] == values[np.uintp(gap)]:
                gap -= 1
        gap = max(gap, last + 1)
        while gap < len(values) and values[np.uintp(gap - 1)] == values[np.uintp(gap)]:
            gap += 1
        if gap == len(values):
            break
        size += 0 if len(weights) else gap - last
        for row in range(last, gap if len(weights) else 0):
            size += weights[row]
        if size < target:
            held, held_size = gap, size
            continue
        if held and target - held_size < size - target:
            cuts[n_cuts] = _cut_in_gap(values, held)
            total -= held_size
            size -= held_size
            held, held_size = gap, size
        else:
            cuts[n_cuts] = _cut_in_gap(values, gap)
            total -= size
            size, held = 0.0, 0
        n_cuts += 1
        target = total / (n_bins - n_cuts)
    if held and n_cuts < n_bins - 1:
        cuts[n_cuts] = _cut_in_gap(values, held)
        n_cuts += 1
    return cuts[:n_cuts]


@lru_cache(maxsize=1)  # The columns of one table mostly ask for the same.
def n_log_n_table(n_rows: int) -> Array:
    """``n ln n`` for ``n = 0, ..., n_rows``."""
    n = np.arange(n_rows + 1.0)
    return n * np.log(n.clip(min=1))


@subkernel(fastmath=False, forceinline=True)
def _n_log_n(n: float, table: Array) -> float:
    """``n ln n``, looked up if there is a ``table``, which is so when every count is whole."""
    if len(table):
        return table[np.uintp(np.intp(n))]
    return n * math.log(n) if n > 0 else 0.0


@kernel(fastmath=False)
def mdl_cuts(values: Array, classes: Indices, weights: Array, n_classes: int, table: Array) -> Array:
    """The cuts of least class entropy, made for as long as the gain pays for the cut's description."""
    ends = np.empty(len(values) + 1, np.intp)  # A stack of the right ends of the ranges still to be tried.
    gaps, n_cuts = np.empty(len(values), np.intp), 0
    counts, terms = np.empty((3, n_classes)), np.empty(n_classes)
    whole, left, right = counts[0], counts[1], counts[2]
    start, depth, after_cut = 0, 1, False
    ends[0] = len(values)
    while depth:
        stop = ends[depth - 1]
        for c in range(n_classes):
            whole[c], left[c] = left[c] if after_cut else 0.0, 0.0  # The left side of a cut has been counted.
        for row in range(np.uintp(start), np.uintp(start if after_cut else stop)):
            whole[np.uintp(classes[row])] += weights[row] if len(weights) else 1.0
        total, inner = 0.0, 0.0
        for c in range(n_classes):
            terms[c] = _n_log_n(whole[c], table)
            total += whole[c]
            inner += terms[c]
        tie = TIE * (abs(_n_log_n(total, table)) + total)
        before = _n_log_n(total, table) - inner
        best, least, size = 0, before, 0.0
        for gap in range(start + 1, stop if before > tie else 0):
            k, weight = np.uintp(classes[np.uintp(gap - 1)]), weights[gap - 1] if len(weights) else 1.0
            size += weight
            left[k] += weight
            term = _n_log_n(left[k], table) + _n_log_n(whole[k] - left[k], table)
            inner += term - terms[k]
            terms[k] = term
            after = _n_log_n(size, table) + _n_log_n(total - size, table) - inner
            if after < least - tie and values[gap - 1] < values[gap]:
                best, least = gap, after
        if best:
            for c in range(n_classes):
                left[c] = right[c] = 0.0
            if len(weights):
                for row in range(start, stop):
                    counts[1 if row < best else 2, classes[row]] += weights[row]
            else:  # Whole counts subtract exactly, so only the shorter side is counted.
                side = 1 if best - start < stop - best else 2
                for row in range(start, best) if side == 1 else range(best, stop):
                    counts[side, np.uintp(classes[np.uintp(row)])] += 1.0
                for c in range(n_classes):
                    counts[3 - side, c] = whole[c] - counts[side, c]
            if before - least > _description_length(counts, total):
                ends[depth] = best
                depth, after_cut = depth + 1, True
                continue
        start, depth, after_cut = stop, depth - 1, False
        if depth:
            gaps[n_cuts] = stop
            n_cuts += 1
    return cuts_in_gaps(values, gaps[:n_cuts])


@kernel(fastmath=False)
def _description_length(counts: Array, total: float) -> float:
    """What a cut costs, in nats, given the class counts of a range and of its two sides."""
    length = math.log(max(total - 1, 1.0))
    for part in range(3):
        size, inner, present = 0.0, 0.0, 0
        for n in counts[part]:
            if n > 0:
                size += n
                inner += n * math.log(n)
                present += 1
        entropy = math.log(size) - inner / size
        if part:
            length += present * entropy
        else:
            length += present * (math.log(3.0) - entropy) + math.log1p(-2 * math.exp(-present * math.log(3.0)))
    return length
