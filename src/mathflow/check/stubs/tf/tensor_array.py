"""`tf.TensorArray`."""

from __future__ import annotations

from dataclasses import dataclass, replace

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import tensors
from mathflow.check.state.joins import Joiner
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Invocation, Value
from mathflow.check.stubs.common import check_index, shape_of
from mathflow.check.stubs.registry import implements
from mathflow.ops.call import Call
from mathflow.ops.values import Problem, Unknown, UnknownResult
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Tensor


@dataclass(frozen=True)
class TensorArray(LibraryObject):
    dtype: DType
    # None if it grows as it is written.
    size: Size | None
    # None until an element is written; then `Unknown` if that was.
    element: Tensor | Unknown | None
    uniform: bool

    def attribute(self, ev: Evaluator, name: str) -> Value:
        return self.dtype if name == "dtype" else UNBOUND

    def join(self, other: LibraryObject, joiner: Joiner) -> LibraryObject | None:
        assert isinstance(other, TensorArray)
        known = [array.element for array in (self, other) if array.element is not None]
        element = joiner.join(known[0], known[-1]) if known else None
        size = self.size if self.size == other.size else None
        if element is self.element and size is self.size:
            return self
        return replace(
            self, size=size, element=element if isinstance(element, Tensor | None) else Unknown()
        )

    @property
    def length(self) -> Size:
        return Size.fresh() if self.size is None else self.size


@implements("tf.TensorArray")
def _new(
    ev: Evaluator,
    call: Invocation,
    dtype: Value,
    size: Value = None,
    dynamic_size: Value = None,
    clear_after_read: Value = None,
    *,
    infer_shape: Value = True,
    element_shape: Value = None,
    **options: Value,
) -> Value:
    given = {"dtype": dtype, "size": size}
    data = {name: tensors.as_data(ev, value, call.node) for name, value in given.items()}
    reader = Call("tf.TensorArray", data, ev.solver)
    try:
        kind = reader.dtype("dtype")
        length = reader.size("size") if dynamic_size in (None, False) and size is not None else None
    except Problem as problem:
        return ev.refuse(call.node, problem)
    element = (
        None if element_shape is None else Tensor(kind, shape_of(ev, element_shape, call.node))
    )
    return TensorArray(kind, length, element, infer_shape is True)


def _store(ev: Evaluator, call: Invocation, array: TensorArray, value: Value, rows: bool) -> Value:
    c = Call("TensorArray.write", {"value": tensors.as_data(ev, value, call.node)}, ev.solver)
    held = array.element if isinstance(array.element, Tensor) else array.dtype
    c.subject = f"cannot store this in a TensorArray of {held}"
    try:
        new = c.tensor("value", dtype=None if array.dtype == dtypes.ANY else array.dtype)
        new = new.with_shape(c.first(new, 1)[1] if rows else new.shape)
        if isinstance(old := array.element, Tensor) and array.uniform:
            new = new.with_shape(c.same_shape(old.shape, new.shape, "element shapes"))
        elif isinstance(old, Tensor) and old.rank == new.rank is not None:
            new = new.with_shape(
                a if a == b else Size.fresh() for a, b in zip(old.shape, new.shape, strict=True)
            )
    except Problem as problem:
        ev.refuse(call.node, problem)
        return replace(array, element=Unknown())
    except UnknownResult:
        ev.used_as_tensor(value, call.node)
        return replace(array, element=Unknown())
    return array if isinstance(array.element, Unknown) else replace(array, element=new)


@implements("TensorArray.write")
def _write(
    ev: Evaluator, call: Invocation, array: TensorArray, index: Value, value: Value
) -> Value:
    check_index(ev, index, call.node)
    return _store(ev, call, array, value, rows=False)


@implements("TensorArray.unstack")
def _unstack(ev: Evaluator, call: Invocation, array: TensorArray, value: Value) -> Value:
    return _store(ev, call, array, value, rows=True)


@implements("TensorArray.scatter")
def _scatter(
    ev: Evaluator, call: Invocation, array: TensorArray, indices: Value, value: Value
) -> Value:
    return _store(ev, call, array, value, rows=True)


@implements("TensorArray.identity")
def _identity(ev: Evaluator, call: Invocation, array: TensorArray) -> Value:
    return array


@implements("TensorArray.read")
def _read(ev: Evaluator, call: Invocation, array: TensorArray, index: Value = None) -> Value:
    return array.element or Tensor(array.dtype, (Batch(),))


@implements("TensorArray.stack")
def _stack(ev: Evaluator, call: Invocation, array: TensorArray) -> Value:
    row = _read(ev, call, array)
    return row.with_shape([array.length, *row.shape]) if isinstance(row, Tensor) else row


@implements("TensorArray.concat")
def _concat(ev: Evaluator, call: Invocation, array: TensorArray) -> Value:
    row = _read(ev, call, array)
    if not isinstance(row, Tensor) or not row.rank:
        return NotImplemented
    first = row.shape[0]
    total = array.length * first if array.uniform and isinstance(first, Size) else Size.fresh()
    return row.with_shape([total, *row.shape[1:]])


@implements("TensorArray.gather")
def _gather(ev: Evaluator, call: Invocation, array: TensorArray, indices: Value) -> Value:
    return tensors.apply_named(ev, "tf.gather", call.passing(_stack(ev, call, array), indices))


@implements("TensorArray.size")
def _size(ev: Evaluator, call: Invocation, array: TensorArray) -> Value:
    return Tensor.of(dtypes.INT32).with_contents([array.length])
