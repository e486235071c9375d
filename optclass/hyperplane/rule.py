"""One fitted hyperplane in the user's columns and units, and how a table becomes one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from optclass.core.budget import Budget
from optclass.core.certificate import Certificate
from optclass.core.errors import InvalidInputError
from optclass.core.validation import Array, Indices, as_invalid_input
from optclass.gauges import Gauge
from optclass.hyperplane.duals import is_round, lift
from optclass.hyperplane.hull import EPSILON, Hull, affine_hull
from optclass.hyperplane.problem import Problem, make_problem, objective_of, tail_mass
from optclass.hyperplane.solve import solve
from optclass.hyperplane.tilt import tilt

if TYPE_CHECKING:
    from optclass.hyperplane.local_search import Incumbent

MOST_COLUMNS = 2000
TWO_SIDES = np.array([-1, 1], dtype=np.intp)


@dataclass(frozen=True)
class Task:
    """What to solve, for a table whose classes are numbered from 0: each class's gauge, and the objective."""

    gauges: Sequence[Gauge | str]
    objective: str
    nu: float = 0.5
    method: str = "branch_bound"
    solver: str | None = None


@dataclass(frozen=True)
class Rule:
    """A hyperplane between two groups of classes. Rows with a positive ``X @ coef + intercept`` go to side +1.

    Attributes
    ----------
    sides
        For each class, its side: +1, -1, or 0 if the rule does not concern it.
    scales
        For each class, what its rows' scores are divided by to give distances.
    support
        The training rows that fix the plane: on it for ``sum``, at the largest cost for ``minimax``, at the edge of
        the tail for ``tail``, and at the margin if the classes are separable.
    steps
        ``None``, or two lines of coefficients with the intercept last, if the best plane holds many rows: that plane,
        and the rule for the rows on it. The rule is the first plus a tiny multiple of the second.
    dead_zone
        If the best plane costs nothing but holds rows, the size of that tiny multiple's scores, which are not costs.
    """

    coef: Array
    intercept: float
    sides: Indices
    scales: Array
    support: Indices
    steps: Array | None = None
    dead_zone: float = 0.0

    def scores(self, X: Array) -> Array:
        """Positive on side +1. Under a norm, the distance from the plane."""
        scores = X @ self.coef
        scores += self.intercept
        return scores

    def distances(self, X: Array, codes: Indices) -> Array:
        """Each row's distance from its class's side: negative if it lies on it, and 0 for other classes."""
        scores = self.scores(X)
        if self.dead_zone:
            scores[np.abs(scores) <= self.dead_zone] = 0
        return -scores * (self.sides / self.scales)[codes]

    def value(self, X: Array, codes: Indices, weights: Array, objective: str, nu: float) -> float:
        """The objective on these rows."""
        signs = self.sides[codes]
        weights = weights * (signs != 0)
        mass = tail_mass(signs, weights, nu)
        if objective == "tail" and mass == 0:
            raise InvalidInputError("The tail objective needs rows of both sides, and one side has none.")
        value = objective_of(self.distances(X, codes), weights, objective, mass)
        return 0.0 if self.dead_zone and objective == "tail" and abs(value) <= 1e3 * self.dead_zone else value


def check_width(X: Array, gauges: Sequence[Gauge | str]) -> None:
    """Refuse a table whose hull, or whose gauges inside it, would take too long to find."""
    if (min(X.shape) if all(map(is_round, gauges)) else X.shape[1]) > MOST_COLUMNS:
        raise InvalidInputError(
            f"The table has {X.shape[1]:,} columns, and the limit is {MOST_COLUMNS:,}; choose columns first."
            + " The gauges 'standardized' and 'l2' take any number with so few rows." * (len(X) <= MOST_COLUMNS)
        )


def pose(X: Array, codes: Indices, weights: Array, sides: Indices, task: Task) -> tuple[Problem, Hull, Indices]:
    """The problem for rows whose classes all have a side, its hull, and each class's group (-1 without a side)."""
    check_width(X, task.gauges)
    if not (counted := weights > 0).all():
        X, codes, weights = X[counted], codes[counted], weights[counted]
    hull = affine_hull(X)
    if len(hull.kept) == 0:
        raise InvalidInputError("Every column is constant, so no hyperplane tells any rows apart. Check the columns.")
    taking_part = np.flatnonzero(sides)
    kinds = np.searchsorted(taking_part, codes)
    gauges = [task.gauges[k] for k in taking_part.tolist()]
    problem, group_of = make_problem(
        X, hull, kinds, weights, sides[taking_part].tolist(), gauges, task.objective, task.nu
    )
    groups = np.full(len(sides), -1)
    groups[taking_part] = group_of
    return problem, hull, groups


