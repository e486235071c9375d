"""A user's ``random_state`` as a seed."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_random_state

from optclass.core.errors import as_invalid_input


def draw_seed(random_state: Any) -> int:
    """``random_state`` as a whole number, so that the draws can be repeated whatever it was."""
    if isinstance(random_state, (int, np.integer)) and random_state >= 0:
        return int(random_state) % 2**32
    with as_invalid_input():
        return int(check_random_state(random_state).randint(2**31 - 1))
