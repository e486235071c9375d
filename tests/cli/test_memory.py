"""Running out of memory gives a message with the cause and the remedy, and loses nothing."""

import errno
from pathlib import Path

import numpy as np
import pytest

from optclass import HyperplaneClassifier, LikelihoodClassifier, OptclassError, PrototypeClassifier, load, read_table
from optclass.core.errors import OutOfMemoryError
from optclass.core.registry import CERTIFIED, MODELS
from optclass.core.search.budget import Budget


def exhaust(*_, **__):
    np.empty(2**60, "u1")


@pytest.mark.parametrize("estimator", [HyperplaneClassifier, LikelihoodClassifier, PrototypeClassifier])
def test_a_fit_from_python_names_the_remedy_and_keeps_the_earlier_fit(optclass, monkeypatch, estimator):
    X, y = read_table("plain.csv")
    model = estimator().fit(X, y)
    certificate, predicted = model.certificate_, model.predict(X)
    monkeypatch.setattr(Budget, "certificate", exhaust)
    with pytest.raises(MemoryError, match=f"fit of {estimator.__name__} .Unable to allocate.*fewer rows") as raised:
        model.fit(X[["width"]], y)
    assert isinstance(raised.value, OptclassError)
    assert model.certificate_ is certificate
    assert (model.predict(X) == predicted).all()


def test_the_commands_name_the_remedy_and_leave_the_files(optclass, monkeypatch):
    def cannot_fork(*_, **__):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    optclass("fit", "plain.csv", "--model", "hyperplane", "-o", "m.json")
    saved = Path("m.json").read_bytes()
    Path("s.toml").write_text('[[instances]]\nsklearn = "iris"\n[[methods]]\n')
    monkeypatch.setattr(Budget, "certificate", exhaust)
    monkeypatch.setattr(HyperplaneClassifier, "predict", exhaust)
    monkeypatch.setattr("optclass.experiments.running.runner.run_locally", cannot_fork)
    for line, remedy in [
        ("fit plain.csv --model hyperplane -o m.json", "fewer rows"),
        ("predict m.json plain.csv", "smaller files"),
        ("verify m.json plain.csv", "Nothing was verified"),
        ("bench s.toml -o out", "finished runs are saved"),
    ]:
        status, _, message = optclass(*line.split())
        assert (status, message.startswith("error: The memory ran out in"), remedy in message) == (2, True, True)
    assert Path("m.json").read_bytes() == saved
    monkeypatch.setattr("optclass.io.saving.models.decode", exhaust)
    assert optclass("predict", "m.json", "plain.csv").err.startswith("error: The memory ran out in loading a model")
    with pytest.raises(OutOfMemoryError, match="in loading a model"):
        load("m.json")


@pytest.mark.parametrize("name", [name for name in MODELS if name not in (*CERTIFIED, "fisher")])
def test_every_other_way_to_fit_names_the_remedy_too(name):
    class Exhausting:
        __array__ = __len__ = exhaust

    model = MODELS[name].load()()
    for method in ("fit", "partial_fit", "fit_transform"):
        if hasattr(model, method):
            with pytest.raises(OutOfMemoryError, match=r"in the fit .Unable to allocate.*fewer rows"):
                getattr(model, method)(Exhausting(), [0, 1])
