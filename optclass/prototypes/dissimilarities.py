"""How unlike an object is to a prototype."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import distance
from scipy.special import xlogy

from optclass.core.errors import InvalidInputError, check_integer, check_number
from optclass.core.validation import Array, as_invalid_input, plain_array
from optclass.prototypes import pair_kernels
from optclass.prototypes.table import Table

Rows = NDArray[Any]


class Dissimilarity:
    """The base of all dissimilarities. A new one needs only :meth:`between`.

    It need not be symmetric or a metric. The value of a pair must not depend on the other rows that are passed.
    """

    def fitted(self, table: Table) -> "Dissimilarity":
        """A copy that holds whatever is learned from the training rows."""
        return self

    def prepare(self, table: Table) -> Rows:
        """One entry for each row, in the form that :meth:`between` takes."""
        return table.numbers(type(self).__name__)

    def between(self, X: Rows, Z: Rows) -> Array:
        """The matrix of dissimilarities from each object ``X[i]`` to each prototype ``Z[s]``."""
        raise NotImplementedError

    def effort(self, columns: int) -> float:
        """Roughly the nanoseconds for one pair, which sets how many pairs are computed between looks at the clock."""
        return 4.0 + columns

    def describe(self) -> str:
        """The dissimilarity in a few words."""
        return type(self).__name__


def _settled(matrix: Array) -> Array:
    """Round to 40 bits in place, so that values which differ only by the rounding errors of scaling are ties."""
    bits = matrix.view(np.int64)
    bits += 1 << 11
    bits &= -1 << 12
    return matrix


@dataclass(frozen=True, eq=False)
class Euclidean(Dissimilarity):
    """The Euclidean distance, by default in standard deviations of the training columns.

    The training rows must be complete. A later row with missing cells is compared on its known columns.
    """

    standardize: bool = True
    center: Array | None = field(default=None, repr=False, kw_only=True)
    scale: Array | None = field(default=None, repr=False, kw_only=True)

    def fitted(self, table: Table) -> "Euclidean":
        X = table.numbers(self.describe())
        if not self.standardize:
            return self
        low, high = X.min(axis=0), X.max(axis=0)
        unit = np.ldexp(0.5, np.frexp(np.maximum(-low, high))[1])  # Keeps the squares from overflowing.
        X = X / unit
        return replace(self, center=X.mean(axis=0) * unit, scale=np.where(low < high, X.std(axis=0) * unit, np.inf))

    def prepare(self, table: Table) -> Rows:
        X = table.numbers(self.describe(), missing=True)
        if self.center is None or self.scale is None:
            return np.ascontiguousarray(X)
        X = np.subtract(X, self.center, order="C")
        X /= self.scale
        return X

    def between(self, X: Rows, Z: Rows) -> Array:
        matrix = distance.cdist(Z, X)
        for i in np.flatnonzero(np.isnan(matrix[0])):
            known = ~np.isnan(X[i])
            squares = np.square(Z[:, known] - X[i, known]).sum(axis=1)
            matrix[:, i] = np.sqrt(squares * (len(known) / max(known.sum(), 1)))
        return (_settled(matrix) if self.standardize else matrix).T

    def effort(self, columns: int) -> float:
        return 4.0 + columns / 3

    def describe(self) -> str:
        return "the standardized Euclidean distance" if self.standardize else "the Euclidean distance"


@dataclass(frozen=True, eq=False)
class Gower(Dissimilarity):
    """Gower's (1971) dissimilarity, for numbers, categories and missing cells.

    The weighted mean, over the columns known in both rows, of ``|x - z| / range`` for a number and of ``x != z`` for a
    category. Rows with no known column in common are at 1, unless both are empty.

    Parameters
    ----------
    weights
        One for each column, or a dict by column name in which the others get 1.
    """

    weights: Sequence[float] | Mapping[str, float] | None = None
    low: Array | None = field(default=None, repr=False, kw_only=True)
    span: Array | None = field(default=None, repr=False, kw_only=True)
    caps: Array | None = field(default=None, repr=False, kw_only=True)

    def fitted(self, table: Table) -> "Gower":
        given: Any = np.ones(len(table.names)) if self.weights is None else self.weights
        if isinstance(given, Mapping):
            by_position = dict(zip(table.locate(list(given)), given.values(), strict=True))
            given = [by_position.get(j, 1.0) for j in range(len(table.names))]
        weights = [check_number("A weight of Gower", weight, 0, 1e100) for weight in np.ravel(given).tolist()]
        if len(weights) != len(table.names) or not any(weights):
            raise InvalidInputError(f"Gower needs {len(table.names)} weights, one for each column and not all zero.")
        low, high = np.fmin.reduce(table.values), np.fmax.reduce(table.values)
        return Gower(
            weights,
            low=np.where(table.categorical, 0.0, low),
            span=np.where(table.categorical, 1.0, np.where(low < high, high - low, np.inf)),
            caps=np.where(table.categorical, 1.0, np.inf),
        )

    def prepare(self, table: Table) -> Rows:
        X = np.subtract(table.values, np.asarray(self.low), order="F")
        X /= self.span
        return X

    def between(self, X: Rows, Z: Rows) -> Array:
        matrix, weights = np.empty((len(Z), len(X))), plain_array(self.weights)
        pair_kernels.gower(plain_array(X.T), plain_array(Z), weights, plain_array(self.caps), matrix)
        if (disjoint := np.isnan(matrix)).any():
            X_empty, Z_empty = (np.isnan(rows[:, weights > 0]).all(axis=1) for rows in (X, Z))
            matrix[disjoint] = ~np.outer(Z_empty, X_empty)[disjoint]
        return _settled(matrix).T

    def describe(self) -> str:
        return "Gower's dissimilarity"


@dataclass(frozen=True)
class Binary(Dissimilarity):
    """0 between equal rows, and ``penalty`` between all others. A missing cell equals a missing cell."""

    penalty: float = 1.0

    def prepare(self, table: Table) -> Rows:
        check_number("The penalty of Binary", self.penalty, strict=True)
        return np.where(np.isnan(table.values), np.inf, table.values)

    def between(self, X: Rows, Z: Rows) -> Array:
        return (distance.cdist(Z, X, "hamming") > 0).T * float(self.penalty)

    def describe(self) -> str:
        return "the binary metric"


@dataclass(frozen=True)
class DynamicTimeWarping(Dissimilarity):
    """Each row is a time series: the root of the least sum of squared differences along a warping path.

    Missing cells are skipped, so pad shorter series with NaN.

    Parameters
    ----------
    window
        Matched steps are at most this far apart, plus the difference of the lengths. ``None`` is no limit.
    """

    window: int | None = None

    def prepare(self, table: Table) -> Rows:
        if self.window is not None:
            check_integer("The window of DynamicTimeWarping", self.window, 0)
        X = table.numbers(self.describe(), missing=True)
        missing = np.isnan(X)
        if (empty := missing.all(axis=1)).any():
            raise InvalidInputError(f"The series in row {empty.argmax()} has no values; drop that row.")
        return np.take_along_axis(X, np.argsort(missing, axis=1, kind="stable"), axis=1) if missing.any() else X

    def between(self, X: Rows, Z: Rows) -> Array:
        X_lengths, Z_lengths = (np.count_nonzero(rows == rows, axis=1) for rows in (X, Z))
        window = X.shape[1] if self.window is None else min(int(self.window), X.shape[1])
        matrix = np.empty((len(Z), len(X)))
        for length in np.unique(X_lengths):
            rows = np.flatnonzero(X_lengths == length)
            part = np.empty((len(Z), len(rows)))
            pair_kernels.time_warping(plain_array(X[rows, :length].T), plain_array(Z), Z_lengths, window, part)
            matrix[:, rows] = np.sqrt(part)
        return matrix.T

    def effort(self, columns: int) -> float:
        return 4.0 + columns * min(columns, columns if self.window is None else 2 * self.window + 1) / 2

    def describe(self) -> str:
        return "dynamic time warping"


def _distributions(table: Table, metric: str) -> Array:
    X = plain_array(table.numbers(metric))
    totals = X.sum(axis=1)
    if (bad := (X < 0).any(axis=1) | (totals == 0)).any():
        raise InvalidInputError(
            f"Row {bad.argmax()} is all zeros or has a negative value, and {metric} needs frequencies."
        )
    return X / totals[:, None]


@dataclass(frozen=True)
class Hellinger(Dissimilarity):
    """Each row holds frequencies, which are divided by their sum: the Euclidean distance of ``sqrt(p / 2)``."""

    def prepare(self, table: Table) -> Rows:
        return np.sqrt(_distributions(table, self.describe()) / 2)

    def between(self, X: Rows, Z: Rows) -> Array:
        return distance.cdist(Z, X).T

    def describe(self) -> str:
        return "the Hellinger distance"


@dataclass(frozen=True)
class JensenShannon(Dissimilarity):
    """Each row holds frequencies, which are divided by their sum: the root of the divergence in nats, as in SciPy."""

    def prepare(self, table: Table) -> Rows:
        shares = _distributions(table, self.describe())
        return np.stack([shares, xlogy(shares, shares)], axis=1)

    def between(self, X: Rows, Z: Rows) -> Array:
        matrix = np.empty((len(Z), len(X)))
        pair_kernels.jensen_shannon(*(plain_array(rows[:, part]) for rows in (X, Z) for part in (0, 1)), matrix)
        return np.sqrt(matrix / 2).T

    def effort(self, columns: int) -> float:
        return 4.0 + 6 * columns

    def describe(self) -> str:
        return "the Jensen-Shannon distance"


@dataclass(frozen=True, eq=False)
class SciPy(Dissimilarity):
    """A metric of :func:`scipy.spatial.distance.cdist`, such as ``SciPy("minkowski", {"p": 3})``.

    The variances of ``"seuclidean"`` and the covariance of ``"mahalanobis"`` come from the training rows.
    """

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)

    def fitted(self, table: Table) -> "SciPy":
        X, options = self.prepare(table), dict(self.options)
        if self.name == "seuclidean" and "V" not in options:
            options["V"] = np.where(np.ptp(X, axis=0) > 0, X.var(axis=0, ddof=1), np.inf)
        if self.name == "mahalanobis" and "VI" not in options:
            # Through correlations, so that the units do not decide which directions count as flat.
            scale = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
            correlations = np.atleast_2d(np.cov(X / scale, rowvar=False))
            options["VI"] = np.linalg.pinv(correlations, rcond=1e-12, hermitian=True) / np.outer(scale, scale)
        try:
            # SciPy's abbreviations are no functions of the module, and would dodge the two cases above.
            getattr(distance, self.name)
            distance.cdist(X[:1], X[:1], self.name, **options)
        except (AttributeError, TypeError, ValueError) as error:
            raise InvalidInputError(
                f"The metric {self.name!r} is unknown, or has wrong options ({error}). Choose 'auto', 'precomputed', "
                f"{', '.join(map(repr, _NAMED))}, or the full name of a metric of scipy.spatial.distance."
            ) from error
        return SciPy(self.name, options)

    def prepare(self, table: Table) -> Rows:
        read = table.complete if self.name == "hamming" else table.numbers
        return np.ascontiguousarray(read(f"the metric {self.name!r}"))

    def between(self, X: Rows, Z: Rows) -> Array:
        return distance.cdist(Z, X, self.name, **self.options).T

    def effort(self, columns: int) -> float:
        return 4.0 + columns * {"mahalanobis": columns, "minkowski": 20}.get(self.name, 1)

    def describe(self) -> str:
        return f"the {self.name} distance"


@dataclass(frozen=True)
class Function(Dissimilarity):
    """``function(object, prototype)`` on two rows, which hold the user's own cells."""

    function: Callable[[Any, Any], float]

    def prepare(self, table: Table) -> Rows:
        return table.cells()

    def between(self, X: Rows, Z: Rows) -> Array:
        objects = list(X)
        values = [self.function(x, z) for z in Z for x in objects]
        with as_invalid_input():
            matrix = np.array(values, dtype=np.float64)
        if matrix.size != len(values):
            raise InvalidInputError(f"The metric returned {values[0]!r}; it must return one number for two rows.")
        return matrix.reshape(len(Z), len(X)).T

    def effort(self, columns: int) -> float:
        return 20_000.0

    def describe(self) -> str:
        return f"the function {getattr(self.function, '__name__', type(self.function).__name__)}"


