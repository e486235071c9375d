"""Dissimilarities in exact arithmetic on the numbers as written. Shares no code with the package."""

from fractions import Fraction
from functools import cache

import numpy as np


def as_written(cell):
    """A short decimal as that decimal, and any other number as the float or the integer that it is."""
    if isinstance(cell, int) or cell % 1 == 0:
        return Fraction(int(cell))
    return (
        Fraction(text)
        if float(text := f"{cell:.13g}") == cell or abs(float(text) / cell - 1) < 5e-16
        else Fraction(cell)
    )


def _covariance(X, counts):
    centred = X - counts @ X / counts.sum()
    return (centred.T * counts) @ centred / counts.sum()


def _inverse(matrix):
    """The inverse on a largest independent set of columns, by sweeping, and 0 on the others."""
    n = len(matrix)
    both, kept = np.hstack([matrix, np.eye(n, dtype=int).astype(object)]), []
    for j in range(n):
        if both[j, j]:
            row = both[j] / both[j, j]
            both -= np.outer(both[:, j], row)
            both[j] = row
            kept.append(j)
    inverse = np.zeros((n, n), object)
    inverse[np.ix_(kept, kept)] = both[:, n:][np.ix_(kept, kept)]
    return inverse


def _warped(x, z):
    @cache
    def least(a, b):
        if a < 0 or b < 0:
            return 0 if a == b else np.inf
        return (x[a] - z[b]) ** 2 + min(least(a - 1, b), least(a, b - 1), least(a - 1, b - 1))

    return least(len(x) - 1, len(z) - 1)


def _gower_with_gaps(X):
    known = ~np.isnan(X)
    cells = np.array([[as_written(cell) for cell in row] for row in np.where(known, X, np.nanmin(X, axis=0)).tolist()])
    both = (known[:, None] & known).astype(int).astype(object)
    totals = (abs(cells[:, None] - cells) * both) @ [span and 1 / span for span in np.ptp(cells, axis=0)]
    return totals / both.sum(axis=2)


def exact_ranks(X, metric, counts):
    """`[i, s]`: how many different dissimilarities from row i are below that to row s."""
    if metric == "gower" and np.isnan(X).any():
        return np.array([np.unique(row, return_inverse=True)[1] for row in _gower_with_gaps(X)])
    X, counts = np.array([[as_written(cell) for cell in row] for row in X.tolist()]), counts.astype(object)
    gaps = X[:, None] - X
    if metric in ("standardized", "seuclidean"):
        values = gaps**2 @ [variance and 1 / variance for variance in np.diag(_covariance(X, counts))]
    elif metric == "gower":
        values = abs(gaps) @ [span and 1 / span for span in np.ptp(X, axis=0)]
    elif metric == "mahalanobis":
        values = (gaps @ _inverse(_covariance(X, counts)) * gaps).sum(axis=2)
    elif metric == "chebyshev":
        values = abs(gaps).max(axis=2)
    elif metric == "hamming":
        values = (gaps != 0).sum(axis=2)
    elif metric == "dtw":
        values = [[_warped(x, z) for z in X] for x in X]
    else:
        values = (abs(gaps) ** {"manhattan": 1, "euclidean": 2, "sqeuclidean": 2, "cubic": 3}[metric]).sum(axis=2)
    return np.array([np.unique(row, return_inverse=True)[1] for row in values])
