"""Which variables are still to be read, and rearranging jumps so that blocks can be functions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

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
        return exposed | names.read(loop.test)
    return (exposed - names.bound([loop.target])) | after


def _before(statement: ast.stmt, after: set[str], at_jump: set[str]) -> set[str]:
    match statement:
        case ast.Break() | ast.Continue():
            return at_jump
        case ast.Return() | ast.Raise():
            return names.read(statement)
        case ast.If(test, body, orelse):
            arms = live_before(body, after, at_jump) | live_before(orelse, after, at_jump)
            return arms | names.read(test)
        case ast.For():
            return live_at_head(statement, after) | names.read(statement.iter)
        case ast.While():
            return live_at_head(statement, after)
        case ast.With(items, body):
            inside = live_before(body, after, at_jump) - names.bound(items)
            return inside.union(*map(names.read, items))
        case ast.Assign() | ast.FunctionDef() | ast.AnnAssign(value=ast.expr()):
            targets = getattr(statement, "targets", [getattr(statement, "target", statement)])
            return (after - names.bound(targets)) | names.read(statement)
    return after | names.read(statement) | (at_jump if any(jumps([statement])) else set())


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
    def ends(statement: ast.stmt) -> bool:
        if isinstance(statement, ast.If):
            return not falls_through(statement.body) and not falls_through(statement.orelse)
        if isinstance(statement, ast.With):
            return not falls_through(statement.body)
        return isinstance(statement, Jump | ast.Raise)

    return not any(map(ends, block))


def with_rest_inside(branch: ast.If, rest: list[ast.stmt]) -> ast.If:
    """Move what follows an `if` into each arm that reaches it."""
    body, orelse = (
        arm + rest if falls_through(arm) else arm for arm in (branch.body, branch.orelse)
    )
    return ast.copy_location(ast.If(branch.test, body, orelse), branch)


class Tangled(Exception):
    """The jumps of a block cannot be rearranged at a fair size."""


def without_jumps(
    block: list[ast.stmt], replace: Callable[[Jump], list[ast.stmt]], depth: int = 0
) -> list[ast.stmt]:
    """Rearrange a loop's body so that each jump comes last, with `replace(jump)` in its place."""
    for index, statement in enumerate(block):
        if isinstance(statement, Jump):
            return [*block[:index], *replace(statement)]
        if not any(jumps([statement])):
            continue
        if not isinstance(statement, ast.If) or depth > 8:
            raise Tangled
        branch = with_rest_inside(statement, block[index + 1 :])
        branch.body, branch.orelse = (
            without_jumps(arm, replace, depth + 1) for arm in (branch.body, branch.orelse)
        )
        branch.body = branch.body or [ast.copy_location(ast.Pass(), statement)]
        return [*block[:index], branch]
    return block
