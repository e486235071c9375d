import numpy as np

from optclass.core.estimator import CertifiedClassifier
from optclass.core.inputs.labels import encode_labels
from optclass.core.inputs.tables import column_names, numeric_table


class ThresholdClassifier(CertifiedClassifier):
    """The threshold on one ``column`` that makes the fewest errors, with the second class above it."""

    def __init__(
        self,
        column=0,
        method="auto",
        time_limit=10.0,
        max_nodes=None,
        rel_gap=0.0,
        abs_gap=0.0,
        n_jobs=None,
        verbose=False,
    ):
        self.column, self.method, self.time_limit, self.max_nodes = column, method, time_limit, max_nodes
        self.rel_gap, self.abs_gap, self.n_jobs, self.verbose = rel_gap, abs_gap, n_jobs, verbose

    def fit(self, X, y):
        with self._searching() as budget:
            values = numeric_table(self, X, reset=True)[:, self.column]
            self.classes_, codes = encode_labels(y, len(values))
            cuts = [np.median(values)] if self.method == "heuristic" else [-np.inf, *values]
            errors, self.threshold_ = min((errors_of(values, codes, cut), float(cut)) for cut in cuts)
            budget.record(errors, 0 if self.method == "heuristic" else errors, len(cuts))
            self.certificate_ = budget.certificate(errors, self.method)
        return self

    def predict(self, X):
        return self.classes_.take(numeric_table(self, X, reset=False)[:, self.column] > self.threshold_)

    def objective_value(self, X, y):
        return float((self.predict(X) != np.asarray(y)).sum())

    def describe(self):
        return f"{self.classes_[1]} if {column_names(self)[self.column]} > {self.threshold_}"


def errors_of(values, codes, threshold):
    return float(((values > threshold) != codes).sum())
