"""The exact search: one tree for each way to share the prototypes among the classes."""

import math
from collections.abc import Iterator

import numpy as np

from optclass.core.arrays import Indices
from optclass.core.errors import InvalidInputError
from optclass.core.search.threads import Workers
from optclass.prototypes.exact import kernels as tree
from optclass.prototypes.exact.bitsets import MAX_BYTES, Bitsets, build_bitsets, fits_in_memory
from optclass.prototypes.exact.guide import Guide
from optclass.prototypes.heuristics import local_search as heuristics
from optclass.prototypes.search import MAX_STORED, ROUNDING, SelectionSearch

# Work is counted in bitset words, not in seconds, so that a run repeats exactly.
_SLICE = 40_000_000  # between two looks at the budget
_SMALL_TREE = 4_000_000  # up to which choosing an order of the classes does not pay
_CALL = 50_000  # for one call of the kernel from Python
_ROUND_WORK = 10  # for each pair that a round of the heuristic prices
_RUNGS, _LADDER_SHARE = 12, 1 / 9
_HOPELESS, _HOPELESS_LADDER_SHARE = 1e14, 4.0  # about a day's work


def all_quotas(sizes: Indices, k: int, preferred: Indices) -> Iterator[Indices]:
    """Every way to take from 1 to ``sizes[c]`` prototypes of each class c, k in all, beginning with ``preferred``."""
    classes, quotas = len(sizes), np.zeros(len(sizes), np.intp)
    after = (sizes.sum() - np.cumsum(sizes)).tolist()

    def options(c: int) -> list[int]:
        left = k - int(quotas[:c].sum())
        possible = range(max(1, left - after[c]), min(sizes[c], left - (classes - 1 - c)) + 1)
        return sorted(possible, key=lambda quota: -abs(quota - preferred[c]))

    path = [options(0)]
    while path:
        if not path[-1]:
            path.pop()
            continue
        quotas[len(path) - 1] = path[-1].pop()
        if len(path) == classes:
            yield quotas.copy()
        else:
            path.append(options(len(path)))


class _Lane:
    """A stack, on which one thread searches its stripe of one tree."""

    def __init__(self, search: SelectionSearch, bitsets: Bitsets) -> None:
        self._search, self._bitsets, self._share = search, bitsets, (0, 1)
        self.stack, self.busy = tree.new_stack(bitsets, search.problem.k), False
        self.nodes = 0
        self.found: list[Indices] = []

    def plant(self, quotas: Indices, order: Indices, stripe: int = 0, stripes: int = 1) -> None:
        """Begin a tree, or a stripe of it."""
        tree.plant(self._bitsets, self.stack, quotas, order, tree.NONE_FIXED)
        self._share, self.busy = (stripe, stripes), True

    def work(self, cutoff: float, max_nodes: int, max_work: int) -> tuple[float, int]:
        """Search on. Returns the cutoff, which falls with each selection found, and the work done."""
        stack, spent = self.stack, 0
        while self.busy and spent < max_work and self.nodes < max_nodes and cutoff > 0:
            ending = tree.advance(self._bitsets, stack, cutoff, max_nodes - self.nodes, max_work - spent, *self._share)
            self.busy = ending != tree.EXHAUSTED
            self.nodes += int(stack.counters[1])
            spent += int(stack.counters[2]) + _CALL
            if ending == tree.FOUND:
                self.found.append(self._bitsets.candidates[stack.chosen])
                cutoff = min(cutoff, self._search.cutoff(float(stack.value[0])))
        return cutoff, spent

    def report(self) -> None:
        """Hand the nodes and the selections found to the search."""
        self._search.budget.record(nodes=self.nodes)
        for selection in self.found:
            self._search.offer(selection)
        self.nodes, self.found = 0, []


