"""The objective from its definition, and searches that share no code with the package."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from optclass.gauges import Ellipsoidal, Gauge, Lp, Polyhedral


@dataclass(frozen=True)
class Rounded(Gauge):
    """A user's gauge: the ball is a disc plus a segment that sticks out on one side."""

    length: float = 1.5

    def dual(self, u):
        return 0.5 * np.linalg.norm(u, axis=-1) + self.length * np.maximum(u[..., 0], 0)


def dual(gauge, X, U, w=None):
    centred = X - np.average(X, axis=0, weights=w)
    if gauge == "standardized":
        return np.sqrt(U**2 @ np.average(centred**2, axis=0, weights=w))
    if gauge == "mahalanobis":
        return np.sqrt(np.average((U @ centred.T) ** 2, axis=-1, weights=w))
    if isinstance(gauge, str):
        gauge = Lp(float(gauge[1:]))
    if isinstance(gauge, Lp):
        return np.linalg.norm(U, np.inf if gauge.p == 1 else 1 / (1 - 1 / gauge.p), axis=-1)
    if isinstance(gauge, Polyhedral):
        return np.max([U @ vertex for vertex in gauge.vertices], axis=0)
    if isinstance(gauge, Ellipsoidal):
        return U @ gauge.center + np.sqrt(np.einsum("...i,ij,...j", U, np.linalg.inv(gauge.matrix), U))
    return gauge.dual(U)


def values(X, y, U, offsets, gauge, objective, w=None, nu=0.5):
    """The objective of the planes U[k] @ x == offsets[k, j], with class 1 above."""
    w = np.ones(len(y)) if w is None else w
    gauges = gauge if isinstance(gauge, dict) else {0: gauge, 1: gauge}
    scales = np.where(y == 1, dual(gauges[1], X, U, w)[:, None], dual(gauges[0], X, -U, w)[:, None])
    distances = np.where(y == 1, 1, -1) * (offsets[:, :, None] - (U @ X.T)[:, None, :]) / scales[:, None, :]
    if objective == "sum":
        return np.maximum(distances, 0) @ w
    if objective == "minimax":
        return (np.maximum(distances, 0) * w).max(axis=2)
    # The tail's mean is the least of level + excess / mass, and some row's distance is a best level.
    mass = 2 * nu * min(w[y == 0].sum(), w[y == 1].sum())
    excess = np.maximum(distances[:, :, None, :] - distances[:, :, :, None], 0) @ w
    return (distances + excess / mass).min(axis=2)


def best_over_offsets(X, y, U, gauge, objective, w=None, nu=0.5):
    """For each normal, the best of all offsets at which the objective can have a corner."""
    w = np.ones(len(y)) if w is None else w
    scores = U @ X.T
    if objective == "tail":  # The two classes' tails are independent: each gives half of the mass.
        half = nu * min(w[y == 0].sum(), w[y == 1].sum())
        sides = [(-scores[:, y == 1], w[y == 1]), (scores[:, y == 0], w[y == 0])]
        means = [(s + np.maximum(s[:, None, :] - s[:, :, None], 0) @ v / half).min(axis=1) for s, v in sides]
        return sum(means) / 2 / dual(gauge, X, U, w)
    if objective == "sum":
        return values(X, y, U, scores, gauge, objective, w).min(axis=1)
    gauges = gauge if isinstance(gauge, dict) else {0: gauge, 1: gauge}
    up, down = dual(gauges[1], X, U, w)[:, None] / w[y == 1], dual(gauges[0], X, -U, w)[:, None] / w[y == 0]
    gaps = scores[:, None, y == 0] - scores[:, y == 1, None]
    return np.maximum(gaps / (up[:, :, None] + down[:, None, :]), 0).max(axis=(1, 2))


def vertex_normals(X, y, objective, w):
    """The normals of all planes that p rows fix (sum), or p + 1 rows at one level (minimax and tail)."""
    n, p = X.shape
    deviation = X.std(axis=0)
    lines = np.column_stack([(X - X.mean(axis=0)) / deviation, np.ones(n)])
    if objective != "sum":
        lines = np.column_stack([lines, np.where(y == 1, 1, -1) * (w.min() / w if objective == "minimax" else 1)])
    sets = np.array(list(itertools.combinations(range(n), lines.shape[1] - 1)))
    U = np.linalg.svd(lines[sets])[2][:, -1, :p]
    U = U[np.linalg.norm(U, axis=1) > 1e-12] / deviation
    return np.vstack([U, -U])


def optimum(X, y, gauge, objective, w=None, nu=0.5, scan=0):
    """The best vertex, which is the optimum for one norm unless that is negative; else also scan so many directions."""
    w = np.ones(len(y)) if w is None else w
    X = X - X.mean(axis=0)
    U = np.vstack([vertex_normals(X, y, objective, w), np.random.default_rng(0).normal(size=(scan, X.shape[1]))])

    def score(U):
        return best_over_offsets(X, y, U, gauge, objective, w, nu)

    found = np.concatenate([score(part) for part in np.array_split(U, 1 + len(U) // 2000)])
    best = found.min()
    for start in U[np.argsort(found)[: 2 if scan else 0]]:
        options = {"xatol": 1e-10, "fatol": 1e-12, "maxfev": 300}
        start = start / np.linalg.norm(start)
        best = min(best, minimize(lambda u: score(u[None])[0], start, method="Nelder-Mead", options=options).fun)
    return best


def value_of(model, X, y, w=None):
    """A fitted model's objective, from its coefficients alone."""
    offsets = -(model.intercept_ + model.coef_ @ X.mean(axis=0))[None]
    return values(X - X.mean(axis=0), y, model.coef_, offsets, model.gauge, model.objective, w, model.nu)[0, 0]


def overlapping(seed, n=14, p=2, grid=False):
    """Two classes that no plane separates."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    while True:
        X = rng.integers(0, 4, (n, p)).astype(float) if grid else rng.normal(size=(n, p)) + 0.7 * y[:, None]
        if np.linalg.matrix_rank(X - X.mean(axis=0)) == p and optimum(X, y, "l2", "sum") > 1e-3:
            return X, y


def skewed_gauges(rng, p):
    """Gauges whose balls are not symmetric, or differ by class."""
    root, center = rng.normal(size=(p, p)) + 2 * np.eye(p), rng.normal(size=p)
    ellipsoid = Ellipsoidal(root.T @ root, rng.uniform(0.2, 0.8) * center / np.linalg.norm(root @ center))
    polytope = Polyhedral(np.vstack([np.diag(rng.uniform(0.5, 3, p)), -np.ones(p), rng.normal(size=(2, p))]))
    return [ellipsoid, polytope, Rounded(), {0: "l1", 1: "l2"}, {0: polytope, 1: "l3"}, {0: "linf", 1: ellipsoid}]
