"""What the Bayesian classifiers share: reading and binning a table, counting it, and turning scores into answers."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from optclass.baselines.bayes.counts import Counts, log_shares, pair_lengths
from optclass.baselines.bayes.scoring import row_shares, table_sums
from optclass.baselines.discretizers.base import bin_labels
from optclass.baselines.discretizers.bins import Bins, Slots
from optclass.baselines.discretizers.estimators import fitted_discretizer
from optclass.baselines.limits import fits_in_memory, too_large
from optclass.baselines.table import column_position, declared_classes, new_columns, training_columns, weighted_rows
from optclass.core.arrays import Array, Indices, by_columns
from optclass.core.conditioning.long_integers import shifted_names
from optclass.core.errors import InvalidInputError, check_number
from optclass.core.estimator import DescribedEstimator
from optclass.core.inputs.labels import check_labels, encode_labels
from optclass.core.inputs.tables import column_names

_BATCH = 8192
"""Rows are counted and scored so many at a time, so that they stay in the cache and Ctrl-C is heard."""

_MOST_DESCRIBED = 250
"""``describe`` lists at most so many columns."""

_ALPHA_RANGE = 1e-12, 1e12
"""Pairs are counted in units of ``alpha``. Within this range their products neither overflow nor underflow."""


class BayesClassifier(ClassifierMixin, DescribedEstimator):
    """A classifier that learns from the counts of binned numbers and of categories.

    A weight counts as that many copies of its row. The declared categories of a pandas categorical, in ``X`` or in
    ``y``, count in the smoothing whether or not they occur, but a class with no rows is never predicted. A category
    first seen in ``predict`` is a missing value.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels that occur in ``y``, or that ``partial_fit`` was told of.
    declared_classes_ : ndarray
        These and the unused categories of a categorical ``y``, sorted. The fitted tables have an entry for each.
    categories_ : list
        For each column, its categories as text, or None if it holds numbers.
    discretizer_ : Discretizer
        The discretizer, fitted on the training rows.
    counts_ : Counts
        The weight of each class with each value.
    """

    discretizer: Any
    alpha: float
    categorical_features: Any
    categories_: list[list[str] | None]
    classes_: np.ndarray
    declared_classes_: np.ndarray
    counts_: Counts

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the discretizer and the classifier on these rows."""
        return self._start(X, y, None, sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row; the first of them on a tie."""
        best = self._answers(X, lambda scores: scores.argmax(axis=1))
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each class in ``classes_``."""
        return self._answers(X, lambda scores: row_shares(scores)[0])

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of the probabilities, accurate even where these underflow."""
        return self._answers(X, lambda scores: log_softmax(np.ascontiguousarray(scores), axis=1))

    def likelihoods(self, column: int | str) -> pd.DataFrame:
        """The smoothed probability of each bin or category of one column (rows), given each class (columns)."""
        check_is_fitted(self)
        j = column_position(self, column, "column")
        low, high = self.counts_.first[self.counts_.places[j] :][:2]
        shares = np.exp(log_shares(self.counts_.singles[low:high], np.array([0, high - low]), self.counts_.alpha))
        labels = self._value_labels(j)
        return pd.DataFrame(
            shares[: len(labels), self._listed()], pd.Index(labels, name=shifted_names(self)[j]), self.classes_
        )

    def describe(self) -> str:
        """The rule, the classes, and what the model makes of each column."""
        check_is_fitted(self)
        sizes = zip(self.classes_, self.counts_.classes[self._listed()], strict=True)
        weights = (f"{label} ({weight:g})" for label, weight in sizes)
        lines = [f"{type(self).__name__}: {self._rule()}", f"Classes (rows): {', '.join(weights)}"]
        lines += [f"  {name}{self._about(j)}" for j, name in enumerate(shifted_names(self)[:_MOST_DESCRIBED])]
        if self.n_features_in_ > _MOST_DESCRIBED:
            lines.append(f"  and {self.n_features_in_ - _MOST_DESCRIBED:,} more columns")
        return "\n".join(lines)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "counts_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_parameters(self) -> None:
        check_number("alpha", self.alpha, *_ALPHA_RANGE)

    def _listed(self) -> Indices | slice:
        """Where ``classes_`` are among ``declared_classes_``."""
        everyone = len(self.classes_) == len(self.declared_classes_)
        return slice(None) if everyone else np.searchsorted(self.declared_classes_, self.classes_)

    def _bins(self) -> Bins:
        """The cuts by which numbers become slots."""
        return self.discretizer_.bins_

    def _fit_bins(self, columns: Array, codes: Indices, weights: Array) -> None:
        self.discretizer_ = fitted_discretizer(self.discretizer, self, columns, codes, weights)

    def _places(self) -> Indices:
        """Each column's place in the order of the slots."""
        return np.arange(self.n_features_in_)

    def _n_paired(self) -> int:
        """How many columns, from the start of that order, are counted in pairs."""
        return 0

    def _extra_size(self, first: Indices) -> float:
        """How many numbers the model needs for each class, besides its counts."""
        return 0

    def _learn(self, columns: Array, codes: Indices, weights: Array) -> None:
        """Count these rows. An empty array of ``weights`` stands for weights of 1."""
        for rows, block in batches(columns):
            self.counts_.add(self._slots(block), codes[rows], weights[rows])

    def _scores(self, block: Array) -> Array:
        """The logarithm of each row's score for each declared class."""
        raise NotImplementedError

    def _rule(self) -> str:
        """The model in one sentence, for :meth:`describe`."""
        raise NotImplementedError

    def _about(self, j: int) -> str:
        """What follows a column's name in :meth:`describe`."""
        labels = self._value_labels(j)
        return ": " + "  ".join(labels[:20]) + (f"  and {len(labels) - 20:,} more" if len(labels) > 20 else "")

    def _value_labels(self, j: int) -> list[str]:
        """The bins or categories of column ``j``, as text."""
        known = self.categories_[j]
        return bin_labels(self._bins().by_column()[j]) if known is None else known

    def _start(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        """Forget any earlier fit and learn from these rows. After an error the model is unfitted."""
        self._forget()
        try:
            self._check_parameters()
            columns = training_columns(self, X, reset=True)
            self.classes_, self.declared_classes_, codes = _read_classes(y, columns.shape[1], classes)
            columns, codes, weights = weighted_rows(columns, codes, sample_weight)
            self._fit_bins(columns, codes, weights)
            places, n_paired, n_classes = self._places(), self._n_paired(), len(self.declared_classes_)
            first = self._layout(places, n_paired, n_classes)
            self.counts_ = Counts.zeros(places, first, n_paired, n_classes, self.alpha)
            self._learn(columns, codes, weights)
            self._note_inputs(sample_weight=sample_weight is not None)
        except BaseException:
            self._forget()
            raise
        return self

    def _forget(self) -> None:
        """Delete the fitted attributes."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _layout(self, places: Indices, n_paired: int, n_classes: int) -> Indices:
        """Each column's first slot, once it is sure that the tables will fit."""
        sizes = np.maximum(self._bins().n_cuts + 1, [len(known) if known else 1 for known in self.categories_])
        first = np.append(0, (sizes[places.argsort()] + 1).cumsum())
        needed = (4 * first[-1] + pair_lengths(first, n_paired).sum() + self._extra_size(first)) * n_classes
        if fits_in_memory(needed):
            return first
        j = int(sizes.argmax())
        raise too_large(
            needed,
            f"There are {len(sizes):,} columns and {n_classes:,} classes, and column {column_names(self)[j]!r} has the "
            f"most values, {sizes[j]:,}. Drop it if it is an identifier, or use fewer bins, columns or classes.",
        )

    def _slots(self, block: Array) -> Slots:
        """The slots of the rows of ``block``, which is given by columns."""
        return self._bins().slots(block, self.counts_.places, self.counts_.first)

    def _naive_scores(self, slots: Slots) -> Array:
        """The logarithms of the scores of naive Bayes."""
        table = log_shares(self.counts_.singles, self.counts_.first, self.counts_.alpha)
        table[: self.counts_.first[1]] += self.counts_.log_prior()
        return table_sums(table, slots)

    def _naive_for_orphans(self, slots: Slots, scores: Array) -> Array:
        """``scores``, with those of naive Bayes for the rows that have no superparent."""
        if (orphans := scores[:, 0] == -np.inf).any():
            scores[orphans] = self._naive_scores(slots[orphans])
        return scores

    def _answers(self, X: Any, answer: Callable[[Array], Array]) -> Array:
        """What ``answer`` makes of the rows' logarithmic scores for ``classes_``, taken a batch at a time."""
        parts = [answer(self._scores(block)[:, self._listed()]) for _, block in batches(new_columns(self, X))]
        return np.concatenate(parts, out=np.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype))


class IncrementalBayesClassifier(BayesClassifier):
    """A Bayesian classifier whose statistics are sums over the rows, so that it can learn batch by batch."""

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows. New classes and categories may appear in any batch.

        The first batch fixes the bins. To fix them beforehand, give a fitted discretizer wrapped in
        :class:`sklearn.frozen.FrozenEstimator`; the batches then give the model of one ``fit``.
        """
        if not self.__sklearn_is_fitted__():
            return self._start(X, y, classes, sample_weight)
        self._check_parameters()
        before = copy.deepcopy(self.categories_)
        try:
            columns = training_columns(self, X, reset=False)
            listed, declared, codes = _read_classes(y, columns.shape[1], classes)
            listed = joined_classes(self.classes_, listed)[0]
            known, moved, positions = joined_classes(self.declared_classes_, declared)
            columns, codes, weights = weighted_rows(columns, positions[codes], sample_weight)
            first = self._layout(self.counts_.places, self.counts_.n_paired, len(known))
        except BaseException:
            self.categories_ = before
            raise
        if len(known) > len(self.declared_classes_) or first[-1] > self.counts_.first[-1]:
            self._grow(first, moved, len(known))
        self.classes_, self.declared_classes_ = listed, known
        weighted = sample_weight is not None or "sample_weight" in getattr(self, "fitted_with_", ())
        self._note_inputs(sample_weight=weighted, batches=True)
        self._learn(columns, codes, weights)
        return self

    def _grow(self, first: Indices, positions: Indices, n_classes: int) -> None:
        """Move the statistics to the layout ``first``, with the old classes at ``positions`` among ``n_classes``."""
        self.counts_ = self.counts_.grown(first, positions, n_classes)


def batches(columns: Array) -> Iterable[tuple[slice, Array]]:
    """Runs of rows, each with its part of ``columns`` in C order."""
    runs = (slice(start, start + _BATCH) for start in range(0, columns.shape[1], _BATCH))
    return ((rows, by_columns(columns[:, rows].T).T) for rows in runs)


def _read_classes(y: Any, n_rows: int, announced: Any) -> tuple[np.ndarray, np.ndarray, Indices]:
    """The classes that occur or are ``announced``; these and the declared ones; and each row's place in the latter."""
    classes, codes = encode_labels(y, n_rows)
    listed = classes if announced is None else joined_classes(classes, announced)[0]
    declared = joined_classes(listed, declared_classes(y, classes))[0]
    return listed, declared, codes if len(declared) == len(classes) else np.searchsorted(declared, classes)[codes]


def joined_classes(old: np.ndarray, new: Any) -> tuple[np.ndarray, Indices, Indices]:
    """The sorted union of two lists of labels, and the positions of each list in it."""
    new = check_labels(new, len(new))
    if len(old) and len(new) and isinstance(old[0], str) != isinstance(new[0], str):
        raise InvalidInputError(f"The class labels mix types: {old[0]!r} and {new[0]!r}. Convert them all to text.")
    classes, positions = encode_labels(np.concatenate([old, new]), len(old) + len(new))
    return classes, positions[: len(old)], positions[len(old) :]
