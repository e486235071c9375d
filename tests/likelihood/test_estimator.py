"""The estimator as a user meets it: units, weights, limits, messages and scikit-learn."""

import pickle
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from optclass import InvalidInputError, LikelihoodClassifier, load, save
from optclass.core.search.budget import Budget
from optclass.likelihood import FAMILIES, BoundWarning, Family, Laplace, NoisyLogistic, StudentT
from optclass.likelihood.exact import pool, vertices
from tests.likelihood import oracle

pytestmark = pytest.mark.filterwarnings("ignore::optclass.likelihood.BoundWarning", "error::RuntimeWarning")
IRIS, SPECIES = load_iris(return_X_y=True)
WINE, CULTIVAR = load_wine(return_X_y=True)
X, y = IRIS[50:, :2], SPECIES[50:]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", [LikelihoodClassifier(), LikelihoodClassifier("student_t", method="heuristic", n_starts=1)], ids=repr
)
def test_scikit_learns_checks(model):
    check_estimator(model, on_skip=None)


def test_pipeline_grid_search_clone_and_pickle():
    pipeline = make_pipeline(StandardScaler(), LikelihoodClassifier(method="heuristic", n_starts=2))
    grid = {"likelihoodclassifier__family": ["logistic", StudentT(df=3)]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.6
    best = search.best_estimator_
    assert (pickle.loads(pickle.dumps(best)).predict_proba(X) == clone(best).fit(X, y).predict_proba(X)).all()


def test_a_saved_model_predicts_the_same(tmp_path):
    side = LinearConstraint([1, 0, 0, -1, 0, 0], ub=-0.5)
    model = LikelihoodClassifier({1: Laplace(prior=True), 2: "student_t"}, constraints=side).fit(X, y)
    save(model, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert (loaded.predict_proba(X) == model.predict_proba(X)).all()
    assert loaded.describe() == model.describe()


def test_any_layout_gives_the_same_model():
    exact = X.astype(np.float32).astype(np.float64)
    frozen = exact.copy()
    frozen.flags.writeable = False
    expected = LikelihoodClassifier("student_t").fit(exact, y).theta_
    for table in (exact.astype(np.float32), np.asfortranarray(exact), frozen, pd.DataFrame(exact), exact.tolist()):
        assert LikelihoodClassifier("student_t").fit(table, y).theta_ == pytest.approx(expected, abs=1e-4)
    assert exact.flags.writeable


@pytest.mark.parametrize("family", FAMILIES)
def test_units_do_not_matter(family):
    plain = LikelihoodClassifier(family).fit(X, y)
    for factor, shift in ((1e9, 0), (1e-9, 0), ([1e-200, 1e200], 0), ([1.8, -1], [32, 1e4])):
        other = LikelihoodClassifier(family).fit(X * factor + shift, y)
        assert other.certificate_.status == "optimal"
        assert other.certificate_.objective == pytest.approx(plain.certificate_.objective, abs=1e-3)
        assert other.predict_proba(X * factor + shift) == pytest.approx(plain.predict_proba(X), abs=5e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_constant_column_is_harmless(family):
    table = np.column_stack([X[:, 0], np.full(len(X), 0.1)])
    model = LikelihoodClassifier(family).fit(table, y)
    assert model.certificate_.status == "optimal"
    assert model.score(table, y) > 0.65


def test_weights_are_repeats_and_tiny_ones_do_not_loosen_the_search():
    counts = np.arange(len(y)) % 3
    model = LikelihoodClassifier(StudentT(scale=0.1))
    repeated = model.fit(X[:, :1].repeat(counts, axis=0), y.repeat(counts)).certificate_.objective
    assert model.fit(X[:, :1], y, counts).certificate_.objective == pytest.approx(repeated, abs=1e-3)
    assert model.fit(X[:, :1], y, 1e-9 * counts).certificate_.objective == pytest.approx(
        1e-9 * repeated, rel=1e-4, abs=0
    )
    by_row = model.fit(X, y, np.where(y == 1, 3.0, 1.0)).certificate_.objective
    assert model.set_params(class_weight={1: 3}).fit(X, y).objective_value(X, y) == pytest.approx(by_row, abs=1e-3)


@pytest.mark.parametrize("labels", [y, SPECIES[:100] + (np.arange(100) % 3 == 0)], ids=["two", "three"])
def test_predictions_agree_with_each_other_and_with_the_objective(labels):
    names = np.array(["c", "b", "a"])[labels]
    model = LikelihoodClassifier(StudentT(prior=True)).fit(X[:, :1], names)
    probabilities = model.predict_proba(X[:, :1])
    assert (model.classes_[probabilities.argmax(axis=1)] == model.predict(X[:, :1])).all()
    assert model.predict_log_proba(X[:, :1]) == pytest.approx(np.log(probabilities))
    own = probabilities[np.arange(len(names)), model.classes_.searchsorted(names)]
    assert model.objective_value(X[:, :1], names) == model.certificate_.objective == pytest.approx(-np.log(own).sum())
    assert model.objective_value(X[-1:, :1], names[-1:]) == pytest.approx(-np.log(own[-1]))
    assert model.theta_[0, -1] == 0


def test_an_optimum_on_a_bound_is_reported():
    frame = pd.DataFrame({"dose": [-3.0, -1, 2, 5]})
    with pytest.warns(BoundWarning, match="'dose' of class 'b'.*only inside the bounds"):
        model = LikelihoodClassifier("noisy_logistic").fit(frame, list("aabb"))
    assert model.on_bound_.tolist() == [[False, False], [True, False]]
    assert "only inside the bounds" in model.describe()
    with warnings.catch_warnings(action="error"):
        inside = LikelihoodClassifier("student_t").fit(IRIS[:, :1], SPECIES)
        chosen = LikelihoodClassifier(bounds=(-1, 1)).fit(frame, list("aabb"))
    assert not inside.on_bound_.any() and "only inside the bounds" in inside.describe()
    assert chosen.on_bound_[1, 0] and "'dose' of class 'b'" in chosen.describe()


def test_fixed_parameters_leave_nothing_to_search():
    theta = np.array([[5.9, 2.8], [6.6, 3.0]])
    for method in ("auto", "outer_approximation"):
        model = LikelihoodClassifier("laplace", bounds=(theta, theta), method=method).fit(X, y)
        assert model.certificate_.status == "optimal" and (model.theta_ == theta).all()
        upper = theta + np.array([[0, 0], [0, 1]])
        model.set_params(bounds=(theta, upper)).fit(X, y)
        assert model.certificate_.objective == pytest.approx(
            oracle.dense_minimum(model, X, y - 1, None, np.random.default_rng(0)), abs=1e-3
        )


@pytest.mark.parametrize("method", ["branch_bound", "outer_approximation"])
def test_a_stopped_search_warns_repeats_and_keeps_a_valid_bound(method):
    runs = []
    for n_jobs in (1, 2):
        model = LikelihoodClassifier("student_t", method=method, max_nodes=40, time_limit=None, n_jobs=n_jobs)
        with pytest.warns(ConvergenceWarning, match="node limit"):
            found = model.fit(WINE[:, [0, 6]], CULTIVAR).certificate_
        runs.append((found.lower_bound, found.objective, found.nodes))
    assert runs[0] == runs[1]
    assert found.status == "node_limit" and found.nodes == 40 and 0 <= found.lower_bound < 58.2048


def test_threads_take_the_same_path():
    one, two = (LikelihoodClassifier("student_t", n_jobs=n).fit(WINE[:, [0, 6]], CULTIVAR) for n in (1, 2))
    assert one.certificate_.nodes == two.certificate_.nodes and (one.theta_ == two.theta_).all()


def test_two_fits_in_two_threads():
    with ThreadPoolExecutor(2) as threads:
        found = list(threads.map(lambda _: LikelihoodClassifier("laplace").fit(X, y).certificate_, range(2)))
    assert found[0].status == found[1].status == "optimal" and found[0].objective == found[1].objective


@pytest.mark.parametrize(
    ("family", "method"),
    [("student_t", m) for m in ("branch_bound", "outer_approximation", "pyomo", "heuristic")]
    + [("logistic", "auto"), ("logistic", "cvxpy")],
)
def test_with_no_time_the_answer_is_the_start(family, method):
    with pytest.warns(ConvergenceWarning, match="time limit"):
        model = LikelihoodClassifier(family, method=method, time_limit=0).fit(X, y)
    assert model.certificate_.lower_bound == 0
    assert model.certificate_.objective == model.objective_value(X, y) <= len(y) * np.log(2) + 1e-9


@pytest.mark.parametrize("method", ["branch_bound", "outer_approximation", "heuristic"])
def test_ctrl_c_keeps_the_best_answer(method, monkeypatch):
    record = Budget.record

    def press_after_some_work(budget, *args, **kwargs):
        record(budget, *args, **kwargs)
        if budget.nodes >= 3 and not budget.interrupted:
            signal.raise_signal(signal.SIGINT)

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("Only the main thread receives signals")
    monkeypatch.setattr(Budget, "record", press_after_some_work)
    model = LikelihoodClassifier("student_t", method=method, time_limit=None)
    with pytest.raises(KeyboardInterrupt):
        model.fit(WINE[:, [0, 6]], CULTIVAR)
    assert model.certificate_.status == "interrupted"
    assert model.score(WINE[:, [0, 6]], CULTIVAR) > 0.8


def test_outer_approximation_stops_when_its_vertices_fill_their_memory(monkeypatch):
    monkeypatch.setattr(vertices, "MAX_BYTES", 1_000_000)
    with pytest.warns(ConvergenceWarning, match="memory"):
        model = LikelihoodClassifier("student_t", method="outer_approximation", time_limit=None).fit(
            WINE[:, [0, 6]], CULTIVAR
        )
    assert model.certificate_.status == "node_limit"
    assert 0 <= model.certificate_.lower_bound < model.certificate_.objective


def test_a_full_pool_of_boxes_turns_the_search_depth_first(monkeypatch):
    monkeypatch.setattr(pool, "MAX_BYTES", 20_000)
    found = LikelihoodClassifier("student_t").fit(WINE[:, [0, 6]], CULTIVAR).certificate_
    assert (found.status, round(found.objective, 4)) == ("optimal", 58.2048)


def test_past_the_size_of_a_proof_auto_searches_locally_and_says_so():
    with pytest.warns(ConvergenceWarning, match="too large for a proof"):
        model = LikelihoodClassifier("student_t", n_starts=2).fit(WINE, CULTIVAR)
    assert model.certificate_.status == model.certificate_.method == "heuristic"
    assert model.score(WINE, CULTIVAR) > 0.95


def test_a_subclass_of_a_built_in_family_is_not_mistaken_for_it():
    class Sharper(Laplace):
        def beta(self, theta, X):
            return 3 * np.abs(X[:, 0] - theta[0])

    model = LikelihoodClassifier(Sharper(scale=1)).fit(X[:, :1], y)
    same = LikelihoodClassifier(Laplace(scale=1 / 3)).fit(X[:, :1], y)
    assert model.certificate_.objective == pytest.approx(same.certificate_.objective, abs=1e-3)


def test_a_linear_family_of_ones_own():
    class Linear(Family):
        reference = True

        def alpha(self, theta, X):
            return X @ theta[:-1] + theta[-1]

        def parameter_names(self, columns):
            return [*columns, "constant"]

        def expression(self, theta, x, ops):
            return theta[0] * x[0] + theta[1]

    x, labels = np.c_[[-1.0, -0.5, 0.2, 1.0]], [0, 1, 0, 1]
    expected = LikelihoodClassifier().fit(x, labels).certificate_.objective
    for method in ("auto", "pyomo"):
        model = LikelihoodClassifier(Linear(), bounds=(-3, 3), method=method).fit(x, labels)
        assert model.certificate_.status == "optimal"
        assert model.certificate_.objective == pytest.approx(expected, abs=1e-3)
    with pytest.raises(InvalidInputError, match="no default bounds for its 2 parameters"):
        LikelihoodClassifier(Linear()).fit(X[:, :1], y)


def test_local_optima_are_distinct_and_start_with_the_global_one():
    model = LikelihoodClassifier(StudentT(scale=0.1), n_starts=30)
    optima = model.local_optima(X[:, :1], y)
    assert not hasattr(model, "n_features_in_")
    assert len(optima) > 2 and (np.diff([value for value, _ in optima]) > 1e-3).all()
    assert optima[0][0] == pytest.approx(model.fit(X[:, :1], y).certificate_.objective, abs=1e-3)


@dataclass(frozen=True)
class Given(Family):
    function: object

    def beta(self, theta, X):
        with np.errstate(all="ignore"):
            return self.function(X - theta)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"family": "cauchy"}, "Unknown family 'cauchy'"),
        ({"family": StudentT}, "an instance"),
        ({"family": {1: "laplace"}}, "no entry for the class 2"),
        ({"family": StudentT(df=0)}, "df is 0"),
        ({"family": StudentT(scale=[1, 2, 3])}, "each of the 2 columns"),
        ({"family": StudentT(scale=-1)}, "scale is -1"),
        ({"family": StudentT(scale=1e-60)}, "times the scale"),
        ({"family": StudentT(prior=0.5)}, "prior is 0.5"),
        ({"family": NoisyLogistic(0.5)}, "epsilon is 0.5"),
        ({"family": Given(lambda d: np.log1p(d * d).sum(axis=1))}, "Given.beta is not convex"),
        ({"family": Given(lambda d: -np.log(d).sum(axis=1))}, "Given.beta returned NaN"),
        ({"family": Given(lambda d: np.exp(1e4 * d).sum(axis=1))}, "Given.beta returned infinity"),
        ({"family": Given(lambda d: d * d)}, "one number for each"),
        ({"family": oracle.Ring(), "method": "pyomo"}, "no `expression`"),
        ({"bounds": 3}, r"give \(lower, upper\)"),
        ({"bounds": ([0, 0], [1, 1])}, r"shape is \(2, 3\)"),
        ({"bounds": (np.nan, 1)}, "NaN"),
        ({"bounds": (1, -1)}, "empty"),
        ({"constraints": LinearConstraint([1, 1], 0, 1)}, "6 entries"),
        ({"constraints": np.ones(6)}, "LinearConstraint"),
        ({"constraints": LinearConstraint([1, 0, 0, 0, 0, 0], 1, 2)}, "empty.*held at 0"),
        ({"constraints": LinearConstraint([[0, 0, 0, 1, 1, 0]] * 2, [1, -2], [2, -1])}, "empty"),
        ({"family": "laplace", "constraints": LinearConstraint(np.ones(4), ub=-1e3)}, "empty"),
        ({"family": "laplace", "bounds": (0, None)}, r"unbounded.*theta_\[0, 0\]"),
        ({"family": "laplace", "bounds": (None, None), "constraints": LinearConstraint(np.ones(4), 0, 1)}, "unbounded"),
        ({"method": "outer_approximation"}, "unbounded"),
        ({"family": "laplace", "method": "cvxpy"}, "only the convex family"),
        ({"method": "simplex"}, "Unknown method"),
        ({"solver": "scip"}, "needs method='pyomo'"),
        ({"abs_gap": 0, "rel_gap": 0}, "both 0"),
        ({"n_starts": 0}, "n_starts is 0"),
    ],
)
def test_bad_parameters_get_a_message_that_names_the_cause(parameters, message):
    with pytest.raises(InvalidInputError, match=message):
        LikelihoodClassifier(**parameters).fit(X, y)


