"""The names that annotations are written in. At run time they only record what was written."""

# mypy: disable-error-code="assignment, import-untyped, misc"
from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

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
    from typing import Protocol as _Open

    import tensorflow as tf

    # What checkers without our plugin see. Being a plain class with `__class_getitem__`, and not a
    # generic one, makes them accept `Float32[B, 2 * H]`. Each tensor type passes for a `tf.Tensor`,
    # and as a protocol with no members of its own it accepts lists and arrays too.
    class _Annotation(tf.Tensor):
        shape: Any
        dtype: Any

        def __class_getitem__(cls, axes: Any) -> Any: ...
        def __getattr__(self, name: str) -> Any: ...
        def _any(self, *operands: Any) -> Any: ...

        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _any
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _any
        __matmul__ = __rmatmul__ = __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _any
        __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __neg__ = __invert__ = __abs__ = _any
        __getitem__ = __iter__ = __len__ = __index__ = __int__ = __float__ = _any

    class _Fitting(Any):
        """For the plugin: it fits everywhere, and yet `mypy --strict` has nothing against it."""

else:

    class _Annotation(metaclass=TensorAnnotation):
        def __class_getitem__(cls, axes):
            axes = axes if isinstance(axes, tuple) else (axes,)
            shaped = TensorAnnotation(cls.__name__, (cls,), {"axes": axes})
            # `help` and `typing` print a class by these two names.
            shaped.__module__, shaped.__qualname__ = "mathflow", repr(shaped)
            return shaped

    _Open = object


class Tensor(_Annotation, _Open):
    """A tensor of any dtype."""


class Float(_Annotation, _Open):
    """Any floating dtype, the same one throughout a signature."""


class Int(_Annotation, _Open):
    """Any integer dtype, the same one throughout a signature."""


class Float16(_Annotation, _Open):
    """A tf.float16 tensor."""


class BFloat16(_Annotation, _Open):
    """A tf.bfloat16 tensor."""


class Float32(_Annotation, _Open):
    """A tf.float32 tensor."""


class Float64(_Annotation, _Open):
    """A tf.float64 tensor."""


class Complex64(_Annotation, _Open):
    """A tf.complex64 tensor."""


class Complex128(_Annotation, _Open):
    """A tf.complex128 tensor."""


class Int8(_Annotation, _Open):
    """A tf.int8 tensor."""


class Int16(_Annotation, _Open):
    """A tf.int16 tensor."""


class Int32(_Annotation, _Open):
    """A tf.int32 tensor."""


class Int64(_Annotation, _Open):
    """A tf.int64 tensor."""


class UInt8(_Annotation, _Open):
    """A tf.uint8 tensor."""


class UInt16(_Annotation, _Open):
    """A tf.uint16 tensor."""


class UInt32(_Annotation, _Open):
    """A tf.uint32 tensor."""


class UInt64(_Annotation, _Open):
    """A tf.uint64 tensor."""


class Bool(_Annotation, _Open):
    """A tf.bool tensor."""


class String(_Annotation, _Open):
    """A tf.string tensor."""


class QInt8(_Annotation, _Open):
    """A tf.qint8 tensor."""


class QInt16(_Annotation, _Open):
    """A tf.qint16 tensor."""


class QInt32(_Annotation, _Open):
    """A tf.qint32 tensor."""


class QUInt8(_Annotation, _Open):
    """A tf.quint8 tensor."""


class QUInt16(_Annotation, _Open):
    """A tf.quint16 tensor."""


class Resource(_Annotation, _Open):
    """A tf.resource tensor."""


class Variant(_Annotation, _Open):
    """A tf.variant tensor."""


# Facts about the last two axes, for `Annotated[Float64[N, N], ...]`. A model checks them.


class Symmetric:
    """A matrix that equals its transpose, up to rounding."""


class PositiveDefinite:
    """A symmetric matrix whose eigenvalues are all positive, such as a covariance."""


class LowerTriangular:
    """A matrix that is zero above its diagonal."""


class UpperTriangular:
    """A matrix that is zero below its diagonal."""


class Diagonal:
    """A matrix that is zero off its diagonal."""
