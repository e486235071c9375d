import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from optclass import InvalidInputError, load, save
from optclass.trees import ICEClassifier, IIMDTClassifier, IncrementalTreeClassifier

TREES = [IncrementalTreeClassifier, IIMDTClassifier, ICEClassifier]
every_tree = pytest.mark.parametrize("make", TREES)


@every_tree
def test_passes_scikit_learns_checks(make):
    excused = {}
    if make is IIMDTClassifier:
        excused["check_classifiers_classes"] = "Its 30 rows do not fill a leaf, so the root predicts its majority."
    estimator_checks.check_estimator(make(), expected_failed_checks=excused, on_skip=None)
    estimator_checks.check_dataframe_column_names_consistency(make.__name__, make())


def test_iimdt_passes_the_excused_check_with_small_leaves():
    estimator_checks.check_classifiers_classes("IIMDTClassifier", IIMDTClassifier(leaf_size=10))


@every_tree
def test_layout_pickle_and_compacting_do_not_matter(make):
    X, y = load_wine(return_X_y=True)
    X = X.astype(np.float32)
    other = np.asfortranarray(X, np.float64)
    other.flags.writeable = False
    expected = make().fit(X, y).predict_proba(X)
    for table in other, pd.DataFrame(other):
        model = pickle.loads(pickle.dumps(make().fit(table, y))).compact()
        np.testing.assert_array_equal(model.predict_proba(table), expected)
    with pytest.raises(InvalidInputError, match="compacted"):
        model.partial_fit(table, y)


@every_tree
def test_a_saved_tree_goes_on_learning_as_the_original_does(make, tmp_path):
    X, y = load_wine(return_X_y=True, as_frame=True)
    model = make().partial_fit(X[:100], y[:100]).partial_fit(X[100:105], y[100:105])
    save(model, tmp_path / "tree.json")
    copy = load(tmp_path / "tree.json")
    for rows in slice(105, 110), slice(110, None):
        expected = model.partial_fit(X[rows], y[rows]).predict_proba(X)
        np.testing.assert_array_equal(copy.partial_fit(X[rows], y[rows]).predict_proba(X), expected)


def test_grid_search_in_two_processes():
    pipeline = make_pipeline(StandardScaler(), IncrementalTreeClassifier())
    grid = {"incrementaltreeclassifier": [make() for make in TREES]}
    assert (
        GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(*load_wine(return_X_y=True)).best_score_
        > 0.9
    )


@every_tree
@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0), (1e-9, 0), (1e200, 0), (1e-200, 0), (1, 1e9)])
def test_units_do_not_matter(make, scale, shift):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    y = (X[:, 0] * X[:, 1] > 0.2).astype(int)
    moved = X * scale + shift
    np.testing.assert_array_equal(make().fit(moved, y).predict(moved), make().fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("model", "word"),
    [
        (IncrementalTreeClassifier(max_rows=0), "max_rows"),
        (IncrementalTreeClassifier(max_nodes=2.5), "max_nodes"),
        (IncrementalTreeClassifier(random_state="a"), "seed"),
        (IIMDTClassifier(leaf_size=1), "leaf_size"),
        (ICEClassifier(fraction=1.5), "fraction"),
        (ICEClassifier(epoch_size=0), "epoch_size"),
    ],
)
def test_a_bad_parameter_is_named(model, word):
    with pytest.raises(InvalidInputError, match=word):
        model.fit([[0.0], [1.0]], [0, 1])


def test_limits_are_refused():
    with pytest.raises(InvalidInputError, match="2,001 columns"):
        IncrementalTreeClassifier().fit(np.zeros((2, 2001)), [0, 1])
    with pytest.raises(InvalidInputError, match="1,001 classes"):
        IIMDTClassifier().fit(np.zeros((1001, 1)), np.arange(1001))
    with pytest.raises(InvalidInputError, match="no chunks"):
        ICEClassifier().fit_chunks([])


@every_tree
def test_a_bad_chunk_is_refused_and_loses_nothing(make):
    X, y = load_wine(return_X_y=True, as_frame=True)
    model = make().fit(X, y)
    before = model.predict_proba(X)
    bad = {
        "mix types": (X, y.astype(str)),
        "held numbers": (X.assign(ash="low"), y),
        "infinite": (X.assign(ash=np.inf), y),
        "feature names": (X.iloc[:, 1:], y),
    }
    for message, chunk in bad.items():
        with pytest.raises(InvalidInputError, match=message):
            model.partial_fit(*chunk)
    np.testing.assert_array_equal(model.predict_proba(X), before)
    assert model.partial_fit(X, y).class_count_.sum() == 2 * len(X)
