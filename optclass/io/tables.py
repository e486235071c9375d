"""Tables from CSV, TSV, ARFF and xlsx files, whole or in chunks."""

import io
import logging
import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from optclass.core.errors import InvalidInputError
from optclass.io.arff import ArffRows, is_arff
from optclass.io.cells import find_column, label_key, listed, relabel, require_columns
from optclass.io.delimited import DelimitedRows
from optclass.io.options import ReadOptions
from optclass.io.rows import Block, Column, Rows
from optclass.io.source import text_blocks, unpacked
from optclass.io.target import default_target, names_class
from optclass.io.workbook import is_workbook, sheet_text

_log = logging.getLogger(__name__)


class Table(NamedTuple):
    """Rows of a file: the features, the classes if it has them, and the weights that ARFF rows may carry."""

    X: pd.DataFrame
    y: pd.Series | None
    weights: NDArray[np.float64] | None = None


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on, so that another file is read in the same way.

    Attributes
    ----------
    features
        The names of the model's columns, in its order.
    target
        The name of the class column, if it is known.
    labels
        The labels of each column that holds categories. The other columns hold numbers. ``None`` if not known.
    file_columns
        All columns of the file, for a file that comes without a header.
    """

    features: tuple[str, ...]
    target: str | None = None
    labels: dict[str, tuple[str, ...]] | None = None
    file_columns: tuple[str, ...] = ()

    @classmethod
    def of(cls, X: pd.DataFrame, y: pd.Series) -> "Schema":
        """The schema of a table in memory."""
        columns = {str(name): column for name, column in [*X.items(), (y.name, y)]}
        texts = {name: column for name, column in columns.items() if column.dtype.kind not in "fiu"}
        labels = {name: tuple(map(str, column.dropna().unique())) for name, column in texts.items()}
        return cls(tuple(map(str, X.columns)), str(y.name), labels, tuple(columns))


def read_table(
    path: str | os.PathLike[str], target: str | None = None, **options: Any
) -> tuple[pd.DataFrame, pd.Series]:
    """Read a CSV, TSV, ARFF or xlsx file, plain or compressed, and split off its class column.

    Parameters
    ----------
    path
        The file.
    target
        The class column. By default it is the one called class, target or label; otherwise the last, or the first
        if only that one can hold classes.
    **options
        What the file leaves open, such as ``decimal=","`` or ``drop=["id"]``: see :class:`ReadOptions`.

    Returns
    -------
    X
        Columns of floats and of categories; missing values are NaN.
    y
        The classes: categories, or integers if the file has whole numbers there.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "fruit.csv")
    ...     _ = path.write_text("weight;colour;kind\\n0,15;red;apple\\n?;yellow;pear\\n")
    ...     X, y = read_table(path)
    >>> X["weight"].tolist(), y.tolist()
    ([0.15, nan], ['apple', 'pear'])
    """
    X, y, weights = TableReader(path, target, ReadOptions(**options)).read()
    if weights is not None:
        warnings.warn(f"The rows of {path} have weights; optclass.io.TableReader returns them too.", stacklevel=2)
    return X, y


class TableReader:
    """A file to be read whole, or in chunks with flat memory.

    Parameters
    ----------
    path
        The file; ``"-"`` is standard input.
    target
        The class column, as in :func:`read_table`.
    options
        What the file leaves open.
    schema
        Read just these columns, found by name and with these types. The class column may then be absent.
    n_features
        For a model that knows only how many columns it takes: a file with just so many has no class column.

    Attributes
    ----------
    schema
        The columns and labels read so far.
    bytes_read
        How far the reading has come in the file as stored.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        target: str | None = None,
        options: ReadOptions | None = None,
        schema: Schema | None = None,
        n_features: int | None = None,
    ) -> None:
        self.path = path
        self.bytes_read = 0
        self._options = options or ReadOptions()
        self._given = schema
        self._typed = schema is not None and schema.labels is not None
        self._n_features = n_features
        self._wanted_target = target

    @property
    def schema(self) -> Schema:
        """The columns and labels read so far."""
        labels = {name: tuple(known) for name, known in self._labels.items()}
        return Schema(tuple(self._features), self._target, labels, tuple(self._names))

    def read(self) -> Table:
        """The whole table."""
        blocks = list(self._blocks())
        if len(blocks) == 1:
            return self._table(*blocks[0])
        weights = None
        if any(part is not None for _, part in blocks):
            sizes = [len(next(iter(columns.values()))) for columns, _ in blocks]
            weights = np.concatenate([np.ones(n) if w is None else w for n, (_, w) in zip(sizes, blocks, strict=True)])
        names = list(blocks[0][0])
        return self._table({name: self._joined([part.pop(name) for part, _ in blocks]) for name in names}, weights)

    def chunks(self) -> Iterator[Table]:
        """The table a few megabytes at a time. A chunk's categories are those that occur in it, or are declared."""
        start = 0
        for columns, weights in self._blocks():
            yield (table := self._table(columns, weights, start))
            start += len(table.X)

    def _blocks(self) -> Iterator[tuple[dict[str, Column], NDArray[np.float64] | None]]:
        try:
            with ExitStack() as stack:
                file: Any = sys.stdin.buffer if str(self.path) == "-" else stack.enter_context(self._open())
                rows = self._rows(unpacked(file))
                self._declared = rows.declared
                block = None
                for number, block in enumerate(rows.blocks(self._choose_columns(rows))):
                    self.bytes_read = file.tell() if file.seekable() else 0
                    if number == 0:
                        self._settle_columns(block, rows.names)
                    yield {name: self._tidied(name, block.columns[j]) for name, j in self._at.items()}, block.weights
                if block is None:
                    raise InvalidInputError(
                        "The file has column names and no rows. If its only line is a row, give --no-header."
                    )
        except InvalidInputError as error:
            raise InvalidInputError(f"{self.path}: {error}") from error.__cause__

    def _open(self) -> io.BufferedReader:
        try:
            return Path(self.path).expanduser().open("rb")
        except OSError as error:
            raise InvalidInputError(f"{error.strerror}; give the path of a CSV, TSV, ARFF or xlsx file.") from error

    def _rows(self, file: Any) -> Rows:
        expected = self._given.features if self._given else ()
        if isinstance(file, io.BufferedReader) and is_workbook(file.peek(8)):
            text, decimal = sheet_text(file.read(), self._options.sheet, self._options.decimal)
            return DelimitedRows(text, iter(()), replace(self._options, separator=",", decimal=decimal), expected)
        texts = text_blocks(file, self._options.encoding)
        first = next(texts)
        if re.search(r"[\x01-\x08\x0e-\x19]", first[:2000]):
            raise InvalidInputError("This is not a text file; give CSV, TSV, ARFF or xlsx.")
        if re.match(r'\s*(\[\s*[\[{]|\{\s*"|<(\?xml|!doctype|html))', first, re.I):
            raise InvalidInputError("This is JSON, XML or HTML; give a table as CSV, TSV, ARFF or xlsx.")
        return ArffRows(first, texts) if is_arff(first) else DelimitedRows(first, texts, self._options, expected)

    def _choose_columns(self, rows: Rows) -> dict[int, bool | None]:
        """Name the columns, and say for each one to be read whether it is known to hold numbers."""
        given, options = self._given, self._options
        self._names = names = [name or f"x{j}" for j, name in enumerate(rows.names)]
        self._labels = {name: dict.fromkeys(known) for name, known in ((given and given.labels) or {}).items()}
        self._spellings = {name: {label_key(label): label for label in known} for name, known in self._labels.items()}
        if given and not any(rows.names):
            self._names = names = _names_by_position(given, len(names))
        elif not any(rows.names):
            _log.info("The file has no header, so its columns are called x0 to x%d.", len(names) - 1)
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InvalidInputError(f"More than one column is called {repeated[0]!r}; rename one, or give --no-header.")
        self._target = None
        if self._wanted_target is not None:
            self._target = names[require_columns([str(self._wanted_target)], names, "to use as the target")[0]]
        if given:
            positions = require_columns(given.features, names, "as the model needs")
            self._at = dict(zip(given.features, positions, strict=True))
            position = find_column(self._target or given.target or "", names)
            self._target = None if position is None else given.target or names[position]
            if self._target is not None and position is not None:
                self._at[self._target] = position
        else:
            dropped = set(require_columns(options.drop, names, "to drop"))
            self._at = {name: j for j, name in enumerate(names) if j not in dropped or name == self._target}
        self._forced = set(require_columns(options.categorical, names, "to read as categories"))
        if given and given.labels is not None:
            self._forced = {j for name, j in self._at.items() if name in given.labels}
            return {j: j not in self._forced for j in self._at.values()}
        return {j: False if j in self._forced else None for j in self._at.values()}

    def _settle_columns(self, block: Block, header: Sequence[str]) -> None:
        """With the first rows in hand, leave out what holds no data and find the class column."""
        if not self._given:
            empty = {j for j, column in block.columns.items() if pd.isna(column[0]) and pd.isna(column).all()}
            unused = {j for j in empty if not header[j]}
            if any(header) and not header[0] and 0 in block.columns and _names_rows(block.columns[0]):
                _log.info("The first column has no name and numbers or names the rows, so it was left out.")
                unused.add(0)
            self._at = {name: j for name, j in self._at.items() if j not in unused or name == self._target}
            filled = {n: block.columns[j] for n, j in self._at.items() if j not in empty or names_class(n)}
            unlabelled = len(self._at) == self._n_features
            if self._n_features is not None and len(self._at) - self._n_features not in (0, 1):
                raise InvalidInputError(
                    f"The file has {len(self._at)} columns, but the model takes {self._n_features}, which it knows "
                    "only by position. Leave out others with --drop."
                )
            if len(filled) < 2 and not unlabelled:
                raise InvalidInputError(
                    f"A table needs a class column and at least one other, but values are only in {[*filled]}. "
                    "Drop fewer columns, or give --separator if several have run together."
                )
            if self._target is None and not unlabelled:
                self._target = default_target(filled, self._declared)
        self._features = [name for name in self._at if name != self._target]

    def _tidied(self, name: str, column: Column) -> Column:
        """``column`` with each label in one spelling, which holds from chunk to chunk."""
        if not isinstance(column, pd.Categorical):
            if self._at[name] not in self._forced:
                return column
            column = pd.Categorical(column)
            column = relabel(column, [f"{value:.15g}" for value in column.categories])
        known = self._labels.setdefault(name, {})
        labels: list[Any] = column.categories.tolist()
        if self._declared and not self._given:
            known.update(dict.fromkeys(labels))
            return column
        # "NA" is a label in the class column and among other codes (EU, NA, SA); elsewhere it is R's missing value.
        in_doubt = "NA" not in known and name != self._target and not self._options.missing and not self._declared
        if "NA" in labels and in_doubt and not all(re.fullmatch("[A-Z]{2,4}", label) for label in [*labels, *known]):
            labels[labels.index("NA")] = None
        spellings = self._spellings.setdefault(name, {})
        fold = self._options.merge_spellings
        for code in np.argsort(-np.bincount(column.codes + 1, minlength=len(labels) + 1)[1:], kind="stable"):
            if (label := labels[code]) is None or label in known:
                continue
            usual = spellings.setdefault(label_key(label), label)
            if usual != label and fold is None and not self._given:
                raise InvalidInputError(
                    f"Column {name!r} has both {usual!r} and {label!r}. Give --merge-spellings if they are the same, "
                    "or --no-merge-spellings if they differ."
                )
            labels[code] = usual if fold or (fold is None and self._typed) else label
            known[labels[code]] = None
        return relabel(column, labels)

    def _joined(self, parts: list[Column]) -> Column:
        labelled = [part for part in parts if isinstance(part, pd.Categorical)]
        if not labelled:
            return np.concatenate(parts)
        # A column of labels passes for numbers while all of its cells are missing.
        blank = labelled[0].dtype
        parts = [
            p if isinstance(p, pd.Categorical) else pd.Categorical.from_codes([-1] * len(p), dtype=blank) for p in parts
        ]
        return pd.api.types.union_categoricals(parts, sort_categories=not self._declared)

    def _table(self, columns: dict[str, Column], weights: NDArray[np.float64] | None, start: int = 0) -> Table:
        index = pd.RangeIndex(start, start + len(columns[self._features[0]]))
        X = pd.DataFrame({name: columns[name] for name in self._features}, index)
        if self._target is None:
            return Table(X, None, weights)
        return Table(X, pd.Series(whole_numbers(columns[self._target]), index, name=self._target), weights)


def whole_numbers(column: Any) -> Any:
    """``column`` as integers if it holds floats that all are whole, and otherwise as it is."""
    if column.dtype == np.float64 and (np.abs(column) < 2**53).all() and (column == np.round(column)).all():
        return column.astype(np.int64)
    return column


def _names_rows(column: Column) -> bool:
    """Whether ``column`` has a different name or whole number in each row, as the index of a data frame has."""
    named = isinstance(column, pd.Categorical) or whole_numbers(column) is not column
    return named and len(pd.unique(column)) == len(column)


def _names_by_position(schema: Schema, width: int) -> list[str]:
    without_target = [name for name in schema.file_columns if name != schema.target]
    for names in (schema.features, schema.file_columns, without_target, [*schema.features, schema.target or "class"]):
        if len(names) == width:
            return list(names)
    raise InvalidInputError(
        f"The file has no header and {width} columns, but the model needs {len(schema.features)}: "
        f"{listed(schema.features)}. Add a header."
    )
