import os
import pickle
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from optclass import FewestErrorsClassifier, InvalidInputError, load, save, verify
from optclass.core.search.budget import Budget, handled
from optclass.core.search.checkpoint import read_checkpoint
from tests.going_on import local_cluster

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

_rng = np.random.default_rng(0)
X = _rng.normal(size=(300, 18)).round(2)
Y = (X[:, :5].sum(axis=1) + _rng.normal(size=300) > 0).astype(int)


@pytest.fixture
def stopped(tmp_path):
    """A model that has left a checkpoint in the middle of its search."""
    return FewestErrorsClassifier(checkpoint=tmp_path / "run.ckpt", max_nodes=20_000).fit(X, Y)


def test_a_fit_without_warm_start_begins_again_and_one_with_it_goes_on():
    model = FewestErrorsClassifier(max_nodes=20_000)
    assert [model.fit(X, Y).certificate_.nodes for _ in range(2)] == [20_000, 20_000]
    assert model.set_params(warm_start=True).fit(X, Y).certificate_.nodes >= 40_000
    assert model.fit(X, 1 - Y).certificate_.nodes < 30_000
    assert model.set_params(max_features=4).fit(X, 1 - Y).certificate_.nodes < 30_000


@pytest.mark.parametrize(
    ("parameters", "data", "cause"),
    [
        ({}, (X, Y, np.arange(300)), "other data"),
        ({}, (X[::-1], Y[::-1]), "other data"),
        ({"max_features": 2}, (X, Y), "its max_features is 3, not 2"),
        ({"rel_gap": 0.1}, (X, Y), "its rel_gap is 0, not 0.1"),
    ],
)
def test_a_checkpoint_of_another_problem_is_refused_and_left(stopped, parameters, data, cause):
    before = stopped.checkpoint.read_bytes()
    with pytest.raises(InvalidInputError, match=cause):
        stopped.set_params(**parameters).fit(*data)
    assert stopped.checkpoint.read_bytes() == before


