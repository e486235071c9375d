"""In the baselines, the trees and the preparation, neither a column's origin nor a row's batch changes a result."""

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator

from optclass.baselines import AODE, FBC, GAODE, HAODE, HODE, TAN, MDLDiscretizer, NaiveBayes
from optclass.io import load, save
from optclass.prepare import CategoryNumberer, InformationSelector, Preparer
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
        np.testing.assert_array_equal(answer(np.tile(X[::-1], (13, 1)))[-len(X) :], expected[::-1])
        for part in slice(1, 48), slice(3, None), *(slice(i, i + 1) for i in range(45, 65)):
            np.testing.assert_array_equal(answer(X[part]), expected[part])


def long_ids(origin=1_700_000_000_000_000_000):
    """IDs that floats would round to one value, beside a fraction; and classes that the IDs decide."""
    ids = np.random.default_rng(0).integers(100, size=600)
    return pd.DataFrame({"id": ids + origin, "noise": np.arange(600) % 3 / 2}), ids > 40


@pytest.mark.parametrize("origin", [1_700_000_000_000_000_000, -(2**62) - 777])
@pytest.mark.parametrize("kind", MODELS)
def test_long_integers_keep_their_digits_also_in_a_saved_model(kind, origin, tmp_path):
    (near, y), far = long_ids(0), long_ids(origin)[0]
    expected, model = kind().fit(near, y).predict_proba(near), kind().fit(far, y)
    save(model, tmp_path / "model.json")
    np.testing.assert_allclose(load(tmp_path / "model.json").predict_proba(far), expected, atol=1e-9)
    assert f"(id {'-' if origin > 0 else '+'} {abs(model.origins_[0]):.0f})" in model.describe()
    assert not hasattr(model.fit(near, y), "origins_")


@pytest.mark.parametrize("form", [lambda X: X.astype({"id": "UInt64"}), lambda X: X.astype(object).to_numpy().tolist()])
def test_long_integers_keep_their_digits_in_other_containers_and_later_batches(form):
    X, y = long_ids()
    bins = FrozenEstimator(MDLDiscretizer().fit(form(X[::2]), y[::2]))
    for model in NaiveBayes(bins), IncrementalTreeClassifier():
        assert model.partial_fit(form(X[:50]), y[:50]).partial_fit(form(X[50:]), y[50:]).score(form(X), y) == 1


def test_the_preparation_keeps_the_digits_of_long_integers():
    (near, y), far = long_ids(0), long_ids()[0]
    np.testing.assert_array_equal(Preparer().fit(far, y).transform(far), Preparer().fit(near, y).transform(near))
    light = Preparer.light().set_output(transform="pandas").fit(far, y)
    assert light.transform(far)["(id - 1700000000000000000)"].tolist() == near["id"].tolist()
    cells = np.c_[np.arange(600) % 3, far["id"]]
    np.testing.assert_array_equal(InformationSelector(1).fit_transform(cells, y)[:, 0], far["id"], strict=True)


def test_widely_spread_nanoseconds_are_cut_in_their_own_units():
    X, y = long_ids(0)
    X["id"] = X["id"] * 10**12 + 1_700_000_000_000_000_000
    assert not hasattr(model := MDLDiscretizer().fit(X, y), "origins_")
    assert model.cut_points_[0] == pytest.approx([1.7e18 + 40.5e12], abs=256)
