"""Element types: TensorFlow's, and the variables that `Float`, `Int` and `Tensor` stand for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["bool", "int", "float", "complex", "string", "quantized", "other", "any"]


@dataclass(frozen=True, slots=True)
class DType:
    """`name` is TensorFlow's ("float32") and `title` ours ("Float32"). A variable has no bits."""

    name: str
    title: str
    kind: Kind
    bits: int | None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DType) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def generic(self) -> bool:
        return self.bits is None

    @property
    def range(self) -> range | None:
        """The values of an integer dtype."""
        if self.kind != "int" or self.bits is None:
            return None
        if self.name.startswith("u"):
            return range(2**self.bits)
        return range(-(2 ** (self.bits - 1)), 2 ** (self.bits - 1))

    def admits(self, other: DType) -> bool:
        """Tell whether `other` is this dtype, or one that this variable can stand for."""
        return self == other or (self.generic and self.kind in ("any", other.kind))

    def __repr__(self) -> str:
        return self.name


def _family(kind: Kind, *titles: str) -> list[DType]:
    return [
        DType(title.lower(), title, kind, int("".join(filter(str.isdigit, title)) or 8))
        for title in titles
    ]


BY_NAME = {
    dtype.name: dtype
    for dtype in [
        *_family("float", "Float16", "BFloat16", "Float32", "Float64"),
        *_family("complex", "Complex64", "Complex128"),
        *_family("int", "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64"),
        *_family("bool", "Bool"),
        *_family("string", "String"),
        *_family("quantized", "QInt8", "QInt16", "QInt32", "QUInt8", "QUInt16"),
        *_family("other", "Resource", "Variant"),
    ]
}
ALIASES = {"half": "float16", "double": "float64", "float": "float32"}

FLOAT16, FLOAT32, FLOAT64 = BY_NAME["float16"], BY_NAME["float32"], BY_NAME["float64"]
COMPLEX64, COMPLEX128 = BY_NAME["complex64"], BY_NAME["complex128"]
UINT8, INT32, INT64 = BY_NAME["uint8"], BY_NAME["int32"], BY_NAME["int64"]
BOOL, STRING = BY_NAME["bool"], BY_NAME["string"]

# Each is one dtype throughout a signature, and the body must work whichever it is.
FLOAT = DType("any float", "Float", "float", None)
INT = DType("any integer", "Int", "int", None)
# Not known at all: it agrees with every dtype.
ANY = DType("any dtype", "Tensor", "any", None)

BY_TITLE = {dtype.title: dtype for dtype in [*BY_NAME.values(), FLOAT, INT, ANY]}


def from_name(name: str) -> DType | None:
    return BY_NAME.get(ALIASES.get(name, name))


def real_of(dtype: DType) -> DType:
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)


def complex_of(dtype: DType) -> DType:
    return ANY if dtype.generic else {FLOAT32: COMPLEX64, FLOAT64: COMPLEX128}.get(dtype, dtype)


def quotient_of(dtype: DType) -> DType:
    """Return the dtype of `x / y`: integers become floats that are wide enough to hold them."""
    if dtype.kind != "int":
        return dtype
    if dtype.bits is None:
        return ANY
    return FLOAT32 if dtype.bits <= 16 else FLOAT64
