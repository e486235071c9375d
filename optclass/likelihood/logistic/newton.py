"""Logistic regression by Newton's method, with a proof from the dual, or the finding that there is no maximum.

A Newton step Δ under the constraints A t ≤ b has multipliers λ with ``gradient + HΔ + Aᵀλ = 0``. So the probabilities
q′ = q·(1 + Δz − q·Δz), which are those that the step predicts, solve the dual's equations. If they are positive, then a
maximum exists, and ``F − KL(q′‖q) − λ·(b − A t)`` is a lower bound, in which KL(q′‖q) is at most ΔᵀHΔ.

The same holds if H sums over only some rows, and q′ = q on the others. So a large table needs no full Hessian. Nor do
many classes: with c a row's least probability, q′ = q + c·(Δz − mean Δz) gives a Kronecker product in place of H.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dpotrf

from optclass.core.arrays import Array
from optclass.core.certificate import Status
from optclass.core.search.budget import Budget
from optclass.likelihood.logistic.dependence import View, views
from optclass.likelihood.logistic.loss import Point, Regression, class_points
from optclass.likelihood.logistic.quasi_newton import QuasiNewton
from optclass.likelihood.logistic.rescaled_newton import bound_unseparated, refine
from optclass.likelihood.logistic.separation import is_ray, separating_move, separation_note
from optclass.likelihood.polyhedron import quadratic_step
from optclass.likelihood.problem import Problem
from optclass.likelihood.solution import Options, Solution

# What a sum over the rows of well-scaled terms may be off by, for each unit of weight.
_SUM_ROUNDING = 1e-16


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
    return min(max(budget.tolerance(value) * min(1.0, problem.weight_unit) / 100, 1e-16 * total), 1e-9 * total)


class _Newton:
    """Steps on a regression, and what they prove. ``at`` is the best point so far.

    ``flat`` says that the last Hessian hardly curved in some direction, in which a separation may have been missed.
    ``resolved`` says that the columns are far enough from dependent for the dual's equations to prove anything.
    ``ray`` is the last move that was found to separate.
    """

    def __init__(self, problem: Problem, model: Regression, at: Point, resolved: bool) -> None:
        self.problem, self.model, self.budget = problem, model, model.budget
        self.A, self.resolved = problem.region.inequalities[0], resolved
        self.ray: Array | None = None
        self.damping = model.total * np.where(model.seen, 1e-12 if problem.region.is_boxed else 1e-15, 1e-7)
        self.at, self.flat = at, False

    @property
    def t(self) -> Array:
        """The best point in the problem's own coordinates."""
        return self.problem.start + self.at.u

    def step(self, H: Array) -> _Step | None:
        """The step to the least of the quadratic model with this Hessian; ``None`` if it breaks down."""
        room = np.maximum(self.problem.region.room(self.t), 0.0) if len(self.A) else np.empty(0)
        for boost in (1.0, 1e3, 1e6, 1e9):
            damped = H.copy()
            damped.flat[:: len(H) + 1] += boost * self.damping
            factor, failed = dpotrf(damped.T, lower=True, overwrite_a=True)
            if not failed and (found := quadratic_step(factor, self.at.gradient, self.A, room)) is not None:
                self.flat = bool(factor.diagonal().min() ** 2 < 1e-11 * self.model.total)
                return _Step(found[0], float(-self.at.gradient @ found[0]), found[1], room)
        return None

    def bound(self, step: _Step | None, H: Array, rows: Regression) -> float:
        """The lower bound that a step proves, or minus infinity. H is the exact or the least Hessian of ``rows``."""
        if step is None:
            return -np.inf
        region, total, value = self.problem.region, self.model.total, self.at.value
        slope = self.at.gradient + step.multipliers @ self.A
        bound = value - step.multipliers @ step.room - 1e-14 * value
        if region.is_boxed:  # Convexity alone gives a bound, whatever the slope.
            sides = region.lower - self.t, region.upper - self.t
            error = _SUM_ROUNDING * total  # In a wide box, a slope that rounding hides can gain much.
            return float(bound + np.minimum((slope + error) * sides[0], (slope - error) * sides[1]).sum())
        force = H @ step.move
        solved = (np.abs(slope + force) <= 1e-14 * total + 1e-10 * step.multipliers @ np.abs(self.A)).all()
        if not (solved and self.resolved and np.ptp(rows.changes(step.move), axis=0).max() < 0.5):
            return -np.inf
        # Beside a huge value or weight, the other rows' whole gradient can pass for rounding. Curvature rules that out.
        extreme = self.problem.blurred.any() or 1e-12 * total > self.budget.tolerance(value)
        if extreme and not self.model.curves(H, 1e-11 * total):
            return -np.inf
        return float(bound - step.move @ force - self._noise())

    def _noise(self) -> float:
        """How far the rounding of the working columns can move the loss, which matters where large terms cancel."""
        sizes, q, codes = np.abs(self.t), self.at.q, self.model.codes
        if sizes.max() < 1e3:
            return 2e-16 * self.model.total * float(sizes.sum())
        wrong = q[0] if len(q) == 1 else (q * (codes != np.arange(len(q))[:, None])).sum(axis=0)
        shares = 1.5 * wrong * self.model.weights  # The dual's probabilities are at most 1.5 q.
        tables = zip(class_points(self.problem), self.problem.slices, strict=True)
        return 2e-16 * sum(float(shares @ np.abs(points) @ sizes[part]) for points, part in tables)

    def separates(self, move: Array) -> bool:
        """Whether the likelihood rises for ever along ``move``, which is then noted as the ray."""
        found = is_ray(self.problem, self.model, move)
        self.ray = move if found else self.ray
        return found

    def bound_overlap(self) -> None:
        """Record a bound where only some rows can be separated. Leaving out a row's densities lowers the loss."""
        model, budget = self.model, self.budget
        if budget.proved:
            return
        with suppress(TimeoutError):
            base = np.zeros((model.n_classes, len(model.codes))) if model.base is None else model.base
            scores = base + model.changes(self.at.u)
            base = np.where(scores < scores[model.codes, np.arange(len(model.codes))] - 16, base - 1e4, base)
            model = replace(model, base=base - base[0])
            rest = _Newton(self.problem, model, model.evaluate(self.at.u), self.resolved)
            rest.damping = np.maximum(rest.damping, 1e-11 * model.total)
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

    def finish(self) -> Status | None:
        """Take exact steps until the dual proves the value, the classes are found separable, or nothing is gained."""
        budget, settled, last_gain = self.budget, 0, np.inf
        for _ in range(25 if self.problem.blurred.any() else 200):
            if budget.stop or settled == 8:
                break
            H = self.model.hessian(self.at.q)
            if (step := self.step(H)) is None:
                break
            before, bound = self.at.value, self.bound(step, H, self.model)
            self.at, _ = self.model.advance(self.at, step.move)
            budget.record(self.at.value, bound, nodes=1)
            if self.at.value - bound <= (target := _target(self.problem, budget, self.at.value)):
                break
            converged = min(step.gain, before - self.at.value) <= min(target, 1e-11 * self.model.total)
            settled += converged and not 0 < 4 * step.gain < last_gain  # Along a separation, gains shrink more slowly.
            last_gain = step.gain
            if self.problem.region.is_boxed or budget.bound > 0:  # A maximum is known to exist.
                continue
            perfect = self.at.value <= budget.tolerance(self.at.value) * min(1.0, self.problem.weight_unit) / 2
            if (perfect and self.separates(self.at.u)) or (converged and self.separates(step.move)):
                return Status.NO_MAXIMUM
        return None


