"""Outer approximation, the method of Carrizosa (2003).

The objective is G − H, where ``G = Σ w (log Σ_g f_g + Σ_g β_g)`` and ``H = Σ w (log f_y + Σ_g β_g)`` are convex. The
concave τ − H(t) is least at a vertex of any polytope around the epigraph of G, and that least value is a lower bound.
"""

import numpy as np

from optclass.core.budget import Budget
from optclass.core.certificate import Status
from optclass.core.validation import Array
from optclass.likelihood.local import Incumbent, out_of_time
from optclass.likelihood.problem import Problem, softmax_loss
from optclass.likelihood.solution import Options, Solution
from optclass.likelihood.terms import CustomTerm, corner_signs
from optclass.likelihood.vertices import Polytope

#: The most free parameters. Each one more multiplies the vertices by tens.
MAX_PARAMETERS = 10
# So many values of log f are computed at once: enough to hide Python's overhead, and few enough for the cache.
_CELLS = 16_000


def _subtracted(problem: Problem, T: Array, budget: Budget) -> Array:
    """H at each row of T. Raises ``TimeoutError`` if the time runs out."""
    values = np.zeros(len(T))
    step = min(1 + _CELLS // len(problem.codes), 8 if problem.has_custom_family else _CELLS)
    for start in range(0, len(T), step):
        if out_of_time(budget):
            raise TimeoutError
        for term, part, own in zip(problem.terms, problem.slices, problem.own, strict=True):
            values[start : start + step] += term.weighted_parts(T[start : start + step, part], own, problem.weights)
    return values


def _tangents(problem: Problem, T: Array) -> tuple[Array, Array, Array]:
    """Planes ``slope·t − offset`` below G that touch it next to each row of T, and the objective there."""
    region = problem.region
    margin = CustomTerm.TANGENT_STEP * (region.upper - region.lower)
    for term, part in zip(problem.terms, problem.slices, strict=True):
        if isinstance(term, CustomTerm):
            margin[part] = np.maximum(margin[part], term.grain)
    T = T.clip(region.lower + margin, region.upper - margin)
    scores = problem.log_densities(T)[0]
    values, probabilities = softmax_loss(scores, problem.codes, problem.weights)
    heights, slopes = values + np.einsum("gbi,gi->b", scores, problem.own), np.empty_like(T)
    for term, part, shares in zip(problem.terms, problem.slices, probabilities, strict=True):
        height, slopes[:, part] = term.tangent(T[:, part], shares * problem.weights, problem.weights)
        heights += height
    return slopes, (slopes * T).sum(axis=1) - heights, values


def _first_polytope(problem: Problem, best: Incumbent, budget: Budget) -> Polytope:
    """The polyhedron, between the tangent at the best point and a roof above which τ − H cannot be least."""
    region = problem.region
    corners = np.where(corner_signs(problem.size) > 0, region.upper, region.lower)
    slopes, offsets, _ = _tangents(problem, best.point[None])
    floor = corners @ slopes[0] - offsets[0]
    polytope = Polytope(
        corners,
        floor,
        max(floor.max(), _subtracted(problem, corners, budget).max()) + 2 * best.value + problem.weight_unit,
    )
    for normal, offset in zip(*region.cuts(), strict=True):
        values = polytope.values
        seed = np.where(values == np.inf, -np.inf, polytope.points[: len(values), :-1] @ normal).argmax(
            0, keepdims=True
        )
        values[seed] = 0.0
        polytope.cut(np.append(normal, 0.0)[None], np.array([max(offset, normal @ best.point)]), seed, 1)
    polytope.values[polytope.values < np.inf] = np.nan
    return polytope


def outer_approximation(problem: Problem, budget: Budget, options: Options) -> Solution:
    """Cut off the lowest vertices by tangents of G until none is below the best value. A node is one tangent."""
    best = Incumbent(problem, budget)
    cells = len(problem.codes) * len(problem.terms)
    if problem.has_custom_family:  # It is called point by point, and may be slow.
        cells = (cells + 10_000) * (1 + 2 * problem.size)
    batch, quota = int(np.clip(200_000 // cells, 1, 4096)), int(np.clip(30_000_000 // cells, 1, 200_000))
    try:
        polytope = _first_polytope(problem, best, budget)
        while True:
            values = polytope.values
            new = np.flatnonzero(np.isnan(values))
            values[new] = polytope.points[new, -1] - _subtracted(problem, polytope.points[new, :-1], budget)
            budget.record(bound=min(values.min(), best.cutoff))
            lowest = np.flatnonzero(values < best.cutoff)
            if not len(lowest) or budget.stop or polytope.full:
                break
            count = int(min(batch, len(lowest), budget.max_nodes - budget.nodes))
            lowest = lowest[np.argpartition(values[lowest], count - 1)[:count]]
            lowest = lowest[np.argsort(values[lowest], kind="stable")]
            T = polytope.points[lowest, :-1]
            slopes, offsets, objectives = _tangents(problem, T)
            before = polytope.n_cuts, best.value
            if objectives.min() < best.value:
                best.offer(T[objectives.argmin()])
            del values  # A view would keep the old array alive when the polytope grows.
            polytope.cut(np.column_stack([slopes, -np.ones(count)]), offsets, lowest, quota)
            budget.record(nodes=polytope.n_cuts - before[0])
            if (polytope.n_cuts, best.value) == before and not polytope.full:
                break  # Rounding is as large as the gap asked for.
    except TimeoutError:
        return Solution(best.point)
    return Solution(best.point, Status.NODE_LIMIT if polytope.full and not budget.stop else None)
