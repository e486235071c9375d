"""Outliers, heavy rows and columns far from 0, where rounding could pass for a proof."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

from optclass import LikelihoodClassifier
from optclass.likelihood import Gaussian, NoisyLogistic, StudentT
from tests.likelihood import oracle

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 2))
Y = (X @ [2, 1] + RANDOM.logistic(size=60) > 0).astype(int)


def certificate(X, y, weights=None, **parameters):
    return LikelihoodClassifier(**{"max_nodes": 100, "time_limit": None, **parameters}).fit(X, y, weights).certificate_


@pytest.mark.parametrize("direction", [(1, 0), (1, 1)], ids=["one column", "two columns"])
@pytest.mark.parametrize("size", [1e6, 1e8, 1e14, 1e16, 1e20])
def test_an_outlier_on_its_own_side_neither_separates_the_classes_nor_raises_the_bound(size, direction):
    optimum = certificate(X, Y).objective  # At that optimum the outlier costs nothing.
    found = certificate(np.vstack([X, size * np.array(direction)]), np.append(Y, 1))
    assert found.status != "no_maximum"
    assert found.lower_bound <= optimum + 1e-9
    assert size > 1e6 or found.status == "optimal"


def test_rounding_noise_in_another_column_does_not_hide_a_separation():
    weak = np.c_[[-3, 0, 0, 0, 0, 5], [0, 1e-17, -2e-17, 1, 1, 0]]
    assert certificate(weak, [0, 0, 1, 0, 1, 1]).status == "no_maximum"


@pytest.mark.parametrize("weight", [1e8, 1e14, 1e20])
def test_a_heavy_row_does_not_raise_the_bound(weight):
    found = certificate(np.vstack([X, [40, 0]]), np.append(Y, 1), np.append(np.ones(60), weight))
    assert found.lower_bound <= certificate(X, Y).objective + 1e-6
    assert weight > 1e8 or found.status == "optimal"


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
