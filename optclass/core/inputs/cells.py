"""The cells of one column as numbers: plain numbers, truth values, dates and durations."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from optclass.core.errors import InvalidInputError
from optclass.core.inputs.spellings import DATE, DURATION, TRUTH_VALUES

Kind = Literal["numbers", "dates", "durations", "categories"]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"), "numbers"),
    **dict.fromkeys(("datetime64", "datetime", "date"), "dates"),
    **dict.fromkeys(("timedelta64", "timedelta"), "durations"),
}

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_CHANGED = "held numbers in fit, and now does not ({}). Give it in the same form and units."


class InputTypeError(InvalidInputError, TypeError):
    """A table or a cell of the wrong type. scikit-learn's protocol asks for a ``TypeError`` here."""


def is_plain(dtype: Any) -> bool:
    """Whether ``dtype`` is one of NumPy's own types of real numbers or truth values."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def column_kind(column: pd.Series) -> Kind:
    """What ``column`` holds, judged by its type or else by its cells."""
    if column.dtype.kind in "biufc":
        return "numbers"
    if column.dtype.kind in "Mm":
        return "dates" if column.dtype.kind == "M" else "durations"
    return _KINDS.get(infer_dtype(column), "categories")


def as_numbers(column: pd.Series, name: str, complaint: str = _CHANGED) -> NDArray[np.float64]:
    """A column of numbers as floats, with NaN for a missing cell. Text may spell numbers, or true and false.

    Any other column is refused with the ``complaint``, in which the cause takes the place of the braces.
    """
    if is_plain(column.dtype):
        return column.to_numpy(np.float64)
    if column.dtype.kind == "c":
        raise InvalidInputError(f"Complex data not supported: column {name!r}. Give its real and imaginary parts.")
    if (kind := column_kind(column)) in ("dates", "durations"):
        if column.isna().all():
            return np.full(len(column), np.nan)
        raise InvalidInputError(f"Column {name!r} {complaint.format(f'it holds {kind}')}")
    try:
        if kind == "numbers":
            return column.to_numpy(np.float64, na_value=np.nan)
        if isinstance(coded := column.array, pd.Categorical):
            coded = coded.remove_unused_categories()
            return np.append(as_numbers(pd.Series(coded.categories), name, complaint), np.nan)[coded.codes]
        cells = column.to_numpy(object, na_value=np.nan)
        return np.fromiter((float(TRUTH_VALUES.get(c.lower(), c) if type(c) is str else c) for c in cells), np.float64)
    except InvalidInputError:
        raise
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        raise InputTypeError(f"Column {name!r} {complaint.format(error)}") from error


def as_times(column: pd.Series, name: str, kind: Kind) -> pd.Series:
    """A column of dates (in UTC, with no zone) or of durations in NumPy's own type, from any type or from text.

    Plain numbers are refused, since nothing tells their unit. So are dates such as 01/02/2020, for their order.
    """
    dates = kind == "dates"
    if column_kind(column) != kind:
        column = column.astype(object)
        spelling = DATE if dates else DURATION
        for cell in column.dropna().unique():
            if not spelling.fullmatch(str(cell)):
                example = "2020-01-31 or 2020-01-31T12:00:00Z" if dates else "'90 min' or '1 days 02:30:00'"
                raise InvalidInputError(
                    f"Column {name!r} held {kind} in fit, and now has {cell!r}. Give {kind}, or text such as {example}."
                )
    if isinstance(column.dtype, pd.ArrowDtype):
        column = column.astype(object)
    try:
        return (
            pd.to_datetime(column, utc=True, format="ISO8601").dt.tz_convert(None) if dates else pd.to_timedelta(column)
        )
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidInputError(f"Column {name!r} has a cell that is none of its {kind} ({error}).") from error


def as_days(column: pd.Series, name: str, kind: Kind) -> NDArray[np.float64]:
    """Durations in days, or dates in days since 1970. An instant gives the same float in any resolution or zone."""
    times = as_times(column, name, kind).to_numpy()
    per_day = 86_400 * _PER_SECOND[np.datetime_data(times.dtype)[0]]
    whole, rest = np.divmod(times.view(np.int64), per_day)  # Nanoseconds since 1970 do not fit a float; these do.
    return np.where(np.isnat(times), np.nan, whole + rest / per_day)
