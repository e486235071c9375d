"""No false proof and no invalid bound, on seeded problems against brute force."""

import os

import numpy as np
import pytest

from optclass.prototypes.heuristics import local_search as heuristics
from tests.prototypes.conftest import slice_finely
from tests.prototypes.oracle import brute_force, random_problem

FIRST = int(os.environ.get("OPTCLASS_CAMPAIGN_SEED", "0"))
COUNT = int(os.environ.get("OPTCLASS_CAMPAIGN", "150"))


@pytest.mark.parametrize("first", range(FIRST, FIRST + COUNT, 50))
def test_proofs_and_bounds_agree_with_brute_force(first, solve, monkeypatch):
    for seed in range(first, min(first + 50, FIRST + COUNT)):
        problem, random = random_problem(seed), np.random.default_rng(seed)
        optimum = brute_force(**problem)
        with monkeypatch.context() as patch:
            if seed % 3:  # A poor start, so that a wrongly pruned optimum shows.
                patch.setattr(heuristics, "descend", lambda walker, steps: None)
            if seed % 2:  # Tiny slices, so that small problems meet the probes, the threads and the ladder.
                slice_finely(patch)
            options = {"method": "branch_bound", "n_jobs": 1 + seed % 5 // 4, "random_state": seed}
            proved = solve(problem, **options)
            assert proved.status == "optimal", seed
            assert proved.objective == pytest.approx(optimum, rel=1e-12, abs=0), seed

            limit = int(random.integers(proved.nodes + 1))
            stopped = solve(problem, max_nodes=limit, **options)
            assert stopped.nodes <= limit, seed
            assert stopped.lower_bound <= optimum * (1 + 1e-12), seed
            assert stopped.status == "node_limit" or stopped.objective == pytest.approx(optimum, rel=1e-12, abs=0), seed

            rough = solve(problem, rel_gap=0.3, **options)
            assert rough.status == "optimal", seed
            assert 0.7 * rough.objective <= rough.lower_bound <= optimum * (1 + 1e-12), seed
