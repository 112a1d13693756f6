"""Joining arrays. An operand of which nothing is known still has to fit the others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import arrays, containers
from mathflow.check.state.values import Invocation, List, Value, known_int
from mathflow.check.stubs.numpy import creation
from mathflow.check.stubs.registry import implements, stands_for
from mathflow.ops.values import Problem, Repeated, Scalar
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Axis, Batch, Shape, Tensor, as_shape, rank_of

_ONE = Size.of(1)


def _unchanged(shape: Shape) -> Shape:
    return shape


def _at_least(rank: int, shape: Shape) -> Shape:
    return (*[_ONE] * (rank - len(shape)), *shape)


def _as_column(shape: Shape) -> Shape:
    return (*shape, _ONE, _ONE)[:2] if len(shape) < 2 else shape


def _as_plane(shape: Shape) -> Shape:
    return (*_at_least(2, shape), _ONE) if len(shape) < 3 else shape


def _join(
    ev: Evaluator,
    call: Invocation,
    operands: Value,
    axis: Value,
    lift: Callable[[Shape], Shape] = _unchanged,
    stacks: bool = False,
) -> Value:
    """Join along an axis, or a new one if it `stacks`. Without an axis, join as `hstack` does."""
    if ev.traced and any(isinstance(v, Tensor) and v.in_graph for v in containers.leaves(operands)):
        message = "NumPy cannot read a tensor in a model"
        return ev.unsupported(call.node, message, "use TensorFlow's ops")
    is_sequence = isinstance(operands, List | tuple | Tensor)
    held = containers.items(ev, operands, call.node) if is_sequence else None
    items = (held.item,) if isinstance(held, Repeated) else held or ()
    parts = [arrays.as_any_array(ev, item, call.node) for item in items]
    shapes = [lift(part.shape) for part in parts if part.rank is not None]
    dtype = arrays.promote([part.dtype for part in parts]) if parts else dtypes.ANY
    dtype = arrays.dtype_of(call.kwargs.get("dtype"), dtype)
    if not shapes:
        return NotImplemented if ev.proving else arrays.array(dtype, (Batch(),))
    rank = len(shapes[0]) + stacks
    at = int(rank != 1) if axis is None else known_int(axis)
    if at is None or not rank:
        return NotImplemented
    try:
        if not -rank <= at < rank:
            raise Problem(f"axis {at} is out of bounds for array of dimension {rank}")
        at %= rank
        common = _common(ev, shapes, None if stacks else at)
    except Problem as problem:
        # An array that starts empty is often replaced by its first part, on a test of its values.
        starts_empty = (Size.of(0),) in [part.shape for part in parts]
        return NotImplemented if starts_empty else arrays.refuse(ev, call.node, problem)
    if any(0 in shape[:at] + shape[at + 1 :] for shape in shapes) and len(set(shapes)) > 1:
        return NotImplemented
    lengths = [shape[at] for shape in shapes] if not stacks else [_ONE] * len(parts)
    total = sum((size for size in lengths if isinstance(size, Size)), Size.of(0))
    if len(lengths) < len(parts):
        total += Size.fresh()
    if isinstance(held, Repeated):
        # The items of a list of unknown length may differ in any size that is no number.
        is_even = total.value is not None or isinstance(operands, Tensor)
        total = total * held.length if is_even else Size.fresh()
    ids = [part.classes or 0 for part in parts]
    shape = [*common[:at], total, *common[at + (not stacks) :]]
    return arrays.made(ev, call, dtype, shape, ids[0] if len(set(ids)) == 1 and ids[0] else None)


def _common(ev: Evaluator, shapes: list[Shape], free: int | None) -> list[Axis]:
    """Return the best known size on each axis. All must agree, but for those on the free one."""
    first = shapes[0]
    for index, shape in enumerate(shapes[1:], start=1):
        pairs = list(enumerate(zip(first, shape, strict=False)))
        clashes = [(at, a, b) for at, (a, b) in pairs if at != free and arrays.differ(ev, a, b)]
        if len(shape) == len(first) and not clashes:
            continue
        both = f"{arrays.written(first)} and {arrays.written(shape)}"
        sizes = clashes[0][1:] if clashes else ()
        if free is None:
            raise arrays.mistake(f"all input arrays must have the same shape, not {both}", *sizes)
        if len(shape) != len(first):
            raise Problem(f"all the input arrays must have same number of dimensions, not {both}")
        at, a, b = clashes[0]
        message = (
            "all the input array dimensions except for the concatenation axis must match exactly,"
            f" but along dimension {at}, the array at index 0 has size {a} and the array at index"
            f" {index} has size {b}"
        )
        raise arrays.mistake(message, a, b)
    columns = zip(*shapes, strict=True)
    return [next((s for s in sizes if known_int(s) is not None), sizes[0]) for sizes in columns]


def _flat(shape: Shape) -> Shape:
    return (arrays.array(dtypes.ANY, shape).count,)


@implements("numpy.concatenate", "numpy.concat")
def _concatenate(
    ev: Evaluator, call: Invocation, operands: Value, /, axis: Value = 0, *, dtype: Value = None
) -> Value:
    return _join(ev, call, operands, axis, _flat if axis is None else _unchanged)


@implements("numpy.append")
def _append(
    ev: Evaluator, call: Invocation, arr: Value, values: Value, axis: Value = None
) -> Value:
    return _concatenate(ev, call, (arr, values), axis)


@implements("numpy.stack")
def _stack(
    ev: Evaluator, call: Invocation, operands: Value, /, axis: Value = 0, *, dtype: Value = None
) -> Value:
    return _join(ev, call, operands, axis, stacks=True)


def _stack_along(
    axis: int | None, lift: Callable[[Shape], Shape], ev: Evaluator, call: Invocation, tup: Value
) -> Value:
    return _join(ev, call, tup, axis, lift)


for _names, _axis, _lift in (
    (("vstack", "row_stack"), 0, partial(_at_least, 2)),
    (("hstack",), None, partial(_at_least, 1)),
    (("dstack",), 2, _as_plane),
    (("column_stack",), 1, _as_column),
):
    implements(*(f"numpy.{name}" for name in _names))(partial(_stack_along, _axis, _lift))


@implements("numpy.atleast_3d")
def _planes(ev: Evaluator, call: Invocation, x: Value, /) -> Value:
    if not isinstance(x, Tensor) or x.rank is None:
        return NotImplemented
    return arrays.array(x.dtype, _as_plane(x.shape))


@dataclass(frozen=True)
class AxisJoiner(LibraryObject):
    """`np.r_` or `np.c_`."""

    by_columns: bool


stands_for(AxisJoiner(by_columns=False), "numpy.r_")
stands_for(AxisJoiner(by_columns=True), "numpy.c_")


@implements("AxisJoiner.__getitem__")
def _join_index(ev: Evaluator, call: Invocation, joiner: AxisJoiner, index: Value) -> Value:
    parts = index if isinstance(index, tuple) else (index,)
    # A string changes how the others are joined.
    if isinstance(parts[0], str) or parts[0] == Scalar("string"):
        return NotImplemented
    operands = tuple(_counted(ev, call, p) if isinstance(p, slice) else p for p in parts)
    if joiner.by_columns:
        return _join(ev, call, operands, -1, _as_column)
    return _join(ev, call, operands, 0, partial(_at_least, 1))


def _counted(ev: Evaluator, call: Invocation, part: slice) -> Value:
    step = 1 if part.step is None else part.step
    return creation.arange(ev, call, part.start or 0, part.stop, step)


@implements("numpy.delete")
def _delete(ev: Evaluator, call: Invocation, arr: Value, obj: Value, axis: Value = None) -> Value:
    where = arrays.as_array(ev, obj, call.node)
    count = None
    if where and where.dtype.kind == "int":
        # A position may be given twice, also from the other end.
        known = [known_int(entry) for entry in where.contents or ()]
        signs = {entry < 0 for entry in known if entry is not None}
        are_distinct = known and None not in known and len(signs) == 1
        count = 1 if not where.shape else len(set(known)) if are_distinct else None
    return _resized(ev, call, arr, axis, None if count is None else -count)


@implements("numpy.insert")
def _insert(
    ev: Evaluator, call: Invocation, arr: Value, obj: Value, values: Value, axis: Value = None
) -> Value:
    added = arrays.as_array(ev, values, call.node)
    is_one = isinstance(obj, int | Size) and added is not None and not added.shape
    return _resized(ev, call, arr, axis, 1 if is_one else None)


def _resized(ev: Evaluator, call: Invocation, arr: Value, axis: Value, change: int | None) -> Value:
    x = arrays.as_array(ev, arr, call.node)
    if x is None or (axis is not None and rank_of(x.shape) is None):
        return NotImplemented
    shape, at = list(_flat(x.shape) if axis is None else x.shape), known_int(axis or 0)
    if at is None or not -len(shape) <= at < len(shape) or isinstance(size := shape[at], Batch):
        return NotImplemented
    shape[at] = Size.fresh() if change is None else size + change
    return arrays.made(ev, call, x.dtype, as_shape(shape))
