"""Annotations as patterns, which values are matched against or made from."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from mathflow import diagnostics
from mathflow.frontend.scopes import Scope
from mathflow.frontend.values import Class, Either, External, Function, Subscripted, Value
from mathflow.ops.values import Refusal, Scalar, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size, Symbol
from mathflow.shapes.tensor import Axis, Batch, Shape, Tensor

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator


class Dim(Symbol):
    """A size's name in an annotation. Each call binds it to a size."""


@cache
def dim(name: str) -> Size:
    return Size.of(Dim(name, flexible=False))


def dims_in(size: Size) -> list[Symbol]:
    return sorted((s for s in size.symbols if isinstance(s, Dim)), key=lambda s: s.name)


# `None`, `...`, and the shape of a bare `Float32`.
UNNAMED = Size.fresh()
ELLIPSIS = Batch(declared=True)
ANY_SHAPE = Batch()


@dataclass(frozen=True, slots=True)
class Number:
    """A Python scalar. An int may have a size as its value."""

    kind: dtypes.Kind
    size: Size | None = None

    def __repr__(self) -> str:
        name = "str" if self.kind == "string" else self.kind
        return name if self.size is None else f"Annotated[int, {self.size}]"


@dataclass(frozen=True, slots=True)
class Fixed:
    items: tuple[Pattern, ...]

    def __repr__(self) -> str:
        return f"tuple[{', '.join(map(repr, self.items)) or '()'}]"


@dataclass(frozen=True, slots=True)
class Many:
    container: Literal["list", "tuple", "dict"]
    item: Pattern

    def __repr__(self) -> str:
        forms = {"list": "list[{}]", "tuple": "tuple[{}, ...]", "dict": "dict[str, {}]"}
        return forms[self.container].format(self.item)


@dataclass(frozen=True, slots=True)
class Maybe:
    item: Pattern

    def __repr__(self) -> str:
        return f"{self.item} | None"


@dataclass(frozen=True, slots=True)
class Object:
    cls: Class

    def __repr__(self) -> str:
        return self.cls.name


@dataclass(frozen=True, slots=True)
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


def spell_path(path: Path) -> str:
    text = ""
    for kind, key in path:
        text = _STEPS[kind].format(text, key)
    return text


@dataclass(slots=True)
class Bindings:
    """What the names, dtype variables and `...` of one signature stand for in one call."""

    sizes: dict[Symbol, Size] = field(default_factory=dict)
    dtypes: dict[DType, DType] = field(default_factory=dict)
    batch: Shape | None = None

    def copy(self) -> Bindings:
        return Bindings(dict(self.sizes), dict(self.dtypes), self.batch)


_NUMBERS: dict[str, dtypes.Kind] = {
    "builtins.int": "int",
    "builtins.float": "float",
    "builtins.bool": "bool",
    "builtins.complex": "complex",
    "builtins.str": "string",
}
_ANY_TENSOR = {"tf.Tensor", "tf.Variable"}
_SEQUENCES = {"list", "sequence", "mutablesequence", "iterable", "collection"}
_MAPPINGS = {"dict", "mapping", "mutablemapping"}


def of_function(ev: Evaluator, function: Function) -> dict[str, Pattern]:
    """Return the pattern of each annotated parameter, and of "return"."""
    if function.patterns is None:
        scope = function.scope
        function.patterns = {k: read(ev, hint, scope) for k, hint in function.annotations.items()}
    return function.patterns


def of_fields(ev: Evaluator, cls: Class) -> dict[str, Pattern]:
    return {name: read(ev, hint, owner.members) for name, (hint, owner) in cls.all_fields().items()}


