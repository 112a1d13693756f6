"""Live objects as the evaluator's values, with a guard on each that an expansion relies on."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from mathflow.check.evaluator import Evaluator, Mode
from mathflow.check.library_objects import LibraryObject
from mathflow.check.session import BaseSession
from mathflow.check.state.literal_uses import LiteralUses
from mathflow.check.state.scopes import Scope
from mathflow.check.state.switches import Switch
from mathflow.check.state.values import Bound, Dict, External, Function, Instance, List, Value
from mathflow.ops.values import Unknown
from mathflow.runtime.live import definitions, hints, keras, libraries, objects, rebinding
from mathflow.runtime.live.guards import (
    DEEPEST,
    DEFINITIONS,
    PLAIN,
    Aliased,
    Guard,
    Unchanged,
    fingerprint,
)
from mathflow.runtime.live.scopes import ModuleScope, Route
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor


class Typed:
    """Takes a tensor's place in a structure, with the type that was worked out for it."""

    def __init__(self, type: Tensor) -> None:
        self.type = type


class Opaque:
    """Holds an object that must not be taken apart, though it may be a dataclass."""

    def __init__(self, value: object) -> None:
        self.value = value


class _Reflected(NamedTuple):
    # Held so that no other object gets its id.
    thing: object
    route: Route
    value: Value


class LiveSession(BaseSession):
    """The session of a live model. `package` is the model's own, whose helpers are followed.

    `roots` are the model and its instance, from which all the code that it runs is reached.
    """

    def __init__(self, package: str, roots: list[object]) -> None:
        super().__init__()
        self._package = package
        # The model that is being called, if that call passes no variable.
        self.given_only_tensors: Function | None = None
        self._rebound = rebinding.rebound_names(roots, self.follows)
        # None once the expansion is done, after which nothing that is read needs a guard.
        self._guards: list[Guard] | None = []
        self._evaluators: weakref.WeakSet[Evaluator] = weakref.WeakSet()
        self._modules: dict[int, ModuleScope] = {}
        self._definitions: dict[int, _Reflected] = {}
        self._objects: dict[int, _Reflected] = {}

    def finish(self) -> list[Guard]:
        """Return the guards, and let go of the instances that were read."""
        guards, self._guards = self._guards or [], None
        self._objects.clear()
        return guards

    def outside(
        self, function: Function, mode: Mode = Mode.PLAIN, literal_uses: LiteralUses | None = None
    ) -> Evaluator:
        self._evaluators.add(ev := super().outside(function, mode, literal_uses))
        return ev

    def in_annotation(self) -> bool:
        return any(Mode.ANNOTATION in ev.mode for ev in self._evaluators)

    def may_be_given_variables(self, model: Function) -> bool:
        return model is not self.given_only_tensors

    def tensorflow_has(self, name: str) -> bool:
        return libraries.in_tensorflow(name) is not None

    def switch_at_start(self, switch: Switch, ev: Evaluator) -> Value:
        return keras.switch(self, switch)

    def follows(self, module: str | None, path: str | None) -> bool:
        return libraries.is_readable(module, path, self._package)

    def globals(self, namespace: dict[str, Any]) -> Scope:
        if id(namespace) not in self._modules:
            self._modules[id(namespace)] = ModuleScope("module", self, namespace, Route(namespace))
        return self._modules[id(namespace)]

    def remember(self, definition: object, value: Value) -> None:
        self._definitions[id(definition)] = _Reflected(definition, Route(definition), value)

    def guard(self, thing: object, route: Route) -> None:
        if self._guards is not None:
            self._guards.append(Unchanged(route, fingerprint(thing)))

    def guarded(self, thing: object, route: Route, scope: Scope) -> Value:
        self.guard(thing, route)
        value = self.reflect(thing, route)
        if route.steps[-1] in self._rebound and isinstance(value, Function | Bound | External):
            return Unknown()
        if isinstance(value, Function) and scope.cls:
            value.owner = value.owner or scope.cls
        if isinstance(value, Tensor) and scope.kind == "instance":
            # A size of 1 in an instance may be a setting, so it must not license broadcasting.
            return value.map_sizes(Size.loosened)
        return value

    def fixed(self, thing: object) -> Value:
        route = Route(thing)
        if isinstance(thing, list | dict):
            self.guard(thing, route)
        return self.reflect(thing, route)

    def each(self, things: Iterable[object]) -> tuple[Value, ...]:
        return tuple(map(self.fixed, things))

    def reflect(self, thing: Any, route: Route) -> Value:
        if type(thing) in PLAIN:
            return thing
        if isinstance(thing, Typed | Opaque):
            return thing.type if isinstance(thing, Typed) else self.reflect(thing.value, route)
        if len(route.steps) > DEEPEST:
            return Unknown()
        if isinstance(thing, np.integer):
            return int(thing)
        if form := libraries.form_of(thing):
            return libraries.type_of(thing, form)
        if isinstance(thing, DEFINITIONS):
            return self._once(self._definitions, thing, route).value
        if self._guards is None:
            return self._once({}, thing, route).value
        _, first, value = self._once(self._objects, thing, route)
        if first is not route and isinstance(value, Instance | List | Dict | LibraryObject):
            self._guards.append(Aliased(first, route))
        return value

    def _once(self, known: dict[int, _Reflected], thing: object, route: Route) -> _Reflected:
        if id(thing) not in known:
            # An object that refers back to itself gets this placeholder.
            known[id(thing)] = _Reflected(thing, route, Unknown())
            known[id(thing)] = _Reflected(thing, route, self._reflect_new(thing, route))
        return known[id(thing)]

    def _reflect_new(self, thing: object, route: Route) -> Value:
        for kind in (hints.reflect, definitions.reflect):
            if (value := kind(self, thing)) is not None:
                return value
        return objects.reflect(self, thing, route)
