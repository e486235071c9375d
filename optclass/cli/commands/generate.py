"""``optclass generate``."""

from typing import Annotated

from cyclopts import Parameter

from optclass.cli.options import Folder
from optclass.experiments.graded import write_graded

Numbers = Annotated[tuple[int, ...], Parameter(negative=(), consume_multiple=True)]


def generate(
    problem: str,
    /,
    *,
    output: Folder,
    levels: Numbers = (1, 2, 3),
    seeds: Numbers = (0,),
    rows: int | None = None,
    columns: int | None = None,
) -> None:
    """Write seeded instances of graded difficulty: an instance file and a CSV file for each level and seed.

    Parameters
    ----------
    problem
        The model that the instances are for: fewest-errors, hyperplane, prototypes or likelihood.
    output
        The folder to write to.
    levels
        From 1, which is proved at once, to 5, which is open.
    seeds
        Each seed gives another instance of the same size.
    rows
        In place of the level's number of rows.
    columns
        In place of the level's number of columns.
    """
    for path in write_graded(problem, output, levels, seeds, rows=rows, columns=columns):
        print(path)
