"""Lower bounds on boxes: the arrays that the kernels work on, and the calls to a user's own family."""

import math

import numpy as np

from optclass.core.arrays import Array
from optclass.core.search.budget import stop_point
from optclass.core.search.threads import Workers
from optclass.likelihood.exact import kernels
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
_BLOCK_ROWS = 256
_CACHE_BYTES = 1 << 27
_NO_CORNERS = np.empty((1, 0, 0, 0))


class BoxBounds:
    """Bounds the objective of a problem on batches of boxes."""

    def __init__(self, problem: Problem, threads: int = 1) -> None:
        self._problem = problem
        n, size = len(problem.codes), problem.size
        self._blocks = math.ceil(n / _BLOCK_ROWS)
        self._length = 16 * math.ceil(n / self._blocks / 16)
        unusual = problem.weights != problem.weights.min()
        self._order = np.argsort(unusual, kind="stable")
        classes, shapes = np.zeros((len(problem.terms), 7), np.int64), np.zeros((len(problem.terms), 3))
        points, rest = np.zeros((size, n)), np.zeros((len(problem.terms), n))
        owner: list[int] = []
        column: list[int] = []
        self._corner_rows = 0
        for g, (term, part) in enumerate(zip(problem.terms, problem.slices, strict=True)):
            if not term.size:  # Its log f is a constant, which is a linear function.
                kind, axes, rest[g] = kernels.LOGISTIC, 0, term.log_density(np.empty((1, 0)))[0][0]
            elif isinstance(term, CustomTerm):
                kind, axes = kernels.TABULATED, term.size
            else:
                kind, axes = _KINDS[type(term.family)], term.points.shape[1]
                points[part.start : part.start + axes] = term.points.T
                rest[g], shapes[g, 2] = term.rest, term.prior or 0.0
                if isinstance(term.family, StudentT):
                    shapes[g, :2] = term.family.df, (term.family.df + term.n_columns) / 2
                elif isinstance(term.family, NoisyLogistic):
                    shapes[g, :2] = math.exp(-term.family.limit), term.has_steps
            start = len(owner)
            column += range(start, start + term.size)
            owner += [g] * (term.size + (kind <= kernels.STUDENT and axes > 0))
            classes[g] = kind, part.start, axes, term.size, start, len(owner), self._corner_rows
            self._corner_rows += (1 << term.size) + 1 if kind == kernels.TABULATED else 0
        region = problem.region
        # The corners used last. One class's box turns up with many boxes of the others.
        self._known: dict[tuple[int, bytes], Array] = {}
        self._data = kernels.Data(
            *(classes, shapes, np.array(owner, np.int64), np.array(column, np.int64)),
            *(self._in_blocks(points), self._in_blocks(rest), self._in_blocks(problem.own)),
            self._in_blocks(problem.weights[None])[:, 0].copy(),
            # A product of so many sums of probabilities, each at most the number of classes, cannot overflow.
            16 * int(min((n - unusual.sum()) // self._blocks, 700 / math.log(len(classes))) // 16),
            *(np.ascontiguousarray(region.A), np.array([region.low, region.high])),
        )
        self._scratch = [self._new_scratch(len(owner)) for _ in range(threads)]

    def _in_blocks(self, values: Array) -> Array:
        """From (..., k, rows) to (..., blocks, k, length), with rows dealt out in turn and padded by zeros."""
        stop_point()
        padded = np.zeros((*values.shape[:-1], self._blocks * self._length))
        padded[..., : values.shape[-1]] = values[..., self._order]
        return np.moveaxis(padded.reshape(*values.shape[:-1], self._length, self._blocks), -1, -3).copy()

    def _new_scratch(self, columns: int) -> kernels.Scratch:
        problem, blocks, length = self._problem, self._blocks, self._length
        widest = max(term.size for term in problem.terms)
        variables = max(columns + len(problem.region.A), 8)
        return kernels.Scratch(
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
        """The estimates of a user's family at the corners of class g's box."""
        stop_point()  # A user's family may be slow.
        term = self._problem.terms[g]
        assert isinstance(term, CustomTerm)
        lower, upper = np.frombuffer(sides).reshape(2, -1)
        return self._in_blocks(term.corners(lower, upper, self._problem.own[g] > 0))

    def _corners(self, boxes: Array) -> Array:
        corners = np.empty((len(boxes), self._blocks, self._corner_rows, self._length))
        for g in np.flatnonzero(self._data.classes[:, kernels.KIND] == kernels.TABULATED).tolist():
            start = self._data.classes[g, kernels.TABLE]
            for box, out in zip(boxes[:, :2, self._problem.slices[g]], corners, strict=True):
                key = g, box.tobytes()
                table = self._known.pop(key) if key in self._known else self._tabulate(*key)
                self._known[key] = out[:, start : start + table.shape[1]] = table
                if len(self._known) * out.nbytes > _CACHE_BYTES:
                    del self._known[next(iter(self._known))]
        return corners

    def probe(self, t: Array) -> tuple[float, Array]:
        """Nearly the objective at t, and its gradient: far sooner than NumPy has them, for built-in families."""
        reach = 1e-7 + 1e-12 * np.abs(t)
        box, result = np.array([[t - reach, t + reach, t]]), np.empty((1, 3))
        kernels.bound_boxes(self._data, self._scratch[0], _NO_CORNERS, box, result, math.nan)
        return result[0, 0], box[0, 2]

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
            kernels.bound_boxes(self._data, self._scratch[thread], corners[part], boxes[part], results[part], cutoff)

        workers(run, range(threads))
        return results
