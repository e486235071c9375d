"""The best parameters so far, which every method of the family works on."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from optclass.core.arrays import Array
from optclass.core.lazy import load
from optclass.core.search.budget import Budget, stop_point
from optclass.core.search.state import Search
from optclass.likelihood.heuristics.local_search import Probe, descend
from optclass.likelihood.problem import Problem

# A search closes this share of the gap asked for. The rest covers the rounding of the recomputed objective.
_GAP_USED = 0.98
# Rounding keeps a bound further than this share of the objective from it.
_LEAST_GAP = 1e-12


class Errors(NamedTuple):
    """Standard errors in the shape of ``theta_``, or the ``reason`` for none; and how many parameters count."""

    values: Array | None
    n_parameters: int
    reason: str


class LikelihoodSearch(Search[Problem, Array]):
    """A search whose answer is an allowed point t, at first the problem's start.

    Attributes
    ----------
    n_starts, probe
        The number of local searches of a heuristic, and a faster way to the objective and its gradient for them.
    ray
        A direction along which the likelihood rises for ever, if one was found.
    errors
        The standard errors of logistic regression, once Newton's method has converged.
    note
        What the certificate is to say if the answer is not optimal.
    """

    def __init__(
        self, problem: Problem, budget: Budget, seed: int = 0, solver: str | None = None, n_starts: int = 1
    ) -> None:
        super().__init__(problem, budget, seed, solver)
        self.best, self.n_starts, self.note = problem.start, n_starts, ""
        self.probe: Probe | None = None
        self.ray: Array | None = None
        self.errors: Errors | None = None
        budget.record(bound=0.0)

    def run(self, methods: Mapping[str, str], name: str) -> None:
        """Run a method, unless no parameter is free. Local searches count no nodes, so only time abandons it."""
        self.method = name
        if not self.problem.size:
            self.keep(self.best, self.problem.objective(self.best))
            self.budget.record(bound=self.value * (1 - _LEAST_GAP))
            return
        with self.budget.stoppable(by_nodes=False):
            load(methods[name])(self)

    def begin(self) -> None:
        """Search locally from the best point so far. The method ends here if there is no time to score that point."""
        value, point = descend(self.problem, self.best, self.budget, self.probe)
        self.keep(point, value)
        if self.value == math.inf:
            stop_point()

    @property
    def cutoff(self) -> float:
        """The bound at which a subproblem needs no more search."""
        return self.value - max(_GAP_USED * self.problem.tolerance(self.budget, self.value), _LEAST_GAP * self.value)

    def offer(self, point: Array, *, explore: bool = False) -> None:
        """Search locally from near ``point`` if it is better than the best so far, or in any case to ``explore``."""
        feasible = self.problem.region.nearest(point) if np.isfinite(point).all() else None
        if feasible is None:
            return
        value = self.probe(feasible)[0] if self.probe else self.problem.value(feasible)
        if explore or value < self.value - (self.value - self.cutoff) / 100:
            self.keep(feasible, value)
            value, end = descend(self.problem, feasible, self.budget, self.probe)
            self.keep(end, value)
