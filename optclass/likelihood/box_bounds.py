"""Lower bounds on boxes: the arrays that the kernels work on, and the calls to a user's own family."""

import math
from typing import Any

import numpy as np

from optclass.core.threads import Workers
from optclass.core.validation import Array
from optclass.likelihood import box_kernels as kernels
from optclass.likelihood.families import Gaussian, Laplace, Logistic, NoisyLogistic, StudentT
from optclass.likelihood.problem import Problem
from optclass.likelihood.terms import CustomTerm

_KINDS: dict[type, int] = {
    Gaussian: kernels.GAUSSIAN,
    Laplace: kernels.LAPLACE,
    StudentT: kernels.STUDENT,
    Logistic: kernels.LOGISTIC,
    NoisyLogistic: kernels.NOISY,
}
_BLOCK_ROWS = 384
_CACHE_BYTES = 1 << 27


class BoxBounds:
    """Bounds the objective of a problem on batches of boxes."""

    def __init__(self, problem: Problem, threads: int = 1) -> None:
        self._problem = problem
        n, size = len(problem.codes), problem.size
        self._blocks = math.ceil(n / _BLOCK_ROWS)
        self._length = 16 * math.ceil(n / self._blocks / 16)
        classes, shapes = np.zeros((len(problem.terms), 6), np.int64), np.zeros((len(problem.terms), 3))
        points, rest = np.zeros((size, n)), np.zeros((len(problem.terms), n))
        owner: list[int] = []
        column: list[int] = []
        self._corner_rows = 0
        for g, (term, part) in enumerate(zip(problem.terms, problem.slices, strict=True)):
            if isinstance(term, CustomTerm):
                kind, axes = kernels.TABULATED, term.size
            else:
                kind, axes = _KINDS[type(term.family)], term.points.shape[1]
                points[part.start : part.start + axes], rest[g], shapes[g, 2] = (
                    term.points.T,
                    term.rest,
                    term.prior or 0,
                )
                if isinstance(term.family, StudentT):
                    shapes[g, :2] = term.family.df, (term.family.df + term.n_columns) / 2
                elif isinstance(term.family, NoisyLogistic):
                    shapes[g, 0] = math.exp(-term.family.limit)
            classes[g] = kind, part.start, axes, term.size, len(owner), self._corner_rows
            self._corner_rows += (1 << term.size) + 1 if kind == kernels.TABULATED else 0
            column += range(len(owner), len(owner) + term.size)
            owner += [g] * (term.size + (kind <= kernels.STUDENT and axes > 0))
        region = problem.region
        self._classes = classes
        # The corners used last. One class's box turns up with many boxes of the others.
        self._known: dict[tuple[int, bytes], Array] = {}
        self._data = (
            *(classes, shapes, np.array(owner, np.int64), np.array(column, np.int64)),
            *(self._in_blocks(rows) for rows in (points, rest, problem.own)),
            self._in_blocks(problem.weights[None])[:, 0].copy(),
            *(np.ascontiguousarray(region.A), np.array([region.low, region.high])),
        )
        self._scratch = [self._new_scratch(len(owner)) for _ in range(threads)]

    def _in_blocks(self, values: Array) -> Array:
        """From (..., k, rows) to (..., blocks, k, length), with rows dealt out in turn and padded by zeros."""
        padded = np.zeros((*values.shape[:-1], self._blocks * self._length))
        padded[..., : values.shape[-1]] = values
        return np.moveaxis(padded.reshape(*values.shape[:-1], self._length, self._blocks), -1, -3).copy()

    def _new_scratch(self, columns: int) -> tuple[Any, ...]:
        problem, blocks, length = self._problem, self._blocks, self._length
        widest = max(term.size for term in problem.terms)
        variables = max(columns + len(problem.region.A), 8)
        return (
            np.zeros((blocks, len(problem.terms), kernels.PLANES, length)),
            np.zeros((blocks, problem.size, length)),
            np.zeros((blocks, columns, length)),
            np.zeros((4, variables, variables)),
            np.zeros((kernels.VECTORS, variables)),
            np.zeros((2, max(widest, 2), widest, widest)),
            np.zeros((len(problem.terms), 1 << widest)),
            np.zeros(variables, np.int64),
        )

    @property
    def cost(self) -> float:
        """A rough measure of the work for one box, in nanoseconds. It depends on the problem alone."""
        n, size = len(self._problem.codes), self._problem.size
        per_class = sum(
            (n + 60) * (8 + term.size**3 / 20) + 4 * term.size * 2**term.size for term in self._problem.terms
        )
        return per_class + (size + len(self._problem.region.A)) ** 3 + self._corner_rows * (4000 + 10 * n)

    def _tabulate(self, g: int, sides: bytes) -> Array:
        term = self._problem.terms[g]
        assert isinstance(term, CustomTerm)
        lower, upper = np.frombuffer(sides).reshape(2, -1)
        return self._in_blocks(term.corners(lower, upper, self._problem.own[g] > 0))

    def _corners(self, boxes: Array) -> Array:
        corners = np.empty((len(boxes), self._blocks, self._corner_rows, self._length))
        for g in np.flatnonzero(self._classes[:, kernels.KIND] == kernels.TABULATED).tolist():
            start = self._classes[g, kernels.TABLE]
            for box, out in zip(boxes[:, :2, self._problem.slices[g]], corners, strict=True):
                key = g, box.tobytes()
                table = self._known.pop(key) if key in self._known else self._tabulate(*key)
                self._known[key] = out[:, start : start + table.shape[1]] = table
                if len(self._known) * out.nbytes > _CACHE_BYTES:
                    del self._known[next(iter(self._known))]
        return corners

    def __call__(self, boxes: Array, cutoff: float, workers: Workers) -> Array:
        """For each box, a lower bound, an estimate of the value at its third row, and the axis to split (−1 for none).

        A box has three rows: its lower sides, its upper sides and a point. The sides are moved in past parts where the
        objective is at least ``cutoff``, and the point toward the box's best.
        """
        results = np.empty((len(boxes), 3))
        corners = self._corners(boxes)
        threads = min(len(self._scratch), len(boxes))

        def run(thread: int) -> None:
            part = slice(len(boxes) * thread // threads, len(boxes) * (thread + 1) // threads)
            kernels.bound_boxes(*self._data, *self._scratch[thread], corners[part], boxes[part], results[part], cutoff)

        workers(run, range(threads))
        return results
