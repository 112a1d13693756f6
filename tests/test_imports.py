"""No import goes in a circle, counting those inside functions and those only for types."""

import graphlib

import grimp
import pytest


def test_there_is_no_import_circle():
    graph = grimp.build_graph("mathflow", "mathflow_mypy", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as circle:
        pytest.fail(" imports ".join(reversed(circle.args[1])))
