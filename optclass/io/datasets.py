"""Data sets by name: from a folder, from scikit-learn's own files, or from OpenML."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from optclass.core.errors import InvalidInputError, check_choice
from optclass.io.generators import Data
from optclass.io.paths import as_path
from optclass.io.tables import read_table

BUNDLED = ("iris", "wine", "breast_cancer", "digits")

_ENDINGS = [f".{kind}{packed}" for kind in ("arff", "csv", "tsv", "xlsx") for packed in ("", ".gz")]
_OPENML_NAMES = {"kdd_JapaneseVowels": "JapaneseVowels", "credit-a": "credit-approval"}
_OPENML_TARGETS = {"liver-disorders": "selector"}
_OFFLINE = f"These sets come with scikit-learn and work offline: {', '.join(BUNDLED)} (`optclass study --bundled`)."


def load_bundled(name: str) -> Data:
    """One of the tables that come with scikit-learn, with its classes by name.

    >>> X, y = load_bundled("iris")
    >>> X.shape, y[0]
    ((150, 4), 'setosa')
    """
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{check_choice('scikit-learn set', name, BUNDLED)}")(as_frame=True)
    labels = pd.Categorical.from_codes(bunch.target, [str(label) for label in bunch.target_names])
    return bunch.data.astype(np.float64), pd.Series(labels, name="class")


def fetch(name: str, target: str | None = None) -> Data:
    """The first version of a set on OpenML. scikit-learn downloads it once, and keeps it in ``~/scikit_learn_data``."""
    from sklearn import datasets

    target = target or _OPENML_TARGETS.get(name, "default-target")
    try:
        bunch = datasets.fetch_openml(_OPENML_NAMES.get(name, name), version=1, target_column=target, as_frame=True)
    except (OSError, ValueError, KeyError) as error:
        raise InvalidInputError(
            f"No data folder was given, and {name!r} could not be fetched from OpenML ({error}). "
            f"Give a folder with --data. {_OFFLINE}"
        ) from error
    numbers = dict.fromkeys(bunch.data.select_dtypes("number"), np.float64)
    return bunch.data.astype(numbers), bunch.target.astype("category")


@dataclass(frozen=True)
class DataFolder:
    """Where data sets are looked for by name.

    Parameters
    ----------
    path
        A folder, searched with its subfolders. The default is the environment variable ``OPTCLASS_SHARED``.
    download
        Without a folder, fetch the sets from OpenML.
    """

    path: str | os.PathLike[str] | None = None
    download: bool = False
    _latest: dict[tuple[str, str | None], Data] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def _root(self) -> Path | None:
        root = self.path or os.environ.get("OPTCLASS_SHARED")
        return as_path(root) if root else None

    def find(self, name: str) -> Path:
        """The one file in the folder that has this name, with or without the ending of a table."""
        if self._root is None:
            raise InvalidInputError(f"{name!r} needs a data folder: give --data, or set OPTCLASS_SHARED. {_OFFLINE}")
        if not self._root.is_dir():
            raise InvalidInputError(f"The data folder {self._root} does not exist.")
        wanted = {name.lower() + ending for ending in ("", *_ENDINGS)}
        walk = os.walk(self._root)
        found = sorted(Path(folder, file) for folder, _, files in walk for file in files if file.lower() in wanted)
        if not found:
            raise InvalidInputError(f"There is no file for {name!r} in {self._root} or below it.")
        if len(found) > 1:
            raise InvalidInputError(f"{name!r} could be {found[0]} or {found[1]}; give a folder that holds only one.")
        return found[0]

    def load(self, name: str, target: str | None = None) -> Data:
        """The table and the classes of the set ``name``. Asking for the same set twice in a row reads it once."""
        if (name, target) not in self._latest:
            remote = self._root is None and self.download
            self._latest.clear()
            self._latest[name, target] = fetch(name, target) if remote else read_table(self.find(name), target=target)
        X, y = self._latest[name, target]
        return X.copy(deep=False), y.copy(deep=False)


def fingerprint(X: pd.DataFrame, y: pd.Series) -> str:
    """The SHA-256 of a table's names, values and categories. It does not depend on the file or on the machine."""
    digest = hashlib.sha256()
    for name, column in [*X.items(), ("", y.astype("category"))]:
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy("<f8", na_value=np.nan)
            categories, values = None, np.where(np.isnan(values), np.nan, values)  # NaN has many bit patterns.
        else:
            coded = column.astype("category").cat
            categories, values = list(map(str, coded.categories)), coded.codes.to_numpy("<i8")
        digest.update(json.dumps([str(name), categories]).encode())
        digest.update(values.tobytes())
    return digest.hexdigest()
