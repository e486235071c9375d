"""The scores of the averaged one-dependence estimators, for four classes at a time.

A class scores the sum, over a row's superparents, of ``p(class, parent) * prod(p(child | class, parent))``. With counts
in units of ``alpha``, ``p(child | class, parent)`` is ``(pair + 1) / (known + size)``. The denominators are the same
for all rows with one parent value, so they are worked out once. A row that lacks a child takes its factor out again.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from optclass.baselines.bayes.counts import Counts
from optclass.baselines.discretizers.bins import Slots
from optclass.core.arrays import Array, Indices
from optclass.core.kernels import vectors
from optclass.core.kernels.jit import kernel, subkernel
from optclass.core.kernels.vectors import WIDTH, load, maximum, padded, power_of_two, splat, store

_KEEP_ORDER = {"contract"}
_inlined = subkernel(fastmath=_KEEP_ORDER, forceinline=True)

_SAFE_BITS = 1000
"""Products stay between 2**-1000 and 2**1000, a little inside the range of floats."""

_HEAD_START = 900
"""Terms are at most 1. Starting them from 2**900 lets them fall that much further before they underflow."""

_CACHED, _LINE = 2**19, 8
"""How many floats stay in the processor's cache, and how many it fetches at once."""

_MOST_TERMS = 2**20
"""The most terms that the rows in hand keep at a time."""


class _Tables(NamedTuple):
    """The :class:`Counts` as the kernels read them."""

    pairs: Array
    starts: Indices
    first: Indices
    n_classes: int
    n_paired: int
    weights: Array  # Each slot's weight by class, in units of alpha and padded to whole registers.
    totals: Array  # Each slot's weight over all classes.
    priors: Array  # Each column's denominator of p(class, parent).
    run: int  # So many children's factors can be multiplied with no overflow or underflow.


def _tables(counts: Counts) -> _Tables:
    weights, totals, n_classes = counts.singles / counts.alpha, counts.singles.sum(axis=1), counts.singles.shape[1]
    total, sizes = totals[: counts.first[1]].sum() / counts.alpha, counts.sizes
    priors = np.maximum(total - totals[counts.missing] / counts.alpha, 0.0) + n_classes * sizes
    run = (_SAFE_BITS - math.log2(total + weights.size)) / math.log2(weights.max() + sizes.max() + 2)
    layout = counts.starts, counts.first, n_classes, int(counts.n_paired)
    return _Tables(counts.pairs, *layout, padded(weights), totals, priors, max(int(run), 1))


def one_dependence_scores(counts: Counts, slots: Slots, n_parents: int, min_count: float, normal: Any = None) -> Array:
    """The logarithm of each row's score for each class; minus infinity for a row with no superparent.

    The superparents are among the first ``n_parents`` columns. The paired columns are children by their counts. The
    others are children by normal densities, and ``normal`` holds:

    - their values, of shape (rows, children);
    - for each slot and class, the children's known weights, then their sums, then their sums of squares;
    - for each class, the means and the variances that stand in for a cell with too few rows;
    - each child's least variance (0 if it is never a child), and the unit in which its density is measured.
    """
    sums, powers = _by_parents(_tables(counts), slots, n_parents, float(min_count), normal)
    with np.errstate(divide="ignore"):
        return (np.log(sums) + powers * math.log(2))[:, : counts.singles.shape[1]]


def aode_scores(counts: Counts, slots: Slots, min_count: float) -> Array:
    """:func:`one_dependence_scores` plus a constant, for a table whose columns are all paired superparents.

    It takes about half the time wherever the products fit in plain floats.
    """
    tables, n = _tables(counts), slots.shape[1]
    if n >= 1.85 * tables.run:  # The head start makes room for 1.9 runs.
        return one_dependence_scores(counts, slots, n, min_count)
    shared = _shared_terms(tables, slots, float(min_count), 1.0 if n < tables.run else 2.0**_HEAD_START)
    with np.errstate(divide="ignore"):
        return np.log(_by_rows(tables, slots, shared))[:, : tables.n_classes]


@_inlined
def _pair(t: _Tables, one: int, other: int, c: int) -> Any:
    """The counts of two slots of different columns, for four classes from ``c``."""
    return load(t.pairs, t.starts[max(one, other)] + min(one, other) * t.n_classes + c)


