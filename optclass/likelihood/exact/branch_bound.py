"""Branch and bound on boxes.

An item of the open work is a box in the problem's working coordinates: its lower sides, its upper sides, and a guess at
its best point. The setting has the ``frame`` that defines those coordinates (see :func:`_frame`), the number of
``batches`` that left a box open, and whether a local search was ``cut_short``.
"""

import math

import numpy as np

from optclass.core.arrays import Array
from optclass.core.search.budget import Budget
from optclass.core.search.progress import OpenWork
from optclass.core.search.threads import Workers
from optclass.likelihood.exact.box_bounds import BoxBounds
from optclass.likelihood.exact.pool import Pool
from optclass.likelihood.heuristics.local_search import starts
from optclass.likelihood.problem import Problem
from optclass.likelihood.search import LikelihoodSearch
from optclass.likelihood.terms import ProfileTerm

# A batch is long enough to hide Python's overhead, and short enough to follow the best bound.
_BATCH_NANOSECONDS = 1.5e7
# Another machine's sums may change the working coordinates by this much. Boxes in any others are given up.
_SAME_FRAME = 1e-11
# After so many batches the search may not end in time, and should then be no worse than the heuristic.
_BATCHES_BEFORE_STARTS = 64


def _halves(boxes: Array, axes: Array) -> Array:
    """The two halves of each box, one after the other."""
    halves = np.repeat(boxes, 2, axis=0)
    rows, axes = np.arange(len(boxes)), axes.astype(np.intp)
    halves[2 * rows, 1, axes] = halves[2 * rows + 1, 0, axes] = (boxes[rows, 0, axes] + boxes[rows, 1, axes]) / 2
    return halves


def _frame(problem: Problem) -> Array:
    """In one line: which parameters are free, the chart's units, offsets, centers and origins, and the whole box."""
    chart, region = problem.chart, problem.region
    parts = np.log(chart.unit), chart.offset / chart.unit, chart.center * chart.unit, chart.origin * chart.unit
    return np.concatenate([problem.free, *(part.ravel() for part in parts), region.lower, region.upper])


class _Boxes:
    """The open boxes of a search.

    Attributes
    ----------
    closed
        The least bound of a box that was too small to split, or that an earlier search has closed.
    """

    def __init__(self, search: LikelihoodSearch) -> None:
        self.search, self.bound_boxes = search, BoxBounds(search.problem, search.budget.threads)
        self.batch = int(np.clip(_BATCH_NANOSECONDS / self.bound_boxes.cost, 2, 1024))
        self.group = 2 * (1 + self.batch // 4)
        self.pool, self.closed, self.batches, self.frame = Pool(), math.inf, 0, _frame(search.problem)

    def begin(self) -> None:
        """Search locally, and open the whole box."""
        problem = self.search.problem
        self.search.polish()
        boxes = np.array([[problem.region.lower, problem.region.upper, self.search.best]])
        # The first splits are sure.
        while not problem.convex and 2 * len(boxes) <= min(self.batch, 2**problem.size, 16):
            boxes = _halves(boxes, (boxes[:, 1] - boxes[:, 0]).argmax(axis=1))
        self.pool.push(np.zeros(len(boxes)), boxes, len(boxes))

    def resume(self, work: OpenWork) -> bool:
        """Open the boxes of an earlier search, unless they are in other coordinates. Returns whether it did."""
        frame = work.setting["frame"]
        if frame.shape != self.frame.shape or not np.allclose(frame, self.frame, _SAME_FRAME, _SAME_FRAME):
            return False
        self.pool.push(work.bounds, work.items.reshape(-1, 3, self.search.problem.size), self.group)
        self.closed, self.batches = work.closed, work.setting["batches"]
        self.search.cut_short = work.setting["cut_short"] and not self.search.helping
        return True

    @property
    def bound(self) -> float:
        """No point has a lower objective. Whatever was dropped or cut away lies above a cutoff, which only falls."""
        return min(self.pool.bound, self.search.cutoff, self.closed)

    def snapshot(self) -> OpenWork:
        """What is left to do."""
        search, size = self.search, self.search.problem.size
        bounds, boxes = self.pool.contents(search.cutoff, 3, size)
        setting = {"frame": self.frame, "batches": self.batches, "cut_short": search.cut_short}
        return OpenWork(boxes.reshape(-1, 3 * size), bounds, min(search.cutoff, self.closed), setting)

    def _improve(self, point: Array) -> None:
        """Offer the most promising point of a batch, and now and then search from others."""
        search = self.search
        self.batches += 1
        search.offer(point, explore=not search.helping and self.batches >= 32 and self.batches.bit_count() == 1)
        if search.cut_short:
            search.polish()
        if self.batches == _BATCHES_BEFORE_STARTS and not search.helping:
            for start in starts(search.problem, search.seed, search.n_starts):
                if search.budget.stop:
                    break
                search.budget.record(nodes=1)
                search.offer(start, explore=True)

    def _bounded(self, boxes: Array, workers: Workers) -> Array | None:
        """The bounds, estimates and axes of these boxes; ``None`` if the time runs out in a user's slow family."""
        budget = self.search.budget
        must_advance = budget.progress.lasting and not budget.nodes
        with (Budget() if must_advance else budget).stoppable(by_nodes=False):
            return self.bound_boxes(boxes, self.search.cutoff, workers).T
        return None

    def advance(self, workers: Workers) -> bool:
        """Bound and split one batch, and return whether there may be more to do."""
        search, budget = self.search, self.search.budget
        if budget.stop or (taken := self.pool.pop(self.batch, search.cutoff)) is None:
            return False
        count = int(min(budget.max_nodes - budget.nodes, len(taken[0])))
        inherited, boxes = (part[:count] for part in taken)
        if (found := self._bounded(boxes, workers)) is None:
            self.pool.push(*taken, self.batch)
            return False
        self.pool.push(taken[0][count:], taken[1][count:], self.batch)
        budget.record(nodes=count)
        bounds, estimates, axes = np.maximum(found[0], inherited), found[1], found[2]
        if (alive := bounds < search.cutoff).any():
            self._improve(boxes[np.where(alive, estimates, np.inf).argmin(), 2])
            self.closed = min(self.closed, bounds[axes < 0].min(initial=math.inf))
            alive = (bounds < search.cutoff) & (axes >= 0)
            self.pool.push(np.repeat(bounds[alive], 2), _halves(boxes[alive], axes[alive]), self.group)
        return True


def branch_and_bound(search: LikelihoodSearch) -> None:
    """Split the box of least bound until none can hold a better point. A node is a box, or a local search's point.

    The batches depend on the problem alone, so the search takes the same path on any machine and number of threads.
    """
    problem, budget, boxes = search.problem, search.budget, _Boxes(search)
    if all(isinstance(term, ProfileTerm) and not term.has_steps for term in problem.terms if term.size):
        search.probe = boxes.bound_boxes.probe
    if not (search.resumed and boxes.resume(search.resumed)):
        boxes.begin()
    search.track(boxes.snapshot)
    with Workers(budget.threads) as workers:
        while boxes.advance(workers):
            budget.record(bound=boxes.bound)
            search.settled()
    budget.record(bound=boxes.bound)
