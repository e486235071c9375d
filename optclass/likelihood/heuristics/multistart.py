"""The method ``"heuristic"``."""

import math

from optclass.core.certificate import Status
from optclass.likelihood.heuristics.local_search import local_minima
from optclass.likelihood.logistic.dependence import View
from optclass.likelihood.logistic.newton import newton
from optclass.likelihood.logistic.separation import separation_note
from optclass.likelihood.methods import too_large
from optclass.likelihood.search import LikelihoodSearch


def multistart(search: LikelihoodSearch) -> None:
    """Keep the best of several local searches. Logistic regression needs only one: Newton's, with no bound kept."""
    problem, budget = search.problem, search.budget
    if problem.convex and not too_large(problem, "newton"):
        newton(inner := LikelihoodSearch(problem, budget.share()))
        search.best, search.status, search.note, search.errors = inner.best, inner.status, inner.note, inner.errors
        search.keep(inner.best, inner.value)
        return
    for value, end in local_minima(problem, budget, search.seed, 1 if problem.convex else search.n_starts):
        search.keep(end, value)
    # Below this loss, each row's own class has a probability over one half.
    separated = problem.convex and not problem.penalty.alpha and search.value < problem.weights.min() * math.log(2)
    if separated and not (budget.stop or problem.region.is_limited or problem.held.any()):
        search.status, search.ray = Status.NO_MAXIMUM, search.best
        search.note = separation_note(View(problem, problem), search)
