from itertools import combinations

import numpy as np
import pytest
from sklearn.datasets import load_digits

from optclass import FewestErrorsClassifier
from optclass.hyperplane.fewest_errors.exact.subsets import Run
from tests.going_on import check_cluster, check_parts, check_replay


def table(rows, columns, levels=1000, classes=2):
    rng = np.random.default_rng(0)
    X = rng.integers(0, levels, (rows, columns))
    return X, (
        (X / (levels - 1) - 0.5) @ rng.normal(size=(columns, classes)) + rng.normal(size=(rows, classes)) / 2
    ).argmax(axis=1)


CASES = {
    "many sets": (3, table(200, 16)),
    "one set": (None, table(250, 6)),
    "ties": (None, table(150, 6, levels=3)),
    "tree": (3, table(300, 12, classes=4)),
}


@pytest.mark.parametrize("name", CASES)
def test_a_proof_goes_on_in_parts(name, tmp_path):
    size, data = CASES[name]
    check_parts(FewestErrorsClassifier(size), *data)
    check_parts(FewestErrorsClassifier(size), *data, checkpoint=tmp_path / "state")


@pytest.mark.parametrize("method", ["auto", "heuristic", "enumeration"])
@pytest.mark.parametrize("name", ["many sets", "ties", "tree"])
def test_a_stopped_run_is_replayed(name, method):
    size, data = CASES[name]
    check_replay(FewestErrorsClassifier(size, method), *data, seconds=[0.0, 0.01, 0.05])


@pytest.mark.parametrize("name", CASES)
def test_a_cluster_shares_the_search(name, monkeypatch, caplog):
    size, data = CASES[name]
    check_cluster(FewestErrorsClassifier(size), *data, monkeypatch, caplog)


@pytest.mark.parametrize(("p", "k"), [(2, 1), (7, 1), (7, 3), (7, 6), (9, 4)])
def test_the_halves_of_a_run_hold_its_sets_in_order(p, k):
    def cut_up(run):
        assert run.count_among(p, k) == len(list(run.sets(p, k))) > 0
        return (
            [*run.sets(p, k)] if run.count_among(p, k) == 1 else [s for half in run.halves(p, k) for s in cut_up(half)]
        )

    assert cut_up(Run((), 0, p)) == list(combinations(range(p), k))


def test_no_split_of_a_tree_starves_the_others():
    X, y = load_digits(return_X_y=True)
    model = FewestErrorsClassifier(5, max_nodes=60_000, time_limit=None).fit(X[:300], y[:300])
    assert all(rule.coef.any() for rule in model._rules())
