"""The kernels work in tiles of columns, classes and rows: every remainder against a plain calculation."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax, logsumexp

from optclass import InvalidInputError
from optclass.baselines import AODE, EqualFrequencyDiscretizer, NaiveBayes


def plain_aode(X, y, rows, n_values):
    """Log-probabilities from one-hot tables, in which a missing cell is all zeros."""
    seen, asked = ((table[:, :, None] == np.arange(n_values)).astype(float) for table in (X, rows))
    n_classes, known, scores = y.max() + 1, asked.sum(axis=2), []
    for c in range(n_classes):
        pairs = np.tensordot(seen[y == c], seen[y == c], (0, 0))
        children = np.log((pairs + 1) / (pairs.sum(axis=3, keepdims=True) + n_values))
        terms = np.empty(rows.shape)
        for j in range(X.shape[1]):
            children[j, :, j] = 0
            prior = (seen[y == c, j].sum(axis=0) + 1) / (seen[:, j].sum() + n_classes * n_values)
            terms[:, j] = (asked[:, j] * (np.log(prior) + np.tensordot(asked, children[j], ((1, 2), (1, 2))))).sum(1)
        scores.append(logsumexp(terms, axis=1, b=known))
    return log_softmax(np.transpose(scores), axis=1)


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(
    ("n_columns", "n_classes", "n_values"), [*((n, 1 + n % 9, 3) for n in range(1, 15)), (38, 10, 10)]
)
def test_aode_on_every_shape(n_columns, n_classes, n_values, missing):
    random = np.random.default_rng(n_columns)
    X, y = random.integers(n_values, size=(900, n_columns)).astype(float), random.integers(n_classes, size=300)
    X[:, 1:][random.random((900, n_columns - 1)) < missing] = np.nan
    model = AODE(categorical_features="all").fit(X[:200], y[:200]).partial_fit(X[200:300], y[200:])
    found = model.predict_log_proba(X[300:])
    np.testing.assert_allclose(found, plain_aode(X[:300], y, X[300:], n_values), atol=1e-10)
    np.testing.assert_array_equal(model.predict(X[300:]), found.argmax(axis=1))


def test_a_tie_goes_to_the_first_class():
    X, y = [[0, 0], [1, 1], [1, 1]], [0, 1, 2]
    assert AODE().fit(X, y).predict([[1, 1], [0, 0]]).tolist() == [1, 0]


@pytest.mark.parametrize("n_bins", [2, 3, 10, 70, 500])
def test_weights_of_one_give_the_same_equal_frequency_cuts(n_bins):
    random = np.random.default_rng(n_bins)
    X = (random.exponential(size=(211, 60)) ** 2 * np.geomspace(0.05, 500, 60)).round() * random.choice([-1, 1], 60)
    plain, weighted = (EqualFrequencyDiscretizer(n_bins).fit(X, None, w).cut_points_ for w in (None, np.ones(211)))
    assert [cuts.tolist() for cuts in plain] == [cuts.tolist() for cuts in weighted]


@pytest.mark.parametrize("names", ["a", "ab", "ac"])
def test_a_small_frame_of_numbered_categories_is_not_taken_for_numbers(names):
    frame = pd.DataFrame({"a": pd.Categorical([1, 2, 3]), "b": pd.Categorical([1, 2, 3]), "c": [1, 2, 3]})
    assert NaiveBayes().fit(frame[list(names)], [0, 1, 1]).categories_[0] == ["1", "2", "3"]


@pytest.mark.parametrize("labels", [[0, 1, 2], [7, 255, 3], [256, 0, 1], [-1, 1, 0]])
def test_whole_numbers_as_classes(labels):
    X = np.arange(3.0)[:, None]
    assert AODE().fit(X, np.array(labels)).predict(X).tolist() == labels


@pytest.mark.parametrize("row", [0, 127, 128, 299])
def test_infinity_is_refused_in_any_row(row):
    X = np.zeros((300, 2))
    X[row, 1] = -np.inf
    with pytest.raises(InvalidInputError, match=f"'x1' has an infinite value .* row {row}"):
        AODE().fit(X, np.arange(300) % 2)
