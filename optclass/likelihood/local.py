"""Local search, and the best answer so far."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize
from sklearn.utils import check_random_state

from optclass.core.budget import Budget
from optclass.core.validation import Array, as_invalid_input
from optclass.likelihood.problem import Problem
from optclass.likelihood.solution import Options, Solution


def out_of_time(budget: Budget) -> bool:
    """Whether to stop even work that the limit on nodes does not count."""
    return budget.interrupted or budget.remaining == 0


def descend(problem: Problem, start: Array, budget: Budget) -> tuple[float, Array]:
    """The value and the place of a local minimum near the feasible point ``start``, by L-BFGS-B or SLSQP."""
    region, total = problem.region, problem.weights.sum()
    if not problem.size or out_of_time(budget):
        return problem.value(start), start
    seen: list[Any] = [np.inf, start]

    def mean_loss(t: Array) -> tuple[float, Array]:
        t = t.clip(region.lower, region.upper)
        value, gradient = problem.value_and_gradient(t)
        if value < seen[0] and (not len(region.A) or t is start or region.violation(t) <= 1e-12):
            seen[:] = value, t
        if out_of_time(budget):
            raise TimeoutError
        return value / total, gradient / total

    settings: dict[str, Any] = {"method": "L-BFGS-B", "options": {"ftol": 1e-13, "gtol": 1e-9, "maxiter": 1000}}
    if len(region.A):
        A, b = region.cuts()
        equal = region.low == region.high
        loose = ~np.concatenate([equal, equal])[np.isfinite(np.concatenate([region.high, region.low]))]
        constraints = [
            {"type": kind, "fun": lambda t, A=rows, b=sides: b - A @ t, "jac": lambda _, A=rows: -A}
            for kind, rows, sides in (("ineq", A[loose], b[loose]), ("eq", region.A[equal], region.high[equal]))
            if len(sides)
        ]
        settings = {"method": "SLSQP", "constraints": constraints, "options": {"ftol": 1e-13, "maxiter": 300}}
    try:
        end = minimize(mean_loss, start, jac=True, bounds=Bounds(region.lower, region.upper), **settings).x
    except TimeoutError:
        end = start
    if len(region.A) and np.isfinite(end).all() and (end := region.nearest(end)) is not None:
        seen[:] = min(seen, [problem.value(end), end], key=lambda pair: pair[0])
    return (seen[0], seen[1]) if seen[0] < np.inf else (problem.value(start), start)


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
    """The best point so far, which starts as the end of a local search from the problem's own start."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self._problem, self._budget = problem, budget
        self.value, self.point = descend(problem, problem.start, budget)
        budget.record(self.value, 0.0)

    @property
    def cutoff(self) -> float:
        """A part of the polyhedron with a bound this high needs no more search."""
        # A gap in the objective's units would say nothing if all weights were tiny.
        tolerance = 0.98 * self._budget.tolerance(self.value) * min(1.0, self._problem.weight_unit)
        return self.value - max(tolerance, 1e-12 * self.value)

    def offer(self, point: Array, *, explore: bool = False) -> None:
        """Search locally from near ``point`` if it is better than the best so far, or in any case to ``explore``."""
        feasible = self._problem.region.nearest(point) if np.isfinite(point).all() else None
        margin = (self.value - self.cutoff) / 100
        if feasible is not None and (explore or self._problem.value(feasible) < self.value - margin):
            value, end = descend(self._problem, feasible, self._budget)
            if value < self.value:
                self.value, self.point = value, end
                self._budget.record(value)
