"""The research workbench: suites, the runner, statistics and reports."""

from typing import TYPE_CHECKING

from optclass.core.lazy import lazy_names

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

# A worker process loads only what it needs.
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "document": "Report",
        "report": "write_report",
        "results": "Results",
        "runner": "run_suite",
        "statistics": "Comparison bias_variance compare critical_difference friedman holm iman_davenport nemenyi",
        "suite": "Holdout Method Protocol Suite read_suite",
        "task": "Skip Task",
    },
)
