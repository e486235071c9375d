"""The results of a suite, as the user gets them."""

from optclass.experiments.reporting.runs import Runs
from optclass.experiments.reporting.summary import summarize


class Results(Runs):
    """The runs of the suite that was last started in ``folder``, as far as they have got.

    Attributes
    ----------
    runs
        A row for each run, in the suite's order. One that has not ended has the status ``pending``.
    instances, methods
        The names, in the suite's order.
    manifest
        The suite's settings, with versions, data hashes and commands.
    """

    def summary(self) -> str:
        """The main tables, as Markdown."""
        return summarize(self).markdown()

    def _repr_markdown_(self) -> str:
        return self.summary()