class _Proof:
    """A search of all trees for selections that cost less than ``goal`` above the floor, or less than the best."""

    def __init__(self, search: SelectionSearch, bitsets: Bitsets, guide: Guide, goal: float = math.inf) -> None:
        self._search, self._guide, self._cutoff = search, guide, goal
        self._quotas = all_quotas(search.problem.class_sizes, search.problem.k, guide.quotas)
        self._lanes = [_Lane(search, bitsets) for _ in range(search.budget.threads)]
        self._waiting: list[tuple[Indices, Indices, int, int]] = []
        self._all_begun = self.complete = False
        self.expected = 0.0  # the estimated work of the latest large tree

    @property
    def _nodes_left(self) -> int:
        return int(min(self._search.budget.max_nodes - self._search.budget.nodes, 2**62))

    def _scout(self, lane: _Lane, quotas: Indices) -> int:
        """Finish a small tree at once. For a large one, choose an order and queue its stripes. Returns the work."""
        lane.plant(quotas, self._guide.first_guess(quotas))
        self._cutoff, spent = lane.work(self._cutoff, self._nodes_left, _SMALL_TREE)
        lane.report()
        if lane.busy:
            order, self.expected, probing = self._guide.best_order(quotas, lane.stack, self._cutoff)
            self._waiting = [(quotas, order, stripe, len(self._lanes)) for stripe in range(len(self._lanes))]
            lane.busy, spent = False, spent + probing
        return spent

    def work(self, run: Workers, size: int) -> int:
        """Do about ``size`` work on each thread, and return the sum. Once all is searched, record the bound."""
        search, spent = self._search, 0
        self._cutoff = min(self._cutoff, search.cutoff(search.value - search.problem.floor))
        for lane in self._lanes:
            while not (lane.busy or self._waiting or self._all_begun) and spent < size and self._cutoff > 0:
                if search.budget.stop:
                    return spent
                quotas = next(self._quotas, None)
                self._all_begun = quotas is None
                spent += 0 if quotas is None else self._scout(lane, quotas) + _CALL
            if self._waiting and not lane.busy:
                lane.plant(*self._waiting.pop())
        busy, cutoff, left = [lane for lane in self._lanes if lane.busy], self._cutoff, self._nodes_left
        results = run(lambda i: busy[i].work(cutoff, (left + i) // len(busy), size), range(len(busy)))
        for lane, (lowered, work) in zip(busy, results, strict=True):
            lane.report()
            self._cutoff, spent = min(self._cutoff, lowered), spent + work
        if self._cutoff <= 0 or (self._all_begun and not self._waiting and not any(lane.busy for lane in busy)):
            # Cutoffs only fall, so whatever was pruned costs at least the last one.
            search.prove(search.problem.floor + max(self._cutoff, 0.0), ROUNDING)
            self.complete = True
        return spent


def branch_and_bound(search: SelectionSearch) -> None:
    """The exact search alone. A problem whose bitsets would not fit is refused."""
    if not fits_in_memory(problem := search.problem):
        raise InvalidInputError(
            f"{len(problem.codes):,} rows with {len(problem.candidates):,} candidates are too many for the exact "
            f"search, which takes {MAX_STORED:,} pairs and {MAX_BYTES >> 20} MB of bitsets. Pass fewer candidates, "
            "or use method='heuristic'."
        )
    search.store(if_quick=False, for_proof=True)
    _prove(search, anneal=False)


def prove_if_possible(search: SelectionSearch) -> None:
    """The exact search with the heuristic's help; or the heuristic alone, if the matrix is too large or too slow."""
    provable = fits_in_memory(search.problem)
    if search.store(if_quick=True, for_proof=provable) and provable:
        search.method = "branch_bound"
        _prove(search, anneal=True)
    else:
        search.method = "heuristic"
        heuristics.local_search(search)


def _prove(search: SelectionSearch, *, anneal: bool) -> None:
    """Descend to a first selection, and prove or improve it.

    A depth-first search has no useful bound until it ends. So a tenth of the work goes to a *ladder* of easier proofs,
    each of which shows that nothing costs less than some share of the best value; a hopeless search gives it most.
    With ``anneal``, once the proof has outlasted a round of the heuristic, the rounds get a quarter of the work. They
    go first if the proof is expected to take much longer than all of them.
    """
    problem, budget = search.problem, search.budget
    heuristics.descent(search, counted=False)
    if budget.proved or search.matrix is None or (bitsets := build_bitsets(problem, search.matrix, budget)) is None:
        return
    guide = Guide(search, bitsets)
    proof, ladder, rung = _Proof(search, bitsets, guide), None, 1
    rounds, steps = heuristics.plan(search)
    round_work, annealed, proving, owed = steps * len(problem.codes) * _ROUND_WORK, 0, 0, 0.0
    with Workers(budget.threads) as run:
        while budget.stop is None and not budget.proved:
            work = proof.work(run, _SLICE)
            if proof.complete:
                return
            proving += work
            owed += work * (_HOPELESS_LADDER_SHARE if proof.expected > _HOPELESS else _LADDER_SHARE)
            while anneal and annealed < rounds and budget.stop is None:
                if proving < (3 * annealed + 1) * round_work and proof.expected < 100 * rounds * round_work:
                    break
                heuristics.improve(search, annealed, heuristics.MIX, bitsets, counted=False)
                annealed += 1
            while rung < _RUNGS and owed > _SMALL_TREE and budget.stop is None:
                ladder = ladder or _Proof(search, bitsets, guide, (search.value - problem.floor) * rung / _RUNGS)
                owed -= ladder.work(run, min(int(owed), _SLICE))
                if ladder.complete:
                    ladder, rung = None, rung + 1
