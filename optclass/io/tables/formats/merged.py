"""Merged cells of a sheet, whose value the file holds only in the first of them."""

import logging
from collections import Counter
from typing import Any

from optclass.core.errors import InvalidInputError

_log = logging.getLogger(__name__)


def unmerge(
    rows: list[tuple[Any, ...]], ranges: list[tuple[int, int, int, int]], most_cells: int
) -> list[tuple[Any, ...]]:
    """``rows`` with the value of each merged range in each of its cells, or, in the header, as column names.

    A range is its first column, first row, last column and last row, counted from 1. A row or column that has no value
    of its own only makes its neighbour larger, and stays empty.
    """
    width = max(map(len, rows), default=0)
    grid = {i: [*row, *[None] * (width - len(row))] for i, row in enumerate(rows) if row}
    columns = {j for row in grid.values() for j, cell in enumerate(row) if cell is not None}
    spans = [
        (range(top - 1, min(end, len(rows))), range(left - 1, min(right, width))) for left, top, right, end in ranges
    ]
    if sum(len(down) * len(across) for down, across in spans) > most_cells:
        raise InvalidInputError(f"The merged ranges cover more than {most_cells:,} cells; unmerge them.")
    merged = [
        (grid[down[0]][across[0]], [i for i in down if i in grid], [j for j in across if j in columns])
        for down, across in spans
        if down and across and down[0] in grid and grid[down[0]][across[0]] is not None
    ]
    header = _last_header_row(grid, merged)
    repeated = {name for name, count in Counter(grid.get(header, ())).items() if count > 1 and name is not None}
    for value, down, across in merged:
        if down[0] > header and len(across) == len(columns) > 1:
            _log.warning("Row %d is merged across the table, and was left out: %r.", down[0] + 1, str(value)[:60])
            grid[down[0]] = []
        elif down[0] > header:
            for row in filter(None, (grid[i] for i in down)):
                for j in across:
                    row[j] = value
        elif header in down:  # A name, which may reach down from a row of group names, or stand over several columns.
            grid[down[0]][across[0]] = None
            for count, j in enumerate(across, 1):
                grid[header][j] = value if count == 1 else f"{value} {count}"
        elif down[-1] == header - 1 and len(across) < len(columns):  # A group's name tells equal names apart.
            for j in across:
                grid[header][j] = f"{value} {grid[header][j]}" if grid[header][j] in repeated else grid[header][j]
    return [tuple(grid.get(i, ())) for i in range(len(rows))]


def _last_header_row(grid: dict[int, list[Any]], merged: list[tuple[Any, list[int], list[int]]]) -> int:
    """The row that names the columns, or -1: the first with several values, or below it if that names groups."""
    several = [i for i, row in grid.items() if len(row) - row.count(None) > 1]
    grouping = {down[-1] for _, down, across in merged if len(across) > 1}
    for count, i in enumerate(several):
        below = grid[several[count + 1]] if count + 1 < len(several) else []
        if i not in grouping or any(isinstance(cell, int | float) for cell in below):
            return i - 1 if not count and any(isinstance(cell, int | float) for cell in grid[i]) else i
    return -1
