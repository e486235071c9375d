"""The problem that every solver takes: the least negative log-likelihood over a polyhedron."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from optclass.core.arrays import Array, Indices, row_slices
from optclass.core.conditioning.shift import column_origins, shift_columns, spread_rows
from optclass.core.conditioning.spread import blurred_columns, clustered_columns, column_moments, ordinary_summary
from optclass.core.errors import InvalidInputError
from optclass.core.search.budget import Budget, stop_point
from optclass.likelihood.families import DEFAULT_LIMIT, Family, LocationFamily, ProfileFamily, is_built_in
from optclass.likelihood.logistic.penalty import Penalty
from optclass.likelihood.polyhedron import FEASIBILITY, Polyhedron
from optclass.likelihood.scoring import Model, softmax_loss
from optclass.likelihood.space import (
    Chart,
    all_logistic,
    allowed_parameters,
    least_free,
    linear_classes,
    moved,
    parameter_counts,
)
from optclass.likelihood.terms import CustomTerm, ProfileTerm, Term

# Below this size of weights and of working values, no product in a bound overflows.
_LARGEST = 1e30
# A term of a score up to this size is rounded by 1e-11, which no gap notices. Larger ones are added with more digits.
_LARGE_TERM = 1e5
# A parameter this close to a bound, in working units, lies on it: local searches come no closer.
_ON_BOUND = 1e-7
# A shift costs a copy of the table. It is saved if the columns lie below this size and within so many spreads of 0,
# as years do: they then lose three digits at most.
_SMALL_ORIGIN, _FEW_SPREADS = 1e6, 1e3
_EMPTY = (
    "The polyhedron of parameters is empty: nothing satisfies all the constraints and the bounds. Default "
    "bounds apply unless you give your own, and a reference class or prior is held at 0."
)
# Bounds that differ by no more than this share are one value, rounded twice.
_FIXED = 1e-14


@dataclass(frozen=True)
class Problem:
    """A likelihood over the free working parameters t, which list each class's in turn.

    Attributes
    ----------
    families, terms
        Each class's family, and its ``log f`` as a function of its part of t.
    X, origin, columns
        The distinct rows less ``origin``, which is subtracted exactly, and the names of the columns.
    codes, weights, repeats
        The class and the total weight of each distinct row, and how many of the user's rows it stands for.
    region, start
        The allowed t, and one of them: as near as can be to the class means, or to zero coefficients.
    allowed, shifted_allowed
        The allowed ``theta_.ravel()``, and the same counted from the origin: see :func:`allowed_parameters`.
    chart, free, held
        The way from working values to parameters, which entries are free, and the working values of the others.
    weight_unit
        The largest weight that the user gave to a row.
    default_bounds
        Whether there are bounds that were derived from the data.
    blurred
        Which entries of t belong to a column whose largest values dwarf the differences between others.
    penalty
        What logistic regression adds to its loss. The values here include the ridge, but not the price of columns.
    """

    families: list[Family]
    terms: list[Term]
    X: Array
    origin: Array
    columns: list[str]
    codes: Indices
    weights: Array
    repeats: Indices
    region: Polyhedron
    start: Array
    allowed: Polyhedron
    shifted_allowed: Polyhedron
    chart: Chart
    free: Any
    held: Array
    weight_unit: float
    default_bounds: bool
    blurred: Any
    penalty: Penalty

    @cached_property
    def derived(self) -> dict[str, Any]:
        """Where a method keeps what it has derived from this problem, for its next search in the same process."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "derived"}

    @property
    def size(self) -> int:
        """The number of free parameters."""
        return len(self.start)

    @property
    def convex(self) -> bool:
        """Whether this is plain logistic regression."""
        return all_logistic(self.families)

    @cached_property
    def has_custom_family(self) -> bool:
        """Whether a class with free parameters is known only by the values of its α and β."""
        return any(isinstance(term, CustomTerm) and term.size for term in self.terms)

    @cached_property
    def slices(self) -> list[slice]:
        """Each class's part of t."""
        ends = np.cumsum([term.size for term in self.terms]).tolist()
        return [slice(end - term.size, end) for term, end in zip(self.terms, ends, strict=True)]

    @cached_property
    def own(self) -> Array:
        """Each row's weight under its own class and 0 under the others, in shape (classes, rows)."""
        return (self.codes == np.arange(len(self.terms))[:, None]) * self.weights

    @cached_property
    def shift(self) -> Array:
        """For each entry of t, what centering took from its working column."""
        return (self.chart.center * self.chart.unit).ravel()[self.free]

    @cached_property
    def prices(self) -> Array:
        """What the criterion charges for using each column, and last for the intercepts."""
        return self.penalty.price * self.movable.sum(axis=0)

    @property
    def movable(self) -> Any:
        """Marks the entries of ``theta_`` that their bounds do not fix."""
        return (self.allowed.lower < self.allowed.upper).reshape(self.chart.unit.shape)

    @property
    def column_of(self) -> Indices:
        """The column of ``theta_`` that each entry of t stands for."""
        return np.flatnonzero(self.free) % self.chart.unit.shape[1]

    @cached_property
    def ridge(self) -> tuple[Any, Array]:
        """A sparse R and a vector r, with which the ridge penalty is ``‖R t + r‖²/2``."""
        matrix = self.penalty.ridge_matrix(self.chart.unit)
        return matrix[:, self.free], matrix @ self.held

    def restricted(self, columns: tuple[int, ...]) -> "Problem | None":
        """Logistic regression with the other columns' coefficients at 0; ``None`` if the constraints forbid that."""
        shape = self.chart.unit.shape
        kept = np.tile(np.isin(np.arange(shape[1]), [*columns, shape[1] - 1]), shape[0])
        allowed, shifted = (
            replace(whole, lower=np.where(kept, whole.lower, 0.0), upper=np.where(kept, whole.upper, 0.0))
            for whole in (self.allowed, self.shifted_allowed)
        )
        try:
            region, free, held = _free_region(self.chart.region(shifted))
            start = _start(region, np.zeros(free.sum()))
        except InvalidInputError:
            return None
        terms = _terms(self.families, self.X, self.chart, free.reshape(shape), held.reshape(shape), region)
        blurred = np.isin(np.flatnonzero(free) % shape[1], self.column_of[self.blurred])
        space = {"region": region, "free": free, "held": held, "allowed": allowed, "shifted_allowed": shifted}
        return replace(self, terms=terms, start=start, blurred=blurred, **space)

    def _with_held(self, t: Array) -> Array:
        """The working values of all the parameters, in the shape of ``theta_``."""
        full = self.held.copy()
        full[self.free] = t
        return full.reshape(self.chart.unit.shape)

    @cached_property
    def _intercepts(self) -> Any:
        """Marks the entries of ``theta_`` that are intercepts."""
        return linear_classes(self.families)[:, None] & (np.arange(self.chart.unit.shape[1]) == len(self.origin))

    def model(self, t: Array) -> Model:
        """The model at t, whose parameters keep their bounds to the last digit."""
        chart, p, shape = self.chart, len(self.origin), self.chart.unit.shape
        near = chart.theta(self._with_held(t))
        near = np.where(self._intercepts, near, self.shifted_allowed.clip(near))
        wanted = moved(self.families, near, -self.origin)
        theta = self.allowed.clip(wanted)
        rest = np.where(theta == wanted, near - moved(self.families, wanted, self.origin), 0.0)
        # An intercept that rounding took past its bound would move every score. A far column's coefficient makes up.
        levers = (chart.center + chart.origin) * self.free.reshape(shape)
        for g in np.flatnonzero(((theta != wanted) & self._intercepts).any(axis=1)):
            j = np.abs(levers[g] * chart.unit[g]).argmax()
            if abs(levers[g, j] * chart.unit[g, j]) > 1:
                theta[g, j] += (wanted[g, p] - theta[g, p]) / levers[g, j]
        terms = np.abs(theta) * (np.abs(chart.center) + 1 / chart.unit)
        cancelling = (terms[self._intercepts.any(axis=1), :p] > _LARGE_TERM).any(axis=0)
        return Model(self.families, self.allowed.clip(theta), rest, self.origin, cancelling)

    def theta(self, t: Array) -> Array:
        """The parameters in the user's units."""
        return self.model(t).theta

    def working(self, theta: Array) -> Array:
        """The inverse of :meth:`theta`."""
        return self.chart.working(moved(self.families, theta, self.origin))[self.free]

    def objective(self, t: Array) -> float:
        """The objective of the :meth:`model` at t. Unlike :meth:`value`, it comes from the table itself."""
        model = self.model(t)
        return model.loss(self.X, self.codes, self.weights) + self.penalty.ridge(model.theta)

    def on_bound(self, t: Array) -> Any:
        """Which entries of ``theta_`` could move, and lie on a bound at t."""
        full, lower, upper = self._with_held(t), self.shifted_allowed.lower, self.shifted_allowed.upper
        theta = np.where(self._intercepts, self.theta(t), self.chart.theta(full)).ravel()
        found = np.minimum(theta - lower, upper - theta) <= _ON_BOUND * self.chart.unit.ravel()
        # An intercept without bounds of its own may have them on the score of the mean row.
        found |= self.default_bounds & np.isinf(upper) & (np.abs(full.ravel()) >= DEFAULT_LIMIT - _ON_BOUND)
        return (found & (lower < upper)).reshape(full.shape)

    def log_densities(self, T: Array) -> tuple[Array, list[Any]]:
        """``log f`` in shape (classes, batch, rows) for a batch of points, and each class's gradient function."""
        scores, gradients = np.empty((len(self.terms), len(T), len(self.codes))), []
        for g, (term, part) in enumerate(zip(self.terms, self.slices, strict=True)):
            scores[g], gradient = term.log_density(T[:, part])
            gradients.append(gradient)
        return scores, gradients

    def pieces(self) -> Iterator["Problem"]:
        """The problem on runs of rows, each quick to evaluate. The objective is the sum of theirs."""
        # The gradient of a user's family takes two calls for each parameter.
        work = sum(
            1 + (term.size * term.X.shape[1] // 50 if isinstance(term, CustomTerm) else 0) for term in self.terms
        )
        if len(self.codes) * work <= 1 << 18:
            yield self
            return
        for rows in row_slices(len(self.codes), work // 4, least=50 if self.has_custom_family else 500):
            terms = [term.on(rows) for term in self.terms]
            yield replace(self, terms=terms, codes=self.codes[rows], weights=self.weights[rows])

    def values(self, T: Array) -> Array:
        """The objective at each of a batch of points."""
        losses = (softmax_loss(some.log_densities(T)[0], some.codes, some.weights)[0] for some in self.pieces())
        ridge = np.square(T @ self.ridge[0].T + self.ridge[1]).sum(axis=1) / 2 if self.penalty.alpha else 0.0
        return sum(losses, np.zeros(len(T))) + ridge

    def value(self, t: Array) -> float:
        """The objective at t."""
        return float(self.values(t[None])[0])

    def value_and_gradient(self, t: Array) -> tuple[float, Array]:
        """The objective at t and its gradient."""
        total, gradient = 0.0, np.zeros(self.size)
        if self.penalty.alpha:
            scaled = self.ridge[0] @ t + self.ridge[1]
            total, gradient = scaled @ scaled / 2, scaled @ self.ridge[0]
        for some in self.pieces():
            scores, pulls = some.log_densities(t[None])
            value, probabilities = softmax_loss(scores, some.codes, some.weights)
            total += value[0]
            for pull, part, w in zip(pulls, self.slices, probabilities * some.weights - some.own[:, None], strict=True):
                stop_point()
                gradient[part] += pull(w)[0]
        return float(total), gradient

    def tolerance(self, budget: Budget, value: float) -> float:
        """The gap to close at this value. It shrinks with tiny weights, beside which the usual gap says nothing."""
        return budget.tolerance(value) * min(1.0, self.weight_unit)

    def require_box(self, reason: str) -> None:
        """Refuse a polyhedron that is unbounded."""
        if not self.region.is_boxed:
            j = np.flatnonzero(~np.isfinite(self.region.upper - self.region.lower))[0]
            g, k = np.unravel_index(np.flatnonzero(self.free)[j], self.chart.unit.shape)
            raise InvalidInputError(
                f"The polyhedron of parameters is unbounded: nothing limits theta_[{g}, {k}] from both sides, and "
                f"{reason}. Give finite bounds=(lower, upper), or constraints that enclose every parameter."
            )


def _distinct_rows(X: Array, codes: Indices, weights: Array) -> tuple[Array, Indices, Array, Indices]:
    """Sort the rows by class and by a projection, and merge neighbours that are equal. Their numbers come last."""
    key = np.einsum("ij,j->i", X, np.sin(np.arange(1.0, X.shape[1] + 1)) / X.shape[1])
    order = np.argsort(key)
    order = order[np.argsort(codes[order].astype(np.min_scalar_type(codes.max())), kind="stable")]
    key, codes = key[order], codes[order]
    new = np.append(True, (key[1:] != key[:-1]) | (codes[1:] != codes[:-1]))
    tied = np.flatnonzero(~new)
    new[tied] = (X[order[tied]] != X[order[tied - 1]]).any(axis=1)
    starts = np.flatnonzero(new)
    repeats = np.diff(starts, append=len(X))
    return X.take(order[starts], axis=0), codes[starts], np.add.reduceat(weights[order], starts), repeats


def _may_repeat(X: Array, codes: Indices, weights: Array) -> bool:
    """False only for a table so long that sorting it takes time, and in a random sample of which no row repeats."""
    if len(X) < 100_000:
        return True
    rows = np.random.default_rng(0).choice(len(X), 5 * math.isqrt(len(X)), replace=False)
    return len(_distinct_rows(X[rows], codes[rows], weights[rows])[0]) < len(rows)


def _free_region(region: Polyhedron) -> tuple[Polyhedron, Any, Array]:
    """The polyhedron over the parameters that can move, which those are, and the values of the others."""
    region = region.simplified()
    free = ~(region.upper <= region.lower + _FIXED * np.abs(np.nan_to_num(region.lower, neginf=0.0)))
    held = np.where(free, 0.0, region.lower)
    shift = region.A @ held
    moving = Polyhedron(
        region.lower[free], region.upper[free], region.A[:, free], region.low - shift, region.high - shift
    )
    if (region.lower - region.upper > FEASIBILITY * (1 + np.abs(held))).any():
        raise InvalidInputError(_EMPTY)
    if not len(moving.A):
        return moving, free, held
    constant = ~moving.A.any(axis=1)
    if (np.maximum(moving.low, -moving.high)[constant] > FEASIBILITY).any():
        raise InvalidInputError(_EMPTY)
    rows = ~constant
    moving = replace(moving, A=moving.A[rows], low=moving.low[rows], high=moving.high[rows]).simplified()
    if (moving.lower < moving.upper).all():
        return moving, free, held
    moving, still_free, held[free] = _free_region(moving)  # A constraint has fixed another parameter.
    free[free] = still_free
    return moving, free, held


def _start(region: Polyhedron, guess: Array) -> Array:
    """A point of the polyhedron, near the guess if one is found there."""
    if (start := region.nearest(guess)) is None:
        point = region.minimize(np.zeros(len(guess)))[1]
        if point is None or (start := region.nearest(point)) is None:
            raise InvalidInputError(_EMPTY)
    return start


def _terms(families: list[Family], X: Array, chart: Chart, free: Any, held: Array, region: Polyhedron) -> list[Term]:
    """Each class's ``log f`` as a function of its free parameters. Classes with the same columns share one table."""
    n, p = X.shape
    terms: list[Term] = []
    tables: dict[bytes, Array] = {}
    first, zeros = 0, np.zeros(n)
    for g, (family, moves, values) in enumerate(zip(families, free, held, strict=True)):
        part = slice(first, first := first + moves.sum())
        if not (isinstance(family, ProfileFamily) and is_built_in(family)):
            count = parameter_counts([family], p)[0]
            own = Chart(chart.unit[[g]], chart.offset[[g]], chart.center[[g]], chart.origin[[g]], p)
            origin, steps = own.theta(values)[0], own.steps(np.flatnonzero(moves))[:, 0]
            terms.append(
                CustomTerm(family, X, origin[:count], steps[:, :count], region.lower[part], region.upper[part])
            )
            continue
        radial = isinstance(family, LocationFamily)
        width = p if radial else p + 1
        if not (radial or moves.any() or values.any()):
            terms.append(ProfileTerm(family, p, np.empty((n, 0)), zeros, 0.0))
            continue
        shift, factor = (
            (chart.offset[g, :p], 1 / chart.unit[g, :p]) if radial else (chart.center[g, :p], chart.unit[g, :p])
        )
        key = np.concatenate([shift, factor, [width]]).tobytes()
        if key not in tables:
            table = tables[key] = np.empty((n, width), order="C" if radial else "F")
            table[:, p:] = 1.0
            for rows in row_slices(n, p // 2):
                piece = table[rows, :p]
                piece[:] = X[rows]
                piece -= shift
                piece *= factor
        table, fixed = tables[key], ~moves[:width]
        some, at = table[:, fixed], values[:width][fixed]
        rest = zeros if not fixed.any() else np.square(some - at).sum(axis=1) if radial else some @ at
        prior = 0.0 if len(moves) == width else None if moves[width] else float(values[width])
        terms.append(ProfileTerm(family, p, table[:, ~fixed] if fixed.any() else table, rest, prior))
    return terms


def shift_table(families: list[Family], X: Array, weights: Array, given: Any) -> tuple[Array, Array]:
    """``X``, which was read from the user's table ``given``, less its origin; and that origin.

    A family of the user's own sees the columns as they are, so beside one nothing is subtracted.
    """
    origin = np.zeros(X.shape[1])
    if all(map(is_built_in, families)):
        counted = X if weights.all() else X[weights > 0]
        origin = column_origins(counted)
        spread = np.median(np.abs(counted[spread_rows(len(counted), 64)] - origin), axis=0) if origin.any() else 0.0
        origin[np.abs(origin) < np.minimum(_SMALL_ORIGIN, _FEW_SPREADS * spread)] = 0.0
    return shift_columns(X, origin, given), origin


def build_problem(
    families: list[Family],
    X: Array,
    origin: Array,
    columns: list[str],
    codes: Indices,
    weights: Array,
    penalty: Penalty,
    bounds: Any = None,
    constraints: Any = None,
    merge: bool = True,
    check_size: Callable[[int, list[int]], None] | None = None,
) -> Problem:
    """The problem of fitting one family to each class, with bounds and constraints as the estimator takes them.

    ``X`` and ``origin`` come from :func:`shift_table`.
    Without ``merge``, equal rows of a long logistic table stay apart: finding them takes as long as Newton's method.
    ``check_size`` is told early how many rows, and free parameters in each class, there will be at the least.
    """
    if not weights.all():
        X, codes, weights = X[weights > 0], codes[weights > 0], weights[weights > 0]
    weight_unit = float(weights.max())
    if not 1 / _LARGEST < weight_unit < _LARGEST:
        raise InvalidInputError(
            f"The largest weight is {weight_unit:g}; rescale the weights to between 1e-30 and 1e30."
        )
    merge = (merge or not all_logistic(families) or len(X) < 10 * X.shape[1]) and _may_repeat(X, codes, weights)
    if check_size:
        check_size(1 if merge else len(X), least_free(families, X, bounds, constraints))
    repeats = np.broadcast_to(np.intp(1), len(X))
    if merge:
        X, codes, weights, repeats = _distinct_rows(X, codes, weights)
    X = X.view()
    X.flags.writeable = False  # A user's family sees these rows.
    mean, deviation = column_moments(X, weights)
    # No value is further from the mean than its weight allows, and few columns reach a tenth of that.
    blurred = blurred_columns(X, deviation / 10 * math.sqrt(weights.sum()) / math.sqrt(weights.min()))
    if penalty.selects:  # A plain fit notices a cluster that the sample missed, but the bounds on subsets do not.
        blurred |= clustered_columns(X, codes)
    if not all_logistic(families):
        mean, deviation, _, _ = ordinary_summary(X, weights)
    fitted = {id(family): family.fitted_to(X, weights) for family in {id(f): f for f in families}.values()}
    families = [fitted[id(family)] for family in families]
    allowed, shifted_allowed = allowed_parameters(families, X, origin, weights, mean, bounds, constraints)
    chart = Chart.of(families, shifted_allowed, X, origin, mean, deviation, blurred)
    region, free, held = _free_region(chart.region(shifted_allowed))

    guess = np.zeros(chart.unit.shape)
    for g, (family, count) in enumerate(zip(families, parameter_counts(families, X.shape[1]), strict=True)):
        if isinstance(family, LocationFamily) or (count == X.shape[1] and not family.reference):
            own = X.take(rows := np.flatnonzero(codes == g), axis=0)
            guess[g, : X.shape[1]] = weights[rows] @ own / weights[rows].sum() if len(rows) else mean
            if blurred.any() and len(rows):
                guess[g, np.flatnonzero(blurred)] = ordinary_summary(own[:, blurred], weights[rows])[0]
        else:
            guess[g] = chart.offset[g]
    start = _start(region, chart.working(guess)[free])
    if not all_logistic(families):
        region = region.boxed()
    terms = _terms(families, X, chart, free.reshape(guess.shape), held.reshape(guess.shape), region)
    defaults = bounds is None and not all_logistic(families)
    blurred = np.append(blurred, np.zeros(len(guess[0]), bool))[np.flatnonzero(free) % len(guess[0])]
    problem = Problem(
        *(families, terms, X, origin, columns, codes, weights, repeats, region, start),
        *(allowed, shifted_allowed, chart, free, held, weight_unit, defaults, blurred, penalty),
    )
    if not problem.convex:
        problem.require_box("a likelihood that is not concave can only be searched in a bounded set")
        _check_terms(problem)
    return problem


def _check_terms(problem: Problem) -> None:
    """Refuse a family that is not convex, and values so large that a bound would overflow."""
    sizes = [np.abs([problem.region.lower, problem.region.upper]).max(initial=0.0), np.abs(problem.held).max()]
    for term in problem.terms:
        if isinstance(term, CustomTerm):
            term.check_convexity()
    for points in {id(term.points): term.points for term in problem.terms if isinstance(term, ProfileTerm)}.values():
        sizes += [points.max(initial=0.0), -points.min(initial=0.0)]
    if not np.max(sizes) < _LARGEST:
        raise InvalidInputError(
            f"The data or the bounds reach {np.max(sizes):.3g} times the scale, and the limit is {_LARGEST:g}. "
            "Narrow the bounds, give a larger scale, or replace a huge code for missing values."
        )
