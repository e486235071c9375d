"""The search for a direction that separates classes, and the words for what it separates.

A row's *margin* over a class is its own score less that class's. The moves that lower no margin and break no
constraint form a cone. The projection on it of the gradient of the sum of all margins is 0 only if no such move raises
a margin. It is the residual of a non-negative least squares problem, in which few of the margins take part.
"""

from typing import Any

import numpy as np
from scipy.optimize import nnls

from optclass.core.arrays import Array, Indices
from optclass.core.conditioning.rounding import cell_rounding
from optclass.core.conditioning.spread import FAINT
from optclass.core.search.budget import stop_point
from optclass.likelihood.describe import listed
from optclass.likelihood.logistic.dependence import View
from optclass.likelihood.logistic.loss import Regression
from optclass.likelihood.logistic.rescaled_newton import LEAST_FALL, RAY_ROUNDING, SLIP
from optclass.likelihood.problem import Problem
from optclass.likelihood.search import LikelihoodSearch

# With more parameters, one least squares problem, which nothing can interrupt, would take too long.
_MOST_PARAMETERS = 800
# With more margins times parameters, making sure that no further row can be separated would take longer than the fit.
_MOST_COUNTED = 1_000_000
# A coefficient diverges if it moves the scores by more than this share of the usual margin; less is the steps' noise.
_DIVERGING = 1e-6
#: A class whose score is this far below a row's own counts as ruled out there.
RULED_OUT = 16


def _gradients(model: Regression, classes: Indices, rows: Indices) -> Array:
    """The gradient of each of these rows' margin over the class at the same position, one in each row."""
    every = np.arange(model.n_classes)
    signs = 1.0 * (model.codes[rows, None] == every) - (classes[:, None] == every)
    parts = (signs[:, block.classes, None] * block.columns.T[rows, None] for block in model.blocks)
    return np.hstack([part.reshape(len(rows), -1) for part in parts])


def _projected(model: Regression, target: Array, fixed: Array, walls: Array) -> tuple[Array, Array]:
    """The nearest move to ``target`` in the cone, and the margins' gradients that hold it, at first ``walls``."""
    move = target
    for _ in range(100):
        stop_point()
        if len(system := np.vstack([walls, fixed])):
            weights = nnls(system.T, -target, maxiter=30 * len(system))[0]
            before, move, walls = move, target + weights @ system, walls[weights[: len(walls)] > 0]
            if len(walls) and np.array_equal(before, move):
                break
        margins = model.margins(move)
        broken = np.flatnonzero(margins < -SLIP / 10 * margins.max())
        if not len(broken) or np.abs(move).max() < RAY_ROUNDING * np.abs(target).max():
            break
        worst = broken[np.argsort(margins.take(broken))[: model.size + 20]]
        walls = np.vstack([walls, _gradients(model, *np.divmod(worst, margins.shape[1]))])
    return move, walls


def separating_move(model: Regression, A: Array, wanted: Any = True) -> Array:
    """The likeliest move with ``A move ≤ 0`` to raise a margin by 1 and lower none, or 0. The caller must check it.

    ``wanted`` marks the margins that are to be raised, in shape (classes, rows).
    """
    move, walls = np.zeros(model.size), np.empty((0, model.size))
    if model.size > _MOST_PARAMETERS:
        return move
    own = model.codes == np.arange(model.n_classes)[:, None]
    wanted = wanted & ~own
    for block in model.blocks:
        block.of(move)[:] = (wanted.sum(axis=0) * own[block.classes] - 1.0 * wanted[block.classes]) @ block.columns.T
    for _ in range(2):  # A short projection has few digits, so it is projected again.
        try:
            move, walls = _projected(model, move, -A, walls)
        except RuntimeError:
            return np.zeros(model.size)
    move[np.abs(move) < SLIP / 100 * np.abs(move).max()] = 0.0
    return move / (model.margins(move).max() or 1.0)


def is_ray(problem: Problem, model: Regression, move: Array) -> bool:
    """Whether one can go along ``move`` for ever, with gains on some rows and no loss on any."""
    margins, A, sizes = model.margins(move), problem.region.inequalities[0], np.abs(move)
    allowed = (A @ move <= SLIP * np.abs(A) @ sizes).all()
    # Along a blurred column, a real loss on ordinary rows is as small as rounding on the outlier.
    slip = 0.0 if (sizes[problem.blurred] > _DIVERGING * sizes.max()).any() else SLIP
    return bool(allowed and margins.max() > 0.1 and margins.min() >= -slip * margins.max())


def separation_doubt(search: LikelihoodSearch) -> str:
    """Names a column in which the rows that stay unseparated differ too faintly to trust the ray; empty if none."""
    problem = search.problem
    scores = problem.log_densities(search.best[None])[0][:, 0]
    rivals = scores >= scores[problem.codes, np.arange(len(problem.codes))] - RULED_OUT
    if problem.penalty.alpha or not len(X := problem.X[rivals.sum(axis=0) > 1]):
        return ""
    spread, chart = np.ptp(X, axis=0), problem.chart
    for j in np.intersect1d(problem.column_of, np.flatnonzero(spread)):
        # In a blurred column, rounding is measured against each value itself.
        blurred = j in problem.column_of[problem.blurred]
        faint = spread[j] < FAINT * (abs(X[0, j] - chart.center[-1, j]) if blurred else 1 / chart.unit[-1, j])
        if faint and spread[j] > 2 * cell_rounding(X[:, [j]], problem.origin[[j]]).max():
            return (
                f"The rows that are not separated differ in {problem.columns[j]!r} by too little, beside its other "
                "values, for floats to resolve. Transform that column, such as by its logarithm."
            )
    return ""


