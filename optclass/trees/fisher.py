"""Growing a tree with Fisher's rule in its leaves, and updating those rules."""

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.core.kernels.jit import kernel
from optclass.core.kernels.vectors import prefetch

FIRST_CHILD, N_CHILDREN, FEATURE, IF_MISSING, START, STOP, N_FITTED = range(7)
"""The columns of ``links`` in :func:`grow`."""

_BY_GUESS, _WEAK, _NO_SPLIT = -1, -2, -3
"""In place of a feature: a branch for each guessed class; no split that beats noise; no split at all."""

_BLOCK = 248  # Not a power of two, whose multiples would compete for the same cache sets.
_BINS = 32

_RIDGE = 1e-3
"""This share of each feature's variance in the node is added to its pooled variance, so that a rule always exists."""
_UNCORRELATED_ROWS = 0.5
"""Correlations are shrunk as if, for each feature, so many more rows had shown none."""
_MEAN_SHRINKAGE = 0.7
"""Class means move towards the overall mean by this share of what James and Stein's estimator would move them."""
_ROWS_TO_SPLIT = 5
"""A node is split only if it has so many rows for each of its features and classes."""
_GUESS_WEIGHT = 0.3
"""The gain of a branch for each guessed class counts by this factor, since many branches leave few rows in each."""

_NO_SPREAD = 1e-200
"""A feature with a smaller sum of squares in a node is constant there; the reciprocal could overflow."""
_TINY = 1e-300
"""Keeps a divisor above 0."""
_LEAST_SIZE = 1e-9
"""The size of a rule between several classes that has no features, since a size of 0 stands for a single class."""
_LEAST_RANGE = 1e-9
"""The narrowest range that is divided into bins, in standard deviations, so that a constant feature has a density."""
_SAME_GAIN = 1e-7
"""Gains in entropy that differ by less, in nats, are equal but for rounding. Every cut that parts rows gains this."""
_SOME_GAIN = 1e-6
"""A branch for each guess must gain more than this, which is above what a useless cut is given."""
_SAME_SHARE = 1e-9
"""Values that differ by less than this share are equal but for rounding."""
_POSTPONED = 1e-6
"""The factor that puts a leaf's urgency below that of every leaf which has not been tried."""
_OFF_GRID = 0.9873
"""Where the bins start. The odd value keeps data on a grid off the edges, where rounding would decide their bins."""

# Leaving out the wrapper that Python would call shortens the compilation.
_inner = kernel(no_cpython_wrapper=True)


@_inner
def _look_ahead(features: Array, rows: Indices, i: int) -> None:
    """Start loading a row that a loop at ``rows[i]`` needs soon. A node's rows lie far apart in memory."""
    width = features.shape[1]
    start = rows[min(i + 12, len(rows) - 1)] * width
    for offset in range(0, min(width + 7, 32), 8):
        prefetch(features, start + offset)


@_inner
def _gather(features: Array, rows: Indices, origin: Array, block: Array) -> int:
    """Copy ``rows``, less ``origin``, into the columns of ``block``; a missing value counts as 0.

    With rows along the last axis every sum over them vectorizes. Zeros pad them to the length that is returned.
    """
    padded = (len(rows) + 7) // 8 * 8
    for i in range(len(rows)):
        _look_ahead(features, rows, i)
        row = rows[i]
        for j in range(len(origin)):
            value = features[row, j]
            block[j, i] = (value if value == value else 0.0) - origin[j]
    for j in range(len(origin)):
        for i in range(len(rows), padded):
            block[j, i] = 0.0
    return padded


@_inner
def _spaced(rows: Indices, count: int) -> Indices:
    """At most ``count`` rows, one from each stretch. The golden ratio keeps them off any period in the data."""
    if count >= len(rows):
        return rows
    picked = np.zeros(count, np.intp)
    for i in range(count):
        picked[i] = rows[int((i + (i * 633 & 1023) / 1024) * len(rows) / count)]
    return picked