@dataclass(frozen=True, eq=False)
class Combined(Dissimilarity):
    """A weighted sum of dissimilarities, each on its own columns.

    Parameters
    ----------
    parts
        Triples ``(metric, columns, weight)``. The columns are a name, a position, a list of them, or a slice.
    """

    parts: Sequence[tuple[Any, Any, float]]

    def fitted(self, table: Table) -> "Combined":
        if not self.parts or any(not isinstance(part, tuple | list) or len(part) != 3 for part in self.parts):
            raise InvalidInputError(f"Combined needs triples (metric, columns, weight), and got {self.parts!r}.")
        parts = []
        for metric, columns, weight in self.parts:
            if not (positions := table.locate(columns)):
                raise InvalidInputError(f"The part {metric!r} of Combined has no columns.")
            weight = check_number("A weight of Combined", weight, 0, 1e100)
            parts.append((fit_dissimilarity(metric, table.select(positions)), positions, weight))
        return Combined(parts)

    def prepare(self, table: Table) -> Rows:
        blocks = [metric.prepare(table.select(columns)) for metric, columns, _ in self.parts]
        rows = np.empty(len(table.values), [(str(j), block.dtype, block.shape[1:]) for j, block in enumerate(blocks)])
        for j, block in enumerate(blocks):
            rows[str(j)] = block
        return rows

    def between(self, X: Rows, Z: Rows) -> Array:
        total = np.zeros((len(X), len(Z)), order="F")
        for j, (metric, _, weight) in enumerate(self.parts):
            if weight:
                part = metric.between(X[str(j)], Z[str(j)])
                if (negative := part < 0).any():  # The sum could hide it.
                    raise InvalidInputError(f"In Combined, {metric.describe()} is negative ({part[negative][0]:g}).")
                total += weight * part
        return total

    def effort(self, columns: int) -> float:
        return sum(metric.effort(len(own)) for metric, own, _ in self.parts)

    def describe(self) -> str:
        return " + ".join(f"{weight:g} × {metric.describe()}" for metric, _, weight in self.parts)


