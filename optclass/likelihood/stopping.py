"""The time limit and Ctrl-C, for work that the limit on nodes does not count."""

from optclass.core.search.budget import Budget


def check_time(budget: Budget) -> None:
    """Raise ``TimeoutError`` if the budget is out of time."""
    if budget.out_of_time:
        raise TimeoutError
