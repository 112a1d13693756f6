"""Changes to a NumPy array in place. Arrays have no identity here, so look-alikes change too."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace

from mathflow.check.evaluator import Evaluator
from mathflow.check.state.values import Either, Value
from mathflow.ops.values import Repeated, Unknown
from mathflow.shapes.tensor import Tensor


def forget_contents(ev: Evaluator, changed: Value) -> None:
    """Learn that the elements of an array change."""
    if not isinstance(changed, Tensor):
        return
    may_be_row_of_ids = changed.rank == 1 and (changed.dtype.kind == "int" or changed.count == 1)
    if not (changed.contents or changed.classes or may_be_row_of_ids):
        return

    def forgotten(held: Tensor) -> Value:
        same_numbers = changed.contents and held.contents == changed.contents
        is_row = (held.dtype, held.shape[1:]) == (changed.dtype, changed.shape)
        same_ids = held.classes and (held.classes == changed.classes or is_row)
        return replace(held, contents=None, classes=None) if same_numbers or same_ids else held

    _change_arrays(ev, forgotten)


def forget_order(ev: Evaluator, changed: Value) -> None:
    """Learn that an array is shuffled, which leaves the same class ids in it."""
    if isinstance(changed, Tensor) and (numbers := changed.contents):
        _change_arrays(ev, lambda a: a.with_contents(None) if a.contents == numbers else a)


def retype(ev: Evaluator, changed: Tensor, result: Value, syntax: ast.AST | None) -> None:
    """Learn that an array, written as `syntax`, gets another shape or dtype."""
    _change_arrays(ev, lambda held: Unknown() if held == changed else held)
    if isinstance(syntax, ast.Name) and (scope := ev.frame.scope.owner(syntax.id)):
        ev.store.assign(scope.cell(syntax.id), result)


def _change_arrays(ev: Evaluator, change: Callable[[Tensor], Value]) -> None:
    def visit(value: Value) -> Value:
        """Return the value itself if nothing in it changes."""
        match value:
            case Tensor(form="numpy"):
                return change(value)
            case tuple():
                parts = tuple(map(visit, value))
                return value if all(a is b for a, b in zip(parts, value, strict=True)) else parts
            case dict() if (new := visit(old := tuple(value.values()))) is not old:
                assert isinstance(new, tuple)
                return dict(zip(value, new, strict=True))
            case Repeated(item, length) if (new := visit(item)) is not item:
                return Repeated(new, length)
            case Either(_, then, otherwise) if (new := visit(old := (then, otherwise))) is not old:
                assert isinstance(new, tuple)
                return Either(value.condition, *new)
        return value

    for cell in [*ev.store.changes(0), *ev.frame.scope.module.cells.values()]:
        if (changed := visit(cell.value)) is not cell.value:
            ev.store.write(cell, changed)
