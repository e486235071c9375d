"""The frame of a classifier that is fitted by a search."""

import html
import inspect
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from optclass.core.certificate import Certificate, Status
from optclass.core.errors import as_out_of_memory, out_of_memory
from optclass.core.search.budget import Budget


def conclude(budget: Budget, found: Certificate, stacklevel: int = 3) -> None:
    """After a search: pass Ctrl-C on, or warn if a limit ended it or its bound was given up."""
    if budget.interrupted:
        raise KeyboardInterrupt
    if budget.doubt:
        warnings.warn(budget.doubt, ConvergenceWarning, stacklevel=stacklevel)
    if found.status is Status.TIME_LIMIT:
        limit, remedy = "time limit", "Raise time_limit"
    elif found.status is Status.NODE_LIMIT and budget.max_nodes < math.inf:
        limit, remedy = "node limit", "Raise max_nodes"
    elif found.status is Status.NODE_LIMIT:
        limit, remedy = "limit on memory", "Try method='auto'"
    else:
        return
    warnings.warn(
        f"The search stopped at its {limit} without a proof: the best value is {found.objective:.6g} and the bound "
        f"{found.lower_bound:.6g}. {remedy} to go further.",
        ConvergenceWarning,
        stacklevel=stacklevel,
    )


class DescribedEstimator(BaseEstimator):
    """An estimator that can say in words what it learned, and shows that in Jupyter."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Let each way to fit name the remedy if the memory runs out. A search does so itself, in ``_searching``."""
        for name in () if hasattr(cls, "_searching") else ("fit", "partial_fit", "fit_chunks", "fit_transform"):
            if inspect.isfunction(method := vars(cls).get(name)):
                setattr(cls, name, as_out_of_memory("in the fit", "Use fewer rows, columns or categories.")(method))
        super().__init_subclass__(**kwargs)

    def describe(self) -> str:
        """The fitted model as text, in the user's own column names and units."""
        raise NotImplementedError

    def _note_inputs(self, **given: bool) -> None:
        """Note in ``fitted_with_`` what the fit had besides one table, so that ``optclass verify`` can ask for it."""
        self.fitted_with_ = tuple(filter(given.get, given))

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
        """Run the body of ``fit``, which sets ``certificate_``; then warn of a limit, or pass Ctrl-C on.

        If the memory runs out, the estimator is put back as it was, so an earlier fit is not lost.
        """
        before = dict(vars(self))
        try:
            with Budget(
                self.time_limit,
                self.max_nodes,
                rel_gap=self.rel_gap,
                abs_gap=self.abs_gap,
                n_jobs=self.n_jobs,
                verbose=self.verbose,
            ) as budget:
                yield budget
        except MemoryError as error:
            self.__dict__ = before
            remedy = "Use fewer rows or columns, a lower limit on time or nodes, or the method 'heuristic'."
            raise out_of_memory(error, f"in the fit of {type(self).__name__}", remedy) from error
        conclude(budget, self.certificate_, stacklevel=5)
