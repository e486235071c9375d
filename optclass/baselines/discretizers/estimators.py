"""The five discretizers, and the choice of one by name."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from optclass.baselines.discretizers import cuts
from optclass.baselines.discretizers.base import Column, Discretizer
from optclass.baselines.discretizers.least_loss import least_loss_cuts
from optclass.baselines.limits import fits_in_memory, too_large
from optclass.core.arrays import Array, Indices
from optclass.core.conditioning.long_integers import origins_of, set_origins
from optclass.core.errors import InvalidInputError, check_choice, check_integer, check_number
from optclass.core.inputs.tables import column_names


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

    def cut(self, column: Column) -> Array:
        total = column.total
        n_bins = float(max(math.floor(math.sqrt(total)), 1) if isinstance(self.n_bins, str) else self.n_bins)
        return cuts.frequency_cuts(column.values, column.weights, total, n_bins, total / n_bins)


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

    def cut(self, column: Column) -> Array:
        total, size = column.total, float(self.bin_size)
        return cuts.frequency_cuts(column.values, column.weights, total, np.floor(total / size) + 1, size)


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

    def cut(self, column: Column) -> Array:
        return cuts.mdl_cuts(column.values, column.classes, column.weights, column.n_classes, _n_log_n(column))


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
        data = column.values, column.classes, column.weights, column.n_classes, _n_log_n(column)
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
    set_origins(fitted, origins_of(classifier))
    fitted.check_parameters()
    return fitted._fit_columns(columns, codes, weights)


def _check_frozen(discretizer: Discretizer, classifier: Any) -> None:
    """Refuse a frozen discretizer that is unfitted, or whose columns are not the classifier's."""
    check_is_fitted(discretizer)
    kinds = [[known is None for known in model.categories_] for model in (discretizer, classifier)]
    named = hasattr(discretizer, "feature_names_in_") and hasattr(classifier, "feature_names_in_")
    if kinds[0] != kinds[1] or (named and column_names(discretizer) != column_names(classifier)):
        raise InvalidInputError("The frozen discretizer was fitted on other columns than those of X.")


def _n_log_n(column: Column) -> Array:
    """The table of ``n ln n``, which serves only where counts are whole."""
    return np.empty(0) if len(column.weights) else cuts.n_log_n_table(len(column.values))


def _check_bins(n_bins: Any, word: str) -> None:
    """Refuse an ``n_bins`` that is neither a positive whole number nor this ``word``."""
    if isinstance(n_bins, str):
        check_choice("n_bins", n_bins, [word])
    else:
        check_integer("n_bins", n_bins)
