"""Expression nodes as Python syntax."""

from __future__ import annotations

import ast
import copy
import math
from collections.abc import Callable
from typing import Any, TypeVar

from mathflow.compile.graph import nodes
from mathflow.compile.graph.nodes import Expr, Function, Graph, Hole
from mathflow.shapes.dtypes import DType

_Syntax = TypeVar("_Syntax", bound=ast.AST)
_BINARY: dict[str, ast.operator] = {
    "add": ast.Add(),
    "sub": ast.Sub(),
    "mul": ast.Mult(),
    "matmul": ast.MatMult(),
    "truediv": ast.Div(),
    "floordiv": ast.FloorDiv(),
    "mod": ast.Mod(),
    "pow": ast.Pow(),
    "and_": ast.BitAnd(),
    "or_": ast.BitOr(),
    "xor": ast.BitXor(),
}
_COMPARISONS: dict[str, ast.cmpop] = {
    "lt": ast.Lt(),
    "le": ast.LtE(),
    "gt": ast.Gt(),
    "ge": ast.GtE(),
    "eq": ast.Eq(),
    "ne": ast.NotEq(),
}
_UNARY: dict[str, ast.unaryop] = {"neg": ast.USub(), "pos": ast.UAdd(), "invert": ast.Invert()}
# Python's parser allows 200 open brackets, which a long chain of `tf.matmul(` would use up.
_MOST_NESTED_CALLS = 40


class Writer:
    def __init__(
        self,
        graph: Graph,
        function_name: Callable[[Function], str],
        support_name: Callable[[str], str],
    ) -> None:
        self.function_name, self.support_name = function_name, support_name
        self.tf = next(alias for alias, module in graph.imports.items() if module == "tensorflow")
        self._names = graph.names
        self._depth = 0

    def expression(self, node: Expr) -> ast.expr:
        match node:
            case nodes.Name(name):
                return ast.Name(name)
            case nodes.Attribute(owner, name):
                return ast.Attribute(self.expression(owner), name)
            case nodes.Literal(value):
                return self.data(value)
            case nodes.Constant(value, type):
                return ast.Call(
                    self.tensorflow("tf.constant"), [self.data(value), self.data(type.dtype)], []
                )
            case nodes.Op():
                return self._op(node)
            case nodes.Sequence(items, is_list):
                return (ast.List if is_list else ast.Tuple)(
                    [self.expression(item) for item in items]
                )
            case nodes.Slice(start, stop, step):
                return ast.Slice(
                    *[self.expression(part) if part else None for part in (start, stop, step)]
                )
            case nodes.Support(name, args):
                return self._call(ast.Name(self.support_name(name)), args, ())
            case nodes.Invoke(function, args, kwargs):
                return self._call(ast.Name(self.function_name(function)), args, kwargs)
            case nodes.Reference(function):
                return ast.Name(self.function_name(function))
            case nodes.Python(syntax, operands):
                return self.filled(syntax, operands)

    def filled(self, syntax: _Syntax, operands: tuple[Expr, ...]) -> _Syntax:
        """Return a copy of syntax with an operand in each hole."""

        def fill(part: Any) -> Any:
            if isinstance(part, Hole):
                return self.expression(operands[part.index])
            if isinstance(part, list):
                return [fill(item) for item in part]
            if not isinstance(part, ast.AST):
                return part
            clone = copy.copy(part)
            for name, value in ast.iter_fields(part):
                setattr(clone, name, fill(value))
            return clone

        result: _Syntax = fill(syntax)
        return result

    def tensorflow(self, path: str) -> ast.expr:
        found: ast.expr = ast.Name(self.tf)
        for part in path.split(".")[1:]:
            found = ast.Attribute(found, part)
        return found

    def data(self, value: Any) -> ast.expr:
        if isinstance(value, list | tuple):
            return (ast.List if isinstance(value, list) else ast.Tuple)(
                [self.data(item) for item in value]
            )
        if isinstance(value, DType):
            return self.tensorflow(f"tf.{value.name}")
        if isinstance(value, float) and not math.isfinite(value) and "float" not in self._names:
            return ast.Call(ast.Name("float"), [ast.Constant(str(value))], [])
        if isinstance(value, int | float) and repr(value).startswith("-"):
            # As an operator, so that `(-2) ** x` keeps its brackets.
            return ast.UnaryOp(ast.USub(), ast.Constant(-value))
        return ast.Constant(value)

    def _call(
        self, callee: ast.expr, args: tuple[Expr, ...], kwargs: tuple[tuple[str, Expr], ...]
    ) -> ast.expr:
        self._depth += 1
        keywords = [ast.keyword(name, self.expression(value)) for name, value in kwargs]
        call = ast.Call(callee, [self.expression(arg) for arg in args], keywords)
        self._depth -= 1
        return call

    def _op(self, node: nodes.Op) -> ast.expr:
        family, _, name = node.name.partition(".")
        if family == "tf":
            return self._call(self.tensorflow(node.spelling or node.name), node.args, node.kwargs)
        if name == "abs" or (name == "matmul" and self._depth < _MOST_NESTED_CALLS):
            return self._call(self.tensorflow(f"tf.{name}"), node.args, ())
        first, *rest = [self.expression(arg) for arg in node.args]
        if name == "getitem":
            return ast.Subscript(first, rest[0])
        if name in _COMPARISONS:
            return ast.Compare(first, [_COMPARISONS[name]], rest)
        return (
            ast.BinOp(first, _BINARY[name], rest[0]) if rest else ast.UnaryOp(_UNARY[name], first)
        )
