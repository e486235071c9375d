"""Peers of the rule with the fewest errors: two exact solvers, and other ways to a rule on a few columns."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import l1_min_c
from sklearn.tree import DecisionTreeClassifier

from optclass.core.arrays import Array
from optclass.experiments.task import Skip, Task

Predict = Callable[[Array], Any]

# The lasso's penalty is searched between the one that keeps no column and this share of it, by so many halvings.
_WEAKEST_PENALTY, _HALVINGS = 1e-3, 10
# Before scikit-learn 1.8, l1_ratio alone leaves the penalty at "l2".
_L1 = {"penalty": "l1"} if LogisticRegression().get_params().get("penalty") == "l2" else {"l1_ratio": 1}


def highs(task: Task) -> dict[str, Any]:
    """Solve the exported integer program with HiGHS, at its default tolerances. Only the solve is timed."""
    import highspy

    X, solver = np.asarray(task.X, dtype=np.float64), highspy.Highs()
    solver.silent()
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "model.lp"))
        task.estimator().formulation(X, task.y).write(path, io_options={"symbolic_solver_labels": True})
        solver.readModel(path)
    for name, value in {"threads": 1, "mip_rel_gap": 0.0, "time_limit": float(task.time_limit or np.inf)}.items():
        solver.setOptionValue(name, value)
    started = time.process_time()
    solver.run()
    seconds, info = time.process_time() - started, solver.getInfo()
    answer: dict[str, Any] = {
        "fit_seconds": seconds,
        "status": "optimal" if solver.getModelStatus() == highspy.HighsModelStatus.kOptimal else "time_limit",
        "lower_bound": max(info.mip_dual_bound, 0.0),
        "nodes": info.mip_node_count,
    }
    if info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible:
        found = dict(zip(solver.getLp().col_names_, solver.getSolution().col_value, strict=True))
        coef = np.zeros(X.shape[1])
        for j, width in enumerate(np.ptp(X, axis=0)):
            if found.get(f"used({j})", 0) > 0.5:
                coef[j] = found[f"coef({j})"] / width
        answer["solution"] = np.append(coef, found["level"] - coef @ (X.min(axis=0) + X.max(axis=0)) / 2)
    return answer


def cell_enumeration(task: Task) -> dict[str, Any]:
    """The fewest errors on all columns by ``e01loss`` (He and Little 2023), as it counts them itself.

    It fails if two rows share a value, so the columns are standardized and turned at random, which keeps the optimum.
    """
    from e01loss.exact_classify01loss import exact_classify01loss_cell

    turn = np.linalg.qr(np.random.default_rng(task.seed).normal(size=(task.X.shape[1],) * 2))[0]
    try:
        errors = exact_classify01loss_cell(StandardScaler().fit_transform(task.X) @ turn, 2.0 * task.y - 1)[1]
    except np.linalg.LinAlgError as error:
        raise Skip(f"e01loss needs rows in general position: {error}.") from error
    return {"status": "optimal", "objective": errors}


def _abess(X: Array, y: Any, size: int) -> Predict:
    """The logistic regression that abess finds on ``size`` columns."""
    import abess

    return abess.LogisticRegression(support_size=[size]).fit(X, y).predict


def _lasso(X: Array, y: Any, size: int) -> Predict:
    """A logistic regression, refitted on the columns of a lasso whose penalty is set to keep ``size``."""
    strong = l1_min_c(X, y, loss="log", intercept_scaling=100)
    weak = strong / _WEAKEST_PENALTY
    for _ in range(_HALVINGS):
        middle = np.sqrt(strong * weak)
        # liblinear penalizes the intercept too, unless its column is large.
        lasso = LogisticRegression(C=middle, solver="liblinear", intercept_scaling=100, random_state=0, **_L1)
        sizes = np.abs(lasso.fit(X, y).coef_[0])
        strong, weak = (strong, middle) if (count := np.count_nonzero(sizes)) > size else (middle, weak)
        kept = np.argsort(-sizes, kind="stable")[: max(min(size, count), 1)]
        if count == size:
            break
    refitted = LogisticRegression().fit(X[:, kept], y)
    return lambda rows: refitted.predict(rows[:, kept])


def _tree(X: Array, y: Any, size: int) -> Predict:
    """A decision tree with ``size`` tests, grown best first."""
    return DecisionTreeClassifier(max_leaf_nodes=size + 1, random_state=0).fit(X, y).predict


def short_rule(task: Task, peer: str, max_features: int) -> dict[str, Any]:
    """The held-out predictions of ``"abess"``, ``"lasso"`` or ``"tree"`` on at most ``max_features`` columns.

    With more than two classes the peer gets our own tree of groups of classes, and so many columns at each split.
    """
    from optclass.hyperplane import FewestErrorsClassifier

    fit = {"abess": _abess, "lasso": _lasso, "tree": _tree}[peer]

    def second_side(X: Array, side: Any) -> Any:
        varying = np.ptp(X, axis=0) > 0
        scaler = StandardScaler().fit(X[:, varying])
        predict = fit(scaler.transform(X[:, varying]), side.astype(int), min(max_features, int(varying.sum())))
        return predict(scaler.transform(task.X_test[:, varying])) > 0

    if len(classes := np.unique(task.y)) == 2:
        return {"predictions": classes[second_side(task.X, task.y == classes[1]).astype(int)]}
    tree = FewestErrorsClassifier(1, max_nodes=len(np.unique(task.y)), time_limit=None).fit(task.X, task.y).tree_

    def predictions(node: int) -> Any:
        if not tree[node]:
            return classes[tree.nodes[node]["code"]]
        first, second = tree[node]
        rows = np.isin(task.y, tree.nodes[node]["classes"])
        side = second_side(task.X[rows], np.isin(task.y[rows], tree.nodes[second]["classes"]))
        return np.where(side, predictions(second), predictions(first))

    return {"predictions": predictions(0)}


def full_logistic() -> Any:
    """scikit-learn's logistic regression on all columns, standardized."""
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
