"""From syntax and what the evaluator saw of it to a graph.

Lowering keeps the structure of the user's code. Where the evaluator is sure of a piece of syntax it
becomes a typed node; anywhere else it stays the Python that it was, and so keeps its meaning.
"""

from functools import partial

from mathflow.check.expansion import Expansion
from mathflow.check.syntax.source import deep_recursion
from mathflow.compile.lowering import statements
from mathflow.compile.lowering.functions import lower_function
from mathflow.compile.lowering.module import Capture, Lowered, ModuleBuilder
from mathflow.compile.lowering.problems import refusal

__all__ = ["Capture", "Lowered", "lower", "refusal"]


def lower(*expansions: Expansion) -> Lowered:
    """Return one graph for models that have no errors. The last is its entry."""
    with deep_recursion():
        return ModuleBuilder(expansions, partial(lower_function, statements.block)).build()