@_inlined
def _denominators(t: _Tables, j: int, slot: int, c: int, low: int, high: int) -> Any:
    """The product of ``known + size`` over the children from ``low`` to ``high`` of a ``slot`` of column ``j``."""
    product, weight = splat(1.0), load(t.weights, slot * t.weights.shape[1] + c)
    for i in range(low, high):
        if i != j:
            missing = t.first[i + 1] - 1
            known = maximum(weight - _pair(t, slot, missing, c), splat(0.0)) if t.totals[missing] else weight
            product *= known + splat(missing - t.first[i])
    return product


@_inlined
def _prior(t: _Tables, j: int, slot: int, c: int) -> Any:
    """``p(class, parent)`` of a ``slot`` of column ``j``."""
    return (load(t.weights, slot * t.weights.shape[1] + c) + splat(1.0)) / splat(t.priors[j])


@_inlined
def _without_child(t: _Tables, j: int, slot: int, c: int, i: int) -> Any:
    """The factor that takes the missing child ``i`` out of a row's term."""
    return _denominators(t, j, slot, c, i, i + 1) / (_pair(t, slot, t.first[i + 1] - 1, c) + splat(1.0))


@kernel(fastmath=_KEEP_ORDER)
def _shared_terms(t: _Tables, slots: Slots, min_count: float, start: float) -> Array:
    """For each superparent among ``slots``, ``start`` times its prior over its children's denominators; else 0."""
    n, width = slots.shape[1], t.weights.shape[1]
    shared, used = np.zeros((len(t.weights), width)), np.zeros(len(t.weights), np.bool_)
    for cell in slots.reshape(slots.size):
        used[np.uintp(cell)] = True
    for j in range(n):
        for slot in range(t.first[j], t.first[j + 1] - 1):
            for c in range(0, width if used[slot] and t.totals[slot] >= min_count else 0, WIDTH):
                term = _prior(t, j, slot, c) * splat(start) / _denominators(t, j, slot, c, 0, n // 2)
                store(shared, slot * width + c, term / _denominators(t, j, slot, c, n // 2, n))
    return shared


@_inlined
def _times_pair(p: Any, q: Any, pairs: Array, cell: int) -> tuple[Any, Any]:
    """The terms of two parents, each with the other taken in as a child."""
    pair = load(pairs, cell)
    return p + p * pair, q + q * pair


@_inlined
def _four_columns(pairs: Array, cells: Any, row: int, c: int, j: int, low: int, high: int, terms: Any, at: int) -> None:
    """Multiply in one row's pairs of the four columns from ``j`` with the columns from ``low`` to ``high``.

    The first such call also takes their pairs with each other. Column ``i`` has its term at ``at + i * WIDTH``, and
    its pair with an earlier column ``k`` at ``cells[row, 0, i] + cells[row, 1, k]``.
    """
    own, u = at + j * WIDTH, np.uintp(j)
    v, w, x = u + np.uintp(1), u + np.uintp(2), u + np.uintp(3)
    a, b, d, e = cells[row, 0, u] + c, cells[row, 0, v] + c, cells[row, 0, w] + c, cells[row, 0, x] + c
    p, q = load(terms, own), load(terms, own + WIDTH)
    r, s = load(terms, own + 2 * WIDTH), load(terms, own + 3 * WIDTH)
    if low == 0:
        p, q = _times_pair(p, q, pairs, b + cells[row, 1, u])
        r, s = _times_pair(r, s, pairs, e + cells[row, 1, w])
        p, r = _times_pair(p, r, pairs, d + cells[row, 1, u])
        q, s = _times_pair(q, s, pairs, e + cells[row, 1, v])
        p, s = _times_pair(p, s, pairs, e + cells[row, 1, u])
        q, r = _times_pair(q, r, pairs, d + cells[row, 1, v])
    for i in range(np.uintp(low), np.uintp(high)):
        offset, term = cells[row, 1, i], load(terms, at + np.intp(i) * WIDTH)
        p, term = _times_pair(p, term, pairs, a + offset)
        q, term = _times_pair(q, term, pairs, b + offset)
        r, term = _times_pair(r, term, pairs, d + offset)
        s, term = _times_pair(s, term, pairs, e + offset)
        store(terms, at + np.intp(i) * WIDTH, term)
    for k, term in enumerate((p, q, r, s)):
        store(terms, own + k * WIDTH, term)


@kernel(fastmath=_KEEP_ORDER)
def _by_rows(t: _Tables, slots: Slots, shared: Array) -> Array:
    """Each row's sum of terms. A row keeps a term for each parent, so that a pair is read once for two of them."""
    (n_rows, n), width, pairs = slots.shape, shared.shape[1], t.pairs
    # Rows go through the pairs together, one tile at a time. A large table needs more rows and smaller tiles.
    n_together, n_across = (256, n) if len(pairs) <= _CACHED else (512, 8)
    n_together = max(min(n_together, n_rows, _MOST_TERMS // (n * width)), 1)
    terms, cells = np.empty(n_together * width * n), np.empty((n_together, 2, n), np.uint32)
    sums = np.empty((n_rows, width))
    for done in range(0, n_rows, n_together):
        own = slots[done : done + n_together]
        for row in range(len(own)):
            lacking = False
            for j in range(n):
                cells[row, 0, j], cells[row, 1, j] = t.starts[np.uintp(own[row, j])], own[row, j] * t.n_classes
                lacking |= own[row, j] == t.first[j + 1] - 1
            for c in range(0, width, WIDTH):
                at = (row * width + c) * n
                for j in range(n):
                    store(terms, at + j * WIDTH, load(shared, own[row, j] * width + c))
                for j in range(1, n % 4):
                    for i in range(j):
                        p, q = load(terms, at + i * WIDTH), load(terms, at + j * WIDTH)
                        p, q = _times_pair(p, q, pairs, c + cells[row, 0, j] + cells[row, 1, i])
                        store(terms, at + i * WIDTH, p)
                        store(terms, at + j * WIDTH, q)
                for i in range(n if lacking else 0):
                    for j in range(n if own[row, i] == t.first[i + 1] - 1 else 0):
                        if i != j:
                            factor = _without_child(t, j, own[row, j], c, i)
                            store(terms, at + j * WIDTH, load(terms, at + j * WIDTH) * factor)
        for j in range(n % 4, n, 4):
            for low in range(0, max(j, 1), n_across):
                high, slot = min(low + n_across, j), t.first[j]
                begin, end = t.first[high] * t.n_classes, t.first[min(high + n_across, j)] * t.n_classes
                pace = min((end - begin) * (t.first[j + 4] - slot) // len(own) // _LINE + 1, 2 * width) * _LINE
                for row in range(len(own)):
                    if begin < end:  # Meanwhile the next tile is fetched, a piece for each row.
                        for cell in range(begin, min(begin + pace, end), _LINE):
                            vectors.prefetch(pairs, t.starts[slot] + cell)
                        slot, begin = (slot + 1, begin) if slot + 1 < t.first[j + 4] else (t.first[j], begin + pace)
                    for c in range(0, width, WIDTH):
                        _four_columns(pairs, cells, row, c, j, low, high, terms, (row * width + c) * n)
        for cell in range(0, len(own) * width, WIDTH):
            total = splat(0.0)
            for j in range(n):
                total += load(terms, cell * n + j * WIDTH)
            store(sums, done * width + cell, total)
    return sums


@_inlined
def _rescaled(number: Any, power: Any) -> tuple[Any, Any]:
    """``number * 2**power`` in the same form, with the first part from 1 to 2. Products so kept cannot underflow."""
    shift = vectors.exponent(number)
    return number * power_of_two(splat(0.0) - shift), power + shift


@subkernel
def _normal_children(moments: Array, stand_ins: Array, limits: Array, own: int, normals: Array) -> None:
    """Set each child's density in one parent cell, as ``height * 2**-(scale * value - shift)**2``."""
    n_children = limits.shape[1]
    for c in range(len(moments)):
        for i in range(n_children):
            weight, mean, variance = moments[c, i], stand_ins[c, 0, i], stand_ins[c, 1, i]
            if weight >= 2:
                share = 1 / weight
                mean = moments[c, n_children + i] * share
                variance = moments[c, 2 * n_children + i] * share - mean * mean
            scale, height = 0.0, 1.0
            if i != own and limits[0, i] > 0:
                scale = math.sqrt(0.5 / math.log(2) / max(variance, limits[0, i]))
                height = scale * limits[1, i] * math.sqrt(math.log(2) / math.pi)
            normals[i, 0, c], normals[i, 1, c], normals[i, 2, c] = scale, scale * mean, height


@_inlined
def _with_densities(number: Any, power: Any, normals: Array, c: int, values: Array, row: int, complete: bool) -> Any:
    """``number * 2**power`` times the normal densities of one row, whose heights it holds already."""
    n_children, _, width = normals.shape
    bits, other, i = splat(0.0), splat(0.0), 0
    while complete and i + 2 <= n_children:
        at = 3 * i * width + c
        x = splat(values[row, np.uintp(i)]) * load(normals, at) - load(normals, at + width)
        y = splat(values[row, np.uintp(i + 1)]) * load(normals, at + 3 * width) - load(normals, at + 4 * width)
        bits, other, i = bits - x * x, other - y * y, i + 2
    for rest in range(i, n_children):
        at, value = 3 * rest * width + c, values[row, np.uintp(rest)]
        if np.isnan(value):
            number, power = _rescaled(number / load(normals, at + 2 * width), power)
        else:
            x = splat(value) * load(normals, at) - load(normals, at + width)
            bits -= x * x
    bits += other
    whole = vectors.floor(bits)
    return number * vectors.two_to_fraction(bits - whole), power + whole


@_inlined
def _numerators(pairs: Array, base: int, offsets: Any, row: int, low: int, high: int) -> Any:
    """The product of ``1 + pairs[base + offset]`` over ``offsets[row, low:high]``."""
    p = q = splat(1.0)  # They take turns, so that a multiplication need not wait for the last.
    for i in range(np.uintp(low), np.uintp(high)):
        p, q = q, p + p * load(pairs, base + offsets[row, i])
    return p * q


@kernel(fastmath=_KEEP_ORDER)
def _by_parents(t: _Tables, slots: Slots, n_parents: int, min_count: float, normal: Any) -> tuple[Array, Array]:
    """Each row's sum of terms, as ``sums * 2**powers``. Rows are visited by parent and value, which suits the cache."""
    n_rows, width, n_paired, first = len(slots), t.weights.shape[1], t.n_paired, t.first
    # A parent's pair with an earlier child is at starts[slot] + earlier; with a later one, at slot * classes + later.
    earlier, later = np.empty((n_rows, n_paired), np.uint32), np.empty((n_rows, n_paired), np.uint32)
    complete = np.ones(n_rows, np.bool_)
    for row in range(n_rows):
        for i in range(slots.shape[1]):
            complete[row] &= slots[row, i] != first[i + 1] - 1
        for i in range(n_paired):
            earlier[row, i], later[row, i] = slots[row, i] * t.n_classes, t.starts[np.uintp(slots[row, i])]
    sums, powers = np.zeros((n_rows, width)), np.full((n_rows, width), -1e300)
    head, following = np.full(first[-1], n_rows), np.empty(n_rows, np.intp)  # Each slot's rows, as a linked list.
    if normal is not None:
        values, moments, stand_ins, limits = normal
        normals = np.zeros((values.shape[1], 3, width))

    for j in range(n_parents):
        for row in range(n_rows - 1, -1, -1):
            at = np.uintp(slots[np.uintp(row), j])
            following[np.uintp(row)], head[at] = head[at], row
        for slot in range(first[j], first[j + 1] - 1):
            if head[slot] == n_rows or t.totals[slot] < min_count:
                continue
            if normal is not None:
                _normal_children(moments[slot], stand_ins, limits, j - n_paired, normals)
            for c in range(0, width, WIDTH):
                shared, shift = _rescaled(_prior(t, j, slot, c), splat(0.0))
                for low in range(0, n_paired, t.run):
                    divisor = _denominators(t, j, slot, c, low, min(low + t.run, n_paired))
                    shared, shift = _rescaled(shared / divisor, shift)
                if normal is not None:
                    for i in range(len(normals)):
                        shared, shift = _rescaled(shared * load(normals, (3 * i + 2) * width + c), shift)
                row, before, after = head[slot], t.starts[slot] + c, slot * t.n_classes + c
                while row < n_rows:
                    number, power, low, u = shared, shift, 0, np.uintp(row)
                    while low < n_paired:
                        high = min(low + t.run, n_paired)
                        number *= _numerators(t.pairs, before, earlier, u, low, min(high, j))
                        number *= _numerators(t.pairs, after, later, u, max(low, j + 1), high)
                        (number, power), low = _rescaled(number, power), high
                    for i in range(0 if complete[u] else n_paired):
                        if slots[u, i] == first[i + 1] - 1:
                            number, power = _rescaled(number * _without_child(t, j, slot, c, i), power)
                    if normal is not None:
                        number, power = _with_densities(number, power, normals, c, values, u, complete[u])
                    cell = row * width + c
                    top = maximum(load(powers, cell), power)
                    so_far = load(sums, cell) * power_of_two(load(powers, cell) - top)
                    store(sums, cell, so_far + number * power_of_two(power - top))
                    store(powers, cell, top)
                    row = following[u]
    return sums, powers
