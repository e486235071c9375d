"""The solvers by name, and which problems each one takes."""

from collections.abc import Callable

import numpy as np

from optclass.core.budget import Budget
from optclass.core.certificate import Status
from optclass.core.errors import InvalidInputError, check_choice
from optclass.likelihood import branch_bound, formulations, newton, outer_approximation
from optclass.likelihood.local import multistart
from optclass.likelihood.problem import Problem
from optclass.likelihood.solution import Options, Solution
from optclass.likelihood.terms import CustomTerm


def _without_proof(problem: Problem, budget: Budget, options: Options) -> Solution:
    """Newton's method, with its bound set aside."""
    part = budget.share()
    solution = newton.newton(problem, part, options)
    budget.record(part.value, 0.0)
    return solution


def _heuristic(problem: Problem, budget: Budget, options: Options) -> Solution:
    if not problem.convex:
        return multistart(problem, budget, options)
    if not _too_large(problem, "newton"):
        return _without_proof(problem, budget, options)
    point = multistart(problem, budget, Options(options.random_state, 1)).point
    scores = problem.log_densities(point[None])[0][:, 0]
    unlimited = not problem.region.is_limited and not problem.held.any()
    separated = unlimited and ((scores >= scores[problem.codes, np.arange(len(problem.codes))]).sum(axis=0) == 1).all()
    return Solution(point, Status.NO_MAXIMUM if separated and not budget.stop else None)


SOLVERS: dict[str, Callable[[Problem, Budget, Options], Solution]] = {
    "branch_bound": branch_bound.branch_and_bound,
    "outer_approximation": outer_approximation.outer_approximation,
    "newton": newton.newton,
    "pyomo": formulations.solve_with_pyomo,
    "cvxpy": formulations.solve_with_cvxpy,
    "heuristic": _heuristic,
}


def _too_large(problem: Problem, method: str) -> str | None:
    """The limit on size that the problem is past, in words."""
    widest = max(term.size for term in problem.terms)
    corners = sum(2**term.size for term in problem.terms if isinstance(term, CustomTerm))
    limits = {
        "branch_bound": [
            (widest, branch_bound.MAX_PER_CLASS, "free parameters in one class"),
            (problem.size, branch_bound.MAX_PARAMETERS, "free parameters"),
            (corners * len(problem.codes), branch_bound.MAX_CORNER_VALUES, "values of your own family in each box"),
        ],
        "outer_approximation": [(problem.size, outer_approximation.MAX_PARAMETERS, "free parameters")],
        "newton": [
            (widest, newton.MAX_PER_CLASS, "free parameters in one class"),
            (problem.size, newton.MAX_PARAMETERS, "free parameters"),
            (
                problem.size * problem.region.is_limited,
                newton.MAX_LIMITED,
                "free parameters under bounds or constraints",
            ),
        ],
    }
    for size, limit, what in limits.get(method, []):
        if size > limit:
            return f"There are {size:,} {what}, and method={method!r} takes at most {limit:,}"
    return None


def choose_method(problem: Problem, method: str) -> str:
    """The name of the solver to run. Refuses a method that cannot take the problem."""
    if check_choice("method", method, ["auto", *SOLVERS]) == "auto":
        method = "newton" if problem.convex else "branch_bound"
        return "heuristic" if _too_large(problem, method) else method
    if method in ("newton", "cvxpy") and not problem.convex:
        raise InvalidInputError(f"method={method!r} takes only the convex family, 'logistic'; use method='auto'.")
    if method in ("branch_bound", "outer_approximation"):
        problem.require_box(f"method={method!r} searches a bounded set")
    if reason := _too_large(problem, method):
        raise InvalidInputError(f"{reason}. Use fewer columns, or method='heuristic'.")
    return method


def solve(problem: Problem, method: str, budget: Budget, options: Options) -> Solution:
    """Run the solver that :func:`choose_method` named."""
    if not problem.size:
        budget.record(value := problem.value(problem.start), value * (1 - 1e-14))
        return Solution(problem.start)
    if method in ("pyomo", "cvxpy") and problem.convex:
        # These solvers call a large finite answer optimal on separable data, and stop short on near-collinear columns.
        first = _heuristic(problem, budget, options)
        if first.status is Status.NO_MAXIMUM:
            return first
        return min(SOLVERS[method](problem, budget, options), first, key=lambda found: problem.value(found.point))
    return SOLVERS[method](problem, budget, options)
