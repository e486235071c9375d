"""The research workbench: suites, the runner, statistics and reports."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optclass.experiments.document import Report
    from optclass.experiments.report import write_report
    from optclass.experiments.results import Results
    from optclass.experiments.runner import run_suite
    from optclass.experiments.statistics import (
        Comparison,
        bias_variance,
        compare,
        critical_difference,
        friedman,
        holm,
        iman_davenport,
        nemenyi,
    )
    from optclass.experiments.suite import Holdout, Method, Protocol, Suite, read_suite
    from optclass.experiments.task import Skip, Task

__all__ = [
    "Comparison",
    "Holdout",
    "Method",
    "Protocol",
    "Report",
    "Results",
    "Skip",
    "Suite",
    "Task",
    "bias_variance",
    "compare",
    "critical_difference",
    "friedman",
    "holm",
    "iman_davenport",
    "nemenyi",
    "read_suite",
    "run_suite",
    "write_report",
]

# Each name is imported at its first use, so that a worker process loads only what it needs.
_HOMES = {
    **dict.fromkeys(("Holdout", "Method", "Protocol", "Suite", "read_suite"), "suite"),
    **dict.fromkeys(("Skip", "Task"), "task"),
    "Report": "document",
    "Results": "results",
    "run_suite": "runner",
    "write_report": "report",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'optclass.experiments' has no attribute {name!r}")
    return getattr(import_module(f"optclass.experiments.{_HOMES.get(name, 'statistics')}"), name)
