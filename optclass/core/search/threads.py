"""Threads for kernels, which release the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self


class Workers:
    """Inside a ``with`` block, ``workers(function, items)`` is a ``map`` on so many threads, in order."""

    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads) if threads > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown()

    def __call__(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return list((map if self._pool is None else self._pool.map)(function, items))
