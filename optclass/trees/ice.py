"""ICE: a tree built from weighted representatives of each epoch of the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from optclass.core.arrays import Array, Indices
from optclass.core.errors import check_integer, check_number
from optclass.trees.base import StreamingTree, outgrown
from optclass.trees.encoding import Encoding
from optclass.trees.sample import Sample
from optclass.trees.tree import Tree, widened

Rows = tuple[Array, Indices, Array]
"""A table, its classes and its weights."""


@dataclass
class Pool:
    """The unfinished epoch, the representatives of the earlier ones, and the class counts when the tree was built."""

    epoch: Sample
    rows: Rows
    built_at: Array

    def renumber(self, positions: Indices, n_classes: int) -> None:
        self.epoch.renumber(positions)
        self.rows = self.rows[0], positions[self.rows[1]], self.rows[2]
        self.built_at = widened(self.built_at, positions, n_classes)


class ICEClassifier(StreamingTree):
    """Incremental classification for ever-growing data (Yoon, Alsabti and Ranka), as reconstructed from its outline.

    A CART tree is built on each epoch. From each class in each of its leaves a few random rows are kept, weighted to
    stand for the others. The classifier is a CART tree on these representatives and the unfinished epoch. It is built
    again whenever the rows of a class have doubled, and sooner in a short stream; in between, new rows only add to its
    counts.

    Parameters
    ----------
    epoch_size
        The rows in an epoch. On fewer rows than this, ICE is CART.
    fraction
        About this share of an epoch is kept.
    max_rows
        A pool of more representatives than this is halved in the same way, so that memory is bounded.
    max_nodes
        The most nodes in the classifier.
    shuffle
        Whether ``fit`` takes the rows in random order. ``partial_fit`` never does.
    random_state
        Seeds that order, and the choice of representatives.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> print(ICEClassifier(max_nodes=3).fit(X[["petal length (cm)"]], y).rules())
    if petal length (cm) <= 2.45:
        class 0  (50 rows, 100% 0)
    if petal length (cm) > 2.45:
        class 1  (100 rows, 50% 1)
    """

    memory_: Pool

    def __init__(
        self,
        epoch_size: int = 5_000,
        *,
        fraction: float = 0.2,
        max_rows: int = 50_000,
        max_nodes: int = 1024,
        shuffle: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.epoch_size = epoch_size
        self.fraction = fraction
        self.max_rows = max_rows
        self.max_nodes = max_nodes
        self.shuffle = shuffle
        self.random_state = random_state

    def _start(self) -> Pool:
        check_number("fraction", self.fraction, 0.0, 1.0, strict=True)
        check_integer("max_rows", self.max_rows, 2)
        check_integer("max_nodes", self.max_nodes, 3)
        epoch = Sample.empty(check_integer("epoch_size", self.epoch_size, 2), self.n_features_in_)
        return Pool(epoch, (epoch.table, epoch.codes, np.empty(0)), np.zeros(len(self.classes_)))

    def _learn(self, table: Array, codes: Indices) -> None:
        pool, start = self.memory_, 0
        while start < len(table):
            if pool.epoch.size == pool.epoch.capacity:
                self._close_epoch()
            end = start + pool.epoch.capacity - pool.epoch.size
            pool.epoch.add(table[start:end], codes[start:end], len(self.classes_), self.seed_)
            start = end
        if outgrown(pool.built_at, self.class_count_):
            pool.built_at = np.zeros(len(self.classes_))  # The tree misses these rows, so it must be built again.
        else:
            self.tree_.count(self.tree_.descend(*self.tree_.encoding.apply(table)), codes, np.ones(len(codes)))

    def _settle(self) -> None:
        pool = self.memory_
        if outgrown(pool.built_at, self.class_count_):
            self.tree_, pool.built_at = self._build(_joined(pool.rows, _unweighted(pool.epoch))), self.class_count_

    def _close_epoch(self) -> None:
        """Replace the full epoch by its representatives, and halve the pool if it is too large."""
        pool = self.memory_
        pool.rows = _joined(pool.rows, self._representatives(_unweighted(pool.epoch), self.fraction))
        pool.epoch = Sample.empty(pool.epoch.capacity, self.n_features_in_)
        if len(pool.rows[0]) > self.max_rows:
            pool.rows = self._representatives(pool.rows, 0.5 * self.max_rows / len(pool.rows[0]))

    def _cart(self, rows: Rows, max_leaves: int) -> tuple[DecisionTreeClassifier, Encoding, Array]:
        """A CART tree fitted on ``rows``, the encoding that it uses, and the rows' features."""
        encoding = Encoding.learn(rows[0], self.categories_)
        features = encoding.apply(rows[0])[0]
        cart = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=max(max_leaves, 2), random_state=self.seed_)
        return cart.fit(features, rows[1], sample_weight=rows[2]), encoding, features

    def _representatives(self, rows: Rows, fraction: float) -> Rows:
        """Draw from each class in each leaf in proportion to weight; those drawn share the group's weight equally."""
        table, codes, weights = rows
        wanted, n_classes = fraction * len(table), len(self.classes_)
        cart, _, features = self._cart(rows, min(int(wanted) // (4 * n_classes), 256))
        groups = np.unique(cart.apply(features) * n_classes + codes, return_inverse=True)[1]
        totals = np.bincount(groups, weights)
        draws = np.maximum(np.round(totals * wanted / totals.sum()), 1).astype(np.intp)
        rng = np.random.default_rng([self.seed_, int(self.memory_.rows[2].sum())])
        order = np.lexsort((rng.random(len(table)), groups))
        # Equally spaced marks along the summed weights hit each row in proportion to its weight.
        shares = np.repeat(totals / draws, draws)
        hit = order[np.searchsorted(weights[order].cumsum(), shares.cumsum() - shares / 2)]
        chosen, slot = np.unique(hit, return_inverse=True)
        return table[chosen], codes[chosen], np.asarray(np.bincount(slot, shares), np.float64)

    def _build(self, rows: Rows) -> Tree:
        """The CART tree of ``rows`` in our arrays."""
        cart, encoding, features = self._cart(rows, (self.max_nodes + 1) // 2)
        nodes = cart.tree_
        tree = Tree.blank(encoding, nodes.node_count, len(self.classes_))
        splits = np.flatnonzero(nodes.children_left >= 0)
        # With max_leaf_nodes scikit-learn grows best first, and numbers two siblings in a row.
        tree.first_child[splits], tree.n_children[splits] = nodes.children_left[splits], 2
        tree.feature[splits] = nodes.feature[splits]
        # The rows are followed here, since decision_path ignores missing values in scikit-learn 1.6.
        reached, gaps = {0: np.arange(len(features))}, np.zeros(len(splits))
        for i, node in enumerate(splits.tolist()):
            own = reached.pop(node)
            values = features[own, tree.feature[node]]
            below = values.astype(np.float32) <= nodes.threshold[node]  # CART compares in single precision.
            left = np.where(np.isnan(values), bool(nodes.missing_go_to_left[node]), below)
            reached[nodes.children_left[node]], reached[nodes.children_right[node]] = own[left], own[~left]
            gaps[i] = 2 * np.nanmin(np.abs(values - nodes.threshold[node]))
            if np.isnan(values).any():
                tree.if_missing[node] = not nodes.missing_go_to_left[node]
        tree.set_cuts(splits, nodes.threshold[splits], gaps)
        tree.count(tree.descend(*encoding.apply(rows[0])), rows[1], rows[2])
        return tree


def _unweighted(sample: Sample) -> Rows:
    """The rows of ``sample``, each of weight 1."""
    return sample.table, sample.codes, np.ones(sample.size)


def _joined(first: Rows, second: Rows) -> Rows:
    """The rows of ``first``, then those of ``second``."""
    table, codes, weights = (np.concatenate(pair) for pair in zip(first, second, strict=True))
    return table, codes, weights
