"""The methods by name, and the steps that they all share."""

import math
from typing import Any

from optclass.core.arrays import Array
from optclass.core.errors import check_choice
from optclass.hyperplane.exact.convex import minimize_convex, widest_margin
from optclass.hyperplane.formulations.coordinates import check_size
from optclass.hyperplane.heuristics.local_search import descend, first_plane
from optclass.hyperplane.search import PlaneSearch

METHODS = {
    "branch_bound": "optclass.hyperplane.exact.branch_bound:branch_and_bound",
    "enumeration": "optclass.hyperplane.exact.enumeration:enumerate_planes",
    "pyomo": "optclass.hyperplane.formulations.pyomo:solve_by_pyomo",
    "cvxpy": "optclass.hyperplane.formulations.cvxpy:solve_by_cvxpy",
    "heuristic": "optclass.hyperplane.heuristics.local_search:local_search",
}
WITH_SOLVER = ("pyomo", "cvxpy")
# Double precision cannot prove a smaller gap.
LEAST_GAP = 1e-9


def choose_method(method: Any) -> str:
    """The name of the method that a user's ``method`` stands for."""
    return "branch_bound" if check_choice("method", method, ("auto", *METHODS)) == "auto" else method


def solve(search: PlaneSearch, method: str, start: Array | None = None, variant: str = "") -> None:
    """Find the best plane by ``method``, going on from an earlier search. It tries the normal ``start`` first."""
    budget, search.method = search.budget, method
    if method in WITH_SOLVER:
        check_size(search.problem)
    budget.rel_gap = max(budget.rel_gap, LEAST_GAP)
    with search.lasting(variant):
        search.rng = search.random(budget.earlier.nodes)  # A later part must not repeat the same restarts.
        if start is not None:
            search.offer(start)
        if not budget.proved:
            _minimize(search, method)
        if search.costless and not (search.problem.objective.signed or search.widest):
            widest_margin(search, method == "cvxpy")
            search.widest = not budget.whole.stop


def _minimize(search: PlaneSearch, method: str) -> None:
    """Find a first plane, then run ``method`` on a positive value, or solve the convex problem that is left."""
    problem, budget, search.begun = search.problem, search.budget, search.earlier_work.bound >= 0
    known_convex = search.value < 0 and budget.earlier.nodes > 0 and not search.costless
    if search.begun or (not known_convex and first_plane(search)) or not problem.objective.signed:
        budget.record(bound=0.0)
        if not search.costless:
            search.run(METHODS, method)
        if method in (*WITH_SOLVER, "enumeration"):
            # This lands exactly on the vertex that a solver only comes near, and improves a stopped run's answer.
            descend(search, search.best.normal)
    elif search.value < 0:
        minimize_convex(search, method == "cvxpy", 20 * problem.dimension if method == "heuristic" else math.inf)
