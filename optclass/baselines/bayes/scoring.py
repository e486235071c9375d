"""The scores of rows for each class, four classes at a time."""

import math
from typing import Any

import numpy as np

from optclass.baselines.bayes.counts import Counts
from optclass.baselines.discretizers.bins import Slots
from optclass.core.arrays import Array, Indices
from optclass.core.kernels.jit import kernel, subkernel
from optclass.core.kernels.vectors import (
    WIDTH,
    exp,
    exponent,
    floor,
    load,
    load_like,
    maximum,
    padded,
    power_of_two,
    prefetch,
    splat,
    store,
    two_to_fraction,
)

_EXACT_ORDER = {"contract"}
_inlined = subkernel(fastmath=_EXACT_ORDER, forceinline=True)

_CACHED, _LINE = 2**19, 8
"""How many floats of a table stay in the cache, and how many it fetches at once."""

_CLEAR_LEAD = 1e-10
"""A sum that leads by this share also leads after the rounding of its logarithm, as ``predict_proba`` takes it."""

_MOST_TERMS = 2**20
"""The most products that the rows in hand keep at a time."""

_TWO, _FOUR = (0, 0), (0, 0, 0, 0)
"""Patterns that tell :func:`~optclass.core.kernels.vectors.load_like` how many floats to load."""


def table_sums(table: Array, cells: Slots) -> Array:
    """For each row of ``cells``, the sum of the rows of ``table`` that it names."""
    return _table_sums(padded(table), cells)[:, : table.shape[1]]


@kernel(fastmath=_EXACT_ORDER)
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


@kernel(fastmath=_EXACT_ORDER)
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


def one_dependence_scores(
    counts: Counts, slots: Slots, n_parents: int, min_count: float, normal: tuple[Array, ...] | None = None
) -> tuple[Array, int]:
    """The logarithm of the sum, over a row's superparents, of ``p(class, parent) * prod(p(child | class, parent))``.

    The superparents are among the first ``n_parents`` columns. Rows that have none score minus infinity, and their
    number is returned too. The paired columns are children by their counts. The others are children by normal
    densities, and ``normal`` holds:

    - their values, of shape (rows, children);
    - for each slot and class, the children's known weights, then their sums, then their sums of squares;
    - for each class, the means and the variances that stand in for a cell with too few rows;
    - each child's least variance (0 if it is never a child), and the unit in which its density is measured.
    """
    tables = counts.first, counts.starts, counts.singles, counts.pairs
    return _by_parents(slots, *tables, counts.alpha, float(min_count), counts.n_paired, n_parents, normal)


