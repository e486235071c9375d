"""Where jobs run: on this machine through joblib, or on a Dask cluster. Both yield each record as its run ends."""

import uuid
import warnings
from collections.abc import Generator, Mapping
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from typing import Any

from joblib import Parallel, delayed

from optclass.core.errors import InvalidInputError, SolverError
from optclass.core.search.dask_client import connected, sent_once
from optclass.experiments.running.environment import versions
from optclass.experiments.running.job import MEMORY_REMEDY, Dataset, Job
from optclass.experiments.running.pool import Pool
from optclass.io.settings import KeyValues

Datasets = Mapping[str, Dataset | None]
Records = Generator[KeyValues, None, None]

# On a Dask worker: the pool of each command that is using it.
_pools: dict[str, Pool] = {}


def run_locally(jobs: list[Job], data: Datasets, n_jobs: int) -> Records:
    """Run ``n_jobs`` at a time. Each of joblib's threads only waits for a worker process."""
    parallel = Parallel(n_jobs, backend="threading", return_as="generator_unordered", batch_size=1)
    with warnings.catch_warnings(), closing(Pool()) as pool:
        warnings.filterwarnings("ignore", module="joblib")  # It warns of the tasks that Ctrl-C cancels.
        yield from parallel(delayed(pool.run)(job, data[job.run.instance]) for job in jobs)


def _run_remotely(command: str, expected: KeyValues, job: Job, data: Dataset | None) -> KeyValues:
    for name, found in versions().items():
        if found != expected[name]:
            raise InvalidInputError(f"A Dask worker has {name} {found}, not {expected[name]}. Install the same there.")
    return _pools.setdefault(command, Pool()).run(job, data)


def _close_remotely(command: str) -> None:
    if pool := _pools.pop(command, None):
        pool.close()


def run_on_cluster(jobs: list[Job], data: Datasets, scheduler: str) -> Records:
    """Run on the workers of a Dask scheduler, which gives the runs of a lost worker to the others."""
    with connected(scheduler) as client:
        try:
            yield from _run_with_client(client, jobs, data)
        except Exception as error:
            # Dask raises errors of many types for a lost connection, depending on the call that meets it.
            if client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise SolverError(
                f"The connection to the Dask scheduler at {scheduler} was lost. The finished runs are saved; "
                "start the scheduler again, and the same command goes on where it stopped."
            ) from error


def _run_with_client(client: Any, jobs: list[Job], data: Datasets) -> Records:
    """Submit the jobs, and yield their records. If the caller stops early, the rest are cancelled."""
    from distributed import KilledWorker, as_completed

    command, expected = uuid.uuid4().hex, versions()
    held = {key: sent_once(client, data[key]) for key in {job.run.instance for job in jobs}}
    futures = {
        client.submit(_run_remotely, command, expected, job, held[job.run.instance], pure=False, priority=-turn): job
        for turn, job in enumerate(jobs)
    }
    try:
        for future in as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except KilledWorker:
                message = f"Each Dask worker that took this run was lost. If their memory ran out: {MEMORY_REMEDY}"
                yield futures[future].run._asdict() | {"status": "crashed", "message": message}
    finally:
        if client.status == "running":
            with suppress(OSError):  # If the scheduler goes just now, its workers end by themselves.
                client.cancel(list(futures))
                client.run(_close_remotely, command, on_error="ignore")
