"""``optclass export``."""

from pathlib import Path

from optclass.experiments.export import export_instance
from optclass.io.datasets import DataFolder
from optclass.io.instances import read_instance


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
    export_instance(read_instance(instance), output, DataFolder(data))
    print(output)
