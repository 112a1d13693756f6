"""From a graph to TensorFlow source. This is the only way by which nodes come to run."""

from dataclasses import dataclass
from functools import cached_property

from mathflow.check.expansion import Expansion
from mathflow.check.syntax.source import deep_recursion
from mathflow.compile.graph.nodes import Graph
from mathflow.compile.lowering import Capture, lower
from mathflow.compile.optimize import optimize
from mathflow.rewrite.module import Printed, print_module


@dataclass(frozen=True)
class Generated:
    graph: Graph
    # The module without the user's comments, which are not worth loading libcst for in a run.
    printed: Printed
    # What each constant and captured object of the module stands for.
    bindings: dict[str, Capture]
    # The graph as it was before printing took names from it.
    _unprinted: Graph

    @cached_property
    def source(self) -> str:
        """The same code as `printed`, with the user's comments and paragraphs."""
        with deep_recursion():
            return print_module(self._unprinted.fork(), with_users_comments=True).source


def generate(*expansions: Expansion) -> Generated:
    """Return the module for models that have no errors. The last is its entry."""
    lowered = lower(*expansions)
    with deep_recursion():
        optimize(graph := lowered.graph)
        unprinted, printed = graph.fork(), print_module(graph, with_users_comments=False)
        return Generated(graph, printed, lowered.bindings, unprinted)
