"""Giving the tensors that Keras passes the dtypes that a model is annotated with.

Keras chooses dtypes by itself and counts on each layer to cast. It rebuilds a saved model on
float32 placeholders, exports it with a float32 signature, hands labels to a loss as floats, and
keeps NumPy's int64 ids as they are. So under Keras, a tensor converts if no value changes.
"""

from __future__ import annotations

import sys
import traceback
from typing import Any

import tensorflow as tf

from mathflow.runtime.live import libraries
from mathflow.runtime.structures import Leaf
from mathflow.shapes import dtypes

_DEFAULTS = {dtypes.FLOAT: tf.float32, dtypes.INT: tf.int32}


def adapted(leaves: list[Leaf], receiver: Any) -> list[Leaf]:
    """Return the same list if there is nothing to convert, or if the caller is not Keras."""
    is_layer = libraries.is_keras(receiver, "Layer") and receiver.autocast
    layer_dtype = tf.as_dtype(receiver.compute_dtype or tf.float32) if is_layer else None
    if not any(_target(leaf, layer_dtype) for leaf in leaves):
        return leaves
    callers = {
        frame.f_code.co_name
        for frame, _ in traceback.walk_stack(sys._getframe())
        if str(frame.f_globals.get("__name__")).startswith("keras.")
    }
    # There Keras traces a call only to make the weights and to learn the output's shape.
    is_dry_run = "compute_output_spec" in callers
    convert = _without_values if is_dry_run else _losslessly
    return [
        leaf._replace(value=convert(leaf.value, target))
        if callers and (target := _target(leaf, layer_dtype if is_dry_run else None))
        else leaf
        for leaf in leaves
    ]


def _target(leaf: Leaf, layer_dtype: Any) -> Any:
    """Return the dtype that a tensor lacks. In a layer, `Float` is the one that it computes in."""
    if not leaf.expected or not isinstance(leaf.value, tf.Tensor):
        return None
    wanted, given = leaf.expected.dtype, leaf.value.dtype
    if wanted == dtypes.FLOAT and layer_dtype is not None and layer_dtype.is_floating:
        return None if given == layer_dtype else layer_dtype
    if wanted == dtypes.ANY or wanted.admits(libraries.dtype_of(given)):
        return None
    return _DEFAULTS.get(wanted) or tf.as_dtype(wanted.name)


def _without_values(tensor: Any, dtype: Any) -> Any:
    return tensor if tf.executing_eagerly() else tf.compat.v1.placeholder(dtype, tensor.shape)


def _losslessly(tensor: Any, dtype: Any) -> Any:
    """Return the tensor itself where it cannot convert, for the entry check to refuse."""
    given = tensor.dtype
    if not (given.is_integer or given.is_floating or given.is_bool):
        return tensor
    if dtype.is_floating or dtype.is_complex:
        rounds = given.is_floating and given.size >= dtype.real_dtype.size + dtype.is_complex
        return tensor if rounds else tf.cast(tensor, dtype)
    if not (dtype.is_integer or dtype.is_bool):
        return tensor
    converted = tf.cast(tensor, dtype)
    # Compared as floats, since a cast back would undo a wrap from signed to unsigned.
    exact = tf.reduce_all(tf.cast(converted, tf.float64) == tf.cast(tensor, tf.float64))
    if tf.executing_eagerly():
        return converted if exact else tensor
    reason = f"Keras passed {given.name} values that the annotated {dtype.name} cannot hold"
    with tf.control_dependencies([tf.debugging.Assert(exact, [reason])]):
        return tf.identity(converted)
