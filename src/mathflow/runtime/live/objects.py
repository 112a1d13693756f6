"""Reflecting containers, the user's instances and the objects of libraries."""

from __future__ import annotations

import enum
import functools
import types
from typing import Any

import tensorflow as tf

from mathflow import limits
from mathflow.check import stubs
from mathflow.check.library_objects import Member
from mathflow.check.semantics import containers
from mathflow.check.state.scopes import Class
from mathflow.check.state.store import Cell
from mathflow.check.state.values import Bound, Dict, Function, Instance, List, ShapeOf, Value
from mathflow.check.stubs.python import sets
from mathflow.check.stubs.python.functions import Partial
from mathflow.check.stubs.tf import lookup
from mathflow.ops.values import Unknown
from mathflow.runtime.decorated import MethodDefinition, defining_class
from mathflow.runtime.live import definitions, keras, libraries
from mathflow.runtime.live.guards import PLAIN
from mathflow.runtime.live.scopes import Item, LiveScope, Reflector, Route


def reflect(reflector: Reflector, thing: Any, route: Route) -> Value:
    if libraries.is_container(thing):
        return _container(reflector, thing, route)
    if type(thing) in (set, frozenset) and all(type(item) in PLAIN for item in thing):
        return List(Cell(sets.in_order(thing)), "set")
    if isinstance(thing, enum.Enum):
        return _member(thing)
    if isinstance(thing, tf.TensorShape):
        return ShapeOf(libraries.axes_of(None if thing.rank is None else tuple(thing)))
    if isinstance(thing, types.MethodType | MethodDefinition):
        return _method(reflector, thing, route)
    if isinstance(thing, functools.partial):
        keywords = {name: reflector.fixed(value) for name, value in thing.keywords.items()}
        return Partial(reflector.fixed(thing.func), reflector.each(thing.args), keywords)
    if name := libraries.class_name(thing):
        return _library_object(reflector, name, thing, route)
    if isinstance(cls := reflector.fixed(type(thing)), Class):
        if isinstance(cls.member("__getattribute__"), Function):
            # It decides what each attribute is.
            return Unknown()
        return _instance(reflector, cls, thing, route)
    return keras.model(reflector, thing, route) or Unknown()


def _member(member: enum.Enum) -> Value:
    if isinstance(member, enum.Flag) or type(member.value) not in PLAIN:
        return Unknown()
    plain = isinstance(member, int | str)
    return member.value if plain else Member(type(member).__name__, member.value, member.name)


def _method(
    reflector: Reflector, method: types.MethodType | MethodDefinition, route: Route
) -> Value:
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
    if libraries.is_keras(thing, "Layer"):
        return Instance(cls, keras.attributes(reflector, cls, thing, route))
    return Instance(cls, LiveScope("instance", reflector, thing, route))


def _library_object(reflector: Reflector, name: str, thing: Any, route: Route) -> Value:
    if name in libraries.NAMESPACES:
        return _instance(reflector, containers.PLAIN_OBJECT, thing, route)
    if name == "tf.lookup.StaticHashTable":
        return lookup.Table(libraries.dtype_of(thing.value_dtype))
    return keras.reflect(reflector, name, thing, route) or stubs.instance_of(name) or Unknown()
