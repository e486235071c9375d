"""The location and spread of columns, some of which hold huge values such as a code for "missing"."""

import math
from typing import Any

import numpy as np

from optclass.core.arrays import Array, row_slices
from optclass.core.conditioning.rounding import TRUSTED
from optclass.core.conditioning.shift import spread_rows

# Values that are this many times further away than the others are taken for codes or errors, not for a long tail.
_HUGE = 1e5
# Values that differ by less than both this share of the next distance and this amount, such as 0 and 1e-17 in a column
# of flags, are one value with rounding noise.
_NOISE_SHARE, _NOISE = 1e-13, 1e-7
_SAMPLE_ROWS = 64
# In a long column, fewer values than this can lie faintly apart by chance.
_CLUSTER = 4
#: A difference below this share of a column's spread can pass for rounding once the column is centered and scaled.
FAINT = 1e-10


def column_moments(X: Array, weights: Array) -> tuple[Array, Array]:
    """Each column's weighted mean and deviation. A constant column has its own value and deviation 1."""
    share = weights / weights.sum()
    pivot = X[share.argmax()]  # No row can be further from the mean than its share allows.
    shift, squares = np.zeros((2, X.shape[1]))
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in row_slices(*X.shape):
            centered = X[rows] - pivot
            shift += share[rows] @ centered
            squares += share[rows] @ np.square(centered, out=centered)
        variance = squares - shift**2
        sound = (variance > 1e-280) & (variance < 1e280) & (variance > 1e-3 * squares)
    deviation = np.sqrt(variance, out=np.ones(len(shift)), where=sound)
    for j in np.flatnonzero(~sound):  # The squares left the range of floats, or cancelled.
        column = X[:, j] - pivot[j] - shift[j]
        if (size := np.abs(column).max()) > 0:
            deviation[j] = size * math.sqrt(share @ (column / size) ** 2)
    return pivot + shift, deviation


def _distances(column: Array) -> tuple[float, Array]:
    """The middle one of a column's distinct values, and the sorted distances from it to the others.

    Of two middle values it is the one with the closer neighbours, so that neither a shift nor a sign matters.
    """
    values = np.unique(column)
    lower, upper = values[(len(values) - 1) // 2], values[len(values) // 2]
    below, above = (np.sort(np.abs(values - middle))[1:] for middle in (lower, upper))
    differ = np.flatnonzero(below != above)
    return (upper, above) if len(differ) and above[differ[0]] < below[differ[0]] else (lower, below)


def blurred_columns(X: Array, reach: Array) -> Any:
    """Which columns have values so huge that others look alike beside them: a quarter of all, or two of a sample.

    ``reach`` is roughly each column's range. It only serves to pass over most columns after a look at a few rows.
    """
    sample = np.sort(X[spread_rows(len(X), _SAMPLE_ROWS)], axis=0)
    gaps = np.diff(sample, axis=0)
    distinct, close = (gaps > 0).sum(axis=0), ((gaps > 0) & (gaps < reach / _HUGE)).sum(axis=0)
    found = (distinct < 2) | (4 * close >= distinct)
    for j in np.flatnonzero(found):  # A sample cannot clear these.
        values = np.unique(X[:, j])
        quarter = max(len(values) + 2, 4) // 4
        found[j] = (values[quarter:] - values[:-quarter] < (values[-1] - values[0]) / _HUGE).any()
    return found | _has_faint_run(sample, 2)


def _has_faint_run(ordered: Array, count: int) -> Any:
    """Whether, in each sorted column, so many values in a row differ by more than rounding but only faintly."""
    widths = ordered[count - 1 :] - ordered[: 1 - count]
    real = widths > TRUSTED * np.abs(ordered[count - 1 :])
    return (real & (widths < FAINT * (ordered[-1] - ordered[0]))).any(axis=0)


def clustered_columns(X: Array, codes: Array) -> Any:
    """Which columns have a few values, in any rows, that differ only faintly. It sorts every column.

    Two such values count only where some class of ``codes`` lies wholly to one side of them. Anywhere else, a
    coefficient large enough to tell them apart would put a row of each class far on the wrong side.
    """
    found, classes = np.zeros(X.shape[1], bool), [np.flatnonzero(codes == code) for code in np.unique(codes)]
    for j, column in enumerate(X.T):
        values = np.unique(column)
        faint = FAINT * (values[-1] - values[0])
        low, high = max(column[rows].min() for rows in classes), min(column[rows].max() for rows in classes)
        ends = values[(values <= low + 2 * faint) | (values >= high - 2 * faint)]
        found[j] = _has_faint_run(values, _CLUSTER) or _has_faint_run(ends, 2)
    return found


def ordinary_values(column: Array) -> Any:
    """Marks all of a column's values but those that are 100,000 times further from its middle than the nearer ones."""
    middle, distances = _distances(column)
    first = (len(distances) - 1) // 3
    gaps = first + np.flatnonzero(distances[first + 1 :] / _HUGE > distances[first:-1])
    if not len(gaps) or distances[gaps[0]] < min(_NOISE_SHARE * distances[gaps[0] + 1], _NOISE):
        return np.ones(len(column), bool)
    return np.abs(column - middle) <= distances[gaps[0]]


def column_summary(X: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    """The weighted mean and deviation, the least and the greatest of each column's values."""
    # NumPy is slow along short rows, so many rows are laid side by side.
    rest = len(X) % 64
    long = X[rest:].reshape(-1, 64 * X.shape[1])
    ends = np.vstack([X[:rest], *(end(long, axis=0).reshape(64, -1) for end in (np.min, np.max) if len(long))])
    return *column_moments(X, weights), ends.min(axis=0), ends.max(axis=0)


def ordinary_summary(X: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    """The :func:`column_summary` of each column's :func:`ordinary_values`."""
    mean, deviation, low, high = column_summary(X, weights)
    for j in np.flatnonzero(blurred_columns(X, high - low)):
        rows = ordinary_values(X[:, j])
        (mean[j],), (deviation[j],) = column_moments(X[rows, j : j + 1], weights[rows])
        low[j], high[j] = X[rows, j].min(), X[rows, j].max()
    return mean, deviation, low, high
