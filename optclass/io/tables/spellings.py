"""One spelling for each label, which holds from chunk to chunk."""

import logging
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optclass.core.errors import InvalidInputError
from optclass.io.tables.cells import label_key
from optclass.io.tables.options import ReadOptions
from optclass.io.tables.rows import Column, Labels
from optclass.io.tables.schema import Schema

_TRUTH_WORDS = {"yes", "no", "true", "false"}

_log = logging.getLogger(__name__)


class Spellings:
    """The labels of each column so far, starting with those of a ``given`` schema. A ``declared`` file lists them."""

    def __init__(self, options: ReadOptions, given: Schema | None, declared: bool) -> None:
        self._options, self._given, self._declared = options, given, declared
        self.known = {name: dict.fromkeys(known) for name, known in ((given and given.labels) or {}).items()}
        self._usual = {name: {label_key(label): label for label in known} for name, known in self.known.items()}
        self._class_texts: dict[float, str] = {}
        self._classes_are_text: bool | None = None

    def classes(self, name: str, numbers: NDArray[Any], written: Labels) -> Column:
        """The class column as ``numbers``, or as ``written`` if they would merge labels such as 1.1 and 1.10."""
        values = np.full(len(written.names), np.nan)
        values[written.codes] = numbers
        texts = [None if np.isnan(value) else text.strip() for text, value in zip(written.names, values, strict=True)]
        # A sign, as in +1, tells no classes apart.
        pairs = [(value, text.removeprefix("+")) for text, value in zip(texts, values.tolist(), strict=True) if text]
        clashes = [
            (usual, text) for value, text in pairs if (usual := self._class_texts.setdefault(value, text)) != text
        ]
        if self._options.merge_spellings or (self._classes_are_text is False and not clashes):
            return numbers
        if self._classes_are_text is None:
            whole = all(re.fullmatch(r"-?(?:0|[1-9]\d{0,14})(?:[.,]0*)?", text) for clash in clashes for text in clash)
            codes = any(re.fullmatch(r"0\d+|\d+[eE]\d+|\d{16,}", text) for _, text in pairs)
            self._classes_are_text = codes or bool(clashes and (not whole or self._options.merge_spellings is False))
        if clashes and not self._classes_are_text:
            raise InvalidInputError(
                f"Column {name!r} has both {clashes[0][0]!r} and {clashes[0][1]!r}. Give --merge-spellings if they are "
                f"the same class, or --categorical {name!r} if they differ."
            )
        return written.renamed(texts) if self._classes_are_text else numbers

    def tidied(self, name: str, column: Labels, is_target: bool) -> Labels:
        """``column`` with each label in its usual spelling."""
        known = self.known.setdefault(name, {})
        labels: list[Any] = list(column.names)
        if self._declared and not self._given:
            known.update(dict.fromkeys(labels))
            return column
        if "NA" in labels and "NA" not in known and not (self._options.missing or self._declared):
            # "NA" is a label among other codes (EU, NA, SA), and among classes but for yes and no. Else it is missing.
            others = {label for label in [*labels, *known] if label != "NA"}
            if is_target and not (others and _TRUTH_WORDS.issuperset(map(str.lower, others))):
                _log.info("NA was taken for a class; give --missing NA if it marks rows that have none.")
            elif is_target or not all(re.fullmatch("[A-Z]{2,4}", label) for label in others):
                labels[labels.index("NA")] = None
        if not all(label is None or label in known for label in labels):
            counts = np.bincount(column.codes.astype(np.intp) + 1, minlength=len(labels) + 1)[1:]
            for code in np.argsort(-counts, kind="stable").tolist():
                if labels[code] is not None and labels[code] not in known:
                    labels[code] = self._spelled(name, labels[code])
                    known[labels[code]] = None
        return column.renamed(labels)

    def _spelled(self, name: str, label: str) -> str:
        """The spelling under which a new ``label`` is kept."""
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
