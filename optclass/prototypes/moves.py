"""The one evaluation of moves that all heuristics share.

Each object knows its nearest and second-nearest prototype. One pass over the objects then prices, for an entering
candidate, its addition and its swap with each of the k prototypes, as in FasterPAM (Schubert and Rousseeuw 2021).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from optclass.core.jit import kernel
from optclass.core.validation import Array, Indices
from optclass.prototypes.problem import Problem


class Selection(NamedTuple):
    """A selection and what prices its moves. Prototypes stand in *slots*; the first ``size[0]`` are in use."""

    codes: Indices
    weights: Array
    costs: Array  # [predicted, true], above the true class's cheapest
    candidate_codes: Indices
    size: Indices
    chosen: Indices  # [slot]
    best: Indices  # the best full selection met
    taken: NDArray[np.bool_]  # [candidate]
    quotas: Indices  # [class]
    columns: Array  # [slot, object]: the dissimilarities
    slots: Indices  # [nearest or second, object]
    reach: Array  # [nearest or second, object]: the dissimilarity to it
    paid: Array  # [nearest or second, object]: the cost if it decides
    removal: Array  # [slot]: the change in cost if it were dropped
    change: Array  # [slot]: the change in cost of the swap priced last, beyond that of the addition
    values: Array  # the cost above the floor: now, and of ``best``
    listed: Indices


def new_selection(problem: Problem) -> Selection:
    """Room for a selection; :func:`place` fills it."""
    n, k = len(problem.codes), problem.k
    return Selection(
        *(problem.codes, problem.weights, np.ascontiguousarray(problem.excess.T), problem.candidate_codes),
        *(np.zeros(1, np.intp), np.empty(k, np.intp), np.empty(k, np.intp), np.zeros(len(problem.candidates), bool)),
        *(np.zeros(len(problem.costs), np.intp), np.empty((k, n)), np.empty((2, n), np.intp), np.empty((2, n))),
        *(np.empty((2, n)), np.empty(k), np.empty(k), np.full(2, np.inf), np.empty(n + 1, np.intp)),
    )


_inner = kernel(_nrt=False, forceinline=True, no_cpython_wrapper=True)


@_inner
def _beats(s: Selection, rank: int, i: int, value: float, candidate: int) -> bool:
    """Whether object i prefers the candidate, at dissimilarity ``value``, to its nearest (0) or second (1)."""
    if value == s.reach[rank, i]:
        return s.slots[rank, i] < 0 or candidate < s.chosen[s.slots[rank, i]]
    return value < s.reach[rank, i]


@_inner
def _meet(s: Selection, i: int, slot: int) -> None:
    """Let object i rank the prototype in ``slot``."""
    value, candidate = s.columns[slot, i], s.chosen[slot]
    if _beats(s, 1, i, value, candidate):
        rank = 1
        if _beats(s, 0, i, value, candidate):
            s.slots[1, i], s.reach[1, i], s.paid[1, i] = s.slots[0, i], s.reach[0, i], s.paid[0, i]
            rank = 0
        s.slots[rank, i], s.reach[rank, i] = slot, value
        s.paid[rank, i] = s.weights[i] * s.costs[s.candidate_codes[candidate], s.codes[i]]


@kernel(_nrt=False)
def place(s: Selection, slot: int, candidate: int, column: Array) -> None:
    """Put a candidate in ``slot``, which is in use or the first free one."""
    n, fresh = len(column), s.size[0] == 0
    if slot < s.size[0]:
        s.taken[s.chosen[slot]] = False
        s.quotas[s.candidate_codes[s.chosen[slot]]] -= 1
    else:
        s.size[0] += 1
    s.chosen[slot], s.taken[candidate] = candidate, True
    s.quotas[s.candidate_codes[candidate]] += 1
    orphans = 0
    for i in range(n):
        s.columns[slot, i] = column[i]
    for i in range(n):
        if fresh or s.slots[0, i] == slot or s.slots[1, i] == slot:
            s.slots[0, i] = s.slots[1, i] = -1
            s.reach[0, i] = s.reach[1, i] = np.inf
            s.paid[0, i] = s.paid[1, i] = 0.0
            s.listed[orphans] = i
            orphans += 1
        elif column[i] <= s.reach[1, i]:
            _meet(s, i, slot)
    for other in range(s.size[0]):
        for j in range(orphans):
            _meet(s, np.uintp(s.listed[j]), other)
        s.removal[other] = 0.0
    value = 0.0
    for i in range(n):
        value += s.paid[0, i]
        s.removal[np.uintp(s.slots[0, i])] += s.paid[1, i] - s.paid[0, i]
    s.values[0] = value
    if value < s.values[1] and s.size[0] == len(s.chosen):
        s.values[1] = value
        for other in range(len(s.chosen)):
            s.best[other] = s.chosen[other]


@kernel(_nrt=False, no_cpython_wrapper=True)
def _price(s: Selection, candidate: int, column: Array) -> float:
    """The change in cost if the candidate is added. Swapping it for a slot changes the cost by ``change[slot]`` more."""
    for slot in range(s.size[0]):
        s.change[slot] = s.removal[slot]
    costs, second, touched = s.costs[s.candidate_codes[candidate]], s.reach[1], np.uintp(0)
    for i in range(len(column)):
        s.listed[touched] = i
        touched += np.uintp(column[i] <= second[i])
    added = 0.0
    for j in range(touched):
        i = np.uintp(s.listed[j])
        if _beats(s, 1, i, column[i], candidate):
            cost = s.weights[i] * costs[np.uintp(s.codes[i])]
            # What the object pays after the addition, if its nearest prototype stays.
            stays = cost if _beats(s, 0, i, column[i], candidate) else s.paid[0, i]
            gain = stays - s.paid[0, i]
            added += gain
            s.change[np.uintp(s.slots[0, i])] += cost - s.paid[1, i] - gain
    return added


@kernel(_nrt=False)
def price_additions(s: Selection, block: Array, rows: Indices, candidates: Indices, out: Array) -> None:
    """The change in cost from adding each candidate, whose dissimilarities are ``block[rows]``."""
    for step in range(len(candidates)):
        out[step] = np.inf if s.taken[candidates[step]] else _price(s, candidates[step], block[rows[step]])


@kernel(_nrt=False)
def walk(
    s: Selection, block: Array, rows: Indices, candidates: Indices, allowances: Array, idle: int, patience: int
) -> tuple[int, int]:
    """Offer each candidate its best swap, and make it if the cost changes by less than that step's allowance.

    Ends at a cost of zero, or once ``patience`` steps in a row have made no swap, ``idle`` of them before this call.
    Returns the steps taken and the new ``idle``.
    """
    k = len(s.chosen)
    for step in range(len(candidates)):
        if idle >= patience or s.values[1] == 0:
            return step, patience
        idle += 1
        candidate, column = candidates[step], block[rows[step]]
        if s.taken[candidate]:
            continue
        added = _price(s, candidate, column)
        leaving, least = -1, np.inf
        slot = candidate % k  # Ties then favour no slot.
        for _ in range(k):
            slot = slot + 1 if slot + 1 < k else 0
            if s.change[slot] < least:
                code = s.candidate_codes[s.chosen[slot]]
                if s.quotas[code] > 1 or code == s.candidate_codes[candidate]:
                    leaving, least = slot, s.change[slot]
        if added + least < allowances[step]:
            place(s, leaving, candidate, column)
            idle = 0
    return len(candidates), idle
