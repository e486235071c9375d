"""Blocks of rows go through a tree as single rows do in a plain loop."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from optclass import InvalidInputError
from optclass.trees import ICEClassifier, IIMDTClassifier, IncrementalTreeClassifier
from optclass.trees.encoding import MISSING, NUMBER


def walk(tree, cells):
    """One row's last node and probabilities, from the definition in the docstring of Tree."""
    code, cell = tree.encoding, cells[tree.encoding.source]
    marks = np.where(np.isnan(cell), np.where(code.level == MISSING, 1.0, np.nan), cell == code.level)
    given = np.where(code.level == NUMBER, cell, marks)
    features, node = np.nan_to_num((given - code.center) / code.scale), 0
    while children := tree.children(node):
        if tree.feature[node] < 0:
            node = children[(tree.vector[children] @ features + tree.offset[children]).argmax()]
        elif not np.isnan(value := given[tree.feature[node]]):
            node = children[int(value > tree.threshold[node])]
        elif tree.if_missing[node] >= 0:
            node = children[tree.if_missing[node]]
        else:
            break
    counts = tree.counts[node]
    if children or not len(tree.coef):
        return node, counts / counts.sum()
    shares = softmax(tree.coef[node] @ features + tree.intercept[node])
    return node, (shares * counts.sum() + 1 / len(counts)) / (counts.sum() + 1)


@pytest.mark.parametrize("model", [IncrementalTreeClassifier(), IIMDTClassifier(40), ICEClassifier()], ids=type)
@pytest.mark.parametrize(("width", "n_classes"), [(1, 2), (3, 3), (4, 9), (7, 2), (10, 17), (45, 4)])
@pytest.mark.parametrize("gaps", [0, 1, 2], ids=["complete", "new gaps", "gaps in training"])
def test_nodes_classes_and_probabilities_are_those_of_a_plain_walk(model, width, n_classes, gaps):
    rng = np.random.default_rng(width)
    y = rng.integers(n_classes, size=3000)
    X = 2 * rng.normal(size=(n_classes, 2, width))[y, rng.integers(2, size=len(y))] + rng.normal(size=(len(y), width))
    holed = np.where(rng.random(X.shape) < 0.05 * bool(gaps), np.nan, X)
    model.fit((holed if gaps == 2 else X)[:2197], y[:2197])
    test = holed[2197:]
    nodes, chances = map(np.array, zip(*(walk(model.tree_, row) for row in test), strict=True))
    for table in (test, np.asfortranarray(test), np.repeat(test, 2, axis=1)[:, ::2]):
        np.testing.assert_array_equal(model.apply(table), nodes)
        np.testing.assert_array_equal(model.predict(table), chances.argmax(axis=1))
        np.testing.assert_allclose(model.predict_proba(table), chances, rtol=1e-9)
    np.testing.assert_array_equal(model.predict_proba(test[:1]), model.predict_proba(test)[:1])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("row", "column"), [(0, 0), (5, 3), (2, 4), (6, 1), (6, 4)])
def test_an_infinite_cell_is_refused_wherever_it_stands(order, row, column):
    X = np.random.default_rng(0).normal(size=(7, 5))
    names, cells = list("abcde"), np.array(X, order=order)
    model = IncrementalTreeClassifier().fit(pd.DataFrame(X, columns=names), np.arange(7) % 2)
    cells[row, column] = -np.inf
    with pytest.raises(InvalidInputError, match=f"{names[column]}' has an infinite value .* row {row}"):
        model.predict(pd.DataFrame(cells, columns=names, copy=False))
