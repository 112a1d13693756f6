"""Keys for Python arguments. Two calls share a trace only if theirs are equal."""

from __future__ import annotations

import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from mathflow.runtime import direct
from mathflow.runtime.live import libraries

SCALARS = frozenset([type(None), bool, int, float, complex, str, bytes])


def is_plain_container(value: object) -> bool:
    """TensorFlow's and Keras's wrappers count, as a copy would track what is put in it."""
    return libraries.package_of(type(value)) in ("builtins", "tensorflow", "keras")


class _Identity:
    """Stands for an object in a key. It equals only the same object, and lets that die."""

    __slots__ = ("_id", "_reference")

    def __init__(self, value: object) -> None:
        self._id = id(value)
        self._reference: Callable[[], object] = (
            weakref.ref(value) if type(value).__weakrefoffset__ else lambda: value
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._reference() is self._reference() is not None

    def __hash__(self) -> int:
        return self._id


def key_of(value: Any) -> Hashable:
    kind: Any = type(value)
    if kind in SCALARS:
        # As text, -0.0 differs from 0.0 and NaN equals itself.
        return kind, repr(value) if kind in (float, complex) else value
    if isinstance(value, set | frozenset | deque | bytearray) or kind is tuple:
        return kind, *map(key_of, value)
    if libraries.form_of(value):
        return _Identity(value)
    if hasattr(kind, "__tf_tracing_type__"):
        return _Identity(value), direct.tracing_type(value)
    if kind.__eq__ is object.__eq__:
        return _Identity(value)
    try:
        hash(value)
    except TypeError:
        return _Identity(value)
    return kind, value


def attributes_key(container: Any, parts: Mapping[Any, Any]) -> Hashable:
    """Return a key for what a container holds besides its items, such as a default factory."""
    if not isinstance(container, tuple | Mapping) or is_plain_container(container):
        return None
    names = {id(part): name for name, part in parts.items()}

    def key(value: Any) -> Hashable:
        if id(value) in names:
            # An item that the container keeps in an attribute, as a `UserDict` does.
            return "item", names[id(value)]
        if type(value) is list:
            return tuple(map(key, value))
        if type(value) is dict:
            return tuple((key_of(name), key(part)) for name, part in value.items())
        return key_of(value)

    factory = container.default_factory if isinstance(container, defaultdict) else None
    return key_of(factory), key({**getattr(container, "__dict__", {})})
