"""The process in which methods run. It reads jobs from standard input and writes records to standard output."""

import faulthandler
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from typing import Any, BinaryIO

from optclass.core.errors import out_of_memory
from optclass.experiments.running.environment import machine
from optclass.experiments.running.job import MEMORY_REMEDY
from optclass.experiments.running.measure import measure
from optclass.experiments.running.meters import Meters
from optclass.experiments.task import Skip


def _listen(requests: BinaryIO, jobs: queue.SimpleQueue[Any]) -> None:
    """Pass jobs on. Once the runner is gone, end this process and whatever it started, even in mid-run."""
    try:
        while True:
            jobs.put(pickle.load(requests))
    except Exception:
        traceback.print_exc()
    finally:
        if hasattr(os, "killpg"):
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(1)


def main() -> None:
    """Serve the runner that started this process."""
    # Whatever a method prints or reads must not touch the pipes.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):  # A forked child that held the pipe open would hide this process's death.
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, replies.fileno()))
    log = os.dup(2)  # Pyomo redirects standard error while it solves, and that text would die with the process.
    faulthandler.enable(log)
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, jobs), daemon=True).start()
    meters, data = Meters(log), None
    while True:
        job, *sent = jobs.get()
        if sent:
            data = sent.pop()
        if job.folder not in sys.path:
            sys.path.insert(0, job.folder)
        try:
            record = measure(job, data, meters)
        except Skip as reason:
            record = {"status": "skipped", "message": str(reason)}
        except (Exception, SystemExit) as error:
            message = f"{type(error).__name__}: {error}"
            if isinstance(error, MemoryError):
                message = str(out_of_memory(error, "in this run", MEMORY_REMEDY))
            record = {"status": "error", "message": message, "log": traceback.format_exc()}
        pickle.dump(record | {"machine": machine()}, replies)
        replies.flush()


if __name__ == "__main__":
    main()
