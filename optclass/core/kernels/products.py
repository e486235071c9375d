"""Products of small vectors and matrices, for use inside kernels, where a call of BLAS would cost more."""

from optclass.core.arrays import Array
from optclass.core.kernels.jit import subkernel


@subkernel(forceinline=True)
def dot(a: Array, b: Array) -> float:
    """``a @ b``."""
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@subkernel
def combine(matrix: Array, v: Array, out: Array) -> None:
    """``out = v @ matrix``, four lines at a time."""
    p, n = len(v), len(out)
    for i in range(n):
        out[i] = 0.0
    for j in range(0, p - 3, 4):
        a, b, c, d = v[j], v[j + 1], v[j + 2], v[j + 3]
        ra, rb, rc, rd = matrix[j], matrix[j + 1], matrix[j + 2], matrix[j + 3]
        for i in range(n):
            out[i] += a * ra[i] + b * rb[i] + c * rc[i] + d * rd[i]
    for j in range(p - p % 4, p):
        a, ra = v[j], matrix[j]
        for i in range(n):
            out[i] += a * ra[i]


@subkernel
def multiply(matrix: Array, shares: Array, out: Array) -> None:
    """``out = matrix @ shares``, four lines at a time."""
    p = len(out)
    for j in range(0, p - 3, 4):
        a = b = c = d = 0.0
        ra, rb, rc, rd = matrix[j], matrix[j + 1], matrix[j + 2], matrix[j + 3]
        for i in range(len(shares)):
            a += shares[i] * ra[i]
            b += shares[i] * rb[i]
            c += shares[i] * rc[i]
            d += shares[i] * rd[i]
        out[j], out[j + 1], out[j + 2], out[j + 3] = a, b, c, d
    for j in range(p - p % 4, p):
        a, ra = 0.0, matrix[j]
        for i in range(len(shares)):
            a += shares[i] * ra[i]
        out[j] = a
