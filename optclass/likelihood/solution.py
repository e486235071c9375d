"""What every solver takes besides the problem and the budget, and what it returns."""

from dataclasses import dataclass
from typing import Any

from optclass.core.arrays import Array
from optclass.core.certificate import Status


@dataclass(frozen=True)
class Options:
    """The seed and the number of starts of local search, and the name of an outside solver."""

    random_state: Any = 0
    n_starts: int = 20
    solver: str | None = None


@dataclass(frozen=True)
class Solution:
    """A feasible point, and why the search ended if the budget cannot tell. Bounds are recorded on the budget.

    ``ray`` is a direction along which the likelihood rises for ever, and ``note`` is for a certificate without a proof.
    """

    point: Array
    status: Status | None = None
    ray: Array | None = None
    note: str = ""
