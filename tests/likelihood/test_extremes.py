"""Outliers, heavy rows and columns far from 0, where rounding could pass for a proof."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from optclass import LikelihoodClassifier
from optclass.likelihood import Gaussian, Laplace, NoisyLogistic, StudentT
from tests.likelihood import oracle

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 2))
Y = (X @ [2, 1] + RANDOM.logistic(size=60) > 0).astype(int)


def certificate(X, y, weights=None, **parameters):
    return LikelihoodClassifier(**{"max_nodes": 100, "time_limit": None, **parameters}).fit(X, y, weights).certificate_


CODE = 999_999_999_999.0
THREE = (X @ [[0, 2, -1], [0, 1, 1]] + RANDOM.gumbel(size=(60, 3))).argmax(axis=1)


def unpenalized(X, y, weights=None):
    """scikit-learn's least loss, on a problem that has no huge value."""
    theirs = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(X, y, weights)
    return log_loss(y, theirs.predict_proba(X), normalize=False, sample_weight=weights)


@pytest.mark.parametrize("y", [Y, THREE], ids=["two", "three"])
@pytest.mark.parametrize("direction", [(1, 0), (1, 1)], ids=["one column", "two columns"])
@pytest.mark.parametrize("size", [1e6, 1e8, CODE, 1e16, 1e20, 1e100])
def test_an_outlier_on_its_own_side_changes_nothing(size, direction, y):
    found = certificate(np.vstack([X, size * np.array(direction)]), np.append(y, 1))
    assert found.status == "optimal"
    assert found.lower_bound - 1e-9 <= unpenalized(X, y) == pytest.approx(found.objective, abs=1e-5)


@pytest.mark.parametrize("size", [1e9, CODE, 1e16, 1e20])
@pytest.mark.parametrize(("direction", "left"), [((1, 0), (0, 1)), ((1, 1), (1, -1))], ids=["one", "two"])
def test_an_outlier_on_the_wrong_side_takes_away_its_direction(direction, left, size):
    found = certificate(np.vstack([X, size * np.array(direction)]), np.append(Y, 0), max_nodes=None)
    assert found.status == "optimal"
    assert found.lower_bound - 1e-5 <= unpenalized(X @ np.c_[[*left]], Y) == pytest.approx(found.objective, abs=1e-5)


@pytest.mark.parametrize("size", [1e30, 3.4e38])
def test_a_misplaced_outlier_too_large_for_a_proof_is_still_fitted(size):
    found = certificate(np.vstack([X, [size, size]]), np.append(Y, 0), max_nodes=None)
    assert found.lower_bound <= unpenalized(X @ np.c_[[1, -1]], Y) == pytest.approx(found.objective, abs=1e-5)


@pytest.mark.parametrize("y", [Y, THREE], ids=["two", "three"])
def test_a_code_in_rows_of_every_class_acts_as_an_indicator(y):
    missing = np.arange(60) < 15
    found = certificate(np.c_[np.where(missing, CODE, X[:, 0]), X[:, 1]], y)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(unpenalized(np.c_[missing, X[:, 1]], y), abs=1e-5)
    # Beside a true indicator the column counts again, through terms that cancel to 12 digits.
    both = certificate(np.c_[np.where(missing, CODE, X[:, 0]), X[:, 1], missing], y)
    least = unpenalized(np.c_[np.where(missing, 0, X[:, 0]), X[:, 1], missing], y)
    assert both.lower_bound <= least == pytest.approx(both.objective, abs=5e-3)


@pytest.mark.parametrize("code", [1e7, 1e8, 1e9, 1e10, 1e11])
def test_the_bound_pays_for_the_rounding_of_a_code_beside_its_indicator(code):
    for seed in range(8):
        random = np.random.default_rng(seed)
        table, missing = random.normal(size=(200, 2)), random.random(200) < 0.3
        y = (table.sum(axis=1) + random.logistic(size=200) > 0).astype(int) + (seed % 2) * (random.random(200) < 0.3)
        plain, coded = (
            certificate(np.c_[np.where(missing, cell, table[:, 0]), table[:, 1], missing], y) for cell in (0, code)
        )
        assert coded.lower_bound <= plain.objective == pytest.approx(coded.objective, abs=1e-3)


