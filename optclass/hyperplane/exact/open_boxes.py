"""The boxes that the branch and bound has still to search."""

import math
from collections.abc import Iterator

import numpy as np

from optclass.core.arrays import Array
from optclass.hyperplane.exact.kernels import BOUND, NOTES

MOST_OPEN = 100_000
"""With more open boxes than this the search is depth-first only, which needs no further memory."""


class OpenBoxes:
    """A store of the kernel's nodes, which gives out those of lowest bound."""

    def __init__(self, nodes: Array) -> None:
        self._nodes, self.count = nodes, len(nodes)
        self._place = 0

    @property
    def nodes(self) -> Array:
        """A view of all open boxes."""
        return self._nodes[: self.count]

    @property
    def bound(self) -> float:
        """The least bound of any open box."""
        return float(self.nodes[:, NOTES, BOUND].min(initial=math.inf))

    def put(self, nodes: Array) -> None:
        """Add these boxes."""
        if self.count + len(nodes) > len(self._nodes):
            self._nodes = np.concatenate([self._nodes, np.empty((self.count + len(nodes), *nodes.shape[1:]))])
        self._nodes[self.count : self.count + len(nodes)] = nodes
        self.count += len(nodes)

    def take(self, most: int) -> Array:
        """Remove the boxes of lowest bound, or the newest ones if there are too many; the one to do first is last."""
        total, self.count = self.count, max(self.count - most, 0)
        if total > MOST_OPEN:
            return self._nodes[self.count : total].copy()
        bounds = self._nodes[:total, NOTES, BOUND]
        chosen = np.argpartition(bounds, most)[:most] if most < total else np.arange(total)
        taken = self._nodes[chosen[np.argsort(-bounds[chosen], kind="stable")]]
        staying = np.setdiff1d(np.arange(self.count, total), chosen, assume_unique=True)
        self._nodes[chosen[chosen < self.count]] = self._nodes[staying]
        return taken

    def one_by_one(self, nodes: Array) -> Iterator[Array]:
        """Put ``nodes`` back, and yield each in turn. It stays open, whatever happens, until :meth:`swap`."""
        first = self.count
        self.put(nodes[::-1])
        for place in reversed(range(first, self.count)):
            self._place = place
            yield self._nodes[place].copy()

    def swap(self, parts: Array) -> None:
        """Replace the box that :meth:`one_by_one` gave last by what is left of it."""
        self.count -= 1
        self._nodes[self._place] = self._nodes[self.count]
        self.put(parts)
