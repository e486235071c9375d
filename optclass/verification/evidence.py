"""What ``verify`` has to go on."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import check_consistent_length, has_fit_parameter

from optclass.core.errors import InvalidInputError, as_invalid_input, check_integer
from optclass.core.inputs.tables import as_table
from optclass.io.saving.inputs import fitted_classes


class Evidence(NamedTuple):
    """The training rows as they reach a step, and what the user says that its fit was given besides.

    ``repeatable`` is false behind a step that cross-fits with no seed, whose training matrix is lost.
    """

    X: Any
    y: Any
    sample_weight: Any = None
    candidates: Any = None
    batches: list[slice] | None = None
    repeatable: bool = True

    def lacks(self, model: Any) -> list[str]:
        """The inputs that ``model`` says it was fitted with, and that are not here."""
        noted = vars(model).get("fitted_with_", ())
        return [name for name in noted if name in self._fields and getattr(self, name) is None]

    def why_open(self, model: Any) -> str:
        """Why the fit of ``model`` cannot be repeated."""
        if lacking := " and ".join(self.lacks(model)):
            return f"the fit had {lacking}; give {lacking}"
        return "the fit had no seed" if self.repeatable else "the preparation was cross-fitted with no seed"

    def choices(self, model: Any, name: str) -> list[dict[str, Any]]:
        """The keyword arguments to try for the input ``name``: with it, without it, or both if that is not noted."""
        if getattr(self, name) is None or not has_fit_parameter(model, name):
            return [{}]
        given, noted = {name: getattr(self, name)}, vars(model).get("fitted_with_")
        return [given, {}] if noted is None else [given if name in noted else {}]


def read_evidence(model: Any, X: Any, y: Any, sample_weight: Any, candidates: Any, batches: Any) -> Evidence:
    """The arguments of ``verify``, checked, and in forms that can be cut into batches. ``model`` is the last step."""
    if y is None and is_classifier(model):
        raise InvalidInputError("A classifier is verified against its training classes; give y.")
    X = X if sparse.issparse(X) else as_table(X)
    rows = np.arange(X.shape[0])
    if batches is not None and np.ndim(batches) == 0:
        batches = rows // check_integer("batches", batches)
    with as_invalid_input():
        if candidates is not None and (candidates := np.asarray(list(candidates))).dtype != bool:
            candidates = np.isin(rows, candidates)
        check_consistent_length(X, y, sample_weight, candidates, batches)
        y = None if y is None else fitted_classes(model, pd.Series(y if np.ndim(y) == 1 else np.ravel(y)))
    if batches is not None:
        starts = np.flatnonzero(np.diff(pd.factorize(pd.Series(batches))[0])) + 1
        batches = [slice(*ends) for ends in pairwise([0, *starts, len(rows)])]
    return Evidence(X, y, None if sample_weight is None else np.asarray(sample_weight), candidates, batches)
