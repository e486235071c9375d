"""Our tree for streams: splits from a bounded sample, and linear rules in the leaves from every row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from optclass.core.errors import InvalidInputError, check_integer
from optclass.core.validation import Array, Indices
from optclass.trees import fisher
from optclass.trees.base import StreamingTree, outgrown
from optclass.trees.encoding import Encoding
from optclass.trees.sample import Sample
from optclass.trees.tree import BY_SCORE, Tree, widened

MAX_COLUMNS = 2_000

_SAMPLE_CELLS = 4_000_000
_SAMPLE_ROWS = 200_000
_TREE_CELLS = 2**24
_TOLERANCE = 0.01


@dataclass
class Leaves:
    """What Fisher's rule needs in each leaf. Node ``v`` has place ``slots[v]``, and a row has weight ``1 / unit``."""

    slots: Indices
    unit: float
    origin: Array
    mass: Array
    sums: Array
    moments: Array


@dataclass
class Memory:
    """The sample, the leaves' statistics, the class counts at the last review, and the error to hold the tree to.

    ``leaves`` is None until a row arrives after the tree was grown. ``error`` is None if the tree was grown from a
    sample that had room for more rows.
    """

    sample: Sample
    reviewed_at: Array
    leaves: Leaves | None = None
    error: float | None = None

    def renumber(self, positions: Indices, n_classes: int) -> None:
        self.sample.renumber(positions)
        self.reviewed_at = np.bincount(positions, self.reviewed_at, n_classes)
        if self.leaves is not None:
            self.leaves.mass = widened(self.leaves.mass, positions, n_classes)
            self.leaves.sums = widened(self.leaves.sums, positions, n_classes)


