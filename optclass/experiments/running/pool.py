"""Warm worker processes, each of which can crash or be ended without harm to the rest."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from optclass.experiments.running.job import MEMORY_REMEDY, Dataset, Job
from optclass.io.settings import KeyValues

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_LOG_BYTES = 8000  # Enough for the stacks of a solver's helper threads, which come before the one that hung.
_SAVING_SECONDS = 5.0  # What the stopped runs get, together, to write their checkpoints.
_SIGKILL = 9  # How Linux ends a process when the machine has no memory left.
_MEMORY_WORDS = ("MemoryError", "bad_alloc", "Memory allocation")  # The last words of Python, C++ and OpenBLAS.


class _Worker:
    """One worker process. It is sent an instance's rows only when the instance changes."""

    def __init__(self, threads: int) -> None:
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (it lives as long as the process)
        settings = dict.fromkeys(_THREAD_VARIABLES, str(threads)) | {"PYTHONPATH": os.pathsep.join(sys.path)}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "optclass.experiments.running.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | settings,
            start_new_session=True,
        )
        self._instance: str | None = None
        self.alive, self.saves = True, False

    def run(self, job: Job, data: Dataset | None) -> KeyValues:
        requests, replies = self.process.stdin, self.process.stdout
        assert requests is not None and replies is not None
        self._log.truncate(0)
        self.saves = job.checkpoint is not None
        try:
            pickle.dump((job,) if job.run.instance == self._instance else (job, data), requests, protocol=5)
            requests.flush()
            self._instance = job.run.instance
            return pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            return self._post_mortem(job)

    def _post_mortem(self, job: Job) -> KeyValues:
        """The record of a run whose process has died, from its exit code and the end of its log."""
        self.kill()
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 25 * _LOG_BYTES, 0))
        log, code = self._log.read().decode(errors="replace"), self.process.returncode
        if code == 1 and (start := log.rfind("Timeout (")) >= 0:
            message = f"Ended from outside after {job.kill_after:g} s."
            return {"status": "overrun", "message": message, "log": log[start:][:_LOG_BYTES]}
        cause = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"
        message = f"The process ended with {cause}."
        if code == -_SIGKILL or any(words in log[-_LOG_BYTES:] for words in _MEMORY_WORDS):
            message += f" Most likely the memory ran out. {MEMORY_REMEDY}"
        return {"status": "crashed", "message": message, "log": log[-_LOG_BYTES:]}

    def kill(self) -> None:
        """End the process and all that it started."""
        if self.alive:
            self.alive = False
            if hasattr(os, "killpg"):
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.wait()

    def close(self) -> None:
        self.kill()
        self._log.close()
        with suppress(OSError):
            self.process.__exit__(None, None, None)


def _stop(workers: Collection[_Worker]) -> None:
    """End these workers. Those whose run has a checkpoint first get SIGTERM, and a moment to write it."""
    saving, until = [worker.process for worker in workers if worker.saves], time.monotonic() + _SAVING_SECONDS
    for process in saving:
        process.terminate()
    for process in saving:
        with suppress(subprocess.TimeoutExpired):
            process.wait(until - time.monotonic())
    for worker in workers:
        worker.kill()


class Pool:
    """Runs jobs, from any number of threads at once, with a worker process for each."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []
        self._busy: set[_Worker] = set()
        self._closed = False

    def run(self, job: Job, data: Dataset | None) -> KeyValues:
        """Run a job and return its record, also if its process crashes."""
        with self._lock:
            if self._closed:
                raise RuntimeError("The pool is closed.")
            worker = self._idle.pop() if self._idle else _Worker(job.protocol.threads)
            self._busy.add(worker)
        reusable = False
        try:
            record = worker.run(job, data)
            reusable = not job.protocol.fresh
            return job.run._asdict() | record
        finally:
            with self._lock:
                self._busy.remove(worker)
                if reusable and worker.alive:
                    self._idle.append(worker)
                else:
                    _stop([worker])
                    worker.close()

    def close(self) -> None:
        """End every worker, busy or not."""
        with self._lock:
            self._closed = True
            _stop(self._busy)
            while self._idle:
                self._idle.pop().close()
