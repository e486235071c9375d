"""Where jobs run: on this machine through joblib, or on a Dask cluster. Both yield each record as its run ends."""

import uuid
import warnings
from collections.abc import Generator, Mapping
from contextlib import closing

from joblib import Parallel, delayed

from optclass.core.errors import InvalidInputError
from optclass.experiments.environment import versions
from optclass.experiments.job import Dataset, Job
from optclass.experiments.pool import Pool
from optclass.io.settings import Table

Datasets = Mapping[str, Dataset | None]
Records = Generator[Table, None, None]

# On a Dask worker: the pool of each command that is using it.
_pools: dict[str, Pool] = {}


def run_locally(jobs: list[Job], data: Datasets, n_jobs: int) -> Records:
    """Run ``n_jobs`` at a time. Each of joblib's threads only waits for a worker process."""
    parallel = Parallel(n_jobs, backend="threading", return_as="generator_unordered", batch_size=1)
    with warnings.catch_warnings(), closing(Pool()) as pool:
        warnings.filterwarnings("ignore", module="joblib")  # It warns of the tasks that Ctrl-C cancels.
        yield from parallel(delayed(pool.run)(job, data[job.run.instance]) for job in jobs)


def _held(data: Dataset | None) -> Dataset | None:
    return data


def _run_remotely(command: str, expected: Table, job: Job, data: Dataset | None) -> Table:
    for name, found in versions().items():
        if found != expected[name]:
            raise InvalidInputError(f"A Dask worker has {name} {found}, not {expected[name]}. Install the same there.")
    return _pools.setdefault(command, Pool()).run(job, data)


def _close_remotely(command: str) -> None:
    if pool := _pools.pop(command, None):
        pool.close()


def run_on_cluster(jobs: list[Job], data: Datasets, scheduler: str) -> Records:
    """Run on the workers of a Dask scheduler, which gives the runs of a lost worker to the others."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise InvalidInputError("A scheduler needs Dask: pip install 'optclass[dask]'.") from error
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InvalidInputError(f"No Dask scheduler answers at {scheduler}. Start `dask scheduler`.") from error
    command, expected = uuid.uuid4().hex, versions()
    with client, warnings.catch_warnings():
        # The data goes inside tasks, since scattered data would be lost with the worker that held it.
        warnings.filterwarnings("ignore", "Sending large graph")
        held = {key: client.submit(_held, data[key], pure=False) for key in {job.run.instance for job in jobs}}
        futures = {
            client.submit(
                _run_remotely, command, expected, job, held[job.run.instance], pure=False, priority=-turn
            ): job
            for turn, job in enumerate(jobs)
        }
        try:
            for future in as_completed(futures, loop=client.loop):
                try:
                    yield future.result()
                except KilledWorker:
                    message = "Each Dask worker that took this run was lost."
                    yield futures[future].run._asdict() | {"status": "crashed", "message": message}
        finally:
            if client.status == "running":
                client.cancel(list(futures))
                client.run(_close_remotely, command, on_error="ignore")
