import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from optclass import PrototypeClassifier
from optclass.prototypes.exact import branch_bound, proof
from tests.prototypes.oracle import cost


def slice_finely(patch):
    """Shrink the exact search's units of work, so that a small problem takes the paths of a large one."""
    for name, value in {"_SLICE": 2000, "SMALL_TREE": 500, "_LADDER_SHARE": 3}.items():
        patch.setattr(branch_bound, name, value)
    for name, value in {"SMALL_TREE": 500, "_CALL": 1}.items():
        patch.setattr(proof, name, value)


@pytest.fixture
def solve():
    """Fit one of the oracle's problems, check that the answer is feasible and rightly scored, and certify it."""

    def solve(problem, **options):
        D, y, weights, costs = problem["D"], problem["y"], problem["weights"], problem["costs"]
        model = PrototypeClassifier(problem["k"], "precomputed", costs, **{"time_limit": None, **options})
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(D, y, weights, problem["candidates"])
        chosen, objective = model.prototype_indices_, pytest.approx(model.certificate_.objective, rel=1e-13, abs=0)
        assert len(chosen) == problem["k"]
        assert (np.diff(chosen) > 0).all()
        assert set(chosen) <= set(problem["candidates"])
        assert set(y[chosen]) == set(y)
        assert cost(D, y, chosen, weights, costs) == objective
        assert weights @ costs[y, model.predict(D)] == objective
        return model.certificate_

    return solve


@pytest.fixture
def noisy():
    """Classes that overlap so much that a proof for eight prototypes is far out of reach."""
    random = np.random.default_rng(0)
    y = np.arange(240) % 3
    return random.normal(size=(240, 4)) + 0.7 * y[:, None], y


@pytest.fixture
def mixed():
    X = pd.DataFrame(
        {
            "age": [20.0, 25.0, np.nan, 61.0, 70.0, 66.0],
            "job": pd.Categorical(["student", "student", "student", "retired", None, "retired"]),
            "town": ["Jaén", "Jaén", "Lugo", "Lugo", "Lugo", "Jaén"],
            "constant": 1.0,
        },
        index=list("abcdef"),
    )
    return X, np.array(["young"] * 3 + ["old"] * 3)
