"""Saying why a plane that is best by distances classifies worse than the commonest class does."""

import warnings

import numpy as np
from numpy.typing import NDArray

from optclass.core.conditioning.shift import spread_rows
from optclass.core.errors import PoorRuleWarning
from optclass.hyperplane.rules.rows import Rows
from optclass.hyperplane.rules.rule import Rule

# The terms of a rule cancel if its scores vary this much less than its largest term does.
_CANCELLING = 0.05
# A column is skewed if the middle half of its values spans less than this many deviations; a normal one spans 1.35.
_SKEWED = 0.25


def warn_if_poor(rows: Rows, predicted: NDArray[np.integer], rules: list[Rule], advice: str) -> None:
    """Warn if the ``predicted`` classes are right for less training weight than the heaviest class holds.

    The warning gives ``advice`` unless a column is to blame.
    """
    total = rows.weights.sum()
    accuracy, majority = rows.weights @ (predicted == rows.codes), np.bincount(rows.codes, rows.weights).max()
    if rules and accuracy < majority * (1 - 1e-12):
        warnings.warn(
            f"The rule is right on {accuracy / total:.1%} of the training rows, and always answering the commonest "
            f"class on {majority / total:.1%}. {_cause(rows.counted(), rules[0]) or advice} "
            "FewestErrorsClassifier (--model fewest-errors) minimizes the errors themselves.",
            PoorRuleWarning,
            stacklevel=3,
        )


def _cause(rows: Rows, rule: Rule) -> str:
    """The likeliest cause among the columns, with its remedy; empty if none stands out."""
    X = rows.X[spread_rows(len(rows.X), 20_000)]
    terms = np.abs(rule.coef) * X.std(axis=0)
    main = np.argsort(-terms)[: min(np.count_nonzero(terms > terms.max() / 5), 4)]
    if len(main) > 1 and rule.shifted_scores(X).std() < _CANCELLING * terms.max():
        names = ", ".join(repr(rows.columns[j]) for j in sorted(main))
        return (
            f"The columns {names} nearly repeat each other, so all rows lie close to one plane, whatever their class. "
            "Drop one of them, or use gauge='mahalanobis'."
        )
    if len(main) and np.ptp(np.percentile(X[:, main[0]], [25, 75])) < _SKEWED * X[:, main[0]].std():
        return (
            f"A few extreme values in {rows.columns[main[0]]!r} squeeze the other rows together, where errors cost "
            "next to nothing. Take that column's logarithm or its ranks, or use optclass.prepare.DistributionReshaper."
        )
    return ""
