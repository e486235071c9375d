"""The methods by name, and the way from a problem to its best rule."""

from optclass.core.search.budget import Budget
from optclass.hyperplane.fewest_errors.problem import Plane, Problem
from optclass.hyperplane.fewest_errors.search import RuleSearch
from optclass.hyperplane.fewest_errors.simplify import simplest

_HERE = "optclass.hyperplane.fewest_errors"
METHODS = {
    "auto": f"{_HERE}.exact.branch_bound:automatic",
    "branch_bound": f"{_HERE}.exact.branch_bound:branch_and_bound",
    "enumeration": f"{_HERE}.exact.enumeration:enumerate_rules",
    "pyomo": f"{_HERE}.formulations.pyomo:solve_by_pyomo",
    "heuristic": f"{_HERE}.heuristics.local_search:local_search",
}


def solve(
    problem: Problem,
    method: str,
    budget: Budget,
    seed: int,
    solver: str | None = None,
    start: Plane | None = None,
    variant: str = "",
) -> RuleSearch:
    """Run ``method`` within ``budget``. The search's best rule then has no needless column, and the widest margin."""
    with budget.keeping_back(3):  # The answer is widened, rounded and scored after any stop.
        search = RuleSearch(problem, budget, seed, solver)
    search.method = "branch_bound" if method == "auto" else method
    with search.lasting(variant):
        if start is not None:
            search.offer(start)
        if not budget.proved:
            search.run(METHODS, method)
    search.status = None if budget.proved else budget.stop  # A limit that passes from here on has stopped no search.
    search.best = simplest(search)
    return search
