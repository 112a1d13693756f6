"""The layers inside a layer, and the weights of them all. Each answer is exact, or None."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject, Member
from mathflow.check.semantics import containers
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Dict, Either, Instance, Invocation, List, Value, options
from mathflow.check.stubs.keras import base, training
from mathflow.check.stubs.keras.base import LayerObject, Weight
from mathflow.check.stubs.keras.switches import Policy
from mathflow.check.stubs.registry import Stub, implements, stands_for
from mathflow.ops.values import Unknown
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor


@dataclass(frozen=True)
class _Accessory(LibraryObject):
    """Something that layers keep as an attribute, of which all that matters is that it is none."""


stands_for(
    _Accessory(), "tf.keras.random.SeedGenerator", "tf.keras.InputSpec", "tf.keras.layers.InputSpec"
)


@implements("tf.keras.regularizers.get", "tf.keras.constraints.get")
def _get(ev: Evaluator, call: Invocation, identifier: Value) -> Value:
    return _Accessory() if isinstance(identifier, str) else identifier


_NO_LAYERS = (_Accessory, Stub, Member, Policy, training.Optimizer, training.Metric)
_KEPT_FOR_KERAS = (base.IDENTITY, base.INNER, base.WEIGHTS)


class _NotKnown(Exception):
    pass


def is_layer(value: Value) -> bool:
    identity = base.identity_of(value)
    return identity is not None and identity.is_layer


def sublayers(layer: Value) -> list[Value] | None:
    """Return the layers that a layer holds directly."""
    if isinstance(layer, LayerObject):
        return layer.sublayers()
    if not isinstance(layer, Instance) or layer.attributes.store is None or not is_layer(layer):
        return None
    inner = layer.attributes.get(base.INNER)
    inherited = [] if inner is UNBOUND else sublayers(inner)
    try:
        held = [leaf for leaf in _tracked(layer) if is_layer(leaf)]
    except _NotKnown:
        return None
    return None if inherited is None else list({id(x): x for x in inherited + held}.values())


def _tracked(instance: Instance) -> Iterator[Value]:
    """Yield what Keras sees of an instance's attributes: it looks into lists, tuples and dicts."""
    names = [name for name in instance.attributes.names() if name not in _KEPT_FOR_KERAS]
    pending, seen = [instance.attributes.get(name) for name in reversed(names)], set[int]()
    while pending:
        value = pending.pop()
        if isinstance(value, List | Dict) and id(value.cell) not in seen:
            seen.add(id(value.cell))
            held = value.cell.value
            if isinstance(held, tuple | dict):
                pending += reversed(list(held.values() if isinstance(held, dict) else held))
            elif isinstance(held, Unknown) or any(map(_may_hold_weights, containers.leaves(held))):
                raise _NotKnown
        elif isinstance(value, tuple):
            pending += reversed(value)
        elif isinstance(value, Either):
            if any(map(_may_hold_weights, containers.leaves(value))):
                raise _NotKnown
        elif is_layer(value) or isinstance(value, Tensor):
            yield value
        elif _may_hold_weights(value):
            raise _NotKnown


def _may_hold_weights(value: Value) -> bool:
    if isinstance(value, Instance) and not base.identity_of(value):
        # It may derive from a layer that is not followed.
        return not all(isinstance(ancestor, type(value.cls)) for ancestor in value.cls.lineage())
    if isinstance(value, LayerObject | Instance):
        return is_layer(value)
    if isinstance(value, LibraryObject):
        return not isinstance(value, _NO_LAYERS)
    return isinstance(value, Unknown) or (isinstance(value, Tensor) and value.of_keras)


def _of_instance(instance: Instance) -> list[Weight] | None:
    """Return the weights that an instance of the user's class has added to itself."""
    added = instance.attributes.get(base.WEIGHTS)
    pairs = added.cell.value if isinstance(added, List) else None
    unbuilt = instance.cls.member("build") is not UNBOUND and (
        instance.attributes.get("built") is not True or instance.shared
    )
    if not isinstance(pairs, tuple) or unbuilt or not instance.exact:
        return None
    own: list[Weight] = []
    for index, (variable, trainable) in enumerate(pairs):
        if not isinstance(variable, Tensor):
            return None
        flag = trainable if isinstance(trainable, bool) else None
        own.append(Weight((id(instance), index), variable, variable.count, flag))
    variables = (x for x in _tracked(instance) if isinstance(x, Tensor) and x.of_keras)
    if not all(any(x is weight.type for weight in own) for x in variables):
        # It holds a variable that it was given, or that it made without `add_weight`.
        return None
    inner = instance.attributes.get(base.INNER)
    inherited = inner.own_weights() if isinstance(inner, LayerObject) else []
    own.sort(key=lambda weight: weight.trainable is False)
    return None if inherited is None else inherited + own


def weights(layer: Value) -> list[Weight] | None:
    """Return each weight of a layer and of those inside it once, in the order of `weights`."""
    found: dict[Hashable, Weight] = {}
    pending: list[tuple[Value, tuple[int, ...]]] = [(layer, ())]
    seen: set[Hashable] = set()
    while pending:
        layer, copy = pending.pop()
        if (id(layer), copy) in seen:
            continue
        seen.add((id(layer), copy))
        identity, inside = base.identity_of(layer), sublayers(layer)
        if identity is None or inside is None:
            return None
        own = layer.own_weights() if isinstance(layer, LayerObject) else None
        if (own := _of_instance(layer) if isinstance(layer, Instance) else own) is None:
            return None
        copy = (*copy, id(identity)) if identity.is_copy else copy
        for weight in own:
            trainable = _both(weight.trainable, identity.trainable.value)
            found.setdefault((copy, weight.key), weight._replace(trainable=trainable))
        pending += [(sublayer, copy) for sublayer in reversed(inside)]
    return list(found.values())


def _both(a: Value, b: Value) -> bool | None:
    return False if a is False or b is False else True if a is b is True else None


def count(layer: Value, trainable: bool = False) -> Size | None:
    """Return the number of a layer's parameters, or of those of them that are trainable."""
    found = weights(layer)
    if found is None or (trainable and any(weight.trainable is None for weight in found)):
        return None
    return sum((w.size for w in found if w.trainable or not trainable), Size.of(0))


def set_trainable(ev: Evaluator, layer: Value, trainable: Value) -> None:
    pending, seen = [layer], set[int]()
    while pending:
        for each in options(pending.pop()):
            if id(each) not in seen and (identity := base.identity_of(each)):
                seen.add(id(each))
                ev.store.write(identity.trainable, trainable)
                pending += sublayers(each) or ()
