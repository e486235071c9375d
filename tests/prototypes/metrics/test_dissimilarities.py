from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from optclass import InvalidInputError, PrototypeClassifier
from optclass.prototypes import Binary, Combined, Dissimilarity, DynamicTimeWarping, Gower, SciPy, dissimilarity

X = np.random.default_rng(0).random((40, 5))
Y = np.arange(40) % 2
COMBINED = Combined([("dtw", slice(0, 3), 2.0), ("auto", [3, 4], 0.5)])


def test_auto_standardizes_by_the_reference_rows_and_ignores_constant_columns():
    Z = np.column_stack([X, np.full(40, 0.1)])
    new = Z[:7] + 1
    assert_allclose(dissimilarity(new, Z), cdist(new[:, :5], X, "seuclidean", V=X.var(axis=0)))


def test_a_new_row_with_a_missing_cell_is_compared_on_the_other_columns():
    new = X[:3].copy()
    new[:, 4] = np.nan
    assert_allclose(dissimilarity(new, X), dissimilarity(X[:3, :4], X[:, :4]) * np.sqrt(5 / 4), atol=1e-12)


@pytest.mark.parametrize("metric", ["auto", "gower"])
def test_equal_distances_on_a_grid_are_exact_ties(metric):
    grid = np.array(list(product(range(5), repeat=3))) * 0.1 + 0.7
    matrix = dissimilarity(grid, metric=metric)
    assert len(np.unique(matrix)) == len(np.unique(matrix.round(8)))


@pytest.mark.parametrize("name", ["euclidean", "cityblock", "chebyshev", "cosine", "canberra", "jensenshannon"])
def test_scipy_names(name):
    assert_allclose(dissimilarity(X[:9], X[9:], name), cdist(X[:9], X[9:], name), rtol=1e-10)


def test_scipy_options_are_passed_and_learned_from_the_reference_rows():
    assert_allclose(dissimilarity(X, metric=SciPy("minkowski", {"p": 3})), cdist(X, X, "minkowski", p=3))
    VI = np.linalg.inv(np.cov(X.T))
    assert_allclose(dissimilarity(X[:2] * 9, X, "mahalanobis"), cdist(X[:2] * 9, X, "mahalanobis", VI=VI))


def test_gower_by_hand(mixed):
    matrix = dissimilarity(mixed[0])
    assert not np.diag(matrix).any()
    assert_allclose(matrix[0], [0, 0.1 / 4, 1 / 3, (41 / 50 + 2) / 4, 2 / 3, (46 / 50 + 1) / 4])
    assert_allclose(dissimilarity(mixed[0], metric=Gower({"job": 3, "constant": 0}))[0, 5], (46 / 50 + 3) / 5)


def test_gower_of_rows_with_nothing_in_common():
    rows = np.array([[1.0, np.nan], [np.nan, 2.0], [np.nan, np.nan]])
    assert_array_equal(dissimilarity(rows), 1 - np.eye(3))


def test_a_new_category_differs_from_all_known_ones(mixed):
    new = mixed[0].iloc[:1].assign(town="Soria")
    assert_allclose(dissimilarity(new, mixed[0])[0, :2], [1 / 4, 1.1 / 4])


def test_binary(mixed):
    assert_array_equal(dissimilarity(mixed[0], metric=Binary(2.5)), 2.5 * (1 - np.eye(6)))


def test_hellinger():
    assert_allclose(dissimilarity([[4, 0], [0, 3], [1, 1]], metric="hellinger")[0], [0, 1, np.sqrt(1 - np.sqrt(0.5))])


def test_jensen_shannon_with_zeros_and_equal_rows():
    assert_allclose(dissimilarity([[4, 0], [0, 3], [2, 0]], metric="jensenshannon")[0], [0, np.sqrt(np.log(2)), 0])


def warp(x, z, window):
    x, z = x[~np.isnan(x)], z[~np.isnan(z)]
    table = {(-1, -1): 0.0}
    for a, b in product(range(len(x)), range(len(z))):
        if window is None or abs(a - b) <= window + abs(len(x) - len(z)):
            before = [table.get(cell, np.inf) for cell in [(a - 1, b), (a, b - 1), (a - 1, b - 1)]]
            table[a, b] = (x[a] - z[b]) ** 2 + min(before)
    return np.sqrt(table[len(x) - 1, len(z) - 1])


