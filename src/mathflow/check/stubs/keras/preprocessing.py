"""What Keras's preprocessing layers learn from data, and `Pipeline`, which chains them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import containers
from mathflow.check.state.values import Invocation, Value, plain_int
from mathflow.check.stubs.keras import base
from mathflow.check.stubs.keras.base import Identity
from mathflow.check.stubs.keras.layers import KerasLayer
from mathflow.check.stubs.keras.members import StandardLayer
from mathflow.check.stubs.registry import implements
from mathflow.check.stubs.tf.data.dataset import Dataset
from mathflow.ops import layers
from mathflow.ops.values import Repeated, Scalar, Unknown
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

_SIZE = "vocabulary_size"


def _has_vocabulary(layer: Value) -> bool:
    return isinstance(layer, KerasLayer) and _SIZE in layer.layer.config


def _set_size(ev: Evaluator, layer: KerasLayer, size: Size) -> Size:
    layer.remember(ev, replace(layer.layer, config={**layer.layer.config, _SIZE: size}))
    return size


@implements("Layer.adapt")
def _adapt(ev: Evaluator, call: Invocation, layer: Value, data: Value, **options: Value) -> Value:
    """It learns a vocabulary of a size that is not known, or is built for the data."""
    if not isinstance(layer, KerasLayer):
        return NotImplemented
    if _has_vocabulary(layer):
        _set_size(ev, layer, Size.fresh())
        return None
    batch = data.element if isinstance(data, Dataset) else data
    if isinstance(batch, Tensor) and batch.rank is not None and not layer.layer.weights:
        built = layers.build(layer.layer, batch.shape, ev.solver)
        layer.remember(ev, replace(built, is_built=bool(built.weights)))
    return None


@implements("Layer.set_vocabulary")
def _set_vocabulary(
    ev: Evaluator, call: Invocation, layer: Value, vocabulary: Value, idf_weights: Value = None
) -> Value:
    return _adapt(ev, call, layer, vocabulary) if _has_vocabulary(layer) else NotImplemented


def _size_of(ev: Evaluator, layer: KerasLayer) -> Size:
    known = layer.layer.config[_SIZE]
    return known if isinstance(known, Size) else Size.fresh()


@implements("Layer.vocabulary_size")
def _vocabulary_size(ev: Evaluator, call: Invocation, layer: Value) -> Value:
    if not isinstance(layer, KerasLayer) or not _has_vocabulary(layer) or ev.traced:
        return NotImplemented
    return plain_int(_size_of(ev, layer))


@implements("Layer.get_vocabulary")
def _get_vocabulary(
    ev: Evaluator, call: Invocation, layer: Value, include_special_tokens: Value = True
) -> Value:
    if not isinstance(layer, KerasLayer) or not _has_vocabulary(layer):
        return NotImplemented
    token = Unknown() if layer.layer.title == "IntegerLookup" else Scalar("string")
    count = _size_of(ev, layer) if include_special_tokens is True else Size.fresh()
    return containers.new_list(ev, Repeated(token, count))


@dataclass(eq=False)
class Pipeline(StandardLayer):
    identity: Identity
    steps: list[Value]

    def sublayers(self) -> list[Value]:
        return self.steps

    def forward(self, ev: Evaluator, call: Invocation) -> Value:
        if not call.args:
            return NotImplemented
        x = call.args[0]
        for step in self.steps:
            x = ev.call(step, call.passing(x))
        return x


@implements("tf.keras.layers.Pipeline")
def _pipeline(ev: Evaluator, call: Invocation, layers: Value, name: Value = None) -> Value:
    if not isinstance(steps := containers.items(ev, layers, call.node), tuple):
        return NotImplemented
    return Pipeline(base.identify(ev, call, "Pipeline", {"name": name}), list(steps))
