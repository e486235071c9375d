"""Shifts are exact, and each column is judged by its own rounding."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from optclass.core.conditioning.cancelling import accurate_product
from optclass.core.conditioning.hull import affine_hull
from optclass.core.conditioning.scores import affine_scores
from optclass.core.conditioning.shift import column_origins, shift_columns
from tests.columns import everyday_table

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 300)).round(2)
STAMPS, WAITS = 1_700_000_000_000 + RNG.integers(0, 3_600_000, 300), RNG.integers(1, 50, 300)
CODED = np.arange(300) % 10 == 0


def hull_of(*columns):
    X = np.column_stack(columns).astype(float)
    origin = column_origins(X)
    return affine_hull(shift_columns(X, origin), origin)


@pytest.mark.parametrize("seed", range(40))
def test_a_shift_is_exact(seed):
    X = everyday_table(np.random.default_rng(seed), 30, 5).X
    origin = column_origins(X)
    for row, moved in zip(X, shift_columns(X, origin), strict=True):
        assert [Fraction(x) - Fraction(o) for x, o in zip(row, origin, strict=True)] == list(map(Fraction, moved))


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, list])
def test_long_integers_keep_their_last_digits(form):
    given = form([[1_700_000_000_000_000_000 + step] for step in (1, 2, 5, 1001)])
    X = np.array(given, dtype=float)
    assert np.diff(shift_columns(X, column_origins(X), given)[:, 0]).tolist() == [1, 3, 996]


@pytest.mark.parametrize(
    "columns, rank",
    [
        ((A, B, (A + B).round(2)), 2),
        ((A + 20, A + 293.15, (A + 20) * 1.8 + 32), 1),
        ((STAMPS, STAMPS / 1000, STAMPS / 86_400_000), 1),
        ((STAMPS, STAMPS / 1000 - 1_700_000_000), 1),
        ((STAMPS, STAMPS / 1000, STAMPS + WAITS), 2),
        ((STAMPS * 1000, STAMPS * 1000 + WAITS, WAITS), 2),
        ((4e15 + np.arange(300), A * 1e4, A * 1e4 + B / 100), 3),
        ((4e15 + CODED, A), 2),
        ((np.where(CODED, 0.3, 0.1 + 0.2), A), 1),
        ((A / 3, (A / 3).astype(np.float32)), 2),
        ((np.where(CODED, 1e9, A), np.where(CODED, 1e9, B)), 2),
    ],
)
def test_only_rounding_is_dropped(columns, rank):
    hull = hull_of(*columns)
    assert (len(hull.kept), hull.unresolved) == (rank, ())


@pytest.mark.parametrize(
    "columns",
    [(np.where(CODED, 1e30, A), np.where(CODED, 1e30, B)), (WAITS * 10**14, WAITS * 10**14 + (np.arange(300) == 7))],
)
def test_a_real_difference_that_is_too_small_to_use_is_reported(columns):
    assert len(hull_of(*columns).unresolved) == 1


def test_an_accurate_product_survives_cancellation():
    left, right = np.column_stack([A / 3, A / 3 + B * 1e-12, B]), np.array([1e12 / 7, -1e12 / 7, 1 / 3])
    exact = [float(sum(Fraction(a) * Fraction(b) for a, b in zip(row, right, strict=True))) for row in left]
    assert accurate_product(left, right) == pytest.approx(exact, rel=0, abs=1e-15)


@pytest.mark.parametrize("rules", [1, 3])
@pytest.mark.parametrize("shape", [(1, 1), (7, 5), (2500, 9)])
def test_scores_add_their_terms_in_the_order_of_the_columns(shape, rules):
    X, origin = RNG.normal(size=shape).astype(np.float32), RNG.normal(size=shape[1])
    coef, level = RNG.normal(size=(rules, shape[1])), RNG.normal(size=rules)
    expected = sum(np.einsum("kj,ij->jki", coef, X - origin), level[:, None])
    for table in (
        X,
        X.astype(float),
        np.asfortranarray(X),
        np.asfortranarray(X, float),
        X.astype(float).repeat(2, 1)[:, ::2],
    ):
        assert (affine_scores(table, origin, coef, level) == expected).all()