def read(ev: Evaluator, hint: Value, scope: Scope, depth: int = 0) -> Pattern:
    """Return the pattern that an annotation stands for. A malformed tensor type is refused."""
    if depth > 8:
        return Anything()
    if isinstance(hint, str):
        try:
            hint = ast.parse(hint.strip(), mode="eval").body
        except (SyntaxError, ValueError):
            return Anything()
    match hint:
        case ast.expr():
            return read(ev, ev.annotation(hint, scope), scope, depth + 1)
        case Either(then=then):
            return read(ev, then, scope, depth)
        case Class():
            return Object(hint)
        case External(name):
            return _bare(name)
        case Subscripted(External(name), args) if dtype := _dtype_named(name):
            return Tensor(dtype, _axes(args))
        case Subscripted(External(name), args) if args:
            return _generic(name, args, [read(ev, arg, scope, depth + 1) for arg in args])
        case Subscripted(Class() as cls, _):
            return Object(cls)
    return Anything()


def _dtype_named(name: str) -> DType | None:
    return dtypes.BY_TITLE.get(name.removeprefix("mathflow.")) if "." in name else None


def _bare(name: str) -> Pattern:
    if name in _NUMBERS:
        return Number(_NUMBERS[name])
    dtype = dtypes.ANY if name in _ANY_TENSOR else _dtype_named(name)
    return Tensor(dtype, (ANY_SHAPE,)) if dtype else Anything(name)


def _generic(name: str, args: tuple[Value, ...], parts: list[Pattern]) -> Pattern:
    match name.rpartition(".")[2].lower():
        case "annotated" if parts[0] == Number("int") and isinstance(args[-1], Size | int):
            return Number("int", Size.of(args[-1]))
        case "annotated" | "final" | "classvar" | "required" | "notrequired":
            return parts[0]
        case "optional":
            return Maybe(parts[0])
        case "union":
            present = [part for part, arg in zip(parts, args, strict=True) if arg is not None]
            inner = present[0] if len(present) == 1 else Anything()
            return Maybe(inner) if None in args else inner
        case "literal" if all(isinstance(arg, str) for arg in args):
            return Number("string")
        case "tuple":
            return Many("tuple", parts[0]) if args[-1] is ... else Fixed(tuple(parts))
        case kind if kind in _SEQUENCES:
            return Many("list", parts[0])
        case kind if kind in _MAPPINGS:
            return Many("dict", parts[-1])
    return Anything(name)


def _axes(args: tuple[Value, ...]) -> Shape:
    if args.count(...) > 1:
        raise Refusal("a shape can hold `...` only once", diagnostics.UNSUPPORTED)
    return tuple(map(_axis, args))


def _axis(arg: Value) -> Axis:
    if arg is ...:
        return ELLIPSIS
    if arg is None or isinstance(arg, Unknown | Either):
        return UNNAMED
    if isinstance(arg, Size | int) and not isinstance(arg, bool):
        if (Size.of(arg).value or 0) >= 0:
            return Size.of(arg)
        fix = "write `None` for a size that has no name"
    elif isinstance(arg, str):
        fix = f"declare it, as in `B = mf.Dim({arg!r})`, and write the name without quotes"
    else:
        fix = "a size is a whole number, a `mf.Dim`, `None`, or `+ - * // %` on these"
    shown = f"a {arg.kind}" if isinstance(arg, Scalar) else repr(arg)
    shown = shown if isinstance(arg, Scalar | Size | str | float | int | tuple) else "this value"
    raise Refusal(f"{shown} cannot be a size in an annotation", diagnostics.UNSUPPORTED, fix=fix)


def has_tensors(ev: Evaluator, pattern: Pattern, depth: int = 0) -> bool:
    """Tell whether the pattern says anything of a tensor or a size."""
    match pattern:
        case Fixed(items):
            return any(has_tensors(ev, item, depth) for item in items)
        case Many(item=item) | Maybe(item=item):
            return has_tensors(ev, item, depth)
        case Object(cls) if depth < 4:
            return any(has_tensors(ev, p, depth + 1) for p in of_fields(ev, cls).values())
        case Number(size=size):
            return size is not None
    return isinstance(pattern, Tensor)
