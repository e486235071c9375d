"""``optclass report``."""

from pathlib import Path

from optclass import experiments
from optclass.cli.console import FAILED, say
from optclass.cli.options import Output
from optclass.experiments.reporting.claims import run_label


def report(results: Path, /, *, output: Output = None) -> int:
    """Write tables (Markdown, CSV, LaTeX), figures (PDF, PNG) and BibTeX from the results of bench or study.

    Exits with 1 if a run gave a wrong answer. The report is written all the same.

    Parameters
    ----------
    results
        The folder of results.
    output
        Where to write. Default: the folder "report" inside it.
    """
    stored = experiments.Results(results)
    print(experiments.write_report(stored, output) / "report.md")
    return FAILED if name_wrong_runs(stored) else 0


def name_wrong_runs(results: "experiments.Results") -> int:
    """Say on standard error what is wrong with each wrong run, and return how many there are."""
    for _, run in results.wrong.iterrows():
        say(f"wrong: {run_label(run)}: {run['message']}")
    return len(results.wrong)
