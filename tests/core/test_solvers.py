import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import highspy
import numpy as np
import pyomo.environ as pyo
import pytest

from optclass import InvalidInputError, SolverError
from optclass.core.budget import Budget
from optclass.core.solvers import solve_cvxpy, solve_pyomo


def small_model(need=6.5, size=1.0):
    """min 4a + 5k + 100 with a + k >= 6.5: the optimum is 126."""
    model = pyo.ConcreteModel()
    model.a = pyo.Var(bounds=(0, 20))
    model.k = pyo.Var(bounds=(0, 20), domain=pyo.Integers)
    model.enough = pyo.Constraint(expr=size * model.a + model.k >= need)
    model.cost = pyo.Objective(expr=4 * model.a + 5 * model.k + 100)
    return model


# A market-split problem, which no solver finishes within hours.
SPLIT = np.random.default_rng(0).integers(0, 100, (6, 50))


def endless_pyomo(budget, solver):
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(50), domain=pyo.Binary)
    model.off = pyo.Var(range(6), bounds=(0, None))
    model.rows = pyo.ConstraintList()
    for i, row in enumerate(SPLIT.tolist()):
        model.rows.add(sum(a * model.x[j] for j, a in enumerate(row)) + model.off[i] == sum(row) // 2)
    model.cost = pyo.Objective(expr=sum(model.off.values()))
    return solve_pyomo(model, budget, solver)


def endless_cvxpy(budget, solver):
    x, off = cp.Variable(50, boolean=True), cp.Variable(6, nonneg=True)
    return solve_cvxpy(cp.Problem(cp.Minimize(cp.sum(off)), [SPLIT @ x + off == SPLIT.sum(1) // 2]), budget, solver)


ENDLESS = [(endless_pyomo, "highs"), (endless_pyomo, "scip"), (endless_cvxpy, "highs")]


@pytest.mark.parametrize("solver", ["highs", "scip", "appsi_highs"])
def test_pyomo_gives_solution_and_bound(solver):
    model = small_model()
    outcome = solve_pyomo(model, Budget(), solver)
    assert outcome.finished and outcome.has_solution
    assert (outcome.bound, pyo.value(model.cost)) == pytest.approx((126, 126))


@pytest.mark.parametrize(("solver", "integer"), [("highs", True), ("highs", False), ("clarabel", False)])
def test_cvxpy_bound_includes_the_constant(solver, integer):
    x = cp.Variable(integer=integer)
    outcome = solve_cvxpy(cp.Problem(cp.Minimize(x + 100), [x >= 2]), Budget(5.0), solver)
    assert outcome.finished and outcome.bound == pytest.approx(102)


def test_constraints_that_nothing_satisfies_are_our_error():
    with pytest.raises(SolverError, match="infeasible"):
        solve_pyomo(small_model(need=99), Budget())
    x = cp.Variable()
    with pytest.raises(SolverError, match="infeasible"):
        solve_cvxpy(cp.Problem(cp.Minimize(x), [x >= 2, x <= 1]), Budget())


def test_a_refused_coefficient_does_not_drop_the_constraints():
    with pytest.raises(SolverError, match="1e15"):
        solve_pyomo(small_model(size=1e16), Budget())


def test_unknown_solver_is_named():
    with pytest.raises(InvalidInputError, match="'nonesuch'"):
        solve_pyomo(small_model(), Budget(), "nonesuch")


def test_two_threads_both_finish():
    with ThreadPoolExecutor(2) as pool:
        bounds = list(pool.map(lambda _: solve_pyomo(small_model(), Budget()).bound, range(6)))
    assert bounds == pytest.approx([126] * 6)


@pytest.mark.parametrize(("solve", "solver"), ENDLESS)
@pytest.mark.parametrize(("limit", "status"), [({"time_limit": 0.3}, "time_limit"), ({"max_nodes": 5}, "node_limit")])
def test_limits_reach_the_solver(solve, solver, limit, status):
    budget = Budget(**limit)
    assert not solve(budget, solver).finished
    assert budget.stop == status


@pytest.mark.parametrize(("solve", "solver"), ENDLESS)
def test_ctrl_c_reaches_the_solver(solve, solver):
    solve(Budget(0.01), solver)
    # A process of its own sends the signal, since SCIP holds the GIL.
    with Budget(60.0) as budget, subprocess.Popen(["sh", "-c", f"sleep 1; kill -INT {os.getpid()}"]):
        assert not solve(budget, solver).finished
    assert budget.stop == "interrupted" and budget.remaining > 0


@pytest.mark.parametrize("solve", [endless_pyomo, endless_cvxpy])
def test_ctrl_c_leaves_behind_a_highs_that_does_not_listen(solve, monkeypatch):
    budget, released, finished = Budget(), threading.Event(), threading.Event()

    def deaf(_):
        budget.interrupt()
        released.wait(60)
        finished.set()

    monkeypatch.setattr(highspy.Highs, "run", deaf)
    outcome = solve(budget, "highs")
    assert not (finished.is_set() or outcome.finished or outcome.has_solution) and outcome.bound == -np.inf
    released.set()


def test_a_stop_ends_the_hand_over_of_a_model_to_highs(monkeypatch):
    budget, handed, model = Budget(), [], pyo.ConcreteModel()
    model.x = pyo.Var(range(1000), bounds=(0, 1))
    model.rows = pyo.Constraint(range(999), rule=lambda m, i: m.x[i] + m.x[i + 1] >= 1)
    model.cost = pyo.Objective(expr=sum(model.x.values()))
    add = highspy.Highs.addRows

    def add_and_stop(solver, count, *rows):
        handed.append(count)
        budget.interrupt()
        return add(solver, count, *rows)

    monkeypatch.setattr(highspy.Highs, "addRows", add_and_stop)
    assert not solve_pyomo(model, budget).has_solution
    assert 0 < sum(handed) < 999


ORTOOLS = """
from ortools.linear_solver import pywraplp
other = pywraplp.Solver.CreateSolver("GLOP")
other.Minimize(other.NumVar(2, 5, "x"))
other.Solve()
print(other.Objective().Value())
"""
OURS = """
import pyomo.environ as pyo
from optclass.core.budget import Budget
from optclass.core.solvers import solve_pyomo
model = pyo.ConcreteModel()
model.x = pyo.Var(bounds=(2, 5))
model.cost = pyo.Objective(expr=model.x)
print(solve_pyomo(model, Budget()).bound)
"""


@pytest.mark.parametrize("program", [ORTOOLS + OURS, OURS + ORTOOLS], ids=["before", "after"])
def test_ortools_which_has_its_own_highs_works_beside_ours(program):
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["2.0", "2.0"]


@pytest.mark.parametrize("stop", [Budget.interrupt, Budget.expire])
def test_a_stop_while_the_model_is_translated_for_scip_ends_the_solve(stop, monkeypatch):
    from pyomo.contrib.solver.solvers.scip.scip_direct import ScipDirect

    budget, add, added = Budget(20.0), ScipDirect._add_constraint, []

    def add_and_stop(engine, constraint):
        add(engine, constraint)
        added.append(constraint)
        stop(budget)

    monkeypatch.setattr(ScipDirect, "_add_constraint", add_and_stop)
    assert not endless_pyomo(budget, "scip").has_solution
    assert (len(added), budget.nodes) == (1, 0)
