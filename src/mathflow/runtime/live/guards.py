"""What an expansion assumed of live objects, in a form that can be tested again."""

from __future__ import annotations

import enum
import functools
import types
import weakref
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from mathflow import limits
from mathflow.annotations import Dim
from mathflow.check import stubs
from mathflow.check.state.store import UNBOUND
from mathflow.ops import layers
from mathflow.runtime.decorated import ExternDefinition, MethodDefinition, ModelDefinition
from mathflow.runtime.keys import key_of
from mathflow.runtime.live import libraries
from mathflow.runtime.live.scopes import Route

PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...), type(UNBOUND))
DEFINITIONS = (types.FunctionType, types.ModuleType, type, ModelDefinition, ExternDefinition)
# How far into objects that hold one another reflection goes.
DEEPEST = 32


class Unchanged(NamedTuple):
    """The object at the end of a route still looks as it did."""

    route: Route
    fingerprint: object

    def holds(self, receiver: object) -> bool:
        return fingerprint(self.route.follow(receiver)) == self.fingerprint


class Aliased(NamedTuple):
    """Two routes still lead to one object, whose parts are guarded along the first only."""

    first: Route
    second: Route

    def holds(self, receiver: object) -> bool:
        return self.first.follow(receiver) is self.second.follow(receiver)


Guard: TypeAlias = Unchanged | Aliased


class OutsideState:
    """What some guards' routes lead to now, in the detail on which a traced graph depends."""

    def __init__(self, guards: list[Guard], receiver: object) -> None:
        self._routes = [guard.route for guard in guards if isinstance(guard, Unchanged)]
        self._state = self._read(receiver)

    def holds(self, receiver: object) -> bool:
        return self._read(receiver) == self._state

    def _read(self, receiver: object) -> list[object]:
        things = (route.follow(receiver) for route in self._routes)
        return [(fingerprint(thing), _captured(thing, DEEPEST)) for thing in things]


def _captured(thing: Any, depth: int) -> object:
    """Tell which very tensors and layers a graph would take from an object, and what they train."""
    if libraries.is_container(thing) and depth and len(thing) <= limits.LITERAL_NUMBERS:
        items = thing.values() if isinstance(thing, dict) else thing
        return [_captured(x, depth - 1) for x in items if type(x) not in PLAIN and x is not thing]
    if libraries.is_keras(thing, "Layer"):
        return key_of(thing), thing.trainable, [id(weight) for weight in thing.trainable_weights]
    if isinstance(thing, np.generic):
        return thing.tobytes()
    return key_of(thing) if libraries.form_of(thing) else None


def fingerprint(thing: Any, within: tuple[int, ...] = ()) -> object:
    """Return all that reflecting an object looks at, short of its attributes.

    `within` holds the ids of the containers that lead to it.
    """
    if type(thing) in PLAIN:
        # As numbers, 0.0 equals -0.0 and NaN differs from itself.
        return type(thing), repr(thing) if isinstance(thing, float | complex) else thing
    if form := libraries.form_of(thing):
        number = thing.item() if isinstance(thing, np.integer) else None
        of_keras = libraries.is_keras(thing, "Variable")
        return form, str(thing.dtype), libraries.sizes_of(thing), number, of_keras
    if type(thing) in (set, frozenset) and all(type(item) in PLAIN for item in thing):
        return frozenset(map(fingerprint, thing))
    if libraries.is_container(thing):
        return isinstance(thing, tuple), isinstance(thing, dict), _contents(thing, within)
    if isinstance(thing, tf.DType | tf.TensorShape | np.dtype | Dim):
        return type(thing), repr(thing)
    if isinstance(thing, types.MethodType | MethodDefinition):
        return _identity(thing.__func__), fingerprint(thing.__self__, within)
    name = libraries.class_name(thing)
    if layers.has_rule(name):
        return layers.reflect(name, thing)
    if libraries.is_keras(thing, "Layer"):
        bases = (libraries.name_of(base) or "" for base in type(thing).__mro__)
        if base := next(filter(layers.has_rule, bases), None):
            return _identity(type(thing)), layers.reflect(base, thing)
    if libraries.is_keras(thing, "Sequential"):
        members = fingerprint(thing.layers, (*within, id(thing)))
        return _identity(type(thing)), libraries.sequential_input(thing), members
    return _identity(type(thing) if _is_interchangeable(thing, name) else thing)


def _contents(container: Any, within: tuple[int, ...]) -> object:
    if id(container) in within or len(within) > DEEPEST or len(container) > limits.LITERAL_NUMBERS:
        return None
    within = (*within, id(container))
    if isinstance(container, dict):
        return [(fingerprint(k, within), fingerprint(v, within)) for k, v in container.items()]
    return [fingerprint(item, within) for item in container]


def _is_interchangeable(thing: object, class_name: str) -> bool:
    """Tell whether any other instance of its class will do, given the guards on its attributes."""
    is_unique = isinstance(thing, (*DEFINITIONS, enum.Enum, functools.partial))
    if is_unique or libraries.is_functional(thing):
        return False
    is_users = not stubs.is_library(libraries.package_of(type(thing)))
    return is_users or class_name in libraries.NAMESPACES or bool(stubs.instance_of(class_name))


def _identity(thing: object) -> object:
    """Return what equals only that of the same object, without keeping it alive if that can be."""
    # Python hands out one weak reference for as long as its object lives, and it equals itself.
    return id(thing), weakref.ref(thing) if type(thing).__weakrefoffset__ else thing
