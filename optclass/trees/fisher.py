"""Growing a tree with Fisher's rule in its leaves, and updating those rules. The kernels share a file and a cache."""

import numpy as np

from optclass.core.jit import kernel
from optclass.core.validation import Array, Indices

P = np.array([10.0, 0.3, 0.5, 1e-3, 1.0, 0.5, 1000, 1.0, 0.0, 0.0, 0, 0])
_BLOCK = 256
_BINS = 32


@kernel
def _gather(features: Array, rows: Indices, origin: Array, block: Array) -> None:
    """Copy ``rows`` into ``block``, less ``origin``. A missing value counts as 0."""
    for i in range(len(rows)):
        row = rows[i]
        for j in range(len(origin)):
            value = features[row, j]
            block[i, j] = (value if value == value else 0.0) - origin[j]


@kernel
def _accumulate(
    features: Array, codes: Indices, rows: Indices, weight: Array, origin: Array, mass: Array, sums: Array, moments: Array
) -> None:
    """Add ``rows`` to a node's class weights, class sums and second moments, all taken about ``origin``."""
    width = len(origin)
    space = np.empty((min(len(rows), _BLOCK), width))
    product = np.empty((width, width))
    for start in range(0, len(rows), _BLOCK):
        part = rows[start : start + _BLOCK]
        block = space[: len(part)]
        _gather(features, part, origin, block)
        for i in range(len(part)):
            k = codes[part[i]]
            w = weight[k]
            mass[k] += w
            for j in range(width):
                sums[k, j] += w * block[i, j]
            if w != 1.0:
                root = np.sqrt(w)
                for j in range(width):
                    block[i, j] *= root
        np.dot(block.T, block, product)
        for a in range(width):
            for b in range(width):
                moments[a, b] += product[a, b]


@kernel
def _solve(origin: Array, mass: Array, sums: Array, moments: Array, coef: Array, intercept: Array, P: Array) -> float:
    """Set Fisher's rule from a node's statistics, and return the number of features that vary there."""
    n_classes, width = sums.shape
    factor, center, spread = np.empty((width, width)), np.zeros(width), np.empty(width)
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
        spread[j] = moments[j, j] - total * center[j] ** 2
        varying += spread[j] > 1e-10 * moments[j, j]
    kept = total / (total + P[2] * varying)

    # The pooled scatter, with shrunk correlations and a ridge in each feature's own units, as its Cholesky factor.
    for a in range(width):
        for b in range(a + 1):
            factor[a, b] = moments[a, b]
        for k in range(n_classes):
            if mass[k] > 0:
                mean = sums[k, a] / mass[k]
                for b in range(a + 1):
                    factor[a, b] -= mean * sums[k, b]
        ridge = (P[3] + P[8] / total) * spread[a] if spread[a] > 1e-10 * moments[a, a] else np.inf
        for b in range(a + 1):
            value = factor[a, b] * kept if b < a else factor[a, a] + ridge
            for c in range(b):
                value -= factor[a, c] * factor[b, c]
            factor[a, b] = value * factor[b, b] if b < a else 1 / np.sqrt(max(value, 0.5 * ridge))

    freedom = max(total - present, 1.0)
    for k in range(n_classes):
        if mass[k] > 0:
            for a in range(width):
                value = sums[k, a] / mass[k] - center[a]
                for c in range(a):
                    value -= factor[a, c] * coef[k, c]
                coef[k, a] = value * factor[a, a]
            for a in range(width - 1, -1, -1):
                value = coef[k, a] * factor[a, a]
                for c in range(a):
                    coef[k, c] -= factor[a, c] * value
                coef[k, a] = value * freedom
            for a in range(width):
                intercept[k] -= coef[k, a] * (origin[a] + 0.5 * (sums[k, a] / mass[k] + center[a]))
    return varying * kept


