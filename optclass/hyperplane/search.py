"""The best plane so far, which every method works on."""

import math
from functools import cached_property

import numpy as np

from optclass.core.arrays import Array
from optclass.core.search.budget import Budget
from optclass.core.search.state import Search
from optclass.hyperplane.exact.simplex import Simplex
from optclass.hyperplane.problem import Plane, Problem


class PlaneSearch(Search[Problem, Plane]):
    """A search for a plane. ``costless`` says that the best one's value is 0, to rounding."""

    def __init__(self, problem: Problem, budget: Budget, seed: int = 0, solver: str | None = None) -> None:
        super().__init__(problem, budget, seed, solver)
        self.best = Plane(np.zeros(problem.dimension), 0.0, math.inf)
        self.costless = False
        self.rng = self.random()

    def aside(self, problem: Problem, budget: Budget) -> "PlaneSearch":
        """A search for an auxiliary problem, which draws on the same random numbers."""
        search = PlaneSearch(problem, budget)
        search.rng = self.rng
        return search

    @cached_property
    def simplex(self) -> Simplex:
        """The solver of the problem's linear programs, which remembers its last vertex."""
        return Simplex(self.problem)

    @property
    def target(self) -> float:
        """The bound that a proof aims at. It leaves half of the gap for the tilt and for rounding."""
        return self.value - self.budget.tolerance(self.value) / 2

    @property
    def done(self) -> bool:
        """Whether to stop improving: a limit is reached, or the value is not positive, which is a convex case."""
        return self.costless or self.value < 0 or self.budget.stop is not None

    def offer(self, normal: Array) -> Plane:
        """Score a normal at its best offset, keep that plane if it is the best so far, and return it."""
        problem = self.problem
        plane = problem.plane(normal)
        if self.keep(plane, plane.value):
            if problem.objective.signed:
                violations = np.abs(plane.value * problem.scales(normal))
            else:
                violations = problem.signs * (plane.offset - problem.points @ normal)
            self.costless = bool(violations.max() <= problem.band(normal))
        return plane
