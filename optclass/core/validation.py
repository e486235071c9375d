"""Checks of tables, labels and weights that every estimator shares."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_random_state, column_or_1d, validate_data

from optclass.core.cells import InputTypeError, as_numbers, is_plain
from optclass.core.errors import InvalidInputError

# An array of float64. NumPy's stubs infer other types for results that are float64, such as a weighted bincount.
Array = NDArray[Any]
Indices = NDArray[np.intp]

_REMEDY = "Drop it, or put optclass.prepare.Preparer in front."


@contextmanager
def as_invalid_input() -> Iterator[None]:
    """Turn the ``ValueError`` of a library's input check into ours."""
    try:
        yield
    except InvalidInputError:
        raise
    except ValueError as error:
        raise InvalidInputError(str(error)) from error


def draw_seed(random_state: Any) -> int:
    """``random_state`` as a whole number, so that the draws can be repeated whatever it was."""
    if isinstance(random_state, (int, np.integer)) and random_state >= 0:
        return int(random_state) % 2**32
    with as_invalid_input():
        return int(check_random_state(random_state).randint(2**31 - 1))


def plain_array(values: Any) -> Array:
    """``values`` in the one layout that kernels are compiled for: float64, C order, writable."""
    return np.require(values, np.float64, ["C", "W", "A", "E"])


def column_names(estimator: Any) -> list[str]:
    """The names of the columns that ``estimator`` was fitted on; ``x0``, ``x1``, ... for an array."""
    if hasattr(estimator, "feature_names_in_"):
        return [str(name) for name in estimator.feature_names_in_]
    return [f"x{j}" for j in range(estimator.n_features_in_)]


def as_table(X: Any, estimator: Any = None) -> Any:
    """``X`` as a pandas frame if it names its columns, and otherwise as a matrix. Every cell keeps its type."""
    try:
        with as_invalid_input():
            X = _as_frame(X)
            if not isinstance(X, pd.DataFrame):
                X = _as_array(X)
                typed = getattr(getattr(X, "dtype", None), "kind", "O") not in "OUST"
                return check_array(X, dtype=None if typed else object, ensure_all_finite=False, estimator=estimator)
    except TypeError as error:
        raise InputTypeError(f"X is a {type(X).__name__}, which cannot be read as a table. {error}") from error
    if not len(X):
        raise InvalidInputError("The table has no rows; at least 1 sample is required.")
    if not X.shape[1]:
        raise InvalidInputError("The table has no columns; at least 1 feature is required.")
    return X


def _as_frame(X: Any) -> Any:
    """An Arrow table, another library's frame or an array of records as a pandas frame; anything else as it is."""
    if isinstance(X, pd.DataFrame):
        return X
    if hasattr(X, "column_names") and hasattr(X, "to_pandas"):
        return X.to_pandas()
    if hasattr(X, "collect"):
        raise TypeError("Call its collect() first.")
    if hasattr(X, "columns"):
        return pd.DataFrame(
            {name: list(cells) if (cells := X[name].to_numpy()).ndim > 1 else cells for name in X.columns}
        )
    return pd.DataFrame(X) if isinstance(X, np.ndarray) and X.dtype.names else X


def _as_array(X: Any) -> Any:
    """Rows of plain numbers as an array of numbers, and masked cells as missing ones; anything else as it is."""
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.nan, X.data if is_plain(X.dtype) else X.data.astype(object))
    if isinstance(X, list | tuple) and X and np.iterable(X[0]) and not isinstance(X[0], Mapping):
        with suppress(ValueError):
            numbers = all(isinstance(cell, Real) and not isinstance(cell, bool) for cell in X[0])
            if numbers and is_plain((array := np.array(X)).dtype):
                return array
    return X


def check_columns(estimator: Any, X: Any, *, reset: bool) -> None:
    """Refuse a table with other columns than the fitted ones; or, with ``reset``, note its columns on ``estimator``."""
    try:
        with as_invalid_input():
            validate_data(estimator, X, reset=reset, skip_check_array=True)
    except TypeError as error:  # Some names are text and others are not.
        raise InputTypeError(str(error)) from error


