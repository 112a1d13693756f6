"""The shape and dtype of Python data that is used as a tensor."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from mathflow import diagnostics
from mathflow.ops.values import Problem, Scalar, UnknownResult
from mathflow.ops.values import Repeated as Repeated
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType, Kind
from mathflow.shapes.origin import Origin
from mathflow.shapes.size import Size
from mathflow.shapes.solver import Solver
from mathflow.shapes.tensor import Axis, Batch, Shape, Tensor, as_shape, format_shape, rank_of

MOST_CONTENTS = 64
_KINDS: dict[type, Kind] = {
    bool: "bool",
    int: "int",
    Size: "int",
    float: "float",
    complex: "complex",
    str: "string",
    bytes: "string",
}
_FITS: dict[Kind, tuple[Kind, ...]] = {
    "int": ("int", "float", "complex", "quantized"),
    "float": ("float", "complex"),
}
_NATURAL: dict[Kind, DType] = {
    "string": dtypes.STRING,
    "complex": dtypes.COMPLEX128,
    "float": dtypes.FLOAT32,
    "int": dtypes.INT32,
    "bool": dtypes.BOOL,
}


class Written(list[object]):
    """A list that knows where it was written, so messages can say where its sizes come from."""

    def __init__(self, items: Iterable[object], origin: Origin | None) -> None:
        super().__init__(items)
        self.origin = origin


@dataclass(slots=True)
class Data:
    """A scalar or nested list: its shape, and what its elements ask of a dtype."""

    shape: Shape = ()
    kinds: set[Kind] = field(default_factory=set)
    # The dtype of the tensors inside, if it holds any.
    held: DType | None = None
    symbolic: bool = False
    low: int = 0
    high: int = 0
    elements: list[Axis] | None = field(default_factory=list)

    @property
    def natural(self) -> DType:
        """The dtype that TensorFlow gives it when it meets no other."""
        if self.held:
            return self.held
        dtype = next((_NATURAL[kind] for kind in _NATURAL if kind in self.kinds), dtypes.FLOAT32)
        return dtypes.INT64 if dtype == dtypes.INT32 and self.misfit(dtype) else dtype

    def misfit(self, dtype: DType) -> str | None:
        """Return what in it cannot become `dtype`, if anything."""
        if dtype == dtypes.ANY:
            return None
        if self.held not in (None, dtype, dtypes.ANY):
            return f"a list of {self.held} tensors"
        for kind in sorted(self.kinds):
            if not kind_fits(kind, dtype):
                return f"a Python {kind}"
        values = dtype.range
        return next((str(n) for n in (self.low, self.high) if values and n not in values), None)

    def tensor(self, dtype: DType | None = None) -> Tensor:
        dtype = dtype or self.natural
        if misfit := self.misfit(dtype):
            raise Problem(f"{misfit} does not fit {dtype}", diagnostics.DTYPE)
        return Tensor(dtype, self.shape).with_contents(
            self.elements if dtype.kind == "int" else None
        )


def kind_fits(kind: Kind, dtype: DType) -> bool:
    return dtype.kind in ("any", *_FITS.get(kind, (kind,)))


def describe(value: object, solver: Solver) -> Data:
    """Read a scalar or a nested list. A ragged one is refused; one with unknown parts is lost."""
    data = Data()
    data.shape = _measure(value, data, solver, "")
    if isinstance(value, Written) and value.origin:
        origin = value.origin
        data.shape = tuple(
            axis.with_origin(origin) if isinstance(axis, Size) and not axis.origin else axis
            for axis in data.shape
        )
    return data


def _measure(value: object, data: Data, solver: Solver, where: str) -> Shape:
    if isinstance(value, list | tuple):
        return _measure_rows(value, data, solver, where)
    if isinstance(value, Repeated):
        data.elements = None
        return (value.length, *_measure(value.item, data, solver, f"{where}[0]"))
    if isinstance(value, Tensor):
        _hold(value, data)
        return value.shape
    kind = value.kind if isinstance(value, Scalar) else _KINDS.get(type(value))
    if value is None:
        raise Problem("None cannot be a tensor", diagnostics.DTYPE)
    if kind is None:
        raise UnknownResult
    data.kinds.add(kind)
    if type(value) is int:
        data.low, data.high = min(data.low, value), max(data.high, value)
    data.symbolic |= isinstance(value, Size)
    _keep(data, (value,) if kind == "int" and isinstance(value, int | Size) else None)
    return ()


def _keep(data: Data, elements: tuple[Axis | int, ...] | None) -> None:
    if data.elements is None or elements is None or len(data.elements) >= MOST_CONTENTS:
        data.elements = None
    else:
        data.elements += as_shape(elements)


def _hold(tensor: Tensor, data: Data) -> None:
    _keep(data, tensor.contents)
    if tensor.form in ("numpy", "literal") and not tensor.dtype.generic:
        data.kinds.add(tensor.dtype.kind)
    elif data.held in (None, dtypes.ANY):
        data.held = tensor.dtype
    elif tensor.dtype not in (data.held, dtypes.ANY):
        message = f"a list of {data.held} and {tensor.dtype} tensors cannot be stacked"
        raise Problem(message, diagnostics.DTYPE, fix="`tf.cast` them to one dtype")


def _measure_rows(
    rows: list[object] | tuple[object, ...], data: Data, solver: Solver, where: str
) -> Shape:
    if any(isinstance(row, Batch) for row in rows):
        sizes = [row for row in rows if not isinstance(row, Batch)]
        _measure_rows(sizes, data, solver, where)
        data.kinds.add("int")
        axes = [row for row in rows if isinstance(row, Size | Batch | int)]
        data.elements = list(as_shape(axes)) if len(axes) == len(rows) else None
        return (sum((r.rank for r in rows if isinstance(r, Batch)), Size.of(len(sizes))),)
    first: Shape = ()
    for index, row in enumerate(rows):
        nested = not isinstance(row, int | float)
        shape = _measure(row, data, solver, f"{where}[{index}]" if nested else "")
        if index == 0:
            first = shape
        elif shape != first and not _agree(first, shape, solver):
            if data.held:
                message = (
                    f"a list of {format_shape(first)} and {format_shape(shape)} cannot be stacked"
                )
                raise Problem(message)
            raise Problem(
                f"ragged literal: row {where}[{index}] has {_extent(shape)},"
                f" but row {where}[0] has {_extent(first)}",
                diagnostics.LITERAL,
            )
    return (Size.of(len(rows)), *first)


def _agree(a: Shape, b: Shape, solver: Solver) -> bool:
    if rank_of(a) is None or rank_of(b) is None:
        return True
    return len(a) == len(b) and all(
        solver.equate(x, y)
        for x, y in zip(a, b, strict=True)
        if isinstance(x, Size) and isinstance(y, Size)
    )


def _extent(shape: Shape) -> str:
    if len(shape) == 1:
        return "1 element" if shape[0] == 1 else f"{shape[0]} elements"
    return f"shape {format_shape(shape)}" if shape else "a single number"
