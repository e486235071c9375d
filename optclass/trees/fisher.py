"""Growing a tree with Fisher's rule in its leaves, and updating those rules. The kernels share a file and a cache."""

import numpy as np

from optclass.core.jit import kernel
from optclass.core.validation import Array, Indices

P = np.array([5.0, 0.3, 0.5, 1e-3, 1.0, 0.25, 1000, 0.0, 2000, 20, 0, 6, 1e9, 0.5, 1, 0, 0, 1e-3])
FIRST_CHILD, N_CHILDREN, FEATURE, IF_MISSING, START, STOP = range(6)
"""The columns of ``links`` in :func:`grow`."""

_BY_GUESS, _NO_SPLIT = -1, -2
_BLOCK = 248  # Not a power of two, whose multiples would compete for the same cache sets.
_BINS = 32

# Leaving out the wrapper that Python would call shortens the compilation.
_inner = kernel(no_cpython_wrapper=True)


@_inner
def _gather(features: Array, rows: Indices, origin: Array, block: Array) -> int:
    """Copy ``rows``, less ``origin``, into the columns of ``block``; a missing value counts as 0.

    With rows along the last axis every sum over them vectorizes. Zeros pad them to the length that is returned.
    """
    padded = (len(rows) + 7) // 8 * 8
    for i in range(len(rows)):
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
    """At most ``count`` rows, one from each stretch. The golden ratio keeps them from following a period in the data."""
    if count >= len(rows):
        return rows
    picked = np.empty(count, np.intp)
    for i in range(count):
        picked[i] = rows[int((i + (i * 633 & 1023) / 1024) * len(rows) / count)]
    return picked


