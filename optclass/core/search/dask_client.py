"""The connection to a Dask scheduler."""

import asyncio
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from optclass.core import clock
from optclass.core.errors import InvalidInputError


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
