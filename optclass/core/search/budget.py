"""The limits of one search, Ctrl-C, and live progress."""

import copy
import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Self

from joblib import effective_n_jobs
from tqdm import tqdm

from optclass.core.certificate import Certificate, Status, relative_gap
from optclass.core.errors import InvalidInputError, check_integer, check_number
from optclass.core.search import clock

_SLICE_SECONDS = 0.03
_HISTORY_POINTS = 1000
# A bound above the recomputed value by more than this share is no mere rounding of that value.
_CONTRADICTION = 1e-6

_must_stop: ContextVar[Callable[[], object]] = ContextVar("must_stop", default=bool)


class _Abandoned(BaseException):
    """Like Ctrl-C, this passes the libraries' handlers of errors."""


def stop_point() -> None:
    """Leave the innermost :meth:`Budget.stoppable` block, if there is one and its budget has ended."""
    if _must_stop.get()():
        raise _Abandoned


class Budget:
    """What a search may spend, and what it has found so far.

    A search works in short slices. After each it calls :meth:`record`, and it ends once :attr:`stop` is set.
    Inside a ``with`` block, Ctrl-C sets :attr:`stop` instead of raising; a second Ctrl-C raises at once.

    Parameters
    ----------
    time_limit, max_nodes
        Seconds and nodes; ``None`` is no limit.
    rel_gap, abs_gap
        A proof is complete once ``value - bound <= max(abs_gap, rel_gap * |value|)``.
    n_jobs
        Threads, as in scikit-learn.
    verbose
        Show the best value, the bound and the gap on standard error.
    """

    def __init__(
        self,
        time_limit: float | None = None,
        max_nodes: int | None = None,
        *,
        rel_gap: float = 0.0,
        abs_gap: float = 0.0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.time_limit = math.inf if time_limit is None else check_number("time_limit", time_limit)
        self.max_nodes = math.inf if max_nodes is None else check_integer("max_nodes", max_nodes, 0)
        self.rel_gap = check_number("rel_gap", rel_gap, 0.0, 1.0)
        self.abs_gap = check_number("abs_gap", abs_gap)
        if n_jobs is not None and (n_jobs == 0 or not isinstance(n_jobs, int)):
            raise InvalidInputError(f"n_jobs is {n_jobs!r}; give a number of threads, or -1 for all cores.")
        self.threads = 1 if n_jobs is None else effective_n_jobs(n_jobs)
        self._verbose = verbose
        self._interrupt = threading.Event()
        self._parent: Budget | None = None
        self._bar: Any = None
        self._previous_handler: Any = None
        self._begin()

    def _begin(self) -> None:
        self._start = clock.now()
        self.nodes = 0
        self.value = math.inf
        self.bound = -math.inf
        self.doubt = ""
        self._history: list[tuple[float, float, float]] = []

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread() and callable(signal.getsignal(signal.SIGINT)):
            self._previous_handler = signal.signal(signal.SIGINT, self._on_interrupt)
        if self._verbose:
            self._bar = tqdm(bar_format="{desc}", leave=False, miniters=0, delay=0.0)
        return self

    def __exit__(self, *_: object) -> None:
        if self._previous_handler is not None:
            signal.signal(signal.SIGINT, self._previous_handler)
        if self._bar is not None:
            self._bar.close()

    def _on_interrupt(self, *_: object) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupt()

    def interrupt(self) -> None:
        """Stop the search as Ctrl-C does."""
        self._interrupt.set()

    def expire(self) -> None:
        """End the time now: an outside solver, whose clock differs a little, has reached the limit."""
        self.time_limit = min(self.time_limit, self.elapsed)

    def keep_back(self, seconds: float) -> None:
        """Shorten the limit by the time of work that must follow the search."""
        self.time_limit = max(self.time_limit - seconds, 0.0)

    @contextmanager
    def keeping_back(self, times: float = 1.0) -> Iterator[None]:
        """:meth:`keep_back` so many ``times`` the block's duration."""
        began = clock.now()
        yield
        self.keep_back(times * (clock.now() - began))

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C was pressed."""
        return self._interrupt.is_set()

    @property
    def elapsed(self) -> float:
        """Seconds spent, without compilation."""
        return clock.now() - self._start

    @property
    def remaining(self) -> float:
        """Seconds left, which may be infinite."""
        return max(self.time_limit - self.elapsed, 0.0)

    @property
    def out_of_time(self) -> bool:
        """Whether even work that counts no nodes must end."""
        return self.interrupted or self.remaining == 0

    @property
    def stop(self) -> Status | None:
        """The reason to stop now, if there is one."""
        if self.interrupted:
            return Status.INTERRUPTED
        if self.nodes >= self.max_nodes:
            return Status.NODE_LIMIT
        return Status.TIME_LIMIT if self.remaining == 0 else None

    @contextmanager
    def stoppable(self, *, by_nodes: bool = True) -> Iterator[None]:
        """A block that may end at any :func:`stop_point`: for long steps deep inside code that has no budget.

        Without ``by_nodes`` only the time and Ctrl-C end it, which suits work that counts no nodes.
        """
        token = _must_stop.set(lambda: self.stop if by_nodes else self.out_of_time)
        try:
            with suppress(_Abandoned):
                yield
        finally:
            _must_stop.reset(token)

    def tolerance(self, value: float) -> float:
        """How far below ``value`` a bound may be and still prove it."""
        return max(self.abs_gap, self.rel_gap * abs(value)) if math.isfinite(value) else 0.0

    @property
    def proved(self) -> bool:
        """Whether the recorded bound proves the recorded value."""
        return self.value - self.bound <= self.tolerance(self.value)

    def slices(self, first: int = 1) -> Iterator[int]:
        """Yield how many nodes to do next, until there is a reason to stop.

        The sizes adapt so that a slice takes some hundredths of a second. They depend on the machine, so a search
        that is to repeat under ``max_nodes`` must take the same path however it is sliced.
        """
        size = first
        while self.stop is None:
            started = clock.now()
            yield int(min(size, self.max_nodes - self.nodes))
            speed_up = _SLICE_SECONDS / max(clock.now() - started, 1e-9)
            size = min(max(1, int(size * min(speed_up, 4.0))), 1 << 40)

    def record(self, value: float = math.inf, bound: float = -math.inf, nodes: int = 0) -> None:
        """Note the value of an answer, a valid bound, and further nodes done. The best of each is kept."""
        before = self.value, self.bound
        self.value = min(self.value, float(value))
        self.bound = max(self.bound, float(bound))
        budget: Budget | None = self
        while budget is not None:
            budget.nodes += int(nodes)
            budget = budget._parent
        if (self.value, self.bound) != before:
            if len(self._history) >= _HISTORY_POINTS:
                del self._history[1::2]
            self._history.append((self.elapsed, self.value, min(self.bound, self.value)))
        if self._bar is not None:
            gap = relative_gap(self.value, self.bound)
            line = f"{self.elapsed:.1f} s  best {self.value:.6g}  bound {self.bound:.6g}  gap {gap:.2%}"
            self._bar.set_description_str(f"{line}  nodes {self.nodes:,}", refresh=False)
            self._bar.update(0)

    def share(self, fraction: float = 1.0) -> "Budget":
        """A budget for a subproblem, with that part of what is left and a value and bound of its own."""
        part = copy.copy(self)
        part._parent = self
        part.time_limit = self.remaining * fraction
        if self.max_nodes < math.inf:
            part.max_nodes = math.ceil(max(self.max_nodes - self.nodes, 0) * fraction)
        part._begin()
        return part

    def quiet(self) -> Self:
        """Show no progress from this budget, whose values are not those of the user's problem."""
        self._bar = None
        return self

    def certificate(
        self, objective: float, method: str, status: Status | None = None, *, floor: float = 0.0, doubt: str = ""
    ) -> Certificate:
        """Certify an answer whose ``objective`` was recomputed from the data, with the best recorded bound.

        The status is ``optimal`` only if that bound proves that objective. Otherwise it is ``status``, or the
        reason to stop, or ``heuristic``. The recorded bounds give way to ``floor``, below which no answer can be, if
        the objective contradicts them or if ``doubt`` gives a reason not to trust them.
        """
        objective, bound, history = float(objective), self.bound, self._history
        if not bound - objective <= max(self.tolerance(objective), _CONTRADICTION * abs(objective)):
            doubt = doubt or (
                f"The search's bound {bound:.9g} exceeds this answer's value, so rounding has spoilt it and nothing "
                "is proved. Look for nearly dependent columns, and for extreme values or weights."
            )
        if doubt:
            bound, history = floor, [(seconds, value, floor) for seconds, value, _ in history]
        bound = min(bound, objective)
        if objective - bound <= self.tolerance(objective) and status is not Status.NO_MAXIMUM:
            status, doubt = Status.OPTIMAL, ""
        self.doubt, seconds = doubt, self.elapsed
        if self._parent is not None:
            self._parent.doubt = self._parent.doubt or doubt
        status = status or self.stop or Status.HEURISTIC
        return Certificate(
            status, objective, bound, self.nodes, seconds, method, (*history, (seconds, objective, bound)), doubt
        )
