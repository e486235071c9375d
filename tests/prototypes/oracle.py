"""Small random problems, and their optima by trying every selection. Shares no code with the package."""

from itertools import combinations
from math import comb

import numpy as np


def cost(D, y, selection, weights, costs):
    selection = np.sort(selection)
    return float(weights @ costs[y, y[selection[D[:, selection].argmin(axis=1)]]])


def brute_force(D, y, k, weights=None, costs=None, candidates=None):
    classes = y.max() + 1
    weights = np.ones(len(y)) if weights is None else weights
    costs = 1 - np.eye(classes) if costs is None else costs
    selections = np.array(list(combinations(range(len(y)) if candidates is None else sorted(candidates), k)))
    selections = selections[np.all([(y[selections] == c).any(axis=1) for c in range(classes)], axis=0)]
    labels = y[selections]
    predicted = np.take_along_axis(labels[None], D[:, selections].argmin(axis=2)[..., None], axis=2)[..., 0]
    return float((weights @ costs[y[:, None], predicted]).min())


def _dissimilarities(random, y):
    n, kind = len(y), random.integers(7)
    if kind == 0:
        return random.random((n, n))
    if kind == 1:
        return random.integers(0, 3, (n, n)).astype(float)
    X = random.normal(size=(n, 2)) + random.normal(size=(y.max() + 1, 2))[y]
    if kind == 2:
        X = X.round()
    if kind == 3:
        X = X[random.integers(0, n // 2, n)]
    if kind == 4:
        X[:, 1] = X[:, 0] + 1e-9 * X[:, 1]
    D = np.linalg.norm(X[:, None] - X, axis=2) * 10.0 ** random.choice([-150, -9, 0, 9, 150])
    if kind == 5:
        D[random.random((n, n)) < 0.3] = np.inf
    return D


def random_problem(seed, most_rows=200, most_selections=4000):
    """Keyword arguments of `brute_force`: ties, duplicates, asymmetry, extreme scales, weights and cost matrices."""
    random = np.random.default_rng(seed)
    classes = int(random.integers(2, 6))
    n = int(random.integers(classes + 4, 20 if random.random() < 0.5 else most_rows))
    y = random.permutation(np.append(np.arange(classes), random.integers(0, classes, n - classes)))
    k = classes + int(random.integers(0, 5))
    m = max(size for size in range(k, n + 1) if comb(size, k) <= most_selections)
    rows = random.permutation(n)
    firsts = [rows[y[rows] == c][0] for c in range(classes)]
    candidates = np.array([*firsts, *rows[~np.isin(rows, firsts)][: m - classes]])
    weights = [
        np.ones(n),
        random.integers(0, 4, n).astype(float),
        random.random(n),
        10.0 ** random.uniform(-12, 12, n),
        random.random(classes)[y] * 10.0 ** random.choice([-100, 0, 100]),
    ][random.integers(5)]
    weights[firsts] += weights[firsts] == 0
    costs = [
        1 - np.eye(classes),
        1 - np.eye(classes),
        random.integers(0, 5, (classes, classes)).astype(float),
        random.random((classes, classes)) * (1 - np.eye(classes)),
        10.0 ** random.uniform(-6, 6, (classes, classes)),
    ][random.integers(5)]
    D = _dissimilarities(random, y)
    return {"D": D, "y": y, "k": k, "weights": weights, "costs": costs, "candidates": candidates}
