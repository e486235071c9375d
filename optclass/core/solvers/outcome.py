"""What every outside solver is asked for, and what it gives back."""

import math
import threading
from dataclasses import dataclass

from optclass.core.errors import InvalidInputError, SolverError
from optclass.core.search.budget import Budget

# Solvers allow a constraint to be off by 1e-6 or 1e-7, which alone would use up the default gap.
FEASIBILITY = 1e-9
# Solvers write 1e20 or more for a bound that they do not have.
_NO_BOUND = 1e19
# Held while the process's output or warnings are redirected. Pyomo's capture hangs when two threads are inside it.
ONE_AT_A_TIME = threading.RLock()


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


NOTHING = Outcome(False, False, -math.inf)


def read_bound(reported: object) -> float:
    """The bound that a solver reported, or minus infinity if that only stands for "none"."""
    return float(reported) if isinstance(reported, int | float) and abs(reported) < _NO_BOUND else -math.inf


def gaps(budget: Budget, unit: float) -> tuple[float, float]:
    """The relative and the absolute gap to ask of a solver, in whose model a value of 1 stands for ``unit``.

    Half of each gap is left for the difference between the solver's value and the recomputed one.
    """
    return budget.rel_gap / 2, budget.abs_gap / unit / 2


def nodes_left(budget: Budget) -> int:
    """The node limit to give a solver, which holds it in 32 bits."""
    return int(min(budget.max_nodes - budget.nodes, 2**31 - 1))


def infeasible() -> SolverError:
    """The error for a model without an optimum."""
    return SolverError("The model is infeasible or unbounded: check that something satisfies all its constraints.")


def unsuitable(solver: str, reason: object) -> InvalidInputError:
    """The error for a kind of model that ``solver`` does not solve."""
    remedy = "method='auto'" if solver == "scip" else "solver='scip'"
    return InvalidInputError(f"The solver {solver!r} cannot take this model; try {remedy}. {reason}")
