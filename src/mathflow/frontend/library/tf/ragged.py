"""Ragged and sparse tensors, each typed as the dense tensor that filling it in would give."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from mathflow.frontend.library.common import as_size
from mathflow.frontend.library.registry import implements
from mathflow.frontend.semantics import calls, containers, tensors
from mathflow.frontend.state.values import Invocation, Value
from mathflow.ops.registry import Rule
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator

# The rules that treat a ragged axis like any other.
_FAMILIES = ("unary", "binary", "reductions", "strings")
_OTHERS = ("tf.cast", "tf.gather", "tf.nn.embedding_lookup", "tf.zeros_like", "tf.ones_like")
_ON_SPARSE = ("operator.mul", "operator.truediv", "tf.cast", "tf.abs", "tf.square", "tf.sqrt")


def _is_ragged(value: Value) -> bool:
    return isinstance(value, Tensor) and value.form == "ragged"


def _padded(value: Value) -> Value:
    return (
        replace(value, form="tensor") if isinstance(value, Tensor) and _is_ragged(value) else value
    )


def _ragged(values: Tensor, rows: Size) -> Tensor:
    return Tensor(values.dtype, (rows, Size.fresh(), *values.shape[1:]), "ragged")


def apply(ev: Evaluator, rule: Rule, call: Invocation) -> Value:
    if call.args and isinstance(first := call.args[0], Tensor) and first.form == "sparse":
        return _scaled(ev, rule, call, first)
    if not any(map(_is_ragged, call.values)):
        return NotImplemented
    if rule.family not in _FAMILIES and rule.name not in _OTHERS:
        return NotImplemented
    given = [value for value in call.values if isinstance(value, Tensor) and _is_ragged(value)]
    calls.show(ev, call.values)
    kwargs = {name: _padded(value) for name, value in call.kwargs.items()}
    result = tensors.apply(ev, rule, call.passing(*map(_padded, call.args), **kwargs))
    if not isinstance(result, Tensor):
        return result
    uneven = [axis for x in given for axis in x.shape[1:] if _is_open(axis)]
    return replace(result, form="ragged") if set(uneven) & set(result.shape[1:]) else result


def _scaled(ev: Evaluator, rule: Rule, call: Invocation, x: Tensor) -> Value:
    """Apply one of the few dense functions that take a sparse tensor first, and keep its shape."""
    others = call.args[1:]
    if rule.name not in _ON_SPARSE or any(getattr(v, "form", None) == "sparse" for v in others):
        return NotImplemented
    result = tensors.apply(ev, rule, call.passing(x.with_shape(x.shape), *others, **call.kwargs))
    return replace(x, dtype=result.dtype) if isinstance(result, Tensor) else result


def _is_open(axis: object) -> bool:
    return isinstance(axis, Size) and axis.flexible and axis.value is None


@implements("tf.RaggedTensor.from_row_lengths")
def _from_lengths(ev: Evaluator, call: Invocation, values: Value, row_lengths: Value) -> Value:
    if isinstance(values, Tensor) and values.rank and isinstance(row_lengths, Tensor):
        return _ragged(values, row_lengths.count)
    return NotImplemented


@implements("tf.RaggedTensor.from_row_splits")
def _from_splits(ev: Evaluator, call: Invocation, values: Value, row_splits: Value) -> Value:
    if isinstance(values, Tensor) and values.rank and isinstance(row_splits, Tensor):
        return _ragged(values, row_splits.count - 1)
    return NotImplemented


@implements("tf.RaggedTensor.from_value_rowids")
def _from_row_ids(
    ev: Evaluator, call: Invocation, values: Value, value_rowids: Value, nrows: Value = None
) -> Value:
    if not isinstance(values, Tensor) or not values.rank:
        return NotImplemented
    return _ragged(values, Size.fresh() if nrows is None else as_size(nrows))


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
    calls.show(ev, shape)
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
