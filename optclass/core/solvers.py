"""The one door to Pyomo and CVXPY solvers: limits and Ctrl-C go in, a checked outcome comes out."""

import logging
import math
import warnings
from dataclasses import dataclass
from typing import Any

from optclass.core import clock
from optclass.core.budget import Budget, checkpoint
from optclass.core.errors import InvalidInputError, SolverError
from optclass.core.watching import hand_to_highs, watch_translation, watched

# Solvers allow a constraint to be off by 1e-6 or 1e-7, which alone would use up the default gap.
_FEASIBILITY = 1e-9
_CLARABEL_TOLERANCES = ("tol_gap_abs", "tol_gap_rel", "tol_feas")


@dataclass(frozen=True)
class Outcome:
    """What a solver reported of a minimization. Rescore its solution before trusting it.

    Attributes
    ----------
    finished
        The solver closed its gap.
    has_solution
        The model's variables hold a feasible solution.
    bound
        The solver's lower bound, or minus infinity.
    """

    finished: bool
    has_solution: bool
    bound: float


_NOTHING = Outcome(False, False, -math.inf)


def _highs_options(budget: Budget) -> dict[str, Any]:
    options: dict[str, Any] = {"mip_feasibility_tolerance": _FEASIBILITY, "primal_feasibility_tolerance": _FEASIBILITY}
    if budget.max_nodes < math.inf:
        options["mip_max_nodes"] = int(min(budget.max_nodes - budget.nodes, 2**31 - 1))
    return options


def _scip_options(budget: Budget) -> dict[str, Any]:
    options: dict[str, Any] = {"numerics/feastol": _FEASIBILITY}
    if budget.max_nodes < math.inf:
        options["limits/totalnodes"] = int(budget.max_nodes - budget.nodes)
    return options


def _pyomo_solver(name: str) -> Any:
    """A fresh solver, since options and clocks stick to an old one."""
    with clock.paused():
        import pyomo.environ as pyo
        from pyomo.contrib.solver.common.factory import SolverFactory

        if name in SolverFactory and (solver := SolverFactory(name)).available():
            return solver
        # Solvers such as CBC, GLPK, CPLEX and BARON have only Pyomo's older interface.
        if name not in SolverFactory and name in pyo.SolverFactory:
            solver = pyo.SolverFactory(name)
            if solver.available(exception_flag=False):
                return solver
    raise InvalidInputError(f"The Pyomo solver {name!r} is unknown or not installed; 'highs' and 'scip' always work.")


def _infeasible() -> SolverError:
    return SolverError("The model is infeasible or unbounded: check that something satisfies all its constraints.")


def solve_pyomo(
    model: Any, budget: Budget, solver: str = "highs", *, warm_start: bool = False, unit: float = 1.0
) -> Outcome:
    """Minimize a Pyomo model within ``budget``, and load the best solution into it.

    ``solver`` is ``"highs"``, ``"scip"`` or any name that Pyomo knows. With ``warm_start``, the values of the integer
    variables are offered as a first solution. The solver's nodes are counted on the budget; its bound is not recorded.
    A value of 1 in the model is ``unit`` in the budget's absolute gap.
    """
    name = "scip_direct" if solver == "scip" else solver
    engine = _pyomo_solver(name)
    from pyomo.contrib.solver.common.base import SolverBase
    from pyomo.contrib.solver.common.util import IncompatibleModelError

    if budget.stop:
        return _NOTHING
    if not isinstance(engine, SolverBase):
        return _solve_through_files(engine, model, budget)
    # Half of each gap is left for the difference between the solver's value and the recomputed one.
    gaps = {"rel_gap": budget.rel_gap / 2, "abs_gap": budget.abs_gap / unit / 2}
    wanted = {**gaps, "warmstart_discrete_vars": warm_start}
    settings = {key: value for key, value in wanted.items() if key in engine.config}
    own = {"highs": _highs_options, "scip": _scip_options}.get(name.split("_")[0])
    # Pyomo logs a warning of its own when HiGHS is interrupted.
    log = logging.getLogger("pyomo.contrib.solver.solvers.highs")

    def audible(_: logging.LogRecord) -> bool:
        return not budget.interrupted

    if name == "scip_direct":
        watch_translation(engine, budget)
    log.addFilter(audible)
    results = None
    try:
        with watched(budget), budget.abandonable():
            if name == "highs":
                hand_to_highs(engine, model)
            results = engine.solve(
                model,
                load_solutions=False,
                raise_exception_on_nonoptimal_result=False,
                time_limit=None if budget.remaining == math.inf else budget.remaining,
                solver_options=own(budget) if own else {},
                **settings,
            )
    except IncompatibleModelError as error:
        raise InvalidInputError(f"The solver {solver!r} cannot take this model; try solver='scip'. {error}") from error
    except Exception as error:
        if type(error) is not Exception:  # SCIP reports its failures with this bare type.
            raise
        raise SolverError(f"The solver {solver!r} failed ({error}); try method='auto'.") from error
    finally:
        log.removeFilter(audible)
    if results is None:
        return _NOTHING
    ending = results.termination_condition.name
    if ending == "interrupted":  # SCIP catches Ctrl-C itself.
        budget.interrupt()
    if ending in ("provenInfeasible", "infeasibleOrUnbounded", "unbounded"):
        raise _infeasible()
    extra = results.extra_info
    budget.record(nodes=max(getattr(extra, "mip_node_count", 0), getattr(extra, "NNodes", 0), 0))
    if ending == "maxTimeLimit":
        budget.expire()
    if has_solution := results.solution_status.name in ("feasible", "optimal"):
        results.solution_loader.load_vars()
    bound = results.objective_bound
    trusted = bound is not None and abs(bound) < 1e19 and (ending != "error" or budget.interrupted)
    return Outcome(ending == "convergenceCriteriaSatisfied", has_solution, bound if trusted else -math.inf)


