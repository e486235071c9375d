"""A user's table as the columns of one matrix.

Plain numbers take a short cut past the general reader, whose checks cost more than a whole fit on a small table.
"""

import sys
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from optclass.core.columns import UNSEEN, category_text, coded_table, holds_categories
from optclass.core.errors import InvalidInputError
from optclass.core.jit import kernel
from optclass.core.validation import (
    Array,
    Indices,
    as_invalid_input,
    column_names,
    encode_labels,
    listed_numbers,
    row_weights,
)

_SMALL = 256
"""Categories that are whole numbers below this are looked up in an array."""

_TEXTS = list(map(str, range(_SMALL)))

_FEW_CELLS = 2**13

_UNWEIGHTED = np.empty(0)


def read_columns(estimator: Any, X: Any, *, reset: bool, grow: bool = False) -> Array:
    """``X`` transposed, as float64: numbers, positions in ``estimator.categories_``, and NaN for a missing cell.

    ``reset`` notes the columns and their categories on ``estimator``. Otherwise a new category is a missing cell,
    unless ``grow`` lets it join the list.
    """
    if not reset and not estimator.__sklearn_is_fitted__():
        check_is_fitted(estimator)
    X, grow = listed_numbers(X), grow or reset
    columns = _plain_numbers(estimator, X, reset)
    if columns is not None:
        if reset:
            chosen = _chosen_as_categorical(estimator)
            estimator.categories_ = [None] * len(columns)
            for j in chosen:
                estimator.categories_[j] = []
        categories = estimator.categories_
        if categories.count(None) == len(categories) or _code_small_numbers(columns, categories, grow):
            return columns
    if grow:
        X = X if isinstance(X, pd.DataFrame) else _as_frame(estimator, X)
        with as_invalid_input():
            validate_data(estimator, X, reset=reset, skip_check_array=True)
        if reset:
            estimator.categories_ = _kinds(estimator, X)
        _add_declared(estimator.categories_, X)
    table = coded_table(estimator, X, reset=False, grow_to=sys.maxsize if grow else 0)
    columns = np.array(table.T, order="C")
    for column, known in zip(columns, estimator.categories_, strict=True):
        if known is not None:
            column[column == UNSEEN] = np.nan
    return columns


def read_classes(y: Any, n_rows: int) -> tuple[np.ndarray, Indices]:
    """The sorted classes and each row's position among them. A categorical ``y`` brings all its declared classes."""
    if type(y) is np.ndarray:
        if y.dtype.kind == "i" and y.shape == (n_rows,):
            codes, classes = y.astype(np.intp), np.empty(2 * _SMALL, np.intp)
            if n_classes := _number_small_classes(codes, classes):
                return classes[:n_classes].astype(y.dtype), codes
    elif isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        values = getattr(y, "array", y)
        codes = values.codes.astype(np.intp)
        if len(codes) == n_rows and codes.item(codes.argmin()) >= 0:
            labels = values.categories.tolist()
            if set(map(type, labels)) != {str}:
                classes, positions = encode_labels(values.categories.to_numpy(), len(labels))
                return classes, positions[codes]
            if (ordered := sorted(labels)) != labels:
                ranks = dict(zip(ordered, range(len(labels)), strict=True))
                codes = np.array([ranks[label] for label in labels])[codes]
            return np.array(ordered, dtype=object), codes
    return encode_labels(y, n_rows)


def weighted_rows(columns: Array, codes: Indices, sample_weight: Any) -> tuple[Array, Indices, Array]:
    """The rows that have any weight, with their weights, which are empty if none are given."""
    if sample_weight is None:
        return columns, codes, _UNWEIGHTED
    weights = row_weights(sample_weight, len(codes))
    if weights.max() > 1e40:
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


def _plain_numbers(estimator: Any, X: Any, reset: bool) -> Array | None:
    """A transposed copy of ``X`` if it holds only numbers and nothing in it calls for an error or a warning."""
    names = X.columns.tolist() if type(X) is pd.DataFrame else None
    if not reset:
        if names != (estimator.feature_names_in_.tolist() if hasattr(estimator, "feature_names_in_") else None):
            return None
    elif names is not None and (set(map(type, names)) != {str} or len(set(names)) < len(names)):
        return None
    if names is not None:
        X = _frame_cells(X, len(names))
    if type(X) is not np.ndarray or X.dtype.kind not in "fiu" or X.ndim != 2 or not X.size:
        return None
    if not reset and X.shape[1] != estimator.n_features_in_:
        return None
    columns = np.empty((X.shape[1], len(X)))
    if _transpose(X.astype(np.float64, copy=False), columns):
        return None
    if reset:
        estimator.n_features_in_ = len(columns)
        if names is not None:
            estimator.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(estimator, "feature_names_in_"):
            del estimator.feature_names_in_
    return columns


def _frame_cells(X: pd.DataFrame, n_columns: int) -> Array | None:
    """The cells of ``X``, unless a column could be taken for plain numbers and is not.

    Listing the types costs as much as a small fit. A read-only view of several columns shows that they share one.
    """
    if n_columns > 1 and len(X) * n_columns <= _FEW_CELLS and not (cells := X.to_numpy()).flags.writeable:
        return cells
    plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in set(X.dtypes.tolist()))
    return X.to_numpy() if plain else None


