"""One class's ``log f`` on the training rows, as a function of that class's free working parameters.

Each method takes a batch ``T`` of parameter vectors, one in each row, and returns one row of results for each.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist

from optclass.core.arrays import Array
from optclass.core.errors import InvalidInputError
from optclass.likelihood.families import Family, LocationFamily, NoisyLogistic, ProfileFamily
from optclass.likelihood.polyhedron import value_range

#: Takes weights w, and returns the gradient of ``Σ w_i log f_i``.
Gradient = Callable[[Array], Array]

# A row this many deviations out turns from one class to the other within a sliver of the coefficient's range.
_FAR_OUT = 1e3
# The steps of difference quotients, as shares of the box: for local search, and for slopes that a bound pays for.
_GRADIENT_STEP, _TANGENT_STEP = 1e-6, 1e-3
# A user's family may seem to break convexity by this share through its own rounding.
_CONVEX_ROUNDING = 1e-8


def corner_signs(size: int) -> Array:
    """The corners of ``[−1, 1]^size``. Bit j of a corner's number gives the sign on axis j."""
    return 2.0 * (np.arange(1 << size)[:, None] >> np.arange(size) & 1) - 1


@dataclass(frozen=True)
class ProfileTerm:
    """A built-in family.

    Attributes
    ----------
    points
        The working columns that belong to free parameters.
    rest
        What the fixed parameters add to each row's argument.
    prior
        The log prior, or ``None`` if it is free; then it is the last parameter.
    """

    family: ProfileFamily
    n_columns: int
    points: Array
    rest: Array
    prior: float | None

    @property
    def size(self) -> int:
        """The number of free parameters."""
        return self.points.shape[1] + (self.prior is None)

    @property
    def has_steps(self) -> bool:
        """Whether a huge value makes some row's ``log f`` all but a step function of a coefficient."""
        return isinstance(self.family, NoisyLogistic) and bool(np.abs(self.points).max(initial=0.0) > _FAR_OUT)

    def on(self, rows: slice) -> Self:
        """The same term on these rows alone."""
        return type(self)(self.family, self.n_columns, self.points[rows], self.rest[rows], self.prior)

    def _argument(self, T: Array) -> tuple[Array, Any]:
        """The profile's argument for each point and row, and the log prior."""
        axes = T[:, : self.points.shape[1]]
        radial = isinstance(self.family, LocationFamily) and axes.size
        u = cdist(axes, self.points, "sqeuclidean") if radial else axes @ self.points.T
        u += self.rest
        return u, T[:, -1:] if self.prior is None else self.prior

    def _pull_back(self, T: Array, slopes: Array, weights: Array) -> Array:
        gradient = slopes @ self.points
        if isinstance(self.family, LocationFamily):
            gradient = 2 * (T[:, : gradient.shape[1]] * slopes.sum(axis=1, keepdims=True) - gradient)
        return np.column_stack([gradient, weights.sum(axis=1)]) if self.prior is None else gradient

    def log_density(self, T: Array) -> tuple[Array, Gradient]:
        """``log f`` of each row, and its gradient."""
        u, prior = self._argument(T)
        values = self.family.profile(u, self.n_columns) + prior
        return values, lambda w: self._pull_back(T, w * self.family.slope(u, self.n_columns), w)

    def weighted_parts(self, T: Array, own: Array, weights: Array) -> Array:
        """``Σ own·log f + Σ weights·β``."""
        u, prior = self._argument(T)
        values = self.family.profile(u, self.n_columns) + prior
        return values @ own + self.family.beta_profile(u, self.n_columns) @ weights

    def tangent(self, T: Array, own: Array, weights: Array, step: Array) -> tuple[Array, Array, Array]:
        """``Σ weights·β`` at T, the slope there of the convex ``Σ own·log f + Σ weights·β``, and that slope's error."""
        u, _ = self._argument(T)
        slopes = own * self.family.slope(u, self.n_columns) + weights * self.family.beta_slope(u, self.n_columns)
        return self.family.beta_profile(u, self.n_columns) @ weights, self._pull_back(T, slopes, own), np.zeros_like(T)

    def span(self, lower: Array, upper: Array) -> Array:
        """The least and the greatest ``log f`` of each row on a box. The profile is monotone."""
        low, high = lower[: self.points.shape[1]], upper[: self.points.shape[1]]
        if isinstance(self.family, LocationFamily):
            moves = np.maximum(self.points - low, high - self.points), self.points - self.points.clip(low, high)
            u = np.square(moves).sum(axis=2)
        else:
            u = np.array(value_range(self.points, low, high))
        prior = np.array([lower[-1:], upper[-1:]]) if self.prior is None else self.prior
        return self.family.profile(u + self.rest, self.n_columns) + prior

    def expression(self, t: list[Any], row: int, ops: Any) -> Any:
        """``log f`` of one row, for an algebraic solver."""
        x, u = self.points[row].tolist(), float(self.rest[row])
        for value, variable in zip(x, t, strict=False):
            u = u + ((variable - value) ** 2 if isinstance(self.family, LocationFamily) else value * variable)
        profile = self.family.profile(u, self.n_columns, ops) if x else float(self.family.profile(u, self.n_columns))
        return profile + (t[-1] if self.prior is None else self.prior)


