"""In the baselines, the trees and the preparation, neither a column's origin nor a row's batch changes a result."""

import numpy as np
import pandas as pd
import pytest

from optclass.baselines import AODE, FBC, GAODE, HAODE, HODE, TAN, NaiveBayes
from optclass.prepare import CategoryNumberer, Preparer
from optclass.trees import ICEClassifier, IIMDTClassifier, IncrementalTreeClassifier

MODELS = [NaiveBayes, AODE, HAODE, GAODE, TAN, HODE, FBC, IncrementalTreeClassifier, IIMDTClassifier, ICEClassifier]


def rows(n, n_classes):
    """Whole numbers, so that a shift is exact: two measurements, a start, an end, an ID, a rare flag and a constant."""
    rng = np.random.default_rng(n_classes)
    y, start = rng.integers(n_classes, size=n), rng.integers(3_600, size=n)
    rare = (np.arange(n) % 90 == 1) * 1.0
    y[rare > 0] = 0
    measured = (10 * rng.normal(size=(n, 2)) + 6 * y[:, None]).round()
    return np.c_[measured, start, start + rng.integers(1, 50, n) + 9 * y, rng.permutation(n), rare, np.ones(n)], y


@pytest.mark.parametrize("origin", [1.7e9, 1.7e12])
@pytest.mark.parametrize("kind", MODELS)
def test_a_shift_leaves_the_labels_as_they_are(kind, origin):
    X, y = rows(2_500, 3)
    near, far = kind().fit(X, y), kind().fit(X + origin, y)
    np.testing.assert_array_equal(far.predict(X + origin), near.predict(X))
    np.testing.assert_allclose(far.predict_proba(X + origin), near.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("numbers", ["auto", "bins", "normal", "power"])
def test_a_shift_leaves_the_preparation_as_it_is(numbers):
    X, y = rows(300, 2)
    X[::7, 2] = np.nan
    near, far = (Preparer(numbers).fit_transform(cells, y) for cells in (X, X + 1.7e15))
    np.testing.assert_array_equal(far, near)


def test_categories_are_numbered_by_a_column_far_from_zero():
    X = pd.DataFrame({"shift": list("abcb") * 5, "clock": 1.7e15 + np.array([0, 1, 4, 1] * 5)})
    assert CategoryNumberer("clock", smooth=0).fit_transform(X)[:3, 0].tolist() == [0, 0.25, 1]


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("kind", MODELS)
def test_a_rows_probabilities_are_the_same_bits_in_any_batch_and_layout(kind, n_classes):
    X, y = rows(1_500, n_classes)
    X = X * 1.1 + 1.7e12 * (np.arange(7) > 1)
    X[50::11, 1] = np.nan
    model = kind().fit(X, y)
    for answer in model.predict_proba, model.predict:
        expected = answer(X)
        for same in np.asfortranarray(X), pd.DataFrame(X), np.repeat(X, 2, axis=1)[:, ::2]:
            np.testing.assert_array_equal(answer(same), expected)
        np.testing.assert_array_equal(answer(np.tile(X[::-1], (4, 1)))[-len(X) :], expected[::-1])
        for part in slice(1, 48), slice(3, None), *(slice(i, i + 1) for i in range(45, 65)):
            np.testing.assert_array_equal(answer(X[part]), expected[part])
