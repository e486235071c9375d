from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import check_grad
from sklearn.datasets import load_iris

from optclass.experiments.peers import prototypes as peers

X, Y = load_iris(return_X_y=True)


def test_the_gradient_of_glvq():
    arguments, start = (X, Y, np.array([0, 1, 1, 2]), 5.0), X[[0, 50, 60, 100]].ravel() + 0.0123
    parts = [lambda flat, part=part: peers.glvq_loss(flat, *arguments)[part] for part in (0, 1)]
    assert check_grad(*parts, start) < 1e-6


@pytest.mark.parametrize("peer", [peers.glvq, peers.k_medoids])
def test_peers_classify_iris(peer):
    if peer is peers.k_medoids:
        pytest.importorskip("kmedoids")
    task = SimpleNamespace(X=X[::2], y=Y[::2], X_test=X[1::2], params={"n_prototypes": 6}, seed=0)
    assert (peer(task)["predictions"] == Y[1::2]).mean() > 0.85