class IncrementalTreeClassifier(StreamingTree):
    """A tree with Fisher's linear rule in its leaves, which sees each row once, in any order and in bounded memory.

    Each row updates the class means and the covariance of its leaf, and may enter a random sample of the stream. The
    splits are grown from that sample: a cut of one column, or a branch for each class that the node's own rule
    predicts. A split stays only if it lowers an estimate of the leave-one-out error. Whenever the rows of the classes
    have grown by a quarter the tree is reviewed, and it is grown again if the sample is larger or the tree has become
    worse on it. So a stream sorted by class gives nearly the tree that a shuffled one does.

    Parameters
    ----------
    max_rows
        The size of the sample. None is 200,000 rows, or 4 million cells if that is fewer.
    max_nodes
        The most nodes, before pruning. With 1 this is Fisher's rule.
    shuffle
        Whether ``fit`` takes the rows in random order. ``partial_fit`` never does.
    random_state
        Seeds that order, and the sample.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = IncrementalTreeClassifier()
    >>> for start in range(0, 150, 25):  # Iris is sorted by class.
    ...     tree = tree.partial_fit(X[start : start + 25], y[start : start + 25])
    >>> tree.score(X, y)
    0.98
    """

    memory_: Memory

    def __init__(
        self, max_rows: int | None = None, *, max_nodes: int = 4096, shuffle: bool = True, random_state: Any = 0
    ) -> None:
        self.max_rows = max_rows
        self.max_nodes = max_nodes
        self.shuffle = shuffle
        self.random_state = random_state

    def _start(self) -> Memory:
        check_integer("max_nodes", self.max_nodes)
        if (width := self.n_features_in_) > MAX_COLUMNS:
            raise InvalidInputError(
                f"The table has {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Choose some with optclass.prepare.InformationSelector."
            )
        capacity = min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // width, 10_000)) if self.max_rows is None else self.max_rows
        return Memory(Sample.empty(check_integer("max_rows", capacity, 10), width), np.zeros(len(self.classes_)))

    def _learn(self, table: Array, codes: Indices, more: bool) -> None:
        memory, sample = self.memory_, self.memory_.sample
        due = outgrown(memory.reviewed_at, self.class_count_)
        if memory.error is not None or not due:
            self._update_leaves(table, codes)
        sample.add(table, codes, len(self.classes_), self.seed_)
        full = sample.size == sample.capacity
        if not due or (more and (memory.error is not None or not full)):
            return
        memory.reviewed_at = self.class_count_
        if memory.error is None or self._error() > memory.error + _TOLERANCE:
            self.tree_, memory.leaves = self._grow(), None
            memory.error = self._error() if full else None

    def _weights(self, class_count: Array) -> Array:
        """How many of the stream's rows each class's rows in the sample stand for."""
        return class_count / np.maximum(np.bincount(self.memory_.sample.codes, minlength=len(class_count)), 1)

    def _error(self) -> float:
        sample = self.memory_.sample
        wrong = sample.codes[self.tree_.classify(sample.table) != sample.codes]
        return float(self._weights(self.class_count_)[wrong].sum() / self.class_count_.sum())

    def _grow(self) -> Tree:
        sample, n_classes = self.memory_.sample, len(self.classes_)
        encoding = Encoding.learn(sample.table, self.categories_)
        features, weights = encoding.apply(sample.table), self._weights(self.class_count_)
        width = features.shape[1]
        limit = min(self.max_nodes, max(_TREE_CELLS // (width * (width + 2 * n_classes)), 1), sample.size)
        links, cuts = np.zeros((limit, 7), np.intp), np.zeros((limit, 2))
        vector, offset = np.zeros((limit, width)), np.zeros(limit)
        coef, intercept = np.empty((limit, n_classes, width)), np.empty((limit, n_classes))
        rows = np.arange(sample.size)
        scaled = weights * (sample.size / sample.seen)
        xlogx = np.arange(sample.size + 1.0)
        xlogx[1:] *= np.log(xlogx[1:])
        fisher.grow(features, sample.codes, scaled, rows, xlogx, links, cuts, vector, offset, coef, intercept, fisher.P)

        kept, spans = [0], links[:, :2].tolist() if links[0, 1] else [(0, 0)]
        for node in kept:
            kept += range(spans[node][0], sum(spans[node]))
        _, n_children, feature, if_missing, start, stop, _ = links[kept].T.copy()
        leaf, cut = n_children == 0, (n_children > 0) & (feature != BY_SCORE)
        tree = Tree(
            encoding,
            first_child=np.where(leaf, 0, n_children.cumsum() - n_children + 1),
            n_children=n_children,
            feature=np.where(cut, feature, BY_SCORE),
            threshold=np.zeros(len(kept)),
            if_missing=np.where(cut, if_missing, -1),
            vector=vector[kept],
            offset=offset[kept],
            counts=np.zeros((len(kept), n_classes)),
            coef=coef[kept] * leaf[:, None, None],
            intercept=intercept[kept],
        )
        if cut.any():
            below, above = cuts[kept][cut].T
            tree.set_cuts(np.flatnonzero(cut), (below + above) / 2, above - below)
        leaves = np.flatnonzero(leaf)[np.argsort(start[leaf])]
        codes = sample.codes[rows]
        tree.count(np.repeat(leaves, (stop - start)[leaves]), codes, weights[codes])
        return tree

    def _update_leaves(self, table: Array, codes: Indices) -> None:
        memory, tree = self.memory_, self.tree_
        if memory.leaves is None:
            memory.leaves = self._sample_statistics()
        features = tree.encoding.apply(table)
        ends = tree.descend(features)
        tree.count(ends, codes, np.ones(len(codes)))
        self._add(memory.leaves, features, codes, ends, np.ones(len(self.classes_)))

    def _sample_statistics(self) -> Leaves:
        """The leaves' statistics from the sample, which has not changed since the tree was grown."""
        sample, tree = self.memory_.sample, self.tree_
        features = tree.encoding.apply(sample.table)
        ends, leaf = tree.descend(features), tree.n_children == 0
        n_leaves, (_, n_classes, width) = leaf.sum(), tree.coef.shape
        member = np.zeros(tree.n_nodes, np.intp)
        member[ends] = np.arange(len(ends))
        leaves = Leaves(
            slots=np.where(leaf, leaf.cumsum() - 1, -1),
            unit=sample.seen / sample.size,
            origin=features[member[leaf]],
            mass=np.zeros((n_leaves, n_classes)),
            sums=np.zeros((n_leaves, n_classes, width)),
            moments=np.zeros((n_leaves, width, width)),
        )
        self._add(leaves, features, sample.codes, ends, self._weights(self.memory_.reviewed_at))
        return leaves

    def _add(self, leaves: Leaves, features: Array, codes: Indices, ends: Indices, weights: Array) -> None:
        state = leaves.slots, leaves.origin, leaves.mass, leaves.sums, leaves.moments
        fisher.update(features, codes, weights / leaves.unit, np.arange(len(codes)), ends, *state, self.tree_.coef, self.tree_.intercept, fisher.P)