def test_an_outlier_hides_neither_a_separation_nor_a_dependency_nor_a_bound():
    table, y = np.vstack([X, [CODE, 0]]), np.append(Y, 1)
    apart = certificate(table, table[:, 0] + table[:, 1] > 0, max_nodes=None)
    assert apart.status == "no_maximum" and apart.objective < 1e-3
    twice = certificate(np.c_[table, table[:, 1], np.ones(61)], y)
    assert (twice.status, twice.objective) == ("optimal", pytest.approx(unpenalized(X, Y), abs=1e-5))
    for size in (CODE, 1e20, 3.4e38):
        held = certificate(np.vstack([X, [size, size]]), y, bounds=(-0.5, 0.5))
        assert (held.status, held.objective) == (
            "optimal",
            pytest.approx(certificate(X, Y, bounds=(-0.5, 0.5)).objective),
        )


@pytest.mark.parametrize("seed", range(4))
def test_scattered_outliers_against_newtons_method_in_80_digits(seed):
    random = np.random.default_rng(seed)
    table = X[:30].copy()
    table[random.integers(30, size=3), random.integers(2, size=3)] = random.choice([-1, 1], 3) * 10 ** random.uniform(
        8, 18, 3
    )
    found, least = certificate(table, Y[:30], max_nodes=None), oracle.logistic_minimum(table, Y[:30], np.ones(30))
    assert found.status == "optimal"
    assert found.lower_bound <= least == pytest.approx(found.objective, abs=1e-4)


@pytest.mark.parametrize(("family", "cost"), [("student_t", np.log(2)), ("noisy_logistic", -np.log(0.95))])
def test_a_code_sets_neither_the_default_scale_nor_the_default_bounds(family, cost):
    """Far from every center both classes are as likely, and a noisy label costs the same at any distance."""
    found = certificate(np.append(X[:, 0], CODE)[:, None], np.append(Y, 1), family=family, max_nodes=None)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(
        certificate(X[:, :1], Y, family=family, max_nodes=None).objective + cost, abs=1e-3
    )


def test_a_code_leaves_laplace_as_a_value_does_that_lies_just_beyond_the_centers():
    scale, far = X[:, 0].std(), np.append(X[:, 0], 1e8)[:, None]
    near = certificate(
        np.append(X[:, 0], 50)[:, None], np.append(Y, 1), family=Laplace(scale), bounds=(-3, 3), max_nodes=None
    )
    assert certificate(far, np.append(Y, 1), family="laplace", max_nodes=None).objective == pytest.approx(
        near.objective, abs=1e-3
    )


def test_rounding_noise_around_zero_is_not_taken_for_a_columns_spread():
    flag = np.where(X[:, :1] > 0, 1.0, 1e-17 * X[:, 1:])
    assert LikelihoodClassifier("student_t").fit(flag, Y).families_[0].scale == pytest.approx([flag.std()])


def test_rounding_noise_in_another_column_does_not_hide_a_separation():
    weak = np.c_[[-3, 0, 0, 0, 0, 5], [0, 1e-17, -2e-17, 1, 1, 0]]
    assert certificate(weak, [0, 0, 1, 0, 1, 1]).status == "no_maximum"


@pytest.mark.parametrize("weight", [1e8, 1e14, 1e20])
def test_a_heavy_row_does_not_raise_the_bound(weight):
    table, y, weights = np.vstack([X, [40, 0]]), np.append(Y, 1), np.append(np.ones(60), weight)
    found = certificate(table, y, weights, max_nodes=None)
    assert found.status == "optimal"
    assert found.lower_bound <= oracle.logistic_minimum(table, y, weights) == pytest.approx(found.objective, abs=1e-5)


@pytest.mark.parametrize("spread", [0.0, 100.0])
def test_a_column_far_from_zero_does_not_make_others_dependent(spread):
    stamp = 1.7e9 + spread * np.cos(np.arange(60))
    found = certificate(np.c_[X[:, 1], X[:, 1] + 1e-5 * X[:, 0], stamp], Y)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(certificate(np.c_[X, stamp], Y).objective, abs=1e-6)


def test_a_small_difference_of_two_time_stamps_is_not_proved_useless():
    start = 1.7e9 + 1e3 * X[:, 1]
    end = start + 1e-3 * X[:, 0]
    assert certificate(np.c_[start, end], Y).lower_bound <= certificate(np.c_[start, end - start], Y).objective + 1e-3


@pytest.mark.parametrize("copies", [1, 100])
@pytest.mark.parametrize("family", [StudentT(scale=1), NoisyLogistic()], ids=["student", "noisy"])
def test_a_huge_value_does_not_erase_the_other_rows(family, copies):
    x, y = np.append(X[:, 0], np.full(copies, 1e20))[:, None], np.append(Y, np.ones(copies, int))
    model = LikelihoodClassifier(family, bounds=(-5, 5), max_nodes=300, time_limit=None)
    known = oracle.loss(model.fit(X[:, :1], Y).families_, model.theta_[None], x, y)[0]
    found = model.fit(x, y).certificate_
    assert found.lower_bound <= known
    assert found.objective <= known + 0.01


