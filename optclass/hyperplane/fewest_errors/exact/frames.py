"""The coordinates in which rules are boxed: the first axis is a good rule, and the cells near its plane are round.

Any frame gives a valid search. A good one makes it thousands of times shorter.
"""

import math

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.core.conditioning.rounding import EPSILON
from optclass.core.kernels.jit import subkernel
from optclass.core.kernels.products import dot
from optclass.hyperplane.fewest_errors.exact.cells import LARGEST, SCALE, Cells

_SAMPLE = 600
_NEWTON_STEPS = 5
# This share of each diagonal entry is added to a Hessian. It keeps the axes independent whatever the cells are.
_RIDGE = 1e-11
# A pivot below this share of its diagonal entry makes it worth asking whether the cells are dependent.
_SUSPECT = 1e-9
# A Newton step that would move the scores by more than this, on average, is shortened.
_LONGEST_STEP = 8.0
# A column is *extreme* if it has values so many times its usual size, such as a code for "missing".
_EXTREME = 300.0
# A cell counts for at least this share of the heaviest, or else a few heavy cells would squeeze the rest into a slab.
_LIGHTEST = 0.01


@subkernel
def _invert_root(matrix: Array, d: int, mild: int, root: Array) -> float:
    """Set the lower triangular ``root`` so that ``root @ matrix @ root.T`` is the identity. Returns the least pivot.

    The lines from ``mild`` on are made orthogonal only to those before ``mild``, and not to each other.
    """
    least = 1.0
    for j in range(d):
        for k in range(d):
            root[j, k] = j == k
        size = pivot = matrix[j, j] * (1 + _RIDGE)
        for i in range(min(j, mild)):
            overlap = 0.0
            for k in range(i + 1):
                overlap += root[i, k] * matrix[j, k]
            pivot -= overlap * overlap
            for k in range(i + 1):
                root[j, k] -= overlap * root[i, k]
        least = min(least, pivot / size if size > 0 else 0.0)
        unit = 1 / math.sqrt(max(pivot, _RIDGE * size) if size > 1e-200 else 1.0)
        for k in range(j + 1):
            root[j, k] *= unit
    return least


