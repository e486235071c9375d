"""k-medoids and GLVQ as peers of the prototypes. Both standardize the columns and give each class an equal share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin
from sklearn.preprocessing import StandardScaler

from optclass.core.arrays import Array, Indices
from optclass.experiments.task import Task

_FLAT_GRADIENT = 1e-8  # Far below SciPy's default, so that the peer does not lose by stopping early.

_Placement = Callable[[Array, Indices, Indices], Array]


def _predict_by(place: _Placement, task: Task) -> dict[str, Any]:
    """Predict with the points ``place(X, class of each row, class of each point)``."""
    scaler = StandardScaler().fit(task.X)
    classes, codes = np.unique(task.y, return_inverse=True)
    owners = np.repeat(np.arange(len(classes)), task.params["n_prototypes"] // len(classes))
    points = place(scaler.transform(task.X), codes, owners)
    return {"predictions": classes[owners[pairwise_distances_argmin(scaler.transform(task.X_test), points)]]}


def k_medoids(task: Task, starts: int = 3) -> dict[str, Any]:
    """FasterPAM of the ``kmedoids`` package on each class, the best of some random ``starts``."""
    import kmedoids

    def place(X: Array, codes: Indices, owners: Indices) -> Array:
        medoids = []
        for c, count in enumerate(np.bincount(owners).tolist()):
            matrix = pairwise_distances(rows := X[codes == c])
            runs = [kmedoids.fasterpam(matrix, count, random_state=task.seed + i, n_cpu=1) for i in range(starts)]
            medoids.append(rows[min(runs, key=lambda run: run.loss).medoids])
        return np.vstack(medoids)

    return _predict_by(place, task)


def glvq_loss(flat: Array, X: Array, codes: Indices, owners: Indices, steepness: float) -> tuple[float, Array]:
    """The mean of ``sigmoid(steepness * (a - b) / (a + b))``, and its gradient in the flattened points.

    a and b are a row's squared distances to the nearest point of its own class and of another.
    """
    points = flat.reshape(len(owners), -1)
    scores, own = np.square(points).sum(axis=1) - 2 * X @ points.T, codes[:, None] == owners
    friend, foe = np.where(own, scores, np.inf).argmin(axis=1), np.where(own, np.inf, scores).argmin(axis=1)
    to_friend, to_foe = points[friend] - X, points[foe] - X
    a, b = np.square(to_friend).sum(axis=1), np.square(to_foe).sum(axis=1)
    losses = expit(steepness * (a - b) / (a + b))
    slopes = 4 * steepness * losses * (1 - losses) / (a + b) ** 2
    gradient = np.zeros_like(points)
    np.add.at(gradient, friend, (slopes * b)[:, None] * to_friend)
    np.add.at(gradient, foe, -(slopes * a)[:, None] * to_foe)
    return float(losses.mean()), gradient.ravel() / len(X)


def glvq(task: Task, steepness: float = 10.0, iterations: int = 200) -> dict[str, Any]:
    """Generalized learning vector quantization (Sato and Yamada 1996), by L-BFGS from each class's k-means.

    Its prototypes are free points, not rows.
    """

    def place(X: Array, codes: Indices, owners: Indices) -> Array:
        means = [
            KMeans(count, random_state=task.seed).fit(X[codes == c]) for c, count in enumerate(np.bincount(owners))
        ]
        start = np.vstack([fitted.cluster_centers_ for fitted in means])
        arguments, options = (X, codes, owners, steepness), {"maxiter": iterations, "gtol": _FLAT_GRADIENT}
        return minimize(glvq_loss, start.ravel(), arguments, "L-BFGS-B", True, options=options).x.reshape(start.shape)

    return _predict_by(place, task)
