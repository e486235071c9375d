"""Far and nearly dependent columns in each method, scoring row by row, and what is said of a separation."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from optclass import InvalidInputError, LikelihoodClassifier, load, save
from optclass.core.errors import SolverError
from optclass.likelihood import FAMILIES, NoMaximumWarning, StudentT
from optclass.likelihood.formulations import pyomo as formulations

pytestmark = pytest.mark.filterwarnings("ignore::optclass.likelihood.BoundWarning", "error::RuntimeWarning")
RANDOM = np.random.default_rng(0)
Z, W = RANDOM.normal(size=(2, 120))
Y = (2 * Z + W + RANDOM.logistic(size=120) > 0).astype(int)
DURATION = np.rint(250 + 80 * Z).astype(int)
START = RANDOM.integers(0, 86_400_000_000, 120)


def assert_same_optimum(found, plain):
    assert found.status == plain.status == "optimal"
    assert found.lower_bound <= plain.objective + 1e-6 and plain.lower_bound <= found.objective + 1e-6


@pytest.mark.parametrize("zero", [1_700_000_000_000_000, 1_700_000_000_000_000_000], ids=["micro", "nano"])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"method": "cvxpy"}, {"bounds": ([-1, -1, -np.inf], [1, 1, np.inf])}, {"bounds": ([-1e3, -1e3, -1e12], 1e12)}],
    ids=repr,
)
def test_start_and_end_times_give_the_model_of_the_duration(zero, parameters, tmp_path):
    stamps, plain = np.c_[START, START + DURATION] + zero, LikelihoodClassifier().fit(np.c_[START, DURATION], Y)
    save(LikelihoodClassifier(**parameters).fit(stamps, Y), tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert_same_optimum(model.certificate_, plain.certificate_)
    assert model.objective_value(stamps, Y) == model.certificate_.objective
    assert model.predict_proba(stamps) == pytest.approx(plain.predict_proba(np.c_[START, DURATION]), abs=1e-3)


def test_start_and_end_times_without_an_intercept():
    bounds, start = ([-np.inf, -np.inf, 0], [np.inf, np.inf, 0]), START + 1_700_000_000_000
    found, plain = (LikelihoodClassifier(bounds=bounds).fit(np.c_[start, x], Y) for x in (start + DURATION, DURATION))
    assert_same_optimum(found.certificate_, plain.certificate_)


def test_a_difference_that_floats_cannot_use_is_named_and_not_proved_useless():
    start, duration = (START * 100_000).astype(float), np.rint(Z)
    with pytest.warns(ConvergenceWarning, match="differs from a combination"):
        found = LikelihoodClassifier().fit(np.c_[start, start + duration], Y).certificate_
    assert found.lower_bound <= LikelihoodClassifier().fit(np.c_[start, duration], Y).certificate_.objective + 1e-6


@pytest.mark.parametrize("family", FAMILIES)
def test_nanoseconds_that_floats_cannot_tell_apart_are_fitted(family):
    zero = 1_700_000_000_000_000_000
    far, plain = (LikelihoodClassifier(family).fit(pd.DataFrame({"t": DURATION + at}), Y) for at in (zero, 0))
    assert_same_optimum(far.certificate_, plain.certificate_)
    expected = plain.predict_proba(pd.DataFrame({"t": DURATION}))
    assert far.predict_proba(pd.DataFrame({"t": DURATION + zero})) == pytest.approx(expected, abs=5e-3)


def test_bounds_and_constraints_stay_in_the_users_units():
    from scipy.optimize import LinearConstraint

    def fitted(zero):
        side = LinearConstraint([1, 1], ub=2 * zero + 400)
        model = LikelihoodClassifier("laplace", bounds=(zero + 190, zero + 500), constraints=side)
        return model.fit(DURATION[:, None] + zero, Y)

    far, plain = fitted(1e12), fitted(0.0)
    assert_same_optimum(far.certificate_, plain.certificate_)
    assert far.theta_ - 1e12 == pytest.approx(plain.theta_, abs=0.1)
    assert far.on_bound_.tolist() == plain.on_bound_.tolist() == [[True], [False]]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("classes", [2, 11])
@pytest.mark.parametrize("family", [*FAMILIES, StudentT(scale=1e150)], ids=str)
def test_a_row_gets_the_same_probabilities_in_any_batch_and_layout(family, classes):
    X = np.c_[np.random.default_rng(1).normal(size=(120, 9)), START + 1.7e15, START + 1.7e15 + DURATION]
    model = LikelihoodClassifier(family, method="heuristic", n_starts=1).fit(
        X, (Y + np.arange(120) // 11 * 2) % classes
    )
    for predict in (model.predict_proba, model.predict_log_proba, model.decision_function):
        expected = predict(X)
        for table in (np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2]):
            assert np.array_equal(predict(table), expected)
        assert np.array_equal(np.concatenate([predict(row[None]) for row in X]), expected)


def test_the_model_outlives_a_failed_solver(monkeypatch):
    def fail(*_):
        raise SolverError("It broke down.")

    monkeypatch.setattr(formulations, "solve_pyomo", fail)
    with pytest.warns(ConvergenceWarning, match="broke down"):
        model = LikelihoodClassifier("laplace", method="pyomo").fit(Z[:, None], Y)
    assert (model.certificate_.status, model.certificate_.lower_bound) == ("heuristic", 0)
    assert model.score(Z[:, None], Y) > 0.7


FLAG = np.isin(np.arange(120), np.flatnonzero(Y)[:3])
LEVELS = pd.get_dummies(np.where(FLAG, "rare", np.array(list("abc"))[np.arange(120) % 3]))


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({"leak": Y + Z / 100}, "Complete separation: all 120 rows .* of 'leak' diverges: that column alone"),
        ({"flag": FLAG}, "Quasi-complete separation: 3 of 120 rows .* of 'flag' diverges"),
        ({"code": np.where(FLAG, 1e9, 0)}, "Quasi-complete separation: 3 of 120 rows .* of 'code' diverges"),
        (dict(LEVELS), "3 of 120 rows .* of 'rare' diverges"),
        (dict(LEVELS.iloc[:, ::-1]), "3 of 120 rows .* of 'rare' diverges"),
        ({"start": START, "end": START + FLAG * 1000}, "3 of 120 rows .* of 'start', 'end' diverge"),
    ],
)
def test_the_columns_that_diverge_are_named(columns, said):
    with pytest.warns(NoMaximumWarning, match=said) as caught:
        model = LikelihoodClassifier().fit(pd.DataFrame({"z": Z, **columns, "w": W}), Y)
    assert model.certificate_.note in str(caught[0].message) and model.certificate_.note in model.describe()
    assert model.certificate_.objective - model.certificate_.lower_bound < 1e-3


@pytest.mark.parametrize("code", [1e9, 1e15, 1e30])
def test_a_huge_value_in_the_wrong_class_prevents_a_separation(code):
    """The other rows are separable by z, but the one with the code holds that coefficient at 0 or below."""
    labels, first = Z > 0, np.flatnonzero(Z < 0)[0]
    found = LikelihoodClassifier().fit(np.c_[np.where(np.arange(120) == first, code, Z), W], labels).certificate_
    plain = LikelihoodClassifier().fit(np.delete(W, first)[:, None], np.delete(labels, first)).certificate_
    assert_same_optimum(found, plain)


def test_one_class_apart_is_a_quasi_complete_separation():
    with pytest.warns(NoMaximumWarning, match="50 of 150 rows .* in 100 more a class can be ruled out"):
        LikelihoodClassifier().fit(*load_iris(return_X_y=True))


def test_thousands_of_classes_are_refused():
    with pytest.raises(InvalidInputError, match="5,000 classes"):
        LikelihoodClassifier().fit(np.arange(10_000.0)[:, None], np.arange(10_000) % 5000)
