"""The different rows of a few columns, and what holds for them to within their rounding.

A *cell* is all the rows that agree on the chosen columns. Its lighter class is a certain cost, and what remains is one
vector ``a = ±(x, 1)`` with a weight: the cell is right under the rule ``v`` if ``a @ v`` is positive.
"""

from typing import NamedTuple

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.core.conditioning.rounding import EPSILON
from optclass.core.kernels.jit import kernel, subkernel
from optclass.core.kernels.singles import fused

# The lines of ``sizes``: a column's usual size, which is a power of two, its largest, and its rounding. A value x of
# the column is trusted to within ``max(FLOOR, SHARE * |x|)``.
SCALE, LARGEST, FLOOR, SHARE = range(4)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# The error of one operation on a pair of floats, a number and what it leaves out, as a share of the operands.
_LONG_EPSILON = 16 * EPSILON**2


class Columns(NamedTuple):
    """A table with one line for each column. A row's weight is negative if it belongs below the plane."""

    values: Array
    bits: Array  # the values, seen as integers
    weights: Array
    sizes: Array


class Cells(NamedTuple):
    """Room for the cells of one set of columns, with a line of ``points`` for each column and the intercept's last."""

    points: Array
    weights: Array
    sizes: Array
    slots: Indices  # a hash table of rows
    firsts: Indices  # for each row, the first one that equals it
    codes: Array
    work: Array


def empty_cells(rows: int, dimension: int) -> Cells:
    """Room for so many rows and coordinates."""
    return Cells(
        points=np.empty((dimension, rows)),
        weights=np.empty(rows),
        sizes=np.empty((4, dimension)),
        slots=np.empty(1 << (3 * rows).bit_length(), np.int32),
        firsts=np.empty(rows, np.uint32),
        codes=np.empty(rows, np.uint64),
        work=np.empty((3, max(dimension, 4), rows)),
    )


@subkernel(forceinline=True)
def mixed(code: np.uint64) -> np.uint64:
    """A number whose every bit depends on all bits of ``code``."""
    code = (code ^ (code >> np.uint64(32))) * _MIXER
    return (code ^ (code >> np.uint64(29))) * _MIXER


@kernel(_nrt=False)
def find_equal_rows(bits: Array, chosen: Indices, cells: Cells) -> None:
    """Fill ``cells.codes`` with a hash of each row's ``chosen`` columns, and ``cells.firsts`` by these columns."""
    slots, codes, firsts = cells.slots, cells.codes, cells.firsts
    for i in range(len(codes)):
        codes[i] = 0
    for j in range(len(chosen)):
        line = bits[chosen[j]]
        for i in range(len(codes)):
            codes[i] = mixed(codes[i] + line[i])
    for i in range(len(slots)):
        slots[i] = -1
    for i in range(len(codes)):
        place = np.intp(codes[i] >> np.uint64(33))
        while True:
            place = (place + 1) & (len(slots) - 1)
            first = slots[place]
            if first < 0:
                slots[place] = firsts[i] = i
                break
            if codes[first] == codes[i]:
                equal = True
                for j in range(len(chosen)):
                    equal &= bits[chosen[j], first] == bits[chosen[j], i]
                if equal:
                    firsts[i] = first
                    break


@kernel(_nrt=False)
def merge_rows(table: Columns, chosen: Indices, cells: Cells) -> tuple[int, float]:
    """Fill ``cells`` from the ``chosen`` columns, and return their number and the certain cost."""
    find_equal_rows(table.bits, chosen, cells)
    n, k, certain = len(table.weights), len(chosen), 0.0
    net, kept, signs = cells.work[0, 0], cells.firsts, cells.points[k]
    for i in range(n):
        net[i] = 0.0
        before, weight = net[cells.firsts[i]], table.weights[i]
        certain += min(abs(before), abs(weight)) * ((before < 0) != (weight < 0))
        net[cells.firsts[i]] = before + weight
    count = 0
    for i in range(n):
        kept[count] = i
        count += net[i] != 0
    for i in range(count):
        cells.weights[i], signs[i] = abs(net[kept[i]]), 1.0 if net[kept[i]] > 0 else -1.0
    for j in range(k):
        line, out = table.values[chosen[j]], cells.points[j]
        for i in range(count):
            out[i] = signs[i] * line[kept[i]]
        for kind in range(4):
            cells.sizes[kind, j] = table.sizes[kind, chosen[j]]
    for kind in range(4):
        cells.sizes[kind, k] = kind < FLOOR
    return count, certain


