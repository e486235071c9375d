"""A problem of choosing columns, in the arrays that the kernels take."""

import math

import numpy as np

from optclass.core.arrays import Array
from optclass.core.conditioning.rounding import EPSILON
from optclass.core.conditioning.shift import spread_rows, typical_sizes
from optclass.likelihood.logistic.dependence import independence
from optclass.likelihood.methods import MOST_SUBSET_PARAMETERS
from optclass.likelihood.problem import Problem
from optclass.likelihood.subsets.fits import LINES, MATRICES, PADDING, PLANES, VECTORS, Data, Scratch

# Beside a value or a weight this many times the usual, the other rows' gradient could pass for rounding.
_HUGE = 1e10
# The multiplications of the largest Hessian in a node, which nothing can interrupt.
_MOST_WORK = 1e9
# If no columns are nearer to dependent than this, a relation that the kernels find to rounding is exact.
_LEAST_INDEPENDENCE = 1e-9
# The least and the most that a relation among columns may be off by, as a share of their size. See `_repeats`.
_REPEATS = 1e-14, 1e-11
# Between those, it may be off by the rounding of so many values.
_ROUNDED_TERMS = 8
_SAMPLE_ROWS = 200


def _repeats(problem: Problem, sample: Array, largest: Array) -> float:
    """The share of a column's size within which others only repeat it, or 0 if the kernels cannot tell.

    It allows for no more than the rounding of the table's values. The test of independence misses a near relation among
    a few columns if more columns give an exact one, as they always do in a wide table.
    """
    if problem.penalty.alpha or problem.blurred.any() or largest.max() >= _HUGE:
        return 0.0
    if not independence(problem) > _LEAST_INDEPENDENCE:
        return 0.0
    rounded = (sample != np.rint(sample)).any(axis=0) & (largest > 0)
    sizes = np.abs(sample + problem.origin).max(axis=0)[rounded] / largest[rounded]
    return float(np.clip(_ROUNDED_TERMS * EPSILON * sizes.max(initial=0.0), *_REPEATS))


def kernel_data(problem: Problem) -> Data:
    """The table, counted from a middle value of each column and scaled by a power of two, which keeps every digit."""
    (n, p), shape = problem.X.shape, problem.chart.unit.shape
    X = np.zeros((p + 1, (n // PADDING + 1) * PADDING))
    sample = np.sort(problem.X[spread_rows(n, _SAMPLE_ROWS)], axis=0)
    X[0, :n], X[1:, :n] = 1.0, (problem.X - sample[len(sample) // 2]).T
    largest, total = np.abs(X).max(axis=1), float(problem.weights.sum())
    weights, own = np.zeros(X.shape[1]), np.zeros((shape[0], X.shape[1]))
    weights[:n], own[problem.codes, np.arange(n)], own[0, n:] = problem.weights, 1.0, 1.0
    spread = largest * np.sqrt(np.square(X / np.where(largest > 0, largest, 1.0)[:, None]) @ weights / total)
    scale = np.ldexp(1.0, np.frexp(spread)[1])
    huge = np.full(p + 1, problem.weights.max() > _HUGE * problem.weights.min())
    for j in 1 + np.unique(problem.column_of[problem.blurred]):
        huge[j] |= largest[j] > _HUGE * typical_sizes(np.unique(X[j])[:, None])[0]
    lower, upper = (np.roll(side.reshape(shape)[1:], 1, axis=1).T * scale[:, None] for side in problem.allowed.sides)
    relaxed = bool(len(problem.allowed.A) or np.isfinite([lower[0], upper[0]]).any())
    lower[0], upper[0] = -np.inf, np.inf  # Centering has changed the intercepts.
    return Data(
        *(X / scale[:, None], own, weights, lower.copy(), upper.copy()),
        *(np.square(np.append(0.0, problem.penalty.scales) / scale), np.roll(problem.prices, 1), huge),
        *(total, _repeats(problem, sample, largest[1:]), relaxed),
    )


def widest_fit(data: Data, most: int) -> int:
    """The most columns that a kernel fits at once: those of a subset, and more as far as that is quick."""
    size = min(math.isqrt(int(_MOST_WORK) // len(data.weights)), MOST_SUBSET_PARAMETERS)
    return min(len(data.X), max(most, size // (len(data.own) - 1)))


def new_scratch(data: Data, widest: int) -> Scratch:
    """The working memory of one thread."""
    (columns, n), classes = data.X.shape, len(data.own)
    size = widest * (classes - 1)
    return Scratch(
        *(np.zeros((widest, n)), np.zeros((PLANES, classes, n)), np.zeros((LINES, n)), np.zeros(n, np.uint32)),
        *(np.zeros((MATRICES, size, size)), np.zeros((VECTORS, size)), np.zeros(size, np.int64), np.zeros(2, np.int64)),
        *(np.tile(np.arange(columns), (4, 1)), np.zeros(columns), np.zeros((columns, size))),
    )
