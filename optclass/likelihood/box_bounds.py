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
TUNE = np.array([3, 0.2, 0.2, 3, 0.01, 1, 1, 0.2, 0, 0, 0, 0, 0, 0.0])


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
        return per_class + (size + len(self._problem.region.A)) ** 3 + self._corner_rows * (20_000 + 50 * n)

    def _corners(self, boxes: Array) -> Array:
        problem = self._problem
        corners = np.empty((len(boxes), self._corner_rows, len(problem.codes)))
        for g, (term, part) in enumerate(zip(problem.terms, problem.slices, strict=True)):
            if isinstance(term, CustomTerm):
                start = self._classes[g, kernels.TABLE]
                known: dict[bytes, Array] = {}  # Boxes often differ in another class only.
                for box, out in zip(boxes[:, :2, part], corners, strict=True):
                    if (key := box.tobytes()) not in known:
                        known[key] = term.corners(box[0], box[1], problem.own[g] > 0)
                    out[start : start + len(known[key])] = known[key]
        return self._in_blocks(corners)

    def __call__(self, boxes: Array, cutoff: float, workers: Workers) -> Array:
        """For each box, a lower bound, an estimate of the value at its third row, and the axis to split (−1 for none).

        A box has three rows: its lower sides, its upper sides and a point. The sides are moved in past parts where the
        objective is at least ``cutoff``, and the point toward the box's best.
        """
        results = np.empty((len(boxes), 3))
        corners = self._corners(boxes) if self._corner_rows else np.empty((len(boxes), 0, 0, 0))
        threads = min(len(self._scratch), len(boxes))

        def run(thread: int) -> None:
            part = slice(len(boxes) * thread // threads, len(boxes) * (thread + 1) // threads)
            kernels.bound_boxes(
                *self._data, *self._scratch[thread], corners[part], boxes[part], results[part], cutoff, TUNE
            )

        workers(run, range(threads))
        return results
