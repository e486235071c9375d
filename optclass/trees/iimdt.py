"""IIMDT: a tree of class means."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.core.errors import check_integer
from optclass.core.kernels.jit import kernel
from optclass.trees.base import StreamingTree
from optclass.trees.encoding import Encoding
from optclass.trees.sample import Sample
from optclass.trees.tree import BY_SCORE, Tree, widened

_FIRST_ROWS = 1_000
"""So many rows fix the scales and the categories."""
_MAX_CELLS = 2**25
"""The most numbers that the leaves store."""


@dataclass
class Stores:
    """The first rows, which fix the scales; each leaf's stored rows, as class counts and sums; each vector's weight."""

    first_rows: Sample
    held: Array
    sums: Array
    weight: Array

    def renumber(self, positions: Indices, n_classes: int) -> None:
        self.first_rows.renumber(positions)
        self.held, self.sums = widened(self.held, positions, n_classes), widened(self.sums, positions, n_classes)


class IIMDTClassifier(StreamingTree):
    """The incremental multivariate tree of Franco-Arcega et al. (2008), as reconstructed from its outline.

    A row goes to the child with the nearest vector, in columns standardized by the first 1,000 rows. A leaf stores
    ``leaf_size`` rows. If they are of several classes it then grows a child for each, with the class's mean as its
    vector; if of one, it folds them into its own vector. A leaf predicts its majority.

    It is very fast, and it depends on the order of the rows: a stream sorted by class ruins it.

    Parameters
    ----------
    leaf_size
        The rows that fill a leaf.
    max_nodes
        The tree stops growing at this size, so that memory is bounded.
    shuffle
        Whether ``fit`` takes the rows in random order. ``partial_fit`` never does.
    random_state
        Seeds that order.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> IIMDTClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.7
    True
    """

    memory_: Stores

    def __init__(
        self, leaf_size: int = 100, *, max_nodes: int = 4096, shuffle: bool = True, random_state: Any = 0
    ) -> None:
        self.leaf_size = leaf_size
        self.max_nodes = max_nodes
        self.shuffle = shuffle
        self.random_state = random_state

    def _start(self) -> Stores:
        check_integer("leaf_size", self.leaf_size, 2)
        check_integer("max_nodes", self.max_nodes)
        held = np.zeros((0, len(self.classes_)))
        return Stores(Sample.empty(_FIRST_ROWS, self.n_features_in_), held, held[:, :, None], np.zeros(0))

    def _learn(self, table: Array, codes: Indices) -> None:
        first = self.memory_.first_rows
        if room := first.capacity - first.size:
            first.add(table[:room], codes[:room], len(self.classes_), self.seed_)
            self.tree_ = Tree.blank(Encoding.learn(first.table, self.categories_), 1, len(self.classes_))
            counts = self.tree_.counts
            self.memory_ = Stores(
                first, counts.copy(), np.zeros((*counts.shape, self.tree_.vector.shape[1])), np.zeros(1)
            )
            self._insert(first.table, first.codes)
        self._insert(table[room:], codes[room:])

    def _insert(self, table: Array, codes: Indices) -> None:
        tree, stores = self.tree_, self.memory_
        n_classes, n_nodes = len(self.classes_), tree.n_nodes
        limit = min(self.max_nodes, max(_MAX_CELLS // stores.sums[0].size, n_classes + 1))
        features = tree.encoding.apply(table)[1]
        while len(features):
            state = tree.first_child, tree.n_children, tree.vector, tree.counts, stores.held, stores.sums, stores.weight
            done, n_nodes = _insert(features, codes, int(self.leaf_size), int(limit), n_nodes, *state)
            features, codes = features[done:], codes[done:]
            if len(features):
                _resize([tree, stores], min(2 * n_nodes + n_classes, limit))
        _resize([tree, stores], n_nodes)
        tree.feature[:], tree.if_missing[:] = BY_SCORE, -1
        tree.offset = -0.5 * np.einsum("ij,ij->i", tree.vector, tree.vector)  # The nearest vector scores highest.


def _resize(owners: list[Any], n_nodes: int) -> None:
    """Cut or pad each array of ``owners`` that has an entry for each node."""
    for owner in owners:
        for name, old in vars(owner).items():
            if isinstance(old, np.ndarray) and len(old) not in (0, n_nodes):
                new = np.zeros((n_nodes, *old.shape[1:]), old.dtype)
                new[: len(old)] = old[:n_nodes]
                setattr(owner, name, new)


@kernel
def _insert(
    features: Array,
    codes: Indices,
    leaf_size: int,
    limit: int,
    n_nodes: int,
    first_child: Indices,
    n_children: Indices,
    vector: Array,
    counts: Array,
    held: Array,
    sums: Array,
    weight: Array,
) -> tuple[int, int]:
    """Insert rows until the arrays may be too short for a split. Return the rows done, and the number of nodes."""
    n_classes, width = counts.shape[1], features.shape[1]
    for i in range(len(features)):
        if len(counts) < min(n_nodes + n_classes, limit):
            return i, n_nodes
        node, label = 0, codes[i]
        counts[0, label] += 1
        while n_children[node]:
            nearest, first = np.inf, first_child[node]
            for child in range(first, first + n_children[node]):
                distance = 0.0
                for j in range(width):
                    distance += (vector[child, j] - features[i, j]) ** 2
                if distance < nearest:
                    node, nearest = child, distance
            counts[node, label] += 1
        held[node, label] += 1
        for j in range(width):
            sums[node, label, j] += features[i, j]
        stored, present = 0.0, 0
        for k in range(n_classes):
            stored, present = stored + held[node, k], present + (held[node, k] > 0)
        if stored < leaf_size:
            continue
        splits = present > 1 and n_nodes + present <= limit
        if splits:
            first_child[node], n_children[node] = n_nodes, present
        for k in range(n_classes):
            if held[node, k] and (splits or present == 1):
                target = n_nodes if splits else node
                total = weight[target] + held[node, k]
                for j in range(width):
                    vector[target, j] = (weight[target] * vector[target, j] + sums[node, k, j]) / total
                weight[target] = total
                if splits:
                    counts[target, k] = total
                    n_nodes += 1
            held[node, k] = 0.0
            for j in range(width):
                sums[node, k, j] = 0.0
    return len(features), n_nodes
