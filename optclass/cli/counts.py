"""True labels against predicted ones."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd


def count_pairs(y: Any, predicted: Any) -> Counter[tuple[Any, Any]]:
    """How often each true label meets each predicted one. A row whose true label is missing is not counted."""
    (rows, true), (columns, guessed) = pd.factorize(y), pd.factorize(predicted)
    pairs, counts = np.unique((rows * len(guessed) + columns)[rows >= 0], return_counts=True)
    labels = zip(np.asarray(true)[pairs // len(guessed)].tolist(), guessed[pairs % len(guessed)].tolist(), strict=True)
    return Counter(dict(zip(labels, counts.tolist(), strict=True)))


def count_correct(pairs: Counter[tuple[Any, Any]]) -> int:
    """The rows in ``pairs`` whose labels agree, also where one is a number and the other its text."""
    return sum(count for (true, guess), count in pairs.items() if true == guess or str(true) == str(guess))