@_inner
def _accumulate(
    features: Array,
    codes: Indices,
    rows: Indices,
    weight: Array,
    origin: Array,
    mass: Array,
    sums: Array,
    moments: Array,
) -> None:
    """Add ``rows`` to a node's class weights, class sums and second moments, all taken about ``origin``."""
    width = len(origin)
    block, products = np.zeros((width + 2, _BLOCK)), np.zeros((width + 2, width + 2))
    for start in range(0, len(rows), _BLOCK):
        part = rows[start : start + _BLOCK]
        padded = _gather(features, part, origin, block)
        for i in range(len(part)):
            row, k = part[i], codes[part[i]]
            w = weight[k]
            mass[k] += w
            for j in range(width):
                value = features[row, j]
                sums[k, j] += w * ((value if value == value else 0.0) - origin[j])
            if w != 1.0:
                root = np.sqrt(w)
                for j in range(width):
                    block[j, i] *= root
        # Nine sums at once stay in registers; BLAS is three times slower on matrices this small.
        for a in range(0, width, 3):
            for b in range(0, a + 1, 3):
                s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
                for i in range(padded):
                    u0, u1, u2 = block[a, i], block[a + 1, i], block[a + 2, i]
                    v0, v1, v2 = block[b, i], block[b + 1, i], block[b + 2, i]
                    s00, s01, s02 = s00 + u0 * v0, s01 + u0 * v1, s02 + u0 * v2
                    s10, s11, s12 = s10 + u1 * v0, s11 + u1 * v1, s12 + u1 * v2
                    s20, s21, s22 = s20 + u2 * v0, s21 + u2 * v1, s22 + u2 * v2
                tile = s00, s01, s02, s10, s11, s12, s20, s21, s22
                for t in range(9):
                    products[a + t // 3, b + t % 3] += tile[t]
    for a in range(width):
        for b in range(a + 1):
            moments[a, b] += products[a, b]


@_inner
def _solve(origin: Array, mass: Array, sums: Array, moments: Array, coef: Array, intercept: Array) -> float:
    """Set Fisher's rule from a node's statistics, and return its effective number of features."""
    n_classes, width = sums.shape
    factor, center = np.zeros((width, width)), np.zeros(width)
    total, present, varying = 0.0, 0, 0
    for k in range(n_classes):
        total, present = total + mass[k], present + (mass[k] > 0)
        intercept[k] = np.log(mass[k])
        for j in range(width):
            center[j] += sums[k, j]
            coef[k, j] = 0.0
    if present < 2:
        return 0.0
    for j in range(width):
        center[j] /= total
        varying += moments[j, j] > 0
    kept = total / (total + _UNCORRELATED_ROWS * varying)

    # The pooled scatter, with shrunk correlations and a ridge in each feature's own units, as its Cholesky factor with
    # the diagonal inverted. The origin is one of the rows, so a feature is constant exactly if its moment is 0.
    for a in range(width):
        for b in range(a + 1):
            factor[a, b] = moments[a, b]
        for k in range(n_classes):
            if mass[k] > 0:
                mean = sums[k, a] / mass[k]
                for b in range(a + 1):
                    factor[a, b] -= mean * sums[k, b]
        spread = moments[a, a] - total * center[a] * center[a]
        ridge = _RIDGE * spread if spread > _NO_SPREAD else np.inf
        for b in range(a + 1):
            value = factor[a, b] * kept if b < a else factor[a, a] + ridge
            for c in range(b):
                value -= factor[a, c] * factor[b, c]
            factor[a, b] = value * factor[b, b] if b < a else 1 / np.sqrt(max(value, 0.5 * ridge))

    freedom = max(total - present, 1.0)
    for k in range(n_classes):
        if mass[k] > 0:
            distance = 0.0
            for a in range(width):
                value = sums[k, a] / mass[k] - center[a]
                for c in range(a):
                    value -= factor[a, c] * coef[k, c]
                coef[k, a] = value * factor[a, a]
                distance += coef[k, a] * coef[k, a] * freedom
            # A class whose mean is no further from the center than chance would put it is moved to the center.
            trust = max(1 - _MEAN_SHRINKAGE * varying * (1 / mass[k] - 1 / total) / (distance + _TINY), 0.0)
            for a in range(width - 1, -1, -1):
                value = coef[k, a] * factor[a, a]
                for c in range(a):
                    coef[k, c] -= factor[a, c] * value
                coef[k, a] = value * freedom * trust
                intercept[k] -= coef[k, a] * (origin[a] + center[a] + 0.5 * trust * (sums[k, a] / mass[k] - center[a]))
    return max(varying * kept, _LEAST_SIZE)


@_inner
def _classify(
    features: Array, codes: Indices, rows: Indices, coef: Array, intercept: Array, shifts: Array, guesses: Indices
) -> float:
    """Note a rule's ``guesses``. Count its errors if, for a row of class ``c``, score ``k`` gains ``shifts[c, k]``."""
    n_classes, width = coef.shape
    block, zero = np.zeros((width + 3, _BLOCK)), np.zeros(width)
    scores, best = np.zeros((n_classes, _BLOCK)), np.zeros(_BLOCK)
    guess, slopes = np.zeros(_BLOCK, np.intp), np.zeros(width + 3)
    present, n_present = np.zeros(n_classes, np.intp), 0
    for k in range(n_classes):
        present[n_present] = k
        n_present += intercept[k] > -np.inf
    errors = 0.0
    for start in range(0, len(rows), _BLOCK):
        part = rows[start : start + _BLOCK]
        padded = _gather(features, part, zero, block)
        for i in range(len(part)):
            best[i] = -np.inf
        for k in present[:n_present]:
            score, constant = scores[k], intercept[k]
            for j in range(width):
                slopes[j] = coef[k, j]
            for i in range(padded):
                score[i] = constant
            for j in range(0, width, 4):
                c0, c1, c2, c3 = slopes[j], slopes[j + 1], slopes[j + 2], slopes[j + 3]
                for i in range(padded):
                    score[i] += c0 * block[j, i] + c1 * block[j + 1, i] + c2 * block[j + 2, i] + c3 * block[j + 3, i]
            for i in range(padded):
                value, leader, leading = score[i], guess[i], best[i]
                guess[i], best[i] = k if value > leading else leader, value if value > leading else leading
        for i in range(len(part)):
            guesses[part[i]], label = guess[i], codes[part[i]]
            mark, level = scores[label, i] + shifts[label, label], 0
            for p in range(n_present if guess[i] == label else 0):
                other = np.uintp(present[p])
                level += scores[other, i] + shifts[label, other] >= mark
            errors += level != 1
    return errors


@_inner
def _fit_node(
    features: Array, codes: Indices, rows: Indices, weight: Array, coef: Array, intercept: Array, guesses: Indices
) -> tuple[float, float]:
    """Fit a rule to ``rows`` and note its ``guesses``. Return its errors if each row were left out, and its size.

    Leaving a row out moves its class's mean away from it and widens its residual. With the mean leverage in place of
    each row's own, that is one shift of the scores for each class, so the estimate costs no more than the guesses.
    """
    n_classes, width = coef.shape
    origin, mass = np.zeros(width), np.zeros(n_classes)
    sums, moments = np.zeros((n_classes, width)), np.zeros((width, width))
    for j in range(width):
        value = features[rows[0], j]
        origin[j] = value if value == value else 0.0
    _accumulate(features, codes, rows, weight, origin, mass, sums, moments)
    size = _solve(origin, mass, sums, moments, coef, intercept)
    if size == 0:
        return 0.0, 0.0
    shifts, leverage, n_present = np.zeros((n_classes, n_classes)), min(size / len(rows), 0.75), 0
    for c in range(n_classes):
        if mass[c] > 0:
            n_present += 1
            for j in range(width):
                sums[c, j] = origin[j] + sums[c, j] / mass[c]
            for k in range(n_classes):
                if mass[k] > 0:
                    at_mean = intercept[k]
                    for j in range(width):
                        at_mean += coef[k, j] * sums[c, j]
                    shifts[c, k] = -leverage * at_mean
            shifts[c, c] -= size / mass[c]
    return _classify(features, codes, rows, coef, intercept, shifts, guesses), size + n_present


@_inner
def _best_edge(histogram: Indices, totals: Indices, left: Indices, xlogx: Array) -> tuple[float, int]:
    """The largest drop in total entropy from a cut between two bins, and the bin on its left.

    The drop is above 0 whenever some cut parts the rows. ``totals`` and ``left`` are scratch.
    """
    n_rows, n_left, before = 0, 0, 0.0
    for k in range(len(left)):
        left[k] = totals[k] = 0
    for b in range(_BINS):
        for k in range(len(left)):
            totals[k] += histogram[b, k]
    for k in range(len(left)):
        n_rows += totals[k]
        before -= xlogx[totals[k]]
    best, edge = 0.0, -1
    for b in range(_BINS - 1):
        n_before = n_left
        for k in range(len(left)):
            left[k] += histogram[b, k]
            n_left += histogram[b, k]
        if n_before < n_left < n_rows:
            gain = before + xlogx[n_rows] - xlogx[n_left] - xlogx[n_rows - n_left]
            for k in range(len(left)):
                gain += xlogx[left[k]] + xlogx[totals[k] - left[k]]
            if edge < 0 or gain > best + _SAME_GAIN:
                best, edge = max(gain, _SAME_GAIN), b
    return best, edge


@_inner
def _scan(
    features: Array, rows: Indices, labels: Indices, n_labels: int, low: Array, high: Array, xlogx: Array, cuts: Array
) -> Array:
    """Each feature's gain from its best cut between equal bins from ``low`` to ``high``; and set those ``cuts``."""
    width = features.shape[1]
    histograms = np.zeros((width, _BINS + 1, n_labels), np.intp)
    density, bins, gains = np.zeros(width), np.zeros(width, np.intp), np.zeros(width)
    for j in range(width):
        density[j] = (_BINS - 2) / max(high[j] - low[j], _LEAST_RANGE)
    for i in range(len(rows)):
        _look_ahead(features, rows, i)
        row, label = rows[i], np.uintp(labels[i])
        for j in range(width):
            position = (features[row, j] - low[j]) * density[j] + _OFF_GRID
            position = _BINS - 1.0 if position > _BINS - 1.0 else position
            position = position if position < _BINS else float(_BINS)  # A missing value has the extra bin.
            bins[j] = np.int32(position if position > 0.0 else 0.0)
        for j in range(width):
            histograms[j, np.uintp(bins[j]), label] += 1
    totals, left = np.zeros(n_labels, np.intp), np.zeros(n_labels, np.intp)
    for j in range(width):
        gains[j], edge = _best_edge(histograms[j], totals, left, xlogx)
        cuts[j] = low[j] + (edge + 1 - _OFF_GRID) / density[j]
    return gains


@_inner
def _largest(values: Array) -> int:
    """The position of the largest value; of the first, among those that differ only by rounding."""
    best = 0
    for j in range(len(values)):
        best = j if values[j] > values[best] * (1 + _SAME_SHARE) else best
    return best


@_inner
def _guess_gain(codes: Indices, rows: Indices, guesses: Indices, n_classes: int, xlogx: Array) -> float:
    """The drop in entropy for each row from a branch for each guess, times the share of guesses that are right."""
    confusion = np.zeros((n_classes + 1, n_classes + 1), np.intp)
    for row in rows:
        confusion[guesses[row], codes[row]] += 1
        confusion[guesses[row], n_classes] += 1
        confusion[n_classes, codes[row]] += 1
    gain, right = xlogx[len(rows)], 0
    for a in range(n_classes):
        gain -= xlogx[confusion[a, n_classes]] + xlogx[confusion[n_classes, a]]
        right += confusion[a, a]
        for b in range(n_classes if confusion[a, n_classes] else 0):
            gain += xlogx[confusion[a, b]]
    return gain / len(rows) * right / len(rows)


@_inner
def _choose_split(
    features: Array, codes: Indices, rows: Indices, n_classes: int, by_guess: float, insist: bool, xlogx: Array
) -> tuple[int, float]:
    """The feature and place of the best cut, unless it gains less than ``by_guess`` or than noise would."""
    width = features.shape[1]
    place, labels, n_labels = np.zeros(n_classes, np.intp), np.zeros(len(rows), np.intp), np.intp(0)
    positions = np.zeros(len(rows), np.intp)
    for i in range(len(rows)):
        if not place[codes[rows[i]]]:
            n_labels += 1
            place[codes[rows[i]]] = n_labels
        labels[i], positions[i] = place[codes[rows[i]]] - 1, i
    # The range of a few dozen rows leaves outliers in the end bins.
    low, high, cuts = np.zeros(width), np.zeros(width), np.zeros(width)
    for j in range(width):
        low[j], high[j] = np.inf, -np.inf
    for row in _spaced(rows, np.intp(64)):
        for j in range(width):
            value, least, most = features[row, j], low[j], high[j]
            low[j], high[j] = value if value < least else least, value if value > most else most

    # Some of the rows pick the finalists, all rows pick the winner, and finer bins place its cut.
    count = 400 + len(rows) // 8
    gains = _scan(features, _spaced(rows, count), _spaced(labels, count), n_labels, low, high, xlogx, cuts)
    if by_guess > gains[_largest(gains)] * max(len(rows) / count, 1.0) * 1.2 and by_guess > 20:
        return _BY_GUESS, 0.0
    n_finalists = min(width, 3) if count < len(rows) else 1
    finalists, values = np.zeros(n_finalists, np.intp), np.zeros((len(rows), n_finalists))
    least_of, most_of = np.zeros(n_finalists), np.zeros(n_finalists)
    for f in range(n_finalists):
        finalists[f] = j = _largest(gains)
        least_of[f], most_of[f], gains[j] = low[j], high[j], -1.0
    for i in range(len(rows)):
        for f in range(n_finalists):
            values[i, f] = features[rows[i], finalists[f]]
    gains = _scan(values, positions, labels, n_labels, least_of, most_of, xlogx, cuts)
    winner = _largest(gains)
    if not insist and max(by_guess, gains[winner]) < np.log(width * _BINS) + n_labels:
        return _WEAK, 0.0
    if by_guess > max(gains[winner], _SOME_GAIN):
        return _BY_GUESS, 0.0
    if gains[winner] <= 0:
        return _NO_SPLIT, 0.0
    cut, reach = cuts[winner], (most_of[winner] - least_of[winner]) * 2 / _BINS
    column = np.zeros((len(rows), 1))
    for i in range(len(rows)):
        column[i, 0] = values[i, winner]
    for _ in range(1 + (len(rows) > 1_000) + (len(rows) > 10_000)):
        low[0], high[0] = cut - reach, cut + reach
        if _scan(column, positions, labels, n_labels, low, high, xlogx, cuts)[0] > 0:
            cut, reach = cuts[0], reach * 4 / _BINS
    return finalists[winner], cut


@_inner
def _take_sides(features: Array, rows: Indices, feature: int, cut: float, sides: Indices, gap: Array) -> int:
    """Note each row's side of a cut, and the ``gap`` around it. Return the side of missing values, or -1."""
    below, above, balance, n_missing = -np.inf, np.inf, 0, 0
    for row in rows:
        value = features[row, feature]
        below = max(below, value if value <= cut else -np.inf)
        above = min(above, value if value > cut else np.inf)
        sides[row] = value > cut
        balance += (value > cut) - (value <= cut)
        n_missing += value != value
    gap[0], gap[1] = below, above
    if n_missing and balance > 0:  # They join the larger side.
        for row in rows:
            sides[row] = not features[row, feature] <= cut
    return -1 if not n_missing else 1 if balance > 0 else 0


@_inner
def _group(rows: Indices, keys: Indices, n_keys: int) -> Indices:
    """Sort ``rows`` stably by their ``keys``, in place. Return where each key starts, and the last ends."""
    starts, unsorted = np.zeros(n_keys + 2, np.intp), np.zeros(len(rows), np.intp)
    for i in range(len(rows)):
        unsorted[i] = rows[i]
        starts[keys[rows[i]] + 2] += 1
    for k in range(n_keys):
        starts[k + 2] += starts[k + 1]
    for row in unsorted:
        rows[starts[keys[row] + 1]] = row
        starts[keys[row] + 1] += 1
    return starts


@_inner
def _branch(node: int, n_nodes: int, starts: Indices, links: Indices, guessed: Indices) -> int:
    """Give ``node`` a child for each group in ``starts``, if there are several and they fit. Return the nodes made."""
    n_branches = 0
    for k in range(len(starts) - 2):
        n_branches += starts[k + 1] > starts[k]
    if n_branches < 2 or n_nodes + n_branches > len(links):
        return n_nodes
    links[node, FIRST_CHILD], links[node, N_CHILDREN] = n_nodes, n_branches
    for k in range(len(starts) - 2):
        if starts[k + 1] > starts[k]:
            links[n_nodes, START] = links[node, START] + starts[k]
            links[n_nodes, STOP] = links[node, START] + starts[k + 1]
            guessed[n_nodes] = k
            n_nodes += 1
    return n_nodes


@_inner
def _pays(split: float, whole: float) -> bool:
    """Whether the errors of a subtree are enough fewer than those of one leaf."""
    return split + 1 + 0.25 * np.sqrt(whole) < whole


@kernel
def grow(
    features: Array,
    codes: Indices,
    weight: Array,
    rows: Indices,
    xlogx: Array,
    links: Indices,
    guessed: Indices,
    gaps: Array,
    coef: Array,
    intercept: Array,
) -> None:
    """Split the leaf with most errors until none is worth it or the arrays are full; then prune from the bottom up.

    ``rows`` is reordered so that each node has a range of it, which is in ``links`` with the node's children and
    split. ``guessed`` gets the class whose score leads to a node, and ``gaps`` the values on either side of a cut.
    A large node is fitted on some of its rows, and on all of them only if it may become a leaf.
    """
    limit, n_classes, width = coef.shape
    enough = 2_000 + 20 * (width + n_classes)
    guesses, no_shifts = np.zeros(len(rows), np.intp), np.zeros((n_classes, n_classes))
    errors, urgency = np.zeros(limit), np.zeros(limit)
    links[0, STOP] = len(rows)
    n_nodes, n_fitted = np.intp(1), np.intp(0)
    last = np.intp(0)
    while True:
        below = 0.0
        for node in range(n_fitted, n_nodes):
            own = rows[links[node, START] : links[node, STOP]]
            count = enough if len(own) > 2 * enough else len(own)
            while True:
                some = _spaced(own, count)
                wrong, size = _fit_node(features, codes, some, weight, coef[node], intercept[node], guesses)
                if count == len(own) or wrong >= 50:
                    break
                count = len(own)
            errors[node], links[node, N_FITTED] = wrong * len(own) / count, count
            if len(own) >= _ROWS_TO_SPLIT * size and errors[node] > max(2 + min(len(own) / 100, 6.0), size / 5):
                urgency[node] = errors[node]
            below += errors[node]
        # Below a small node whose split did not pay, further splits rarely make up for it.
        if n_fitted and below >= errors[last] and links[last, STOP] - links[last, START] < len(rows) / 50:
            for node in range(n_fitted, n_nodes):
                urgency[node] = 0.0
        n_fitted = n_nodes

        last = node = _largest(urgency[:n_nodes])
        if urgency[node] <= 0 or n_nodes + 2 > limit:
            break
        insist, urgency[node] = urgency[node] < errors[node], 0.0
        own = rows[links[node, START] : links[node, STOP]]
        some = _spaced(own, links[node, N_FITTED])
        by_guess = _GUESS_WEIGHT * len(own) * _guess_gain(codes, some, guesses, n_classes, xlogx)
        feature, cut = _choose_split(features, codes, own, n_classes, by_guess, insist, xlogx)
        if feature == _WEAK and errors[node] > 0.25 * len(own):
            # As in exclusive or, a split that gains nothing may open the way. It waits until all others are made.
            urgency[node] = _POSTPONED * errors[node]
        if feature < _BY_GUESS:
            continue
        if feature != _BY_GUESS:
            links[node, IF_MISSING] = _take_sides(features, own, feature, cut, guesses, gaps[node])
        elif len(some) < len(own):
            _classify(features, codes, own, coef[node], intercept[node], no_shifts, guesses)
        links[node, FEATURE] = feature
        n_nodes = _branch(node, n_nodes, _group(own, guesses, n_classes), links, guessed)

    for node in range(n_nodes - 1, -1, -1):
        own = rows[links[node, START] : links[node, STOP]]
        below = 0.0 if links[node, N_CHILDREN] else np.inf
        for child in range(links[node, FIRST_CHILD], links[node, FIRST_CHILD] + links[node, N_CHILDREN]):
            below += errors[child]
        doubt = 3 * np.sqrt(errors[node] * len(own) / links[node, N_FITTED]) + 0.05 * errors[node]
        if links[node, N_FITTED] < len(own) and below > errors[node] - doubt:
            # The rule that sent rows to the children must stay if they do.
            rule, constants = np.zeros((n_classes, width)), np.zeros(n_classes)
            errors[node] = _fit_node(features, codes, own, weight, rule, constants, guesses)[0]
            if not _pays(below, errors[node]):
                for k in range(n_classes):
                    intercept[node, k] = constants[k]
                    for j in range(width):
                        coef[node, k, j] = rule[k, j]
        if _pays(below, errors[node]):
            errors[node] = below
        else:
            links[node, N_CHILDREN] = 0


@kernel
def update(
    features: Array,
    codes: Indices,
    weight: Array,
    rows: Indices,
    ends: Indices,
    slots: Indices,
    origin: Array,
    mass: Array,
    sums: Array,
    moments: Array,
    coef: Array,
    intercept: Array,
) -> None:
    """Add ``rows`` to the statistics of the leaves where they end, which are at ``slots``, and solve those anew."""
    starts = _group(rows, ends, len(slots))
    for node in range(len(slots)):
        s, own = slots[node], rows[starts[node] : starts[node + 1]]
        if s >= 0 and len(own):
            _accumulate(features, codes, own, weight, origin[s], mass[s], sums[s], moments[s])
            _solve(origin[s], mass[s], sums[s], moments[s], coef[node], intercept[node])
