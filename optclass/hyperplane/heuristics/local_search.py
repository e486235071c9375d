"""The best plane so far, and the local search that improves it."""

import math
from functools import cached_property

import numpy as np

from optclass.core.arrays import Array
from optclass.core.search.budget import Budget
from optclass.hyperplane.exact.simplex import Simplex
from optclass.hyperplane.problem import Plane, Problem

_SAMPLE = 10_000


class Incumbent:
    """The state that every solver works on: the problem, its budget, and the best plane so far."""

    def __init__(self, problem: Problem, budget: Budget, rng: np.random.Generator, solver: str | None = None) -> None:
        self.problem, self.budget, self.rng, self.solver = problem, budget, rng, solver
        self.plane = Plane(np.zeros(problem.dimension), 0.0, math.inf)
        self.costless = False

    @cached_property
    def simplex(self) -> Simplex:
        return Simplex(self.problem)

    @property
    def target(self) -> float:
        """The bound that a proof aims at. It leaves half of the gap for the tilt and for rounding."""
        return self.plane.value - self.budget.tolerance(self.plane.value) / 2

    @property
    def done(self) -> bool:
        """Whether to stop improving: a limit is reached, or the value is not positive, which is a convex case."""
        return self.costless or self.plane.value < 0 or self.budget.stop is not None

    def offer(self, normal: Array) -> Plane:
        """Score a normal at its best offset, and keep it if it is the best so far."""
        plane = self.problem.plane(normal)
        if plane.value < self.plane.value:
            self.plane = plane
            self.budget.record(plane.value)
            if self.problem.objective == "tail":
                violations = np.abs(plane.value * self.problem.scales(normal))
            else:
                violations = self.problem.signs * (plane.offset - self.problem.points @ normal)
            self.costless = bool(violations.max() <= self.problem.band(normal))
        return plane

    def descend(self, normal: Array) -> None:
        """Go downhill from ``normal``. The dual gauge lies above its tangent, so each program's answer is no worse."""
        problem, current = self.problem, self.offer(normal)
        start: Array | None = normal
        for _ in range(100):
            if self.done:
                return
            direction = problem.duals[0].gradient(current.normal) if len(problem.duals) == 1 else self._blend(current)
            normal = self.simplex.minimize(direction, self.budget, start)[0]
            found, start = self.offer(normal), None
            if len(problem.duals) > 1:  # With several ratios the best plane can lie inside an edge.
                for _ in range(12):
                    if found.value < current.value:
                        break
                    normal = (normal + current.normal / (direction @ current.normal)) / 2
                    found = self.offer(normal)
                start = normal
            if not found.value < current.value * (1 - 1e-9):
                return
            current = found

    def _blend(self, plane: Plane) -> Array:
        """Make the program agree with several ratios to first order at ``plane``, and return its direction."""
        problem = self.problem
        scales = problem.scales(plane.normal)
        self.simplex.reweigh(problem.weights / scales[problem.groups])
        costs = problem.weights * np.maximum(problem.distances(plane.normal, plane.offset), 0)
        if problem.objective == "minimax":
            costs = (costs >= costs.max() * (1 - 1e-9)) / problem.weights
        shares = np.bincount(problem.groups, costs, len(scales)) + 1e-300
        return (shares / shares.sum() / scales) @ np.array([dual.gradient(plane.normal) for dual in problem.duals])

    def start(self) -> bool:
        """Find a first plane. Returns whether it is proved that no plane has a negative value.

        A normal of value at most 0 must put the positive rows' mean above the negative rows', so the one program
        normalized by that difference finds such a normal if there is any.
        """
        problem = self.problem
        whitening = problem.whitening
        difference = problem.mean_difference @ whitening
        if np.linalg.norm(difference) < 1e-12:
            self.offer(whitening[:, -1])
            return True
        fisher = whitening @ difference
        with self.budget.keeping_back(3):  # The answer is scored, tilted and put into the columns after any stop.
            self.offer(fisher)
        if self.budget.stop:
            return False
        normal, bound = self.simplex.minimize(problem.mean_difference, self.budget, fisher)
        self.offer(normal)
        return bound >= 0 or (self.costless and bound > -math.inf and problem.objective == "tail")

    def restart(self) -> None:
        """Descend once more, from a random change of the best normal."""
        problem, normal = self.problem, self.plane.normal
        noise: Array = self.rng.normal(size=len(normal))
        if self.rng.random() < 0.5:
            noise = problem.whitening @ noise
        size = self.rng.choice([0.3, 0.7, 1.5, 4.0])
        self.descend(normal / problem.spread(normal) + size * noise / problem.spread(noise))


def improve(incumbent: Incumbent, restarts: int) -> None:
    """Descend from the best plane, from the most promising of some natural directions, and from random ones."""
    problem = incumbent.problem
    n, d = problem.points.shape
    search = incumbent
    if incumbent.done:
        return
    if restarts and n > 2 * max(_SAMPLE, 50 * d):  # The restarts use a sample, in which a rare class stays whole.
        sides = np.split(np.arange(n), [problem.positives])
        size = max(_SAMPLE, 50 * d) // 2
        chosen = [np.sort(incumbent.rng.choice(side, min(size, len(side)), replace=False)) for side in sides]
        factors = np.concatenate([np.full(len(c), len(s) / len(c)) for c, s in zip(chosen, sides, strict=True)])
        sample = problem.rows(np.concatenate(chosen), factors)
        search = Incumbent(sample, incumbent.budget.share(0.3).quiet(), incumbent.rng)
    search.descend(incumbent.plane.normal)
    if restarts and not search.done:
        # A sparse column often gives the best plane, and so does a direction in which the rows hardly vary.
        natural = np.vstack([np.eye(d), np.linalg.svd(problem.root)[2][-3:]])
        natural = np.vstack([natural, -natural])
        values = [math.inf if search.done else search.offer(normal).value for normal in natural]
        for normal in natural[np.argsort(values)[: restarts // 3]]:
            search.descend(normal)
        for _ in range(restarts - restarts // 3):
            if not search.done:
                search.restart()
    if search is not incumbent:
        incumbent.descend(search.plane.normal)


def local_search(incumbent: Incumbent) -> None:
    """The heuristic: a number of restarts that depends only on the size of the problem."""
    n, d = incumbent.problem.points.shape
    improve(incumbent, int(np.clip(3e7 / (min(n, 2 * _SAMPLE) * d * d), 9, 60)))
