"""Ragged and sparse tensors, each typed as the dense tensor that filling it in would give."""

from __future__ import annotations

from dataclasses import replace

from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import containers, tensors, uneven
from mathflow.check.state.values import Invocation, List, Value
from mathflow.check.stubs.common import as_size, shape_of
from mathflow.check.stubs.registry import implements
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import MOST_AXES, Tensor, length_of


def of_rows(values: Value, rows: Size) -> Value:
    """Return the ragged tensor whose rows are cut from the first axis of `values`."""
    if not isinstance(values, Tensor) or not values.rank:
        return NotImplemented
    return Tensor(values.dtype, (rows, Size.fresh(), *values.shape[1:]), "ragged")


@implements("tf.RaggedTensor.from_row_lengths")
def _from_lengths(ev: Evaluator, call: Invocation, values: Value, row_lengths: Value) -> Value:
    return of_rows(values, _count(ev, row_lengths))


@implements("tf.RaggedTensor.from_row_splits")
def _from_splits(ev: Evaluator, call: Invocation, values: Value, row_splits: Value) -> Value:
    return of_rows(values, _count(ev, row_splits) - 1)


def _count(ev: Evaluator, vector: Value) -> Size:
    return (
        vector.count
        if isinstance(vector, Tensor)
        else containers.length(ev, vector) or Size.fresh()
    )


@implements("tf.RaggedTensor.from_value_rowids")
def _from_row_ids(
    ev: Evaluator, call: Invocation, values: Value, value_rowids: Value, nrows: Value = None
) -> Value:
    return of_rows(values, Size.fresh() if nrows is None else as_size(nrows))


@implements("tf.RaggedTensorSpec")
def _spec(
    ev: Evaluator,
    call: Invocation,
    shape: Value = None,
    dtype: Value = dtypes.FLOAT32,
    **options: Value,
) -> Value:
    kind = dtype if isinstance(dtype, DType) else dtypes.ANY
    return Tensor(kind, shape_of(ev, shape, call.node), "ragged")


@implements("tf.ragged.constant")
def _constant(ev: Evaluator, call: Invocation, pylist: Value, dtype: Value = None) -> Value:
    depth, level = 0, [pylist]
    while level and all(isinstance(row, List | tuple) for row in level) and depth < MOST_AXES:
        depth, level = depth + 1, [item for row in level for item in containers.parts(row)]
    if depth < 2 or not level or not all(isinstance(item, int | float | str) for item in level):
        return NotImplemented
    flat = tensors.apply_named(ev, "tf.constant", call.passing(tuple(level), dtype))
    uneven = [Size.fresh() for _ in range(depth - 1)]
    return (
        Tensor(flat.dtype, (_count(ev, pylist), *uneven), "ragged")
        if isinstance(flat, Tensor)
        else flat
    )


@implements("tf.ragged.range")
def _range(ev: Evaluator, call: Invocation, *bounds: Value) -> Value:
    given = [bound for bound in bounds if isinstance(bound, Tensor)]
    vectors = [bound for bound in given if bound.rank == 1]
    if not vectors or not all(isinstance(bound, Tensor | int) for bound in bounds):
        return NotImplemented
    dtype = given[0].dtype if len({bound.dtype for bound in given}) == 1 else dtypes.ANY
    return of_rows(Tensor(dtype, vectors[0].shape), vectors[0].count)


@implements("tf.ragged.boolean_mask")
def _mask(ev: Evaluator, call: Invocation, data: Value, mask: Value) -> Value:
    if not isinstance(data, Tensor) or not isinstance(mask, Tensor) or mask.rank != 2:
        return NotImplemented
    with ev.quietly():
        kept = tensors.apply_named(
            ev, "tf.boolean_mask", call.passing(uneven.padded(data), uneven.padded(mask))
        )
    return of_rows(kept, Tensor(data.dtype, data.shape[:1]).count)


@implements("tf.ragged.stack")
def _stack(ev: Evaluator, call: Invocation, values: Value) -> Value:
    rows = containers.parts(values)
    if not rows or not all(isinstance(row, Tensor) and row.rank == 1 for row in rows):
        return NotImplemented
    return of_rows(rows[0], _count(ev, values))


@implements("tf.ragged.map_flat_values")
def _map_values(
    ev: Evaluator, call: Invocation, op: Value, /, *args: Value, **kwargs: Value
) -> Value:
    given = [arg for arg in args if isinstance(arg, Tensor) and uneven.is_ragged(arg)]
    if len(given) != 1 or any(map(uneven.is_ragged, kwargs.values())):
        return NotImplemented
    flat = [
        ev.attribute(arg, "flat_values", call.node) if uneven.is_ragged(arg) else arg
        for arg in args
    ]
    return _with_rows(ev, call, given[0], ev.call(op, call.passing(*flat, **kwargs)))


@implements("ragged.with_values", "ragged.with_flat_values")
def _with_rows(ev: Evaluator, call: Invocation, x: Tensor, new_values: Value) -> Value:
    if not isinstance(new_values, Tensor) or not new_values.rank or not uneven.has_even_rows(x):
        return NotImplemented
    return Tensor(new_values.dtype, (*x.shape[:2], *new_values.shape[1:]), "ragged")


@implements("ragged.bounding_shape")
def _bounds(ev: Evaluator, call: Invocation, x: Tensor) -> Value:
    return Tensor.of(dtypes.ANY, [length_of(x.shape)])


@implements("tf.RaggedTensor.from_tensor")
def _from_tensor(
    ev: Evaluator, call: Invocation, tensor: Value, lengths: Value = None, padding: Value = None
) -> Value:
    if not isinstance(tensor, Tensor) or (tensor.rank or 0) < 2:
        return NotImplemented
    return Tensor(tensor.dtype, (tensor.shape[0], Size.fresh(), *tensor.shape[2:]), "ragged")


@implements("ragged.to_tensor")
def _to_tensor(
    ev: Evaluator, call: Invocation, x: Tensor, default_value: Value = None, *, shape: Value = None
) -> Value:
    wanted = (None,) * len(x.shape) if shape is None else containers.spread(ev, shape, call.node)
    if not isinstance(wanted, tuple) or len(wanted) != x.rank:
        return NotImplemented
    pairs = zip(x.shape, wanted, strict=True)
    return Tensor.of(x.dtype, [own if size is None else as_size(size) for own, size in pairs])


@implements("ragged.to_sparse")
def _to_sparse(ev: Evaluator, call: Invocation, x: Tensor) -> Value:
    return replace(x, form="sparse")


# The dtype of what describes the rows is that of the argument that the tensor was made from.


@implements("ragged.row_lengths", "ragged.row_starts", "ragged.row_limits")
def _for_each_row(ev: Evaluator, call: Invocation, x: Tensor) -> Value:
    return Tensor(dtypes.ANY, x.shape[:1])


@implements("ragged.value_rowids")
def _for_each_value(ev: Evaluator, call: Invocation, x: Tensor) -> Value:
    return Tensor.of(dtypes.ANY, [Size.fresh()])


@implements("ragged.nrows")
def _rows(ev: Evaluator, call: Invocation, x: Tensor) -> Value:
    return Tensor.of(dtypes.ANY)


@implements("sparse.with_values")
def _with_values(ev: Evaluator, call: Invocation, x: Tensor, new_values: Value) -> Value:
    return replace(x, dtype=new_values.dtype) if isinstance(new_values, Tensor) else NotImplemented