@_inner
def _accumulate(
    features: Array, codes: Indices, rows: Indices, weight: Array, origin: Array, mass: Array, sums: Array, moments: Array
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
def _solve(origin: Array, mass: Array, sums: Array, moments: Array, coef: Array, intercept: Array, P: Array) -> float:
    """Set Fisher's rule from a node's statistics, and return its effective number of features."""
    n_classes, width = sums.shape
    factor, center = np.empty((width, width)), np.zeros(width)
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
    kept = total / (total + P[2] * varying)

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
        ridge = P[3] * spread if spread > 1e-200 else np.inf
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
            trust = max(1 - P[15] * varying * (1 / mass[k] - 1 / total) / (distance + 1e-300), 0.0)
            for a in range(width - 1, -1, -1):
                value = coef[k, a] * factor[a, a]
                for c in range(a):
                    coef[k, c] -= factor[a, c] * value
                coef[k, a] = value * freedom * trust
                intercept[k] -= coef[k, a] * (origin[a] + center[a] + 0.5 * trust * (sums[k, a] / mass[k] - center[a]))
    return max(varying * kept, 1e-9)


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
                k = np.uintp(present[p])
                level += scores[k, i] + shifts[label, k] >= mark
            errors += level != 1
    return errors


@_inner
def _fit_node(
    features: Array, codes: Indices, rows: Indices, weight: Array, coef: Array, intercept: Array, guesses: Indices, P: Array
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
    size = _solve(origin, mass, sums, moments, coef, intercept, P)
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
def _best_edge(histogram: Indices, totals: Indices, left: Indices, xlogx: Array, al) -> tuple[float, int]:
    """The largest drop in total entropy from a cut between two bins, and the bin on its left. The others are scratch."""
    n_rows, n_left, before = 0, 0, 0.0
    for k in range(len(left)):
        left[k] = totals[k] = 0
    for b in range(_BINS):
        for k in range(len(left)):
            totals[k] += histogram[b, k]
    for k in range(len(left)):
        n_rows += totals[k]
        before -= xlogx[totals[k]]
    best, edge = 0.0, 0
    for b in range(_BINS - 1):
        n_before = n_left
        for k in range(len(left)):
            left[k] += histogram[b, k]
            n_left += histogram[b, k]
        if n_before < n_left < n_rows:
            gain = before + xlogx[n_rows] - xlogx[n_left] - xlogx[n_rows - n_left]
            for k in range(len(left)):
                gain += xlogx[left[k]] + xlogx[totals[k] - left[k]]
            gain *= 1 - al * abs(2 * n_left - n_rows) / n_rows
            if gain > best + 1e-7:
                best, edge = gain, b
    return best, edge


@_inner
def _best_cut(
    features: Array, rows: Indices, labels: Indices, n_labels: int, low: Array, high: Array, xlogx: Array, al
) -> tuple[float, int, float]:
    """The gain, feature and place of the best cut between equal bins from ``low`` to ``high``."""
    width = len(low)
    histograms = np.zeros((width, _BINS + 1, n_labels), np.intp)
    density, bins = np.zeros(width), np.empty(width, np.intp)
    for j in range(width):
        density[j] = (_BINS - 2) / max(high[j] - low[j], 1e-9)
    for i in range(len(rows)):
        row, label = rows[i], labels[i]
        for j in range(width):
            # The odd offset keeps the values of a grid off the edges, where rounding would decide their bins.
            position = (features[row, j] - low[j]) * density[j] + 0.9873
            position = 0.0 if position < 0 else _BINS - 1.0 if position > _BINS - 1 else position
            bins[j] = np.int32(position if position == position else _BINS)
        for j in range(width):
            histograms[j, np.uintp(bins[j]), np.uintp(label)] += 1
    best, feature, cut = 0.0, 0, 0.0
    totals, left = np.empty(n_labels, np.intp), np.empty(n_labels, np.intp)
    for j in range(width):
        gain, edge = _best_edge(histograms[j], totals, left, xlogx, al)
        if gain > best + 1e-7:
            best, feature, cut = gain, j, low[j] + (edge + 1 - 0.9873) / density[j]
    return best, feature, cut


@_inner
def _choose_split(
    features: Array, codes: Indices, rows: Indices, guesses: Indices, n_classes: int, xlogx: Array, P: Array, forced, rich
) -> tuple[int, float]:
    """The feature and place of the best cut, unless a branch for each of the rule's guesses gains far more."""
    width = features.shape[1]
    place, n_labels = np.zeros(n_classes, np.intp), np.intp(0)
    for row in rows:
        if not place[codes[row]]:
            n_labels += 1
            place[codes[row]] = n_labels
    picked = _spaced(rows, int(P[6]))
    labels, confusion = np.empty(len(rows), np.intp), np.zeros((n_labels + 1, n_labels + 1), np.intp)
    for i in range(len(picked)):
        label, guess = place[codes[picked[i]]], place[guesses[picked[i]]]
        labels[i] = label - 1
        confusion[guess, label] += 1
        confusion[guess, 0] += 1
        confusion[0, label] += 1
    by_guess = xlogx[len(picked)]
    for a in range(1, n_labels + 1):
        by_guess -= xlogx[confusion[a, 0]] + xlogx[confusion[0, a]]
        for b in range(1, n_labels + 1):
            by_guess += xlogx[confusion[a, b]]

    largest = 0
    for a in range(1, n_labels + 1):
        largest = max(largest, confusion[a, 0])
    by_guess *= 1 - P[10] * max(2 * largest / len(picked) - 1, 0.0)
    # The range of a few dozen rows leaves outliers in the end bins.
    low, high = np.zeros(width), np.zeros(width)
    for j in range(width):
        low[j], high[j] = np.inf, -np.inf
    for row in _spaced(picked, np.intp(64)):
        for j in range(width):
            value = features[row, j]
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
    by_cut, feature, cut = _best_cut(features, picked, labels, n_labels, low, high, xlogx, P[7])
    right = 0
    for a in range(1, n_labels + 1):
        right += confusion[a, a]
    if rich > P[12]:
        by_guess *= P[13]
    by_guess *= (right / len(picked)) ** P[14]
    if not forced and max(P[1] * by_guess, by_cut) < P[16] * (np.log(width * _BINS) + n_labels):
        return -3, 0.0
    if P[1] * by_guess > max(by_cut, 1e-6):
        return _BY_GUESS, 0.0
    if by_cut <= 0:
        return _NO_SPLIT, 0.0

    for i in range(len(rows)):
        labels[i] = place[codes[rows[i]]] - 1
    values, positions = np.empty((len(rows), 1)), np.empty(len(rows), np.intp)
    for i in range(len(rows)):
        values[i, 0], positions[i] = features[rows[i], feature], i
    reach = (high[feature] - low[feature]) * 2 / _BINS
    for _ in range(2):
        low[0], high[0] = cut - reach, cut + reach
        gain, _, finer = _best_cut(values, positions, labels, n_labels, low[:1], high[:1], xlogx, 0.0 * P[7])
        cut, reach = finer if gain > 0 else cut, reach * 4 / _BINS
    return feature, cut


@_inner
def _take_sides(features: Array, rows: Indices, feature: int, cut: float, sides: Indices, gap: Array) -> int:
    """Note each row's side of a cut, and the ``gap`` around it. Missing values join the larger side: return it, or -1."""
    below, above, balance, n_missing = -np.inf, np.inf, 0, 0
    for row in rows:
        value = features[row, feature]
        below = max(below, value if value <= cut else -np.inf)
        above = min(above, value if value > cut else np.inf)
        sides[row] = value > cut
        balance += (value > cut) - (value <= cut)
        n_missing += value != value
    gap[0], gap[1] = below, above
    if n_missing and balance > 0:
        for row in rows:
            sides[row] = not features[row, feature] <= cut
    return np.intp(balance > 0) if n_missing else -1


@_inner
def _group(rows: Indices, keys: Indices, n_keys: int) -> Indices:
    """Sort ``rows`` stably by their ``keys``, in place. Key ``k`` then runs from entry ``k`` of the result to the next."""
    starts, unsorted = np.zeros(n_keys + 2, np.intp), np.empty(len(rows), np.intp)
    for i in range(len(rows)):
        unsorted[i] = rows[i]
        starts[keys[rows[i]] + 2] += 1
    for k in range(n_keys):
        starts[k + 2] += starts[k + 1]
    for row in unsorted:
        rows[starts[keys[row] + 1]] = row
        starts[keys[row] + 1] += 1
    return starts


@kernel
def grow(
    features: Array,
    codes: Indices,
    weight: Array,
    rows: Indices,
    xlogx: Array,
    links: Indices,
    gaps: Array,
    vector: Array,
    offset: Array,
    coef: Array,
    intercept: Array,
    P: Array,
) -> None:
    """Split the leaf with most errors until none is worth it or the arrays are full; then prune from the bottom up.

    ``rows`` is reordered so that each node has a range of it, which is in ``links`` with the node's children and
    split. ``gaps`` gets the values on either side of a cut. A large node is fitted on some of its rows, and on all of
    them only if it may become a leaf.
    """
    limit, n_classes, width = coef.shape
    enough = int(P[8] + P[9] * (width + n_classes))
    guesses = np.zeros(len(rows), np.intp)
    errors, urgency = np.zeros(limit), np.zeros(limit)
    links[0, STOP] = len(rows)
    n_nodes, n_fitted = 1, 0
    while True:
        for node in range(n_fitted, n_nodes):
            own = rows[links[node, START] : links[node, STOP]]
            some = _spaced(own, enough if len(own) > 2 * enough else len(own))
            wrong, size = _fit_node(features, codes, some, weight, coef[node], intercept[node], guesses, P)
            if len(some) < len(own) and wrong < 50:
                some = own
                wrong, size = _fit_node(features, codes, own, weight, coef[node], intercept[node], guesses, P)
            errors[node] = wrong * len(own) / len(some)
            links[node, 6] = len(some)
            if len(own) >= P[0] * size and errors[node] > 2 + min(len(own) / 100, P[11]):
                urgency[node] = errors[node]
        n_fitted = n_nodes

        node = 0
        for other in range(n_nodes):
            node = other if urgency[other] > urgency[node] else node
        if urgency[node] <= 0 or n_nodes + 2 > limit:
            break
        forced = urgency[node] < errors[node]
        urgency[node] = 0.0
        own = rows[links[node, START] : links[node, STOP]]
        some = _spaced(own, links[node, 6])
        feature, cut = _choose_split(features, codes, some, guesses, n_classes, xlogx, P, forced, len(own) / (width + n_classes))
        if feature == -3:
            urgency[node] = errors[node] * P[17] if errors[node] > 0.25 * len(own) or P[17] > 1e-4 else 0.0
            continue
        if feature == _NO_SPLIT:
            continue
        if feature != _BY_GUESS:
            links[node, IF_MISSING] = _take_sides(features, own, feature, cut, guesses, gaps[node])
        elif len(some) < len(own):
            _classify(features, codes, own, coef[node], intercept[node], np.zeros((n_classes, n_classes)), guesses)
        starts, n_branches = _group(own, guesses, n_classes), 0
        for k in range(n_classes):
            n_branches += starts[k + 1] > starts[k]
        if n_branches < 2 or n_nodes + n_branches > limit:
            continue
        links[node, FIRST_CHILD], links[node, N_CHILDREN], links[node, FEATURE] = n_nodes, n_branches, feature
        for k in range(n_classes):
            if starts[k + 1] > starts[k]:
                links[n_nodes, START] = links[node, START] + starts[k]
                links[n_nodes, STOP] = links[node, START] + starts[k + 1]
                if feature == _BY_GUESS:
                    offset[n_nodes] = intercept[node, k]
                    for j in range(width):
                        vector[n_nodes, j] = coef[node, k, j]
                n_nodes += 1

    for node in range(n_nodes - 1, -1, -1):
        own = rows[links[node, START] : links[node, STOP]]
        below = 0.0 if links[node, N_CHILDREN] else np.inf
        for child in range(links[node, FIRST_CHILD], links[node, FIRST_CHILD] + links[node, N_CHILDREN]):
            below += errors[child]
        doubt = 3 * np.sqrt(errors[node] * len(own) / links[node, 6]) + 0.05 * errors[node]
        if links[node, 6] < len(own) and below > errors[node] - doubt:
            errors[node] = _fit_node(features, codes, own, weight, coef[node], intercept[node], guesses, P)[0]
        if below + P[4] + P[5] * np.sqrt(errors[node]) < errors[node]:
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
    P: Array,
) -> None:
    """Add ``rows`` to the statistics of the leaves where they end, which are at ``slots``, and solve those anew."""
    starts = _group(rows, ends, len(slots))
    for node in range(len(slots)):
        s, own = slots[node], rows[starts[node] : starts[node + 1]]
        if s >= 0 and len(own):
            _accumulate(features, codes, own, weight, origin[s], mass[s], sums[s], moments[s])
            _solve(origin[s], mass[s], sums[s], moments[s], coef[node], intercept[node], P)
