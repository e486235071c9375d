"""A polytope kept as its vertices and edges, and updated on line as half-spaces cut it.

A cut visits only the vertices that it removes. Each is moved outward by a tiny amount of its own, so that it passes
through no vertex. The polytope therefore stays simple: in m dimensions a vertex has m facets and m neighbours.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from optclass.core.arrays import Array
from optclass.core.kernels.jit import kernel
from optclass.likelihood.elementary import inlined
from optclass.likelihood.terms import corner_signs

#: The memory that the vertices may take.
MAX_BYTES = 950_000_000
_USED, _SPARE, _FACETS = range(3)
# Each cut is moved out by once to twice this share of its terms, which also covers their rounding.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Cuts:
    """Half-spaces ``normal·(t, τ) ≤ offset``, one in each row, which may be off by ``error·|t − anchor|``."""

    normals: Array
    offsets: Array
    anchors: Array
    errors: Array

    @classmethod
    def exact(cls, normal: Array, offset: float) -> Self:
        """One half-space without error."""
        return cls(normal[None], np.array([offset]), *np.zeros((2, 1, len(normal) - 1)))


@inlined
def _excess(cut: Any, point: Any) -> float:
    total = -cut[len(point)]
    for j in range(len(point)):
        total += cut[j] * point[j]
    return total


@inlined
def _position(row: Any, value: int) -> int:
    j = 0
    while j < len(row) - 1 and row[j] != value:
        j += 1
    return j


@inlined
def _beyond(points: Any, links: Any, gone: Any, queue: Any, cut: Any, seed: int) -> tuple[int, int]:
    """Mark and queue the vertices beyond a cut, which are connected. Counts them, and the edges that cross it."""
    queue[0], gone[seed] = seed, True
    removed, done, crossing = 1, 0, 0
    while done < removed:
        for other in links[queue[done]]:
            if not gone[other]:
                if _excess(cut, points[other]) > 0:
                    queue[removed], gone[other] = other, True
                    removed += 1
                else:
                    crossing += 1
        done += 1
    return removed, crossing


@inlined
def _doubt(points: Any, links: Any, gone: Any, queue: Any, cut: Any, seed: int, anchor: Any, error: Any) -> float:
    """The most that a cut is off in the part that it would remove. Moved out by as much, it removes nothing wrongly."""
    removed, _ = _beyond(points, links, gone, queue, cut, seed)
    most = 0.0
    for a in range(removed):
        old = points[queue[a]]
        beyond = _excess(cut, old)
        for other in links[queue[a]]:  # The error is convex, so it is greatest at a corner of that part.
            share = 1.0 if gone[other] else beyond / (beyond - _excess(cut, points[other]))
            here = there = 0.0
            for j in range(len(anchor)):
                here += error[j] * abs(old[j] - anchor[j])
                there += error[j] * abs(old[j] + share * (points[other, j] - old[j]) - anchor[j])
            most = max(most, here, there)
    for a in range(removed):
        gone[queue[a]] = False
    return most


@kernel(_nrt=False)
def _apply(
    points: Any,
    facets: Any,
    links: Any,
    values: Any,
    gone: Any,
    queue: Any,
    spare: Any,
    counts: Any,
    cuts: Any,
    anchors: Any,
    errors: Any,
    seeds: Any,
    quota: int,
) -> int:
    """Apply cuts until ``quota`` vertices are made. Returns how many were dealt with, or −1 − that if room ran out.

    ``links[v, k]`` is the neighbour reached by leaving ``facets[v, k]``. A free slot has an infinite value, and a new
    vertex NaN. ``seeds[c]`` is a vertex that cut c removes; if an earlier cut has removed it, cut c is skipped.
    """
    m = points.shape[1]
    for c in range(len(cuts)):
        cut, seed = cuts[c], seeds[c]
        if quota <= 0:
            return c
        if not values[seed] < np.inf or _excess(cut, points[seed]) <= 0:
            continue
        uncertain = False
        for error in errors[c]:
            uncertain |= error > 0
        if uncertain:
            cut[m] += _doubt(points, links, gone, queue, cut, seed, anchors[c], errors[c])
            if not _excess(cut, points[seed]) > 0:
                continue
        removed, needed = _beyond(points, links, gone, queue, cut, seed)
        if needed > counts[_SPARE] + len(points) - counts[_USED]:
            for a in range(removed):
                gone[queue[a]] = False
            return -1 - c
        quota -= needed

        for a in range(removed):  # A new vertex on each edge that crosses the cut.
            old = queue[a]
            beyond = _excess(cut, points[old])
            for k in range(m):
                kept = links[old, k]
                if gone[kept]:
                    continue
                if counts[_SPARE] > 0:
                    counts[_SPARE] -= 1
                    new = spare[counts[_SPARE]]
                else:
                    new = counts[_USED]
                    counts[_USED] += 1
                within = min(_excess(cut, points[kept]), 0.0)
                share = within / (within - max(beyond, 1e-300))
                for j in range(m):
                    points[new, j] = points[kept, j] + share * (points[old, j] - points[kept, j])
                    facets[new, j] = facets[old, j]
                facets[new, k], links[new, k], values[new] = counts[_FACETS], kept, np.nan
                links[kept, _position(links[kept], old)] = new
                links[old, k] = new
        for a in range(removed):  # Two new vertices are neighbours if a polygon's removed corners join them.
            old = queue[a]
            for k in range(m):
                if gone[links[old, k]]:
                    continue
                for j in range(m):
                    if j != k:
                        at, behind, ahead = np.int64(old), k, j
                        while gone[links[at, ahead]]:
                            following = np.int64(links[at, ahead])
                            ahead = _position(facets[following], facets[at, behind])
                            at, behind = following, _position(links[following], np.int32(at))
                        links[links[old, k], j] = links[at, ahead]
        for a in range(removed):
            spare[counts[_SPARE]], gone[queue[a]], values[queue[a]] = queue[a], False, np.inf
            counts[_SPARE] += 1
        counts[_FACETS] += 1
    return len(cuts)


class Polytope:
    """The points (t, τ) with t in a box and τ between an affine floor and a constant roof, less what cuts remove.

    Attributes
    ----------
    points
        A row for each slot.
    full
        Whether a cut was refused for lack of memory.
    """

    def __init__(self, corners: Array, floor: Array, roof: float) -> None:
        """``corners`` is in the order of :func:`corner_signs`, and ``floor`` has the floor's height at each."""
        m = corners.shape[1] + 1
        count = 1 << m
        self.points = np.column_stack([np.vstack([corners, corners]), np.append(floor, np.full(len(floor), roof))])
        self._facets = (2 * np.arange(m) + (corner_signs(m) > 0)).astype(np.int32)
        self._links = (np.arange(count)[:, None] ^ 1 << np.arange(m)).astype(np.int32)
        self._values = np.full(count, np.nan)
        self._gone, self._queue, self._spare = (
            np.zeros(count, bool),
            np.zeros(count, np.int32),
            np.zeros(count, np.int32),
        )
        self._counts = np.array([count, 0, 2 * m])
        self._extent = np.abs(self.points).max(axis=0)
        self._random = np.random.default_rng(0)
        self.full = False

    @property
    def values(self) -> Array:
        """A number for each slot, for the caller to set: NaN for a new vertex, and infinite if the slot is free."""
        return self._values[: self._counts[_USED]]

    @property
    def n_cuts(self) -> int:
        """The number of cuts that removed something."""
        return int(self._counts[_FACETS]) - 2 * self.points.shape[1]

    def neighbors(self, vertices: Any) -> Any:
        """The other ends of the edges at these vertices."""
        return np.setdiff1d(self._links[vertices], vertices).astype(np.intp)

    def _grow(self) -> bool:
        """Make more slots if the memory allows, and return whether it did."""
        names = ("points", "_facets", "_links", "_values", "_gone", "_queue", "_spare")
        slots = len(self.points)
        most = MAX_BYTES * slots // sum(getattr(self, name).nbytes for name in names)
        # The last growth starts from half at the most, so that an old array and its copy also fit.
        double = max(4096, 2 * slots)
        wanted = most if 2 * double > most else double
        for name in names if wanted > slots else ():
            old = getattr(self, name)
            setattr(self, name, np.zeros((wanted, *old.shape[1:]), old.dtype))
            getattr(self, name)[:slots] = old
        return wanted > slots

    def cut(self, cuts: Cuts, seeds: Any, quota: int) -> None:
        """Apply each cut c whose vertex ``seeds[c]`` is still there, keeping every point that its error may excuse.

        The seeds must have finite values. The rest of the cuts are left out once ``quota`` vertices have been made.
        """
        rounding = _ROUNDING * (np.abs(cuts.normals) @ self._extent + np.abs(cuts.offsets))
        planes = np.column_stack([cuts.normals, cuts.offsets + rounding * self._random.uniform(1, 2, len(seeds))])
        waiting: tuple[Any, ...] = planes, cuts.anchors, cuts.errors, seeds
        while True:
            arrays = self.points, self._facets, self._links, self._values, self._gone, self._queue, self._spare
            done = _apply(*arrays, self._counts, *waiting, quota)
            del arrays  # So that growing frees each old array at once.
            if done >= 0:
                return
            if not self._grow():
                self.full = True
                return
            waiting = tuple(part[-1 - done :] for part in waiting)