def _raised(model: Regression, move: Array) -> Any:
    """Marks the margins that a separating move raises by more than its noise."""
    margins = model.margins(move)
    sizes = sum(np.abs(block.of(move)).max(axis=0) @ np.abs(block.columns) for block in model.blocks)
    return margins > RAY_ROUNDING * sizes + LEAST_FALL


def _widest_ray(problem: Problem, model: Regression, found: LikelihoodSearch) -> tuple[Array, Any, bool]:
    """A ray that raises as many margins as can be found, those margins, and whether no other can be raised."""
    assert found.ray is not None
    wrong, A = model.codes != np.arange(model.n_classes)[:, None], problem.region.inequalities[0]
    if problem.penalty.alpha:  # Only a class without weight can be ruled out.
        return found.ray, _raised(model, found.ray), True
    if not len(A) and _raised(model, found.best)[wrong].all():
        return found.best, wrong, True
    ray, raised = found.ray, _raised(model, found.ray)
    with found.budget.stoppable(by_nodes=False):
        while not raised[wrong].all() and raised.size * model.size <= _MOST_COUNTED and model.size <= _MOST_PARAMETERS:
            move = separating_move(model, A, ~raised)
            if not (is_ray(problem, model, move) and (more := _raised(model, move) & ~raised).any()):
                return ray, raised, True
            ray, raised = ray + move * model.margins(ray).max(), raised | more
    return ray, raised, bool(raised[wrong].all())


def _diverging_columns(view: View, model: Regression, ray: Array, raised: Any) -> Indices:
    """The user's columns whose coefficients change along a ray."""
    least = _DIVERGING * np.median(model.margins(ray)[raised]) if raised.any() else 0.0
    move, problem = np.where(np.abs(ray) > least, ray, 0.0), view.original
    if view.basis is not None:
        move = view.basis @ move
        # Of the equal ways to write the move in columns that repeat each other, the one with the fewest is the cause.
        for idle in view.basis.T[~model.seen] if not problem.region.is_limited else ():
            used = np.abs(idle) > _DIVERGING
            used[[part.stop - 1 for part in problem.slices if part.stop > part.start]] = False  # The intercepts.
            shares = np.sort(move[used] / idle[used])
            move -= idle * min(shares[(len(shares) - 1) // 2], shares[len(shares) // 2], key=abs) if used.any() else 0
    columns = problem.column_of[np.abs(move) > least]
    return np.unique(columns[columns < len(problem.columns)])


def _separating_alone(problem: Problem) -> Indices:
    """The columns in which the ranges of no two classes meet."""
    columns = np.setdiff1d(problem.column_of, len(problem.columns))
    for rows in (slice(None, None, 1 + len(problem.codes) // 1000), slice(None)):  # A sample clears most columns.
        X, codes = problem.X[rows][:, columns], problem.codes[rows]
        groups = [X[codes == g] for g in np.unique(codes)]
        low, high = (np.sort([end(group, axis=0) for group in groups], axis=0) for end in (np.min, np.max))
        columns = columns[(high[:-1] < low[1:]).all(axis=0)]
    return columns


def separation_note(view: View, found: LikelihoodSearch) -> str:
    """Says how many rows can be separated and which columns diverge, from a search in ``view`` that has a ray."""
    problem, model = view.original, Regression.of(view.problem)
    ray, raised, all_found = _widest_ray(view.problem, model, found)
    ruled_out, counts = raised.sum(axis=0), problem.repeats
    certain = ruled_out == model.n_classes - 1
    total, whole, partly = counts.sum(), counts[certain].sum(), counts[(ruled_out > 0) & ~certain].sum()
    alone = _separating_alone(problem) if certain.all() and not problem.region.is_limited else ()
    columns = [
        repr(problem.columns[j]) for j in (alone if len(alone) else _diverging_columns(view, model, ray, raised))
    ]
    if certain.all():
        extent = f"Complete separation: all {total:,} rows are separable from the other classes."
    else:
        least = "" if all_found else "at least "
        extent = f"Quasi-complete separation: {least}{whole:,} of {total:,} rows are separable from the other classes"
        extent += f", and in {partly:,}{' more' * bool(whole)} a class can be ruled out." if partly else "."
    if not columns:
        return f"{extent} Only intercepts diverge."
    several = len(columns) > 1
    cause = f"The coefficient{'s' * several} of {listed(columns)} diverge{'s' * (not several)}"
    if len(alone):
        cause += f": {'each' if several else 'that'} column alone separates the classes"
    return f"{extent} {cause}."