def plain_cells(X: Any) -> Array | None:
    """The cells of a result of :func:`as_table` as one matrix of numbers, or None if a column is of another type."""
    dtypes = set(X.dtypes) if isinstance(X, pd.DataFrame) else {X.dtype}
    if not all(map(is_plain, dtypes)):
        return None
    return X.to_numpy(np.float64 if len(dtypes) > 1 else None) if isinstance(X, pd.DataFrame) else X


def row_slices(n: int, width: int, least: int = 256) -> Iterator[slice]:
    """Slices of n rows of this width, small enough for the cache."""
    step = max(65_536 // max(width, 1), least)
    return (slice(start, start + step) for start in range(0, n, step))


def _copied_rows(X: Array) -> Iterator[slice]:
    """Slices that fit in the cache beside a copy of themselves."""
    return row_slices(len(X), 2 * X.shape[1], least=64)


def by_columns(X: Array) -> Array:
    """A float64 copy of ``X`` in Fortran order. Copying by blocks keeps a change of layout inside the cache."""
    copy = np.empty(X.shape, order="F")
    for rows in [slice(None)] if X.flags.f_contiguous else _copied_rows(X):
        copy[rows] = X[rows]
    return copy


def surely_finite(X: Array) -> bool:
    """Whether one quick pass shows that no cell is NaN or infinite. A dot product is faster than a sum."""
    with np.errstate(all="ignore"):
        return math.isfinite(np.dot(cells := X.ravel("K"), cells) if X.flags.forc else X.sum())


def numeric_table(estimator: Any, X: Any, *, reset: bool, allow_missing: bool = False) -> Array:
    """``X`` as a float64 matrix, in any layout. ``reset`` notes its columns on ``estimator``, as ``fit`` must."""
    table = unchecked_table(estimator, X, reset=reset).astype(np.float64, copy=False)
    return check_cells(estimator, table, allow_missing=allow_missing)


def linear_scores(estimator: Any, X: Any, score: Callable[[Array], Array], slopes: Array) -> Array:
    """``score`` of the :func:`numeric_table`, with rows on its last axis. One of the scores has these ``slopes``.

    A bad cell then shows in its row's score, so that the table is read only once.
    """
    X = unchecked_table(estimator, X, reset=False)
    with np.errstate(all="ignore"):
        if X.dtype == np.float64:
            scores = score(X)
        else:
            scores = np.concatenate([score(X[rows].astype(np.float64)) for rows in _copied_rows(X)], axis=-1)
    if not (slopes.all() and surely_finite(scores)):  # BLAS may skip a column whose slope is 0.
        check_cells(estimator, X)
    return scores


def unchecked_table(estimator: Any, X: Any, *, reset: bool) -> Array:
    """:func:`numeric_table` in any type of number and without :func:`check_cells`, for a caller who needs one pass."""
    X = as_table(X, estimator)
    check_columns(estimator, X, reset=reset)
    if (cells := plain_cells(X)) is None:
        cells, names = np.empty(X.shape, order="F"), column_names(estimator)
        for j, (_, column) in enumerate(pd.DataFrame(X).items()):
            cells[:, j] = as_numbers(column, names[j], "does not hold numbers ({}). " + _REMEDY)
    return cells


def check_cells(estimator: Any, X: Array, *, allow_missing: bool = False) -> Array:
    """``X``, unless a cell is infinite or, without ``allow_missing``, NaN."""
    if X.dtype.kind != "f" or surely_finite(X):
        return X
    if (bad := np.isinf(X) if allow_missing else ~np.isfinite(X)).any():
        row, j = np.argwhere(bad)[0]
        kind = "a missing value (NaN)" if np.isnan(X[row, j]) else "an infinite value (inf)"
        raise InvalidInputError(f"Column {column_names(estimator)[j]!r} has {kind} in row {row}. {_REMEDY}")
    return X


def check_labels(y: Any, n_rows: int) -> NDArray[Any]:
    """``y`` as a vector of ``n_rows`` class labels, none of them missing."""
    if y is None:
        raise InvalidInputError("This estimator requires y to be passed, but the target y is None.")
    with as_invalid_input():
        # NumPy goes first, since scikit-learn would turn pandas' nullable integers and truth values into floats.
        y = column_or_1d(np.asarray(y), warn=True)
    if y.dtype.kind == "T" or y.dtype in (np.float16, np.longdouble):  # pandas has no index of these.
        y = y.astype(object if y.dtype.kind == "T" else np.float64)
    if len(y) != n_rows:
        raise InvalidInputError(f"X has {n_rows} rows and y has {len(y)}; give one label for each row.")
    if y.dtype.kind not in "iubUS" and (missing := pd.isna(y)).any():
        raise InvalidInputError(f"The class of row {missing.argmax()} is missing (NaN). Drop rows without a class.")
    if y.dtype == object:
        y = _typed_labels(y)
    if y.dtype.kind == "f" and np.isinf(y).any():
        raise InvalidInputError(f"The class of row {np.isinf(y).argmax()} is infinity. Give class labels.")
    return y


def _typed_labels(y: NDArray[Any]) -> NDArray[Any]:
    """Labels of dtype object in the NumPy type of their values. Text stays as it is."""
    if infer_dtype(y) in ("string", "empty"):
        return y
    types = set(map(type, y))
    if any(issubclass(kind, str) for kind in types):
        names = ", ".join(sorted(kind.__name__ for kind in types))
        raise InvalidInputError(f"The class labels mix types ({names}). Convert them all to text.")
    if types == {bytes} or all(issubclass(kind, Real | Decimal | np.bool_) for kind in types):
        labels = [(int if label % 1 == 0 else float)(label) for label in y] if Decimal in types else y.tolist()
        if (typed := np.array(labels)).dtype != object:
            return typed
    raise InvalidInputError(
        f"Unknown label type: the class labels are objects such as {y[0]!r}, of type {type(y[0]).__name__}. Give text, "
        "whole numbers or truth values, for instance with y.astype(str)."
    )


def encode_labels(y: Any, n_rows: int) -> tuple[NDArray[Any], Indices]:
    """The sorted classes, and each row's position among them."""
    codes, found = pd.factorize(y := check_labels(y, n_rows))
    order = np.argsort(found)
    classes = np.asarray(found[order], dtype=y.dtype)
    if classes.dtype == object:  # A subclass of str, such as an enumeration's member, could not be saved.
        classes = np.array([str.__str__(label) for label in classes], object)
    elif classes.dtype.kind in "fc" and len(classes):
        with as_invalid_input():
            check_classification_targets(classes[:20])
    return classes, np.argsort(order)[codes]


def row_weights(sample_weight: Any, n_rows: int) -> Array:
    """``sample_weight`` as a fresh vector of finite weights that are not negative and not all zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    with as_invalid_input():
        weights = np.array(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise InvalidInputError(f"sample_weight has shape {weights.shape}; give one weight for each of {n_rows} rows.")
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        row = bad.argmax()
        raise InvalidInputError(f"sample_weight is {weights[row]} in row {row}; give finite weights of at least 0.")
    if not weights.any():
        raise InvalidInputError("Every sample weight is zero; give some rows a positive weight.")
    return weights


def cost_weights(classes: NDArray[Any], codes: Indices, sample_weight: Any, class_weight: Any) -> Array:
    """Each row's ``sample_weight`` times the ``class_weight`` of its class: a dict by label, or ``"balanced"``."""
    weights = row_weights(sample_weight, len(codes))
    if class_weight is None:
        return weights
    labels = classes.tolist()
    if isinstance(class_weight, Mapping):
        unknown = [label for label in class_weight if label not in labels]
        if unknown and any(label not in class_weight for label in labels):
            raise InvalidInputError(f"class_weight names {unknown[0]!r}, but the classes are {labels}.")
        with as_invalid_input():
            factors = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise InvalidInputError(f"class_weight is {class_weight!r}; give finite weights of at least 0.")
    elif isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights, len(classes))
        factors = np.divide(
            totals.sum() / np.count_nonzero(totals), totals, out=np.zeros(len(totals)), where=totals > 0
        )
    else:
        raise InvalidInputError(f"class_weight is {class_weight!r}; give None, 'balanced' or a dict by label.")
    return weights * factors[codes]


def require_two_classes(classes: NDArray[Any], codes: Indices, weights: Array) -> None:
    """Refuse data in which fewer than two classes have any weight."""
    present = classes[np.bincount(codes, weights, len(classes)) > 0].tolist()
    if len(present) < 2:
        where = " among the rows of positive weight" if len(classes) > 1 else ""
        raise InvalidInputError(
            f"There is only one class{where}: {present}. A classifier needs at least two; check the target column."
        )
