"""Files: tables, saved models, instances and data sets."""

from optclass.io.atomic import write_atomically
from optclass.io.tables import read_table

__all__ = ["read_table", "write_atomically"]
