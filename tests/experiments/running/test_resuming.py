"""One job, two jobs, a Dask cluster that loses a worker, and a killed command all give the same results."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pandas as pd
import pytest

from optclass.experiments import Results, run_suite

SUITE = """
    seeds = [0, 1]
    [holdout]
    repeats = 2
    keep_predictions = true
    [[instances]]
    generator = "clusters"
    each.options.seed = [1, 2]
    [[methods]]
    function = "own:nearest"
    warmup = "none"
    each.params.columns = [1, 3]
"""
RUNS = 32
HELD = "clusters seed=2 (0, 0) 0 3"  # The 18th.
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


def untimed(results):
    runs = results.runs
    return runs.drop(columns=[name for name in runs if name.endswith(("_seconds", "_mb"))])


@pytest.fixture(scope="module")
def expected(write_suite):
    suite = write_suite(SUITE)
    runs = untimed(run_suite(suite, suite.parent / "out"))
    assert runs["status"].tolist() == ["done"] * RUNS
    assert runs["accuracy"].nunique() > 10
    return runs


@contextmanager
def started(*arguments, stderr=subprocess.DEVNULL):
    # A background job ignores Ctrl-C, and so would its children. They inherit the default in place of a handler.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], stderr=stderr)
    finally:
        signal.signal(signal.SIGINT, previous)
    try:
        yield process
    finally:
        process.kill()
        process.wait(60)


def held_run(folder, wait_until):
    """The worker process in which the held run waits, and its parent."""
    wait_until((folder / "held").exists)
    return map(int, (folder / "held").read_text().split())


def test_two_jobs(write_suite, expected):
    suite = write_suite(SUITE)
    pd.testing.assert_frame_equal(untimed(run_suite(suite, suite.parent / "out", jobs=2)), expected)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=["kill -9", "Ctrl-C"])
def test_a_stopped_command_goes_on_where_it_stopped(write_suite, expected, wait_until, has_ended, ending):
    suite = write_suite(SUITE)
    folder, out = suite.parent, suite.parent / "out"
    (folder / "hold").write_text(HELD)
    with started("optclass.cli", "bench", suite, "--output", out) as command:
        worker, _ = held_run(folder, wait_until)
        command.send_signal(ending)
        assert command.wait(60) == (130 if ending == signal.SIGINT else -9)
    assert wait_until(lambda: has_ended(worker))
    assert Results(out).runs["status"].tolist() == ["done"] * 17 + ["pending"] * (RUNS - 17)
    with (out / "runs.jsonl").open("a") as journal:
        journal.write('{"key": "cut sh')
    (folder / "calls").unlink()

    pd.testing.assert_frame_equal(untimed(run_suite(suite, out)), expected)
    calls = (folder / "calls").read_text().splitlines()
    assert (calls[0], len(calls)) == (HELD, RUNS - 17)


@contextmanager
def cluster(folder, wait_until, workers):
    """A Dask cluster on the loopback interface: its address, its scheduler's process, and those of its workers."""
    pytest.importorskip("distributed")
    info = folder / "scheduler.json"
    options = [*LOOPBACK, "--scheduler-file", info]
    worker = ["dask", "worker", *options, "--no-nanny", "--nthreads", 1, "--local-directory", folder]
    with ExitStack() as stack:
        scheduler = stack.enter_context(started("dask", "scheduler", *options, "--port", 0))
        processes = [stack.enter_context(started(*worker)) for _ in range(workers)]
        wait_until(lambda: info.exists() and info.read_text().strip().endswith("}"))
        address = json.loads(info.read_text())["address"]
        assert address.startswith("tcp://127.0.0.1:")
        yield address, scheduler, processes


def test_a_dask_cluster_that_loses_a_worker_in_mid_run(write_suite, expected, wait_until, has_ended):
    suite = write_suite(SUITE)
    folder, out = suite.parent, suite.parent / "out"
    (folder / "hold").write_text(HELD)
    with (
        cluster(folder, wait_until, 2) as (address, _, workers),
        started("optclass.cli", "bench", suite, "--output", out, "--scheduler", address) as command,
    ):
        process, dask_worker = held_run(folder, wait_until)
        assert dask_worker in [worker.pid for worker in workers]
        os.kill(dask_worker, signal.SIGKILL)
        assert command.wait(120) == 0
    pd.testing.assert_frame_equal(untimed(Results(out)), expected)
    assert (folder / "calls").read_text().splitlines().count(HELD) == 2
    assert wait_until(lambda: has_ended(process))


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "shut down"])
def test_a_lost_dask_scheduler_is_named_and_no_finished_run_is_lost(write_suite, wait_until, ending):
    suite = write_suite(SUITE)
    folder, out = suite.parent, suite.parent / "out"
    (folder / "hold").write_text(HELD)
    with (
        (folder / "messages").open("w") as messages,
        cluster(folder, wait_until, 1) as (address, scheduler, _),
        started("optclass.cli", "bench", suite, "--output", out, "--scheduler", address, stderr=messages) as command,
    ):
        held_run(folder, wait_until)
        finished = len((folder / "calls").read_text().splitlines()) - 1
        wait_until(lambda: (Results(out).runs["status"] == "done").sum() == finished)
        scheduler.send_signal(ending)
        assert command.wait(60) == 1
    said = (folder / "messages").read_text()
    assert f"scheduler at {address} was lost" in said
    assert "Traceback" not in said
    assert Results(out).runs["status"].value_counts()["pending"] == RUNS - finished
