"""What every Bayesian classifier must do."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from optclass import InvalidInputError, baselines
from optclass.baselines import AODE, FBC, GAODE, HAODE, HODE, TAN, MDLDiscretizer, NaiveBayes

CLASSIFIERS = [NaiveBayes, AODE, HAODE, GAODE, TAN, HODE, FBC]
DISCRETIZERS = [getattr(baselines, name) for name in baselines.__all__ if name[1:].endswith("Discretizer")]
every = pytest.mark.parametrize("kind", CLASSIFIERS)


@pytest.fixture
def table():
    X, y = load_wine(return_X_y=True, as_frame=True)
    X = X.iloc[:, [0, 6, 9, 12]].assign(
        shade=pd.cut(X["hue"], 3, labels=["dark", "mid", "pale"]), cask=np.where(X["ash"] > 2.3, "oak", "steel")
    )
    return X.mask(np.random.default_rng(0).random(X.shape) < 0.1), y.map({0: "c", 1: "a", 2: "b"})


@pytest.mark.parametrize("kind", CLASSIFIERS + DISCRETIZERS)
def test_scikit_learns_checks_pass(kind):
    check_estimator(kind(), on_skip=None)
    check_dataframe_column_names_consistency(kind.__name__, kind())


def test_a_grid_search_in_two_processes_finds_what_one_does(table):
    pipeline = make_pipeline(MDLDiscretizer(), NaiveBayes())
    grid = {"naivebayes": [kind(categorical_features="all") for kind in CLASSIFIERS]}
    one, two = (GridSearchCV(pipeline, grid, cv=2, n_jobs=n, error_score="raise").fit(*table) for n in (1, 2))
    assert one.cv_results_["mean_test_score"].tolist() == two.cv_results_["mean_test_score"].tolist()
    assert two.cv_results_["mean_test_score"].min() > 0.75


@every
def test_a_copy_predicts_the_same_and_describes_itself(kind, table):
    model = kind().fit(*table)
    for other in pickle.loads(pickle.dumps(model)), clone(model).fit(*table):
        np.testing.assert_array_equal(other.predict_proba(table[0]), model.predict_proba(table[0]))
    assert all(word in model.describe() for word in ["alcohol", "shade", "pale", "oak", "a (71)"])
    assert model.likelihoods("shade").sum().tolist() == pytest.approx([1, 1, 1])


@every
def test_the_layout_of_a_table_does_not_matter(kind):
    X, y = load_wine(return_X_y=True)
    X = X.astype(np.float32)
    frozen = np.asfortranarray(X, dtype=np.float64)
    frozen.flags.writeable = False
    expected = kind().fit(X, y).predict_proba(X)
    for same in frozen, pd.DataFrame(X).add_prefix("x"), pd.DataFrame(frozen).astype("Float64"), X.tolist():
        np.testing.assert_array_equal(kind().fit(same, y).predict_proba(same), expected)


@every
def test_a_new_category_is_a_missing_value(kind, table):
    X, y = table
    model = kind().fit(X, y)
    found = model.predict_proba(X.assign(cask="clay"))
    assert np.isfinite(found).all()
    np.testing.assert_array_equal(found, model.predict_proba(X.assign(cask=np.nan)))


@pytest.mark.parametrize("codes", [(0, 1, 2, 3), (7, 3, 200, 5), (-1, 0.5, 1e6, 2), ("b", "a", "z", "c")])
def test_categories_may_be_any_values(codes):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 3, (60, 3)), rng.integers(0, 2, 60)
    Z = np.vstack([X, [3, 0, 1]])
    expected = AODE().fit(pd.DataFrame(X).astype(str), y).predict_proba(pd.DataFrame(Z).astype(str))
    found = AODE(categorical_features="all").fit(np.array(codes)[X], y).predict_proba(np.array(codes)[Z])
    np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("kind", [NaiveBayes, AODE, HAODE, GAODE, TAN])
def test_batches_on_fixed_bins_give_one_fit(kind, table):
    X, y = table
    X = X.assign(late=np.where(y == "b", X["cask"], "none"), steady=np.where(y == "c", 5.0, X["alcohol"]))
    X["absent"] = X["proline"].where(y != "c")
    options = {} if kind is GAODE else {"discretizer": FrozenEstimator(MDLDiscretizer().fit(X, y))}
    weights, model = np.random.default_rng(0).uniform(0.5, 2, len(y)), kind(**options)
    for rows in slice(0, 50), slice(50, 120), slice(120, None):  # The rows are sorted by class.
        model.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
    assert model.classes_.tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(model.predict_proba(X), kind(**options).fit(X, y, weights).predict_proba(X), atol=1e-10)


def test_a_refused_batch_leaves_the_model_as_it_was(table):
    X, y = table
    model = AODE().partial_fit(X, y, classes=["a", "b", "c", "d"])
    before = model.predict_proba(X)
    with pytest.raises(InvalidInputError, match="mix types"):
        model.partial_fit(X.assign(cask="clay"), np.arange(len(y)) % 2)
    assert before.shape[1] == 4
    np.testing.assert_array_equal(model.predict_proba(X), before)


@every
def test_long_tables_give_what_their_distinct_rows_do_with_weights(kind, table):
    X, y = table
    rows = np.tile(np.arange(len(y)), 30)
    found = kind().fit(X.iloc[rows], y.iloc[rows]).predict_proba(X.iloc[rows])
    expected = kind().fit(X, y, np.full(len(y), 30)).predict_proba(X)
    np.testing.assert_allclose(found, expected[rows], atol=1e-9)


@every
def test_hundreds_of_columns_do_not_underflow(kind):
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    X = rng.normal(size=(120, 400)) + y[:, None]
    model = kind(**{} if kind is GAODE else {"discretizer": baselines.EqualFrequencyDiscretizer(3)}).fit(
        X[:100], y[:100]
    )
    assert model.predict(X[100:]).tolist() == y[100:].tolist()
    far = np.vstack([X[:2], X[:2] * 1e300])
    assert np.isfinite(model.predict_log_proba(far)).all()
    assert model.predict_proba(far).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("kind", [HAODE, GAODE])
def test_units_do_not_matter(kind):
    X, y = load_wine(return_X_y=True)
    X[:, 3] = 0.1
    scaled = (X + 1000 * (np.arange(13) % 2)) * np.logspace(-200, 200, 13)
    expected = kind().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(kind().fit(scaled, y).predict_proba(scaled), expected, atol=1e-9)


@every
def test_degenerate_tables_give_the_majority(kind):
    X = pd.DataFrame({"empty": np.nan, "constant": 3.0, "no words": pd.Categorical([None] * 9)})
    assert kind().fit(X, [1] * 6 + [0] * 3).predict(X).tolist() == [1] * 9
    assert kind().fit([[1.0]], ["only"]).predict([[2.0]]).tolist() == ["only"]


@pytest.mark.parametrize("kind", [AODE, HAODE, GAODE, TAN, FBC])
def test_counts_that_would_not_fit_are_refused_by_the_columns_name(kind):
    n = 30_000
    X = pd.DataFrame(
        {"age": np.arange(n) % 70, "street": (np.arange(n) // 2).astype(str), "id": np.arange(n).astype(str)}
    )
    model = kind().fit(X[:50], np.arange(50) % 2)
    tracemalloc.start()
    with pytest.raises(InvalidInputError, match="column 'id' has the most values, 30,000"):
        model.fit(X, np.arange(n) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_the_discretizer_given_is_left_unfitted(table):
    discretizer = MDLDiscretizer()
    model = AODE(discretizer).fit(*table)
    assert not hasattr(discretizer, "cut_points_")
    assert model.discretizer_.describe() == clone(discretizer).fit(*table).describe()
    np.testing.assert_array_equal(AODE("mdl").fit(*table).predict_proba(table[0]), model.predict_proba(table[0]))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (NaiveBayes("best"), "Unknown discretizer 'best'"),
        (NaiveBayes(KBinsDiscretizer()), "in a Pipeline"),
        (NaiveBayes(FrozenEstimator(baselines.EqualWidthDiscretizer().fit([[0], [1]]))), "other columns"),
        (NaiveBayes(alpha=0), "alpha is 0"),
        (AODE(min_count=-1), "min_count is -1"),
        (HAODE(variance_floor=0), "variance_floor is 0"),
        (HODE(n_states=0), "n_states is 0"),
        (TAN(parents=[-1, 0]), "each of the 6 columns"),
        (TAN(parents=[-1, 2, 3, 1, 0, 0]), "cycle"),
    ],
)
def test_a_bad_parameter_is_named(model, message, table):
    with pytest.raises(InvalidInputError, match=message):
        model.fit(*table)


@every
def test_a_declared_class_with_no_rows_counts_in_the_smoothing_only(kind, table):
    X, y = table
    declared = y.astype(pd.CategoricalDtype(["c", "b", "aa", "a"]))
    model = kind().fit(X, declared)
    assert model.classes_.tolist() == model.likelihoods("shade").columns.tolist() == ["a", "b", "c"]
    chances = model.predict_proba(X)
    assert roc_auc_score(y, chances, multi_class="ovr") > 0.9
    np.testing.assert_array_equal(model.predict(X), model.classes_[chances.argmax(axis=1)])
    assert "aa" not in model.describe()
    if hasattr(model, "partial_fit"):
        announced = kind().partial_fit(X, y, classes=["aa"]).predict_proba(X)[:, [0, 2, 3]]
        np.testing.assert_allclose(chances, announced / announced.sum(axis=1, keepdims=True), atol=1e-12)
        assert model.partial_fit(X[:1], ["aa"]).classes_.tolist() == ["a", "aa", "b", "c"]
