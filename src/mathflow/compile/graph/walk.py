"""Generic traversal of nodes."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from mathflow.compile.graph.nodes import (
    Assign,
    Attribute,
    Define,
    Expr,
    Invoke,
    Op,
    Python,
    Region,
    Return,
    Sequence,
    Slice,
    Statement,
    Support,
    Verbatim,
)
from mathflow.shapes.tensor import Tensor


def type_of(node: Expr) -> Tensor | None:
    found: Tensor | None = getattr(node, "type", None)
    return found


def operands(node: Expr | Statement) -> tuple[Expr, ...]:
    """Return the expressions directly inside a node, in the order in which Python runs them."""
    match node:
        case Op() | Invoke():
            return (*node.args, *(value for _, value in node.kwargs))
        case Support():
            return node.args
        case Python() | Verbatim():
            return node.operands
        case Sequence():
            return node.items
        case Slice():
            return tuple(part for part in (node.start, node.stop, node.step) if part is not None)
        case Attribute():
            return (node.owner,)
        case Assign() | Return():
            return (node.value,)
        case Define():
            return node.function.defaults
    return ()


def map_operands(node: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Return a copy of the node with `change` applied to each of its operands."""
    match node:
        case Op() | Invoke():
            args = tuple([change(arg) for arg in node.args])
            return replace(node, args=args, kwargs=tuple([(k, change(v)) for k, v in node.kwargs]))
        case Support():
            return replace(node, args=tuple([change(arg) for arg in node.args]))
        case Python():
            return replace(node, operands=tuple([change(part) for part in node.operands]))
        case Sequence():
            return replace(node, items=tuple([change(item) for item in node.items]))
        case Slice():
            return Slice(*(part and change(part) for part in (node.start, node.stop, node.step)))
        case Attribute():
            return replace(node, owner=change(node.owner))
    return node


def map_statement(statement: Statement, change: Callable[[Expr], Expr]) -> Statement:
    """Return a copy of the statement with `change` applied to each of its operands."""
    match statement:
        case Assign() | Return():
            return replace(statement, value=change(statement.value))
        case Verbatim():
            return replace(statement, operands=tuple([change(x) for x in statement.operands]))
    return replace(statement)


def expressions(node: Expr | Statement) -> Iterator[Expr]:
    """Yield every expression in a node, operands before their users. Regions are not entered."""
    pending: list[tuple[Expr | Statement, bool]] = [(node, False)]
    while pending:
        current, opened = pending.pop()
        if not opened:
            pending.append((current, True))
            pending += [(operand, False) for operand in reversed(operands(current))]
        elif not isinstance(current, Statement):
            yield current


def regions(statement: Statement) -> tuple[Region, ...]:
    if isinstance(statement, Define):
        return (statement.function.body,)
    return statement.regions if isinstance(statement, Verbatim) else ()


def statements(region: Region) -> Iterator[Statement]:
    """Yield every statement, those of nested regions and functions too."""
    for statement in region:
        yield statement
        for inner in regions(statement):
            yield from statements(inner)
