"""A bound on a set of columns that costs one pass over the rows, and that closes most sets on tables with many ties.

Among rows that agree on all columns but the last, any rule is a threshold on the last column, and all these thresholds
point the same way. Letting each group of rows choose its own threshold can only lower the errors.
"""

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.core.kernels.jit import subkernel
from optclass.hyperplane.fewest_errors.exact.cells import Cells, Columns, find_equal_rows

# The notes on a group: the weight of each class, and the state of its sweep.
_ABOVE, _BELOW, _PASSED, _LAST, _LEAST, _MOST = range(6)
NOTES = 6
# Running sums of both signs lose at most this share of the weights that went into them, for each row.
_ERROR_PER_ROW = 2.0**-51


@subkernel
def group_rows(table: Columns, chosen: Indices, cells: Cells, group_of: Indices, groups: Array) -> tuple[int, float]:
    """Number the groups of rows that agree on the ``chosen`` columns and hold both classes. All other rows get 0.

    Returns how many numbers there are, and the highest bound that :func:`sweep_bound` could give.
    """
    find_equal_rows(table.bits, chosen, cells)
    above, below, count, most = cells.work[0, 0], cells.work[0, 1], 1, 0.0
    for i in range(len(group_of)):
        above[i] = below[i] = 0.0
        above[cells.firsts[i]] += max(table.weights[i], 0.0)
        below[cells.firsts[i]] += max(-table.weights[i], 0.0)
    for i in range(len(group_of)):
        group_of[i] = 0
        if min(above[i], below[i]) > 0:
            group_of[i], groups[count, _ABOVE], groups[count, _BELOW] = count, above[i], below[i]
            count, most = count + 1, most + min(above[i], below[i])
        group_of[i] = group_of[cells.firsts[i]]
    return count, most


@subkernel
def sweep_bound(values: Array, order: Indices, weights: Array, group_of: Indices, groups: Array) -> float:
    """The least errors of one threshold on ``values`` for each group, all pointing one way. ``order`` sorts them."""
    for g in range(len(groups)):
        groups[g, _PASSED] = groups[g, _LEAST] = groups[g, _MOST] = 0.0
        groups[g, _LAST] = -np.inf
    for i in range(len(order)):
        row = order[i]
        g, value = group_of[row], values[row]
        passed = groups[g, _PASSED]
        cut = passed if value != groups[g, _LAST] else 0.0  # No threshold lies between equal values.
        groups[g, _LEAST], groups[g, _MOST] = min(groups[g, _LEAST], cut), max(groups[g, _MOST], cut)
        groups[g, _PASSED], groups[g, _LAST] = passed + weights[row], value
    rising = falling = mass = 0.0
    for g in range(1, len(groups)):
        rising += min(groups[g, _BELOW] + groups[g, _LEAST], groups[g, _ABOVE])
        falling += min(groups[g, _ABOVE] - groups[g, _MOST], groups[g, _BELOW])
        mass += groups[g, _ABOVE] + groups[g, _BELOW]
    return min(rising, falling) - mass * len(order) * _ERROR_PER_ROW
