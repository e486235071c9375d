"""Known optima, and the methods against each other and against local search."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint
from sklearn.datasets import load_iris, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from optclass import LikelihoodClassifier, read_table
from optclass.core.search.budget import Budget
from optclass.core.solvers import solve_pyomo
from optclass.likelihood import Gaussian, Laplace, Logistic, NoisyLogistic, NoMaximumWarning, StudentT, cvxpy_problem
from tests.likelihood import oracle

pytestmark = pytest.mark.filterwarnings("ignore::optclass.likelihood.BoundWarning")
IRIS, SPECIES = load_iris(return_X_y=True)
WINE, CULTIVAR = load_wine(return_X_y=True)


def cauchy(**parameters):
    return LikelihoodClassifier(StudentT(df=1, scale=1), bounds=(-3, 3), time_limit=None, **parameters)


@pytest.mark.parametrize(
    ("X", "y", "method", "optimum"),
    [
        (IRIS[:, [0]], SPECIES, "branch_bound", 110.1363),
        (IRIS[:, [0]], SPECIES, "outer_approximation", 110.1363),
        (WINE[:, [0, 6]], CULTIVAR, "auto", 58.2048),
    ],
)
def test_known_optima(X, y, method, optimum):
    found = cauchy(method=method).fit(scale(X), y).certificate_
    assert (found.status, round(found.objective, 4)) == ("optimal", optimum)


@pytest.mark.parametrize(("columns", "optimum"), [([1], 399.2383), ([1, 5], 381.8141), ([1, 5, 7], 369.5389)])
def test_known_optima_on_diabetes(shared, columns, optimum):
    X, y = read_table(shared / "data/study/diabetes.arff.gz")
    found = cauchy().fit(scale(X.iloc[:, columns]), y).certificate_
    assert (found.status, round(found.objective, 4)) == ("optimal", optimum)


def test_a_start_at_the_class_means_loses_on_diabetes(shared):
    X, y = read_table(shared / "data/study/diabetes.arff.gz")
    model = LikelihoodClassifier(StudentT(scale=0.3), bounds=(-3, 3))
    best = model.fit(scale(X[["plas"]]), y).certificate_.objective
    local = model.set_params(method="heuristic", n_starts=1).fit(scale(X[["plas"]]), y).certificate_.objective
    assert local - best == pytest.approx(62.5, abs=0.1)


FAMILIES = {
    "logistic": Logistic(),
    "noisy": NoisyLogistic(),
    "gaussian": Gaussian(),
    "laplace": Laplace(scale=0.5),
    "student": StudentT(scale=0.3),
    "priors": StudentT(scale=0.5, prior=True),
    "own": oracle.Ring(),
    "mixed": {0: StudentT(), 1: NoisyLogistic()},
}


@pytest.mark.parametrize("constrained", [False, True], ids=["free", "constrained"])
@pytest.mark.parametrize("name", FAMILIES)
def test_no_bound_exceeds_the_best_of_150_local_searches(name, constrained):
    X, y = scale(WINE[::3, [1]]), (CULTIVAR[::3] == 2).astype(int)
    model = LikelihoodClassifier(FAMILIES[name], bounds=(-3, 3), time_limit=None)
    theta = model.fit(X, y).theta_.ravel()
    if constrained:  # It cuts off the free optimum.
        normal = np.sign(theta) * np.arange(1, len(theta) + 1)
        model.constraints = LinearConstraint(normal, -np.inf, 0.5 * normal @ theta)
    best = model.set_params(method="heuristic", n_starts=150).fit(X, y).certificate_.objective
    for method in ("auto", "branch_bound", "outer_approximation"):
        found = model.set_params(method=method).fit(X, y).certificate_
        assert found.status == "optimal"
        assert found.lower_bound <= best + 1e-8 and found.objective <= best + 1e-3
        assert not constrained or normal @ model.theta_.ravel() <= 0.5 * normal @ theta + 1e-8


@pytest.mark.parametrize("method", ["branch_bound", "outer_approximation", "heuristic"])
def test_a_simplex_without_bounds_and_an_equation(method):
    X, y = scale(IRIS[:, [0]]), SPECIES
    simplex = [LinearConstraint(np.eye(3), -1), LinearConstraint(np.ones(3), 0.5, 0.5)]
    model = LikelihoodClassifier(StudentT(scale=1), bounds=(None, None), constraints=simplex, method=method).fit(X, y)
    a, b = (side.ravel() for side in np.meshgrid(*[np.linspace(-1, 2.5, 141)] * 2))
    grid = np.column_stack([a, b, 0.5 - a - b])[a + b <= 1.5, :, None]
    least = oracle.loss(model.families_, grid, X, y).min()
    assert model.certificate_.lower_bound <= least
    assert least - 0.05 < model.certificate_.objective <= least + 1e-3
    assert model.theta_.sum() == pytest.approx(0.5, abs=1e-8)


@pytest.mark.parametrize("method", ["auto", "cvxpy", "heuristic"])
@pytest.mark.parametrize("y", [CULTIVAR, CULTIVAR == 1], ids=["three", "two"])
def test_logistic_is_scikit_learns_unpenalized_fit(y, method):
    X, weights = WINE[:, [0, 1, 12]], 1.0 + np.arange(len(y)) % 3
    theirs = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(X, y, weights)
    ours = LikelihoodClassifier(method=method).fit(X, y, weights)
    assert ours.certificate_.status == ("heuristic" if method == "heuristic" else "optimal")
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-6)
    assert ours.certificate_.objective == pytest.approx(
        log_loss(y, theirs.predict_proba(X), normalize=False, sample_weight=weights)
    )
    coefficients = theirs.coef_ if len(ours.classes_) == 2 else theirs.coef_[1:] - theirs.coef_[0]
    assert ours.theta_[1:, :-1] == pytest.approx(coefficients, rel=1e-5)


def test_logistic_on_many_rows_starts_from_a_sampled_hessian_and_ends_exact():
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 3))
    X[:, 2] = random.random(len(X)) < 0.001  # A sample may miss this column altogether.
    y = X[:, 0] + random.logistic(size=len(X)) > 0
    ours = LikelihoodClassifier().fit(X, y)
    theirs = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert ours.certificate_.status == "optimal"
    assert ours.theta_[1, :-1] == pytest.approx(theirs.coef_[0], abs=1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("twist", ["none", "weights", "sorted", "dependent", "rare class", "outlier", "rare flag"])
@pytest.mark.parametrize(("n", "p", "n_classes"), [(9000, 4, 2), (9000, 4, 3), (1500, 12, 6)])
def test_a_proof_from_a_sample_or_a_kronecker_product_holds_for_the_whole_problem(n, p, n_classes, twist):
    random = np.random.default_rng(n_classes)
    X = random.normal(size=(n, p))
    y = (X @ random.normal(size=(p, n_classes)) / p + random.gumbel(size=(n, n_classes))).argmax(axis=1)
    weights = random.uniform(0.1, 9, n) if twist == "weights" else np.ones(n)
    if twist == "sorted":
        X, y = X[y.argsort()], np.sort(y)
    elif twist == "rare class":
        y[:40] = n_classes
    elif twist == "outlier":
        X[7] *= 300
    elif twist == "rare flag":  # Its rows all have one class, which separates them.
        X[:, 0], y[1:4] = np.isin(np.arange(n), [1, 2, 3]), 1
    found = LikelihoodClassifier().fit(np.c_[X, X[:, 1]] if twist == "dependent" else X, y, weights).certificate_
    theirs = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(X, y, weights)
    least = log_loss(y, theirs.predict_proba(X), normalize=False, sample_weight=weights)
    assert found.status == ("no_maximum" if twist == "rare flag" else "optimal")
    assert least - 1e-3 < found.lower_bound <= least + 1e-9 and found.objective < least + 1e-5


@pytest.mark.parametrize(
    "limits",
    [
        {"bounds": (-0.5, 0.5)},
        {"bounds": (0, None)},
        {"bounds": ([-9, 0.3, -np.inf], [9, 0.3, np.inf])},
        {"bounds": ([-np.inf, -np.inf, 0], [np.inf, np.inf, 0])},
        {"constraints": LinearConstraint([0, 0, 0, 1, -1, 0, 0, 0, 0], 0, 0)},
        {"constraints": LinearConstraint([[0, 0, 0, 1, 1, 0, 1, 0, 0], [0, 0, 0, 0, 0, 1, 0, 0, 1]], ub=[-9, 30])},
    ],
)
def test_newton_under_limits_agrees_with_the_conic_formulation(limits):
    X, y = WINE[:, :2], CULTIVAR
    model = LikelihoodClassifier(**limits).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert model.certificate_.objective == pytest.approx(cvxpy_problem(model.problem(X, y)).solve("CLARABEL"), abs=1e-4)


@pytest.mark.parametrize("noise", [0.0, 1e-4, 1e-8])
def test_a_near_collinear_column_still_counts(noise):
    """The class depends on the tiny difference between two columns."""
    random = np.random.default_rng(0)
    x, hidden = random.normal(size=(2, 200))
    y = hidden + random.logistic(size=200) > 0
    found = LikelihoodClassifier().fit(np.column_stack([x, x + noise * hidden]), y).certificate_
    plain = LikelihoodClassifier().fit(np.column_stack([x, hidden] if noise else [x]), y).certificate_
    assert found.status == "optimal"
    assert found.objective == pytest.approx(plain.objective, abs=1e-4)


@pytest.mark.parametrize("method", ["auto", "cvxpy", "pyomo", "heuristic"])
@pytest.mark.parametrize(
    ("x", "y", "infimum"),
    [([-3, -1, 2, 5], [0, 0, 1, 1], 0.0), ([-3, 0, 0, 5], [0, 0, 1, 1], 2 * np.log(2))],
    ids=["separable", "weakly separable"],
)
def test_separable_classes_have_no_maximum_and_are_still_classified(x, y, infimum, method):
    with pytest.warns(NoMaximumWarning, match="separable"):
        model = LikelihoodClassifier(method=method).fit(np.c_[x], y)
    assert model.certificate_.status == "no_maximum"
    assert model.certificate_.lower_bound <= infimum < model.certificate_.objective < infimum + 1e-3
    assert model.predict([[-2], [3]]).tolist() == [0, 1]
    assert "no maximum exists" in model.describe()


def test_limits_that_block_the_separating_direction_restore_the_maximum():
    X, y = np.c_[[-3, -1, 2, 5]], [0, 0, 1, 1]
    assert LikelihoodClassifier(bounds=(None, 1)).fit(X, y).certificate_.status == "optimal"
    with pytest.warns(NoMaximumWarning):
        assert LikelihoodClassifier(bounds=([0, -np.inf], None)).fit(X, y).certificate_.status == "no_maximum"


@pytest.mark.parametrize(
    "family", [StudentT(scale=1), Laplace(scale=1), Gaussian(scale=1, prior=True), NoisyLogistic()], ids=repr
)
def test_the_pyomo_model_has_the_estimators_objective_and_parameters(family):
    import pyomo.environ as pyo

    X, y = IRIS[::5, :2], SPECIES[::5]
    model = LikelihoodClassifier(family, method="heuristic", n_starts=1).fit(X, y)
    formulation = model.formulation(X, y)
    for variable, value in zip(formulation.t.values(), model.problem(X, y).working(model.theta_), strict=True):
        variable.set_value(value, skip_validation=True)
    for loss, total in zip(formulation.loss.values(), formulation.total_probability.values(), strict=True):
        loss.value += np.log(pyo.value(total.body))  # The least that its constraint allows.
    assert pyo.value(formulation.negative_log_likelihood) == pytest.approx(model.certificate_.objective)
    assert [pyo.value(entry) for entry in formulation.theta.values()] == pytest.approx(model.theta_.ravel())


def test_scip_proves_the_same_optimum():
    X, y = np.c_[[-2.0, -1, 0, 0.5, 1, 2]], [0, 1, 0, 0, 1, 1]
    side = LinearConstraint([1, 1], lb=1.5)
    ours = cauchy(constraints=side).fit(X, y).certificate_
    theirs = cauchy(constraints=side, method="pyomo").fit(X, y).certificate_
    assert ours.status == theirs.status == "optimal"
    assert theirs.objective == pytest.approx(ours.objective, abs=1e-3)
    assert solve_pyomo(cauchy(constraints=side).formulation(X, y), Budget(abs_gap=1e-3), "scip").bound == pytest.approx(
        ours.objective, abs=1e-3
    )


def test_maingo_proves_the_same_optimum():
    pytest.importorskip("maingopy")
    from types import SimpleNamespace

    from optclass.experiments.peers.likelihood import maingo

    X, y = scale(IRIS[50::4, [0]]), SPECIES[50::4]
    model = cauchy(constraints=LinearConstraint([1, 1], lb=1.0))
    theirs = maingo(SimpleNamespace(X=X, y=y, time_limit=None, estimator=lambda: model))
    assert theirs["status"] == "optimal"
    assert theirs["objective"] == pytest.approx(model.fit(X, y).certificate_.objective, abs=1e-3)
