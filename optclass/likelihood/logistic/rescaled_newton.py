"""Newton's method for logistic regression beside huge values or weights, which no one choice of coordinates suits.

While an outlier's class is in doubt its curvature dwarfs that of all other rows, and once it is not, the outlier counts
for nothing. So each step here whitens the coordinates by the last Hessian, and works on each row's *leads*: the other
classes' scores less its own. The proof is that of :mod:`.newton`, but rounding is measured entry by
entry, against the terms that were really summed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from optclass.core.arrays import Array
from optclass.core.conditioning.hull import affine_hull
from optclass.core.search.budget import Budget, stop_point
from optclass.likelihood.logistic.loss import ARMIJO, LOSS_ROUNDING, chunks, class_points
from optclass.likelihood.polyhedron import quadratic_step
from optclass.likelihood.problem import Problem
from optclass.likelihood.search import LikelihoodSearch
from optclass.likelihood.terms import ProfileTerm

# What a short sum of products may be off by, relative to the sizes of its terms.
_ROUNDING = 4e-16
#: A separating move comes from a search, and what it adds to a lead is right to this share of the terms' sizes.
RAY_ROUNDING = 1e-11
#: Along such a move, whose steps are about 1, a lead that falls by less than this may only follow the search's error.
LEAST_FALL = 1e-4
# With more leads times parameters, the table of their gradients would take too much memory.
_MOST_GRADIENTS = 10_000_000
# A move that comes from a search may raise a lead, or leave a constraint, by this share through rounding alone.
SLIP = 1e-12
# In usual sizes: an outlier; one that floats cannot fit; what it is shrunk to; and the least value shrunk with it.
_FAR, _TOO_FAR, _MILD, _SHRUNK = 1e4, 1e13, 1e11, 1e8
# An effect on the leads below this share is the noise of the steps.
_NEGLIGIBLE = 1e-9


def _usual_sizes(points: Array) -> Array:
    """The lower quartile of the distinct sizes in each column, without 0."""
    sizes = np.ones(points.shape[1])
    for j, column in enumerate(points.T):
        stop_point()
        if len(found := np.unique(np.abs(column[column != 0]))):
            sizes[j] = max(found[(len(found) - 1) // 4], 1e-300 * found[-1])
    return sizes


@dataclass(frozen=True)
class _Derivatives:
    """In the coordinates of the basis. ``reach`` is the most that a unit step along each moves a lead that counts."""

    gradient: Array
    hessian: Array
    reach: Array


class _Refinement:
    """The point t, its leads, and a basis of the directions that matter.

    The leads follow the steps, and so have more digits than t can hold. ``path`` bounds the terms summed into them.
    """

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem, self.budget, self.points = problem, budget, class_points(problem)
        known = {}
        for points in self.points:
            if id(points) not in known and points.shape[1]:
                known[id(points)] = _usual_sizes(points), np.abs(points).max(axis=0)
        found = (known[id(points)] for points in self.points if points.shape[1])
        self.usual, self.largest = map(np.concatenate, zip(*found, strict=True))
        self.needed = self.largest > 0  # A column that repeats others has been set to 0.
        self.ray: Array | None = None
        # A dependent column may still be the way around a constraint. It is then kept in check by a little curvature.
        self.spare = ~self.needed & problem.region.inequalities[0].any(axis=0)
        self.needed |= self.spare
        self.wrong = problem.codes != np.arange(len(self.points))[:, None]
        self.separated = np.zeros_like(self.wrong)  # The leads that an earlier ray lowers, which later ones may raise.

    @property
    def far_rows(self) -> Any:
        """Which rows hold a huge value."""
        far = np.zeros(len(self.problem.codes), bool)
        for points, part in zip(self.points, self.problem.slices, strict=True):
            for j in np.flatnonzero(self.problem.blurred[part]):
                far |= np.abs(points[:, j]) > _FAR * self.usual[part][j]
        return far

    def milder(self) -> Problem | None:
        """The problem with each row's huge values shrunk alike to within 10¹¹ of the usual, if any is far beyond.

        A score can be held just on the right side of such a row, and is then far on the right side of the true one.
        """
        if not (self.largest > _TOO_FAR * self.usual).any():
            return None
        terms, known = list(self.problem.terms), {}
        for g, (points, part) in enumerate(zip(self.points, self.problem.slices, strict=True)):
            if id(points) not in known:
                sizes = np.abs(points) / self.usual[part]
                factors = _MILD / sizes.max(axis=1, keepdims=True, initial=_MILD)
                known[id(points)] = np.where(sizes > _SHRUNK, points * factors, points)
            if isinstance(term := terms[g], ProfileTerm):
                terms[g] = replace(term, points=known[id(points)])
        return replace(self.problem, terms=terms)

    def run(self, t: Array, left_out: Any) -> Iterator[None]:
        """Take steps from t, without these rows, and yield after each. A bound without them holds with them too."""
        self.basis, self.stuck, self.ray = np.eye(len(t))[:, self.needed], 0, None
        self.t, self.path, self.leads = t, np.abs(t), np.where(self.wrong & left_out, -np.inf, self.leads_at(t))
        # A step takes an outlier's lead down by about 1, until its probability makes up for its size.
        orders = np.log(self.largest / self.usual + 1).max() + np.ptp(np.log(self.problem.weights))
        for _ in range(100 + int(4 * orders)):
            if self.budget.stop or not self.step():
                return
            yield

    def leave_out(self, ray: Array) -> bool:
        """Mark the leads that ``ray`` lowers, and hold the parameters that then repeat others. False if none is new."""
        new = ~self.separated & (self.changes(ray) < -RAY_ROUNDING * self.changes(ray, sizes=True) - LEAST_FALL)
        self.separated = self.separated | new
        gradients = self.changes(np.eye(len(ray)))[self.wrong & ~self.separated]
        gradients = np.vstack([gradients, np.zeros(len(ray))])  # With a row at 0, the affine hull is the linear one.
        sizes = np.abs(gradients).max(axis=0)
        self.needed &= sizes > 0
        effects = np.abs(ray) * sizes * self.needed
        if np.abs(gradients @ ray).max() < RAY_ROUNDING * effects.max():  # Its terms cancel in the other leads.
            self.needed[effects.argmax()] = False
        if len(columns := np.flatnonzero(self.needed)):
            hull = affine_hull(np.ldexp(gradients[:, columns], -np.frexp(sizes[columns])[1]))
            self.needed[np.setdiff1d(columns[hull.others], columns[list(hull.unresolved)])] = False
        return bool(new.any())

    def leads_at(self, t: Array) -> Array:
        """The leads, computed afresh."""
        scores = self.problem.log_densities(t[None])[0][:, 0]
        return scores - scores[self.problem.codes, np.arange(scores.shape[1])]

    def changes(self, moves: Array, rows: slice = slice(None), *, sizes: bool = False) -> Array:
        """What one move, or each column of several, adds to the leads; or the ``sizes`` of the terms in those sums."""
        codes = self.problem.codes[rows]
        scores = np.array(
            [
                np.abs(points[rows]) @ np.abs(moves[part]) if sizes else points[rows] @ moves[part]
                for points, part in zip(self.points, self.problem.slices, strict=True)
            ]
        )
        own = scores[codes, np.arange(len(codes))]
        return scores + own if sizes else scores - own

    def noise(self, path: Array) -> Array:
        """How far rounding may have moved each lead."""
        return _ROUNDING * self.changes(path, sizes=True) * self.wrong

    def loss(self, leads: Array) -> tuple[float, Array]:
        """The loss and the probabilities, of which even the smallest have all their digits."""
        stop_point()
        losses = np.logaddexp.reduce(leads, axis=0)
        return float(losses @ self.problem.weights), np.exp(leads - losses)

    def derivatives(self, q: Array) -> _Derivatives:
        """The gradient and the Hessian at these probabilities."""
        size = self.basis.shape[1]
        gradient, hessian, reach = np.zeros(size), np.zeros((size, size)), np.zeros(size)
        for rows in chunks(q.shape[1], size * len(q), least=1 + 512 // len(q)):
            Z, shares, weights = self.changes(self.basis, rows), q[:, rows], self.problem.weights[rows]
            Z[shares == 0] = 0.0
            reach = np.maximum(reach, np.abs(Z).max(axis=(0, 1)))
            mean = np.einsum("gi,gik->ik", shares, Z)
            gradient += weights @ mean
            Z -= mean
            Z *= np.sqrt(shares * weights)[:, :, None]
            hessian += Z.reshape(-1, size).T @ Z.reshape(-1, size)
        return _Derivatives(gradient, hessian, reach)

    def pulled_back(self, amounts: Array, *, sizes: bool = False) -> Array:
        """The gradient in t of a weighted sum of the leads; or the ``sizes`` of its terms."""
        others = amounts * self.wrong
        amounts = others + (1 if sizes else -1) * others.sum(axis=0) * ~self.wrong
        return np.concatenate([w @ (np.abs(x) if sizes else x) for w, x in zip(amounts, self.points, strict=True)])

    def length(self, changes: Array, value: float, gain: float) -> float:
        """The whole step if it does no harm; else a part that ends where the slope has flattened, but not turned.

        An outlier can be a wall at any tiny part of the step, so the bisection is on the bits of the number.
        """
        if self.loss(self.leads + changes)[0] <= value * (1 + LOSS_ROUNDING / 10) - ARMIJO * gain:
            return 1.0
        low, high = 0, int(np.float64(1).view(np.int64))
        while high - low > 1:
            middle = (low + high) // 2
            q = self.loss(self.leads + np.int64(middle).view(np.float64) * changes)[1]
            slope = (q * changes).sum(axis=0) @ self.problem.weights
            low, high = (middle, high) if slope <= 0 else (low, middle)
            if -0.5 * gain <= slope <= 0:
                break
        return float(np.int64(low).view(np.float64))

    def separates(self, move: Array) -> bool:
        """Whether ``move``, or it without entries that may be noise, lowers some leads and raises none. Notes it."""
        A = self.problem.region.inequalities[0]
        effects = np.abs(move) * self.usual, np.abs(move) * self.largest
        for way in (move, *(move * (effect > _NEGLIGIBLE * effect.max()) for effect in effects)):
            changes = np.where(self.separated, 0.0, self.changes(way))
            if changes.min() < -0.1 and changes.max() <= -SLIP * changes.min():
                allowed = (A @ way <= SLIP * np.abs(A) @ np.abs(way)).all()
                if allowed and (changes <= SLIP / 10 * self.changes(way, sizes=True)).all():
                    self.ray = way
                    return True
        return False

    def step(self) -> bool:
        """Take a Newton step and record the bound that it proves. Returns whether to go on."""
        problem, budget = self.problem, self.budget
        value, q = self.loss(self.leads)
        found, residuals = self.derivatives(q), q * problem.weights * self.wrong
        spare = self.basis[self.spare] * self.usual[self.spare, None]
        curved = found.hessian + _NEGLIGIBLE * problem.weights.sum() * spare.T @ spare
        scale = np.sqrt(curved.diagonal())
        scale[scale == 0] = 1.0
        A, room = problem.region.inequalities[0], np.maximum(problem.region.room(self.t), 0.0)
        # The shift lets the basis recover, in a few steps, directions in which the curvature is lost to rounding.
        for shift in (1e-13, 1e-9, 1e-5, 1e-1):
            factor, failed = dpotrf(curved / scale / scale[:, None] + shift * np.eye(len(scale)), lower=True)
            factor *= scale[:, None]
            sound = not failed and np.isfinite(factor).all()
            if sound and (solved := quadratic_step(factor, found.gradient, A @ self.basis, room)) is not None:
                break
        else:
            return False
        move, multipliers = solved
        force, way = found.hessian @ move, self.basis @ move
        changes, gain = self.changes(way), float(-found.gradient @ move)

        # The dual's equations hold up to `error`, so the step that meets them exactly is within `doubt` of this one.
        terms = (self.pulled_back(residuals, sizes=True) + multipliers @ np.abs(A)) @ np.abs(self.basis)
        error = np.abs(found.gradient + force + multipliers @ A @ self.basis) + 4 * _ROUNDING * terms
        stop_point()
        inverse = dtrtri(factor, lower=True)[0]
        doubt = 2 * (np.abs(inverse) @ error) @ np.abs(inverse)
        resolved = np.square(inverse * scale).sum() < 0.01 / shift
        largest = np.abs(changes[q > 0]).max()
        unsure = found.reach @ doubt + self.noise(np.abs(self.basis) @ (np.abs(move) + doubt))[q > 0].max()
        bound = -np.inf
        if resolved and largest + unsure < 0.25 and not len(spare):
            cost = (np.sqrt(max(move @ force, 0.0)) + np.sqrt(error @ doubt)) ** 2
            bound = value * (1 - LOSS_ROUNDING) - multipliers @ room - cost
            # The leads are those of t only up to noise, which the dual's probabilities, at most 1.5 q, pay for.
            budget.record(bound=bound - 1.5 * np.vdot(residuals, self.noise(self.path)))
        budget.record(nodes=1)

        length = self.length(changes, value, gain)
        self.t, self.path = self.t + length * way, self.path + length * np.abs(way)
        self.leads += length * changes
        self.basis = self.basis @ inverse.T
        tolerance = problem.tolerance(budget, value)
        undecided = budget.bound <= 0 and not problem.region.is_boxed
        if undecided and gain <= tolerance / 100 and (self.separates(way) or self.separates(self.t)):
            return False
        close = value - bound <= tolerance / 1000
        self.stuck = 0 if length > 0 else self.stuck + 1  # A better basis may help.
        return bool(self.stuck < 3 and not close and (largest > _NEGLIGIBLE or not resolved))

    def safest(self, first: Array) -> Array:
        """The best, under the worst rounding, of ``first``, t, and t moved clear of the outliers."""
        residuals = self.loss(self.leads)[1] * self.problem.weights
        back = self.basis @ (self.pulled_back(residuals * self.noise(self.path)) @ self.basis)
        tries = (self.problem.region.nearest(self.t - times * back) for times in (0, 4, 64))
        points = [first, *(point for point in tries if point is not None and np.isfinite(point).all())]
        return min(points, key=self.worst_loss)

    def worst_loss(self, t: Array) -> float:
        """The loss at t under the worst rounding, also that of the user's columns, which are not centered."""
        far = np.array([np.abs(self.problem.shift[part]) @ np.abs(t[part]) for part in self.problem.slices])
        uncentered = _ROUNDING * (far[:, None] + far[self.problem.codes]) * self.wrong
        return self.loss(self.leads_at(t) + self.noise(t) + uncentered)[0]