@pytest.mark.parametrize("window", [None, 0, 2])
def test_time_warping_follows_its_definition_on_series_of_unequal_length(window):
    random = np.random.default_rng(0)
    series = random.normal(size=(70, 9))
    series[:20, 1:][random.random((20, 8)) < 0.4] = np.nan
    expected = [[warp(x, z, window) for z in series[16:24]] for x in series]
    assert_allclose(dissimilarity(series, series[16:24], DynamicTimeWarping(window)), expected)


def test_a_function_goes_from_object_to_prototype_and_sees_the_users_cells():
    words = pd.DataFrame({"word": ["a", "abc", "abcdef"]})
    matrix = dissimilarity(words, metric=lambda x, z: max(len(z[0]) - len(x[0]), 0))
    assert_array_equal(matrix, [[0, 2, 5], [0, 0, 3], [0, 0, 0]])


def test_a_combination_is_the_weighted_sum(mixed):
    expected = 2 * dissimilarity(X[:, :3], metric="dtw") + 0.5 * dissimilarity(X[:, 3:])
    assert_allclose(dissimilarity(X, metric=COMBINED), expected)
    by_name = Combined([("gower", ["age", "job"], 1), (lambda x, z: x[0] != z[0], "town", 3)])
    assert_allclose(dissimilarity(mixed[0], metric=by_name)[0, :3], [0, 0.05, 3])


def test_each_prototype_uses_the_metric_of_its_class():
    matrix = dissimilarity(X, metric={0: "cityblock", 1: "chebyshev"}, labels=Y)
    assert_allclose(matrix, np.where(Y, cdist(X, X, "chebyshev"), cdist(X, X, "cityblock")))


@dataclass(frozen=True)
class Shortfall(Dissimilarity):
    def between(self, X, Z):
        return np.maximum(Z[None] - X[:, None], 0).sum(axis=2)


@pytest.mark.parametrize(
    "metric",
    [
        *["auto", "gower", "binary", "dtw", "hellinger", "jensenshannon", "mahalanobis", "seuclidean", "correlation"],
        *[COMBINED, {0: "cityblock", 1: "gower"}, Shortfall(), lambda x, z: abs(x[0] - 2 * z[1])],
    ],
)
def test_a_fit_equals_the_fit_on_its_precomputed_matrix(metric):
    train, test, y = X[:30], X[30:], Y[:30]
    direct = PrototypeClassifier(4, metric).fit(train, y)
    matrix = PrototypeClassifier(4, "precomputed").fit(dissimilarity(train, None, metric, y), y)
    assert direct.certificate_.objective == matrix.certificate_.objective == direct.objective_value(train, y)
    to_train = dissimilarity(test, train, metric, y)
    assert_array_equal(direct.dissimilarities(test), to_train[:, direct.prototype_indices_])
    assert_array_equal(matrix.dissimilarities(to_train), to_train[:, matrix.prototype_indices_])


@pytest.mark.parametrize(
    ("rows", "metric", "message"),
    [
        (X, "nearest", "'nearest' is unknown"),
        (X, "mah", "'mah' is unknown"),
        (X, 3, "metric is 3"),
        (X, Gower, "give a name"),
        (X, {0: "gower"}, "pass labels"),
        (X, lambda x, z: -1, r"row 0 to row 0 is negative \(-1\)"),
        (X, lambda x, z: None, "is NaN"),
        (X, lambda x, z: x - z, "must return one number"),
        (X, Combined([("gower", "height", 1)]), "no column 'height'"),
        (X, Combined([("gower", 0, -1)]), "weight of Combined is -1"),
        (X, Combined([("gower", 0)]), "triples"),
        (X, Combined([("precomputed", 0, 1)]), "cannot be a part"),
        (X, Combined([("gower", 0, 9), (lambda x, z: -1e-9 * (x[0] != z[0]), 1, 1)]), "negative"),
        (X, Gower([1, 2]), "needs 5 weights"),
        (X, DynamicTimeWarping(-1), "window"),
        (X - 0.5, "hellinger", "needs frequencies"),
        ([[0, 0], [1, 2]], "cosine", "is NaN"),
        ([[np.nan, np.nan], [1, 2]], "dtw", "row 0 has no values"),
        ([[np.nan, 0], [1, 2]], "chebyshev", "missing value"),
        ([["a", 0], ["b", 2]], "euclidean", "'x0' holds categories"),
    ],
)
def test_bad_input_is_named(rows, metric, message):
    with pytest.raises(InvalidInputError, match=message):
        dissimilarity(rows, metric=metric)


def test_scikit_learns_name_for_the_city_block_distance_is_known():
    assert dissimilarity([[0.0, 0.0], [3.0, -4.0]], metric="manhattan").tolist() == [[0, 7], [7, 0]]
