"""The frame of a classifier that is fitted by a search."""

import html
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from optclass.core.budget import Budget
from optclass.core.certificate import Certificate, Status


class DescribedEstimator(BaseEstimator):
    """An estimator that can say in words what it learned, and shows that in Jupyter."""

    def describe(self) -> str:
        """The fitted model as text, in the user's own column names and units."""
        raise NotImplementedError

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**kwargs)
        if "text/html" in bundle and hasattr(self, "n_features_in_"):
            bundle["text/html"] += f'<pre style="max-height:30em;overflow:auto">{html.escape(self.describe())}</pre>'
            if hasattr(self, "certificate_"):
                bundle["text/html"] += self.certificate_._repr_html_()
        return bundle


class CertifiedClassifier(ClassifierMixin, DescribedEstimator):
    """A classifier whose ``fit`` runs a search under a :class:`Budget` and leaves a ``certificate_``."""

    certificate_: Certificate
    time_limit: float | None
    max_nodes: int | None
    rel_gap: float
    abs_gap: float
    n_jobs: int | None
    verbose: bool

    def objective_value(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The objective of the fitted rule on these rows. On the training rows it is ``certificate_.objective``."""
        raise NotImplementedError

    @contextmanager
    def _searching(self) -> Iterator[Budget]:
        """Run the body of ``fit``, which sets ``certificate_``; then warn of a limit, or pass Ctrl-C on."""
        with Budget(
            self.time_limit,
            self.max_nodes,
            rel_gap=self.rel_gap,
            abs_gap=self.abs_gap,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        ) as budget:
            yield budget
        if budget.interrupted:
            raise KeyboardInterrupt
        found = self.certificate_
        if found.status in (Status.TIME_LIMIT, Status.NODE_LIMIT):
            limit = "time_limit" if found.status is Status.TIME_LIMIT else "max_nodes"
            warnings.warn(
                f"The search stopped at its {found.status.replace('_', ' ')} without a proof: the best value is "
                f"{found.objective:.6g} and the bound {found.lower_bound:.6g}. Raise {limit} to go further.",
                ConvergenceWarning,
                stacklevel=4,
            )
