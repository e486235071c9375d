"""The solvers by name, and which problems each one takes."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module

from optclass.core.certificate import Status
from optclass.core.errors import InvalidInputError, check_choice
from optclass.core.search import clock
from optclass.core.search.budget import Budget
from optclass.likelihood.families import Family, is_built_in
from optclass.likelihood.heuristics.local_search import multistart
from optclass.likelihood.logistic.dependence import View, independent_views
from optclass.likelihood.logistic.newton import newton
from optclass.likelihood.logistic.separation import separation_note
from optclass.likelihood.problem import Problem
from optclass.likelihood.solution import Options, Solution

Solver = Callable[[Problem, Budget, Options], Solution]

_PER_CLASS, _PARAMETERS = "free parameters in one class", "free parameters"
_LIMITED = "free parameters under bounds or constraints"
_CELLS = "values, distinct rows times the sum of free parameters and classes"
_CORNERS = "values of your own family in each box"
_OWN = "free parameters in a class of your own family"
#: For any method. A gradient calls such a family twice for each parameter.
MAX_OWN = 2000
#: The most that each method takes. These keep short the steps that nothing can interrupt: a factorization, the bound
#: on one box with its 2^p corners a class, and the first 2^p vertices. A larger formulation takes gigabytes.
LIMITS = {
    "branch_bound": {_PER_CLASS: 10, _PARAMETERS: 40, _CELLS: 10_000_000, _CORNERS: 10_000_000},
    "outer_approximation": {_PARAMETERS: 10, _CELLS: 10_000_000},
    "newton": {_PER_CLASS: 600, _PARAMETERS: 2500, _LIMITED: 400},
    "pyomo": {_CELLS: 2_000_000},
    "cvxpy": {_CELLS: 2_000_000},
}


def _without_proof(problem: Problem, budget: Budget, options: Options) -> Solution:
    """Newton's method, with its bound set aside."""
    part = budget.share()
    solution = newton(problem, part, options)
    budget.record(part.value, 0.0)
    return solution


def _heuristic(problem: Problem, budget: Budget, options: Options) -> Solution:
    if not problem.convex:
        return multistart(problem, budget, options)
    if not _too_large(problem, "newton"):
        return _without_proof(problem, budget, options)
    point = multistart(problem, budget, Options(options.random_state, 1)).point
    # Below this loss, each row's own class has a probability over one half.
    separated = budget.value < problem.weights.min() * math.log(2)
    separated = separated and not problem.region.is_limited and not problem.held.any()
    if budget.stop or not separated:
        return Solution(point)
    note = separation_note(View(problem, problem), Solution(point, ray=point), budget)
    return Solution(point, Status.NO_MAXIMUM, note=note)


def _imported_late(module: str, name: str) -> Solver:
    """A solver whose module is imported at its first use: most fits need neither it nor what it imports."""

    def run(problem: Problem, budget: Budget, options: Options) -> Solution:
        with clock.paused():
            solver: Solver = getattr(import_module(f"optclass.likelihood.{module}"), name)
        return solver(problem, budget, options)

    return run


SOLVERS: dict[str, Solver] = {
    "branch_bound": _imported_late("exact.branch_bound", "branch_and_bound"),
    "outer_approximation": _imported_late("exact.outer_approximation", "outer_approximation"),
    "newton": newton,
    "pyomo": _imported_late("formulations.pyomo", "solve_with_pyomo"),
    "cvxpy": _imported_late("formulations.pyomo", "solve_with_cvxpy"),
    "heuristic": _heuristic,
}


def _excess(method: str, families: list[Family], rows: int, free: list[int], limited: bool) -> str | None:
    """The limit on size that so many rows and free parameters are past, in words."""
    own = [count for family, count in zip(families, free, strict=True) if not is_built_in(family)]
    sizes = {
        _OWN: max(own, default=0),
        _PER_CLASS: max(free),
        _PARAMETERS: sum(free),
        _LIMITED: sum(free) * limited,
        _CELLS: rows * (sum(free) + len(free)),
        _CORNERS: rows * sum(2 ** min(count, 30) for count in own),
    }
    for what, limit in (LIMITS.get(method, {}) | {_OWN: MAX_OWN}).items():
        if sizes[what] > limit:
            return f"There are at least {sizes[what]:,} {what}, and method={method!r} takes at most {limit:,}"
    return None


def _too_large(problem: Problem, method: str) -> str | None:
    free = [term.size for term in problem.terms]
    return _excess(method, problem.families, len(problem.codes), free, problem.region.is_limited)


def check_size(method: str, families: list[Family], rows: int, free: list[int], limited: bool = False) -> None:
    """Refuse so many distinct rows, and free parameters in each class, if they are too many for ``method``."""
    if reason := _excess(check_choice("method", method, ["auto", *SOLVERS]), families, rows, free, limited):
        raise InvalidInputError(
            f"{reason}. Use a smaller table{'' if _OWN in reason else ', or method=' + repr('auto')}."
        )


def choose_method(problem: Problem, method: str) -> str:
    """The name of the solver to run. Refuses a method that cannot take the problem."""
    if check_choice("method", method, ["auto", *SOLVERS]) == "auto":
        method = "newton" if problem.convex else "branch_bound"
        return "heuristic" if _too_large(problem, method) else method
    if method in ("newton", "cvxpy") and not problem.convex:
        raise InvalidInputError(f"method={method!r} takes only the convex family, 'logistic'; use method='auto'.")
    if method in ("branch_bound", "outer_approximation"):
        problem.require_box(f"method={method!r} searches a bounded set")
    free = [term.size for term in problem.terms]
    check_size(method, problem.families, len(problem.codes), free, problem.region.is_limited)
    return method


def solve(problem: Problem, method: str, budget: Budget, options: Options) -> Solution:
    """Run the solver that :func:`choose_method` named."""
    if not problem.size:
        budget.record(value := problem.objective(problem.start), value * (1 - 1e-14))
        return Solution(problem.start)
    try:
        return _solve(problem, method, budget, options)
    except TimeoutError:  # There was no time to begin.
        budget.record(bound=0.0)
        return Solution(problem.start)


def _outside(problem: Problem, solver: Solver, budget: Budget, options: Options) -> Solution:
    """Hand logistic regression to an outside solver, in columns that its tolerances do not take for dependent."""
    view = next(independent_views(problem, budget))
    if not view.resolved:
        return Solution(problem.start)
    return view.solve(lambda view, part: solver(view.problem, part, options), budget)


def _solve(problem: Problem, method: str, budget: Budget, options: Options) -> Solution:
    if method in ("pyomo", "cvxpy") and problem.convex:
        # These solvers call a large finite answer optimal on separable data.
        first = _heuristic(problem, budget, options)
        if first.status is not Status.NO_MAXIMUM:
            with suppress(TimeoutError):
                second = _outside(problem, SOLVERS[method], budget, options)
                best = min(second, first, key=lambda found: problem.objective(found.point))
                return replace(best, note=second.note or first.note)
        return first
    return SOLVERS[method](problem, budget, options)
