"""The short cuts for plain numbers give what the general path gives."""

import numpy as np
import pandas as pd
import pytest

from optclass import HyperplaneClassifier, InvalidInputError, LikelihoodClassifier, PrototypeClassifier
from optclass.baselines import NaiveBayes
from optclass.prepare import MissingValueEncoder
from optclass.trees import IncrementalTreeClassifier

Y = np.arange(9000) % 2
X = (8 * np.random.default_rng(0).normal(size=(len(Y), 9)) + 3 * Y[:, None]).round()
MODELS = {
    "hyperplane": (HyperplaneClassifier(method="heuristic"), "decision_function"),
    "likelihood": (LikelihoodClassifier(), "predict_proba"),
    "prototypes": (PrototypeClassifier(8, method="greedy"), "apply"),
    "bayes": (NaiveBayes(), "predict_proba"),
    "tree": (IncrementalTreeClassifier(), "predict_proba"),
    "preparation": (MissingValueEncoder(), "transform"),
}


@pytest.mark.parametrize(("model", "method"), MODELS.values(), ids=MODELS)
def test_every_type_and_layout_of_the_same_numbers_gives_the_same(model, method):
    answer = getattr(model.fit(X[:200], Y[:200]), method)
    general = np.concatenate([answer(part.astype(object)) for part in np.split(X, 9)])
    for table in X, X.tolist(), X.astype(np.float32), np.asfortranarray(X, np.int16), X.astype(">f8"):
        np.testing.assert_allclose(answer(table), general, rtol=1e-12, atol=1e-12)
    frame = pd.DataFrame(X).add_prefix("x").astype({"x1": int, "x2": np.float32})
    np.testing.assert_allclose(getattr(model.fit(frame[:200], Y[:200]), method)(frame), general, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("model", "method"), MODELS.values(), ids=MODELS)
def test_an_infinite_cell_is_named_also_in_a_column_that_the_rule_ignores(model, method, dtype):
    for column in 3, 4:
        table = np.where(np.arange(9) == 4, 1.0, X).astype(dtype)
        model.fit(table[:200], Y[:200])
        table[8765, column] = np.inf
        with pytest.raises(InvalidInputError, match=f"'x{column}' has an infinite value .* row 8765"):
            getattr(model, method)(table)


def test_booleans_in_a_list_stay_the_same_categories():
    rows = [[True, 0.5], [False, 1.5]]
    assert NaiveBayes(categorical_features=[0]).fit(rows, [0, 1]).categories_[0] == ["True", "False"]
