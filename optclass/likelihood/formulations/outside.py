"""What comes before and after the call of any outside solver."""

from collections.abc import Callable
from typing import Any

import numpy as np

from optclass.core.errors import SolverError
from optclass.core.solvers import Outcome
from optclass.likelihood.heuristics.multistart import multistart
from optclass.likelihood.logistic.dependence import independent_views
from optclass.likelihood.search import LikelihoodSearch


def solve_outside(search: LikelihoodSearch, solve: Callable[[LikelihoodSearch], None]) -> None:
    """Run ``solve`` after a local search; for logistic regression, on columns that are far from dependent."""

    def start_and_solve(inner: LikelihoodSearch) -> None:
        inner.begin()
        solve(inner)

    if not search.problem.convex:
        return start_and_solve(search)
    multistart(search)  # Outside solvers call a large finite answer optimal on separable data.
    if not search.status and (view := next(independent_views(search.problem))).resolved:
        view.solve(start_and_solve, search)


def take_answer(search: LikelihoodSearch, solve: Callable[[], Outcome], point: Callable[[], Any]) -> None:
    """Call a solver, and take its ``point`` and bound. If it fails, the local search's answer stands unproved."""
    try:
        outcome = solve()
    except SolverError as error:
        search.note = f"This is a local search's answer, since the solver failed: {error}"
        return
    if outcome.has_solution:
        search.offer(np.asarray(point(), dtype=np.float64), explore=True)
    if not search.problem.blurred.any():  # Otherwise the differences between rows are below the solver's tolerances.
        search.budget.record(bound=outcome.bound)
