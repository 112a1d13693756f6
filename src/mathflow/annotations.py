"""The names that annotations are written in. At run time they only record what was written."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from mathflow.errors import MathflowError


class Dim:
    """A named size, or arithmetic on such sizes. Equal names in one signature are equal sizes."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or not name.isidentifier():
            raise MathflowError(f"a size needs a name such as 'B', not {name!r}")
        # A name, or an operator with its two operands.
        self._formula: str | tuple[Callable[[Any, Any], Any], Dim | int, Dim | int] = name
        self._text = name

    @staticmethod
    def _combine(apply: Callable[[Any, Any], Any], sign: str, a: Dim | int, b: Dim | int) -> Dim:
        if not all(isinstance(side, Dim) or hasattr(side, "__index__") for side in (a, b)):
            raise MathflowError(f"sizes are whole numbers, so `{a} {sign} {b}` is not one")
        result = Dim.__new__(Dim)
        result._formula = (apply, a, b)
        result._text = f" {sign} ".join(f"({s})" if " " in str(s) else str(s) for s in (a, b))
        return result

    def __add__(self, other: Dim | int) -> Dim:
        return self._combine(operator.add, "+", self, other)

    def __radd__(self, other: int) -> Dim:
        return self._combine(operator.add, "+", other, self)

    def __sub__(self, other: Dim | int) -> Dim:
        return self._combine(operator.sub, "-", self, other)

    def __rsub__(self, other: int) -> Dim:
        return self._combine(operator.sub, "-", other, self)

    def __mul__(self, other: Dim | int) -> Dim:
        return self._combine(operator.mul, "*", self, other)

    def __rmul__(self, other: int) -> Dim:
        return self._combine(operator.mul, "*", other, self)

    def __floordiv__(self, other: Dim | int) -> Dim:
        return self._combine(operator.floordiv, "//", self, other)

    def __rfloordiv__(self, other: int) -> Dim:
        return self._combine(operator.floordiv, "//", other, self)

    def __mod__(self, other: Dim | int) -> Dim:
        return self._combine(operator.mod, "%", self, other)

    def __rmod__(self, other: int) -> Dim:
        return self._combine(operator.mod, "%", other, self)

    def __repr__(self) -> str:
        return self._text


def dims(names: str) -> tuple[Dim, ...]:
    """Return a size for each name: `B, T = dims("B T")`."""
    return tuple(map(Dim, names.replace(",", " ").split()))


class TensorAnnotation(type):
    """The class of `Float32` and of `Float32[B, 3]`, which are classes so that `| None` works."""

    axes: tuple[object, ...] | None = None

    def __repr__(cls) -> str:
        if cls.axes is None:
            return cls.__name__
        axes = ", ".join("..." if axis is ... else repr(axis) for axis in cls.axes)
        return f"{cls.__name__}[{axes or '()'}]"


if TYPE_CHECKING:
    # Other checkers must let a tensor pass to and from anything. Being a plain class with
    # `__class_getitem__`, and not a generic one, is what makes them accept `Float32[B, 2 * H]`.
    class _Annotation(Any, Protocol):  # type: ignore[misc]
        def __class_getitem__(cls, axes: Any) -> Any: ...

else:

    class _Annotation(metaclass=TensorAnnotation):
        def __class_getitem__(cls, axes):
            axes = axes if isinstance(axes, tuple) else (axes,)
            return TensorAnnotation(cls.__name__, (cls,), {"axes": axes})


class Tensor(_Annotation):
    """A tensor of any dtype."""


class Float(_Annotation):
    """Any floating dtype, the same one throughout a signature."""


class Int(_Annotation):
    """Any integer dtype, the same one throughout a signature."""


class Float16(_Annotation):
    """A tf.float16 tensor."""


class BFloat16(_Annotation):
    """A tf.bfloat16 tensor."""


class Float32(_Annotation):
    """A tf.float32 tensor."""


class Float64(_Annotation):
    """A tf.float64 tensor."""


class Complex64(_Annotation):
    """A tf.complex64 tensor."""


class Complex128(_Annotation):
    """A tf.complex128 tensor."""


class Int8(_Annotation):
    """A tf.int8 tensor."""


class Int16(_Annotation):
    """A tf.int16 tensor."""


class Int32(_Annotation):
    """A tf.int32 tensor."""


class Int64(_Annotation):
    """A tf.int64 tensor."""


class UInt8(_Annotation):
    """A tf.uint8 tensor."""


class UInt16(_Annotation):
    """A tf.uint16 tensor."""


class UInt32(_Annotation):
    """A tf.uint32 tensor."""


class UInt64(_Annotation):
    """A tf.uint64 tensor."""


class Bool(_Annotation):
    """A tf.bool tensor."""


class String(_Annotation):
    """A tf.string tensor."""


class QInt8(_Annotation):
    """A tf.qint8 tensor."""


class QInt16(_Annotation):
    """A tf.qint16 tensor."""


class QInt32(_Annotation):
    """A tf.qint32 tensor."""


class QUInt8(_Annotation):
    """A tf.quint8 tensor."""


class QUInt16(_Annotation):
    """A tf.quint16 tensor."""


class Resource(_Annotation):
    """A tf.resource tensor."""


class Variant(_Annotation):
    """A tf.variant tensor."""
