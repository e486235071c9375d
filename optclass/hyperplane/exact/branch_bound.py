"""The branch and bound: its coordinates, its first boxes, and the order in which boxes go to the kernel."""

import math
from dataclasses import replace

import numpy as np

from optclass.core.arrays import Array, plain_array
from optclass.core.search.threads import Workers
from optclass.hyperplane.duals import Power, Vertices
from optclass.hyperplane.exact import kernels as boxes
from optclass.hyperplane.exact import overestimates
from optclass.hyperplane.exact.coarse import Relaxation
from optclass.hyperplane.exact.kernels import BOUND, FACE, HIGH, LOW, NOTES, WITNESS, Workspace
from optclass.hyperplane.exact.simplex import Simplex
from optclass.hyperplane.heuristics.local_search import descend, improve, local_search, restart
from optclass.hyperplane.problem import Problem
from optclass.hyperplane.search import PlaneSearch

# The more dimensions, the more of the time goes to the local search: beyond the last number, all that is left.
_EASY_DIMENSIONS, _HARD_DIMENSIONS, _MOST_DIMENSIONS = 10, 14, 30
# With more open boxes than this the search is depth-first only, which needs no further memory.
_MOST_OPEN = 100_000
_BOXES_A_THREAD = 96
_EFFORT_A_ROUND = 5e7
_BEST_FIRST_A_ROUND = 24
# Better axes are used unless they magnify the rounding of the rows by more than this, which would show in a gap.
_MOST_AMPLIFICATION = 1e5


def branch_and_bound(search: PlaneSearch) -> None:
    """Improve the best plane until it is proved optimal, or the budget ends."""
    problem = search.problem
    n, d = problem.points.shape
    improve(search, 0 if d <= _EASY_DIMENSIONS and n <= 20_000 else 6)
    if search.done:
        return
    if d == 1:
        for sign in (1.0, -1.0):
            search.offer(np.array([sign]))
        search.budget.record(bound=search.value)
        return
    tree = _Tree(search)
    dual = problem.duals[0]
    if len(problem.duals) == 1 and isinstance(dual, Vertices):
        # The dual is the largest of some linear functions, so the optimum is the least of one program each.
        bounds = [tree.program(vertex) for vertex in dual.matrix]
        search.budget.record(bound=min(bounds))
        return
    tree.plant()
    in_reach = d <= (_MOST_DIMENSIONS if tree.exponent else overestimates.MOST_DIMENSIONS)
    if d > _HARD_DIMENSIONS or not in_reach:
        local_search(search)
    if in_reach:
        tree.run()
    else:
        budget = search.budget
        while min(budget.time_limit, budget.max_nodes) < math.inf and not (search.done or budget.proved):
            restart(search)


class _Open:
    """The boxes that are still to be searched."""

    def __init__(self, nodes: Array) -> None:
        self._nodes, self.count = nodes, len(nodes)

    @property
    def bound(self) -> float:
        """The least bound of any open box."""
        return float(self._nodes[: self.count, NOTES, BOUND].min(initial=math.inf))

    def put(self, nodes: Array) -> None:
        if self.count + len(nodes) > len(self._nodes):
            self._nodes = np.concatenate([self._nodes, np.empty((self.count + len(nodes), *nodes.shape[1:]))])
        self._nodes[self.count : self.count + len(nodes)] = nodes
        self.count += len(nodes)

    def take(self, most: int) -> Array:
        """Remove the boxes of lowest bound, or the newest ones if there are too many; the one to do first is last."""
        total, self.count = self.count, max(self.count - most, 0)
        if total > _MOST_OPEN:
            return self._nodes[self.count : total].copy()
        bounds = self._nodes[:total, NOTES, BOUND]
        chosen = np.argpartition(bounds, most)[:most] if most < total else np.arange(total)
        taken = self._nodes[chosen[np.argsort(-bounds[chosen], kind="stable")]]
        staying = np.setdiff1d(np.arange(self.count, total), chosen, assume_unique=True)
        self._nodes[chosen[chosen < self.count]] = self._nodes[staying]
        return taken


