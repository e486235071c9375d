"""Differences that are tiny beside a column's other values are fitted, or the fit says that it is unproved."""

import numpy as np
import pytest

from optclass import LikelihoodClassifier
from tests import columns
from tests.likelihood import oracle

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def p_values(n, few, tiny):
    """A column whose few tiny values hold both classes, the labels, and the loss of those few rows alone."""
    random = np.random.default_rng(0)
    z, small = random.random(n), np.arange(n) < few
    y = small & (10 * (0.5 - z) + random.logistic(size=n) > 0)
    least = oracle.logistic_minimum(z[small, None], y[small], np.ones(few))
    return np.where(small, tiny * z, 0.1 + z), y, least


@pytest.mark.parametrize("few", [40, 15])
@pytest.mark.parametrize("tiny", [1e-11, 1e-12, -1e-14, 1e-20])
def test_a_cluster_of_tiny_values_is_fitted_and_chosen(few, tiny):
    x, y, least = p_values(120, few, abs(tiny))
    x *= np.sign(tiny)
    rival = y + 0.35 * np.random.default_rng(1).normal(size=len(y))
    least_rival = oracle.logistic_minimum(rival[:, None], y, np.ones(len(y)))
    plain = LikelihoodClassifier().fit(x[:, None], y).certificate_
    chosen = LikelihoodClassifier(max_features=1).fit(np.c_[rival, x], y).certificate_
    for found, best in (plain, least), (chosen, min(least, least_rival)):
        assert found.status == "optimal"
        assert found.lower_bound <= best + 1e-9 and found.objective == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("tiny", [1e-13, 1e-20])
def test_a_cluster_that_a_sample_misses_gives_no_false_claim(tiny):
    x, y, least = p_values(5000, 20, tiny)
    found = LikelihoodClassifier().fit(x[:, None], y).certificate_
    assert found.lower_bound <= least + 1e-9 and found.status != "no_maximum"
    assert found.status == "optimal" or "x0" in found.note
    rival = y + np.random.default_rng(1).random(len(y)) / 2
    rival[100:102] = 1.25  # Its loss is between the cluster's best and that of ignoring the cluster.
    X = np.c_[rival, x, np.random.default_rng(2).normal(size=(len(y), 3))]
    assert LikelihoodClassifier(max_features=1).fit(X, y).certificate_.lower_bound <= least + 1e-9


@pytest.mark.parametrize("tiny", [1e-13, 1e-20])
def test_two_tiny_values_that_complete_a_separation_are_not_overlooked(tiny):
    random = np.random.default_rng(0)
    x = random.uniform(0.1, 1, 2000) * random.choice([-1, 1], 2000)
    x[:2] = -tiny, tiny
    y = x > 0
    rival, weights = y * 1.0, np.r_[1.0, 1.0, 0.5, 0.5, np.ones(len(y) - 4)]
    rival[2:4], x[2:4], y[2:4] = 0.5, [-0.5, 0.5], [False, True]  # Its tie costs half as much as the pair's would.
    X = np.c_[rival, x, random.normal(size=(len(y), 3))]
    assert LikelihoodClassifier(max_features=1).fit(X, y, weights).certificate_.lower_bound <= 1e-3


@pytest.mark.parametrize("few", [40, 15])
def test_a_cluster_near_one_gives_no_false_claim(few):
    x, y, _ = p_values(120, few, 1e-12)
    X = 1 - x[:, None]
    least = oracle.logistic_minimum((X[:few] - 1) * 1e12, y[:few], np.ones(few))
    found = LikelihoodClassifier().fit(X, y).certificate_
    assert found.lower_bound <= least + 1e-9 and (found.status == "optimal" or "x0" in found.note)


def test_the_rounding_of_a_total_is_not_fitted_where_rows_with_a_code_are_off_by_a_cent():
    rng = np.random.default_rng(101675)
    table = columns.everyday_table(rng, int(rng.integers(20, 50)), 5, classes=int(rng.integers(2, 4)))
    cents = np.rint(table.X * 100)
    found = LikelihoodClassifier().fit(table.X, table.y).certificate_
    assert found.lower_bound <= oracle.logistic_minimum(cents, table.y, np.ones(len(cents))) <= found.objective
    assert found.status == "no_maximum" and "6 of 26 rows" in found.note  # Each cent is on the side of its class.


@pytest.mark.parametrize(("unit", "whole"), [(1e-3, False), (1e-5, True)])
def test_a_duration_counts_beyond_13_digits_or_in_whole_numbers(unit, whole):
    random = np.random.default_rng(0)
    z, start = random.normal(size=24), random.uniform(0, 3e8, 24)
    y, X = 2 * z + random.logistic(size=24) > 0, np.c_[start, start + unit * (5 + z)]
    X = np.rint(X * 1e6) if whole else X
    found = LikelihoodClassifier().fit(X, y).certificate_
    assert found.lower_bound <= oracle.logistic_minimum(X, y, np.ones(24)) + 1e-9
