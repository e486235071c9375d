"""``lint-imports`` refuses circles between folders, except inside the certified families. This covers every module."""

import networkx as nx
import pytest


def test_no_modules_import_each_other_in_a_circle():
    modules = pytest.importorskip("grimp").build_graph("optclass", cache_dir=None)
    # The top module imports its names only for type checkers, and others import it for the version.
    importers = modules.modules - {"optclass"}
    graph = nx.DiGraph((name, used) for name in importers for used in modules.find_modules_directly_imported_by(name))
    assert graph and not [sorted(circle) for circle in nx.strongly_connected_components(graph) if len(circle) > 1]
