"""What annotations say, as patterns that values are matched against or made from."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple, TypeAlias

from mathflow.check.state.scopes import Class
from mathflow.records import record
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size, Symbol
from mathflow.shapes.tensor import Batch, Shape, Tensor


class Dim(Symbol):
    """A size's name in an annotation. Each call binds it to a size."""


@cache
def dim(name: str) -> Size:
    return Size.of(Dim(name, flexible=False))


def dims_in(size: Size) -> list[Symbol]:
    found: list[Symbol] = [symbol for symbol in size.symbols if isinstance(symbol, Dim)]
    return found if len(found) < 2 else sorted(found, key=lambda symbol: symbol.name)


# `None`, `...`, and the shape of a bare `Float32`.
UNNAMED = Size.fresh()
ELLIPSIS = Batch(declared=True)
ANY_SHAPE = Batch()


@cache
def variadic(name: str) -> Batch:
    """Return the run of axes that jaxtyping writes as `*name`."""
    return Batch(declared=True)


@record(kw_only=True, repr=False)
class Jaxtyped(Tensor):
    """An array as jaxtyping annotates it. It is checked, and never converted."""

    # As written: "Float" and "batch n".
    title: str
    axes: str
    # The dtypes that it may have, whatever those of the other arrays are.
    family: frozenset[DType]
    # The size of each axis that may be 1 instead, by its index.
    stretchy: tuple[tuple[int, Size], ...]

    def __repr__(self) -> str:
        return f'{self.title}["{self.axes}"]'


@record()
class Number:
    """A Python scalar. An int may have a size as its value."""

    kind: dtypes.Kind
    size: Size | None = None

    def __repr__(self) -> str:
        name = "str" if self.kind == "string" else self.kind
        return name if self.size is None else f"Annotated[int, {self.size}]"


@record()
class Fixed:
    items: tuple[Pattern, ...]

    def __repr__(self) -> str:
        return f"tuple[{', '.join(map(repr, self.items)) or '()'}]"


@record()
class Many:
    container: Literal["list", "tuple", "dict"]
    item: Pattern

    def __repr__(self) -> str:
        forms = {"list": "list[{}]", "tuple": "tuple[{}, ...]", "dict": "dict[str, {}]"}
        return forms[self.container].format(self.item)


@record()
class Maybe:
    item: Pattern

    def __repr__(self) -> str:
        return f"{self.item} | None"


@record()
class Object:
    cls: Class
    # The annotation gives its sizes, as `Cache[B, S + T, D]` does.
    sized: bool = False

    def __repr__(self) -> str:
        return self.cls.name


@record()
class Anything:
    """No annotation, or one that says nothing of shapes. `library` names a library's class."""

    library: str | None = None

    def __repr__(self) -> str:
        return self.library or "Any"


Pattern: TypeAlias = Tensor | Number | Fixed | Many | Maybe | Object | Anything


class Step(NamedTuple):
    kind: Literal["name", "attribute", "item", "each", "axis", "length", "present"]
    key: str | int = ""


# The way from a variable to a part of its value: `state.cache[0].shape[1]`.
Path: TypeAlias = tuple[Step, ...]
_STEPS = {
    "name": "{1}",
    "attribute": "{0}.{1}",
    "item": "{0}[{1!r}]",
    "each": "{0}[i]",
    "axis": "{0}.shape[{1}]",
    "length": "len({0})",
    "present": "{0} is not None",
}


def format_path(path: Path) -> str:
    text = ""
    for kind, key in path:
        text = _STEPS[kind].format(text, key)
    return text


@dataclass(slots=True)
class Bindings:
    """What the names, dtype variables and `...` of one signature stand for in one call."""

    sizes: dict[Symbol, Size] = field(default_factory=dict)
    dtypes: dict[DType, DType] = field(default_factory=dict)
    # By the pattern's run of axes: `ELLIPSIS`, or a `variadic` one.
    runs: dict[Batch, Shape] = field(default_factory=dict)

    @property
    def batch(self) -> Shape | None:
        return self.runs.get(ELLIPSIS)

    def copy(self) -> Bindings:
        return Bindings(dict(self.sizes), dict(self.dtypes), dict(self.runs))