@pytest.mark.parametrize("method", ["branch_bound", "outer_approximation"])
@pytest.mark.parametrize("family", [oracle.Ring(), oracle.Manhattan()], ids=repr)
def test_a_users_family_far_from_zero_has_the_same_optimum(family, method):
    near, far = (
        certificate(X[:, :1] + zero, Y, family=family, method=method, bounds=(zero - 5, zero + 5), max_nodes=5000)
        for zero in (0.0, 1.7e9)
    )
    assert far.status == "optimal"
    assert far.objective == pytest.approx(near.objective, abs=1e-3)
    assert far.lower_bound <= near.objective


def test_scip_keeps_the_points_at_which_a_row_has_a_large_loss():
    x, y = np.c_[[-2.0, -1, 0, 0.5, 1, 2, 9]], [0, 1, 0, 0, 1, 1, 0]
    apart = LinearConstraint([1, -1], ub=-1)
    found = certificate(x, y, family=Gaussian(0.1), bounds=(1, 3), constraints=apart, method="pyomo")
    assert (found.status, round(found.objective, 3)) == ("optimal", 1050.0)


@pytest.mark.parametrize("weight", [1e2, 1e4])
@pytest.mark.parametrize("families", [(oracle.Ring(), oracle.Manhattan()), (oracle.Ring(), oracle.Ring())], ids=repr)
def test_outer_approximation_proves_a_users_family_with_kinks_and_large_values(families, weight):
    x, y = np.append(X[:20, 0], -95.0)[:, None], np.append(Y[:20], 1)
    settings = {"family": dict(enumerate(families)), "bounds": (-2, 2), "max_nodes": 5000}
    found, other = (
        certificate(x, y, np.full(21, weight), method=method, **settings)
        for method in ("outer_approximation", "branch_bound")
    )
    assert found.status == "optimal"
    assert found.lower_bound <= other.objective and other.lower_bound <= found.objective


@pytest.mark.parametrize("y", [Y, THREE], ids=["two", "three"])
@pytest.mark.parametrize("gap", [1e-1, 1e-3])
def test_two_time_stamps_keep_their_difference_beside_a_zero_for_missing(gap, y):
    start = 1.7e9 + 1e3 * X[:, 1]
    stamps = np.where(np.arange(60)[:, None] < 9, 0.0, np.c_[start, start + gap * X[:, 0]])
    least = unpenalized(np.c_[stamps[:, 0] / 1.7e9, np.diff(stamps) / gap], y)
    found = certificate(stamps, y, max_nodes=None)
    assert found.lower_bound - 1e-4 <= least == pytest.approx(found.objective, abs=5e-3)


def partly_separable(seed):
    """Many small classes, uneven weights, and a rare flag that only one class has."""
    random = np.random.default_rng(seed)
    table = random.lognormal(size=(60, 4))
    y = np.unique(
        (table @ random.normal(size=(4, 6)) + random.gumbel(size=(60, 6))).argmax(axis=1), return_inverse=True
    )[1]
    return np.c_[table, np.arange(60) == 0], y, random.lognormal(sigma=3, size=60)


@pytest.mark.parametrize("bounds", [None, ([0, 0, 0, 0, 0, -np.inf], None)], ids=["free", "positive"])
def test_a_separation_that_the_steps_do_not_show_is_found(bounds):
    tables = [table for table in map(partly_separable, range(20)) if table[1][0] > 0]
    assert {certificate(*table, bounds=bounds, max_nodes=None).status for table in tables} == {"no_maximum"}


def test_the_rounding_of_a_dependent_column_far_from_zero_is_not_fitted():
    for table, y, weights in map(partly_separable, range(8)):
        plain = certificate(table, y, weights, max_nodes=None)
        found = certificate(np.c_[table, 1e3 + 1e-5 * table[:, 0]], y, weights, max_nodes=None)
        assert (found.status, found.objective) == ("no_maximum", pytest.approx(plain.objective, abs=1e-3))


def test_separable_classes_are_not_called_optimal_at_a_limit():
    found = {certificate(X, X[:, 0] > 0, max_nodes=steps).status for steps in range(30)}
    assert found == {"node_limit", "no_maximum"}
