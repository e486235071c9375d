import pytest

from optclass.experiments.scaling import simulate

CASE = """
import numpy as np, optclass
X = np.random.default_rng(0).normal(size=(200, 12))
model, y = optclass.FewestErrorsClassifier(4), X[:, 0] * X[:, 1] > 0
"""


def test_a_simulation_does_the_whole_proof_and_charges_the_coordinator(tmp_path, monkeypatch):
    monkeypatch.setattr("optclass.core.search.state._ALONE_SECONDS", 0.0)
    monkeypatch.setattr("optclass.experiments.scaling._WARM_UP_SECONDS", 0.01)
    (tmp_path / "case.py").write_text(CASE)
    row = simulate(tmp_path / "case.py", workers=(8,), cost=1.0).iloc[0]
    assert (row["status"], row["objective"]) == ("optimal", pytest.approx(row["objective_alone"]))
    assert row["seconds"] > row["tasks"] >= 12
