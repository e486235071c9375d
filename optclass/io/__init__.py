"""Files: tables, saved models, instances and data sets."""

from typing import TYPE_CHECKING

from optclass.core.files import write_atomically
from optclass.core.lazy import lazy_names

if TYPE_CHECKING:
    from optclass.io.saving.models import load, save
    from optclass.io.tables.options import ReadOptions
    from optclass.io.tables.reader import Table, TableReader, read_table
    from optclass.io.tables.schema import Schema

__all__ = ["ReadOptions", "Schema", "Table", "TableReader", "load", "read_table", "save", "write_atomically"]

# Each name is imported at its first use, so that `optclass --help` loads no pandas.
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "saving.models": "load save",
        "tables.options": "ReadOptions",
        "tables.schema": "Schema",
        "tables.reader": "Table TableReader read_table",
    },
)
