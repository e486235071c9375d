"""A table of numbers and categories as one matrix."""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from sklearn.utils.validation import check_array, validate_data

from optclass.core.errors import InvalidInputError
from optclass.core.validation import (
    Array,
    as_invalid_input,
    column_names,
    listed_numbers,
    numeric_table,
    unchecked_table,
)

UNSEEN = -1.0
"""The code of a category that the estimator has not met."""

_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATES = {"datetime64", "datetime", "date"}


class _CellTypeError(InvalidInputError, TypeError):
    """scikit-learn's protocol asks for a ``TypeError`` here."""


def coded_table(estimator: Any, X: Any, *, reset: bool, grow_to: int = 0, checked: bool = True) -> Array:
    """``X`` as a float64 matrix in any layout, with NaN for a missing cell and a code for a category.

    ``reset`` sets ``estimator.categories_``: for each column, the list of its categories as text, or None if it holds
    numbers. A code is a position in that list. A category that is not listed gets :data:`UNSEEN`; with ``grow_to``
    it joins the list, up to that length. Categories are matched as text, so ``1``, ``1.0`` and ``"1"`` are the same
    one. Dates become days since 1970, and durations become days. Unless ``checked``, plain numbers keep their type, and
    the caller must refuse an infinite one with :func:`~optclass.core.validation.check_cells`.
    """
    X = listed_numbers(X)
    if not isinstance(X, pd.DataFrame) and getattr(X, "dtype", np.dtype(object)).kind in "OUS":
        if hasattr(X, "columns"):  # Another library's frame.
            X = pd.DataFrame({name: X[name].to_numpy() for name in X.columns})
        else:
            with as_invalid_input():
                X = pd.DataFrame(check_array(X, dtype=object, ensure_all_finite=False, estimator=estimator))
    mixed = isinstance(X, pd.DataFrame) and any(not _is_plain(dtype) for dtype in X.dtypes)
    if not mixed and (reset or all(known is None for known in estimator.categories_)):
        read = partial(numeric_table, allow_missing=True) if checked else unchecked_table
        table = read(estimator, X, reset=reset)
        if reset:
            estimator.categories_ = [None] * table.shape[1]
        return table

    with as_invalid_input():
        if not isinstance(X, pd.DataFrame):
            X = pd.DataFrame(check_array(X, ensure_all_finite=False, estimator=estimator))
        if reset or X.columns.tolist() != list(getattr(estimator, "feature_names_in_", [None])):
            validate_data(estimator, X, reset=reset, skip_check_array=True)
    if not len(X):
        raise InvalidInputError("The table has no rows; at least 1 sample is required.")
    columns = [column for _, column in X.items()]
    if reset:
        estimator.categories_ = [[] if holds_categories(column) else None for column in columns]
    room = grow_to or (len(X) if reset else 0)
    table = np.empty(X.shape, order="F")
    for j, (name, column, known) in enumerate(
        zip(column_names(estimator), columns, estimator.categories_, strict=True)
    ):
        table[:, j] = _numbers(column, name) if known is None else _codes(column, name, known, room)
    return table


def holds_categories(column: pd.Series) -> bool:
    """Whether ``column`` holds categories, and not numbers, dates or durations."""
    return column.dtype.kind not in "biufcmM" and infer_dtype(column) not in _NUMBERS | _DATES | {"timedelta"}


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biufc"


def _numbers(column: pd.Series, name: str) -> Array:
    kind = "" if _is_plain(column.dtype) else infer_dtype(column)
    if kind in _DATES:
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    if column.dtype.kind == "m" or kind == "timedelta":
        column = pd.to_timedelta(column) / pd.Timedelta(days=1)
    if column.dtype.kind == "c":
        raise InvalidInputError(f"Complex data not supported: column {name!r}. Give its real and imaginary parts.")
    try:
        values = column.to_numpy(np.float64, na_value=np.nan) if kind else np.asarray(column.array, np.float64)
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"Column {name!r} held numbers in fit, and now does not ({error}).") from error
    if (infinite := np.isinf(values)).any():
        raise InvalidInputError(
            f"Column {name!r} has an infinite value (inf) in row {infinite.argmax()}. Make it a number, or NaN."
        )
    return values


def _codes(column: pd.Series, name: str, known: list[str], room: int) -> Array:
    if isinstance(cells := column.array, pd.Categorical):  # Factorizing it again would take ten times as long.
        codes, found = cells.codes, cells.categories
    else:
        try:
            codes, found = pd.factorize(cells)
        except TypeError as error:
            raise _CellTypeError(
                f"Each cell of the argument must be a string or a number, and one in column {name!r} is not ({error})."
            ) from error
    texts, position = list(map(category_text, found.tolist())), {text: code for code, text in enumerate(known)}
    if len(known) < room and not position.keys() >= set(texts):
        for code in pd.unique(codes).tolist():  # Those that occur join, in that order.
            if code >= 0 and len(known) < room and texts[code] not in position:
                position[texts[code]] = len(known)
                known.append(texts[code])
    return np.array([*(position.get(text, UNSEEN) for text in texts), np.nan]).take(codes)


def category_text(value: Any) -> str:
    """A category as text. A missing cell turns whole numbers into floats, which must not rename them."""
    if type(value) is str:
        return value
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        return str(int(float(value)) if isinstance(value, float | np.floating) else value)
    return str(value)
