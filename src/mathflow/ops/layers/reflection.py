"""From a live Keras object to a layer, by reading its attributes."""

import itertools
from typing import Any

from mathflow.ops import catalogue
from mathflow.ops.layers.construction import configured
from mathflow.ops.layers.layer import LAYER_RULES, Layer, LayerRule
from mathflow.ops.values import Problem, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

# Where Keras keeps a constructor argument, if it may not be under the argument's own name.
_KEPT_AS = {
    "output_shape": "partial_output_shape",
    "mean": "input_mean",
    "vocabulary_size": "frozen_vocab_size",
}
_CALLBACKS = ("activation", "recurrent_activation", "activity_regularizer")


def reflect(name: str, rule: LayerRule, live: object) -> Layer:
    arguments = {key: _rule_value(_argument(live, key)) for key in rule.settings}
    arguments["dtype"] = _policy(live)
    arguments["autocast"] = getattr(live, "autocast", True)
    try:
        layer = configured(name, rule, arguments)
    except Problem:
        # The object exists, so its attributes hold something that the readers do not know.
        layer = configured(name, rule, dict.fromkeys(arguments, Unknown()))
    if _has_foreign_callback(live):
        layer = Layer(name, {**layer.config, "callback": Unknown()}, layer.weights)
    # A quantized layer packs its weights, so their shapes say nothing about its inputs.
    if not getattr(live, "built", False) or getattr(live, "quantization_mode", None):
        return layer
    fixed = {key: _follow(live, path) for key, path in rule.fixed.items()}
    fixed = {key: tuple(v) if isinstance(v, list) else v for key, v in fixed.items()}
    weights = {path: _rule_value(_follow(live, path)) for path in rule.weights}
    return Layer(
        name,
        {**layer.config, **{key: v for key, v in fixed.items() if isinstance(v, int | tuple)}},
        {**layer.weights, **{path: w for path, w in weights.items() if isinstance(w, Tensor)}},
        is_built=True,
    )


def _has_foreign_callback(live: object) -> bool:
    """Tell whether the layer hands its tensors to a function of the user's."""
    given = (getattr(live, key, None) for key in _CALLBACKS)
    homes = (
        getattr(function, "__module__", None) or "" for function in given if callable(function)
    )
    return not all(home.startswith(("keras.", "tensorflow.")) for home in homes)


def _policy(live: Any) -> object:
    policy = getattr(live, "_dtype_policy", None)
    if policy is None:
        return Unknown()
    mixed = policy.compute_dtype != policy.variable_dtype
    return "mixed_" * mixed + policy.compute_dtype


def _argument(live: object, key: str) -> object:
    # A loss object keeps the arguments of its function together.
    if key in (handed_on := getattr(live, "_fn_kwargs", {})):
        return handed_on[key]
    other = _KEPT_AS.get(key)
    # `TextVectorization` leaves its vocabulary to a layer inside it.
    owners = (live, getattr(live, "_lookup_layer", None))
    for name, owner in itertools.product(filter(None, (other, key)), owners):
        if hasattr(owner, name) or hasattr(owner, f"_{name}"):
            return _follow(owner, name)
    return None


def _follow(live: object, path: str) -> object:
    for name in path.split("."):
        # The private name first: `Dense.kernel` is a property that may run TensorFlow ops.
        private = getattr(live, f"_{name}", None)
        live = getattr(live, name, None) if private is None else private
    return live


def _rule_value(value: Any) -> object:
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [_rule_value(item) for item in value]
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        if not value.shape and hasattr(value, "item"):
            return value.item()
        dtype = dtypes.from_name(getattr(value.dtype, "name", value.dtype)) or dtypes.ANY
        return Tensor(dtype, tuple(Size.of(int(n)).loosened() for n in value.shape), "variable")
    if not getattr(value, "__module__", "").startswith("keras."):
        return Unknown()
    name = catalogue.canonical(f"tf.keras.layers.{type(value).__name__}")
    if name in LAYER_RULES:
        return reflect(name, LAYER_RULES[name], value)
    # An activation function stands for its name.
    function = getattr(value, "__name__", "")
    return function if catalogue.signature(f"tf.keras.activations.{function}") else Unknown()
