"""A first selection: medoids of each class."""

import numpy as np

from optclass.core.arrays import Array, Indices
from optclass.prototypes.search import SelectionSearch

_MAX_SAMPLE = 1000
_NANOSECONDS = 3e8  # for the samples of all classes, as estimated and not as measured
# Stands for an infinite dissimilarity, so that sums can still be compared.
_FARTHEST = 1e300


def _shares(sizes: Indices, k: int) -> Indices:
    """Quotas of at least 1 that grow as the root of the classes' sizes (the Sainte-Laguë rule)."""
    classes = np.repeat(np.arange(len(sizes)), sizes)
    held = np.arange(len(classes)) - (np.cumsum(sizes) - sizes)[classes]
    claims = np.where(held == 0, np.inf, np.sqrt(sizes)[classes] / (held + 0.5))
    return np.bincount(classes[np.argsort(-claims, kind="stable")[:k]], minlength=len(sizes))


def _medoids(matrix: Array, count: int, search: SelectionSearch) -> list[int]:
    """Add the row that most lowers the sum of the columns' minima, up to ``count`` times. Each is a node."""
    matrix = np.minimum(matrix, _FARTHEST)
    chosen: list[int] = []
    while len(chosen) < min(count, len(matrix)) and not search.budget.stop:
        search.budget.record(nodes=1)
        totals = matrix.sum(axis=1)
        totals[chosen] = np.inf
        chosen.append(int(totals.argmin()))
        np.minimum(matrix, matrix[chosen[-1]], out=matrix)
    return chosen


def class_medoids(search: SelectionSearch, k: int) -> Indices:
    """``k`` candidates that are greedy medoids of a sample of their class, or random ones once the budget ends."""
    problem, random, selection = search.problem, search.random(0), []
    for c, quota in enumerate(_shares(problem.class_sizes, k).tolist()):
        members = random.permutation(np.flatnonzero(problem.candidate_codes == c))
        pairs = _NANOSECONDS / len(problem.costs) / (problem.measure.effort + quota)
        sample = members[: int(min(64 + 16 * quota, _MAX_SAMPLE, 1 + pairs**0.5))]
        rows, chosen = problem.candidates[sample], []
        if search.matrix is not None:
            chosen = _medoids(search.matrix[sample][:, rows], quota, search)
        elif not search.budget.stop:
            chosen = _medoids(problem.measure.only(rows).columns(sample), quota, search)
        selection += [members[chosen], np.delete(members, chosen)[: quota - len(chosen)]]
    return np.concatenate(selection)
