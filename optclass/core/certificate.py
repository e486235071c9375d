"""What a search proved about its answer."""

import html
import math
import textwrap
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any


class Status(StrEnum):
    """Why a search ended."""

    OPTIMAL = "optimal"
    TIME_LIMIT = "time_limit"
    NODE_LIMIT = "node_limit"
    INTERRUPTED = "interrupted"
    HEURISTIC = "heuristic"
    SPLITS_OPTIMAL = "splits_optimal"
    NO_MAXIMUM = "no_maximum"


_MEANINGS = {
    Status.OPTIMAL: "proved",
    Status.TIME_LIMIT: "not proved: the time ran out",
    Status.NODE_LIMIT: "not proved: the limit on work was reached",
    Status.INTERRUPTED: "not proved: stopped by Ctrl-C or SIGTERM",
    Status.HEURISTIC: "not proved",
    Status.SPLITS_OPTIMAL: "each split is proved, the tree as a whole is not",
    Status.NO_MAXIMUM: "some or all rows can be separated, so the likelihood has no maximum",
}


def relative_gap(objective: float, lower_bound: float) -> float:
    """``(objective - lower_bound) / |objective|``, which is 0 where the two meet."""
    if lower_bound >= objective:
        return 0.0
    return (objective - lower_bound) / abs(objective) if 0 < abs(objective) < math.inf else math.inf


def percent(gap: float) -> str:
    """A gap as a percentage, with three digits however small it is."""
    return f"{100 * gap:.3g}%" if gap < 1 else f"{gap:,.0%}" if gap < math.inf else "unbounded"


@dataclass(frozen=True)
class Certificate:
    """The value of an answer, and how far from the best possible it can be.

    Attributes
    ----------
    status
        Why the search ended. ``"optimal"`` means that the bound meets the objective, within the gap asked for.
    objective
        The value of the answer, recomputed from the data. Lower is better.
    lower_bound
        No answer has a lower value. This holds whatever the status.
    nodes
        The work done, in the method's own steps.
    seconds
        Elapsed time, without compilation.
    method
        The method that ran.
    history
        ``(seconds, best value, bound)`` as the search went on.
    note
        What a reader must know to judge the status, in sentences; usually nothing.
    """

    status: Status
    objective: float
    lower_bound: float
    nodes: int
    seconds: float
    method: str
    history: tuple[tuple[float, float, float], ...] = field(default=(), repr=False)
    note: str = ""

    @property
    def gap(self) -> float:
        """The share of the objective that is not proved necessary."""
        return relative_gap(self.objective, self.lower_bound)

    def noting(self, sentence: str) -> "Certificate":
        """The same certificate, with one more sentence in its note."""
        return replace(self, note=f"{self.note} {sentence}".strip())

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON allows them: an infinite number becomes ``None``."""

        def finite(number: float) -> float | None:
            return number if math.isfinite(number) else None

        return {
            "status": str(self.status),
            "objective": finite(self.objective),
            "lower_bound": finite(self.lower_bound),
            "gap": finite(self.gap),
            "nodes": self.nodes,
            "seconds": self.seconds,
            "method": self.method,
            "note": self.note,
            "history": [[finite(number) for number in point] for point in self.history],
        }

    def _rows(self) -> list[tuple[str, str]]:
        return [
            ("status", f"{self.status} ({_MEANINGS[self.status]})"),
            *([("note", self.note)] if self.note else []),
            ("objective", f"{self.objective:.6g}"),
            ("lower bound", f"{self.lower_bound:.6g}"),
            ("gap", percent(self.gap)),
            ("method", self.method),
            ("nodes", f"{self.nodes:,}"),
            ("seconds", f"{self.seconds:.3g}"),
        ]

    def __str__(self) -> str:
        return "\n".join(
            textwrap.fill(value, 100, initial_indent=f"{name:<13}", subsequent_indent=" " * 13)
            for name, value in self._rows()
        )

    def _repr_html_(self) -> str:
        cell = 'style="text-align:left"'
        rows = "".join(f"<tr><th {cell}>{k}</th><td {cell}>{html.escape(v)}</td></tr>" for k, v in self._rows())
        return f"<table><caption {cell}>Certificate</caption>{rows}</table>"
