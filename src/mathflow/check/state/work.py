"""The work that a model does, as the evaluator logs it. `mathflow explain` adds it up."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from mathflow.ops.layers.layer import Layer
from mathflow.shapes.size import Size, Symbol


class Work:
    __slots__ = ()


@dataclass(slots=True, eq=False)
class RanOp(Work):
    name: str
    # By parameter, as the rule saw them.
    arguments: Mapping[str, object]
    result: object


@dataclass(slots=True, eq=False)
class RanLayer(Work):
    # The layer's object, which is the same at each of its calls.
    owner: object
    built: Layer
    inputs: tuple[object, ...]
    result: object


class Held(Work):
    """Data was held to what a library expects of it, as that of `fit` is to the model."""


@dataclass(slots=True, eq=False)
class RanLoop(Work):
    """The `entries` before this one in the log are iteration `index` of a loop."""

    entries: int
    index: Symbol | None
    trips: Size | None
