"""What a method of a suite is given."""

from dataclasses import dataclass, field
from typing import Any

from optclass.core.errors import OptclassError
from optclass.io.instances import Instance


class Skip(OptclassError):
    """Raised by a method that cannot run here or on this instance. The message is recorded as the reason."""


@dataclass(frozen=True)
class Task:
    """One run's data and limits.

    Attributes
    ----------
    X, y
        The training rows, or ``None`` if the instance has no data.
    X_test, y_test
        The held-out rows, or ``None`` in a solver run.
    params
        The instance's parameters, which state the problem.
    seed, time_limit
        The limit is in seconds, or ``None``.
    split
        ``(repeat, fold)``, or ``None`` in a solver run.
    """

    X: Any
    y: Any
    X_test: Any
    y_test: Any
    params: dict[str, Any]
    seed: int
    time_limit: float | None
    split: tuple[int, int] | None
    problem: Instance = field(repr=False)

    @property
    def instance(self) -> str:
        """The name of the instance."""
        return self.problem.name

    def estimator(self, **overrides: Any) -> Any:
        """The instance's own estimator, unfitted."""
        return self.problem.estimator(**overrides)
