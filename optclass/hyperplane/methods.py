"""From a problem to its best plane, by any method."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from optclass.core.arrays import Array
from optclass.core.errors import check_choice
from optclass.core.search import clock
from optclass.core.search.budget import Budget
from optclass.hyperplane.formulations.coordinates import check_size
from optclass.hyperplane.problem import Problem

if TYPE_CHECKING:
    from optclass.hyperplane.heuristics.local_search import Incumbent

# Each solver takes the incumbent, improves its plane and records bounds. A module is loaded only if it is used.
_SOLVERS = {
    "branch_bound": ("exact.branch_bound", "branch_and_bound"),
    "enumeration": ("exact.enumeration", "enumerate_planes"),
    "pyomo": ("formulations.pyomo", "solve_by_pyomo"),
    "cvxpy": ("formulations.cvxpy", "solve_by_cvxpy"),
    "heuristic": ("heuristics.local_search", "local_search"),
}
# Double precision cannot prove a smaller gap.
LEAST_GAP = 1e-9


def choose_method(method: Any) -> str:
    """The solver that a user's ``method`` stands for."""
    return "branch_bound" if check_choice("method", method, ("auto", *_SOLVERS)) == "auto" else method


def solve(
    problem: Problem,
    method: str,
    budget: Budget,
    rng: np.random.Generator,
    solver: str | None = None,
    start: Array | None = None,
) -> "Incumbent":
    """The best plane that ``method`` finds within ``budget``, on which it records its bounds."""
    if method in ("pyomo", "cvxpy"):
        check_size(problem)
    module, name = _SOLVERS[method]
    with clock.paused():
        from optclass.hyperplane.exact.convex import minimize_convex, widest_margin
        from optclass.hyperplane.heuristics.local_search import Incumbent

        run: Callable[[Incumbent], None] = getattr(import_module(f"optclass.hyperplane.{module}"), name)
    budget.rel_gap = max(budget.rel_gap, LEAST_GAP)
    incumbent = Incumbent(problem, budget, rng, solver)
    if start is not None:
        incumbent.offer(start)
    if incumbent.start() or problem.objective != "tail":
        budget.record(bound=0.0)
        if not incumbent.costless:
            with budget.stoppable():
                run(incumbent)
        if method in ("pyomo", "cvxpy", "enumeration"):
            # This lands exactly on the vertex that a solver only comes near, and improves a stopped run's answer.
            incumbent.descend(incumbent.plane.normal)
        if incumbent.costless and problem.objective != "tail":
            widest_margin(incumbent, method == "cvxpy")
    elif incumbent.plane.value < 0:
        minimize_convex(incumbent, method == "cvxpy", 20 * problem.dimension if method == "heuristic" else np.inf)
    return incumbent
