"""A problem restated as weighted bitsets, for the exact search.

An object's cost rises in steps from its cheapest class to its dearest. Each step is an *item*, whose weight is the
height of the step and whose *friends* are the classes below it. An item is *wrong* when the object's nearest prototype
is not of a friendly class, and the objective is ``Problem.floor`` plus the weight of the wrong items. With the usual
costs an object is one item, and its own class is the only friend. The 64 items of a word share their friends.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from optclass.core.arrays import Array, Indices
from optclass.core.kernels.jit import kernel
from optclass.core.search.budget import Budget
from optclass.prototypes.problem import Problem
from optclass.prototypes.search import MAX_STORED

MAX_BYTES = 2**29
_BITS_OF_BYTES = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(np.float64)


class Bitsets(NamedTuple):
    """The items of a problem, and which candidates they prefer."""

    candidates: Indices  # positions in Problem.candidates, sorted by class
    starts: Indices  # [class]: where its candidates begin
    friends: NDArray[np.bool_]  # [class, word]
    used: NDArray[np.int64]  # [word]: the bits that are items
    units: Array  # [word]: the weight of each item, or 0 if they differ
    tables: Array  # [word, byte, value]: the weight of those bits, where they differ
    prefer: NDArray[np.int64]  # [s, word, t]: the items that prefer t to s, for s and t of different classes


def _steps(problem: Problem) -> Iterator[tuple[Indices, float, NDArray[np.bool_]]]:
    """The objects, the height and the friends of each step of each class."""
    for c, costs in enumerate(problem.costs):
        rows = np.flatnonzero((problem.codes == c) & (problem.weights > 0))
        levels = np.unique(costs)
        for below, level in pairwise(levels):
            yield rows, level - below, costs < level


def fits_in_memory(problem: Problem) -> bool:
    """Whether the matrix can be stored, and the bitsets with one search on them are within ``MAX_BYTES``."""
    steps = np.count_nonzero(np.diff(np.sort(problem.costs)), axis=1)
    words = int(steps @ -(-np.bincount(problem.codes[problem.weights > 0], minlength=len(steps)) // 64))
    m = len(problem.candidates)
    return m * len(problem.codes) <= MAX_STORED and 8 * words * (m * (m + 4 * problem.k) + 2048) <= MAX_BYTES


@kernel(_nrt=False)
def _compare(block: Array, positions: Indices, starts: Indices, prefer: NDArray[np.int64], w: int) -> None:
    """Fill word w of ``prefer`` from ``block[item, candidate]``. A tie goes to the lower position."""
    m = len(positions)
    for c in range(len(starts) - 2):
        later = starts[c + 1]
        others = positions[later:]
        for s in range(starts[c], later):
            out = prefer[s, w, later:]
            for t in range(m - later):
                out[t] = 0
            for item in range(len(block)):
                row, mine, position, bit = block[item, later:], block[item, s], positions[s], 1 << item
                for t in range(m - later):
                    out[t] |= bit if (row[t] < mine) | ((row[t] == mine) & (others[t] < position)) else 0
            for t in range(m - later):
                prefer[later + t, w, s] = ~out[t]


def build_bitsets(problem: Problem, matrix: Array, budget: Budget) -> Bitsets | None:
    """The bitsets of ``matrix[candidate, object]``, or ``None`` if the budget ends first."""
    words = [
        (rows[start : start + 64], height, friends)
        for rows, height, friends in _steps(problem)
        for start in range(0, len(rows), 64)
    ]
    candidates = np.argsort(problem.candidate_codes, kind="stable")
    m, size = len(candidates), len(words)
    bitsets = Bitsets(
        candidates,
        np.concatenate([[0], np.cumsum(problem.class_sizes)]),
        np.empty((len(problem.costs), size), np.bool_),
        np.empty(size, np.int64),
        np.zeros(size),
        np.empty((size, 8, 256)),
        np.empty((m, size, m), np.int64),
    )
    for w, (rows, height, friends) in enumerate(words):
        if budget.stop:
            return None
        weights = problem.weights[rows] * height
        bitsets.friends[:, w] = friends
        bitsets.used[w] = -1 if len(rows) == 64 else (1 << len(rows)) - 1
        if weights.min() == weights.max() > 0:
            bitsets.units[w] = weights[0]
        else:
            bitsets.tables[w] = np.pad(weights, (0, 64 - len(rows))).reshape(8, 8) @ _BITS_OF_BYTES
        _compare(matrix.T[rows].take(candidates, axis=1), candidates, bitsets.starts, bitsets.prefer, w)
    return bitsets
