"""From a graph to TensorFlow source. This is the only way by which nodes come to run."""

from dataclasses import dataclass

from mathflow.emit.module import Printed, print_module
from mathflow.frontend.expansion import Expansion
from mathflow.frontend.lowering import Capture, lower
from mathflow.frontend.syntax.source import deep_recursion
from mathflow.graph.nodes import Graph
from mathflow.optimize import optimize


@dataclass(frozen=True)
class Generated:
    graph: Graph
    printed: Printed
    # What each constant and captured object of the module stands for.
    bindings: dict[str, Capture]

    @property
    def source(self) -> str:
        return self.printed.source


def generate(*expansions: Expansion) -> Generated:
    """Return the module for models that have no errors. The last is its entry."""
    lowered = lower(*expansions)
    with deep_recursion():
        optimize(lowered.graph)
        return Generated(lowered.graph, print_module(lowered.graph), lowered.bindings)
