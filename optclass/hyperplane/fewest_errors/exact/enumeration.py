"""Enumeration of the planes that enough cells fix, for small problems and as a check on the tuned search.

The rules that get the same cells right form a cone. An edge of it is a plane through one cell fewer than there are
coordinates. Turning that plane a little decides the cells on it, which is the same problem with one coordinate less.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, combinations, islice

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.core.conditioning.rounding import EPSILON
from optclass.core.errors import InvalidInputError
from optclass.core.search.budget import stop_point
from optclass.hyperplane.fewest_errors.exact.cells import FLOOR, SCALE, span
from optclass.hyperplane.fewest_errors.problem import Merged, Plane
from optclass.hyperplane.fewest_errors.search import RuleSearch
from optclass.hyperplane.fewest_errors.separation import separate

MOST_COLUMNS = 10
# So many scores are computed at a time.
_BATCH_SCORES = 2**18


def _exact_normal(cells: Array) -> list[Fraction]:
    """A vector at right angles to these independent ``cells``, which are one fewer than their coordinates."""
    normals = [[Fraction(int(j == k)) for k in range(len(cells))] for j in range(len(cells))]
    for cell in cells.T:
        scores = [_exact_score(normal, cell) for normal in normals]
        pivot = max(range(len(scores)), key=lambda j: abs(scores[j]))
        others = [(normal, score / scores[pivot]) for normal, score in zip(normals, scores, strict=True)]
        del others[pivot]
        normals = [[a - share * b for a, b in zip(normal, normals[pivot], strict=True)] for normal, share in others]
    return normals[0]


def _exact_score(normal: list[Fraction], cell: Array) -> Fraction:
    return sum((a * Fraction(x) for a, x in zip(normal, cell.tolist(), strict=True)), Fraction(0))


class _Enumeration:
    """The search on one set of columns."""

    def __init__(self, search: RuleSearch, chosen: Indices) -> None:
        self.search, self.merged = search, search.problem.merged(chosen)
        self._solved: dict[bytes, tuple[float, Indices]] = {}

    def _independent(self, cells: Indices) -> Indices:
        """As many coordinates as the rank of the ``cells``, on which they have that rank."""
        coordinates = np.arange(d := len(self.merged.points))
        return coordinates[: span(self.merged.cells, cells.astype(np.uint32), coordinates, np.empty((d, d)))]

    def _edges(self, cells: Indices, coordinates: Indices) -> Iterator[tuple[float, Indices, Array]]:
        """For each plane through some cells: a bound on its errors, those cells, and the scores that are sure."""
        merged: Merged = self.merged
        scale, d = merged.cells.sizes[SCALE, coordinates], len(coordinates)
        points = merged.points[np.ix_(coordinates, cells)].T / scale
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        noise = 100 * d * (EPSILON + (merged.cells.sizes[FLOOR, coordinates] / scale).max())
        planes, weights = combinations(range(len(cells)), d - 1), merged.weights[cells]
        while len(batch := np.fromiter(chain(*islice(planes, 1 + _BATCH_SCORES // (len(cells) + 100 * d))), np.intp)):
            stop_point()
            _, sizes, turns = np.linalg.svd(points[batch := batch.reshape(-1, d - 1)])
            self.search.budget.record(nodes=len(batch))
            scores = turns[:, -1] @ points.T
            scores[np.abs(scores) * sizes[:, -1:] <= noise] = 0.0
            bounds = np.minimum((scores < 0) @ weights, (scores > 0) @ weights)
            for place in np.argsort(bounds, kind="stable")[
                : np.count_nonzero(bounds < self.search.cutoff - merged.certain)
            ]:
                yield bounds[place], batch[place], scores[place]

    def improvements(self, cells: Indices) -> Iterator[tuple[float, Indices]]:
        """Ever lower errors on these ``cells``, each with the right cells. Any above the cutoff may be left out."""
        points, weights, least = self.merged.points, self.merged.weights, math.inf
        coordinates = self._independent(cells)
        if len(coordinates) == len(cells):
            yield 0.0, cells
            return
        if len(coordinates) == 1:
            side = points[coordinates[0], cells] > 0
            yield min(((weights[cells[~s]].sum(), cells[s]) for s in (side, ~side)), key=lambda found: found[0])
            return
        for bound, through, scores in self._edges(cells, coordinates):
            if bound >= least or len(self._independent(cells[through])) < len(through):
                continue
            stop_point()
            normal = _exact_normal(points[np.ix_(coordinates, cells[through])])
            signs, surest = np.sign(scores), np.abs(scores).argmax()
            if _exact_score(normal, points[coordinates, cells[surest]]) * int(signs[surest]) < 0:
                signs = -signs
            for i in np.setdiff1d(np.flatnonzero(signs == 0), through):
                if len(self._independent(cells[np.append(through, i)])) > len(through):
                    signs[i] = 1 if _exact_score(normal, points[coordinates, cells[i]]) > 0 else -1
            if signs.any():
                inner, right = self._best(cells[signs == 0])
                for side in (-1, 1):
                    if (errors := inner + weights[cells[signs == -side]].sum()) < least:
                        yield (least := errors), np.append(right, cells[signs == side])

    def _best(self, cells: Indices) -> tuple[float, Indices]:
        """The last of the :meth:`improvements`, remembered."""
        if cells.tobytes() not in self._solved:
            self._solved[cells.tobytes()] = [(math.inf, cells[:0]), *self.improvements(cells)][-1]
        return self._solved[cells.tobytes()]


def enumerate_rules(search: RuleSearch) -> None:
    """Try every plane through enough cells, on every set of columns. A node is one plane."""
    problem, bound = search.problem, math.inf
    if problem.max_features > MOST_COLUMNS:
        raise InvalidInputError(
            f"method='enumeration' takes at most {MOST_COLUMNS} columns in a rule; use method='auto'."
        )
    for chosen in map(np.array, combinations(problem.usable.tolist(), problem.max_features)):
        stop_point()
        work = _Enumeration(search, chosen)
        for errors, right in work.improvements(work.merged.members.astype(np.intp)):
            bound = min(bound, work.merged.certain + errors)
            if work.merged.certain + errors < search.cutoff and (v := separate(work.merged, right).rule) is not None:
                search.offer(Plane(chosen, v))
                search.budget.record(nodes=1)  # So a limit on nodes tells whether this rule had been found.
    search.prove(min(bound, search.cutoff))
    search.explain_gap()
