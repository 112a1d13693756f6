"""Values that are never read, for the paths through a graph on which a variable has none."""

from __future__ import annotations

import ast

from mathflow.check.semantics import containers
from mathflow.check.state.store import UNBOUND, Cell
from mathflow.check.state.values import Dict, External, List, Value
from mathflow.check.syntax import names
from mathflow.compile.graph import build, nodes, walk
from mathflow.compile.graph.nodes import Expr
from mathflow.compile.lowering import conversions
from mathflow.compile.lowering.module import constant_data
from mathflow.compile.lowering.problems import NeedsAutoGraph
from mathflow.compile.lowering.state import Lowering
from mathflow.ops.values import Scalar
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor


def of(lw: Lowering, value: Value) -> tuple[Expr, tuple[tuple[int, ...], ...]]:
    """Return something of a value's type, and for each leaf the axes whose size it had to guess."""
    if isinstance(value, tuple) and value:
        parts, axes = zip(*(of(lw, part) for part in value), strict=True)
        return nodes.Sequence(parts), sum(axes, ())
    if items := _items(value):
        values, axes = of(lw, items)
        return nodes.Sequence(walk.operands(values), is_list=True), axes
    if entries := _entries(value):
        values, axes = of(lw, tuple(entries.values()))
        return build.record(list(entries), walk.operands(values)), axes
    if isinstance(value, int | float | Size):
        return nodes.Literal(0 if isinstance(value, Size) else type(value)()), ((),)
    if not isinstance(value, Tensor):
        raise NeedsAutoGraph
    if value.rank is None and (like := conversions.parameter_like(lw, value)):
        return nodes.Op("tf.zeros_like", (like,)), ((),)
    if value.rank is None or (dtype := conversions.dtype_node(lw, value.dtype)) is None:
        raise NeedsAutoGraph
    sizes = [conversions.size_node(lw, axis) for axis in value.shape]
    guessed = tuple(i - len(sizes) for i, size in enumerate(sizes) if size == nodes.Literal(None))
    shape = tuple(nodes.Literal(0) if size == nodes.Literal(None) else size for size in sizes)
    return nodes.Op("tf.zeros", (nodes.Sequence(shape, is_list=True), dtype)), (guessed,)


def _items(value: Value) -> tuple[Value, ...]:
    held = value.cell.value if isinstance(value, List) and value.kind == "list" else None
    return held if isinstance(held, tuple) else ()


def _entries(value: Value) -> dict[str, Value]:
    """Return the items of a dict with known names, in the order in which TensorFlow flattens it."""
    held = value.cell.value if isinstance(value, Dict) else None
    is_named = isinstance(held, dict) and all(isinstance(key, str) for key in held)
    return {key: held[key] for key in sorted(held)} if is_named and isinstance(held, dict) else {}


def is_exact(lw: Lowering, value: Value) -> bool:
    """Tell whether a value is tensors alone, of which a placeholder would hide no static size."""
    if isinstance(value, tuple):
        return all(is_exact(lw, part) for part in value)
    return isinstance(value, Tensor) and not any(of(lw, value)[1])


def is_python_only(lw: Lowering, name: str, given: list[Value], objects_too: bool) -> bool:
    """Tell whether a variable has one assignment in all, of a value that is no part of a graph.

    An object may hold tensors out of our sight, and so counts only with `objects_too`.
    """
    mentions = lw.module.flow.mentions(lw.root, name)
    parameters = {parameter.arg for parameter in names.parameters(lw.enclosing[-1].args)}
    stores = [mention for mention in mentions if not isinstance(mention.ctx, ast.Load)]
    if (
        not given
        or len(stores) != 1
        or name in parameters | names.declared(lw.enclosing[-1]).nonlocals
    ):
        return False
    if any(lw.module.flow.carries(lw.context, mention) for mention in mentions):
        return False
    if objects_too and not any(map(containers.holds_tensors, given)):
        return True
    return all(isinstance(v, External | Scalar) or constant_data(v) is not UNBOUND for v in given)


def are_alike(values: list[Value]) -> bool:
    return all(isinstance(value, Tensor) and value == values[0] for value in values)


def common(values: list[Value]) -> Value:
    """Return a value whose placeholder can meet any of these at the end of a branch."""
    if values and all(map(_items, values)):
        return List(Cell(common([_items(value) for value in values])))
    if len({tuple(_entries(value)) for value in values}) == 1 and _entries(values[0]):
        columns = {key: [_entries(value)[key] for value in values] for key in _entries(values[0])}
        return Dict(Cell({key: common(column) for key, column in columns.items()}))
    tuples = [value for value in values if isinstance(value, tuple)]
    if len(tuples) == len(values) and len(set(map(len, tuples))) == 1:
        return tuple(common(list(parts)) for parts in zip(*tuples, strict=True))
    tensors = [value for value in values if isinstance(value, Tensor)]
    if tuples or not values or len({(tensor.dtype, len(tensor.shape)) for tensor in tensors}) > 1:
        raise NeedsAutoGraph
    if not tensors:
        return values[0]
    axes = zip(*(tensor.shape for tensor in tensors), strict=True)
    return tensors[0].with_shape([a[0] if len(set(a)) == 1 else Size.fresh() for a in axes])
