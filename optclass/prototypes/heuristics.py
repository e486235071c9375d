"""Greedy selection, swap descent, simulated annealing and variable neighbourhood search.

Each ends after an amount of work that depends only on the problem's size. A *step* prices one entering candidate
against all objects, and a *sweep* is as many steps as there are candidates.
"""

import math

import numpy as np

from optclass.core import clock
from optclass.prototypes.search import Search
from optclass.prototypes.starts import class_medoids
from optclass.prototypes.walker import Walker

_WORK = 1.5e9  # steps times objects
_DESCENT_SWEEPS = 30
ROUNDS, ROUND_SWEEPS = 8, 200
_ANNEALING_SHARE = 0.6
_HOT, _COLD = 0.8, 0.12
_MAX_SHAKE = 4


def _affordable(search: Search) -> int:
    """The steps that one heuristic may take."""
    return max(int(_WORK / len(search.problem.codes)), 20 * search.problem.k)


def descend(walker: Walker, steps: int) -> None:
    """Make improving swaps until a whole sweep finds none."""
    state, idle, end = walker.state, 0, walker.steps + steps
    order = walker.random.permutation(m := len(walker.problem.candidates))
    sweeps = np.concatenate([order] * 3) if m < 4096 else order
    while idle < m and walker.steps < end:
        run = sweeps[: end - walker.steps]
        idle = walker.walk(run, np.full(len(run), -1e-12 * state.values[0]), idle, m)


def anneal(walker: Walker, steps: int) -> None:
    """Accept a swap that costs d more with probability exp(-d / T), as the temperature T falls geometrically."""
    problem, random = walker.problem, walker.random
    n, m, classes = len(problem.codes), len(problem.candidates), len(problem.costs)
    # A swap moves about n / k objects, so its cost varies by about the root of that many typical errors.
    errors = problem.weights * (problem.excess.sum(axis=1) / (classes - 1))[problem.codes]
    unit = math.sqrt(n / problem.k) * float(np.median(errors[errors > 0])) if errors.any() else 0.0
    # A short run has no time to recover from a hot start.
    hot = _HOT * min(1.0, math.sqrt(steps / (50 * m)))
    cold = hot * _COLD / _HOT
    size = m * max(1, 2**16 // m)
    for start in range(0, steps, size):
        if walker.done:
            return
        progress = np.arange(start, min(start + size, steps)) / steps
        allowances = unit * hot * (cold / hot) ** progress * random.exponential(size=len(progress))
        walker.walk(np.resize(random.permutation(m), len(progress)), allowances)


def _shake(walker: Walker, swaps: int) -> None:
    """Make random swaps that leave every class a prototype."""
    state, codes = walker.state, walker.problem.candidate_codes
    for draw, place in walker.random.random((swaps, 2)).tolist():
        slot, free = int(place * len(state.chosen)), ~state.taken
        if state.quotas[code := codes[state.chosen[slot]]] == 1:
            free &= codes == code
        if len(choices := np.flatnonzero(free)):
            walker.put(np.array([slot]), choices[[int(draw * len(choices))]])


def search_neighbourhoods(walker: Walker, steps: int) -> None:
    """Shake the selection by 1, 2, ... random swaps and descend; move whenever the result is no worse."""
    state, end, swaps = walker.state, walker.steps + steps, 0
    home, value = state.best.copy(), state.values[1]
    while walker.steps < end and not walker.done and walker.go_to(home):
        _shake(walker, swaps)
        descend(walker, end - walker.steps)
        swaps = 1 if state.values[0] < value else swaps % min(_MAX_SHAKE, len(home)) + 1
        if state.values[0] <= value:
            home, value = state.chosen.copy(), state.values[0]


def _offer_first(search: Search, selection: np.ndarray) -> None:
    """Score a first selection, and keep as much time back for scoring the last."""
    began = clock.now()
    search.offer(selection)
    if search.matrix is None:
        search.budget.time_limit = max(search.budget.time_limit - (clock.now() - began), 0.0)


def greedy(search: Search) -> None:
    """Take a medoid of each class, then add the candidate that lowers the cost most, until there are k."""
    problem = search.problem
    walker = Walker(search, search.random(1), counted=True)
    chosen = class_medoids(search, len(problem.costs)).tolist()
    tried = _affordable(search) // problem.k
    going = walker.go_to(np.array(chosen))
    while going and len(chosen) < problem.k:
        free = np.flatnonzero(~walker.state.taken)
        free = free if len(free) <= tried else walker.random.choice(free, tried, replace=False)
        if (candidate := walker.best_addition(free)) is None:
            break
        going = walker.put(np.array([len(chosen)]), np.array([candidate]))
        chosen.append(candidate)
    spare = walker.random.permutation(np.delete(np.arange(len(problem.candidates)), chosen))
    search.offer(np.concatenate([chosen, spare[: problem.k - len(chosen)]]))


def descent(search: Search, *, counted: bool = True) -> None:
    """Descend from the medoids of each class."""
    _offer_first(search, class_medoids(search, search.problem.k))
    walker = Walker(search, search.random(1), counted=counted)
    if not walker.done and not search.budget.proved and walker.go_to(search.best):
        descend(walker, min(_DESCENT_SWEEPS * len(search.problem.candidates), _affordable(search)))
        walker.report()


def plan(search: Search) -> tuple[int, int]:
    """How many rounds of improvement the problem's size allows, and the steps of each."""
    m = len(search.problem.candidates)
    total = min(ROUNDS * ROUND_SWEEPS * m, _affordable(search))
    rounds = max(total // (ROUND_SWEEPS * m), 1)
    return rounds, total // rounds


def improve(search: Search, number: int, steps: int, annealing: float = _ANNEALING_SHARE, *, counted: bool) -> None:
    """Round ``number``: from the best selection, anneal for that share of the steps, then search neighbourhoods."""
    walker = Walker(search, search.random(2, number), counted=counted)
    if not walker.done and not search.budget.proved and walker.go_to(search.best):
        anneal(walker, int(annealing * steps))
        search_neighbourhoods(walker, steps - walker.steps)
        walker.report()


def rounds(search: Search, annealing: float = _ANNEALING_SHARE) -> None:
    """A descent, then every round that the plan allows. A problem too large for a few sweeps gets only the descent."""
    count, steps = plan(search)
    descent(search)
    if steps >= 4 * len(search.problem.candidates):
        for number in range(count):
            improve(search, number, steps, annealing, counted=True)
