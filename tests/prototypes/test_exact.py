import os
import signal
from itertools import product

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

from optclass import InvalidInputError, PrototypeClassifier, read_table
from optclass.core.budget import Budget
from optclass.core.solvers import solve_pyomo
from optclass.prototypes import assignment_model, branch_bound, cover_model, formulations, heuristics
from tests.prototypes.oracle import brute_force, random_problem


@pytest.mark.parametrize("method", ["pyomo", "pyomo_assignment", "auto"])
@pytest.mark.parametrize("seed", range(25))
def test_exact_methods_agree_with_brute_force(method, seed, solve, monkeypatch):
    monkeypatch.setattr(heuristics, "descend", lambda walker, steps: None)
    problem = random_problem(seed, most_rows=22, most_selections=300)
    certificate = solve(problem, method=method)
    assert certificate.status == "optimal"
    assert certificate.objective == pytest.approx(brute_force(**problem), rel=1e-9, abs=0)


def test_another_pyomo_solver_gives_the_same_optimum(solve):
    problem = random_problem(3, most_rows=22, most_selections=300)
    certificate = solve(problem, method="pyomo", solver="scip")
    assert (certificate.status, certificate.objective) == ("optimal", pytest.approx(brute_force(**problem)))


@pytest.mark.parametrize("build", [cover_model, assignment_model])
@pytest.mark.parametrize("k", [3, 5])
def test_the_unsolved_models_have_the_same_optimum_and_take_constraints(build, k):
    random = np.random.default_rng(k)
    D, y, weights = random.integers(0, 6, (12, 12)).astype(float), np.arange(12) % 3, random.random(12)
    costs = np.array([[1.0, 5, 2], [3, 0, 1], [1, 4, 2]])
    model = build(PrototypeClassifier(k, "precomputed", costs).problem(D, y, weights))
    solve_pyomo(model, Budget())
    assert pyo.value(model.objective) == pytest.approx(brute_force(D, y, k, weights, costs))
    banned = next(s for s in model.x if model.x[s].value > 0.5)
    model.ban = pyo.Constraint(expr=model.x[banned] == 0)
    solve_pyomo(model, Budget())
    assert pyo.value(model.objective) == pytest.approx(brute_force(D, y, k, weights, costs, set(range(12)) - {banned}))


def test_formulation_follows_the_method_and_leaves_the_estimator_unfitted(mixed):
    estimator = PrototypeClassifier(2)
    assert hasattr(estimator.formulation(*mixed), "cover")
    assert hasattr(estimator.set_params(method="pyomo_assignment").formulation(*mixed), "a")
    assert not hasattr(estimator, "classes_")


def test_many_candidates_a_class_agree_with_brute_force():
    """More than 64 of them, so that lists and bitsets take several words."""
    random = np.random.default_rng(0)
    y = np.repeat([0, 1], [70, 10])
    X, weights = random.normal(size=(80, 3)) + 0.5 * y[:, None], np.where(y, 5.0, 1.0)
    model = PrototypeClassifier(3, "euclidean", class_weight={1: 5}).fit(X, y)
    assert model.certificate_.objective == brute_force(cdist(X, X), y, 3, weights)


@pytest.mark.parametrize(("load", "k", "optimum"), [(load_iris, 3, 3), (load_iris, 5, 1), (load_wine, 3, 2)])
def test_optima_of_the_bundled_sets(load, k, optimum):
    certificate = PrototypeClassifier(k).fit(*load(return_X_y=True)).certificate_
    assert (certificate.status, certificate.objective, certificate.lower_bound) == ("optimal", optimum, optimum)


@pytest.mark.parametrize(
    ("name", "k", "optimum"), [("glass", 6, 64), ("glass", 9, 46), ("diabetes", 3, 162), ("vehicle", 4, 348)]
)
def test_known_optima(shared, name, k, optimum):
    X, y = read_table(shared / "data" / "study" / f"{name}.arff.gz")
    certificate = PrototypeClassifier(k, time_limit=None).fit(X, y).certificate_
    assert (certificate.status, certificate.objective) == ("optimal", optimum)


def test_all_quotas_are_listed_once_with_the_preferred_first():
    sizes = np.array([1, 4, 2, 5])
    listed = [tuple(quotas) for quotas in branch_bound.all_quotas(sizes, 8, np.array([1, 2, 2, 3]))]
    assert listed[0] == (1, 2, 2, 3)
    assert sorted(listed) == [q for q in product(*(range(1, size + 1) for size in sizes)) if sum(q) == 8]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_node_limit_repeats_exactly_and_leaves_a_useful_bound(noisy, n_jobs):
    with pytest.warns(ConvergenceWarning, match="max_nodes"):
        first, second = (
            PrototypeClassifier(5, max_nodes=150_000, time_limit=None, n_jobs=n_jobs).fit(*noisy) for _ in range(2)
        )
    assert first.prototype_indices_.tolist() == second.prototype_indices_.tolist()
    assert (first.certificate_.status, first.certificate_.nodes) == ("node_limit", 150_000)
    assert 0 < first.certificate_.lower_bound == second.certificate_.lower_bound < first.certificate_.objective


def test_a_quick_proof_does_not_anneal_and_a_long_one_does(noisy, monkeypatch):
    rounds = []
    monkeypatch.setattr(heuristics, "improve", lambda search, number, *_, **__: rounds.append(number))
    PrototypeClassifier(3).fit(*load_iris(return_X_y=True))
    assert not rounds
    with pytest.warns(ConvergenceWarning):
        PrototypeClassifier(8, max_nodes=100_000, time_limit=None).fit(*noisy)
    assert rounds[0] == 0


@pytest.mark.parametrize("method", ["auto", "branch_bound", "pyomo", "heuristic", "greedy"])
def test_no_time_at_all_still_gives_a_rule(noisy, method):
    X, y = noisy
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        model = PrototypeClassifier(8, method=method, time_limit=0).fit(X, y)
    assert len(set(model.prototype_indices_)) == 8
    assert (model.certificate_.objective, model.certificate_.lower_bound) == ((model.predict(X) != y).sum(), 0)


@pytest.mark.parametrize(
    ("method", "module", "step"),
    [("auto", branch_bound, "Guide"), ("heuristic", heuristics, "anneal"), ("pyomo", formulations, "check_size")],
)
def test_ctrl_c_leaves_the_best_answer(noisy, monkeypatch, method, module, step):
    original = getattr(module, step)

    def interrupted(*arguments):
        os.kill(os.getpid(), signal.SIGINT)
        return original(*arguments)

    monkeypatch.setattr(module, step, interrupted)
    model = PrototypeClassifier(8, method=method, time_limit=None)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*noisy)
    assert model.certificate_.status == "interrupted"
    assert model.certificate_.objective == model.objective_value(*noisy)


@pytest.mark.parametrize(
    ("method", "message"),
    [("pyomo", "not fit in memory"), ("pyomo_assignment", "not fit in memory"), ("branch_bound", "too many")],
)
def test_a_problem_too_large_for_an_exact_method_is_refused(method, message):
    X, y = np.arange(50_000.0)[:, None], np.arange(50_000) % 2
    with pytest.raises(InvalidInputError, match=message):
        PrototypeClassifier(4, method=method).fit(X, y)


def test_few_candidates_make_a_large_table_provable():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(5000, 2)), random.integers(0, 2, 5000)
    model = PrototypeClassifier(3, "euclidean").fit(X, y, candidates=range(12))
    assert model.certificate_.status == "optimal"
    assert model.certificate_.objective == brute_force(cdist(X, X[:12]), y, 3, candidates=range(12))
