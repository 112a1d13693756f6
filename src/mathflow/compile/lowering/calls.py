"""Calls that run as they are written, with what the checker knew of them."""

from __future__ import annotations

import ast
from functools import partial

from mathflow.check.state.work import RanLayer
from mathflow.compile.graph import build, nodes
from mathflow.compile.graph.nodes import Expr
from mathflow.compile.lowering import references
from mathflow.compile.lowering.state import Lowering
from mathflow.shapes.tensor import Tensor

_KERAS_OPS = "tf.keras.ops."
# By the function's name in `tf` or in `keras.ops`.
_CONTROL_FLOW: dict[str, type[nodes.ControlFlow]] = {
    **dict.fromkeys(["cond", "case", "switch_case", "switch"], nodes.Branch),
    **dict.fromkeys(["while_loop", "fori_loop", "scan", "foldl", "foldr"], nodes.Loop),
    **dict.fromkeys(["map_fn", "vectorized_map", "map"], nodes.Map),
}


def typed(
    lw: Lowering,
    node: ast.Call,
    callee: Expr,
    args: tuple[Expr, ...],
    kwargs: tuple[tuple[str, Expr], ...],
) -> nodes.Call:
    name, type_ = references.tensorflow_name(lw, node.func) or "", lw.type_of(node)
    of_kind = partial(build.call_of, callee=callee, args=args, kwargs=dict(kwargs), type=type_)
    if kind := _CONTROL_FLOW.get(name.removeprefix(_KERAS_OPS).removeprefix("tf.")):
        return of_kind(kind, results=_results(lw, node))
    if name.startswith(_KERAS_OPS):
        return of_kind(nodes.KerasOp, name=name.removeprefix(_KERAS_OPS))
    # A layer that is called on several visits is one layer.
    if ran := {id(seen.owner): seen.built.name for seen in lw.context.all(node, RanLayer)}:
        return of_kind(nodes.LayerCall, layers=tuple(x.rpartition(".")[2] for x in ran.values()))
    return of_kind(nodes.Call)


def _results(lw: Lowering, node: ast.Call) -> nodes.Types:
    visits = [seen if isinstance(seen, tuple) else (seen,) for seen in lw.context.values(node)]
    return tuple(
        first if isinstance(first, Tensor) and all(first == other for other in others) else None
        for first, *others in zip(*visits, strict=False)
    )
