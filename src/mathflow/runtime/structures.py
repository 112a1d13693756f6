"""Taking arguments and results apart into tensors and the rest, and putting them back together."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from mathflow.check.semantics import containers
from mathflow.check.state.patterns import Path, Step
from mathflow.check.state.values import Dict, Instance, List, Value, options
from mathflow.ops.literals import Repeated
from mathflow.ops.values import Scalar
from mathflow.runtime.keys import SCALARS, attributes_key, is_plain_container, key_of
from mathflow.runtime.live import libraries
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

# What an annotation expects of an argument: a tensor, a Python number, parts by key, or nothing.
Expected: TypeAlias = "Tensor | Literal['number'] | Mapping[Any, Expected] | None"
# The key that stands for every part.
EVERY = object()
# Marks where a leaf goes in a skeleton.
SLOT = object()
_FED = (tf.Tensor, np.ndarray, np.generic, tf.__internal__.CompositeTensor)


def expected_of(value: Value) -> Expected:
    """Return what to expect of an argument, given the most general value of its parameter."""
    value = next((option for option in options(value) if option is not None), None)
    held = value.cell.value if isinstance(value, List | Dict) else value
    parts: Mapping[Any, Value] = {}
    match held:
        case Tensor():
            return held
        case Size() | Scalar():
            return "number"
        case Repeated():
            parts = {EVERY: held.item}
        case tuple():
            parts = dict(enumerate(held))
        case dict():
            parts = held
        case Instance() if held.cls.record_kind:
            fields = containers.fields_of(held)
            parts = {**fields, **dict(enumerate(fields.values()))}
    return {key: expected_of(part) for key, part in parts.items()} or None


class Leaf(NamedTuple):
    """A part that is fed to a graph. `value` is a tensor, a variable or a NumPy array."""

    value: Any
    expected: Tensor | None
    # It was given as a list or a scalar, and so has no dtype of its own.
    is_data: bool = False


class SplitArguments(NamedTuple):
    """A call's arguments by parameter, taken apart. `structure` tells skeletons apart."""

    skeleton: dict[str, Any]
    structure: Hashable
    leaves: list[Leaf]

    @property
    def values(self) -> list[Any]:
        return [leaf.value for leaf in self.leaves]

    def with_values(self, values: Iterable[Any]) -> SplitArguments:
        pairs = zip(values, self.leaves, strict=True)
        return self._replace(leaves=[Leaf(value, leaf.expected) for value, leaf in pairs])

    def joined(self, values: Iterable[Any]) -> dict[str, Any]:
        """Return the arguments with these values in the places of the leaves."""
        arguments: dict[str, Any] = joined(self.skeleton, iter(values))
        return arguments


def parts_of(value: Any) -> Mapping[Any, Any] | None:
    """Return what a list, a tuple, a mapping or a record holds, by key. None for anything else."""
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    if isinstance(value, (dict, Mapping)):
        return value
    kind = type(value)
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else None
    fields = getattr(kind, "__attrs_attrs__", fields)
    if fields is None or isinstance(value, tf.Module) or libraries.is_keras(value, "Layer"):
        return None
    # `__post_init__` may have added attributes, and those can hold tensors too.
    declared = {f.name: getattr(value, f.name) for f in fields if hasattr(value, f.name)}
    return {**declared, **getattr(value, "__dict__", {})}


