"""Families of class densities: ``log f = α − β``, with α and β convex in the parameters."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from optclass.core.arrays import Array
from optclass.core.conditioning.scores import affine_scores
from optclass.core.conditioning.spread import column_summary, ordinary_summary
from optclass.core.errors import InvalidInputError, as_invalid_input, check_choice, check_number

#: Default limit on a log prior, and on a linear family's coefficients of standardized columns.
DEFAULT_LIMIT = 10.0


@dataclass(frozen=True)
class Family:
    """The unnormalized density ``f(θ, x)`` of one class, where ``log f = α − β``.

    For a family of your own, subclass this and override :meth:`alpha`, :meth:`beta` or both. Each must be finite and
    convex in ``theta`` on the box of bounds. They need not be smooth, and no derivative is asked for.

    Attributes
    ----------
    reference
        Set it in a family whose first class is to keep all its parameters at 0, as in logistic regression.

    Examples
    --------
    >>> class Manhattan(Family):
    ...     def beta(self, theta, X):
    ...         return np.abs(X - theta).sum(axis=1)
    >>> Manhattan().log_density(np.zeros(2), np.array([[1.0, -2.0]]))
    array([-3.])
    """

    reference: ClassVar[bool] = False

    def alpha(self, theta: Array, X: Array) -> Array:
        """The convex part of ``log f``, one value for each row of ``X``. It is 0 unless overridden."""
        return np.zeros(len(X))

    def beta(self, theta: Array, X: Array) -> Array:
        """The convex part of ``−log f``, one value for each row of ``X``. It is 0 unless overridden."""
        return np.zeros(len(X))

    def parameter_names(self, columns: list[str]) -> list[str]:
        """A name for each entry of ``theta``, which also fixes their number: by default one for each column."""
        return list(columns)

    def fitted_to(self, X: Array, weights: Array) -> Self:
        """This family, with whatever it takes from the training data filled in."""
        return self

    def _summary(self, X: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
        """Each column's mean, deviation, least and greatest value, from which the default scale and bounds come."""
        return ordinary_summary(X, weights)

    def default_bounds(self, X: Array, weights: Array) -> tuple[Array, Array] | None:
        """The bounds on ``theta`` where the user gives none.

        By default ``theta`` is a location, kept within each column's range or 3 deviations of its mean.
        """
        mean, deviation, low, high = self._summary(X, weights)
        reach = np.where(low < high, 3 * deviation, 0.0)
        return np.minimum(low, mean - reach), np.maximum(high, mean + reach)

    def expression(self, theta: list[Any], x: list[float], ops: Any) -> Any:
        """``log f`` of one row, for an algebraic solver; ``ops`` has its ``exp``, ``log`` and ``sqrt``."""
        raise InvalidInputError(
            f"{type(self).__name__} has no `expression` method, which a Pyomo model needs. "
            "Add one, or use method='branch_bound'."
        )

    def parts(self, theta: Array, X: Array) -> Array:
        """α and β as the two rows of an array, checked to be finite."""
        values = np.empty((2, len(X)))
        for row, name in enumerate(("alpha", "beta")):
            part = np.asarray(getattr(self, name)(theta, X))
            if part.shape not in ((), (len(X),)) or part.dtype.kind not in "fiub":
                raise InvalidInputError(
                    f"{type(self).__name__}.{name} returned {part.dtype} of shape {part.shape}; "
                    f"return one number for each of the {len(X)} rows."
                )
            values[row] = part
        if not np.isfinite(values).all():
            row, i = np.argwhere(~np.isfinite(values))[0]
            raise InvalidInputError(
                f"{type(self).__name__}.{('alpha', 'beta')[row]} returned "
                f"{'NaN' if np.isnan(values[row, i]) else 'infinity'} at theta = {theta.tolist()} for the row "
                f"{X[i].tolist()}. It must be finite on the whole box of bounds: fix it, or narrow the bounds."
            )
        return values

    def log_density(self, theta: Array, X: Array) -> Array:
        """``α − β`` for each row of ``X``."""
        alpha, beta = self.parts(theta, X)
        return alpha - beta


