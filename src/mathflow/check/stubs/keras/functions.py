"""`keras.ops`, `keras.random`, and the functions that look things up by name."""

from __future__ import annotations

import itertools
from functools import partial

from mathflow import ops
from mathflow.check import stubs
from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import containers, tensors
from mathflow.check.state.values import External, Function, Invocation, ShapeOf, Value, plain_int
from mathflow.check.stubs import array_api
from mathflow.check.stubs.array_api import NotFollowed, Operands, Outcome
from mathflow.check.stubs.common import as_size
from mathflow.check.stubs.keras import training
from mathflow.check.stubs.registry import implements
from mathflow.ops import keras_dtypes
from mathflow.ops.values import Scalar
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.tensor import Tensor, length_of

# Those that take the arguments of a function of TensorFlow's.
_AS_IN_TENSORFLOW = {
    **{name: f"tf.{name}" for name in ("cast", "cond", "size")},
    **{name: f"tf.{name}" for name in ("zeros", "ones", "zeros_like", "ones_like")},
    "arange": "tf.range",
    "top_k": "tf.math.top_k",
    "vectorized_map": "tf.vectorized_map",
    "slice": "tf.slice",
}
_PROMOTED_PLAINLY = (dtypes.FLOAT32, dtypes.INT32, dtypes.BOOL)


@implements("tf.keras.ops.*")
def _op(ev: Evaluator, call: Invocation, path: str) -> Value:
    name = path.rpartition(".")[2]
    if name in _AS_IN_TENSORFLOW and not call.kwargs.keys() - {"dtype", "k"}:
        kwargs = {key: value for key, value in call.kwargs.items() if value is not None}
        return ev.call(External(_AS_IN_TENSORFLOW[name]), call.passing(*call.args, **kwargs))
    if not array_api.has(name) or "dtype" in call.kwargs:
        return NotImplemented

    def convert(value: Value) -> Tensor:
        plain = isinstance(value, Tensor) and value.form == "tensor"
        tensor = value if plain else operands.op("tf.convert_to_tensor", value)
        assert isinstance(tensor, Tensor)
        return tensor

    operands = Operands(ev, call, convert)
    try:
        return array_api.apply(name, operands, partial(_dtype, operands))
    except NotFollowed as failure:
        return failure.value


def _dtype(operands: Operands, outcome: Outcome) -> DType:
    if outcome in ("bool", "index"):
        return dtypes.BOOL if outcome == "bool" else dtypes.INT32
    dtype = keras_dtypes.common(*operands.firm or operands.weak)
    if dtype.kind == "float":
        return dtype
    # A Python number takes the array's dtype, unless it is of a higher kind.
    dtype = keras_dtypes.common(dtype, *(d for d in operands.weak if d.kind != dtype.kind))
    if outcome == "same":
        return dtype
    if dtype not in _PROMOTED_PLAINLY:
        return dtypes.ANY
    return dtypes.FLOAT32 if outcome == "float" or dtype.kind == "float" else dtypes.INT32


@implements("tf.experimental.numpy.*")
def _tensor_numpy(ev: Evaluator, call: Invocation, path: str) -> Value:
    """Its dtypes follow rules of their own, which agree with Keras's on floats alone."""
    given = [leaf for leaf in containers.leaves(call.args) if isinstance(leaf, Tensor)]
    floats = given and all(x.dtype == dtypes.FLOAT32 for x in given)
    name = path.rpartition(".")[2]
    known = array_api.has(name) and "arg" not in name
    return _op(ev, call, path) if floats and known else NotImplemented


@implements("tf.keras.ops.array", "tf.keras.ops.convert_to_tensor")
def _convert(ev: Evaluator, call: Invocation, x: Value, dtype: Value = None) -> Value:
    if dtype is None:
        return tensors.apply_named(ev, "tf.convert_to_tensor", call.passing(x))
    return tensors.apply_named(ev, "tf.cast", call.passing(x, dtype))


@implements("tf.keras.ops.shape")
def _shape(ev: Evaluator, call: Invocation, x: Value) -> Value:
    if not isinstance(x, Tensor):
        return NotImplemented
    return containers.spread(ev, ShapeOf(x.shape), call.node)


@implements("tf.keras.ops.one_hot")
def _one_hot(
    ev: Evaluator,
    call: Invocation,
    x: Value,
    num_classes: Value,
    axis: Value = -1,
    dtype: Value = None,
) -> Value:
    ids = x.with_dtype(dtypes.INT64) if isinstance(x, Tensor) else x
    encoding = call.passing(ids, num_classes, axis=axis, dtype=dtype)
    return tensors.apply_named(ev, "tf.one_hot", encoding)


