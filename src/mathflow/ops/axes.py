"""What the rules that add, move and index axes have in common."""

from collections.abc import Iterable
from typing import Any

from mathflow.ops.call import Allowed, Call
from mathflow.shapes.conditions import at_least
from mathflow.shapes.dtypes import INT32, INT64, DType
from mathflow.shapes.origin import Origin
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import (
    MOST_AXES,
    Axis,
    Shape,
    Tensor,
    rank_of,
    rejoined,
    take_first,
    take_last,
)

INDEX_DTYPES = (INT32, INT64)
NEW_AXIS = Size.of(1).with_origin(Origin("the new axis", deliberate=True))


def marking_units(shape: Iterable[Axis]) -> Shape:
    """Mark each 1 that the user wrote in a shape as built for broadcasting."""
    return tuple(
        NEW_AXIS if isinstance(a, Size) and a == 1 and not a.loose and not a.origin else a
        for a in shape
    )


def realign(tensor: Tensor) -> None:
    """Note that the user has given an axis back to the result of a reduction."""
    if tensor.reduction:
        tensor.reduction.realigned = True


def inserted(c: Call, shape: Shape, axis: int, size: Size) -> Shape:
    """Put a new axis where it will be number `axis` of the result."""
    halves = take_first(shape, axis) if axis >= 0 else take_last(shape, -axis - 1)
    if halves is None:
        c.fail(f"axis {axis} is out of range for a result of rank {len(shape) + 1}")
    return (*halves[0], size, *halves[1])


def distinct_axes(c: Call, shape: Shape, axes: list[int], name: str) -> list[int]:
    """Demand axes that exist and differ. They count from the front if the rank is known."""
    for axis in axes:
        c.around(shape, axis)
    rank = rank_of(shape)
    resolved = [axis % rank for axis in axes] if rank else axes
    if len(set(resolved)) < len(resolved):
        c.fail(f"`{name}` names an axis twice: {axes}")
    return resolved


def taken_out(c: Call, shape: Shape, axes: list[int]) -> tuple[Shape, tuple[Size, ...]]:
    """Return the shape without these distinct axes, and their sizes."""
    if min(axes, default=0) < 0 <= max(axes, default=0):
        c.ranked(shape)
    sizes = {}
    # Each removal leaves in place the axes that are nearer to the end from which it counts.
    for axis in sorted(axes, key=abs, reverse=True):
        before, sizes[axis], after = c.around(shape, axis)
        shape = before + after
    return rejoined(shape), tuple(sizes[axis] for axis in axes)


def check_index(c: Call, index: Size, size: Size, *, wraps: bool = False) -> None:
    """Demand a position on an axis. One that `wraps` may count from the end."""
    problem = f"index {index} is out of range for size {size}"
    c.require(at_least(size - 1, index), problem, size)
    c.require(at_least(index, -size if wraps else 0), problem, size)


def python_data(c: Call, name: str, allow: Allowed | None = None) -> Tensor:
    """Read a tensor from an argument in which lists keep Python's meaning, such as paddings."""
    tensor = c.tensor(name, allow, lenient=True)
    c.tensor_slots.discard(name)
    c.operands[:] = [operand for operand in c.operands if operand is not tensor]
    return tensor


def size_pairs(c: Call, name: str, rows: int | None) -> list[tuple[Size, Size]] | None:
    """Read a matrix of `[before, after]` rows. None if not even its height is known."""
    matrix = python_data(c, name, INDEX_DTYPES)
    fix = "give one `[before, after]` pair for each axis"
    height, width = c.exactly(matrix, 2, f"`{name}`", fix)
    if not c.solver.equate(width, Size.of(2)):
        c.fail(f"each row of `{name}` must hold 2 numbers, not {width}", fix=fix)
    if rows is None:
        rows = c.solver.value(height)
    elif not c.solver.equate(height, Size.of(rows)):
        c.fail(f"`{name}` must have {rows} rows, not {height}", fix=fix)
    if rows is None or rows > MOST_AXES:
        return None
    sizes = c.ranked(matrix.contents or tuple(Size.fresh() for _ in range(2 * rows)))
    for size in sizes:
        c.at_least(size, 0, f"a size in `{name}`")
    return list(zip(sizes[::2], sizes[1::2], strict=True))


def check_scalar(c: Call, name: str, dtype: DType) -> None:
    """Check a value to fill with, which the result does not depend on."""
    c.exactly(c.tensor(name, dtype=dtype, lenient=True), 0, f"`{name}`")


def index_dtype(c: Call, name: str) -> DType:
    return c.dtype(name, INDEX_DTYPES, default=INT32)


def check_choice(c: Call, name: str, *options: Any) -> None:
    """Check an option that the result does not depend on, if its value is known."""
    if isinstance(c[name], str | None):
        c.choice(name, *options)
