"""Which of a file's columns are the features, the class and the weights."""

import logging
from collections import Counter
from collections.abc import Mapping

import numpy as np

from optclass.core.errors import InvalidInputError
from optclass.io.tables.cells import find_column, listed, require_columns
from optclass.io.tables.identifiers import is_identifier, is_index
from optclass.io.tables.options import ReadOptions
from optclass.io.tables.rows import Column, Labels, Rows
from optclass.io.tables.schema import Schema
from optclass.io.tables.target import default_target, names_class

_log = logging.getLogger(__name__)


class Selection:
    """The columns to read, as far as the header tells; :meth:`settle` decides the rest.

    Attributes
    ----------
    names
        A name for each column of the file.
    positions
        Where each feature, and the class, is in the file.
    target
        The name of the class column, if there is one.
    weight
        The position of the column of weights, if there is one.
    forced
        The positions of the columns that hold categories whatever they look like.
    numeric
        For each position to be read, whether it is known to hold numbers.
    """

    def __init__(self, rows: Rows, target: str | None, options: ReadOptions, given: Schema | None) -> None:
        self._rows, self._given, self._keep_identifiers = rows, given, options.keep_identifiers
        self.names = names = [name or f"x{j}" for j, name in enumerate(rows.names)]
        if given and not any(rows.names):
            self.names = names = _names_by_position(given, len(names))
        elif not any(rows.names):
            _log.info("The file has no header, so its columns are called x0 to x%d.", len(names) - 1)
        if len(set(names)) < len(names):
            repeated = next(name for name, count in Counter(names).items() if count > 1)
            raise InvalidInputError(f"More than one column is called {repeated!r}; rename one, or give --no-header.")
        self.target = self.weight = None
        if target is not None:
            self.target = names[require_columns([str(target)], names, "to use as the target")[0]]
        elif rows.outputs and not given:
            if len(rows.outputs) > 1:
                raise InvalidInputError(f"The file has the outputs {listed(rows.outputs)}; choose one with --target.")
            self.target = names[require_columns(rows.outputs, names, "as @outputs says")[0]]
        if options.weight is not None:
            self.weight = require_columns([options.weight], names, "to use as weights")[0]
        if given:
            positions = require_columns(given.features, names, "as the model needs")
            self.positions = dict(zip(given.features, positions, strict=True))
            position = find_column(self.target or given.target or "", names)
            self.target = None if position is None else given.target or names[position]
            if self.target is not None and position is not None:
                self.positions[self.target] = position
        else:
            dropped = {
                *require_columns(options.drop, names, "to drop"),
                self.weight,
                *require_columns(rows.outputs, names, "as @outputs says"),
            }
            if rows.inputs:
                dropped |= set(range(len(names))) - set(require_columns(rows.inputs, names, "as @inputs says"))
            self.positions = {name: j for j, name in enumerate(names) if j not in dropped or name == self.target}
        self.forced = set(require_columns(options.categorical, names, "to read as categories"))
        self._numbers = set(require_columns(options.numeric, names, "to read as numbers"))
        if both := sorted(self.forced & self._numbers):
            raise InvalidInputError(
                f"Column {names[both[0]]!r} is given as --categorical and as --numeric; choose one."
            )
        unforced = None
        if given and given.labels is not None:
            self.forced, unforced = {j for name, j in self.positions.items() if name in given.labels}, True
        self.numeric: dict[int, bool | None] = {j: j not in self.forced and unforced for j in self.positions.values()}
        self.numeric.update(dict.fromkeys((self._numbers - self.forced) & self.numeric.keys(), True))
        if given:
            self.numeric |= {self.positions[name]: None for name in given.flags if name in self.positions}
        if self.weight is not None:
            self.numeric[self.weight] = True

    @property
    def features(self) -> list[str]:
        """The names of the columns of ``X``."""
        return [name for name in self.positions if name != self.target]

    def settle(self, columns: Mapping[int, Column], n_features: int | None) -> None:
        """With the first rows in hand, leave out empty columns and identifiers, and find the class column."""
        if self._given:
            return
        header, empty = self._rows.names, {j for j, column in columns.items() if _is_empty(column)}
        unused = {j for j in empty if not header[j]}
        if any(header) and not header[0] and 0 in columns and is_index(columns[0]):
            _log.info("The first column has no name and numbers or names the rows, so it was left out.")
            unused.add(0)
        self.positions = {name: j for name, j in self.positions.items() if j not in unused or name == self.target}
        if not self._keep_identifiers and len(self.positions) - (n_features or 0) > 1:
            self._drop_identifiers(columns)
        filled = {name: columns[j] for name, j in self.positions.items() if j not in empty or names_class(name)}
        unlabelled = len(self.positions) == n_features
        if n_features is not None and len(self.positions) - n_features not in (0, 1):
            raise InvalidInputError(
                f"The file has {len(self.positions)} columns, but the model takes {n_features}, which it knows "
                "only by position. Leave out others with --drop."
            )
        if len(filled) < 2 and not unlabelled:
            raise InvalidInputError(
                f"A table needs a class column and at least one other, but values are only in {[*filled]}. "
                "Drop fewer columns, or give --separator if several have run together."
            )
        if self.target is None and not unlabelled:
            self.target = default_target(filled, self._rows.declared)

    def _drop_identifiers(self, columns: Mapping[int, Column]) -> None:
        """Leave out the columns that number or identify the rows, unless no feature would be left."""
        first, stated = min(self.positions.values()), self.forced | self._numbers
        for name, j in list(self.positions.items()):
            if j in stated or name == self.target or not is_identifier(name, columns[j], j == first):
                continue
            if len(self.positions) > 2:
                del self.positions[name]
            fate = "was left out; --keep-identifiers keeps it" if name not in self.positions else "is the only feature"
            _log.warning("Column %r numbers or identifies the rows, and %s.", name, fate)


def _is_empty(column: Column) -> bool:
    """Whether all cells are missing. Looking at the first one first saves time in a wide table."""
    if isinstance(column, Labels):
        return column.codes[0] < 0 and column.codes.max() < 0
    return column[0] != column[0] and bool(np.isnan(column).all())


def _names_by_position(schema: Schema, width: int) -> list[str]:
    """The names for a file without a header, told by how many columns it has."""
    without_target = [name for name in schema.file_columns if name != schema.target]
    for names in (schema.features, schema.file_columns, without_target, [*schema.features, schema.target or "class"]):
        if len(names) == width:
            return list(names)
    raise InvalidInputError(
        f"The file has no header and {width} columns, but the model needs {len(schema.features)}: "
        f"{listed(schema.features)}. Add a header."
    )