def _solve_through_files(engine: Any, model: Any, budget: Budget) -> Outcome:
    """Solve with Pyomo's older interface, which knows a time limit but no gap."""
    limit = None if budget.remaining == math.inf else math.ceil(budget.remaining)
    with watched(budget):
        results = engine.solve(model, load_solutions=False, timelimit=limit)
    ending = str(results.solver.termination_condition)
    if ending in ("infeasible", "infeasibleOrUnbounded", "unbounded"):
        raise _infeasible()
    if has_solution := len(results.solution) > 0 and ending in ("optimal", "feasible", "maxTimeLimit"):
        model.solutions.load_from(results)
    bound = results.problem.lower_bound
    trusted = isinstance(bound, int | float) and abs(bound) < 1e19
    return Outcome(ending == "optimal", has_solution, bound if trusted else -math.inf)


def solve_cvxpy(problem: Any, budget: Budget, solver: str = "CLARABEL", *, unit: float = 1.0) -> Outcome:
    """Minimize a CVXPY problem within ``budget``, with ``"HIGHS"``, ``"CLARABEL"`` or another installed solver."""
    import cvxpy as cp

    name = solver.upper()
    if budget.stop:
        return _NOTHING
    options: dict[str, Any] = {}
    if name == "HIGHS":
        options = _highs_options(budget) | {"mip_rel_gap": budget.rel_gap / 2, "mip_abs_gap": budget.abs_gap / unit / 2}
    elif name == "CLARABEL":
        options = dict.fromkeys(_CLARABEL_TOLERANCES, 1e-10)
        # An answer that Clarabel calls "almost solved" then still meets its default tolerances.
        options |= {f"reduced_{key}": 1e-8 for key in options}
    answer = None
    try:
        with watched(budget), budget.abandonable(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            # The default backend's time grows as the square of the rows, and nothing can interrupt it.
            data, chain, inverse = problem.get_problem_data(name, canon_backend="SCIPY", solver_opts=dict(options))
            checkpoint()
            if budget.remaining < math.inf:
                options |= _cvxpy_time_limit(name, budget.remaining)
            answer = chain.solve_via_data(problem, data, solver_opts=dict(options))
            if name == "CLARABEL" and "Solved" not in str(answer.status) and not budget.stop:
                # Aiming at more digits can stall where shorter steps towards the default tolerances get there.
                options |= dict.fromkeys(_CLARABEL_TOLERANCES, 1e-8) | {"max_step_fraction": 0.8}
                answer = chain.solve_via_data(problem, data, solver_opts=options)
            problem.unpack_results(answer, chain, inverse)
    except (cp.SolverError, ValueError) as error:
        if budget.stop:
            return _NOTHING
        raise SolverError(f"CVXPY could not solve the model with {solver!r}: {error}") from error
    if answer is None:
        return _NOTHING
    if problem.status in cp.settings.INF_OR_UNB:
        raise _infeasible()
    finished = problem.status == cp.OPTIMAL or (name == "CLARABEL" and problem.status == cp.OPTIMAL_INACCURATE)
    if name == "HIGHS" and problem.is_mixed_integer():
        info = problem.solver_stats.extra_stats
        budget.record(nodes=max(info.mip_node_count, 0))
        if info.primal_solution_status != 2:  # CVXPY has filled the variables with zeros.
            return _NOTHING
        # HiGHS does not know the objective's constant.
        return Outcome(finished, True, info.mip_dual_bound + problem.solution.opt_val - info.objective_function_value)
    # Another solver's "optimal" for an integer model is within a gap of its own, which CVXPY does not report.
    bound = problem.solution.opt_val if finished and not problem.is_mixed_integer() else -math.inf
    return Outcome(finished, finished, float(bound))


def _cvxpy_time_limit(solver: str, seconds: float) -> dict[str, Any]:
    spellings: dict[str, dict[str, Any]] = {
        "HIGHS": {"time_limit": seconds},
        "CLARABEL": {"time_limit": seconds},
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
