"""One pass of the search over some sets of columns, in short rounds and on any number of threads."""

import math
import threading
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.core.search.threads import Workers
from optclass.hyperplane.fewest_errors.exact import kernels
from optclass.hyperplane.fewest_errors.exact.cells import empty_cells
from optclass.hyperplane.fewest_errors.exact.space import GIVEN_AWAY, empty_space
from optclass.hyperplane.fewest_errors.problem import Plane
from optclass.hyperplane.fewest_errors.search import RuleSearch

MOST_COLUMNS = 20
"""The most columns of a rule for which boxes are searched."""
ROUND = 8_000_000
"""The effort of one round, which takes some thousandths of a second. It is counted, not timed, so that runs repeat."""
_BATCH = 512


class _Thread:
    """The work of one thread: a batch of sets of columns, and the stack of boxes of the one that it has begun."""

    def __init__(self, scan: "Scan") -> None:
        rows, d = len(scan.search.problem.counts), scan.size + 1
        self.cells, self.space = empty_cells(rows, d), empty_space(rows, d, scan.search.step, scan.daring)
        self.state = self.space.state[0]
        self.subsets = np.empty((0, scan.size), np.intp)
        self.waiting: list[Array] = []  # boxes that were taken from another thread, all on the one set in ``subsets``
        self.idle = True

    def begin(self, subsets: Indices, boxes: Iterable[Array] = ()) -> None:
        """Take on these sets of columns; or only some ``boxes``, on one set."""
        self.subsets, self.waiting, self.state["next"], self.idle = subsets, list(boxes), 0, False

    def give(self, other: "_Thread") -> None:
        """Hand half of the open work to an idle thread."""
        space, state = self.space, self.state
        if len(self.subsets) > state["next"] and not self.waiting:
            middle = (len(self.subsets) + state["next"] + (state["top"] == 0)) // 2
            other.begin(self.subsets[middle:])
            self.subsets = self.subsets[:middle]
        elif not self.waiting:
            top = space.levels["bottom"][1] - 1 if state["level"] else state["top"] - 1
            nodes = np.flatnonzero(space.nodes["sheet"][: max(top, 0)] != GIVEN_AWAY)[::2]
            outer, inner = space.sheet_boxes[space.nodes["sheet"][nodes]], space.boxes[nodes]
            boxes = outer[:, 1:] * inner
            boxes[:, 0] += outer[:, 0]
            space.nodes["sheet"][nodes] = GIVEN_AWAY
            if len(nodes):
                other.begin(space.chosen[:1].copy(), boxes)

    def replace_boxes(self) -> None:
        """Put the waiting boxes in place of the faces of the cube. The frame depends on nothing but the columns."""
        space, count = self.space, len(self.waiting)
        if self.state["top"]:
            space.boxes[:count], self.state["top"] = self.waiting, count
            space.nodes[:count] = space.nodes[0]
        self.waiting = []


class Scan:
    """A search of the given ``subsets``, of ``size`` columns each, for rules better than the best and than ``ceiling``.

    Iterating over it does the work, one round at a time, until the work or the budget ends. With any ``daring`` it
    skips the boxes that look poor. Without, a scan that has ``finished`` has proved its ``bound`` for these subsets.
    """

    def __init__(
        self,
        search: RuleSearch,
        subsets: Iterable[Iterable[int]],
        size: int,
        ceiling: float = math.inf,
        daring: float = 0.0,
    ) -> None:
        self.search, self.size, self.ceiling, self.daring = search, size, ceiling, daring
        self._subsets, self._lock = iter(subsets), threading.Lock()
        self._threads = [_Thread(self) for _ in range(search.budget.threads)]
        self._orders = search.problem.orders
        self._cutoff, self._nodes = math.inf, 0
        self.finished, self.unresolved = False, math.inf

    @property
    def bound(self) -> float:
        """No rule that has been searched costs less."""
        return min(self._cutoff, self.unresolved)

    def __iter__(self) -> Iterator[None]:
        budget = self.search.budget
        with Workers(len(self._threads)) as workers:
            while not (self.finished or budget.stop):
                self._cutoff = min(self.ceiling, self.search.cutoff)
                self._nodes = math.ceil(min(budget.max_nodes - budget.nodes, ROUND) / len(self._threads))
                budget.record(nodes=sum(workers(self._advance, self._threads)))
                for thread in self._threads:
                    self._collect(thread)
                self._cutoff = min(self._cutoff, self.search.cutoff)
                busy = [thread for thread in self._threads if not thread.idle]
                for place, thread in enumerate(thread for thread in self._threads if busy and thread.idle):
                    busy[place % len(busy)].give(thread)
                self.finished = not busy
                yield

    def _advance(self, thread: _Thread) -> int:
        """Do one round's work on a thread, and return the number of nodes."""
        problem, state = self.search.problem, thread.state
        state["nodes"] = state["effort"] = 0
        while True:
            if thread.idle:
                with self._lock:
                    batch = np.fromiter(chain.from_iterable(islice(self._subsets, _BATCH)), np.intp)
                if not len(batch):
                    return int(state["nodes"])
                thread.begin(batch.reshape(-1, self.size))
            given = problem.table, self._orders, thread.subsets, thread.cells, thread.space
            cutoff = min(self._cutoff - problem.floor, state["found"] - self.search.step)
            if thread.waiting:
                kernels.explore(*given, cutoff, int(state["nodes"]) + 1, 2 * ROUND)
                thread.replace_boxes()
            thread.idle = kernels.explore(*given, cutoff, self._nodes, ROUND)
            if not thread.idle:
                return int(state["nodes"])

    def _collect(self, thread: _Thread) -> None:
        """Take over a thread's best rule, and what it could not resolve."""
        search, state, space = self.search, thread.state, thread.space
        if state["found"] < math.inf:
            search.offer(Plane(space.chosen[2].copy(), space.found_rule.copy()))
            self._cutoff = min(self._cutoff, search.problem.floor + state["found"] - search.step)
            state["found"] = math.inf
        self.unresolved = min(self.unresolved, search.problem.floor + state["unresolved"])
