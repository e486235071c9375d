"""The full Bayesian network classifier."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from optclass.baselines.bayes.base import BayesClassifier
from optclass.baselines.bayes.counts import Counts
from optclass.baselines.discretizers.bins import Slots
from optclass.baselines.table import all_weights
from optclass.core.arrays import Array, Indices
from optclass.core.inputs.tables import column_names
from optclass.core.kernels.jit import kernel

_DIGITS = 10
"""Informations are rounded to so many decimals, and their sums to two fewer, so that equal ones tie."""

_TIE = 1e-12
"""Information must exceed its price by this share, so that rounding does not decide where the two are equal."""

_TINY = 1e-300
"""Stands in for the weight of a class with no rows, as a divisor."""


@dataclass
class Forest:
    """One tree for each class and column, as flat arrays. Every node holds a distribution of its tree's column.

    Attributes
    ----------
    roots : ndarray of shape (classes, columns)
    splits : ndarray
        The column that each node tests, or -1 at a leaf.
    links : ndarray
        Where each node's children start in ``children``: one for each slot of its test, and -1 where no row went.
    tables : ndarray
        Where each node's distribution starts in ``log_shares``.
    """

    roots: Indices
    splits: Indices
    links: Indices
    children: Indices
    tables: Indices
    log_shares: Array


class FBC(BayesClassifier):
    r"""The full Bayesian network classifier (Su and Zhang 2006). The details are our reconstruction.

    Each class has its own fully connected network, and each conditional table is a decision tree. Two columns are
    *dependent* on :math:`n` rows if :math:`n I(X_i; X_j) > \frac{\ln n}{2} (v_i - 1)(v_j - 1)`, where :math:`v` counts
    the values that occur. Columns are ordered by their total information with those that they depend on. A column's
    tree tries the earlier ones, most informative first, and a node splits on the first that is dependent on its rows.
    A row stops at a node whose test it lacks, or whose branch held no training row.

    Parameters
    ----------
    discretizer : Discretizer, str or None
        How numbers are binned, as in :class:`NaiveBayes`. None is ten bins of equal frequency.
    categorical_features : None, "all" or list
        Names or positions of columns whose numbers stand for categories.
    alpha : float
        What is added to every count.

    Attributes
    ----------
    forest_ : Forest

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 25, [0, 1, 1, 0] * 25
    >>> FBC().fit(X, y).score(X, y)
    1.0
    """

    def __init__(self, discretizer: Any = None, categorical_features: Any = None, *, alpha: float = 1.0) -> None:
        self.discretizer = discretizer
        self.categorical_features = categorical_features
        self.alpha = alpha

    def _extra_size(self, first: Indices) -> float:
        """Each class's share of the room for one table of pairs, and for a node's table, which is no larger."""
        return 2 * float(np.diff(first) @ first[:-1]) / len(self.declared_classes_)

    def _learn(self, columns: Array, codes: Indices, weights: Array) -> None:
        slots, first, n_columns = self._slots(columns), self.counts_.first, len(columns)
        self.counts_.add(slots, codes, weights)
        weights = all_weights(weights, len(codes))
        grower, roots = _Grower(first, float(self.alpha)), []
        for c in range(len(self.declared_classes_)):
            own, own_weights = slots[codes == c], weights[codes == c]
            counts = Counts.zeros(self.counts_.places, first, n_columns, 1, 1.0)
            counts.add(own, np.zeros(len(own), np.intp), own_weights)
            information = (counts.information()[:, :, 0] / max(own_weights.sum(), _TINY)).round(_DIGITS)
            values = np.ascontiguousarray((own - first[:-1]).T, dtype=np.int32)
            order = _order(counts, information)
            for j, place in enumerate(order.argsort()):
                earlier = np.sort(order[:place])
                roots.append(
                    grower.grow(values, own_weights, j, earlier[(-information[j, earlier]).argsort(kind="stable")])
                )
        self.forest_ = grower.forest(np.reshape(roots, (-1, n_columns)))

    def _scores(self, block: Array) -> Array:
        forest = self.forest_
        trees = forest.roots, forest.splits, forest.links, forest.children, forest.tables, forest.log_shares
        return _walk(self._slots(block), self.counts_.first, *trees) + self.counts_.log_prior()

    def _rule(self) -> str:
        return "in each class, each column's distribution is a decision tree whose first test is shown after <-."

    def _about(self, j: int) -> str:
        names, tests = column_names(self), self.forest_.splits[self.forest_.roots[:, j]]
        links = [
            f"{names[test]} in {label}" for label, test in zip(self.declared_classes_, tests, strict=True) if test >= 0
        ]
        return (f" <- {', '.join(links)}" if links else "") + super()._about(j)


def _order(counts: Counts, information: Array) -> Indices:
    """The columns of one class, by falling total information with the columns that they depend on."""
    occurs, total = counts.singles[:, 0] > 0, counts.classes[0]
    occurs[counts.missing] = False
    freedom = np.maximum(np.add.reduceat(occurs, counts.first[:-1]) - 1, 0)
    dependent = total * information > math.log(max(total, 2)) / 2 * np.outer(freedom, freedom)
    return (-(information * dependent).sum(axis=1).round(_DIGITS - 2)).argsort(kind="stable")


@dataclass
class _Grower:
    """Collects the arrays of a :class:`Forest`."""

    first: Indices
    alpha: float
    splits: list[int] = field(default_factory=list)
    children: list[Indices] = field(default_factory=list)
    counts: list[Array] = field(default_factory=list)

    def grow(self, values: Slots, weights: Array, j: int, candidates: Indices) -> int:
        """Add the tree of column ``j``, and return its root. ``values`` is by columns, and counts from 0 in each."""
        sizes, root = self.first[1:] - self.first[:-1] - 1, len(self.splits)
        pending = [(np.flatnonzero(values[j] < sizes[j]), candidates, np.empty(1, np.intp), 0)]
        while pending:
            rows, candidates, siblings, branch = pending.pop()
            siblings[branch] = len(self.splits)
            self.counts.append(np.bincount(values[j, rows], weights[rows], sizes[j]))
            place = _first_dependent(values, weights, sizes, rows, j, candidates)
            test = candidates[place] if place >= 0 else -1
            self.splits.append(test)
            self.children.append(np.full(sizes[test] + 1 if test >= 0 else 0, -1, np.intp))
            if test >= 0:
                tested = values[test, rows]
                for value in np.unique(tested[tested < sizes[test]]):
                    pending.append((rows[tested == value], candidates[place + 1 :], self.children[-1], value))
        return root

    def forest(self, roots: Indices) -> Forest:
        """The trees grown so far, with their counts smoothed."""
        n_children, sizes = (np.array([len(part) for part in parts]) for parts in (self.children, self.counts))
        smoothed, tables = np.concatenate(self.counts) + self.alpha, sizes.cumsum() - sizes
        log_shares = np.log(smoothed / np.add.reduceat(smoothed, tables).repeat(sizes))
        links, children = n_children.cumsum() - n_children, np.concatenate(self.children)
        return Forest(roots, np.array(self.splits, dtype=np.intp), links, children, tables, log_shares)


@kernel
def _first_dependent(values: Slots, weights: Array, sizes: Indices, rows: Indices, j: int, candidates: Indices) -> int:
    """The place of the first candidate that is dependent on column ``j`` in these rows, or -1."""
    for place in range(len(candidates)):
        i = candidates[place]
        joint, own, other = np.zeros((sizes[j], sizes[i])), np.zeros(sizes[j]), np.zeros(sizes[i])
        total = 0.0
        for row in rows:
            a, b = values[j, row], values[i, row]
            if b < sizes[i]:
                joint[a, b] += weights[row]
                own[a] += weights[row]
                other[b] += weights[row]
                total += weights[row]
        information, n_own, n_other = 0.0, 0, 0
        for b in range(sizes[i]):
            n_other += other[b] > 0
        for a in range(sizes[j]):
            n_own += own[a] > 0
            for b in range(sizes[i] if own[a] > 0 else 0):
                if joint[a, b] > 0:
                    information += joint[a, b] * math.log(joint[a, b] / own[a] * total / other[b])
        price = math.log(max(total, 2.0)) / 2 * (n_own - 1) * (n_other - 1)
        if min(n_own, n_other) > 1 and information > price * (1 + _TIE):
            return place
    return -1


@kernel
def _walk(
    slots: Slots,
    first: Indices,
    roots: Indices,
    splits: Indices,
    links: Indices,
    children: Indices,
    tables: Indices,
    log_shares: Array,
) -> Array:
    """For each row and class, the sum of its known cells' log-probabilities, each from the node where it stops."""
    scores = np.zeros((len(slots), len(roots)))
    for c in range(len(roots)):
        for row in range(len(slots)):
            for j in range(slots.shape[1]):
                if slots[row, j] == first[j + 1] - 1:
                    continue
                node = roots[c, j]
                while splits[node] >= 0:
                    child = children[links[node] + slots[row, splits[node]] - first[splits[node]]]
                    if child < 0:
                        break
                    node = child
                scores[row, c] += log_shares[tables[node] + slots[row, j] - first[j]]
    return scores