def _solve(problem: Problem, search: _Newton, close: bool) -> Solution:
    """Take exact steps, unless the value is already proved ``close``; and refine the answer if they stall."""
    budget, boxed = search.budget, problem.region.is_boxed
    status = shown = None if close else search.finish()
    undecided = not (status or boxed) and (budget.proved or not budget.stop) and (budget.bound <= 0 or search.flat)
    if undecided and (search.separates(search.at.u) or search.separates(separating_move(search.model, search.A))):
        status = Status.NO_MAXIMUM
    if status:
        search.bound_overlap()
        stalled = not budget.proved and (problem.blurred.any() or not shown)
    else:
        stalled = not (budget.proved and (budget.bound > 0 or boxed))
    if budget.stop or not stalled:
        return Solution(search.t, status, search.ray)
    refined = refine(problem, search.t, budget)
    if refined.status and not status:
        search.bound_overlap()
    return Solution(refined.point, status or refined.status, search.ray if status else refined.ray)


def _search(view: View, budget: Budget) -> Solution:
    """Cheap steps, then exact ones, in one view's coordinates."""
    problem = view.problem
    budget.record(bound=0.0)
    rough, search = None, None
    try:
        model = Regression.of(problem, budget)
        if problem.region.is_limited or problem.blurred.any():
            search = _Newton(problem, model, model.evaluate(np.zeros(model.size)), view.resolved)
        else:
            rough = QuasiNewton(model)
            budget.record(rough.start().value)
            # Unless an exact step follows, these steps must make the parameters accurate themselves.
            final = rough.by_product or rough.sample is not model
            rough.run(min(_target(problem, budget, rough.at.value), (1e-11 if final else 1e-10) * model.total))
            search = _Newton(problem, model, rough.at, view.resolved)
        budget.record(search.at.value)
        solution = _solve(problem, search, close=rough is not None and search.check(rough))
    except TimeoutError:
        solution = Solution(search.t if search else problem.start + (rough.guess if rough else 0))
    if view.original.region.is_boxed:
        return Solution(solution.point)
    if solution.ray is None:
        return solution
    if not (budget.proved or budget.stop):
        bound_unseparated(problem, solution, budget)
    return replace(solution, note=separation_note(view, solution, budget))


def newton(problem: Problem, budget: Budget, options: Options) -> Solution:
    """Take Newton steps until the dual proves the value or the classes separate. A node is one step."""
    budget.record(bound=0.0)
    found: list[Solution] = []
    with suppress(TimeoutError):
        for view in views(problem, budget):
            found.append(view.solve(_search, budget))
            if budget.proved or budget.stop:
                break
    best = min(found, key=lambda end: problem.objective(end.point)) if len(found) > 1 else found[0] if found else None
    if best is None:
        return Solution(problem.start)
    # A separation holds whichever view showed it.
    return replace(next((end for end in found if end.status), best), point=best.point)
