"""Reading the arguments that are not operands: rates, factors, seeds, options and paddings."""

import math
from typing import Any

from mathflow import diagnostics
from mathflow.ops.call import Allowed, Call
from mathflow.ops.common.dtype_sets import WIDE_INTS
from mathflow.ops.values import Unknown
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import MOST_AXES, Batch, Shape, Tensor


def number(
    c: Call, name: str, low: float = -math.inf, high: float = math.inf, dtype: DType | None = None
) -> float | None:
    """Read a scalar from `low` to `high`, and return it if it is known. A tensor has `dtype`."""
    value = c[name]
    if isinstance(value, Tensor):
        c.exactly(c.tensor(name, dtype=dtype), 0, f"`{name}`")
    elif isinstance(value, list | tuple | str | None):
        c.fail(f"`{name}` must be a number, not {value!r}", code=diagnostics.DTYPE)
    if not isinstance(value, int | float):
        return None
    if not low <= value <= high:
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        c.fail(f"`{name}` must be {bounds}, not {value}")
    return value


def factor(c: Call, name: str, dtype: DType) -> Shape:
    """Return the shape of an optional operand of `dtype`, which is mostly a plain number."""
    if c[name] is None:
        return ()
    return (Batch(),) if isinstance(c[name], Unknown) else c.tensor(name, dtype=dtype).shape


def stateless_seed(c: Call) -> Tensor:
    seed = c.tensor("seed", WIDE_INTS, lenient=True)
    fix = "a stateless seed is a pair, such as `[1, 2]`"
    (length,) = c.exactly(seed, 1, "`seed`", fix)
    c.sized(length, 2, "the length of `seed`", fix)
    return seed


def check_scalar(c: Call, name: str, dtype: DType) -> None:
    """Check a value to fill with, which the result does not depend on."""
    c.exactly(c.tensor(name, dtype=dtype, lenient=True), 0, f"`{name}`")


def check_choice(c: Call, name: str, *options: Any) -> None:
    """Check an option that the result does not depend on, if its value is known."""
    if isinstance(c[name], str | None):
        c.choice(name, *options)


def python_data(c: Call, name: str, allow: Allowed | None = None) -> Tensor:
    """Read a tensor from an argument in which lists keep Python's meaning, such as paddings."""
    tensor = c.tensor(name, allow, lenient=True)
    c.tensor_slots.discard(name)
    c.operands[:] = [operand for operand in c.operands if operand is not tensor]
    return tensor


def size_pairs(c: Call, name: str, rows: int | None) -> list[tuple[Size, Size]] | None:
    """Read a matrix of `[before, after]` rows. None if not even its height is known."""
    matrix = python_data(c, name, WIDE_INTS)
    fix = "give one `[before, after]` pair for each axis"
    height, width = c.exactly(matrix, 2, f"`{name}`", fix)
    if not c.solver.equate(width, 2):
        c.fail(f"each row of `{name}` must hold 2 numbers, not {width}", fix=fix)
    if rows is None:
        rows = c.solver.value(height)
    elif not c.solver.equate(height, rows):
        c.fail(f"`{name}` must have {rows} rows, not {height}", fix=fix)
    if rows is None or rows > MOST_AXES:
        return None
    sizes = c.ranked(matrix.contents or tuple(Size.fresh() for _ in range(2 * rows)))
    for size in sizes:
        c.at_least(size, 0, f"a size in `{name}`")
    return list(zip(sizes[::2], sizes[1::2], strict=True))
