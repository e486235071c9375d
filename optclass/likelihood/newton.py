"""Logistic regression by Newton's method, with a proof from the dual, or the finding that there is no maximum.

A Newton step Δ under the constraints A t ≤ b has multipliers λ with ``gradient + HΔ + Aᵀλ = 0``. So the probabilities
q′ = q·(1 + Δz − q·Δz), which are those that the step predicts, solve the dual's equations. If they are positive, then a
maximum exists, and ``F − KL(q′‖q) − λ·(b − A t)`` is a lower bound, in which KL(q′‖q) is at most ΔᵀHΔ.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError, block_diag, cholesky, solve_triangular
from scipy.optimize import LinearConstraint, milp

from optclass.core.budget import Budget
from optclass.core.certificate import Status
from optclass.core.validation import Array
from optclass.likelihood.local import out_of_time
from optclass.likelihood.polyhedron import shortest_vector, value_range
from optclass.likelihood.problem import Problem, softmax_loss
from optclass.likelihood.solution import Options, Solution
from optclass.likelihood.terms import ProfileTerm

#: The most free parameters in one class, in all, and in all if there are bounds or constraints. At these sizes a
#: factorization, which nothing can interrupt, takes some tenths of a second.
MAX_PER_CLASS, MAX_PARAMETERS, MAX_LIMITED = 600, 2500, 400


def _chunks(n: int, width: int, budget: Budget) -> Iterator[slice]:
    """Slices of the rows, small enough for the cache. Raises ``TimeoutError`` if the time runs out."""
    step = max(32_768 // max(width, 1), 256)
    for start in range(0, n, step):
        if out_of_time(budget):
            raise TimeoutError
        yield slice(start, start + step)


def _whitened(points: Array, shift: Array, blurred: Any, budget: Budget) -> tuple[Array, Array, bool]:
    """``points @ basis`` with columns far from dependent, the basis, and whether no information was lost.

    A dependency becomes a column of zeros. ``shift`` is what centering took from each column.
    """
    n, d = points.shape
    spectrum = np.linalg.eigvalsh(sum(points[rows].T @ points[rows] for rows in _chunks(n, d, budget)))
    if d == 0 or spectrum[0] > 1e-6 * spectrum[-1]:
        return points, np.eye(d), True
    triangle: Any = np.zeros((d, d))
    for rows in _chunks(n, d // 4, budget):
        triangle = np.linalg.qr(np.vstack([triangle, points[rows]]), mode="r")
    sizes = np.linalg.norm(triangle, axis=0) / np.sqrt(n)
    far, sizes = np.where(sizes > 0, np.abs(shift), 0.0), np.where(sizes > 0, sizes, 1.0)
    _, values, directions = np.linalg.svd(triangle / sizes)
    # A column far from 0 has lost digits, and a coefficient large enough to use its last ones cannot be stored.
    far = np.abs(directions) @ (far / sizes)
    real = values > np.clip(1e-12 * far, 1e-10, 1e-3) * values[0]
    doubtful = (values > np.maximum(1e-15 * far, 1e-10) * values[0]) | (np.abs(directions) @ blurred > 1e-6)
    basis = directions.T / sizes[:, None] * np.where(real, np.sqrt(n) / np.where(real, values, 1.0), 1.0)
    whitened = np.vstack([points[rows] @ (basis * real) for rows in _chunks(n, d, budget)])
    return whitened, basis, not (doubtful & ~real).any()


@dataclass(frozen=True)
class _Step:
    """A Newton step, what it would gain, and the lower bound that it proves (minus infinity if none)."""

    move: Array
    changes: Array
    gain: float
    bound: float


class _Regression:
    """The problem in coordinates u, with ``t = start + basis @ u``."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem, self.budget, self.total = problem, budget, problem.weights.sum()
        shift = (problem.chart.center * problem.chart.unit).ravel()[problem.free]
        known: dict[int, tuple[Array, Array, bool]] = {}
        found = []
        for term, part in zip(problem.terms, problem.slices, strict=True):
            assert isinstance(term, ProfileTerm)
            if id(term.points) not in known:
                plain = problem.region.is_boxed or not term.size
                known[id(term.points)] = (
                    (term.points, np.eye(term.size), True)
                    if plain
                    else _whitened(term.points, shift[part], problem.blurred[part], budget)
                )
            found.append(known[id(term.points)])
        self.points, bases, whole = zip(*found, strict=True)
        self.basis, self.whole = block_diag(*bases), all(whole)
        self.A = problem.region.inequalities[0] @ self.basis
        self.moving = [g for g, points in enumerate(self.points) if points.shape[1]]
        seen = np.concatenate([points[:64].any(axis=0) for points in self.points])
        if not seen.all():
            seen = np.concatenate([points.any(axis=0) for points in self.points])
        self.seen = seen
        self.damping = self.total * np.where(seen, 1e-12 if problem.region.is_boxed else 1e-15, 1e-7)

    def changes(self, u: Array) -> Array:
        """What a move adds to the scores."""
        return np.array([points @ u[part] for points, part in zip(self.points, self.problem.slices, strict=True)])

    def hessian(self, q: Array, stride: int) -> Array:
        """The Hessian at the probabilities q, estimated from one row in ``stride``."""
        size, slices, q = self.problem.size, self.problem.slices, q[:, ::stride]
        H, weights = np.zeros((size, size)), stride * self.problem.weights[::stride]
        blocks = [np.zeros((points.shape[1],) * 2) for points in self.points]
        for rows in _chunks(len(weights), size, self.budget):
            points = {g: self.points[g][::stride][rows] for g in self.moving}
            for g in self.moving:
                scaled = points[g] * np.sqrt(weights[rows] * q[g, rows] * (1 - q[g, rows]))[:, None]
                blocks[g] += scaled.T @ scaled
            if len(self.moving) > 1:
                scaled = np.hstack([points[g] * (np.sqrt(weights[rows]) * q[g, rows])[:, None] for g in self.moving])
                H -= scaled.T @ scaled
        for part, block in zip(slices, blocks, strict=True):
            H[part, part] = block
        return H

    def step(self, t: Array, value: float, q: Array, stride: int = 1) -> _Step | None:
        """The Newton step at t, where the loss is ``value`` and the probabilities q; ``None`` if it breaks down."""
        problem, region = self.problem, self.problem.region
        residuals = q * problem.weights - problem.own
        gradient = np.concatenate([w @ points for w, points in zip(residuals, self.points, strict=True)])
        H, room = self.hessian(q, stride), np.maximum(region.room(t), 0.0)
        for boost in (1.0, 1e3, 1e6, 1e9):
            try:
                factor = cholesky(H + np.diag(boost * self.damping), lower=True, check_finite=False)
            except LinAlgError:
                continue
            free = -solve_triangular(factor, gradient, lower=True, check_finite=False)
            A = solve_triangular(factor, self.A.T, lower=True, check_finite=False).T
            if (found := shortest_vector(A, room - A @ free)) is None:
                continue
            move = solve_triangular(factor, free + found[0], lower=True, trans="T", check_finite=False)
            if (self.A @ move <= room + 1e-11 * (1 + np.abs(self.A) @ np.abs(move))).all():
                break
        else:
            return None
        changes, multipliers = self.changes(move), found[1]
        slope = gradient + multipliers @ self.A
        bound = value - multipliers @ room - 1e-14 * value
        if region.is_boxed:  # Convexity alone gives a bound, whatever the slope.
            bound += value_range(slope, region.lower - t, region.upper - t)[0]
        else:
            rounding = 1e-14 * self.total + 1e-10 * multipliers @ np.abs(self.A)
            positive = stride == 1 and (changes - (q * changes).sum(axis=0)).min() > -0.5
            solved = positive and (np.abs(slope + H @ move) <= rounding).all() and self._resolves(H, value)
            bound = bound - move @ H @ move if solved else -np.inf
        return _Step(move, changes, float(-gradient @ move), float(bound))

    def _resolves(self, H: Array, value: float) -> bool:
        """Whether the dual's equations, met to within rounding, have an exact solution nearby.

        Beside a huge value or weight, the other rows' whole gradient can pass for rounding. Curvature rules that out.
        """
        if self.whole and (self.problem.blurred.any() or 1e-12 * self.total > self.budget.tolerance(value)):
            return bool((np.linalg.eigvalsh(H[np.ix_(self.seen, self.seen)]) > 1e-13 * self.total).all())
        return self.whole

    def margins(self, changes: Array) -> Array:
        """By how much a move raises each row's own score over each class's."""
        codes = self.problem.codes
        return changes[codes, np.arange(len(codes))] - changes

    def separates(self, move: Array) -> bool:
        """Whether one can go along ``move`` for ever, with gains on some rows and no loss on any."""
        margins = self.margins(self.changes(move))
        allowed = (self.A @ move <= 1e-12 * np.abs(self.A) @ np.abs(move)).all()
        # Along a blurred column, a real loss on ordinary rows is as small as rounding on the outlier.
        sizes = np.abs(self.basis @ move)
        rounding = 0.0 if (sizes[self.problem.blurred] > 1e-6 * sizes.max()).any() else 1e-12
        return bool(allowed and margins.max() > 0.1 and margins.min() >= -rounding * margins.max())

    def separating_direction(self) -> Array | None:
        """Such a move, if there is one, by a linear program: the greatest sum of margins between 0 and 1."""
        codes, slices = self.problem.codes, self.problem.slices
        own = sparse.hstack([sparse.csr_array(points * (codes == g)[:, None]) for g, points in enumerate(self.points)])
        blocks = []
        for g, points in enumerate(self.points):
            embedded = sparse.csr_array(points) @ sparse.eye_array(self.problem.size, format="csr")[slices[g]]
            blocks.append(sparse.csr_array(own - embedded)[codes != g])
        margins = sparse.vstack(blocks)
        constraints = [LinearConstraint(margins, 0, 1), LinearConstraint(self.A, -np.inf, 0)]
        options = {"time_limit": min(self.budget.remaining, 1e9)}
        result = milp(-margins.sum(axis=0), constraints=constraints, bounds=(-np.inf, np.inf), options=options)
        # The solver takes a margin of −1e-7 for 0.
        return result.x if result.status == 0 and self.separates(result.x) else None