@dataclass(frozen=True)
class Precomputed(Dissimilarity):
    """The rows are the dissimilarities themselves, and a prototype is the position of a column."""

    def prepare(self, table: Table) -> Rows:
        return table.values

    def between(self, X: Rows, Z: Rows) -> Array:
        return X[:, Z]

    def effort(self, columns: int) -> float:
        return 4.0

    def describe(self) -> str:
        return "the precomputed dissimilarity"


_NAMED = {
    "standardized": Euclidean(),
    "euclidean": Euclidean(standardize=False),
    "manhattan": SciPy("cityblock"),
    "gower": Gower(),
    "binary": Binary(),
    "dtw": DynamicTimeWarping(),
    "hellinger": Hellinger(),
    "jensenshannon": JensenShannon(),
}


def fit_dissimilarity(metric: Any, table: Table) -> Dissimilarity:
    """The dissimilarity that a name, a callable or an object stands for, fitted to ``table``."""
    if isinstance(metric, str):
        if metric == "precomputed":
            raise InvalidInputError("'precomputed' cannot be a part of another metric; combine the matrices instead.")
        if metric == "auto":
            metric = "gower" if any(table.categorical) or np.isnan(table.values).any() else "standardized"
        metric = _NAMED.get(metric) or SciPy(metric)
    elif callable(metric) and not isinstance(metric, type | Dissimilarity):
        metric = Function(metric)
    if not isinstance(metric, Dissimilarity):
        raise InvalidInputError(f"metric is {metric!r}; give a name, a function of two rows, or a Dissimilarity.")
    return metric.fitted(table)
