"""The scores of rows for each class, four classes at a time.

Helpers that allocate nothing have ``_nrt=False``: counting references to their arrays would double their time.
"""

import math
from typing import Any

import numpy as np

from optclass.baselines.bins import Slots
from optclass.baselines.counts import Counts
from optclass.baselines.lanes import WIDTH, exponent, floor, load, maximum, padded, power_of_two, splat, store
from optclass.core.jit import kernel
from optclass.core.validation import Array, Indices

_EXACT_ORDER = {"contract"}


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
    tables = counts.first, counts.starts, counts.n_paired, counts.singles, counts.pairs
    return _one_dependence(slots, *tables, counts.alpha, n_parents, float(min_count), normal)


@kernel(fastmath=_EXACT_ORDER)
def _rescaled(number: Any, power: Any) -> tuple[Any, Any]:
    """``number * 2**power`` in the same form, with the first part from 1 to 2. Products so kept cannot underflow."""
    shift = exponent(number)
    return number * power_of_two(splat(0.0) - shift), power + shift


# The Taylor series of 2**x about 1/2, highest power first; on [0, 1] its relative error is below 4e-16.
_SERIES = tuple(math.sqrt(2) * math.log(2) ** n / math.factorial(n) for n in range(12, -1, -1))


@kernel(fastmath=_EXACT_ORDER)
def _two_to_fraction(x: Any) -> Any:
    x = x - splat(0.5)
    square, even, odd = x * x, splat(_SERIES[0]), splat(0.0)
    for n in range(1, 13, 2):
        odd = odd * square + splat(_SERIES[n])
        even = even * square + splat(_SERIES[n + 1])
    return odd * x + even


# The series of ln(x) in powers of ((x - r) / (x + r))**2, for r = sqrt(2); on [1, 2] its error is below 1e-16.
_LOG_SERIES = tuple(2 / n for n in range(19, 0, -2))


@kernel(fastmath=_EXACT_ORDER)
def _logarithm(number: Any, power: Any) -> Any:
    """``ln(number * 2**power)``, for a positive ``number``."""
    number, power = _rescaled(number, power)
    ratio = (number - splat(math.sqrt(2))) / (number + splat(math.sqrt(2)))
    square, total = ratio * ratio, splat(_LOG_SERIES[0])
    for n in range(1, len(_LOG_SERIES)):
        total = total * square + splat(_LOG_SERIES[n])
    return total * ratio + (power + splat(0.5)) * splat(math.log(2))


@kernel(_nrt=False)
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


@kernel(fastmath=_EXACT_ORDER, forceinline=True, _nrt=False)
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
    return number * _two_to_fraction(bits - whole), power + whole


@kernel(fastmath=_EXACT_ORDER, forceinline=True, _nrt=False)
def _four_rows(pairs: Array, base: int, offsets: np.ndarray, rows: Any, low: int, high: int, products: Any) -> Any:
    """The products of four rows, with ``1 + pairs[base + offset]`` taken in for each of ``offsets[row, low:high]``."""
    p, q, r, s = products
    for i in range(np.uintp(low), np.uintp(high)):
        p += p * load(pairs, base + offsets[rows[0], i])
        q += q * load(pairs, base + offsets[rows[1], i])
        r += r * load(pairs, base + offsets[rows[2], i])
        s += s * load(pairs, base + offsets[rows[3], i])
    return p, q, r, s


