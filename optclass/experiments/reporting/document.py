"""A report as a list of paragraphs, tables and figures, and its Markdown, LaTeX and CSV."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import pandas as pd

from optclass.core.errors import InvalidInputError
from optclass.experiments.reporting import latex
from optclass.io.tables.cells import as_csv_text


def number(value: Any, digits: int | None = None) -> str:
    """A cell as text: with ``digits`` decimals, or else three significant digits.

    >>> [number(value) for value in (0.012345, 1234.5, 7, None)]
    ['0.0123', '1,234', '7', '']
    """
    if pd.isna(value):
        return ""
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    if isinstance(value, Integral):
        return f"{value:,}"
    if digits is not None:
        return f"{value:.{digits}f}"
    size = abs(float(value))
    return f"{value:,.0f}" if 99.95 <= size < 1e12 or size in (0, math.inf) else f"{value:#.3g}"


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|$~]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))


def _label(label: Any) -> str:
    return " ".join(map(str, label)) if isinstance(label, tuple) else "" if label is None else str(label)


def to_csv(frame: pd.DataFrame, index: bool = True) -> str:
    """``frame`` as CSV. Text that a spreadsheet would take for a formula starts with an apostrophe."""

    def inert(cell: Any) -> Any:
        return as_csv_text(cell) if isinstance(cell, str) else cell

    safe = frame.astype(object).map(inert).rename(index=inert, columns=inert)
    return safe.to_csv(index=index, lineterminator="\n")


@dataclass(frozen=True)
class ReportTable:
    """A table. ``frame`` holds the numbers, and ``shown`` the text for readers."""

    name: str
    frame: pd.DataFrame
    shown: pd.DataFrame
    caption: str

    def cells(self) -> tuple[list[list[str]], list[bool]]:
        """The header and the rows, and for each column whether it holds numbers."""
        index = self.shown.index
        header = [_label(label) for label in (*index.names, *self.shown.columns)]
        keys = [[_label(part) for part in (key if index.nlevels > 1 else (key,))] for key in index]
        rows = [key + list(row) for key, row in zip(keys, self.shown.to_numpy().tolist(), strict=True)]
        numeric = [pd.api.types.is_numeric_dtype(kind) for kind in self.frame.dtypes]
        return [header, *rows], [False] * index.nlevels + numeric

    def markdown(self) -> str:
        """The caption and a pipe table."""
        rows, numeric = self.cells()
        lines = [[_markdown(cell) for cell in row] for row in rows]
        lines.insert(1, ["--:" if right else "---" for right in numeric])
        return f"{_markdown(self.caption)}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def latex(self) -> str:
        """The table alone, for ``\\input`` in a paper that uses booktabs."""
        return latex.tabular(*self.cells())


@dataclass(frozen=True)
class Figure:
    """A figure, which ``draw(ax)`` fills."""

    name: str
    draw: Callable[[Any], Any]
    caption: str
    size: tuple[float, float]
    polar: bool

    def markdown(self) -> str:
        """The image and its caption."""
        return f"![{self.name}](figures/{self.name}.png)\n\n{_markdown(self.caption)}"


@dataclass
class Report:
    """What a report holds, in order. All text is plain: it is escaped for each format."""

    title: str
    parts: list[str | ReportTable | Figure] = field(default_factory=list)

    def _file_name(self, name: str) -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-").lower()
        if not name:
            raise InvalidInputError("A table or figure needs a name with a letter or a digit in it.")
        taken = {part.name for part in self.parts if not isinstance(part, str)}
        return next(free for n in range(1, len(taken) + 2) if (free := name if n == 1 else f"{name}-{n}") not in taken)

    def text(self, paragraph: str) -> None:
        """Add a paragraph."""
        self.parts.append(paragraph)

    def table(
        self, name: str, frame: pd.DataFrame, caption: str, digits: int | None = None, shown: pd.DataFrame | None = None
    ) -> None:
        """Add a table, with ``digits`` decimals or three significant digits, or with the text ``shown``.

        The CSV file holds ``frame`` unrounded.
        """
        shown = frame.astype(object).map(number, digits=digits) if shown is None else shown
        self.parts.append(ReportTable(self._file_name(name), frame, shown, caption))

    def figure(
        self,
        name: str,
        draw: Callable[[Any], Any],
        caption: str,
        size: tuple[float, float] = (6, 4),
        polar: bool = False,
    ) -> None:
        """Add a figure of ``size`` inches, which ``draw(ax)`` fills."""
        self.parts.append(Figure(self._file_name(name), draw, caption, size, polar))

    def markdown(self) -> str:
        """The whole report."""
        parts = [_markdown(part) if isinstance(part, str) else part.markdown() for part in self.parts]
        return "\n\n".join([f"# {_markdown(self.title)}", *parts]) + "\n"

    def latex(self) -> str:
        """The whole report, as an article that compiles beside its figures and references.bib."""
        parts = []
        for part in self.parts:
            if isinstance(part, ReportTable):
                parts.append(latex.tables(*part.cells(), part.frame.index.nlevels, part.caption))
            elif isinstance(part, Figure):
                parts.append(latex.figure(f"figures/{part.name}.pdf", part.caption))
            else:
                parts.append(latex.escape(part))
        return latex.document(self.title, parts)
