"""The parameters in the user's units, their bounds and constraints, and the way to well-scaled working coordinates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import LinearConstraint
from scipy.sparse import issparse

from optclass.core.arrays import Array, Indices
from optclass.core.conditioning.rounding import exact_dot
from optclass.core.conditioning.shift import spread_rows
from optclass.core.errors import InvalidInputError
from optclass.likelihood.describe import listed
from optclass.likelihood.families import DEFAULT_LIMIT, Family, LinearFamily, LocationFamily, Logistic, is_built_in
from optclass.likelihood.polyhedron import Polyhedron, value_range

# With more parameters than this, bounds on an intercept are not worth turning into constraints by centering.
_MOST_CENTERED = 200
# The default constraints have a dense row for each linear class.
_MOST_DEFAULT_ENTRIES = 10_000_000
# A mean or a bound this many scales away would cost the working values three digits.
_FAR = 1e3


def all_logistic(families: list[Family]) -> bool:
    """Whether the model is plain logistic regression, which is convex."""
    return all(type(family) is Logistic for family in families)


def parameter_counts(families: list[Family], n_columns: int) -> list[int]:
    """The length of each family's ``theta``."""
    names = [f"x{j}" for j in range(n_columns)]
    known = {key: len(family.parameter_names(names)) for key, family in {id(f): f for f in families}.items()}
    return [known[id(family)] for family in families]


def linear_classes(families: list[Family]) -> Any:
    """Marks the classes whose parameters are coefficients and an intercept."""
    return np.array([isinstance(family, LinearFamily) for family in families])


def moved(families: list[Family], theta: Array, origin: Array) -> Array:
    """The parameters that give the rows less ``origin`` the densities that ``theta`` gives the rows themselves.

    Centers and intercepts change, each with a single rounding. Only built-in families have an origin other than 0.
    """
    theta, far, p = theta.copy(), np.flatnonzero(origin), len(origin)
    for family, own in zip(families, theta, strict=True) if len(far) else ():
        if isinstance(family, LinearFamily):
            own[p] = exact_dot(own[np.append(far, p)], np.append(origin[far], 1.0))
        else:
            own[:p] -= origin
    return theta


def bounds_by_name(bounds: Mapping[Any, Any], columns: list[str]) -> tuple[Array, Array]:
    """The lower and upper bounds of a linear class, from a ``(lower, upper)`` for some columns by name or position."""
    sides = np.full((2, len(columns) + 1), [[-np.inf], [np.inf]])
    places = {"intercept": len(columns)} | {key: j for j, name in enumerate(columns) for key in (j, name)}
    for name, pair in bounds.items():
        if name not in places:
            raise InvalidInputError(f"bounds names {name!r}, which is no column; the columns are {listed(columns)}.")
        try:
            low, high = (
                float(end if side is None else side) for side, end in zip(pair, (-np.inf, np.inf), strict=True)
            )
        except (TypeError, ValueError):
            low = high = np.nan
        if not low <= high:
            raise InvalidInputError(
                f"The bounds of {name!r} are {pair!r}; give (lower, upper), with None for no limit."
            )
        sides[:, places[name]] = low, high
    return sides[0], sides[1]


def _given_bounds(bounds: Any, shape: tuple[int, int]) -> tuple[Array, Array]:
    try:
        lower, upper = (
            np.broadcast_to(np.asarray(default if side is None else side, dtype=np.float64), shape).copy()
            for side, default in zip(bounds, (-np.inf, np.inf), strict=True)
        )
    except (TypeError, ValueError) as error:
        raise InvalidInputError(
            f"bounds is {bounds!r}; give (lower, upper), each a number or an array that broadcasts to theta_, "
            f"whose shape is {shape}."
        ) from error
    if np.isnan(lower).any() or np.isnan(upper).any():
        raise InvalidInputError("bounds hold NaN; use -inf or inf for a side without a bound.")
    return lower, upper


