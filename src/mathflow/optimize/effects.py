"""Which code is pure, and in what order the rest runs."""

import ast
from collections.abc import Iterable

from mathflow.graph import nodes, walk
from mathflow.graph.nodes import Expr, Function, Graph, Statement
from mathflow.optimize.values import MEASURES

# Syntax that runs each of its operands exactly once, in order.
_EAGER = (ast.Call, ast.Tuple, ast.List, ast.BinOp, ast.UnaryOp, ast.Attribute, ast.Subscript)
_INERT = (
    *(nodes.Hole, ast.Name, ast.Constant, ast.keyword),
    *(ast.expr_context, ast.operator, ast.unaryop),
)
_NUMBER_DEPTH = 8


class Effects:
    """Answers for one graph, and remembers the answer for each function."""

    def __init__(self, graph: Graph) -> None:
        self._math = {name for name, module in graph.imports.items() if module == "math"}
        self._pure_functions: dict[Function, bool] = {}

    def is_pure(self, tree: Expr) -> bool:
        return all(map(self.is_pure_node, walk.expressions(tree)))

    def is_pure_node(self, node: Expr) -> bool:
        """Tell whether a node, apart from its operands, can be merged, moved or dropped."""
        match node:
            case nodes.Op():
                return not node.effect
            case nodes.Support():
                return node.name in MEASURES
            case nodes.Invoke():
                return self._is_pure_function(node.function)
            case nodes.Python():
                return self._is_arithmetic(node, _NUMBER_DEPTH)
        return True

    def _is_pure_function(self, function: Function) -> bool:
        if function not in self._pure_functions:
            # The answer for a function that calls itself.
            self._pure_functions[function] = False
            self._pure_functions[function] = all(
                isinstance(line, nodes.Assign | nodes.Return) and self.is_pure(line.value)
                for line in function.body
            )
        return self._pure_functions[function]

    def _is_arithmetic(self, node: Expr, depth: int) -> bool:
        """Tell whether this is arithmetic on Python numbers and sizes, such as `math.sqrt(d)`."""
        match node:
            case nodes.Name() | nodes.Attribute():
                return node.scalar
            case nodes.Literal():
                return isinstance(node.value, int | float)
            case nodes.Support():
                return node.name == "size"
            case nodes.Python() if depth:
                inputs = self._arithmetic_inputs(node)
                return inputs is not None and all(self._is_arithmetic(x, depth - 1) for x in inputs)
        return False

    def _arithmetic_inputs(self, node: nodes.Python) -> Iterable[Expr] | None:
        parts: list[ast.expr]
        match node.syntax:
            case ast.BinOp(left=left, right=right):
                parts = [left, right]
            case ast.UnaryOp(operand=operand):
                parts = [operand]
            case ast.Call(func=callee, args=parts, keywords=[]) if self._is_math(callee, node):
                pass
            case _:
                return None
        if not all(isinstance(part, nodes.Hole | ast.Constant) for part in parts):
            return None
        return [node.operands[part.index] for part in parts if isinstance(part, nodes.Hole)]

    def _is_math(self, callee: ast.expr, call: nodes.Python) -> bool:
        match call.operands[callee.index] if isinstance(callee, nodes.Hole) else callee:
            case nodes.Attribute(owner=nodes.Name(name=name)):
                return name in self._math
            case ast.Attribute(value=ast.Name(id=name)):
                return name in self._math
        return False


def is_eager(node: Expr) -> bool:
    """Tell whether a node runs each of its operands once, before it does anything itself."""
    if not isinstance(node, nodes.Python):
        return True
    _, *inside = ast.walk(node.syntax)
    plain = all(isinstance(part, (*_INERT, ast.Attribute)) for part in inside)
    return plain and isinstance(node.syntax, _EAGER)


def first_operand(statement: Statement) -> Expr | None:
    """Return the expression that a statement runs once, before it does anything else."""
    match statement:
        case nodes.Assign() | nodes.Return():
            return statement.value
        case nodes.Verbatim(syntax=ast.Expr() | ast.Assign() as syntax):
            if isinstance(syntax.value, nodes.Hole):
                return statement.operands[syntax.value.index]
    return None
