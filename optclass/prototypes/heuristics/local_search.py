"""Greedy selection, swap descent, simulated annealing and variable neighbourhood search.

Each ends after an amount of work that depends only on the problem's size. A *step* prices one entering candidate
against all objects, and a *sweep* is as many steps as there are candidates.
"""

import math
from collections.abc import Sequence

import numpy as np

from optclass.core.arrays import Indices
from optclass.prototypes.exact.bitsets import Bitsets, build_bitsets, fits_in_memory
from optclass.prototypes.heuristics.exchanges import exchange
from optclass.prototypes.heuristics.starts import class_medoids
from optclass.prototypes.heuristics.walker import Walker
from optclass.prototypes.problem import Problem
from optclass.prototypes.search import SelectionSearch

_DESCENT_PAIRS, _ROUNDS_PAIRS = 1e9, 5e8  # pairs of an object and a candidate to price: some seconds
_DESCENT_SWEEPS = 30
_MAX_ROUNDS, _MAX_SWEEPS = 60, 1500
_HOT, _COLD = 2.0, 0.4  # the first and last temperature, in the usual change that a swap makes
_MAX_SHAKE = 4
# A swap must gain this share of the cost, or rounding errors could make a descent go round in circles.
_LEAST_GAIN = 1e-12
_EXCHANGE_WORK = 6  # bitset words for each pair of the round
# The share of a round's steps that anneals. The rounds of the mix take turns.
MIX = (0.8, 0.0, 0.8)


def _affordable(problem: Problem, pairs: float) -> int:
    """The steps that price about so many pairs of an object and a candidate."""
    return max(int(pairs / len(problem.codes)), 20 * problem.k)


def descend(walker: Walker, steps: int) -> None:
    """Make improving swaps until a whole sweep finds none."""
    state, idle, end = walker.state, 0, walker.steps + steps
    order = walker.random.permutation(m := len(walker.problem.candidates))
    sweeps = np.concatenate([order] * 3) if m < 4096 else order  # Fewer calls of the kernel on a small problem.
    while idle < m and walker.steps < end:
        run = sweeps[: end - walker.steps]
        idle = walker.walk(run, np.full(len(run), -_LEAST_GAIN * state.values[0]), idle, m)


def anneal(walker: Walker, steps: int) -> None:
    """Accept a swap that costs d more with probability exp(-d / T), as the temperature T falls geometrically."""
    problem, random = walker.problem, walker.random
    m, classes = len(problem.candidates), len(problem.costs)
    # A swap changes the fate of about as many objects as a prototype has errors, and its cost by the root of that.
    errors = problem.weights * (problem.excess.sum(axis=1) / (classes - 1))[problem.codes]
    error = float(np.median(errors[errors > 0])) if errors.any() else 0.0
    unit = math.sqrt(error) * math.sqrt(max(walker.search.value - walker.search.problem.floor, 0.0) / problem.k)
    # Many prototypes need less heat to get past each other, and a short run has no time to recover from it.
    hot = _HOT * min(1.0, math.sqrt(6 / problem.k), math.sqrt(steps / (15 * m)))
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


def _offer_first(search: SelectionSearch, selection: Indices) -> None:
    """Score a first selection, and keep as much time back for scoring the last."""
    with search.budget.keeping_back(search.matrix is None):
        search.offer(selection)


def greedy(search: SelectionSearch) -> None:
    """Take a medoid of each class, then add the candidate that lowers the cost most, until there are k."""
    problem = search.problem
    search.store_if_quick()
    walker = Walker(search, search.random(1))
    chosen = class_medoids(search, len(problem.costs)).tolist()
    tried = _affordable(problem, _DESCENT_PAIRS) // problem.k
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


def descent(search: SelectionSearch, *, for_proof: bool = False) -> None:
    """Descend from the medoids of each class, or from the best selection so far if that is better."""
    problem = search.problem
    search.store_if_quick(for_proof=for_proof)
    _offer_first(search, class_medoids(search, problem.k))
    walker = Walker(search, search.random(1), for_proof=for_proof)
    if not walker.done and not search.budget.proved and walker.go_to(search.best):
        descend(walker, min(_DESCENT_SWEEPS * len(problem.candidates), _affordable(problem, _DESCENT_PAIRS)))
        walker.report()


def plan(search: SelectionSearch) -> tuple[int, int]:
    """How many rounds the problem's size allows, and the steps of each: many short ones for few prototypes."""
    m = len(search.problem.candidates)
    total = min(_MAX_SWEEPS * m, _affordable(search.problem, _ROUNDS_PAIRS))
    rounds = min(max(total // (5 * search.problem.k * m), 1), _MAX_ROUNDS)
    return rounds, total // rounds


def improve(
    search: SelectionSearch, number: int, shares: Sequence[float], bitsets: Bitsets | None, *, for_proof: bool = False
) -> None:
    """Round ``number``: anneal for its share of the steps, search neighbourhoods, and with ``bitsets`` exchange."""
    steps, walker = plan(search)[1], Walker(search, search.random(2, number), for_proof=for_proof)
    if walker.done or search.budget.proved or not walker.go_to(search.best):
        return
    if number:  # Forget the start, so that each round ends somewhere else.
        _shake(walker, search.problem.k)
        walker.forget()
    anneal(walker, int(shares[number % len(shares)] * steps))
    search_neighbourhoods(walker, steps - walker.steps)
    walker.report()
    if bitsets is not None:
        exchange(walker, bitsets, _EXCHANGE_WORK * steps * len(search.problem.codes))


def local_search(search: SelectionSearch, shares: Sequence[float] = MIX) -> None:
    """A descent, then every round that the plan allows. On a large problem, only the descent."""
    problem, (count, steps) = search.problem, plan(search)
    descent(search)
    if steps >= 15 * len(problem.candidates) and not search.budget.proved:
        search.store()
        bitsets = None
        if shares == MIX and search.matrix is not None and fits_in_memory(problem):
            bitsets = build_bitsets(problem, search.matrix, search.budget)
        for number in range(count):
            improve(search, number, shares, bitsets)


def annealing(search: SelectionSearch) -> None:
    """Rounds that mostly anneal."""
    local_search(search, (0.9,))


def variable_neighbourhoods(search: SelectionSearch) -> None:
    """Rounds that only shake and descend."""
    local_search(search, (0.0,))
