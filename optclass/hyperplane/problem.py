"""The two-class problem as plain arrays, and its objective."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from optclass.core.arrays import Array, Indices
from optclass.core.conditioning.cancelling import accurate_product
from optclass.core.conditioning.hull import Hull, triangle_of
from optclass.core.conditioning.rounding import EPSILON
from optclass.core.errors import InvalidInputError
from optclass.gauges import Gauge
from optclass.hyperplane.duals import Dual, is_norm, restrict

OBJECTIVES = ("sum", "minimax", "tail")
_MERGE_UP_TO = 100_000
# Whitening that magnifies the rounding of the rows by less than this leaves it far below a plane's band.
_THIN = 1e3


def tail_mass(signs: Array, weights: Array, nu: float) -> float:
    """The weight over which ``tail`` averages: twice ``nu`` times that of the lighter class."""
    return 2 * nu * float(min(weights[signs > 0].sum(), weights[signs < 0].sum()))


def objective_of(distances: Array, weights: Array, objective: str, mass: float) -> float:
    """The objective, from each row's signed distance to its own side: positive if it lies on the wrong one."""
    if objective == "sum":
        return float(weights @ np.maximum(distances, 0))
    if objective == "minimax":
        return float((weights * distances).max(initial=0.0))
    order = np.argsort(-distances)
    taken = np.diff(np.minimum(np.cumsum(weights[order]), mass), prepend=0.0)
    return float(taken @ distances[order] / mass)


def balance_point(scores: Array, above: Array, below: Array, surplus: float = 0.0) -> tuple[float, float]:
    """The interval in which the ``above`` weight above a point exceeds the ``below`` weight below it by ``surplus``."""
    if len(scores) > 50_000:  # A sample brackets the point, so that only the rows in the bracket need sorting.
        step = len(scores) // 10_000
        sample = np.sort(scores[::step])
        rough = balance_point(scores[::step], above[::step], below[::step], surplus / step)[0]
        guess = int(np.searchsorted(sample, rough))
        early, late = scores < sample[max(guess - 400, 0)], scores > sample[min(guess + 400, len(sample) - 1)]
        inside = ~(early | late)
        before, after = below @ early + surplus, above @ late
        if before * (1 + 1e-12) < after + above @ inside and after * (1 + 1e-12) < before + below @ inside:
            scores, above, below, surplus = scores[inside], above[inside], below[inside], before - after
    order = np.argsort(scores)
    # Two sums from opposite ends, since one running difference would lose light rows beside heavy ones.
    over = np.concatenate([above[order[:0:-1]].cumsum()[::-1], [0.0]])
    under = below[order].cumsum() + surplus
    slack = 1e-13 * np.abs(under)
    low = min(int(np.count_nonzero(over > under + slack)), len(order) - 1)
    high = min(int(np.count_nonzero(over >= under - slack)), len(order) - 1)
    return float(scores[order[low]]), float(scores[order[high]])


@dataclass(frozen=True)
class Plane:
    """The plane ``normal @ y == offset`` in a problem's coordinates, with its objective."""

    normal: Array
    offset: float
    value: float


