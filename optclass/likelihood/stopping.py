"""The time limit and Ctrl-C, for work that the limit on nodes does not count."""

from optclass.core.budget import Budget


def out_of_time(budget: Budget) -> bool:
    """Whether to stop even such work."""
    return budget.interrupted or budget.remaining == 0


def check_time(budget: Budget) -> None:
    """Raise ``TimeoutError`` if :func:`out_of_time`."""
    if out_of_time(budget):
        raise TimeoutError
