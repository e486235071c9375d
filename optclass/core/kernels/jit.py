"""The one decorator for hot loops."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba.core import event

from optclass.core import clock
from optclass.core.kernels.cache import StoredKernel


class _PauseTheClock(event.Listener):
    """Keeps compilation out of every time limit."""

    def on_start(self, _: event.Event) -> None:
        clock.pause(1)

    def on_end(self, _: event.Event) -> None:
        clock.pause(-1)


class _SayWhyItIsSlow(event.Listener):
    """Logs one line when the first kernel is compiled."""

    said = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.said and isinstance(compilation.data["dispatcher"], StoredKernel):
            self.said = True
            _log.info("Compiling this method for your machine. That takes some seconds, and only the first time.")

    def on_end(self, _: event.Event) -> None:
        pass


_log = logging.getLogger(__name__)
event.register("numba:compiler_lock", _PauseTheClock())  # It is held both to compile and to load from the cache.
event.register("numba:compile", _SayWhyItIsSlow())


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile ``function`` at its first call, keep the result on disk, and release the GIL while it runs.

    Sums may be reordered, so that they vectorize; NaN and infinity keep their meaning, and a division by zero gives
    them instead of raising. ``options`` go to :func:`numba.njit`: ``fastmath=False`` keeps the order of operations.
    A kernel is compiled again after a change to its file, or to any kernel or constant that it reads.
    """
    if function is None:
        return partial(kernel, **options)
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}, **options}
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    return StoredKernel(function, {}, {"nopython": True, "boundscheck": None, "no_cfunc_wrapper": True, **options})


def subkernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """A :func:`kernel` that allocates nothing and that only other kernels call, never Python.

    It compiles faster without a way in from Python, and runs faster without counting references to its arrays.
    """
    return kernel(function, _nrt=False, no_cpython_wrapper=True, **options)
