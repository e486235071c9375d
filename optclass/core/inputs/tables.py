"""The checks of a table that every estimator shares, and the reading of a table of numbers."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array, validate_data

from optclass.core.arrays import Array, surely_finite
from optclass.core.errors import InvalidInputError, as_invalid_input
from optclass.core.inputs.cells import InputTypeError, as_numbers, is_plain

_REMEDY = "Drop it, or put optclass.prepare.Preparer in front."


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


def numeric_table(estimator: Any, X: Any, *, reset: bool, allow_missing: bool = False) -> Array:
    """``X`` as a float64 matrix, in any layout. ``reset`` notes its columns on ``estimator``, as ``fit`` must."""
    table = unchecked_table(estimator, X, reset=reset).astype(np.float64, copy=False)
    return check_cells(estimator, table, allow_missing=allow_missing)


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
