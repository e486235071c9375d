"""Seeded tables with the columns that people have: fits are proved, and no shift, unit or order changes it.

OPTCLASS_CAMPAIGN sets the number of instances, and OPTCLASS_CAMPAIGN_SEED the first seed.
"""

import itertools

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from optclass import LikelihoodClassifier
from optclass.likelihood import Gaussian, Laplace, NoisyLogistic, StudentT
from tests import columns
from tests.likelihood import oracle

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
GAP, MOST_NODES = 1e-3, 500_000
ROUNDING = 1e-6  # Of the oracles, and of a column that repeats another to its last digits.
OTHERS = [StudentT(), StudentT(df=4, prior=True), Laplace(), Gaussian(), Gaussian(prior=True), NoisyLogistic()]


def parameter_price(criterion, table):
    """Of a column or the intercept, in all classes."""
    return {None: 0, "aic": 1, "bic": np.log(table.counts.sum()) / 2}[criterion] * table.y.max()


def ridge(model, table):
    spread = np.repeat(table.X - table.X[0], table.counts, axis=0).std(axis=0)
    return model.alpha and model.alpha / 2 * np.square(model.coef_ * spread).sum()


def may_stay_open(model, table):
    """The two cases that the manual lists as unproved. Their bounds must hold all the same."""
    if isinstance(model.family, NoisyLogistic):  # Beside far zeros, the best scores lie in a valley too thin for boxes.
        return "stamps with zeros" in table.kinds and model.certificate_.nodes == MOST_NODES
    return table.y.max() > 1 and "code" in table.kinds and model.cancelling_.any()


def fit(table, **parameters):
    """A proved model whose objective is what exact arithmetic gives for its parameters."""
    model = LikelihoodClassifier(time_limit=None, max_nodes=MOST_NODES, **parameters).fit(
        table.X, table.y, table.counts
    )
    found = model.certificate_
    price = parameter_price(model.criterion, table) * (1 + model.theta_[:, :-1].any(axis=0).sum())
    exact = oracle.exact_loss(model, table.X, table.y, table.counts) + price + ridge(model, table)
    largest_score = np.abs(model.decision_function(table.X)).max() if table.y.max() > 1 else 0.0
    assert found.objective == pytest.approx(exact, abs=ROUNDING + 4 * np.spacing(largest_score))
    if not may_stay_open(model, table):
        assert found.status in ("optimal", "no_maximum"), table.kinds
        assert found.objective - found.lower_bound <= GAP, table.kinds
    assert (model.theta_ >= model.bounds_[0]).all() and (model.theta_ <= model.bounds_[1]).all()
    return model


def check_changes(rng, table, found, count, **parameters):
    for change in rng.choice(columns.CHANGES, count, replace=False):
        other = fit(change(rng, table), **parameters).certificate_
        assert other.lower_bound <= found.objective + ROUNDING, (change.__name__, table.kinds)
        assert found.lower_bound <= other.objective + ROUNDING, (change.__name__, table.kinds)


def check_logistic(rng):
    table = columns.everyday_table(rng, int(rng.integers(20, 50)), 5, classes=int(rng.integers(2, 4)))
    found = fit(table).certificate_
    assert found.lower_bound <= oracle.least_logistic_loss(table) + ROUNDING, table.kinds
    check_changes(rng, table, found, 2)


def check_other_family(rng):
    family = OTHERS[rng.integers(len(OTHERS))]
    classes, width = [(2, 1), (3, 1), (2, 2)][rng.integers(1 if getattr(family, "prior", False) else 3)]
    table = columns.everyday_table(rng, int(rng.integers(12, 30)), width, classes)
    model = fit(table, family=family)
    assert model.certificate_.lower_bound <= oracle.sampled_minimum(model, table, rng) + ROUNDING, table.kinds
    check_changes(rng, table, model.certificate_, 1, family=family)


@pytest.mark.parametrize("seed", columns.seeds(200))
def test_everyday_columns_are_proved_and_changes_leave_the_optimum(seed):
    (check_logistic if seed % 3 else check_other_family)(np.random.default_rng(seed))


@pytest.mark.parametrize("seed", columns.seeds(40))
def test_the_best_everyday_columns_are_those_of_brute_force(seed):
    rng = np.random.default_rng(seed)
    table = columns.everyday_table(rng, int(rng.integers(20, 60)), 5, classes=int(rng.choice([2, 2, 3])))
    choices = [(1, None), (2, None), (3, None), (None, "aic"), (None, "bic"), (3, "aic")]
    (most, criterion), p = choices[seed % 6], table.X.shape[1]
    model = fit(table, max_features=most, criterion=criterion)
    assert model.coef_.any(axis=0).sum() <= (most or p)
    sizes = range(min(most or p, p) + 1) if criterion else [min(most, p)]
    best = min(
        oracle.least_logistic_loss(table, chosen) + (1 + size) * parameter_price(criterion, table)
        for size in sizes
        for chosen in itertools.combinations(range(p), size)
    )
    assert model.certificate_.lower_bound <= best + ROUNDING, table.kinds
    check_changes(rng, table, model.certificate_, 1, max_features=most, criterion=criterion)


@pytest.mark.parametrize("seed", columns.seeds(20))
def test_a_ridge_on_everyday_columns_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    table = columns.everyday_table(rng, int(rng.integers(20, 60)), 5, classes=int(rng.integers(2, 4)))
    alpha = 10 ** rng.uniform(-3, 2)
    model = fit(table, alpha=alpha)
    assert model.certificate_.status == "optimal"
    Z, y = scale(np.repeat(table.X - table.X[0], table.counts, axis=0)), np.repeat(table.y, table.counts)
    peer = LogisticRegression(C=1 / alpha, tol=1e-10, max_iter=10_000).fit(Z, y)
    value = log_loss(y, peer.predict_proba(Z), normalize=False) + alpha / 2 * np.square(peer.coef_).sum()
    assert model.certificate_.lower_bound <= value + ROUNDING and value <= model.certificate_.objective + GAP
    check_changes(rng, table, model.certificate_, 1, alpha=alpha)
