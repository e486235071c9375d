"""Data on which a careless optimum classifies nothing."""

import tracemalloc
import warnings

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from optclass import HyperplaneClassifier, InvalidInputError, load, read_table, save
from optclass.core.conditioning.hull import triangle_of
from optclass.gauges import Ellipsoidal, Lp, Polyhedral
from optclass.prepare import Preparer
from tests.hyperplane.brute_force import optimum, overlapping

MIXED = ["colic", "credit-a", "credit-g", "heart-c", "hepatitis", "vote"]


@pytest.mark.parametrize("method", ["auto", "enumeration", "pyomo"])
@pytest.mark.parametrize("gauge", ["standardized", "mahalanobis", "l1", "l2", "linf"])
def test_a_constant_column_changes_nothing(gauge, method):
    X, y = overlapping(0)
    model = HyperplaneClassifier(gauge, method=method).fit(np.insert(X, 1, 0.1, axis=1), y)
    assert model.certificate_.objective == pytest.approx(optimum(X, y, gauge, "sum"), rel=1e-6)
    assert model.coef_[0, 1] == 0


@pytest.mark.parametrize("p", [1, 1.5, 2, np.inf])
def test_a_repeated_column_only_lengthens_moves_along_it(p):
    X, y = overlapping(1)
    model = HyperplaneClassifier(Lp(p), time_limit=None).fit(X[:, [0, 1, 1]], y)
    assert model.certificate_.status == "optimal"
    assert model.certificate_.objective == pytest.approx(optimum(X * [1, 2 ** (1 / p)], y, Lp(p), "sum"), rel=1e-6)


def test_distances_are_measured_inside_the_hull_of_collinear_columns():
    X, y = overlapping(2)
    basis = np.array([[1, 0], [0, 1], [2, -3.0]])
    matrix = np.diag([1, 2, 3.0])
    angles = np.arctan2(*np.array([[0, 1], [1, 0], [2, 3], [0, -1], [-1, 0], [-2, -3]]).T)
    corners = np.column_stack([np.cos(angles), np.sin(angles)])  # Where one of the three columns is 0.
    inside = {
        "l1": Polyhedral(corners / np.abs(corners @ basis.T).sum(axis=1, keepdims=True)),
        Ellipsoidal(matrix): Ellipsoidal(basis.T @ matrix @ basis),
        "mahalanobis": "mahalanobis",
    }
    for gauge, section in inside.items():
        model = HyperplaneClassifier(gauge).fit(X @ basis.T + 7, y)
        assert model.certificate_.objective == pytest.approx(optimum(X, y, section, "sum"), rel=1e-6)


def test_more_columns_than_rows_give_the_margin_of_a_support_vector_machine():
    from sklearn.svm import SVC

    X, y = np.random.default_rng(0).normal(size=(12, 40)), np.arange(12) % 2
    peer = SVC(kernel="linear", C=1e6, tol=1e-9).fit(X, y).coef_
    assert HyperplaneClassifier("l2").fit(X, y).coef_ == pytest.approx(peer / np.linalg.norm(peer), abs=1e-3)


@pytest.mark.parametrize("gauge", ["l1", "l2", "linf", "standardized"])
@pytest.mark.parametrize("size", [1e-9, 1e9])
def test_the_size_of_the_numbers_changes_nothing(gauge, size):
    X, y = overlapping(3, 30, 3)
    plain, scaled = (HyperplaneClassifier(gauge).fit(X * s, y) for s in (1, size))
    factor = 1 if gauge == "standardized" else size
    assert scaled.certificate_.objective == pytest.approx(plain.certificate_.objective * factor, rel=1e-6)
    assert (scaled.predict(X * size) == plain.predict(X)).all()


