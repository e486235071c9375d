"""Linear and mixed-integer programs as arrays, and HiGHS to solve them."""

import math
import threading
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

import highspy
import numpy as np
from scipy import sparse

from optclass.core.errors import SolverError
from optclass.core.search.budget import Budget, stop_point
from optclass.core.solvers.outcome import FEASIBILITY, Outcome, gaps, infeasible, nodes_left, read_bound

_POLL_SECONDS = 0.05
# HiGHS hears no Ctrl-C in an integer model's first linear programs. After so many polls it is left to end by itself.
_POLLS_AFTER_CTRL_C = 10


@dataclass(frozen=True)
class LinearProgram:
    """Minimize ``cost @ x + constant`` with ``row_lower <= matrix @ x <= row_upper`` and ``lower <= x <= upper``.

    ``integer`` marks the entries of x that must be whole numbers.
    """

    cost: np.ndarray
    constant: float
    matrix: sparse.csr_array
    row_lower: np.ndarray
    row_upper: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    integer: np.ndarray


def load(program: LinearProgram) -> highspy.Highs:
    """A silent HiGHS that holds ``program``. It is a fresh one, since options and clocks stick to an old one."""
    highs, lp = highspy.Highs(), highspy.HighsLp()
    highs.silent()
    lp.num_row_, lp.num_col_ = program.matrix.shape
    lp.col_cost_, lp.offset_ = program.cost, program.constant
    lp.col_lower_, lp.col_upper_ = program.lower, program.upper
    lp.row_lower_, lp.row_upper_ = program.row_lower, program.row_upper
    columns, matrix = program.matrix.tocsc(), lp.a_matrix_
    matrix.start_, matrix.index_, matrix.value_ = columns.indptr, columns.indices, columns.data
    if program.integer.any():
        lp.integrality_ = [highspy.HighsVarType(int(whole)) for whole in program.integer]
    finite = np.isfinite(columns.data).all() and np.isfinite(program.cost).all()  # HiGHS lets a NaN through.
    if not finite or highs.passModel(lp) == highspy.HighsStatus.kError:
        raise SolverError("The model has a coefficient that is NaN, or 1e15 or more. Rescale the data or the weights.")
    return highs


def _run(highs: highspy.Highs, budget: Budget) -> None:
    """Run HiGHS on a thread of its own, so that this one can hear Ctrl-C."""
    done: Future[Any] = Future()
    unwanted = threading.Event()

    def stop_if_unwanted(event: Any) -> None:
        if unwanted.is_set() or budget.interrupted:
            event.interrupt()

    def work() -> None:
        try:
            highs.run()
            highspy.Highs.resetGlobalScheduler(True)  # Ends the workers that HiGHS keeps for each calling thread.
            done.set_result(None)
        except BaseException as error:
            done.set_exception(error)

    for callback in (highs.cbSimplexInterrupt, highs.cbIpmInterrupt, highs.cbMipInterrupt):
        callback.subscribe(stop_if_unwanted)
    threading.Thread(target=work, daemon=True).start()
    patience = _POLLS_AFTER_CTRL_C
    try:
        while wait([done], _POLL_SECONDS).not_done:
            if (patience := patience - budget.interrupted) <= 0:
                stop_point()
    finally:
        unwanted.set()
    done.result()


def solve_by_highs(
    program: LinearProgram, budget: Budget, unit: float, start: dict[int, float] | None = None
) -> tuple[Outcome, np.ndarray]:
    """The outcome, and the solution if it has one. ``start`` has values of some columns, for HiGHS to complete."""
    highs = load(program)
    if start:
        highs.setSolution(len(start), np.array(list(start), np.int32), np.array(list(start.values()), float))
    stop_point()
    options = dict(zip(("mip_rel_gap", "mip_abs_gap"), gaps(budget, unit), strict=True))
    options |= {"mip_feasibility_tolerance": FEASIBILITY, "primal_feasibility_tolerance": FEASIBILITY}
    options |= {"time_limit": float(budget.remaining), "mip_max_nodes": nodes_left(budget), "threads": budget.threads}
    for name, value in options.items():
        if highs.setOptionValue(name, value) == highspy.HighsStatus.kError:
            raise SolverError(f"HiGHS refused the option {name}={value!r}.")
    _run(highs, budget)
    ending, info = highs.getModelStatus().name, highs.getInfo()
    if ending in ("kInfeasible", "kUnboundedOrInfeasible", "kUnbounded"):
        raise infeasible()
    if ending == "kTimeLimit":
        budget.expire()
    budget.record(nodes=max(info.mip_node_count, 0))
    finished = ending == "kOptimal"
    bound = info.objective_function_value if finished else -math.inf
    if program.integer.any() and ending in ("kOptimal", "kTimeLimit", "kSolutionLimit", "kInterrupt"):
        bound = info.mip_dual_bound
    has_solution = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    return Outcome(finished, has_solution, read_bound(bound)), np.array(highs.getSolution().col_value)
