"""Runs of the sets of k among p positions, in dictionary order, which can be cut up without listing them."""

from collections.abc import Iterator
from itertools import combinations
from math import comb
from typing import NamedTuple


class Run(NamedTuple):
    """The sets that begin with ``prefix``, and go on with a position from ``low`` up to but without ``high``."""

    prefix: tuple[int, ...]
    low: int
    high: int

    @classmethod
    def only(cls, subset: tuple[int, ...]) -> "Run":
        """The run of one set."""
        return cls(subset[:-1], subset[-1], subset[-1] + 1)

    def count_among(self, p: int, k: int) -> int:
        """The number of its sets."""
        return comb(p - self.low, k - len(self.prefix)) - comb(p - self.high, k - len(self.prefix))

    def sets(self, p: int, k: int) -> Iterator[tuple[int, ...]]:
        """Its sets, in order."""
        for first in range(self.low, self.high):
            head = (*self.prefix, first)
            yield from (head + rest for rest in combinations(range(first + 1, p), k - len(head)))

    def halves(self, p: int, k: int) -> tuple["Run", "Run"]:
        """The earlier and the later part of a run of several sets."""
        prefix, low, high = self.prefix, self.low, min(self.high, p - k + len(self.prefix) + 1)
        if high - low == 1:
            return Run((*prefix, low), low + 1, p).halves(p, k)
        middle = low + max((high - low) // (k - len(prefix) + 1), 1)  # The early positions begin the most sets.
        return Run(prefix, low, middle), Run(prefix, middle, high)
