"""Branches and loops. Those on tensors become `tf.cond` and `tf.while_loop`.

The few forms for which that would not keep Python's meaning stay as they are, and AutoGraph
converts them when the model is traced.
"""

from __future__ import annotations

import ast
import copy

from mathflow.check.state.observations import Tested
from mathflow.compile.graph import build, nodes
from mathflow.compile.graph.nodes import Region
from mathflow.compile.lowering import (
    branches,
    closures,
    expressions,
    jumps,
    liveness,
    loops,
    verbatim,
)
from mathflow.compile.lowering.problems import NeedsAutoGraph
from mathflow.compile.lowering.state import Flow, Lowering


def lower(lw: Lowering, node: ast.If | ast.For | ast.While, flow: Flow) -> Region:
    decider = node.test if isinstance(node, ast.If) else node
    on_tensor = lw.tested(decider) == "tensor"
    if isinstance(node, ast.While) and not on_tensor:
        lw.tested(node.test)
    try:
        if not on_tensor:
            plain, given = _in_python(lw, node, flow), _raising_test(lw, node)
            kept: nodes.Statement = verbatim.statement(lw, plain, flow, given)
        elif isinstance(node, ast.If):
            return branches.lower(lw, node, flow)
        else:
            return loops.lower(lw, node, flow)
    except NeedsAutoGraph:
        lw.graph.needs_autograph = True
        if on_tensor and not isinstance(node, ast.If):
            kept = loops.for_autograph(lw, node, flow)
        else:
            kept = verbatim.statement(lw, node, flow)
    deciders = [decider, getattr(node, "test", node)]
    if all(seen.on == "python" for part in deciders for seen in lw.context.all(part, Tested)):
        return [kept]
    return [kept, *_reads_for_autograph(lw, node)]


def _in_python(lw: Lowering, node: ast.If | ast.For | ast.While, flow: Flow) -> ast.stmt:
    """A loop that Python runs can still hold a `continue` that a tensor decides."""
    if isinstance(node, ast.If) or not lw.has_tensor_flow:
        return node
    if not jumps.decided_by_tensor(lw, node.body, ast.Continue):
        return node
    loop, live = copy.copy(node), liveness.live_at_head(node, flow.live)
    loop.body = jumps.without_loop_jumps(lw, node.body, live, stop=None) or [ast.Pass()]
    return loop


def _raising_test(lw: Lowering, node: ast.stmt) -> dict[ast.expr, nodes.Expr]:
    """Lower the test of `if <sizes>: raise`. Were a size dynamic, tracing would always raise."""
    if not isinstance(node, ast.If) or not lw.module.flow.carries(lw.context, node.test):
        return {}
    for arm, passing in ((node.body, False), (node.orelse, True)):
        if arm and isinstance(arm[-1], ast.Raise) and not any(liveness.jumps(arm)):
            message = ast.unparse(arm[-1])
            args = expressions.lower(lw, node.test), nodes.Literal(passing), nodes.Literal(message)
            return {node.test: nodes.Support("expected", args)}
    return {}


def _reads_for_autograph(lw: Lowering, node: ast.stmt) -> Region:
    if not (hidden := closures.hidden_from_autograph(lw, node)):
        return []
    read = nodes.Sequence(tuple(map(nodes.Name, hidden)))
    statement = build.assign(lw.graph.new_name("_captured"), read, lw.span(node))
    statement.comments = ("AutoGraph does not see that a lambda or a generator reads these.",)
    return [statement]
