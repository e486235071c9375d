"""Logistic regression by Newton's method, with a proof from the dual, or the finding that there is no maximum.

A Newton step Δ under the constraints A t ≤ b has multipliers λ with ``gradient + HΔ + Aᵀλ = 0``. So the probabilities
q′ = q·(1 + Δz − q·Δz), which are those that the step predicts, solve the dual's equations. If they are positive, then a
maximum exists, and ``F − KL(q′‖q) − λ·(b − A t)`` is a lower bound, in which KL(q′‖q) is at most ΔᵀHΔ.

The same holds if H sums over only some rows, and q′ = q on the others. So a large table needs no full Hessian. Nor do
many classes: with c a row's least probability, q′ = q + c·(Δz − mean Δz) gives a Kronecker product in place of H.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg.lapack import dpotrf

from optclass.core.arrays import Array
from optclass.core.certificate import Status
from optclass.core.search.budget import Budget
from optclass.likelihood.describe import listed
from optclass.likelihood.logistic.dependence import View, views
from optclass.likelihood.logistic.inference import standard_errors, without_errors
from optclass.likelihood.logistic.loss import LOSS_ROUNDING, Point, Regression, class_points
from optclass.likelihood.logistic.quasi_newton import QuasiNewton
from optclass.likelihood.logistic.rescaled_newton import bound_unseparated, refine
from optclass.likelihood.logistic.separation import (
    RULED_OUT,
    is_ray,
    separating_move,
    separation_doubt,
    separation_note,
)
from optclass.likelihood.polyhedron import quadratic_step
from optclass.likelihood.problem import Problem
from optclass.likelihood.search import LikelihoodSearch

# What a sum over the rows of well-scaled terms may be off by, for each unit of weight.
_SUM_ROUNDING = 1e-16
# A curvature or a gain below this, for each unit of weight, cannot be told from none.
_FLAT = 1e-11
# A step proves a bound only if it moves no row's scores this far apart, which keeps the dual's probabilities positive.
_LONGEST_MOVE = 0.5
# Standard errors have seven right digits if their Hessian was taken this near the optimum. If a new one would take
# more multiplications than the last number, four digits will do.
_NEAR, _FAIRLY_NEAR, _CHEAP = 1e-7, 1e-4, 5e7
# Steps go on to this gap for each unit of weight, whatever was asked, so that the parameters are accurate.
_WIDEST_GAP = 1e-9
# The share by which the multipliers of a least squares problem may be off.
_MULTIPLIER_ROUNDING = 1e-10


@dataclass(frozen=True)
class _Step:
    """A Newton step, what it would gain to first order, and the constraints' multipliers and slacks."""

    move: Array
    gain: float
    multipliers: Array
    room: Array


def _target(problem: Problem, budget: Budget, value: float) -> float:
    """A gap that leaves the parameters accurate too, and that rounding allows."""
    total = float(problem.weights.sum())
    return min(max(problem.tolerance(budget, value) / 100, _SUM_ROUNDING * total), _WIDEST_GAP * total)