@dataclass(frozen=True)
class CustomTerm:
    """A family that is known only by the values of its α and β.

    Attributes
    ----------
    origin, steps
        The family's own parameters are ``origin + t @ steps``.
    lower, upper
        The box of t, outside which the family is never called.
    """

    family: Family
    X: Array
    origin: Array
    steps: Array
    lower: Array
    upper: Array

    @property
    def size(self) -> int:
        """The number of free parameters."""
        return len(self.steps)

    def on(self, rows: slice) -> Self:
        """The same term on these rows alone."""
        return replace(self, X=self.X[rows])

    def parts(self, T: Array) -> Array:
        """α and β, in an array of shape (batch, 2, rows)."""
        thetas = self.origin + T.clip(self.lower, self.upper) @ self.steps
        return np.array([self.family.parts(theta, self.X) for theta in thetas]).reshape(len(T), 2, len(self.X))

    @cached_property
    def _own_entries(self) -> tuple[Any, Array]:
        """The family's parameter that each entry of t stands for, and what a unit step adds to it."""
        entries = (self.steps != 0).argmax(axis=1)
        return entries, self.steps[np.arange(self.size), entries]

    @cached_property
    def grain(self) -> Array:
        """The least step in t that is sure to change the family's parameters."""
        entries, units = self._own_entries
        return 4 * np.spacing(np.abs(self.origin[entries] / units) + np.maximum(-self.lower, self.upper))

    def _rounded(self, T: Array) -> Array:
        """The points at which :meth:`parts` really calls the family. Parameters far from 0 have few digits to spare."""
        entries, units = self._own_entries
        origin = self.origin[entries]
        return ((origin + T.clip(self.lower, self.upper) * units) - origin) / units

    def _slopes(self, t: Array, at_t: Array, step: Array) -> tuple[Array, Array]:
        """Intervals, as middles and radii, that hold every subgradient of α and β at t.

        Along an axis, a convex function's slope lies between its backward and forward difference quotients.
        """
        step = np.maximum(step, self.grain)
        ahead, behind = t + np.diag(step), t - np.diag(step)
        lengths = np.diff(self._rounded(np.array([t - step, t, t + step])), axis=0).clip(1e-300)[:, :, None, None]
        forward, backward = (self.parts(ahead) - at_t) / lengths[1], (at_t - self.parts(behind)) / lengths[0]
        rounding = np.spacing(np.abs(at_t)) / step[:, None, None]
        return (forward + backward) / 2, np.abs(forward - backward) / 2 + rounding

    def log_density(self, T: Array) -> tuple[Array, Gradient]:
        """``log f`` of each row, and an estimate of its gradient."""

        def gradient(weights: Array) -> Array:
            result = np.empty_like(T)
            for b, t in enumerate(T):
                step = np.diag(_GRADIENT_STEP * np.minimum(self.upper - self.lower, 1 + np.abs(t)))
                ahead, behind = np.minimum(t + step, self.upper), np.maximum(t - step, self.lower)
                change = (self.parts(ahead) - self.parts(behind)) @ weights[b]
                result[b] = (change[:, 0] - change[:, 1]) / (ahead - behind).diagonal()
            return result

        parts = self.parts(T)
        return parts[:, 0] - parts[:, 1], gradient

    def weighted_parts(self, T: Array, own: Array, weights: Array) -> Array:
        """``Σ own·log f + Σ weights·β``."""
        parts = self.parts(T)
        return parts[:, 0] @ own + parts[:, 1] @ (weights - own)

    def tangent(self, T: Array, own: Array, weights: Array, step: Array) -> tuple[Array, Array, Array]:
        """As :meth:`ProfileTerm.tangent`, from difference quotients. T is at least ``step`` inside the box."""
        values, slopes, errors = np.empty(len(T)), np.empty_like(T), np.empty_like(T)
        for b, (t, at_t) in enumerate(zip(T, self.parts(T), strict=True)):
            middle, radius = self._slopes(t, at_t, step)
            shares = np.array([own[b], weights - own[b]])
            values[b] = at_t[1] @ weights
            slopes[b], errors[b] = np.tensordot(middle, shares), np.tensordot(radius, shares)
        return values, slopes, errors

    def corners(self, lower: Array, upper: Array, own: Array) -> Array:
        """Estimates of ``log f`` at the corners of a box, then a last row with their mean error.

        Rows of this class (``own``) get α minus a tangent of β, which is convex and above ``log f``. The others get a
        tangent of α minus β, which is concave and below it. So interpolation between the corners errs on the safe side.
        """
        center, half = (lower + upper) / 2, (upper - lower) / 2
        moves = corner_signs(self.size) * half
        points = np.vstack([center + moves, center])
        values, moves = self.parts(points), self._rounded(points[:-1]) - self._rounded(center)
        at_corners, at_center = values[:-1], values[-1]
        middle, radius = self._slopes(center, at_center, _TANGENT_STEP * half)
        tangents = at_center + np.tensordot(moves, middle, 1) - np.tensordot(np.abs(moves).max(axis=0), radius, 1)
        self._require_above(at_corners, tangents, center)
        result = np.where(own, at_corners[:, 0] - tangents[:, 1], tangents[:, 0] - at_corners[:, 1])
        return np.vstack([result, (at_corners - tangents).mean(axis=0).sum(axis=0)])

    def check_convexity(self, samples: int = 48) -> None:
        """Refuse a family whose α or β rises above a chord, on long and short segments through the box."""
        random = np.random.default_rng(0)
        stride = 1 + self.X.size // 20_000  # On a large table, each segment is tried on other rows.
        for sample in range(samples):
            some = self.on(slice(sample % min(stride, len(self.X)), None, stride))
            start, end = random.uniform(self.lower, self.upper, (2, self.size))
            # Twice a rounded step, so that the middle is not moved by rounding.
            start, middle = self._rounded(np.array([start, start + (end - start) * 4.0 ** -(sample % 4) / 2]))
            end = 2 * middle - start
            first, middle, last = some.parts(np.array([start, (start + end) / 2, end]))
            some._require_above(((first + last) / 2)[None], middle[None], (start + end) / 2)

    def _require_above(self, high: Array, low: Array, t: Array) -> None:
        failed = high < low - _CONVEX_ROUNDING * (1 + np.abs(high) + np.abs(low))
        if failed.any():
            _, part, row = np.argwhere(failed)[0]
            raise InvalidInputError(
                f"{type(self.family).__name__}.{('alpha', 'beta')[part]} is not convex in theta near "
                f"{(self.origin + t @ self.steps).tolist()}, for the row {self.X[row].tolist()}. No proof is possible: "
                "add the same convex function to alpha and beta until both are convex."
            )

    def expression(self, t: list[Any], row: int, ops: Any) -> Any:
        """``log f`` of one row, for an algebraic solver."""
        theta = [
            sum((step * variable for step, variable in zip(steps, t, strict=True) if step), origin)
            for origin, steps in zip(self.origin.tolist(), self.steps.T.tolist(), strict=True)
        ]
        return self.family.expression(theta, self.X[row].tolist(), ops)


Term = ProfileTerm | CustomTerm
