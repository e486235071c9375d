"""The best parameters so far, which every method of the family works on."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from optclass.core.arrays import Array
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
    cut_short
        Whether the budget ended the local search from the best point.
    """

    stops_by_nodes = False  # A bound that the last node has earned is still worked out.

    def __init__(
        self, problem: Problem, budget: Budget, seed: int = 0, solver: str | None = None, n_starts: int = 1
    ) -> None:
        super().__init__(problem, budget, seed, solver)
        self.best, self.n_starts, self.note = problem.start, n_starts, ""
        self.cut_short = False
        self.probe: Probe | None = None
        self.ray: Array | None = None
        self.errors: Errors | None = None
        budget.record(bound=0.0)

    def twin(self, budget: Budget) -> Self:
        return type(self)(self.problem, budget, self.seed, self.solver, self.n_starts)

    def as_line(self) -> Array:
        return self.best

    def offer_line(self, line: Array) -> None:
        if (point := self.problem.region.nearest(line)) is not None:
            self.keep(point, self.problem.objective(point))

    def start_from(self, theta: Array) -> None:
        """Keep a user's parameters, in the shape of ``theta_``, if they are the best so far."""
        self.offer_line(self.problem.working(theta))

    def run(self, methods: Mapping[str, str], name: str) -> None:
        """Run a method, unless no parameter is free."""
        self.method = name
        if not self.problem.size:
            self.keep(self.best, self.problem.objective(self.best))
            self.budget.record(bound=self.value * (1 - _LEAST_GAP))
        elif self.problem.convex and self.value < math.inf and name != "branch_bound":
            # A separation and the standard errors show only in the steps from the problem's own start.
            fresh = self.twin(self.budget.share().quiet())
            fresh.run(methods, name)
            self.offer_line(fresh.best)
            self.budget.record(bound=fresh.budget.bound)
            self.status, self.note, self.errors, self.doubt = fresh.status, fresh.note, fresh.errors, fresh.doubt
        else:
            super().run(methods, name)

    def _descend(self, start: Array) -> None:
        """Keep the end of a local search if it is the best so far. On a cluster's worker it is never cut short."""
        budget = Budget() if self.helping else self.budget
        value, end = descend(self.problem, start, budget, self.probe)
        if self.keep(end, value) or start is self.best:
            self.cut_short = budget.stop is not None

    def polish(self) -> None:
        """Search locally from the best point so far."""
        self._descend(self.best)

    def begin(self) -> None:
        """:meth:`polish` the first point. The method ends here if there is no time to score that point."""
        self.polish()
        if self.value == math.inf:
            stop_point()

    @property
    def cutoff(self) -> float:
        """The bound at which a subproblem needs no more search."""
        if self.value == math.inf:
            return math.inf
        return self.value - max(_GAP_USED * self.problem.tolerance(self.budget, self.value), _LEAST_GAP * self.value)

    def offer(self, point: Array, *, explore: bool = False) -> None:
        """Search locally from near ``point`` if it is better than the best so far, or in any case to ``explore``.

        The point itself is kept whatever the budget, so the caller counts a node for it first.
        """
        feasible = self.problem.region.nearest(point) if np.isfinite(point).all() else None
        if feasible is None:
            return
        value = self.probe(feasible)[0] if self.probe else self.problem.value(feasible)
        if explore or self.value == math.inf or value < self.value - (self.value - self.cutoff) / 100:
            self.keep(feasible, value)
            self._descend(feasible)
