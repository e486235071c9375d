"""Choosing columns by the information about the class that they add."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import xlogy
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from optclass.baselines import EqualFrequencyDiscretizer
from optclass.core.arrays import Array, Indices
from optclass.core.conditioning.long_integers import from_origins, origins_of
from optclass.core.errors import check_choice, check_integer
from optclass.core.estimator import DescribedEstimator
from optclass.core.inputs.coded_columns import coded_table
from optclass.core.inputs.labels import encode_labels
from optclass.core.inputs.seeds import draw_seed
from optclass.core.inputs.tables import as_table
from optclass.prepare.base import input_names

_SHUFFLES = 3
"""So many shuffles of a column measure the information that it would show by chance."""
_STANDARD_ERRORS = 4.0
"""A gain is clear if it is this far above chance, so that hardly any of thousands of noise columns passes."""


def choose_columns(
    table: Array, categories: list[list[str] | None], codes: Indices, n_columns: int | str, n_bins: int, seed: int
) -> tuple[list[int], list[float]]:
    """The chosen columns in order of choice, and the bits that each adds: see :class:`InformationSelector`."""
    automatic = isinstance(n_columns, str) and check_choice("n_columns", n_columns, ["auto"])
    wanted = table.shape[1] if automatic else min(check_integer("n_columns", n_columns), table.shape[1])
    n_bins = min(n_bins, max(2, round(len(table) ** 0.5 / 1.5)))
    cells = [_cells(column, known is None, n_bins) for column, known in zip(table.T, categories, strict=True)]
    rng = np.random.default_rng(seed)
    shuffles = [rng.permutation(len(table)) for _ in range(_SHUFFLES)]

    def added(given: Indices, column: Indices) -> tuple[float, bool]:
        """What ``column`` adds to ``given`` beyond chance, and whether that is clear of the noise."""
        left = _uncertainty(codes, given, column)
        by_chance = float(np.mean([_uncertainty(codes, given, column[order]) for order in within]))
        # 2n times the information found by chance is about chi-squared, whose variance is twice its mean.
        noise = np.sqrt(max(before - by_chance, 0.5 / len(codes)) * (1 + 1 / _SHUFFLES) / len(codes))
        return by_chance - left, bool(by_chance - left > _STANDARD_ERRORS * noise)

    chosen: list[int] = []
    bits: list[float] = []
    gains = dict.fromkeys(range(table.shape[1]), np.inf)
    given = np.zeros(len(table), np.intp)
    while gains and len(chosen) < wanted:
        before = _uncertainty(codes, given, given)
        # Shuffling among rows that agree on the given column keeps what the two columns say about each other.
        ranks = np.argsort(np.argsort(given, kind="stable"))
        within = [order[np.argsort(given[order], kind="stable")][ranks] for order in shuffles]
        for j in list(gains):
            gain, clear = added(given, cells[j])
            gains[j] = min(gains[j], gain) if len(chosen) > 1 else gain
            if automatic and chosen and not clear:
                del gains[j]
        if gains:
            chosen.append(max(gains, key=gains.__getitem__))
            bits.append(max(gains.pop(chosen[-1]), 0.0) / np.log(2).item())
            given = cells[chosen[-1]]
    return chosen, bits


def _cells(column: Array, numeric: bool, n_bins: int) -> Indices:
    """Each row's category or equal-frequency bin; the missing cells form one more."""
    known = ~np.isnan(column)
    if numeric and known.any():
        cuts = EqualFrequencyDiscretizer(n_bins).fit(column[known, None]).cut_points_[0]
        column = np.where(known, np.searchsorted(cuts, column), np.nan)
    return pd.factorize(column, use_na_sentinel=False)[0]


def _uncertainty(codes: Indices, first: Indices, second: Indices) -> float:
    """The entropy of the class given two columns, in nats."""

    def mass(cells: Indices) -> float:
        counts = np.bincount(cells if cells.max() < 4 * len(cells) else pd.factorize(cells)[0])
        return float(xlogy(counts, counts).sum())

    pairs = first * (second.max() + 1) + second
    return (mass(pairs) - mass(pairs * (codes.max() + 1) + codes)) / len(codes)


class InformationSelector(TransformerMixin, DescribedEstimator):
    """Keep the columns that add most information about the class. They may hold categories and missing cells.

    The first column is the most informative one. Each next one has the largest conditional mutual information with the
    class, given the chosen column that explains it best (Fleuret, 2004), so a copy of a chosen column adds nothing.
    The information that a column shows when its rows are shuffled is subtracted, so an identifier adds nothing either.

    Parameters
    ----------
    n_columns
        How many to keep. ``"auto"`` goes on while a column adds clearly more than chance, and keeps at least one.
    n_bins
        The most equal-frequency bins in which a column of numbers is measured.
    random_state
        Seeds the shuffles.

    Attributes
    ----------
    order_ : ndarray
        The positions of the chosen columns, in order of choice. ``transform`` keeps the table's order.
    gains_ : ndarray
        The bits that each adds.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> InformationSelector(2).fit(X, y).get_feature_names_out().tolist()
    ['alcohol', 'flavanoids']
    """

    categories_: list[list[str] | None]

    def __init__(self, n_columns: int | str = "auto", *, n_bins: int = 10, random_state: Any = 0) -> None:
        self.n_columns = n_columns
        self.n_bins = n_bins
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the columns."""
        n_bins = check_integer("n_bins", self.n_bins, 2)
        table = from_origins(self, coded_table(self, X, reset=True), X, reset=True)
        _, codes = encode_labels(y, len(table))
        order, gains = choose_columns(
            table, self.categories_, codes, self.n_columns, n_bins, draw_seed(self.random_state)
        )
        self.order_, self.gains_ = np.array(order), np.array(gains)
        self.categories_ = [None if known is None else [] for known in self.categories_]
        return self

    def transform(self, X: Any) -> Any:
        """The chosen columns as they are: a frame stays a frame."""
        check_is_fitted(self, "order_")
        X = as_table(X, self)
        table, kept = coded_table(self, X, reset=False), np.sort(self.order_)
        if isinstance(X, pd.DataFrame):
            return X.iloc[:, kept]
        if origins_of(self) and X.dtype.kind in "iu":  # Floats would merge its values.
            return X[:, kept]
        return table[:, kept] if all(self.categories_[j] is None for j in kept) else np.asarray(X, object)[:, kept]

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names of the chosen columns."""
        return np.array(input_names(self, input_features), object)[np.sort(self.order_)]

    def describe(self) -> str:
        """The chosen columns in order of choice, with the information that each adds."""
        names = input_names(self, None)
        return "\n".join(f"{names[j]}: adds {gain:.3f} bits" for j, gain in zip(self.order_, self.gains_, strict=True))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags
