r"""Gauges: distances whose unit ball is any compact convex set with 0 inside.

The distance from ``x`` to ``z`` is :math:`\gamma(z - x)`, the factor by which the ball must grow to hold ``z - x``.
Distances to a hyperplane need only the dual gauge :math:`\gamma^\circ(u) = \max \{u^\top z : z \in \text{ball}\}`.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from optclass.core.arrays import Array
from optclass.core.errors import InvalidInputError, as_invalid_input, check_number

__all__ = ["Ellipsoidal", "Gauge", "Lp", "Polyhedral"]

# The step of a finite difference, near the root of a float's precision; and what a check of a gauge lets pass.
_STEP, _ROUNDING = 1e-7, 1e-9
# A computed inverse is symmetric to about half of the digits.
_ASYMMETRY = 1e-8


class Gauge(ABC):
    """A distance. To add one, subclass this and write :meth:`dual`; the other members are optional.

    Examples
    --------
    A ball that reaches twice as far towards positive values as towards negative ones:

    >>> class Lopsided(Gauge):
    ...     def dual(self, u):
    ...         return np.maximum(2 * u, -u).sum(axis=-1)
    >>> Lopsided().dual(np.array([[1.0, 1.0], [-1.0, -1.0]]))
    array([4., 2.])
    """

    @abstractmethod
    def dual(self, u: Array) -> Array:
        """The largest ``u @ z`` over the unit ball, for each vector along the last axis of ``u``."""

    @property
    def is_norm(self) -> bool:
        """Whether the ball is symmetric about 0. Saying so makes proofs faster, and allows the ``tail`` objective."""
        return False

    def contact(self, u: Array) -> Array:
        """A point of the ball at which :meth:`dual` is reached: its gradient. By default, by finite differences."""
        steps = _STEP * np.abs(u).max(axis=-1)[..., None, None] * np.eye(u.shape[-1])
        rise = self.dual(u[..., None, :] + steps) - self.dual(u[..., None, :] - steps)
        return rise / (2 * steps[..., 0, :1])

    def dual_expression(self, u: Any) -> Any:
        """:meth:`dual` of a CVXPY vector as a convex expression, or ``None`` if there is none."""
        return None

    def check(self, columns: int) -> None:
        """Raise :class:`~optclass.InvalidInputError` unless this is a gauge on so many columns.

        By default the properties of a dual gauge are tried on a sample of directions.
        """
        name = type(self).__name__
        u = np.vstack([np.eye(columns), np.random.default_rng(0).normal(size=(200, columns))])
        u = np.vstack([u, -u])
        values = np.asarray(self.dual(u))
        if values.shape != u.shape[:1] or not np.isfinite(values).all():
            raise InvalidInputError(f"{name}.dual must give one finite number for each vector along the last axis.")
        lowest = u[np.argsort(values)[:8]]
        for step in 0.5 * 0.9 ** np.arange(60):  # Walk downhill, in case the directions that miss the ball are few.
            check_positive(self, self.dual(lowest))
            slope = self.contact(lowest)
            lowest = lowest - step * slope / np.linalg.norm(slope, axis=1, keepdims=True)
            lowest /= np.linalg.norm(lowest, axis=1, keepdims=True)
        if not np.allclose(self.dual(3 * u), 3 * values, rtol=_ROUNDING, atol=0):
            raise InvalidInputError(f"{name}.dual is not homogeneous: dual(3 * u) must be 3 * dual(u).")
        if (self.dual(u[1:] + u[:-1]) > (1 + _ROUNDING) * (values[1:] + values[:-1])).any():
            raise InvalidInputError(f"{name}.dual is not convex: dual(u + v) must not exceed dual(u) + dual(v).")
        if self.is_norm and not np.allclose(self.dual(-u), values, rtol=_ROUNDING, atol=0):
            raise InvalidInputError(f"{name} says is_norm, but dual(-u) differs from dual(u).")


def check_positive(gauge: Gauge, dual_values: Array) -> None:
    """Refuse a gauge whose dual is not positive in some direction."""
    if not (dual_values > 0).all():
        raise _off_centre(gauge)


def _off_centre(gauge: Gauge) -> InvalidInputError:
    """The error for a ball that does not hold 0."""
    return InvalidInputError(
        f"The ball of this {type(gauge).__name__} gauge does not hold 0 strictly inside, so some moves would cost "
        "infinitely much. Shift or enlarge the ball."
    )


def _numbers(name: str, values: Any, ndim: int) -> Array:
    """``values`` as a finite array with ``ndim`` axes."""
    with as_invalid_input():
        array = np.array(values, dtype=np.float64)
    if array.ndim != ndim or array.size == 0 or not np.isfinite(array).all():
        raise InvalidInputError(f"{name} must be a {ndim}-dimensional array of finite numbers; got {values!r}.")
    return array


def _check_columns(gauge: Gauge, own: int, columns: int) -> None:
    if own != columns:
        raise InvalidInputError(f"The {type(gauge).__name__} gauge has {own} dimensions, the data {columns} columns.")


@dataclass(frozen=True)
class Lp(Gauge):
    r"""The norm :math:`(\sum_j |z_j|^p)^{1/p}`, for ``p`` from 1 to infinity.

    Examples
    --------
    >>> float(Lp(1).dual(np.array([3.0, -4.0])))
    4.0
    """

    p: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", check_number("p of the Lp gauge", self.p, 1.0))

    @property
    def q(self) -> float:
        """The exponent of the dual norm."""
        return math.inf if self.p == 1 else 1.0 if self.p == math.inf else self.p / (self.p - 1)

    @property
    def is_norm(self) -> bool:
        return True

    def dual(self, u: Array) -> Array:
        if self.p == 2:
            return np.sqrt(np.vecdot(u, u))
        if self.q in (1, math.inf):
            return np.linalg.norm(u, self.q, axis=-1)
        largest = np.abs(u).max(axis=-1, initial=np.finfo(float).tiny)  # A high power would overflow.
        return largest * np.linalg.norm(u / largest[..., None], self.q, axis=-1)

    def contact(self, u: Array) -> Array:
        if self.q == math.inf:
            return np.sign(u) * (np.arange(u.shape[-1]) == np.abs(u).argmax(axis=-1)[..., None])
        return np.sign(u) * (np.abs(u) / self.dual(u)[..., None]) ** (self.q - 1)

    def dual_expression(self, u: Any) -> Any:
        import cvxpy as cp

        q: Any = self.q  # CVXPY takes any exponent, though its annotation says int.
        return cp.norm(u, q) if q in (1, 2, math.inf) else cp.pnorm(u, q, approx=False)

    def check(self, columns: int) -> None:
        """Any number of columns will do."""


@dataclass(frozen=True, eq=False)
class Polyhedral(Gauge):
    """The gauge whose ball is the convex hull of ``vertices``, one to a row.

    Examples
    --------
    >>> float(Polyhedral([[3, 0], [0, 1], [-1, -1]]).dual(np.array([1.0, 2.0])))
    3.0
    """

    vertices: Array

    def __post_init__(self) -> None:
        from scipy.optimize import linprog

        vertices = _numbers("vertices", self.vertices, 2)
        object.__setattr__(self, "vertices", vertices)
        scaled = vertices / np.abs(vertices).max(axis=0, initial=np.finfo(float).tiny)
        count, columns = scaled.shape
        # 0 is strictly inside exactly if the vertices span the space and a strictly positive combination of them is 0.
        mix = linprog(np.zeros(count), A_eq=scaled.T, b_eq=np.zeros(columns), bounds=(1, None))
        if np.linalg.matrix_rank(scaled) < columns or not mix.success:
            raise _off_centre(self)

    @property
    def is_norm(self) -> bool:
        return set(map(tuple, self.vertices.tolist())) == set(map(tuple, (-self.vertices).tolist()))

    def dual(self, u: Array) -> Array:
        return (u @ self.vertices.T).max(axis=-1)

    def contact(self, u: Array) -> Array:
        return self.vertices[(u @ self.vertices.T).argmax(axis=-1)]

    def dual_expression(self, u: Any) -> Any:
        import cvxpy as cp

        return cp.max(self.vertices @ u)

    def check(self, columns: int) -> None:
        _check_columns(self, self.vertices.shape[1], columns)


@dataclass(frozen=True, eq=False)
class Ellipsoidal(Gauge):
    r"""The gauge whose ball is :math:`(z - c)^\top M (z - c) \le 1`, for ``matrix`` M and ``center`` c (0 if None).

    Examples
    --------
    >>> Ellipsoidal(np.eye(2), center=[0.5, 0]).dual(np.array([[1.0, 0.0], [-1.0, 0.0]]))
    array([1.5, 0.5])
    """

    matrix: Array
    center: Any = None

    def __post_init__(self) -> None:
        matrix = _numbers("matrix", self.matrix, 2)
        center = np.zeros(len(matrix)) if self.center is None else _numbers("center", self.center, 1)
        if matrix.shape != center.shape * 2:
            raise InvalidInputError(f"matrix has shape {matrix.shape}; it must be square, and as long as the center.")
        size = np.sqrt(np.abs(np.diag(matrix)))
        if (np.abs(matrix - matrix.T) > _ASYMMETRY * np.outer(size, size)).any():
            raise InvalidInputError("matrix is not symmetric; give a symmetric, positive definite one.")
        object.__setattr__(self, "matrix", (matrix + matrix.T) / 2)
        object.__setattr__(self, "center", center)
        try:
            reach = np.linalg.norm(self.factor @ center)
        except np.linalg.LinAlgError:
            raise InvalidInputError("matrix is not positive definite, so its ball is no ellipsoid.") from None
        if reach >= 1:
            raise _off_centre(self)

    @property
    def factor(self) -> Array:
        """The upper triangular F with ``F.T @ F == matrix``."""
        return np.linalg.cholesky(self.matrix).T

    @property
    def is_norm(self) -> bool:
        return not self.center.any()

    def dual(self, u: Array) -> Array:
        return u @ self.center + np.linalg.norm(u @ np.linalg.inv(self.factor), axis=-1)

    def contact(self, u: Array) -> Array:
        axes = np.linalg.inv(self.factor)
        return self.center + Lp(2).contact(u @ axes) @ axes.T

    def dual_expression(self, u: Any) -> Any:
        return self.center @ u + Lp(2).dual_expression(np.linalg.inv(self.factor).T @ u)

    def check(self, columns: int) -> None:
        _check_columns(self, len(self.matrix), columns)
