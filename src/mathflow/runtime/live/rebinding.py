"""Finding the names that a model's code may rebind while it is traced.

A context manager or a `mock.patch` can exchange a function in the middle of a model, out of the
evaluator's sight. A callee of such a name must be looked up when it is called, as in Python.
"""

from __future__ import annotations

import dis
import types
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from mathflow.runtime.decorated import ModelDefinition
from mathflow.runtime.live import libraries
from mathflow.runtime.live.sources import nested_code

_STORES = frozenset(dis.opmap[f"STORE_{place}"] for place in ("GLOBAL", "DEREF", "ATTR"))
# Code that mentions one of these may rebind a name that it gives as a string or a keyword.
_REFLECTIVE = frozenset(["setattr", "patch", "globals", "vars", "__dict__", "__setattr__"])
_IMPLICIT = frozenset(["__call__", "__enter__", "__exit__", "__wrapped__", "call"])
_MOST_ITEMS = 1000


def rebound_names(
    roots: list[object], follows: Callable[[str | None, str | None], bool]
) -> set[str]:
    """Return what is assigned by any function of the user's that these objects lead to.

    An attribute leads on only if some function that was reached mentions its name.
    """
    rebound: set[str] = set()
    mentioned = set(_IMPLICIT)
    seen: dict[int, object] = {}
    # The attributes whose names nothing has mentioned yet.
    waiting: dict[str, list[object]] = {}
    pending = list(roots)
    while pending:
        if id(thing := pending.pop()) in seen:
            continue
        seen[id(thing)] = thing
        if type(thing) is types.FunctionType:
            pending += _closure(thing)
            if follows(thing.__globals__.get("__name__"), thing.__code__.co_filename):
                read, assigned = _names(thing.__code__)
                rebound |= assigned
                mentioned |= read
                pending += [held for name in read for held in waiting.pop(name, ())]
                named = [thing.__globals__.get(name) for name in read]
                # A class that code names may be made, and so its `__init__` may run.
                made = [vars(cls).get("__init__") for cls in named if issubclass(type(cls), type)]
                pending += [*named, *made, *(thing.__defaults__ or ())]
        for name, held in _parts(thing, follows):
            (pending if not name or name in mentioned else waiting.setdefault(name, [])).append(
                held
            )
    return rebound


def _closure(function: types.FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            yield cell.cell_contents


def _parts(
    thing: Any, follows: Callable[[str | None, str | None], bool]
) -> Iterator[tuple[str, object]]:
    """Yield what an object holds, by name, or under "" if it is reached whatever the code says."""
    kind: type = type(thing)
    if issubclass(kind, ModelDefinition):
        yield "", thing._function
    elif issubclass(kind, types.MethodType):
        yield from (("", thing.__func__), ("", thing.__self__))
    elif issubclass(kind, staticmethod | classmethod | property):
        yield "", thing.fget if issubclass(kind, property) else thing.__func__
    elif issubclass(kind, list | tuple | dict) and libraries.is_container(thing):
        items = thing.values() if issubclass(kind, dict) else thing
        yield from (("", item) for item in items if len(thing) <= _MOST_ITEMS)
    elif issubclass(kind, types.ModuleType):
        own = object.__getattribute__(thing, "__dict__")
        if follows(own.get("__name__"), own.get("__file__")):
            yield from own.items()
    elif issubclass(kind, type):
        for cls in thing.__mro__:
            if follows(cls.__module__, None):
                yield from vars(cls).items()
    else:
        yield "", kind
        with suppress(AttributeError, TypeError):
            yield from list(object.__getattribute__(thing, "__dict__").items())


@lru_cache(maxsize=4096)
def _names(function: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """Return the names that a function mentions, and those that it may assign outside itself."""
    read: set[str] = set()
    assigned: set[str] = set()
    for code in nested_code(function):
        read.update(code.co_names)
        if not _STORES.isdisjoint(code.co_code[::2]):
            assigned.update(
                step.argval
                for step in dis.get_instructions(code)
                if step.opcode in _STORES
                if step.opname != "STORE_DEREF" or step.argval in function.co_freevars
            )
        if not _REFLECTIVE.isdisjoint(code.co_names + code.co_freevars):
            constants = (c for k in code.co_consts for c in (k if type(k) is tuple else [k]))
            assigned.update(c.rpartition(".")[2] for c in constants if type(c) is str)
    return frozenset(read), frozenset(assigned)