@pytest.mark.parametrize("method", ["branch_bound", "outer_approximation"])
def test_too_many_parameters_are_refused(method):
    with pytest.raises(InvalidInputError, match="at most 10"):
        LikelihoodClassifier("student_t", method=method).fit(WINE, CULTIVAR)


@pytest.mark.parametrize(
    ("family", "method", "shape", "message"),
    [
        ("logistic", "newton", (20, 700), "701 free parameters in one class"),
        ("logistic", "cvxpy", (400_000, 3), "2,400,000 values"),
        ("laplace", "pyomo", (600_000, 1), "2,400,000 values"),
        ("laplace", "branch_bound", (600_000, 8), "10,800,000 values"),
        (oracle.Ring(), "auto", (20, 2001), "2,001 free parameters in a class of your own"),
    ],
)
def test_a_size_past_a_limit_is_refused_before_the_problem_is_built(family, method, shape, message, monkeypatch):
    monkeypatch.delattr("optclass.likelihood.problem.column_moments")
    with pytest.raises(InvalidInputError, match=message):
        LikelihoodClassifier(family, method=method).fit(np.random.default_rng(0).random(shape), np.arange(shape[0]) % 2)


@pytest.mark.parametrize("fixed", [{"bounds": ([0] * 12, [9, 9] + [0] * 10)}, {}], ids=["by bounds", "constant"])
def test_fixed_parameters_do_not_count_towards_a_limit(fixed):
    table = np.c_[X, np.zeros((len(X), 10))]
    assert (
        LikelihoodClassifier("laplace", method="branch_bound", **fixed).fit(table, y).certificate_.status == "optimal"
    )


