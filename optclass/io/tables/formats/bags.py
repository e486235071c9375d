"""A bag of rows, as a relational ARFF attribute holds in each cell, summed up as one row of numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optclass.io.tables.rows import Column, Labels

STATISTICS = ("mean", "std", "min", "max")


def summary(columns: Sequence[Column], weights: NDArray[Any]) -> NDArray[Any]:
    """The number of rows, the :data:`STATISTICS` of each column of numbers, and the count of each label.

    A row counts as often as its weight says. A column with no known value has no statistics.
    """
    numbers: Any = [column for column in columns if not isinstance(column, Labels)]
    values = np.array(numbers).reshape(len(numbers), len(weights))[:, weights > 0]
    shares = np.where(np.isnan(values), 0.0, weights[weights > 0])
    with np.errstate(all="ignore"):
        mean = np.nansum(shares * values, axis=1) / shares.sum(axis=1)
        deviation = np.sqrt(np.nansum(shares * (values - mean[:, None]) ** 2, axis=1) / shares.sum(axis=1))
    extremes = (extreme.reduce(values, axis=1, initial=np.nan) for extreme in (np.fmin, np.fmax))
    counts = (np.bincount(c.codes + 1, weights, len(c.names) + 1)[1:] for c in columns if isinstance(c, Labels))
    return np.concatenate([[weights.sum()], np.column_stack([mean, deviation, *extremes]).ravel(), *counts])