@kernel
def _judge(
    features: Array,
    codes: Indices,
    rows: Indices,
    origin: Array,
    mass: Array,
    sums: Array,
    coef: Array,
    intercept: Array,
    size: float,
    guesses: Indices,
    P: Array,
) -> float:
    """Note the rule's guess for each row, and estimate how many it would get wrong if each were left out.

    Leaving a row out moves its class's mean away from it and widens its residual. With the mean leverage, ``size`` over
    the rows, in place of each row's own, that corrects the scores at no extra cost.
    """
    width = len(origin)
    present = np.empty(len(mass), np.intp)
    place = np.empty(len(mass), np.intp)
    n_present = 0
    for k in range(len(mass)):
        if mass[k] > 0:
            present[n_present], place[k] = k, n_present
            n_present += 1
    if n_present < 2:
        return 0.0
    slopes, constants = np.empty((n_present, width)), np.empty(n_present)
    shifts = np.empty((n_present, n_present))
    leverage = min(P[7] * size / len(rows), 0.75)
    for p in range(n_present):
        constants[p] = intercept[present[p]]
        for j in range(width):
            slopes[p, j] = coef[present[p], j]
            constants[p] += slopes[p, j] * origin[j]
        for q in range(n_present):
            at_mean = 0.0
            for j in range(width):
                at_mean += slopes[p, j] * sums[present[q], j]
            shifts[q, p] = -leverage * (at_mean / mass[present[q]] + constants[p])
        shifts[p, p] -= P[7] * size / mass[present[p]]
    space, scores = np.empty((min(len(rows), _BLOCK), width)), np.empty((min(len(rows), _BLOCK), n_present))
    errors = 0.0
    for start in range(0, len(rows), _BLOCK):
        part = rows[start : start + _BLOCK]
        _gather(features, part, origin, space)
        np.dot(space[: len(part)], slopes.T, scores[: len(part)])
        for i in range(len(part)):
            own = place[codes[part[i]]]
            best, guess, rival = -np.inf, 0, -np.inf
            for p in range(n_present):
                score = scores[i, p] + constants[p]
                if score > best:
                    guess, best = p, score
                rival = max(rival, score + shifts[own, p] if p != own else -np.inf)
            guesses[part[i]] = present[guess]
            margin = scores[i, own] + constants[own] + shifts[own, own] - rival
            errors += min(max(0.5 - margin * P[9], 0.0), 1.0) if P[9] else margin <= 0
    return errors


@kernel
def _best_edge(histogram: Indices, xlogx: Array) -> tuple[float, int]:
    """The largest drop in total entropy from one cut between the bins of ``histogram``, and the last bin on its left."""
    n_bins, n_classes = histogram.shape
    left, totals = np.zeros(n_classes, np.intp), np.zeros(n_classes, np.intp)
    n_rows, n_left, before = 0, 0, 0.0
    for b in range(n_bins):
        for k in range(n_classes):
            totals[k] += histogram[b, k]
    for k in range(n_classes):
        n_rows += totals[k]
        before -= xlogx[totals[k]]
    best, edge = 0.0, -1
    for b in range(n_bins - 1):
        n_before = n_left
        for k in range(n_classes):
            left[k] += histogram[b, k]
            n_left += histogram[b, k]
        if n_before < n_left < n_rows:
            gain = before + xlogx[n_rows] - xlogx[n_left] - xlogx[n_rows - n_left]
            for k in range(n_classes):
                gain += xlogx[left[k]] + xlogx[totals[k] - left[k]]
            if gain > best + 1e-9:
                best, edge = gain, b
    return best, edge


@kernel
def _best_cut(
    features: Array, labels: Indices, rows: Indices, first: int, low: Array, high: Array, n_labels: int, xlogx: Array
) -> tuple[float, int, float]:
    """The best cut of the features from ``first`` on, each in equal bins from ``low`` to ``high``: gain, feature, cut.

    The ranges are narrowed to the two bins beside that cut.
    """
    histograms = np.zeros((len(low), _BINS + 1, n_labels), np.intp)
    density, bins = np.empty(len(low)), np.empty(len(low), np.int32)
    for j in range(len(low)):
        density[j] = (_BINS - 2) / max(high[j] - low[j], 1e-300)
    for i in range(len(rows)):
        row = features[rows[i], first:]
        for j in range(len(low)):
            position = (row[j] - low[j]) * density[j] + 0.999
            bins[j] = min(max(position, 0.0), _BINS - 1.0) if position == position else _BINS
        for j in range(len(low)):
            histograms[j, bins[j], labels[i]] += 1
    best, feature, cut = 0.0, -1, 0.0
    for j in range(len(low)):
        gain, edge = _best_edge(histograms[j, :_BINS], xlogx)
        if gain > best + 1e-9:
            best, feature, cut = gain, j, low[j] + (edge + 0.001) / density[j]
    return best, first + feature, cut


