"""The two integer programs, as Pyomo models. ``x[s]`` is 1 if row s is a prototype."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import LinearExpression

from optclass.core.arrays import Array
from optclass.core.errors import InvalidInputError, SolverError
from optclass.core.search.budget import stop_point
from optclass.core.solvers import solve_pyomo
from optclass.prototypes.heuristics.local_search import descent
from optclass.prototypes.problem import Problem
from optclass.prototypes.search import SelectionSearch

MAX_NONZEROS = 10**7
# A row or a variable takes about as much of Pyomo's memory as this many nonzeros.
_ROW = 10
# The solvers' feasibility tolerance, as a share of the objective above the floor.
_PRECISION = 1e-9
# Solvers take a cost below 1e-7 for 0, which is a rounding error beside this value. A far larger one upsets their LPs.
_SCALED_VALUE = 2.0**20


class _Kind(NamedTuple):
    """One of the two models: about how many nonzeros it has, and what adds its constraints and its ``excess``."""

    name: str
    nonzeros: Callable[[Problem], float]
    constrain: Callable[[Any, Problem, Array, Array], None]


def check_size(problem: Problem, kind: _Kind) -> None:
    """Refuse a model that would not fit in memory."""
    n, m = len(problem.codes), len(problem.candidates)
    if (nonzeros := kind.nonzeros(problem)) > MAX_NONZEROS:
        raise InvalidInputError(
            f"The {kind.name} model of {n:,} rows and {m:,} candidates would have about {nonzeros:,.0f} nonzeros and "
            f"not fit in memory; the limit is {MAX_NONZEROS:,}. Pass fewer candidates, or use method='auto'."
        )


def _cover_nonzeros(problem: Problem) -> float:
    nonzeros, sizes = 0.0, problem.class_sizes.astype(float)
    for rows, costs in zip(np.bincount(problem.codes), problem.excess, strict=True):
        order = np.argsort(costs)
        cheaper = np.append(0, np.cumsum(sizes[order]))[np.searchsorted(costs[order], costs)]
        nonzeros += rows * sizes @ np.where(costs > 0, cheaper / 2 + _ROW, 0)
    return nonzeros


def _assignment_nonzeros(problem: Problem) -> float:
    return len(problem.codes) * len(problem.candidates) * (len(problem.candidates) / 2 + 4 * _ROW)


def _cover(model: Any, problem: Problem, matrix: Array, costs: Array) -> None:
    dearest = costs.max(axis=1)
    rows = np.flatnonzero(dearest).tolist()
    model.e = pyo.Var(rows, bounds=(0, 1))
    model.cover = pyo.ConstraintList()
    x, single = list(model.x.values()), problem.k == len(problem.costs)
    minus = [-variable for variable in x]
    for i in rows:
        preference = np.argsort(matrix[:, i], kind="stable")
        codes = problem.candidate_codes[preference]
        for c in np.flatnonzero(costs[i]):
            cheaper, own = costs[i, codes] < costs[i, c], codes == c
            shields, threats = [minus[s] for s in preference[cheaper]], [x[t] for t in preference[own]]
            ahead = np.cumsum(cheaper)[own].tolist()
            share = float(costs[i, c] / dearest[i])
            for j, count in enumerate(ahead):
                # With one prototype a class, its candidates add up, and the last of a run implies the others.
                if single and ahead[j + 1 : j + 2] == [count]:
                    continue
                exposed = LinearExpression([*threats[0 if single else j : j + 1], *shields[:count]])
                model.cover.add((exposed if share == 1 else share * exposed) <= model.e[i])
        stop_point()
    model.excess = pyo.Expression(expr=pyo.quicksum(float(dearest[i]) * model.e[i] for i in rows))


def _assignment(model: Any, problem: Problem, matrix: Array, costs: Array) -> None:
    rows, names = np.flatnonzero(costs.any(axis=1)).tolist(), problem.candidates.tolist()
    model.a = pyo.Var(rows, names, bounds=(0, 1))
    model.assigned, model.chosen, model.nearest = pyo.ConstraintList(), pyo.ConstraintList(), pyo.ConstraintList()
    terms = []
    for i in rows:
        preference = np.argsort(matrix[:, i], kind="stable")
        x, a = [model.x[names[s]] for s in preference], [model.a[i, names[s]] for s in preference]
        model.assigned.add(LinearExpression(a) == 1)
        for rank, cost in enumerate(costs[i, problem.candidate_codes[preference]].tolist()):
            model.chosen.add(a[rank] <= x[rank])
            model.nearest.add(x[rank] <= LinearExpression([a[rank], *x[:rank]]))
            terms += [cost * a[rank]] if cost else []
        stop_point()
    model.excess = pyo.Expression(expr=pyo.quicksum(terms))


_COVER, _ASSIGNMENT = _Kind("cover", _cover_nonzeros, _cover), _Kind("assignment", _assignment_nonzeros, _assignment)


def _build(problem: Problem, matrix: Array, kind: _Kind, costs: Array, constant: float) -> Any:
    """The model that minimizes ``constant`` plus ``costs[object, predicted class]``."""
    model = pyo.ConcreteModel(f"prototypes_{kind.name}")
    model.x = pyo.Var(problem.candidates.tolist(), domain=pyo.Binary)
    model.count = pyo.Constraint(expr=pyo.quicksum(model.x.values()) == problem.k)
    model.classes = pyo.ConstraintList()
    for c in range(len(problem.costs)):
        model.classes.add(pyo.quicksum(model.x[s] for s in problem.candidates[problem.candidate_codes == c]) >= 1)
    kind.constrain(model, problem, matrix, costs)
    model.objective = pyo.Objective(expr=constant + model.excess)
    return model


def _object_costs(problem: Problem) -> Array:
    """``[object, predicted class]``: the weighted cost above the object's cheapest."""
    return problem.weights[:, None] * problem.excess[problem.codes]


