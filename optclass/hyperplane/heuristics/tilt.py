"""Deciding the rows that lie on the best plane, which cost nothing and which it leaves undecided."""

import warnings
from dataclasses import dataclass

import numpy as np

from optclass.core import clock
from optclass.core.arrays import Array
from optclass.hyperplane.problem import Plane, Problem

_MOST_CELLS = 1_000_000
# So that the regression stays well conditioned: the greatest ratio of a weight to the median, and of singular values.
_WEIGHT_RANGE, _CONDITION = 1e4, 1e9


@dataclass(frozen=True)
class Tilt:
    """The plane to add ``size`` times: it scores a row ``normal @ y - offset``. ``rows`` different rows needed it."""

    normal: Array
    offset: float
    size: float
    rows: int


def tilt(problem: Problem, plane: Plane, allowed_rise: float, move: float) -> Tilt:
    """A rule for the rows on ``plane``, and so small a multiple of it that no other row changes side.

    Adding that multiple raises the objective by at most ``allowed_rise``, and moves those rows by at most ``move``.
    """
    residuals = problem.points @ plane.normal - plane.offset
    on = np.abs(residuals) <= problem.band(plane.normal)
    if not on.any():
        return Tilt(np.zeros(problem.dimension), 0.0, 0.0, 0)
    normal, offset = _linear_rule(problem.points[on], problem.signs[on], problem.weights[on])
    scores = problem.points @ normal - offset
    opposed = ~on & (scores * residuals < 0)
    size = 0.5 * float((-residuals[opposed] / scores[opposed]).min(initial=np.inf))
    size = min(size, move / max(float(np.abs(scores[on]).max()), 1.0))
    for _ in range(40):
        rise = problem.plane(plane.normal + size * normal, plane.offset + size * offset).value - plane.value
        if rise <= allowed_rise:
            break
        size *= min(0.5, 0.9 * allowed_rise / rise)
    return Tilt(normal, offset, size, int(on.sum()))


def _linear_rule(points: Array, signs: Array, weights: Array) -> tuple[Array, float]:
    """Interpolate the signs of a few rows; for more, fit a logistic regression, which needs no choice of a margin."""
    n, d = points.shape
    if (signs == signs[0]).all():
        return np.zeros(d), -float(signs[0])
    weights = np.clip(weights / np.median(weights), 1 / _WEIGHT_RANGE, _WEIGHT_RANGE)
    if n <= d + 1:
        roots = np.sqrt(weights)
        system = np.column_stack([points, -np.ones(n)]) * roots[:, None]
        solution = np.linalg.lstsq(system, signs * roots, 1 / _CONDITION)[0]
        return solution[:d], float(solution[d])
    with clock.paused():
        from sklearn.linear_model import LogisticRegression

    # Every so many rows will do for a large table. The positive ones come first, so the last row keeps both classes in.
    rows = np.unique(np.append(np.arange(0, n, 1 + n * d // _MOST_CELLS), n - 1))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Any rule will do; the last digits of this one do not matter.
        rule = LogisticRegression(solver="newton-cholesky", max_iter=25).fit(points[rows], signs[rows], weights[rows])
    return rule.coef_[0], -float(rule.intercept_[0])
