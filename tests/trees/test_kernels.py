"""The trees' vector kernels against NumPy, for every remainder of rows, features and classes."""

import numba
import numpy as np
import pytest
from scipy.special import entr

from optclass.trees import rows
from optclass.trees.growing import fisher, splits

WIDTHS = pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 7, 8, 13])


@numba.njit
def gathered(features, chosen):
    block = np.zeros((features.shape[1] + 3, len(chosen) + 3))
    rows.gather(features, chosen, block)
    return block[: features.shape[1], : len(chosen)]


@numba.njit
def grouped_by_winner(features, chosen, slopes, offsets):
    winners = np.zeros(len(features), np.intp)
    rows.pick_winners(features, chosen, slopes, offsets, winners)
    return winners, rows.group(chosen, winners, len(offsets))


@numba.njit
def best_split(features, codes, xlogx):
    return splits.choose_split(features, codes, np.arange(len(codes)), np.intp(3), 0.0, len(codes) > 0, xlogx)


@WIDTHS
@pytest.mark.parametrize("n_rows", [1, 2, 3, 4, 45])
def test_rows_are_gathered_scored_and_grouped(width, n_rows):
    rng = np.random.default_rng(width)
    features, chosen = rng.normal(size=(50, width)), rng.permutation(50)[:n_rows]
    np.testing.assert_array_equal(gathered(features, chosen), features[chosen].T)
    slopes, offsets = rng.normal(size=(6, width)), np.where(np.arange(6) % 4, rng.normal(size=6), -np.inf)
    expected = (features[chosen] @ slopes.T + offsets).argmax(axis=1)
    winners, starts = grouped_by_winner(features, grouped := chosen.copy(), slopes, offsets)
    np.testing.assert_array_equal(winners[chosen], expected)
    np.testing.assert_array_equal(grouped, chosen[expected.argsort(kind="stable")])
    np.testing.assert_array_equal(np.diff(starts), np.bincount(expected, minlength=6))


@WIDTHS
@pytest.mark.parametrize("n_rows", [9, 240, 501])
def test_a_leafs_statistics_are_weighted_sums(width, n_rows):
    rng = np.random.default_rng(width)
    features, codes, weight = rng.normal(size=(n_rows, width)), rng.integers(3, size=n_rows), np.array([1, 0.5, 3])
    features[:300, 2::5] = 1.0  # Constant in the first block only.
    features[:, 1::3] = 2.0
    mass, sums, moments = np.zeros((1, 3)), np.zeros((1, 3, width)), np.zeros((1, width, width))
    ends, rule = np.zeros(n_rows, np.intp), (np.zeros((1, 3, width)), np.zeros((1, 3)))
    fisher.update(features, codes, weight, ends, ends[:1], features[:1], mass, sums, moments, *rule)
    shifted, members = features - features[0], np.eye(3)[codes] * weight
    np.testing.assert_allclose(mass[0], members.sum(axis=0))
    np.testing.assert_allclose(sums[0], members.T @ shifted, atol=1e-10)
    np.testing.assert_allclose(moments[0], np.tril(shifted.T * weight[codes] @ shifted), atol=1e-10)
    assert not rule[0][0, :, 1::3].any()


@WIDTHS
def test_on_few_values_the_chosen_cut_has_the_least_entropy(width):
    rng = np.random.default_rng(width)
    features = rng.integers(4, size=(301, width)).astype(float)
    codes = ((features @ rng.normal(size=width) + rng.normal(size=301)) // 2).astype(np.intp) % 3

    def entropy(below):
        counts = np.array([np.bincount(codes[side], minlength=3) for side in (below, ~below)])
        return entr(counts).sum() - entr(counts.sum(axis=1)).sum()

    feature, cut, values = best_split(features, codes, -entr(np.arange(302.0)))
    np.testing.assert_array_equal(values, features[:, feature])
    assert entropy(values <= cut) == pytest.approx(min(entropy(x <= v) for x in features.T for v in range(3)))
