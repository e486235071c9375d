"""The open subproblems of a branch and bound."""

import heapq
import itertools
import math

import numpy as np

from optclass.core.arrays import Array

#: Past this many bytes of open nodes the search goes depth first, so that memory stops growing.
MAX_BYTES = 1 << 29


class Pool:
    """Nodes, one along the first axis of an array each, in groups of like bounds. On a tie the latest comes first."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Array, Array]] = []
        self._stack: list[tuple[float, int, Array, Array]] = []
        self._order = itertools.count()
        self._bytes = 0

    @property
    def bound(self) -> float:
        """The least bound of an open node."""
        return min((group[0] for group in self._heap[:1] + self._stack), default=math.inf)

    def push(self, bounds: Array, nodes: Array, group_size: int) -> None:
        """Add nodes that have these bounds."""
        order = np.argsort(bounds, kind="stable")
        for start in reversed(range(0, len(order), group_size)):
            members = order[start : start + group_size]
            group = float(bounds[members[0]]), -next(self._order), bounds[members], nodes[members]
            self._bytes += group[3].nbytes + 400
            if self._bytes > MAX_BYTES:
                self._stack.append(group)
            else:
                heapq.heappush(self._heap, group)

    def contents(self, cutoff: float, *shape: int) -> tuple[Array, Array]:
        """The bounds of all nodes below ``cutoff``, and those nodes, each of this ``shape``. The pool is unchanged."""
        groups = self._heap + self._stack
        bounds = np.concatenate([np.empty(0), *(group[2] for group in groups)])
        nodes = np.concatenate([np.empty((0, *shape)), *(group[3] for group in groups)])
        return bounds[bounds < cutoff], nodes[bounds < cutoff]

    def pop(self, count: int, cutoff: float) -> tuple[Array, Array] | None:
        """About ``count`` nodes of low bounds. Those that have reached ``cutoff`` are dropped."""
        bounds, nodes = [], []
        while count > 0 and (self._stack or (self._heap and self._heap[0][0] < cutoff)):
            _, _, some_bounds, some_nodes = self._stack.pop() if self._stack else heapq.heappop(self._heap)
            self._bytes -= some_nodes.nbytes + 400
            if alive := int(np.searchsorted(some_bounds, cutoff)):
                bounds.append(some_bounds[:alive])
                nodes.append(some_nodes[:alive])
                count -= alive
        return (np.concatenate(bounds), np.concatenate(nodes)) if bounds else None
