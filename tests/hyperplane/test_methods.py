"""Every method against brute force, and against the others."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from optclass import HyperplaneClassifier, InvalidInputError, read_table
from optclass.core.search.budget import Budget
from optclass.core.solvers import solve_cvxpy, solve_pyomo
from optclass.gauges import Ellipsoidal, Lp, Polyhedral
from optclass.hyperplane import cvxpy_problem, pyomo_model, widest_margin_problem
from optclass.hyperplane.exact import coarse
from tests.hyperplane.brute_force import Rounded, optimum, overlapping, skewed_gauges, value_of, values

NORMS = ["l1", "l2", "linf", "standardized", "mahalanobis", "l1.5"]
HEXAGON = Polyhedral([[2, 0], [1, 1], [0, 1], [-2, 0], [-1, -1], [0, -1]])
STATED = [(m, g) for m in ("auto", "enumeration", "pyomo") for g in NORMS] + [("cvxpy", "l1"), ("cvxpy", "linf")]


def gaussian(n, p, seed=0):
    y = np.arange(n) % 2
    return np.random.default_rng(seed).normal(size=(n, p)) + y[:, None] * 2 / np.sqrt(p), y


@pytest.mark.parametrize("grid", [False, True], ids=["real", "grid"])
@pytest.mark.parametrize("objective", ["sum", "minimax"])
@pytest.mark.parametrize(("method", "gauge"), STATED)
def test_every_method_proves_the_brute_force_optimum(method, gauge, objective, grid):
    X, y = overlapping(len(gauge), 14, 3, grid)
    X, weights = X * [1, 5, 0.3], np.random.default_rng(1).integers(1, 4, len(y)).astype(float)
    model = HyperplaneClassifier(gauge, objective, method=method, time_limit=None).fit(X, y, weights)
    best = optimum(X, y, gauge, objective, weights)
    assert model.certificate_.status == "optimal"
    assert model.certificate_.objective == pytest.approx(best, rel=1e-6)
    assert value_of(model, X, y, weights) == pytest.approx(model.certificate_.objective, rel=1e-12)


@pytest.mark.parametrize("objective", ["sum", "minimax", "tail"])
@pytest.mark.parametrize("gauge", NORMS)
def test_local_search_finds_small_optima_and_claims_nothing(gauge, objective):
    X, y = overlapping(3, 16, 3)
    found = HyperplaneClassifier(gauge, objective, nu=0.2, method="heuristic").fit(X, y).certificate_
    assert (found.status, found.lower_bound) == ("heuristic", 0)
    assert found.objective == pytest.approx(optimum(X, y, gauge, objective, nu=0.2), rel=1e-6)


@pytest.mark.parametrize("nu", [0.15, 0.9], ids=["positive", "negative"])
@pytest.mark.parametrize(("method", "gauge"), [pair for pair in STATED if pair[0] != "enumeration"])
def test_tail_agrees_with_a_scan(method, gauge, nu):
    X, y = overlapping(5, 20, 2)
    found = HyperplaneClassifier(gauge, "tail", nu, method).fit(X, y).certificate_
    assert found.status == "optimal" and (found.objective < 0) == (nu > 0.5)
    assert found.objective == pytest.approx(optimum(X, y, gauge, "tail", nu=nu, scan=2000), rel=2e-6)


@pytest.mark.parametrize("objective", ["sum", "minimax"])
@pytest.mark.parametrize("p", [2, 3])
@pytest.mark.parametrize("which", range(6))
def test_skewed_and_per_class_gauges_agree_with_a_dense_scan(which, p, objective):
    X, y = overlapping(which, 12, p)
    gauge, weights = skewed_gauges(np.random.default_rng(which), p)[which], np.linspace(1, 2, 12)
    scanned = optimum(X, y, gauge, objective, weights, scan=10_000)
    methods = ["auto", "enumeration"] + (["pyomo"] if p == 2 and not isinstance(gauge, Rounded) else [])
    for method in methods:
        model = HyperplaneClassifier(gauge, objective, method=method, time_limit=None).fit(X, y, weights)
        assert model.certificate_.status == "optimal", method
        assert model.certificate_.lower_bound <= scanned
        assert value_of(model, X, y, weights) == pytest.approx(scanned, rel=1e-5), method


def cheapest_move(gauge, normal, need):
    """The least gauge of a move z with normal @ z >= need, from the definition of the ball."""
    z, size = cp.Variable(len(normal)), cp.Variable(nonneg=True)
    if isinstance(gauge, Lp):
        inside = [cp.norm(z, gauge.p) <= size]
    elif isinstance(gauge, Polyhedral):
        mix = cp.Variable(len(gauge.vertices), nonneg=True)
        inside = [z == mix @ gauge.vertices, cp.sum(mix) == size]
    else:
        inside = [cp.norm(np.linalg.cholesky(gauge.matrix).T @ (z - size * gauge.center)) <= size]
    return cp.Problem(cp.Minimize(size), [normal @ z >= need, *inside]).solve(solver=cp.CLARABEL)


@pytest.mark.parametrize("first", [Lp(3), Ellipsoidal([[2, 0.5], [0.5, 1]], [0.3, -0.4])], ids=["l3", "ellipsoid"])
def test_each_cost_is_the_cheapest_move_to_the_own_side(first):
    X, y = overlapping(0, 16, 2)
    gauges = {0: first, 1: Polyhedral([[3, 0], [0, 1], [-1, -0.5]])}
    model = HyperplaneClassifier(gauges).fit(X, y)
    signs = 2 * y - 1
    needs = -signs * model.decision_function(X)
    moves = [cheapest_move(gauges[k], s * model.coef_[0], need) for k, s, need in zip(y, signs, needs, strict=True)]
    assert model.costs(X, y) == pytest.approx(moves, abs=1e-6)
    assert max(moves) > 0.1


@pytest.mark.parametrize("gauge", ["l1", "linf", "l2", HEXAGON, {0: "l1", 1: "linf"}], ids=str)
@pytest.mark.parametrize(("objective", "nu"), [("sum", 0.5), ("minimax", 0.5), ("tail", 0.15), ("tail", 0.9)])
def test_the_unsolved_models_have_the_estimators_optimum_and_give_its_plane(gauge, objective, nu):
    if objective == "tail" and isinstance(gauge, dict):
        with pytest.raises(InvalidInputError, match="one norm"):
            pyomo_model(*overlapping(5, 20, 2), gauge, objective)
        return
    X, y = overlapping(5, 20, 2)
    X, weights = X * [10, 30] + 100, np.linspace(1, 3, 20)
    estimator = HyperplaneClassifier(gauge, objective, nu)
    best = estimator.fit(X, y, weights).certificate_.objective
    model = estimator.formulation(X, y, weights)
    solve_pyomo(model, Budget(rel_gap=1e-7), "scip")
    planes = [([pyo.value(c) for c in model.coef.values()], pyo.value(model.intercept), pyo.value(model.objective))]
    if best < 0 or not (gauge == "l2" or isinstance(gauge, dict)):
        problem = cvxpy_problem(X, y, gauge, objective, nu=nu, sample_weight=weights)
        problem.solve(solver=cp.HIGHS if problem.is_mixed_integer() else cp.CLARABEL)
        planes.append((problem.var_dict["coef"].value, problem.var_dict["intercept"].value[0], problem.value))
    for coef, intercept, value in planes:
        assert value == pytest.approx(best, rel=1e-5)
        own = values(X, y, np.array([coef]), np.array([[-intercept]]), gauge, objective, weights, nu)[0, 0]
        assert own == pytest.approx(best, rel=1e-5)
        assert estimator.plane_objective(X, y, coef, intercept, weights) == pytest.approx(own)


def test_the_least_of_the_vertices_programs_is_the_optimum():
    X, y = overlapping(2, 14, 2)
    by_pyomo = [solve_pyomo(pyomo_model(X, y, "l1", vertex=k), Budget()).bound for k in range(4)]
    by_cvxpy = [solve_cvxpy(cvxpy_problem(X, y, "l1", vertex=k), Budget(), "highs").bound for k in range(4)]
    assert by_pyomo == pytest.approx(by_cvxpy) and min(by_pyomo) == pytest.approx(optimum(X, y, "l1", "sum"))


@pytest.mark.parametrize("gauge", ["l2", "l1", "linf", "l3", "standardized"])
def test_separable_classes_get_the_widest_margin(gauge):
    X, y = gaussian(60, 3)
    X[y == 1] += 4
    model = HyperplaneClassifier(gauge).fit(X, y)
    assert (model.certificate_.status, model.certificate_.objective, model.score(X, y)) == ("optimal", 0, 1)
    margin = np.abs(model.decision_function(X)).min()
    assert margin == pytest.approx(-widest_margin_problem(X, y, gauge).solve(solver=cp.CLARABEL), rel=1e-5)
    near = np.sort(np.argsort(np.abs(model.decision_function(X)))[:14])
    fixed = Ellipsoidal(np.diag(1 / X.var(axis=0))) if gauge == "standardized" else gauge
    assert margin == pytest.approx(-optimum(X[near], y[near], fixed, "tail", nu=1e-6, scan=3000), rel=1e-3)
    assert np.abs(model.decision_function(X[model.support_])) == pytest.approx(margin, rel=2e-3)


def test_a_users_gauge_gets_the_widest_margin_too():
    X, y = np.array([[0.0, 0], [0, 1], [3, 0], [3, 1]]), np.array([0, 0, 1, 1])
    model = HyperplaneClassifier(Rounded()).fit(X, y)
    # A move to the right costs a quarter of one to the left, so the plane lies four times as far from the left class.
    assert -model.intercept_[0] / model.coef_[0, 0] == pytest.approx(2.4, abs=1e-2)


@pytest.mark.parametrize("method", ["auto", "enumeration"])
def test_support_holds_the_rows_that_fix_the_plane(method):
    X, y = overlapping(1, 20, 3)
    model = HyperplaneClassifier(method=method).fit(X, y)
    assert len(model.support_) == 3 and model.decision_function(X[model.support_]) == pytest.approx(0, abs=1e-7)
    model.set_params(objective="minimax").fit(X, y)
    assert model.costs(X, y)[model.support_] == pytest.approx([model.certificate_.objective] * 4)


def test_enumeration_refuses_a_job_that_cannot_end_with_the_count():
    with pytest.raises(InvalidInputError, match="2,283,896,214,600 sets of 7 among 200"):
        HyperplaneClassifier(method="enumeration").fit(*gaussian(200, 8))


def test_cvxpy_refuses_what_it_cannot_state():
    with pytest.raises(InvalidInputError, match="method='auto' or 'pyomo'"):
        HyperplaneClassifier(method="cvxpy").fit(*overlapping(0))


@pytest.mark.parametrize(("objective", "nu"), [("sum", 0.5), ("minimax", 0.5), ("tail", 0.1)])
@pytest.mark.parametrize("gauge", ["l2", "l1"])
def test_many_rows_give_the_optimum_of_the_plain_search(gauge, objective, nu, monkeypatch):
    X, y = gaussian(60_000, 3)
    weights = np.random.default_rng(0).uniform(1, 3, len(y))
    model = HyperplaneClassifier(gauge, objective, nu, time_limit=None)
    quick = model.fit(X, y, weights).certificate_
    assert (
        value_of(model, X, y, weights) == pytest.approx(quick.objective) if objective != "tail" else quick.objective > 0
    )
    monkeypatch.setattr(coarse, "_FROM_ROWS", np.inf)
    plain = model.fit(X, y, weights).certificate_
    assert quick.status == plain.status == "optimal"
    assert quick.objective == pytest.approx(plain.objective, rel=1e-6)


def test_a_stopped_search_repeats_and_its_bound_rises_towards_the_optimum():
    X, y = gaussian(300, 9)
    best = HyperplaneClassifier(time_limit=None).fit(X, y).certificate_
    bounds = []
    for nodes in (0, 10, 40, best.nodes // 2, best.nodes // 2):
        with pytest.warns(ConvergenceWarning, match="max_nodes"):
            found = HyperplaneClassifier(max_nodes=nodes, time_limit=None).fit(X, y).certificate_
        assert found.status == "node_limit" and found.lower_bound <= best.objective <= found.objective * (1 + 1e-6)
        bounds.append(found.lower_bound)
    assert 0 == bounds[0] < bounds[2] <= bounds[3] == bounds[4]


def test_two_threads_prove_the_same_value():
    X, y = gaussian(300, 9)
    one, two = (HyperplaneClassifier(n_jobs=k, time_limit=None).fit(X, y).certificate_ for k in (1, 2))
    assert one.status == two.status == "optimal" and two.objective == pytest.approx(one.objective, rel=1e-6)


@pytest.mark.parametrize("method", ["auto", "pyomo", "enumeration"])
def test_a_limit_that_ends_at_once_still_gives_a_useful_plane(method):
    X, y = gaussian(100, 3)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        model = HyperplaneClassifier(method=method, time_limit=0).fit(X, y)
    assert model.certificate_.status == "time_limit" and model.score(X, y) > 0.75


def test_sixty_columns_give_a_plane_as_good_as_logistic_regressions():
    from sklearn.linear_model import LogisticRegression

    X, y = gaussian(600, 60)
    with pytest.warns(ConvergenceWarning):
        model = HyperplaneClassifier(max_nodes=250, time_limit=None).fit(X, y)
    peer = LogisticRegression().fit(X, y)
    assert 0 < model.certificate_.lower_bound < model.certificate_.objective
    assert model.certificate_.objective < model.plane_objective(X, y, peer.coef_, peer.intercept_)


def test_the_breast_cancer_optimum():
    X, y = load_breast_cancer(return_X_y=True)
    found = HyperplaneClassifier().fit(X[:, :10], y).certificate_
    assert (found.status, round(found.objective, 6)) == ("optimal", 0.437947)


def test_the_reference_optima(shared):
    for case in pd.read_csv(shared / "reference/optima.csv").itertuples():
        if case.data.startswith("sklearn"):
            X, y = load_breast_cancer(return_X_y=True)
            X = X[:, :10]
        else:
            X, y = read_table(shared / f"data/study/{case.data}.arff.gz")
            complete = X.notna().all(axis=1)
            X, y = X[complete].to_numpy(), y[complete]
            y = y if case.positive_class == "either" else y == case.positive_class
        model = HyperplaneClassifier(case.gauge, case.objective, time_limit=None).fit(X / X.std(axis=0), y)
        assert model.certificate_.status == "optimal", case
        assert model.certificate_.objective == pytest.approx(case.optimum, rel=1e-5, abs=1e-5), case
