"""Objectives that add up weights often take only the multiples of one number, which lets a bound be rounded up."""

import numpy as np

from optclass.core.arrays import Array

# Values are tried as multiples of one over this, and only while those multiples are exact in a float.
_FINEST, _LARGEST = 1024, 2.0**40


def common_grain(values: Array) -> float:
    """A number of which all the positive ``values`` are whole multiples, or 0 if none is seen."""
    values = values[values > 0]
    if len(values) and values.min() == values.max():
        return float(values[0])
    if len(values) and values.max() < _LARGEST and not ((scaled := values * _FINEST) % 1).any():
        return float(np.gcd.reduce(scaled.astype(np.int64)) / _FINEST)
    return 0.0
