"""The problem as a Pyomo model, and the methods that solve it."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import log_softmax

from optclass.core import clock
from optclass.core.arrays import Array
from optclass.core.errors import SolverError
from optclass.core.search.budget import stop_point
from optclass.core.solvers import solve_pyomo
from optclass.likelihood.formulations.outside import solve_outside, take_answer
from optclass.likelihood.logistic.dependence import independence
from optclass.likelihood.problem import Problem
from optclass.likelihood.search import LikelihoodSearch
from optclass.likelihood.space import linear_classes, moved
from optclass.likelihood.subsets.search import SubsetSearch
from optclass.likelihood.terms import ProfileTerm

# Solvers take a number much above the exponential of this for infinite, and discard the points that give one.
_LARGEST_EXPONENT = 30.0
# SCIP takes a time as the square of a sum's length to simplify it, and meanwhile heeds neither its clock nor Ctrl-C.
_LONGEST_SUM = 200


def _leads(problem: Problem, t: list[Any], row: int, ops: Any) -> list[Any]:
    """By how much each other class's ``log f`` exceeds that of the row's own."""
    scores = [term.expression(t[part], row, ops) for term, part in zip(problem.terms, problem.slices, strict=True)]
    own = scores.pop(problem.codes[row])
    return [score - own for score in scores]


def row_loss(problem: Problem, t: list[Any], row: int, ops: Any) -> Any:
    """One row's weighted loss as an expression in the variables t. ``ops`` has the solver's exp, log and sqrt."""
    return float(problem.weights[row]) * ops.log(1 + sum(ops.exp(lead) for lead in _leads(problem, t, row, ops)))


def _steep_rows(problem: Problem) -> Any:
    """Which rows may have a lead too large for the exponential, in a problem where a solver's bound has no check."""
    region, n = problem.region, len(problem.codes)
    if problem.convex:
        return np.full(n, problem.penalty.selects)  # In this form a solver sees that the loss is convex.
    spans = np.empty((len(problem.terms), 2, n))
    for g, (term, part) in enumerate(zip(problem.terms, problem.slices, strict=True)):
        spans[g] = (
            term.span(region.lower[part], region.upper[part])
            if isinstance(term, ProfileTerm)
            else [[-np.inf], [np.inf]]
        )
    return spans[:, 1].max(axis=0) - spans[problem.codes, 0, np.arange(n)] > _LARGEST_EXPONENT


def _choose_columns(problem: Problem, model: Any, pyo: Any) -> Any:
    """Add a binary variable ``used`` for each column, without which its coefficients are 0. Returns their price."""
    p, region = len(problem.columns), problem.region
    model.used = pyo.Var(range(p), domain=pyo.Binary)
    model.few_columns = pyo.Constraint(expr=pyo.quicksum(model.used.values()) <= problem.penalty.max_features)
    model.only_if_used = pyo.ConstraintList()
    for k, j in enumerate(problem.column_of.tolist()):
        for sign, side in ((-1, region.lower[k]), (1, region.upper[k])) if j < p else ():
            # Without a bound no big M is valid, so a product takes its place.
            limit = model.used[j] * (float(side) if np.isfinite(side) else model.t[k])
            model.only_if_used.add(sign * model.t[k] <= sign * limit)
    for j in np.flatnonzero(problem.held.reshape(-1, p + 1)[:, :p].any(axis=0)).tolist():
        model.used[j].setlb(1)
    return sum(float(problem.prices[j]) * model.used[j] for j in range(p)) + float(problem.prices[p])


def pyomo_model(problem: Problem, *, short_sums: bool = False) -> Any:
    """The nonlinear model, unsolved.

    Its variables ``t`` are the free parameters in well-scaled units. The expressions ``theta[g, j]`` give each entry of
    ``theta_`` in the units of X, for constraints of your own. A row whose loss can be large has a variable
    ``loss[row]`` for it, so that no exponential overflows. With ``short_sums``, so has the loss of each 200 rows.
    Where columns are chosen, the binary variables ``used[j]`` say which.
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

    origin = moved(problem.families, problem.chart.theta(problem.held), -problem.origin)
    steps = problem.chart.steps(np.flatnonzero(problem.free))
    for g in np.flatnonzero(linear_classes(problem.families)):
        steps[:, g, len(problem.origin)] -= steps[:, g] @ problem.chart.origin[g]
    model.theta = pyo.Expression(*map(range, origin.shape), rule=lambda _, g, j: origin[g, j] + linear(steps[:, g, j]))
    model.side = pyo.ConstraintList()
    for row, low, high in zip(region.A, region.low, region.high, strict=True):
        model.side.add((finite(low), linear(row), finite(high)))
    steep = _steep_rows(problem)
    first = -log_softmax(problem.log_densities(problem.start[None])[0][:, 0], axis=0)[problem.codes, range(len(steep))]
    model.loss = pyo.Var(np.flatnonzero(steep).tolist(), bounds=(0, None), initialize=lambda _, row: float(first[row]))
    model.total_probability = pyo.ConstraintList()
    losses = []
    for row in range(len(problem.codes)):
        stop_point()
        if steep[row]:
            loss = model.loss[row]
            model.total_probability.add(sum(pyo.exp(lead - loss) for lead in [0, *_leads(problem, t, row, pyo)]) <= 1)
            losses.append(float(problem.weights[row]) * loss)
        else:
            losses.append(row_loss(problem, t, row, pyo))
    if short_sums and len(losses) > _LONGEST_SUM:
        parts = [pyo.quicksum(losses[start : start + _LONGEST_SUM]) for start in range(0, len(losses), _LONGEST_SUM)]
        model.part = pyo.Var(range(len(parts)), bounds=(0, None))
        model.parts = pyo.Constraint(range(len(parts)), rule=lambda _, k: parts[k] <= model.part[k])
        losses = list(model.part.values())
    if problem.penalty.alpha:
        R, r = problem.ridge
        losses += [(linear(row) + float(level)) ** 2 / 2 for row, level in zip(R.toarray(), r, strict=True)]
    if problem.penalty.selects:
        losses.append(_choose_columns(problem, model, pyo))
    model.negative_log_likelihood = pyo.Objective(expr=pyo.quicksum(losses))
    return model


def _solve(search: LikelihoodSearch) -> None:
    model = pyomo_model(search.problem, short_sums=True)
    for variable, value in zip(model.t.values(), search.best.tolist(), strict=True):
        variable.value = value
    solve = partial(solve_pyomo, model, search.budget, search.solver or "scip")
    take_answer(search, solve, lambda: [variable.value for variable in model.t.values()])


def choose_with_pyomo(search: SubsetSearch) -> None:
    """Have a global solver, SCIP by default, choose the columns. They are then fitted as always."""
    problem, model = search.problem, pyomo_model(search.problem, short_sums=True)
    try:
        outcome = solve_pyomo(model, search.budget, search.solver or "scip")
    except SolverError as error:
        search.doubt = f"No columns were chosen, since the solver failed: {error}"
        return
    if outcome.has_solution:
        search.adopt(tuple(j for j in sorted(search.required + search.optional) if model.used[j].value > 0.5))
    if independence(problem) == 1 and not problem.blurred.any():  # Otherwise real differences are below its tolerances.
        search.budget.record(bound=outcome.bound)


def solve_with_pyomo(search: LikelihoodSearch) -> None:
    """Hand the Pyomo model to a global solver, SCIP by default. Its answer is polished and rescored."""
    solve_outside(search, _solve)