@kernel
def _choose_split(
    features: Array, codes: Indices, rows: Indices, guesses: Indices, n_classes: int, xlogx: Array, P: Array
) -> tuple[int, float]:
    """The feature and cut of the best split, -1 for a split by the rule's guess, or -2 for none."""
    width = features.shape[1]
    n_picked = min(len(rows), int(P[6]))
    picked, labels, place = np.empty(n_picked, np.intp), np.empty(len(rows), np.intp), np.full(n_classes, -1)
    n_labels = 0
    for i in range(len(rows)):
        if place[codes[rows[i]]] < 0:
            place[codes[rows[i]]] = n_labels
            n_labels += 1
    for i in range(n_picked):
        # One row of each stretch, at a place that the golden ratio keeps from following any period in the data.
        picked[i] = rows[i if n_picked == len(rows) else int((i + i * 0.6180339887 % 1) * len(rows) / n_picked)]
        labels[i] = place[codes[picked[i]]]

    confusion = np.zeros((n_labels + 1, n_labels + 1), np.intp)
    for i in range(n_picked):
        guess = place[guesses[picked[i]]]
        confusion[guess, labels[i]] += 1
        confusion[guess, n_labels] += 1
        confusion[n_labels, labels[i]] += 1
    by_guess = xlogx[n_picked]
    for a in range(n_labels):
        by_guess -= xlogx[confusion[a, n_labels]] + xlogx[confusion[n_labels, a]]
        for b in range(n_labels):
            by_guess += xlogx[confusion[a, b]]

    # The range of a few dozen rows leaves outliers in the end bins. A feature that is constant there takes more rows.
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    for i in range(0, n_picked, max(n_picked // 64, 1)):
        for j in range(width):
            value = features[picked[i], j]
            low[j], high[j] = value if value < low[j] else low[j], value if value > high[j] else high[j]
    by_cut, feature, cut = _best_cut(features, labels, picked, 0, low, high, n_labels, xlogx)
    by_cut -= P[10] * (np.log(width * _BINS) + n_labels)
    if P[1] * by_guess > max(by_cut, 1e-6):
        return -1, 0.0
    if by_cut <= 0:
        return -2, 0.0

    for i in range(len(rows)):
        labels[i] = place[codes[rows[i]]]
    reach = (high[feature] - low[feature]) * 2 / _BINS
    for _ in range(2):
        low[0], high[0] = cut - reach, cut + reach
        gain, _, finer = _best_cut(features, labels, rows, feature, low[:1], high[:1], n_labels, xlogx)
        cut, reach = finer if gain > 0 else cut, reach * 4 / _BINS
    return feature, cut


@kernel
def grow(
    features: Array,
    codes: Indices,
    weight: Array,
    links: Indices,
    cuts: Array,
    vector: Array,
    offset: Array,
    coef: Array,
    intercept: Array,
    rows: Indices,
    P: Array,
) -> int:
    """Grow and prune; return the number of nodes made, some of which pruning has cut off.

    ``links`` gets each node's first child, number of children, feature, branch for a missing value, and the range of
    ``rows`` that reach it. ``cuts`` gets the values on either side of its cut.
    """
    n_rows, width = features.shape
    limit, n_classes = intercept.shape
    xlogx = np.zeros(n_rows + 1)
    for i in range(2, n_rows + 1):
        xlogx[i] = i * np.log(i)
    guesses, scratch = np.zeros(n_rows, np.intp), np.empty(n_rows, np.intp)
    errors, urgency = np.zeros(limit), np.zeros(limit)
    links[0, 5] = n_rows
    n_nodes, n_judged = 1, 0
    while True:
        for node in range(n_judged, n_nodes):
            own = rows[links[node, 4] : links[node, 5]]
            origin, mass = np.zeros((2, width)), np.zeros(n_classes)
            sums, moments = np.zeros((n_classes, width)), np.zeros((width, width))
            _gather(features, own[:1], origin[1], origin)
            _accumulate(features, codes, own, weight, origin[0], mass, sums, moments)
            size = _solve(origin[0], mass, sums, moments, coef[node], intercept[node], P)
            errors[node] = _judge(
                features, codes, own, origin[0], mass, sums, coef[node], intercept[node], size, guesses, P
            )
            present = 0
            for k in range(n_classes):
                present += mass[k] > 0
            if len(own) >= P[0] * (size + present) and errors[node] > P[11]:
                urgency[node] = errors[node]
        n_judged = n_nodes

        node = 0
        for other in range(n_nodes):
            node = other if urgency[other] > urgency[node] else node
        if urgency[node] <= 0 or n_nodes + 2 > limit:
            break
        urgency[node] = 0.0
        own = rows[links[node, 4] : links[node, 5]]
        feature, cut = _choose_split(features, codes, own, guesses, n_classes, xlogx, P)
        if feature == -2:
            continue
        starts = np.zeros(n_classes + 2, np.intp)
        if feature >= 0:
            below, above, balance, n_missing = -np.inf, np.inf, 0, 0
            for row in own:
                value = features[row, feature]
                below = value if below < value <= cut else below
                above = value if cut < value < above else above
                balance += int(value > cut) - int(value <= cut)
                n_missing += value != value
            for row in own:
                value = features[row, feature]
                guesses[row] = value > cut if value == value else balance > 0
            cuts[node, 0], cuts[node, 1] = below, above
            links[node, 3] = int(balance > 0) if n_missing else -1
        for row in own:
            starts[guesses[row] + 1] += 1
        n_branches = 0
        for k in range(n_classes):
            n_branches += starts[k + 1] > 0
            starts[k + 1] += starts[k]
        if n_branches < 2 or n_nodes + n_branches > limit:
            continue
        links[node, 0], links[node, 1], links[node, 2] = n_nodes, n_branches, feature
        for k in range(n_classes):
            if starts[k + 1] > starts[k]:
                links[n_nodes, 4], links[n_nodes, 5] = links[node, 4] + starts[k], links[node, 4] + starts[k + 1]
                if feature < 0:
                    offset[n_nodes] = intercept[node, k]
                    for j in range(width):
                        vector[n_nodes, j] = coef[node, k, j]
                n_nodes += 1
        for row in own:
            scratch[starts[guesses[row]]] = row
            starts[guesses[row]] += 1
        for i in range(len(own)):
            own[i] = scratch[i]

    for node in range(n_nodes - 1, -1, -1):
        below = 0.0
        for child in range(links[node, 0], links[node, 0] + links[node, 1]):
            below += errors[child]
        if links[node, 1] and below + P[4] + P[5] * np.sqrt(errors[node]) < errors[node]:
            errors[node] = below
        else:
            links[node, 1] = 0
    return n_nodes


@kernel
def update(
    features: Array,
    codes: Indices,
    ends: Indices,
    weight: Array,
    slots: Indices,
    origin: Array,
    mass: Array,
    sums: Array,
    moments: Array,
    coef: Array,
    intercept: Array,
    P: Array,
) -> None:
    """Add rows to the statistics of the leaves where they end, which are in ``slots``, and solve those leaves anew."""
    starts, rows = np.zeros(len(slots) + 2, np.intp), np.empty(len(ends), np.intp)
    for node in ends:
        starts[node + 2] += 1
    for node in range(len(slots)):
        starts[node + 2] += starts[node + 1]
    for i in range(len(ends)):
        rows[starts[ends[i] + 1]] = i
        starts[ends[i] + 1] += 1
    for node in range(len(slots)):
        s, own = slots[node], rows[starts[node] : starts[node + 1]]
        if s >= 0 and len(own):
            _accumulate(features, codes, own, weight, origin[s], mass[s], sums[s], moments[s])
            _solve(origin[s], mass[s], sums[s], moments[s], coef[node], intercept[node], P)