@dataclass(frozen=True)
class ProfileFamily(Family):
    """A family that depends on θ and x through one number ``u``; ``p`` is the number of columns."""

    def argument(self, theta: Array, X: Array) -> tuple[Array, float]:
        """``u`` for each row, and a constant that is added to α."""
        raise NotImplementedError

    def profile(self, u: Any, p: int, ops: Any = np) -> Any:
        """``log f`` as a function of ``u``."""
        raise NotImplementedError

    def slope(self, u: Array, p: int) -> Array:
        """The derivative of :meth:`profile`."""
        raise NotImplementedError

    def beta_profile(self, u: Array, p: int) -> Array:
        """β as a function of ``u``."""
        return -self.profile(u, p)

    def beta_slope(self, u: Array, p: int) -> Array:
        """The derivative of :meth:`beta_profile`."""
        return -self.slope(u, p)

    def alpha(self, theta: Array, X: Array) -> Array:
        u, constant = self.argument(theta, X)
        return self.profile(u, X.shape[1]) + self.beta_profile(u, X.shape[1]) + constant

    def beta(self, theta: Array, X: Array) -> Array:
        return self.beta_profile(self.argument(theta, X)[0], X.shape[1])

    def log_density(self, theta: Array, X: Array) -> Array:
        if not is_built_in(self):
            return super().log_density(theta, X)
        u, constant = self.argument(theta, X)
        return self.profile(u, X.shape[1]) + constant


@dataclass(frozen=True)
class LinearFamily(ProfileFamily):
    """A function of the score ``u = θ·(x, 1)``."""

    reference: ClassVar[bool] = True

    def argument(self, theta: Array, X: Array) -> tuple[Array, float]:
        return affine_scores(X, np.zeros(X.shape[1]), theta[None, :-1], theta[-1:])[0], 0.0

    def parameter_names(self, columns: list[str]) -> list[str]:
        return [*columns, "intercept"]

    def default_bounds(self, X: Array, weights: Array) -> tuple[Array, Array] | None:
        """Bounds on the coefficients. The intercept has none: the estimator limits the mean row's score instead."""
        _, deviation, low, high = self._summary(X, weights)
        limit = np.where(low < high, DEFAULT_LIMIT / deviation, 0.0)
        return np.append(-limit, -np.inf), np.append(limit, np.inf)


@dataclass(frozen=True)
class Logistic(LinearFamily):
    """Logistic regression: ``log f = θ·(x, 1)``. The likelihood is concave, and needs no bounds."""

    def profile(self, u: Any, p: int, ops: Any = np) -> Any:
        return u

    def slope(self, u: Array, p: int) -> Array:
        return np.ones_like(u)

    def beta_profile(self, u: Array, p: int) -> Array:
        return np.zeros_like(u)

    def beta_slope(self, u: Array, p: int) -> Array:
        return np.zeros_like(u)


@dataclass(frozen=True)
class NoisyLogistic(LinearFamily):
    """Logistic regression under label noise: with two classes, ``P = ε + (1 − 2ε)·sigmoid(z)``, ``z = θ·(x, 1)``.

    In general ``α = log(ε + (1 − ε)eᶻ)`` and ``β = log(1 − ε + εeᶻ)``.

    Parameters
    ----------
    epsilon
        The chance that a label is wrong, between 0 and 0.5.
    """

    epsilon: float = 0.05

    def fitted_to(self, X: Array, weights: Array) -> Self:
        check_number("epsilon", self.epsilon, 1e-100, 0.5, strict=True)
        return self

    @property
    def limit(self) -> float:
        """The value that ``log f`` nears as the score grows."""
        return math.log((1 - self.epsilon) / self.epsilon)

    def profile(self, u: Any, p: int, ops: Any = np) -> Any:
        odds = self.epsilon / (1 - self.epsilon)
        if ops is not np:  # With u in one place, a solver's interval bounds are exact.
            return ops.log(1 / odds - (1 / odds - odds) / (1 + odds * ops.exp(u)))
        small = np.exp(-np.abs(u))
        return np.copysign(np.log((1 + odds * small) / (odds + small)), u)

    def slope(self, u: Array, p: int) -> Array:
        return expit(u + self.limit) - expit(u - self.limit)

    def beta_profile(self, u: Array, p: int) -> Array:
        over = u - self.limit
        return math.log1p(-self.epsilon) + np.maximum(over, 0.0) + np.log(1 + np.exp(-np.abs(over)))

    def beta_slope(self, u: Array, p: int) -> Array:
        return expit(u - self.limit)


