"""What the baselines add to the shared reading of a table: chosen and declared categories, and rows with weights."""

import sys
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from optclass.core.arrays import Array, Indices, by_columns
from optclass.core.conditioning.long_integers import from_origins, origins_of, set_origins
from optclass.core.errors import InvalidInputError
from optclass.core.inputs.coded_columns import category_text, coded_table, note_columns
from optclass.core.inputs.labels import encode_labels
from optclass.core.inputs.spellings import known_positions
from optclass.core.inputs.tables import as_table, check_columns, column_names
from optclass.core.inputs.weights import row_weights

_MOST_WEIGHT = 1e40
"""The heaviest row. Products of larger counts could overflow."""

_UNWEIGHTED = np.empty(0)


def training_columns(estimator: Any, X: Any, *, reset: bool) -> Array:
    """The :func:`~optclass.core.inputs.coded_columns.coded_table` of rows to learn from, transposed and in C order.

    New categories join ``estimator.categories_``. ``reset`` first notes the columns on ``estimator``.
    """
    given, X = X, as_table(X, estimator)
    if reset:
        note_columns(estimator, X)
        _choose_categories(estimator, X)
    else:
        check_columns(estimator, X, reset=False)
    if isinstance(X, pd.DataFrame):
        _add_declared(estimator.categories_, X)
    table = coded_table(estimator, X, reset=False, grow_to=sys.maxsize)
    if frozen := reset and isinstance(getattr(estimator, "discretizer", None), FrozenEstimator):
        set_origins(estimator, origins_of(estimator.discretizer.estimator))  # Its cuts count from them.
    table = from_origins(estimator, table, given, reset=reset and not frozen)
    return (table if table.flags.f_contiguous and table.flags.writeable else by_columns(table)).T


def new_columns(estimator: Any, X: Any) -> Array:
    """The coded table of new rows, transposed and in any layout. A category that the fit never saw is missing."""
    check_is_fitted(estimator)
    return from_origins(estimator, coded_table(estimator, X, reset=False, unseen=np.nan), X).T


def declared_classes(y: Any, classes: np.ndarray) -> np.ndarray:
    """The sorted categories of a categorical ``y``, whether or not a row has them; for another ``y``, ``classes``."""
    if isinstance(dtype := getattr(y, "dtype", None), pd.CategoricalDtype):
        return encode_labels(dtype.categories, len(dtype.categories))[0]
    return classes


def weighted_rows(columns: Array, codes: Indices, sample_weight: Any) -> tuple[Array, Indices, Array]:
    """The rows that have any weight, with their weights, which are empty if none are given."""
    if sample_weight is None:
        return columns, codes, _UNWEIGHTED
    weights = row_weights(sample_weight, len(codes))
    if weights.max() > _MOST_WEIGHT:
        raise InvalidInputError(f"sample_weight reaches {weights.max():g}; weights count rows, so stay below 1e40.")
    kept = weights > 0
    return (columns, codes, weights) if kept.all() else (columns.compress(kept, axis=1), codes[kept], weights[kept])


def all_weights(weights: Array, n_rows: int) -> Array:
    """The weights of :func:`weighted_rows`, one for each row."""
    return weights if len(weights) else np.ones(n_rows)


def column_position(estimator: Any, column: Any, parameter: str) -> int:
    """The position of the column that ``parameter`` gives by name or by position."""
    n_columns = estimator.n_features_in_
    if isinstance(column, Integral) and not isinstance(column, bool) and -n_columns <= int(column) < n_columns:
        return int(column) % n_columns
    if isinstance(column, str) and column in (names := column_names(estimator)):
        return names.index(column)
    raise InvalidInputError(
        f"{parameter} names {column!r}, which is neither the name nor the position of one of the {n_columns} columns."
    )


def _chosen_as_categorical(estimator: Any) -> range | set[int]:
    """The positions in the ``categorical_features`` of ``estimator``, or else in those of its discretizer."""
    chosen, n_columns = estimator.categorical_features, estimator.n_features_in_
    if chosen is None:
        chosen = getattr(getattr(estimator, "discretizer", None), "categorical_features", None)
    if chosen is None:
        return range(0)
    if isinstance(chosen, str) and chosen == "all":
        return range(n_columns)
    if isinstance(chosen, str) or not np.iterable(chosen):
        raise InvalidInputError(f"categorical_features is {chosen!r}; give None, 'all', or a list of columns.")
    chosen = list(chosen)
    if len(chosen) == n_columns and all(isinstance(item, bool | np.bool_) for item in chosen):
        return set(np.flatnonzero(chosen).tolist())
    return {column_position(estimator, item, "categorical_features") for item in chosen}


def _choose_categories(estimator: Any, X: Any) -> None:
    """Mark the chosen columns as categories, and refuse any other in which stray text would hide numbers."""
    chosen = _chosen_as_categorical(estimator)
    for j, name in enumerate(column_names(estimator)):
        if j in chosen:
            estimator.categories_[j] = []
        elif estimator.categories_[j] is not None:
            column = X.iloc[:, j] if isinstance(X, pd.DataFrame) else pd.Series(X[:, j])
            if infer_dtype(column).startswith("mixed"):
                word = next((cell for cell in column if isinstance(cell, str)), None)
                if word is not None and any(isinstance(cell, int | float) for cell in column.dropna()):
                    raise InvalidInputError(
                        f"Column {name!r} mixes numbers with text such as {word!r}. Replace the text with NaN, or "
                        "list the column in categorical_features."
                    )


def _add_declared(categories: list[list[str] | None], X: pd.DataFrame) -> None:
    """Add the categories that the columns declare. They count in the smoothing even with no rows, as in Weka."""
    for known, dtype in zip(categories, X.dtypes, strict=True):
        if known is not None and isinstance(dtype, pd.CategoricalDtype):
            texts = list(dict.fromkeys(map(category_text, dtype.categories.tolist())))
            known += [text for text, position in zip(texts, known_positions(texts, known), strict=True) if position < 0]
