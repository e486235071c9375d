"""No false proof and no invalid bound, on awkward small instances. OPTCLASS_CAMPAIGN sets how many."""

import warnings

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from optclass import HyperplaneClassifier, PoorRuleWarning
from tests.columns import seeds
from tests.hyperplane.brute_force import optimum, skewed_gauges, value_of

NORMS = ["standardized", "mahalanobis", "l1", "l2", "linf", "l1.2", "l4"]


def instance(seed):
    rng = np.random.default_rng(seed)
    skewed = rng.random() < 0.15
    p = rng.integers(2, 4) if skewed else rng.integers(1, 5)
    n = rng.integers(2 * p + 3, 15)
    y = rng.permutation(np.arange(n) % 2)
    kind = rng.choice(["plain", "grid", "duplicates"] + ([] if skewed else ["collinear", "scales", "far"]))
    while True:
        X = rng.normal(size=(n, p)) + rng.uniform(0, 1) * y[:, None]
        if kind == "grid":
            X = rng.integers(0, rng.integers(2, 5), (n, p)).astype(float)
        if kind == "duplicates":
            X[rng.integers(n, size=4)] = X[rng.integers(n, size=4)]
        if np.linalg.matrix_rank(X - X.mean(axis=0)) == p:
            break
    if kind == "collinear" and p > 1:
        X[:, -1] = X[:, :-1].sum(axis=1) + 10.0 ** -rng.uniform(2, 6) * X[:, -1]
    if kind == "scales":
        X *= 10.0 ** rng.uniform(-9, 9, p if rng.random() < 0.5 else 1)
    if kind == "far":
        X += 10.0 ** rng.uniform(2, 6)
    weights = [np.ones(n), rng.integers(1, 4, n).astype(float), 10.0 ** rng.uniform(-3, 3, n)][rng.integers(3)]
    weights *= 10.0 ** rng.choice([0, 0, -9, 9])
    objective = rng.choice(["sum", "minimax"] if skewed else ["sum", "minimax", "tail"]).item()
    model = HyperplaneClassifier(
        skewed_gauges(rng, p)[rng.integers(6)] if skewed else NORMS[rng.integers(len(NORMS))],
        objective,
        nu=rng.uniform(0.05, 0.95),
        method="enumeration" if objective != "tail" and rng.random() < 0.25 else "auto",
        max_nodes=int(rng.integers(40)) if rng.random() < 0.3 else None,
        time_limit=None,
    )
    return X, y, weights, model, skewed


@pytest.mark.parametrize("seed", seeds(150))
def test_certificate_agrees_with_brute_force(seed):
    X, y, weights, model, skewed = instance(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", PoorRuleWarning)
        found = model.fit(X, y, weights).certificate_
    best = optimum(X, y, model.gauge, model.objective, weights, model.nu, scan=1000 * skewed)
    # Two ways to compute a score differ by its rounding, which a heavy row multiplies.
    rounding = np.finfo(float).eps * (np.abs(X) @ np.abs(model.coef_[0])).max()
    leverage = (1 if model.objective == "tail" else weights.sum()) / model.rule_.scales.min()
    # At an optimum of 0, rows within a billionth of the spread count as on the plane.
    noise = leverage * (3e-9 * model.decision_function(X).std() + 1e3 * rounding) if found.objective == 0 else 0.0
    # An ellipsoid's dual needs its matrix's inverse, which rounding blurs by the condition number.
    gauges = model.gauge.values() if isinstance(model.gauge, dict) else [model.gauge]
    blur = sum(np.finfo(float).eps * np.linalg.cond(gauge.matrix) for gauge in gauges if hasattr(gauge, "matrix"))
    assert found.objective == pytest.approx(
        value_of(model, X, y, weights), rel=1e-9 + blur, abs=noise + 4 * leverage * rounding
    )
    assert found.lower_bound <= best + 1e-8 * abs(best) + noise
    if found.status == "optimal":
        assert found.objective <= best + 1.01e-6 * abs(best) + noise
    elif found.status != "node_limit":  # Only the allowance for rounding may keep a finished search from its proof.
        distance = 1 + (np.abs(X.mean(axis=0)) / X.std(axis=0)).max()
        assert distance * np.linalg.cond(X - X.mean(axis=0)) * weights.max() / weights.min() > 1e7
        assert found.status == "heuristic" and found.gap < 1e-2
