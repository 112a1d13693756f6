"""`tf.keras.backend`, with which older code writes its losses and layers."""

from __future__ import annotations

from functools import partial

from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import tensors
from mathflow.check.state.values import External, Invocation, Value
from mathflow.check.stubs.registry import Stub, implements
from mathflow.ops.values import Scalar
from mathflow.shapes.tensor import Tensor

_AS_IN_OPS = """
    sum mean max min std var square sqrt abs exp log clip maximum minimum flatten reshape cast
    sigmoid tanh relu softmax softplus sign sin cos zeros_like ones_like stop_gradient round equal
    not_equal greater greater_equal less less_equal squeeze stack dot
"""
# Those that take the arguments of a function of TensorFlow's, by position.
_AS_IN_TENSORFLOW = {
    **{name: f"tf.{name}" for name in ("shape", "pow", "transpose", "gather")},
    "permute_dimensions": "tf.transpose",
    "random_normal": "tf.random.normal",
    "random_uniform": "tf.random.uniform",
}
# Those that take an operand and an axis, which is the last by default.
_ALONG_AN_AXIS = {
    "expand_dims": "tf.expand_dims",
    "concatenate": "tf.concat",
    "argmax": "tf.argmax",
    "argmin": "tf.argmin",
}


@implements("tf.keras.backend.*")
def _function(ev: Evaluator, call: Invocation, path: str) -> Value:
    name = path.rpartition(".")[2]
    if name in ("mean", "std", "var") and any(
        isinstance(x, Tensor) and x.dtype.kind == "int" for x in call.args[:1]
    ):
        # These keep an integer dtype, where `keras.ops` gives a float.
        return NotImplemented
    if name in _AS_IN_OPS.split():
        return ev.call(External(f"tf.keras.ops.{name}"), call.passing(*call.args, **call.kwargs))
    if name in _AS_IN_TENSORFLOW and not call.kwargs.keys() - {"shape", "mean", "stddev", "seed"}:
        return tensors.apply_named(
            ev, _AS_IN_TENSORFLOW[name], call.passing(*call.args, **call.kwargs)
        )
    if name in _ALONG_AN_AXIS:
        return Stub(partial(_along, _ALONG_AN_AXIS[name])).call(ev, call)
    return NotImplemented


def _along(name: str, ev: Evaluator, call: Invocation, x: Value, axis: Value = -1) -> Value:
    return tensors.apply_named(ev, name, call.passing(x, axis))


@implements("tf.keras.backend.int_shape")
def _static_shape(ev: Evaluator, call: Invocation, x: Value) -> Value:
    return ev.call(External("tf.keras.ops.shape"), call.passing(x))


@implements("tf.keras.backend.epsilon", "tf.keras.config.epsilon")
def _epsilon(ev: Evaluator, call: Invocation) -> Value:
    return Scalar("float")
