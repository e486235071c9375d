"""A rule with as few digits as keep the label of every training row."""

import math

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.core.conditioning.rounding import EPSILON

_ALL_DIGITS = 17
# Up to so many columns, each is tried as the one with a whole coefficient, and coefficients are shortened one by one.
_FEW = 12
# A score must clear the plane by so many times the rounding error of its sum.
_SAFETY = 4
# A row this share of the margin from the plane lies on it. The fit moves the plane off all such rows that have weight.
_ON_THE_PLANE = 1e-10


def off_the_plane(scores: Array, support: Indices) -> Array:
    """Which rows have a label that a rounded rule must keep. ``support`` lists the rows on the margin."""
    return np.abs(scores) > _ON_THE_PLANE * np.abs(scores[support]).max(initial=0.0)


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits - 1}e}")


def _length(value: float) -> int:
    """The number of significant digits of a float as it is printed. A factor of 1 needs none."""
    return 0 if abs(value) in (0, 1) else len(repr(abs(value)).split("e")[0].replace(".", "").strip("0"))


def _shortest_between(low: float, high: float) -> float:
    """The number with the fewest digits strictly between two others, or NaN."""
    if low < 0 < high:
        return 0.0
    candidates = (_rounded((low + high) / 2, digits) for digits in range(1, _ALL_DIGITS + 1))
    return next((value for value in candidates if low < value < high), math.nan)


def short_rule(values: Array, rounding: Array, v: Array) -> Array:
    """A multiple of the rule ``v``, rounded, that labels the rows alike however its sum is worked out.

    ``values`` has a line for each column, whose cells may be off by that column's ``rounding``.
    """
    above = v[:-1] @ values + v[-1] > 0
    if above.all() or not above.any():
        return v
    sides = values[:, above], values[:, ~above]
    sizes = np.abs(sides[0]), np.abs(sides[1])

    def completed(coef: list[float]) -> list[float] | None:
        """These coefficients with the shortest intercept that keeps the labels, if there is one."""
        weights = np.abs(coef) * _SAFETY * len(v) * EPSILON
        low = (weights @ sizes[0] - coef @ sides[0]).max() + np.abs(coef) @ rounding
        high = -(weights @ sizes[1] + coef @ sides[1]).max() - np.abs(coef) @ rounding
        return [*coef, level] if low < high and not math.isnan(level := _shortest_between(low, high)) else None

    def shortened(coef: Array) -> list[float] | None:
        tries = (completed([_rounded(value, digits) for value in coef]) for digits in range(1, _ALL_DIGITS + 1))
        rule = next(filter(None, tries), None)
        for j in range(len(coef) if rule and len(coef) <= _FEW else 0):
            assert rule is not None
            for digits in range(1, _length(rule[j])):
                other = completed([*rule[:j], _rounded(coef[j], digits), *rule[j + 1 : -1]])
                if other and sum(map(_length, other)) < sum(map(_length, rule)):
                    rule = other
                    break
        return rule

    units = np.sort(np.abs(v[:-1][v[:-1] != 0]))
    units = np.append(units, np.outer([1 / 2, 1 / 3], units[:3])) if len(units) <= _FEW else units[-1:]
    rules = [rule for unit in units if (rule := shortened(v[:-1] / unit))]
    return np.array(min(rules, key=lambda rule: sum(map(_length, rule)))) if rules else v
