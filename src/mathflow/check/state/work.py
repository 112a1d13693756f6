"""The work that a model does, as the evaluator logs it. `mathflow explain` adds it up."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from mathflow.check.expansion import Expansion
    from mathflow.ops.layers import Layer
    from mathflow.shapes.size import Size, Symbol
    from mathflow.shapes.tensor import Shape


@dataclass(slots=True, eq=False)
class RanOp:
    name: str
    # By parameter, as the rule saw them.
    arguments: Mapping[str, object]
    result: object


@dataclass(slots=True, eq=False)
class RanLayer:
    # The layer's object, which is the same at each of its calls.
    owner: object
    built: Layer
    inputs: tuple[object, ...]
    result: object


@dataclass(slots=True, eq=False)
class RanModel:
    """A model was called without following its body, with these values for its sizes."""

    callee: Expansion
    sizes: Mapping[Symbol, Size]
    batch: Shape | None


@dataclass(slots=True, eq=False)
class RanLoop:
    """The `entries` before this one in the log are iteration `index` of a loop."""

    entries: int
    index: Symbol | None
    trips: Size | None


Work: TypeAlias = RanOp | RanLayer | RanModel | RanLoop
