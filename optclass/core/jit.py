"""The one decorator for hot loops."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from zlib import crc32

import numba
from numba.core import event

from optclass.core import clock


class _PauseTheClock(event.Listener):
    def on_start(self, _: event.Event) -> None:
        clock.pause(1)

    def on_end(self, _: event.Event) -> None:
        clock.pause(-1)


class _SayWhyItIsSlow(event.Listener):
    said = False

    def on_start(self, _: event.Event) -> None:
        if not self.said:
            self.said = True
            _log.info("Compiling this method for your machine. That takes some seconds, and only the first time.")

    def on_end(self, _: event.Event) -> None:
        pass


_log = logging.getLogger(__name__)
_SHARED_CODE = [crc32(Path(__file__).with_name(name).read_bytes()) for name in ("lanes.py", "products.py")]
event.register("numba:compiler_lock", _PauseTheClock())  # It is held both to compile and to load from the cache.
event.register("numba:compile", _SayWhyItIsSlow())


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile ``function`` at its first call, keep the result on disk, and release the GIL while it runs.

    Sums may be reordered, so that they vectorize; NaN and infinity keep their meaning, and a division by zero gives
    them instead of raising. ``options`` go to :func:`numba.njit`: ``fastmath=False`` keeps the order of operations.
    The disk cache notices changes only in a kernel's own file, ``core/lanes.py`` and ``core/products.py``, so other
    kernels that call each other share a file.
    """
    if function is None:
        return partial(kernel, **options)
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}, **options}
    options["no_cfunc_wrapper"] = True
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return numba.njit(**options)(function)
    compiled._cache._cache_file._source_stamp = compiled._cache._cache_file._source_stamp, _SHARED_CODE
    save = compiled._cache.save_overload

    def save_if_there_is_room(*args: Any) -> None:
        with suppress(OSError):  # A full disk costs another compilation next time, and not the fit.
            save(*args)

    compiled._cache.save_overload = save_if_there_is_room
    return compiled


def subkernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """A :func:`kernel` that allocates nothing and that only other kernels call, never Python.

    It compiles faster without a way in from Python, and runs faster without counting references to its arrays.
    """
    return kernel(function, _nrt=False, no_cpython_wrapper=True, **options)
