"""The search for a direction that separates classes, where Newton's steps have not shown one.

A row's *margin* over a class is its own score less that class's. The moves that lower no margin and break no
constraint form a cone. The projection on it of the gradient of the sum of all margins is 0 only if no such move raises
a margin. It is the residual of a non-negative least squares problem, in which few of the margins take part.
"""

import numpy as np
from scipy.optimize import nnls

from optclass.core.validation import Array, Indices
from optclass.likelihood.regression import Regression
from optclass.likelihood.stopping import check_time

# With more parameters, one least squares problem, which nothing can interrupt, would take too long.
_MOST_PARAMETERS = 800


def _gradients(model: Regression, classes: Indices, rows: Indices) -> Array:
    """Those of these rows' margins over these classes, one in each row."""
    every = np.arange(model.n_classes)
    signs = 1.0 * (model.codes[rows, None] == every) - (classes[:, None] == every)
    parts = (signs[:, block.classes, None] * block.columns.T[rows, None] for block in model.blocks)
    return np.hstack([part.reshape(len(rows), -1) for part in parts])


def _projected(model: Regression, target: Array, fixed: Array, walls: Array) -> tuple[Array, Array]:
    """The nearest move to ``target`` in the cone, and the margins' gradients that hold it, at first ``walls``."""
    move = target
    for _ in range(100):
        check_time(model.budget)
        if len(system := np.vstack([walls, fixed])):
            weights = nnls(system.T, -target, maxiter=30 * len(system))[0]
            before, move, walls = move, target + weights @ system, walls[weights[: len(walls)] > 0]
            if len(walls) and np.array_equal(before, move):
                break
        margins = model.margins(move)
        broken = np.flatnonzero(margins < -1e-13 * margins.max())
        if not len(broken) or np.abs(move).max() < 1e-11 * np.abs(target).max():
            break
        worst = broken[np.argsort(margins.take(broken))[: model.size + 20]]
        walls = np.vstack([walls, _gradients(model, *np.divmod(worst, margins.shape[1]))])
    return move, walls


def separating_move(model: Regression, A: Array) -> Array:
    """The likeliest move with ``A move ≤ 0`` to raise a margin by 1 and lower none, or 0. The caller must check it."""
    move, walls = np.zeros(model.size), np.empty((0, model.size))
    if model.size > _MOST_PARAMETERS:
        return move
    for block in model.blocks:
        own = model.codes == np.arange(model.n_classes)[block.classes, None]
        block.of(move)[:] = (model.n_classes * own - 1.0) @ block.columns.T
    for _ in range(2):  # A short projection has few digits, so it is projected again.
        try:
            move, walls = _projected(model, move, -A, walls)
        except RuntimeError:
            return np.zeros(model.size)
    move[np.abs(move) < 1e-14 * np.abs(move).max()] = 0.0
    return move / (model.margins(move).max() or 1.0)
