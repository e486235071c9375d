"""Among the rules with equally few errors: the fewest columns, and then the widest margin."""

from itertools import islice

import numpy as np

from optclass.core.arrays import Indices
from optclass.hyperplane.fewest_errors import separation
from optclass.hyperplane.fewest_errors.exact.levels import ROUNDING
from optclass.hyperplane.fewest_errors.exact.scan import Scan
from optclass.hyperplane.fewest_errors.problem import Merged, Plane, Problem
from optclass.hyperplane.fewest_errors.search import RuleSearch

# The scan for an equally good rule on one column less takes at most so many rounds, and is tried up to this length.
_ROUNDS, _SCANNED_COLUMNS = 25, 6
# Up to this many cells times squared columns, dropping columns is quick enough to be done even after a limit.
_QUICK = 400_000
# A row this share of the margin from the plane counts as on it, and the plane is moved a thousand times as far.
_ON_THE_PLANE = 1e-9


def _shorter_by_scan(search: RuleSearch, plane: Plane, value: float) -> Plane | None:
    """A rule on any set of one column less with no more errors, if a short scan finds one."""
    problem, size = search.problem, len(plane.chosen) - 1
    if not 0 < size < _SCANNED_COLUMNS or search.method != "branch_bound" or not search.budget.proved:
        return None
    shorter, ceiling = RuleSearch(problem, search.budget.share().quiet()), value * (1 + ROUNDING) + 1e-300
    shorter.prove(value)
    scan = Scan(shorter, size, ceiling=max(ceiling, value + search.step / 2))
    shorter.finish(islice(scan, _ROUNDS))
    return shorter.best if shorter.value <= ceiling else None


def _without(plane: Plane, merged: Merged, places: Indices) -> Plane | None:
    """A rule without the columns at these ``places`` that gets the same cells right, if there is one."""
    others, scores = np.delete(np.arange(len(plane.v)), places), merged.scores(plane.v)
    cells = merged.cells._replace(points=merged.cells.points[others], sizes=merged.cells.sizes.take(others, axis=1))
    rule = separation.separate(merged._replace(cells=cells), np.flatnonzero(scores > 0), scores[scores > 0]).rule
    return None if rule is None else Plane(plane.chosen[others[:-1]], rule)


def _fewest_columns(search: RuleSearch) -> Plane:
    """The best rule, without each column that it can lose. The least important go first, many at a time if they can."""
    problem, plane, budget = search.problem, search.best, search.budget.whole
    while (shorter := _shorter_by_scan(search, plane, search.value)) is not None:
        plane = shorter
    merged, needed, count = problem.merged(plane.chosen), np.zeros(len(problem.table.values), bool), len(plane.chosen)
    importance = np.zeros(len(needed))
    importance[plane.chosen] = np.abs(plane.v / problem.standardizing(plane.chosen).diagonal())[:-1]
    while len(places := np.flatnonzero(~needed[plane.chosen])):
        if len(plane.v) ** 2 * max(len(merged.members), 100) > _QUICK:
            if budget.stop:
                break
            budget.record(nodes=1)
        count = max(min(count, len(places) // 3), 1)
        places = places[np.argsort(importance[plane.chosen[places]], kind="stable")[:count]]
        if (shorter := _without(plane, merged, places)) is not None:
            plane, merged = shorter, problem.merged(shorter.chosen)
        else:
            needed[plane.chosen[places]], count = count == 1, count // 2
    return plane


def _widened(problem: Problem, plane: Plane) -> Plane:
    """The rule of widest margin for the same right cells, whose scores are distances in standard deviations."""
    merged, frame = problem.merged(plane.chosen), problem.standardizing(plane.chosen)
    v, right = plane.v, merged.scores(plane.v) > 0
    if not right.any():
        return plane
    if len(plane.chosen) <= separation.MOST_COLUMNS:
        v = separation.widest(merged, v, frame)
    v = v / (np.linalg.norm(v[:-1] / frame.diagonal()[:-1]) or 1.0)
    # A row on the plane would get its label from rounding, so the plane moves off it, to the better side.
    margin, distances = merged.scores(v)[right].min(), np.abs(v[:-1] @ problem.table.values[plane.chosen] + v[-1])
    if distances.min() <= _ON_THE_PLANE * margin:
        v = min((v + np.eye(len(v))[-1] * side * 1e3 * _ON_THE_PLANE * margin for side in (-1, 1)), key=merged.errors)
    return Plane(plane.chosen, v) if merged.errors(v) <= merged.errors(plane.v) else plane


def simplest(search: RuleSearch) -> Plane:
    """The best rule of a finished search in its final form, which makes no more errors."""
    problem = search.problem
    plane = _fewest_columns(search) if len(search.best.chosen) <= separation.MOST_COLUMNS else search.best
    if not len(plane.chosen):
        return Plane(plane.chosen, np.sign(plane.v))
    order = np.argsort(plane.chosen)
    plane = Plane(plane.chosen[order], plane.v[np.append(order, -1)])
    while problem.objective(wider := _widened(problem, plane)) < problem.objective(plane):
        plane = wider  # The rule was not the best, and the wider one gets more rows right.
    return wider
