"""Logistic regression as a CVXPY problem, and the method that solves it."""

from functools import partial
from typing import Any

import numpy as np

from optclass.core import clock
from optclass.core.errors import InvalidInputError
from optclass.core.solvers import solve_cvxpy
from optclass.likelihood.formulations.outside import solve_outside, take_answer
from optclass.likelihood.problem import Problem
from optclass.likelihood.search import LikelihoodSearch
from optclass.likelihood.terms import ProfileTerm


def cvxpy_problem(problem: Problem) -> Any:
    """Logistic regression as an unsolved CVXPY problem. Its one variable is ``t``, as in :func:`pyomo_model`."""
    if not problem.convex:
        raise InvalidInputError("CVXPY takes only the convex family, 'logistic'; use method='auto' or 'pyomo'.")
    if problem.penalty.selects:
        raise InvalidInputError("The CVXPY problem cannot choose columns; use method='auto' or 'pyomo'.")
    with clock.paused():
        import cvxpy as cp

    t = cp.Variable(problem.size, name="t")
    terms = [term for term in problem.terms if isinstance(term, ProfileTerm)]
    scores = [
        term.points @ t[part] + term.rest if term.size else term.rest
        for term, part in zip(terms, problem.slices, strict=True)
    ]
    slope = np.concatenate([own @ term.points for own, term in zip(problem.own, terms, strict=True)])
    constant = sum(own @ term.rest for own, term in zip(problem.own, terms, strict=True))
    loss = problem.weights @ cp.log_sum_exp(cp.vstack(scores), axis=0) - slope @ t - constant
    if problem.penalty.alpha:
        loss += cp.sum_squares(problem.ridge[0] @ t + problem.ridge[1]) / 2
    A, b = problem.region.inequalities
    return cp.Problem(cp.Minimize(loss), [A @ t <= b] if len(b) else [])


def _solve(search: LikelihoodSearch) -> None:
    model = cvxpy_problem(search.problem)
    solve = partial(solve_cvxpy, model, search.budget, search.solver or "CLARABEL")
    take_answer(search, solve, lambda: model.variables()[0].value)


def solve_with_cvxpy(search: LikelihoodSearch) -> None:
    """Hand the CVXPY problem to a conic solver, Clarabel by default. Its answer is polished and rescored."""
    solve_outside(search, _solve)
