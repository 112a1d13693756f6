"""Taking arguments and results apart into tensors and the rest, and putting them back together."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from mathflow.frontend import containers
from mathflow.frontend.values import Dict, Instance, List, Value, options
from mathflow.ops.literals import Repeated
from mathflow.runtime import libraries
from mathflow.shapes.tensor import Tensor

# What an annotation expects of an argument: a tensor, parts by key (EVERY for any), or nothing.
Expected: TypeAlias = "Tensor | dict[object, Expected] | None"
EVERY = object()
_SCALARS = frozenset([type(None), bool, int, float, complex, str, bytes])


def expected_of(value: Value) -> Expected:
    """Return what to expect of an argument, given the most general value of its parameter."""
    value = options(value)[0]
    held = value.cell.value if isinstance(value, List | Dict) else value
    if isinstance(held, Tensor):
        return held
    if isinstance(held, Repeated):
        return {EVERY: expected_of(held.item)}
    parts: dict[Any, Value] = (
        dict(enumerate(held)) if isinstance(held, tuple) else held if isinstance(held, dict) else {}
    )
    if isinstance(held, Instance) and held.cls.record_kind:
        fields = containers.fields_of(held)
        parts = {**fields, **dict(enumerate(fields.values()))}
    return {key: expected_of(part) for key, part in parts.items()} or None


class Leaf(NamedTuple):
    """A part that is fed to a graph. `value` is a tensor, a variable or a NumPy array."""

    value: Any
    expected: Tensor | None
    # It was given as a list or a scalar, and so has no dtype of its own.
    is_data: bool = False


class Same:
    """Holds an object in a key, where it equals only itself."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def parts_of(value: Any) -> dict[Any, Any] | None:
    """Return what a list, a tuple, a dict or a dataclass holds, by key. None for anything else."""
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type | tf.Module):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def rebuilt(like: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(like, tuple):
        return getattr(like, "_make", tuple)(parts.values())
    if isinstance(like, list):
        return list(parts.values())
    if isinstance(like, dict):
        return parts if type(like).__module__ != "collections" else copy.copy(like) | parts
    clone = copy.copy(like)
    for name, part in parts.items():
        object.__setattr__(clone, name, part)
    return clone


def map_parts(value: Any, change: Callable[[Any], Any]) -> Any:
    parts = parts_of(value)
    return (
        change(value)
        if parts is None
        else rebuilt(value, {k: map_parts(v, change) for k, v in parts.items()})
    )


class Slot:
    """Marks where a leaf goes in a structure."""


SLOT = Slot()


def split(value: Any, expected: Expected, leaves: list[Leaf]) -> tuple[Any, Hashable]:
    """Move a value's tensors to `leaves`. Return what is left, and a key that tells it apart."""
    kind = type(value)
    wanted = expected if isinstance(expected, Tensor) else None
    if kind in _SCALARS and (wanted is None or value is None):
        return value, (kind, value)
    if isinstance(
        value, tf.Tensor | np.ndarray | np.generic | tf.__internal__.CompositeTensor
    ) and _is_fed(value):
        leaves.append(Leaf(value, wanted))
        return SLOT, None
    if wanted and (kind in _SCALARS or isinstance(value, list | tuple | range)):
        return _split_data(value, wanted, leaves)
    parts = parts_of(value)
    if parts is None:
        hashable = isinstance(value, Hashable) and not libraries.form_of(value)
        return value, (kind, value) if hashable and kind.__eq__ is not object.__eq__ else Same(
            value
        )
    inner = expected if isinstance(expected, dict) else {}
    count = len(leaves)
    pairs = {
        key: split(part, inner.get(key, inner.get(EVERY)), leaves) for key, part in parts.items()
    }
    key = (kind, tuple((name, pair[1]) for name, pair in pairs.items()))
    # An object with no tensors in it, such as a configuration, is passed on as itself.
    whole = len(leaves) == count and not isinstance(value, list | dict)
    return value if whole else rebuilt(value, {name: pair[0] for name, pair in pairs.items()}), key


def _is_fed(value: Any) -> bool:
    """Distributed variables are captured instead, as a graph cannot take them as inputs."""
    return not isinstance(value, tf.Variable) or type(value).__name__ == "ResourceVariable"


def _split_data(value: Any, wanted: Tensor, leaves: list[Leaf]) -> tuple[Any, Hashable]:
    try:
        held = isinstance(value, list | tuple) and _holds_tensors(value)
        array = tf.convert_to_tensor(value) if held else np.asarray(value)
    except (ValueError, TypeError, tf.errors.OpError):
        array = None
    if array is None or array.dtype == object:
        # It is no tensor. The entry check will say why.
        return value, Same(value)
    leaves.append(Leaf(array, wanted, is_data=not held))
    return SLOT, None


def _holds_tensors(rows: Any) -> bool:
    return any(
        _holds_tensors(row) if isinstance(row, list | tuple) else tf.is_tensor(row) for row in rows
    )


def joined(skeleton: Any, leaves: Iterator[Any]) -> Any:
    """Put values into the slots that `split` left."""
    if skeleton is SLOT:
        return next(leaves)
    parts = parts_of(skeleton)
    if parts is None:
        return skeleton
    filled = {key: joined(part, leaves) for key, part in parts.items()}
    unchanged = all(filled[key] is part for key, part in parts.items())
    return (
        skeleton
        if unchanged and not isinstance(skeleton, list | dict)
        else rebuilt(skeleton, filled)
    )
