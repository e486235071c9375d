"""Cheap steps towards the optimum of a logistic regression without constraints. They prove nothing."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from optclass.core.arrays import Array
from optclass.core.conditioning.shift import spread_rows
from optclass.core.search.budget import Budget
from optclass.likelihood.logistic.loss import Point, Regression

#: Multiplies a vector by an estimate of the inverse Hessian.
Inverse = Callable[[Array], Array]
# A sample with less curvature than this, for each unit of weight, has missed something rare.
_LEAST_CURVATURE = 1e-5
# A mean loss this low suggests a separation, which exact steps decide.
_SEPARATED = 1e-6


def _inverse(H: Array) -> Inverse:
    """The damped inverse of a matrix that may be singular, and has the errors of single precision."""
    diagonal = H.diagonal().copy()
    for damping in (1e-6, 1e-4, 1e-2, 1.0):
        H.flat[:: len(H) + 1] = diagonal * (1 + damping) + 1e-6 * damping * diagonal.max() + 1e-200
        factor, failed = dpotrf(H, lower=True)
        if not failed:
            break
    return lambda vector: dpotrs(factor, vector, lower=True)[0]


def _product_inverse(model: Regression, q: Array) -> Inverse:
    """The inverse of a stand-in for the Hessian: the Kronecker product of a matrix of classes and one of columns."""
    moving = q[model.blocks[0].classes]
    weighted = moving * (model.weights / model.total)
    by_class = np.diag(weighted.sum(axis=1)) - weighted @ moving.T
    rows = spread_rows(len(model.codes), 40 * len(model.blocks[0].columns))
    some, doubt = model.on(rows), 1 - np.square(q[:, rows]).sum(axis=0) + 1e-9
    across, along = _inverse(by_class), _inverse(some.gram(doubt * (model.total / (doubt @ some.weights))))
    return lambda vector: along(across(vector.reshape(len(moving), -1)).T).T.ravel()


def _direction(inverse: Inverse, history: list[tuple[Array, Array]], gradient: Array) -> Array:
    """The step of L-BFGS, from pairs of a move and the change of the gradient, scaled to a product of 1."""
    shares = []
    for move, change in reversed(history):
        shares.append(move @ gradient)
        gradient = gradient - shares[-1] * change
    step = inverse(gradient)
    for (move, change), share in zip(history, reversed(shares), strict=True):
        step += (share - change @ step) * move
    return -step


class QuasiNewton:
    """L-BFGS from an estimate of the Hessian, which is renewed when progress slows. ``at`` is the best point so far.

    Attributes
    ----------
    sample, rows
        The rows that give the Hessians: on a large table, only some.
    by_product
        Whether a Kronecker product still stands in for the Hessian, as it can with many classes that overlap.
    """

    def __init__(self, model: Regression, budget: Budget) -> None:
        self.model, self.sample, self.budget = model, model, budget
        self.rows: Array | slice = slice(None)
        self._ready: Array | None = None
        self.by_product = model.n_classes > 2 and len(model.blocks) == 1 and model.size >= 50 and not model.ridge
        self._first: QuasiNewton | None = None
        self.at = Point(np.zeros(model.size), math.inf, np.empty(0), np.empty(0))

    @property
    def guess(self) -> Array:
        """The best u so far; if the time ran out before a pass over all the rows, the sample's."""
        return self._first.guess if self._first and self.at.value == math.inf else self.at.u

    def start(self) -> Point:
        """Choose the first point."""
        self.at = self._from_sample() or self.model.evaluate(self.at.u)
        if self._first and self.budget.nodes < self.budget.max_nodes:  # To judge the sample can change the answer.
            self.budget.record(nodes=1)
        return self.at

    def _from_sample(self) -> Point | None:
        """On a large table, the optimum of a sample of the rows, which then also gives the Hessians."""
        model, n = self.model, len(self.model.codes)
        if n < 3 * (count := max(n // 16, 50 * model.size + 500)) or self.budget.stop:
            return None
        first = self._first = QuasiNewton(sample := model.on(rows := spread_rows(n, count)), self.budget)
        first.start()
        worst = math.log(model.n_classes) * model.total
        first.run(0.1 * model.size * sample.total / len(rows), whole=False)
        if self.budget.stop:
            return model.evaluate(first.at.u)
        # The sample may have missed a rare value or class, and then curves too little in some direction.
        H = sample.hessian(first.at.q, rough=True)
        if not (
            model.curves(H, _LEAST_CURVATURE * sample.total)
            and (there := model.evaluate(first.at.u)).value < 1.1 * worst
        ):
            return None
        self.sample, self.rows, self.by_product, self._ready = sample, rows, False, H
        return there

    def _estimate(self) -> Inverse:
        """A new estimate of the inverse Hessian at the best point."""
        if self.by_product:
            return _product_inverse(self.model, self.at.q)
        H = self.sample.hessian(self.at.q[:, self.rows], rough=True) if self._ready is None else self._ready
        self._ready = None
        return _inverse(H * (self.model.total / self.sample.total))

    def run(self, enough: float, whole: bool = True) -> None:
        """Take steps until one would gain less than ``enough``, or they go badly.

        Each is a node. Its value is recorded only if these rows are the ``whole`` table.
        """
        model, budget = self.model, self.budget
        life = 1 + min(model.size // 25, 2)  # The steps that a Hessian is worth.
        inverse, history, gains = self._estimate(), list[tuple[Array, Array]](), list[float]()
        while len(gains) < 40 + model.size // 10 and not budget.stop:
            gradient = self.at.gradient
            gain = -float(gradient @ (step := _direction(inverse, history, gradient)))
            renew = len(history) >= life and gain > max(0.1 * gains[-1], enough)
            if self.by_product:
                if len(gains) >= 5 and gain > enough:  # At this rate, would a few true Hessians cost less?
                    self.by_product = math.log(gain / enough) < math.log(gains[-3] / gain) / 3 * model.size / 8
                renew = len(gains) == 2 or not self.by_product
            if renew:
                inverse, history = self._estimate(), []
                gain = -float(gradient @ (step := -inverse(gradient)))
            if not gain > enough or self.at.value <= _SEPARATED * model.total:
                return
            before = self.at
            self.at, length = model.advance(before, step)
            gains.append(gain)
            budget.record(self.at.value if whole else math.inf, nodes=1)
            move, change = self.at.u - before.u, self.at.gradient - gradient
            if length < 0.1 or not (product := move @ change) > 0:
                return
            history.append((move / math.sqrt(product), change / math.sqrt(product)))
