"""The depth-first search over all selections with given quotas, on bitsets.

The cost of a selection is the weight of its *wrong* items (see :mod:`.bitsets`). Classes are filled
one at a time. A class is *open* while it lacks prototypes, and a candidate *captures* the items that prefer it to
every chosen prototype of another class. At a node, each word of items is

- *closed* if none of its friends is open. Its wrong items stay wrong, and a candidate's *damage* is the weight of
  the further items that it captures there;
- *owned* by a class that is its only open friend. Only that class can mend its wrong items, and those that a
  candidate does not capture are the candidate's *misses*.

Closed words and the words of different owners are disjoint. So every completion that holds candidate j of class c
costs at least: the wrong items of the closed words, plus j's damage, plus what c must miss with j among its
prototypes, plus the least that each other open class must miss. A candidate whose bound reaches the cutoff is dropped
for the whole subtree, and that in turn raises the least misses of its class.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from optclass.core.arrays import Array, Indices
from optclass.core.kernels.jit import kernel, subkernel
from optclass.prototypes.exact.bitsets import Bitsets

PAUSED, FOUND, EXHAUSTED = 0, 1, 2
NONE_FIXED = np.empty(0, np.intp)
# The one subtraction in a bound starts from a sum shrunk by this factor, which outweighs its rounding error.
_SAFE = 1 - 1e-9
_ENDLESS = 1e306
_BUCKETS = 64
_TRIES = 6
# The work of a loop's set-up and of a word with unequal weights, in words with equal weights.
_OVERHEAD, _LOOKUP = 24, 4


class Stack(NamedTuple):
    """The path from the root. The first axis of all but the last five arrays is the number of chosen prototypes."""

    chosen: Indices
    wrong: NDArray[np.int64]  # [depth, word]
    helpers: Indices  # [depth, word]: open friends
    left: Indices  # [depth, class]: prototypes still to choose
    least: Array  # [depth, class]: what the class must miss
    alive: Indices  # [depth, class]: live candidates, which stand from Bitsets.starts[class] on in the next two arrays
    ids: Indices  # [depth, live candidate]
    places: Indices  # [depth, live candidate]: its column in ``captures`` and in the scores
    captures: NDArray[np.int64]  # [depth, word, place]
    branch: Indices  # [depth]: the class being filled
    cursor: Indices  # [depth]: its next candidate to try
    line: Indices  # [depth, position]: its candidates in branching order
    line_captures: NDArray[np.int64]  # [depth, word, position]
    line_bounds: Array  # [depth, position]: bounds the selections in which no later position is chosen
    scores: Array  # damage and misses by place, sort keys, the greatest gains, the wrong weight that each class owns
    order: Indices  # the classes to fill first; -1 leaves the choice to the search
    scratch: Indices
    counters: Indices  # depth, nodes, work
    value: Array  # of the selection just found


def new_stack(bitsets: Bitsets, k: int) -> Stack:
    """Room for a search of ``k`` prototypes."""
    (classes, words), m = bitsets.friends.shape, len(bitsets.candidates)
    widest = int(np.diff(bitsets.starts).max())

    def integers(*shape: int) -> Any:
        return np.empty(shape, np.int64)

    return Stack(
        chosen=integers(k),
        wrong=integers(k, words),
        helpers=integers(k, words),
        left=integers(k, classes),
        least=np.empty((k, classes)),
        alive=integers(k, classes),
        ids=integers(k, m),
        places=integers(k, m),
        captures=integers(k, words, m),
        branch=integers(k),
        cursor=integers(k),
        line=integers(k, widest),
        line_captures=integers(k, words, widest),
        line_bounds=np.empty((k, widest)),
        scores=np.empty((5, m)),
        order=integers(classes),
        scratch=integers(3, m + _BUCKETS + 1),
        counters=integers(3),
        value=np.empty(1),
    )


def _count_bits(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.trunc(builder.ctpop(arguments[0]), context.get_value_type(types.int32))

    return types.int32(types.int64), emit


_popcount: Any = intrinsic(_count_bits)
_inner = subkernel(forceinline=True)


@_inner
def _look_up(bits: int, w: int, tables: Array) -> float:
    total = 0.0
    for byte in range(8):
        total += tables[w, byte, (bits >> (8 * byte)) & 255]
    return total


@_inner
def _weight(bits: int, w: int, units: Array, tables: Array) -> float:
    return units[w] * _popcount(bits) if units[w] > 0 else _look_up(bits, w, tables)


@_inner
def _after(wrong: int, captured: int, friend: bool) -> int:
    """The wrong items once a new prototype has captured some."""
    return wrong & ~captured if friend else wrong | captured


@_inner
def _sorted(x: float, y: float) -> tuple[float, float]:
    return (x if x < y else y), (x if x > y else y)


@_inner
def _keep_greatest(greatest: Array, size: int, gain: float) -> None:
    """Insert ``gain`` into the descending list ``greatest[:size]``."""
    for i in range(size):
        gain, greatest[i] = _sorted(greatest[i], gain)


@subkernel
def _score(b: Bitsets, s: Stack, d: int, c: int, captures: Any, start: int, size: int) -> float:
    """Score the ``size`` candidates of class c whose captures stand from column ``start`` on.

    Returns the weight of the wrong items that c owns and that none of them captures.
    """
    first = b.starts[c]
    damage, misses = s.scores[0, first : first + size], s.scores[1, first : first + size]
    for j in range(size):
        damage[j] = misses[j] = 0.0
    owned = beyond = 0.0
    for w in range(len(b.units)):
        if s.helpers[d, w] == 0:
            out, flip, mask = damage, 0, b.used[w] & ~s.wrong[d, w]
        elif s.helpers[d, w] == 1 and b.friends[c, w]:
            out, flip, mask = misses, -1, s.wrong[d, w]
        else:
            continue
        if mask == 0:
            continue
        bits, unit = captures[w, start : start + size], b.units[w]
        if unit > 0:
            for j in range(size):
                out[j] += unit * _popcount((bits[j] ^ flip) & mask)
        else:
            for j in range(size):
                out[j] += _look_up((bits[j] ^ flip) & mask, w, b.tables)
        s.counters[2] += _OVERHEAD + size * (1 if unit > 0 else _LOOKUP)
        if flip and s.left[d, c] > 1:
            owned += _weight(mask, w, b.units, b.tables)
            for j in range(size):
                mask &= ~bits[j]
            beyond += _weight(mask, w, b.units, b.tables)
    s.scores[4, c] = owned
    return beyond


@subkernel
def _filter(b: Bitsets, s: Stack, d: int, c: int, beyond: float, room: float) -> bool:
    """Drop the candidates of class c whose damage and least misses fill ``room``. Returns whether enough are left.

    A dropped candidate keeps its place, with endless misses.
    """
    first, size, wanted = b.starts[c], s.alive[d, c], s.left[d, c]
    damage, misses = s.scores[0, first : first + size], s.scores[1, first : first + size]
    floor, others = max(beyond, s.least[d, c]), 0.0
    if wanted > 1:
        # Together, prototypes mend no more than the sum of what each mends alone. The four least misses are found
        # without a branch, and the fourth stands in for any further ones.
        one = two = three = four = owned = s.scores[4, c]
        for j in range(size):
            one, missed = _sorted(one, misses[j])
            two, missed = _sorted(two, missed)
            three, missed = _sorted(three, missed)
            four, missed = _sorted(four, missed)
        others = owned * (1 - _SAFE)
        for i in range(wanted):
            gain = owned - (one if i == 0 else two if i == 1 else three if i == 2 else four)
            if i < wanted - 1:
                others += gain
            else:
                floor = max(floor, owned - others - gain)
    # Numbers of at least 0 have the order of their bit patterns, and a minimum of integers vectorizes.
    kept, fewest = 0, np.float64(_ENDLESS).view(np.int64)
    for j in range(size):
        live = damage[j] + _sorted(misses[j] - others, floor)[1] < room
        missed = misses[j] + _ENDLESS * (not live)
        misses[j] = missed
        kept += live
        fewest = min(fewest, np.float64(missed).view(np.int64))
    s.least[d, c] = max(floor, np.int64(fewest).view(np.float64) - others)
    s.counters[2] += _OVERHEAD + 3 * size
    return kept >= wanted


@_inner
def _compact(b: Bitsets, s: Stack, d: int, c: int, source: Indices) -> None:
    """List the candidates of class c that are left, whose numbers are ``source[place]``."""
    first, size = b.starts[c], s.alive[d, c]
    ids, places, kept = s.ids[d, first:], s.places[d, first:], np.uintp(0)
    # Through a mask, so that neither a branch nor the address of a store waits for a comparison. It is unsigned,
    # since numba leaves signed overflow undefined.
    for start in range(0, size, 64):
        misses, mask = s.scores[1, first + start : first + min(start + 64, size)], np.uint64(0)
        for j in range(len(misses)):
            mask |= np.uint64(misses[j] < _ENDLESS) << np.uint64(j)
        while mask:
            j = start + _popcount(np.int64(~mask & (mask - np.uint64(1))))
            ids[kept], places[kept] = source[np.uintp(j)], first + j
            kept += np.uintp(1)
            mask &= mask - np.uint64(1)
    s.alive[d, c] = kept
    s.counters[2] += _OVERHEAD + 2 * size


@subkernel
def _line_up(b: Bitsets, s: Stack, d: int, c: int, captures: Any, shift: int, rest: float, cutoff: float) -> None:
    """Order the candidates of class c by damage, and bound the selections in which each is the last one chosen.

    Any order is valid. In this one an early candidate has few partners and a late one does much damage.
    """
    first, size, wanted = b.starts[c], s.alive[d, c], s.left[d, c]
    ids, places = s.ids[d, first : first + size], s.places[d, first : first + size]
    damage, misses, greatest = s.scores[0], s.scores[1], s.scores[3]
    line, bounds, tally, ordered = s.line[d], s.line_bounds[d], s.scratch[0], s.scratch[1, :size]
    buckets = min(size, _BUCKETS)
    for i in range(buckets + 1):
        tally[i] = 0
    keys = s.scores[2]
    for j in range(size):
        share = damage[np.uintp(places[j])] / (cutoff - rest)
        keys[j] = int(share * (buckets - 1)) if 0 < share < 1 else 0
        tally[np.uintp(keys[j] + 1)] += 1
    for i in range(buckets):
        tally[i + 1] += tally[i]
    for j in range(size):
        key = np.uintp(keys[j])
        at = np.uintp(tally[key])
        tally[key] += 1
        line[at], ordered[at] = ids[j], places[j]
    for j in range(size):
        bounds[j] = 0.0
    for w in range(len(b.units)):
        source, bits = captures[w], s.line_captures[d, w]
        for j in range(size):
            bits[j] = source[np.uintp(ordered[j] - shift)]
        if wanted > 1 and s.helpers[d, w] == 1 and b.friends[c, w]:
            unreached = s.wrong[d, w]
            for j in range(size):
                unreached &= ~bits[j]
                if unreached == 0:
                    break
                bounds[j] += _weight(unreached, w, b.units, b.tables)
    for i in range(wanted):
        greatest[i] = 0.0
    owned = s.scores[4, c]
    others = owned * (1 - _SAFE)
    for j in range(size):
        place = np.uintp(ordered[j])
        bounds[j] = rest + damage[place] + max(bounds[j], misses[place] - others, s.least[d, c])
        gain = owned - misses[place]
        if wanted > 1 and gain > greatest[wanted - 2]:
            _keep_greatest(greatest, wanted - 1, gain)
            others = owned * (1 - _SAFE)
            for i in range(wanted - 1):
                others += greatest[i]
    s.branch[d], s.cursor[d] = c, wanted - 1
    s.counters[2] += (_OVERHEAD + size) * (len(b.units) + 10)


@_inner
def _rest(s: Stack, d: int, c: int, permanent: float) -> float:
    """The part of the bound that does not depend on class c."""
    for other in range(s.left.shape[1]):
        if other != c and s.left[d, other] > 0:
            permanent += s.least[d, other]
    return permanent


@_inner
def _next_class(s: Stack, d: int) -> int:
    """The first open class of the given order, or else the one with the fewest ways to be filled."""
    best, fewest = -1, _ENDLESS
    for c in s.order:
        if c >= 0 and s.left[d, c] > 0:
            return c
    for c in range(s.left.shape[1]):
        if s.left[d, c] > 0:
            ways = 1.0
            for i in range(s.left[d, c]):
                ways *= (s.alive[d, c] - i) / (i + 1)
            if best < 0 or ways < fewest:
                best, fewest = c, ways
    return best


@kernel(_nrt=False)
def plant(b: Bitsets, s: Stack, quotas: Indices, order: Indices, fixed: Indices) -> None:
    """Begin the search for ``quotas[c]`` prototypes of each class c, beside the candidates ``fixed``."""
    classes, words = b.friends.shape
    for w in range(words):
        s.wrong[0, w] = s.helpers[0, w] = 0
        captures = s.captures[0, w]
        for t in range(len(captures)):
            captures[t] = b.used[w]
        for c in range(classes):
            s.helpers[0, w] += b.friends[c, w] and quotas[c] > 0
            for picked in fixed:
                if b.starts[c] <= picked < b.starts[c + 1]:
                    s.wrong[0, w] = _after(s.wrong[0, w], captures[picked], b.friends[c, w])
                    for t in range(len(captures)):
                        captures[t] &= -1 if b.starts[c] <= t < b.starts[c + 1] else b.prefer[picked, w, t]
    taken = s.scratch[0]
    for t in range(len(b.candidates)):
        taken[t] = 0
    for picked in fixed:
        taken[picked] = 1
    for c in range(classes):
        s.order[c], s.left[0, c], s.least[0, c], s.alive[0, c] = order[c], quotas[c], 0.0, 0
        for t in range(b.starts[c], b.starts[c + 1]):
            if not taken[t]:
                s.ids[0, b.starts[c] + s.alive[0, c]] = s.places[0, b.starts[c] + s.alive[0, c]] = t
                s.alive[0, c] += 1
    c = order[0]
    for j in range(s.alive[0, c]):
        s.line[0, j], s.line_bounds[0, j] = s.ids[0, b.starts[c] + j], 0.0
        for w in range(words):
            s.line_captures[0, w, j] = s.captures[0, w, s.line[0, j]]
    s.branch[0], s.cursor[0], s.counters[0] = c, quotas[c] - 1, 0


@kernel(_nrt=False)
def advance(b: Bitsets, s: Stack, cutoff: float, max_nodes: int, max_work: int) -> int:
    """Search on, until a selection costs less than ``cutoff``, the tree is exhausted, or a limit is reached.

    The cutoff may fall between calls.
    """
    classes, words = b.friends.shape
    k, top = len(s.chosen), s.counters[0]
    s.counters[1] = s.counters[2] = 0
    while top >= 0:
        c, j = s.branch[top], s.cursor[top]
        while j < s.alive[top, c] and s.line_bounds[top, j] >= cutoff:
            j += 1
        if j >= s.alive[top, c]:
            top -= 1
            continue
        s.counters[0] = top
        if s.counters[1] >= max_nodes or s.counters[2] >= max_work:
            return PAUSED
        s.counters[1] += 1
        s.counters[2] += 2 * (_OVERHEAD + words + classes)
        s.cursor[top] = j + 1
        s.chosen[top] = picked = s.line[top, j]
        d = top + 1

        for other in range(classes):
            s.left[d, other], s.least[d, other] = s.left[top, other], s.least[top, other]
        s.left[d, c] -= 1
        s.least[d, c] = 0.0
        filled = s.left[d, c] == 0
        permanent = 0.0
        for w in range(words):
            s.wrong[d, w] = _after(s.wrong[top, w], s.line_captures[top, w, j], b.friends[c, w])
            s.helpers[d, w] = s.helpers[top, w] - (filled and b.friends[c, w])
            if s.helpers[d, w] == 0:
                permanent += _weight(s.wrong[d, w], w, b.units, b.tables)

        # The class being filled goes first: its captures need no update, so it is the cheapest to prune on.
        alive = True
        for turn in range(classes):
            other = c if turn == 0 else turn - (turn <= c)
            if s.left[d, other] == 0:
                continue
            first, size = b.starts[other], j if turn == 0 else s.alive[top, other]
            if turn == 0:
                ids, captures, start = s.line[top, :size], s.line_captures[top], 0
            else:
                ids, captures, start = s.ids[top, first : first + size], s.captures[d], first
                places = s.places[top, first : first + size]
                for w in range(words):
                    old, new, prefer = s.captures[top, w], captures[w, first : first + size], b.prefer[picked, w]
                    for i in range(size):
                        new[i] = old[np.uintp(places[i])] & prefer[np.uintp(ids[i])]
                s.counters[2] += (_OVERHEAD + 2 * size) * words
            beyond = _score(b, s, d, other, captures, start, size)
            if d == k - 1:
                damage, misses = s.scores[0, first : first + size], s.scores[1, first : first + size]
                better = 0
                for i in range(size):
                    better += permanent + damage[i] + misses[i] < cutoff
                if better:
                    s.value[0] = _ENDLESS
                    for i in range(size):
                        value = permanent + damage[i] + misses[i]
                        if value < s.value[0]:
                            s.value[0], s.chosen[d] = value, ids[i]
                    return FOUND
                alive = False
                break
            s.alive[d, other] = size
            alive = _filter(b, s, d, other, beyond, cutoff - _rest(s, d, other, permanent))
            if not alive:
                break
        if not alive:
            continue
        # Each class was filtered before the later ones had raised their least misses.
        for other in range(classes):
            if alive and 0 < s.left[d, other] < k - d:
                alive = _filter(b, s, d, other, 0.0, cutoff - _rest(s, d, other, permanent))
        if alive:
            for other in range(classes):
                if s.left[d, other] > 0:
                    _compact(b, s, d, other, s.line[top] if other == c else s.ids[top, b.starts[other] :])
            following = _next_class(s, d) if filled else c
            captures, shift = (s.captures[d], 0) if filled else (s.line_captures[top], b.starts[c])
            _line_up(b, s, d, following, captures, shift, _rest(s, d, following, permanent), cutoff)
            top = d
    s.counters[0] = top
    return EXHAUSTED


@kernel(_nrt=False)
def probe(b: Bitsets, s: Stack, cutoff: float, draws: Array, max_work: int) -> tuple[float, int]:
    """Estimate the work of a planted tree from random paths (Knuth 1975), and give the work that this took.

    ``draws[path, depth]`` is uniform. A few evenly spaced children are tried at each depth, since most are pruned.
    The paths end early once they have taken ``max_work``.
    """
    estimate, spent, live = 0.0, 0, s.scratch[2]
    for path in range(len(draws)):
        nodes = 1.0
        for d in range(len(s.chosen) - 1):
            size = 0
            for j in range(s.left[d, s.branch[d]] - 1, s.alive[d, s.branch[d]]):
                if s.line_bounds[d, j] < cutoff:
                    live[size] = j
                    size += 1
            tries, survivors, survivor = min(size, _TRIES), 0, 0
            for turn in range(tries + 1):
                if turn == tries and survivors == 0:
                    break
                j = survivor if turn == tries else live[int((turn / tries + draws[path, d]) % 1.0 * size)]
                s.counters[0], s.cursor[d] = d, j
                advance(b, s, cutoff, np.int64(1), np.int64(2**62))
                spent += s.counters[2]
                if turn < tries:
                    estimate += nodes * size / tries * s.counters[2]
                    if s.counters[0] > d:
                        survivors, survivor = survivors + 1, j
            if survivors == 0 or spent > 2 * max_work:
                break
            nodes = min(nodes * size * survivors / tries, 1e200)
        if spent > max_work:
            return estimate / (path + 1), spent
    return estimate / len(draws), spent
