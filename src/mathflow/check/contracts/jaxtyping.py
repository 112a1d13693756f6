"""Reading jaxtyping's annotations, such as `Float[tf.Tensor, "*batch n d"]`, as patterns."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from dataclasses import replace

from mathflow.check.state import patterns
from mathflow.check.state.patterns import ANY_SHAPE, UNNAMED, Anything, Jaxtyped, Pattern
from mathflow.check.state.values import External, Value
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Axis, Batch, Form

_ARRAYS: dict[str, Form] = {
    "tf.Tensor": "tensor",
    "tf.Variable": "variable",
    "tf.keras.KerasTensor": "tensor",
    "numpy.ndarray": "numpy",
    "typing.Any": "tensor",
}
_OPERATORS: dict[type, Callable[[Size, Size], Size]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


def _of_kinds(*kinds: str) -> frozenset[DType]:
    return frozenset(dtype for dtype in dtypes.BY_NAME.values() if dtype.kind in kinds)


_UNSIGNED = frozenset(dtype for dtype in _of_kinds("int") if dtype.name.startswith("u"))
_FAMILIES = {
    "Shaped": frozenset(dtypes.BY_NAME.values()),
    "Num": _of_kinds("int", "float", "complex"),
    "Real": _of_kinds("int", "float"),
    "Inexact": _of_kinds("float", "complex"),
    "Float": _of_kinds("float"),
    "Complex": _of_kinds("complex"),
    "Integer": _of_kinds("int"),
    "Int": _of_kinds("int") - _UNSIGNED,
    "UInt": _UNSIGNED,
    **{dtype.title: frozenset([dtype]) for dtype in _of_kinds("bool", "int", "float", "complex")},
}


def read(name: str, args: tuple[Value, ...], inner: Pattern) -> Pattern:
    """Return the pattern of `jaxtyping.name[args]`. `inner` is that of its first argument.

    What jaxtyping itself would refuse, and the arrays of other libraries, say nothing here.
    """
    family = _FAMILIES.get(name)
    if family is None or len(args) != 2 or not isinstance(text := args[1], str):
        return Anything()
    if isinstance(inner, Jaxtyped):
        # `Float[Image, "batch"]` puts its axes before those of `Image`.
        form, family, text = inner.form, family & inner.family, f"{text} {inner.axes}".strip()
    elif isinstance(args[0], External) and args[0].name in _ARRAYS:
        form = _ARRAYS[args[0].name]
    else:
        return Anything()
    words = [word.rpartition("=")[2] if word.count("=") == 1 else word for word in text.split()]
    axes = list(map(_axis, words))
    variadic = [index for index, axis in enumerate(axes) if isinstance(axis, Batch)]
    if "," in text or len(variadic) > 1 or not family:
        return Anything()
    # An axis marked `#` may also be 1, so it is left open and checked apart.
    stretchy = {
        index - len(axes) * any(index > at for at in variadic): axis
        for index, (word, axis) in enumerate(zip(words, axes, strict=True))
        if "#" in word and isinstance(axis, Size)
    }
    shape = tuple(
        UNNAMED if "#" in word and isinstance(axis, Size) else axis
        for word, axis in zip(words, axes, strict=True)
    )
    dtype = next(iter(family)) if len(family) == 1 else dtypes.ANY
    return Jaxtyped(
        dtype, shape, form, title=name, axes=text, family=family, stretchy=tuple(stretchy.items())
    )


def _axis(word: str) -> Axis:
    bare = word.lstrip("#*_?")
    marks = word.removesuffix(bare)
    if word == "..." or "*" in marks:
        return patterns.variadic(bare) if marks == "*" and bare else ANY_SHAPE
    if "_" in marks or "?" in marks:
        return UNNAMED
    try:
        size = _size(ast.parse(bare, mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError):
        # A word such as `in` is a name to jaxtyping, though not to Python.
        return patterns.dim(bare) if bare.isidentifier() else UNNAMED
    return size if (size.value or 0) >= 0 else UNNAMED


def _size(node: ast.expr) -> Size:
    match node:
        case ast.Name(name):
            return patterns.dim(name)
        case ast.Constant(int(number)):
            return Size.of(number)
        case ast.BinOp(left, operation, right) if type(operation) in _OPERATORS:
            return _OPERATORS[type(operation)](_size(left), _size(right))
    raise ValueError("this is no arithmetic on sizes")


def without_names(pattern: Pattern) -> Pattern:
    """Keep only the ranks and numbers of a field, as jaxtyping binds its names for one call."""
    match pattern:
        case Jaxtyped():
            shape = tuple(
                ANY_SHAPE if isinstance(axis, Batch) else UNNAMED if axis.symbols else axis
                for axis in pattern.shape
            )
            return replace(pattern, shape=shape, stretchy=())
        case patterns.Fixed(items):
            return patterns.Fixed(tuple(map(without_names, items)))
        case patterns.Many(item=item) | patterns.Maybe(item=item):
            return replace(pattern, item=without_names(item))
    return pattern
