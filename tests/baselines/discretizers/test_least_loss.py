from itertools import combinations

import numpy as np
import pytest
from scipy.special import xlogy
from sklearn.metrics import mutual_info_score

from optclass.baselines import LeastLossDiscretizer


def loss(x, y, weights, cuts, min_size=0):
    """Total weight times the class entropy given the bin."""
    table = np.zeros((len(cuts) + 1, y.max() + 1))
    np.add.at(table, (np.searchsorted(cuts, x), y), weights)
    sizes = table.sum(axis=1)
    if len(cuts) and sizes.min() < min_size - 1e-9:
        return np.inf
    return xlogy(sizes, sizes).sum() - xlogy(table, table).sum()


def plain_recursion(x, y, n_bins, min_size):
    """The least loss over every gap, with nothing skipped. The values are distinct."""
    sums = np.vstack([np.zeros(y.max() + 1), np.eye(y.max() + 1)[y[np.argsort(x)]].cumsum(axis=0)])
    counts = np.maximum(sums[None] - sums[:, None], 0)
    sizes = counts.sum(axis=2)
    cost = np.where(sizes >= max(min_size, 1), xlogy(sizes, sizes) - xlogy(counts, counts).sum(axis=2), np.inf)
    least = cost[0]
    for _ in range(n_bins - 1):
        least = np.minimum(least, (least[:, None] + cost).min(axis=0))
    return least[-1]


def test_exact_cuts_equal_brute_force():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        n, n_bins = rng.integers(2, 30), int(rng.integers(1, 5))
        x, y = rng.integers(0, 11, n) * 10.0 ** rng.integers(-9, 9), rng.integers(0, rng.integers(2, 5), n)
        weights = rng.exponential(size=n) if seed % 2 else None
        min_size = [0, 0, 2, 4.5, 100][seed % 5]
        model = LeastLossDiscretizer(n_bins, exact=True, min_bin_size=min_size).fit(x[:, None], y, weights)
        weights = np.ones(n) if weights is None else weights
        choices = (cuts for k in range(n_bins) for cuts in combinations(np.unique(x)[:-1], k))
        best = min(loss(x, y, weights, np.array(cuts), min_size) for cuts in choices)
        assert len(model.cut_points_[0]) < n_bins
        assert loss(x, y, weights, model.cut_points_[0], min_size) == pytest.approx(best, abs=1e-9), seed


@pytest.mark.parametrize(("n_classes", "min_size"), [(2, 0), (2, 40), (5, 0), (3, 7)])
def test_skipping_blocks_loses_nothing(n_classes, min_size):
    rng = np.random.default_rng(n_classes)
    x = rng.normal(size=800)
    y = np.floor(2 * np.sin(3 * x) + rng.normal(size=800)).astype(int) % n_classes
    cuts = LeastLossDiscretizer(8, exact=True, min_bin_size=min_size).fit(x[:, None], y).cut_points_[0]
    assert loss(x, y, 1.0, cuts, min_size) == pytest.approx(plain_recursion(x, y, 8, min_size), abs=1e-9)


@pytest.mark.parametrize("min_size", [0, 300])
def test_fast_cuts_keep_nearly_all_that_exact_ones_do(min_size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 1))
    y = (np.sin(2 * x[:, 0]) + rng.normal(size=6000) > 0).astype(int)
    fast, exact = (
        LeastLossDiscretizer(exact=flag, min_bin_size=min_size).fit_transform(x, y)[:, 0].astype(int)
        for flag in (False, True)
    )
    assert 0.99 * mutual_info_score(exact, y) <= mutual_info_score(fast, y) <= mutual_info_score(exact, y) + 1e-12
    assert np.bincount(fast).min() >= min_size


def test_bins_that_add_nothing_are_left_out():
    model = LeastLossDiscretizer(10, min_bin_size=2).fit(np.arange(20.0)[:, None], [0] * 12 + [1] * 8)
    assert model.cut_points_[0].tolist() == [11.5]
