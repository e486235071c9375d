"""One-dependence estimators whose numeric children are normal: HAODE and GAODE."""

import math
from typing import Any

import numpy as np

from optclass.baselines.bayes.base import IncrementalBayesClassifier, batches
from optclass.baselines.bayes.moments import Moments
from optclass.baselines.bayes.one_dependence import one_dependence_scores
from optclass.baselines.discretizers.bins import Bins, Slots
from optclass.baselines.table import all_weights
from optclass.core.arrays import Array, Indices
from optclass.core.errors import check_number
from optclass.core.kernels.jit import kernel


class _NormalChildren(IncrementalBayesClassifier):
    """The base of HAODE and GAODE, in which a numeric child has a normal density.

    The categorical columns come first in the slots, and only their pairs are counted.
    """

    min_count: float
    variance_floor: float
    moments_: Moments

    def _n_parents(self) -> int:
        """How many columns, from the start of the slots, are superparents by their bins or categories."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("min_count", self.min_count)
        check_number("variance_floor", self.variance_floor, 1e-9, 1)

    def _places(self) -> Indices:
        return (self._bins().n_cuts >= 0).argsort(kind="stable").argsort()

    def _numeric(self) -> Indices:
        """The positions of the numeric columns in the table."""
        return self.counts_.places.argsort()[self.counts_.n_paired :]

    def _n_paired(self) -> int:
        return len(self.categories_) - self.categories_.count(None)

    def _extra_size(self, first: Indices) -> float:
        return int(first[self._n_parents()]) * 3 * self.categories_.count(None)

    def _learn(self, columns: Array, codes: Indices, weights: Array) -> None:
        numeric, n_classes = self._numeric(), len(self.declared_classes_)
        weights = all_weights(weights, len(codes))
        if not hasattr(self, "moments_"):
            shape = n_classes, 3 * len(numeric)
            by_slot = np.zeros((self.counts_.first[self._n_parents()], *shape))
            self.moments_ = Moments(np.full(len(numeric), np.nan), np.zeros(len(numeric)), np.zeros(shape), by_slot)
        moments = self.moments_
        moments.set_units(columns, numeric)
        for rows, block in batches(columns):
            values = moments.scaled(block, numeric)
            slots = self._slots(block)
            self.counts_.add(slots, codes[rows], weights[rows])
            moments.add(values, slots, self._n_parents(), codes[rows], weights[rows])
            self._learn_values(values, codes[rows], weights[rows])

    def _learn_values(self, values: Array, codes: Indices, weights: Array) -> None:
        """Take in the scaled numeric columns of some rows."""

    def _grow(self, first: Indices, positions: Indices, n_classes: int) -> None:
        moments = self.moments_
        by_slot = np.zeros((first[self._n_parents()], n_classes, moments.by_class.shape[1]))
        by_slot[np.ix_(self.counts_.moved(first)[: len(moments.by_slot)], positions)] = moments.by_slot
        moments.by_slot, moments.by_class = by_slot, _with_classes(moments.by_class, positions, n_classes)
        super()._grow(first, positions, n_classes)

    def _scores(self, block: Array) -> Array:
        moments = self.moments_
        values = moments.scaled(block, self._numeric())
        slots = self._slots(block)
        normals, limits = moments.class_normals(self.variance_floor)
        children = values, moments.by_slot, normals, limits
        scores = one_dependence_scores(self.counts_, slots, self._n_parents(), self.min_count, children)
        scores = self._with_numeric_parents(scores, slots, values, normals, limits)
        scores = self._naive_for_orphans(slots, scores)
        scores[:, self.counts_.classes == 0] = -np.inf
        return scores

    def _with_numeric_parents(self, scores: Array, slots: Slots, values: Array, normals: Array, limits: Array) -> Array:
        """``scores`` with the terms of the superparents that are not binned added in."""
        return scores


class HAODE(_NormalChildren):
    r"""Hybrid AODE (Flores, Gámez, Martínez and Puerta 2009): binned superparents, and normal numeric children.

    A class scores :math:`\sum_j p(c, x_j) \prod_{i \ne j} N(x_i; \mu_i(c, x_j), \sigma_i^2(c, x_j))`, with counts in
    place of the density for a categorical child. Densities are measured in each column's standard deviation, so that
    units do not matter. A cell with fewer than two rows takes its class's mean and variance, and a constant column is
    never a child; those rules and the floor are ours.

    Parameters
    ----------
    discretizer : Discretizer, str or None
        How superparents are binned, as in :class:`NaiveBayes`. None is ten bins of equal frequency.
    categorical_features : None, "all" or list
        Names or positions of columns whose numbers stand for categories.
    alpha : float
        What is added to every count.
    min_count : float
        A value is a superparent only if at least so many training rows hold it.
    variance_floor : float
        The least variance, as a share of the column's variance over all training rows.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> HAODE().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        discretizer: Any = None,
        categorical_features: Any = None,
        *,
        alpha: float = 1.0,
        min_count: float = 1,
        variance_floor: float = 0.01,
    ) -> None:
        self.discretizer = discretizer
        self.categorical_features = categorical_features
        self.alpha = alpha
        self.min_count = min_count
        self.variance_floor = variance_floor

    def _n_parents(self) -> int:
        return self.n_features_in_

    def _rule(self) -> str:
        return "the average of one model a column, in which other numbers are normal given its bin and the class."


