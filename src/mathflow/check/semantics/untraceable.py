"""Branches and loops on tensors that no graph can be made of, found once a model is evaluated."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from mathflow import diagnostics, limits
from mathflow.check.state.findings import Finding
from mathflow.check.state.observations import Context, Tested
from mathflow.check.syntax import names
from mathflow.check.syntax.source import excerpt
from mathflow.ops.values import Problem

TOO_DEEP = Problem(
    f"branches and loops on tensors nest past the limit of {limits.BRANCH_DEPTH}",
    diagnostics.UNSUPPORTED,
    fix="what follows an early `return` is nested in its `else`; select with `tf.where`",
)
_NAMED_PLACE = ast.Name | ast.Attribute | ast.Subscript | ast.Constant | ast.expr_context


def findings(model: Context) -> Iterator[Finding]:
    contexts = [model]
    for context in contexts:
        contexts += (child for child in context.children.values() if not child.native)
        function, observed = context.function, context.observed.values()
        if function is None or isinstance(function.node, ast.Lambda):
            continue
        if any(Tested("tensor") in seen for seen in observed):
            # A store is found again for each branch around it.
            for node, problem in dict(_problems(context, function.node.body, 0)).items():
                yield Finding.at(function.source, node, problem)


def _on_tensor(context: Context, node: ast.AST) -> bool:
    decider = node.test if isinstance(node, ast.If) else node
    return set(context.all(decider, Tested)) == {Tested("tensor")}


def _untracked_stores(context: Context, node: ast.stmt) -> Iterator[tuple[ast.AST, Problem]]:
    """AutoGraph carries `a.b` and `a[k]`, but makes a store to any other place on every path."""
    parts = (
        part for part in names.in_scope([node]) if isinstance(part, ast.Attribute | ast.Subscript)
    )
    # A store of which nothing was seen stands in an arm that is never taken.
    places = [x for x in parts if isinstance(x.ctx, ast.Store) and context.values(x.value)]
    inside = names.bound([node]) if places else set()
    for place in places:
        root: ast.expr = place
        while isinstance(root, ast.Attribute | ast.Subscript):
            root = root.value
        is_named = all(isinstance(part, _NAMED_PLACE) for part in ast.walk(place))
        is_local = isinstance(root, ast.Name) and root.id in inside
        if not (is_local or (is_named and not names.read(place) & inside)):
            message = f"`{excerpt(place)}` cannot be assigned in a branch or a loop on a tensor"
            fix = "assign a variable there and store it afterwards, or use a `tf.TensorArray`"
            yield place, Problem(message, diagnostics.UNSUPPORTED, fix=fix)


def _problems(
    context: Context, block: list[ast.stmt], depth: int, is_elif: bool = False
) -> Iterator[tuple[ast.AST, Problem]]:
    # Whether an `if` here would continue a chain, whose arms stand side by side.
    is_link = is_elif
    for node in block:
        if not _on_tensor(context, node):
            for inner in names.blocks(node):
                yield from _problems(context, inner, depth)
            is_link = False
            continue
        is_link = is_link and isinstance(node, ast.If)
        if (level := depth + (not is_link)) > limits.BRANCH_DEPTH:
            yield node, TOO_DEEP
            return
        if not (is_elif and is_link):
            yield from _untracked_stores(context, node)
        body, *otherwise = names.blocks(node)
        yield from _problems(context, body, level)
        for inner in otherwise:
            yield from _problems(context, inner, level, is_elif=len(inner) == 1)
        is_link = isinstance(node, ast.If) and isinstance(body[-1], ast.Return) and not otherwise
        returns = any(isinstance(part, ast.Return) for part in names.in_scope(body))
        if isinstance(node, ast.If) and returns:
            depth = level
