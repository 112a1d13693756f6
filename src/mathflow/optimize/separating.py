"""Moves effects out of an expression, so that the algebra that follows them can be rewritten."""

import ast
from dataclasses import replace

from mathflow.graph import nodes, walk
from mathflow.graph.nodes import Expr, Graph, Region, Statement
from mathflow.optimize.effects import Effects

_PRODUCTS = frozenset(
    ["operator.matmul", "tf.matmul", "tf.linalg.matvec", "tf.einsum", "tf.tensordot"]
)
_MOST_NODES = 200


def separated(statement: Statement, graph: Graph, known: Effects, shared: set[str]) -> Region:
    """Turn `y = dropout(x) @ a @ b` into `t = dropout(x)` and `y = t @ a @ b`.

    All that ran before the last effect moves out with it, so the order of everything is kept.
    `shared` holds the variables that an effect might rebind.
    """
    if not isinstance(statement, nodes.Assign | nodes.Return):
        return [statement]
    parts = list(walk.expressions(statement))
    last = max((i for i, part in enumerate(parts) if not known.is_pure_node(part)), default=None)
    if last is None or len(parts) > _MOST_NODES or not _has_chain(parts[last + 1 :]):
        return [statement]
    before: Region = []

    def moved(tree: Expr) -> Expr:
        if isinstance(tree, nodes.Literal) or (
            isinstance(tree, nodes.Name) and tree.name not in shared
        ):
            return tree
        line = nodes.Assign(graph.new_name("operand"), tree, span=statement.span)
        before.extend(separated(line, graph, known, shared))
        return nodes.Name(line.name, walk.type_of(tree), getattr(tree, "scalar", False))

    def without_effects(tree: Expr) -> Expr:
        operands = list(walk.operands(tree))
        if not known.is_pure_node(tree) or not all(map(_can_be_named, operands)):
            return moved(tree)
        at = max(i for i, operand in enumerate(operands) if not known.is_pure(operand))
        operands[: at + 1] = [*map(moved, operands[:at]), without_effects(operands[at])]
        return walk.map_operands(tree, lambda _: operands.pop(0))

    if not all(map(_can_be_named, walk.operands(statement.value))):
        return [statement]
    rest = replace(statement, value=without_effects(statement.value), comments=())
    before[0].comments = statement.comments
    return [*before, rest]


def _has_chain(parts: list[Expr]) -> bool:
    """Tell whether one of these is a product with another that is a product as an operand."""
    products = {id(x): x for x in parts if isinstance(x, nodes.Op) and x.name in _PRODUCTS}
    return any(id(x) in products for product in products.values() for x in walk.operands(product))


def _can_be_named(node: Expr) -> bool:
    """Slices and starred items are expressions only where they stand."""
    if isinstance(node, nodes.Sequence):
        return all(map(_can_be_named, node.items))
    starred = isinstance(node, nodes.Python) and isinstance(node.syntax, ast.Starred)
    return not starred and not isinstance(node, nodes.Slice)
