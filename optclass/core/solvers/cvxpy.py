"""CVXPY problems. CVXPY makes the matrices, and HiGHS and Clarabel are run here, where they can hear Ctrl-C."""

import math
import warnings
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np
from cvxpy import settings as keys
from cvxpy.reductions.solution import Solution
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
from cvxpy.reductions.solvers.conic_solvers.highs_conif import HIGHS
from scipy import sparse

from optclass.core.errors import InvalidInputError, SolverError
from optclass.core.search.budget import Budget, stop_point
from optclass.core.solvers.highs import LinearProgram, solve_by_highs
from optclass.core.solvers.outcome import NOTHING, ONE_AT_A_TIME, Outcome, infeasible

# Clarabel's first aim, well inside the default gap.
_TIGHT_TOLERANCE = 1e-10
# Clarabel's default. Even an answer that it calls "almost solved" must meet this.
_USUAL_TOLERANCE = 1e-8
# The share of the way to a cone's boundary that a step may go in a second attempt; the default is 0.99.
_SHORT_STEP = 0.8


class _LinearForm(HIGHS):
    """A custom solver, in CVXPY's terms, that takes the matrices of a linear program and returns a plain vector."""

    def name(self) -> str:
        return "OPTCLASS_HIGHS"

    def invert(self, results: Any, inverse_data: Any) -> Solution:
        value, x = results
        return Solution(cp.OPTIMAL, value, {inverse_data[self.VAR_ID]: x}, None, {})


_LINEAR_FORM = _LinearForm()  # CVXPY reuses a translation only for the same solver object.


def _translate(problem: Any, solver: Any) -> tuple[Any, Any, Any]:
    """The matrices for ``solver``, and the two objects with which CVXPY maps an answer back."""
    # The default backend's time grows as the square of the rows, and nothing can interrupt it.
    translation = problem.get_problem_data(solver, canon_backend="SCIPY", solver_opts={})
    stop_point()
    return translation


def _solve_by_highs(problem: Any, budget: Budget, unit: float) -> Outcome:
    """Minimize a linear ``problem`` with HiGHS, and load the best solution into it."""
    data, chain, inverse = _translate(problem, _LINEAR_FORM)
    cost, sides = data[keys.C], data[keys.B]
    lower, upper = (
        np.full(len(cost), default) if data[key] is None else data[key].copy()
        for key, default in ((keys.LOWER_BOUNDS, -np.inf), (keys.UPPER_BOUNDS, np.inf))
    )
    binary = data[keys.BOOL_IDX]
    lower[binary], upper[binary] = np.maximum(lower[binary], 0), np.minimum(upper[binary], 1)
    integer = np.isin(np.arange(len(cost)), [*binary, *data[keys.INT_IDX]])
    row_lower = np.where(np.arange(len(sides)) < data[keys.DIMS].zero, sides, -np.inf)  # The equations come first.
    constant = float(inverse[-1][keys.OFFSET])
    program = LinearProgram(cost, constant, sparse.csr_array(data[keys.A]), row_lower, sides, lower, upper, integer)
    outcome, x = solve_by_highs(program, budget, unit)
    if outcome.has_solution:
        problem.unpack(chain.invert((cost @ x + constant, x), inverse))
    return outcome


def _run_clarabel(data: Any, budget: Budget) -> Any:
    """Clarabel's answer. If aiming at more digits stalls, a second attempt aims at the usual ones in shorter steps."""
    size = len(data[keys.C])
    quadratic = sparse.triu(data.get(keys.P, sparse.csc_array((size, size)))).tocsc()
    cones = dims_to_solver_cones(data[keys.DIMS])
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    for tolerance, step in ((_TIGHT_TOLERANCE, settings.max_step_fraction), (_USUAL_TOLERANCE, _SHORT_STEP)):
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
        settings.reduced_tol_gap_abs = settings.reduced_tol_gap_rel = settings.reduced_tol_feas = _USUAL_TOLERANCE
        settings.max_step_fraction = step
        engine = clarabel.DefaultSolver(quadratic, data[keys.C], data[keys.A], data[keys.B], cones, settings)
        engine.set_termination_callback(lambda _: budget.out_of_time)
        answer = engine.solve()
        if "Solved" in str(answer.status) or budget.stop:
            break
    return answer


def _solve_by_other(problem: Any, budget: Budget, solver: str) -> Outcome:
    """Minimize ``problem`` with any solver but HiGHS, and load its solution into it."""
    data, chain, inverse = _translate(problem, solver)
    if solver == "CLARABEL":
        answer = _run_clarabel(data, budget)
    else:
        answer = chain.solve_via_data(problem, data, solver_opts=_time_limit(solver, budget.remaining))
    problem.unpack_results(answer, chain, inverse)
    if problem.status in keys.INF_OR_UNB:
        raise infeasible()
    finished = problem.status == cp.OPTIMAL or (solver == "CLARABEL" and problem.status == cp.OPTIMAL_INACCURATE)
    # Another solver's "optimal" for an integer model is within a gap of its own, which CVXPY does not report.
    bound = problem.solution.opt_val if finished and not problem.is_mixed_integer() else -math.inf
    return Outcome(finished, finished, float(bound))


def solve_problem(problem: Any, budget: Budget, solver: str, unit: float) -> Outcome:
    """Minimize ``problem``, and load the best solution into it."""
    try:
        with ONE_AT_A_TIME, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            if solver.upper() == "HIGHS":
                return _solve_by_highs(problem, budget, unit)
            return _solve_by_other(problem, budget, solver.upper())
    except (cp.SolverError, ValueError) as error:
        if budget.stop:
            return NOTHING
        raise SolverError(f"CVXPY could not solve the model with {solver!r}: {error}") from error


def _time_limit(solver: str, seconds: float) -> dict[str, Any]:
    """The options that give ``solver`` a time limit."""
    if seconds == math.inf:
        return {}
    spellings: dict[str, dict[str, Any]] = {
        "OSQP": {"time_limit": seconds},
        "SCS": {"time_limit_secs": seconds},
        "GUROBI": {"TimeLimit": seconds},
        "SCIP": {"scip_params": {"limits/time": seconds}},
        "CPLEX": {"cplex_params": {"timelimit": seconds}},
        "MOSEK": {"mosek_params": {"MSK_DPAR_OPTIMIZER_MAX_TIME": seconds}},
    }
    if solver not in spellings:
        raise InvalidInputError(f"No time limit can be passed to the CVXPY solver {solver!r}; set time_limit=None.")
    return spellings[solver]
