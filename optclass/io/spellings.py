"""One spelling for each label, which holds from chunk to chunk."""

import re
from typing import Any

import numpy as np

from optclass.core.errors import InvalidInputError
from optclass.io.cells import label_key
from optclass.io.options import ReadOptions
from optclass.io.rows import Labels
from optclass.io.schema import Schema


class Spellings:
    """The labels of each column so far, starting with those of a ``given`` schema. A ``declared`` file lists them."""

    def __init__(self, options: ReadOptions, given: Schema | None, declared: bool) -> None:
        self._options, self._given, self._declared = options, given, declared
        self.known = {name: dict.fromkeys(known) for name, known in ((given and given.labels) or {}).items()}
        self._usual = {name: {label_key(label): label for label in known} for name, known in self.known.items()}

    def tidied(self, name: str, column: Labels, is_target: bool) -> Labels:
        """``column`` with each label in its usual spelling."""
        known = self.known.setdefault(name, {})
        labels: list[Any] = list(column.names)
        if self._declared and not self._given:
            known.update(dict.fromkeys(labels))
            return column
        # "NA" is a label in the class column and among other codes (EU, NA, SA); elsewhere it is R's missing value.
        in_doubt = "NA" not in known and not (is_target or self._options.missing or self._declared)
        if "NA" in labels and in_doubt and not all(re.fullmatch("[A-Z]{2,4}", label) for label in [*labels, *known]):
            labels[labels.index("NA")] = None
        if not all(label is None or label in known for label in labels):
            counts = np.bincount(column.codes.astype(np.intp) + 1, minlength=len(labels) + 1)[1:]
            for code in np.argsort(-counts, kind="stable").tolist():
                if labels[code] is not None and labels[code] not in known:
                    labels[code] = self._spelled(name, labels[code])
                    known[labels[code]] = None
        return column.renamed(labels)

    def _spelled(self, name: str, label: str) -> str:
        usual = self._usual.setdefault(name, {}).setdefault(label_key(label), label)
        merge = self._options.merge_spellings
        if merge is None and self._given:
            merge = self._given.labels is not None
        if merge is None and usual != label:
            raise InvalidInputError(
                f"Column {name!r} has both {usual!r} and {label!r}. Give --merge-spellings if they are the same, "
                "or --no-merge-spellings if they differ."
            )
        return usual if merge else label
