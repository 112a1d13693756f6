"""The table of stubs, for functions, methods and classes."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, reduce
from typing import TypeVar

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject, Mutable
from mathflow.check.state.scopes import Class
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Dict, Function, Instance, Invocation, List, ShapeOf, Value
from mathflow.ops import binding, catalogue
from mathflow.shapes.tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Value])
_STUBS: dict[str, Stub] = {}
_INSTANCES: dict[str, Value] = {}
_FORMS = {"numpy": "array", "ragged": "ragged", "sparse": "sparse"}
# The packages of stubs that are imported only when a name with one of these beginnings is met.
_ON_DEMAND = {
    "sklearn": ("sklearn.",),
    "pandas": ("pandas.",),
    "einops": ("einops.",),
    "images": ("PIL.", "cv2.", "skimage.", "imageio.", "matplotlib."),
    "keras.data": ("tf.keras.datasets.", "tf.keras.preprocessing.", "tf.keras.utils."),
}


@dataclass(frozen=True)
class Stub(LibraryObject):
    """Runs `function(ev, call, *args, **kwargs)` in place of a library's function.

    So the function's own parameters say which arguments it takes. Where they do not fit, or it
    returns `NotImplemented`, the call is opaque.
    """

    function: Callable[..., Value]
    # The first arguments, such as the list in `items.append`.
    given: tuple[Value, ...] = ()
    # It runs even if some `*args` or `**kwargs` are not known.
    unspread: bool = False
    # The name by which it was found, if it serves a whole family. It takes that and no arguments.
    member: str | None = None

    def bound_to(self, receiver: Value) -> Stub:
        return replace(self, given=(*self.given, receiver))

    def escape(self) -> tuple[Value, ...]:
        return self.given

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        if call.unspread and not self.unspread:
            return self._not_followed(ev)
        call = reduce(Invocation.with_first, reversed(self.given), call)
        if self.member:
            return self.function(ev, call, self.member)
        if not binding.accepts(self.function, 2 + len(call.args), tuple(call.kwargs)):
            return self._not_followed(ev)
        return self.function(ev, call, *call.args, **call.kwargs)

    def _not_followed(self, ev: Evaluator) -> Value:
        if self.given and isinstance(owner := self.given[0], Mutable):
            owner.forget(ev)
        return NotImplemented


def implements(*names: str, unspread: bool = False) -> Callable[[_Function], _Function]:
    """Register a stub for functions ("math.sqrt"), for methods ("list.append", or "Tape.watch"
    for one of our own classes), or for all the other members of a family ("math.*")."""

    def register(function: _Function) -> _Function:
        _STUBS.update(dict.fromkeys(names, Stub(function, unspread=unspread)))
        find.cache_clear()
        return function

    return register


def stands_for(instance: Value, *classes: str) -> None:
    """Register one value for every instance of some classes, or of all those in a module."""
    _INSTANCES.update(dict.fromkeys(classes, instance))
    find.cache_clear()


def _first(
    ev: Evaluator, call: Invocation, result: Value, /, *args: Value, **kwargs: Value
) -> Value:
    return result


def returning(result: Value) -> Stub:
    """Return a function that gives this result, whatever its arguments."""
    return Stub(_first, (result,), unspread=True)


@cache
def _load(part: str) -> None:
    """Import the stubs in one package of `_ON_DEMAND`, or all those that are in none."""
    root = __name__.rpartition(".")[0]
    package = importlib.import_module(f"{root}.{part}".rstrip("."))
    later = () if part else tuple(f"{root}.{name}." for name in _ON_DEMAND)
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not found.name.startswith(later):
            importlib.import_module(found.name)


def _load_for(name: str) -> None:
    _load("")
    for part, prefixes in _ON_DEMAND.items():
        if name.startswith(prefixes):
            _load(part)


def all_names() -> list[str]:
    for part in ("", *_ON_DEMAND):
        _load(part)
    return [*_STUBS, *_INSTANCES]


def has_stub(name: str) -> bool:
    """Tell whether a function has a stub of its own, and so surely exists."""
    _load_for(name)
    return name in _STUBS


def instance_of(name: str) -> Value | None:
    """Return what stands for any instance of a library's class."""
    _load_for(name)
    home, _, title = name.rpartition(".")
    return _INSTANCES.get(name) or (_INSTANCES.get(f"{home}.*") if title[:1].isupper() else None)


@lru_cache(4096)
def find(name: str) -> Stub | None:
    _load_for(name)
    if exact := _STUBS.get(name) or _STUBS.get(catalogue.canonical(name)):
        return exact
    if instance := instance_of(name):
        return returning(instance)
    family = _STUBS.get(name.rpartition(".")[0] + ".*")
    return family and replace(family, member=name)


def method(owner: Value, name: str) -> Value:
    """Return a method that has a stub, bound to its owner. Otherwise UNBOUND."""
    kind = _kind(owner)
    found = kind and find(f"{kind}.{name}")
    return found.bound_to(owner) if found else UNBOUND


def _kind(owner: Value) -> str | None:
    match owner:
        case Tensor():
            return _FORMS.get(owner.form, "tensor")
        case List():
            return owner.kind if owner.kind in ("set", "deque") else "list"
        case Dict():
            return "dict"
        case Function(binding="property"):
            return "property"
        case ShapeOf():
            return "shape"
        case LibraryObject() | str() | tuple():
            return type(owner).__name__
        case Instance() if owner.cls.record_kind == "tuple":
            return "record"
        case Class() if owner.record_kind == "tuple":
            return "record class"
    return None
