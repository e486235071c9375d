"""Stopping and going on, replay, a user's start, and a cluster."""

import gc
import itertools

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris

from optclass import InvalidInputError, PrototypeClassifier
from optclass.prototypes import search
from optclass.prototypes.exact.bitsets import Bitsets
from optclass.prototypes.heuristics import local_search as heuristics
from tests.going_on import check_cluster, check_parts, check_replay, quietly_fitted
from tests.prototypes.conftest import slice_finely
from tests.prototypes.oracle import brute_force, random_problem

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(("method", "n_jobs", "in_file"), [("auto", 1, True), ("branch_bound", 2, False)])
def test_a_proof_in_ten_parts_takes_few_more_nodes(noisy, method, n_jobs, in_file, tmp_path):
    model = PrototypeClassifier(5, method=method, n_jobs=n_jobs)
    check_parts(model, noisy[0][:150], noisy[1][:150], tmp_path / "proof" if in_file else None)


def test_a_fit_frees_its_bitsets_without_the_garbage_collector(noisy):
    model, data = PrototypeClassifier(3, method="branch_bound"), (noisy[0][:60], noisy[1][:60])
    model.fit(*data)  # Compiling a kernel leaves cycles of its own.
    gc.collect()
    gc.disable()
    try:
        before = sum(type(held) is Bitsets for held in gc.get_objects())
        assert model.fit(*data).certificate_.nodes > 0
        assert sum(type(held) is Bitsets for held in gc.get_objects()) == before
    finally:
        gc.enable()


def test_tiny_parts_reach_the_optimum_of_brute_force(monkeypatch):
    monkeypatch.setattr(heuristics, "descend", lambda walker, steps: None)
    slice_finely(monkeypatch)
    for seed in range(16):
        problem = random_problem(seed)
        data, optimum = [problem[name] for name in ("D", "y", "weights", "candidates")], brute_force(**problem)
        model = PrototypeClassifier(problem["k"], "precomputed", problem["costs"], "branch_bound", time_limit=None)
        nodes = model.fit(*data).certificate_.nodes
        model = clone(model).set_params(warm_start=True, max_nodes=nodes // 8 + 1, n_jobs=1 + seed % 2)
        for _ in range(100):
            found = model.fit(*data).certificate_
            assert found.lower_bound <= optimum * (1 + 1e-12), seed
            if found.status == "optimal":
                break
        assert (found.status, found.objective) == ("optimal", pytest.approx(optimum, rel=1e-12, abs=0)), seed


@pytest.mark.parametrize("matrix", ["first", "later", "never"])
@pytest.mark.parametrize("method", ["auto", "heuristic", "greedy", "descent", "annealing", "vns"])
def test_a_run_repeats_by_its_nodes_wherever_the_clock_stops_it(noisy, method, matrix, monkeypatch):
    """The clock goes a second further each time that it is read."""
    monkeypatch.setattr("optclass.core.clock.now", itertools.count().__next__)
    monkeypatch.setattr(heuristics, "_MAX_SWEEPS", 100)
    if matrix != "first":
        monkeypatch.setattr(search, "_QUICK_NANOSECONDS" if matrix == "later" else "MAX_STORED", 0)
    check_replay(PrototypeClassifier(8, "cityblock", method=method), *noisy, [0, 9, 20, 33, 45, 70, 130, 250])


def test_workers_reach_the_same_optimum(noisy, monkeypatch, caplog):
    check_cluster(PrototypeClassifier(5, method="branch_bound"), *noisy, monkeypatch, caplog)


@pytest.mark.parametrize("method", ["auto", "pyomo", "greedy", "heuristic"])
def test_the_result_is_never_worse_than_the_start(method):
    X, y = load_iris(return_X_y=True)
    best = PrototypeClassifier(3).fit(X, y, candidates=range(1, 150)).prototype_indices_
    model = PrototypeClassifier(3, method=method, time_limit=0).fit(X, y, candidates=range(1, 150), start=best[::-1])
    assert model.prototype_indices_.tolist() == best.tolist()


@pytest.mark.parametrize("start", [[1, 50], [1, 50, 50], [0, 50, 100], [1, 2, 50], [1.5, 50, 100], "abc", [[1], 2]])
def test_a_start_that_is_no_selection_is_refused(start):
    with pytest.raises(InvalidInputError, match=r"start must|inhomogeneous"):
        PrototypeClassifier(3).fit(*load_iris(return_X_y=True), candidates=range(1, 150), start=start)


def test_a_finished_search_answers_at_once_and_other_candidates_begin_anew(noisy):
    first = quietly_fitted(model := PrototypeClassifier(3, warm_start=True), *noisy).certificate_
    again = model.fit(*noisy).certificate_
    assert (again.status, again.nodes, again.method) == ("optimal", first.nodes, "branch_bound")
    assert np.isin(model.fit(*noisy, candidates={0, 1, 2, 3}).prototype_indices_, range(4)).all()


@pytest.mark.parametrize(("cells", "candidates"), [([{1}, {2}], None), ([1.0, 2.0], [[0], 1])])
def test_data_that_cannot_be_digested_is_refused_as_bad_input(cells, candidates):
    with pytest.raises(InvalidInputError, match=r"Each cell|inhomogeneous"):
        PrototypeClassifier(warm_start=True).fit(np.array(cells)[:, None], [0, 1], candidates=candidates)