def rebuilt(like: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(like, tuple):
        return getattr(like, "_make", tuple)(parts.values())
    if isinstance(like, list):
        return list(parts.values())
    if isinstance(like, (dict, Mapping)):
        return parts if is_plain_container(like) else _rebuilt_mapping(like, parts)
    clone = copy.copy(like)
    for name, part in parts.items():
        object.__setattr__(clone, name, part)
    return clone


def _is_other_mapping(value: object) -> bool:
    return isinstance(value, Mapping) and not isinstance(value, dict)


def _rebuilt_mapping(like: Any, parts: dict[Any, Any]) -> Any:
    if _is_other_mapping(like) and not hasattr(type(like), "__copy__"):
        # A shallow copy would share its storage. TensorFlow too calls the class.
        with suppress(TypeError):
            return type(like)(parts)
        return parts
    # `copy.copy` looks up hooks on the instance, which trips a dict that reads keys as attributes.
    mapping = copy.copy(like) if hasattr(type(like), "__copy__") else _blank_dict(like)
    for key, part in parts.items():
        mapping[key] = part
        if key in getattr(like, "__dict__", ()) and vars(like)[key] is like[key]:
            vars(mapping)[key] = part
    return mapping


def _blank_dict(like: Any) -> Any:
    kind: Any = type(like)
    blank = kind.__new__(kind)
    getattr(blank, "__dict__", {}).update(getattr(like, "__dict__", {}))
    return blank


def map_parts(value: Any, change: Callable[[Any], Any]) -> Any:
    if (parts := parts_of(value)) is None:
        return change(value)
    return rebuilt(value, {key: map_parts(part, change) for key, part in parts.items()})


def split(value: Any, expected: Expected, leaves: list[Leaf]) -> tuple[Any, Hashable]:
    """Move a value's tensors to `leaves`. Return what is left, and a key that tells it apart."""
    wanted = expected if isinstance(expected, Tensor) else None
    if expected and _stands_for_python(value, expected):
        value = value.as_list() if isinstance(value, tf.TensorShape) else value.tolist()
    kind: object = type(value)
    if kind in SCALARS and (wanted is None or value is None):
        return value, key_of(value)
    if isinstance(value, _FED) and not _is_captured(value):
        leaves.append(Leaf(value, wanted))
        return SLOT, None
    if wanted and (kind in SCALARS or isinstance(value, (list, tuple, range))):
        if (leaf := _data_leaf(value, wanted)) is None:
            # No array can be made of it. A key that equals no other sends it to the entry check.
            return value, object()
        leaves.append(leaf)
        return SLOT, None
    if (parts := parts_of(value)) is None:
        return value, key_of(value)
    inner = expected if isinstance(expected, dict) else {}
    every, rest, keys = inner.get(EVERY), {}, []
    for name, part in parts.items():
        rest[name], key = split(part, inner.get(name, every), leaves)
        keys.append((name if type(name) in (str, int) else key_of(name), key))
    rest_of_value = _with_parts(value, parts, rest)
    if inner and rest_of_value is not value and _is_other_mapping(value):
        # The checker matches an annotation only against a dict.
        rest_of_value = rest
    return rest_of_value, (kind, *keys, attributes_key(value, parts))


def split_result(value: Any) -> tuple[Any, list[Any]]:
    """Return a result's skeleton, and the parts that a graph must give back."""
    outputs: list[Any] = []

    def take(part: Any) -> Any:
        if part is None or isinstance(part, tf.Operation):
            return None
        outputs.append(part)
        return SLOT

    return map_parts(value, take), outputs


def joined(skeleton: Any, leaves: Iterator[Any]) -> Any:
    """Put values into the slots of a skeleton."""
    if skeleton is SLOT:
        return next(leaves)
    if (parts := parts_of(skeleton)) is None:
        return skeleton
    return _with_parts(skeleton, parts, {key: joined(part, leaves) for key, part in parts.items()})


def slots(skeleton: Any, path: Path) -> Iterator[Path]:
    """Yield the way to each slot of a skeleton, for messages."""
    if skeleton is SLOT:
        yield path
    fields = getattr(skeleton, "_fields", None) if isinstance(skeleton, tuple) else None
    indexed = isinstance(skeleton, (list, tuple, Mapping)) and not fields
    for key, part in (parts_of(skeleton) or {}).items():
        step = Step("item" if indexed else "attribute", fields[key] if fields else key)
        yield from slots(part, (*path, step))


def _with_parts(value: Any, old: Mapping[Any, Any], new: dict[Any, Any]) -> Any:
    """Rebuild a value with new parts. A record with no tensors, such as a config, is kept."""
    stays = not isinstance(value, (list, dict)) and all(new[key] is old[key] for key in new)
    return value if stays else rebuilt(value, new)


def _stands_for_python(value: Any, expected: Expected) -> bool:
    """Tell whether a value is to be taken as the plain numbers or objects that it holds."""
    if not isinstance(expected, Tensor):
        return isinstance(value, np.generic) and expected == "number"
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "OMm"
    return isinstance(value, tf.TensorShape) and value.is_fully_defined()


def _is_captured(value: Any) -> bool:
    """A graph cannot take a distributed variable, or one that a trace made, as an input."""
    return isinstance(value, tf.Variable) and type(value).__name__ != "ResourceVariable"


def _data_leaf(value: Any, wanted: Tensor) -> Leaf | None:
    """Return a scalar or nested lists as one array, if they make one."""
    try:
        if _holds_tensors([value]):
            hint = None if wanted.dtype.generic else wanted.dtype.name
            return Leaf(tf.convert_to_tensor(value, dtype_hint=hint), wanted)
        array = np.asarray(value)
        if array.dtype.kind in "SU":
            # NumPy would turn numbers among strings into text, and drop zero bytes at the ends.
            return Leaf(tf.convert_to_tensor(value), wanted)
        if array.dtype == object and all(type(item) in (int, float) for item in array.flat):
            array = array.astype(np.float64)
    except (ValueError, TypeError, OverflowError, tf.errors.OpError):
        return None
    return None if array.dtype == object else Leaf(array, wanted, is_data=True)


def _holds_tensors(rows: Any) -> bool:
    return any(
        _holds_tensors(row) if isinstance(row, (list, tuple)) else tf.is_tensor(row)
        for row in rows
        if type(row) not in SCALARS
    )
