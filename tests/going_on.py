"""The checks that every exact search must pass: going on in parts, from a file, by replay and on a cluster."""

import warnings
from contextlib import contextmanager
from itertools import pairwise

import pytest
from sklearn.base import clone

PROVED = ("optimal", "splits_optimal")


def quietly_fitted(model, X, y, **parameters):
    with warnings.catch_warnings(action="ignore"):
        return model.set_params(**parameters).fit(X, y)


def check_parts(model, X, y, checkpoint=None, parts=10):
    """A proof in so many parts has the same optimum and valid bounds, and takes at most a tenth more nodes."""
    whole = quietly_fitted(clone(model), X, y, time_limit=None).certificate_
    assert whole.status in PROVED
    fresh, model = model, clone(model)
    limits, found = {"time_limit": None, "max_nodes": whole.nodes // parts + 1}, []
    while not found or found[-1].status not in PROVED:
        assert len(found) < 2 * parts
        model = clone(fresh).set_params(checkpoint=checkpoint) if checkpoint else model.set_params(warm_start=True)
        found.append(quietly_fitted(model, X, y, **limits).certificate_)
    assert len(found) > parts // 2
    assert found[-1].objective == pytest.approx(whole.objective, rel=2e-6)
    assert found[-1].nodes <= 1.1 * whole.nodes
    assert all(part.lower_bound <= whole.objective * (1 + 1e-9) for part in found)
    for earlier, later in pairwise(found):
        assert later.nodes > earlier.nodes and later.seconds > earlier.seconds
    assert quietly_fitted(model, X, y).certificate_.objective == pytest.approx(found[-1].objective, rel=1e-9)


def check_replay(model, X, y, seconds):
    """A run that the clock has stopped, or not, is repeated exactly by its number of nodes."""
    for limit in seconds:
        stopped = quietly_fitted(clone(model), X, y, time_limit=limit)
        nodes = stopped.certificate_.nodes if stopped.certificate_.status == "time_limit" else None
        again = quietly_fitted(clone(model), X, y, time_limit=None, max_nodes=nodes)
        assert again.certificate_.objective == stopped.certificate_.objective, (limit, nodes)
        assert (again.predict(X) == stopped.predict(X)).all()


@contextmanager
def local_cluster(monkeypatch):
    """A client of two workers in this process, which get every search at once and in short tasks."""
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("optclass.core.search.state._ALONE_SECONDS", 0.0)
    monkeypatch.setattr("optclass.core.search.cluster._SHORTEST", 0.02)
    options = {"processes": False, "n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(**options, protocol="tcp", host="127.0.0.1", set_as_default=False) as client:
        yield client


def check_cluster(model, X, y, monkeypatch, caplog):
    """Workers reach the same optimum, also after a stop, and every bound on the way is valid."""
    whole = quietly_fitted(clone(model), X, y, time_limit=None).certificate_
    with local_cluster(monkeypatch) as client, caplog.at_level("DEBUG", "optclass.core.search.cluster"):
        model = clone(model).set_params(scheduler=client, warm_start=True, time_limit=None)
        assert quietly_fitted(model, X, y, max_nodes=whole.nodes // 2).certificate_.status == "node_limit"
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "The cluster failed")
            found = model.set_params(max_nodes=None).fit(X, y).certificate_
    assert sum(record.getMessage().startswith("task") for record in caplog.records) > 1
    assert (found.status, found.objective) == (whole.status, pytest.approx(whole.objective, rel=2e-6))
    assert all(bound <= whole.objective * (1 + 1e-9) for _, _, bound in found.history)
