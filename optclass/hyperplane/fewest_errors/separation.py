"""Whether one rule can get some given cells right, and which such rule keeps farthest from them.

Both are the problem of the shortest ``v`` with ``v @ a >= 1`` for every cell ``a``, which non-negative least squares
solves (Lawson and Hanson, 1974). If there is no such ``v``, it gives a *conflict*: cells of which one must be wrong.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from optclass.core.arrays import Array, Indices
from optclass.core.conditioning.hull import triangle_of
from optclass.core.conditioning.rounding import EPSILON, long_product
from optclass.hyperplane.fewest_errors.exact.cells import FLOOR, SCALE, SHARE
from optclass.hyperplane.fewest_errors.problem import Merged

MOST_COLUMNS = 300
"""With more columns one such problem takes seconds, and cannot be interrupted."""
# The intercept is no part of a margin. Its coordinate is made so many times longer, which makes it nearly free.
_FREE = 100.0
_PASSES = 30


class Separation(NamedTuple):
    """A rule that gets the cells right, or a conflict among them; neither, if floats cannot tell."""

    rule: Array | None = None
    conflict: Indices | None = None


def _shortest(points: Array, nearness: Array) -> tuple[Array | None, Indices, Array]:
    """The shortest ``v`` with ``v @ points >= 1``, or ``None``; and the cells that decide that, with their multipliers.

    The cells of least ``nearness`` are tried first, and those that the answer violates are added.
    """
    d, most = len(points), 6 * len(points) + 50
    tried, length = np.argsort(nearness, kind="stable")[:most], 1.0
    for _ in range(_PASSES):
        system = np.vstack([points[:, tried], np.full(len(tried), 1 / length)])
        try:
            multipliers = nnls(system, np.eye(d + 1)[-1], maxiter=10 * len(tried))[0]
        except RuntimeError:
            return None, tried[:0], np.empty(0)
        active, multipliers = tried[multipliers > 0], multipliers[multipliers > 0]
        v = np.linalg.lstsq(points[:, active].T, np.ones(len(active)), EPSILON)[0]
        scores = v @ points
        if not scores[tried].min() > 0.5:
            break
        violated = np.setdiff1d(np.flatnonzero(scores < 1 - 1e-9), tried)
        if not len(violated):
            return v, active, multipliers
        tried = np.append(tried, violated[np.argsort(scores[violated], kind="stable")[:most]])
        length = max(float(np.linalg.norm(v)), 1.0)
    return None, active, multipliers


def _cancel(merged: Merged, cells: Indices, multipliers: Array) -> bool:
    """Whether these cells add up to 0 within their rounding, so that no rule gets them all clearly right."""
    points, sizes = merged.points[:, cells], merged.cells.sizes
    doubts = np.maximum(sizes[FLOOR, :, None], (sizes[SHARE, :, None] + len(points) * EPSILON) * np.abs(points))
    for _ in range(3):
        left, allowed = np.add(*long_product(points, multipliers)), doubts @ multipliers / 2
        if (np.abs(left) <= allowed).all():
            return bool(multipliers.any())
        # Correct the multipliers by the least shares of themselves, keeping their sum.
        system = np.vstack([points * multipliers / np.maximum(allowed, 1e-300)[:, None] * EPSILON, multipliers])
        shares = np.linalg.lstsq(system, np.append(-left / np.maximum(allowed, 1e-300) * EPSILON, 0.0), 1e-13)[0]
        multipliers = multipliers * np.where(shares > -1 + 1e-6, 1 + shares, 0.0)
    return False


def separate(merged: Merged, cells: Indices, nearness: Array | None = None) -> Separation:
    """Look for a rule that gets these ``cells`` right. Those of least ``nearness`` are thought the hardest."""
    d = len(merged.points)
    if not len(cells):
        return Separation(np.eye(d)[-1])
    scale = merged.cells.sizes[SCALE, :, None]
    points = merged.points[:, cells] / scale
    lengths = np.linalg.norm(points, axis=0)
    points /= lengths
    turn, sizes, _ = np.linalg.svd(triangle_of(points.T).T, full_matrices=False)
    kept = sizes > sizes[0] * max(d * EPSILON, (merged.cells.sizes[FLOOR] / scale[:, 0]).max())
    whitening = turn[:, kept] / sizes[kept]
    v, active, multipliers = _shortest(whitening.T @ points, np.zeros(len(cells)) if nearness is None else nearness)
    if v is not None and (merged.scores(rule := whitening @ v / scale[:, 0])[cells] > 0).all():
        return Separation(rule)
    large = multipliers > 1e-12 * multipliers.max(initial=0.0)
    active, multipliers = active[large], multipliers[large] / lengths[active[large]]
    return Separation(conflict=cells[active] if len(active) and _cancel(merged, cells[active], multipliers) else None)


def widest(merged: Merged, v: Array, standardizing: Array) -> Array:
    """The rule that keeps farthest, in standard deviations, from the cells that ``v`` gets right.

    If that margin is too thin for floats to find, it is the widest in coordinates that make those cells round.
    """
    scores = merged.scores(v)
    right = np.flatnonzero(scores > 0)
    frame = standardizing.copy()
    nearest = merged.points[:, right[scores[right].argmin()]]
    frame[-1, :-1] = -nearest[:-1] * nearest[-1] * frame.diagonal()[:-1]  # From this cell, the plane is a margin away.
    frame[-1, -1] = _FREE
    points = frame.T @ merged.points[:, right]
    found, active, _ = _shortest(points, scores[right])
    if found is not None:
        # The same cells fix the rule with a wholly free intercept: their differences do not involve it.
        signs = np.sign(points[-1, active])
        places = points[:-1, active] * signs
        slopes = np.linalg.lstsq((places[:, 1:] - places[:, :1]).T, signs[1:] - signs[0], EPSILON)[0]
        exact = np.append(slopes, (signs[0] - slopes @ places[:, 0]) / _FREE)
        rule = frame @ (exact if (exact @ points).min() > 1 - 1e-7 else found)
        if (merged.scores(rule)[right] > 0).all():
            return rule
    rounder = separate(merged, right, scores[right]).rule
    return v if rounder is None else rounder
