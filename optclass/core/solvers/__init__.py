"""The one door to Pyomo and CVXPY solvers: limits and Ctrl-C go in, a checked outcome comes out."""

from typing import Any

from optclass.core import clock
from optclass.core.search.budget import Budget, stop_point
from optclass.core.solvers.outcome import NOTHING, Outcome

__all__ = ["Outcome", "solve_cvxpy", "solve_pyomo"]

# Pyomo's other names for the solvers that are run directly.
_SAME_SOLVER = {"appsi_highs": "highs", "scip_direct": "scip", "scip_persistent": "scip"}


def solve_pyomo(
    model: Any, budget: Budget, solver: str = "highs", *, warm_start: bool = False, unit: float = 1.0
) -> Outcome:
    """Minimize a Pyomo model of plain constraints within ``budget``, and load the best solution into it.

    ``solver`` is ``"highs"``, ``"scip"``, ``"cbc"``, ``"glpk"`` or any other name that Pyomo knows. With
    ``warm_start``, the values of the integer variables are offered as a first solution, if the solver takes one. The
    solver's nodes are counted on the budget; its bound is not recorded. A value of 1 in the model is ``unit`` in the
    budget's absolute gap.
    """
    with clock.paused():
        from optclass.core.solvers.pyomo import COMMANDS, solve_by_interface, solve_linear
        from optclass.core.solvers.scip import solve_by_scip

    name = _SAME_SOLVER.get(solver, solver)
    with budget.stoppable():
        stop_point()
        if name == "scip":
            return solve_by_scip(model, budget, unit, warm_start)
        solve = solve_linear if name in ("highs", *COMMANDS) else solve_by_interface
        return solve(model, budget, name, unit, warm_start)
    return NOTHING


def solve_cvxpy(problem: Any, budget: Budget, solver: str = "CLARABEL", *, unit: float = 1.0) -> Outcome:
    """Minimize a CVXPY problem within ``budget``, with ``"HIGHS"``, ``"CLARABEL"`` or another installed solver."""
    with clock.paused():
        from optclass.core.solvers.cvxpy import solve_problem

    with budget.stoppable():
        stop_point()
        return solve_problem(problem, budget, solver, unit)
    return NOTHING
