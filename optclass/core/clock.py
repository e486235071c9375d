"""A clock that stands still while kernels compile or a solver is imported."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()
_depth = 0
_stopped_at = 0.0
_lost = 0.0


def now() -> float:
    """Seconds from an arbitrary start, without the pauses."""
    with _lock:
        return (_stopped_at if _depth else time.perf_counter()) - _lost


def pause(step: int) -> None:
    """Begin a pause with 1, and end it with -1. Pauses may overlap."""
    global _depth, _stopped_at, _lost
    with _lock:
        if _depth == 0:
            _stopped_at = time.perf_counter()
        _depth += step
        if _depth == 0:
            _lost += time.perf_counter() - _stopped_at


@contextmanager
def paused() -> Iterator[None]:
    """Leave work that a process does only once out of every time limit."""
    pause(1)
    try:
        yield
    finally:
        pause(-1)