def bound_unseparated(search: LikelihoodSearch) -> None:
    """Record a bound from the leads that no ray lowers, since leaving out the others lowers the loss."""
    problem, budget, ray = search.problem, search.budget, search.ray
    if problem.region.is_limited or len(problem.codes) * len(problem.terms) * problem.size > _MOST_GRADIENTS:
        return
    with budget.stoppable(by_nodes=False), np.errstate(over="ignore", invalid="ignore"):
        steps = _Refinement(problem, budget)
        while ray is not None and not budget.proved and steps.leave_out(ray) and steps.needed.any():
            list(steps.run(search.best, steps.separated))
            ray = steps.ray


def refine(search: LikelihoodSearch) -> None:
    """Go on from a point at which plain Newton steps have stalled. A node is one step."""
    problem, budget = search.problem, search.budget
    with budget.stoppable(by_nodes=False), np.errstate(over="ignore", invalid="ignore"):
        steps = _Refinement(problem, budget)
        # The best fit of the other rows may classify the outliers rightly, and is then the answer.
        for left_out in [far, False] if (far := steps.far_rows).any() else [False]:
            for number, _ in enumerate(steps.run(search.best if left_out is False else problem.start, left_out)):
                if number % 8 == 7:
                    search.best = steps.safest(search.best)
            search.ray = steps.ray if search.ray is None else search.ray
            search.best = steps.safest(search.best)
            budget.record(steps.loss(steps.leads_at(search.best))[0])
            if budget.proved and (search.ray is not None or budget.bound > 0):
                return
        if search.ray is None and (milder := steps.milder()) is not None:  # Its bounds say nothing of this problem.
            refine(other := LikelihoodSearch(milder, budget.share().quiet()))
            steps.t = other.best
            search.best = steps.safest(search.best)
