"""Likelihood searches in parts, from a start, by replay and on a cluster."""

import itertools
import warnings

import numpy as np
import pytest
from scipy.optimize import LinearConstraint
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine

from optclass import LikelihoodClassifier
from optclass.core.errors import InvalidInputError
from tests.going_on import check_cluster, check_parts, check_replay, quietly_fitted

WINE, CULTIVAR = load_wine(return_X_y=True)
CANCER, BENIGN = load_breast_cancer(return_X_y=True)
BOXES = LikelihoodClassifier("student_t"), WINE[:, [0, 6]], CULTIVAR
SUBSETS = LikelihoodClassifier(max_features=4), CANCER, BENIGN
_ORDERED = LinearConstraint([[1, -1, 0], [0, 1, -1]], ub=-0.5)
_LONG = np.random.default_rng(0).normal(size=(6000, 4))
METHODS = {
    "boxes": (LikelihoodClassifier("student_t"), WINE[:, :1], CULTIVAR),
    "constrained": (LikelihoodClassifier("student_t", bounds=(0, 6), constraints=_ORDERED), WINE[:, [1]], CULTIVAR),
    "outer": (LikelihoodClassifier("student_t", method="outer_approximation"), CANCER[:60, :1], BENIGN[:60]),
    "multistart": (LikelihoodClassifier("laplace", method="heuristic", n_starts=3), WINE[:, :1], CULTIVAR),
    "newton": (LikelihoodClassifier(), _LONG[:, :3], _LONG.sum(axis=1) > 0),
    "subsets": (LikelihoodClassifier(criterion="aic"), CANCER[:, :8], BENIGN),
    "stepwise": (LikelihoodClassifier(max_features=3, method="heuristic"), CANCER[:, :8], BENIGN),
    "enumeration": (LikelihoodClassifier(max_features=2, method="enumeration"), CANCER[:, :4], BENIGN),
}


@pytest.mark.parametrize("case", [BOXES, SUBSETS], ids=["boxes", "subsets"])
class TestExactSearches:
    def test_parts(self, case):
        check_parts(*case)

    def test_parts_from_a_file(self, case, tmp_path):
        check_parts(*case, checkpoint=tmp_path / "state")

    def test_replay(self, case):
        check_replay(*case, [0.0, 0.01, 0.04])

    def test_cluster(self, case, monkeypatch, caplog):
        check_cluster(*case, monkeypatch, caplog)


def test_parts_shorter_than_a_round_keep_its_order():
    check_parts(LikelihoodClassifier(criterion="aic"), CANCER[:, :14], BENIGN)


@pytest.mark.parametrize(
    "case",
    [
        METHODS["boxes"],
        METHODS["subsets"],
        (LikelihoodClassifier(max_features=2, bounds={"intercept": (-1, 1)}), CANCER[:, :5], BENIGN),
    ],
    ids=["boxes", "subsets", "careful fits"],
)
def test_parts_of_one_node_end_in_the_proof(case):
    model, X, y = case
    whole, model = quietly_fitted(clone(model), X, y).certificate_, clone(model).set_params(warm_start=True)
    for _ in range(3 * whole.nodes):
        found = quietly_fitted(model, X, y, max_nodes=1).certificate_
        assert found.lower_bound <= whole.objective
        if found.status == "optimal":
            break
    assert (found.status, found.objective) == ("optimal", pytest.approx(whole.objective, abs=1e-3))
    assert quietly_fitted(model, X, y).certificate_.nodes == found.nodes


@pytest.mark.parametrize("name", METHODS)
def test_a_stop_at_any_look_at_the_clock_is_replayed(name, monkeypatch):
    model, X, y = METHODS[name]
    for looks in (1, 3, 6, 10, 15, 21, 28, 40, 70, 150):
        with monkeypatch.context() as patch:
            patch.setattr("optclass.core.clock.now", itertools.count(0.0).__next__)
            stopped = quietly_fitted(clone(model), X, y, time_limit=looks)
        if stopped.certificate_.status == "time_limit":
            again = quietly_fitted(clone(model), X, y, time_limit=None, max_nodes=stopped.certificate_.nodes)
            assert (again.theta_ == stopped.theta_).all(), looks


@pytest.mark.parametrize("name", METHODS)
def test_the_answer_is_never_worse_than_the_start_or_an_earlier_part(name):
    model, X, y = METHODS[name]
    best = quietly_fitted(clone(model), X, y, warm_start=True)
    least, theta, errors = best.certificate_.objective, best.theta_, best.std_errors_
    for limits in ({"time_limit": 0}, {"max_nodes": 2}, {}):
        with warnings.catch_warnings(action="ignore"):
            found = clone(model).set_params(**limits).fit(X, y, start=theta)
        assert found.certificate_.objective <= least * (1 + 1e-12)
    assert found.std_errors_ == pytest.approx(errors, rel=1e-4, nan_ok=True)
    assert quietly_fitted(best, X, y, max_nodes=1).certificate_.objective <= least * (1 + 1e-12)


def test_a_separation_is_still_named_by_a_second_fit():
    model = LikelihoodClassifier(warm_start=True)
    for _ in range(2):
        assert quietly_fitted(model, WINE[:, :2], WINE[:, 0] > 13).certificate_.status == "no_maximum"


@pytest.mark.parametrize(
    ("start", "message"),
    [([1.0], "shape"), ([[0] * 3, [np.nan] * 3], "bounds"), ([[0] * 3, [1] * 3], "max_features=1"), ("x", "float")],
)
def test_a_bad_start_is_refused(start, message):
    with pytest.raises(InvalidInputError, match=message):
        LikelihoodClassifier(max_features=1).fit(CANCER[:, :2], BENIGN, start=start)
