"""The best selection so far, which every method works on, and the matrix of dissimilarities if it is stored."""

import math

import numpy as np

from optclass.core.arrays import Array, Indices, row_slices
from optclass.core.search.budget import Budget
from optclass.core.search.state import Search
from optclass.prototypes.problem import Problem

MAX_STORED = 2**24
"""The most dissimilarities that are kept as one matrix."""
ROUNDING = 1e-13
"""Selections whose costs differ by less than this share cannot be told apart in floating point."""
SLICE_NANOSECONDS = 2e7
"""The work between two looks at the clock."""
# A bound that passes a multiple of the grain by less than the first share of a grain is noise; by the second, never.
_LEAST_NOISE, _MOST_NOISE = 1e-4, 0.25
# Pruning uses a little less than the allowed gap, so that rounding cannot leave the final gap just too wide.
_GAP_USED = 0.999
_UNSURE_TIES = (
    "Some dissimilarities are too close for floats to tell whether they are ties, so nothing is proved. Look for codes "
    "such as 1e9, IDs and nearly dependent columns, or use the metric 'standardized' or 'gower'."
)


class SelectionSearch(Search[Problem, Indices]):
    """A search for prototypes. Methods :meth:`offer` selections and :meth:`prove` bounds."""

    def __init__(self, problem: Problem, budget: Budget, seed: int = 0, solver: str | None = None) -> None:
        super().__init__(problem, budget, seed, solver)
        self.matrix: Array | None = None
        self._settled = False
        budget.record(bound=problem.floor)

    def offer(self, selection: Indices) -> None:
        """Score a selection, and keep it if it is the best so far."""
        self.keep(np.sort(selection), self.problem.objective(selection, self.matrix if self._settled else None))

    def objective(self) -> float:
        """The cost of the best selection as ``predict`` decides it, which a matrix with doubtful ties may not."""
        return self.problem.objective(self.best) if self._settled and self.problem.measure.margin else self.value

    def _grain(self, value: float) -> float:
        """The problem's grain, or 0 if the rounding errors of ``value`` could hide it."""
        return self.problem.grain if self.problem.grain > 4 * ROUNDING * value else 0.0

    def cutoff(self, excess: float) -> float:
        """What a selection must cost less than, above the floor, to matter beside one that costs ``excess``."""
        value = self.problem.floor + excess
        return excess - max(self._grain(value) / 2, ROUNDING * value / 2, _GAP_USED * self.budget.tolerance(value))

    def prove(self, bound: float, error: float) -> None:
        """Record that nothing costs less than ``bound``, which is known to within ``error`` times the best excess."""
        floor, grain, rounding = self.problem.floor, self._grain(self.value), ROUNDING * self.value
        slack = max(error * (self.value - floor), rounding)
        if math.isfinite(bound) and grain:
            # A bound just above a multiple of the grain is noise, and a gap of a whole grain never is.
            noise = min(max(slack / grain, _LEAST_NOISE), _MOST_NOISE)
            bound, slack = floor + grain * math.ceil((bound - floor) / grain - noise), rounding
        # A bound far above a known selection is a fault, and is left for the certificate to refuse.
        self.budget.record(bound=self.value if abs(bound - self.value) <= slack else bound)

    def store(self, *, if_quick: bool, for_proof: bool = False) -> bool:
        """Compute the whole matrix, unless it is too large or the budget ends. Returns whether it is stored.

        With ``if_quick``, give up as soon as it is seen to need more than half of the time left. ``for_proof``
        settles every tie as ``predict`` does, which heuristics can do without.
        """
        problem, budget = self.problem, self.budget
        m, n = len(problem.candidates), len(problem.codes)
        if m * n > MAX_STORED:
            return False
        step = max(1, int(SLICE_NANOSECONDS / (n * problem.measure.effort)))
        columns = problem.measure.columns if for_proof else problem.measure.rough_columns
        matrix, began = np.empty((m, n)), budget.elapsed
        for start in range(0, m, step):
            spent = budget.elapsed - began
            slow = if_quick and start and spent > 0.1 and spent * (m / start - 1) > budget.remaining / 2
            if slow or (step < m and budget.out_of_time):
                return False
            matrix[start : start + step] = columns(np.arange(start, min(start + step, m)))
        for rows in row_slices(n, m, least=16) if for_proof else ():
            if rows.start and budget.out_of_time:
                return False
            if not problem.measure.only(rows).settle(matrix[:, rows], np.arange(m)):
                self.doubt = _UNSURE_TIES
        if for_proof and problem.measure.ties_may_hide_a_column(matrix, problem.candidate_codes):
            self.doubt = _UNSURE_TIES
        self.matrix, self._settled = matrix, for_proof or problem.measure.margin is None
        return True
