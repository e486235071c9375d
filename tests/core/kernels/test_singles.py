from fractions import Fraction

import numpy as np
from numpy.testing import assert_allclose

from optclass.core.kernels.jit import kernel
from optclass.core.kernels.singles import WIDTH, absolute, aligned, fused, if_greater, load, splat, store, total


@kernel
def _mixture(a, b, out):
    x, y = load(a, 3), load(b, 0)
    result = if_greater(x, y, absolute(x) * splat(0.5) - y, (x + y) / y)
    store(out, 1, result)
    return total(result), fused(0.1, 10.0, -1.0)


def test_every_operation_agrees_with_numpy():
    a, b = np.random.default_rng(0).normal(size=(2, WIDTH + 3)).astype(np.float32)
    out = aligned(WIDTH + 2)
    out[:] = 7
    summed, left_over = _mixture(a, b, out)
    x, y = a[3:], b[:WIDTH]
    expected = np.where(x > y, np.abs(x) / 2 - y, (x + y) / y)
    assert_allclose([*out, summed], [7, *expected, 7, expected.sum()], rtol=1e-5)
    assert left_over == Fraction(0.1) * 10 - 1 != 0
    assert out.ctypes.data % 64 == 0
