"""Dates in a pattern of Java's ``SimpleDateFormat``, read as Weka reads them: strictly, and in English."""

import re
from datetime import UTC, datetime, timedelta

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
# Hours ahead of UTC. Names that Java gives to several zones, such as IST and BST, are refused.
_ZONES = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_ZONES |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_NAMED_ZONE = r"(?:GMT)?[+-]\d\d?:?\d\d|[a-z]+"
_TEXTS = {"E": "[a-z]+", "a": "[ap]m", "z": _NAMED_ZONE, "Z": _NAMED_ZONE}
_ISO_ZONES = {"X": r"Z|[+-]\d\d", "XX": r"Z|[+-]\d{4}", "XXX": r"Z|[+-]\d\d:\d\d"}
_NUMBERS = "yMdDHkKhmsS"
_RANGES = {"H": (0, 23), "k": (1, 24), "K": (0, 11), "h": (1, 12), "S": (0, 999), "D": (1, 366)}
_FIRST_GREGORIAN_YEAR = 1583  # Java counts earlier days in the Julian calendar.
_YEARS_BACK = 80  # A year of two digits lies in the century that began so many years ago.


class DatePattern:
    """A pattern such as ``dd/MM/yy HH:mm``. One with a field that is not supported raises ``ValueError``."""

    def __init__(self, pattern: str) -> None:
        self._counts: dict[str, int] = {}
        parts = []
        for piece in re.finditer(r"''|'((?:[^']|'')*+)'|([A-Za-z])\2*|.", pattern):
            letter, count = (piece[2] or "").replace("L", "M"), len(piece[0])
            if not letter:
                parts.append(re.escape((piece[1] or piece[0]).replace("''", "'")))
                continue
            if letter in self._counts or (
                letter not in _NUMBERS and letter not in _TEXTS and piece[0] not in _ISO_ZONES
            ):
                raise ValueError(
                    f"the date field {piece[0]!r} is {'repeated' if letter in self._counts else 'not supported'}"
                )
            self._counts[letter] = count
            # A number takes all the digits there are, unless another field follows at once.
            abuts = re.match(f"(?!MMM|LLL)[L{_NUMBERS}]", pattern[piece.end() :])
            digits = rf"\d{{{count}}}" if abuts else r"\d++"
            text = "[a-z]+" if letter == "M" and count > 2 else _ISO_ZONES.get(piece[0]) or _TEXTS.get(letter, digits)
            parts.append(f"[ \t]*+(?P<{letter}>(?i:{text}))")
        self._expression = re.compile("".join(parts))

    def time(self, text: str) -> datetime:
        """The time that ``text`` spells, in UTC unless it has a zone. ``ValueError`` if it does not fit the pattern."""
        if (found := self._expression.fullmatch(text)) is None:
            raise ValueError("it does not fit the pattern")
        words = {letter: value.lower() for letter, value in found.groupdict().items()}
        n = {letter: int(value) for letter, value in words.items() if value.isdecimal()}
        if any(not low <= n.get(letter, low) <= high for letter, (low, high) in _RANGES.items()):
            raise ValueError("a field is out of range")
        month = _position(words["M"], _MONTHS) + 1 if "M" in words and "M" not in n else n.get("M", 1)
        hour = n.get("H", n.get("k", n.get("K", n.get("h", 0)) % 12 + 12 * (words.get("a") == "pm"))) % 24
        rest = (month, n.get("d", 1), hour, n.get("m", 0), n.get("s", 0), 1000 * n.get("S", 0))
        year = n.get("y", 1970)
        if len(words.get("y", "")) == 2 and self._counts["y"] <= 2:
            this_year, *now = datetime.now(UTC).timetuple()[:6]
            start = this_year - _YEARS_BACK + (list(rest[:5]) < now)
            year = start + (year - start) % 100
        if year < _FIRST_GREGORIAN_YEAR:
            raise ValueError(f"the year {year} is before the Gregorian calendar")
        time = datetime(year, *rest, UTC) + timedelta(n["D"] - 1 if "D" in n and "d" not in n else 0)
        if (
            time.year != year
            or ("E" in words and _position(words["E"], _WEEKDAYS) != time.weekday())
            or ("a" in words and (words["a"] == "pm") != (hour >= 12))
        ):
            raise ValueError("its fields contradict each other")
        return time - _offset(next((words[letter].upper() for letter in "zZX" if letter in words), "Z"))


def _position(word: str, names: list[str]) -> int:
    """Where ``word`` is in ``names``, given in full or by three letters."""
    for position, name in enumerate(names):
        if word in (name, name[:3]):
            return position
    raise ValueError(f"{word!r} is no English month or weekday")


def _offset(zone: str) -> timedelta:
    """How far ``zone`` is ahead of UTC."""
    if found := re.search(r"([+-])(\d\d?):?(\d\d)?$", zone):
        return timedelta(hours=int(found[2]), minutes=int(found[3] or 0)) * (-1 if found[1] == "-" else 1)
    if zone != "Z" and zone not in _ZONES:
        raise ValueError(f"the zone {zone!r} is unknown or ambiguous; write its offset, such as +0100")
    return timedelta(hours=_ZONES.get(zone, 0))
