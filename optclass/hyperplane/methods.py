"""The methods by name, and the steps that they all share."""

import math
from typing import Any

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


def solve(search: PlaneSearch, method: str) -> None:
    """Find a first plane, then run ``method`` on a positive value, or solve the convex problem that is left."""
    problem, budget, search.method = search.problem, search.budget, method
    if method in WITH_SOLVER:
        check_size(problem)
    budget.rel_gap = max(budget.rel_gap, LEAST_GAP)
    if first_plane(search) or not problem.objective.signed:
        budget.record(bound=0.0)
        if not search.costless:
            search.run(METHODS, method)
        if method in (*WITH_SOLVER, "enumeration"):
            # This lands exactly on the vertex that a solver only comes near, and improves a stopped run's answer.
            descend(search, search.best.normal)
        if search.costless and not problem.objective.signed:
            widest_margin(search, method == "cvxpy")
    elif search.value < 0:
        minimize_convex(search, method == "cvxpy", 20 * problem.dimension if method == "heuristic" else math.inf)
