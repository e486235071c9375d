import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning

from optclass import PrototypeClassifier
from optclass.prototypes import search
from optclass.prototypes.heuristics import local_search as heuristics
from optclass.prototypes.heuristics import moves, walker
from tests.prototypes.oracle import brute_force, cost, random_problem

HEURISTICS = ["greedy", "descent", "annealing", "vns", "heuristic"]


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(heuristics, "_MAX_SWEEPS", 100)


@pytest.mark.parametrize("k", [3, 5, 7, 8, 14])
def test_every_step_makes_the_best_swap_and_prices_it_rightly(k):
    """Under ties, endless dissimilarities, weights and costs, on both sides of the switch between two loops."""
    random, n = np.random.default_rng(k), 30
    D, y = random.choice([0, 1, 2, 3, np.inf], (n, n)), np.arange(n) % 3
    weights, costs = random.random(n), random.random((3, 3)) * (1 - np.eye(3))
    problem = PrototypeClassifier(k, "precomputed", costs).problem(D, y, weights)
    state, columns = moves.new_selection(problem), D.T.copy()
    for slot in range(k):
        moves.place(state, slot, slot, columns[slot])
    for candidate in random.integers(0, n, 100):
        if state.taken[candidate]:
            continue
        entering, before, added = np.array([candidate]), state.chosen.copy(), np.empty(1)
        moves.price_additions(state, columns, entering, entering, added)
        assert state.values[0] + added[0] == pytest.approx(cost(D, y, [*before, candidate], weights, costs))
        swaps = [[*np.delete(before, slot), candidate] for slot in range(k)]
        best = min(cost(D, y, swap, weights, costs) for swap in swaps if len(set(y[swap])) == 3)
        moves.walk(state, columns, entering, entering, np.array([np.inf]), 0, 10)
        assert state.values[0] == pytest.approx(best) == cost(D, y, state.chosen, weights, costs)


@pytest.mark.parametrize("method", HEURISTICS)
def test_heuristics_give_valid_answers_and_bounds(method, solve, brief):
    hits = 0
    for seed in range(20):
        problem = random_problem(seed, most_rows=60)
        certificate, optimum = solve(problem, method=method), brute_force(**problem)
        assert certificate.lower_bound <= optimum * (1 + 1e-12)
        hits += (hit := certificate.objective == pytest.approx(optimum, rel=1e-9, abs=0))
        assert hit or certificate.status == "heuristic"
    assert hits >= {"greedy": 1, "descent": 10}.get(method, 19)


def test_a_descent_ends_where_no_swap_helps(noisy):
    X, y = noisy[0][:60], noisy[1][:60]
    D = np.linalg.norm(X[:, None] - X, axis=2)
    model = PrototypeClassifier(5, "precomputed", method="descent").fit(D, y)
    chosen = model.prototype_indices_
    swaps = [[*np.delete(chosen, slot), t] for slot in range(5) for t in set(range(60)) - set(chosen)]
    values = [cost(D, y, swap, np.ones(60), 1 - np.eye(3)) for swap in swaps if len(set(y[swap])) == 3]
    assert min(values) >= model.certificate_.objective


def test_greedy_adds_the_best_row(noisy):
    X, y = noisy
    D = np.linalg.norm(X[:, None] - X, axis=2)
    small, large = (PrototypeClassifier(k, "precomputed", method="greedy").fit(D, y) for k in (5, 6))
    additions = [[*small.prototype_indices_, t] for t in set(range(240)) - set(small.prototype_indices_)]
    assert large.certificate_.objective == min(cost(D, y, s, np.ones(240), 1 - np.eye(3)) for s in additions)


@pytest.mark.parametrize("seed", range(2))
def test_the_heuristic_finds_the_optimum_of_iris(seed):
    model = PrototypeClassifier(5, method="heuristic", random_state=seed).fit(*load_iris(return_X_y=True))
    assert (model.certificate_.status, model.certificate_.objective) == ("heuristic", 1)


@pytest.mark.parametrize("method", HEURISTICS)
def test_a_node_limit_stops_a_heuristic_repeatably(noisy, method):
    with pytest.warns(ConvergenceWarning):
        first, second = (PrototypeClassifier(8, method=method, max_nodes=300).fit(*noisy) for _ in range(2))
    assert (first.certificate_.status, first.certificate_.nodes) == ("node_limit", 300)
    assert first.prototype_indices_.tolist() == second.prototype_indices_.tolist()


@pytest.mark.parametrize("metric", ["auto", "gower", {0: "cityblock", 1: "euclidean", 2: "chebyshev"}])
def test_computing_dissimilarities_as_needed_gives_the_stored_result(noisy, metric, monkeypatch):
    stored = PrototypeClassifier(9, metric, method="descent").fit(*noisy)
    monkeypatch.setattr(search, "MAX_STORED", 0)
    streamed = PrototypeClassifier(9, metric, method="descent").fit(*noisy)
    assert streamed.prototype_indices_.tolist() == stored.prototype_indices_.tolist()


def test_moves_priced_on_a_sample_are_scored_on_all_rows(noisy, monkeypatch, brief):
    monkeypatch.setattr(search, "MAX_STORED", 0)
    monkeypatch.setattr(walker, "MAX_HELD", 600)
    model = PrototypeClassifier(6).fit(*noisy)
    assert (model.certificate_.method, model.certificate_.objective) == ("heuristic", model.objective_value(*noisy))


def test_a_large_table_never_builds_the_matrix():
    X, y = make_blobs(30_000, 5, centers=3, cluster_std=6, random_state=0)
    model = PrototypeClassifier(12, max_nodes=200, time_limit=None)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y)
        tracemalloc.start()
        model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    assert model.certificate_.objective == (model.predict(X) != y).sum() < model.certificate_.history[1][1]


def test_a_matrix_too_slow_for_the_time_limit_does_not_hold_up_the_descent(noisy, monkeypatch):
    calls = []
    monkeypatch.setattr("optclass.core.clock.now", lambda: len(calls) * 1e-4)
    model = PrototypeClassifier(3, lambda x, z: calls.append(0) or abs(x - z).sum(), time_limit=3.5)
    with pytest.warns(ConvergenceWarning):
        found = model.fit(*noisy).certificate_
    assert len(calls) < 240**2
    assert found.objective < found.history[1][1]
