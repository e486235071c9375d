"""The overestimate on a box for any gauges, from their values at its corners.

With several ratios the objective is ``F = sum(A_k / g_k)``, where ``A_k`` is the violation of group ``k``. For any
positive ``a_k``, let ``f`` be the one-ratio numerator with group ``k``'s weights multiplied by ``a_k``. At the offset
that is best for ``F``, with ``t_k`` the share of group ``k`` in it,

    f <= sum(a_k * A_k) = F * sum(t_k * a_k * g_k).

So ``F >= f / D`` for any convex ``D`` above the last sum. Taking ``a_k = 1 / g_k`` at the middle of the box, and
bounding the shares from below, makes the loss of second order in the box's size. For ``minimax`` the same holds with
``t_k`` the share of group ``k`` in the inverse weights of the two rows that set the value.
"""

import itertools

import numpy as np

from optclass.core.arrays import Array
from optclass.hyperplane.objectives import balance_point
from optclass.hyperplane.problem import Problem

MOST_DIMENSIONS = 12


class Corners:
    """Gives each box its weights and its overestimate."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        d = problem.dimension
        self._pattern = np.array(list(itertools.product([-1.0, 1.0], repeat=d - 1)))
        self._corners = [np.insert(self._pattern, face, 0.0, axis=1) for face in range(d)]
        self._sizes = np.abs(problem.points)
        self._lengths = problem.scales(np.vstack([np.eye(d), -np.eye(d)])).reshape(2, d, -1).mean(axis=(0, 2))

    def __call__(self, low: Array, high: Array, face: int) -> tuple[Array, Array, Array]:
        """The rows' weights, slopes with ``F(v) >= f(v) / (slopes @ v)`` on the box, and the worth of each side."""
        problem, pattern = self._problem, self._corners[face]
        middle, half = (low + high) / 2, (high - low) / 2
        scales = problem.scales(np.vstack([middle + pattern * half, middle]))
        weights, worth = problem.weights, self._lengths
        values = scales[:-1, 0]
        if len(problem.duals) > 1:
            factors = scales[-1, 0] / scales[-1]
            weights = weights * factors[problem.groups]
            if not problem.objective.adds_up:
                shares = self._pair_shares(weights)
            else:
                shares = self._cost_shares(middle, half, scales[-1], scales[:-1].max(axis=0))
            levelled = scales[:-1] * factors
            values = levelled @ shares + (1 - shares.sum()) * levelled.max(axis=1)
            worth = worth + scales[-1].mean() / np.linalg.norm(middle)  # The shares vary along every side.
        # An affine function that is above a convex one at every corner is above it on the whole box.
        rises = values @ pattern / len(values) * (half > 1e-9 * np.abs(middle).max())
        slopes = np.divide(rises, half, out=np.zeros(len(half)), where=half > 0)
        slopes[face] = ((values - pattern @ rises).max() - slopes @ middle) / middle[face]
        return weights, slopes, worth

    def _cost_shares(self, middle: Array, half: Array, at_middle: Array, largest: Array) -> Array:
        """Lower bounds on each group's share of ``sum``, for every normal in the box at its best offset."""
        problem = self._problem
        least = 2 * at_middle - largest  # By convexity, from the mirror image of a point about the middle.
        if (least <= 0).any():
            return np.zeros(len(least))
        scores, slack = problem.points @ middle, self._sizes @ half
        light, heavy = (problem.weights / scale[problem.groups] for scale in (largest, least))
        positive = problem.signs > 0
        first = balance_point(scores - slack, light * ~positive, heavy * positive)[0]
        last = balance_point(scores + slack, heavy * ~positive, light * positive)[1]
        violations, slack = problem.signs * ((first + last) / 2 - scores), slack + (last - first) / 2
        lowest = np.bincount(problem.groups, light * np.maximum(violations - slack, 0), len(least))
        highest = np.bincount(problem.groups, heavy * np.maximum(violations + slack, 0), len(least))
        return lowest / (lowest + (highest.sum() - highest) + 1e-300)

    def _pair_shares(self, weights: Array) -> Array:
        """Lower bounds on each group's share of the inverse weights of a positive and a negative row."""
        problem = self._problem
        shares = np.zeros(len(problem.duals))
        sides = (slice(problem.positives), slice(problem.positives, None))
        for own, other in (sides, sides[::-1]):
            if np.ptp(problem.groups[own]) == 0:
                shares[problem.groups[own][0]] += 1 / (1 + weights[own].max() / weights[other].min())
        return shares