class _Newton:
    """Steps on a regression, and what they prove. ``at`` is the best point so far.

    ``flat`` says that the last Hessian hardly curved in some direction, in which a separation may have been missed.
    ``resolved`` says that the columns are far enough from dependent for the dual's equations to prove anything.
    """

    def __init__(self, search: LikelihoodSearch, model: Regression, at: Point, resolved: bool) -> None:
        self.search, self.problem, self.model, self.budget = search, search.problem, model, search.budget
        self.A, self.resolved = self.problem.region.inequalities[0], resolved
        self.damping = model.total * np.where(model.seen, 1e-12 if self.problem.region.is_boxed else 1e-15, 1e-7)
        self.at, self.flat = at, False
        self._curved_at, self._hessian = np.full(model.size, np.inf), np.empty(0)

    @property
    def t(self) -> Array:
        """The best point in the problem's own coordinates."""
        return self.problem.start + self.at.u

    def hessian(self, u: Array, within: float) -> Array:
        """The Hessian at u, or the last one if that was taken ``within`` so small a distance."""
        if np.abs(u - self._curved_at).max() > within:
            at = self.at if np.array_equal(u, self.at.u) else self.model.evaluate(u)
            self._curved_at, self._hessian = u, self.model.hessian(at.q)
        return self._hessian

    def step(self, H: Array) -> _Step | None:
        """The step to the least of the quadratic model with this Hessian; ``None`` if it breaks down."""
        room = np.maximum(self.problem.region.room(self.t), 0.0) if len(self.A) else np.empty(0)
        for boost in (1.0, 1e3, 1e6, 1e9):
            damped = H.copy()
            damped.flat[:: len(H) + 1] += boost * self.damping
            factor, failed = dpotrf(damped.T, lower=True, overwrite_a=True)
            if not failed and (found := quadratic_step(factor, self.at.gradient, self.A, room)) is not None:
                self.flat = bool(factor.diagonal().min() ** 2 < _FLAT * self.model.total)
                return _Step(found[0], float(-self.at.gradient @ found[0]), found[1], room)
        return None

    def bound(self, step: _Step | None, H: Array, rows: Regression) -> float:
        """The lower bound that a step proves, or minus infinity. H is the exact or the least Hessian of ``rows``."""
        if step is None:
            return -np.inf
        region, total, value = self.problem.region, self.model.total, self.at.value
        slope = self.at.gradient + step.multipliers @ self.A
        bound = value - step.multipliers @ step.room - LOSS_ROUNDING * value
        if region.is_boxed:  # Convexity alone gives a bound, whatever the slope.
            sides = region.lower - self.t, region.upper - self.t
            error = _SUM_ROUNDING * total  # In a wide box, a slope that rounding hides can gain much.
            return float(bound + np.minimum((slope + error) * sides[0], (slope - error) * sides[1]).sum())
        force = H @ step.move
        solved = (
            np.abs(slope + force) <= LOSS_ROUNDING * total + _MULTIPLIER_ROUNDING * step.multipliers @ np.abs(self.A)
        ).all()
        if not (solved and self.resolved and np.ptp(rows.changes(step.move), axis=0).max() < _LONGEST_MOVE):
            return -np.inf
        # Beside a huge value or weight, the other rows' whole gradient can pass for rounding. Curvature rules that out.
        extreme = (
            self.problem.blurred.any() or self.model.ridge or 100 * LOSS_ROUNDING * total > self.budget.tolerance(value)
        )
        if extreme and not self.model.curves(H, _FLAT * total):
            return -np.inf
        return float(bound - step.move @ force - self._noise())

    def _noise(self) -> float:
        """How far the rounding of the working columns can move the loss, which matters where large terms cancel."""
        sizes, q, codes = np.abs(self.t), self.at.q, self.model.codes
        if sizes.max() < 1e3:
            return 2 * _SUM_ROUNDING * self.model.total * float(sizes.sum())
        wrong = q[0] if len(q) == 1 else (q * (codes != np.arange(len(q))[:, None])).sum(axis=0)
        shares = 1.5 * wrong * self.model.weights  # The dual's probabilities are at most 1.5 q.
        tables = zip(class_points(self.problem), self.problem.slices, strict=True)
        return 2 * _SUM_ROUNDING * sum(float(shares @ np.abs(points) @ sizes[part]) for points, part in tables)

    def separates(self, move: Array) -> bool:
        """Whether the likelihood rises for ever along ``move``, which is then noted as the ray."""
        if self.model.ridge:  # Only intercepts can then diverge.
            move = move * (self.problem.column_of == len(self.problem.columns))
        if found := is_ray(self.problem, self.model, move):
            self.search.ray = move
        return found

    def bound_overlap(self) -> None:
        """Record a bound where only some rows can be separated. Leaving out a row's densities lowers the loss."""
        model, budget = self.model, self.budget
        if self.search.ray is None or budget.proved or separation_doubt(self.search):
            return
        base = np.zeros((model.n_classes, len(model.codes))) if model.base is None else model.base
        scores = base + model.changes(self.at.u)
        base = np.where(scores < scores[model.codes, np.arange(len(model.codes))] - RULED_OUT, base - 1e4, base)
        model = replace(model, base=base - base[0])
        rest = _Newton(self.search, model, model.evaluate(self.at.u), self.resolved)
        rest.damping = np.maximum(rest.damping, _FLAT * model.total)
        H = model.hessian(rest.at.q)
        budget.record(bound=rest.bound(rest.step(H), H, model))

    def check(self, rough: QuasiNewton) -> bool:
        """Try for a proof without the whole Hessian, and return whether it is close."""
        if rough.by_product:
            H = self.model.least_hessian(self.at.q)
        elif rough.sample is not self.model:
            H = rough.sample.hessian(self.at.q[:, rough.rows])
        else:
            return False
        self.budget.record(bound=(bound := self.bound(self.step(H), H, rough.sample)))
        return self.at.value - bound <= 50 * _target(self.problem, self.budget, self.at.value)

    def finish(self) -> None:
        """Take exact steps until the dual proves the value, the classes are found separable, or nothing is gained."""
        budget, settled, last_gain = self.budget, 0, np.inf
        for _ in range(25 if self.problem.blurred.any() and not self.model.ridge else 200):
            if budget.stop or settled == 8:
                break
            H = self.hessian(self.at.u, 0.0)
            if (step := self.step(H)) is None:
                break
            before, bound = self.at.value, self.bound(step, H, self.model)
            self.at, _ = self.model.advance(self.at, step.move)
            self.search.best = self.t
            budget.record(self.at.value, bound, nodes=1)
            if self.at.value - bound <= (target := _target(self.problem, budget, self.at.value)):
                break
            converged = min(step.gain, before - self.at.value) <= min(target, _FLAT * self.model.total)
            settled += converged and not 0 < 4 * step.gain < last_gain  # Along a separation, gains shrink more slowly.
            last_gain = step.gain
            if self.problem.region.is_boxed or budget.bound > 0:  # A maximum is known to exist.
                continue
            perfect = self.at.value <= self.problem.tolerance(budget, self.at.value) / 2
            if (perfect and self.separates(self.at.u)) or (converged and self.separates(step.move)):
                break


