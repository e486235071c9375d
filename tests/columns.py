"""Small tables with the columns that people have, and changes to a table that must leave its optimum as it is."""

import os
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def seeds(default):
    """The seeds of a campaign. OPTCLASS_CAMPAIGN sets how many, and OPTCLASS_CAMPAIGN_SEED the first."""
    first = int(os.environ.get("OPTCLASS_CAMPAIGN_SEED", 0))
    return range(first, first + int(os.environ.get("OPTCLASS_CAMPAIGN", default)))


def _stamps(rng, n):
    """Times since 1970 within a minute to a year, in a random unit, and that unit's number in a second."""
    unit, span = UNITS[rng.choice(list(UNITS))], rng.choice([60, 3600, 86_400, 31_536_000])
    return 1_700_000_000 * unit + rng.integers(0, span * unit, n), unit


def _start_and_end(rng, z):
    start, unit = _stamps(rng, len(z))
    step = rng.choice([1, unit]) if unit < 10**9 else rng.choice([10**4, unit])
    return [start, start + step * np.rint(25 + 8 * z).clip(1).astype(int)]


def _stamps_with_zeros(rng, z):
    return [_stamps(rng, len(z))[0] * (z > -1)]


def _rounded_total(rng, z):
    net, tax = 100 + 20 * z, rng.uniform(5, 25, len(z))
    return [net.round(2), tax.round(2), (net + tax).round(rng.choice([0, 2]))]


def _exact_total(rng, z):
    net, tax = (100 + 20 * z).round(2), rng.uniform(5, 25, len(z)).round(2)
    return [net, tax, (net + tax).round(2)]


def _two_units(rng, z):
    if rng.random() < 0.3:
        stamps = 1_700_000_000_000 + np.rint(1e6 * z)
        return [stamps, stamps / 1000]
    celsius = (20 + 5 * z).round(1)
    return [celsius, [celsius * 1.8 + 32, celsius + 273.15, (celsius * 1.8 + 32).round(1)][rng.integers(3)]]


# Each kind makes one to three columns from a standard normal z that helps to tell the classes apart.
KINDS = {
    "measurement": lambda rng, z: [z.round(rng.integers(1, 4))],
    "small integers": lambda rng, z: [np.rint(2 * z + 5)],
    "id": lambda rng, z: [rng.choice([10**6, 9_780_000_000_000, 4 * 10**15]) + rng.permutation(len(z))],
    "stamps": lambda rng, z: [_stamps(rng, len(z))[0]],
    "stamps with zeros": _stamps_with_zeros,
    "start and end": _start_and_end,
    "rounded total": _rounded_total,
    "exact total": _exact_total,
    "two units": _two_units,
    "float32 copy": lambda rng, z: [z, z.astype(np.float32)],
    "code": lambda rng, z: [np.where(rng.random(len(z)) < 0.15, rng.choice([-999, 999_999, 1e9]), np.rint(50 + 9 * z))],
    "skewed money": lambda rng, z: [np.exp(8 + 2.5 * z).round(2)],
    "rare flag": lambda rng, z: [z == z.max()],
}


@dataclass
class Table:
    """``kinds`` says what made the columns; the rows of weight 2 are those whose ``counts`` are."""

    X: np.ndarray
    y: np.ndarray
    counts: np.ndarray
    kinds: list


def everyday_table(rng, rows, most_columns, classes=2):
    """A table of random kinds of columns, in which every class occurs and some column varies."""
    y, columns, kinds = rng.permutation(np.arange(rows) % classes), [], []
    wanted = rng.integers(1, most_columns + 1)
    while len(columns) < wanted:
        kind = rng.choice(list(KINDS)).item()
        made = KINDS[kind](rng, rng.normal(size=rows) + rng.uniform(0, 1.2) * (y - y.mean()))
        if len(columns) + len(made) <= most_columns and np.ptp(made[0].astype(float)) > 0:
            columns, kinds = columns + made, [*kinds, kind]
    X = np.column_stack([np.asarray(column, dtype=np.float64) for column in columns])
    return Table(X, y, rng.integers(1, 3, rows) if rng.random() < 0.4 else np.ones(rows, int), kinds)


def shifted(rng, table):
    """Each column counted from its first value, or each column of whole numbers moved far away. Both are exact."""
    X, far = table.X.copy(), rng.random() < 0.5
    for column in X.T:
        step = -(10.0 ** rng.integers(3, 14)) * (column == np.rint(column)).all() if far else np.floor(column[0])
        if all(Fraction(x) - Fraction(step) == Fraction(x - step) for x in column):
            column -= step
    return Table(X, table.y, table.counts, table.kinds)


def rescaled(rng, table):
    """Each column in a unit that differs by a power of two, which is exact."""
    return Table(table.X * 2.0 ** rng.integers(-20, 21, table.X.shape[1]), table.y, table.counts, table.kinds)


def columns_reordered(rng, table):
    return Table(table.X[:, rng.permutation(table.X.shape[1])], table.y, table.counts, table.kinds)


def rows_reordered(rng, table):
    order = rng.permutation(len(table.y))
    return Table(table.X[order], table.y[order], table.counts[order], table.kinds)


def repeated(rng, table):
    """A row of weight 2 as two rows."""
    rows = np.repeat(np.arange(len(table.y)), table.counts)
    return Table(table.X[rows], table.y[rows], np.ones(len(rows), int), table.kinds)


CHANGES = [shifted, rescaled, columns_reordered, rows_reordered, repeated]