def _as_frame(estimator: Any, X: Any) -> pd.DataFrame:
    if hasattr(X, "columns"):
        return pd.DataFrame({name: X[name].to_numpy() for name in X.columns})
    dtype = getattr(X, "dtype", np.dtype(object))
    with as_invalid_input():
        cells = check_array(X, dtype=object if dtype.kind in "OUS" else None, ensure_all_finite=False)
    return pd.DataFrame(cells)


def _chosen_as_categorical(estimator: Any) -> range | set[int]:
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


def _kinds(estimator: Any, X: pd.DataFrame) -> list[list[str] | None]:
    """An empty list for each column of categories, and None for each column of numbers."""
    if not X.shape[1]:
        raise InvalidInputError("The table has no columns; at least 1 feature is required.")
    chosen = _chosen_as_categorical(estimator)
    kinds: list[list[str] | None] = []
    for j, (name, dtype) in enumerate(zip(column_names(estimator), X.dtypes, strict=True)):
        if j in chosen or isinstance(dtype, pd.CategoricalDtype):
            kinds.append([])
        elif dtype.kind in "biufcmM" or not holds_categories(column := X.iloc[:, j]):
            kinds.append(None)
        else:
            if infer_dtype(column).startswith("mixed"):
                word = next((cell for cell in column if isinstance(cell, str)), None)
                if word is not None and any(isinstance(cell, int | float) for cell in column.dropna()):
                    raise InvalidInputError(
                        f"Column {name!r} mixes numbers with text such as {word!r}. Replace the text with NaN, or "
                        "list the column in categorical_features."
                    )
            kinds.append([])
    return kinds


def _add_declared(categories: list[list[str] | None], X: pd.DataFrame) -> None:
    """Declared categories count in the smoothing whether or not they occur, as they do in Weka."""
    for known, dtype in zip(categories, X.dtypes, strict=True):
        if known is not None and isinstance(dtype, pd.CategoricalDtype):
            known[:] = dict.fromkeys([*known, *map(category_text, dtype.categories.tolist())])


def _code_small_numbers(columns: Array, categories: list[list[str] | None], grow: bool) -> bool:
    """Replace categories by their positions, in place. False if one is not a small whole number."""
    occurs = np.zeros((len(columns), _SMALL), np.bool_)
    sizes = np.array([known is not None for known in categories], np.intp)
    if not _find_small_numbers(columns, occurs, sizes):
        return False
    for j, (known, size) in enumerate(zip(categories, sizes.tolist(), strict=True)):
        if known is None:
            continue
        if known == _TEXTS[: len(known)]:  # Bins are their own positions, and stay so unless some are skipped.
            if abs(size) <= len(known):
                continue
            if grow and size > 0:
                known[:] = _TEXTS[:size]
                continue
        present = np.flatnonzero(occurs[j])
        texts = [_TEXTS[value] for value in present.tolist()]
        if grow:
            known[:] = dict.fromkeys(known + texts)
        position = dict(zip(known, range(len(known)), strict=True))
        _replace(columns[j], present, np.array([position.get(text, np.nan) for text in texts], dtype=np.float64))
    return True


@kernel(_nrt=False)
def _number_small_classes(labels: Indices, classes: Indices) -> int:
    """Set the first ``classes``, replace the labels by positions in them, and count them; 0 unless all are small."""
    highest = np.uintp(0)
    for row in range(len(labels)):
        highest = max(highest, np.uintp(labels[row]))  # A negative label becomes huge.
    if highest >= _SMALL:
        return 0
    size, n, codes = np.intp(highest) + 1, 0, classes[_SMALL:]
    for label in range(size):
        codes[label] = 0
    for row in range(len(labels)):
        codes[np.uintp(labels[row])] = 1
    for label in range(size):
        classes[n], codes[label], n = label, n, n + codes[label]
    for row in range(len(labels) if n < size else 0):
        labels[row] = codes[labels[row]]
    return n


@kernel(fastmath=False, _nrt=False)
def _transpose(table: Array, columns: Array) -> bool:
    """Copy ``table`` into ``columns``, and say whether a cell is infinite."""
    found = 0
    for low in range(0, len(table), 128):
        rows = range(np.uintp(low), np.uintp(min(low + 128, len(table))))
        for j in range(len(columns)):
            for row in rows:
                columns[j, row] = table[row, j]
            for row in rows:
                found += abs(columns[j, row]) == np.inf
    return found > 0


@kernel(fastmath=False, _nrt=False)
def _find_small_numbers(columns: Array, occurs: np.ndarray, sizes: Indices) -> bool:
    """Whether each column of nonzero size holds only small whole numbers. If so, note which values occur in it.

    Its size becomes its highest value plus 1, negated if a lower value does not occur.
    """
    for j in range(len(columns)):
        for row in range(columns.shape[1] if sizes[j] else 0):
            x = columns[j, row]
            if 0 <= x < _SMALL and x == int(x):
                occurs[j, np.uintp(int(x))] = True
            elif not np.isnan(x):
                return False
        size, count = 0, 0
        for value in range(_SMALL):
            size, count = max(size, (value + 1) * occurs[j, value]), count + occurs[j, value]
        sizes[j] = size if count == size else -size
    return True


@kernel
def _replace(column: Array, old: Indices, new: Array) -> None:
    lookup = np.empty(_SMALL)
    for i in range(len(old)):
        lookup[old[i]] = new[i]
    for row in range(len(column)):
        if not np.isnan(column[row]):
            column[row] = lookup[np.uintp(column[row])]