def _unsolved(problem: Problem, kind: _Kind) -> Any:
    """The unsolved model, whose optimum is the problem's."""
    check_size(problem, kind)
    return _build(problem, problem.measure.settled_columns(), kind, _object_costs(problem), problem.floor)


def cover_model(problem: Problem) -> Any:
    """The compact model, unsolved. ``e[i]`` is the cost of object i, as a share of its greatest.

    For each object i and each candidate t of a class that costs it more than its cheapest,
    ``e[i] >= cost(i, t) * (x[t] - sum(x[s] for s that i prefers to t and that costs i less))``.

    Examples
    --------
    >>> from optclass import PrototypeClassifier
    >>> problem = PrototypeClassifier(2).problem([[0.0], [1.0], [5.0], [6.0]], ["a", "a", "b", "b"])
    >>> len(cover_model(problem).x)
    4
    """
    return _unsolved(problem, _COVER)


def assignment_model(problem: Problem) -> Any:
    """The textbook model, unsolved. ``a[i, s]`` is 1 if row s decides object i.

    ``a[i, s] <= x[s]``, ``sum(a[i, :]) == 1`` and ``x[s] <= a[i, s] + sum(x[t] for t that i prefers to s)``.
    """
    return _unsolved(problem, _ASSIGNMENT)


def solve_cover(search: SelectionSearch) -> None:
    """The method ``"pyomo"``."""
    _solve(search, _COVER)


def solve_assignment(search: SelectionSearch) -> None:
    """The method ``"pyomo_assignment"``."""
    _solve(search, _ASSIGNMENT)


def _solve(search: SelectionSearch, kind: _Kind) -> None:
    """Give a model to the solver, with a descent's selection as a warm start."""
    problem, budget = search.problem, search.budget
    check_size(problem, kind)
    descent(search, for_proof=True)
    search.store(for_proof=True)
    while search.matrix is not None:
        # The solver's tolerances are absolute, so the costs are scaled to the best value. A cost above that value
        # rules a selection out however large it is, and is capped.
        costs, start = _object_costs(problem), search.value - problem.floor
        unit = start if start > 0 else float(costs.max()) or 1.0
        scale = 1.0 if problem.grain == 1 and unit < _SCALED_VALUE else 2.0 ** math.frexp(unit / _SCALED_VALUE)[1]
        model = _build(problem, search.matrix, kind, np.minimum(costs, 2 * unit) / scale, 0.0)
        x = list(model.x.values())
        for variable, chosen in zip(x, np.isin(np.arange(len(x)), search.best).tolist(), strict=True):
            variable.value = int(chosen)
        part = budget.share()
        part.abs_gap /= scale
        try:
            outcome = solve_pyomo(model, part, search.solver or "highs", warm_start=True)
        except SolverError as error:
            search.doubt = f"The solver failed, so this is the best selection found without it. {error}"
            return
        if part.remaining == 0:
            budget.expire()
        if outcome.has_solution:
            selection = np.flatnonzero([variable.value > 0.5 for variable in x])
            if len(selection) == problem.k and len(set(problem.candidate_codes[selection])) == len(problem.costs):
                search.offer(selection)
        # After a large gain the scale no longer fits the value, and the solver's bound is too coarse for it.
        if search.value - problem.floor >= start / 64:
            search.prove(problem.floor + outcome.bound * scale, _PRECISION)
            return
        if budget.proved:
            return
