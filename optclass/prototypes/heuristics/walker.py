"""A selection that moves, fed with dissimilarities a block at a time and within the budget."""

from collections.abc import Iterator

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.prototypes.heuristics import moves
from optclass.prototypes.search import SLICE_NANOSECONDS, SelectionSearch

MAX_HELD = 2**25
"""The most dissimilarities to the chosen prototypes that are held. Beyond it, moves are priced on a sample of rows."""
_BLOCK = 2**20
_FOREVER = 2**62


class Walker:
    """Makes moves on one selection.

    Each priced candidate is a node of the budget; ``for_proof``, only each block of them, which leaves the nodes to the
    proof. So is each block of candidates that are put in place. Nothing moves without a node, so a stopped run repeats.
    """

    def __init__(self, search: SelectionSearch, random: np.random.Generator, *, for_proof: bool = False) -> None:
        self.search, self.random, self._counted = search, random, not for_proof
        problem, rows = search.problem, max(MAX_HELD // search.problem.k, 1)
        if len(problem.codes) > rows:
            problem = problem.only(np.sort(random.choice(len(problem.codes), rows, replace=False)))
        self.problem, self.state = problem, moves.new_selection(problem)
        self.steps = 0
        self._offered, self._offered_at = np.inf, 0

    @property
    def done(self) -> bool:
        """Whether to stop: the budget has ended, or nothing can be gained."""
        return self.search.budget.stop is not None or self.state.values[1] == 0

    def _blocks(self, candidates: Indices) -> Iterator[tuple[slice, Array, Indices]]:
        """Runs of ``candidates``, each with a matrix and the rows of it that hold their dissimilarities."""
        n, matrix, measure = len(self.problem.codes), self.search.matrix, self.problem.measure
        rankings = self.search.rankings if self.problem is self.search.problem else measure.rankings
        if matrix is not None:
            size = _BLOCK // n
        else:
            size = max(_BLOCK // n, 16) if measure.is_euclidean else int(SLICE_NANOSECONDS / (n * measure.effort))
        size = max(min(size, MAX_HELD // n), 1)
        for start in range(0, len(candidates), size):
            run = candidates[span := slice(start, start + size)]
            yield (span, rankings(run), np.arange(len(run))) if matrix is None else (span, matrix, run)

    def _allowed(self, steps: int) -> int:
        budget = self.search.budget
        return int(min(steps, budget.max_nodes - budget.nodes)) if self._counted else steps

    def _spend(self, steps: int) -> None:
        self.steps += steps
        self.search.budget.record(nodes=steps if self._counted else min(steps, 1))

    def put(self, slots: Indices, candidates: Indices) -> bool:
        """Put the candidates in these slots. Returns whether the budget allowed it."""
        for span, block, rows in self._blocks(candidates):
            if self.search.budget.stop:
                return False
            self.search.budget.record(nodes=1)
            for slot, candidate, row in zip(slots[span].tolist(), candidates[span].tolist(), rows, strict=True):
                moves.place(self.state, slot, candidate, block[row])
        return True

    def go_to(self, selection: Indices) -> bool:
        """Move to ``selection``, keeping the prototypes that are in it. Returns whether the budget allowed it."""
        state = self.state
        if state.size[0] == 0:
            return self.put(np.arange(len(selection)), selection)
        kept = set(selection.tolist())
        slots = np.array([slot for slot, held in enumerate(state.chosen.tolist()) if held not in kept], np.intp)
        # A selection on the way may lack a class, and must not pass for the best.
        best_value, state.values[1] = state.values[1], -1.0
        arrived = self.put(slots, selection[~state.taken[selection]])
        state.values[1] = best_value
        return arrived

    def forget(self) -> None:
        """Make the present selection the best one met."""
        self.state.best[:], self.state.values[1] = self.state.chosen, self.state.values[0]

    def best_addition(self, candidates: Indices) -> int | None:
        """The candidate whose addition costs least, or ``None`` if the budget ends first."""
        changes = np.empty(len(candidates))
        for span, block, rows in self._blocks(candidates):
            if self.done or self._allowed(len(rows)) < len(rows):
                self._spend(0 if self.done else self._allowed(len(rows)))
                return None
            moves.price_additions(self.state, block, rows, candidates[span], changes[span])
            self._spend(len(rows))
        return int(candidates[changes.argmin()])

    def walk(self, candidates: Indices, allowances: Array, idle: int = 0, patience: int = _FOREVER) -> int:
        """Offer each candidate its best swap, as :func:`moves.walk` does. Returns the final idle steps."""
        for span, block, rows in self._blocks(candidates):
            if self.done or idle >= patience:
                return patience
            run = candidates[span][: self._allowed(len(rows))]
            steps, idle = moves.walk(self.state, block, rows, run, allowances[span], idle, patience)
            self._spend(steps)
            if self.steps - self._offered_at > 32 * self.problem.k + _BLOCK // len(self.problem.codes):
                self.report()
        return idle

    def report(self) -> None:
        """Hand the best selection met to the search, which scores it afresh."""
        if self.state.values[1] < self._offered:
            self._offered, self._offered_at = self.state.values[1], self.steps
            self.search.offer(self.state.best)