@dataclass(frozen=True)
class Problem:
    """Rows of sign +1 belong above the plane and come first; rows of sign -1 belong below it.

    The distance of row ``i`` from its side is ``signs[i] * (offset - normal @ points[i])``, divided by
    ``duals[groups[i]].value(normal)``. With one norm there is one group, and the objective is a single ratio.
    ``mass`` is the weight over which ``tail`` averages.
    """

    points: Array
    signs: Array
    weights: Array
    groups: Indices
    duals: tuple[Dual, ...]
    objective: str
    mass: float

    @property
    def dimension(self) -> int:
        return int(self.points.shape[1])

    @cached_property
    def positives(self) -> int:
        return int(np.count_nonzero(self.signs > 0))

    @cached_property
    def root(self) -> Array:
        """A triangular matrix whose square is the covariance of the rows, made regular if they lack a direction."""
        root = triangle_of(self.points - self.points.mean(axis=0)) / np.sqrt(len(self.points))
        size = np.abs(root).max(axis=0)
        if len(root) < self.dimension or (np.abs(np.diag(root)) <= 1e-13 * size).any():
            root = triangle_of(np.vstack([root, np.diag(1e-3 * np.where(size > 0, size, 1.0))]))
        return root

    @cached_property
    def whitening(self) -> Array:
        """The inverse of :attr:`root`."""
        return lapack.dtrtri(self.root)[0]

    @cached_property
    def product(self) -> Callable[[Array, Array], Array]:
        """The matrix product for a change of coordinates. If the rows are thin in some direction, its terms cancel."""
        thin = (np.abs(self.root) @ np.abs(self.whitening)).max() > _THIN
        return accurate_product if thin else np.matmul

    @cached_property
    def mean_difference(self) -> Array:
        """The mean of the positive rows less that of the negative ones."""
        k, w = self.positives, self.weights
        return w[:k] @ self.points[:k] / w[:k].sum() - w[k:] @ self.points[k:] / w[k:].sum()

    def scales(self, normal: Array) -> Array:
        """What each group's distances are divided by, along a new last axis."""
        values = [dual.value(normal) for dual in self.duals]
        return np.array(values) if normal.ndim == 1 else np.stack(values, axis=-1)

    def distances(self, normal: Array, offset: float) -> Array:
        """Each row's signed distance from its own side."""
        return self.signs * (offset - self.points @ normal) / self.scales(normal)[self.groups]

    def plane(self, normal: Array, offset: float | None = None) -> Plane:
        """Score a plane. Without ``offset``, the best one for that normal is taken."""
        scores, scales = self.points @ normal, self.scales(normal)
        # A tail has several gauges only as a margin, which is the gap between the classes over the mean of the duals.
        scales = scales.mean() if self.objective == "tail" or len(scales) == 1 else scales[self.groups]
        if offset is None:
            offset = self._best_offset(scores, self.weights / scales)
        distances = self.signs * (offset - scores) / scales
        return Plane(normal, offset, objective_of(distances, self.weights, self.objective, self.mass))

    def spread(self, normal: Array) -> float:
        """The deviation of the rows' scores."""
        return float(np.linalg.norm(self.root @ normal))

    def band(self, normal: Array) -> float:
        """How near to a plane a row's score must be for the row to lie on it, given rounding."""
        return 1e-11 * self.spread(normal) + 16 * EPSILON * float(np.abs(normal).sum())

    def rounding(self, normal: Array) -> float:
        """How far rounding can have moved the numerator at ``normal``. Every bound is lowered by this."""
        return self._leverage * 4 * EPSILON * float(np.abs(normal).sum())

    @cached_property
    def _leverage(self) -> float:
        """The most weight that the rows which set the numerator can have. It is the same on both sides."""
        sides = np.split(self.weights, [self.positives])
        if self.objective == "tail":
            return 1.0
        return float(min(side.max() if self.objective == "minimax" else 2 * side.sum() for side in sides))

    def edges(self, scores: Array) -> tuple[float, float]:
        """The scores at which the tail begins, among the positive and among the negative rows. Each gives half."""
        k = self.positives
        sides = ((-scores[:k], self.weights[:k]), (scores[k:], self.weights[k:]))
        up, down = (sum(balance_point(s, w, np.zeros(len(w)), self.mass / 2)) / 2 for s, w in sides)
        return -up, down

    def _best_offset(self, scores: Array, rates: Array) -> float:
        k = self.positives
        if self.objective == "sum":
            return sum(balance_point(scores, rates * (self.signs < 0), rates * (self.signs > 0))) / 2
        if self.objective == "tail":
            return sum(self.edges(scores)) / 2
        # Dinkelbach's iteration for the pair of rows, one of each class, that forces the largest cost.
        reach, cost, offset = 1 / rates, 0.0, (scores[:k].min() + scores[k:].max()) / 2
        while True:
            a, b = (scores[:k] + cost * reach[:k]).argmin(), k + (scores[k:] - cost * reach[k:]).argmax()
            forced = (scores[b] - scores[a]) / (reach[a] + reach[b])
            if not forced > cost:
                return float(offset)
            cost = forced
            offset = scores[a] + cost * reach[a] if reach[a] < reach[b] else scores[b] - cost * reach[b]

    def after(self, change: Array) -> "Problem":
        """The same problem in other coordinates: a normal ``u`` of the result is ``change @ u`` here."""
        return replace(
            self, points=self.product(self.points, change), duals=tuple(dual.after(change) for dual in self.duals)
        )

    def rows(self, chosen: Indices, factors: Array | float = 1.0) -> "Problem":
        """The problem on some rows, given in ascending order, each of which stands for so many."""
        signs, weights = self.signs[chosen], self.weights[chosen]
        weights = weights if self.objective == "minimax" else weights * factors
        mass = self.mass * tail_mass(signs, weights, 1.0) / tail_mass(self.signs, self.weights, 1.0)
        return Problem(self.points[chosen], signs, weights, self.groups[chosen], self.duals, self.objective, mass)


def make_problem(
    X: Array,
    hull: Hull,
    kinds: Indices,
    weights: Array,
    sides: Sequence[int],
    gauges: Sequence[Gauge | str],
    objective: str,
    nu: float,
) -> tuple[Problem, Indices]:
    """The problem for rows of positive weight. A row of kind ``k`` has the sign ``sides[k]`` and ``gauges[k]``.

    Also returns each kind's group. Equal rows are merged, which also makes the order of the rows immaterial.
    """
    keys: list[tuple[Gauge | str, int]] = []
    group_of = np.empty(len(sides), dtype=np.intp)
    for kind, (gauge, side) in enumerate(zip(gauges, sides, strict=True)):
        key = (gauge, 1 if is_norm(gauge) else side)
        if key not in keys:
            keys.append(key)
        group_of[kind] = keys.index(key)
    if objective == "tail" and len(keys) > 1:
        raise InvalidInputError("The tail objective needs one norm for all classes; use 'sum' or 'minimax' instead.")
    # A negative row moves against the normal, so its dual is taken at -u.
    duals = tuple(restrict(gauge, hull) for gauge, _ in keys)
    mirror = -np.eye(len(hull.kept))
    duals = tuple(dual if side > 0 else dual.after(mirror) for dual, (_, side) in zip(duals, keys, strict=True))
    points, signs, groups = hull.coordinates(X), np.asarray(sides, dtype=np.float64)[kinds], group_of[kinds]
    mass = tail_mass(signs, weights, nu)
    merge = len(points) <= _MERGE_UP_TO
    mixer = np.sqrt(np.arange(2, points.shape[1] + 2) + np.pi)
    order = np.lexsort(((points * mixer).sum(axis=1), groups, -signs)) if merge else np.argsort(-signs, kind="stable")
    points, signs, weights, groups = points.take(order, axis=0), signs[order], weights[order], groups[order]
    if merge:
        differs = (points[1:] != points[:-1]).any(axis=1) | (signs[1:] != signs[:-1]) | (groups[1:] != groups[:-1])
        first = np.flatnonzero(np.append(True, differs))
        weights = (np.maximum if objective == "minimax" else np.add).reduceat(weights, first)
        points, signs, groups = points[first], signs[first], groups[first]
    if objective == "tail":  # No row can give more than the whole tail, however heavy it is.
        weights = np.minimum(weights, mass)
    return Problem(points, signs, weights, groups, duals, objective, mass), group_of
