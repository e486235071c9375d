"""Which earlier search a fit goes on from, and where it keeps its own."""

import hashlib
import inspect
import math
import signal
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from optclass.core.errors import InvalidInputError, as_invalid_input
from optclass.core.files import as_path
from optclass.core.inputs.cells import InputTypeError
from optclass.core.inputs.tables import as_table
from optclass.core.search.budget import Budget, handled
from optclass.core.search.checkpoint import read_checkpoint, write_checkpoint
from optclass.core.search.dask_client import connected
from optclass.core.search.progress import Progress

EFFORT = (
    *("time_limit", "max_nodes", "n_jobs", "verbose", "random_state", "method", "solver", "n_starts"),
    *("warm_start", "checkpoint", "scheduler"),
)
"""The parameters that say how a problem is worked on, and not what it is."""
SAVE_SECONDS = 50.0
"""The time between two writes of a checkpoint."""
# A stopped fit without warm_start is remembered too, unless its table is so large that its digest would take a second.
_FEW_CELLS = 10_000_000


def _text(value: Any) -> str:
    """A parameter as text that is the same in every process, and that changes with anything inside it."""
    if isinstance(value, np.ndarray | np.generic | pd.DataFrame | pd.Series):
        return _text(np.asarray(value).tolist())
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(f"{_text(key)}: {_text(item)}" for key, item in value.items())) + "}"
    if isinstance(value, list | tuple | set | frozenset):
        return "[" + ", ".join((list if isinstance(value, Sequence) else sorted)(map(_text, value))) + "]"
    if inspect.isfunction(value):
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell.cell_contents is not value]
        constants = [c for c in value.__code__.co_consts if not inspect.iscode(c)]
        return f"{value.__qualname__}{_text([value.__code__.co_names, constants, value.__defaults__, cells])}"
    if isinstance(value, int | float) and not isinstance(value, bool) and float(value) == value:
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return "random"
    if hasattr(value, "__dict__") and not inspect.isclass(value) and not inspect.ismodule(value):
        return type(value).__name__ + _text({name: v for name, v in vars(value).items() if not name.startswith("_")})
    return repr(value)


def _identity(estimator: Any, data: Sequence[Any]) -> dict[str, str]:
    """What a fit is of: its model, the parameters that define its problem, and a digest of all that it was given."""
    digest = hashlib.sha256()
    for place, part in enumerate(data):
        if part is not None:
            with as_invalid_input():
                frame = pd.DataFrame(as_table(part) if place == 0 else np.ravel(np.asarray(part)))
            digest.update(f"{place} {frame.shape}".encode())
            try:
                digest.update(pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes())
            except TypeError as error:
                raise InputTypeError(f"Each cell must be a string or a number, and one is not ({error}).") from error
    parameters = {name: _text(v) for name, v in estimator.get_params(deep=False).items() if name not in EFFORT}
    short = {n: t if len(t) < 200 else hashlib.sha256(t.encode()).hexdigest() for n, t in parameters.items()}
    return {"model": type(estimator).__name__, **short, "data": digest.hexdigest()}


def _difference(stored: Mapping[str, str], present: Mapping[str, str]) -> str:
    """The first way in which the ``stored`` identity is not the ``present`` one, in words; empty if they agree."""
    name = next((name for name in stored if name in present and stored[name] != present[name]), None)
    if name == "data":
        return "other data: the table, its classes, its weights or the order of its rows differ"
    return f"another problem: its {name} is {stored[name]}, not {present[name]}" if name else ""


def _checkpoint_path(estimator: Any, identity: Mapping[str, str]) -> Path:
    """The file of this fit. In a folder it is named after the problem and the method; for a clone, also the limits."""
    path, choices, is_clone = (
        as_path(estimator.checkpoint),
        estimator.get_params(deep=False),
        hasattr(estimator, "_clone"),
    )
    names = ("method", "solver", "random_state", *(("time_limit", "max_nodes", "n_starts") if is_clone else ()))
    name = hashlib.sha256(_text([identity, *map(choices.get, names)]).encode()).hexdigest()[:16]
    if path.is_dir():
        return path / f"{name}.checkpoint"
    return path.with_name(f"{path.stem}-{name}{path.suffix}") if is_clone else path


def _keep_in_file(path: Path, progress: Progress, budget: Budget) -> None:
    """Make ``progress`` save itself. The first write shows at once whether that can be done; a later failure warns."""
    saved = -math.inf

    def save() -> None:
        nonlocal saved
        first, saved, progress.spent = saved < 0, time.monotonic(), budget.spent
        try:
            write_checkpoint(path, progress)
        except OSError as error:
            if first:
                raise
            warnings.warn(f"The checkpoint could not be written, and the last one stands: {error}", stacklevel=2)

    progress.save, progress.is_due = save, lambda: time.monotonic() - saved >= SAVE_SECONDS


@contextmanager
def going_on(estimator: Any, data: Sequence[Any], budget: Budget) -> Iterator[None]:
    """Give ``budget`` the progress that this fit goes on from, and keep what the block adds to it."""
    if not isinstance(estimator.warm_start, bool | np.bool_):
        raise InvalidInputError(f"warm_start is {estimator.warm_start!r}; give True or False.")
    lasting = bool(estimator.warm_start) or estimator.checkpoint is not None
    identity = _identity(estimator, data) if lasting and data else {}
    found = [estimator._progress] if estimator.warm_start and hasattr(estimator, "_progress") else []
    found = [progress for progress in found if not _difference(progress.identity, identity)]
    path = None if estimator.checkpoint is None else _checkpoint_path(estimator, identity)
    if path is not None and path.exists():
        found.append(read_checkpoint(path))
        if difference := _difference(found[-1].identity, identity):
            raise InvalidInputError(
                f"The checkpoint {path} was made for {difference}. It is left as it is; give another checkpoint."
            )
    earlier = max(found, key=lambda progress: progress.spent.nodes, default=Progress())
    budget.earlier = earlier.spent
    budget.progress = progress = Progress(identity, dict(earlier.standings), earlier.spent, lasting)
    with ExitStack() as held:
        if path is not None:
            _keep_in_file(path, progress, budget)
            if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
                held.enter_context(handled(signal.SIGTERM, signal.default_int_handler))
        if estimator.scheduler is not None:
            progress.client = held.enter_context(connected(estimator.scheduler))
        yield
        with Budget():  # Holds back a signal that would now only cut the write short.
            progress.save()
    vars(estimator).pop("_progress", None)
    if data and not identity and budget.stop and math.prod(np.shape(data[0])) <= _FEW_CELLS:
        identity = _identity(estimator, data)
    if identity:
        estimator._progress = Progress(identity, progress.standings, budget.spent)
