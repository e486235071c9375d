"""Branch and bound on boxes."""

import math

import numpy as np

from optclass.core.arrays import Array
from optclass.core.search.budget import stop_point
from optclass.core.search.threads import Workers
from optclass.likelihood.exact.box_bounds import BoxBounds
from optclass.likelihood.exact.pool import Pool
from optclass.likelihood.heuristics.local_search import starts
from optclass.likelihood.search import LikelihoodSearch
from optclass.likelihood.terms import ProfileTerm

# A batch is long enough to hide Python's overhead, and short enough to follow the best bound.
_BATCH_NANOSECONDS = 1.5e7


def _halves(boxes: Array, axes: Array) -> Array:
    """The two halves of each box, one after the other."""
    halves = np.repeat(boxes, 2, axis=0)
    rows, axes = np.arange(len(boxes)), axes.astype(np.intp)
    halves[2 * rows, 1, axes] = halves[2 * rows + 1, 0, axes] = (boxes[rows, 0, axes] + boxes[rows, 1, axes]) / 2
    return halves


def branch_and_bound(search: LikelihoodSearch) -> None:
    """Split the box of least bound until none can hold a better point. A node is one box bounded.

    The batches depend on the problem alone, so the search takes the same path on any machine and number of threads.
    """
    problem, budget = search.problem, search.budget
    bound_boxes = BoxBounds(problem, budget.threads)
    if all(isinstance(term, ProfileTerm) and not term.has_steps for term in problem.terms if term.size):
        search.probe = bound_boxes.probe
    search.begin()
    batch = int(np.clip(_BATCH_NANOSECONDS / bound_boxes.cost, 2, 1024))
    pool = Pool()
    boxes = np.array([[problem.region.lower, problem.region.upper, search.best]])
    while not problem.convex and 2 * len(boxes) <= min(batch, 2**problem.size, 16):  # The first splits are sure.
        boxes = _halves(boxes, (boxes[:, 1] - boxes[:, 0]).argmax(axis=1))
    pool.push(np.zeros(len(boxes)), boxes, len(boxes))
    smallest = math.inf  # The least bound of a box that was too small to split.
    batches = 0
    with Workers(budget.threads) as workers:
        while budget.stop is None and (taken := pool.pop(batch, search.cutoff)) is not None:
            inherited, boxes = taken
            if (allowed := budget.max_nodes - budget.nodes) < len(boxes):
                count = int(allowed)
                pool.push(inherited[count:], boxes[count:], batch)
                inherited, boxes = inherited[:count], boxes[:count]
            bounds, estimates, axes = bound_boxes(boxes, search.cutoff, workers).T
            bounds = np.maximum(bounds, inherited)
            if (alive := bounds < search.cutoff).any():
                batches += 1
                if batches == 64:  # The search may not end in time, and should then be no worse than the heuristic.
                    for start in starts(problem, search.seed, search.n_starts):
                        stop_point()
                        search.offer(start, explore=True)
                explore = batches >= 32 and batches.bit_count() == 1
                search.offer(boxes[np.where(alive, estimates, np.inf).argmin(), 2], explore=explore)
                smallest = min(smallest, bounds[axes < 0].min(initial=math.inf))
                alive = (bounds < search.cutoff) & (axes >= 0)
                pool.push(np.repeat(bounds[alive], 2), _halves(boxes[alive], axes[alive]), 2 * (1 + batch // 4))
            # Whatever was dropped or cut away lies above a cutoff, and the cutoff only falls.
            budget.record(bound=min(pool.bound, search.cutoff, smallest), nodes=len(boxes))
    budget.record(bound=min(pool.bound, search.cutoff, smallest))
