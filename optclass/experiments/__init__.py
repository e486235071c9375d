"""The research workbench: suites, the runner, statistics and reports."""

from optclass.experiments.results import Results
from optclass.experiments.runner import run_suite
from optclass.experiments.suite import Holdout, Method, Suite, read_suite
from optclass.experiments.task import Skip, Task

__all__ = ["Holdout", "Method", "Results", "Skip", "Suite", "Task", "read_suite", "run_suite"]
