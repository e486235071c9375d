"""The exact search: one tree for each way to share the prototypes among the classes."""

import math
from collections.abc import Iterator

import numpy as np

from optclass.core.errors import InvalidInputError
from optclass.core.threads import Workers
from optclass.core.validation import Array, Indices
from optclass.prototypes import heuristics, tree
from optclass.prototypes.bitsets import MAX_BYTES, Bitsets, build_bitsets, needed_bytes
from optclass.prototypes.problem import Problem
from optclass.prototypes.search import MAX_STORED, Search

# Selections whose costs differ by less than this share cannot be told apart in floating point.
_ROUNDING = 1e-13
# Work is counted in bitset words, not in seconds, so that a run repeats exactly.
_SLICE = 40_000_000
_PLANTING = 50_000
_WORK_OF_A_PAIR = 6
_LADDER_TURN, _RUNGS = 8, 12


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


class _Guide:
    """The order of the search, as the first selection suggests it."""

    def __init__(self, search: Search) -> None:
        problem, classes = search.problem, len(search.problem.costs)
        self._problem = problem
        self._preferred = np.bincount(problem.candidate_codes[search.best], minlength=classes)
        predicted = problem.predictions(search.best, search.matrix)
        paid = problem.weights * problem.excess[problem.codes, predicted]
        confusion = np.bincount(problem.codes * classes + predicted, paid, classes**2).reshape(classes, classes)
        self._confusion: Array = confusion + confusion.T

    def _order(self, quotas: Indices) -> Indices:
        """The two classes to fill first: much confused, so that errors become permanent early."""
        sizes = self._problem.class_sizes
        ways = np.array([math.log(math.comb(size, quota)) for size, quota in zip(sizes, quotas, strict=True)])
        merit = self._confusion / (1 + ways + ways[:, None]) ** POWER - 1e-9 * (ways + ways[:, None])
        np.fill_diagonal(merit, -np.inf)
        order = np.full(len(sizes), -1)
        order[:2] = sorted(divmod(int(merit.argmax()), len(sizes)), key=ways.__getitem__)
        return order

    def trees(self) -> Iterator[tuple[Indices, Indices]]:
        """The quotas and the order of classes of each tree."""
        for quotas in all_quotas(self._problem.class_sizes, self._problem.k, self._preferred):
            yield quotas, self._order(quotas)
POWER = 1


class _Stripe:
    """One thread's share of every tree."""

    def __init__(self, bitsets: Bitsets, guide: _Guide, k: int, number: int, stripes: int) -> None:
        self._bitsets, self._trees, self._share = bitsets, guide.trees(), (number, stripes)
        self._stack, self._planted = tree.new_stack(bitsets, k), False
        self.finished = False
        self.nodes = 0
        self.found: list[Indices] = []

    def work(self, cutoff: float, margin: "_Margin", max_nodes: int) -> float:
        """Search for one slice. Returns the cutoff, which falls with each selection found."""
        stack, spent = self._stack, 0
        self.nodes, self.found = 0, []
        while spent < _SLICE and not self.finished and cutoff > 0:
            if not self._planted:
                if (following := next(self._trees, None)) is None:
                    self.finished = True
                    break
                tree.plant(stack, self._bitsets, *following)
            ending = tree.advance(self._bitsets, stack, cutoff, max_nodes - self.nodes, _SLICE - spent, *self._share)
            self._planted = ending != tree.EXHAUSTED
            self.nodes += int(stack.counters[1])
            spent += int(stack.counters[2]) + _PLANTING
            if ending == tree.FOUND:
                self.found.append(self._bitsets.candidates[stack.chosen])
                cutoff = min(cutoff, margin.below(float(stack.value[0])))
            elif ending == tree.PAUSED:
                break
        return cutoff


class _Margin:
    """How much better than a known selection another must be to matter."""

    def __init__(self, search: Search) -> None:
        self._problem, self._budget = search.problem, search.budget

    def below(self, excess: float) -> float:
        """The cutoff that goes with a selection which costs ``excess`` more than the floor."""
        value = self._problem.floor + excess
        return excess - max(self._problem.grain / 2, _ROUNDING * value / 2, 0.999 * self._budget.tolerance(value))


class _Proof:
    """A search of all trees for selections that cost less than ``goal`` above the floor, or less than the best."""

    def __init__(self, search: Search, bitsets: Bitsets, guide: _Guide, goal: float = math.inf) -> None:
        self._search, self._cutoff, threads = search, goal, search.budget.threads
        self._stripes = [_Stripe(bitsets, guide, search.problem.k, number, threads) for number in range(threads)]

    def work(self, run: Workers) -> bool:
        """Search for one slice on each thread. Once all is searched, record the bound and return true."""
        search, budget, margin = self._search, self._search.budget, _Margin(self._search)
        cutoff = min(self._cutoff, margin.below(search.value - search.problem.floor))
        busy = [stripe for stripe in self._stripes if not stripe.finished]
        left = int(min(budget.max_nodes - budget.nodes, 2**62))
        shares = [(stripe, (left + i) // len(busy)) for i, stripe in enumerate(busy)]
        self._cutoff = min(run(lambda share: share[0].work(cutoff, margin, share[1]), shares))
        for stripe in busy:
            budget.record(nodes=stripe.nodes)
            for selection in stripe.found:
                search.offer(selection)
        # Cutoffs only fall, so whatever was pruned costs at least the last one.
        if complete := self._cutoff <= 0 or all(stripe.finished for stripe in busy):
            search.prove(search.problem.floor + max(self._cutoff, 0.0), _ROUNDING)
        return complete


def fits_in_memory(problem: Problem) -> bool:
    """Whether the exact search takes this problem."""
    return len(problem.codes) * len(problem.candidates) <= MAX_STORED and needed_bytes(problem) <= MAX_BYTES


def check_size(problem: Problem) -> None:
    """Refuse a problem whose bitsets would not fit."""
    if not fits_in_memory(problem):
        raise InvalidInputError(
            f"{len(problem.codes):,} rows with {len(problem.candidates):,} candidates are too many for the exact "
            f"search, which takes {MAX_STORED:,} pairs and {MAX_BYTES >> 20} MB of bitsets. Pass fewer candidates, "
            "or use method='heuristic'."
        )


def branch_and_bound(search: Search, *, anneal: bool) -> None:
    """Prove or improve the best selection.

    A depth-first search has no useful bound until it ends. So a long one gives every eighth slice to a *ladder* of
    easier proofs, each of which shows that nothing costs less than some share of the best value. With ``anneal``, a
    round of the heuristic runs whenever the proof has had more work than the rounds would then have had.
    """
    problem, budget = search.problem, search.budget
    if budget.proved or search.matrix is None or (bitsets := build_bitsets(problem, search.matrix, budget)) is None:
        return
    guide = _Guide(search)
    proof, ladder, rung = _Proof(search, bitsets, guide), None, 1
    rounds, steps = heuristics.plan(search)
    round_work, annealed, slices = steps * len(problem.codes) * _WORK_OF_A_PAIR, 0, 0
    with Workers(budget.threads) as run:
        while budget.stop is None and not budget.proved and not proof.work(run):
            slices += 1
            if anneal and annealed < rounds and slices * _SLICE > (2 * annealed + 0.5) * round_work:
                heuristics.improve(search, annealed, steps, counted=False)
                annealed += 1
            if slices % (_LADDER_TURN - 1) == 0 and rung < _RUNGS and budget.stop is None:
                ladder = ladder or _Proof(search, bitsets, guide, (search.value - problem.floor) * rung / _RUNGS)
                if ladder.work(run):
                    ladder, rung = None, rung + 1
