"""How a choice of prototypes is checked on loading, contested, and scored as an outside answer."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import distance

from optclass.core.checks.agreement import same
from optclass.core.checks.contract import Check, Contract, keeps_to
from optclass.core.checks.parts import Part, class_names
from optclass.core.inputs.coded_columns import category_text


class Checks(Contract):
    """The contract of :class:`~optclass.PrototypeClassifier`."""

    def check_loaded(self, part: Part, width: int) -> None:
        n_classes, metrics = part["classes_"].labels(), part["metrics_"].items()
        part["metrics_"].require(len(metrics) in (1, n_classes), "has neither one metric nor one for each class")
        for metric in metrics:
            _metric(metric, width)
        precomputed = "Precomputed" in class_names(metrics[0].value)
        part["metrics_"].require(precomputed == (part["metric"].value == "precomputed"), "does not fit metric")
        if not precomputed:
            part.categories(width)
        part["origin_"].floats(width)
        part["rounding_"].within(width, low=0, high=np.inf)
        count = len(part["prototype_indices_"].indices(None, below=width if precomputed else np.inf))
        rows, labels = part["prototypes_"].of("ndarray", "DataFrame"), part["prototype_labels_"]
        shape = rows.value.shape
        rows.require(count and shape == (count, width), f"has the shape {shape}, not {count, width}")
        if hasattr(part.value, "feature_names_in_") and hasattr(rows.value, "columns"):
            rows.require(list(rows.value.columns) == list(part.value.feature_names_in_), "has other columns")
        labels.require(set(labels.array(count).tolist()) <= set(part.value.classes_.tolist()), "has an unknown class")

    def answer_checks(self, X: Any, y: Any, candidates: Any = None) -> list[Check]:
        rows = self.model.prototype_indices_
        real = rows.max() < len(X) and (candidates is None or candidates[rows].all())
        if real:
            cells = X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
            saved, found = (np.asarray(table, dtype=object).T for table in (self.model.prototypes_, cells))
            real = same(self.model.prototype_labels_, np.asarray(y)[rows]) and all(map(_same_cells, saved, found))
        among = " among the candidates" * (candidates is not None)
        return [
            Check("prototypes", bool(real), f"they are {'' if real else 'not '}the rows that the model says{among}")
        ]

    def problem_check(self, rival: Any, X: Any, y: Any, sample_weight: Any = None) -> Check:
        few = len(self.model.prototype_indices_) <= len(rival.prototype_indices_)
        return keeps_to("the metric and the number of prototypes", few and same(self.model.metrics_, rival.metrics_))

    def score_solution(self, X: Any, y: Any, solution: Any) -> float:
        """The solution is the positions of the chosen rows."""
        problem = self.model.problem(X, y)
        return float(problem.objective(problem.selection_of(solution, "The solution")))


def _same_cells(saved: Any, found: Any) -> bool:
    """Whether two columns agree, also where one has a category's value and the other its text."""
    first, second = ([None if pd.isna(cell) else category_text(cell) for cell in cells] for cells in (saved, found))
    return first == second or same(saved, found)


def _metric(metric: Part, width: int) -> None:
    """Require a built-in metric that is fitted to this many columns."""
    name = type(metric.of("Dissimilarity").value).__name__
    metric.require(name not in ("Dissimilarity", "Function"), "is no built-in metric")
    if name == "Gower":
        for weight in metric["weights"].items(width):
            weight.typed(float)
        for field in ("span", "caps"):
            metric[field].floats(width)
    elif name == "Euclidean" and (metric.value.standardize or metric.value.scale is not None):
        metric["scale"].floats(width)
    elif name == "SciPy":
        metric["name"].require(hasattr(distance, metric.value.name), "is no metric of SciPy")
        metric["unresolved"].typed(str)
        if metric["whitening"].value is not None:
            metric["whitening"].floats(width, width)
    for part in metric["parts"].items() if name == "Combined" else ():
        inner, columns, weight = part.items(3)
        weight.typed(float)
        _metric(inner, len([column.number(0, width - 1) for column in columns.items()]))
