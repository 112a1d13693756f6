"""Rearranging the `return`s that a tensor decides, so that each ends a function of its own."""

from __future__ import annotations

import ast
import copy

from mathflow.frontend.lowering import conversions, liveness
from mathflow.frontend.lowering.liveness import Jump
from mathflow.frontend.lowering.state import Lowering
from mathflow.frontend.state.observations import Carried, Tested
from mathflow.frontend.state.values import Value


def jumps_on_tensor(lw: Lowering, body: list[ast.stmt], kind: type[Jump]) -> bool:
    for node in body:
        if not any(isinstance(jump, kind) for jump in liveness.jumps([node])):
            continue
        if Tested("tensor") in lw.context.all(
            node.test if isinstance(node, ast.If) else node, Tested
        ):
            return True
        if any(jumps_on_tensor(lw, inner, kind) for inner in liveness.blocks(node)):
            return True
    return False


def last(lw: Lowering, body: list[ast.stmt]) -> list[ast.stmt]:
    """Move a `return` out of a loop on a tensor, and what follows one into the other arm."""
    body = (
        [part for node in body for part in _out_of_loop(lw, node)] if lw.has_tensor_flow else body
    )
    for index, node in enumerate(body[:-1] if lw.has_tensor_flow else ()):
        if isinstance(node, ast.If) and jumps_on_tensor(lw, [node], ast.Return):
            branch = liveness.with_rest_inside(node, body[index + 1 :])
            return [*body[:index], branch]
    return body


def _out_of_loop(lw: Lowering, loop: ast.stmt) -> list[ast.stmt]:
    """Turn `return v` into `result = v; break`, and return the result after the loop."""
    if not isinstance(loop, ast.For | ast.While) or Tested("tensor") not in lw.context.all(
        loop, Tested
    ):
        return [loop]
    returns = [jump for jump in liveness.jumps(loop.body) if isinstance(jump, ast.Return)]
    values = [_returned(lw, node, value) for node in returns for value in lw.context.values(node)]
    try:
        open_axes = conversions.placeholder(lw, values[0] if values else None)[1]
    except liveness.Tangled:
        return [loop]
    result, returned = lw.graph.new_name("result"), lw.graph.new_name("returned")
    lw.introduced |= {result, returned}

    def parsed(text: str, at: ast.stmt) -> list[ast.stmt]:
        block = ast.parse(text).body
        for part in (part for statement in block for part in ast.walk(statement)):
            ast.copy_location(part, at)
        return block

    def leave_if_returned(jump: str) -> ast.stmt:
        (branch,) = parsed(f"if {returned}: {jump}", loop)
        lw.context.observed[getattr(branch, "test", branch)].append(Tested("tensor"))
        return branch

    def rewritten(node: ast.stmt) -> list[ast.stmt]:
        if isinstance(node, ast.Return):
            keep, *rest = parsed(f"{result} = None; {returned} = True; break", node)
            return [
                ast.copy_location(
                    ast.Assign(getattr(keep, "targets", []), node.value or ast.Constant(None)), node
                ),
                *rest,
            ]
        if not any(isinstance(jump, ast.Return) for jump in liveness.jumps([node])):
            return [node]
        clone = copy.copy(node)
        for field in ("body", "orelse"):
            if block := getattr(node, field, None):
                setattr(clone, field, [new for old in block for new in rewritten(old)])
        if not isinstance(node, ast.For | ast.While):
            return [clone]
        lw.context.observed[clone] += lw.context.observed[node]
        if node is not loop:
            lw.context.observed[clone] += [Carried(result, growing=open_axes), Carried(returned)]
            return [clone, leave_if_returned("break")]
        lw.context.observed[clone] += [
            Carried(result, unset=values[0]),
            Carried(returned, unset=False),
        ]
        return [clone]

    endless = (
        isinstance(loop, ast.While)
        and isinstance(loop.test, ast.Constant)
        and len(returns) == len(list(liveness.jumps(loop.body)))
    )
    return [
        *rewritten(loop),
        *(parsed(f"return {result}", loop) if endless else [leave_if_returned(f"return {result}")]),
    ]


def _returned(lw: Lowering, node: ast.Return, value: Value) -> Value:
    lift = conversions.agreed_lift(lw, node.value) if node.value else None
    return lift.type if lift else value
