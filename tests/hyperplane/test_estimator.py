import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from sklearn.datasets import load_iris, make_blobs, make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

from optclass import HyperplaneClassifier, InvalidInputError
from optclass.core.search.budget import Budget
from optclass.gauges import Polyhedral
from optclass.plots import hyperplane as plots
from tests.hyperplane.brute_force import optimum, overlapping

EXCEPTIONS = {
    "check_class_weight_classifiers": "the optimal plane gives a heavy class just the room that its rows need, "
    "which is less of the plane than the check expects of a rule with a margin",
}


@parametrize_with_checks([HyperplaneClassifier(max_nodes=30)], expected_failed_checks=lambda _: EXCEPTIONS)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_protocol(estimator, check):
    check(estimator)


def test_weights_are_repeated_rows_under_a_fixed_gauge():
    X, y = overlapping(0, 20)
    counts = np.arange(20) % 3
    weighted = HyperplaneClassifier("l2", class_weight={1: 2.0}).fit(X, y, counts)
    repeats = counts * (1 + y)
    repeated = HyperplaneClassifier("l2").fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    assert weighted.coef_ == pytest.approx(repeated.coef_)
    assert weighted.objective_value(X, y, counts) == pytest.approx(repeated.certificate_.objective)


def test_any_layout_gives_the_same_model():
    X, y = overlapping(0, 30, grid=True)
    frozen = X.copy()
    frozen.flags.writeable = False
    expected = HyperplaneClassifier().fit(X, y).decision_function(X)
    for table in (
        X.astype(np.float32),
        X.astype(int),
        np.asfortranarray(X),
        frozen,
        pd.DataFrame(X, columns=["a", "b"]),
    ):
        model = pickle.loads(pickle.dumps(HyperplaneClassifier().fit(table, np.array(["no", "yes"])[y])))
        assert model.decision_function(table) == pytest.approx(expected, abs=1e-12)


def test_two_processes_give_the_same_model():
    code = (
        "from optclass import HyperplaneClassifier as H; from sklearn.datasets import load_iris;"
        "X, y = load_iris(return_X_y=True); coef = H().fit(X, y == 1).coef_.tolist()"
    )
    here = {}
    exec(code, here)
    assert subprocess.check_output([sys.executable, "-c", f"{code}; print(coef)"], text=True).strip() == str(
        here["coef"]
    )


def test_fits_in_two_threads_both_finish():
    X, y = overlapping(0)
    with ThreadPoolExecutor(2) as pool:
        fits = pool.map(lambda m: HyperplaneClassifier("l1", method=m).fit(X, y), ["pyomo", "pyomo", "auto", "cvxpy"])
    assert [fit.certificate_.objective for fit in fits] == pytest.approx([optimum(X, y, "l1", "sum")] * 4)


def test_ctrl_c_leaves_the_best_plane_and_raises(monkeypatch):
    record = Budget.record

    def press(budget, *args, **kwargs):
        record(budget, *args, **kwargs)
        if budget.nodes > 1000 and not budget.interrupted:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Budget, "record", press)
    X, y = np.random.default_rng(0).normal(size=(400, 14)), np.arange(400) % 2
    model = HyperplaneClassifier(time_limit=None)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.certificate_.status == "interrupted"
    assert 0 < model.certificate_.lower_bound < model.certificate_.objective == model.objective_value(X, y)


def test_the_printed_rule_is_the_model_in_the_users_names():
    X, y = overlapping(0)
    frame = pd.DataFrame(X * [1000, 0.01], columns=["height", "width"])
    model = HyperplaneClassifier().fit(frame, np.array(["thin", "wide"])[y])
    *formula, verdict = model.describe().splitlines()
    assert verdict == "If score > 0: class wide. Otherwise: class thin."
    assert frame.eval("".join(formula[1:])).to_numpy() == pytest.approx(model.decision_function(frame), abs=1e-6)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"gauge": "l0.5"}, "at least 1"),
        ({"gauge": "taxi"}, "Unknown gauge 'taxi'; choose"),
        ({"gauge": {0: "l1"}}, "no entry for the class 1"),
        ({"gauge": Polyhedral([[1], [-2]])}, "1 dimensions"),
        ({"objective": "mean"}, "Unknown objective"),
        ({"nu": 1}, "nu is 1"),
        ({"method": "fast"}, "Unknown method"),
        ({"solver": "scip"}, "only with method='pyomo'"),
        ({"method": "pyomo", "solver": "highs"}, "cannot take this model"),
        ({"method": "enumeration", "objective": "tail", "nu": 0.05}, "Enumeration covers"),
        ({"class_weight": {0: 0}}, "only one class"),
    ],
)
def test_bad_parameters_are_named(parameters, cause):
    with pytest.raises(InvalidInputError, match=cause):
        HyperplaneClassifier(**parameters).fit(*overlapping(0))


