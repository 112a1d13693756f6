"""Rearranging the `return`s that a tensor decides, so that each ends a function of its own."""

from __future__ import annotations

import ast
import copy

from mathflow.check.state.observations import Carried, Tested
from mathflow.check.state.values import Value
from mathflow.check.syntax import names
from mathflow.compile.lowering import conversions, liveness
from mathflow.compile.lowering.liveness import Jump
from mathflow.compile.lowering.state import Lowering


def jumps_on_tensor(lw: Lowering, body: list[ast.stmt], kind: type[Jump]) -> bool:
    return any(
        _on_tensor(lw, node) or any(jumps_on_tensor(lw, b, kind) for b in names.blocks(node))
        for node in body
        if any(isinstance(jump, kind) for jump in liveness.jumps([node]))
    )


def _on_tensor(lw: Lowering, node: ast.stmt) -> bool:
    decider = node.test if isinstance(node, ast.If) else node
    return Tested("tensor") in lw.context.all(decider, Tested)


def last(lw: Lowering, body: list[ast.stmt]) -> list[ast.stmt]:
    """Move a `return` out of a loop on a tensor, and what follows one into the other arm."""
    if not lw.has_tensor_flow:
        return body
    body = [part for node in body for part in _out_of_loop(lw, node)]
    for index, node in enumerate(body[:-1]):
        if isinstance(node, ast.If) and jumps_on_tensor(lw, [node], ast.Return):
            return [*body[:index], liveness.with_rest_inside(node, body[index + 1 :])]
    return body


def _returns(block: list[ast.stmt]) -> list[ast.Return]:
    return [jump for jump in liveness.jumps(block) if isinstance(jump, ast.Return)]


def _out_of_loop(lw: Lowering, loop: ast.stmt) -> list[ast.stmt]:
    if not isinstance(loop, ast.For | ast.While) or not _on_tensor(lw, loop):
        return [loop]
    values = (_typed(lw, node, v) for node in _returns(loop.body) for v in lw.context.values(node))
    try:
        return _Escape(lw, loop, next(values, None)).statements()
    except liveness.Tangled:
        return [loop]


def _typed(lw: Lowering, node: ast.Return, value: Value) -> Value:
    lift = conversions.agreed_lift(lw, node.value) if node.value else None
    return lift.type if lift else value


class _Escape:
    """Turns `return v` into `result = v; break`, and returns the result after the loop."""

    def __init__(self, lw: Lowering, loop: ast.For | ast.While, value: Value) -> None:
        self.lw, self.loop, self.value = lw, loop, value
        _, self.open_axes = conversions.placeholder(lw, value)
        self.result, self.returned = map(lw.graph.new_name, ("result", "returned"))
        lw.introduced |= {self.result, self.returned}

    def statements(self) -> list[ast.stmt]:
        loop, ending = self.loop, f"return {self.result}"
        endless = isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant)
        only_way_out = endless and all(isinstance(j, ast.Return) for j in liveness.jumps(loop.body))
        after = _parsed(ending, loop) if only_way_out else [self._if_returned(ending)]
        return [*self._rewritten(loop), *after]

    def _if_returned(self, jump: str) -> ast.stmt:
        (branch,) = _parsed(f"if {self.returned}: {jump}", self.loop)
        assert isinstance(branch, ast.If)
        self.lw.context.observed[branch.test].append(Tested("tensor"))
        return branch

    def _rewritten(self, node: ast.stmt) -> list[ast.stmt]:
        if isinstance(node, ast.Return):
            keep, *rest = _parsed(f"{self.result} = None; {self.returned} = True; break", node)
            assert isinstance(keep, ast.Assign)
            keep.value = node.value or keep.value
            return [keep, *rest]
        if not _returns([node]):
            return [node]
        clone = copy.copy(node)
        for field in ("body", "orelse"):
            if block := getattr(node, field, None):
                setattr(clone, field, [new for old in block for new in self._rewritten(old)])
        if not isinstance(node, ast.For | ast.While):
            return [clone]
        seen = self.lw.context.observed[clone] = [*self.lw.context.observed[node]]
        if node is self.loop:
            seen += [Carried(self.result, unset=self.value), Carried(self.returned, unset=False)]
            return [clone]
        seen += [Carried(self.result, growing=self.open_axes), Carried(self.returned)]
        return [clone, self._if_returned("break")]


def _parsed(text: str, at: ast.stmt) -> list[ast.stmt]:
    block = ast.parse(text).body
    for part in (part for statement in block for part in ast.walk(statement)):
        ast.copy_location(part, at)
    return block