@kernel(_nrt=False, fastmath=False)
def clear_scores(cells: Cells, members: Indices, v: Array, scores: Array) -> float:
    """Score the ``members``, with 0 for one that is within rounding of the plane, and return the weight not right."""
    doubts, m = cells.work[0, 0], len(members)
    for i in range(m):
        scores[i] = doubts[i] = 0.0
    for j in range(len(v)):
        line, floor, share = cells.points[j], cells.sizes[FLOOR, j], cells.sizes[SHARE, j] + len(v) * EPSILON
        for i in range(m):
            x = line[members[i]]
            scores[i] += x * v[j]
            doubts[i] += max(floor, share * abs(x)) * abs(v[j])
    wrong = 0.0
    for i in range(m):
        scores[i] = scores[i] if abs(scores[i]) > doubts[i] else 0.0
        wrong += cells.weights[members[i]] * (scores[i] <= 0)
    return wrong


@subkernel(fastmath=False, forceinline=True)
def _less_product(x: float, x_rest: float, a: float, a_rest: float, b: float, b_rest: float) -> tuple[float, float]:
    """``x - a * b``, where each number is a float and what that float leaves out (Dekker, 1971)."""
    product = a * b
    high = x - product
    taken = high - x
    rest = (x - (high - taken)) - (product + taken) + x_rest - fused(a, b, -product) - (a * b_rest + a_rest * b)
    result = high + rest
    return result, rest - (result - high)


@kernel(_nrt=False, fastmath=False)
def span(cells: Cells, members: Indices, coordinates: Indices, null: Array) -> int:
    """The rank of the ``members`` on these ``coordinates``, to within the rounding of the data.

    The coordinates are reordered so that that many independent ones come first. For each later one, that line of
    ``null`` becomes a rule that scores every member 0. This is Gauss's elimination with complete pivoting. It runs in
    twice the precision of a float, so that long whole numbers stay exact, and each entry carries a bound on its error.
    """
    left, rests, errors, m, d = cells.work[0], cells.work[1], cells.work[2], len(members), len(coordinates)
    for slot in range(d):
        j = coordinates[slot]
        unit, floor, share = 1 / cells.sizes[SCALE, j], cells.sizes[FLOOR, j], cells.sizes[SHARE, j] + _LONG_EPSILON
        for i in range(m):
            x = cells.points[j, members[i]]
            left[j, i], rests[j, i], errors[j, i] = x * unit, 0.0, max(floor, share * abs(x)) * unit
        for k in range(null.shape[1]):
            null[j, k] = unit * (j == k)
    for rank in range(d):
        place, row, largest = -1, 0, 0.0
        for slot in range(rank, d):
            j = coordinates[slot]
            for i in range(m):
                if abs(left[j, i]) > max(largest, errors[j, i]):
                    place, row, largest = slot, i, abs(left[j, i])
        if place < 0:
            return rank
        q = coordinates[place]
        coordinates[place], coordinates[rank] = coordinates[rank], q
        for slot in range(rank + 1, d):
            j = coordinates[slot]
            factor = left[j, row] / left[q, row]
            rest = (
                _less_product(left[j, row], rests[j, row], factor, 0.0, left[q, row], rests[q, row])[0] / left[q, row]
            )
            doubt = (errors[j, row] + abs(factor) * errors[q, row]) / largest + _LONG_EPSILON * abs(factor)
            for i in range(m):
                left[j, i], rests[j, i] = _less_product(left[j, i], rests[j, i], factor, rest, left[q, i], rests[q, i])
                errors[j, i] += abs(factor) * errors[q, i] + doubt * abs(left[q, i])
            for k in range(null.shape[1]):
                null[j, k] -= factor * null[q, k]
    return d
