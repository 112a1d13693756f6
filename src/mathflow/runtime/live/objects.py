"""Reflecting containers, the user's instances and the objects of libraries."""

from __future__ import annotations

import enum
import functools
import types
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from mathflow import limits
from mathflow.frontend import library
from mathflow.frontend.library.keras import models, subclasses, wrappers
from mathflow.frontend.library.keras.layers import KerasLayer
from mathflow.frontend.library.python.functions import Partial
from mathflow.frontend.semantics import containers
from mathflow.frontend.state.store import Cell
from mathflow.frontend.state.values import (
    Bound,
    Class,
    Dict,
    Function,
    Instance,
    List,
    Member,
    ShapeOf,
    Value,
)
from mathflow.ops import layers
from mathflow.ops.values import Unknown
from mathflow.runtime.live import definitions, libraries
from mathflow.runtime.live.guards import PLAIN
from mathflow.runtime.live.scopes import Getter, Item, LiveScope, Route
from mathflow.runtime.model import BoundModel, defining_class
from mathflow.shapes.size import Size

if TYPE_CHECKING:
    from mathflow.runtime.live.reflection import Reflector


def reflect(reflector: Reflector, thing: Any, route: Route) -> Value:
    if libraries.is_container(thing):
        return _container(reflector, thing, route)
    if isinstance(thing, enum.Enum):
        return _member(thing)
    if isinstance(thing, tf.TensorShape):
        return ShapeOf(libraries.axes_of(None if thing.rank is None else tuple(thing)))
    if isinstance(thing, types.MethodType | BoundModel):
        return _method(reflector, thing, route)
    if isinstance(thing, functools.partial):
        keywords = {name: reflector.fixed(value) for name, value in thing.keywords.items()}
        return Partial(reflector.fixed(thing.func), reflector.each(thing.args), keywords)
    if name := libraries.class_name(thing):
        return _library_object(reflector, name, thing, route)
    if libraries.is_functional(thing):
        batch = Size.fresh()
        return models.Functional(_ends(thing.input, batch), _ends(thing.output, batch))
    cls = reflector.fixed(type(thing))
    return _instance(reflector, cls, thing, route) if isinstance(cls, Class) else Unknown()


def _member(member: enum.Enum) -> Value:
    if isinstance(member, enum.Flag) or type(member.value) not in PLAIN:
        return Unknown()
    plain = isinstance(member, int | str)
    return member.value if plain else Member(type(member).__name__, member.value, member.name)


def _method(reflector: Reflector, method: types.MethodType | BoundModel, route: Route) -> Value:
    function = reflector.fixed(method.__func__)
    if not isinstance(function, Function):
        return Unknown()
    owner = defining_class(method.__func__.__qualname__, method.__self__)
    definitions.set_owner(reflector, function, owner)
    return Bound(function, reflector.reflect(method.__self__, route.then("__self__")))


def _container(reflector: Reflector, thing: Any, route: Route) -> Value:
    def part(key: object, item: object) -> Value:
        return item if type(item) in PLAIN else reflector.reflect(item, route.then(Item(key)))

    if len(thing) > limits.LITERAL_NUMBERS:
        return Unknown()
    if isinstance(thing, dict):
        keys = {key: _member(key) if isinstance(key, enum.Enum) else key for key in thing}
        plain = all(type(key) in (*PLAIN, Member) for key in keys.values())
        return Dict(Cell({keys[k]: part(k, v) for k, v in thing.items()} if plain else Unknown()))
    items = tuple(part(index, item) for index, item in enumerate(thing))
    return items if isinstance(thing, tuple) else List(Cell(items))


def _instance(reflector: Reflector, cls: Class, thing: Any, route: Route) -> Instance:
    instance = Instance(cls, LiveScope("instance", reflector, thing, route))
    if libraries.is_keras(thing, "Layer"):
        reflector.guard(thing.compute_dtype, route.then(Getter("compute_dtype")))
        instance.attributes.cell(subclasses.DTYPE).value = libraries.dtype_of(thing.compute_dtype)
    return instance


def _library_object(reflector: Reflector, name: str, thing: Any, route: Route) -> Value:
    if name in libraries.NAMESPACES:
        return _instance(reflector, containers.PLAIN_OBJECT, thing, route)
    if layers.has_rule(name):
        return KerasLayer(Cell(layers.reflect(name, thing), None, "layer"))
    if name == "tf.keras.Sequential":
        members = _container(reflector, tuple(thing.layers), route.then(Getter("layers")))
        return models.Sequential(List(Cell(members)))
    if name == "tf.keras.layers.Lambda":
        return wrappers.Lambda(reflector.fixed(thing.function))
    return library.instance_of(name) or Unknown()


def _ends(ends: Any, batch: Size) -> Value:
    """Return the types of a functional model's inputs or outputs, which share one batch size."""
    if isinstance(ends, dict):
        return Dict(Cell({key: _ends(end, batch) for key, end in ends.items()}))
    if isinstance(ends, list | tuple):
        return tuple(_ends(end, batch) for end in ends)
    tensor = libraries.type_of(ends, "tensor")
    return tensor.with_shape([batch, *tensor.shape[1:]]) if ends.shape[:1] == (None,) else tensor
