"""Data sets by name: from a folder, from scikit-learn's own files, or from OpenML."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from optclass.core.errors import InvalidInputError, check_choice
from optclass.core.files import as_path
from optclass.io.generators import Data
from optclass.io.tables.reader import read_table

BUNDLED = ("iris", "wine", "breast_cancer", "digits")

_ENDINGS = [f".{kind}{packed}" for kind in ("arff", "csv", "tsv", "xlsx") for packed in ("", ".gz")]
# OpenML's id, the rows and the features. A name alone will not do there: version 1 of adult or colic is another table.
OPENML = {
    "adult": (1590, 48842, 14),
    "balance-scale": (11, 625, 4),
    "breast-w": (15, 699, 9),
    "colic": (27, 368, 22),
    "credit-a": (29, 690, 15),
    "credit-g": (31, 1000, 20),
    "diabetes": (37, 768, 8),
    "ecoli": (39, 336, 7),
    "glass": (41, 214, 9),
    "hayes-roth": (329, 160, 4),
    "heart-c": (49, 303, 13),
    "heart-statlog": (53, 270, 13),
    "hepatitis": (55, 155, 19),
    "ionosphere": (59, 351, 34),
    "iris": (61, 150, 4),
    "kdd_JapaneseVowels": (375, 9961, 14),
    "letter": (6, 20000, 16),
    "liver-disorders": (8, 345, 6),
    "mfeat-factors": (12, 2000, 216),
    "mfeat-fourier": (14, 2000, 76),
    "mfeat-karhunen": (16, 2000, 64),
    "mfeat-morphological": (18, 2000, 6),
    "mfeat-zernike": (22, 2000, 47),
    "optdigits": (28, 5620, 64),
    "page-blocks": (30, 5473, 10),
    "pendigits": (32, 10992, 16),
    "segment": (36, 2310, 19),
    "sonar": (40, 208, 60),
    "soybean": (42, 683, 35),
    "spambase": (44, 4601, 57),
    "vehicle": (54, 846, 18),
    "vote": (56, 435, 16),
    "waveform-5000": (60, 5000, 40),
    "wine": (187, 178, 13),
}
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
    """A set from OpenML. scikit-learn downloads it once, and keeps it in ``~/scikit_learn_data``.

    The sets of the study and the benchmarks are fetched by id, and their shape is checked. Of any other name, it is
    version 1.
    """
    from sklearn import datasets

    target = target or _OPENML_TARGETS.get(name, "default-target")
    data_id, *shape = OPENML.get(name, (None,))
    which = {"data_id": data_id} if data_id else {"name": name, "version": 1}
    try:
        bunch = datasets.fetch_openml(**which, target_column=target, as_frame=True)
    except (OSError, ValueError, KeyError) as error:
        raise InvalidInputError(
            f"No data folder was given, and {name!r} could not be fetched from OpenML ({error}). "
            f"Give a folder with --data. {_OFFLINE}"
        ) from error
    if shape and list(bunch.data.shape) != shape:
        raise InvalidInputError(
            f"OpenML's set {data_id} has {len(bunch.data):,} rows and {bunch.data.shape[1]} features, but {name!r} has "
            f"{shape[0]:,} and {shape[1]}. Give a folder that holds it with --data."
        )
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
        return X.copy(), y.copy()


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
