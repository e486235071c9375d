"""The subproblems of the exact search, as lines of floats. Checkpoints store them, so the layout must not change.

Candidates are numbered as in ``Bitsets.candidates``: by class, and within a class by row. With C classes, k prototypes
and m candidates, a line has these parts, in which -1 fills every unused place:

``left`` (C)
    How many prototypes of each class are still to be chosen.
``branch`` (1)
    The class that is being filled. If it is -1, the line stands for whole trees: it has only ``left``, the quotas, of
    which the last ones may still be undecided (-1).
``order`` (C)
    The classes to fill first.
``least`` (C)
    For each class, a weight that it must miss.
``chosen`` (k)
    The prototypes so far.
``alive`` (m)
    The candidates that may still be chosen, from where their class begins. Those of ``branch`` are in branching order.
``bounds`` (m)
    At the place of each candidate of ``branch``, a bound, above the floor, on the selections that hold it and no later
    one of that class. It is infinite if those selections are no part of this subproblem.

A line thus lists all that it refers to, and its meaning does not depend on how a machine rounds.
"""

from typing import NamedTuple

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.prototypes.exact import kernels as tree
from optclass.prototypes.exact.bitsets import Bitsets
from optclass.prototypes.problem import Problem

# The open branches nearest the root are most of a stack's work, so they are cut into so many subproblems.
_PIECES = 32


class Parts(NamedTuple):
    """Views of the parts of a line."""

    left: Array
    branch: Array
    order: Array
    least: Array
    chosen: Array
    alive: Array
    bounds: Array


class Subproblems:
    """Makes, divides and reads the lines of one problem."""

    def __init__(self, problem: Problem) -> None:
        self._sizes, self._k = problem.class_sizes, problem.k
        classes, m = len(self._sizes), len(problem.candidates)
        ends = np.cumsum([classes, 1, classes, classes, problem.k, m, m]).tolist()
        self._spans, self.width = list(map(slice, [0, *ends], ends)), ends[-1]

    def _parts(self, line: Array) -> Parts:
        return Parts(*(line[span] for span in self._spans))

    def whole(self) -> Array:
        """The line of the whole problem."""
        return np.full(self.width, -1.0)

    def quotas(self, line: Array) -> Indices | None:
        """The quotas of a line of whole trees, or ``None`` for a part of a tree."""
        return line[: len(self._sizes)].astype(np.intp) if line[len(self._sizes)] < 0 else None

    def bound(self, line: Array) -> float:
        """What every selection of a line costs at least, above the floor."""
        bounds = line[self._spans[-1]]
        return float(bounds.min(where=bounds >= 0, initial=np.inf)) if self.quotas(line) is None else 0.0

    def divide(self, quotas: Indices, preferred: Indices) -> list[Array]:
        """A line for each value that the first undecided quota can take. The nearest to ``preferred`` comes last."""
        c, sizes = int(quotas.argmin()), self._sizes
        left, later = self._k - int(quotas[:c].sum()), sizes[c + 1 :]
        possible = range(max(1, left - int(later.sum())), min(sizes[c], left - len(later)) + 1)
        lines = []
        for quota in sorted(possible, key=lambda quota: -abs(quota - preferred[c])):
            lines.append(line := self.whole())
            line[:c], line[c] = quotas[:c], quota
        return lines

    def on_stack(self, bitsets: Bitsets, stack: tree.Stack, cutoff: float) -> list[Array]:
        """The lines of all that a paused stack has yet to search below ``cutoff``. What it would do next comes last."""
        lines: list[Array] = []
        for depth in range(stack.counters[0] + 1):
            c = stack.branch[depth]
            first, size = bitsets.starts[c], stack.alive[depth, c]
            ahead = np.arange(stack.cursor[depth], size)
            if not len(ahead := ahead[stack.line_bounds[depth, ahead] < cutoff]):
                continue
            parts = self._parts(line := self.whole())
            parts.left[:], parts.branch[:], parts.order[:] = stack.left[depth], c, stack.order
            parts.least[:], parts.chosen[:depth] = stack.least[depth], stack.chosen[:depth]
            for other in np.flatnonzero(stack.left[depth]):
                span = slice(bitsets.starts[other], bitsets.starts[other] + stack.alive[depth, other])
                parts.alive[span] = stack.line[depth, :size] if other == c else stack.ids[depth, span]
            for piece in reversed(np.array_split(ahead, 1 if lines else min(_PIECES, len(ahead)))):
                parts.bounds[first : first + size] = np.inf
                parts.bounds[first + piece] = stack.line_bounds[depth, piece]
                lines.append(line.copy())
        return lines

    def put_on_stack(self, bitsets: Bitsets, stack: tree.Stack, line: Array) -> None:
        """Make a stack search the part of a tree that ``line`` stands for, and nothing else."""
        parts = self._parts(line)
        left, order, chosen, alive = (p.astype(np.intp) for p in (parts.left, parts.order, parts.chosen, parts.alive))
        c, depth = int(parts.branch[0]), self._k - int(left.sum())
        tree.plant(bitsets, stack, left, order, chosen[:depth])
        for planted in (stack.wrong, stack.helpers, stack.left, stack.captures):
            planted[depth] = planted[0]
        stack.chosen[:], stack.least[depth], stack.ids[depth], stack.places[depth] = chosen, parts.least, alive, alive
        stack.alive[depth] = np.add.reduceat(alive >= 0, bitsets.starts[:-1], dtype=np.intp)
        size = stack.alive[depth, c]
        span = slice(bitsets.starts[c], bitsets.starts[c] + size)
        stack.line[depth, :size], stack.line_bounds[depth, :size] = alive[span], parts.bounds[span]
        stack.line_captures[depth, :, :size] = stack.captures[depth][:, alive[span]]
        stack.branch[: depth + 1], stack.cursor[: depth + 1], stack.counters[0] = c, 0, depth
        stack.alive[:depth] = 0  # The levels above have no branches left.
