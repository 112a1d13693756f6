"""`keras.ops`, `keras.random`, and the functions that look things up by name."""

from __future__ import annotations

import itertools
from dataclasses import replace
from functools import partial

from mathflow import ops
from mathflow.check import stubs
from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import containers, tensors
from mathflow.check.state.switches import NUMPY_BEHAVIOR
from mathflow.check.state.values import External, Function, Invocation, ShapeOf, Value, plain_int
from mathflow.check.stubs import array_api
from mathflow.check.stubs.keras import switches, training
from mathflow.check.stubs.registry import implements
from mathflow.ops.call import Call, KerasDefaults
from mathflow.ops.values import Result, Scalar
from mathflow.shapes import dtypes
from mathflow.shapes.tensor import Tensor, length_of


@implements("tf.keras.ops.*", "tf.keras.ops.image.*", "tf.keras.random.*", "tf.keras.backend.*")
def _op(ev: Evaluator, call: Invocation, path: str) -> Value:
    """It stays a call of Keras's, which the optimizer neither merges nor rewrites."""
    if (rule := ops.find(path)) is None:
        return NotImplemented
    defaults = KerasDefaults(switches.floatx(ev), switches.data_format(ev))

    def infer(c: Call) -> Result:
        c.defaults = defaults
        return rule.infer(c)

    return tensors.apply(ev, replace(rule, infer=infer), call.passing(*call.args, **call.kwargs))


@implements("tf.experimental.numpy.*")
def _tensor_numpy(ev: Evaluator, call: Invocation, path: str) -> Value:
    """Its dtypes follow rules of their own, which agree with NumPy's on floats alone."""
    given = [leaf for leaf in containers.leaves(call.args) if isinstance(leaf, Tensor)]
    name = path.rpartition(".")[2]
    if not given or any(x.dtype != dtypes.FLOAT32 for x in given) or "dtype" in call.kwargs:
        return NotImplemented

    def convert(value: Value) -> Tensor:
        return operands.op("tf.convert_to_tensor", value)

    kinds = {"bool": dtypes.BOOL, "index": dtypes.ANY}
    operands = array_api.Operands(ev, call, convert)
    try:
        if array_api.has(name):
            return array_api.apply(name, operands, lambda kind: kinds.get(kind, dtypes.FLOAT32))
    except array_api.NotFollowed as failure:
        return failure.value
    return NotImplemented


@implements(
    "tf.experimental.numpy.experimental_enable_numpy_behavior",
    "tf.python.ops.numpy_ops.np_config.enable_numpy_behavior",
    unspread=True,
)
def _enable_numpy(ev: Evaluator, call: Invocation, /, *args: Value, **options: Value) -> Value:
    ev.store.write(ev.switch(NUMPY_BEHAVIOR), "on")
    return None


@implements("tf.keras.ops.shape")
def _shape(ev: Evaluator, call: Invocation, x: Value) -> Value:
    if not isinstance(x, Tensor):
        return NotImplemented
    return containers.spread(ev, ShapeOf(x.shape), call.node)


@implements("tf.keras.ops.ndim", "tf.keras.backend.ndim")
def _rank(ev: Evaluator, call: Invocation, x: Value) -> Value:
    return plain_int(length_of(x.shape)) if isinstance(x, Tensor) else NotImplemented


@implements("tf.keras.ops.size", "tf.keras.backend.count_params")
def _count(ev: Evaluator, call: Invocation, x: Value) -> Value:
    return plain_int(x.count) if isinstance(x, Tensor) else NotImplemented


@implements("tf.keras.ops.dtype", "tf.keras.backend.dtype")
def _dtype(ev: Evaluator, call: Invocation, x: Value) -> Value:
    return x.dtype if isinstance(x, Tensor) else NotImplemented


def _accuracy(
    loss: str, ev: Evaluator, call: Invocation, y_true: Value, y_pred: Value, k: Value = None
) -> Value:
    """A hit or a miss stands where the matching cross-entropy has a loss."""
    losses = tensors.apply_named(ev, f"tf.keras.losses.{loss}", call.passing(y_true, y_pred))
    return losses.with_dtype(dtypes.FLOAT32) if isinstance(losses, Tensor) else losses


for _prefix, _middle in itertools.product(("", "sparse_"), ("", "top_k_")):
    implements(f"tf.keras.metrics.{_prefix}{_middle}categorical_accuracy")(
        partial(_accuracy, f"{_prefix}categorical_crossentropy")
    )


@implements("tf.keras.activations.get")
def _activation(ev: Evaluator, call: Invocation, identifier: Value) -> Value:
    if identifier is not None and not isinstance(identifier, str):
        return NotImplemented if isinstance(identifier, Scalar) else identifier
    name = f"tf.keras.activations.{identifier or 'linear'}"
    return External(name) if ops.find(name) else NotImplemented


@implements("tf.keras.losses.get")
def _loss(ev: Evaluator, call: Invocation, identifier: Value) -> Value:
    if not isinstance(identifier, str):
        return (
            identifier
            if isinstance(identifier, External | Function | LibraryObject)
            else NotImplemented
        )
    found = stubs.module(f"tf.keras.losses.{identifier}")
    return found if ops.find(found.name) else NotImplemented


@implements("tf.keras.initializers.get")
def _initializer(ev: Evaluator, call: Invocation, identifier: Value) -> Value:
    return training.INITIALIZER if isinstance(identifier, str | Scalar) else identifier


@implements("tf.keras.optimizers.get")
def _optimizer(ev: Evaluator, call: Invocation, identifier: Value) -> Value:
    return identifier and training.Optimizer()


def _merge(
    title: str, ev: Evaluator, call: Invocation, inputs: Value, *args: Value, **kwargs: Value
) -> Value:
    if title == "Dot" and not args:
        kwargs.setdefault("axes", -1)
    layer = ev.call(External(f"tf.keras.layers.{title}"), call.passing(*args, **kwargs))
    return ev.call(layer, call.passing(inputs))


for _title in (
    "Add",
    "Subtract",
    "Multiply",
    "Average",
    "Maximum",
    "Minimum",
    "Concatenate",
    "Dot",
):
    implements(f"tf.keras.layers.{_title.lower()}")(partial(_merge, _title))
