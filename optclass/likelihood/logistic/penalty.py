"""What logistic regression may add to its loss: a ridge penalty, and a price or a limit on the columns that it uses."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from optclass.core.arrays import Array
from optclass.core.conditioning.spread import column_moments
from optclass.core.errors import InvalidInputError, check_choice, check_integer, check_number

# The ridge's matrix has the square of the classes for each column, and this many entries take about 250 MB.
_MOST_ENTRIES = 20_000_000


def parameter_price(criterion: str, total_weight: float) -> float:
    """Half of what a criterion charges for one parameter."""
    return 1.0 if criterion == "aic" else math.log(total_weight) / 2


def centered(coef: Array) -> Array:
    """The coefficients that the ridge penalizes: with more than two classes, each less its mean over the classes."""
    return coef - coef.mean(axis=0) if len(coef) > 2 else coef


@dataclass(frozen=True)
class Penalty:
    """The terms besides the loss.

    Attributes
    ----------
    alpha, scales
        The ridge penalty is half the sum of the squares of ``scales`` times the :func:`centered` coefficients.
    price, max_features
        What a free parameter in use costs, and the most columns that may be in use.
    selects
        Whether columns are to be chosen.
    """

    alpha: float
    scales: Array
    price: float
    max_features: int
    selects: bool

    @classmethod
    def of(cls, X: Array, weights: Array, alpha: Any, criterion: Any, max_features: Any) -> Self:
        """The penalty on these rows, for the estimator's parameters."""
        alpha, price, p = check_number("alpha", alpha, 0.0, 1e30), 0.0, X.shape[1]
        if criterion is not None:
            price = parameter_price(check_choice("criterion", criterion, ("aic", "bic")), weights.sum())
            if price <= 0:
                raise InvalidInputError(
                    f"BIC takes the weights as counts of rows, but they add up to {weights.sum():g}. Scale them up."
                )
        most = p if max_features is None else min(check_integer("max_features", max_features), p)
        scales = math.sqrt(alpha) * column_moments(X[weights > 0], weights[weights > 0])[1] if alpha else np.zeros(p)
        return cls(alpha, scales, price, most, criterion is not None or max_features is not None)

    def ridge(self, theta: Array) -> float:
        """The ridge penalty of these parameters."""
        return float(np.square(centered(theta[:, :-1]) * self.scales).sum() / 2) if self.alpha else 0.0

    def ridge_matrix(self, unit: Array) -> Any:
        """A sparse R with the ridge penalty ``‖R t‖²/2``, where the coefficients are ``unit`` times ``t``."""
        if (classes := len(unit)) * unit.size > _MOST_ENTRIES:
            raise InvalidInputError(f"With alpha, classes² times columns may be {_MOST_ENTRIES:,} at most.")
        columns = sparse.diags_array(np.append(self.scales, 0.0) * unit[0]).tocsr()[:-1]
        return sparse.kron(centered(np.eye(classes)), columns, format="csc")

    def total(self, theta: Array, free: Any) -> float:
        """The ridge penalty, and the price of the ``free`` parameters of the intercept and the columns in use."""
        if not self.price:
            return self.ridge(theta)
        return self.ridge(theta) + self.price * int(free[:, np.append(theta[:, :-1].any(axis=0), True)].sum())
