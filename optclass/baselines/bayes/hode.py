"""The hidden one-dependence estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from optclass.baselines.bayes.base import BayesClassifier
from optclass.baselines.bayes.counts import add_vectors, log_shares
from optclass.baselines.bayes.scoring import row_shares, table_sums
from optclass.baselines.discretizers.bins import Slots
from optclass.baselines.limits import fits_in_memory
from optclass.baselines.table import all_weights
from optclass.core.arrays import Array, Indices
from optclass.core.errors import as_invalid_input, check_choice, check_integer, check_number

_STATES = (2, 3, 4, 6, 8, 12, 16, 24, 32)
"""The numbers of hidden states that ``n_states="auto"`` tries."""

_EM_ROWS = 2**16
"""A step of EM takes so many rows at a time, which bounds its memory."""


@dataclass
class _Mixture:
    """What one run of EM found."""

    log_weights: Array
    log_tables: Array
    log_likelihood: float
    n_iter: int


class HODE(BayesClassifier):
    r"""The hidden one-dependence estimator (Flores, Gámez, Martínez and Puerta 2009); our reconstruction.

    One hidden variable :math:`h`, fitted by EM, stands in for all of AODE's superparents: a class scores
    :math:`\sum_h p(c, h) \prod_i p(x_i \mid c, h)`. Its tables grow with the number of columns, not with its square.

    Parameters
    ----------
    discretizer : Discretizer, str or None
        How numbers are binned, as in :class:`NaiveBayes`. None is ten bins of equal frequency.
    categorical_features : None, "all" or list
        Names or positions of columns whose numbers stand for categories.
    n_states : int or "auto"
        How many values the hidden variable has. ``"auto"`` tries 1, 2, 3, 4, 6, 8, ... 32 for as long as Akaike's
        criterion improves. With one state the model is naive Bayes.
    alpha : float
        What is added to every count; a class's own is shared among its states.
    max_iter : int
        The most steps of EM for each number of states.
    tol : float
        EM ends when a step gains less log-likelihood than this for each row.
    random_state : int, RandomState or None
        Seeds the tables that EM starts from.

    Attributes
    ----------
    n_states_ : int
    n_iter_ : int
        The steps of EM that the chosen model took.
    log_weights_ : ndarray of shape (classes, states)
        The logarithm of :math:`p(c, h)`.
    log_tables_ : ndarray of shape (slots, classes, states)
        The logarithm of :math:`p(x_i \mid c, h)`: each column's values in turn, then a row of zeros for a missing cell.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 25, [0, 1, 1, 0] * 25
    >>> model = HODE().fit(X, y)
    >>> model.n_states_, model.score(X, y)
    (2, 1.0)
    """

    def __init__(
        self,
        discretizer: Any = None,
        categorical_features: Any = None,
        *,
        n_states: int | str = "auto",
        alpha: float = 1.0,
        max_iter: int = 100,
        tol: float = 1e-3,
        random_state: Any = 0,
    ) -> None:
        self.discretizer = discretizer
        self.categorical_features = categorical_features
        self.n_states = n_states
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if isinstance(self.n_states, str):
            check_choice("n_states", self.n_states, ["auto"])
        else:
            check_integer("n_states", self.n_states)
        check_integer("max_iter", self.max_iter)
        check_number("tol", self.tol)

    def _extra_size(self, first: Indices) -> float:
        return _work_space(int(first[-1]), 1 if isinstance(self.n_states, str) else self.n_states)

    def _learn(self, columns: Array, codes: Indices, weights: Array) -> None:
        slots, counts = self._slots(columns), self.counts_
        counts.add(slots, codes, weights)
        weights = all_weights(weights, len(codes))
        with as_invalid_input():
            random = check_random_state(self.random_state)
        auto = isinstance(self.n_states, str)
        best = self._em(slots, codes, weights, 1 if auto else int(self.n_states), random)
        # A state has one free parameter for each value that occurs in a class, but for one a column, and its weight.
        occurring = np.add.reduceat(
            np.delete(counts.singles, counts.missing, axis=0) > 0, counts.first[:-1] - np.arange(len(columns))
        )
        per_state = np.maximum(occurring - 1, 0).sum() + np.count_nonzero(counts.classes)
        for n_states in _STATES if auto else ():
            if not fits_in_memory(_work_space(len(counts.singles), n_states) * len(self.declared_classes_)):
                break
            mixture = self._em(slots, codes, weights, n_states, random)
            if mixture.log_likelihood - best.log_likelihood <= (n_states - best.log_weights.shape[1]) * per_state:
                break
            best = mixture
        self.log_weights_, self.log_tables_, self.n_iter_ = best.log_weights, best.log_tables, best.n_iter
        self.n_states_ = best.log_weights.shape[1]

    def _em(self, slots: Slots, codes: Indices, weights: Array, n_states: int, random: Any) -> _Mixture:
        """The mixture of ``n_states`` that EM reaches from a random start."""
        counts, n_classes = self.counts_, len(self.declared_classes_)
        # The start depends on the counts alone, so that neither the order of the rows nor copies for weights matter.
        sums = counts.singles[:, :, None] * (
            random.exponential(size=(*counts.singles.shape, n_states)) if n_states > 1 else 1
        )
        states = np.repeat(counts.classes[:, None] / n_states, n_states, axis=1)
        previous, cells = -np.inf, slots * np.int32(n_classes) + codes[:, None].astype(np.int32)
        for n_iter in range(self.max_iter + 1):
            log_tables = log_shares(np.ascontiguousarray(sums).reshape(len(sums), -1), counts.first, counts.alpha)
            log_weights = np.log((states + self.alpha / n_states) / (states.sum() + self.alpha * n_classes))
            table, likelihood = log_tables.reshape(-1, n_states), 0.0
            sums = np.zeros((len(log_tables), n_classes, n_states))
            for start in range(0, len(slots), _EM_ROWS):
                rows = slice(start, start + _EM_ROWS)
                shares, log_sums = row_shares(table_sums(table, cells[rows]) + log_weights.take(codes[rows], axis=0))
                likelihood += weights[rows] @ log_sums
                add_vectors(
                    slots[rows], slots.shape[1], codes[rows], np.multiply(shares, weights[rows, None], order="C"), sums
                )
            if n_iter and abs(likelihood - previous) <= self.tol * counts.classes.sum():
                break
            previous = likelihood
            states = sums[: counts.first[1]].sum(axis=0)
        return _Mixture(log_weights, log_tables.reshape(-1, n_classes, n_states), likelihood, n_iter)

    def _scores(self, block: Array) -> Array:
        joint = table_sums(self.log_tables_.reshape(len(self.log_tables_), -1), self._slots(block))
        joint = (joint + self.log_weights_.ravel()).reshape(-1, self.n_states_)
        return row_shares(joint)[1].reshape(block.shape[1], -1)

    def _rule(self) -> str:
        return f"each class is a mixture of {self.n_states_} hidden states, in which the columns are independent."


def _work_space(n_slots: int, n_states: int) -> int:
    """How many numbers EM holds for each class."""
    return 8 * n_slots * max(n_states, 2)
