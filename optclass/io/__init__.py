"""Files: tables, saved models, instances and data sets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optclass.io.atomic import write_atomically
    from optclass.io.models import load, save
    from optclass.io.options import ReadOptions
    from optclass.io.schema import Schema
    from optclass.io.tables import Table, TableReader, read_table

__all__ = ["ReadOptions", "Schema", "Table", "TableReader", "load", "read_table", "save", "write_atomically"]

# Each name is imported at its first use, so that `optclass --help` loads no pandas.
_HOMES = {
    "write_atomically": "atomic",
    "load": "models",
    "save": "models",
    "ReadOptions": "options",
    "Schema": "schema",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'optclass.io' has no attribute {name!r}")
    return getattr(import_module(f"optclass.io.{_HOMES.get(name, 'tables')}"), name)
