"""The search over boxes by itself. In a fit, the local search would often hide a box that is wrongly dropped."""

import numpy as np
import pytest

from optclass import FewestErrorsClassifier
from optclass.core.search.budget import Budget
from optclass.hyperplane.fewest_errors.exact import scan
from optclass.hyperplane.fewest_errors.search import RuleSearch
from tests.columns import seeds
from tests.hyperplane.fewest_errors.oracle import fewest_errors


def flags(rng):
    return np.hstack([np.eye(3)[rng.integers(3, size=12)], rng.integers(0, 2, (12, 3))])


def codes(rng):
    return np.where(rng.random((12, 3)) < 0.3, rng.choice([9999, 999_999]), rng.integers(0, 4, (12, 3)))


def scanned(table, seed):
    """Check that scans from the majority rule find and prove the optimum, and return the levels that they used."""
    rng, levels = np.random.default_rng([4, seed]), []
    X, y = table(rng), rng.permutation(np.arange(12) % 2)
    weights = [np.ones(12), rng.uniform(0.1, 2, 12), rng.choice([1, 1, 1e9], 12)][seed % 3]
    best, problem = fewest_errors(X, y, weights), FewestErrorsClassifier(None)._posed(X, y, weights)[1]
    for ceiling, threads in ((np.inf, 1), (best * (1 + 1e-7) + 1e-9, 1), (np.inf, 3)):
        search, size = RuleSearch(problem, Budget(max_nodes=10_000_000, n_jobs=threads)), problem.max_features
        list(work := scan.Scan(search, size, ceiling=ceiling))
        assert work.finished and search.value == pytest.approx(best, rel=1e-9)
        assert min(ceiling, search.cutoff) - 1e-9 * best <= work.bound <= best
        levels.append(work._threads[0].space.levels)
    return np.concatenate(levels)


@pytest.mark.parametrize(("table", "mark"), [(flags, "key"), (codes, "sheared")])
def test_a_scan_finds_the_optimum_through_flat_and_sheared_levels(table, mark, monkeypatch):
    monkeypatch.setattr(scan, "ROUND", 20_000)  # Short rounds make the threads hand boxes to each other.
    assert np.concatenate([scanned(table, seed) for seed in seeds(12)])[mark].any()
