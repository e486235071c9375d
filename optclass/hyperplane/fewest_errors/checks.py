"""How a rule with the fewest errors, or a tree of them, is checked, contested and reported."""

import warnings
from collections.abc import Hashable
from typing import Any

import networkx as nx
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from optclass.core.checks.contract import Check, keeps_to
from optclass.core.checks.parts import Part
from optclass.core.conditioning.shift import spread_rows
from optclass.hyperplane.checks import PlaneChecks
from optclass.hyperplane.fewest_errors.digits import off_the_plane
from optclass.hyperplane.fewest_errors.fitting import tree_bound

# The report's logistic regression is fitted to at most so many values, so that it takes about a second.
_MOST_VALUES = 2_000_000


class Checks(PlaneChecks):
    """The contract of :class:`~optclass.FewestErrorsClassifier`."""

    def check_loaded(self, part: Part, width: int) -> None:
        super().check_loaded(part, width)
        part.require(isinstance(part["weighted_"].value, bool), "has a weighted_ that is no truth value")

    def problem_check(self, rival: Any, X: Any, y: Any, sample_weight: Any = None) -> Check:
        most = self.model.max_features or self.model.n_features_in_
        return keeps_to("max_features", all(np.count_nonzero(rule.coef) <= most for rule in self.model._rules()))

    def answer_checks(self, X: Any, y: Any, candidates: Any = None) -> list[Check]:
        shifted, agrees = self.model._shifted(X), True
        for rule in self.model._rules():
            if rule.printed is not None:
                printed = (shifted + (rule.origin - rule.printed_origin)) @ rule.printed[:-1] + rule.printed[-1]
                scores = rule.shifted_scores(shifted)
                support = rule.support[rule.support < len(shifted)]
                # A tree's printed rule keeps the labels only of the rows that it was fitted on, such as its support.
                rows = support if hasattr(self.model, "tree_") else off_the_plane(scores, support)
                agrees &= np.array_equal(printed[rows] > 0, scores[rows] > 0)
        return [Check("printed", bool(agrees), f"the printed rule {'gives' if agrees else 'changes'} the labels")]

    def totals(self) -> tuple[float, float]:
        # Rows of several classes that no rule can tell apart share a leaf, and are errors of no split.
        objective = max(super().totals()[0], self.model.certificate_.objective)
        return objective, min(tree_bound(self.model.tree_), objective)

    def shares_split(self, rival: Any, key: Hashable) -> bool:
        def above(tree: Any) -> list[list[float]]:
            node = next(node for node, rule in tree.nodes(data="rule") if rule and tuple(rule.sides.tolist()) == key)
            rules = (tree.nodes[parent]["rule"] for parent in sorted(nx.ancestors(tree, node)))
            return [[*rule.coef.tolist(), rule.level] for rule in rules]

        return above(self.model.tree_) == above(rival.tree_)

    def report_lines(self, X: Any, y: Any, sample_weight: Any = None) -> list[str]:
        table, y = self.model._shifted(X), np.asarray(y)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
        codes = self.model._codes(y, len(y))
        rows = np.union1d(spread_rows(len(y), max(_MOST_VALUES // table.shape[1], 1)), np.unique(codes, True)[1])
        peer = make_pipeline(StandardScaler(), LogisticRegression(C=1e4, max_iter=200))
        with warnings.catch_warnings(action="ignore"):
            peer.fit(table[rows], codes[rows], logisticregression__sample_weight=weights[rows] / weights.mean())
        errors = int((peer.predict(table) != codes).sum())
        share, plural = 1 - errors / len(codes), "s" * (errors != 1)
        return [f"Logistic regression on all columns reaches {share:.2%} ({errors:,} error{plural})."]
