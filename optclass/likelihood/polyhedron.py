"""The parameters that are allowed: a box, cut by linear constraints."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtrs
from scipy.optimize import LinearConstraint, milp, nnls

from optclass.core.arrays import Array
from optclass.core.errors import SolverError

#: How far a point may lie outside a constraint whose row has length 1.
FEASIBILITY = 1e-9
#: A point that lies outside by no more than this is inside up to rounding, and is not moved.
INSIDE = 1e-12
# The share by which a projected step may be outside, and the share of slack that keeps an equation from being empty.
_STEP_ROUNDING, _HAIR = 1e-11, 1e-13
# A least squares residual this near 0 shows that the inequalities have no solution.
_NO_RESIDUAL = 1e-14


def shortest_vector(A: Array, b: Array) -> tuple[Array, Array] | None:
    """The least ``‖x‖²/2`` with ``A x ≤ b``, and its multipliers; ``None`` if none is found.

    Its dual is a non-negative least squares problem, whose residual gives x.
    """
    lengths = np.maximum(np.linalg.norm(A, axis=1), 1e-300)
    size = np.max(-b / lengths, initial=0.0)
    if size == 0:
        return np.zeros(A.shape[1]), np.zeros(len(b))
    system = -np.vstack([A.T, b / size]) / lengths
    target = np.append(np.zeros(A.shape[1]), 1.0)
    try:
        weights = nnls(system, target, maxiter=30 * len(b))[0]
    except RuntimeError:
        return None
    residual = system @ weights - target
    if residual[-1] > -_NO_RESIDUAL:
        return None
    return -size * residual[:-1] / residual[-1], -size * weights / lengths / residual[-1]


def quadratic_step(factor: Array, gradient: Array, A: Array, room: Array) -> tuple[Array, Array] | None:
    """The least ``gradient·x + ‖factorᵀx‖²/2`` with ``A x ≤ room``, and its multipliers; ``None`` if none is found."""
    free = -dtrtrs(factor, gradient, lower=True)[0]
    if not len(A):
        return dtrtrs(factor, free, lower=True, trans=1)[0], room
    whitened = dtrtrs(factor, A.T, lower=True)[0].T
    multipliers = np.zeros(len(A))
    for _ in range(3):  # A free step that goes far outside comes back with few digits, so it is projected again.
        if (found := shortest_vector(whitened, room - whitened @ free)) is None:
            break
        free, multipliers = free + found[0], multipliers + found[1]
        move = dtrtrs(factor, free, lower=True, trans=1)[0]
        if (A @ move <= room + _STEP_ROUNDING * (1 + np.abs(A) @ np.abs(move))).all():
            return move, multipliers
    return None


@dataclass(frozen=True)
class Polyhedron:
    """The points t with ``lower ≤ t ≤ upper`` and ``low ≤ A t ≤ high``. Any side may be infinite."""

    lower: Array
    upper: Array
    A: Array
    low: Array
    high: Array

    @cached_property
    def is_boxed(self) -> bool:
        """Whether all bounds are finite."""
        return bool(np.isfinite(self.lower).all() and np.isfinite(self.upper).all())

    @property
    def is_limited(self) -> bool:
        """Whether there is any bound or constraint."""
        return bool(len(self.A) or np.isfinite([self.lower, self.upper]).any())

    @property
    def sides(self) -> tuple[Array, Array]:
        """The lower and the upper bounds."""
        return self.lower, self.upper

    def clip(self, t: Array) -> Array:
        """The nearest point of the box, in the shape that t has."""
        return t.ravel().clip(self.lower, self.upper).reshape(t.shape)

    def cuts(self) -> tuple[Array, Array]:
        """The linear constraints as ``A t ≤ b``."""
        b = np.concatenate([self.high, -self.low])
        return np.vstack([self.A, -self.A])[np.isfinite(b)], b[np.isfinite(b)]

    @cached_property
    def inequalities(self) -> tuple[Array, Array]:
        """Constraints and bounds together as ``A t ≤ b``."""
        sides = np.concatenate([self.upper, -self.lower])
        finite = np.flatnonzero(np.isfinite(sides))
        axes = np.zeros((len(finite), len(self.lower)))
        axes[np.arange(len(finite)), finite % max(len(self.lower), 1)] = np.where(finite < len(self.lower), 1.0, -1.0)
        A, b = self.cuts()
        return np.vstack([A, axes]), np.concatenate([b, sides[finite]])

    def room(self, t: Array) -> Array:
        """The slack of each inequality at t, with a hair added so that rounding cannot empty an equation."""
        A, b = self.inequalities
        return b - A @ t + _HAIR * (1 + np.abs(A) @ np.abs(t))

    def violation(self, t: Array) -> float:
        """How far t, a point of the box, lies outside the linear constraints."""
        if not len(self.A):
            return 0.0
        values = self.A @ t
        return float(np.max(np.maximum(self.low - values, values - self.high), initial=0.0))

    def nearest(self, t: Array) -> Array | None:
        """A point of the polyhedron near t, or ``None`` if none is found."""
        t = t.clip(self.lower, self.upper)
        for _ in range(3):
            if self.violation(t) <= INSIDE:
                return t
            if (found := shortest_vector(self.inequalities[0], self.room(t))) is None:
                break
            t = (t + found[0]).clip(self.lower, self.upper)
        return t if self.violation(t) <= FEASIBILITY * max(1.0, 1e-3 * np.abs(t).max(initial=0.0)) else None

    def minimize(self, cost: Array) -> tuple[float, Array | None]:
        """The least ``cost·t`` and a point that has it: infinite, with no point, if empty or unbounded."""
        rows = LinearConstraint(self.A, self.low, self.high)
        for presolve in (True, False):  # Presolve cannot always tell an empty polyhedron from an unbounded one.
            result = milp(cost, constraints=rows, bounds=(self.lower, self.upper), options={"presolve": presolve})
            if result.status in (0, 2, 3):
                return {0: (result.fun, result.x), 2: (np.inf, None), 3: (-np.inf, None)}[result.status]
        raise SolverError(f"HiGHS could not solve a linear program over the constraints: {result.message}")

    def boxed(self) -> "Polyhedron":
        """The same set, with each infinite bound replaced by the one that the constraints imply, if they do."""
        sides = np.array([self.lower, self.upper])
        for side, j in np.argwhere(~np.isfinite(sides)):
            sign = 1.0 - 2 * side
            least = self.minimize(sign * (np.arange(len(self.lower)) == j))[0] if self.A[:, j].any() else -np.inf
            if least == -np.inf:
                break
            sides[side, j] = sign * (least - 1e-6 * (1 + abs(least)))  # The margin covers the solver's tolerance.
        return replace(self, lower=sides[0], upper=sides[1])

    def simplified(self) -> "Polyhedron":
        """The same set, with rows of length 1, rows of one entry as bounds, and no row that the box implies."""
        if not len(self.A):
            return self
        size = np.abs(self.A).max(axis=1, initial=0.0)
        size[size == 0] = 1.0
        size *= np.maximum(np.linalg.norm(self.A / size[:, None], axis=1), 1.0)
        A, low, high = self.A / size[:, None], self.low / size, self.high / size
        lower, upper = self.lower.copy(), self.upper.copy()
        single = np.count_nonzero(A, axis=1) == 1
        for row in np.flatnonzero(single):
            j = A[row].nonzero()[0][0]
            least, most = (low[row], high[row]) if A[row, j] > 0 else (-high[row], -low[row])
            lower[j], upper[j] = max(lower[j], least), min(upper[j], most)
        least, most = value_range(A, lower, upper)
        keep = ~single & ((least < low) | (most > high))
        return Polyhedron(lower, upper, A[keep], low[keep], high[keep])


def value_range(A: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The least and the greatest value of each row of ``A t`` over a box."""
    return (
        (A * np.where(A > 0, lower, np.where(A < 0, upper, 0.0))).sum(axis=-1),
        (A * np.where(A > 0, upper, np.where(A < 0, lower, 0.0))).sum(axis=-1),
    )