class GAODE(_NormalChildren):
    r"""Gaussian AODE (Flores, Gámez, Martínez and Puerta 2009), which needs no bins; our reconstruction.

    Each numeric column :math:`j` in turn is normal given the class, and every other one is normal about a line in it.
    A class scores

    .. math:: \sum_j p(c) N(x_j; \mu_{cj}, \sigma_{cj}^2) \prod_{i \ne j} N(x_i; a_{cij} + b_{cij} x_j, s_{cij}^2).

    Under a numeric superparent, a categorical column depends on the class alone. A categorical superparent is as in
    :class:`HAODE`. Units do not matter.

    Parameters
    ----------
    categorical_features : None, "all" or list
        Names or positions of columns whose numbers stand for categories.
    alpha : float
        What is added to every count.
    min_count : float
        A category is a superparent only if at least so many training rows hold it.
    variance_floor : float
        The least variance, as a share of the column's variance over all training rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> GAODE().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    products_: Array

    def __init__(
        self,
        categorical_features: Any = None,
        *,
        alpha: float = 1.0,
        min_count: float = 1,
        variance_floor: float = 0.01,
    ) -> None:
        self.categorical_features = categorical_features
        self.alpha = alpha
        self.min_count = min_count
        self.variance_floor = variance_floor

    def _fit_bins(self, columns: Array, codes: Indices, weights: Array) -> None:
        """Fit nothing, since every numeric column is one bin."""

    def _bins(self) -> Bins:
        return Bins(np.empty(0), np.array([0 if known is None else -1 for known in self.categories_]))

    def _n_parents(self) -> int:
        return self._n_paired()

    def _extra_size(self, first: Indices) -> float:
        n_numeric = self.categories_.count(None)
        return super()._extra_size(first) + (4 + 16 / len(self.declared_classes_)) * n_numeric**2

    def _learn_values(self, values: Array, codes: Indices, weights: Array) -> None:
        """Add 1, ``x_i``, ``x_i**2`` and ``x_i * x_j`` of the rows that hold both to ``products_[c, :, i, j]``."""
        if not hasattr(self, "products_"):
            self.products_ = np.zeros((len(self.declared_classes_), 4, values.shape[1], values.shape[1]))
        for c in np.unique(codes):
            known, x = _known_and_filled(values[codes == c])
            weight = weights[codes == c, None]
            self.products_[c, :3] += np.stack([known.T, x.T, x.T**2]) @ (weight * known)
            self.products_[c, 3] += x.T @ (weight * x)

    def _grow(self, first: Indices, positions: Indices, n_classes: int) -> None:
        self.products_ = _with_classes(self.products_, positions, n_classes)
        super()._grow(first, positions, n_classes)

    def _with_numeric_parents(self, scores: Array, slots: Slots, values: Array, normals: Array, limits: Array) -> Array:
        varies = np.flatnonzero(limits[0])
        if not len(varies):
            return scores
        values, (floors, units) = values.take(varies, axis=1), limits[:, varies, None]
        terms = self._naive_scores(slots)
        for c, products in enumerate(self.products_):
            means, variances = normals[c][:, varies, None]
            a, b, variance = _lines(products[:, varies][:, :, varies], means, variances, floors)
            lines = np.array([a, b, 0.5 / variance, 0.5 * np.log(2 * math.pi * variance / units**2)], order="C")
            terms[:, c] += _log_densities(values, lines)
        return np.logaddexp(scores, terms)

    def _rule(self) -> str:
        return "the average of one model for each column, in which the other numbers are normal given it and the class."

    def _about(self, j: int) -> str:
        if self.categories_[j] is not None:
            return super()._about(j)
        moments, i = self.moments_, self.categories_[:j].count(None)
        mean, variance = moments.class_normals(1.0)[0][:, :, i].T
        means, deviations = moments.centre[i] + moments.scale[i] * 2 * mean, moments.scale[i] * 2 * np.sqrt(variance)
        parts = zip(self.declared_classes_, means, deviations, self.counts_.classes, strict=True)
        return ": " + ", ".join(f"{label} {mean:.4g} ± {spread:.3g}" for label, mean, spread, rows in parts if rows)


def _lines(products: Array, class_mean: Array, class_variance: Array, floors: Array) -> tuple[Array, Array, Array]:
    """The intercept, slope and residual variance of each child ``i`` on each parent ``j``, within one class.

    The diagonal, and any two columns that share fewer than two rows, get the child's own normal distribution.
    """
    enough = (products[0] >= 2) & ~np.eye(len(floors), dtype=bool)
    mean, square, product = products[1:] / np.maximum(products[0], 2)
    variance, covariance = square - mean**2, product - mean * mean.T
    slope = np.where(enough, covariance / np.maximum(variance, floors).T, 0.0)
    residual = np.where(enough, variance - 2 * slope * covariance + slope**2 * variance.T, class_variance)
    return np.where(enough, mean - slope * mean.T, class_mean), slope, np.maximum(residual, floors)


def _known_and_filled(values: Array) -> tuple[Array, Array]:
    """1 for each known cell and 0 for a missing one; and the values with 0 in the missing cells."""
    known = ~np.isnan(values)
    return known.astype(np.float64), np.where(known, values, 0.0)


def _with_classes(sums: Array, positions: Indices, n_classes: int) -> Array:
    """``sums`` with ``n_classes`` entries on the first axis, the old ones at ``positions``."""
    grown = np.zeros((n_classes, *sums.shape[1:]))
    grown[positions] = sums
    return grown


@kernel(fastmath={"contract"})
def _log_densities(values: Array, lines: Array) -> Array:
    """For each row, the logarithm of the sum, over its known parents ``j``, of its known children's joint density.

    With ``a, b, p, q = lines[:, i, j]``, child ``i`` has the density ``exp(-p (x_i - a - b x_j)**2 - q)``. Each row is
    summed in one fixed order, which a matrix product would not keep from one batch to another.
    """
    n_rows, n = values.shape
    result, logs = np.empty(n_rows), np.empty(n)
    for row in range(n_rows):
        for j in range(n):
            logs[j] = 0.0
        for i in range(n):
            child = values[row, i]
            if not np.isnan(child):
                for j in range(n):
                    residual = child - lines[0, i, j] - lines[1, i, j] * values[row, j]
                    logs[j] -= lines[2, i, j] * residual * residual + lines[3, i, j]
        top, total = -np.inf, 0.0
        for j in range(n):
            top = logs[j] if logs[j] > top else top
        for j in range(n):
            if not np.isnan(values[row, j]):
                total += math.exp(logs[j] - top)
        result[row] = top + np.log(total)
    return result
