"""Pyomo models: linear ones as arrays for HiGHS, CBC and GLPK, and any model for the solvers that only Pyomo knows."""

import math
import subprocess
from array import array
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.errors import ApplicationError, PyomoException
from pyomo.common.log import LoggingIntercept
from pyomo.contrib.solver.common.base import LegacySolverWrapper, SolverBase
from pyomo.contrib.solver.common.factory import SolverFactory
from pyomo.contrib.solver.common.util import get_objective
from pyomo.repn import generate_standard_repn
from scipy import sparse

from optclass.core import clock
from optclass.core.errors import InvalidInputError, SolverError
from optclass.core.search.budget import Budget, stop_point
from optclass.core.solvers.commands import COMMANDS, solve_by_command
from optclass.core.solvers.highs import LinearProgram, solve_by_highs
from optclass.core.solvers.outcome import NOTHING, ONE_AT_A_TIME, Outcome, gaps, infeasible, read_bound, unsuitable


def _sides(pairs: list[tuple[float | None, float | None]]) -> tuple[np.ndarray, np.ndarray]:
    """The lower and the upper sides as arrays, with an infinity where Pyomo has None."""
    lower = np.array([-math.inf if side is None else side for side, _ in pairs], float)
    return lower, np.array([math.inf if side is None else side for _, side in pairs], float)


def _linear_program(model: Any, solver: str) -> tuple[LinearProgram, list[Any]]:
    """``model`` as arrays, and the variable of each column. Unlike Pyomo's compiler, this can be stopped at any row."""
    variables: list[Any] = []
    positions: dict[int, int] = {}
    values, columns, starts, constants, sides = array("d"), array("i"), [0], [], []

    def add_row(expression: Any) -> None:
        stop_point()
        row = generate_standard_repn(expression, quadratic=False)
        if not row.is_linear():
            raise unsuitable(solver, "The model is not linear.")
        for variable in row.linear_vars:
            if id(variable) not in positions:
                positions[id(variable)] = len(variables)
                variables.append(variable)
            columns.append(positions[id(variable)])
        values.extend(row.linear_coefs)
        starts.append(len(values))
        constants.append(row.constant)

    for constraint in model.component_data_objects(pyo.Constraint, active=True):
        lower, body, upper = constraint.to_bounded_expression(evaluate_bounds=True)
        add_row(body)
        sides.append((lower, upper))
    add_row(get_objective(model).expr)
    rows = sparse.csr_array((values, columns, starts), (len(constants), len(variables)))
    row_lower, row_upper = (side - constants[:-1] for side in _sides(sides))
    lower, upper = _sides([variable.bounds for variable in variables])
    integer = np.array([variable.is_integer() for variable in variables], bool)
    cost = rows[-1:].toarray()[0]
    return LinearProgram(cost, constants[-1], rows[:-1], row_lower, row_upper, lower, upper, integer), variables


def solve_linear(model: Any, budget: Budget, solver: str, unit: float, warm_start: bool) -> Outcome:
    """Minimize a linear model with ``"highs"``, ``"cbc"`` or ``"glpk"``, and load the best solution into it."""
    program, variables = _linear_program(model, solver)
    if solver in COMMANDS:
        outcome, x = solve_by_command(solver, program, budget)
    else:
        start = {j: v.value for j, v in enumerate(variables) if warm_start and v.is_integer() and v.value is not None}
        outcome, x = solve_by_highs(program, budget, unit, start)
    if outcome.has_solution:
        for variable, value in zip(variables, x.tolist(), strict=True):
            variable.set_value(value, skip_validation=True)
    return outcome


def _find(name: str) -> Any:
    """Pyomo's interface to the solver ``name``, which must be installed."""
    with clock.paused():
        if name in SolverFactory:
            if (engine := SolverFactory(name)).available():
                return engine
        # Solvers such as CPLEX and BARON have only Pyomo's older interface.
        elif name in pyo.SolverFactory and (engine := pyo.SolverFactory(name)).available(exception_flag=False):
            return engine
    raise InvalidInputError(f"The Pyomo solver {name!r} is unknown or not installed; 'highs' and 'scip' always work.")


def solve_by_interface(model: Any, budget: Budget, solver: str, unit: float, warm_start: bool) -> Outcome:
    """Minimize ``model`` through Pyomo's own interface to ``solver``, and load the best solution into it."""
    with ONE_AT_A_TIME, LoggingIntercept(module="pyomo"):  # Pyomo logs to standard output.
        engine = _find(solver)
        try:
            if isinstance(engine, SolverBase) and not isinstance(engine, LegacySolverWrapper):
                return _solve_by_newer_interface(engine, model, budget, unit, warm_start)
            return _solve_by_older_interface(engine, model, budget)
        except subprocess.TimeoutExpired:
            budget.expire()
            return NOTHING
        except (ApplicationError, PyomoException, ValueError) as error:
            if budget.out_of_time:
                return NOTHING
            if isinstance(error, ApplicationError):
                raise SolverError(f"The solver {solver!r} failed ({error}); try method='auto'.") from error
            raise unsuitable(solver, error) from error


def _solve_by_newer_interface(engine: Any, model: Any, budget: Budget, unit: float, warm_start: bool) -> Outcome:
    """The outcome from an interface in ``pyomo.contrib.solver``, which may take gaps and a warm start."""
    wanted = zip(("rel_gap", "abs_gap", "warmstart_discrete_vars"), (*gaps(budget, unit), warm_start), strict=True)
    results = engine.solve(
        model,
        load_solutions=False,
        raise_exception_on_nonoptimal_result=False,
        time_limit=None if budget.remaining == math.inf else budget.remaining,
        **{key: value for key, value in wanted if key in engine.config},
    )
    ending = results.termination_condition.name
    if ending == "interrupted":
        budget.interrupt()
    elif ending == "maxTimeLimit":
        budget.expire()
    elif ending in ("provenInfeasible", "infeasibleOrUnbounded", "unbounded"):
        raise infeasible()
    if has_solution := results.solution_status.name in ("feasible", "optimal"):
        results.solution_loader.load_vars()
    bound = -math.inf if ending == "error" else read_bound(results.objective_bound)
    return Outcome(ending == "convergenceCriteriaSatisfied", has_solution, bound)


def _solve_by_older_interface(engine: Any, model: Any, budget: Budget) -> Outcome:
    """The outcome from one of Pyomo's older interfaces, which take a time limit but no gap."""
    limit = None if budget.remaining == math.inf else math.ceil(budget.remaining)
    results = engine.solve(model, load_solutions=False, timelimit=limit)
    ending = str(results.solver.termination_condition)
    if ending in ("infeasible", "infeasibleOrUnbounded", "unbounded"):
        raise infeasible()
    if ending not in ("optimal", "feasible", "maxTimeLimit"):
        return NOTHING
    if has_solution := len(results.solution) > 0:
        model.solutions.load_from(results)
    return Outcome(ending == "optimal", has_solution, read_bound(results.problem.lower_bound))