def newton(problem: Problem, budget: Budget, options: Options) -> Solution:
    """Damped Newton steps until the dual proves the value, or the classes are found separable. A node is one step."""
    t = problem.start
    scores = problem.log_densities(t[None])[0][:, 0]
    value, q = softmax_loss(scores, problem.codes, problem.weights)
    budget.record(value, 0.0)
    u, status, settled = np.zeros(problem.size), None, 0
    # Far from the optimum, a sample of the rows gives as good a direction.
    stride = max(1, len(problem.codes) // (100 * problem.size + 1000))
    try:
        model = _Regression(problem, budget)
        step = None
        while budget.stop is None and settled < 8 and (step := model.step(t, value, q, stride)) is not None:
            tolerance = budget.tolerance(value) * min(1.0, problem.weight_unit)
            budget.record(bound=step.bound, nodes=1)
            length = min(1.0, max(1000, np.abs(scores).max()) / max(np.abs(step.changes).max(), 1e-300))
            for _ in range(50):
                trial, probabilities = softmax_loss(scores + length * step.changes, problem.codes, problem.weights)
                if trial <= value - 1e-4 * length * step.gain + 1e-15 * model.total:
                    scores += length * step.changes
                    u += length * step.move
                    t, gained, value, q = problem.start + model.basis @ u, value - trial, trial, probabilities
                    budget.record(value)
                    break
                length /= 2
            else:
                gained = 0.0
            if value - step.bound <= min(tolerance / 100, 1e-9 * model.total):
                break
            if stride > 1:
                stride = 1 if length < 1 or step.gain < 1e-10 * model.total or budget.nodes > 15 else stride
                continue
            converged = min(step.gain, gained) <= min(tolerance / 100, 1e-11 * model.total)
            settled += converged
            if problem.region.is_boxed or budget.bound > 0:  # A maximum is known to exist.
                continue
            if (value <= tolerance / 2 and model.separates(u)) or (converged and model.separates(step.move)):
                status = Status.NO_MAXIMUM
                break
        else:
            undecided = budget.stop is None and not problem.region.is_boxed and budget.bound <= 0
            if undecided and model.separating_direction() is not None:
                status = Status.NO_MAXIMUM
        if status and value > budget.tolerance(value) and step is not None:
            budget.record(bound=_overlap_bound(model, t, scores, q))
    except TimeoutError:
        pass
    point = problem.region.nearest(t)
    return Solution(problem.start if point is None else point, status)


def _overlap_bound(model: _Regression, t: Array, scores: Array, q: Array) -> float:
    """A bound where only some rows can be separated. Leaving terms out of a row's sum of densities lowers the loss."""
    problem = model.problem
    beaten = (q < 1e-7) & (problem.own == 0)
    value, q = softmax_loss(np.where(beaten, -np.inf, scores), problem.codes, problem.weights)
    model.damping = np.maximum(model.damping, 1e-11 * model.total)
    step = model.step(t, value, q)
    return -np.inf if step is None else step.bound
