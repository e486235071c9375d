import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from optclass.experiments.peers.trees import clean_rows, stream
from optclass.trees import ICEClassifier, IIMDTClassifier, IncrementalTreeClassifier
from optclass.trees.sample import Sample

SMALL = {
    "incremental": lambda: IncrementalTreeClassifier(max_rows=500, max_nodes=15),
    "IIMDT": lambda: IIMDTClassifier(leaf_size=10, max_nodes=40),
    "ICE": lambda: ICEClassifier(epoch_size=200, max_rows=300, max_nodes=15),
}
every_tree = pytest.mark.parametrize("make", SMALL.values(), ids=SMALL)


def feed(model, X, y, size):
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model


@pytest.mark.parametrize("size", [7, 100])
def test_digits_sorted_by_class_are_within_two_points_of_shuffled(size):
    X, y = load_digits(return_X_y=True)
    order = np.argsort(y[::2], kind="stable")
    shuffled = IncrementalTreeClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    model = feed(IncrementalTreeClassifier(), X[::2][order], y[::2][order], size)
    assert model.score(X[1::2], y[1::2]) >= shuffled - 0.02 > 0.9


@pytest.mark.parametrize("concept", ["mixture", "network"])
def test_a_sorted_stream_longer_than_the_sample_is_within_two_points_of_shuffled(concept):
    test = clean_rows(concept, 20_000)
    shuffled, ordered = (
        IncrementalTreeClassifier(40_000).fit_chunks(stream(concept, 100_000, by_class=by_class)).score(*test)
        for by_class in (False, True)
    )
    assert ordered >= shuffled - 0.02 > 0.75


def test_a_stream_sorted_by_a_column_is_noticed_though_the_class_shares_stay():
    X = np.random.default_rng(0).uniform(-1, 1, (20_000, 2))
    X = X[np.argsort(X[:, 0])]
    y = X[:, 0] * X[:, 1] > 0
    assert feed(IncrementalTreeClassifier(max_rows=2_000), X, y, 500).score(X, y) > 0.95


@every_tree
def test_memory_stays_flat_past_every_cap_and_every_row_is_counted(make):
    rng, model, sizes = np.random.default_rng(0), make(), []
    for _ in range(40):
        X = rng.normal(size=(500, 3))
        X[rng.random(X.shape) < 0.05] = np.nan
        model.partial_fit(X, np.where(rng.random(500) < 0.2, 2, X[:, 0] * X[:, 1] > 0))
        sizes.append(len(pickle.dumps(model)))
        assert model.tree_.n_nodes <= model.max_nodes
        np.testing.assert_allclose(model.tree_.counts[0], model.class_count_)
    assert max(sizes[10:]) <= 1.2 * max(sizes[:10])


@every_tree
@pytest.mark.parametrize("before", [50, 3_000])
def test_classes_and_categories_may_first_appear_late(make, before):
    rng, model = np.random.default_rng(0), make()

    def rows(n, labels):
        y = rng.choice(labels, n)
        return pd.DataFrame({"x": rng.normal(size=n) + [6.0 * len(label) for label in y], "kind": y}), y

    model.partial_fit(*rows(before, ["m", "zz"]))
    for _ in range(5):
        model.partial_fit(*rows(400, ["m", "zz", "aaaaa"]))
    assert model.classes_.tolist() == ["aaaaa", "m", "zz"]
    assert model.score(*rows(300, ["m", "zz", "aaaaa"])) > 0.95


@every_tree
def test_a_column_that_starts_empty_takes_the_kind_of_its_first_cells(make):
    model = make().partial_fit(pd.DataFrame({"a": [np.nan] * 2, "b": pd.Categorical([None] * 2)}), [0, 1])
    X = pd.DataFrame({"a": ["u", "v"] * 50, "b": [0.5, 0.5] * 50})
    assert model.partial_fit(X, [0, 1] * 50).score(X, [0, 1] * 50) == 1
    assert model.categories_ == [["u", "v"], None]


@every_tree
def test_one_row_at_a_time_and_announced_classes(make):
    model = make().partial_fit([[0.0]], ["a"], classes=["a", "b", "c"])
    assert model.predict([[9.0]]).tolist() == ["a"]
    feed(model, np.array([[0.0], [5.0]] * 30), np.array(["a", "c"] * 30), 1)
    assert model.predict([[0.0], [5.0]]).tolist() == ["a", "c"]
    assert model.predict_proba([[0.0]]).shape == (1, 3)


def test_an_identifier_column_stops_growing(monkeypatch):
    monkeypatch.setattr("optclass.trees.base.MAX_CATEGORIES", 100)
    X = pd.DataFrame({"id": [f"n{i}" for i in range(600)], "x": np.arange(600) % 2})
    model = feed(IncrementalTreeClassifier(), X, X["x"], 70)
    assert len(model.categories_[0]) == 100
    assert model.score(X, X["x"]) == 1


def test_the_sample_is_even_over_the_stream_and_keeps_a_rare_class():
    sample, codes = Sample.empty(2_000, 1), (np.arange(100_000) >= 10).astype(np.intp)
    for start in range(0, 100_000, 3_000):
        sample.add(np.arange(100_000.0)[start : start + 3_000, None], codes[start : start + 3_000], 2, seed=0)
    assert (sample.codes == 0).sum() == 10
    assert len(np.unique(sample.table)) == 2_000
    assert np.histogram(sample.table, bins=4)[0] == pytest.approx(500, abs=70)


@every_tree
@pytest.mark.parametrize("seed", range(12))
def test_any_stream_gives_proper_probabilities(make, seed):
    rng, model = np.random.default_rng(seed), make()
    width, n_classes = rng.integers(1, 6), rng.integers(1, 7)
    for n in rng.choice([1, 2, 30, 400], 6):
        X = np.round(rng.standard_cauchy((n, width)), rng.integers(3)) * 10.0 ** rng.choice([0, 0, 0, 150], width)
        X[:, rng.random(width) < 0.2] = 3.0
        X[rng.random(X.shape) < rng.choice([0, 0.3, 1.0])] = np.nan
        chances = model.partial_fit(X, rng.integers(n_classes, size=n)).predict_proba(X)
        assert (chances >= 0).all()
        np.testing.assert_allclose(chances.sum(axis=1), 1)
        np.testing.assert_array_equal(model.classes_[chances.argmax(axis=1)], model.predict(X))
        np.testing.assert_allclose(model.tree_.counts[0], model.class_count_)
        assert "nan" not in model.rules()
