"""Name lookup in live objects, and the record of what was read, so that changes can be noticed."""

from __future__ import annotations

import builtins
import importlib
import types
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from mathflow.check import stubs
from mathflow.check.project import Project
from mathflow.check.state.scopes import Scope, ScopeKind
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Value
from mathflow.check.syntax.source import Unreadable
from mathflow.ops.values import Unknown
from mathflow.runtime import introspection

# Stands for `self`, so that what was read from one instance can be read again from another.
RECEIVER = object()


class Route(NamedTuple):
    """The way to a live object: where to start, and the names and indices to follow."""

    root: object
    steps: tuple[Any, ...] = ()

    def then(self, step: object) -> Route:
        return Route(self.root, (*self.steps, step))

    def follow(self, receiver: object) -> object:
        found = receiver if self.root is RECEIVER else self.root
        for step in self.steps:
            found = read(found, step)
        return found


class Item(NamedTuple):
    """A step into a list, a tuple or a dict."""

    key: Any


class Getter(NamedTuple):
    """A step through a property of a library's object, which is safe to run."""

    name: str


def read(holder: Any, step: Any) -> object:
    """Read one part of a live object, without running any of the user's code."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        if isinstance(step, Getter):
            return getattr(holder, step.name)
        if isinstance(holder, dict):
            return holder.get(step.key if isinstance(step, Item) else step, UNBOUND)
        if isinstance(step, Item):
            return holder[step.key]
        if isinstance(holder, types.FunctionType):
            return _cell(holder, step).cell_contents
        if step in getattr(holder, "__dict__", ()):
            return vars(holder)[step]
        if _is_slot(holder, step):
            return getattr(holder, step)
    return UNBOUND


def _cell(function: types.FunctionType, name: str) -> types.CellType:
    return (function.__closure__ or ())[function.__code__.co_freevars.index(name)]


def _is_slot(holder: object, name: str) -> bool:
    if isinstance(holder, tuple):
        return name in getattr(holder, "_fields", ())
    descriptor = getattr(type(holder), name, None)
    return isinstance(descriptor, types.MemberDescriptorType) and not isinstance(holder, type)


class Reflector(Protocol):
    """Turns live objects into the evaluator's values. `reflection.LiveSession` is the one."""

    def reflect(self, thing: Any, route: Route) -> Value:
        """Return the value of the object at the end of a route."""

    def guard(self, thing: object, route: Route) -> None:
        """Record that the expansion holds only while the route leads to such an object."""

    def guarded(self, thing: object, route: Route, scope: Scope) -> Value:
        """Guard and reflect what a name in a scope refers to now, and may not later."""

    def fixed(self, thing: object) -> Value:
        """Reflect what cannot be exchanged for another object, such as a default or a base."""

    def each(self, things: Iterable[object]) -> tuple[Value, ...]:
        """Reflect several such objects."""

    def remember(self, definition: object, value: Value) -> None:
        """Give a class or a model its value before its parts, which may refer back to it."""

    def globals(self, namespace: dict[str, Any]) -> Scope:
        """Return the scope of a module's globals."""

    def follows(self, module: str | None, path: str | None) -> bool:
        """Tell whether the source of a module is read."""

    def in_annotation(self) -> bool:
        """Tell whether an annotation is being evaluated."""


class LiveScope(Scope):
    """The attributes of an instance or a class."""

    def __init__(
        self,
        kind: ScopeKind,
        reflector: Reflector,
        holder: Any,
        route: Route,
        parent: Scope | None = None,
    ) -> None:
        super().__init__(kind, parent)
        self.reflector, self.holder, self.route = reflector, holder, route

    def find(self, name: str) -> object:
        return self.reflector.guarded(read(self.holder, name), self.route.then(name), self)

    def value(self, name: str) -> object:
        if (found := read(self.holder, name)) is UNBOUND:
            raise NameError(f"name {name!r} is not defined")
        return found


class ModuleScope(LiveScope):
    """A module's globals."""

    def find(self, name: str) -> object:
        found = super().find(name)
        if found is UNBOUND and self.reflector.in_annotation():
            return self._for_type_checking(name)
        return found

    def holds(self, name: str) -> bool:
        if self.get(name) is UNBOUND and self.reflector.in_annotation():
            del self.cells[name]
        return super().holds(name)

    def _for_type_checking(self, name: str) -> object:
        """Look in the module's source, for what it imports only under `if TYPE_CHECKING`."""
        path = self.holder.get("__file__")
        if not path or hasattr(builtins, name):
            return UNBOUND
        try:
            return Project().load(Path(path)).get(name)
        except Unreadable:
            return UNBOUND

    def import_module(self, name: str, level: int = 0) -> object:
        if not level and stubs.is_library(name.partition(".")[0]) and name != "mathflow.nn":
            return stubs.module(name)
        try:
            module = importlib.import_module("." * level + name, self.holder.get("__package__"))
        except (ImportError, TypeError):
            return Unknown()
        return self.reflector.fixed(module)

    def assign(self, name: str, value: object) -> None:
        self.holder[name] = value


class ClosureScope(LiveScope):
    """A function's free variables, and the enclosing locals that only its annotations name."""

    def __init__(
        self,
        reflector: Reflector,
        function: types.FunctionType,
        module: Scope,
        enclosing: dict[str, object],
    ) -> None:
        super().__init__("function", reflector, function, Route(function), module)
        self.enclosing = enclosing

    def holds(self, name: str) -> bool:
        return name in self.holder.__code__.co_freevars or (
            name in self.enclosing and self.reflector.in_annotation()
        )

    def find(self, name: str) -> object:
        if name in self.holder.__code__.co_freevars:
            return super().find(name)
        return self.reflector.fixed(self.enclosing[name])

    def assign(self, name: str, value: object) -> None:
        _cell(self.holder, name).cell_contents = value

    def default(self, parameter: str) -> object:
        return (
            introspection.signature(self.holder, follow_wrapped=False).parameters[parameter].default
        )
