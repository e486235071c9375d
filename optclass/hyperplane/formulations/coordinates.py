"""What the Pyomo and CVXPY formulations share: their coordinates, and the way back to the user's."""

from dataclasses import dataclass, replace

import numpy as np

from optclass.core.arrays import Array
from optclass.core.errors import InvalidInputError
from optclass.core.search.budget import stop_point
from optclass.hyperplane.duals import Dual, Opaque, Power, Vertices
from optclass.hyperplane.problem import Problem

_MOST_CELLS = 5_000_000
# The feasibility tolerance of the general solvers. Numbers that differ by more than its inverse defeat them.
SOLVER_TOLERANCE = 1e-7
_WIDEST_RANGE = 1 / SOLVER_TOLERANCE


@dataclass(frozen=True)
class Scaled:
    """A problem in numbers near 1, as solvers with absolute tolerances need it.

    Its normal ``u`` is ``change @ u`` for the original, whose offset is ``length`` and value ``factor`` times its own.
    """

    problem: Problem
    change: Array
    length: float
    factor: float


def check_size(problem: Problem) -> None:
    """Refuse a problem whose formulation would take gigabytes."""
    if problem.points.size > _MOST_CELLS:
        raise InvalidInputError(
            f"A formulation of {problem.points.size:,} cells is above the limit of {_MOST_CELLS:,}; use method='auto'."
        )


def scaled(problem: Problem) -> Scaled:
    """Bring the first gauge to its plain form, and the rows and weights to size 1."""
    check_size(problem)
    first = problem.duals[0]
    if isinstance(first, Power):
        change = np.linalg.inv(first.matrix)
    else:
        change = np.diag(1 / first.value(np.eye(problem.dimension)))
    moved = problem.after(change)
    if isinstance(first, Power):
        moved = replace(moved, duals=(Power(first.norm, np.eye(len(change)), first.shift @ change), *moved.duals[1:]))
    length, heaviest = float(np.sqrt(np.mean(moved.points**2))), float(problem.weights.max())
    small = replace(moved, points=moved.points / length, weights=moved.weights / heaviest)
    if problem.objective.signed:  # A mean does not change with the unit of the weights.
        return Scaled(replace(small, mass=small.mass / heaviest), change, length, length)
    return Scaled(small, change, length, length * heaviest)


def check_range(problem: Problem) -> None:
    """Refuse numbers on which a general solver would call a wrong answer optimal."""
    for what, ratio in (("spreads of the rows", np.linalg.cond(problem.root)), ("weights", 1 / problem.weights.min())):
        if ratio > _WIDEST_RANGE:
            raise InvalidInputError(
                f"The {what} differ by a factor of {ratio:.2g}, more than the tolerances of a general solver allow "
                f"({_WIDEST_RANGE:g}); use method='auto'."
            )


def explicit(dual: Dual) -> Power | Vertices:
    """``dual``, if it has a formula."""
    if isinstance(dual, Opaque):
        raise InvalidInputError(
            f"There is no formulation for this {type(dual.gauge).__name__} gauge on these columns; use method='auto'. "
            "Formulations take Lp norms on independent columns, polytopes and ellipsoids."
        )
    return dual


def extent(dual: Power | Vertices) -> Array:
    """For each coordinate, how large it can be in a normal whose dual is at most 1. Every big-M comes from this."""
    if isinstance(dual, Power):
        inverse = np.linalg.inv(dual.matrix)
        # Only ellipsoids have a shift, and for them dual(u) >= (1 - |shift @ inverse|) * |matrix @ u|.
        return np.linalg.norm(inverse, dual.norm.p, axis=1) / (1 - np.linalg.norm(dual.shift @ inverse))
    from scipy.optimize import linprog

    count, d = dual.matrix.shape
    directions = np.vstack([np.eye(d), -np.eye(d)])
    reach = []
    for direction in directions:
        stop_point()
        reach.append(-linprog(direction, A_ub=dual.matrix, b_ub=np.ones(count), bounds=(None, None)).fun)
    return np.maximum(reach[:d], reach[d:]) * (1 + SOLVER_TOLERANCE)
