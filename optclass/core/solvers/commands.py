"""CBC and GLPK, run as commands on an MPS file.

Pyomo's own interfaces to them lose the answer at a time limit or Ctrl-C, and round the solution.
"""

import math
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import highspy
import numpy as np

from optclass.core.errors import InvalidInputError, SolverError
from optclass.core.search.budget import Budget, stop_point
from optclass.core.solvers.highs import LinearProgram, load
from optclass.core.solvers.outcome import FEASIBILITY, NOTHING, Outcome, infeasible, nodes_left, read_bound

_POLL_SECONDS = 0.05
# How long a command may take to write its answer after the limit or Ctrl-C. GLPK's limit is up to a second later.
_GRACE_SECONDS = 3.0
# CBC's log gives a bound to 8 digits, and GLPK drops a node that is within this share of its best value.
_BOUND_PRECISION = 1e-7
# Ten times GLPK's tolerance for a whole number. A point that is further off is a relaxation's, and no solution.
_SOLUTION_TOLERANCE = 1e-4
_NUMBER = r"(-?\d[\d.]*(?:e[-+]?\d+)?)"


def _run(command: list[str], folder: Path, budget: Budget) -> str | None:
    """The log of ``command``, or None if it had to be stopped before it could write its answer."""
    log = folder / "log"
    with (
        log.open("wb") as output,
        subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as process,
    ):
        try:
            deadline = math.inf
            while process.poll() is None and time.monotonic() < deadline:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                if budget.out_of_time and deadline == math.inf:
                    deadline = time.monotonic() + _GRACE_SECONDS
                    if budget.interrupted:  # CBC then writes its best solution, and GLPK just ends.
                        process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
        finally:
            process.kill()
    text = log.read_text(errors="replace")
    if process.returncode == 0 and (folder / "answer").exists():
        return text
    if budget.out_of_time:
        return None
    raise SolverError(f"{command[0]} failed; try method='auto'. Its log ends: {text[-300:].strip()}")


def _last_number(pattern: str, log: str, default: float) -> float:
    """The last number that ``pattern`` captures in ``log``, or else ``default``."""
    return float(found[-1]) if (found := re.findall(pattern, log)) else default


def _lowered(bound: float) -> float:
    """``bound`` less the error that it may have."""
    return bound - _BOUND_PRECISION * (1 + abs(bound))


def _cbc(program: LinearProgram, folder: Path, budget: Budget) -> tuple[Outcome, np.ndarray] | None:
    """CBC's outcome and its point, still unchecked; None if it left no answer."""
    # By default CBC ignores a gain below 1e-5, and counts processor time. A tighter primal tolerance crashes it.
    options = {"increment": 0, "integerTolerance": FEASIBILITY, "timeMode": "elapsed"}
    options |= {"maxNodes": nodes_left(budget)} | ({"seconds": budget.remaining} if budget.remaining < math.inf else {})
    words = [word for name, value in options.items() for word in (f"-{name}", str(value))]
    log = _run(["cbc", "model.mps", *words, "-solve", "-solution", "answer", "-saveSolution", "values"], folder, budget)
    if log is None:
        return None
    ending = (folder / "answer").read_text().partition(" - ")[0].lower()
    if ending.startswith("stopped on time"):
        budget.expire()
    budget.record(nodes=int(_last_number(r"Enumerated nodes: +(\d+)", log, 0)))
    # CBC can take a linear program that was cut short for an infeasible one, so a late verdict does not count.
    if ("infeasible" in ending or "unbounded" in ending) and not budget.out_of_time:
        raise infeasible()
    finished = ending == "optimal" and not budget.out_of_time
    # The text has only 8 digits. The binary file ends with the columns' values and then their reduced costs.
    x = np.fromfile(folder / "values")[-2 * len(program.cost) : -len(program.cost)]
    reached = _last_number(rf"Partial search.*best possible {_NUMBER}\).* [1-9]\d* nodes", log, -math.inf)
    bound = float(program.cost @ x) - FEASIBILITY if finished else _lowered(read_bound(reached))
    return Outcome(finished, True, bound), x


def _glpk(program: LinearProgram, folder: Path, budget: Budget) -> tuple[Outcome, np.ndarray] | None:
    """GLPK's outcome and its point, still unchecked; None if it left no answer."""
    limit = ["--tmlim", str(math.ceil(budget.remaining))] if budget.remaining < 2**31 / 1000 else []  # Its longest.
    # Its presolver for integer models gives wrong optima where a row has coefficients of very different sizes.
    log = _run(["glpsol", "--freemps", "model.mps", "--nointopt", *limit, "--write", "answer"], folder, budget)
    if log is None:
        return None
    if re.search(r"HAS (NO \w* ?FEASIBLE|UNBOUNDED)", log):
        raise infeasible()
    lines = [line.split() for line in (folder / "answer").read_text().splitlines()]
    _, kind, _, _, *ending, value = next(line for line in lines if line[0] == "s")
    x = np.array([line[2 if kind == "mip" else 3] for line in lines if line[0] == "j"], float)
    finished = ending in (["o"], ["f", "f"])  # An integer optimum, or a basis that is primal and dual feasible.
    budget.record(nodes=int(_last_number(r"\(\d+; (\d+)\)", log, 0)))
    bound = float(value) if finished else _last_number(rf">= +{_NUMBER}", log, -math.inf)
    return Outcome(finished, ending[0] in "of", _lowered(bound) if kind == "mip" else bound), x


def _is_solution(program: LinearProgram, x: np.ndarray) -> bool:
    """Whether ``x`` meets the rows, the bounds and the integrality of ``program``."""
    rows, sizes = program.matrix @ x, 1 + abs(program.matrix) @ np.abs(x)
    errors = (
        np.maximum(program.row_lower - rows, rows - program.row_upper) / sizes,
        np.maximum(program.lower - x, x - program.upper) / (1 + np.abs(x)),
        np.abs(x - np.round(x))[program.integer],
    )
    return bool((np.concatenate(errors) <= _SOLUTION_TOLERANCE).all())


COMMANDS = {"cbc": ("cbc", _cbc), "glpk": ("glpsol", _glpk)}


def solve_by_command(solver: str, program: LinearProgram, budget: Budget) -> tuple[Outcome, np.ndarray]:
    """The outcome, and the solution if it has one. Neither solver is given a gap, since neither reports its own."""
    command, solve = COMMANDS[solver]
    if not shutil.which(command):
        raise InvalidInputError(f"solver={solver!r} needs the program {command}; 'highs' and 'scip' always work.")
    with tempfile.TemporaryDirectory(prefix="optclass-") as folder:
        # Readers of MPS disagree on the sign of a constant, so it is left out.
        if load(replace(program, constant=0.0)).writeModel(f"{folder}/model.mps") == highspy.HighsStatus.kError:
            raise SolverError(f"The model for {solver!r} could not be written to {folder}.")
        stop_point()
        answer = solve(program, Path(folder), budget)
    if answer is None:
        return NOTHING, np.empty(0)
    outcome, x = answer
    has_solution = outcome.has_solution and _is_solution(program, x)
    if outcome.finished and not has_solution:
        return NOTHING, x
    return Outcome(outcome.finished, has_solution, outcome.bound + program.constant), x
