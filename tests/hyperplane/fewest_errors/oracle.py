"""The fewest errors in rational arithmetic, by trying sets of rows to give up. It shares nothing with the package."""

from fractions import Fraction
from itertools import combinations

import numpy as np


def as_written(X):
    """Whole numbers and float32 values as they are, and any other fraction as the nearest decimal of 13 digits."""

    def read(column):
        exact = all(x == round(x) or x == float(np.float32(x)) for x in column)
        if exact:
            return [Fraction(x) for x in column]
        places = 12 - int(np.floor(np.log10(np.median(np.abs(column[column != 0])))))
        return [round(Fraction(x), max(places, 3)) for x in column]

    return list(zip(*map(read, np.asarray(X, dtype=float).T), strict=True))


def conflict(vectors):
    """Positions of vectors that no rule scores all positive, or None. This is the first phase of the simplex method."""
    n, d = len(vectors), len(vectors[0]) if vectors else 0
    table = [[*(vector[j] for vector in vectors), Fraction(0)] for j in range(d)] + [[Fraction(1)] * (n + 1)]
    basis = list(range(n, n + d + 1))
    while True:
        costs = [sum(line[i] for line, b in zip(table, basis, strict=True) if b >= n) for i in range(n + 1)]
        if costs[n] == 0:
            return [b for line, b in zip(table, basis, strict=True) if b < n and line[n] > 0]
        entering = next((i for i in range(n) if costs[i] > 0), None)
        if entering is None:
            return None
        row = min((line[n] / line[entering], basis[r], r) for r, line in enumerate(table) if line[entering] > 0)[2]
        pivot = [x / table[row][entering] for x in table[row]]
        table = [[x - line[entering] * p for x, p in zip(line, pivot, strict=True)] for line in table]
        table[row], basis[row] = pivot, entering


def fewest_errors(X, y, weights=None, max_features=None):
    """The least weight of rows that a rule on so many columns gets wrong."""
    rows, labels = as_written(X), np.unique(y, return_inverse=True)[1]
    weights = [Fraction(float(w)) for w in (np.ones(len(rows)) if weights is None else weights)]
    best = min(sum(w for w, label in zip(weights, labels, strict=True) if label == side) for side in (0, 1))

    def branch(vectors, left, kept, spent):
        nonlocal best
        found = conflict([vectors[i] for i in left])
        if found is None:
            best = spent
            return
        for i in sorted({left[place] for place in found} - kept):
            if spent + weights[i] < best:
                branch(vectors, [j for j in left if j != i], kept, spent + weights[i])
            kept = kept | {i}

    width = len(rows[0])
    for columns in combinations(range(width), min(max_features or width, width)):
        signs = [2 * int(label) - 1 for label in labels]
        vectors = [
            [s * x for x in (*(row[j] for j in columns), Fraction(1))] for row, s in zip(rows, signs, strict=True)
        ]
        branch(vectors, [i for i, w in enumerate(weights) if w], frozenset(), Fraction(0))
    return float(best)
