"""Python's own state, changed in a branch or a loop on a tensor.

Tracing runs both arms of a branch and one trip of a loop, whatever the data. The graph can carry
what the function assigns itself: a variable, an attribute or an item. Any other change would be
made just once, always, and so is refused.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence

from mathflow import diagnostics
from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import containers
from mathflow.check.state.frames import Fork
from mathflow.check.state.observations import Carried
from mathflow.check.state.store import UNBOUND, Cell
from mathflow.check.state.values import Clash, Truth, Value
from mathflow.check.syntax import names
from mathflow.ops.literals import Repeated
from mathflow.ops.values import Problem, Scalar, Unknown
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

_Data = int | float | complex | str | Size | Truth | Scalar | Tensor


def joined(
    ev: Evaluator, start: Fork, cell: Cell, values: Sequence[Value], join: Value, node: ast.AST
) -> Value:
    """Return what a cell holds where paths meet: `join`, if the graph can carry it there."""
    if not _differ(values) or _is_assigned_here(ev, cell):
        return join
    if not cell.name:
        is_container = all(isinstance(held, tuple | dict) for held in values)
        return resized(ev, values, node, "change") if is_container else join
    if not cell.name.isidentifier() or _sets_up(ev, start):
        return join
    message = (
        f"a call changes `{cell.name}` in a branch or a loop on a tensor, and it is read later"
    )
    fix = "keep it in a `tf.Variable`, or return the new value and assign it here"
    return Clash(Problem(message, diagnostics.UNSUPPORTED, fix=fix), node)


def resized(
    ev: Evaluator, contents: Sequence[Value], node: ast.AST, verb: str = "grow or shrink"
) -> Unknown:
    """Refuse a list or a dict whose items depend on what only the graph knows."""
    if not any(isinstance(leaf, _Data) for held in contents for leaf in _leaves(held)):
        return Unknown()
    return ev.unsupported(
        node,
        f"a Python list or dict cannot {verb} in a branch or a loop on a tensor",
        "collect the values in a `tf.TensorArray`, or join them with `tf.concat`",
    )


def refuse_resized_lists(ev: Evaluator, start: Fork, node: ast.AST) -> None:
    """An arm that jumps is traced before the path that does not, which would see its changes."""
    for cell, old in ev.store.before(start.mark).items():
        new, is_list = cell.value, not cell.name and ev.store.is_older(cell, start.time)
        if is_list and isinstance(old, tuple) and isinstance(new, tuple) and len(old) != len(new):
            resized(ev, [old, new], node)


def record(ev: Evaluator, cell: Cell, values: Sequence[Value], join: Value, node: ast.AST) -> None:
    """Tell lowering that a variable passes through a branch, and what numbers must become."""
    if isinstance(join, Tensor):
        dtype = None if all(isinstance(value, Tensor) for value in values) else join.dtype
        ev.observe(node, Carried(cell.name, dtype, type=join))
    elif all(isinstance(leaf, _Data) for leaf in _leaves(join)):
        ev.observe(node, Carried(cell.name))


def _leaves(held: Value) -> list[Value]:
    items = [held.item] if isinstance(held, Repeated) else [held]
    items = list(held.values()) if isinstance(held, dict) else items
    return [leaf for item in items for leaf in containers.leaves(item)]


def _differ(values: Sequence[Value]) -> bool:
    """Tell whether the paths hold different data. Two tensors of one type are still two."""
    columns = zip(*map(_leaves, values), strict=False)
    return any(
        isinstance(a, _Data)
        and isinstance(b, _Data)
        and a is not b
        and (isinstance(a, Tensor | Scalar) or a != b)
        for a, *others in columns
        for b in others
    )


def _is_assigned_here(ev: Evaluator, cell: Cell) -> bool:
    if ev.frame.function is None:
        return True
    function, owner = ev.frame.function.node, ev.frame.scope.owner(cell.name)
    if owner and owner.cells.get(cell.name) is cell:
        declared = names.declared(function)
        return owner is ev.frame.scope or cell.name in set().union(*declared[:3])
    return any(
        cell.name.endswith(node.attr) if isinstance(node, ast.Attribute) else not cell.name
        for node in names.in_scope(names.body_of(function))
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)
    )


def _sets_up(ev: Evaluator, start: Fork) -> bool:
    """A layer that makes its weights at its first call also notes that it has, which is right."""
    own = set(ev.frame.scope.cells.values())
    return any(
        (old is None or old is UNBOUND) and cell not in own and ev.store.is_older(cell, start.time)
        for cell, old in ev.store.before(start.mark).items()
    )
