"""What every method of every family works on, and the one signature of a method."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from optclass.core.certificate import Certificate, Status
from optclass.core.lazy import load
from optclass.core.search.budget import Budget

Problem = TypeVar("Problem")
Answer = TypeVar("Answer")


class Search(Generic[Problem, Answer]):
    """A problem, what may be spent on it, and the best answer so far.

    A method is a function of a search that returns nothing. It hands answers to :meth:`keep`, usually through its
    family's ``offer``, which scores them first, and it records its bounds on the budget.

    Attributes
    ----------
    best, value
        The best answer, and its objective. The value is infinite until there is an answer.
    seed, solver
        The seed of all random choices, and the name of the outside solver that the user asked for.
    method
        The name of the method that runs.
    status
        Why the search ended, where the budget cannot tell.
    doubt
        The reason, if there is one, why the recorded bounds cannot be trusted.
    """

    best: Answer

    def __init__(self, problem: Problem, budget: Budget, seed: int = 0, solver: str | None = None) -> None:
        self.problem, self.budget, self.seed, self.solver = problem, budget, seed, solver
        self.value = math.inf
        self.method, self.doubt = "", ""
        self.status: Status | None = None

    def random(self, *stream: int) -> np.random.Generator:
        """Random numbers that depend only on the seed and on ``stream``."""
        return np.random.default_rng([self.seed, *stream])

    def keep(self, answer: Answer, value: float) -> bool:
        """Keep an answer whose objective is ``value`` if it is the best so far, and return whether it is."""
        if better := value < self.value:
            self.best, self.value = answer, value
            self.budget.record(value)
        return bool(better)

    def run(self, methods: Mapping[str, str], name: str) -> None:
        """Run one of a family's ``methods``, each given as ``"module:function"``, until it ends or the budget does."""
        method: Callable[[Any], None] = load(methods[name])
        self.method = name
        with self.budget.stoppable():
            method(self)

    def certificate(self, objective: float, floor: float = 0.0) -> Certificate:
        """Certify the best answer, whose ``objective`` was recomputed from the data. No answer is below ``floor``."""
        return self.budget.certificate(objective, self.method, self.status, floor=floor, doubt=self.doubt)
