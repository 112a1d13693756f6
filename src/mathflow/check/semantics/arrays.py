"""NumPy arrays, as far as a model's constants need them. Their mistakes are left to NumPy."""

from __future__ import annotations

import ast
from dataclasses import replace
from itertools import takewhile

from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import containers, numpy_behavior, tensors
from mathflow.check.state.values import External, Invocation, List, Value
from mathflow.ops.checks import Checks
from mathflow.ops.literals import describe
from mathflow.ops.values import Problem, Unknown, UnknownResult
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Shape, Tensor

_DEFAULTS = {
    "bool": dtypes.BOOL,
    "int": dtypes.INT64,
    "float": dtypes.FLOAT64,
    "complex": dtypes.COMPLEX128,
}
_ORDER = list(_DEFAULTS)


def array(dtype: DType, shape: Shape) -> Tensor:
    return Tensor(dtype, shape, "numpy")


def dtype_of(value: Value, default: DType) -> DType:
    """Read a `dtype=` argument as NumPy does, for which `float` is float64."""
    name = value.name.removeprefix("builtins.") if isinstance(value, External) else value
    if isinstance(name, str):
        return _DEFAULTS.get(name) or dtypes.from_name(name) or dtypes.ANY
    return default if value is None else value if isinstance(value, DType) else dtypes.ANY


def as_array(ev: Evaluator, value: Value, node: ast.AST) -> Tensor | None:
    ev.literal_uses.record(value, "python")
    if isinstance(value, Tensor):
        return replace(value, form="numpy")
    try:
        data = describe(tensors.as_data(ev, value, node), ev.solver)
    except (UnknownResult, Problem):
        return None
    inner = [leaf.dtype for leaf in containers.leaves(value) if isinstance(leaf, Tensor)]
    dtype = promote(inner) if inner else _DEFAULTS.get(data.natural.kind, data.natural)
    return array(dtype, data.shape).with_contents(data.elements if dtype.kind == "int" else None)


def forget_contents(ev: Evaluator, changed: Value) -> None:
    """Learn that an array is changed in place, in each variable and attribute that holds it."""
    if not isinstance(changed, Tensor) or not changed.contents:
        return
    for cell in [*ev.store.changes(0), *ev.frame.scope.module.cells.values()]:
        held = cell.value
        if isinstance(held, Tensor) and held.form == "numpy" and held.contents == changed.contents:
            ev.store.write(cell, held.with_contents(None))


def forget_type(ev: Evaluator, changed: Tensor) -> None:
    """Learn that an array gets another shape or dtype in place, as by `a.shape = ...`."""
    for cell in [*ev.store.changes(0), *ev.frame.scope.module.cells.values()]:
        held = cell.value
        if isinstance(held, Tensor) and held.form == "numpy" and held == changed:
            ev.store.write(cell, Unknown())


def promote(kinds: list[DType]) -> DType:
    if len(set(kinds)) == 1:
        return kinds[0]
    if any(dtype.generic or dtype.kind not in _ORDER for dtype in kinds):
        return dtypes.ANY
    numbers = [dtype for dtype in kinds if dtype != dtypes.BOOL]
    if len({dtype.kind for dtype in numbers}) == 1:
        return max(numbers, key=lambda dtype: dtype.bits or 0)
    widest = _DEFAULTS[max((dtype.kind for dtype in numbers), key=_ORDER.index)]
    return widest if any((d.bits or 0) >= 32 and d.kind == "int" for d in numbers) else dtypes.ANY


def floating(dtype: DType) -> DType:
    return dtypes.FLOAT64 if dtype.kind in ("int", "bool") else dtype


def arithmetic(ev: Evaluator, name: str, call: Invocation) -> Value:
    operands = [found for v in call.args if (found := as_array(ev, v, call.node))]
    shape = result_shape(ev, name, operands) if len(operands) == len(call.args) else None
    if shape is None:
        return ev.unknown(call.node, "this NumPy arithmetic is not followed")
    if name in ("lt", "le", "gt", "ge", "eq", "ne"):
        return array(dtypes.BOOL, shape)
    pairs = list(zip(call.args, operands, strict=True))
    firm = [operand.dtype for value, operand in pairs if isinstance(value, Tensor) or operand.shape]
    dtype = result_dtype(firm, [operand.dtype for operand in operands])
    return array(floating(dtype) if name == "truediv" else dtype, shape)


def result_dtype(firm: list[DType], weak: list[DType]) -> DType:
    """A Python number, whose dtype is weak, takes that of the arrays unless its kind is higher."""
    dtype = promote(firm or weak)
    for other in weak:
        kinds = (other.kind, dtype.kind)
        if set(kinds) <= set(_ORDER) and _ORDER.index(other.kind) > _ORDER.index(dtype.kind):
            dtype = dtypes.complex_of(dtype) if kinds == ("complex", "float") else other
    return dtype


def picked(ev: Evaluator, source: Tensor, where: tuple[Value, ...], call: Invocation) -> Value:
    """Index with arrays that stand side by side, after any slices: `table[:, rows, columns]`."""
    slices = list(takewhile(lambda part: isinstance(part, slice), where))
    picks = [as_array(ev, part, call.node) for part in takewhile(_picks, where[len(slices) :])]
    known = [pick for pick in picks if pick and pick.rank is not None]
    after = where[len(slices) + len(picks) :]
    if picks and len(known) == len(picks) and all(isinstance(part, slice) for part in after):
        masks = [pick for pick in known if pick.dtype == dtypes.BOOL]
        taken = len(known) + sum(len(mask.shape) - 1 for mask in masks)
        shape = (Size.fresh(),) if masks else result_shape(ev, "indexing", known)
        whole = (*slices, *[slice(None)] * taken, *after)
        rest = index(ev, source, call.passing(source, whole))
        if shape is not None and isinstance(rest, Tensor) and rest.rank is not None:
            at = len(slices)
            return array(source.dtype, (*rest.shape[:at], *shape, *rest.shape[at + taken :]))
    return ev.unknown(call.node, "this NumPy indexing is not followed")


def _picks(part: Value) -> bool:
    return isinstance(part, Tensor | List | int | Size)


def result_shape(ev: Evaluator, name: str, operands: list[Tensor]) -> Shape | None:
    checks = Checks(name, ev.solver)
    with ev.quietly():
        try:
            if name != "matmul":
                return checks.broadcast(*(operand.shape for operand in operands))
            a, b = map(checks.ranked, operands)
            return (*checks.broadcast(a[:-2], b[:-2]), *a[-2:-1], *b[1:][-1:])
        except (UnknownResult, Problem):
            return None


def index(ev: Evaluator, tensor: Tensor, call: Invocation) -> Value:
    if tensor.form != "numpy" and numpy_behavior.may_pick_by_arrays(ev, call.args[1]):
        return ev.lose(call.node, "with NumPy's behaviour enabled, this indexing has no rule")
    if tensor.form != "numpy":
        return tensors.apply_named(ev, "operator.getitem", call)
    where = call.args[1] if isinstance(call.args[1], tuple) else (call.args[1],)
    with ev.quietly():
        result = tensors.apply_named(ev, "operator.getitem", call)
    # NumPy reads an array or a list as an index in a way of its own.
    if isinstance(result, Tensor) and not any(isinstance(part, Tensor | List) for part in where):
        return replace(result, form="numpy")
    if any(isinstance(part, Tensor | List) for part in where):
        return picked(ev, tensor, where, call)
    return ev.unknown(call.node, "this NumPy indexing is not followed")
