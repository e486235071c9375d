"""The optimum in rational arithmetic, for small tables whose columns defeat floats. It shares no code with optclass."""

import itertools
import math
from fractions import Fraction


def as_written(X):
    """Each column as whole numbers: its decimals if it has few digits, and else its binary value; and its unit."""
    columns, units = [], []
    for column in X.T.tolist():
        short = all(float(f"{x:.15g}") == x and x < 2**53 for x in column)
        values = [Fraction(f"{x:.15g}") if short else Fraction(x) for x in column]
        units.append(math.lcm(*(value.denominator for value in values)))
        columns.append([int((value - values[0]) * units[-1]) for value in values])
    return list(zip(*columns, strict=True)), units


def determinant(matrix):
    if len(matrix) < 2:
        return matrix[0][0] if matrix else 1
    return sum(x * minor for x, minor in zip(matrix[0], cofactors(matrix[1:], len(matrix)), strict=True))


def cofactors(lines, size):
    """The vector at right angles to ``size - 1`` lines."""
    return [(-1) ** j * determinant([line[:j] + line[j + 1 :] for line in lines]) for j in range(size)]


def least_sum(X, y, counts, gauge):
    """The least ``sum``, from every plane through as many rows as there are columns; None if the rows lie in one."""
    (rows, units), p = as_written(X), X.shape[1]
    signs, counts = (2 * y - 1).tolist(), counts.tolist()

    def variance(values):
        total = sum(counts)
        mean = Fraction(sum(c * v for c, v in zip(counts, values, strict=True)), total)
        return sum(c * v * v for c, v in zip(counts, values, strict=True)) / Fraction(total) - mean**2

    squares = [variance(column) for column in zip(*rows, strict=True)] if gauge == "standardized" else None
    best = math.inf
    for first, *rest in itertools.combinations(set(rows), p):
        normal = cofactors([tuple(a - b for a, b in zip(row, first, strict=True)) for row in rest], p)
        if not any(normal):
            continue
        scores = [sum(u * (a - b) for u, a, b in zip(normal, row, first, strict=True)) for row in rows]
        if not any(scores):
            return None
        own = [abs(u) * unit for u, unit in zip(normal, units, strict=True)]
        if gauge == "standardized":
            dual = math.sqrt(sum(u * u * square for u, square in zip(normal, squares, strict=True)))
        else:
            dual = (
                math.sqrt(variance(scores))
                if gauge == "mahalanobis"
                else max(own)
                if gauge == "l1"
                else math.hypot(*own)
            )
        for side in (1, -1):
            best = min(
                best, sum(c * max(side * s * v, 0) for c, s, v in zip(counts, signs, scores, strict=True)) / dual
            )
    return best if best < math.inf else None
