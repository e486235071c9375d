"""Finding a category among the fitted ones, also where the same flag, number, date or duration is spelled otherwise."""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from decimal import Decimal

import pandas as pd

TRUTH_VALUES = {"true": 1, "false": 0}
_FLAG_WORDS = TRUTH_VALUES | {"yes": 1, "no": 0}

# A leading zero makes a code and not a number: 038 is not 38.
NUMBER = re.compile(r"[-+]?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,3})?")
DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ].+)?")
DURATION = re.compile(r"-?[0-9.]+ ?[a-zA-Zµ]+\b.*|-?[0-9]+:[0-9]{2}:[0-9.]+|-?P[0-9T].*")
_CLOCK_DURATION = re.compile(r"(?:-?[0-9]+ days?,? \+?)?[0-9]+:[0-9]{2}:[0-9.]+|-?[0-9]+ days?")


def known_positions(texts: Sequence[str], known: Sequence[str]) -> list[int]:
    """The position in ``known`` of each of ``texts``, or -1 if it is not there.

    A text that is not listed finds the one listed category that means the same, if there is just one. Each text is
    looked up by itself, so the others have no bearing on its position.

    Examples
    --------
    >>> known_positions(["1.0", "FALSE", "yes", "2"], ["False", "True"])
    [1, 0, 1, -1]
    """
    exact = {text: position for position, text in enumerate(known)}
    if not known or all(text in exact for text in texts):
        return [exact.get(text, -1) for text in texts]
    # Beside a third value, such as "maybe" or 2, nothing says that "yes" is 1.
    flags = all(_meaning(text, flags=True) in (0, 1) for text in known)
    alike: dict[Hashable, int] = {}
    for position, text in enumerate(known):
        meaning = _meaning(text, flags)
        alike[meaning] = -1 if meaning in alike else position
    return [exact[text] if text in exact else alike.get(_meaning(text, flags), -1) for text in texts]


def _meaning(text: str, flags: bool) -> Hashable:
    """The number, instant or duration that ``text`` spells, or else the text. With ``flags``, true and yes are 1."""
    if (word := text.lower()) in _FLAG_WORDS:
        return _FLAG_WORDS[word] if flags else word
    if text[:1].isalpha():
        return text
    if NUMBER.fullmatch(text):
        return Decimal(text)
    with suppress(ValueError, OverflowError):
        if DATE.fullmatch(text):
            instant = pd.Timestamp(text)
            return instant.tz_convert(None) if instant.tz else instant
        if _CLOCK_DURATION.fullmatch(text):
            return pd.Timedelta(text)
    return text
