"""From a sample to a pruned tree with Fisher's rule in its leaves."""

import numpy as np

from optclass.core.arrays import Array
from optclass.trees import fisher
from optclass.trees.encoding import Encoding
from optclass.trees.sample import Sample
from optclass.trees.tree import BY_SCORE, Tree

_TREE_CELLS = 2**24


def grow_tree(sample: Sample, weights: Array, categories: list[list[str] | None], max_nodes: int) -> Tree:
    """The tree for ``sample``, in which a row of class ``k`` stands for ``weights[k]`` rows."""
    encoding = Encoding.learn(sample.table, categories)
    n_rows, n_classes, width = sample.size, len(weights), len(encoding.source)
    limit = min(max_nodes, max(_TREE_CELLS // (width * (width + 2 * n_classes)), 1), n_rows)
    links, guessed, gaps = np.zeros((limit, 7), np.intp), np.zeros(limit, np.intp), np.zeros((limit, 2))
    coef, intercept = np.empty((limit, n_classes, width)), np.empty((limit, n_classes))
    rows, xlogx = np.arange(n_rows), np.arange(n_rows + 1.0)
    xlogx[1:] *= np.log(xlogx[1:])
    features, scaled = encoding.apply(sample.table), weights * (n_rows / sample.seen)
    fisher.grow(features, sample.codes, scaled, rows, xlogx, links, guessed, gaps, coef, intercept)

    reachable = [0]
    for node in reachable:
        first = links[node, fisher.FIRST_CHILD]
        reachable += range(first, first + links[node, fisher.N_CHILDREN])
    kept = np.array(reachable)
    links = links[kept]
    tree = Tree.blank(encoding, len(kept), n_classes, linear=True)
    tree.n_children[:] = links[:, fisher.N_CHILDREN]
    leaves = np.flatnonzero(tree.n_children == 0)
    tree.coef[leaves], tree.intercept[leaves] = coef[kept[leaves]], intercept[kept[leaves]]
    if len(kept) > 1:
        splits = np.flatnonzero(tree.n_children)
        tree.first_child[splits] = (tree.n_children.cumsum() - tree.n_children + 1)[splits]
        tree.feature[splits] = links[splits, fisher.FEATURE]
        cuts = np.flatnonzero(tree.feature != BY_SCORE)
        tree.if_missing[cuts] = links[cuts, fisher.IF_MISSING]
        below, above = gaps[kept[cuts]].T
        tree.set_cuts(cuts, (below + above) / 2, above - below)
        parents = np.repeat(splits, tree.n_children[splits])
        scored = np.flatnonzero(tree.feature[parents] == BY_SCORE)
        source = kept[parents[scored]], guessed[kept[scored + 1]]
        tree.vector[scored + 1], tree.offset[scored + 1] = coef[source], intercept[source]

    leaves = leaves[np.argsort(links[leaves, fisher.START])]
    codes = sample.codes[rows]
    tree.count(np.repeat(leaves, links[leaves, fisher.STOP] - links[leaves, fisher.START]), codes, weights[codes])
    return tree