@subkernel
def choose_frame(cells: Cells, members: Indices, coordinates: Indices, axes: Array, work: Array) -> bool:
    """Set the first lines of ``axes``, one for each coordinate. Returns whether the members look independent.

    The good rule minimizes a smooth hinge, ``(sqrt(s**2 + 4) - s) / 2``, of the scores ``s`` of the cells at length 1.
    The axes whiten that loss's Hessian. The coefficient of an extreme column is an axis by itself, because a tiny
    change of it moves some cells far. For that, such columns are moved to the end of ``coordinates``.
    """
    d, step = len(coordinates), 1 + (len(members) - 1) // _SAMPLE
    m, mild = (len(members) + step - 1) // step, d
    for j in range(d - 1, -1, -1):
        line, limit, extreme = cells.points[coordinates[j]], _EXTREME * cells.sizes[SCALE, coordinates[j]], False
        for i in range(m if cells.sizes[LARGEST, coordinates[j]] > limit else 0):
            extreme |= abs(line[members[i * step]]) > limit
        if extreme:
            mild -= 1
            coordinates[j], coordinates[mild] = coordinates[mild], coordinates[j]
    unit, scores, pulls, weights = cells.work[0], cells.work[1, 0], cells.work[1, 1], cells.work[1, 2]
    hessian, root, rule, turned = work[0], work[1], work[2, 0], work[2, 1]
    mass = heaviest = 0.0
    for i in range(m):
        scores[i], weights[i] = 1e-300, cells.weights[members[i * step]]
        heaviest = max(heaviest, weights[i])
    for i in range(m):
        weights[i] = max(weights[i], _LIGHTEST * heaviest)
        mass += weights[i]
    for j in range(d):
        line, scale = cells.points[coordinates[j]], 1 / cells.sizes[SCALE, coordinates[j]]
        for i in range(m):
            unit[j, i] = line[members[i * step]] * scale
            scores[i] += unit[j, i] * unit[j, i]
        rule[j] = 0.0
    for i in range(m):
        scores[i], weights[i] = 1 / math.sqrt(scores[i]), weights[i] / mass
    for j in range(d):
        for i in range(m):
            unit[j, i] *= scores[i]
    independent = True
    for iteration in range(_NEWTON_STEPS):
        for i in range(m):
            scores[i] = 0.0
        for j in range(d):
            factor = rule[j]
            for i in range(m):
                scores[i] += factor * unit[j, i]
        for i in range(m):
            inverse = 1 / math.sqrt(scores[i] * scores[i] + 4)
            pulls[i], scores[i] = weights[i] * (1 - scores[i] * inverse), 4 * weights[i] * inverse * inverse * inverse
        for j in range(d):
            a = unit[j]
            for k in range(j + 1):
                b, total = unit[k], 0.0
                for i in range(m):
                    total += scores[i] * a[i] * b[i]
                hessian[j, k] = total
        independent &= (
            _invert_root(hessian, d, d if iteration + 1 < _NEWTON_STEPS else mild, root) > _SUSPECT or iteration > 0
        )
        for j in range(d):
            hessian[0, j] = dot(pulls[:m], unit[j])
        for j in range(d):
            move = min(max(dot(root[j, :d], hessian[0]), -_LONGEST_STEP), _LONGEST_STEP)
            for k in range(d):
                rule[k] += move * root[j, k]
    # A reflection of the whitened axes makes the rule the first of them.
    for j in range(d - 1, -1, -1):
        turned[j] = rule[j]
        for i in range(j + 1, d):
            turned[j] -= turned[i] * root[i, j]
        turned[j] /= root[j, j]
    for j in range(mild, d):
        turned[j] = 0.0
    length = dot(turned[:d], turned)
    sign = 1.0 if turned[0] > 0 else -1.0
    turned[0] += sign * math.sqrt(length)
    square = dot(turned[:d], turned)
    for j in range(d):
        for k in range(axes.shape[1]):
            axes[j, k] = 0.0
    for k in range(d):
        along = 0.0
        for j in range(d):
            along += turned[j] * root[j, k]
        for j in range(d):
            entry = root[j, k] - (2 * along / square * turned[j] if 1e-200 < square < np.inf else 0.0)
            axes[j, coordinates[k]] = entry * (-sign if j == 0 else 1.0) / cells.sizes[SCALE, coordinates[k]]
    return independent


@subkernel
def apply_frame(
    lines: Array, members: Indices, coordinates: Indices, axes: Array, framed: Array, spare: Array, exact: bool
) -> None:
    """Line j of ``framed`` gets the scores on axis j of the ``members``, whose coordinates are in ``lines``.

    The last line gets a bound on the rounding error of a score, for any rule in the cube between -1 and 1. If the
    ``lines`` are ``exact``, it leaves out a coordinate that only one axis moves, such as an extreme column. That part
    of the error shrinks with the box, and ``lay_sheet`` adds it.
    """
    d, m, blur = len(coordinates), len(members), framed[len(framed) - 1]
    for i in range(m):
        blur[i] = 0.0
    for j in range(d):
        for i in range(m):
            framed[j, i] = 0.0
    for slot in range(d):
        k, reach, moving = coordinates[slot], 0.0, 0
        for i in range(m):
            spare[i] = lines[k, members[i]]
        for j in range(d):
            factor = axes[j, k]
            reach, moving = reach + abs(factor) * 2 * d * EPSILON, moving + (factor != 0)
            for i in range(m):
                framed[j, i] += factor * spare[i]
        for i in range(0 if exact and moving == 1 else m):
            blur[i] += reach * abs(spare[i])
