"""Discretizers, as scikit-learn transformers."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from optclass.baselines.discretizers import cuts
from optclass.baselines.discretizers.bins import Bins
from optclass.baselines.discretizers.least_loss import least_loss_cuts
from optclass.baselines.limits import fits_in_memory, too_large
from optclass.baselines.table import new_columns, training_columns, weighted_rows
from optclass.core.arrays import Array, Indices, by_columns
from optclass.core.errors import InvalidInputError, check_choice, check_integer, check_number
from optclass.core.estimator import DescribedEstimator
from optclass.core.inputs.cells import is_plain
from optclass.core.inputs.labels import encode_labels
from optclass.core.inputs.tables import as_table, column_names

_CELLS_AT_ONCE = 2**16
"""Columns are sorted and cut in groups of about so many cells, which stay in the cache."""


@dataclass
class Column:
    """The known values of one numeric column, as :meth:`Discretizer.cut` gets them.

    Attributes
    ----------
    values : ndarray
        The values, ascending. The first and the last differ.
    classes : ndarray of int
        Their classes, from 0 to ``n_classes - 1``, if the discretizer is ``supervised``.
    weights : ndarray
        Their positive weights; empty if every weight is 1.
    """

    values: Array
    classes: Indices
    weights: Array
    n_classes: int


class Discretizer(OneToOneFeatureMixin, TransformerMixin, DescribedEstimator):
    """Replaces each number by its bin: 0, 1, ... Bins are closed on the right, and the outer ones are unbounded.

    Categories pass through and missing values stay missing. A subclass implements :meth:`cut`, and sets
    ``supervised`` if that needs the classes.

    Attributes
    ----------
    categories_ : list
        For each column, its categories as text, or None if it holds numbers.
    """

    supervised = False
    categorical_features: Any = None
    categories_: list[list[str] | None]
    bins_: Bins
    _time_columns: dict[int, str]

    @property
    def cut_points_(self) -> list[Array]:
        """Each column's cuts, ascending; none for a column of categories."""
        check_is_fitted(self)
        return np.split(self.bins_.cuts, np.maximum(self.bins_.n_cuts[:-1], 0).cumsum())

    def cut(self, column: Column) -> Array:
        """The ascending cuts of one column."""
        raise NotImplementedError

    def check_parameters(self) -> None:
        """Raise :class:`~optclass.InvalidInputError` if a parameter cannot be used."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the cuts. A weight counts as that many copies of its row."""
        self.__dict__.pop("bins_", None)
        columns = training_columns(self, X, reset=True)
        codes = encode_labels(y, columns.shape[1])[1] if self.supervised else np.zeros(columns.shape[1], np.intp)
        self.check_parameters()
        self._note_inputs(sample_weight=sample_weight is not None)
        return self._fit_columns(*weighted_rows(columns, codes, sample_weight))

    def _fit_columns(self, columns: Array, codes: Indices, weights: Array) -> Self:
        numeric = [j for j, known in enumerate(self.categories_) if known is None]
        found, n_cuts, step = [np.empty(0)], np.full(len(columns), -1), max(_CELLS_AT_ONCE // len(codes), 1)
        for start in range(0, len(numeric), step):
            chosen = numeric[start : start + step]
            points, n_cuts[chosen] = self._cut_all(*self._sorted(columns[chosen], weights), codes, weights)
            found.append(points)
        self.bins_ = Bins(np.concatenate(found), n_cuts)
        return self

    def _sorted(self, columns: Array, weights: Array) -> tuple[Array, Indices]:
        """The columns and the orders that sort them. If only the values matter, it sorts them and gives no orders."""
        if self.supervised or len(weights):
            return columns, np.fmin(columns, np.inf).argsort()  # NaN sorts last too, but several times more slowly.
        columns.sort()
        return columns, np.empty((len(columns), 0), np.intp)

    def _cut_all(self, columns: Array, orders: Indices, codes: Indices, weights: Array) -> tuple[Array, Indices]:
        """The cuts of several columns, one column after another, and how many each has."""
        n_classes = int(codes.max()) + 1
        found = []
        for values, order in zip(columns, orders, strict=True):
            known, classes, own_weights = cuts.known_in_order(values, order, codes, weights)
            column = Column(known, classes, own_weights, n_classes)
            varies = len(column.values) and column.values[0] < column.values[-1]
            found.append(np.asarray(self.cut(column), dtype=np.float64) if varies else np.empty(0))
        return np.concatenate(found), np.array([len(points) for points in found])

    def transform(self, X: Any) -> Any:
        """The bins, as floats with NaN for a missing value: a frame for a frame, and an array otherwise."""
        X = as_table(X, self)
        columns = by_columns(new_columns(self, X).T).T
        self.bins_.replace(columns)
        kept = [j for j, known in enumerate(self.categories_) if known is not None]
        if isinstance(X, pd.DataFrame):
            frame = pd.DataFrame(columns.T, index=X.index, columns=X.columns, copy=False)
            for j in kept:
                frame.isetitem(j, X.iloc[:, j].array)
            return frame
        if not kept:
            return columns.T
        cells = X if is_plain(X.dtype) else X.astype(object)
        result = columns.T.astype(np.result_type(cells, columns), copy=False)
        result[:, kept] = cells[:, kept]
        return result

    def describe(self) -> str:
        """Each column's bins."""
        check_is_fitted(self)
        lines = [f"{type(self).__name__}, bins closed on the right:"]
        for name, known, points in zip(column_names(self), self.categories_, self.cut_points_, strict=True):
            text = "  ".join(bin_labels(points)) if known is None else f"{len(known)} categories, kept as they are"
            lines.append(f"  {name}: {text}")
        return "\n".join(lines)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "bins_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = self.supervised
        return tags


def cut_texts(cut_points: Array) -> list[str]:
    """The cuts as text, with six digits or as many as it takes to tell them apart."""
    for digits in range(6, 18):
        texts = [f"{cut:.{digits}g}" for cut in cut_points]
        if len(set(texts)) == len(set(cut_points.tolist())):
            break
    return texts


def bin_labels(cut_points: Array) -> list[str]:
    """Each bin as an interval, with as many digits as it takes to tell the cuts apart.

    Examples
    --------
    >>> bin_labels(np.array([2.45, 4.75]))
    ['(-inf, 2.45]', '(2.45, 4.75]', '(4.75, inf)']
    """
    texts = cut_texts(cut_points)
    lows, highs = ["-inf", *texts], [*(f"{text}]" for text in texts), "inf)"]
    return [f"({low}, {high}" for low, high in zip(lows, highs, strict=True)]


class EqualWidthDiscretizer(Discretizer):
    r"""Bins of equal width between each column's least and greatest value.

    Parameters
    ----------
    n_bins : int or "auto"
        ``"auto"`` takes, for each column, the number of bins up to ``max_bins`` with the least leave-one-out estimate
        of entropy, :math:`-\sum_i n_i \ln((n_i - 1) / w)` for bins of width :math:`w` and sizes :math:`n_i \ge 2`.
    max_bins : int
        The most bins that ``"auto"`` tries.
    weka_placement : bool
        With ``"auto"``, repeat a defect of Weka 3.6: the cuts are spaced for ``max_bins`` bins however few were
        chosen, so the last bin takes all the rest. It is there only to reproduce published results.
    categorical_features : None, "all" or list
        Names or positions of columns whose numbers stand for categories.

    Examples
    --------
    >>> EqualWidthDiscretizer(n_bins=4).fit([[0.0], [1.0], [8.0]]).cut_points_
    [array([2., 4., 6.])]
    """

    def __init__(
        self,
        n_bins: int | str = 10,
        *,
        max_bins: int = 10,
        weka_placement: bool = False,
        categorical_features: Any = None,
    ) -> None:
        self.n_bins = n_bins
        self.max_bins = max_bins
        self.weka_placement = weka_placement
        self.categorical_features = categorical_features

    def check_parameters(self) -> None:
        _check_bins(self.n_bins, "auto")
        check_integer("max_bins", self.max_bins)
        if self.weka_placement and self.n_bins != "auto":
            raise InvalidInputError(f"weka_placement applies only to n_bins='auto', and n_bins is {self.n_bins!r}.")
        if not isinstance(self.n_bins, str) and not fits_in_memory(size := self.n_bins * self.n_features_in_):
            raise too_large(size, f"n_bins is {self.n_bins:,}; use fewer.")

    def cut(self, column: Column) -> Array:
        if isinstance(self.n_bins, str):
            most = int(min(self.max_bins, len(column.values)))
            n_bins = cuts.least_entropy_bins(column.values, column.weights, most)
        else:
            n_bins = self.n_bins
        spacing = self.max_bins if self.weka_placement else n_bins
        return cuts.equal_width_cuts(float(column.values[0]), float(column.values[-1]), spacing, n_bins - 1)


class EqualFrequencyDiscretizer(Discretizer):
    """Bins that hold about as many values each, by Weka's rule. Equal values stay together, so bins may be fewer.

    Parameters
    ----------
    n_bins : int or "sqrt"
        ``"sqrt"`` is proportional discretization (Yang and Webb 2009): the square root of the number of known values.
    categorical_features : None, "all" or list
        Names or positions of columns whose numbers stand for categories.

    Examples
    --------
    >>> EqualFrequencyDiscretizer(n_bins=2).fit([[1.0], [2.0], [3.0], [100.0]]).cut_points_
    [array([2.5])]
    """

    def __init__(self, n_bins: int | str = 10, *, categorical_features: Any = None) -> None:
        self.n_bins = n_bins
        self.categorical_features = categorical_features

    def check_parameters(self) -> None:
        _check_bins(self.n_bins, "sqrt")

    def _cut_all(self, columns: Array, orders: Indices, codes: Indices, weights: Array) -> tuple[Array, Indices]:
        n_bins = 0.0 if isinstance(self.n_bins, str) else float(self.n_bins)
        return cuts.frequency_cuts(columns, orders, codes, weights, n_bins, 0.0)


class FixedFrequencyDiscretizer(Discretizer):
    """Bins of about ``bin_size`` values, so that their number grows with the data (Yang and Webb 2009).

    As in Weka, ``N`` values get at most ``N // bin_size + 1`` bins: the first aims at ``bin_size`` values, and the
    others share the rest evenly.

    Parameters
    ----------
    bin_size : float
        The number of values that a bin aims at.
    categorical_features : None, "all" or list
        Names or positions of columns whose numbers stand for categories.

    Examples
    --------
    >>> FixedFrequencyDiscretizer(bin_size=30).fit(np.arange(89.0)[:, None]).cut_points_
    [array([29.5, 59.5])]
    """

    def __init__(self, bin_size: float = 30, *, categorical_features: Any = None) -> None:
        self.bin_size = bin_size
        self.categorical_features = categorical_features

    def check_parameters(self) -> None:
        check_number("bin_size", self.bin_size, strict=True)

    def _cut_all(self, columns: Array, orders: Indices, codes: Indices, weights: Array) -> tuple[Array, Indices]:
        return cuts.frequency_cuts(columns, orders, codes, weights, 0.0, float(self.bin_size))


class MDLDiscretizer(Discretizer):
    """Cuts of least class entropy, made for as long as they shorten the description (Fayyad and Irani 1993).

    A column that says too little about the class is left as one bin.

    Parameters
    ----------
    categorical_features : None, "all" or list
        Names or positions of columns whose numbers stand for categories.

    Examples
    --------
    >>> MDLDiscretizer().fit([[4.0]] * 20 + [[6.0]] * 20, ["a"] * 20 + ["b"] * 20).cut_points_
    [array([5.])]
    """

    supervised = True

    def __init__(self, *, categorical_features: Any = None) -> None:
        self.categorical_features = categorical_features

    def _cut_all(self, columns: Array, orders: Indices, codes: Indices, weights: Array) -> tuple[Array, Indices]:
        return cuts.mdl_cuts(columns, orders, codes, weights, _n_log_n(len(codes), weights))


class LeastLossDiscretizer(Discretizer):
    """The cuts that keep the most mutual information between a column and the class.

    Parameters
    ----------
    n_bins : int
        The most bins. Fewer are used where more would add nothing.
    exact : bool or "auto"
        True finds the best cuts, by dynamic programming. False runs it on 512 evenly spread places to cut, and then
        moves each cut to the best place nearby. ``"auto"`` is exact for columns with at most 2,000 places to cut.
    min_bin_size : float
        The fewest rows, or the least weight, in a bin. Without it, noise is cut into tiny pure bins.
    categorical_features : None, "all" or list
        Names or positions of columns whose numbers stand for categories.

    Examples
    --------
    >>> LeastLossDiscretizer(n_bins=3).fit(np.arange(6.0)[:, None], list("aabbba")).cut_points_
    [array([1.5, 4.5])]
    """

    supervised = True

    def __init__(
        self, n_bins: int = 10, exact: bool | str = "auto", *, min_bin_size: float = 0, categorical_features: Any = None
    ) -> None:
        self.n_bins = n_bins
        self.exact = exact
        self.min_bin_size = min_bin_size
        self.categorical_features = categorical_features

    def check_parameters(self) -> None:
        check_integer("n_bins", self.n_bins)
        check_number("min_bin_size", self.min_bin_size)
        if self.exact not in (True, False, "auto"):
            raise InvalidInputError(f"exact is {self.exact!r}; give True, False or 'auto'.")

    def cut(self, column: Column) -> Array:
        exact_up_to = 2000 if self.exact == "auto" else math.inf if self.exact else 0
        data = (
            column.values,
            column.classes,
            column.weights,
            column.n_classes,
            _n_log_n(len(column.values), column.weights),
        )
        return least_loss_cuts(*data, int(self.n_bins), float(self.min_bin_size), exact_up_to)


_BY_NAME: dict[str, Callable[[], Discretizer]] = {
    "equal_frequency": EqualFrequencyDiscretizer,
    "equal_width": EqualWidthDiscretizer,
    "auto_width": partial(EqualWidthDiscretizer, "auto"),
    "proportional": partial(EqualFrequencyDiscretizer, "sqrt"),
    "fixed_frequency": FixedFrequencyDiscretizer,
    "mdl": MDLDiscretizer,
    "least_loss": LeastLossDiscretizer,
}


def fitted_discretizer(
    discretizer: Any, classifier: Any, columns: Array, codes: Indices, weights: Array
) -> Discretizer:
    """A copy of ``discretizer``, or of the one so named, fitted on the table that ``classifier`` has read.

    None stands for ten bins of equal frequency, and a frozen discretizer keeps its cuts.
    """
    fitted: Discretizer
    if discretizer is None:
        fitted = EqualFrequencyDiscretizer()
    elif isinstance(discretizer, str):
        fitted = _BY_NAME[check_choice("discretizer", discretizer, _BY_NAME)]()
    else:
        frozen = isinstance(discretizer, FrozenEstimator)
        original = discretizer.estimator if frozen else discretizer
        if not isinstance(original, Discretizer):
            raise InvalidInputError(
                f"discretizer is {discretizer!r}; give an optclass.baselines.Discretizer or one of "
                f"{', '.join(_BY_NAME)}. Put any other transformer in a Pipeline, with categorical_features='all'."
            )
        fitted = copy.copy(original)
        if frozen:
            _check_frozen(fitted, classifier)
            return fitted
        fitted.__dict__.pop("feature_names_in_", None)
    if hasattr(classifier, "feature_names_in_"):
        fitted.feature_names_in_ = classifier.feature_names_in_
    fitted.n_features_in_, fitted.categories_ = classifier.n_features_in_, classifier.categories_
    fitted._time_columns = classifier._time_columns
    fitted.check_parameters()
    return fitted._fit_columns(columns, codes, weights)


def _check_frozen(discretizer: Discretizer, classifier: Any) -> None:
    check_is_fitted(discretizer)
    kinds = [[known is None for known in model.categories_] for model in (discretizer, classifier)]
    named = hasattr(discretizer, "feature_names_in_") and hasattr(classifier, "feature_names_in_")
    if kinds[0] != kinds[1] or (named and column_names(discretizer) != column_names(classifier)):
        raise InvalidInputError("The frozen discretizer was fitted on other columns than those of X.")


def _n_log_n(n_rows: int, weights: Array) -> Array:
    """The table of ``n ln n``, which serves only where counts are whole."""
    return np.empty(0) if len(weights) else cuts.n_log_n_table(n_rows)


def _check_bins(n_bins: Any, word: str) -> None:
    if isinstance(n_bins, str):
        check_choice("n_bins", n_bins, [word])
    else:
        check_integer("n_bins", n_bins)
