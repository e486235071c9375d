"""``optclass bench``, and the running of a suite that ``study`` shares."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from optclass import experiments
from optclass.cli.commands.report import name_wrong_runs
from optclass.cli.console import FAILED, say
from optclass.cli.options import Flag, Folder
from optclass.experiments.suite import Suite, read_suite
from optclass.io.datasets import DataFolder

Names = Annotated[tuple[str, ...], Parameter(negative=(), consume_multiple=True, show_default=False)]


@Parameter(name="*")
@dataclass(kw_only=True)
class RunOptions:
    """What ``bench`` and ``study`` share.

    Parameters
    ----------
    output
        The folder of results. Finished runs in it are kept.
    data
        The folder that holds the data sets. Default: OPTCLASS_SHARED.
    jobs
        Runs at a time; -1 is one for each core.
    scheduler
        The address of a Dask scheduler to run on.
    instances
        Run only the instances that match these shell patterns.
    methods
        Run only the methods that match these shell patterns.
    rerun
        Discard the finished runs of the methods that match.
    add
        More estimators, such as sklearn.svm:SVC.
    folds
        A JSON file of folds, in place of seeded ones.
    """

    output: Folder
    data: Path | None = None
    jobs: int = 1
    scheduler: str | None = None
    instances: Names = ()
    methods: Names = ()
    rerun: Names = ()
    add: Names = ()
    folds: Path | None = None


def bench(suite: str, /, *, options: RunOptions, download: Flag = False) -> int:
    """Run a benchmark suite, or go on with it.

    Exits with 1 if a run failed or gave a wrong answer.

    Parameters
    ----------
    suite
        A suite file, an instance file, or the name of a built-in suite.
    download
        Without a data folder, fetch the sets from OpenML.
    """
    return run_and_summarize(read_suite(suite), options, download)


def run_and_summarize(suite: Suite, options: RunOptions, download: bool) -> int:
    """Run the suite, print its summary, and return the exit status."""
    results = experiments.run_suite(
        suite.extended(options.add, options.folds),
        options.output,
        data=DataFolder(options.data, download),
        jobs=options.jobs,
        scheduler=options.scheduler,
        instances=options.instances,
        methods=options.methods,
        rerun=options.rerun,
        command=shlex.join(["optclass", *sys.argv[1:]]),
    )
    print(results.summary(), end="")
    say(f"For LaTeX and figures: optclass report {shlex.quote(str(options.output))}")
    return FAILED if name_wrong_runs(results) or results.runs["status"].isin(["error", "crashed"]).any() else 0
