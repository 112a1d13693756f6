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


def lower(*expansions: Expansion, declarations: bool = True) -> Lowered:
    """Return one graph for models that have no errors. The last is its entry.

    Without `declarations`, the declared properties of matrices are neither checked nor used.
    """
    assert not any(model.footprint for model in expansions), "these reuse other models' proofs"
    with deep_recursion():
        lower_one = partial(lower_function, statements.block)
        return ModuleBuilder(expansions, lower_one, declarations).build()
