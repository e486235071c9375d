"""The location and spread of columns, some of which hold huge values such as a code for "missing"."""

import math
from typing import Any

import numpy as np

from optclass.core.validation import Array, Indices, row_slices


def spread_rows(n: int, count: int) -> Indices:
    """About ``count`` distinct rows of n, one from each stretch, at places that follow no period of the data."""
    stride = max(n // count, 1)
    stretches = np.arange(n // stride)
    return stretches * stride + (stretches * 0.6180339887498949 % 1 * stride).astype(np.intp)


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
    """The middle one of a column's distinct values, and the sorted distances from it to the others."""
    values = np.unique(column)
    middle = min(values[(len(values) - 1) // 2], values[len(values) // 2], key=abs)
    return middle, np.sort(np.abs(values - middle))[1:]


def blurred_columns(X: Array, weights: Array, deviation: Array) -> Any:
    """Which columns have distinct values that look alike beside their largest."""
    gaps = np.diff(np.sort(X[spread_rows(len(X), 64)], axis=0), axis=0)
    reach = deviation * math.sqrt(weights.sum()) / math.sqrt(weights.min())  # No value is further from the mean.
    distinct, close = (gaps > 0).sum(axis=0), ((gaps > 0) & (gaps < 1e-6 * reach)).sum(axis=0)
    found = (distinct < 2) | (4 * close >= distinct)
    for j in np.flatnonzero(found):  # A sample cannot clear these.
        distances = _distances(X[:, j])[1]
        found[j] = len(distances) > 1 and distances[(len(distances) - 1) // 4] < 1e-5 * distances[-1]
    return found


def usual_level(column: Array) -> float:
    """A round number amid a blurred column's values, if they lie far from 0 for their spread, as dates do; else 0."""
    middle, distances = _distances(column)
    grain = math.ldexp(1.0, math.frexp(distances[(len(distances) - 1) // 4])[1])
    return float(np.round(middle / grain) * grain) if abs(middle) > 10 * grain else 0.0


def ordinary_values(column: Array) -> Any:
    """Which values lie before a gap of 100,000 times their own reach. All do, unless they are mere rounding noise."""
    middle, distances = _distances(column)
    first = (len(distances) - 1) // 3
    gaps = first + np.flatnonzero(1e-5 * distances[first + 1 :] > distances[first:-1])
    if not len(gaps) or distances[gaps[0]] < max(min(1e-13 * distances[gaps[0] + 1], 1e-7), 1e-14 * abs(middle)):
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
    for j in np.flatnonzero(blurred_columns(X, weights, deviation)):
        rows = ordinary_values(X[:, j])
        (mean[j],), (deviation[j],) = column_moments(X[rows, j : j + 1], weights[rows])
        low[j], high[j] = X[rows, j].min(), X[rows, j].max()
    return mean, deviation, low, high
