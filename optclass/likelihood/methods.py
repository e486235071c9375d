"""The methods by name, and which problems each one takes."""

from optclass.core.errors import InvalidInputError, check_choice
from optclass.likelihood.families import Family, is_built_in
from optclass.likelihood.problem import Problem

METHODS = {
    "branch_bound": "optclass.likelihood.exact.branch_bound:branch_and_bound",
    "outer_approximation": "optclass.likelihood.exact.outer_approximation:outer_approximation",
    "newton": "optclass.likelihood.logistic.newton:newton",
    "pyomo": "optclass.likelihood.formulations.pyomo:solve_with_pyomo",
    "cvxpy": "optclass.likelihood.formulations.cvxpy:solve_with_cvxpy",
    "heuristic": "optclass.likelihood.heuristics.multistart:multistart",
}
#: The methods that choose columns.
SUBSET_METHODS = {
    "branch_bound": "optclass.likelihood.subsets.branch_bound:branch_and_bound",
    "enumeration": "optclass.likelihood.subsets.search:enumeration",
    "pyomo": "optclass.likelihood.formulations.pyomo:choose_with_pyomo",
    "heuristic": "optclass.likelihood.subsets.branch_bound:stepwise",
}
MOST_SUBSET_PARAMETERS = 400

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


def too_large(problem: Problem, method: str) -> str | None:
    """The limit of ``method`` that the problem is past, in words, or ``None``."""
    free = [term.size for term in problem.terms]
    return _excess(method, problem.families, len(problem.codes), free, problem.region.is_limited)


def check_size(method: str, families: list[Family], rows: int, free: list[int], limited: bool = False) -> None:
    """Refuse so many distinct rows, and free parameters in each class, if they are too many for ``method``."""
    if reason := _excess(check_choice("method", method, ["auto", *METHODS]), families, rows, free, limited):
        raise InvalidInputError(
            f"{reason}. Use a smaller table{'' if _OWN in reason else ', or method=' + repr('auto')}."
        )


def check_subset_size(rows: int, columns: int, classes: int, most: int) -> None:
    """Refuse a choice of at ``most`` so many columns if one node would take too long, or too much memory."""
    size, whole = (most + 1) * (classes - 1), (columns + 1) * (classes - 1)
    for what, amount, limit in (
        ("columns", columns, 1000),
        ("parameters in one subset", size, MOST_SUBSET_PARAMETERS),
        ("for the rows times all parameters", rows * whole, 100_000_000),
        ("for the rows times all parameters times those of a subset", rows * whole * size, 10_000_000_000),
    ):
        if amount > limit:
            raise InvalidInputError(
                f"A choice of columns takes at most {limit:,} {what}, and this has {amount:,}. "
                "Use a smaller table or a lower max_features."
            )


def choose_method(problem: Problem, method: str) -> str:
    """The name of the method to run. Refuses a method that cannot take the problem."""
    if problem.penalty.selects:
        check_choice("method for a choice of columns", method, ["auto", *SUBSET_METHODS])
        if method == "pyomo" and (reason := too_large(problem, method)):
            raise InvalidInputError(f"{reason}. Use method='auto'.")
        return "branch_bound" if method == "auto" else method
    if check_choice("method", method, ["auto", *METHODS]) == "auto":
        method = "newton" if problem.convex else "branch_bound"
        return "heuristic" if too_large(problem, method) else method
    if method in ("newton", "cvxpy") and not problem.convex:
        raise InvalidInputError(f"method={method!r} takes only the convex family, 'logistic'; use method='auto'.")
    if method in ("branch_bound", "outer_approximation"):
        if problem.penalty.alpha:
            raise InvalidInputError(f"method={method!r} takes no alpha; use method='auto'.")
        problem.require_box(f"method={method!r} searches a bounded set")
    free = [term.size for term in problem.terms]
    check_size(method, problem.families, len(problem.codes), free, problem.region.is_limited)
    return method
