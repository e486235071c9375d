"""The way of a block of rows through the arrays of a :class:`~optclass.trees.tree.Tree`.

The rows go down together, node by node, so that no branch of the code depends on a single row, and a node's weights
serve four rows at a time.
"""

from typing import Any

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.core.kernels.jit import kernel, subkernel
from optclass.core.kernels.vectors import (
    WIDTH,
    exp,
    if_greater,
    load,
    load_first,
    maximum,
    splat,
    store,
    totals,
    transposed,
)

_GROUP = 2 * WIDTH  # With fewer rivals at a time, each addition would wait for the one before.


@subkernel
def _rivals(vectors: Array, offsets: Array, low: int, high: int, weights: Array, names: Indices) -> int:
    """Copy those of the linear scores from ``low`` to ``high`` that can win, and return how many they are.

    ``names`` gets their positions from ``low``. Each is a vector followed by its offset. Of one or two, ``weights``
    gets the difference; of more, it gets eight at a time, interleaved.
    """
    n, names[0] = 0, 0
    for k in range(low, high):
        if offsets[k] > -np.inf:
            names[n], n = k - low, n + 1
    width = vectors.shape[1]
    if n <= 2:
        one, other = low + names[0], low + names[max(n - 1, 0)]
        weights[width] = offsets[other] - offsets[one]
        for j in range(width):
            weights[j] = vectors[other, j] - vectors[one, j]
        return max(n, 1)
    for k in range(-(-n // _GROUP) * _GROUP):
        at, own = k // _GROUP * _GROUP * (width + 1) + k % _GROUP, low + names[min(k, n - 1)]
        weights[at + width * _GROUP] = offsets[own] if k < n else -np.inf
        for j in range(width):
            weights[np.uintp(at + j * _GROUP)] = vectors[own, j]
    return n


@subkernel(fastmath={"contract"}, forceinline=True)
def _four_rows(features: Array, rows: Indices, i: int, stop: int, weights: Array, n: int, scores: Array) -> Any:
    """Set the ``n`` rivals' ``scores[k]`` of the four rows from ``rows[i]``. Return the best, and whose they are."""
    width, at, last = features.shape[1], np.uintp(i), np.uintp(stop - 1)
    a, b = np.uintp(rows[at]), np.uintp(rows[min(at + np.uintp(1), last)])
    c, d = np.uintp(rows[min(at + np.uintp(2), last)]), np.uintp(rows[min(at + np.uintp(3), last)])
    best = winner = zero = splat(0.0)
    if n <= 2:
        e, f, g, h = np.intp(a) * width, np.intp(b) * width, np.intp(c) * width, np.intp(d) * width
        whole, rest = width - width % WIDTH, width % WIDTH
        w = load_first(weights, whole, rest)
        p, q = w * load_first(features, e + whole, rest), w * load_first(features, f + whole, rest)
        r, s = w * load_first(features, g + whole, rest), w * load_first(features, h + whole, rest)
        for j in range(0, whole, WIDTH):
            w = load(weights, j)
            p, q = p + w * load(features, e + j), q + w * load(features, f + j)
            r, s = r + w * load(features, g + j), s + w * load(features, h + j)
        lead = totals(p, q, r, s) + splat(weights[np.uintp(width)])
        store(scores, 0, zero)
        store(scores, WIDTH, lead)
        return maximum(lead, zero), if_greater(lead, zero, splat(1.0), zero)
    best, one, name = splat(-np.inf), splat(1.0), zero
    for k in range(0, n, _GROUP):
        start = k * (width + 1)
        p = q = r = s = load(weights, start + width * _GROUP)
        p2 = q2 = r2 = s2 = load(weights, start + width * _GROUP + WIDTH)
        for u in range(np.uintp(width)):
            w, w2 = load(weights, start + np.intp(u) * _GROUP), load(weights, start + np.intp(u) * _GROUP + WIDTH)
            x, y, z, t = splat(features[a, u]), splat(features[b, u]), splat(features[c, u]), splat(features[d, u])
            p, q, r, s = p + w * x, q + w * y, r + w * z, s + w * t
            p2, q2, r2, s2 = p2 + w2 * x, q2 + w2 * y, r2 + w2 * z, s2 + w2 * t
        cell = k * WIDTH
        for score in transposed(p, q, r, s) + transposed(p2, q2, r2, s2):
            best, winner = maximum(score, best), if_greater(score, best, name, winner)
            store(scores, cell, score)
            name, cell = name + one, cell + WIDTH
    return best, winner


@subkernel
def _cut(column: Array, cut: float, missing_above: bool, rows: Indices, low: int, high: int, spare: Indices) -> int:
    """Put those of ``rows[low:high]`` first whose cell is at most ``cut``, and return where the others start."""
    middle, n_above = np.uintp(low), np.uintp(0)
    for i in range(np.uintp(low), np.uintp(high)):
        row = rows[i]
        value = column[np.uintp(row)]
        above = np.uintp(not value <= cut if missing_above else value > cut)
        rows[middle] = spare[n_above] = row
        middle, n_above = middle + np.uintp(1) - above, n_above + above
    for i in range(n_above):
        rows[middle + i] = spare[i]
    return int(np.intp(middle))


@subkernel
def _group(winners: Array, n: int, rows: Indices, low: int, high: int, spare: Indices, bounds: Indices) -> None:
    """Sort ``rows[low:high]`` by the ``winners`` at the same places, and set the ``bounds`` of the ``n`` groups."""
    places, middle = range(np.uintp(low), np.uintp(high)), np.uintp(low)
    for i in places:
        spare[i] = rows[i]
    if n == 2:  # Counters in memory would make each row wait for the one before.
        end = np.uintp(high - 1)
        for i in places:
            second = np.uintp(winners[i] > 0)
            rows[middle] = rows[end] = spare[i]
            middle, end = middle + np.uintp(1) - second, end - second
        bounds[0], bounds[1], bounds[2] = low, middle, high
        return
    for k in range(n + 2):
        bounds[k] = low if k < 2 else 0
    for i in places:
        bounds[np.uintp(np.int32(winners[i]) + 2)] += 1
    for k in range(n):
        bounds[k + 2] += bounds[k + 1]
    for i in places:
        at = np.uintp(np.int32(winners[i]) + 1)
        rows[np.uintp(bounds[at])] = spare[i]
        bounds[at] += 1


@kernel
def descend(
    features: Array,
    complete: bool,
    first_child: Indices,
    n_children: Indices,
    feature: Indices,
    if_missing: Indices,
    cuts: Array,
    vector: Array,
    offset: Array,
    ends: Indices,
) -> Indices:
    """Set the node where each row ``ends``, and return the rows with those of each node together.

    This also sets the NaN in ``features`` to 0, as every weighted sum needs, unless they are known to be ``complete``.
    """
    n_rows, width = features.shape
    cells, total, given = features.reshape(features.size), 0.0, features
    for c in range(0 if complete else len(cells)):
        total += cells[c]
    if total != total:
        kept = np.empty(len(cells))
        for c in range(len(cells)):
            kept[c] = value = cells[c]
            cells[c] = value if value == value else 0.0
        given = kept.reshape(n_rows, width)
    most = 0
    for count in n_children:
        most = max(most, count)
    weights, scores = np.empty((most + _GROUP) * (width + 1)), np.empty((most + _GROUP, WIDTH))
    names, bounds = np.zeros(most + 1, np.intp), np.empty(most + 2, np.intp)
    rows, spare, winners = np.empty(n_rows, np.intp), np.empty(n_rows, np.intp), np.empty(n_rows + WIDTH)
    for i in range(n_rows):
        rows[i] = i
    waiting, n_waiting = np.empty((min(len(first_child), n_rows) + 1, 3), np.intp), 1
    waiting[0, 0], waiting[0, 1], waiting[0, 2] = 0, 0, n_rows
    while n_waiting:
        n_waiting -= 1
        node, low, high = waiting[n_waiting, 0], waiting[n_waiting, 1], waiting[n_waiting, 2]
        first, n, going = first_child[node], 0, low
        if n_children[node] and feature[node] >= 0:
            column, n, going = given[:, feature[node]], 2, high
            if total != total and if_missing[node] < 0:
                going = _cut(column, np.inf, np.bool_(True), rows, low, high, spare)
            middle = _cut(column, cuts[node], if_missing[node] > 0, rows, low, going, spare)
            names[0], names[1], bounds[0], bounds[1], bounds[2] = 0, 1, low, middle, going
        elif n_children[node]:
            n, going = _rivals(vector, offset, first, first + n_children[node], weights, names), high
            for i in range(low, high, WIDTH):
                store(winners, i, _four_rows(features, rows, i, high, weights, n, scores)[1])
            _group(winners, n, rows, low, high, spare, bounds)
        for i in range(np.uintp(going), np.uintp(high)):
            ends[np.uintp(rows[i])] = node
        for k in range(n):
            waiting[n_waiting, 0] = first + names[k]
            waiting[n_waiting, 1], waiting[n_waiting, 2] = bounds[k], bounds[k + 1]
            n_waiting += bounds[k] < bounds[k + 1]
    return rows


@kernel
def decide(
    features: Array,
    rows: Indices,
    n_children: Indices,
    counts: Array,
    coef: Array,
    intercept: Array,
    ends: Indices,
    chances: Array,
) -> None:
    """Set the ``chances`` of the rows from :func:`descend`; if that is empty, replace their ``ends`` by classes."""
    n_classes, low = counts.shape[1], 0
    weights, scores = np.empty((n_classes + _GROUP) * (features.shape[1] + 1)), np.empty((n_classes + _GROUP, WIDTH))
    names, shares, four = np.zeros(n_classes, np.intp), np.empty(n_classes), np.empty(WIDTH)
    while low < len(rows):
        node, high = ends[rows[low]], low + 1
        while high < len(rows) and ends[np.uintp(rows[np.uintp(high)])] == node:
            high += 1
        linear, seen, label, n = len(coef) > 0 and n_children[node] == 0, 0.0, 0, 0
        for k in range(n_classes):
            seen += counts[node, k]
            label = k if counts[node, k] > counts[node, label] else label
        # One imagined row, spread over all classes, keeps a leaf's rule from ever being certain.
        doubt = 1 / (seen + 1)
        for k in range(n_classes if len(chances) else 0):
            shares[k] = doubt / n_classes if linear else counts[node, k] / seen
        for i in range(np.uintp(low), np.uintp(high)):
            row = np.uintp(rows[i])
            ends[row] = label
            for k in range(n_classes if len(chances) else 0):
                chances[row, k] = shares[k]
        if linear:
            n = _rivals(coef[node], intercept[node], np.intp(0), n_classes, weights, names)
        for i in range(low, high if n else low, WIDTH):
            best, winner = _four_rows(features, rows, i, high, weights, n, scores)
            if not len(chances):
                store(four, 0, winner)
                for lane in range(min(high - i, WIDTH)):
                    ends[np.uintp(rows[np.uintp(i + lane)])] = names[np.uintp(np.int32(four[lane]))]
                continue
            total = splat(0.0)
            for k in range(n):
                odds = exp(load(scores, k * WIDTH) - best)
                total += odds
                store(scores, k * WIDTH, odds)
            store(four, 0, splat(1 - doubt) / total)
            for lane in range(min(high - i, WIDTH)):
                row, scale, least = np.uintp(rows[np.uintp(i + lane)]), four[lane], shares[0]
                for k in range(n):
                    chances[row, np.uintp(names[k])] = scores[k, lane] * scale + least
        low = high