def one_dependence_sums(counts: Counts, slots: Slots, min_count: float) -> Array | None:
    """The sums of :func:`one_dependence_scores` times a constant, if every column is a parent and is paired.

    This is the faster way, and gives None if the sums could underflow. Columns beyond the classes are padding.
    """
    singles = counts.singles
    sums = np.empty((len(slots), -(-singles.shape[1] // WIDTH) * WIDTH))
    done = _by_rows(slots, counts.first, counts.starts, singles, counts.pairs, counts.alpha, float(min_count), sums)
    return sums if done else None


@kernel(_nrt=False)
def clear_winners(sums: Array, n_classes: int, best: Indices) -> bool:
    """Set each row's ``best`` class, and say whether all of them lead by more than rounding could undo."""
    clear = True
    for row in range(len(sums)):
        top, second, winner = sums[row, 0], 0.0, 0
        for c in range(1, n_classes):
            value = sums[row, np.uintp(c)]
            winner += (c - winner) * (value > top)
            lower = value if value < top else top
            top, second = value if value > top else top, lower if lower > second else second
        best[row] = winner
        clear &= second < top * (1 - _CLEAR_LEAD)
    return clear


@subkernel(fastmath=_EXACT_ORDER)
def _rescaled(number: Any, power: Any) -> tuple[Any, Any]:
    """``number * 2**power`` in the same form, with the first part from 1 to 2. Products so kept cannot underflow."""
    shift = exponent(number)
    return number * power_of_two(splat(0.0) - shift), power + shift


# The series of ln(x) in powers of ((x - r) / (x + r))**2, for r = sqrt(2); on [1, 2] its error is below 1e-16.
_LOG_SERIES = tuple(2 / n for n in range(19, 0, -2))


@subkernel(fastmath=_EXACT_ORDER)
def _logarithm(number: Any, power: Any) -> Any:
    """``ln(number * 2**power)``, for a positive ``number``."""
    number, power = _rescaled(number, power)
    ratio = (number - splat(math.sqrt(2))) / (number + splat(math.sqrt(2)))
    square, total = ratio * ratio, splat(_LOG_SERIES[0])
    for n in range(1, len(_LOG_SERIES)):
        total = total * square + splat(_LOG_SERIES[n])
    return total * ratio + (power + splat(0.5)) * splat(math.log(2))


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
    whole = floor(bits)
    return number * two_to_fraction(bits - whole), power + whole


@_inlined
def _four_rows(pairs: Array, base: int, offsets: np.ndarray, rows: Any, low: int, high: int, products: Any) -> Any:
    """The products of four rows, with ``1 + pairs[base + offset]`` taken in for each of ``offsets[row, low:high]``."""
    p, q, r, s = products
    for i in range(np.uintp(low), np.uintp(high)):
        p += p * load(pairs, base + offsets[rows[0], i])
        q += q * load(pairs, base + offsets[rows[1], i])
        r += r * load(pairs, base + offsets[rows[2], i])
        s += s * load(pairs, base + offsets[rows[3], i])
    return p, q, r, s


@subkernel(fastmath=_EXACT_ORDER)
def _summarize(first: Indices, singles: Array, alpha: float, columns: Array) -> int:
    """Set each column's number of values, its missing weight, and the reciprocal of its prior's denominator.

    Returns how many children's factors can be multiplied with no overflow or underflow.
    """
    n_classes, total, largest = singles.shape[1], 0.0, 0.0
    for slot in range(first[1]):
        for c in range(n_classes):
            total += singles[slot, c]
    for i in range(len(first) - 1):
        size, unknown, most = first[i + 1] - first[i] - 1, 0.0, 0.0
        for c in range(n_classes):
            unknown += singles[first[i + 1] - 1, c]
            for slot in range(np.uintp(first[i]), np.uintp(first[i + 1])):
                most = max(most, singles[slot, c])
        columns[0, i], columns[1, i] = size, unknown
        columns[2, i] = 1 / (max(total - unknown, 0.0) / alpha + n_classes * size)
        largest = max(largest, most / alpha + size + 2)
    return max(int((1000 - math.log2(total / alpha + first[-1] * n_classes)) / math.log2(largest)), 1)


@_inlined
def _weigh(singles: Array, slot: int, alpha: float, weights: Array) -> float:
    """Set a slot's ``weights`` by class, in units of ``alpha``, and return its count."""
    count = 0.0
    for c in range(singles.shape[1]):
        weights[c] = singles[slot, c] / alpha
        count += singles[slot, c]
    return count


@_inlined
def _pair(pairs: Array, starts: Indices, n_classes: int, one: int, other: int, c: int) -> Any:
    """The counts of two slots of different columns, from class ``c``."""
    return load(pairs, starts[max(one, other)] + min(one, other) * n_classes + c)


@_inlined
def _denominators(tables: Any, columns: Array, j: int, slot: int, c: int, weight: Any, low: int, high: int) -> Any:
    """The product of ``known + size`` over the children from ``low`` to ``high``, but for their parent ``j``."""
    pairs, starts, first, n_classes = tables
    product = other = splat(1.0)  # They take turns, so that a multiplication need not wait for the last.
    for i in range(np.uintp(low), np.uintp(high)):
        if np.intp(i) != j:
            known = weight
            if columns[1, i] > 0:
                missing = first[np.intp(i) + 1] - 1
                known = maximum(weight - _pair(pairs, starts, n_classes, slot, missing, c), splat(0.0))
            product, other = other, product * (known + splat(columns[0, i]))
    return product * other


@_inlined
def _without_child(tables: Any, columns: Array, j: int, slot: int, c: int, weight: Any, i: int) -> Any:
    """The factor that takes the missing child ``i`` out of the product of a row."""
    pairs, starts, first, n_classes = tables
    numerator = _pair(pairs, starts, n_classes, slot, first[i + 1] - 1, c) + splat(1.0)
    return _denominators(tables, columns, j, slot, c, weight, i, i + 1) / numerator


@_inlined
def _times_pair(p: Any, q: Any, pairs: Array, cell: int, kind: Any) -> tuple[Any, Any]:
    """The products of two parents, each with the other taken in as a child."""
    pair = load_like(pairs, cell, kind)
    return p + p * pair, q + q * pair


@_inlined
def _four_columns(
    pairs: Array, cells: Any, row: int, c: int, j: int, low: int, high: int, terms: Array, at: int, kind: Any
) -> None:
    """Take in one row's pairs of four columns from ``j`` with the columns from ``low`` to ``high``.

    The first such call also takes in their pairs with each other. Column ``i`` has its term at ``at + i * WIDTH``, and
    its pair with an earlier column ``k`` at ``cells[row, 0, i] + cells[row, 1, k]``. ``kind`` has an entry for each
    class from ``c`` that is taken.
    """
    own, u = at + j * WIDTH, np.uintp(j)
    v, w, x = u + np.uintp(1), u + np.uintp(2), u + np.uintp(3)
    a, b, d, e = cells[row, 0, u] + c, cells[row, 0, v] + c, cells[row, 0, w] + c, cells[row, 0, x] + c
    p, q = load_like(terms, own, kind), load_like(terms, own + WIDTH, kind)
    r, s = load_like(terms, own + 2 * WIDTH, kind), load_like(terms, own + 3 * WIDTH, kind)
    if low == 0:
        p, q = _times_pair(p, q, pairs, b + cells[row, 1, u], kind)
        r, s = _times_pair(r, s, pairs, e + cells[row, 1, w], kind)
        p, r = _times_pair(p, r, pairs, d + cells[row, 1, u], kind)
        q, s = _times_pair(q, s, pairs, e + cells[row, 1, v], kind)
        p, s = _times_pair(p, s, pairs, e + cells[row, 1, u], kind)
        q, r = _times_pair(q, r, pairs, d + cells[row, 1, v], kind)
    for i in range(np.uintp(low), np.uintp(high)):
        offset, term = cells[row, 1, i], load_like(terms, at + np.intp(i) * WIDTH, kind)
        p, term = _times_pair(p, term, pairs, a + offset, kind)
        q, term = _times_pair(q, term, pairs, b + offset, kind)
        r, term = _times_pair(r, term, pairs, d + offset, kind)
        s, term = _times_pair(s, term, pairs, e + offset, kind)
        store(terms, at + np.intp(i) * WIDTH, term)
    store(terms, own, p)
    store(terms, own + WIDTH, q)
    store(terms, own + 2 * WIDTH, r)
    store(terms, own + 3 * WIDTH, s)


@kernel(fastmath=_EXACT_ORDER)
def _by_rows(
    slots: Slots,
    first: Indices,
    starts: Indices,
    singles: Array,
    pairs: Array,
    alpha: float,
    min_count: float,
    sums: Array,
) -> bool:
    """Set the ``sums`` of :func:`one_dependence_sums`, or return False if they could underflow.

    Each row keeps a term for each parent, made up as in :func:`_by_parents`. A pair is read once for two terms.
    """
    (n_rows, n), n_classes = slots.shape, singles.shape[1]
    width, columns = sums.shape[1], np.empty((3, n))
    run = _summarize(first, singles, alpha, columns)
    if 1.85 * run <= n:
        return False
    unit, half = (1.0, n) if n < run else (2.0**900, n // 2)  # Terms are at most ``unit``, so floats reach further.
    tables, weights = (pairs, starts, first, n_classes), np.zeros(width)
    shared, used = np.zeros((len(singles), width)), np.zeros(len(singles), np.bool_)
    for row in range(n_rows):
        for j in range(n):
            used[np.uintp(slots[row, j])] = True
    for j in range(n):
        for slot in range(first[j], first[j + 1] - 1):
            if used[slot] and _weigh(singles, slot, alpha, weights) >= min_count:
                for c in range(0, width, WIDTH):
                    weight = load(weights, c)
                    term = (weight + splat(1.0)) * splat(columns[2, j] * unit)
                    for low in range(0, n, half + 1):
                        term /= _denominators(tables, columns, j, slot, c, weight, low, min(low + half + 1, n))
                    store(shared, slot * width + c, term)

    # Rows go through the table together, one tile of it at a time. A large table needs more rows and smaller tiles.
    n_together, n_across = (256, n) if len(pairs) <= _CACHED else (512, 8)
    n_together = max(min(n_together, n_rows, _MOST_TERMS // (n * width)), 1)
    terms, cells = np.empty(n_together * width * n), np.empty((n_together, 2, n), np.uint32)
    for done in range(0, n_rows, n_together):
        n_now = min(n_together, n_rows - done)
        for row in range(n_now):
            lacking = False
            for j in range(n):
                slot = slots[np.uintp(done + row), j]
                cells[row, 0, j], cells[row, 1, j] = starts[np.uintp(slot)], slot * n_classes
                lacking |= slot == first[j + 1] - 1
            for c in range(0, width, WIDTH):
                at = (row * width + c) * n
                for j in range(n):
                    store(terms, at + j * WIDTH, load(shared, slots[np.uintp(done + row), j] * width + c))
                for j in range(1, n % 4):
                    for i in range(j):
                        p, q = load(terms, at + i * WIDTH), load(terms, at + j * WIDTH)
                        p, q = _times_pair(p, q, pairs, c + cells[row, 0, j] + cells[row, 1, i], _FOUR)
                        store(terms, at + i * WIDTH, p)
                        store(terms, at + j * WIDTH, q)
            for j in range(n if lacking else 0):
                slot = slots[done + row, j]
                _weigh(singles, slot, alpha, weights)
                for i in range(n):
                    if i != j and slots[done + row, i] == first[i + 1] - 1:
                        for c in range(0, width, WIDTH):
                            at = (row * width + c) * n + j * WIDTH
                            factor = _without_child(tables, columns, j, slot, c, load(weights, c), i)
                            store(terms, at, load(terms, at) * factor)
        for j in range(n % 4, n, 4):
            for low in range(0, max(j, 1), n_across):
                high = min(low + n_across, j)
                begin, end = first[high] * n_classes, first[min(high + n_across, j)] * n_classes
                n_slots, slot = first[j + 4] - first[j], first[j]
                pace = min((end - begin) * n_slots // n_now // _LINE + 1, 2 * width) * _LINE
                for row in range(n_now):
                    if begin < end:  # Meanwhile the next tile is fetched, a piece for each row.
                        for cell in range(begin, min(begin + pace, end), _LINE):
                            prefetch(pairs, starts[slot] + cell)
                        slot, begin = (slot + 1, begin) if slot + 1 < first[j + 4] else (first[j], begin + pace)
                    for c in range(0, n_classes - 2, WIDTH):
                        _four_columns(pairs, cells, row, c, j, low, high, terms, (row * width + c) * n, _FOUR)
                    if width - n_classes >= 2:  # Some processors take twice as long for four floats as for two.
                        c = width - WIDTH
                        _four_columns(pairs, cells, row, c, j, low, high, terms, (row * width + c) * n, _TWO)
        for row in range(n_now):
            for c in range(0, width, WIDTH):
                total = splat(0.0)
                for j in range(n):
                    total += load(terms, (row * width + c) * n + j * WIDTH)
                store(sums, (done + row) * width + c, total)
    return True


@kernel(fastmath=_EXACT_ORDER)
def _by_parents(
    slots: Slots,
    first: Indices,
    starts: Indices,
    singles: Array,
    pairs: Array,
    alpha: float,
    min_count: float,
    n_paired: int,
    n_parents: int,
    normal: Any,
) -> tuple[Array, int]:
    """The results of :func:`one_dependence_scores`.

    Rows are visited by parent and value, so that what they share is worked out once and stays in the cache.
    With counts in units of ``alpha``, ``p(child | class, parent)`` is ``(pair + 1) / (known + size)``. All denominators
    and normal heights go into ``shared``; a row that lacks a child takes that child's factor out again.
    """
    n_rows, n_classes = len(slots), singles.shape[1]
    width = -(-n_classes // WIDTH) * WIDTH
    # A parent's pair with an earlier child is at starts[slot] + earlier; with a later one, at slot * classes + later.
    earlier, later = np.empty((n_rows + 1, n_paired), np.uint32), np.empty((n_rows + 1, n_paired), np.uint32)
    complete, following, head = (
        np.empty(n_rows + 1, np.bool_),
        np.empty(n_rows + 1, np.uintp),
        np.empty(first[-1], np.uintp),
    )
    spare = np.uintp(n_rows)  # A copy of the first row, which ends every list of rows and fills up the last four.
    for row in range(n_rows + 1):
        source, lacking = row if row < n_rows else 0, 0
        for i in range(slots.shape[1]):
            lacking += slots[source, i] == first[i + 1] - 1
        complete[row], following[row] = lacking == 0 or row == n_rows, spare
        for i in range(n_paired):
            at = np.uintp(slots[source, i])
            earlier[row, i], later[row, i] = at * np.uintp(n_classes), starts[at]
    tables, columns = (pairs, starts, first, n_classes), np.empty((3, len(first) - 1))
    run = _summarize(first, singles, alpha, columns)
    totals, powers = np.zeros((n_rows, width)), np.empty((n_rows, width))
    for cell in range(0, powers.size, WIDTH):
        store(powers, cell, splat(-1e300))
    weights, shared, four = np.zeros(width), np.empty((2, width)), np.empty((4, 2, WIDTH))
    if normal is not None:
        values, moments, stand_ins, limits = normal
        normals = np.zeros((values.shape[1], 3, width))

    for j in range(n_parents):
        for slot in range(first[j], first[j + 1]):
            head[slot] = spare
        for row in range(n_rows - 1, -1, -1):
            at = np.uintp(slots[row, j])
            following[np.uintp(row)], head[at] = head[at], row

        for slot in range(first[j], first[j + 1] - 1):
            if head[slot] == spare or _weigh(singles, slot, alpha, weights) < min_count:
                continue
            start, offset = starts[slot], slot * n_classes
            if normal is not None:
                _normal_children(moments[slot], stand_ins, limits, j - n_paired, normals)
            for c in range(0, width, WIDTH):
                weight = load(weights, c)
                number, power = (weight + splat(1.0)) * splat(columns[2, j]), splat(0.0)
                for low in range(0, n_paired, run):
                    number, power = _rescaled(number, power)
                    number /= _denominators(tables, columns, j, slot, c, weight, low, min(low + run, n_paired))
                if normal is not None:
                    for i in range(len(normals)):
                        number, power = _rescaled(number, power)
                        number *= load(normals, (3 * i + 2) * width + c)
                number, power = _rescaled(number, power)
                store(shared, c, number)
                store(shared, width + c, power)

            a = head[slot]
            while a != spare:
                rows = a, following[a], following[following[a]], following[following[following[a]]]
                a = following[rows[3]]
                for c in range(0, width, WIDTH):
                    number, power, low = load(shared, c), load(shared, width + c), 0
                    for r in range(4):
                        store(four, 2 * r * WIDTH, number)
                        store(four, (2 * r + 1) * WIDTH, power)
                    while low < n_paired:
                        high = min(low + run, n_paired)
                        products = load(four, 0), load(four, 2 * WIDTH), load(four, 4 * WIDTH), load(four, 6 * WIDTH)
                        products = _four_rows(pairs, start + c, earlier, rows, low, min(high, j), products)
                        products = _four_rows(pairs, offset + c, later, rows, max(low, j + 1), high, products)
                        for r in range(4):
                            number, power = _rescaled(products[r], load(four, (2 * r + 1) * WIDTH))
                            store(four, 2 * r * WIDTH, number)
                            store(four, (2 * r + 1) * WIDTH, power)
                        low = high
                    for r in range(4):
                        row = int(np.intp(rows[r]))
                        if row == n_rows:
                            break
                        number, power = load(four, 2 * r * WIDTH), load(four, (2 * r + 1) * WIDTH)
                        for i in range(0 if complete[row] else n_paired):
                            if slots[row, i] == first[i + 1] - 1:
                                factor = _without_child(tables, columns, j, slot, c, load(weights, c), i)
                                number, power = _rescaled(number * factor, power)
                        if normal is not None:
                            number, power = _with_densities(number, power, normals, c, values, row, complete[row])
                        cell = row * width + c
                        top = maximum(load(powers, cell), power)
                        before = load(totals, cell) * power_of_two(load(powers, cell) - top)
                        store(totals, cell, before + number * power_of_two(power - top))
                        store(powers, cell, top)

    n_orphans = 0
    for row in range(n_rows):
        orphan = totals[row, 0] == 0
        n_orphans += orphan
        for cell in range(row * width, (row + 1) * width, WIDTH):
            score = _logarithm(load(totals, cell), load(powers, cell))
            store(totals, cell, splat(-np.inf) if orphan else score)
    return totals[:, :n_classes], n_orphans
