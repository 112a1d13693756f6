"""Building the nodes that hold Python syntax."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from mathflow.compile.graph import nodes
from mathflow.compile.graph.nodes import Expr, Hole
from mathflow.shapes.origin import Span

_Call = TypeVar("_Call", bound=nodes.Call)


def call(callee: Expr, *args: Expr, **kwargs: Expr) -> nodes.Call:
    return call_of(nodes.Call, callee, args, kwargs)


def call_of(
    kind: type[_Call],
    callee: Expr,
    args: Sequence[Expr],
    kwargs: Mapping[str, Expr] | None = None,
    **facts: Any,
) -> _Call:
    """Return a call of some kind. `facts` are the other fields of that kind."""
    kwargs = kwargs or {}
    keywords = [ast.keyword(name, Hole(i)) for i, name in enumerate(kwargs, len(args) + 1)]
    syntax = ast.Call(Hole(0), [Hole(index + 1) for index in range(len(args))], keywords)
    return kind(syntax, (callee, *args, *kwargs.values()), **facts)


def method(owner: Expr, name: str, *args: Expr) -> nodes.Call:
    return call(nodes.Attribute(owner, name), *args)


def operator(left: Expr, op: ast.operator | ast.cmpop | ast.boolop, right: Expr) -> nodes.Python:
    """Return one of Python's own operators, for operands that need not be tensors."""
    syntax: ast.expr
    if isinstance(op, ast.operator):
        syntax = ast.BinOp(Hole(0), op, Hole(1))
    elif isinstance(op, ast.cmpop):
        syntax = ast.Compare(Hole(0), [op], [Hole(1)])
    else:
        syntax = ast.BoolOp(op, [Hole(0), Hole(1)])
    return nodes.Python(syntax, (left, right))


def item(owner: Expr, index: int) -> nodes.Python:
    return nodes.Python(ast.Subscript(Hole(0), Hole(1)), (owner, nodes.Literal(index)))


def record(keys: Sequence[str], values: Sequence[Expr]) -> nodes.Python:
    syntax = ast.Dict([ast.Constant(key) for key in keys], [Hole(i) for i in range(len(keys))])
    return nodes.Python(syntax, tuple(values))


def named(name: str, value: Expr) -> nodes.Python:
    """Return `name := value`."""
    return nodes.Python(ast.NamedExpr(ast.Name(name, ast.Store()), Hole(0)), (value,))


def parameters(names: Sequence[str], with_defaults: Sequence[str] = ()) -> ast.arguments:
    """Return a function's parameters. The defaults are the first holes."""
    args = [ast.arg(name) for name in (*names, *with_defaults)]
    return ast.arguments([], args, None, [], [], None, [Hole(i) for i in range(len(with_defaults))])


def thunk(value: Expr, own: Sequence[str] = ()) -> nodes.Python:
    """Return a lambda that gives a value, and starts with its own copy of some variables."""
    syntax = ast.Lambda(parameters([], own), Hole(len(own)))
    return nodes.Python(syntax, (*map(nodes.Name, own), value))


def run(value: Expr, span: Span) -> nodes.Verbatim:
    return nodes.Verbatim(ast.Expr(Hole(0)), (value,), span=span)


def assign(name: str, value: Expr, span: Span) -> nodes.Verbatim:
    """Return an assignment that the optimizer keeps, whether or not it sees a use."""
    syntax = ast.Assign([ast.Name(name, ast.Store())], Hole(0))
    return nodes.Verbatim(syntax, (value,), binds=frozenset([name]), span=span)


def unpack(names: Sequence[str], value: Expr, span: Span) -> nodes.Verbatim:
    targets = ast.Tuple([ast.Name(name, ast.Store()) for name in names], ast.Store())
    syntax = ast.Assign([targets], Hole(0))
    return nodes.Verbatim(syntax, (value,), binds=frozenset(names), span=span)
