"""On dependent columns many normals score the rows alike. The one of least dual gauge gives the distances."""

import math

import numpy as np
from scipy.sparse import csc_array

from optclass.core import clock
from optclass.core.arrays import Array
from optclass.core.conditioning.hull import Hull
from optclass.core.errors import InvalidInputError
from optclass.core.search.budget import Budget, stop_point
from optclass.core.solvers import solve_cvxpy
from optclass.gauges import Gauge, Lp

_MOST_HIDDEN_DIMENSIONS = 12
# The ellipsoid method starts with this radius, and ends once the dual can fall by only this share.
_FIRST_RADIUS, _SETTLED = 1e6, 1e-12
# A solver's answer is taken if its multipliers prove it to within the least gap that a user can ask for.
_PROVED = 1e-9


def hidden_normals(gauge: Gauge, hull: Hull) -> Array:
    """A basis of the hull's normals that can lower the dual: orthonormal if they are few, and otherwise sparse."""
    normals = hull.normals(hull.dependent if isinstance(gauge, Lp) else hull.others)
    if normals.shape[1] <= _MOST_HIDDEN_DIMENSIONS:
        return np.linalg.qr(normals)[0]
    return normals / np.linalg.norm(normals, axis=0)


def least_dual(gauge: Gauge, u: Array, normals: Array, hull: Hull) -> Array:
    """For each vector ``u``, the ``u + normals @ v`` of least dual. ``normals`` are the :func:`hidden_normals`."""
    k = normals.shape[1]
    if k == 0:
        return u
    flat = u.reshape(-1, u.shape[-1])
    if k <= _MOST_HIDDEN_DIMENSIONS:
        flat = flat - flat @ normals @ normals.T
    size = np.linalg.norm(flat, axis=1, keepdims=True)
    flat = flat / size
    if k > 3:
        solved = _for_lp_norm(gauge, flat, hull) if isinstance(gauge, Lp) else None
        if solved is not None or (solved := _by_cvxpy(gauge, flat, normals)) is not None:
            return (size * solved).reshape(u.shape)
    if k > _MOST_HIDDEN_DIMENSIONS:
        raise InvalidInputError(
            f"{k} columns are constant or combinations of others; a gauge without dual_expression can take "
            f"{_MOST_HIDDEN_DIMENSIONS}. Drop them, or write that method."
        )
    # The ellipsoid method needs no smoothness. The minimum stays in {point + axes @ w : |w| <= 1}.
    point, axes = flat, np.tile(_FIRST_RADIUS * normals, (len(flat), 1, 1))
    best, least = flat.copy(), gauge.dual(flat)
    along, across = k / (k + 1), k / math.sqrt(k * k - 1) if k > 1 else 0.0
    for _ in range(100 * k * (k + 1)):
        if len(flat) > 1:  # A single value may be that of the answer, which is needed after a stop too.
            stop_point()
        value = gauge.dual(point)
        better = value < least
        best[better], least[better] = point[better], value[better]
        slope = np.einsum("mp,mpk->mk", gauge.contact(point), axes)
        fall = np.linalg.norm(slope, axis=1)
        if (fall <= _SETTLED * least).all():
            break
        slope /= np.maximum(fall, 1e-300)[:, None]
        step = np.einsum("mpk,mk->mp", axes, slope)
        point = point - step / (k + 1)
        axes = across * axes + (along - across) * step[:, :, None] * slope[:, None, :]
        axes[fall <= _SETTLED * least] = 0
    return (size * best).reshape(u.shape)


def _for_lp_norm(gauge: Lp, rows: Array, hull: Hull) -> Array | None:
    """Solve with one equation for each dimension of the hull. None unless every answer is shown to be the least."""
    frame, solved = np.linalg.qr(hull.basis)[0].T, []
    for row in rows:
        if len(rows) > 1:
            stop_point()
        length = np.linalg.norm(wanted := frame @ row)
        if (found := (_descend if 1 < gauge.p < math.inf else _program)(gauge, frame, wanted / length)) is None:
            return None
        normal, move = length * found[0], found[1] @ frame
        normal += (row - normal) @ frame.T @ frame
        normal += hull.embedding @ ((row - normal) @ hull.basis)  # Now it scores the rows as before, to rounding.
        # A move inside the hull has the same product with all these normals, which bounds each one's dual from below.
        if not gauge.dual(normal) * Lp(gauge.q).dual(move) <= abs(move @ normal) * (1 + _PROVED):
            return None
        solved.append(normal)
    return np.array(solved)


def _program(gauge: Lp, frame: Array, wanted: Array) -> tuple[Array, Array] | None:
    """For L1 or L∞: the normal of least dual with ``frame @ normal == wanted``, and the equations' multipliers."""
    with clock.paused():
        from scipy.optimize import linprog

    columns = frame.shape[1]
    options = {"presolve": False, "primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    if gauge.p == 1:  # The longest multiple of the wanted vector that entries from -1 to 1 give.
        system, limits = np.column_stack([frame, -wanted]), [(-1, 1)] * columns + [(0, None)]
        found = linprog([0] * columns + [-1], A_eq=system, b_eq=0 * wanted, bounds=limits, options=options)
        return (found.x[:-1] / found.x[-1], found.eqlin.marginals) if found.success else None
    found = linprog(np.ones(2 * columns), A_eq=np.hstack([frame, -frame]), b_eq=wanted, options=options)
    return (found.x[:columns] - found.x[columns:], found.eqlin.marginals) if found.success else None


def _descend(gauge: Lp, frame: Array, wanted: Array) -> tuple[Array, Array]:
    """The same for a smooth norm, by a descent on the normal or on the multipliers: whichever has the higher power."""
    with clock.paused():
        from scipy.optimize import minimize

    own, shortest = Lp(gauge.q), wanted @ frame  # The dual of the first is the gauge itself.

    def of_normal(change: Array) -> tuple[float, Array]:
        slope = gauge.contact(normal := shortest + change - frame @ change @ frame)
        return float(gauge.dual(normal)), slope - frame @ slope @ frame

    def of_multipliers(y: Array) -> tuple[float, Array]:
        size = own.dual(move := y @ frame)
        return float(size**2 / 2 - y @ wanted), size * (frame @ own.contact(move)) - wanted

    function, start = (of_normal, 0 * shortest) if gauge.p < 2 else (of_multipliers, wanted)
    x = minimize(function, start, jac=True, method="L-BFGS-B", options={"ftol": 0, "gtol": 0, "maxfun": 2000}).x
    if gauge.p < 2:
        return (normal := shortest + x - frame @ x @ frame), frame @ gauge.contact(normal)
    return own.dual(x @ frame) * own.contact(x @ frame), x


def _by_cvxpy(gauge: Gauge, rows: Array, normals: Array) -> Array | None:
    """The normal of least dual for each row, or ``None`` if CVXPY cannot state or solve the problem."""
    with clock.paused():
        import cvxpy as cp

    v, row = cp.Variable(normals.shape[1]), cp.Parameter(rows.shape[1])
    if (expression := gauge.dual_expression(row + csc_array(normals) @ v)) is None:
        return None
    problem = cp.Problem(cp.Minimize(expression / float(gauge.dual(rows[0]))))
    solved = []
    for row.value in rows:
        if len(rows) > 1:
            stop_point()
        if not solve_cvxpy(problem, Budget()).has_solution:
            return None
        solved.append(row.value + normals @ v.value)
    return np.array(solved)
