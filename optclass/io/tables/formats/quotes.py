"""Other programs' ways of quoting cells, rewritten as ordinary CSV."""

import re

_DOUBLE_QUOTED = r'"(?:[^"]++|"")*+"'
_NO_LABEL = re.compile(r"\b(?:NA|NaN|Inf|TRUE|FALSE)\b|(?<=\d)[eE](?=[-+]?\d)")


def without_single_quotes(text: str, separator: str, width: int = 0) -> str:
    """``text`` with double quotes for the single ones that enclose a whole cell, as Weka writes them.

    Apostrophes stay: those within a cell, those that nothing closes, and those of two cells such as ``'tis,dogs'``,
    which is told by the lengths of the rows and the table's ``width``.
    """
    edge = re.escape(separator)
    if "'" not in text or not re.search(rf"'(?:(?<![^\n{edge}]')|(?<={edge} '))", text):
        return text

    def requoted(cell: re.Match[str]) -> str:
        if cell[1] is None:
            return cell[0]
        plain = re.sub(r"\\[nrt]|\\([\\'\"%])|'(')", lambda escape: escape[1] or escape[2] or " ", cell[1])
        return '"' + plain.replace('"', '""') + '"'

    def widths(rows: str) -> int:
        """How many different lengths these ``rows`` and the table have."""
        lines = re.sub(_DOUBLE_QUOTED, "x", rows).split("\n")
        return len({line.count(separator) for line in lines if line} | {width - 1})

    inside = rf"(?:[^'\\\n]++|\\.|''|'(?! *[\n{edge}]))*+"
    cells = rf"(?<![^\n{edge}])(?: *+{_DOUBLE_QUOTED}|{'' if separator == ' ' else ' *+'}'({inside})'(?= *[\n{edge}]))"
    changed = re.sub(cells, requoted, text)
    return changed if separator == " " or widths(changed) <= widths(text) else text


def quotes_labels(text: str, separator: str) -> bool:
    """Whether the rows in ``text`` have every label in quotes, needed or not, as R writes them."""
    text = as_r_means(text, separator)
    needless = any(
        not re.search(f'[{re.escape(separator)}"\n]', cell[1:-1]) for cell in re.findall(_DOUBLE_QUOTED, text)
    )
    return needless and not re.search(r"[^\W\d]", _NO_LABEL.sub("", re.sub(_DOUBLE_QUOTED, "", text)))


def as_r_means(text: str, separator: str) -> str:
    r"""``text`` with ``?`` for each ``NA`` outside quotes, and ``""`` for the ``\"`` of ``write.table``."""
    edge = re.escape(separator)
    if "\\" in text:
        text = re.sub(rf'\\"(?![\n{edge}])', '""', text)
    if "N" not in text or "NA" not in text:
        return text
    pieces = text.split('"')
    pieces[::2] = re.sub(rf"NA(?<![^\n{edge}]NA)(?=[\n{edge}])", "?", '"'.join(pieces[::2])).split('"')
    return '"'.join(pieces)
