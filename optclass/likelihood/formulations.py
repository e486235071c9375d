"""The problem as a Pyomo model and as a CVXPY problem, and solvers that use them."""

from typing import Any

import numpy as np

from optclass.core import clock
from optclass.core.budget import Budget
from optclass.core.errors import InvalidInputError
from optclass.core.solvers import Outcome, solve_cvxpy, solve_pyomo
from optclass.core.validation import Array
from optclass.likelihood.local import Incumbent, out_of_time
from optclass.likelihood.problem import Problem
from optclass.likelihood.solution import Options, Solution
from optclass.likelihood.terms import ProfileTerm


def row_loss(problem: Problem, t: list[Any], row: int, ops: Any) -> Any:
    """One row's weighted loss as an expression in the variables t. ``ops`` has the solver's exp, log and sqrt."""
    scores = [term.expression(t[part], row, ops) for term, part in zip(problem.terms, problem.slices, strict=True)]
    own = scores.pop(problem.codes[row])
    return float(problem.weights[row]) * ops.log(1 + sum(ops.exp(score - own) for score in scores))


def pyomo_model(problem: Problem, budget: Budget | None = None) -> Any:
    """The nonlinear model, unsolved.

    Its variables ``t`` are the free parameters in well-scaled units. The expressions ``theta[g, j]`` give each entry of
    ``theta_`` in the units of X, for constraints of your own. Raises ``TimeoutError`` if ``budget`` runs out.
    """
    with clock.paused():
        import pyomo.environ as pyo

    def finite(side: Any) -> float | None:
        return float(side) if np.isfinite(side) else None

    region = problem.region
    model = pyo.ConcreteModel("likelihood")
    model.t = pyo.Var(range(problem.size), bounds=lambda _, j: (finite(region.lower[j]), finite(region.upper[j])))
    t = list(model.t.values())
    for variable, value in zip(t, problem.start.tolist(), strict=True):
        variable.value = value

    def linear(coefficients: Array) -> Any:
        return sum(float(coefficients[j]) * t[j] for j in np.flatnonzero(coefficients))

    origin = problem.chart.theta(problem.held)
    steps = problem.chart.steps(np.flatnonzero(problem.free))
    model.theta = pyo.Expression(*map(range, origin.shape), rule=lambda _, g, j: origin[g, j] + linear(steps[:, g, j]))
    model.side = pyo.ConstraintList()
    for row, low, high in zip(region.A, region.low, region.high, strict=True):
        model.side.add((finite(low), linear(row), finite(high)))
    losses = []
    for row in range(len(problem.codes)):
        if budget is not None and out_of_time(budget):
            raise TimeoutError
        losses.append(row_loss(problem, t, row, pyo))
    model.negative_log_likelihood = pyo.Objective(expr=pyo.quicksum(losses))
    return model


def cvxpy_problem(problem: Problem) -> Any:
    """Logistic regression as an unsolved CVXPY problem. Its one variable is ``t``, as in :func:`pyomo_model`."""
    if not problem.convex:
        raise InvalidInputError("CVXPY takes only the convex family, 'logistic'; use method='auto' or 'pyomo'.")
    with clock.paused():
        import cvxpy as cp

    t = cp.Variable(problem.size, name="t")
    scores = cp.vstack(
        [
            term.points @ t[part] + term.rest if term.size else term.rest
            for term, part in zip(problem.terms, problem.slices, strict=True)
            if isinstance(term, ProfileTerm)
        ]
    )
    loss = problem.weights @ cp.log_sum_exp(scores, axis=0) - cp.sum(cp.multiply(problem.own, scores))
    A, b = problem.region.inequalities
    return cp.Problem(cp.Minimize(loss), [A @ t <= b] if len(b) else [])


def _accept(problem: Problem, budget: Budget, best: Incumbent, outcome: Outcome, point: Any) -> Solution:
    if outcome.has_solution:
        best.offer(np.asarray(point, dtype=np.float64), explore=True)
    budget.record(bound=outcome.bound)
    return Solution(best.point)


def solve_with_pyomo(problem: Problem, budget: Budget, options: Options) -> Solution:
    """Hand the Pyomo model to a global solver, SCIP by default. Its answer is polished and rescored."""
    best = Incumbent(problem, budget)
    try:
        model = pyomo_model(problem, budget)
    except TimeoutError:
        return Solution(best.point)
    for variable, value in zip(model.t.values(), best.point.tolist(), strict=True):
        variable.value = value
    outcome = solve_pyomo(model, budget, options.solver or "scip")
    return _accept(problem, budget, best, outcome, [variable.value for variable in model.t.values()])


def solve_with_cvxpy(problem: Problem, budget: Budget, options: Options) -> Solution:
    """Hand the CVXPY problem to a conic solver, Clarabel by default. Its answer is polished and rescored."""
    model = cvxpy_problem(problem)
    best = Incumbent(problem, budget)
    outcome = solve_cvxpy(model, budget, options.solver or "CLARABEL")
    return _accept(problem, budget, best, outcome, model.variables()[0].value)