def test_any_damage_to_a_checkpoint_is_refused_or_harmless(stopped):
    path, sound = stopped.checkpoint, stopped.checkpoint.read_bytes()
    expected, rng = read_checkpoint(path).standings[""], np.random.default_rng(0)
    flipped = [sound[:i] + bytes([sound[i] ^ 1]) + sound[i + 1 :] for i in rng.integers(len(sound), size=200)]
    for content in [b"", b"a,b\n1,2\n", sound[:-1], sound[: len(sound) // 2], *flipped]:
        path.write_bytes(content)
        try:
            found = read_checkpoint(path).standings[""]
        except InvalidInputError as error:
            assert "is damaged" in str(error)
        else:  # The bit was in a date or the like.
            assert found.bound == expected.bound and np.array_equal(found.work.items, expected.work.items)


def test_a_checkpoint_that_cannot_be_written_is_known_before_the_search(tmp_path):
    with pytest.raises(FileNotFoundError):
        FewestErrorsClassifier(8, time_limit=None, checkpoint=tmp_path / "no" / "run").fit(X, Y)


def test_clones_keep_files_of_their_own(stopped):
    before = stopped.checkpoint.read_bytes()
    grid = GridSearchCV(stopped, {"max_features": [3, 4]}, cv=2, error_score="raise")
    first, second = (grid.fit(X, Y).best_estimator_.certificate_.nodes for _ in range(2))
    assert second > first
    assert len(list(stopped.checkpoint.parent.iterdir())) >= 6
    assert stopped.checkpoint.read_bytes() == before


def test_a_model_is_saved_without_its_open_work(stopped, tmp_path):
    save(stopped, tmp_path / "model.json")
    assert load(tmp_path / "model.json").fit(X, Y).certificate_.nodes >= 40_000
    assert len(pickle.dumps(stopped)) < stopped.checkpoint.stat().st_size


SCRIPT = """
import sys, numpy as np, optclass, optclass.core.search.going_on as module
module.SAVE_SECONDS = 0.2
X = np.random.default_rng(0).normal(size=(400, 12))
optclass.FewestErrorsClassifier(9, time_limit=None, checkpoint=sys.argv[1]).fit(X, X[:, 0] * X[:, 1] > 0)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_a_checkpoint_to_go_on_from(stopped, tmp_path, number):
    path = tmp_path / "signalled"
    with subprocess.Popen([sys.executable, "-c", SCRIPT, path], stderr=subprocess.PIPE) as child:
        while child.poll() is None and not (path.exists() and read_checkpoint(path).standings[""].work):
            time.sleep(0.1)
        child.send_signal(number)
        assert (b"KeyboardInterrupt" in child.stderr.read()) == (number == signal.SIGTERM)
    data = np.random.default_rng(0).normal(size=(400, 12))
    done = read_checkpoint(path).spent.nodes
    model = FewestErrorsClassifier(9, max_nodes=10, checkpoint=path).fit(data, data[:, 0] * data[:, 1] > 0)
    assert model.certificate_.nodes > done > 0


def test_a_lost_worker_loses_nothing_and_a_client_is_saved_as_its_address(monkeypatch, tmp_path):
    expected = FewestErrorsClassifier(4, time_limit=None).fit(X[:, :12], Y).certificate_
    with local_cluster(monkeypatch) as client:
        model = FewestErrorsClassifier(4, time_limit=None, scheduler=client, checkpoint=tmp_path / "run")
        (loss := threading.Timer(0.2, client.sync, [client.cluster.workers[0].close])).start()
        found = model.fit(X[:, :12], Y).certificate_
        loss.join()
        save(model, tmp_path / "model.json")
        assert clone(model).scheduler == load(tmp_path / "model.json").scheduler == client.scheduler.address
    assert (found.status, found.objective) == ("optimal", expected.objective)


def test_the_search_goes_on_alone_if_the_cluster_fails(monkeypatch):
    expected = FewestErrorsClassifier().fit(X, Y).certificate_
    with local_cluster(monkeypatch) as client, pytest.warns(UserWarning, match="goes on in this process"):
        monkeypatch.setattr(client, "nthreads", lambda **_: open("/"))  # noqa: SIM115
        found = FewestErrorsClassifier(scheduler=client).fit(X, Y).certificate_
    assert (found.status, found.objective) == ("optimal", expected.objective)


def test_redirected_progress_is_whole_lines(capsys):
    FewestErrorsClassifier(verbose=True).fit(X, Y)
    text = capsys.readouterr().err
    assert text.endswith("\n") and "\r" not in text and " gap " in text


def test_a_parcel_that_cannot_be_submitted_is_not_lost(monkeypatch):
    """With one thread the first parcel holds half of the work, so to lose it would about halve the nodes."""
    expected = FewestErrorsClassifier(4).fit(X, Y).certificate_
    with local_cluster(monkeypatch) as client, pytest.warns(UserWarning, match="goes on in this process"):
        monkeypatch.setattr(client, "nthreads", lambda **_: {"worker": 1})
        monkeypatch.setattr("optclass.core.search.dask_client.Cluster.submit", None)
        found = FewestErrorsClassifier(4, scheduler=client).fit(X, Y).certificate_
    assert (found.status, found.objective) == ("optimal", expected.objective)
    assert found.nodes > 0.8 * expected.nodes


def test_a_cluster_without_workers_does_not_hold_up_the_search(monkeypatch):
    expected = FewestErrorsClassifier().fit(X, Y).certificate_
    with local_cluster(monkeypatch) as client:
        client.retire_workers(list(client.nthreads()))
        assert not client.nthreads()
        found = FewestErrorsClassifier(scheduler=client).fit(X, Y).certificate_
    assert (found.status, found.objective) == ("optimal", expected.objective)


def test_a_second_sigterm_does_not_lose_the_answer():
    with handled(signal.SIGTERM, signal.default_int_handler), Budget() as budget:
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)
    assert budget.interrupted


def test_a_pipe_is_refused_as_a_checkpoint(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InvalidInputError, match="no ordinary file"):
        FewestErrorsClassifier(checkpoint=tmp_path / "pipe").fit(X, Y)


def test_the_packages_own_clones_use_no_checkpoint_or_scheduler(stopped):
    before = stopped.checkpoint.read_bytes()
    stopped.set_params(scheduler=object(), warm_start=True)
    assert verify(stopped, X, Y, time_limit=1).passed is not False
    assert len(stopped.errors_by_size(X, Y)) == 3
    assert [path.read_bytes() for path in stopped.checkpoint.parent.iterdir()] == [before]


def test_the_best_model_of_a_grid_search_is_saved(stopped, tmp_path):
    save(twin := clone(stopped).fit(X, Y), tmp_path / "model.json")
    assert (load(tmp_path / "model.json").predict(X) == twin.predict(X)).all()


@pytest.mark.parametrize("other", [{}, {"n_jobs": 2}, {"warm_start": True}, {"random_state": None}])
def test_the_warning_says_how_to_repeat_a_run_only_where_that_holds(other):
    with pytest.warns(UserWarning, match="time limit") as caught:
        nodes = FewestErrorsClassifier(9, time_limit=0.05, **other).fit(X, Y).certificate_.nodes
    assert (f"max_nodes={nodes}," in str(caught[-1].message)) == (not other)
