"""The cuts of one column that keep the most information about the class.

A bin with class counts ``n_c`` that sum to ``n`` costs ``n ln n - sum(n_c ln n_c)``, its size times its class entropy.
The cuts of least total cost keep the most mutual information. ``sums[i]`` holds the class counts to the left of
candidate ``i``, then their total; the first and last candidates are the column's two ends.
"""

import math

import numpy as np

from optclass.baselines.discretizers.cuts import TIE, cuts_in_gaps
from optclass.baselines.limits import fits_in_memory, too_large
from optclass.core.arrays import Array, Indices
from optclass.core.kernels.jit import kernel, subkernel

FAST_CANDIDATES = 512
"""The fast search runs the recursion on this many candidates, or on eight a bin if that is more."""

_MAX_PASSES = 4
"""The fast search moves each cut at most so often."""

_TINY = 1e-300
"""Stands in for an empty count under a logarithm, so that ``0 ln 0`` is 0."""


def least_loss_cuts(
    values: Array,
    classes: Indices,
    weights: Array,
    n_classes: int,
    table: Array,
    n_bins: int,
    min_size: float,
    exact_up_to: float,
) -> Array:
    """At most ``n_bins - 1`` cuts: the best ones if there are at most ``exact_up_to`` candidates, else good ones.

    ``values``, ``classes`` and ``weights`` are in order. ``table`` lists ``n ln n``; it is empty if there are weights.
    """
    # A best cut never parts two values that both hold one and the same class, unless a least size pushes it there.
    gaps = _candidates(values, classes, min_size <= (weights.min() if len(weights) else 1.0))
    n_coarse = max(FAST_CANDIDATES, 8 * n_bins)
    exact = len(gaps) - 2 <= max(exact_up_to, n_coarse)
    n_bins = min(n_bins, len(gaps) - 1)
    needed = len(gaps) * (n_classes + 1) + n_bins * (len(gaps) if exact else n_coarse) / 2
    if not fits_in_memory(needed):
        raise too_large(needed, f"A column has {len(gaps):,} places to cut. Round it, or use fewer bins or classes.")
    sums = _class_sums(classes, weights, n_classes, gaps)
    total = sums[-1, -1]
    tie = TIE * total * (abs(math.log(total)) + 1)
    min_size -= TIE * total  # Sums of weights carry rounding.
    if exact:
        chosen = _best_partition(sums, table, n_bins, min_size, tie)
    else:
        coarse = np.linspace(0, len(gaps) - 1, n_coarse).astype(np.intp)
        chosen = coarse[_best_partition(sums[coarse], table, n_bins, min_size, tie)]
        _refine(sums, table, chosen, min_size, tie, 4 * len(gaps) // n_coarse)
    return cuts_in_gaps(values, gaps[chosen[1:-1]])


def _best_partition(sums: Array, table: Array, n_bins: int, min_size: float, tie: float) -> Indices:
    """The candidates, both ends included, of the cheapest partition with the fewest bins."""
    last = len(sums) - 1
    least = np.full(last + 1, np.inf)
    least[0] = 0.0
    starts, best, best_bins = [], np.inf, 0
    for bins in range(1, n_bins + 1):
        least, start = _add_bin(sums, table, least, min_size, last if bins == n_bins else 1)
        starts.append(start)
        if least[last] < best - tie:
            best, best_bins = least[last], bins
        if best <= tie or least[last] == np.inf:
            break
    chosen = [last]
    for start in reversed(starts[:best_bins]):
        chosen.append(start[chosen[-1]])
    return np.array(chosen[::-1], dtype=np.intp)


@kernel
def _candidates(values: Array, classes: Indices, boundaries_only: bool) -> Indices:
    """The two ends, and the gaps between distinct values; with ``boundaries_only``, not those inside one class."""
    gaps, n = np.empty(len(values) + 2, np.intp), 1
    gaps[0] = 0
    start, earlier = 0, -1
    while start < len(values):
        stop, only = start + 1, classes[start]
        while stop < len(values) and values[stop] == values[start]:
            if classes[stop] != only:
                only = -1
            stop += 1
        gaps[n] = start
        n += (start > 0) & ((not boundaries_only) | (only < 0) | (only != earlier))
        start, earlier = stop, only
    gaps[n] = len(values)
    return gaps[: n + 1]


@kernel
def _class_sums(classes: Indices, weights: Array, n_classes: int, gaps: Indices) -> Array:
    """For each gap, the weight of each class to its left, and then their total."""
    sums, running = np.empty((len(gaps), n_classes + 1)), np.zeros(n_classes + 1)
    row = 0
    for i in range(len(gaps)):
        while row < gaps[i]:
            weight = weights[row] if len(weights) else 1.0
            running[classes[row]] += weight
            running[n_classes] += weight
            row += 1
        for c in range(n_classes + 1):
            sums[i, c] = running[c]
    return sums


@subkernel(forceinline=True)
def _cost(sums: Array, table: Array, start: int, stop: int) -> float:
    """The cost of the bin between the candidates ``start`` and ``stop``."""
    i, j, total, term = np.uintp(start), np.uintp(stop), 0.0, 0.0
    for c in range(sums.shape[1]):
        total -= term
        n = sums[j, c] - sums[i, c]
        term = table[np.uintp(np.intp(n))] if len(table) else n * math.log(max(n, _TINY))
    return total + term


@kernel
def _add_bin(sums: Array, table: Array, before: Array, min_size: float, first: int) -> tuple[Array, np.ndarray]:
    """For each ``j >= first``, the least ``before[i] + cost(i, j)`` over the last bin's start ``i``, and that ``i``.

    Joining bins never lowers the cost, so ``cost(i, j) >= cost(i, r) + cost(r, j)``. A block of starts that ends at
    ``r`` is therefore skipped when ``min(before[i] + cost(i, r)) + cost(r, j)`` is no better than the best so far.
    """
    n = len(sums)
    width = int(math.sqrt(n / 4)) + 1
    floors = np.empty(n // width)
    for block in range(len(floors)):
        floors[block] = np.inf
        for i in range(block * width, (block + 1) * width):
            floors[block] = min(floors[block], before[i] + _cost(sums, table, i, (block + 1) * width - 1))
    least, starts = np.empty(n), np.zeros(n, np.int32)
    allowed, start = 0, 0  # The starts below `allowed` leave a bin that is large enough.
    for j in range(n):
        least[j] = np.inf
        while allowed < j and sums[j, -1] - sums[allowed, -1] >= min_size:
            allowed += 1
        if j < first or not allowed:
            continue
        best = before[start] + _cost(sums, table, start, j)
        for block in range((allowed - 1) // width, -1, -1):
            stop = (block + 1) * width
            if stop <= allowed and (floors[block] >= best or floors[block] + _cost(sums, table, stop - 1, j) >= best):
                continue
            for i in range(block * width, min(stop, allowed)):
                value = before[i] + _cost(sums, table, i, j)
                if value < best:
                    best, start = value, i
        least[j], starts[j] = best, start
    return least, starts


@kernel
def _refine(sums: Array, table: Array, chosen: Indices, min_size: float, tie: float, reach: int) -> None:
    """Move each cut to the best candidate between its neighbours and within ``reach``, in a few passes."""
    for _ in range(_MAX_PASSES):
        moved = False
        for cut in range(1, len(chosen) - 1):
            left, here, right = chosen[cut - 1], chosen[cut], chosen[cut + 1]
            best = _cost(sums, table, left, here) + _cost(sums, table, here, right)
            for i in range(max(left + 1, here - reach), min(right, here + reach + 1)):
                value = _cost(sums, table, left, i) + _cost(sums, table, i, right)
                if value < best - tie and min(sums[i, -1] - sums[left, -1], sums[right, -1] - sums[i, -1]) >= min_size:
                    best, chosen[cut], moved = value, i, True
        if not moved:
            return