def to_columns(hull: Hull, gauge: Gauge | str, normal: Array, offset: float) -> Array:
    """A plane in the hull's coordinates as coefficients of the columns, with the intercept last."""
    coef = lift(gauge, hull, normal) if normal.any() else np.zeros(len(hull.mean))
    return np.append(coef, -offset - coef @ hull.mean)


def given_rule(problem: Problem, hull: Hull, groups: Indices, coef: Any, intercept: Any) -> Rule:
    """The rule between two classes with these coefficients, measured by the gauges of a posed problem."""
    with as_invalid_input():
        line = np.append(np.asarray(coef, dtype=np.float64), np.asarray(intercept, dtype=np.float64))
    if len(line) != len(hull.mean) + 1 or not np.isfinite(line).all():
        raise InvalidInputError(f"A plane needs {len(hull.mean)} coefficients and an intercept, all finite.")
    if not (normal := line[:-1] @ hull.basis).any():
        raise InvalidInputError("The coefficients give every row the same score, so they are no plane among the rows.")
    scales = problem.scales(normal)[groups]
    line /= scales[1]
    return Rule(line[:-1], float(line[-1]), TWO_SIDES, scales / scales[1], np.zeros(0, dtype=np.intp))


def fit_rule(
    X: Array, codes: Indices, weights: Array, sides: Indices, task: Task, budget: Budget, rng: np.random.Generator
) -> tuple[Rule, Certificate]:
    """The best rule for rows whose classes all have a side. Its objective is computed again from ``X``."""
    problem, hull, groups = pose(X, codes, weights, sides, task)
    incumbent = solve(problem, task.method, budget, rng, task.solver)
    plane, gauge = incumbent.plane, task.gauges[int(sides.argmax())]
    first = to_columns(hull, gauge, plane.normal, plane.offset)
    # The size of a typical row's terms. Unlike the deviation of the scores, one outlier does not set it.
    sample = np.abs(X[:: 1 + len(X) // 1000])
    nonzero = np.sort(np.where(sample > 0, sample, np.inf), axis=0)[
        (sample > 0).sum(axis=0) // 2, np.arange(X.shape[1])
    ]
    typical = float(np.abs(first[:-1]) @ np.where(np.isfinite(nonzero), nonzero, hull.deviation))
    move = max(1e-9 * min(problem.spread(plane.normal), typical), 200 * EPSILON * typical)
    # Beside an optimum of 0 any rise is infinitely large, so there the tilt's own scores do not count as costs.
    lean = tilt(problem, plane, np.inf if incumbent.costless else budget.tolerance(plane.value) / 4, move)
    dead_zone = 2 * move if incumbent.costless else 0.0
    second = to_columns(hull, gauge, lean.normal, lean.offset)
    scales = problem.scales(plane.normal + lean.size * lean.normal)[groups]
    unit = scales[sides.argmax()]
    line = (first + lean.size * second) / unit
    # In print, the first step is clearer without the terms that are only rounding.
    first *= np.abs(first) * np.append(hull.deviation, 1.0) > 1e-12 * problem.spread(plane.normal)
    rule = Rule(
        line[:-1],
        float(line[-1]),
        sides,
        scales / unit,
        _support(incumbent, hull.coordinates(X), sides[codes], weights, groups[codes]),
        np.stack([first / unit, second]) if lean.rows > problem.dimension else None,
        dead_zone / unit if lean.rows or task.objective == "tail" else 0.0,
    )
    return rule, budget.certificate(rule.value(X, codes, weights, task.objective, task.nu), task.method)


def _support(incumbent: "Incumbent", points: Array, signs: Indices, weights: Array, groups: Indices) -> Indices:
    problem, plane = incumbent.problem, incumbent.plane
    scores, band = points @ plane.normal, problem.band(plane.normal)
    if problem.objective == "minimax" and not incumbent.costless:
        costs = weights * signs * (plane.offset - scores) / problem.scales(plane.normal)[groups]
        return np.flatnonzero(costs >= plane.value * (1 - 1e-6))
    edges = problem.edges(problem.points @ plane.normal) if problem.objective == "tail" else (plane.offset,) * 2
    away = np.where(weights > 0, np.abs(scores - np.where(signs > 0, *edges)), np.inf)
    nearest = [away.min() if away.min() <= band else away[signs == side].min() for side in (1, -1)]
    return np.flatnonzero(away <= np.where(signs > 0, *nearest) * (1 + 1e-3) + band)