class _Tree:
    """The search over boxes. The kernel's normal ``v`` is the problem's ``change @ v``; its values are in ``unit``."""

    def __init__(self, search: PlaneSearch) -> None:
        self._search, self._budget = search, search.budget
        self._relaxation = Relaxation(search.problem, search.best)
        self._simplex: Simplex | None = None
        self._unit = search.value
        self._ceiling = math.inf
        self.exponent = 0.0

    def _amplification(self, change: Array) -> float:
        """How much these coordinates magnify the rounding of the rows."""
        inverse = np.linalg.inv(self._search.problem.root @ change)
        return float((np.abs(change) @ np.abs(inverse)).max()) * len(change)

    def _examine(self, normal: Array) -> bool:
        """Follow up a normal whose relaxed value is below the target. Returns whether anything came of it."""
        search, before = self._search, self._search.value
        plane = search.offer(normal)
        if improved := plane.value < before:
            descend(search, normal)
        if refined := self._relaxation.refine(search.best if improved else plane):
            self._simplex = None
        return improved or refined

    def program(self, direction: Array) -> float:
        """A lower bound on the numerator of every normal ``u`` with ``direction @ u == 1``."""
        while not self._search.done:
            problem = self._relaxation.problem
            if self._simplex is None:
                several = len(problem.duals) > 1
                self._simplex = self._search.simplex if self._relaxation.exact and not several else Simplex(problem)
            normal, bound = self._simplex.minimize(direction, self._budget)
            bound -= problem.rounding(normal)
            promising = bound < self._search.target * problem.scales(normal).max()
            if not promising or problem.plane(normal).value >= self._search.target:
                return max(bound, 0.0)
            if not self._examine(normal) or self._relaxation.exact:
                return max(bound, 0.0)
        return 0.0

    def _choose_coordinates(self) -> None:
        """Axes along which a power gauge is separable. For an ellipsoid, the first one is the best plane's normal."""
        problem, normal = self._search.problem, self._search.best.normal
        dual, change = problem.duals[0], np.eye(problem.dimension)
        if len(problem.duals) == 1 and isinstance(dual, Power) and not dual.shift.any():
            self.exponent, change = dual.norm.q, np.linalg.inv(dual.matrix)
            if self.exponent == 2:
                frame = np.linalg.svd((dual.matrix @ normal)[None])[2].T
                frame[:, 1:] @= np.linalg.svd(problem.root @ change @ frame[:, 1:])[2].T
                if self._amplification(change @ frame) < max(_MOST_AMPLIFICATION, 10 * self._amplification(change)):
                    change = change @ frame
        self._scales = 1 / np.linalg.norm(problem.root @ change, axis=0)
        self._change = change * self._scales

    def plant(self) -> None:
        """Make the first boxes: the faces of the least box around the normals whose numerator is at most 1."""
        self._choose_coordinates()
        d = len(self._change)
        directions = np.vstack([-np.eye(d), np.eye(d)])
        least = np.array([self.program(direction) for direction in np.linalg.solve(self._change.T, directions.T).T])
        self._numerator = float(np.median(least)) or 1.0
        reach = self._numerator / np.where(least > 0, least, self._numerator)
        nodes = np.zeros((2 * d, 4, d))
        nodes[:, LOW], nodes[:, HIGH] = -reach[:d], reach[d:]
        faces = np.arange(2 * d) % d
        nodes[np.arange(2 * d), LOW, faces] = nodes[np.arange(2 * d), HIGH, faces] = reach * directions.sum(axis=1)
        nodes[:, NOTES, FACE] = faces
        if isinstance(dual := self._search.problem.duals[0], Power) and self.exponent:
            farthest = dual.norm.dual(self._scales * np.maximum(-nodes[:, LOW], nodes[:, HIGH]))
            nodes[:, NOTES, BOUND] = least * reach / farthest / self._unit
        self._open = _Open(nodes)
        # Only normals in the box around 0 have a numerator below that of its faces, so none is larger than its corner.
        corner = np.abs(self._change) @ np.maximum(reach[:d], reach[d:])
        rounding = self._search.problem.rounding(corner) / self._numerator
        self._allowance = max(1 - rounding, 0.0) if (least > 0).all() else 0.0
        self._budget.record(bound=self._allowance * min(self._open.bound * self._unit, self._search.target))

    def _load(self, spaces: list[Workspace]) -> list[Workspace]:
        """Put the relaxation into the kernel's form, centred near the best plane, where quantiles are sought first."""
        self._loaded = problem = self._relaxation.problem
        plane = self._search.best
        heights = (problem.points @ plane.normal - plane.offset) / problem.spread(plane.normal)
        nearness = problem.weights / problem.weights.max() / (1 + heights**4)
        centred = replace(problem, points=problem.points - nearness @ problem.points / nearness.sum())
        self._working: Problem = centred.after(self._change)
        self._points = plain_array(self._working.points.T)
        self._data = self._kernel_data(problem.weights)
        self._corners = None if self.exponent else overestimates.Corners(self._working)
        return [space._replace(scores=np.zeros(len(problem.points))) for space in spaces]

    def _kernel_data(self, weights: Array) -> boxes.Data:
        scales = self._scales * self._unit / self._numerator
        return boxes.kernel_data(self._working, self._points, weights / self._numerator, scales, self.exponent)

    def run(self) -> None:
        """Work in rounds whose size is counted, not timed, so that the same limits give the same answer."""
        search, budget = self._search, self._budget
        threads = budget.threads if self.exponent else 1
        spaces = self._load([boxes.workspace(len(self._change), 0) for _ in range(threads)])
        rounds = 0
        with Workers(threads) as workers:
            while self._open.count and not search.done:
                rounds += 1
                target = min(search.target, self._ceiling) / self._unit
                if self._corners is not None:
                    self._by_corners(self._corners, spaces[0], target)
                elif rounds % 3 or self._open.count > _MOST_OPEN:
                    self._depth_first(workers, spaces, target)
                else:
                    self._best_first(spaces[0], target)
                if rounds % 50 == 0 and len(self._change) > _HARD_DIMENSIONS:
                    restart(search)
                if self._loaded is not self._relaxation.problem:
                    spaces = self._load(spaces)
                # Closed boxes are at or above the targets of their time, and targets only fall.
                bound = min(target, self._open.bound, *(space.report[boxes.UNRESOLVED] for space in spaces))
                budget.record(bound=self._allowance * bound * self._unit)

    def _depth_first(self, workers: Workers, spaces: list[Workspace], target: float) -> None:
        """Deal the lowest boxes to the threads, each of which goes depth-first for a fixed effort."""
        nodes = self._open.take(_BOXES_A_THREAD * len(spaces))
        left = int(min(self._budget.max_nodes - self._budget.nodes, 1 << 40))

        def work(i: int) -> None:
            _stack(spaces[i], nodes[i :: len(spaces)])
            boxes.explore(self._data, spaces[i], target, (left + i) // len(spaces), _EFFORT_A_ROUND, 0.0)

        workers(work, range(len(spaces)))
        for space in spaces:
            self._collect(space)

    def _best_first(self, space: Workspace, target: float) -> None:
        """Split the lowest boxes once each, with care for their bounds, so that a stopped search has a useful one."""
        for node in self._open.take(int(min(_BEST_FIRST_A_ROUND, self._budget.max_nodes - self._budget.nodes))):
            _stack(space, node[None])
            boxes.explore(self._data, space, target, int(self._budget.stop is None), math.inf, 0.8)
            self._collect(space)

    def _by_corners(self, corners: overestimates.Corners, space: Workspace, target: float) -> None:
        """Visit the lowest boxes one by one, each with an overestimate that the kernel cannot compute."""
        for node in self._open.take(16)[::-1]:
            if self._search.done:
                self._open.put(node[None])
                continue
            weights, slopes, space.vectors[boxes.WIDTHS] = corners(node[LOW], node[HIGH], int(node[NOTES, FACE]))
            space.vectors[boxes.SLOPES] = slopes * self._unit / self._numerator
            if several := len(self._working.duals) > 1:
                space.pool[:] = 0  # A cut holds only for the weights that it was made with.
            _stack(space, node[None])
            boxes.explore(self._kernel_data(weights) if several else self._data, space, target, 1, math.inf, 0.5)
            if space.report[boxes.TOP]:
                witness = space.nodes[0, WITNESS]
                value = self._working.plane(witness).value / self._unit
                if value < target:
                    space.report[boxes.FOUND], space.vectors[boxes.BEST] = value, witness
            self._collect(space)

    def _collect(self, space: Workspace) -> None:
        """Take back a thread's boxes, and follow up a better plane that it saw."""
        self._open.put(space.nodes[: int(space.report[boxes.TOP])])
        self._budget.record(nodes=int(space.report[boxes.VISITED]))
        found = space.report[boxes.FOUND] * self._unit
        if found < min(self._search.target, self._ceiling):
            stale = self._loaded is not self._relaxation.problem
            if not self._examine(self._change @ space.vectors[boxes.BEST]) and not stale:
                # The kernel and the data disagree by rounding, and the kernel can prove no more than it sees.
                self._ceiling = found - self._budget.tolerance(found) / 2


def _stack(space: Workspace, nodes: Array) -> None:
    """Make these boxes a thread's whole stack, each without a basis."""
    space.nodes[: len(nodes)] = nodes
    space.kinds[: len(nodes), 0] = boxes.COLD
    space.report[boxes.TOP] = len(nodes)
