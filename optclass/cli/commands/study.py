"""``optclass study``."""

from dataclasses import replace

from optclass.cli.commands.bench import RunOptions, run_and_summarize
from optclass.cli.options import Flag
from optclass.experiments.suite import BUILT_IN, read_suite
from optclass.io.datasets import BUNDLED
from optclass.io.instances import Instance


def study(*, options: RunOptions, bundled: Flag = False) -> int:
    """Repeat the study of discretizers for NB, AODE and HAODE by Flores, Gámez, Martínez and Puerta (2009).

    Without a data folder, the 26 sets are fetched once from OpenML.

    Parameters
    ----------
    bundled
        Use the four sets that come with scikit-learn instead, which works offline.
    """
    suite = read_suite(BUILT_IN / "study.toml")
    if bundled:
        suite = replace(suite, instances=[Instance(name, sklearn=name) for name in BUNDLED])
    return run_and_summarize(suite, options, download=True)
