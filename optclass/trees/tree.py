"""The fitted tree that all three classifiers produce, and the way of a row through it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from optclass.core.jit import kernel
from optclass.core.validation import Array, Indices
from optclass.trees.encoding import NUMBER, Encoding

BY_SCORE = -1
"""The ``feature`` of a node that sends a row to its child of highest score."""

_BLOCK_CELLS = 32_768


@dataclass
class Tree:
    """Nodes in arrays, the root first. Node ``v`` has the ``n_children[v]`` nodes from ``first_child[v]`` on.

    A node with a ``feature`` sends a row to its first child if that feature is at most ``threshold`` (in the user's
    units), and otherwise to its second. A row that lacks the feature takes the branch ``if_missing``, or stops where
    that is -1. Any other node sends a row to the child ``c`` of highest ``vector[c] @ features + offset[c]``.

    A row is classified by the ``counts`` of the node where it ends, unless that is a leaf and the tree has linear
    rules: the log-odds of class ``k`` are then ``coef[v, k] @ features + intercept[v, k]``.
    """

    encoding: Encoding
    first_child: Indices
    n_children: Indices
    feature: Indices
    threshold: Array
    if_missing: Indices
    vector: Array
    offset: Array
    counts: Array
    coef: Array
    intercept: Array

    @classmethod
    def blank(cls, encoding: Encoding, n_nodes: int, n_classes: int, *, linear: bool = False) -> Self:
        """``n_nodes`` leaves that have seen no row."""
        width, n_rules = len(encoding.source), n_nodes * linear
        return cls(
            encoding,
            first_child=np.zeros(n_nodes, np.intp),
            n_children=np.zeros(n_nodes, np.intp),
            feature=np.full(n_nodes, BY_SCORE, np.intp),
            threshold=np.zeros(n_nodes),
            if_missing=np.full(n_nodes, -1, np.intp),
            vector=np.zeros((n_nodes, width)),
            offset=np.zeros(n_nodes),
            counts=np.zeros((n_nodes, n_classes)),
            coef=np.zeros((n_rules, n_classes, width)),
            intercept=np.full((n_rules, n_classes), -np.inf),
        )

    @property
    def n_nodes(self) -> int:
        """The number of nodes, leaves included."""
        return len(self.first_child)

    def children(self, node: int) -> range:
        """The children of ``node``."""
        return range(self.first_child[node], self.first_child[node] + self.n_children[node])

    def set_cuts(self, nodes: Indices, middle: Array, gap: Array) -> None:
        """Put each node's threshold at a round number near the ``middle`` of a ``gap``, both standardized."""
        features = self.feature[nodes]
        scale = self.encoding.scale[features]
        with np.errstate(all="ignore"):
            exact = middle * scale + self.encoding.center[features]
            digits = -np.floor(np.log10(gap * scale / 15))
        rounded = [
            round(cut, int(n)) if abs(n) < 300 else cut for cut, n in zip(exact.tolist(), digits.tolist(), strict=True)
        ]
        self.threshold[nodes] = np.where((self.encoding.level[features] == NUMBER) | np.isinf(exact), rounded, 0.5)

    def renumber(self, positions: Indices, n_classes: int) -> None:
        """Make room for new classes; the old ones move to ``positions``."""
        self.counts = widened(self.counts, positions, n_classes)
        self.coef = widened(self.coef, positions, n_classes)
        self.intercept = widened(self.intercept, positions, n_classes, -np.inf)

    def descend(self, features: Array) -> Indices:
        """The node where each row ends."""
        ends = np.empty(len(features), np.intp)
        cuts = self.encoding.standardized(self.threshold, self.feature)
        links = self.first_child, self.n_children, self.feature, self.if_missing
        _descend(features, *links, cuts, self.vector, self.offset, ends)
        return ends

    def count(self, ends: Indices, codes: Indices, weights: Array) -> None:
        """Add rows to the counts of the nodes where they end, and of all above."""
        _count(ends, codes, weights, self.first_child, self.n_children, self.counts)

    def blocks(self, n_rows: int) -> list[slice]:
        """Runs of rows whose features fit in the processor's cache."""
        size = max(_BLOCK_CELLS // len(self.encoding.source), 64)
        return [slice(start, start + size) for start in range(0, n_rows, size)]

    def classify(self, table: Array, *, probabilities: bool = False) -> NDArray[Any]:
        """Each row's class, as a position; or its probability of each class."""
        labels = np.empty(len(table), np.intp)
        chances = np.empty((len(table) * probabilities, self.counts.shape[1]))
        for rows in self.blocks(len(table)):
            features = self.encoding.apply(table[rows])
            rules = self.n_children, self.counts, self.coef, self.intercept
            _decide(features, self.descend(features), *rules, labels[rows], chances[rows])
        return chances if probabilities else labels


def widened(array: Array, positions: Indices, n_classes: int, fill: float = 0.0) -> Array:
    """``array`` with ``n_classes`` entries on its class axis, the second or only one; the old are at ``positions``."""
    if array.ndim == 1:
        return widened(array[None], positions, n_classes, fill)[0]
    wide = np.full((len(array), n_classes, *array.shape[2:]), fill)
    wide[:, positions] = array
    return wide


@kernel
def _descend(
    features: Array,
    first_child: Indices,
    n_children: Indices,
    feature: Indices,
    if_missing: Indices,
    cuts: Array,
    vector: Array,
    offset: Array,
    ends: Indices,
) -> None:
    """Also sets the NaN in ``features`` to 0, as every weighted sum after this needs."""
    width = features.shape[1]
    cells, total = features.reshape(features.size), 0.0
    for c in range(len(cells)):
        total += cells[c]
    given = features
    if total != total:
        given = features.copy()
        for c in range(len(cells)):
            cells[c] = cells[c] if cells[c] == cells[c] else 0.0
    for i in range(len(features)):
        node = 0
        while n_children[node]:
            first = first_child[node]
            if feature[node] == BY_SCORE:
                best = -np.inf
                last, node = first + n_children[node], first
                for child in range(first, last):
                    score = offset[child]
                    for j in range(width):
                        score += vector[child, j] * features[i, j]
                    node, best = child if score > best else node, score if score > best else best
            elif not np.isnan(given[i, feature[node]]):
                node = first + np.intp(given[i, feature[node]] > cuts[node])
            elif if_missing[node] >= 0:
                node = first + if_missing[node]
            else:
                break
        ends[i] = node


@kernel
def _count(
    ends: Indices, codes: Indices, weights: Array, first_child: Indices, n_children: Indices, counts: Array
) -> None:
    added = np.zeros(counts.shape)
    for i in range(len(ends)):
        added[ends[i], codes[i]] += weights[i]
    for node in range(len(counts) - 1, -1, -1):
        for k in range(counts.shape[1]):
            for child in range(first_child[node], first_child[node] + n_children[node]):
                added[node, k] += added[child, k]
            counts[node, k] += added[node, k]


@kernel
def _decide(
    features: Array,
    ends: Indices,
    n_children: Indices,
    counts: Array,
    coef: Array,
    intercept: Array,
    labels: Indices,
    chances: Array,
) -> None:
    n_classes = counts.shape[1]
    for i in range(len(ends)):
        node = ends[i]
        linear = len(coef) > 0 and n_children[node] == 0
        best, label = -np.inf, 0
        for k in range(n_classes):
            score = intercept[node, k] if linear else counts[node, k]
            if linear and score > -np.inf:
                for j in range(features.shape[1]):
                    score += coef[node, k, j] * features[i, j]
            if score > best:
                label, best = k, score
            if len(chances):
                chances[i, k] = score
        labels[i] = label
        if len(chances):
            total, n_rows = 0.0, 0.0
            for k in range(n_classes):
                if linear:
                    chances[i, k] = np.exp(chances[i, k] - best) if chances[i, k] > best - 40 else 0.0
                total += chances[i, k]
                n_rows += counts[node, k]
            # One imagined row, spread over all classes, keeps a leaf's rule from ever being certain.
            doubt = 1 / (n_rows + 1) if linear else 0.0
            for k in range(n_classes):
                chances[i, k] = chances[i, k] * ((1 - doubt) / total) + doubt / n_classes
