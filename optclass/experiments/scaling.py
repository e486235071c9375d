"""How much faster a cluster makes one proof: measured on local workers, and simulated for many.

``python -m optclass.experiments.scaling --help`` shows the two commands. Each takes a Python file that defines
``model``, ``X`` and ``y``.
"""

import gc
import heapq
import itertools
import logging
import runpy
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from cyclopts import App

from optclass.core.errors import SolverError
from optclass.core.estimator import lone_clone
from optclass.core.search.dask_client import Cluster

_WARM_UP_SECONDS = 2.0


def _cpu_timed(task: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """A task's result and its CPU seconds, without the collection of all the other workers' garbage."""
    gc.disable()
    try:
        began = time.process_time()
        return task(*arguments), time.process_time() - began
    finally:
        gc.enable()


class SimulatedCluster(Cluster):
    """Workers on a clock of their own, for the real coordinator. Each task is really done, here, when it is submitted.

    A task's inputs are fixed once it is submitted, so only its answer has to wait: for the first free worker, for the
    task's recorded CPU seconds times ``stretch``, and for a ``latency`` each way. The coordinator does one thing at a
    time, and spends ``cost`` seconds on each task. Outside the shared work the clock runs with the CPU's.
    """

    def __init__(self, workers: int, cost: float, latency: float, stretch: float = 1.0) -> None:
        self._cost, self._latency, self._stretch = cost, latency, stretch
        self._free = [0.0] * workers
        self._running: list[tuple[float, int, Future[Any]]] = []
        self._clock, self._serial = 0.0, itertools.count()
        self._alone_since: float | None = time.process_time()
        self.serial_seconds = 0.0
        self.durations: list[float] = []

    def now(self) -> float:
        if self._alone_since is not None:
            passed = time.process_time() - self._alone_since
            self._alone_since += passed
            self._clock, self.serial_seconds = self._clock + passed, self.serial_seconds + passed
        return self._clock

    def threads(self) -> int:
        return len(self._free)

    def send(self, data: Any) -> Any:
        self.now()
        self._alone_since = None
        return data

    def submit(self, task: Callable[..., Any], seconds: float, *arguments: Any) -> Any:
        future, (result, duration) = Future[Any](), _cpu_timed(task, seconds / self._stretch, *arguments)
        if (
            self._stretch != 1
        ):  # The set-up, which is all that a task with no time does, is no longer in a longer proof.
            duration += max(duration - _cpu_timed(task, 0.0, *arguments)[1], 0.0) * (self._stretch - 1)
        self.durations.append(duration)
        future.set_result(result._replace(seconds=duration))
        self._clock += self._cost / 2
        end = max(self._free[0], self._clock + self._latency) + duration
        heapq.heapreplace(self._free, end)
        heapq.heappush(self._running, (end + self._latency, next(self._serial), future))
        return future

    def answered(self) -> Any:
        arrival, _, future = heapq.heappop(self._running)
        self._clock = max(self._clock, arrival) + self._cost / 2
        return future

    def drop(self, futures: Iterable[Any]) -> None:
        self._running, self._alone_since = [], time.process_time()


class _Timed(NamedTuple):
    objective: float
    status: str
    wall: float
    cpu: float


def _timed(case: dict[str, Any], scheduler: Any = None, time_limit: float | None = None) -> _Timed:
    """One fit of the case's model, by default to its end."""
    model = lone_clone(case["model"]).set_params(time_limit=time_limit, max_nodes=None, scheduler=scheduler)
    wall, cpu = time.perf_counter(), time.process_time()
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "The cluster failed")
        found = model.fit(case["X"], case["y"]).certificate_
    return _Timed(found.objective, str(found.status), time.perf_counter() - wall, time.process_time() - cpu)


def _alone(file: Path) -> tuple[dict[str, Any], _Timed]:
    """What the file defines, and its fit in one process after a warm-up."""
    case = runpy.run_path(str(file))
    _timed(case, time_limit=_WARM_UP_SECONDS)
    return case, _timed(case)


def simulate(
    file: Path,
    /,
    *,
    workers: tuple[int, ...] = (16, 64, 256),
    cost: float = 0.004,
    latency: float = 0.005,
    stretch: float = 1.0,
) -> pd.DataFrame:
    """Simulate a proof on many workers. It is done once alone, and once for each number of workers.

    Parameters
    ----------
    file
        A Python file that defines model, X and y.
    workers
        The numbers of workers.
    cost
        The coordinator's and the scheduler's seconds for one task, as `measure` prints them.
    latency
        Seconds between the coordinator and a worker, each way.
    stretch
        Stand for a proof whose shared work is so many times as long.
    """
    (case, alone), rows = _alone(file), []
    for count in workers:
        shared = _timed(case, cluster := SimulatedCluster(count, cost, latency, stretch))
        seconds, serial = cluster.now(), cluster.serial_seconds
        if not cluster.durations:
            raise SolverError("The search ended before it was shared; take a longer proof.")
        whole, work = serial + (alone.cpu - serial) * stretch, sum(cluster.durations)
        rows.append(
            {"workers": count, "status": shared.status, "objective": shared.objective}
            | {"objective_alone": alone.objective, "seconds_alone": whole, "seconds": seconds}
            | {"tasks": len(cluster.durations), "work_ratio": (serial + work) / whole}
            | {"busy_percent": 100 * work / count / seconds, "efficiency_percent": 100 * whole / count / seconds}
        )
    return pd.DataFrame(rows)


def measure(file: Path, /, *, workers: int = 2) -> pd.DataFrame:
    """Time a proof in one process, and on worker processes of this machine.

    Parameters
    ----------
    file
        A Python file that defines model, X and y.
    workers
        The number of worker processes.
    """
    from distributed import Client

    case, alone = _alone(file)
    log, tasks = logging.getLogger("optclass.core.search.cluster"), BufferingHandler(10**9)
    log.setLevel(logging.DEBUG)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "set_as_default": False}
    with Client(n_workers=workers, threads_per_worker=1, **local) as client:
        _timed(case, client, 4 * _WARM_UP_SECONDS)  # The workers import the package and load its kernels.
        log.addHandler(tasks)
        shared = _timed(case, client)
        log.removeHandler(tasks)
        cost = _cost_of_a_task(client)
    return pd.DataFrame(
        [
            {"workers": workers, "status": shared.status, "objective": shared.objective}
            | {"objective_alone": alone.objective, "seconds_alone": alone.wall, "seconds": shared.wall}
            | {"speed_up": alone.wall / shared.wall, "tasks": len(tasks.buffer), "cost": cost}
        ]
    )


def _echo(seconds: float, shared: Any, parcel: bytes) -> bytes:
    return parcel


def _cost_of_a_task(client: Any, tasks: int = 500, at_a_time: int = 50, size: int = 20_000) -> float:
    """The CPU seconds of this process, which also holds the scheduler, for an empty task that moves ``size`` bytes."""
    cluster, began = Cluster(client), time.process_time()
    shared = cluster.send(None)
    for _ in range(tasks // at_a_time):
        for future in [cluster.submit(_echo, 0.0, shared, bytes(size)) for _ in range(at_a_time)]:
            future.result()
            while cluster.answered() is None:
                pass
    return (time.process_time() - began) / tasks


if __name__ == "__main__":
    app = App(name="python -m optclass.experiments.scaling", result_action="return_value", help_format="plaintext")
    app.command(simulate)
    app.command(measure)
    if (table := app()) is not None:
        print(table.to_string(index=False, float_format="{:.6g}".format))
