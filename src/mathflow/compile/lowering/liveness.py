"""Where control can go in the user's syntax, and which variables are still to be read there."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from mathflow.check.syntax import names

Jump = ast.Break | ast.Continue | ast.Return


def live_before(block: list[ast.stmt], after: set[str], at_jump: set[str]) -> set[str]:
    """Return the variables whose values on entry may be read. `at_jump` is that of a `break`."""
    for statement in reversed(block):
        after = _before(statement, after, at_jump)
    return after


def live_at_head(loop: ast.For | ast.While, after: set[str]) -> set[str]:
    exposed = live_before(loop.body, set(), set()) | live_before(loop.orelse, after, after) | after
    if isinstance(loop, ast.While):
        return exposed | _read(loop.test)
    return (exposed - names.bound([loop.target])) | after


def _before(statement: ast.stmt, after: set[str], at_jump: set[str]) -> set[str]:
    match statement:
        case ast.Break() | ast.Continue():
            return at_jump
        case ast.Return() | ast.Raise():
            return _read(statement)
        case ast.If(test, body, orelse):
            arms = live_before(body, after, at_jump) | live_before(orelse, after, at_jump)
            return arms | _read(test)
        case ast.For():
            return live_at_head(statement, after) | _read(statement.iter)
        case ast.While():
            return live_at_head(statement, after)
        case ast.With(items, body):
            inside = live_before(body, after, at_jump) - names.bound(items)
            return inside.union(*map(_read, items))
        case ast.Try(body, handlers, orelse, final):
            after = live_before(final, after, at_jump)
            at_jump = at_jump | live_before(final, set(), set())
            caught = (live_before(h.body, after, at_jump) | _read(h) for h in handlers)
            return live_before(body + orelse, after, at_jump).union(*caught)
        case ast.Assign() | ast.FunctionDef() | ast.AnnAssign(value=ast.expr()):
            targets = getattr(statement, "targets", [getattr(statement, "target", statement)])
            return (after - names.bound(targets)) | _read(statement)
    return after | _read(statement) | (at_jump if any(jumps([statement])) else set())


def _read(syntax: ast.AST) -> set[str]:
    """A `:=` that may be skipped hands on the earlier value of its variable, and so reads that."""
    found = names.read(syntax)
    for node in names.in_scope([syntax]):
        if isinstance(node, ast.IfExp):
            found |= names.bound([node.body, node.orelse])
        elif isinstance(node, ast.BoolOp):
            found |= names.bound(node.values[1:])
    return found


def jumps(block: list[ast.stmt], in_loop: bool = False) -> Iterator[Jump]:
    """Yield the statements that leave a block early."""
    for statement in block:
        if isinstance(statement, ast.Return) or (isinstance(statement, Jump) and not in_loop):
            yield statement
        elif not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            for nested in names.blocks(statement):
                repeats = isinstance(statement, ast.For | ast.While) and nested is statement.body
                yield from jumps(nested, in_loop or repeats)


def falls_through(block: list[ast.stmt]) -> bool:
    """Tell whether control may reach the end of a block."""
    return not any(map(_ends, block))


def _ends(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(_, body, orelse):
            return not falls_through(body) and not falls_through(orelse)
        case ast.With(_, body):
            return not falls_through(body)
        case ast.Try(body, handlers, orelse):
            return not any(map(falls_through, [body + orelse, *(h.body for h in handlers)]))
        case ast.While(ast.Constant(endless), body) if endless:
            return not any(isinstance(jump, ast.Break) for jump in jumps(body))
    return isinstance(statement, Jump | ast.Raise)


def lasting(block: list[ast.stmt], dead_ends: set[ast.stmt]) -> set[str]:
    """Return the variables that a block assigns, but for those on the way to a `return`."""
    found: set[str] = set()
    for statement in (statement for statement in block if statement not in dead_ends):
        if not isinstance(statement, ast.If | ast.For | ast.While | ast.With):
            found |= names.bound([statement])
            continue
        header = [n for n in ast.iter_child_nodes(statement) if not isinstance(n, ast.stmt)]
        found.update(names.bound(header), *(lasting(b, dead_ends) for b in names.blocks(statement)))
    return found
