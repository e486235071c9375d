import numpy as np

from optclass.core.checks.contract import Contract, keeps_to
from optclass.core.inputs.labels import encode_labels

from .estimator import errors_of


class Checks(Contract):
    def check_loaded(self, part, width):
        part["column"].number(0, width - 1)
        part["threshold_"].typed(float)

    def problem_check(self, rival, X, y, sample_weight=None):
        return keeps_to("the classes", np.array_equal(self.model.classes_, rival.classes_))

    def score_solution(self, X, y, solution):
        return errors_of(np.asarray(X)[:, self.model.column], encode_labels(y, len(y))[1], solution)

    def report_lines(self, X, y, sample_weight=None):
        return [f"No threshold gets fewer than {self.model.certificate_.lower_bound:g} of {len(y)} rows wrong."]
