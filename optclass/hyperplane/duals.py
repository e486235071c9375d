"""Dual gauges inside the hull of the rows, in the three forms that the solvers tell apart.

Inside the hull, the dual of a normal is the least dual of all normals that score the rows alike.
"""

import itertools
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from optclass.core import clock
from optclass.core.budget import Budget
from optclass.core.errors import InvalidInputError
from optclass.core.solvers import solve_cvxpy
from optclass.core.validation import Array
from optclass.gauges import Ellipsoidal, Gauge, Lp, Polyhedral, check_positive
from optclass.hyperplane.hull import Hull

_FROM_DATA = ("standardized", "mahalanobis")
_MOST_VERTICES = 5000
_MOST_HIDDEN_DIMENSIONS = 12


@dataclass(frozen=True)
class Power:
    """``shift @ u`` plus the dual of ``norm`` at ``matrix @ u``, for a square matrix: Lp norms and ellipsoids."""

    norm: Lp
    matrix: Array
    shift: Array

    def value(self, u: Array) -> Array:
        return self.norm.dual(u @ self.matrix.T) + u @ self.shift

    def gradient(self, u: Array) -> Array:
        return self.norm.contact(self.matrix @ u) @ self.matrix + self.shift

    def expression(self, u: Any) -> Any:
        return self.norm.dual_expression(self.matrix @ u) + self.shift @ u

    def after(self, change: Array) -> "Power":
        """The function ``u -> self.value(change @ u)``."""
        return Power(self.norm, self.matrix @ change, self.shift @ change)


@dataclass(frozen=True)
class Vertices:
    """The largest entry of ``matrix @ u``: polyhedral gauges."""

    matrix: Array

    def value(self, u: Array) -> Array:
        return (u @ self.matrix.T).max(axis=-1)

    def gradient(self, u: Array) -> Array:
        return self.matrix[(self.matrix @ u).argmax()]

    def expression(self, u: Any) -> Any:
        return (self.matrix @ u).max()

    def after(self, change: Array) -> "Vertices":
        return Vertices(self.matrix @ change)


@dataclass(frozen=True)
class Opaque:
    """The least ``gauge.dual(matrix @ u + normals @ v)`` over ``v``: any other gauge, known by its values."""

    gauge: Gauge
    matrix: Array
    normals: Array

    def value(self, u: Array) -> Array:
        values = self.gauge.dual(least_dual(self.gauge, u @ self.matrix.T, self.normals))
        check_positive(self.gauge, values)
        return values

    def gradient(self, u: Array) -> Array:
        if self.normals.size == 0:
            return self.gauge.contact(self.matrix @ u) @ self.matrix
        steps = 1e-4 * np.abs(u).max() * np.eye(len(u))
        above, below = self.value(np.stack([u + steps, u - steps]))
        return (above - below) / (2 * steps[0, 0])

    def expression(self, u: Any) -> Any:
        """Right only where it is bounded from above, since ``v`` becomes a variable of the problem."""
        import cvxpy as cp

        hidden = self.normals @ cp.Variable(self.normals.shape[1]) if self.normals.size else 0
        size = np.abs(self.matrix).max()
        expression = self.gauge.dual_expression(self.matrix / size @ u + hidden)
        return None if expression is None else size * expression

    def after(self, change: Array) -> "Opaque":
        return Opaque(self.gauge, self.matrix @ change, self.normals)


Dual = Power | Vertices | Opaque


def parse_gauge(gauge: Any, columns: int) -> Gauge | str:
    """A checked gauge, or the name of one that depends on the data."""
    if isinstance(gauge, Gauge):
        gauge.check(columns)
        return gauge
    if isinstance(gauge, str):
        if gauge.lower() in _FROM_DATA:
            return gauge.lower()
        if exponent := re.fullmatch(r"l(inf|\d+\.?\d*)", gauge.lower()):
            return Lp(float(exponent[1]))
    raise InvalidInputError(
        f"Unknown gauge {gauge!r}; choose 'standardized', 'mahalanobis', 'l1', 'l2', 'linf' or another 'l<p>' "
        "such as 'l1.5', or give a Gauge."
    )


def is_norm(gauge: Gauge | str) -> bool:
    """Whether the distance is the same in both directions."""
    return isinstance(gauge, str) or gauge.is_norm


def _ellipsoid(gauge: Gauge | str, hull: Hull) -> tuple[Array, Array] | None:
    """``(F, c)`` if the ball is ``|F (z - c)| <= 1``."""
    origin = np.zeros(len(hull.mean))
    if isinstance(gauge, str):
        return np.diag(1 / np.where(hull.deviation > 0, hull.deviation, 1.0)), origin
    if isinstance(gauge, Ellipsoidal):
        return gauge.factor, gauge.center
    return (np.eye(len(origin)), origin) if gauge == Lp(2) else None


def restrict(gauge: Gauge | str, hull: Hull) -> Dual:
    """The dual of ``gauge`` inside ``hull``, as a function of normals in the hull's coordinates."""
    columns, rank = hull.basis.shape
    if gauge == "mahalanobis":
        return Power(Lp(2), hull.root, np.zeros(rank))
    if (ellipsoid := _ellipsoid(gauge, hull)) is not None:
        factor, center = ellipsoid
        image, middle = factor @ hull.basis, factor @ center
        # Rows that hold a column's pivot go first, so that a diagonal matrix comes out exactly as it went in.
        first = np.argsort(~np.isin(np.arange(columns), hull.kept), kind="stable")
        frame, triangle = np.linalg.qr(image[first])
        inside = middle[first] @ frame
        axes = np.linalg.inv(triangle)
        return Power(Lp(2), math.sqrt(1 - middle @ middle + inside @ inside) * axes.T, axes @ inside)
    assert isinstance(gauge, Gauge)
    if isinstance(gauge, Lp) and len(hull.dependent) == 0 and gauge.p > 1:
        return Power(gauge, hull.embedding[hull.kept], np.zeros(rank))
    vertices = _vertices(gauge, columns)
    if vertices is not None and (section := _section(vertices, hull)) is not None:
        return Vertices(section)
    # An Lp norm is least with nothing on a constant column, so those need no search.
    return Opaque(gauge, hull.embedding, _hidden(gauge, hull))


