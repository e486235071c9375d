"""Matrix products whose terms cancel, as they do when nearly dependent columns are whitened."""

import numpy as np

from optclass.core.arrays import Array


def accurate_product(A: Array, B: Array) -> Array:
    """``A @ B``, right to the last digits of the result even if its terms are 1e12 times as large.

    Each factor is cut into pieces with so few digits that the leading products are exact (Ozaki, Ogita, Oishi and
    Rump, 2012). It takes about ten times as long as the plain product.
    """
    digits = (51 - len(B).bit_length()) // 2
    (a1, a2, a3), (b1, b2, b3) = _pieces(A, -1, digits), _pieces(B, 0, digits)
    return (a1 @ b1 + (a1 @ b2 + a2 @ b1)) + (a1 @ b3 + a2 @ (b2 + b3) + a3 @ B)


def _pieces(X: Array, axis: int, digits: int) -> tuple[Array, Array, Array]:
    """Three arrays that add up to ``X``. Along ``axis``, each of the first two is whole multiples of one step."""
    step = np.ldexp(1.0, np.frexp(np.abs(X).max(axis=axis, keepdims=True))[1] - digits)
    first = np.rint(X / step) * step
    step = np.ldexp(step, -digits)
    second = np.rint((X - first) / step) * step
    return first, second, X - first - second
