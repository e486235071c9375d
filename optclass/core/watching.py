"""Hooks that make outside solvers, and Pyomo's hand-over to them, heed a budget."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any

from optclass.core.budget import Budget, checkpoint
from optclass.core.errors import SolverError

# Pyomo's capture of solver output hangs when two threads are inside it.
_ONE_AT_A_TIME = threading.RLock()


def _on_a_thread(solve: Callable[[], Any], budget: Budget) -> Any:
    """The result of ``solve``. HiGHS hears no Ctrl-C in a MIP's first linear programs, and is then left behind."""
    answer: Future[Any] = Future()

    def work() -> None:
        try:
            answer.set_result(solve())
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    patience = 10
    while wait([answer], 0.05).not_done:
        if (patience := patience - budget.interrupted) <= 0:
            checkpoint()
    return answer.result()


@contextmanager
def watched(budget: Budget) -> Iterator[None]:
    """Make each HiGHS or Clarabel solver created inside this block stop at Ctrl-C and keep to the threads.

    Neither Pyomo nor CVXPY hands out its solver before the run, so the solvers' constructors are wrapped meanwhile.
    """
    import clarabel
    import highspy

    plain_highs, plain_clarabel = highspy.Highs, clarabel.DefaultSolver
    owner = threading.current_thread()

    def check(event: Any) -> None:
        if budget.interrupted:
            event.interrupt()

    class Highs(highspy.Highs):
        def run(self) -> Any:
            if threading.current_thread() is not owner:
                return super().run()
            for callback in (self.cbSimplexInterrupt, self.cbIpmInterrupt, self.cbMipInterrupt):
                callback.subscribe(check)
            self.setOptionValue("threads", budget.threads)
            try:
                return _on_a_thread(self.run_and_release, budget)
            except BaseException:
                self.setOptionValue("output_flag", False)  # It may run on for a while.
                raise

        def run_and_release(self) -> Any:
            """HiGHS keeps a scheduler for each thread that calls it, with the number of threads of the first solve."""
            try:
                return super().run()
            finally:
                plain_highs.resetGlobalScheduler(True)

        def addRows(self, *args: Any) -> Any:
            # Pyomo ignores this refusal, and would go on to solve the model without its constraints.
            if (status := super().addRows(*args)) == highspy.HighsStatus.kError:
                raise SolverError("HiGHS refused a coefficient of 1e15 or more. Rescale the data or the weights.")
            return status

    def watched_clarabel(*args: Any) -> Any:
        solver = plain_clarabel(*args)
        if threading.current_thread() is owner:
            solver.set_termination_callback(lambda _: budget.out_of_time)
        return solver

    with _ONE_AT_A_TIME:
        vars(highspy)["Highs"], vars(clarabel)["DefaultSolver"] = Highs, watched_clarabel
        try:
            yield
        finally:
            vars(highspy)["Highs"], vars(clarabel)["DefaultSolver"] = plain_highs, plain_clarabel


def watch_translation(engine: Any, budget: Budget) -> None:
    """Pyomo translates a model for SCIP inside ``solve``, before SCIP's clock and Ctrl-C handler start."""
    translate_node, translate_model = engine._expr_visitor.exitNode, engine._create_solver_model

    def node(*args: Any) -> Any:
        checkpoint()
        return translate_node(*args)

    def whole(model: Any, config: Any) -> Any:
        translated = translate_model(model, config)
        checkpoint()
        config.time_limit = None if budget.remaining == math.inf else budget.remaining
        return translated

    engine._expr_visitor.exitNode, engine._create_solver_model = node, whole


def hand_to_highs(engine: Any, model: Any) -> None:
    """This can take a minute, which HiGHS's own clock leaves out, so the constraints go over in pieces."""
    add = engine.add_constraints

    def in_pieces(constraints: list[Any]) -> None:
        for start in range(0, len(constraints), 200):
            checkpoint()
            add(constraints[start : start + 200])

    engine.add_constraints = in_pieces
    engine.set_instance(model)
    checkpoint()
