"""Rules from smooth losses: logistic regression, its forward choice of columns, and a softened count of the errors."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from optclass.core.arrays import Array, Indices
from optclass.hyperplane.fewest_errors.problem import Plane, Problem

# The rows are in no order, so the first ones are a sample. So many decide the choice of columns and the curvature.
_SAMPLE = 5000
# This share of its mean diagonal is added to a Hessian, for dependent columns and separable classes.
_RIDGE = 1e-10
_HALVINGS = 12


class SmoothFit:
    """A rule on some standardized columns, which Newton's steps improve. With ``sample``, on part of the rows."""

    def __init__(self, problem: Problem, chosen: Indices, *, sample: bool = False) -> None:
        rows = slice(_SAMPLE if sample else None)
        self.chosen, self.frame = chosen, problem.standardizing(chosen)
        self.lines = np.ones((len(chosen) + 1, len(problem.masses[rows])))
        for line, j, unit, level in zip(self.lines, chosen, self.frame.diagonal(), self.frame[-1, :-1], strict=False):
            line[:] = problem.table.values[j, rows] * unit + level
        total = problem.masses[rows].sum()
        self.masses, self.signed = problem.masses[rows] / total, problem.table.weights[rows] / total
        self.v = np.zeros(len(self.lines))

    @property
    def plane(self) -> Plane:
        """The present rule, on the columns as they are."""
        return Plane(self.chosen, self.frame @ self.v)

    def _loss(self, scores: Array, softened: bool) -> float:
        if softened:
            return float(-self.signed @ np.tanh(scores / 2) / 2)
        size = np.abs(scores)
        return float(self.masses @ (size / 2 + np.log1p(np.exp(-size))) - self.signed @ scores / 2)

    def _derivatives(self, scores: Array, softened: bool = False) -> tuple[Array, Array]:
        """How fast each row's loss falls with its score, and a positive stand-in for its curvature."""
        above = expit(scores)
        bend = above * (1 - above)
        return self.signed * bend if softened else self.signed / 2 + self.masses * (0.5 - above), self.masses * bend

    def _solve(self, bends: Array, right_sides: Array) -> Array:
        """The inverse of the Hessian, estimated on a sample, times ``right_sides``."""
        m = max(_SAMPLE, 10 * len(self.lines))
        scaled = self.lines[:, :m] * np.sqrt(bends[:m] * max(len(bends) / m, 1))
        hessian = scaled @ scaled.T
        if len(bends) > m:  # The sample may lack the few rows in which a column is not 0.
            np.fill_diagonal(
                hessian, np.maximum(hessian.diagonal(), np.einsum("ji,ji,i->j", self.lines, self.lines, bends))
            )
        return np.linalg.solve(
            hessian + (_RIDGE * hessian.diagonal().mean() + 1e-100) * np.eye(len(hessian)), right_sides
        )

    def steps(self, count: int, *, softened: bool = False, least_gain: float = 1e-8) -> Iterator[None]:
        """Take up to so many steps down the logistic loss, or the ``softened`` count, and yield after each."""
        scores = self.v @ self.lines
        loss = self._loss(scores, softened)
        for _ in range(count):
            pulls, bends = self._derivatives(scores, softened)
            move = self._solve(bends, self.lines @ pulls)
            change = move @ self.lines
            for size in (4.0 if softened else 1.0) * 0.5 ** np.arange(_HALVINGS):
                if (lower := self._loss(scores + size * change, softened)) < loss:
                    break
            else:
                return
            self.v, scores, gain, loss = self.v + size * move, scores + size * change, loss - lower, lower
            yield
            if gain < least_gain:
                return

    def promise(self, values: Array) -> Array:
        """For each line of ``values``, Rao's score statistic, which estimates how much it would lower the loss."""
        pulls, bends = self._derivatives(self.v @ self.lines)
        values = values[:, : len(pulls)]
        values = values - values[:, :1]
        overlaps, own = (self.lines * bends) @ values.T, np.einsum("ji,ji,i->j", values, values, bends)
        explained = self._solve(bends, overlaps)
        new = own - (overlaps * explained).sum(axis=0)
        return (values @ pulls - (self.lines @ pulls) @ explained) ** 2 / np.maximum(new, 1e-6 * own + 1e-300)


def forward_selection(problem: Problem, chosen: Indices, rng: np.random.Generator | None = None) -> Iterator[Indices]:
    """Add columns to ``chosen`` as logistic regression would, and yield each set. ``rng`` blurs the choice."""
    while (missing := problem.max_features - len(chosen)) > 0:
        fit = SmoothFit(problem, chosen, sample=True)
        list(fit.steps(6, least_gain=1e-3))
        others = np.setdiff1d(problem.usable, chosen)
        promise = fit.promise(problem.table.values[:, :_SAMPLE])[others]
        promise *= 1.0 if rng is None else rng.uniform(0.3, 1.0, len(others))
        best = np.argsort(-promise, kind="stable")[: min(1 + len(chosen) // 10, missing)]
        yield (chosen := np.append(chosen, others[best]))
