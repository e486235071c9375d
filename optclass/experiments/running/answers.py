"""The objective of a bare solution, so that an outside solver is scored by the problem and not by its own word."""

from collections.abc import Callable
from typing import Any

import numpy as np

from optclass.core.errors import InvalidInputError
from optclass.io.instances import Instance

_FEASIBILITY = 1e-6  # Solvers keep to bounds and constraints only this closely, by default.


def _plane(estimator: Any, X: Any, y: Any, solution: Any) -> float:
    plane = np.asarray(solution, dtype=np.float64)
    if plane.shape != (X.shape[1] + 1,) or not np.isfinite(plane).all() or not plane[:-1].any():
        raise InvalidInputError(
            f"The solution must be {X.shape[1]} coefficients, not all 0, and an intercept, all finite."
        )
    return float(estimator.plane_objective(X, y, plane[:-1], plane[-1]))


def _prototypes(estimator: Any, X: Any, y: Any, solution: Any) -> float:
    problem, rows = estimator.problem(X, y), np.asarray(solution)
    chosen = np.flatnonzero(np.isin(problem.candidates, rows))
    if rows.shape != (problem.k,) or len(chosen) != problem.k:
        raise InvalidInputError(f"The solution must be the positions of {problem.k} different rows.")
    if len(set(problem.candidate_codes[chosen])) < len(problem.costs):
        raise InvalidInputError("The solution must hold a row of every class.")
    return float(problem.objective(chosen))


def _parameters(estimator: Any, X: Any, y: Any, solution: Any) -> float:
    problem, theta = estimator.problem(X, y), np.asarray(solution, dtype=np.float64)
    shape, allowed = problem.theta(problem.start).shape, problem.allowed
    if theta.shape != shape:
        raise InvalidInputError(f"The solution has shape {theta.shape}; give the parameters in shape {shape}.")
    point = theta.ravel()
    for low, value, high in (allowed.lower, point, allowed.upper), (allowed.low, allowed.A @ point, allowed.high):
        if not (np.abs(value - value.clip(low, high)) <= _FEASIBILITY * (1 + np.abs(value))).all():
            raise InvalidInputError("The solution breaks the problem's bounds or constraints.")
    return float(problem.values(problem.working(theta)[None])[0])


_SCORERS: dict[str | None, Callable[[Any, Any, Any, Any], float]] = {
    "hyperplane": _plane,
    "prototypes": _prototypes,
    "likelihood": _parameters,
}


def score_solution(instance: Instance, X: Any, y: Any, solution: Any) -> float:
    """The objective of ``solution`` for the instance's problem on these rows. An infeasible one is refused.

    A plane is its coefficients and then its intercept, with the second class on the positive side. Prototypes are row
    positions. A likelihood's solution is laid out like ``theta_``.
    """
    estimator = instance.estimator()
    return _SCORERS[instance.model](estimator, X, y, solution)
