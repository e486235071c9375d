"""The methods by name. Each takes a search, leaves its best selection and bound there, and returns its own name."""

from collections.abc import Callable
from functools import partial

import numpy as np

from optclass.prototypes.exact import branch_bound
from optclass.prototypes.exact.bitsets import fits_in_memory
from optclass.prototypes.formulations import pyomo as formulations
from optclass.prototypes.heuristics import local_search as heuristics
from optclass.prototypes.search import Search


def _is_forced(search: Search) -> bool:
    """Settle a problem in which every candidate must be chosen."""
    if forced := search.problem.k == len(search.problem.candidates):
        search.offer(np.arange(search.problem.k))
        search.prove(search.value, 0.0)
    return forced


def _heuristic(name: str, run: Callable[[Search], None], search: Search) -> str:
    if not _is_forced(search):
        search.store(if_quick=True)
        run(search)
    return name


def _branch_bound(search: Search) -> str:
    if not _is_forced(search):
        branch_bound.check_size(search.problem)
        search.store(if_quick=False, for_proof=True)
        heuristics.descent(search, counted=False)
        branch_bound.branch_and_bound(search, anneal=False)
    return "branch_bound"


def _pyomo(name: str, kind: str, search: Search) -> str:
    formulations.check_size(search.problem, kind)
    search.store(if_quick=False, for_proof=True)
    heuristics.descent(search, counted=False)
    formulations.solve_integer_program(search, kind)
    return name


def _auto(search: Search) -> str:
    if _is_forced(search):
        return "branch_bound"
    provable = fits_in_memory(search.problem)
    if not (search.store(if_quick=True, for_proof=provable) and provable):
        heuristics.rounds(search)
        return "heuristic"
    heuristics.descent(search, counted=False)
    branch_bound.branch_and_bound(search, anneal=True)
    return "branch_bound"


METHODS: dict[str, Callable[[Search], str]] = {
    "auto": _auto,
    "branch_bound": _branch_bound,
    "pyomo": partial(_pyomo, "pyomo", "cover"),
    "pyomo_assignment": partial(_pyomo, "pyomo_assignment", "assignment"),
    "heuristic": partial(_heuristic, "heuristic", heuristics.rounds),
    "greedy": partial(_heuristic, "greedy", heuristics.greedy),
    "descent": partial(_heuristic, "descent", heuristics.descent),
    "annealing": partial(_heuristic, "annealing", partial(heuristics.rounds, shares=heuristics.ANNEALING)),
    "vns": partial(_heuristic, "vns", partial(heuristics.rounds, shares=heuristics.NEIGHBOURHOODS)),
}
