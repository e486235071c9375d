"""Averaged one-dependence estimators."""

from typing import Any

from optclass.baselines.bayes.base import IncrementalBayesClassifier
from optclass.baselines.bayes.one_dependence import aode_scores
from optclass.core.arrays import Array
from optclass.core.errors import check_number


class AODE(IncrementalBayesClassifier):
    r"""Averaged one-dependence estimators (Webb, Boughton and Wang 2005), with Weka's smoothing.

    Each known column :math:`j` in turn is the *superparent* of all the others, and a class scores
    :math:`\sum_j p(c, x_j) \prod_{i \ne j} p(x_i \mid c, x_j)`. A row with no superparent is left to naive Bayes.

    Parameters
    ----------
    discretizer : Discretizer, str or None
        How numbers are binned, as in :class:`NaiveBayes`. None is ten bins of equal frequency.
    categorical_features : None, "all" or list
        Names or positions of columns whose numbers stand for categories.
    alpha : float
        What is added to every count.
    min_count : float
        A value is a superparent only if at least so many training rows hold it.

    Examples
    --------
    Exclusive or, which naive Bayes cannot learn:

    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> AODE().fit(X, y).predict(X)
    array([0, 1, 1, 0])
    """

    def __init__(
        self, discretizer: Any = None, categorical_features: Any = None, *, alpha: float = 1.0, min_count: float = 1
    ) -> None:
        self.discretizer = discretizer
        self.categorical_features = categorical_features
        self.alpha = alpha
        self.min_count = min_count

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("min_count", self.min_count)

    def _n_paired(self) -> int:
        return self.n_features_in_

    def _scores(self, block: Array) -> Array:
        slots = self._slots(block)
        return self._naive_for_orphans(slots, aode_scores(self.counts_, slots, self.min_count))

    def _rule(self) -> str:
        return "the average of one model for each column, in which all the others depend on it and on the class."
