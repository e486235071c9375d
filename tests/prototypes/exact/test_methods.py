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
from optclass.core.search.budget import Budget
from optclass.core.solvers import solve_pyomo
from optclass.prototypes import assignment_model, cover_model
from optclass.prototypes.exact import branch_bound
from optclass.prototypes.exact import kernels as tree
from optclass.prototypes.exact.bitsets import build_bitsets
from optclass.prototypes.exact.subproblems import Subproblems
from optclass.prototypes.formulations import pyomo as formulations
from optclass.prototypes.heuristics import local_search as heuristics
from optclass.prototypes.search import SelectionSearch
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
    problem = PrototypeClassifier(8).problem(np.arange(12.0)[:, None], np.repeat(range(4), sizes))
    subproblems, listed = Subproblems(problem), []
    waiting = [subproblems.whole()]
    while waiting:
        if (quotas := subproblems.quotas(waiting.pop())).min() < 0:
            waiting += subproblems.divide(quotas, np.array([1, 2, 2, 3]))
        else:
            listed.append(tuple(quotas))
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


@pytest.mark.parametrize("solver", ["highs", "scip"])
def test_one_huge_cost_does_not_hide_the_others_from_a_solver(solver, solve, monkeypatch):
    monkeypatch.setattr(heuristics, "descend", lambda walker, steps: None)
    y, weights = np.arange(40) % 2, np.ones(40)
    X = np.random.default_rng(1).normal(size=(40, 2)) + 0.7 * y[:, None]
    X[1], weights[:2] = X[0], 1e10  # One of these two rows is always wrong.
    problem = {"D": cdist(X, X), "y": y, "k": 3, "weights": weights, "costs": 1 - np.eye(2), "candidates": range(2, 12)}
    certificate, optimum = solve(problem, method="pyomo", solver=solver), brute_force(**problem)
    assert optimum * (1 - 1e-9) <= certificate.lower_bound <= optimum
    assert certificate.status == "optimal" or solver == "scip"  # SCIP's tolerance is wider than one error here.


@pytest.mark.parametrize(
    ("weights", "diagonal", "claimed", "proved"),
    [
        ([1, 1, 1, 1], 0, 1 + 1e-7, 1),
        ([1, 1, 1, 1], 0, 1.1, 2),
        ([1, 1, 1, 1], 1e9, 4e9 + 1, 4e9 + 1),
        ([1, 1, 0.3, 1], 1e9, 3.3e9 + 1, 3.3e9 + 1),
        ([1, 1, 1, 1e10], 0, 1e10, 1e10),
    ],
)
def test_a_solvers_tolerance_does_not_close_a_real_gap(weights, diagonal, claimed, proved):
    estimator = PrototypeClassifier(2, cost_matrix=diagonal + 1 - np.eye(2))
    search = SelectionSearch(estimator.problem([[0.0], [9.0], [8.0], [1.0]], [0, 1, 0, 1], weights), Budget(), 0)
    search.offer(np.array([0, 1]))
    search.prove(claimed, 1e-9)
    assert search.budget.bound == proved


@pytest.mark.parametrize("diagonal", [1e10, 2e10, 4e10, 8e10, 16e10, 32e10])
def test_a_finished_search_is_a_proof_where_one_error_nears_the_rounding_errors(diagonal, solve):
    D, y = np.random.default_rng(0).random((30, 30)), np.arange(30) % 2
    costs = diagonal + 1 - np.eye(2)
    problem = {"D": D, "y": y, "k": 2, "weights": np.ones(30), "costs": costs, "candidates": range(30)}
    certificate = solve(problem, method="branch_bound")
    assert (certificate.status, certificate.objective) == ("optimal", brute_force(**problem))


@pytest.mark.parametrize("live", [[63], [0, 63], [63, 64, 127], list(range(130))])
def test_the_last_candidate_of_a_word_stays_in_the_search(live):
    """Of class 1, only the candidates ``live`` leave class 0 alone, and the last of them alone serves its own class."""
    y = np.repeat([1, 0, 2], [130, 1, 1])
    D = np.where(y[:, None] == y, 1.0, 2.0)
    D[130, np.setdiff1d(range(130), live)] = 0.0
    D[0, :130], D[0, live[-1]] = 3.0, 1.0
    problem = PrototypeClassifier(3, "precomputed").problem(D, y)
    bitsets = build_bitsets(problem, D.T, Budget())
    stack = tree.new_stack(bitsets, 3)
    tree.plant(bitsets, stack, np.ones(3, np.intp), np.array([0, 1, 2]), tree.NONE_FIXED)
    assert tree.advance(bitsets, stack, 0.5, 2**62, 2**62) == tree.FOUND
    assert sorted(bitsets.candidates[stack.chosen]) == [live[-1], 130, 131]
