"""The scores of rows for each class, four classes at a time."""

import math
from typing import Any

import numpy as np

from optclass.baselines.counts import Counts, Slots
from optclass.baselines.lanes import WIDTH, exponent, floor, load, maximum, padded, power_of_two, splat, store
from optclass.core.jit import kernel
from optclass.core.validation import Array, Indices

_EXACT_ORDER = {"contract"}
_NO_CHILDREN = np.empty((0, 0)), np.empty((0, 0, 0)), np.empty((0, 2, 0)), np.empty((2, 0))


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
    counts: Counts,
    slots: Slots,
    n_parents: int,
    alpha: float,
    min_count: float,
    normal_children: tuple[Array, Array, Array, Array] = _NO_CHILDREN,
) -> Array:
    """The logarithm of the sum, over a row's superparents, of ``p(class, parent) * prod(p(child | class, parent))``.

    The superparents are among the first ``n_parents`` columns; a row that has none scores minus infinity. The paired
    columns are children by their counts. The others are children by normal densities, and ``normal_children`` holds:

    - their values, of shape (rows, children);
    - for each slot and class, the children's known weights, then their sums, then their sums of squares;
    - for each class, the means and the variances that stand in for a cell with too few rows;
    - each child's least variance (0 if it is never a child), and the unit in which its density is measured.
    """
    tables = counts.first, counts.starts(), counts.n_paired, counts.singles, counts.pairs
    return _one_dependence(slots, *tables, n_parents, alpha, min_count, *normal_children)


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


@kernel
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


@kernel(fastmath=_EXACT_ORDER)
def _one_dependence(
    slots: Slots,
    first: Indices,
    starts: Indices,
    n_paired: int,
    singles: Array,
    pairs: Array,
    n_parents: int,
    alpha: float,
    min_count: float,
    values: Array,
    moments: Array,
    stand_ins: Array,
    limits: Array,
) -> Array:
    """Rows are visited by parent and value, so that what they share is worked out once and stays in the cache.

    ``p(child | class, parent)`` is ``(pair / alpha + 1) / (known / alpha + size)``. All the denominators and normal
    heights go into ``shared``; a row that lacks a child takes that child's factor out again.
    """
    n_rows, n_classes, n_normal = len(slots), singles.shape[1], values.shape[1]
    width = -(-n_classes // WIDTH) * WIDTH
    totals, powers = np.zeros((n_rows, width)), np.zeros((n_rows, width))
    complete, following = np.zeros(n_rows, np.bool_), np.empty(n_rows, np.intp)
    for row in range(n_rows):
        lacking = 0
        for i in range(slots.shape[1]):
            lacking += slots[row, i] == first[i + 1] - 1
        complete[row] = lacking == 0
        for c in range(width):
            powers[row, c] = -1e300
    shared, factors = np.zeros((3, width)), np.zeros((n_paired, width))
    normals = np.zeros((n_normal, 3, width))
    head, cells, lacked = np.empty(first[-1], np.intp), np.empty(n_paired + 4, np.intp), np.empty(n_paired, np.intp)
    one, per_alpha, nothing = splat(1.0), splat(1 / alpha), starts[-1]

    for j in range(n_parents):
        known = 0.0
        for slot in range(first[j], first[j + 1]):
            head[slot] = -1
            for c in range(n_classes if slot < first[j + 1] - 1 else 0):
                known += singles[slot, c]
        for row in range(n_rows - 1, -1, -1):
            following[row], head[slots[row, j]] = head[slots[row, j]], row
        prior = splat(1 / (known / alpha + n_classes * (first[j + 1] - first[j] - 1)))
        run = 4 * max(int(250 / math.log2(known / alpha + 2)), 1)  # So many numerators multiply without overflow.
        before = min(j, n_paired)

        for slot in range(first[j], first[j + 1] - 1):
            count, start, offset = 0.0, starts[slot], slot * n_classes
            for c in range(n_classes):
                shared[2, c] = singles[slot, c]
                count += singles[slot, c]
            if head[slot] < 0 or count < min_count:
                continue
            if n_normal:
                _normal_children(moments[slot], stand_ins, limits, j - n_paired, normals)
            for c in range(0, width, WIDTH):
                weight = load(shared, 2 * width + c)
                number, power = _rescaled((weight * per_alpha + one) * prior, splat(0.0))
                divisor, divisor_power = one, splat(0.0)
                for i in range(n_paired):
                    if i != j:
                        missing = first[i + 1] - 1
                        cell = start + missing * n_classes if i < j else starts[missing] + offset
                        both = maximum(weight - load(pairs, cell + c), splat(0.0))
                        factor = both * per_alpha + splat(missing - first[i])
                        store(factors, i * width + c, factor)
                        divisor, divisor_power = _rescaled(divisor * factor, divisor_power)
                for i in range(n_normal):
                    number, power = _rescaled(number * load(normals, (3 * i + 2) * width + c), power)
                store(shared, c, number / divisor)
                store(shared, width + c, power - divisor_power)

            row = head[slot]
            while row >= 0:
                for i in range(before):
                    cells[i] = start + slots[row, i] * n_classes
                n_cells, n_lacked = before, 0
                for i in range(j + 1, n_paired):
                    cells[np.uintp(n_cells)] = starts[np.uintp(slots[row, np.uintp(i)])] + offset
                    n_cells += 1
                for i in range(4):
                    cells[n_cells + i] = nothing
                for i in range(0 if complete[row] else n_paired):
                    if slots[row, i] == first[i + 1] - 1:
                        cells[i - (i > j)], lacked[n_lacked] = nothing, i
                        n_lacked += 1

                for c in range(0, width, WIDTH):
                    number, power = load(shared, c), load(shared, width + c)
                    i = 0
                    while i < n_cells:
                        stop, other = min(i + run, n_cells), one
                        while i < stop:
                            number *= (load(pairs, cells[np.uintp(i)] + c) * per_alpha + one) * (
                                load(pairs, cells[np.uintp(i + 1)] + c) * per_alpha + one
                            )
                            other *= (load(pairs, cells[np.uintp(i + 2)] + c) * per_alpha + one) * (
                                load(pairs, cells[np.uintp(i + 3)] + c) * per_alpha + one
                            )
                            i += 4
                        number, power = _rescaled(number * other, power)
                    for i in range(n_lacked):
                        number, power = _rescaled(number * load(factors, lacked[i] * width + c), power)
                    if n_normal:
                        bits, other = splat(0.0), splat(0.0)
                        for i in range(n_normal):
                            at = 3 * i * width + c
                            if np.isnan(values[row, i]):
                                number, power = _rescaled(number / load(normals, at + 2 * width), power)
                            else:
                                distance = splat(values[row, i]) * load(normals, at) - load(normals, at + width)
                                bits, other = other, bits - distance * distance
                        bits += other
                        whole = floor(bits)
                        number, power = number * _two_to_fraction(bits - whole), power + whole
                    at = row * width + c
                    old = load(powers, at)
                    top = maximum(old, power)
                    store(totals, at, load(totals, at) * power_of_two(old - top) + number * power_of_two(power - top))
                    store(powers, at, top)
                row = following[row]

    scores = np.empty((n_rows, n_classes))
    for row in range(n_rows):
        for c in range(n_classes):
            scores[row, c] = math.log(totals[row, c]) + powers[row, c] * math.log(2)
    return scores