def _hidden(gauge: Gauge, hull: Hull) -> Array:
    """An orthonormal basis of the hull's normals that can lower the dual."""
    normals = hull.normals
    if isinstance(gauge, Lp):
        normals = normals[:, normals[hull.kept].any(axis=0)]
    return np.linalg.qr(normals)[0]


def lift(gauge: Gauge | str, hull: Hull, u: Array) -> Array:
    """The normal on the columns of ``X`` that scores the rows as ``u`` does, and has the least dual."""
    normal = hull.embedding @ u
    if len(hull.kept) == len(normal):
        return normal
    if (ellipsoid := _ellipsoid(gauge, hull)) is not None and is_norm(gauge):
        axes, normals = np.linalg.inv(ellipsoid[0]).T, hull.normals
        spanning = axes @ normals
        lengths = np.linalg.norm(spanning, axis=0)
        return normal - normals / lengths @ np.linalg.lstsq(spanning / lengths, axes @ normal)[0]
    assert isinstance(gauge, Gauge)
    return least_dual(gauge, normal, _hidden(gauge, hull))


def _vertices(gauge: Gauge, columns: int) -> Array | None:
    if isinstance(gauge, Polyhedral):
        return gauge.vertices
    if gauge == Lp(1):
        return np.vstack([np.eye(columns), -np.eye(columns)])
    if gauge == Lp(math.inf) and 2**columns <= _MOST_VERTICES:
        return np.array(list(itertools.product([-1.0, 1.0], repeat=columns)))
    return None


def _section(vertices: Array, hull: Hull) -> Array | None:
    """Points whose convex hull is the part of a polytope that lies in the hull, or ``None`` if they are too many."""
    from scipy.spatial import ConvexHull, QhullError

    for normal in hull.normals.T:
        height = vertices @ normal
        height[np.abs(height) <= 1e-12 * (np.abs(vertices) @ np.abs(normal))] = 0
        up, down = height > 0, height < 0
        if up.sum() * down.sum() > 50 * _MOST_VERTICES:
            return None
        # Each vertex of the section lies on a segment between two vertices on opposite sides.
        over, under = height[up][:, None, None], height[down][None, :, None]
        crossings = (over * vertices[down] - under * vertices[up][:, None]) / (over - under)
        vertices = np.unique(np.vstack([vertices[height == 0], crossings.reshape(-1, len(normal))]), axis=0)
    points = vertices @ hull.embedding
    points = points[points.any(axis=1)]
    if len(points) > 200 and 2 <= points.shape[1] <= 6:
        try:
            points = points[ConvexHull(points / np.abs(points).max(axis=0)).vertices]
        except QhullError:
            return None
    return points if len(points) <= _MOST_VERTICES or hull.normals.size == 0 else None


def least_dual(gauge: Gauge, u: Array, normals: Array) -> Array:
    """For each vector ``u``, the ``u + normals @ v`` of least dual. The columns of ``normals`` are orthonormal."""
    k = normals.shape[1]
    if k == 0:
        return u
    flat = u.reshape(-1, u.shape[-1])
    flat = flat - flat @ normals @ normals.T
    size = np.linalg.norm(flat, axis=1, keepdims=True)
    flat = flat / size
    if k > 3 and (solved := _least_dual_by_cvxpy(gauge, flat, normals)) is not None:
        return (size * solved).reshape(u.shape)
    if k > _MOST_HIDDEN_DIMENSIONS:
        raise InvalidInputError(
            f"{k} columns are constant or combinations of others; a gauge without dual_expression can take "
            f"{_MOST_HIDDEN_DIMENSIONS}. Drop them, or write that method."
        )
    # The ellipsoid method needs no smoothness. The minimum stays in {point + axes @ w : |w| <= 1}.
    point, axes = flat, np.tile(1e6 * normals, (len(flat), 1, 1))
    best, least = flat.copy(), gauge.dual(flat)
    along, across = k / (k + 1), k / math.sqrt(k * k - 1) if k > 1 else 0.0
    for _ in range(100 * k * (k + 1)):
        value = gauge.dual(point)
        better = value < least
        best[better], least[better] = point[better], value[better]
        slope = np.einsum("mp,mpk->mk", gauge.contact(point), axes)
        fall = np.linalg.norm(slope, axis=1)
        if (fall <= 1e-12 * least).all():
            break
        slope /= np.maximum(fall, 1e-300)[:, None]
        step = np.einsum("mpk,mk->mp", axes, slope)
        point = point - step / (k + 1)
        axes = across * axes + (along - across) * step[:, :, None] * slope[:, None, :]
        axes[fall <= 1e-12 * least] = 0
    return (size * best).reshape(u.shape)


def _least_dual_by_cvxpy(gauge: Gauge, rows: Array, normals: Array) -> Array | None:
    with clock.paused():
        import cvxpy as cp

    v, row = cp.Variable(normals.shape[1]), cp.Parameter(rows.shape[1])
    if (expression := gauge.dual_expression(row + normals @ v)) is None:
        return None
    problem = cp.Problem(cp.Minimize(expression / float(gauge.dual(rows[0]))))
    solved = []
    for row.value in rows:
        if not solve_cvxpy(problem, Budget()).has_solution:
            return None
        solved.append(row.value + normals @ v.value)
    return np.array(solved)
