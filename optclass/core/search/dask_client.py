"""The connection to a Dask scheduler."""

import asyncio
import logging
import queue
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from optclass.core import clock
from optclass.core.errors import InvalidInputError

_POLL_SECONDS = 0.05
# A scheduler that has not answered a question after so long counts as lost.
_PATIENCE_SECONDS = 10.0


@contextmanager
def _without_reconnection_noise() -> Iterator[None]:
    """Drop the traceback that Dask logs when a client is closed while it still tries to reach a lost scheduler."""

    def is_news(record: logging.LogRecord) -> bool:
        return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))

    logger = logging.getLogger("distributed.client")
    logger.addFilter(is_news)
    try:
        yield
    finally:
        logger.removeFilter(is_news)


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A client of ``scheduler``, which is an address, or a client already. Connecting counts towards no time limit."""
    with clock.paused():
        try:
            from distributed import Client
        except ImportError as error:
            raise InvalidInputError("A scheduler needs Dask: pip install 'optclass[dask]'.") from error
        if not isinstance(scheduler, str | Client):
            raise InvalidInputError(f"scheduler is {scheduler!r}; give a Dask client, or a scheduler's address.")
        try:
            client = Client(scheduler, set_as_default=False) if isinstance(scheduler, str) else scheduler
        except (OSError, ValueError) as error:
            raise InvalidInputError(f"No Dask scheduler answers at {scheduler}. Start `dask scheduler`.") from error
    if client is scheduler:
        yield client
    else:
        with _without_reconnection_noise(), client:
            yield client


def _same(data: Any) -> Any:
    return data


def sent_once(client: Any, data: Any) -> Any:
    """A future of ``data`` for many tasks to use. It is itself a task, since scattered data is lost with its worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(_same, data, pure=False)


class Cluster:
    """All that a shared search asks of a Dask client. No call waits for long, so that a stop is always heard."""

    def __init__(self, client: Any) -> None:
        self._client, self._answered = client, queue.SimpleQueue[Any]()

    def now(self) -> float:
        """Seconds from an arbitrary start."""
        return time.monotonic()

    def threads(self) -> int:
        """How many tasks the workers can do at a time."""
        return sum(self._client.nthreads(callback_timeout=_PATIENCE_SECONDS).values())

    def send(self, data: Any) -> Any:
        """Begin a search: return what stands for its ``data`` among the arguments of a task."""
        return sent_once(self._client, data)

    def submit(self, task: Callable[..., Any], seconds: float, *arguments: Any) -> Any:
        """A future of ``task(seconds, *arguments)``."""
        future = self._client.submit(task, seconds, *arguments, pure=False)
        future.add_done_callback(self._answered.put)
        return future

    def answered(self) -> Any:
        """The next future that has ended or was dropped, or ``None`` if there is none soon."""
        try:
            return self._answered.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            return None

    def drop(self, futures: Iterable[Any]) -> None:
        """Give up these tasks."""
        for future in futures:
            future.release()
