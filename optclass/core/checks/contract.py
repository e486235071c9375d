"""What a family tells the rest of the package about its models, so that nothing else needs to know their attributes."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from optclass.core.certificate import Certificate
from optclass.core.checks.parts import Part
from optclass.core.errors import InvalidInputError
from optclass.core.registry import MODELS, from_module, model_name

SOLVER_TOLERANCE = 1e-6  # Relative. Solvers keep to constraints, and so agree on an optimum, only this closely.


class Check(NamedTuple):
    """One thing that was checked.

    Attributes
    ----------
    name
        A word for what was checked.
    passed
        ``None`` if it could be neither confirmed nor refuted.
    detail
        What was found.
    """

    name: str
    passed: bool | None
    detail: str


def keeps_to(what: str, holds: Any) -> Check:
    """The finding that an answer keeps to ``what``, the limits of its problem, or that it does not."""
    return Check("problem", bool(holds), f"the answer {'keeps' if holds else 'does not keep'} to {what}")


class Contract:
    """The checks of one ``model``. Each family subclasses this as ``Checks``, in the module that the registry names.

    A model with no certificate needs only :meth:`check_loaded`. A certified one adds :meth:`problem_check` and
    :meth:`score_solution`, and may add the others.
    """

    def __init__(self, model: Any) -> None:
        self.model = model

    def check_loaded(self, part: Part, width: int) -> None:
        """Raise an error unless ``part``, the model as read from a file, fits together for a table of this ``width``.

        The kernels check no bounds, so this covers every size and position that they rely on. Whether the values are
        the fitted ones is for ``verify`` to say.
        """

    def problem_check(self, rival: Any, X: Any, y: Any, sample_weight: Any = None) -> Check:
        """Whether the answer is allowed, and is measured in the same way as that of ``rival``, a new fit."""
        return Check("problem", None, f"{type(self.model).__name__} has no checks in the registry")

    def score_solution(self, X: Any, y: Any, solution: Any) -> float:
        """The objective of an outside solver's ``solution`` to the unfitted model's problem; an error if infeasible."""
        raise InvalidInputError(f"{type(self.model).__name__} cannot score a solution; return a model in its place.")

    def answer_checks(self, X: Any, y: Any, candidates: Any = None) -> list[Check]:
        """Any further checks of the answer against the training rows that need no new fit."""
        return []

    def splits(self) -> dict[Hashable, Certificate] | None:
        """If the model is a tree of proved splits, their certificates, each under a key for what it splits."""
        return None

    def totals(self) -> tuple[float, float]:
        """The objective and the bound that a tree has by its splits' certificates: by default their sums."""
        parts = (self.splits() or {}).values()
        return sum(part.objective for part in parts), sum(part.lower_bound for part in parts)

    def shares_split(self, rival: Any, key: Hashable) -> bool:
        """Whether a split, which both trees have, poses the same problem in both."""
        return True

    def caveat(self) -> str:
        """What the lower bound does not cover, as a clause for ``verify``; usually nothing."""
        return ""

    def report_lines(self, X: Any, y: Any, sample_weight: Any = None) -> list[str]:
        """Sentences that ``optclass fit`` prints below the training accuracy. It gives the rows as the fit saw them."""
        return []


def contract_of(model: Any) -> Contract:
    """The checks that the registry gives for ``model``, or else the defaults."""
    module = MODELS[name].checks if (name := model_name(model)) else None
    return (from_module(module, "Checks") if module else Contract)(model)
