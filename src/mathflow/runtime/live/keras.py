"""Reflecting Keras's layers and models."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mathflow.check.library_objects import LibraryObject
from mathflow.check.state.scopes import Class
from mathflow.check.state.store import UNBOUND, Cell
from mathflow.check.state.values import Dict, List, Value
from mathflow.check.stubs.keras import layers as known_layers
from mathflow.check.stubs.keras import models, subclasses, wrappers
from mathflow.check.stubs.tf import lookup
from mathflow.ops import layers
from mathflow.runtime.live import libraries
from mathflow.runtime.live.scopes import Getter, Item, LiveScope, Reflector, Route, read
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

# For each layer that wraps another, where it keeps that one, and the settings that bear on types.
_WRAPPERS = {
    "tf.keras.layers.TimeDistributed": ("layer", ""),
    "tf.keras.layers.RNN": ("cell", "return_sequences return_state"),
    "tf.keras.layers.Bidirectional": ("forward_layer", "merge_mode"),
}
_LOOKUP_SETTINGS = "output_mode invert ragged split output_sequence_length"


class _MixedScope(LiveScope):
    """The attributes of a layer with a mixed policy, whose weights change dtype inside `call`."""

    def find(self, name: str) -> object:
        found = super().find(name)
        if isinstance(found, Tensor) and found.of_keras:
            return replace(found, dtype=dtypes.ANY)
        return found


def attributes(reflector: Reflector, cls: Class, thing: Any, route: Route) -> LiveScope:
    """Return the attributes of an instance of the user's subclass of a layer or a model."""
    compute, variable = _parts(reflector, thing, route, "compute_dtype variable_dtype").values()
    scope = (LiveScope if compute == variable else _MixedScope)("instance", reflector, thing, route)
    scope.cell(subclasses.COMPUTE_DTYPE).value = subclasses.read_dtype(compute)
    scope.cell(subclasses.VARIABLE_DTYPE).value = subclasses.read_dtype(variable)
    base = subclasses.extended_layer(cls)
    inner = reflect(reflector, base, thing, route) if base else model(reflector, thing, route)
    scope.cell(subclasses.MODEL).value = inner or UNBOUND
    return scope


def reflect(reflector: Reflector, name: str, thing: Any, route: Route) -> LibraryObject | None:
    """Reflect an instance of the class of Keras's that has this name."""
    if name in _WRAPPERS and (wrapper := _wrapper(reflector, name, thing, route)):
        return wrapper
    if layers.has_rule(name):
        return known_layers.KerasLayer(Cell(layers.reflect(name, thing), None, "layer"))
    if name in lookup.LAYERS:
        settings = _parts(reflector, thing, route, _LOOKUP_SETTINGS)
        dtype = thing.dtype if name.endswith(".Hashing") else None
        return lookup.of_layer(name, settings | {"dtype": dtype})
    if name == "tf.keras.layers.Lambda":
        function, arguments, dtype = _parts(
            reflector, thing, route, "function arguments compute_dtype"
        ).values()
        return wrappers.lambda_layer(function, arguments, subclasses.read_dtype(dtype))
    return model(reflector, thing, route)


def model(reflector: Reflector, thing: Any, route: Route) -> LibraryObject | None:
    """Reflect a sequential or a functional model, of Keras's class or of a subclass."""
    if libraries.is_functional(thing):
        batch = Size.fresh()
        return models.Functional(_ends(thing.input, batch), _ends(thing.output, batch))
    if not libraries.is_keras(thing, "Sequential"):
        return None
    # The model's fingerprint covers these. `layers` is a new list each time, with no identity.
    listed = route.then(Getter("layers"))
    members = [
        reflector.reflect(layer, listed.then(Item(i))) for i, layer in enumerate(thing.layers)
    ]
    if declared := libraries.sequential_input(thing):
        dtype, sizes = declared
        members.insert(0, Tensor(libraries.dtype_of(dtype), libraries.axes_of(sizes)))
    return models.Sequential(List(Cell(tuple(members))))


def _wrapper(reflector: Reflector, name: str, thing: Any, route: Route) -> LibraryObject | None:
    holder, keys = _WRAPPERS[name]
    inner, settings = _parts(reflector, thing, route, holder), _parts(reflector, thing, route, keys)
    if holder == "forward_layer" and not _is_mirrored(thing):
        return None
    return known_layers.around(name, inner[holder], settings)


def _is_mirrored(bidirectional: Any) -> bool:
    """Tell whether both directions are alike, as they are unless a `backward_layer` was given."""
    directions = (bidirectional.forward_layer, bidirectional.backward_layer)
    cells = [getattr(layer, "cell", None) for layer in directions]
    forward, backward = ((type(cell), read(cell, "state_size")) for cell in cells)
    return forward == backward


def _parts(reflector: Reflector, thing: Any, route: Route, names: str) -> dict[str, Value]:
    """Reflect and guard those of these attributes that a layer has, under a private name or not."""
    parts = {}
    for name in names.split():
        step = Getter(name if hasattr(thing, name) else f"_{name}")
        if (found := read(thing, step)) is not UNBOUND:
            reflector.guard(found, route.then(step))
            parts[name] = reflector.reflect(found, route.then(step))
    return parts


def _ends(ends: Any, batch: Size) -> Value:
    """Return the types of a functional model's inputs or outputs, which share one batch size."""
    if isinstance(ends, dict):
        return Dict(Cell({key: _ends(end, batch) for key, end in ends.items()}))
    if isinstance(ends, list | tuple):
        return tuple(_ends(end, batch) for end in ends)
    tensor = libraries.type_of(ends, "tensor")
    return tensor.with_shape([batch, *tensor.shape[1:]]) if ends.shape[:1] == (None,) else tensor