def _given_constraints(constraints: Any, shape: tuple[int, int]) -> list[tuple[Array, Array, Array]]:
    rows = []
    for item in [] if constraints is None else constraints if isinstance(constraints, list | tuple) else [constraints]:
        if not isinstance(item, LinearConstraint):
            raise InvalidInputError(f"constraints holds {item!r}; give a scipy.optimize.LinearConstraint, or a list.")
        A = np.asarray(item.A.toarray() if issparse(item.A) else item.A, dtype=np.float64)
        if A.shape[1] != shape[0] * shape[1]:
            raise InvalidInputError(
                f"A constraint has {A.shape[1]} columns; give one for each of the {shape[0] * shape[1]} entries of "
                f"theta_.ravel(): {shape[0]} classes of {shape[1]} parameters."
            )
        if not np.isfinite(A).all() or np.isnan(item.lb).any() or np.isnan(item.ub).any():
            raise InvalidInputError("A constraint holds NaN or an infinite coefficient; give finite coefficients.")
        rows.append((A, item.lb, item.ub))
    return rows


def least_free(families: list[Family], X: Array, bounds: Any, constraints: Any) -> list[int]:
    """How many free parameters each class has at the least, found without a pass over the rows."""
    counts = np.array(parameter_counts(families, X.shape[1]))
    if bounds is not None:
        lower, upper = _given_bounds(bounds, (len(families), counts.max()))
        free = ((lower < upper) & (np.arange(counts.max()) < counts[:, None])).sum(axis=1)
    else:  # Default bounds fix the parameter of a constant column, and a user's own may fix any.
        constant = 0 if all_logistic(families) else (X[spread_rows(len(X), 64)] == X[0]).all(axis=0).sum()
        free = (counts - constant) * [
            is_built_in(f) or type(f).default_bounds is Family.default_bounds for f in families
        ]
    if all(family.reference for family in families):
        free[0] = 0
    elif counts[0] > X.shape[1]:
        free[0] -= 1
    if rows := sum(len(A) for A, _, _ in _given_constraints(constraints, (len(families), counts.max()))):
        free -= rows
    return free.clip(0).tolist()


def allowed_parameters(
    families: list[Family], X: Array, origin: Array, weights: Array, mean: Array, bounds: Any, constraints: Any
) -> tuple[Polyhedron, Polyhedron]:
    """What the user asked for, the defaults, and the parameters held at 0. ``X`` is the table less ``origin``.

    The first polyhedron is that of ``theta_.ravel()``. The second is for the :func:`moved` parameters, except that an
    intercept's bounds stay those of the user's intercept. The defaults are rounded in the first alone.
    """
    p = X.shape[1]
    counts = parameter_counts(families, p)
    shape = len(families), max(counts)
    lower, upper = _given_bounds((None, None) if bounds is None else bounds, shape)
    rows = [(np.empty((0, lower.size)), np.empty(0), np.empty(0)), *_given_constraints(constraints, shape)]
    given, reference = sum(len(A) for A, _, _ in rows), all(family.reference for family in families)
    if bounds is None and not all_logistic(families):
        if sum(isinstance(family, LinearFamily) for family in families) * lower.size > _MOST_DEFAULT_ENTRIES:
            raise InvalidInputError(
                f"With {shape[0]:,} classes of {shape[1]:,} parameters, the intercepts' default constraints would "
                f"have over {_MOST_DEFAULT_ENTRIES:,} entries. Give bounds=(lower, upper)."
            )
        defaults: dict[int, Any] = {}
        for g, family in enumerate(families):
            if id(family) not in defaults:
                defaults[id(family)] = family.default_bounds(X, weights)
            box = defaults[id(family)]
            if box is None or any(np.shape(side) not in ((), (counts[g],)) for side in box):
                raise InvalidInputError(
                    f"{type(family).__name__} has no default bounds for its {counts[g]} parameters; "
                    "give bounds=(lower, upper), or override its default_bounds."
                )
            lower[g, : counts[g]], upper[g, : counts[g]] = box
            if isinstance(family, LinearFamily) and not (reference and g == 0):
                score = np.zeros(shape)
                score[g, : p + 1] = *mean, 1.0
                rows.append((score.reshape(1, -1), np.array([-DEFAULT_LIMIT]), np.array([DEFAULT_LIMIT])))
    held = np.arange(shape[1]) >= np.array(counts)[:, None]
    if reference:
        held[0] = True
    elif all(type(f) is Logistic or (isinstance(f, LocationFamily) and f.prior) for f in families):
        held[0, p] = True  # A constant added to every class changes no probability.
    lower[held] = upper[held] = 0.0
    A, low, high = (np.concatenate(side) for side in zip(*rows, strict=True))
    for name, least, most in (("bound", lower, upper), ("constraint", low, high)):
        if (empty := (least > most) | (least == np.inf) | (most == -np.inf)).any():
            where = np.argwhere(empty)[0].tolist()
            raise InvalidInputError(
                f"The polyhedron of parameters is empty: {name} {where} runs from {least[*where]} to {most[*where]}. "
                "Give the lower side first."
            )
    mixed = Polyhedron(lower.ravel(), upper.ravel(), A, low, high)
    return _both_frames(mixed, families, origin, given, bounds is not None) if origin.any() else (mixed, mixed)