def _approach(search: LikelihoodSearch, resolved: bool) -> _Newton:
    """Take cheap steps where they serve, then exact ones unless the value is proved already. Returns where they end."""
    problem, budget, model = search.problem, search.budget, Regression.of(search.problem)
    rough = None if problem.region.is_limited or problem.blurred.any() else QuasiNewton(model, budget)
    exact = not without_errors(problem)  # Standard errors need the whole Hessian anyway.
    if rough:
        try:
            budget.record(rough.start().value)
            # Unless an exact step follows, these steps must make the parameters accurate themselves.
            final = not exact and (rough.by_product or rough.sample is not model)
            rough.run(min(_target(problem, budget, rough.at.value), (1 if final else 10) * _FLAT * model.total))
        finally:
            search.best = problem.start + rough.guess
    steps = _Newton(search, model, rough.at if rough else model.evaluate(np.zeros(model.size)), resolved)
    budget.record(steps.at.value)
    if exact or not (rough and steps.check(rough)):
        steps.finish()
    return steps


def _solve(search: LikelihoodSearch, view: View) -> None:
    """Take steps, look for a separation that they have not shown, and refine the answer if they have stalled."""
    problem, budget, boxed = search.problem, search.budget, search.problem.region.is_boxed
    steps = _approach(search, view.resolved)
    shown = search.ray is not None
    undecided = not (shown or boxed) and (budget.proved or not budget.stop) and (budget.bound <= 0 or steps.flat)
    if undecided and not steps.separates(steps.at.u):
        steps.separates(separating_move(steps.model, steps.A))
    steps.bound_overlap()
    if separated := search.ray is not None:
        stalled = not budget.proved and (problem.blurred.any() or not shown)
    else:
        stalled = not (budget.proved and (budget.bound > 0 or boxed))
    if stalled and not budget.stop and not problem.penalty.alpha:
        refine(search)
        if not separated:
            steps.bound_overlap()
    if search.ray is None and budget.proved and not without_errors(problem):
        within = _NEAR if len(problem.codes) * problem.size**2 <= _CHEAP else _FAIRLY_NEAR
        H = steps.hessian(search.best - problem.start, within)
        search.errors = standard_errors(view, search.best, H, steps.model.seen)


def _solve_view(view: View, search: LikelihoodSearch) -> None:
    """Solve one view's problem, and say what separates in the user's own columns."""
    with search.budget.stoppable(by_nodes=False):
        _solve(search, view)
    if search.ray is not None and not view.original.region.is_boxed:
        if doubt := "" if search.budget.proved else separation_doubt(search):
            search.note = doubt
            return
        if not (search.budget.proved or search.budget.stop):
            bound_unseparated(search)
        search.status, search.note = Status.NO_MAXIMUM, separation_note(view, search)


def _open_gap_note(problem: Problem, t: Array) -> str:
    """Says which columns' rounding keeps a gap open at t: those with huge values, or with huge terms that cancel."""
    columns = np.union1d(problem.column_of[problem.blurred], np.flatnonzero(problem.model(t).cancelling))
    if not len(columns):
        return "Rounding keeps the gap open: it is too fine for floats, with these columns and weights."
    names = listed([repr(problem.columns[j]) for j in columns])
    return (
        f"Rounding keeps the gap open: the values or the terms of {names} span too many digits for floats. "
        "Replace any code for missing values, tiny values by their logarithms, and near repeats by their differences."
    )


def newton(search: LikelihoodSearch) -> None:
    """Take Newton steps until the dual proves the value or the classes separate. A node is one step."""
    with search.budget.stoppable(by_nodes=False):
        for view in views(search.problem):
            view.solve(partial(_solve_view, view), search)
            if search.budget.proved or search.budget.stop:
                break
        else:
            if search.status or not search.note:  # The note of a separation does not explain a gap.
                search.note = f"{search.note} {_open_gap_note(search.problem, search.best)}".strip()
