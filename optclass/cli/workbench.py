"""The commands for experiments: ``bench``, ``study``, ``report``, ``generate`` and ``export``."""

import shlex
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from optclass.cli.commands import Flag
from optclass.cli.console import FAILED, say

if TYPE_CHECKING:
    from optclass.experiments import Results, Suite

Names = Annotated[tuple[str, ...], Parameter(negative=(), consume_multiple=True, show_default=False)]
Output = Annotated[Path, Parameter(alias="-o")]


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

    output: Output
    data: Path | None = None
    jobs: int = 1
    scheduler: str | None = None
    instances: Names = ()
    methods: Names = ()
    rerun: Names = ()
    add: Names = ()
    folds: Path | None = None


def _run(suite: "Suite", options: RunOptions, download: bool) -> int:
    from optclass.experiments import run_suite
    from optclass.io.datasets import DataFolder

    results = run_suite(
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
    return FAILED if _name_wrong_runs(results) or results.runs["status"].isin(["error", "crashed"]).any() else 0


def _name_wrong_runs(results: "Results") -> int:
    """Say on standard error what is wrong with each wrong run, and return how many there are."""
    from optclass.experiments.reporting.claims import run_label

    for _, run in results.wrong.iterrows():
        say(f"wrong: {run_label(run)}: {run['message']}")
    return len(results.wrong)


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
    from optclass.experiments import read_suite

    return _run(read_suite(suite), options, download)


def study(*, options: RunOptions, bundled: Flag = False) -> int:
    """Repeat the study of discretizers for NB, AODE and HAODE by Flores, Gámez, Martínez and Puerta (2009).

    Without a data folder, the 26 sets are fetched once from OpenML.

    Parameters
    ----------
    bundled
        Use the four sets that come with scikit-learn instead, which works offline.
    """
    from optclass.experiments.suite import BUILT_IN, read_suite
    from optclass.io.datasets import BUNDLED
    from optclass.io.instances import Instance

    suite = read_suite(BUILT_IN / "study.toml")
    if bundled:
        suite = replace(suite, instances=[Instance(name, sklearn=name) for name in BUNDLED])
    return _run(suite, options, download=True)


def report(results: Path, /, *, output: Annotated[Path | None, Parameter(alias="-o")] = None) -> int:
    """Write tables (Markdown, CSV, LaTeX), figures (PDF, PNG) and BibTeX from the results of bench or study.

    Exits with 1 if a run gave a wrong answer. The report is written all the same.

    Parameters
    ----------
    results
        The folder of results.
    output
        Where to write. Default: the folder "report" inside it.
    """
    from optclass.experiments import Results, write_report

    stored = Results(results)
    print(write_report(stored, output) / "report.md")
    return FAILED if _name_wrong_runs(stored) else 0


def generate(
    problem: Literal["hyperplane", "prototypes", "likelihood"],
    /,
    *,
    output: Output,
    levels: Annotated[tuple[int, ...], Parameter(negative=(), consume_multiple=True)] = (1, 2, 3),
    seeds: Annotated[tuple[int, ...], Parameter(negative=(), consume_multiple=True)] = (0,),
    rows: int | None = None,
    columns: int | None = None,
) -> None:
    """Write seeded instances of graded difficulty: an instance file and a CSV file for each level and seed.

    Parameters
    ----------
    problem
        The kind of problem.
    output
        The folder to write to.
    levels
        From 1, which is proved at once, to 5, which is open.
    seeds
        Each seed gives another instance of the same size.
    rows
        In place of the level's number of rows.
    columns
        In place of the level's number of columns.
    """
    from optclass.experiments.graded import write_graded

    for path in write_graded(problem, output, levels, seeds, rows=rows, columns=columns):
        print(path)


def export(instance: Path, output: Path, /, *, data: Path | None = None) -> None:
    """Write an instance's mathematical program for another solver.

    Parameters
    ----------
    instance
        An instance file.
    output
        The file to write: .lp or .mps, or .nl for a model that is neither linear nor quadratic.
    data
        The folder that holds the instance's data set, if it names one. Default: OPTCLASS_SHARED.
    """
    from optclass.experiments.export import export_instance
    from optclass.io.datasets import DataFolder
    from optclass.io.instances import read_instance

    export_instance(read_instance(instance), output, DataFolder(data))
    print(output)
