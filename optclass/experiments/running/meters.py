"""A worker's clock, memory gauge and deadline. Compiling a kernel counts toward neither the time nor the deadline."""

import faulthandler
import math
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from numba.core import event

_SHORTEST_TIMER = 1e-3  # Seconds; faulthandler refuses a timer that has already run out.


class Meters(event.Listener):
    """Measures the runs of this process. Make only one. A missed deadline is reported to the descriptor ``log``."""

    def __init__(self, log: int) -> None:
        self._log = log
        self._lock = threading.Lock()
        self._thread = threading.local()
        self._compiling = 0
        self._paused_at = self._lost_cpu = self._lost_wall = 0.0
        self._end = math.inf
        event.register("numba:compiler_lock", self)

    def on_start(self, _: event.Event) -> None:
        self._thread.depth = getattr(self._thread, "depth", 0) + 1
        if self._thread.depth == 1:
            self._thread.cpu = time.thread_time()
            with self._lock:
                if not self._compiling:
                    self._paused_at = time.perf_counter()
                    faulthandler.cancel_dump_traceback_later()
                self._compiling += 1

    def on_end(self, _: event.Event) -> None:
        self._thread.depth -= 1
        if self._thread.depth == 0:
            with self._lock:
                self._lost_cpu += time.thread_time() - self._thread.cpu
                self._compiling -= 1
                if not self._compiling:
                    self._lost_wall += time.perf_counter() - self._paused_at
                    self._arm()

    def cpu(self) -> float:
        """CPU seconds of all threads, and of the child processes that have been waited for."""
        spent = os.times()
        return time.process_time() + spent.children_user + spent.children_system - self._lost_cpu

    def wall(self) -> float:
        """Elapsed seconds."""
        return time.perf_counter() - self._lost_wall

    def _arm(self) -> None:
        # This timer is a thread that needs no interpreter lock, so it also ends a solver that never returns.
        if self._end < math.inf:
            faulthandler.dump_traceback_later(max(self._end - self.wall(), _SHORTEST_TIMER), file=self._log, exit=True)

    @contextmanager
    def deadline(self, seconds: float | None) -> Iterator[None]:
        """End the process, with a traceback headed ``Timeout``, if the block takes longer than this."""
        self._end = math.inf if seconds is None else self.wall() + seconds
        self._arm()
        try:
            yield
        finally:
            self._end = math.inf
            faulthandler.cancel_dump_traceback_later()


def reset_peak_memory() -> None:
    """Let :func:`peak_megabytes` start again from the present size."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_bytes(b"5")


def peak_megabytes() -> float:
    """The largest resident size of the process, interpreter and data included. Only Linux tells."""
    with suppress(OSError):
        if found := re.search(rb"VmHWM:\s*(\d+)", Path("/proc/self/status").read_bytes()):
            return round(int(found[1]) * 1024 / 1e6, 1)
    return math.nan