@pytest.mark.parametrize("family", ["student_t", oracle.Ring()], ids=["built in", "own"])
def test_a_long_table_is_evaluated_in_pieces_that_add_up(family):
    table, labels = np.random.default_rng(0).normal(size=(140_000, 1)), np.arange(140_000) % 2
    problem = LikelihoodClassifier(family).problem(table, labels)
    t, step = problem.start + np.array([0.3, -0.2]), np.array([1e-5, 0])
    value, gradient = problem.value_and_gradient(t)
    assert len(list(problem.pieces())) > 1
    assert value == pytest.approx(oracle.loss(problem.families, problem.theta(t)[None], table, labels)[0])
    assert gradient[0] == pytest.approx((problem.value(t + step) - problem.value(t - step)) / 2e-5, rel=1e-4)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("bounds", [None, ([0, -9, -99], [0, 9, 99])], ids=["used", "coefficient 0"])
def test_prediction_refuses_a_cell_that_is_not_finite(bounds, bad, order):
    table = X.copy(order)
    table[5, 0] = bad
    with pytest.raises(InvalidInputError, match="row 5"):
        LikelihoodClassifier(bounds=bounds).fit(X, y).predict(table)


def test_a_slow_family_is_not_called_for_a_whole_batch_after_ctrl_c():
    calls = []

    class Interrupting(oracle.Ring):
        def beta(self, theta, X):
            calls.append(theta)
            if len(calls) == 1500:
                signal.raise_signal(signal.SIGINT)
            return super().beta(theta, X)

    model = LikelihoodClassifier(Interrupting(), time_limit=None)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert len(calls) < 1530
    assert model.certificate_.status == "interrupted"
