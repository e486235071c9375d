import numpy as np
import pytest

from optclass.io.generators import GENERATORS, gaussian


@pytest.mark.parametrize("name", GENERATORS)
def test_the_seed_decides_the_table(name):
    (X, y), (same, _), (other, _) = (GENERATORS[name](rows=60, columns=3, seed=seed) for seed in (1, 1, 2))
    assert X.shape == (60, 3)
    assert X.equals(same)
    assert not X.equals(other)
    assert y.value_counts().nunique() == 1


def test_gaussian_classes_have_unit_variance_and_the_stated_separation():
    X, y = gaussian(rows=40_000, columns=5, separation=3)
    assert np.linalg.norm(X[y == "c0"].mean() - X[y == "c1"].mean()) == pytest.approx(3, abs=0.05)
    assert np.cov(X[y == "c1"].T) == pytest.approx(np.eye(5), abs=0.05)