@dataclass(frozen=True)
class LocationFamily(ProfileFamily):
    """A function of ``u = r²``, the squared distance from x to a center θ, on columns divided by their scale."""

    if TYPE_CHECKING:  # Each family lists these itself, after any parameter of its own.
        scale: Any = None
        prior: bool = False

    def argument(self, theta: Array, X: Array) -> tuple[Array, float]:
        p = X.shape[1]
        if self.scale is None:
            raise InvalidInputError("The scale comes from the data: give one, or use a fitted model's `families_`.")
        scale = np.broadcast_to(self.scale, p)
        if scale.min() < 1e-140 or scale.max() > 1e140:
            u = cdist(np.zeros((1, p)), (X - theta[:p]) / scale, "sqeuclidean")[0]
        else:
            u = cdist(theta[None, :p], X, "sqeuclidean", w=1.0 / scale**2)[0]
        return u, float(theta[p]) if self.prior else 0.0

    def parameter_names(self, columns: list[str]) -> list[str]:
        return [*columns, "log prior"] if self.prior else list(columns)

    def fitted_to(self, X: Array, weights: Array) -> Self:
        if not isinstance(self.prior, bool | np.bool_):
            raise InvalidInputError(f"prior is {self.prior!r}; give True to fit a log prior for each class, or False.")
        with as_invalid_input():
            scale = self._summary(X, weights)[1] if self.scale is None else np.asarray(self.scale, dtype=np.float64)
        if scale.shape not in ((), (X.shape[1],)) or not (np.isfinite(scale) & (scale > 0)).all():
            raise InvalidInputError(
                f"scale is {self.scale!r}; give a positive number, one for each of the {X.shape[1]} columns, or None."
            )
        return replace(self, scale=tuple(np.broadcast_to(scale, X.shape[1]).tolist()))

    def default_bounds(self, X: Array, weights: Array) -> tuple[Array, Array] | None:
        bounds = super().default_bounds(X, weights)
        if bounds is None or not self.prior:
            return bounds
        return np.append(bounds[0], -DEFAULT_LIMIT), np.append(bounds[1], DEFAULT_LIMIT)


@dataclass(frozen=True)
class Gaussian(LocationFamily):
    """``log f = −r²/2``, where r is the scaled distance from x to the center θ.

    Parameters
    ----------
    scale
        A number, or one for each column; ``None`` is each column's deviation.
    prior
        Add a log prior, as the last parameter of each class.
    """

    scale: Any = None
    prior: bool = False

    def _summary(self, X: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
        # The tails are so light that, on the scale of the other values, an outlier's r² would have no digit to spare.
        return column_summary(X, weights)

    def profile(self, u: Any, p: int, ops: Any = np) -> Any:
        return -0.5 * u

    def slope(self, u: Array, p: int) -> Array:
        return np.full_like(u, -0.5)


@dataclass(frozen=True)
class Laplace(LocationFamily):
    """``log f = −r``, where r is the scaled distance from x to the center θ. Parameters as in :class:`Gaussian`."""

    scale: Any = None
    prior: bool = False

    def profile(self, u: Any, p: int, ops: Any = np) -> Any:
        return -ops.sqrt(u)

    def slope(self, u: Array, p: int) -> Array:
        # At the cone's tip, 0 is a subgradient.
        return np.divide(-0.5, np.sqrt(u), out=np.zeros_like(u), where=u > 0)


@dataclass(frozen=True)
class StudentT(LocationFamily):
    """``log f = −c·log(1 + r²/ν)``, ``c = (ν + p)/2``, where r is the scaled distance from x to the center θ.

    β follows ``−log f`` as far as that is convex, to ``r² = ν``, and goes on along its tangent in r.

    Parameters
    ----------
    df
        The degrees of freedom ν. At 1 this is Cauchy's density.
    scale, prior
        As in :class:`Gaussian`.
    """

    df: float = 1.0
    scale: Any = None
    prior: bool = False

    def fitted_to(self, X: Array, weights: Array) -> Self:
        check_number("df", self.df, 1e-6, 1e6)
        return super().fitted_to(X, weights)

    def profile(self, u: Any, p: int, ops: Any = np) -> Any:
        return -(self.df + p) / 2 * ops.log(1 + u / self.df)

    def slope(self, u: Array, p: int) -> Array:
        return -(self.df + p) / 2 / (self.df + u)

    def beta_profile(self, u: Array, p: int) -> Array:
        beyond = np.sqrt(np.maximum(u / self.df, 1.0)) - 1
        return (self.df + p) / 2 * beyond - self.profile(np.minimum(u, self.df), p)

    def beta_slope(self, u: Array, p: int) -> Array:
        return (self.df + p) / 2 / np.where(u <= self.df, self.df + u, 2 * np.sqrt(u * self.df))


#: The built-in families by name.
FAMILIES: dict[str, type[ProfileFamily]] = {
    "logistic": Logistic,
    "noisy_logistic": NoisyLogistic,
    "gaussian": Gaussian,
    "laplace": Laplace,
    "student_t": StudentT,
}


def is_built_in(family: Family) -> bool:
    """Whether the solvers may use what they know of the family. A subclass may have changed any of it."""
    return type(family) in FAMILIES.values()


def as_family(family: Any) -> Family:
    """The family that a name stands for, or the family itself."""
    if isinstance(family, str):
        return FAMILIES[check_choice("family", family, FAMILIES)]()
    if not isinstance(family, Family) or type(family) is Family:
        raise InvalidInputError(
            f"family is {family!r}; give a name, an instance of a subclass of Family such as StudentT(), "
            "or a dict of these by label."
        )
    return family