def test_nu_is_chosen_by_grid_search_on_two_processes():
    X, y = make_blobs(200, centers=[[0, 0], [2, 2]], random_state=0)
    search = GridSearchCV(HyperplaneClassifier(objective="tail"), {"nu": [0.05, 0.4, 0.8]}, cv=3, n_jobs=2).fit(X, y)
    assert search.best_score_ > 0.88 and search.best_params_["nu"] > 0.05


@pytest.mark.parametrize("embedding", [PolynomialFeatures(2), Nystroem(gamma=1, n_components=8, random_state=0)])
def test_an_embedding_gives_a_proved_nonlinear_rule(embedding):
    X, y = make_circles(400, noise=0.15, factor=0.4, random_state=0)
    pipeline = make_pipeline(embedding, HyperplaneClassifier("mahalanobis", time_limit=None)).fit(X[:200], y[:200])
    assert pipeline[-1].certificate_.status == "optimal" and pipeline.score(X[200:], y[200:]) > 0.93


def test_each_split_of_the_tree_is_the_optimum_between_its_groups():
    X, y = make_blobs(32, centers=[[0, 0], [1, 1], [6, 0], [6, 1.5]], cluster_std=1.3, random_state=0)
    model = HyperplaneClassifier("l2").fit(X, y)
    tree, found = model.tree_, model.certificate_
    assert nx.is_arborescence(tree) and [tree.nodes[child]["classes"] for child in tree[0]] == [[0, 1], [2, 3]]
    best = []
    for node, rule in nx.get_node_attributes(tree, "rule").items():
        rows = np.isin(y, tree.nodes[node]["classes"])
        best.append(optimum(X[rows], (rule.sides[y[rows]] > 0).astype(int), "l2", "sum"))
        assert tree.nodes[node]["certificate"].objective == pytest.approx(best[-1], rel=1e-6, abs=1e-12)
    assert found.status == "splits_optimal" and "the tree as a whole is not" in str(found)
    assert (found.objective, found.lower_bound, model.costs(X, y).sum()) == pytest.approx([sum(best)] * 3, rel=1e-6)
    assert (model.predict(X) == model.decision_function(X).argmax(axis=1)).all()
    assert model.describe().count("Split ") == 3 and not hasattr(model, "coef_")


def test_a_split_measures_each_class_by_its_own_gauge():
    X, y = np.array([[0.0], [3.5], [1], [2.5], [2], [9], [10]]), np.array(list("aabbccc"))
    gauges = {"a": Polyhedral([[1], [-4]]), "b": Polyhedral([[1], [-2]]), "c": Polyhedral([[8], [-1]])}
    root = HyperplaneClassifier(gauges).fit(X, y).tree_.nodes[0]
    # Between {a, b} and {c}: the cheapest is to move c's row from 2 up to 3.5, at an eighth of the length.
    assert root["rule"].sides.tolist() == [-1, -1, 1] and root["certificate"].objective == pytest.approx(1.5 / 8)


def test_a_tree_shares_one_limit_and_reports_its_worst_split():
    X, y = make_blobs(400, 9, centers=4, cluster_std=12, random_state=0)
    with pytest.warns(ConvergenceWarning):
        found = HyperplaneClassifier(max_nodes=90, time_limit=None).fit(X, y).certificate_
    assert (found.status, found.nodes) == ("node_limit", 90)


def test_classes_with_the_same_rows_end_in_the_heavier_one():
    model = HyperplaneClassifier().fit([[0], [0], [0], [5], [6]], list("abbcc"))
    assert model.predict([[0], [5]]).tolist() == ["b", "c"]


def test_figures_show_the_users_names_as_text():
    X, y = load_iris(return_X_y=True, as_frame=True)
    X, y = X.set_axis(["$a^", "b", "c", "d"], axis=1), np.array(["_x", "$y$", "z"])[y]
    for columns, rows, shown in [
        (2, slice(None), r"\$a^"),
        (4, slice(50, None), r"\$y\$"),
        (4, slice(None), "split 2"),
    ]:
        table = X.iloc[rows, :columns]
        ax = plots.plot_fit(HyperplaneClassifier().fit(table, y[rows]), table, y[rows])
        ax.figure.canvas.draw()
        assert any(shown in text.get_text() for text in ax.figure.findobj(Text))
