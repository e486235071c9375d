"""The columns that a model was fitted on."""

from dataclasses import dataclass

import pandas as pd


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
    flags
        The columns of numbers that held only 0 and 1. Another file may have words there, so they are read as they look.
    """

    features: tuple[str, ...]
    target: str | None = None
    labels: dict[str, tuple[str, ...]] | None = None
    file_columns: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()

    @classmethod
    def of(cls, X: pd.DataFrame, y: pd.Series) -> "Schema":
        """The schema of a table in memory."""
        columns = {str(name): column for name, column in [*X.items(), (y.name, y)]}
        texts = {name: column for name, column in columns.items() if column.dtype.kind not in "fiu"}
        labels = {name: tuple(map(str, column.dropna().unique())) for name, column in texts.items()}
        return cls(tuple(map(str, X.columns)), str(y.name), labels, tuple(columns))