@implements("tf.keras.ops.eye")
def _eye(ev: Evaluator, call: Invocation, size: Value, /, *, dtype: Value = "float32") -> Value:
    return tensors.apply_named(ev, "tf.eye", call.passing(size, dtype=dtype))


@implements("tf.keras.ops.ndim")
def _rank(ev: Evaluator, call: Invocation, x: Value) -> Value:
    return plain_int(length_of(x.shape)) if isinstance(x, Tensor) else NotImplemented


@implements("tf.keras.ops.linspace")
def _linspace(ev: Evaluator, call: Invocation, start: Value, stop: Value, num: Value = 50) -> Value:
    numbers = all(isinstance(end, int | float | Scalar) for end in (start, stop))
    return _sample(ev, call, (num,)) if numbers else NotImplemented


@implements("tf.keras.ops.moments")
def _moments(
    ev: Evaluator, call: Invocation, x: Value, axes: Value, keepdims: Value = False
) -> Value:
    return tensors.apply_named(ev, "tf.nn.moments", call.passing(x, axes, keepdims=keepdims))


@implements("tf.keras.ops.conv")
def _convolve(
    ev: Evaluator,
    call: Invocation,
    inputs: Value,
    kernel: Value,
    strides: Value = 1,
    padding: Value = "valid",
    *,
    dilation_rate: Value = 1,
) -> Value:
    if not isinstance(padding, str):
        return NotImplemented
    sliding = call.passing(inputs, kernel, strides, padding.upper(), dilations=dilation_rate)
    return tensors.apply_named(ev, "tf.nn.convolution", sliding)


@implements("tf.keras.ops.max_pool", "tf.keras.ops.average_pool")
def _pool(
    ev: Evaluator,
    call: Invocation,
    inputs: Value,
    pool_size: Value,
    strides: Value = None,
    padding: Value = "valid",
) -> Value:
    if not isinstance(padding, str):
        return NotImplemented
    sliding = call.passing(
        inputs, pool_size, pool_size if strides is None else strides, padding.upper()
    )
    return tensors.apply_named(ev, "tf.nn.max_pool", sliding)


def _cross_entropy(
    name: str,
    ev: Evaluator,
    call: Invocation,
    target: Value,
    output: Value,
    from_logits: Value = False,
) -> Value:
    return tensors.apply_named(ev, f"tf.keras.losses.{name}", call.passing(target, output))


for _name in ("categorical_crossentropy", "sparse_categorical_crossentropy"):
    implements(f"tf.keras.ops.{_name}")(partial(_cross_entropy, _name))


@implements("tf.keras.ops.full")
def _full(
    ev: Evaluator, call: Invocation, shape: Value, fill_value: Value, dtype: Value = None
) -> Value:
    return _sample(ev, call, shape, dtype=dtype)


@implements(
    *(
        f"tf.keras.random.{name}"
        for name in ["normal", "uniform", "truncated_normal", "gamma", "beta"]
    )
)
def _sample(
    ev: Evaluator,
    call: Invocation,
    shape: Value,
    first: Value = None,
    second: Value = None,
    *,
    dtype: Value = None,
    **parameters: Value,
) -> Value:
    return tensors.apply_named(ev, "tf.zeros", call.passing(shape, dtype or dtypes.FLOAT32))


@implements("tf.keras.random.randint")
def _integers(
    ev: Evaluator,
    call: Invocation,
    shape: Value,
    minval: Value,
    maxval: Value,
    dtype: Value = "int32",
    seed: Value = None,
) -> Value:
    return _sample(ev, call, shape, dtype=dtype)


@implements("tf.keras.random.categorical")
def _categorical(
    ev: Evaluator,
    call: Invocation,
    logits: Value,
    num_samples: Value,
    dtype: Value = "int32",
    seed: Value = None,
) -> Value:
    drawing = call.passing(logits, num_samples, dtype)
    return tensors.apply_named(ev, "tf.random.categorical", drawing)


@implements("tf.keras.random.dropout", "tf.keras.random.shuffle")
def _perturb(ev: Evaluator, call: Invocation, x: Value, /, *args: Value, **kwargs: Value) -> Value:
    return tensors.apply_named(ev, "tf.identity", call.passing(x))


@implements("tf.keras.utils.to_categorical")
def _categories(ev: Evaluator, call: Invocation, x: Value, num_classes: Value) -> Value:
    # For NumPy's arrays it drops a last axis of size 1.
    if not isinstance(x, Tensor) or x.rank != 1:
        return NotImplemented
    return Tensor(dtypes.ANY, (*x.shape, as_size(num_classes)), x.form)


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
