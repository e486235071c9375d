import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import highspy
import numpy as np
import pyomo.environ as pyo
import pytest
from sklearn.base import clone

from optclass import HyperplaneClassifier, InvalidInputError, LikelihoodClassifier, PrototypeClassifier, SolverError
from optclass.core.search.budget import Budget
from optclass.core.solvers import commands as solver_commands
from optclass.core.solvers import pyomo as solver_pyomo
from optclass.core.solvers import scip as solver_scip
from optclass.core.solvers import solve_cvxpy, solve_pyomo
from tests.prototypes.oracle import brute_force, random_problem

CBC = pytest.param("cbc", marks=pytest.mark.skipif(not shutil.which("cbc"), reason="CBC is not installed"))
GLPK = pytest.param("glpk", marks=pytest.mark.skipif(not shutil.which("glpsol"), reason="GLPK is not installed"))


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


def endless_model():
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(50), domain=pyo.Binary)
    model.off = pyo.Var(range(6), bounds=(0, None))
    model.rows = pyo.ConstraintList()
    for i, row in enumerate(SPLIT.tolist()):
        model.rows.add(sum(a * model.x[j] for j, a in enumerate(row)) + model.off[i] == sum(row) // 2)
    model.cost = pyo.Objective(expr=sum(model.off.values()))
    return model


def endless_pyomo(budget, solver):
    return solve_pyomo(endless_model(), budget, solver)


def endless_cvxpy(budget, solver):
    x, off = cp.Variable(50, boolean=True), cp.Variable(6, nonneg=True)
    return solve_cvxpy(cp.Problem(cp.Minimize(cp.sum(off)), [SPLIT @ x + off == SPLIT.sum(1) // 2]), budget, solver)


ENDLESS = [(endless_pyomo, "highs"), (endless_pyomo, "scip"), (endless_cvxpy, "highs")]
ENDLESS.append(pytest.param(endless_pyomo, "cbc", marks=CBC.marks))


@pytest.mark.parametrize("solver", ["highs", "scip", "appsi_highs", CBC, GLPK])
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


@pytest.mark.parametrize("solver", ["highs", "scip", CBC, GLPK])
def test_constraints_that_nothing_satisfies_are_our_error(solver):
    with pytest.raises(SolverError, match="infeasible"):
        solve_pyomo(small_model(need=99), Budget(), solver)


@pytest.mark.parametrize("solver", ["highs", "clarabel"])
def test_cvxpy_constraints_that_nothing_satisfies_are_our_error(solver):
    x = cp.Variable()
    with pytest.raises(SolverError, match="infeasible"):
        solve_cvxpy(cp.Problem(cp.Minimize(x), [x >= 2, x <= 1]), Budget(), solver)


@pytest.mark.parametrize("size", [1e16, np.nan])
def test_a_refused_coefficient_does_not_drop_the_constraints(size):
    with pytest.raises(SolverError, match="1e15"):
        solve_pyomo(small_model(size=size), Budget())


def test_unknown_solver_is_named():
    with pytest.raises(InvalidInputError, match="'nonesuch'"):
        solve_pyomo(small_model(), Budget(), "nonesuch")


@pytest.mark.parametrize("solver", ["highs", "scip"])
def test_two_threads_both_finish(solver):
    with ThreadPoolExecutor(2) as pool:
        bounds = list(pool.map(lambda _: solve_pyomo(small_model(), Budget(), solver).bound, range(6)))
    assert bounds == pytest.approx([126] * 6)


@pytest.mark.parametrize(("solve", "solver"), ENDLESS)
@pytest.mark.parametrize(("limit", "status"), [({"time_limit": 0.3}, "time_limit"), ({"max_nodes": 5}, "node_limit")])
def test_limits_reach_the_solver(solve, solver, limit, status):
    budget = Budget(**limit)
    assert not solve(budget, solver).finished
    assert budget.stop == status


@pytest.mark.parametrize(("solve", "solver"), [*ENDLESS, pytest.param(endless_pyomo, "glpk", marks=GLPK.marks)])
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


ORTOOLS = """
from ortools.linear_solver import pywraplp
other = pywraplp.Solver.CreateSolver("GLOP")
other.Minimize(other.NumVar(2, 5, "x"))
other.Solve()
print(other.Objective().Value())
"""
OURS = """
import pyomo.environ as pyo
from optclass.core.search.budget import Budget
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
@pytest.mark.parametrize(("module", "solver"), [(solver_pyomo, "highs"), (solver_scip, "scip")])
def test_a_stop_ends_the_translation_of_a_model(module, solver, stop, monkeypatch):
    budget, stop_point, steps = Budget(20.0), module.stop_point, []

    def stop_at_the_third():
        steps.append(True)
        if len(steps) == 3:
            stop(budget)
        stop_point()

    monkeypatch.setattr(module, "stop_point", stop_at_the_third)
    assert not endless_pyomo(budget, solver).has_solution
    assert (len(steps), budget.nodes) == (3, 0)


@pytest.mark.parametrize("solver", ["highs", "scip"])
def test_a_warm_start_is_used(solver):
    chosen = (np.random.default_rng(1).random(50) < 0.5).astype(int)
    model = endless_model()
    for i, row in enumerate(SPLIT):
        model.rows[i + 1].set_value(model.rows[i + 1].body == int(row @ chosen))
    model.x.set_values(dict(enumerate(chosen.tolist())))
    assert solve_pyomo(model, Budget(max_nodes=5), solver, warm_start=True).finished
    assert pyo.value(model.cost) == pytest.approx(0)


def test_scip_computes_each_function_as_pyomo_does():
    model = pyo.ConcreteModel()
    model.x, model.y = pyo.Var(bounds=(0.7, 0.7)), pyo.Var(initialize=1.3)
    model.y.fix()
    model.p = pyo.Param(initialize=3, mutable=True)
    x, y = model.x, model.y
    model.named = pyo.Expression(expr=-(x * y) + x / y + abs(x - y) + x**y + 2**x + x**1.5 + x ** (model.p - 1))
    functions = pyo.exp, pyo.log, pyo.log10, pyo.sqrt, pyo.sin, pyo.cos, pyo.tan, pyo.tanh
    model.cost = pyo.Objective(expr=model.named + sum(k * f(x) for k, f in enumerate(functions, 1)))
    assert solve_pyomo(model, Budget(), "scip").bound == pytest.approx(pyo.value(model.cost))
    model.cost.set_value(pyo.atan(x))
    with pytest.raises(InvalidInputError, match="atan"):
        solve_pyomo(model, Budget(), "scip")


@pytest.mark.parametrize("solver", [CBC, GLPK])
def test_a_command_at_its_time_limit_keeps_its_solution_and_bound(solver, capfd):
    model, budget = endless_model(), Budget(2.0)
    model.cost.set_value(model.cost.expr + 100)
    outcome = solve_pyomo(model, budget, solver)
    assert outcome.has_solution and not outcome.finished and budget.stop == "time_limit"
    assert 99.999 < outcome.bound <= 100 < pyo.value(model.cost)
    assert all(x.value == pytest.approx(round(x.value)) for x in model.x.values())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("solver", [CBC, GLPK])
def test_a_relaxation_is_not_taken_for_a_solution(solver):
    model = endless_model()
    model.off.fix(0)
    outcome = solve_pyomo(model, Budget(0.5), solver)
    assert not (outcome.has_solution or outcome.finished) and model.x[0].value is None


@pytest.mark.skipif(os.name == "nt", reason="The stand-in is a shell script")
def test_a_command_that_is_missing_fails_or_hangs(monkeypatch, tmp_path):
    sleep = shutil.which("sleep")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(solver_commands, "_GRACE_SECONDS", 0.1)
    with pytest.raises(InvalidInputError, match="needs the program cbc"):
        solve_pyomo(small_model(), Budget(), "cbc")
    (command := tmp_path / "cbc").touch(0o700)
    command.write_text("#!/bin/sh\necho out of memory; exit 1")
    with pytest.raises(SolverError, match="out of memory"):
        solve_pyomo(small_model(), Budget(), "cbc")
    command.write_text(f"#!/bin/sh\nexec {sleep} 1000")
    assert solve_pyomo(small_model(), Budget(0.2), "cbc").bound == -np.inf


@pytest.mark.parametrize("interface", [solver_pyomo.SolverFactory, pyo.SolverFactory], ids=["newer", "older"])
def test_other_solvers_go_through_pyomos_interfaces(interface, monkeypatch):
    monkeypatch.setattr(solver_pyomo, "_find", lambda _: interface("highs"))
    model = small_model()
    outcome = solve_pyomo(model, Budget(20.0), "another")
    assert outcome.finished and (outcome.bound, pyo.value(model.cost)) == pytest.approx((126, 126))
    model.cost.set_value(pyo.exp(model.a))
    with pytest.raises(InvalidInputError, match="cannot take this model"):
        solve_pyomo(model, Budget(), "another")


def two_classes(seed, rows=24):
    y = np.arange(rows) % 2
    return np.random.default_rng(seed).normal(size=(rows, 2)) + 0.7 * y[:, None], y


@pytest.mark.parametrize("solver", [CBC, GLPK])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "model", [HyperplaneClassifier(gauge="l1"), HyperplaneClassifier(gauge="linf"), PrototypeClassifier(3)], ids=repr
)
def test_commands_prove_the_optimum_of_each_family(model, seed, solver):
    X, y = two_classes(seed)
    expected = clone(model).fit(X, y).certificate_.objective
    certificate = clone(model).set_params(method="pyomo", solver=solver).fit(X, y).certificate_
    assert (certificate.status, certificate.objective) == ("optimal", pytest.approx(expected))


@pytest.mark.parametrize("solver", ["highs", "cbc", "glpk"])
@pytest.mark.parametrize("model", [HyperplaneClassifier(gauge="l2"), LikelihoodClassifier()], ids=repr)
def test_a_linear_solver_refuses_a_nonlinear_model(model, solver):
    with pytest.raises(InvalidInputError, match=r"try solver='scip'.*not linear"):
        clone(model).set_params(method="pyomo", solver=solver).fit(*two_classes(0))


@pytest.mark.parametrize("solver", [CBC, GLPK])
def test_a_stopped_command_leaves_the_json_output_clean(solver, tmp_path):
    np.savetxt(tmp_path / "a.csv", np.column_stack(two_classes(0, 100)), "%g", ",", header="a,b,y", comments="")
    options = f"--model prototypes -k 8 --method pyomo --solver {solver} --time-limit 1 --json".split()
    command = [sys.executable, "-m", "optclass.cli", "fit", tmp_path / "a.csv", *options]
    report = json.loads(subprocess.run(command, capture_output=True, timeout=300).stdout)
    assert report["status"] in ("time_limit", "optimal") and report["lower_bound"] <= report["objective"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", [CBC, GLPK])
@pytest.mark.parametrize("seed", [41, 142, 181, 228])
def test_commands_give_valid_bounds_on_costs_of_very_different_sizes(seed, solver, monkeypatch):
    monkeypatch.setattr("optclass.prototypes.heuristics.local_search.descend", lambda walker, steps: None)
    problem = random_problem(seed, most_rows=22, most_selections=300)
    method = "pyomo_assignment" if seed % 2 else "pyomo"
    model = PrototypeClassifier(problem["k"], "precomputed", problem["costs"], method=method, solver=solver)
    model.fit(problem["D"], problem["y"], problem["weights"], problem["candidates"])
    optimum = brute_force(**problem)
    assert optimum * (1 - 1e-5) <= model.certificate_.lower_bound <= optimum * (1 + 1e-12)