def _both_frames(
    mixed: Polyhedron, families: list[Family], origin: Array, given_rows: int, given_bounds: bool
) -> tuple[Polyhedron, Polyhedron]:
    """The two polyhedra of :func:`allowed_parameters`, from one whose defaults alone are counted from ``origin``."""
    p, linear = len(origin), linear_classes(families)
    centers, slopes = np.zeros((2, len(families), len(mixed.lower) // len(families)))
    centers[~linear, :p] = slopes[linear, :p] = origin
    A, step = mixed.A.reshape(len(mixed.A), *slopes.shape), centers.ravel()
    turn = (A[:, :, p : p + 1] * slopes if linear.any() else 0 * A).reshape(mixed.A.shape)
    given = (np.arange(len(A)) < given_rows)[:, None]
    low, high = mixed.low.copy(), mixed.high.copy()
    for side in (low, high):
        for i in np.flatnonzero(np.isfinite(side[:given_rows])):
            side[i] = exact_dot(np.append(mixed.A[i], side[i]), np.append(-step, 1.0))
    out, back = (0.0, step) if given_bounds else (step, 0.0)
    return (
        Polyhedron(mixed.lower + out, mixed.upper + out, mixed.A + turn * ~given, mixed.low, mixed.high),
        Polyhedron(mixed.lower - back, mixed.upper - back, mixed.A - turn * given, low, high),
    )


@dataclass(frozen=True)
class Chart:
    """Working coordinates: ``θ = offset + unit·t``, after which each intercept loses ``center·θ``.

    Location families thereby see columns in units of their scale, and linear families see standardized columns.
    Here θ stands for the :func:`moved` parameters, and ``origin`` holds what they were moved by in each linear class.
    All four arrays have the shape of ``theta_``; a center's entry at the intercept, position ``n_columns``, is 0.
    """

    unit: Array
    offset: Array
    center: Array
    origin: Array
    n_columns: int

    @classmethod
    def of(
        cls,
        families: list[Family],
        allowed: Polyhedron,
        X: Array,
        origin: Array,
        mean: Array,
        deviation: Array,
        blurred: Any,
    ) -> "Chart":
        """Choose the coordinates for columns that have this mean and deviation once ``origin`` is subtracted.

        A mean that outliers have carried far away is not subtracted, since that would erase the other rows' digits.
        """
        p = len(mean)
        lower, upper = (side.reshape(len(families), -1) for side in (allowed.lower, allowed.upper))
        unit, (offset, center, origins) = np.ones(lower.shape), np.zeros((3, *lower.shape))
        for g, family in enumerate(families):
            if isinstance(family, LinearFamily):
                # A power of 2 keeps every digit of the huge values, which may have to cancel.
                unit[g, :p] = np.where(blurred, np.ldexp(1.0, -np.frexp(deviation)[1]), 1 / deviation)
                origins[g, :p], center[g, :p] = origin, -origin
                unbounded = lower[g, p] == -np.inf and upper[g, p] == np.inf
                if unbounded or (lower[g, p] < upper[g, p] and lower.size <= _MOST_CENTERED):
                    center[g, :p] = np.where(unbounded | (np.abs(mean + origin) > 0.1 * deviation), mean, -origin)
                    wide = np.maximum(-lower[g, :p], upper[g, :p]) > _FAR / deviation
                    center[g, :p] = np.where(blurred & wide, 0.0, center[g, :p])
            elif isinstance(family, LocationFamily) and is_built_in(family):
                unit[g, :p] = family.scale
                offset[g, :p] = mean
                for j in np.flatnonzero(deviation > _FAR * unit[g, :p]):
                    typical = 0.0 if blurred[j] else np.median(X[:, j])
                    offset[g, j] = typical if abs(mean[j] - typical) > _FAR * unit[g, j] else mean[j]
            else:
                wide = np.isfinite(lower[g]) & np.isfinite(upper[g]) & (lower[g] < upper[g])
                unit[g, wide] = (upper[g, wide] - lower[g, wide]) / 4
                offset[g, wide] = (upper[g, wide] + lower[g, wide]) / 2
        return cls(unit, offset, center, origins, p)

    def theta(self, t: Array) -> Array:
        """The moved parameters from all the working ones."""
        theta = self.offset + self.unit * t.reshape(self.unit.shape)
        if self.center.any():
            theta[:, self.n_columns] -= (self.center * theta).sum(axis=1)
        return theta

    def steps(self, entries: Indices) -> Array:
        """What a unit step in each of these working parameters adds to the moved parameters."""
        linear = replace(self, offset=np.zeros_like(self.offset))
        moves = [linear.theta(1.0 * (np.arange(self.unit.size) == entry)) for entry in entries]
        return np.reshape(moves, (len(entries), *self.unit.shape))

    def working(self, theta: Array) -> Array:
        """The inverse of :meth:`theta`."""
        theta = theta.copy()
        if self.center.any():
            theta[:, self.n_columns] += (self.center * theta).sum(axis=1)
        return ((theta - self.offset) / self.unit).ravel()

    def region(self, allowed: Polyhedron) -> Polyhedron:
        """The same polyhedron in working coordinates. Bounds on a shifted intercept become a constraint."""
        shape, p = self.unit.shape, self.n_columns
        lower, upper = allowed.lower.reshape(shape).copy(), allowed.upper.reshape(shape).copy()
        A, low, high = allowed.A.reshape(-1, *shape), allowed.low, allowed.high
        levers = self.center + self.origin
        for g in np.flatnonzero(levers.any(axis=1)):
            if np.isfinite([lower[g, p], upper[g, p]]).any():
                row = np.zeros((1, *shape))
                row[0, g, : p + 1] = *-self.origin[g, :p], 1.0
                A, low, high = np.vstack([A, row]), np.append(low, lower[g, p]), np.append(high, upper[g, p])
                least, most = value_range(levers[g], lower[g], upper[g])
                lower[g, p], upper[g, p] = lower[g, p] + least, upper[g, p] + most
        if self.center.any():
            A = A - A[:, :, p : p + 1] * self.center
        shift = (A * self.offset).sum(axis=(1, 2))
        lower, upper = (((side - self.offset) / self.unit).ravel() for side in (lower, upper))
        return Polyhedron(lower, upper, (A * self.unit).reshape(len(A), self.unit.size), low - shift, high - shift)