@kernel(fastmath=_EXACT_ORDER)
def _one_dependence(
    slots: Slots,
    first: Indices,
    starts: Indices,
    n_paired: int,
    singles: Array,
    pairs: Array,
    alpha: float,
    n_parents: int,
    min_count: float,
    normal: Any,
) -> tuple[Array, int]:
    """Rows are visited by parent and value, so that what they share is worked out once and stays in the cache.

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
    sizes, unknown, total = np.empty(len(first) - 1), np.zeros(len(first) - 1), 0.0
    for i in range(len(sizes)):
        sizes[i] = first[i + 1] - first[i] - 1
    for c in range(n_classes):
        for i in range(len(first) - 1):
            unknown[i] += singles[first[i + 1] - 1, c]
        for slot in range(first[1]):
            total += singles[slot, c]
    run = max(int(1000 / math.log2(total / alpha + first[-1] * n_classes)), 1)  # So many factors cannot overflow.
    plain = normal is None and n_paired < run  # Then the powers of two are not needed.
    totals, powers = np.zeros((n_rows + 1, width)), np.empty((0 if plain else n_rows, width))
    for row in range(len(powers)):
        for c in range(width):
            powers[row, c] = -1e300
    shared, four, one, zero = np.zeros((3, width)), np.empty((4, 2, WIDTH)), splat(1.0), splat(0.0)
    if normal is not None:
        values, moments, stand_ins, limits = normal
        normals = np.zeros((values.shape[1], 3, width))

    for j in range(n_parents):
        for slot in range(first[j], first[j + 1]):
            head[slot] = spare
        for row in range(n_rows - 1, -1, -1):
            at = np.uintp(slots[row, j])
            following[np.uintp(row)], head[at] = head[at], row
        prior = splat(1 / (max(total - unknown[j], 0.0) / alpha + n_classes * sizes[j]))

        for slot in range(first[j], first[j + 1] - 1):
            count, start, offset = 0.0, starts[slot], slot * n_classes
            for c in range(n_classes):
                shared[2, c] = singles[slot, c] / alpha
                count += singles[slot, c]
            if head[slot] == spare or count < min_count:
                continue
            if normal is not None:
                _normal_children(moments[slot], stand_ins, limits, j - n_paired, normals)
            for c in range(0, width, WIDTH):
                weight = load(shared, 2 * width + c)
                number, power = (weight + one) * prior, zero
                if j < n_paired:  # The parent is no child, so its own factor is cancelled.
                    number *= weight + splat(sizes[j])
                for low in range(0, n_paired, run):
                    divisor = one
                    for i in range(low, min(low + run, n_paired)):
                        known = weight
                        if unknown[np.uintp(i)] > 0 and i != j:
                            missing = first[i + 1] - 1
                            cell = start + missing * n_classes if i < j else starts[missing] + offset
                            known = maximum(weight - load(pairs, cell + c), zero)
                        divisor *= known + splat(sizes[np.uintp(i)])
                    if not plain:
                        number, power = _rescaled(number, power)
                    number /= divisor
                if normal is not None:
                    for i in range(len(normals)):
                        number, power = _rescaled(number, power)
                        number *= load(normals, (3 * i + 2) * width + c)
                if not plain:
                    number, power = _rescaled(number, power)
                store(shared, c, number)
                store(shared, width + c, power)

            a = head[slot]
            while a != spare:
                rows = a, following[a], following[following[a]], following[following[following[a]]]
                a = following[rows[3]]
                direct = plain & complete[rows[0]] & complete[rows[1]] & complete[rows[2]] & complete[rows[3]]
                for c in range(0, width, WIDTH):
                    number, power = load(shared, c), load(shared, width + c)
                    products, low = (number, number, number, number), 0
                    if direct:
                        products = _four_rows(pairs, start + c, earlier, rows, 0, j, products)
                        products = _four_rows(pairs, offset + c, later, rows, j + 1, n_paired, products)
                        for r in range(4):
                            cell = np.intp(rows[r]) * width + c
                            store(totals, cell, load(totals, cell) + products[r])
                        continue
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
                                pair = load(pairs, (start + earlier[row, i] if i < j else offset + later[row, i]) + c)
                                known = maximum(load(shared, 2 * width + c) - pair, zero)
                                number, power = _rescaled(number * (known + splat(sizes[i])) / (pair + one), power)
                        if normal is not None:
                            number, power = _with_densities(number, power, normals, c, values, row, complete[row])
                        cell = row * width + c
                        if plain:
                            store(totals, cell, load(totals, cell) + number * power_of_two(power))
                        else:
                            top = maximum(load(powers, cell), power)
                            before = load(totals, cell) * power_of_two(load(powers, cell) - top)
                            store(totals, cell, before + number * power_of_two(power - top))
                            store(powers, cell, top)

    n_orphans = 0
    for row in range(n_rows):
        orphan = totals[row, 0] == 0
        n_orphans += orphan
        for cell in range(row * width, (row + 1) * width, WIDTH):
            score = _logarithm(load(totals, cell), zero if plain else load(powers, cell))
            store(totals, cell, splat(-np.inf) if orphan else score)
    return totals[:n_rows, :n_classes], n_orphans
