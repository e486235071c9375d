"""Enumeration of the planes that enough rows fix (Plastria and Carrizosa, 2002).

Some optimal plane of ``sum`` passes through d - 1 affinely independent rows, and for one norm through d. For
``minimax``, d + 1 rows are at the optimal cost. Each such set of rows leaves one degree of freedom. That line of
planes falls into arcs on which the two classes' violations are linear, so the ends of the arcs are the vertices, and
for two gauges a search by halving covers what lies between.

A stopped enumeration stores how many ``sets`` it has tried, their least ``bound``, and a checksum of the ``rows``.
"""

import itertools
import math
import zlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.core.errors import InvalidInputError
from optclass.core.search.budget import stop_point
from optclass.hyperplane.objectives import Minimax, Sum
from optclass.hyperplane.problem import Problem
from optclass.hyperplane.search import PlaneSearch, undivided_work

# Sets of rows times rows. The limit is some hours of work.
_MOST_WORK = 5e10
_CELLS_A_BATCH = 100_000
# In whitened rows: the rounding of one sum, and the error allowed for a plane that a set of rows fixes.
_ROUNDING, _SOLVED = 1e-15, 1e-12
# Levels, and normals, shorter than these are 0 but for rounding, and give no plane.
_NO_LEVEL, _NO_NORMAL = 1e-13, 1e-14

# An array of arcs has the shape (arcs, 2 ends, d + groups): the normal, then each group's violation.
Arcs = Array


