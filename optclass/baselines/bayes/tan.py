"""Tree-augmented naive Bayes."""

import math
from typing import Any

import networkx as nx
import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from sklearn.utils.validation import check_is_fitted

from optclass.baselines.bayes.base import IncrementalBayesClassifier
from optclass.baselines.bayes.scoring import table_sums
from optclass.core.arrays import Array, Indices
from optclass.core.errors import InvalidInputError
from optclass.core.inputs.tables import column_names


class TAN(IncrementalBayesClassifier):
    r"""Tree-augmented naive Bayes (Friedman, Geiger and Goldszmidt 1997), with Weka's smoothing.

    Each column but the first depends on one other column as well as on the class. The tree of greatest likelihood is
    the maximum spanning tree under :math:`I(X_i; X_j \mid C)`. As in Weka, a missing value is replaced by its column's
    most frequent bin or category.

    Parameters
    ----------
    discretizer : Discretizer, str or None
        How numbers are binned, as in :class:`NaiveBayes`. None is ten bins of equal frequency.
    categorical_features : None, "all" or list
        Names or positions of columns whose numbers stand for categories.
    alpha : float
        What is added to every count.
    parents : list of int or None
        A structure to impose: the position of each column's parent, or -1 for none.

    Attributes
    ----------
    parents_ : ndarray of int
        The position of each column's parent, or -1.
    information_ : ndarray
        Each column's mutual information with its parent given the class, in bits.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> TAN("mdl").fit(*load_iris(return_X_y=True, as_frame=True)).tree_.number_of_edges()
    3
    """

    def __init__(
        self, discretizer: Any = None, categorical_features: Any = None, *, alpha: float = 0.5, parents: Any = None
    ) -> None:
        self.discretizer = discretizer
        self.categorical_features = categorical_features
        self.alpha = alpha
        self.parents = parents

    @property
    def tree_(self) -> nx.DiGraph:
        """The columns by name, with an edge from each parent to its child that carries their ``bits``."""
        check_is_fitted(self)
        names, tree = column_names(self), nx.DiGraph()
        tree.add_nodes_from(names)
        for child in np.flatnonzero(self.parents_ >= 0):
            tree.add_edge(names[self.parents_[child]], names[child], bits=float(self.information_[child]))
        return tree

    def _n_paired(self) -> int:
        return self.n_features_in_

    def _modes(self) -> Indices:
        """Each column's most frequent slot."""
        totals, first = self.counts_.singles.sum(axis=1), self.counts_.first
        return np.array([low + totals[low:high].argmax() for low, high in zip(first, first[1:] - 1, strict=False)])

    def _learn(self, columns: Array, codes: Indices, weights: Array) -> None:
        imposed = None if self.parents is None else _forest(self.parents, len(columns))
        super()._learn(columns, codes, weights)
        counts, modes = self.counts_, self._modes()
        bits = counts.information(modes).sum(axis=2) / (counts.classes.sum() * math.log(2))
        self.parents_ = _spanning_tree(bits) if imposed is None else imposed
        self.information_ = np.where(self.parents_ < 0, 0.0, bits[np.arange(len(bits)), self.parents_])
        tables = []
        for child, parent in enumerate(self.parents_):
            smoothed = self._joint(child, parent, modes) + counts.alpha
            tables.append(
                np.log(smoothed / smoothed.sum(axis=1, keepdims=True)).reshape(-1, len(self.declared_classes_))
            )
        tables[0] += counts.log_prior()
        self.log_tables_ = np.concatenate(tables)

    def _joint(self, child: int, parent: int, modes: Indices) -> Array:
        """The counts by the parent's value, the child's value and the class."""
        counts, first = self.counts_, self.counts_.first
        if parent < 0:
            own = counts.singles[first[child] : first[child + 1]].copy()
            own[modes[child] - first[child]] += own[-1]
            return own[None, :-1]
        low, high = sorted((child, parent))
        joint = counts.known_block(high, modes)[:-1, first[low] : first[low + 1] - 1]
        return joint if high == parent else joint.transpose(1, 0, 2)

    def _scores(self, block: Array) -> Array:
        counts, slots, rooted = self.counts_, self._slots(block), self.parents_ >= 0
        values = np.where(slots == counts.missing, self._modes(), slots) - counts.first[:-1]
        lengths = counts.sizes * np.where(rooted, counts.sizes[self.parents_], 1)
        cells = values[:, self.parents_] * (counts.sizes * rooted) + values + (lengths.cumsum() - lengths)
        return table_sums(self.log_tables_, np.ascontiguousarray(cells, dtype=np.int32))

    def _rule(self) -> str:
        return "naive Bayes in which each column also depends on its parent in a tree."

    def _about(self, j: int) -> str:
        parent = self.parents_[j]
        link = " (root)" if parent < 0 else f" <- {column_names(self)[parent]} ({self.information_[j]:.3f} bits)"
        return link + super()._about(j)


def _spanning_tree(bits: Array) -> Indices:
    """Each column's parent in the heaviest spanning tree, rooted at the first column."""
    tree = minimum_spanning_tree(np.triu(bits.max() + 1 - bits, 1))  # SciPy reads a zero as no edge.
    return np.maximum(breadth_first_order(tree, 0, directed=False)[1], -1).astype(np.intp)


def _forest(parents: Any, n_columns: int) -> Indices:
    """The user's ``parents`` as an array, unless they are out of range or form a cycle."""
    forest = np.array(parents)
    if forest.shape != (n_columns,) or forest.dtype.kind != "i" or forest.min() < -1 or forest.max() >= n_columns:
        raise InvalidInputError(f"parents is {parents!r}; give a position or -1 for each of the {n_columns} columns.")
    ancestors = np.append(forest, -1)
    for _ in range(n_columns.bit_length()):
        ancestors = ancestors[ancestors]
    if (ancestors >= 0).any():
        raise InvalidInputError(f"parents is {parents!r}, which has a cycle through column {ancestors.max()}.")
    return forest.astype(np.intp)