@pytest.mark.parametrize("rare", [[1, 1, 1], [1, 1, 1, 0]], ids=["costless", "costly"])
def test_rows_on_the_plane_are_decided_by_a_second_step(rare, tmp_path):
    rng = np.random.default_rng(0)
    y = np.append(rare, np.arange(200) % 2)
    X = np.column_stack([rng.normal(size=(len(y), 2)) + 1.5 * y[:, None], np.arange(len(y)) < len(rare)])
    model = HyperplaneClassifier("l2").fit(X, y)
    assert model.certificate_.status == "optimal" and len(model.support_) == 200
    assert model.certificate_.objective == pytest.approx(len(rare) - 3, abs=1e-6)
    assert model.costs(X, y).sum() == pytest.approx(model.certificate_.objective)
    assert model.score(X, y) > LogisticRegression().fit(X, y).score(X, y) - 0.015
    assert (model.predict(X) == (X @ model.coef_[0] + model.intercept_[0] > 0)).all()
    first, second = (X @ model.rule_.steps[:, :-1].T + model.rule_.steps[:, -1]).T
    assert (model.predict(X) == (np.where(np.abs(first) < 1e-12, second, first) > 0)).all()
    assert "Step 2" in model.describe()
    save(model, tmp_path / "model.json")
    assert (load(tmp_path / "model.json").decision_function(X) == model.decision_function(X)).all()


def test_a_row_exactly_on_the_plane_goes_to_the_first_class():
    model = HyperplaneClassifier("l2").fit([[-1.0], [1.0]], ["a", "b"])
    assert (model.decision_function([[0.0]]), model.predict([[0.0]]), model.costs([[0.0]], ["b"])) == (0, "a", 0)


def test_constant_columns_alone_are_refused():
    with pytest.raises(InvalidInputError, match="Every column is constant"):
        HyperplaneClassifier().fit([[0.3, 1], [0.1 + 0.2, 1]], [0, 1])


@pytest.mark.parametrize("name", ["study/ionosphere", "study/spambase"] + [f"mixed/{name}" for name in MIXED])
def test_real_tables_are_classified_about_as_well_as_by_logistic_regression(name, shared):
    X, y = read_table(shared / f"data/{name}.arff.gz")
    X = scale(Preparer.light().fit_transform(X, y))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = HyperplaneClassifier(max_nodes=20, time_limit=None).fit(X, y)
    assert model.score(X, y) > LogisticRegression(max_iter=1000).fit(X, y).score(X, y) - 0.03


@pytest.mark.parametrize("p", [1, 1.2, 3, np.inf])
@pytest.mark.parametrize("columns", [15, 60])
def test_a_wide_table_gets_the_widest_margin_under_any_norm(p, columns):
    """The rows lie in a subspace, so the oracle moves the two classes' convex hulls together inside it."""
    import cvxpy as cp

    rng = np.random.default_rng(columns)
    X, y = rng.normal(size=(10, columns)) * rng.uniform(0.1, 10, columns), np.arange(10) % 2
    shares = cp.Variable((2, 5), nonneg=True)
    gap = cp.pnorm(shares[1] @ X[y == 1] - shares[0] @ X[y == 0], p)
    nearest = cp.Problem(cp.Minimize(gap), [cp.sum(shares, axis=1) == 1]).solve("CLARABEL")
    model = HyperplaneClassifier(Lp(p)).fit(X, y)
    assert Lp(p).dual(model.coef_[0]) == pytest.approx(1, rel=1e-7)
    assert ((2 * y - 1) * model.decision_function(X)).min() == pytest.approx(nearest / 2, rel=1e-5)


@pytest.mark.parametrize("gauge", ["standardized", "mahalanobis", "l2"])
def test_memory_is_linear_in_the_columns_of_a_wide_table(gauge):
    X, y = np.random.default_rng(0).normal(size=(12, 20_000)), np.arange(12) % 2
    HyperplaneClassifier(gauge).fit(X[:, :20], y)
    tracemalloc.start()
    try:
        assert HyperplaneClassifier(gauge).fit(X, y).score(X, y) == 1
        assert tracemalloc.get_traced_memory()[1] < 20 * X.nbytes
    finally:
        tracemalloc.stop()


def test_other_gauges_refuse_a_table_that_is_too_wide():
    with pytest.raises(InvalidInputError, match="2,001 columns"):
        HyperplaneClassifier("l1").fit(np.eye(4, 2001), [0, 1, 0, 1])


@pytest.mark.parametrize("blur", [1, 1e-2, 1e-7])
def test_a_large_tables_triangle_is_as_good_as_householders(blur):
    X = np.random.default_rng(0).normal(size=(60_000, 5)) * [1e-9, 1, 1, 1e9, 1]
    X[:, 4] = X[:, 1] + blur * X[:, 4]
    np.testing.assert_allclose(np.abs(np.diag(triangle_of(X))), np.abs(np.diag(np.linalg.qr(X).R)), rtol=1e-10)
