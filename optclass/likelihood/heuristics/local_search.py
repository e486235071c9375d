"""Local search, and the best answer so far."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.utils import check_random_state

from optclass.core.arrays import Array
from optclass.core.errors import as_invalid_input
from optclass.core.search.budget import Budget
from optclass.likelihood.polyhedron import Polyhedron
from optclass.likelihood.problem import Problem
from optclass.likelihood.solution import Options, Solution
from optclass.likelihood.stopping import check_time

#: Gives the objective at a point, or nearly that, and its gradient.
Probe = Callable[[Array], tuple[float, Array]]


def _settings(region: Polyhedron) -> dict[str, Any]:
    if not len(region.A):
        return {"method": "L-BFGS-B", "options": {"ftol": 1e-12, "gtol": 1e-8, "maxiter": 1000}}
    equal = region.low == region.high
    loose = replace(region, A=region.A[~equal], low=region.low[~equal], high=region.high[~equal])
    constraints = [
        {"type": kind, "fun": lambda t, A=rows, b=sides: b - A @ t, "jac": lambda _, A=rows: -A}
        for kind, (rows, sides) in (("ineq", loose.cuts()), ("eq", (region.A[equal], region.high[equal])))
        if len(sides)
    ]
    return {"method": "SLSQP", "constraints": constraints, "options": {"ftol": 1e-13, "maxiter": 300}}


def descend(problem: Problem, start: Array, budget: Budget, probe: Probe | None = None) -> tuple[float, Array]:
    """The value and the place of a local minimum near the feasible point ``start``, by L-BFGS-B or SLSQP.

    If the time runs out, this is the best point so far; and ``start`` with an infinite value if there is none.
    """
    region, total = problem.region, problem.weights.sum()
    least, best = np.inf, start

    def mean_loss(t: Array) -> tuple[float, Array]:
        nonlocal least, best
        check_time(budget)
        t = np.minimum(np.maximum(t, region.lower), region.upper)
        value, gradient = probe(t) if probe else problem.value_and_gradient(t, budget)
        if value < least and region.violation(t) <= 1e-12:
            least, best = value, t
        return value / total, gradient / total

    if problem.size:
        with suppress(TimeoutError):
            check_time(budget)
            bounds = list(zip(region.lower.tolist(), region.upper.tolist(), strict=True))
            end = minimize(mean_loss, start, jac=True, bounds=bounds, **_settings(region)).x
            if len(region.A) and np.isfinite(end).all() and (end := region.nearest(end)) is not None:
                best = min(best, end, key=problem.value)
    return least if budget.out_of_time else problem.value(best), best


def starts(problem: Problem, options: Options) -> Iterator[Array]:
    """The problem's own start, then random ones: in turn anywhere in the polyhedron, and closer to the first."""
    region = problem.region
    with as_invalid_input():
        random = check_random_state(options.random_state)
    yield problem.start
    lower = np.where(np.isfinite(region.lower), region.lower, problem.start - 1)
    upper = np.where(np.isfinite(region.upper), region.upper, problem.start + 1)
    for number in range(1, options.n_starts):
        move = random.uniform(lower, upper) - problem.start
        if number % 2 == 0:  # In wide bounds most of the box is flat.
            move *= min(0.5, 3 / np.abs(move).max(initial=1e-300))
        point = region.nearest(problem.start + move)
        yield problem.start if point is None else point


def local_minima(problem: Problem, budget: Budget, options: Options) -> Iterator[tuple[float, Array]]:
    """The value and the end of each local search: at least one, and then while the budget lasts. A node is one."""
    for number, start in enumerate(starts(problem, options)):
        if number and budget.stop:
            return
        value, end = descend(problem, start, budget)
        budget.record(value, 0.0, nodes=budget.nodes < budget.max_nodes)
        yield value, end


def multistart(problem: Problem, budget: Budget, options: Options) -> Solution:
    """The best of several local searches."""
    return Solution(min(local_minima(problem, budget, options), key=lambda end: end[0])[1])


class Incumbent:
    """The best point so far, which starts as the end of a local search from the problem's own start.

    Raises ``TimeoutError`` if there is no time even for that start's value.
    """

    def __init__(self, problem: Problem, budget: Budget, probe: Probe | None = None) -> None:
        self._problem, self._budget, self._probe = problem, budget, probe
        self.value, self.point = descend(problem, problem.start, budget, probe)
        budget.record(self.value, 0.0)
        if self.value == np.inf:
            check_time(budget)

    @property
    def cutoff(self) -> float:
        """A part of the polyhedron with a bound this high needs no more search."""
        # A gap in the objective's units would say nothing if all weights were tiny.
        tolerance = 0.98 * self._budget.tolerance(self.value) * min(1.0, self._problem.weight_unit)
        return self.value - max(tolerance, 1e-12 * self.value)

    def offer(self, point: Array, *, explore: bool = False) -> None:
        """Search locally from near ``point`` if it is better than the best so far, or in any case to ``explore``."""
        feasible = self._problem.region.nearest(point) if np.isfinite(point).all() else None
        if feasible is None:
            return
        value = self._probe(feasible)[0] if self._probe else self._problem.value(feasible)
        if explore or value < self.value - (self.value - self.cutoff) / 100:
            found = descend(self._problem, feasible, self._budget, self._probe)
            value, end = (value, feasible) if found[0] == np.inf else found
            if value < self.value:
                self.value, self.point = value, end
                self._budget.record(value)
