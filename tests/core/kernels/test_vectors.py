"""The vector instructions against NumPy."""

import numba
import numpy as np

from optclass.core.kernels import vectors as lanes
from optclass.core.kernels.vectors import WIDTH, load, store


@numba.njit
def each_operation(cells, out):
    a, b, c, d = load(cells, 0), load(cells, WIDTH), load(cells, 2 * WIDTH), load(cells, 3 * WIDTH)
    results = (
        (a + b) * c / d - a,
        lanes.maximum(a, b),
        lanes.if_greater(a, b, c, d),
        lanes.floor(a),
        lanes.exponent(a * a),
        lanes.power_of_two(lanes.floor(a)),
        lanes.totals(a, b, c, d),
        lanes.splat(lanes.first(b)),
        lanes.load_first(cells, 1, 3),
    )
    for i, result in enumerate(results + lanes.transposed(a, b, c, d)):
        store(out, i * WIDTH, result)
    lanes.prefetch(cells, 10**6)


@numba.njit
def exponentials(cells):
    for i in range(0, len(cells), WIDTH):
        store(cells, i, lanes.exp(load(cells, i)))
    return cells


def test_each_operation_gives_what_numpy_does():
    a, b, c, d = cells = np.random.default_rng(0).integers(-400, 400, (4, WIDTH)) / 8
    each_operation(cells, out := np.full((13, WIDTH), 7.0))
    arithmetic = [(a + b) * c / d - a, np.maximum(a, b), np.where(a > b, c, d), np.floor(a)]
    powers = [np.floor(np.log2(a * a)), 2 ** np.floor(a)]
    moves = [cells.sum(axis=1), [b[0]] * WIDTH, [*a[1:], 0], *cells.T]
    np.testing.assert_array_equal(out, arithmetic + powers + moves)


def test_the_exponential_is_accurate_and_exact_at_its_ends():
    x = -np.geomspace(1e-18, 700, 400)
    np.testing.assert_allclose(exponentials(x.copy()), np.exp(x), rtol=2e-13)  # x / ln 2 is rounded.
    assert exponentials(np.array([0.0, -800.0, -1e300, -np.inf])).tolist() == [1, 0, 0, 0]


@numba.njit
def heads_and_powers(cells, heads, powers):
    for count in range(len(heads)):
        store(heads, count * WIDTH, lanes.load_first(cells, len(cells) - min(count, WIDTH), count))
    for i in range(0, len(cells), WIDTH):
        store(powers, i, lanes.two_to_fraction(load(cells, i)))


def test_partial_loads_end_with_the_array_and_fractional_powers_are_accurate():
    cells = np.linspace(0, 1, 400)
    heads_and_powers(cells, heads := np.empty((7, WIDTH)), powers := np.empty(400))
    assert heads.tolist() == [[*cells[400 - n :], *[0] * (WIDTH - n)] for n in (0, 1, 2, 3, 4, 4, 4)]
    np.testing.assert_allclose(powers, np.exp2(cells), rtol=1e-15)
