"""Local search, and the points from which it starts."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from optclass.core.arrays import Array
from optclass.core.search.budget import Budget, stop_point
from optclass.likelihood.polyhedron import INSIDE, Polyhedron
from optclass.likelihood.problem import Problem

#: Gives the objective at a point, or nearly that, and its gradient.
Probe = Callable[[Array], tuple[float, Array]]


def _settings(region: Polyhedron) -> dict[str, Any]:
    """The arguments of SciPy's ``minimize`` that suit this polyhedron."""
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

    Each point that is scored is a node. If the budget ends, this is the best point so far; and ``start`` with an
    infinite value if there is none.
    """
    region, total = problem.region, problem.weights.sum()
    least, best = np.inf, start

    def mean_loss(t: Array) -> tuple[float, Array]:
        nonlocal least, best
        stop_point()
        t = np.minimum(np.maximum(t, region.lower), region.upper)
        value, gradient = probe(t) if probe else problem.value_and_gradient(t)
        budget.record(nodes=1)
        if value < least and region.violation(t) <= INSIDE:
            least, best = value, t
        return value / total, gradient / total

    with budget.stoppable():
        stop_point()
        end = None
        if problem.size:
            bounds = list(zip(region.lower.tolist(), region.upper.tolist(), strict=True))
            end = minimize(mean_loss, start, jac=True, bounds=bounds, **_settings(region)).x
        stop_point()
        if end is not None and len(region.A) and np.isfinite(end).all() and (end := region.nearest(end)) is not None:
            best = min(best, end, key=problem.value)
        least = problem.value(best)
        budget.record(nodes=1)
    return least, best


def starts(problem: Problem, seed: int, count: int) -> Iterator[Array]:
    """The problem's own start, then random ones: in turn anywhere in the polyhedron, and closer to the first."""
    region, random = problem.region, np.random.RandomState(seed)
    yield problem.start
    lower = np.where(np.isfinite(region.lower), region.lower, problem.start - 1)
    upper = np.where(np.isfinite(region.upper), region.upper, problem.start + 1)
    for number in range(1, count):
        move = random.uniform(lower, upper) - problem.start
        if number % 2 == 0:  # In wide bounds most of the box is flat.
            move *= min(0.5, 3 / np.abs(move).max(initial=1e-300))
        point = region.nearest(problem.start + move)
        yield problem.start if point is None else point


def local_minima(problem: Problem, budget: Budget, seed: int, count: int) -> Iterator[tuple[float, Array]]:
    """The value and the end of each local search: at least one, and then while the budget lasts."""
    for number, start in enumerate(starts(problem, seed, count)):
        if number and budget.stop:
            return
        value, end = descend(problem, start, budget)
        budget.record(value, 0.0)
        yield value, end