def enumerate_planes(search: PlaneSearch) -> None:
    """Try every set of rows. There is a bound only once all are done; each set counts as a node."""
    budget, original = search.budget, search.problem
    n, d = original.points.shape
    if type(original.objective) not in _ARCS or len(original.duals) > 2:
        raise InvalidInputError("Enumeration covers 'sum' and 'minimax' under at most two gauges; use method='auto'.")
    if len(original.duals) == 2 and (original.groups != original.groups[0] ^ (original.signs < 0)).any():
        raise InvalidInputError("Enumeration needs one gauge for all classes on a side; use method='auto'.")
    arcs_of, size = _ARCS[type(original.objective)], d + 1 if original.objective.has_level else d - 1
    if (count := math.comb(n, size)) > _MOST_WORK / n:
        shown = f"{count:,}" if count < 10**24 else f"about 10^{math.log10(count):.0f}"
        raise InvalidInputError(
            f"Enumeration would try {shown} sets of {size} among {n:,} different rows, which cannot end in hours; "
            "use method='auto'."
        )
    change = np.linalg.inv(original.root)  # Whitened rows give well-conditioned systems.
    problem = replace(original, points=original.points - original.points.mean(axis=0)).after(change)
    # Row i's violation is lines[i] @ (normal, offset).
    lines = np.column_stack([-problem.points, np.ones(n)]) * problem.signs[:, None]
    rows_sum, tried, bound = zlib.crc32(original.points.tobytes()), 0, math.inf
    earlier = search.go_on(lambda: undivided_work(rows=rows_sum, sets=tried, bound=bound))
    if earlier.get("rows") == rows_sum:  # Another machine's rounding may have put the rows in another order.
        tried, bound = earlier["sets"], earlier["bound"]
    sets = itertools.islice(itertools.combinations(range(n), size), tried, None)
    while tried < count and not search.done:
        batch = int(min(count - tried, max(1, _CELLS_A_BATCH // n), budget.max_nodes - budget.nodes))
        rows = np.array(list(itertools.islice(sets, batch)), dtype=np.intp).reshape(batch, size)
        # A batch that is cut short counts no nodes, so it must leave the best plane as it was.
        trial = search.aside(original, budget.share().quiet())
        trial.keep(search.best, search.value)
        least = _scan(trial, problem, change, arcs_of(problem, lines, rows))
        if trial.value < search.value:
            search.offer(trial.best.normal)
        tried, bound = tried + batch, min(bound, least)
        budget.record(nodes=batch)
    if tried == count:
        best = search.best
        rounding = original.rounding(best.normal) / original.scales(best.normal).min()
        budget.record(bound=min(bound, best.value) * (1 - _ROUNDING * np.linalg.cond(change) - _SOLVED) - rounding)


def _null_planes(systems: Array) -> tuple[Array, Indices]:
    """Two vectors that span the null space of each system whose equations are independent, and which those are."""
    count, equations, _ = systems.shape
    if equations == 0:
        return np.eye(2)[None], np.arange(count)
    _, singular, directions = np.linalg.svd(systems)
    regular = np.flatnonzero(singular[:, -1] > _SOLVED * singular[:, 0])
    return directions[regular, -2:], regular


def _turning(problem: Problem, lines: Array, rows: Indices) -> Arcs:
    """Turn a plane about each set of rows. One sort gives the order in which it passes the others."""
    pencil, regular = _null_planes(lines[rows])
    products = pencil @ lines.T  # At angle t, row i's violation is products[:, 0, i] cos t + products[:, 1, i] sin t.
    np.put_along_axis(products, rows[regular][:, None, :], 0.0, axis=2)
    phase = np.arctan2(products[:, 1], products[:, 0])
    # A row begins to count at one angle and ends at the opposite one. Four more keep every arc short.
    quarters = np.tile(np.arange(4) * np.pi / 2, (len(phase), 1))
    begins, ends = (phase - np.pi / 2) % (2 * np.pi), (phase + np.pi / 2) % (2 * np.pi)
    angles = np.hstack([quarters, begins, ends])
    order = np.argsort(angles, axis=1)
    angles = np.take_along_axis(angles, order, axis=1)
    turn = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    vertices = [np.einsum("sca,scj->saj", turn, pencil[:, :, :-1])]
    for group in range(len(problem.duals)):
        weighted = products * (problem.weights * (problem.groups == group))
        steps = np.concatenate([np.zeros((len(phase), 2, 4)), weighted, -weighted], axis=2)
        first = (weighted * (begins > ends)[:, None]).sum(axis=2, keepdims=True)
        totals = first + np.cumsum(np.take_along_axis(steps, order[:, None], axis=2), axis=2)
        # The running sum adds and removes heavy rows, so allow for what that does to the light ones.
        noise = _ROUNDING * np.abs(weighted).sum(axis=(1, 2))[:, None]
        vertices.append(np.maximum((totals * turn).sum(axis=1) - noise, 0)[:, :, None])
    ends = np.concatenate(vertices, axis=2)
    following = np.roll(ends, -1, axis=1) if len(problem.duals) > 1 else ends
    return np.stack([ends, following], axis=2).reshape(-1, 2, ends.shape[2])


def _levelling(problem: Problem, lines: Array, rows: Indices) -> Arcs:
    """Put each set of rows at their class's level, while the two levels trade off and no other row exceeds its own."""
    unit = float(np.sqrt(problem.weights.min() * problem.weights.max()))
    levels = np.column_stack([problem.signs > 0, problem.signs < 0]) * (unit / problem.weights)[:, None]
    limits = np.vstack([np.hstack([lines, -levels]), -np.eye(lines.shape[1] + 2)[-2:]])  # limits @ x <= 0
    limits /= np.linalg.norm(limits, axis=1, keepdims=True)
    pencil, _ = _null_planes(limits[rows])
    total = pencil[:, :, -2:].sum(axis=2)
    size = np.linalg.norm(total, axis=1, keepdims=True)
    sound = size[:, 0] > _NO_LEVEL
    pencil, total = pencil[sound], total[sound] / size[sound]
    # Along base + t * along, the two levels have a constant, positive sum.
    base = np.einsum("sc,scj->sj", total, pencil)
    along = total[:, :1] * pencil[:, 1] - total[:, 1:] * pencil[:, 0]
    rates = along @ limits.T
    room = _SOLVED - base @ limits.T
    with np.errstate(divide="ignore", invalid="ignore"):
        first = np.where(rates < 0, room / rates, -np.inf).max(axis=1)
        last = np.where(rates > 0, room / rates, np.inf).min(axis=1)
    feasible = (first <= last) & np.isfinite(last - first) & ((room >= 0) | (rates != 0)).all(axis=1)
    ends = base[feasible, None] + np.column_stack([first, last])[feasible, :, None] * along[feasible, None]
    sides = [-2, -1] if problem.groups[0] == 0 else [-1, -2]
    return np.concatenate([ends[:, :, :-3], np.maximum(unit * ends[:, :, sides], 0)], axis=2)


_ARCS = {Sum: _turning, Minimax: _levelling}


def _scan(search: PlaneSearch, problem: Problem, change: Array, arcs: Arcs) -> float:
    """Offer the best planes on the arcs, and return a lower bound on them all.

    Each class's cost is linear over convex along an arc, so it is least at an end. The two least costs give a bound.
    """
    d, bound = problem.dimension, math.inf
    combine: Callable[..., Array] = np.sum if problem.objective.adds_up else np.max
    for _ in range(60):
        arcs = arcs[np.abs(arcs[:, :, :d]).max(axis=(1, 2), initial=0) > _NO_NORMAL]
        if len(arcs) == 0:
            break
        stop_point()
        normals, sound = arcs[:, :, :d].copy(), np.abs(arcs[:, :, :d]).max(axis=2) > _NO_NORMAL
        normals[~sound] = 1.0
        costs = np.where(sound[:, :, None], arcs[:, :, d:] / problem.scales(normals), np.inf)
        costs[~sound[:, :, None] & (arcs[:, :, d:] <= 0)] = 0  # With one column, a plane can move off to infinity.
        values = np.where(sound, combine(costs, axis=2), np.inf)
        if values.min() < search.value:
            search.offer(change @ normals[np.unravel_index(values.argmin(), values.shape)])
        bounds = combine(costs.min(axis=1), axis=1)
        # An arc whose bound is its own value needs no halving.
        open_ = bounds < np.minimum(search.target, values.min(axis=1) * (1 - _SOLVED))
        bound = min(bound, bounds[~open_].min(initial=math.inf))
        arcs = arcs[open_]
        middle = arcs.mean(axis=1)
        arcs = np.concatenate([np.stack([arcs[:, 0], middle], axis=1), np.stack([middle, arcs[:, 1]], axis=1)])
    return bound if len(arcs) == 0 else 0.0
