"""Tables from files."""

import gzip
import io
import os
import re
from pathlib import Path

import pandas as pd


def read_table(path: str | os.PathLike[str], target: str | None = None) -> tuple[pd.DataFrame, pd.Series]:
    """Read a table, and split off its class column."""
    data = Path(path).read_bytes()
    text = (gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).decode("utf-8-sig", "replace")
    options = dict(keep_default_na=False, index_col=False, na_values=["?", ""], skipinitialspace=True)
    if found := re.search(r"^\s*@data\s*$", text, re.I | re.M):
        types = {}
        for name, kind in re.findall(r"^\s*@attribute\s+('[^']*'|\S+)\s+(.*?)\s*$", text[: found.start()], re.I | re.M):
            values = [v.strip().strip("'") for v in kind.strip("{}").split(",")]
            types[name.strip("'")] = pd.CategoricalDtype(values) if kind.startswith("{") else "float64"
        table = pd.read_csv(
            io.StringIO(text[found.end() :]), names=list(types), dtype=types, quotechar="'", comment="%", **options
        )
    else:
        table = pd.read_csv(io.StringIO(text), sep="\t" if "\t" in text[:200] else ",", **options)
        table = table.astype({name: "category" for name in table.select_dtypes(exclude="number")})
    if target is None:
        first = table.dtypes.iloc[0] == "category" and table.dtypes.iloc[-1] != "category"
        target = table.columns[0 if first else -1]
    y = table.pop(target)
    return table.astype({name: "float64" for name in table.select_dtypes("number")}), y
