"""Good rules at any size: a logistic start, exact moves along lines, and swaps of columns.

The work is done by generators, which yield after each short step, so that the exact search can take turns with them.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.core.search.budget import Budget
from optclass.hyperplane.fewest_errors.exact.scan import Scan
from optclass.hyperplane.fewest_errors.heuristics.smooth import SmoothFit, forward_selection
from optclass.hyperplane.fewest_errors.problem import Plane
from optclass.hyperplane.fewest_errors.search import RuleSearch

# Each stage of improvement: how daring its scans are, the most rounds that they take, and its number of restarts.
STAGES = ((0.6, 25, 0), (0.4, 100, 6), (0.25, 300, 18))
# With more columns in a rule, even a daring scan gets nowhere.
_SCANNED_COLUMNS = 10
# A move along a line looks at so many cells, those whose side would change first.
_CROSSINGS = 400
# A longer move than this could overflow.
_FARTHEST = 1e100


def counted(steps: Iterator[object], budget: Budget) -> Iterator[None]:
    """Take ``steps`` while the budget lasts, and count each as a node."""
    while not budget.stop and next(steps, StopIteration) is not StopIteration:
        budget.record(nodes=1)
        yield


def _best_step(scores: Array, changes: Array, weights: Array) -> float:
    """The step t, in the middle of its range, at which ``scores + t * changes`` is positive for the most weight."""
    moving = np.flatnonzero(np.abs(changes) > np.abs(scores) / _FARTHEST)
    if len(moving) < 2:
        return 0.0
    crossings = -scores[moving] / changes[moving]
    order = np.argpartition(np.abs(crossings), min(_CROSSINGS, len(moving)) - 1)[:_CROSSINGS]
    order = order[np.argsort(crossings[order], kind="stable")]
    crossings, gains = crossings[order], np.cumsum(np.copysign(weights[moving[order]], changes[moving[order]]))
    apart = np.diff(crossings) > 1e-9 * np.abs(crossings[1:])
    place = np.where(apart, gains[:-1], -np.inf).argmax()
    return float(crossings[place] + crossings[place + 1]) / 2


def _along_lines(search: RuleSearch, plane: Plane, moves: int, rng: np.random.Generator) -> Iterator[None]:
    """Move a rule to the best place on one line after another: the intercept's, single columns' and random ones."""
    merged, frame, v = search.problem.merged(plane.chosen), search.problem.standardizing(plane.chosen), plane.v
    scores, errors = merged.scores(v), merged.errors(v)
    for move in range(moves if len(scores) else 0):
        if move % 2:
            direction = frame @ rng.normal(size=len(v))
        else:
            direction = frame[:, rng.integers(len(v)) if move else -1].copy()
        if move % 3:  # Turn the plane about a cell near it, which then keeps its side.
            pivot = merged.points[:, np.abs(scores * rng.uniform(0.1, 1, len(scores))).argmin()]
            direction[-1] -= direction @ pivot * pivot[-1]
        trial = v + _best_step(scores, direction @ merged.points, merged.weights) * direction
        moved = merged.scores(trial)
        if (value := merged.certain + float(merged.weights @ (moved <= 0))) <= errors:
            v, scores, errors = trial, moved, value
            search.keep(Plane(plane.chosen, v), errors)
        yield


def _from_logistic(search: RuleSearch, chosen: Indices, moves: int, rng: np.random.Generator) -> Iterator[None]:
    """Fit a logistic regression, sharpen its loss into the count of errors, and polish the best rule on the way."""
    fit, merged = SmoothFit(search.problem, chosen), search.problem.merged(chosen)
    best, least = fit.plane, np.inf
    for softened, sharper in ((False, 1.0), (True, 1.0), (True, 2.0), (True, 2.0)):
        fit.v = fit.v * sharper
        for _ in fit.steps(6 if softened else 30, softened=softened, least_gain=1e-5 if softened else 1e-9):
            if (errors := merged.errors(fit.plane.v)) <= least:
                best, least = fit.plane, errors
                search.keep(best, errors)
            yield
            if least == merged.certain:
                return
    yield from _along_lines(search, best, moves, rng)


def start(search: RuleSearch, kept: Indices, moves: int, stream: int = 0) -> Iterator[None]:
    """Complete the ``kept`` columns by forward selection, at random unless ``stream`` is 0, and find a rule on them."""
    problem, rng = search.problem, search.random(stream)

    def steps() -> Iterator[None]:
        chosen = problem.usable if problem.max_features == len(problem.usable) else kept
        for chosen in forward_selection(problem, chosen, rng if stream else None):  # noqa: B020, B007
            yield
        yield from _from_logistic(search, chosen, moves, rng)

    return counted(steps(), search.budget)


def _swap_columns(search: RuleSearch, daring: float) -> Iterator[None]:
    """Scan the best rule's columns, and all sets that differ from them in one, until no better columns turn up."""
    problem, tried = search.problem, set()
    places = {column: place for place, column in enumerate(problem.by_variety.tolist())}
    while True:
        own = list(dict.fromkeys([*map(places.__getitem__, search.best.chosen.tolist()), *places.values()]))[
            : problem.max_features
        ]
        near = [own] + [
            [*own[:j], *own[j + 1 :], new] for j in range(len(own)) for new in places.values() if new not in own
        ]
        fresh = [subset for columns in near if (subset := tuple(sorted(columns))) not in tried]
        if not fresh:
            return
        tried.update(fresh)
        yield from Scan(search, problem.max_features, fresh, daring=daring)


def improve(search: RuleSearch, stage: int) -> Iterator[None]:
    """One of the :data:`STAGES`: restarts that replace some columns, moves along lines, and daring scans."""
    problem, (daring, rounds, restarts) = search.problem, STAGES[stage]
    for restart in range(restarts):
        rng = search.random(stage, restart)
        if problem.max_features < len(problem.usable):
            kept = search.best.chosen[rng.random(len(search.best.chosen)) < rng.uniform(0.2, 0.9)]
            yield from islice(start(search, kept, 40, 100 * stage + restart), 0, None, 20)
        yield from islice(counted(_along_lines(search, search.best, 200, rng), search.budget), 0, None, 40)
    if problem.max_features <= _SCANNED_COLUMNS:
        yield from islice(_swap_columns(search, daring), rounds)


def first_rule(search: RuleSearch) -> None:
    """Find a good rule quickly: no worse than the logistic regression that it starts from."""
    for _ in start(search, search.problem.usable[:0], 30):
        pass
    search.finish(improve(search, 0))


def local_search(search: RuleSearch) -> None:
    """The heuristic method, whose work depends only on the problem and the seed."""
    first_rule(search)
    for stage in range(1, len(STAGES)):
        search.finish(improve(search, stage))
