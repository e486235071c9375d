"""One search shared among the workers of a Dask cluster.

The open work is dealt out in parcels. A task searches its parcel for a short while, from the best answer known, and
hands back what is left, which is dealt out again. So a long subproblem is split where it proves long. Until a task has
answered, its parcel counts as open, which keeps the bound valid whatever happens to the worker.
"""

import heapq
import itertools
import logging
import math
import queue
import time
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from optclass.core.arrays import Array
from optclass.core.errors import SolverError
from optclass.core.lazy import load
from optclass.core.search.budget import Budget
from optclass.core.search.dask_client import sent_once
from optclass.core.search.progress import OpenWork

# A task lasts this share of the time that the search has taken so far, within these seconds. A stop loses that much.
_SHARE, _SHORTEST, _LONGEST = 1 / 40, 0.15, 20.0
# Each thread of the cluster has one task to do and so many waiting, so that it never waits for the coordinator.
_WAITING = 0.5
_MOST_IN_A_PARCEL = 20_000
# With more open subproblems than this, the newest go first, which needs no further memory.
_MOST_OPEN = 2_000_000
_POLL_SECONDS = 0.05

_log = logging.getLogger(__name__)


class Parcel(NamedTuple):
    """Some open subproblems, the task that left them, and the least time in which a task gets anywhere with them."""

    items: Array
    bounds: Array
    parent: int = -1
    least_seconds: float = 0.0


class Result(NamedTuple):
    """What a task hands back. Its ``work`` has no setting."""

    work: OpenWork
    best: Array
    value: float
    doubt: str
    nodes: int
    seconds: float


def _work_on(shared: tuple[Any, ...], parcel: Parcel, best: Array, seconds: float, nodes: int | None) -> Result:
    """The task: search a parcel for so many seconds and nodes."""
    began, (version, helper, setting, gaps) = time.perf_counter(), shared
    if version != (worker_version := load("optclass:__version__")):
        raise SolverError(f"a worker has optclass {worker_version}, not {version}")
    budget = Budget(seconds, nodes, **gaps)
    budget.progress.lasting = True
    search = helper(budget, OpenWork(parcel.items, parcel.bounds, math.inf, setting), best)
    left = search.open_work()._replace(setting={})
    return Result(left, search.as_line(), search.value, search.doubt, budget.nodes, time.perf_counter() - began)


class Dealer:
    """The open work of a shared search: the parcels that wait, lowest bound first, and those that are ``out``."""

    def __init__(self, work: OpenWork) -> None:
        self._first, self.closed = work, work.closed
        self._waiting: list[tuple[float, int, Parcel]] = []
        self._count, self._serial = 0, itertools.count()
        self.out: dict[Any, Parcel] = {}
        self.put(Parcel(work.items, work.bounds))

    def __bool__(self) -> bool:
        return bool(self._waiting or self.out)

    def put(self, parcel: Parcel) -> None:
        """Let a parcel wait for a task."""
        if len(parcel.items):
            self._count += len(parcel.items)
            rank = parcel.bounds.min() if self._count < _MOST_OPEN else -math.inf
            heapq.heappush(self._waiting, (rank, -next(self._serial), parcel))

    def take(self, wanted: int) -> Parcel | None:
        """The next parcel. It is split if it is large, or if fewer wait than the tasks that are ``wanted``."""
        if not self._waiting:
            return None
        parcel = heapq.heappop(self._waiting)[2]
        self._count -= len(parcel.items)
        parts = max(math.ceil(wanted / (len(self._waiting) + 1)), math.ceil(len(parcel.items) / _MOST_IN_A_PARCEL))
        if parts > 1 and len(parcel.items) > 1:
            taken = np.arange(len(parcel.items)) % parts == 0
            self.put(parcel._replace(items=parcel.items[~taken], bounds=parcel.bounds[~taken]))
            return parcel._replace(items=parcel.items[taken], bounds=parcel.bounds[taken])
        return parcel

    def _parcels(self) -> list[Parcel]:
        return [*(entry[2] for entry in self._waiting), *self.out.values()]

    @property
    def bound(self) -> float:
        """A value that no answer is below."""
        return min([self.closed, *(parcel.bounds.min() for parcel in self._parcels())])

    def work(self) -> OpenWork:
        """All that is open."""
        parcels = [Parcel(self._first.items[:0], self._first.bounds[:0]), *self._parcels()]
        items, bounds = np.concatenate([p.items for p in parcels]), np.concatenate([p.bounds for p in parcels])
        return OpenWork(items, bounds, self.closed, self._first.setting)


def _deal(search: Any, client: Any, dealer: Dealer, setting: Any) -> None:
    """Keep the cluster busy until the work or the budget ends."""
    budget, answered = search.budget, queue.SimpleQueue[Any]()
    gaps = {"rel_gap": budget.rel_gap, "abs_gap": budget.abs_gap}
    shared = sent_once(client, (load("optclass:__version__"), search.helper, setting, gaps))
    promised: dict[Any, int] = {}  # the nodes that each task may take
    numbers, slots, counted_at = itertools.count(), 1, -math.inf
    while dealer and not (budget.stop or budget.proved):
        if time.monotonic() - counted_at > 1:
            slots, counted_at = math.ceil(max(sum(client.nthreads().values()), 1) * (1 + _WAITING)), time.monotonic()
            search.prove_shared(dealer.bound)
        spare = budget.max_nodes - budget.nodes - sum(promised.values())
        while (wanted := slots - len(dealer.out)) > 0 and spare > 0 and (parcel := dealer.take(wanted)):
            seconds = min(max(budget.elapsed * _SHARE, _SHORTEST), _LONGEST, max(budget.remaining / 3, _SHORTEST))
            nodes = None if spare == math.inf else math.ceil(spare / wanted)
            seconds = max(seconds, parcel.least_seconds)
            future = client.submit(_work_on, shared, parcel, search.as_line(), seconds, nodes, pure=False)
            dealer.out[future], promised[future], spare = parcel, nodes or 0, spare - (nodes or 0)
            future.add_done_callback(answered.put)
        with suppress(queue.Empty):
            future = answered.get(timeout=_POLL_SECONDS)
            result, parcel, number = future.result(), dealer.out[future], next(numbers)
            del dealer.out[future], promised[future]
            _log.debug("task %d after %d took %.4f s", number, parcel.parent, result.seconds)
            if result.value < search.value:
                search.offer_line(result.best)
            stuck = np.array_equal(result.work.items, parcel.items)
            dealer.put(Parcel(result.work.items, result.work.bounds, number, 2 * result.seconds * stuck))
            dealer.closed, search.doubt = min(dealer.closed, result.work.closed), search.doubt or result.doubt
            budget.record(nodes=result.nodes)
        search.settled()


def share_out(search: Any, client: Any) -> bool:
    """Do a search's open work on a cluster. Returns False, with a warning, if the rest has to be done without it."""
    dealer = Dealer(work := search.open_work())
    search.track(dealer.work)
    try:
        _deal(search, client, dealer, work.setting)
    except Exception as error:  # Dask raises errors of many types, and passes on those of a task.
        warnings.warn(f"The cluster failed ({error!r}), so the search goes on in this process.", stacklevel=2)
        search.budget.progress.client = None
        return False
    finally:
        search.prove_shared(dealer.bound)
        if client.status == "running":
            with suppress(OSError):  # If the scheduler goes just now, its workers end by themselves.
                client.cancel(list(dealer.out))
    return True
